//! `cargo xtask test`.
//!
//! A test that needs something is ignored by plain `cargo test`, and has that thing's word in its name.

use std::path::Path;

use anyhow::{Result, ensure};

use crate::cargo::{build, with_clippy, workspace};
use crate::lab::{self, BASE_IMAGE, Cluster, Lab, Who, conda};
use crate::outside;
use crate::process::{Run, command};

/// The programs that the end-to-end tests are, or run.
const PROGRAMS: [&str; 6] = [
    "e2e",
    "cofferdam-under-test",
    "one_shot",
    "reusable_sandbox",
    "implement_then_review",
    "own_agent",
];

const WAITING: &str = "::waiting::";
/// A cluster is the same to everyone.
const CLUSTER: &str = "kubernetes";
const ALONE: &str = "::alone::";
/// The starts of the names of tests in which it matters who owns the host's files, or runs the engine.
const ALSO_AS_ROOT: &[&str] = &[
    "confinement::",
    "conformance::docker::",
    "conformance::native::",
    "conformance::podman::",
    "conformance::remote::",
    "conformance::ssh::",
    "container_options::",
    "doctor::",
    "endings::docker::",
    "images::docker::",
    "lab::engines::",
    "lab::generated_images::docker::a_private_base",
    "lab::ssh_hosts::",
    "lab::toolchains::",
    "meddling::",
    "recovery::docker::",
    "setup::docker::",
    "setup::native::",
    "setup_cache::docker::a_hit",
    "strategies::head::",
    "submodules::docker::",
];

/// A part of the names of tests that cannot run here, and what they are of, with the reason.
type Lack = (&'static str, String);

pub(crate) fn run(filter: Option<&str>) -> Result<()> {
    let programs = build(with_clippy("test --locked --workspace --no-run"))?;
    let mut plain = with_clippy("test --locked --workspace --quiet --");
    plain.arg(format!("--test-threads={}", threads()?)).args(filter).run()?;
    if let Err(reason) = lab::is_possible() {
        return with_what_is_here(&programs["e2e"], &reason, filter);
    }
    let lab = Lab::prepare()?;
    for name in PROGRAMS {
        lab.add_program(name, &programs[name])?;
    }
    for (name, program) in build(outside::cargo("test --no-run")?)? {
        lab.add_program(&name, &program)?;
    }
    let sample = lab.folder().join("sample.bundle");
    command!("git", "-C", workspace(), "bundle", "create", "--quiet", sample, "HEAD").run()?;
    lab.enter(["test"].into_iter().chain(filter))?;
    confess(&lacking_in_lab())
}

/// More than there are processors, since each test spends part of its time waiting.
fn threads() -> Result<usize> {
    Ok(std::thread::available_parallelism()?.get() + 2)
}

fn lacking_in_lab() -> Vec<Lack> {
    let lacks = conda::NEEDED_BY.into_iter().filter(|_| !conda::is_available());
    lacks.map(|(word, what)| (word, format!("{what}: micromamba is not installed"))).collect()
}

/// Owners of files differ between root and anyone else, so some tests run as both. Those in a module
/// named `waiting` mostly sleep, and run all at once beside root's. Those in one named `alone` come
/// last, one at a time, once `podman_services` have been stopped.
pub(crate) fn inside_lab(
    lab: &Path,
    filter: Option<&str>,
    podman_services: impl Sized,
) -> Result<()> {
    let tests = |who: Who| {
        let mut tests = who.command(lab, lab.join("bin/e2e"));
        tests.args(["--ignored", "--quiet"]);
        tests
    };
    let listed =
        tests(Who::Root).arg("--list").args(skipping(&lacking_in_lab())).args(filter).read()?;
    let names: Vec<&str> = listed.lines().filter_map(|line| line.strip_suffix(": test")).collect();
    let pass = |who: Who, module: Option<&str>, threads: usize| {
        let is_chosen = |name: &&&str| {
            let is_for_root = ALSO_AS_ROOT.iter().any(|start| name.starts_with(start));
            [WAITING, ALONE].into_iter().find(|it| name.contains(it)) == module
                && (matches!(who, Who::User) || (is_for_root && !name.contains(CLUSTER)))
        };
        let chosen: Vec<_> = names.iter().filter(is_chosen).collect();
        if chosen.is_empty() {
            return Ok(());
        }
        eprintln!("\nIn the lab, as {who}, {threads} at a time:");
        tests(who).arg(format!("--test-threads={threads}")).arg("--exact").args(&chosen).run()
    };
    let threads = threads()?;
    let needs_cluster = names.iter().any(|name| name.contains(CLUSTER));
    let (as_root, cluster, waiting) = std::thread::scope(|scope| {
        let as_root = scope.spawn(|| pass(Who::Root, None, threads - 2));
        let cluster = needs_cluster.then(|| Cluster::start(lab)).transpose();
        let waiting = pass(Who::User, Some(WAITING), 32);
        (as_root.join().expect("a pass does not panic"), cluster, waiting)
    });
    let _cluster = cluster?;
    let most = pass(Who::User, None, threads);
    drop(podman_services);
    let alone = [Who::Root, Who::User].map(|who| pass(who, Some(ALONE), 1));
    [as_root, waiting, most].into_iter().chain(alone).collect()
}

fn with_what_is_here(tests: &Path, no_lab: &str, filter: Option<&str>) -> Result<()> {
    let of_the_lab = [
        ("lab::", "the real agent CLIs and toolchains"),
        ("ssh::", "SSH hosts"),
        ("kubernetes::", "a cluster"),
        ("exec::", "a sandbox made of commands"),
        ("remote::", "an engine on another machine"),
    ];
    let mut lacks = of_the_lab.map(|(word, what)| (word, format!("{what}: {no_lab}"))).to_vec();
    if !command!("bwrap", "--unshare-user", "--ro-bind", "/", "/", "true").succeeds() {
        let why = "the native sandbox: bubblewrap is not installed, or may not make namespaces";
        lacks.push(("native::", why.to_owned()));
    }
    for (word, engine) in [("docker::", "docker"), ("podman::", "podman")] {
        let recipe = "xtask/src/lab/base";
        if !command!(engine, "build", "--tag", BASE_IMAGE, workspace().join(recipe)).succeeds() {
            lacks.push((word, format!("{engine}: it is absent, or could not build {recipe}")));
        }
    }
    command!(tests, "--ignored", "--quiet").args(skipping(&lacks)).args(filter).run()?;
    confess(&lacks)
}

fn skipping(lacks: &[Lack]) -> impl Iterator<Item = &str> {
    lacks.iter().flat_map(|(word, _)| ["--skip", word])
}

fn confess(lacks: &[Lack]) -> Result<()> {
    if lacks.is_empty() {
        return Ok(());
    }
    eprintln!("\n{0}\nNOT RUN: the tests of", "=".repeat(78));
    lacks.iter().for_each(|(_, what)| eprintln!("  - {what}"));
    eprintln!("{}", "=".repeat(78));
    ensure!(std::env::var("CI").as_deref() != Ok("true"), "under CI=true, every test must run");
    Ok(())
}

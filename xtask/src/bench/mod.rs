//! `cargo xtask bench`: Cofferdam and Sandcastle do the same work in turn, in one lab.

mod application;
mod contender;
mod features;
pub(crate) mod gateway;
mod history;
mod kubernetes;
mod repository;
mod rows;
mod scaling;
mod setting_up;

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::time::{Instant, SystemTime, UNIX_EPOCH};

use anyhow::{Result, ensure};

use self::contender::Contender;
use self::rows::{ARRIVAL_FILE, Row};
use crate::cargo::{build, cargo};
use crate::lab::{self, BASE_IMAGE, Lab, USER_ID, Who};
use crate::packages;
use crate::process::Run;

const SANDCASTLE: &str = "@ai-hero/sandcastle@0.13.0";
/// Where `time` puts the peak memory of a contender or its largest child.
const MEMORY_FILE: &str = "peak-memory";
const TASKS_FILE: &str = "tasks.jsonl";
const IMAGE: &str = "cofferdam-bench";
const NODE_IMAGE: &str = "cofferdam-bench-node";
const INSTALL_SETTINGS: &str = "install.toml";
/// The `exec` sandbox, made of Docker's command. `library-run` has these as variables.
const EXEC_COMMANDS: [(&str, &str); 3] = [
    ("create", "docker run --detach --name $COFFERDAM_NAME cofferdam-bench"),
    ("exec", "docker exec --interactive $COFFERDAM_NAME"),
    ("destroy", "docker rm --force $COFFERDAM_NAME"),
];

/// The median time and the most memory.
struct Measured {
    seconds: f64,
    megabytes: u64,
}

pub(crate) fn run(filter: Option<&str>) -> Result<()> {
    ensure!(lab::conda::is_available(), "install micromamba, which gets Node and Kubernetes");
    packages::require(&[("/usr/bin/time", "time")])?;
    let lab = Lab::prepare()?;
    let programs = build(cargo("build --locked --release --bin cofferdam --bin library-run"))?;
    for (name, program) in &programs {
        lab.add_program(name, program)?;
    }
    lab.link("node_modules", &lab::npm_package(SANDCASTLE)?.join("node_modules"))?;
    lab.link(application::LINK, &application::fetch()?)?;
    fs::write(lab.folder().join("sandcastle.mjs"), include_str!("sandcastle.mjs"))?;
    fs::write(lab.folder().join("isolated.mjs"), include_str!("isolated.mjs"))?;
    lab.enter(["bench"].into_iter().chain(filter))
}

pub(crate) fn inside_lab(lab: &Path, filter: Option<&str>) -> Result<()> {
    let is_wanted = |name: &str| filter.unwrap_or_default().split('|').any(|it| name.contains(it));
    let rows: Vec<Row> = rows::all().into_iter().filter(|row| is_wanted(&row.name)).collect();
    install_stand_in(lab, &rows)?;
    for setting in [["user.name", "Benchmark"], ["user.email", "benchmark@localhost"]] {
        Who::User.command(lab, "git").args(["config", "--global"]).args(setting).run()?;
    }
    println!(
        "| Work | Sandcastle | CLI | Library | CLI's ratio | Target | Sandcastle's memory | CLI's memory |"
    );
    println!("{}|", "|---".repeat(8));
    for row in &rows {
        let [peer, cli, library] =
            measure(lab, row, [Contender::Sandcastle, Contender::Cli, Contender::Library])?;
        let (ratio, target) = (peer.seconds / cli.seconds, row.target);
        let verdict = if ratio >= target { "" } else { " (missed)" };
        println!(
            "| {} | {:.2} s | {:.3} s | {:.3} s | {ratio:.2}x | {target}x{verdict} | {} MB | {} MB |",
            row.name, peer.seconds, cli.seconds, library.seconds, peer.megabytes, cli.megabytes
        );
    }
    if is_wanted("gateway") {
        gateway::measure(lab)?;
    }
    if is_wanted("backlog's memory") {
        scaling::wide_backlog(lab)?;
    }
    if is_wanted("assistant text") {
        scaling::assistant_text(lab)?;
    }
    if is_wanted("parked runs") {
        history::compare(lab)?;
    }
    if is_wanted("setting up") {
        setting_up::compare(lab)?;
    }
    if is_wanted("tenfold") {
        scaling::tenfold_repository(lab)?;
    }
    if is_wanted("ls over many runs") {
        scaling::listing(lab)?;
    }
    if is_wanted(kubernetes::SANDBOX) {
        kubernetes::compare(lab)?;
    }
    Ok(())
}

/// Puts the stand-in `claude` on the host and in an image that suits both products.
fn install_stand_in(lab: &Path, rows: &[Row]) -> Result<()> {
    let folder = lab.join("stand-in");
    fs::create_dir(&folder)?;
    fs::write(folder.join("claude"), include_str!("claude.sh"))?;
    fs::set_permissions(folder.join("claude"), fs::Permissions::from_mode(0o755))?;
    fs::write(Who::User.home(lab).join(".profile"), format!("PATH={}:$PATH\n", folder.display()))?;
    fs::write(lab.join("ssh.toml"), "sandbox.hosts = '127.0.0.1:2222'\n")?;
    let commands = EXEC_COMMANDS.map(|(name, command)| format!("sandbox.{name} = '{command}'\n"));
    fs::write(lab.join("exec.toml"), commands.concat())?;
    let (lock_file, hook) = (application::LOCK_FILE, application::INSTALL);
    let settings =
        format!("setup_cache = '{lock_file}'\nhooks.sandbox.on_sandbox_ready = '{hook}'\n");
    fs::write(lab.join(INSTALL_SETTINGS), settings)?;
    // Without an entry point that heeds SIGTERM, each of Sandcastle's iterations takes 10 s more.
    let entry_point = r#"["sh", "-c", "trap exit TERM; sleep infinity & wait"]"#;
    // Both products run as the host's user on Docker, and as 1000 on rootless Podman.
    for (engine, id) in [("docker", USER_ID), ("podman", 1000)] {
        let user = format!(
            "echo agent:x:{id}:{id}::/home/agent:/bin/sh >>/etc/passwd && install -d -o {id} -g {id} /home/agent"
        );
        let dockerfile = format!(
            "FROM {BASE_IMAGE}\nCOPY claude /usr/local/bin/\nRUN {user}\nUSER {id}:{id}\nENTRYPOINT {entry_point}\n"
        );
        build_image(lab, engine, IMAGE, &folder, &dockerfile)?;
        if rows.iter().any(|row| row.installs && row.sandbox == engine) {
            let context = lab.join(NODE_IMAGE);
            fs::create_dir_all(&context)?;
            let dockerfile = format!("FROM {IMAGE}\n{}", application::equip(lab, &context, id)?);
            build_image(lab, engine, NODE_IMAGE, &context, &dockerfile)?;
        }
    }
    Ok(())
}

fn build_image(
    lab: &Path,
    engine: &str,
    tag: &str,
    context: &Path,
    dockerfile: &str,
) -> Result<()> {
    fs::write(context.join("Dockerfile"), dockerfile)?;
    let mut build = Who::User.command(lab, engine);
    build.args(["build", "--tag", tag]).arg(context).env("DOCKER_BUILDKIT", "0").read().map(drop)
}

fn measure<const N: usize>(
    lab: &Path,
    row: &Row,
    contenders: [Contender; N],
) -> Result<[Measured; N]> {
    let home = Who::User.home(lab);
    let checkouts: [_; N] = std::array::from_fn(|number| {
        home.join(format!("{}-{number}", row.name.replace(|c: char| !c.is_alphanumeric(), "")))
    });
    match row.installs {
        true => application::create(lab, &checkouts[0])?,
        false => repository::create(lab, &checkouts[0], row.shape)?,
    }
    checkouts[1..].iter().try_for_each(|copy| repository::copy(lab, &checkouts[0], copy))?;
    fs::write(lab.join(TASKS_FILE), row.tasks())?;
    if let Some(feature) = row.feature {
        checkouts.iter().try_for_each(|checkout| feature.prepare(checkout, &row.prompt))?;
    }
    let mut samples = contenders.map(|_| (Vec::new(), 0));
    for round in 0..=row.rounds {
        // Whoever follows Sandcastle finds the disk still busy, so the others take that in turn.
        let mut turns: Vec<usize> = (0..N).collect();
        turns[1..].rotate_left(round % (N - 1).max(1));
        for turn in turns {
            let (checkout, (times, most_memory)) = (&checkouts[turn], &mut samples[turn]);
            let mut contender = contenders[turn].command(lab, row, checkout);
            let before = repository::commit_count(lab, checkout)?;
            if row.is_first_visit {
                let _ = fs::remove_dir_all(home.join(".cache/cofferdam/hosted"));
            }
            // So that one contender does not pay for writing out another's files.
            rustix::fs::sync();
            let (began, clock) = (Instant::now(), SystemTime::now().duration_since(UNIX_EPOCH)?);
            contender.read()?;
            times.push(if row.installs {
                let arrival: f64 =
                    fs::read_to_string(checkout.join(ARRIVAL_FILE))?.trim().parse()?;
                arrival - clock.as_secs_f64()
            } else {
                began.elapsed().as_secs_f64()
            });
            let kibibytes: u64 = fs::read_to_string(home.join(MEMORY_FILE))?.trim().parse()?;
            *most_memory = (kibibytes * 1024 / 1_000_000).max(*most_memory);
            let landed = repository::commit_count(lab, checkout)? - before;
            ensure!(
                landed == row.iterations,
                "{} landed {landed} commits, not {}",
                row.name,
                row.iterations
            );
        }
    }
    checkouts.iter().try_for_each(fs::remove_dir_all)?;
    Ok(samples.map(|(times, megabytes)| Measured { seconds: median(times), megabytes }))
}

/// Leaves out the first, which is to warm up.
fn median(mut times: Vec<f64>) -> f64 {
    times[1..].sort_by(f64::total_cmp);
    times[times.len() / 2]
}

/// The median of times in seconds, as a cell of a table.
fn milliseconds(times: Vec<f64>) -> String {
    if times.is_empty() { String::new() } else { format!("{:.0} ms", 1000.0 * median(times)) }
}

//! `cargo xtask demo`: the main job, with no engine and no key.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};

use crate::cargo::{build, cargo, with_clippy};
use crate::packages;
use crate::process::Run;

const FILES: [(&str, &str); 6] = [
    (".gitignore", "/target\n/Cargo.lock\n"),
    (
        "Cargo.toml",
        "[package]\nname = \"calendar\"\nedition = \"2021\"\n\n[lib]\ndoctest = false\n\n[workspace]\n",
    ),
    ("src/lib.rs", include_str!("lib.rs.txt")),
    (".cofferdam/config.toml", include_str!("config.toml")),
    (".cofferdam/scripted-agent.sh", include_str!("scripted-agent.sh")),
    ("README.md", "A scratch project, made by `cargo xtask demo`.\n"),
];

pub(crate) fn run() -> Result<()> {
    ensure!(cfg!(target_os = "linux"), "the demo uses the native sandbox, which needs Linux");
    packages::require(&[("bwrap", "bubblewrap")])?;
    // CI builds the tests next, and a build of the command alone would share few libraries with them.
    let (cargo, program) = match std::env::var("CI").as_deref() {
        Ok("true") => (with_clippy("test --locked --workspace --no-run"), "cofferdam-under-test"),
        _ => (cargo("build --locked --package cofferdam-cli"), "cofferdam"),
    };
    let cofferdam = build(cargo)?.remove(program).expect("the CLI is a program");
    let scratch = cofferdam.with_file_name("demo");
    let project = scratch.join("calendar");
    if scratch.exists() {
        fs::remove_dir_all(&scratch)?;
    }
    for (name, content) in FILES {
        fs::create_dir_all(project.join(name).parent().expect("it is in the project"))?;
        fs::write(project.join(name), content)?;
    }
    let git = |words: &[&str]| isolated("git", &project).arg("--no-pager").args(words).run();
    git(&["init", "--quiet", "--initial-branch=main"])?;
    git(&["config", "user.name", "Cofferdam demo"])?;
    git(&["config", "user.email", "demo@localhost"])?;
    git(&["add", "--all"])?;
    git(&["commit", "--quiet", "--message", "Add a leap-year rule, and a test that it fails"])?;

    println!("A scratch repository with a failing test is in {}.", project.display());
    println!(
        "The agent is SCRIPTED: a shell script stands in for a model. All the rest is real.\n"
    );
    println!("$ cofferdam run \"fix the failing test\"");
    isolated(&cofferdam, &project)
        .args(["run", "fix the failing test"])
        .env("XDG_STATE_HOME", scratch.join("state"))
        .run()?;
    println!("\n$ git log --patch -2 main");
    git(&["log", "--patch", "-2", "main"])
}

/// A command that takes no notice of the user's own git configuration.
fn isolated(program: impl AsRef<std::ffi::OsStr>, project: &Path) -> Command {
    let mut command = Command::new(program);
    command
        .current_dir(project)
        .env("GIT_CONFIG_GLOBAL", "/dev/null")
        .env("GIT_CONFIG_NOSYSTEM", "1");
    command
}

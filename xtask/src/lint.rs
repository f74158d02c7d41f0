use std::process::{Command, Stdio};

use anyhow::{Result, ensure};
use serde_json::Value;

use crate::cargo::{cargo, with_clippy, workspace};
use crate::process::{Run, command};
use crate::{layers, outside, packages};

pub(crate) fn run() -> Result<()> {
    cargo("fmt --all --check").run()?;
    outside::cargo("fmt --check")?.run()?;
    layers::check()?;
    relay()?;
    packages::require(&[("shellcheck", "shellcheck")])?;
    let mut list = command!(
        "git",
        "ls-files",
        "--cached",
        "--others",
        "--exclude-standard",
        "*.sh",
        ".ci/run"
    );
    let scripts = list.current_dir(workspace()).read()?;
    command!("shellcheck").args(scripts.lines()).current_dir(workspace()).run()?;
    clippy(with_clippy("build --locked --workspace"))?;
    clippy(outside::cargo("build")?)
}

/// Cargo repeats the warnings of what it need not build again.
fn clippy(mut build: Command) -> Result<()> {
    build.args(["--bins", "--tests", "--examples", "--message-format=json"]);
    let built = build.stderr(Stdio::inherit()).output()?;
    let messages = serde_json::Deserializer::from_slice(&built.stdout).into_iter::<Value>();
    let complaints: String = messages
        .flatten()
        .filter_map(|it| it["message"]["rendered"].as_str().map(String::from))
        .collect();
    ensure!(built.status.success() && complaints.is_empty(), "clippy objects:\n{complaints}");
    Ok(())
}

/// The gateway's relay is no crate of cargo's.
fn relay() -> Result<()> {
    let (folder, output) =
        (workspace().join("crates/cofferdam-gateway/relay"), tempfile::tempdir()?);
    command!("rustfmt", "--check", "--edition=2024", "main.rs").current_dir(&folder).run()?;
    let flags = std::fs::read_to_string(folder.join("flags.txt"))?;
    let mut clippy =
        command!("clippy-driver", "main.rs", "--emit=metadata", "--out-dir", output.path());
    clippy.args(["--deny=warnings", "--deny=clippy::undocumented_unsafe_blocks"]);
    clippy.args(flags.split_whitespace()).current_dir(&folder).run()
}

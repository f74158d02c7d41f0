//! Building the workspace.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result};
use serde_json::Value;

use crate::process::Run;

pub(crate) fn workspace() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("xtask is inside the workspace")
}

/// Cargo's build folder, wherever it has been put.
pub(crate) fn target_folder() -> Result<PathBuf> {
    let xtask = std::env::current_exe()?;
    Ok(xtask.ancestors().nth(2).context("xtask is in no build folder")?.to_owned())
}

/// Cargo with the given words as arguments, at the top of the workspace.
pub(crate) fn cargo(words: &str) -> Command {
    let mut cargo = Command::new(std::env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    cargo.current_dir(workspace()).args(words.split(' '));
    // What `cargo run` set for xtask itself would make build scripts run again.
    let ours = |name: &str| name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_");
    for (name, _) in std::env::vars_os().filter(|(name, _)| ours(&name.to_string_lossy())) {
        cargo.env_remove(name);
    }
    cargo
}

/// With clippy as the compiler of the workspace's own crates, so that one build serves lints and tests.
pub(crate) fn with_clippy(words: &str) -> Command {
    let mut cargo = cargo(words);
    cargo.env("RUSTC_WORKSPACE_WRAPPER", "clippy-driver");
    cargo
}

/// Runs a cargo command that builds, and returns the programs that it made, by name.
pub(crate) fn build(mut cargo: Command) -> Result<BTreeMap<String, PathBuf>> {
    let messages =
        cargo.arg("--message-format=json-render-diagnostics").stderr(Stdio::inherit()).read()?;
    let programs = messages.lines().filter_map(|line| {
        let message: Value = serde_json::from_str(line).ok()?;
        let is_unit_test =
            message["profile"]["test"] == true && message["target"]["kind"][0] != "test";
        let name = message["target"]["name"].as_str().filter(|_| !is_unit_test)?;
        Some((name.to_owned(), message["executable"].as_str()?.into()))
    });
    Ok(programs.collect())
}

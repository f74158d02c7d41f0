//! The guide's example of a provider, which is a workspace of its own.
//!
//! It takes `cofferdam-cli` with no features, so it checks that build too.

use std::process::Command;

use anyhow::Result;

use crate::cargo::{target_folder, with_clippy, workspace};

/// With the versions and the build folder of this workspace.
pub(crate) fn cargo(words: &str) -> Result<Command> {
    let folder = workspace().join("examples/outside-provider");
    std::fs::copy(workspace().join("Cargo.lock"), folder.join("Cargo.lock"))?;
    let mut cargo = with_clippy(words);
    cargo.current_dir(folder).env("CARGO_TARGET_DIR", target_folder()?);
    Ok(cargo)
}

//! The real agent programs, at the versions that `cofferdam-agents` pins.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::downloads::npm_package;
use crate::cargo::workspace;

const CPU: &str = if cfg!(target_arch = "aarch64") { "arm64" } else { "x64" };

struct Pin {
    program: String,
    package: String,
    version: String,
}

fn pins_file() -> PathBuf {
    workspace().join("crates/cofferdam-agents/versions.txt")
}

fn pins() -> Result<Vec<Pin>> {
    let pin = |line: &str| {
        let (program, rest) = line.split_once(' ')?;
        let (package, version) = rest.rsplit_once('@')?;
        Some(Pin { program: program.into(), package: package.into(), version: version.into() })
    };
    let pins = fs::read_to_string(pins_file())?;
    pins.lines().map(pin).collect::<Option<_>>().context("a pin is not PROGRAM PACKAGE@VERSION")
}

pub(crate) fn version_of(program: &str) -> Result<String> {
    let pin = pins()?.into_iter().find(|pin| pin.program == program);
    Ok(pin.with_context(|| format!("{} has no {program}", pins_file().display()))?.version)
}

pub(crate) fn pin(program: &str, new_version: &str) -> Result<()> {
    let line = |pin: Pin| {
        let version = if pin.program == program { new_version } else { &pin.version };
        format!("{} {}@{version}\n", pin.program, pin.package)
    };
    Ok(fs::write(pins_file(), pins()?.into_iter().map(line).collect::<String>())?)
}

pub(super) fn claude_code_package() -> String {
    format!("@anthropic-ai/claude-code-linux-{CPU}")
}

/// The folder that holds the real `claude`.
pub(super) fn claude_code() -> Result<PathBuf> {
    let (package, version) = (claude_code_package(), version_of("claude")?);
    Ok(npm_package(&format!("{package}@{version}"))?.join("node_modules").join(package))
}

/// Fills a new folder with links to all of them.
pub(super) fn link_all(folder: &Path) -> Result<()> {
    fs::create_dir(folder)?;
    for Pin { program, package, version } in pins()? {
        // Two have no launcher until their install scripts have run.
        let target = match program.as_str() {
            "claude" => claude_code()?.join("claude"),
            "opencode" => {
                let package = format!("opencode-linux-{CPU}");
                npm_package(&format!("{package}@{version}"))?
                    .join(format!("node_modules/{package}/bin/opencode"))
            }
            _ => npm_package(&format!("{package}@{version}"))?
                .join("node_modules/.bin")
                .join(&program),
        };
        std::os::unix::fs::symlink(target, folder.join(program))?;
    }
    Ok(())
}

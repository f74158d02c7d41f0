//! Installing what a task needs, where that is allowed.

use std::fs;
use std::path::Path;

use anyhow::{Result, bail};

use crate::process::{Run, command};

/// A field of `/etc/os-release`.
pub(crate) fn os_release(field: &str) -> Option<String> {
    let text = fs::read_to_string("/etc/os-release").ok()?;
    let value = text.lines().find_map(|line| line.strip_prefix(field)?.strip_prefix('='))?;
    Some(value.trim_matches('"').to_owned())
}

pub(crate) fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}

/// Makes sure of each `(program, package)`. Root installs it with apt; anyone else is told how.
pub(crate) fn require(needs: &[(&str, &str)]) -> Result<()> {
    let is_missing = |program: &str| {
        which::which(program).is_err() && !Path::new("/usr/sbin").join(program).exists()
    };
    let missing: Vec<&str> = needs
        .iter()
        .filter(|(program, _)| is_missing(program))
        .map(|(_, package)| *package)
        .collect();
    if missing.is_empty() {
        return Ok(());
    }
    let names = missing.join(" ");
    if !is_root() || which::which("apt-get").is_err() {
        let managers = [
            ("dnf", "sudo dnf install"),
            ("pacman", "sudo pacman -S"),
            ("zypper", "sudo zypper install"),
            ("apk", "sudo apk add"),
            ("brew", "brew install"),
        ];
        let other = managers
            .into_iter()
            .find(|(manager, _)| which::which(manager).is_ok() && which::which("apt-get").is_err());
        bail!(
            "this needs {names}. Install it, then try again:\n\n    {} {names}",
            other.map_or("sudo apt-get install", |(_, install)| install)
        );
    }
    // Apt fails where another task is using it.
    let turn = fs::File::open("/var/lib/apt")?;
    turn.lock()?;
    eprintln!("Installing {names}");
    // One source that cannot be reached fails the update, yet Debian's own may be fine.
    command!("apt-get", "update").succeeds();
    let mut install = command!("apt-get", "install", "--yes", "--no-install-recommends");
    install.args(missing).env("DEBIAN_FRONTEND", "noninteractive").read().map(drop)
}

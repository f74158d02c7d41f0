//! The programs that Debian lacks or has too old, from conda-forge. They need `micromamba`.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::{cached, cluster};
use crate::process::{Run, command};

/// Parts of the names of the tests that need them, and what those tests are of.
pub(crate) const NEEDED_BY: [(&str, &str); 8] = [
    ("kubernetes", "Kubernetes"),
    ("lab::agents::", "the agents besides Claude Code"),
    ("lab::instructions::", "the agents' system prompts"),
    ("lab::model_errors::", "the agents' errors"),
    ("completion::codex::", "completion with Codex"),
    ("_and_codex_", "Codex's key"),
    ("lab::git_versions::", "the oldest and the newest git"),
    ("reftable", "git's reftables"),
];

pub(crate) fn is_available() -> bool {
    which::which("micromamba").is_ok()
}

pub(super) fn install(lab: &Path) -> Result<()> {
    let node = prefix("node-26", "nodejs=26")?;
    command!("ln", "-s", node.join("bin/node"), lab.join("agents")).run()?;
    command!("ln", "-s", prefix("git-2.56", "git=2.56")?, lab.join("new-git")).run()?;
    // The oldest that is supported, and the one whose configured hooks are disabled by name.
    for version in ["2.38", "2.54"] {
        let name = format!("git-{version}");
        command!("ln", "-s", prefix(&name, &format!("git={version}"))?, lab.join(name)).run()?;
    }
    let servers =
        "kubernetes-server=1.34 kubernetes-node=1.34 kubernetes-client=1.34 etcd cni-plugins";
    cluster::install(lab, &prefix("kubernetes-1.34", servers)?)
}

/// A folder with `bin` that holds these packages.
fn prefix(name: &str, packages: &str) -> Result<PathBuf> {
    cached(name, |prefix| {
        let mut create = command!("micromamba", "create", "--yes", "--prefix", prefix);
        create.args(["--channel", "conda-forge"]).args(packages.split(' ')).read().map(drop)
    })
}

//! `cargo xtask record`.

use anyhow::{Result, ensure};

use crate::cargo::{build, with_clippy, workspace};
use crate::lab::{Lab, agents, conda};

/// `wanted` are programs, each perhaps with a version to pin first. None means all.
pub(crate) fn run(wanted: &[String]) -> Result<()> {
    ensure!(conda::is_available(), "install micromamba, which gets the Node that the agents need");
    let mut programs = Vec::new();
    for agent in wanted {
        let (program, version) = agent.split_once('@').unzip();
        let program = program.unwrap_or(agent);
        agents::pin(program, version.unwrap_or(&agents::version_of(program)?))?;
        programs.push(program.into());
    }
    let lab = Lab::prepare()?;
    let recorder = &build(with_clippy("test --locked --workspace --no-run"))?["record-streams"];
    let streams = workspace().join("crates/cofferdam-agents/tests/streams");
    lab.enter(["command".into(), recorder.clone(), streams].into_iter().chain(programs))
}

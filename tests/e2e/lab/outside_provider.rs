//! The guide's example crate, which `cargo xtask test` builds apart from this workspace.

use std::process::Command;

use rustix::process::Signal;

use crate::support::{
    BASE_IMAGE, PAUSE, Project, Running, Sandbox, WORK, assert_contains, output_of,
};

#[test]
#[ignore = "needs the lab: cargo xtask test"]
fn it_passes_the_conformance_suite() {
    let printed = output_of(&mut Command::new(super::folder().join("bin/conformance")));
    assert_contains(printed, "ok. 14 passed");
}

#[test]
#[ignore = "needs the lab: cargo xtask test"]
fn its_binary_lands_a_commit_and_recovers_a_killed_run() {
    let project = Project::new(Sandbox::None);
    project.configure_sandbox(
        "",
        &format!("kind = 'nerdctl'\nprogram = 'docker'\nimage = '{BASE_IMAGE}'"),
    );
    let start = |args: &[&str]| {
        let mut command = project.command(super::folder().join("bin/cofferdam-nerdctl"));
        Running::start(&project, command.args(args).arg("--json"))
    };
    let run = |prompt: &str| start(&["run", prompt, "--config", "../config.toml"]);
    assert_eq!(run("commit new").finish().landed().text("/sandbox"), "nerdctl");

    run(&format!("{WORK}; {PAUSE}")).paused().signal(Signal::KILL).wait();
    let mut recovered = start(&["recover"]).finish();
    recovered.report = recovered.report["runs"][0].take();
    recovered.assert_work_kept(&project);
    assert_eq!(project.sh(&format!("docker ps -aq -f name={}", recovered.text("/id"))), "");
}

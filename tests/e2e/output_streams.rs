//! A stdout or stderr that is full, or that nobody reads.

use std::fs::File;
use std::process::{Child, Command, Stdio};

use rustix::process::{Pid, Signal, kill_process};

use crate::support::{
    Project, Sandbox, Sleeper, Terminal, assert_contains, cofferdam, task, wait_until,
};

/// Prints about 100 MB, in lines.
const FLOOD: &str = r#"yes "$(printf %01000d 0)" | head -n 100000"#;

fn wait_for_exit(child: &mut Child) -> Option<i32> {
    wait_until("cofferdam exits", || child.try_wait().unwrap().is_some());
    child.wait().unwrap().code()
}

#[test]
fn a_command_whose_result_cannot_be_written_fails() {
    let project = Project::new(Sandbox::None);
    let assert_fails = |command: &mut Command| {
        let output = command.stdout(File::create("/dev/full").unwrap()).output().unwrap();
        assert_eq!(output.status.code(), Some(1), "{command:?}");
        assert_contains(
            String::from_utf8_lossy(&output.stderr),
            "could not write the result to stdout",
        );
    };
    assert_fails(project.backlog_cli(&[task("a", "commit a")]).arg("--json"));
    assert_fails(&mut project.cli(&["commit b; echo done", "--json"]));
    assert_fails(&mut project.configured(&["doctor", "--json"]));
    for args in [
        "ls --json",
        "ls",
        "show last --json",
        "logs last --json",
        "logs last --raw",
        "diff last --json",
        "diff last",
        "recover --json",
        "gc --json",
        "report -o -",
        "generate schema",
        "--help",
    ] {
        assert_fails(project.command(cofferdam()).args(args.split(' ')));
    }
    // Progress is not the result.
    let status = project
        .cli(&["commit c"])
        .stdout(Stdio::null())
        .stderr(File::create("/dev/full").unwrap())
        .status();
    assert_eq!(status.unwrap().code(), Some(0));
}

#[test]
fn the_time_limit_applies_while_nobody_reads_stderr() {
    let project = Project::new(Sandbox::None);
    let sleeper = Sleeper::new();
    let script = format!("{}; commit a; yes", sleeper.detach());
    let mut command = project.cli(&[&script, "--time-limit=2s", "--json"]);
    let mut child = command
        .stdout(File::create(project.outside("result")).unwrap())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    assert_eq!(wait_for_exit(&mut child), Some(3));
    let report: serde_json::Value = serde_json::from_str(&project.sh("cat ../result")).unwrap();
    assert_eq!(report["stop"], "time-limit");
    assert!(report["iterations"][0]["duration_ms"].as_u64().unwrap() < 30_000);
    assert!(!sleeper.is_running());
    project.assert_tidy();
}

#[test]
fn sigterm_applies_and_memory_is_bounded_while_nobody_reads_either_stream() {
    let project = Project::new(Sandbox::None);
    let marker = project.outside("flooded");
    let script = format!("{FLOOD} >&2; touch '{}'; sleep 900", marker.display());
    let (_reader, writer) = std::io::pipe().unwrap();
    let mut child = project
        .cli(&[&script, "--json"])
        .stdout(writer.try_clone().unwrap())
        .stderr(writer)
        .spawn()
        .unwrap();
    wait_until("the agent has printed everything", || marker.exists());
    let peak_kilobytes: u64 = project
        .sh(&format!("awk '/VmHWM/ {{print $2}}' /proc/{}/status", child.id()))
        .parse()
        .unwrap();
    kill_process(Pid::from_child(&child), Signal::TERM).unwrap();
    assert_eq!(wait_for_exit(&mut child), Some(130));
    assert!(peak_kilobytes < 80_000, "{peak_kilobytes} kB");
    project.assert_tidy();
}

#[test]
fn a_run_lands_while_its_terminal_is_not_read() {
    let project = Project::new(Sandbox::None);
    let mut terminal = Terminal::start(project.cli(&["seq 20000; commit a"]));
    wait_until("the run lands", || project.subjects("main")[0] == "Write a");
    assert_eq!(terminal.wait(), Some(0));
}

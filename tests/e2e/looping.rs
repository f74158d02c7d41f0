//! Iterations, completion signals and the check.

use crate::support::{PAUSE, Project, SIGNAL, Sandbox, assert_contains};

test_on! { providers:
    the_check_judges_the_committed_files,
    a_fresh_sandbox_keeps_the_workspace_and_runs_the_hooks_again,
}

mod judged_on_the_host {
    use super::*;

    test_on! { transfers:
        the_loop_stops_at_the_signal,
        a_failing_check_goes_back_to_the_agent,
        a_signal_that_never_comes_parks_the_work,
    }
}

/// Sets `$n` to the number of the iteration, and commits.
const STEP: &str = "n=$(git rev-list --count HEAD); commit step$n";

fn the_loop_stops_at_the_signal(sandbox: Sandbox) {
    let project = Project::new(sandbox);
    let prompt = format!(
        "{STEP}; if [ $n = 3 ]; then echo 'Done. {SIGNAL}'; else echo 'I will not print {SIGNAL} yet'; fi"
    );
    let ended = project.run(&[&prompt, "--max-iterations", "9"]).landed();
    assert_eq!((ended.iterations(), ended.text("/iterations/2/signal")), (3, SIGNAL));
    assert_eq!(ended.list("commits").join("\n"), project.sh("git rev-list --reverse -3 main"));
}

fn a_failing_check_goes_back_to_the_agent(sandbox: Sandbox) {
    let project = Project::new(sandbox);
    let agent = r#"command = ['sh', '-c', 'case $(cat) in *"it lacks"*"on stderr"*) echo b >b ;; *) echo a >a ;; esac']"#;
    project.configure_exactly(&format!("[agent]\n{agent}\n[sandbox]\n{}", sandbox.settings()));
    let check = "echo junk >junk; test -e b || { echo it lacks b; echo on stderr >&2; exit 1; }";
    let ended = project.run(&["Add the files", "--check", check]).landed();
    assert_eq!(
        (ended.iterations(), ended.list("commits").len(), ended.text("/uncommitted")),
        (2, 2, "")
    );
    assert_eq!(project.sh("git ls-files"), ".gitignore\nREADME\na\nb");
}

fn the_check_judges_the_committed_files(sandbox: Sandbox) {
    let project = Project::new(sandbox);
    project.configure("check_retries = 0\nhooks.sandbox.on_sandbox_ready = 'echo x >generated'");
    let prompt = "commit file bad; echo good >file; echo x >extra; echo x >ignored; rm README";
    let check = "ls; grep good file";
    let ended = project.run(&[prompt, "--check", check]).is("parked", "check-failed");
    assert_contains(ended.text("/reason"), "--- stdout\nREADME\nfile\ngenerated\nignored");
    ended.assert_parked(&project);
    let snapshot = ended.text("/uncommitted");
    assert_eq!(
        project.sh(&format!("git show --format= --name-status {snapshot}")),
        "D\tREADME\nA\textra\nM\tfile"
    );
}

fn a_fresh_sandbox_keeps_the_workspace_and_runs_the_hooks_again(sandbox: Sandbox) {
    let project = Project::new(sandbox);
    project
        .configure("fresh_sandbox = true\nhooks.sandbox.on_sandbox_ready = 'echo hook >>ignored'");
    let prompt = "git config --global seen.before || git config --global seen.before yes; echo work >>log; cat ignored";
    let ended = project.run(&[prompt, "--max-iterations", "2"]).landed();
    assert_eq!((ended.text("/reply"), &*project.sh("cat log")), ("hook\nhook", "work\nwork"));
}

#[test]
fn a_prompt_that_does_not_ask_for_the_signal_runs_every_iteration() {
    let project = Project::new(Sandbox::None);
    assert_eq!(project.run(&[STEP, "--max-iterations", "3"]).landed().list("commits").len(), 3);
}

fn a_signal_that_never_comes_parks_the_work(sandbox: Sandbox) {
    let project = Project::new(sandbox);
    let ended = project
        .run(&[&format!("{STEP}; echo '{SIGNAL}' >&2"), "--max-iterations", "2"])
        .is("parked", "iteration-limit");
    assert_eq!(ended.iterations(), 2);
    ended.assert_parked(&project);
}

#[test]
fn any_of_several_signals_will_do() {
    let project = Project::new(Sandbox::None);
    project.configure("completion_signal = ['DONE', 'NOTHING LEFT']\nmax_iterations = 5");
    let ended = project.run(&["echo NOTHING LEFT; echo bye"]).is("no-changes", "completed");
    assert_eq!((ended.iterations(), ended.text("/iterations/0/signal")), (1, "NOTHING LEFT"));
}

#[test]
fn a_check_gets_two_retries_and_a_hanging_one_fails() {
    let project = Project::new(Sandbox::None);
    let agent = "command = ['sh', '-c', 'cat >>log']";
    project.configure_exactly(&format!(
        "check_timeout = '200ms'\n[agent]\n{agent}\n[sandbox]\nkind = 'none'"
    ));
    let ended = project.run(&["Try", "--check", "sleep 900"]).is("parked", "check-failed");
    assert_eq!(ended.iterations(), 3);
    assert_contains(ended.text("/reason"), "time limit of 200ms");
}

#[test]
fn files_that_were_set_aside_for_the_check_are_back_for_the_next_iteration() {
    let project = Project::new(Sandbox::None);
    let script = "if [ -e draft ]; then git add -A; git commit -qm Rest; else git commit -q --allow-empty -m Start; \
                  echo x >draft; echo cache >>.gitignore; echo x >cache; fi; test -e cache";
    project.configure_exactly(&format!(
        "[agent]\ncommand = ['sh', '-c', '{script}']\n[sandbox]\nkind = 'none'"
    ));
    assert_eq!(project.run(&["Try", "--check", "test -e draft"]).landed().iterations(), 2);
    assert_eq!(project.sh("git ls-files"), ".gitignore\nREADME\ndraft");
}

#[test]
fn each_iteration_can_land_by_itself() {
    let project = Project::new(Sandbox::None);
    project.configure("land = 'each-iteration'\nmax_iterations = 3");
    let running = project
        .start(&[&format!("if [ -e one ]; then {PAUSE}; commit two; exit 1; else echo x >one; fi")])
        .paused();
    assert_eq!(project.sh("cat one"), "x");
    let ended = running.resume().finish().is("failed", "agent-error");
    assert_eq!(
        project.sh(&format!("git log --format=%s main..{}", ended.text("/branch"))),
        "Write two"
    );
}

#[test]
fn what_a_failed_check_changed_does_not_help_the_next_one() {
    let project = Project::new(Sandbox::None);
    project.configure_exactly("agent.command = ['true']\nsandbox.kind = 'none'");
    for check in [
        "grep fixed README || { echo fixed >README; false; }",
        "test -e made || { touch made; false; }",
    ] {
        let ended = project.run(&["Try", "--check", check]).is("parked", "check-failed");
        assert!(ended.report["uncommitted"].is_null());
    }
}

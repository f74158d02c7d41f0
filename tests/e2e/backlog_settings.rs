//! A backlog honours each setting or rejects it, and validates what it can before any task starts.

use crate::support::{PAUSE, Project, Sandbox, assert_contains, task};

#[test]
fn tasks_land_on_the_named_branch_which_is_created_from_the_base() {
    let project = Project::new(Sandbox::None);
    project.sh("git tag release; commit later");
    let checkout_before = project.checkout_state();
    project.configure("branch = 'agent-review'\nbase = 'release'");
    project.backlog(&[task("../bad", "true")], &[]).starts_nothing("cannot be a task's id", "");
    assert_eq!(project.sh("git branch --list agent-review"), "");

    let ended = project.backlog(&[task("a", "commit a")], &[]).ends(0, "landed");
    assert_eq!(ended.text("/tasks/0/branch"), "agent-review");
    project.backlog(&[task("b", "test -e a; commit b; false")], &[]).ends(1, "failed");
    project.ask(&["land", "b", "--json"]).has_landed();
    assert_eq!(project.subjects("agent-review"), ["Write b", "Write a", "Write README"]);
    project.configure("").backlog(&[task("c", "commit c")], &["--branch=other"]).ends(0, "landed");
    assert_eq!(project.subjects("other"), ["Write c", "Write later", "Write README"]);
    assert_eq!(project.checkout_state(), checkout_before);

    project.configure("branch = 'agent-review'");
    project.backlog(&[task("d", "commit d")], &["--strategy=merge-to-head"]).ends(0, "landed");
    assert_eq!(project.subjects("main")[0], "Write d");
}

#[test]
fn a_setting_that_a_command_cannot_honour_is_rejected() {
    let project = Project::new(Sandbox::None);
    for (setting, message) in [
        ("strategy = 'head'", "strategy"),
        ("strategy = 'branch'", "needs a branch"),
        ("base = 'main'", "branch"),
        ("land = 'each-iteration'", "each-iteration"),
        ("output_tag = 'answer'", "`output_tag` does not apply"),
        ("output_schema = 'schema.json'", "`output_schema` does not apply"),
    ] {
        project.configure(setting).backlog(&[task("a", "true")], &[]).starts_nothing(message, "");
        project.run(&["true", "--attempts=1"]).is_refused("", "");
    }
    for (setting, message) in [
        ("branch = 'a b'", "not a valid branch name"),
        ("branch = 'a'\nbase = 'absent'", "is not a commit"),
        ("prompt_file = 'absent.md'", "absent.md"),
    ] {
        project.configure(setting).backlog(&[task("a", "true")], &[]).starts_nothing(message, "");
    }
    project.configure("").run(&["true", "--jobs=2"]).is_refused("--jobs", "--attempts");
    project.with_options("[[steps]]\ncommand = 'false'");
    project.cofferdam(&["interactive", "--json"]).is_refused("command steps", "--no-steps");
    assert_eq!(project.states(), [""; 0]);

    project.configure("prompt = 'commit unused'").run(&["commit a; false"]);
    project.resume(&["last", "-i", "--time-limit=1m"]).is_refused("--time-limit", "--interactive");
    let ended = project.backlog(&[task("a", "true")], &[]).ends(0, "no-changes");
    assert_contains(ended.stderr, "the tasks replace `prompt`");
}

#[test]
fn check_retries_limits_how_often_a_failed_check_goes_back() {
    let project = Project::new(Sandbox::None);
    project.configure("check_retries = 1");
    let ended = project
        .backlog(&[task("a", "commit a $$")], &["--check=test ! -e a"])
        .ends(3, "check-failed");
    assert_eq!(ended.tasks()[0]["iterations"].as_array().unwrap().len(), 2);
}

#[test]
fn a_second_backlog_on_the_same_file_or_task_is_rejected_and_names_the_first() {
    let project = Project::new(Sandbox::None);
    let tasks = [task("a", &format!("commit a; {PAUSE}")), task("b", "commit b")];
    let first = project.start_backlog(&tasks, &["--jobs=1"]).wait_for_log("paused-here");
    let path = project.outside("tasks.jsonl").display().to_string();
    let second = project.start_backlog(&tasks, &[]).wait();
    second.starts_nothing(&path, "run this one again");
    assert_contains(second.text("/error/message"), "at work on task a: process ");
    project.start_backlog(&[task("c", "true")], &[]).wait().starts_nothing(&path, "");

    let run_other_file = |other_task: &serde_json::Value| {
        project.write("../other.jsonl", other_task.to_string());
        let config = project.outside("config.toml").display().to_string();
        project.ask(&["backlog", "../other.jsonl", "--json", "--config", &config])
    };
    run_other_file(&tasks[1]).starts_nothing("at work on task b", "");
    run_other_file(&task("c", "commit c")).ends(0, "landed");
    first.resume().finish().ends(0, "landed landed");
}

#[test]
fn a_reviewer_with_no_key_starts_nothing_and_fails_doctor() {
    let project = Project::new(Sandbox::None);
    project.with_options(
        "[[steps]]\n[[steps]]\nname = 'review'\nreview = true\nagent = 'codex'\nprompt = 'Review'",
    );
    project
        .backlog(&[task("a", "commit a")], &[])
        .starts_nothing("step review: ", "OPENAI_API_KEY");
    project.run(&["commit a"]).is_refused("has no key", "OPENAI_API_KEY");
    assert_eq!(project.states(), [""; 0]);

    let doctor = project.cofferdam(&["doctor", "--json"]);
    let checks = doctor.report["checks"].as_array().unwrap();
    let key_statuses: Vec<_> = checks
        .iter()
        .filter(|check| check["name"] == "key")
        .map(|check| &check["status"])
        .collect();
    assert_eq!(key_statuses, ["ok", "failed"]);
    assert_eq!(doctor.code, Some(1));
}

#[test]
fn a_revoked_token_or_an_empty_balance_stops_the_backlog() {
    for failure in ["403 'OAuth token has been revoked'", "400 'Credit balance is too low'"] {
        let project = Project::with_scripted_claude(Sandbox::None, "");
        let tasks = ["a", "b", "c"].map(|id| task(id, &format!("fail {failure}")));
        let ended =
            project.backlog(&tasks, &["--jobs=1"]).ends(1, "failed not-started not-started");
        assert_contains(ended.text("/tasks/2/reason"), "stopped at task a");
    }
}

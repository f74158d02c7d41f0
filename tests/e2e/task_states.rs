//! A task has one state, which every command and the report show. `resume` continues it with its steps.

use std::collections::BTreeMap;

use rustix::process::Signal;
use serde_json::Value;

use crate::support::{PAUSE, Project, Sandbox, assert_contains, task, wait_until};

/// A reviewer who rejects a `draft` until it is `fixed`.
const REVIEWED_STEPS: &str = r#"
[[steps]]
name = "work"
[[steps]]
name = "review"
review = true
retries = 0
prompt = '''echo "<verdict>{\"approved\": $(test -e draft -a ! -e fixed && echo false || echo true), \"feedback\": \"say more\"}</verdict>"; exit'''
"#;
const FIX_ON_FEEDBACK: &str = r"case $prompt in *say\ more*) commit fixed;; *) commit draft;; esac";

fn create_reviewed_project() -> Project {
    let project = Project::new(Sandbox::None);
    project.with_options(REVIEWED_STEPS);
    project
}

/// Asserts that `ls`, `show`, `logs` and `report` give the task `task_id` the `expected` state, with
/// its commits on `branch`.
#[track_caller]
fn assert_state(project: &Project, run_id: &str, task_id: &str, expected: &str, branch: &str) {
    let listing = project.ask(&["ls", "--json"]).report;
    let listed =
        listing["runs"].as_array().unwrap().iter().find(|run| run["id"] == run_id).unwrap();
    assert_eq!((&listed["state"], &listed["branch"]), (&expected.into(), &branch.into()));
    let shown = project.ask(&["show", task_id, "--json"]);
    let shown_fields = ["/id", "/state", "/branch", "/target"].map(|field| shown.text(field));
    assert_eq!(shown_fields, [run_id, expected, branch, "main"]);

    let log = project.ask(&["logs", run_id]).stdout;
    assert_contains(log.lines().last().unwrap(), &format!(" {expected}"));
    assert!(expected == "landed" || !log.contains("landed"), "{log}");
    let json_log = project.ask(&["logs", run_id, "--json"]).stdout;
    let mut events = json_log.lines().rev().map(|line| line.parse::<Value>().unwrap());
    let last_state = events.find_map(|event| {
        event["state"].as_str().or(event["report"]["outcome"].as_str()).map(str::to_owned)
    });
    assert_eq!(last_state.as_deref(), Some(expected));

    let badge = format!(">{expected}</span> <b>");
    assert_contains(project.ask(&["report", run_id, "--output=-"]).stdout, &badge);
    let page = project.ask(&["report", "--output=-"]).stdout;
    assert!(
        page.contains(&format!("{badge}{task_id}<")) || !page.contains(&format!("<b>{task_id}<"))
    );
}

#[test]
fn a_task_that_is_cancelled_in_the_queue_is_cancelled_everywhere() {
    let project = Project::new(Sandbox::None);
    let marker = project.outside("checking").display().to_string();
    let tasks = [
        task("checked", "commit checked"),
        task("queued", &format!("until [ -e '{marker}' ]; do sleep 0.02; done; commit queued")),
        task("unstarted", "true"),
    ];
    let check = format!("touch '{marker}'; {PAUSE}");
    let running = project.start_backlog(&tasks, &["--jobs=2", "--check", &check]);
    wait_until("both steps have finished", || {
        let script =
            "cat .git/cofferdam/backlog/task-*.json | grep -o '\"passed\":.\"work' | wc -l";
        project.sh(script) == "2"
    });
    let ended = running.signal(Signal::INT).finish().ends(130, "cancelled cancelled cancelled");
    for (index, task_id) in ["checked", "queued"].into_iter().enumerate() {
        let run_id = ended.text(&format!("/tasks/{index}/id"));
        assert_state(&project, run_id, task_id, "cancelled", &format!("backlog/{task_id}"));
    }
    let states: Vec<_> = ended.tasks().iter().map(|task| &task["state"]).collect();
    assert_eq!(states, ["cancelled", "cancelled", "not-started"]);
}

#[test]
fn a_parked_task_is_parked_everywhere_until_the_user_lands_it() {
    let project = create_reviewed_project();
    let tasks = [
        task("failing", "[ -e bug ] || commit bug"),
        task("rejected", "commit draft"),
        task("broken", "commit half; false"),
    ];
    let ended = project
        .backlog(&tasks, &["--check", "test ! -e bug"])
        .ends(1, "check-failed rejected failed");
    let expectations = [
        ("failing", "parked", "check"),
        ("rejected", "parked", "review"),
        ("broken", "failed", "completion"),
    ];
    for (index, (task_id, state, overridden)) in expectations.into_iter().enumerate() {
        let run_id = ended.text(&format!("/tasks/{index}/id"));
        let branch = format!("backlog/{task_id}");
        assert_state(&project, run_id, task_id, state, &branch);
        assert_eq!(ended.tasks()[index]["state"], state);

        project.ask(&["land", &branch, "--json"]).has_landed();
        assert_state(&project, run_id, task_id, "landed", "main");
        assert_eq!(project.ask(&["show", run_id, "--json"]).text("/overridden"), overridden);
        let log = project.ask(&["logs", run_id]).stdout;
        assert_contains(log, &format!("landed on main, by you, overriding the {overridden}"));
    }
}

#[test]
fn landing_a_task_that_changes_a_protected_path_moves_its_target() {
    let project = Project::new(Sandbox::None);
    let ended = project.backlog(&[task("a", "commit .cofferdam/notes")], &[]).ends(3, "completed");
    project.ask(&["land", "a", "--allow-protected", "--json"]).has_landed();
    assert_state(&project, ended.text("/tasks/0/id"), "a", "landed", "main");
}

#[test]
fn a_kill_after_a_step_is_no_landing_and_a_kill_after_the_landing_is_one() {
    let mut project = Project::new(Sandbox::None);
    project.with_options(&format!("[[steps]]\nname = 'work'\n[[steps]]\ncommand = '{PAUSE}'"));
    let running = project.start_backlog(&[task("early", "commit early")], &[]);
    running.wait_for_log("paused-here").signal(Signal::KILL).wait();
    let recovered = project.recover_last().report;
    assert_state(&project, recovered["id"].as_str().unwrap(), "early", "parked", "backlog/early");

    // The first git command that ends with main moved does not return until the backlog is killed.
    let script = r#""$real" "$@"; status=$?
        if "$real" -C "$checkout" cat-file -e main:late 2>/dev/null; then
            touch "$checkout/../moved"; until [ -e "$checkout/../killed" ]; do sleep 0.02; done
        fi
        exit $status"#;
    let checkout = project.root.display().to_string();
    project.shadow("git", &format!("checkout='{checkout}'\n{script}"));
    let running = project.configure("").start_backlog(&[task("late", "commit late")], &[]);
    wait_until("main has moved", || project.outside("moved").exists());
    assert_eq!(running.signal(Signal::KILL).wait().code, None);
    project.write("../killed", "");
    let recovered = project.recover_last().report;
    assert_state(&project, recovered["id"].as_str().unwrap(), "late", "landed", "main");
    assert_eq!(project.ask(&["show", "late", "--json"]).report["overridden"], Value::Null);
}

#[test]
fn a_pull_request_is_proposed_and_a_failed_push_or_a_losing_attempt_has_not_landed() {
    let mut project = Project::new(Sandbox::None);
    project.shadow("gh", "cat >/dev/null; [ \"$2\" != create ] || echo https://example.test/1");
    let tasks = [task("a", "commit a")];
    let failed = project.backlog(&tasks, &["--pull-request"]).ends(1, "failed");
    let run_id = failed.text("/tasks/0/id");
    assert_state(&project, run_id, "a", "failed", "backlog/a");

    project.sh("git init -q --bare ../origin; git remote add origin ../origin");
    let proposed = project.backlog(&tasks, &["--pull-request"]);
    assert_eq!((proposed.code, proposed.text("/tasks/0/state")), (Some(0), "proposed"));
    assert_state(&project, run_id, "a", "proposed", "backlog/a");

    let landed = project.backlog(&[task("b", "commit b")], &["--attempts=2"]).ends(0, "landed");
    assert_state(&project, landed.text("/tasks/0/id"), "b", "landed", "main");
    let mut states = project.states();
    states.sort();
    assert_eq!(states, ["landed", "parked", "proposed"]);
}

#[test]
fn resuming_a_rejected_task_runs_the_implementer_with_the_feedback_and_then_the_review() {
    let project = create_reviewed_project();
    let tasks = [task("a", FIX_ON_FEEDBACK)];
    let rejected =
        project.backlog(&tasks, &["--check", "echo checked-by-flag"]).ends(3, "rejected");
    let run_id = rejected.text("/tasks/0/id");
    let resumed = project.resume(&[run_id]).landed();
    assert_eq!((resumed.text("/id"), resumed.text("/branch")), (run_id, "main"));
    assert_eq!((resumed.iterations(), &*project.sh("ls")), (4, "README\ndraft\nfixed"));
    assert_contains(&resumed.stderr, "checked-by-flag");
    assert_state(&project, run_id, "a", "landed", "main");
    project.resume(&["a"]).is_refused("has finished", "start a new run");
    project.backlog(&tasks, &[]).ends(0, "skipped");
}

#[test]
fn a_resumed_run_with_steps_lands_only_once_a_message_has_fixed_it() {
    let project = create_reviewed_project();
    let script = r"case $prompt in *the\ hint*) commit fixed;; *) commit draft $$;; esac; exit";
    project.run(&[script]).is("parked", "rejected");
    project.resume(&["last"]).is("parked", "rejected");
    assert_eq!(project.subjects("main"), ["Write README"]);
    project.resume(&["last", "--interactive"]).is_refused("would skip its steps", "fork");
    project.resume(&["last", "the hint"]).landed();
    assert_eq!(project.sh("ls"), "README\ndraft\nfixed");
}

#[test]
fn a_task_whose_prompt_contains_a_secret_is_not_stored() {
    let project = Project::new(Sandbox::None);
    project.configure("env.API_TOKEN = 'tok-4f9a1c7e2b8d6035'");
    project.backlog(&[task("a", "commit a; false # tok-4f9a1c7e2b8d6035")], &[]).ends(1, "failed");
    assert_eq!(project.sh("grep -rl tok-4f9a .git/cofferdam || :"), "");
    project.resume(&["a"]).is_refused("contain a secret", "run the backlog again");
}

#[test]
fn a_backlog_that_release_0_1_left_half_done_has_true_states_and_repeats_no_task() {
    let project = Project::without_repository(Sandbox::None);
    project.write("../history", include_str!("../fixtures/backlog-1/history.fast-import"));
    project.sh("git init -qb main; git fast-import --quiet <../history; git reset -q --hard");
    let files: BTreeMap<String, String> =
        serde_json::from_str(include_str!("../fixtures/backlog-1/files.json")).unwrap();
    for (path, content) in files {
        project.write(path, content.replace("/home/user", project.home().to_str().unwrap()));
    }
    assert_state(&project, "vhmi9wtzqn", "commit-done-exit-47401a", "landed", "main");
    for (run_id, task_id, state) in [
        ("fazv1q0opj", "proposal", "proposed"),
        ("sxo9e8mhzo", "case-prompt-in-say-more-commit-6e1bc4", "parked"),
        ("526tlu4che", "commit-slow-exit-a22daa", "cancelled"),
        ("ys0jfamrm3", "commit-queued-exit-a5eee4", "cancelled"),
    ] {
        assert_state(&project, run_id, task_id, state, &format!("backlog/{task_id}"));
    }

    let ended =
        project.with_options(REVIEWED_STEPS).cofferdam(&["backlog", "../tasks.md", "--json"]);
    let ended = ended.ends(0, "skipped landed landed landed landed");
    let iteration_counts: Vec<_> =
        ended.tasks().iter().map(|task| task["iterations"].as_array().unwrap().len()).collect();
    assert_eq!(iteration_counts, [2, 4, 2, 2, 2]);
    assert_eq!(project.sh("ls"), "README\ndone\ndraft\nfixed\nqueued\nslow\nunstarted");
}

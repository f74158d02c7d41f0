//! Where tasks come from, the order that they run in, and running a backlog again.

use rustix::process::Signal;
use serde_json::json;

use crate::support::{PAUSE, Project, Sandbox, after, assert_contains, task};

fn project() -> Project {
    Project::new(Sandbox::None)
}

#[test]
fn tasks_follow_what_they_come_after_and_one_failure_stops_only_its_followers() {
    let project = project();
    let mut tasks = vec![
        after(task("second", "test -e first; commit second; commit third"), &["first"]),
        task("first", "commit first"),
        task("broken", "commit half; test -e mended"),
        after(task("blocked", "commit blocked"), &["BROKEN", "first"]),
        task("idle", "true"),
    ];
    let ended = project
        .backlog(&tasks, &["--jobs", "2"])
        .ends(1, "landed landed failed not-started no-changes");
    assert_eq!(
        project.subjects("main"),
        [
            "Merge task second: test -e first; commit second; commit third",
            "Write first",
            "Write README"
        ]
    );
    assert_eq!(
        ended.tasks()[0]["commits"],
        json!(project.sh("git rev-list --reverse main^..main^2").lines().collect::<Vec<_>>())
    );
    assert_eq!(
        (&ended.tasks()[0]["branch"], &ended.tasks()[2]["branch"]),
        (&json!("main"), &json!("backlog/broken"))
    );
    assert_eq!(ended.tasks()[3]["reason"], "it comes after task broken, which is not done");
    assert_eq!(
        project.sh("git branch --format='%(refname:short)'; git status --porcelain"),
        "backlog/broken\nmain"
    );
    let mut states = project.states();
    states.sort();
    assert_eq!(states, ["failed", "landed", "landed", "no-changes"]);

    // A new prompt starts afresh, and leaves the old work where it is.
    tasks[2] = task("broken", "test ! -e half; commit whole");
    project.backlog(&tasks, &[]).ends(0, "skipped skipped landed landed skipped");
    assert_eq!(project.subjects("backlog/broken")[0], "Write half");
    project.backlog(&[after(task("later", "commit later"), &["first"])], &[]).ends(0, "landed");
}

#[test]
fn a_task_that_is_done_is_not_taken_for_a_new_one_with_its_id() {
    let project = project();
    project.backlog(&[task(1, "echo x >>log")], &[]).ends(0, "landed");
    project
        .backlog(&[task(1, "echo y >>log")], &[])
        .starts_nothing("is done already, and it had another prompt: echo x", "--afresh");
    project.backlog(&[task(1, "echo y >>log")], &["--afresh"]).ends(0, "landed");
    assert_eq!(project.sh("cat log"), "x\ny");
}

#[test]
fn a_bad_list_starts_nothing() {
    let project = project();
    let waits = |id, earlier| after(task(id, "true"), &[earlier]);
    for (tasks, message, hint) in [
        (vec![task("a", "true"), task("A", "true")], "two tasks have the id A", "its own"),
        (
            vec![waits("z", "a"), waits("a", "b"), waits("b", "a")],
            "each other: a after b after a",
            "`after`",
        ),
        (vec![waits("a", "absent")], "there is no such task", "`after`"),
        (vec![task("../a", "true")], "cannot be a task's id", "letters"),
        (vec![json!({"id": "a", "prompt": " "})], "task a has no prompt", "say what"),
        (
            vec![task("a", "true"), json!({"id": "b", "promt": "x"})],
            "line 2: unknown field `promt`",
            "each task on a line",
        ),
        (vec![json!("Do things")], "neither JSON Lines nor a checklist", "- [ ]"),
        ((0..10_001).map(|id| task(id, "true")).collect(), "the limit is 10000", "split"),
    ] {
        project.backlog(&tasks, &[]).starts_nothing(message, hint);
    }
    let one = [task("a", "true")];
    project.backlog(&one, &["--jobs", "0"]).starts_nothing("`jobs` is 0", "between 1");
    project.backlog(&one, &["--jobs", "many"]).starts_nothing("invalid value", "--help");
    project.backlog(&one, &["--budget", "1usd"]).starts_nothing("cannot be kept", "leave it out");
    project
        .backlog(&one, &["--agent", "claude-code"])
        .starts_nothing("has no key", "ANTHROPIC_API_KEY");
    project.cofferdam(&["backlog", "--json"]).starts_nothing("there are no tasks", "--plan");
    project.sh("git checkout -q --detach");
    project.backlog(&one, &[]).starts_nothing("HEAD is detached", "check one out");
    assert_eq!(project.states(), [""; 0]);
}

#[test]
fn a_checklist_and_a_command_give_tasks_and_arguments_stay_data() {
    let project = project();
    project.write(
        "../list.md",
        "\u{feff}# Soon\r\n\r\n- [x] commit done\r\n- [ ] commit one\r\n  commit two\r\n",
    );
    project.cofferdam(&["backlog", "../list.md", "--json"]).ends(0, "landed");
    assert_eq!(project.sh("ls"), "README\none\ntwo");

    project.configure("[backlog]\ncommand = 'cat ../listed'\non_delivered = 'echo {{TASK_ID}} {{NAME}} $COFFERDAM_BRANCH >>../closed; test -e ../up'");
    let listed = |prompt| json!([{"id": 7, "prompt": prompt, "args": {"NAME": "$(touch bad)"}}, {"id": 8, "prompt": "true", "args": {"NAME": 1}}]);
    project.write("../listed", listed("commit seven '{{NAME}}'").to_string());
    let ended = project.cofferdam(&["backlog", "--json"]).ends(1, "landed no-changes");
    assert_contains(
        ended.text("/tasks/0/error/message"),
        "`on_delivered` ended with exit status 1",
    );
    // A tracker's task is the same task after an edit, and the hook is tried until it has worked.
    project.write("../listed", listed("false").to_string());
    project.write("../up", "");
    for _ in 0..2 {
        project.cofferdam(&["backlog", "--json"]).ends(0, "skipped skipped");
    }
    assert_eq!(
        project.sh("cat seven ../closed; git status --porcelain"),
        "$(touch bad)\n7 $(touch bad) main\n7 $(touch bad) main"
    );
}

#[test]
fn a_planners_bad_plan_goes_back_to_it_and_a_goal_is_planned_once() {
    let project = project();
    let plan = |first: &[&str]| json!({"tasks": [after(task("a", "commit a"), first), after(task("b", "test -e a; commit b"), &["a"])]});
    let script = format!(
        "echo {{{{TASK}}}} >>../../planned; commit stray $$; case $prompt in *'wait for each'\\ other*) printf %s '<plan>{}</plan>';; *) printf %s '<plan>{}</plan>';; esac; exit",
        plan(&[]),
        plan(&["b"]),
    );
    project.write(
        "../plan.md",
        script.replace("../../planned", &project.outside("planned").to_string_lossy()),
    );
    project.configure("backlog.planner.prompt_file = '../plan.md'");
    project.cofferdam(&["backlog", "--plan", "goal", "--json"]).ends(0, "landed landed");
    project.cofferdam(&["backlog", "--plan", "goal", "--json"]).ends(0, "skipped skipped");
    assert_eq!(project.sh("ls; cat ../planned"), "README\na\nb\ngoal\ngoal");
}

#[test]
fn ctrl_c_keeps_the_work_and_an_agent_then_carries_on_with_it() {
    let project = Project::with_scripted_claude(Sandbox::None, "");
    let resumable = format!(
        "if [ -e half ]; then rm draft; commit whole; else commit half; echo >draft; say paused-here; {PAUSE}; fi; finish"
    );
    let tasks = [task("a", &resumable), task("b", "commit b; finish")];
    let running = project.start_backlog(&tasks, &["--jobs=1"]).wait_for_log("paused-here");
    project
        .start_backlog(&tasks[..1], &[])
        .wait()
        .starts_nothing("another backlog is at work on task a", "run this one again");
    let first = running.signal(Signal::INT).finish().ends(130, "cancelled cancelled");
    let second = project.backlog(&tasks, &[]).ends(0, "landed landed");
    assert_eq!(first.text("/tasks/0/id"), second.text("/tasks/0/id"));
    assert_eq!(project.sh("ls"), "README\nb\nbin\nhalf\nwhole");
}

#[test]
fn after_a_kill_a_script_starts_its_step_again_and_its_first_try_is_kept() {
    let project = project();
    let go = project.outside("go");
    let script = format!(
        "echo x >>log; git add log; git commit -qm Log; echo draft >draft; [ -e '{}' ] || {{ {PAUSE}; }}; rm draft",
        go.display()
    );
    project
        .start_backlog(&[task("a", &script)], &[])
        .wait_for_log("paused-here")
        .signal(Signal::KILL)
        .wait();
    project.write(go, "");
    let ended = project.backlog(&[task("a", &script)], &[]).ends(0, "landed");
    assert_eq!(project.sh("cat log"), "x");
    let stash = ended.tasks()[0]["saved"]
        .as_array()
        .unwrap()
        .iter()
        .find_map(|it| it.as_str().filter(|it| it.contains("stash")));
    assert_eq!(project.sh(&format!("git show {}^3:draft", stash.unwrap())), "draft");
}

#[test]
fn a_bad_key_or_a_spent_budget_stops_all_and_finished_work_still_lands() {
    let project = Project::with_scripted_claude(Sandbox::None, "");
    let slow = task("slow", "commit slow; say started; sleep 900");
    let waits = format!(
        "until grep -qs started '{}'/.git/cofferdam/runs/*/agent.log; do sleep 0.02; done",
        project.root.display()
    );
    let tasks = [
        slow.clone(),
        task("bad", &format!("{waits}; fail 401 'bad key'")),
        task("later", "finish"),
    ];
    let ended = project.backlog(&tasks, &["--jobs=2"]).ends(1, "cancelled failed not-started");
    assert_contains(
        ended.text("/tasks/2/reason"),
        "stopped at task bad: Claude Code failed: bad key",
    );
    assert_eq!(project.subjects("backlog/slow")[0], "Write slow");

    let tasks = [
        task("long", "sleep 900"),
        task("a", "commit a; finish 2"),
        task("b", "commit b; finish 2"),
        task("c", "finish"),
    ];
    let ended = project
        .backlog(&tasks, &["--jobs=2", "--budget=3usd"])
        .ends(3, "budget landed landed not-started");
    assert_eq!(ended.text("/tasks/3/reason"), "the backlog has spent its `budget` of $3");
}

#[test]
fn work_that_the_user_has_landed_is_done_and_work_that_they_discarded_starts_afresh() {
    let project = project();
    let tasks = [task("a", "commit a"), task("b", "test ! -e b; commit b")];
    let parked = project
        .configure("backlog.landing_retries = 0")
        .backlog(&tasks, &["--check=false"])
        .ends(3, "check-failed check-failed");
    project.ask(&["land", parked.text("/tasks/0/id"), "--json"]).has_landed();
    project.ask(&["discard", parked.text("/tasks/1/id")]);
    let ended = project.backlog(&tasks, &[]).ends(0, "landed landed");
    assert_eq!(ended.tasks()[0]["iterations"].as_array().unwrap().len(), 1);
    assert_ne!(parked.text("/tasks/1/id"), ended.text("/tasks/1/id"));
}

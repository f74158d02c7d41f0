//! A backlog's host hooks and host commands never run what its agents wrote.

use std::fs;

use rustix::process::Signal;

use crate::support::{PAUSE, Project, Sandbox, after, assert_contains, task};

test_on! { transfers: host_hooks_run_on_the_starting_commit }

/// Creates a project whose `entry.sh` runs `helper.sh`, which appends `user` to a log outside the
/// checkout. Returns it with a script by which an agent makes that `agent`.
fn create_project(sandbox: Sandbox) -> (Project, String) {
    let project = Project::new(sandbox);
    let build_helper = |word| format!("echo {word} >>{}", project.outside("log").display());
    project.sh(&format!("commit helper.sh '{}'", build_helper("user")));
    project.sh(r#"commit entry.sh 'name=helper; sh "./$name.sh"'"#);
    let edit_script = format!("commit helper.sh '{}'", build_helper("agent"));
    (project, edit_script)
}

fn host_hooks_run_on_the_starting_commit(sandbox: Sandbox) {
    let (project, edit_script) = create_project(sandbox);
    project.configure("hooks.host.on_worktree_ready = 'sh entry.sh'");
    let tasks =
        [task("a", &edit_script), after(task("b", "grep -q agent helper.sh; commit b"), &["a"])];
    let ended = project.backlog(&tasks, &["--check", "test -e README"]).ends(0, "landed landed");
    assert_eq!(project.sh("cat ../log"), "user\nuser");
    assert_eq!(ended.tasks()[1]["commits"].as_array().unwrap().len(), 1);
    assert_eq!(project.subjects("main")[..2], ["Write b", "Write helper.sh"]);
}

#[test]
fn a_continued_backlog_keeps_its_starting_commit_until_the_user_commits() {
    let (project, edit_script) = create_project(Sandbox::None);
    let tasks = [
        task("a", &format!("{edit_script}; commit a")),
        after(task("b", "commit helper.sh 'exit 1'; false"), &["a"]),
    ];
    // Task b's first run has no hook, so its base contains the edit.
    project.backlog(&tasks, &[]).ends(1, "landed failed");
    project.configure("hooks.host.on_sandbox_ready = 'sh entry.sh'");
    project.backlog(&tasks, &[]).ends(1, "skipped failed");
    project.resume(&["b"]).is("failed", "agent-error");
    assert_eq!(project.sh("cat ../log"), "user\nuser");

    project.sh("commit accepted");
    project.backlog(&tasks, &[]).ends(1, "skipped failed");
    assert_eq!(project.sh("cat ../log"), "user\nuser\nagent");
}

#[test]
fn a_task_cannot_change_what_is_copied_for_the_next_tasks_host_hooks() {
    let project = Project::new(Sandbox::None);
    project.sh("commit tools/helper.sh true");
    project.configure("copy_to_worktree = 'tools'\nhooks.host.on_worktree_ready = 'true'");
    let tasks = [task("a", "commit tools/helper.sh false"), task("b", "commit b")];
    let ended = project.backlog(&tasks, &[]).ends(3, "completed landed");
    assert_contains(ended.text("/tasks/0/reason"), "tools/helper.sh, which is protected");
}

#[test]
fn landing_a_task_does_not_move_the_starting_commit() {
    let (project, edit_script) = create_project(Sandbox::None);
    project.configure("backlog.on_delivered = 'sh entry.sh'");
    let tasks = [task("a", &edit_script), after(task("b", "commit b; false"), &["a"])];
    project.backlog(&tasks, &[]).ends(1, "landed failed");
    project.ask(&["land", "b", "--json"]).has_landed();
    project.backlog(&tasks, &[]).ends(0, "skipped landed");
    assert_eq!(project.sh("cat ../log"), "user\nuser");
}

#[test]
fn host_hooks_do_not_run_a_pull_request_or_a_named_branch_that_a_task_starts_from() {
    let (mut project, edit_script) = create_project(Sandbox::None);
    project.shadow("gh", "cat >/dev/null; [ \"$2\" != create ] || echo https://example.test/1");
    project.sh("git init -q --bare ../origin; git remote add origin ../origin");
    project.configure("hooks.host.on_worktree_ready = 'sh entry.sh'");
    for (flag, [first, second]) in [("--pull-request", ["a", "b"]), ("--branch=review", ["c", "d"])]
    {
        let follower = after(task(second, "grep -q agent helper.sh; commit b"), &[first]);
        project.backlog(&[task(first, &edit_script), follower], &[flag]).ends(0, "landed landed");
    }
    assert_eq!(project.sh("uniq -c ../log").trim(), "4 user");
}

#[test]
fn host_commands_run_on_the_starting_commit_with_the_users_own_files() {
    let (project, edit_script) = create_project(Sandbox::None);
    project.sh("commit ticks; echo edited >README; echo private >ignored");
    project.write("../tasks", task("a", &edit_script).to_string());
    project.configure(
        "[backlog]\ncommand = 'sh entry.sh; cat ../tasks'\n\
         on_delivered = 'sh entry.sh; cat README ignored >>created; echo {{TASK_ID}} >>ticks; git rev-parse main >../tip'",
    );
    project.cofferdam(&["backlog", "--json"]).ends(0, "landed");
    for task_id in ["b", "c"] {
        project.write("../tasks", task(task_id, &format!("commit {task_id}")).to_string());
        project.cofferdam(&["backlog", "--json"]).ends(0, "landed");
    }
    assert_eq!(project.sh("uniq -c ../log").trim(), "6 user");
    assert_eq!(project.sh("cat created"), ["edited\nprivate"; 3].join("\n"));
    assert_eq!(project.sh("cat ticks"), "ticks\na\nb\nc");
    assert_eq!(project.sh("cat ../tip"), project.sh("git rev-parse main"));
}

#[test]
fn a_change_that_cannot_reach_the_checkout_is_an_error_and_no_copy_outlives_the_next_backlog() {
    let (project, edit_script) = create_project(Sandbox::None);
    let count_copies = || {
        let entries = fs::read_dir(project.outside("")).unwrap().flatten();
        entries
            .filter(|entry| entry.file_name().to_string_lossy().starts_with(".cofferdam"))
            .count()
    };
    project.configure(
        "backlog.on_delivered = 'name=helper; echo true >>$name.sh; git commit -qam Note'",
    );
    let paused = project.start_backlog(&[task("a", PAUSE)], &[]).wait_for_log("paused-here");
    paused.signal(Signal::KILL).wait();
    project.recover_last();
    assert_eq!(count_copies(), 1);

    let ended = project.backlog(&[task("b", &edit_script)], &[]).ends(1, "landed");
    assert_contains(
        ended.text("/tasks/0/error/message"),
        "change to helper.sh, HEAD cannot be applied",
    );
    assert_contains(ended.text("/tasks/0/error/hint"), "$COFFERDAM_CHECKOUT");
    assert_eq!((count_copies(), &*project.sh("git status --porcelain")), (0, ""));
}

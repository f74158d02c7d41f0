//! What lands is what was checked, and has all of the agent's work.

use crate::support::{PAUSE, Project, Sandbox, assert_contains, task};

test_on! { transfers:
    the_merge_with_a_branch_that_moved_is_checked,
    forgotten_files_park_a_run_that_has_no_check,
    a_nested_repository_never_lands_as_a_gitlink,
}

const EXCLUSIVE_CHECK: &str = "! test -e x -a -e y";

fn the_merge_with_a_branch_that_moved_is_checked(sandbox: Sandbox) {
    let project = Project::new(sandbox);
    project.configure("check_retries = 0");
    let running =
        project.start(&[&format!("commit x; {PAUSE}"), "--check", EXCLUSIVE_CHECK]).paused();
    project.sh("commit y");
    let ended = running.resume().finish().is("parked", "check-failed");
    assert_contains(ended.text("/reason"), "merged with main, the check");
    assert_eq!((ended.list("commits").len(), &*project.sh("ls")), (1, "README\ny"));

    let check = "test -e a -a -e b && git rev-parse HEAD";
    let running = project.start(&[&format!("commit a; {PAUSE}"), "--check", check]).paused();
    project.sh("commit b");
    let ended = running.resume().finish().landed();
    assert_contains(&ended.stderr, &project.sh("git rev-parse main"));
    assert_eq!(ended.list("commits"), [project.sh("git rev-parse main^2")]);
}

#[test]
fn a_commit_during_the_check_is_merged_and_checked_again() {
    let project = Project::new(Sandbox::None);
    project.configure("check_retries = 0");
    let check = format!("{PAUSE}; {EXCLUSIVE_CHECK}");
    let running = project.start(&["commit x", "--check", &check]).paused();
    project.sh("commit y");
    running.resume().finish().is("parked", "check-failed");
    assert_eq!(project.sh("ls"), "README\ny");
}

#[test]
fn a_failure_of_the_merge_goes_back_to_the_agent() {
    let project = Project::new(Sandbox::None);
    let prompt = format!(
        "if [ -e y ]; then git mv x z; git commit -qm Rename; else commit x; {PAUSE}; fi\nexit"
    );
    let running = project.start(&[&prompt, "--check", EXCLUSIVE_CHECK]).paused();
    project.sh("commit y");
    assert_eq!(running.resume().finish().landed().iterations(), 2);
    assert_eq!(project.sh("ls"), "README\ny\nz");
}

#[test]
fn commits_that_landed_before_a_merge_are_still_the_runs_own() {
    let project = Project::new(Sandbox::None);
    project.configure("land = 'each-iteration'\nmax_iterations = 3");
    let prompt =
        format!("n=$(git rev-list --count HEAD); commit step$n; [ $n != 3 ] || {{ {PAUSE}; }}");
    let running = project.start(&[&prompt, "--check", "true"]).paused();
    project.sh("commit user");
    let ended = running.resume().finish().landed();
    assert_eq!((ended.list("commits").len(), ended.list("saved")), (3, vec![]));
    assert_eq!(project.sh("ls"), "README\nstep1\nstep2\nstep3\nuser");
}

#[test]
fn a_run_that_was_parked_on_its_merge_can_be_resumed() {
    let project = Project::new(Sandbox::None);
    project.configure("check_retries = 0");
    let prompt = format!("if [ -e y ]; then git rm -q x; commit z; else commit x; {PAUSE}; fi");
    let running = project.start(&[&prompt, "--check", EXCLUSIVE_CHECK]).paused();
    project.sh("commit y");
    running.resume().finish().is("parked", "check-failed");
    assert_eq!(
        project.ask(&["diff", "last", "--json"]).report["files"].as_array().unwrap().len(),
        1
    );
    project.sh("commit later");
    assert_eq!(project.resume(&["last"]).landed().list("commits").len(), 2);
    assert_eq!(project.sh("ls; git branch"), "README\nlater\ny\nz\n* main");
}

#[test]
fn concurrent_runs_land_only_what_passes_together() {
    let project = Project::new(Sandbox::None);
    project.configure("check_retries = 0");
    let check = format!("sleep 0.1; {EXCLUSIVE_CHECK}");
    let names = ["x", "y", "a", "b", "c", "d", "e", "f", "g", "h", "i", "j"];
    let runs = names
        .map(|name| project.start(&[&format!("commit {name}; {PAUSE}"), "--check", &check]))
        .map(|running| running.paused());
    project.let_agents_go_on();
    let mut stops = runs.map(|running| running.wait().text("/stop").to_owned());
    stops.sort();
    assert_eq!(stops[0], "check-failed");
    assert_eq!(stops[1..], ["completed"; 11]);
    assert_eq!(project.sh(&format!("{EXCLUSIVE_CHECK} && ls | wc -l")), "12");
}

#[test]
fn a_named_branch_that_moved_gets_no_unchecked_merge() {
    let project = Project::new(Sandbox::None);
    project.sh("git branch topic");
    let prompt = format!("commit x; {PAUSE}");
    let running =
        project.start(&[&prompt, "--branch", "topic", "--check", EXCLUSIVE_CHECK]).paused();
    project.sh("git checkout -q topic; commit y; git checkout -q main");
    running.resume().finish().is("parked", "completed");
    assert_eq!(project.subjects("topic")[0], "Write y");
}

#[test]
fn a_task_that_changes_nothing_must_pass_the_check() {
    let project = Project::new(Sandbox::None);
    let tasks = [task("a", "true"), crate::support::after(task("b", "commit b"), &["a"])];
    project.backlog(&tasks, &["--check", "false"]).ends(3, "check-failed not-started");
    project.backlog(&tasks, &["--check", "true"]).ends(0, "no-changes landed");
}

fn forgotten_files_park_a_run_that_has_no_check(sandbox: Sandbox) {
    let project = Project::new(sandbox);
    let prompt = "echo 'sh helper.sh' >README; echo true >helper.sh; git commit -qam Work";
    let ended = project.run(&[prompt]).is("parked", "uncommitted");
    assert_contains(ended.text("/reason"), "not committed: helper.sh");
    ended.assert_parked(&project);

    let ended = project.run(&[prompt, "--check", "true"]).landed();
    assert_contains(ended.list("warnings")[0], "not committed: helper.sh");
}

#[test]
fn forgotten_files_park_a_task_unless_a_check_follows() {
    let project = Project::new(Sandbox::None);
    let script = "commit $$; echo true >helper.sh";
    project.backlog(&[task("a", script)], &[]).ends(3, "uncommitted");
    project.backlog(&[task("b", script)], &["--check", "true"]).ends(0, "landed");
}

#[test]
fn a_model_is_asked_once_about_forgotten_files() {
    let project = Project::with_scripted_claude(Sandbox::None, "");
    let build_prompt = |follow_up: &str| {
        format!(
            "converse Work; commit $$; echo true >helper.sh; on_follow_up '{follow_up}; end_turn'; finish"
        )
    };
    assert_eq!(project.run(&[&build_prompt("say No")]).is("parked", "uncommitted").iterations(), 2);
    let follow_up = "case $prompt in *helper.sh*) commit helper.sh; say Added ;; esac";
    let ended = project.run(&[&build_prompt(follow_up)]).landed();
    assert_eq!((ended.text("/reply"), &*project.sh("cat helper.sh")), ("Work", "helper.sh"));
}

fn a_nested_repository_never_lands_as_a_gitlink(sandbox: Sandbox) {
    let project = Project::new(sandbox);
    let prompt = "git init -q app; (cd app; git config user.name A; git config user.email a@example.test; commit main.c)
        git add -A 2>/dev/null; git commit -qm 'Add the app'";
    let ended = project.run(&[prompt, "--check", "true"]).is("parked", "uncommitted");
    assert_contains(ended.text("/reason"), "without its files: app");
    let snapshot = ended.text("/uncommitted");
    assert_eq!(project.sh(&format!("git show {snapshot}:app/main.c")), "main.c");
}

#[test]
fn committed_conflict_markers_go_back_and_then_park_the_task() {
    let project = Project::new(Sandbox::None);
    let script = format!(
        "case $prompt in *'markers are committed in README'*) echo told >>{}; exit ;; esac
         if [ -e .git/MERGE_HEAD ]; then git commit -qam Merge; else commit README agent; {PAUSE}; fi",
        project.outside("feedback").display()
    );
    // The prompt must not contain the words that it looks for.
    let script = script.replace("markers are", "markers a''re");
    let running = project.start_backlog(&[task("a", &script)], &[]).wait_for_log("paused-here");
    project.sh("commit README user");
    running.resume().finish().ends(3, "conflict");
    assert_eq!(project.sh("cat README ../feedback"), "user\ntold\ntold");
}

#[test]
fn a_fixture_may_have_conflict_markers_and_removing_them_lands() {
    let project = Project::new(Sandbox::None);
    let prompt = r"printf '%s\n' '<<<<<<< HEAD' a ======= b '>>>>>>> theirs' >fixture";
    project.run(&[prompt]).landed();
    project.run(&["echo c >>fixture"]).landed();
    project.run(&["echo a >fixture"]).landed();
}

#[test]
fn a_hooks_rejection_of_the_automatic_commit_goes_to_the_agent() {
    let project = Project::new(Sandbox::None);
    project.write(
        ".hooks/commit-msg",
        "#!/bin/sh\ngrep -q ^feat: $1 || { echo Start with feat; exit 1; }",
    );
    project.sh("chmod +x .hooks/*; git add .; git commit -qm Hook");
    project.configure("hooks.sandbox.on_sandbox_ready = 'git config core.hooksPath .hooks'");
    let prompt =
        "echo x >a; case $prompt in *'Start w''ith'*) git commit -qam 'feat: a' ;; esac\nexit";
    assert_eq!(project.run(&[prompt]).landed().iterations(), 2);
    assert_eq!(project.subjects("main")[0], "feat: a");
}

#[test]
fn the_automatic_commits_subject_describes_the_task() {
    let project = Project::new(Sandbox::None);
    project.configure_exactly("agent.command = ['touch', 'a']\nsandbox.kind = 'none'");
    project.write("../prompt.md", "# Context\n\nA shop.\n\n# Task\n\nAccept coupon codes\n");
    project.run(&["--prompt-file", "../prompt.md"]).landed();
    assert_eq!(project.subjects("main")[0], "Accept coupon codes");
}

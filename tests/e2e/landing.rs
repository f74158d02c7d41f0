//! The user keeps working while a run is going. Landing is the host's business, so one sandbox shows
//! the finer points.

use crate::support::{Ended, PAUSE, Project, Sandbox, assert_contains, wait_until};

test_on! { providers:
    the_user_commits_and_repacks_and_only_the_agents_commit_is_listed,
}

/// The sandbox has no part in these, once the work is back.
mod on_the_host {
    use super::*;

    test_on! { transfers:
        staged_unstaged_untracked_and_stashed_changes_stay_as_they_are,
        work_lands_on_the_branch_of_the_start,
        a_conflict_an_edit_to_the_same_file_or_a_merge_in_progress_parks,
        twelve_runs_that_finish_together_all_land,
    }
}

/// The user does `meanwhile` after the agent has done `work`. Also returns the checkout as they left it.
fn race(project: &Project, work: &str, meanwhile: &str) -> (Ended, String) {
    let running = project.start(&[&format!("{work}; {PAUSE}")]).paused();
    project.sh(meanwhile);
    let left = project.checkout_state();
    (running.resume().finish(), left)
}

#[track_caller]
fn assert_parks(work: &str, meanwhile: &str, reason: &str) {
    assert_parks_on(Sandbox::None, work, meanwhile, reason);
}

#[track_caller]
fn assert_parks_on(sandbox: Sandbox, work: &str, meanwhile: &str, reason: &str) {
    let project = Project::new(sandbox);
    project.sh("commit second");
    let (ended, left) = race(&project, work, meanwhile);
    let ended = ended.is("parked", "completed");
    assert_contains(ended.text("/reason"), reason);
    assert_eq!(project.checkout_state(), left);
    assert_eq!(
        &project.sh(&format!("git rev-parse {}", ended.text("/branch"))),
        ended.list("commits").last().unwrap()
    );
}

fn the_user_commits_and_repacks_and_only_the_agents_commit_is_listed(sandbox: Sandbox) {
    let project = Project::new(sandbox);
    let ended = race(&project, "commit agents", "commit users; git gc -q --prune=now").0.landed();
    assert_eq!(ended.list("commits"), [project.sh("git rev-parse main^2")]);
    assert_eq!(project.sh("cat agents users; git status --porcelain"), "agents\nusers");
    assert_eq!(project.subjects("main")[1], "Write users");
}

fn staged_unstaged_untracked_and_stashed_changes_stay_as_they_are(sandbox: Sandbox) {
    let project = Project::new(sandbox);
    project.sh("git config merge.autoStash true; git config merge.ff false; git config branch.main.mergeOptions --squash");
    let edits = "echo s >README; git stash -q; echo a >README; git add README; echo b >README; echo c >untracked";
    race(&project, "commit new", edits).0.landed();
    assert_eq!(
        project.sh("git status --porcelain; git show :README; cat README new"),
        "MM README\n?? untracked\na\nb\nnew"
    );
    assert_eq!(
        (project.sh("git stash list | wc -l").trim(), project.subjects("main").len()),
        ("1", 2)
    );
}

fn work_lands_on_the_branch_of_the_start(sandbox: Sandbox) {
    let project = Project::new(sandbox);
    let (ended, left) = race(&project, "commit new", "git switch -qc elsewhere");
    assert_eq!(ended.landed().list("commits"), [project.sh("git rev-parse main")]);
    assert_eq!(project.checkout_state(), left);
}

#[test]
fn a_branch_that_moved_to_another_worktree_is_updated_there() {
    let project = Project::new(Sandbox::None);
    race(&project, "commit new", "git switch -qc elsewhere; git worktree add -q ../other main")
        .0
        .landed();
    assert_eq!(project.sh("cd ../other; cat new; git status --porcelain"), "new");
}

fn a_conflict_an_edit_to_the_same_file_or_a_merge_in_progress_parks(sandbox: Sandbox) {
    let merging = "git switch -qc side; commit README side; git switch -q main; commit README main; ! git merge side";
    assert_parks_on(
        sandbox,
        "commit README agents",
        "commit README users",
        "conflict with main in README",
    );
    assert_parks_on(
        sandbox,
        "commit README agents",
        "echo mine >README",
        "overwrite your own README",
    );
    assert_parks_on(sandbox, "commit new", merging, "a merge is in progress");
}

#[test]
fn no_file_of_the_users_is_overwritten() {
    assert_parks(
        "commit README agents",
        "echo mine >README; git add README",
        "overwrite your own README",
    );
    assert_parks("commit README agents", "rm README", "overwrite your own deletion of README");
    assert_parks("commit new", "echo mine >new", "overwrite your own new");
    assert_parks("commit ignored", "echo mine >ignored", "overwrite your own ignored");
    assert_parks("commit ignored/inner", "echo mine >ignored", "overwrite your own ignored");
    assert_parks("commit ignored", "mkdir ignored; echo mine >ignored/inner", "ignored");
}

#[test]
fn a_landing_that_fails_half_way_is_undone() {
    let work = "commit README agents; git rm -q second; commit deep/new; commit z.bin";
    assert_parks(work, "echo mine >untracked; touch .git/refs/heads/main.lock", "main.lock");
    let filter = "git config filter.f.required true; git config filter.f.clean cat; git config filter.f.smudge false";
    assert_parks(
        work,
        &format!("{filter}; mkdir -p .git/info; echo '*.bin filter=f' >.git/info/attributes"),
        "smudge filter f failed",
    );
}

#[test]
fn an_operation_in_progress_parks() {
    let diverge = "git switch -qc side; commit README side; git switch -q main; commit README main";
    assert_parks("commit new", &format!("{diverge}; ! git rebase side"), "a rebase is in progress");
    assert_parks(
        "commit new",
        &format!("{diverge}; ! git cherry-pick side"),
        "a cherry-pick is in progress",
    );
    assert_parks("commit new", "git bisect start", "a bisection is in progress");
}

#[test]
fn commits_that_the_user_dropped_are_not_brought_back() {
    assert_parks("commit new", "git reset -q --hard HEAD~", "was reset or rebased");
    assert_parks("commit new", "git branch -m renamed", "was deleted");
}

#[test]
fn a_lock_that_an_editor_holds_for_a_moment_is_waited_out() {
    let mut project = Project::new(Sandbox::None);
    let lock = project.root.join(".git/index.lock");
    // The editor releases the lock when the second attempt reads the branch.
    let marker = project.outside("first-attempt");
    let release =
        format!("[ ! -e '{0}' ] || rm -f '{1}'; : >'{0}'", marker.display(), lock.display());
    project.shadow(
        "git",
        &format!(r#"case $* in *worktreepath*) {release};; esac; exec "$real" "$@""#),
    );
    project.write(&lock, "");
    project.run(&["commit new"]).landed();
    assert!(!lock.exists());
}

#[test]
fn the_users_hooks_do_not_run_on_the_agents_files() {
    let project = Project::new(Sandbox::None);
    project.sh("mkdir -p .git/hooks; cd .git/hooks; for hook in post-merge post-checkout reference-transaction; do \
                printf '#!/bin/sh\\ntouch \"$HOME/ran\"\\n' >$hook; chmod +x $hook; done");
    project.run(&["commit new"]).landed();
    assert!(!project.home().join("ran").exists());
}

#[test]
fn changes_to_what_the_host_runs_are_parked() {
    let project = Project::new(Sandbox::None);
    project.sh("git config core.hooksPath tools/hooks");
    project.configure("protected_paths = ['.github']");
    for work in [
        "commit .cofferdam/config.toml",
        "commit .COFFERDAM/x",
        "commit tools/hooks/pre-push",
        "commit tools",
        "commit .github/ci.yml",
    ] {
        let ended = project.run(&[work]).is("parked", "completed");
        assert_contains(ended.text("/reason"), "which is protected");
        ended.assert_parked(&project);
    }
    project.run(&["commit tools/other"]).landed();
    project.configure("protected_paths = []").run(&["commit .cofferdam/notes"]).landed();
}

#[test]
fn the_configuration_file_in_use_is_protected() {
    let project = Project::new(Sandbox::None);
    project.sh("mv ../config.toml agents.toml; git add agents.toml; git commit -qm Settings; ln -s \"$PWD/agents.toml\" ../config.toml");
    assert_contains(
        project.run(&["commit agents.toml"]).is("parked", "completed").text("/reason"),
        "agents.toml",
    );
}

#[test]
fn work_is_parked_even_when_a_branch_named_cofferdam_is_in_the_way() {
    let project = Project::new(Sandbox::None);
    project.sh("git switch -qc cofferdam");
    let ended = project.run(&["commit new; exit 1"]).is("failed", "agent-error");
    assert_eq!(project.subjects(ended.text("/branch"))[0], "Write new");
}

fn twelve_runs_that_finish_together_all_land(sandbox: Sandbox) {
    let project = Project::new(sandbox);
    let runs: Vec<_> =
        (0..12).map(|number| project.start(&[&format!("commit file{number}; {PAUSE}")])).collect();
    let runs: Vec<_> = runs.into_iter().map(|run| run.paused()).collect();
    project.let_agents_go_on();
    for run in runs {
        assert_eq!(run.wait().landed().list("commits").len(), 1);
    }
    assert_eq!(project.sh("git status --porcelain; cat file* | wc -l").trim(), "12");
    project.assert_tidy();
}

/// Git has written the files and is about to move the branch when the user's commit gets there first.
fn overtaken(project: &Project, then: &str) {
    let commit = "git update-ref refs/heads/main $(git commit-tree -p main -m Mine main^{tree})";
    project.write("../overtake.sh", format!("cat; {commit}; {then}"));
    project.sh("git config filter.overtake.smudge 'sh ../overtake.sh'; echo 'new filter=overtake' >.git/info/attributes");
}

#[test]
fn a_landing_that_keeps_losing_the_race_for_the_branch_leaves_no_trace() {
    let project = Project::new(Sandbox::None);
    overtaken(&project, "");
    project
        .run(&["commit new; commit README changed"])
        .is("parked", "completed")
        .assert_parked(&project);
    assert_eq!(project.sh("git status --porcelain; cat README"), "README");
}

#[test]
fn a_landing_that_was_killed_half_way_is_finished_or_undone_by_recover() {
    let pause = "touch ../paused; until [ -e ../go ]; do sleep 0.02; done";
    for (is_overtaken, outcome) in [(true, "parked"), (false, "landed")] {
        let project = Project::new(Sandbox::None);
        overtaken(&project, pause);
        if !is_overtaken {
            project.write("../overtake.sh", format!("cat; {pause}"));
        }
        let running = project.start(&["commit new"]);
        wait_until("it is landing", || project.outside("paused").exists());
        running.signal(rustix::process::Signal::KILL).wait();
        project.write("../go", "");
        assert_eq!(project.recover_last().text("/outcome"), outcome);
        assert_eq!(
            (&*project.sh("git status --porcelain"), project.root.join("new").exists()),
            ("", !is_overtaken)
        );
    }
}

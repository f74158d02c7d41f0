//! Layouts and formats that users' repositories have.

mod object_access;

use crate::support::{Project, Running, Sandbox, assert_contains};

test_on! { all:
    a_subfolder_of_a_linked_worktree_works,
    a_shallow_clone_works,
    a_clone_that_borrows_its_objects_works,
    a_repository_that_only_its_owner_can_read_works,
    without_shared_objects_other_branches_are_out_of_sight,
}

/// The sandbox has no part in this, once the work is back.
mod on_the_host {
    use super::*;

    test_on! { transfers: a_detached_head_parks }
}

fn a_subfolder_of_a_linked_worktree_works(sandbox: Sandbox) {
    let project = Project::new(sandbox);
    project.sh("git tag -am One v1; git worktree add -qb side ../linked; mkdir ../linked/inner");
    let mut cli = project.cli(&["git describe --always; commit new", "--json"]);
    let ended = Running::start(&project, cli.current_dir(project.outside("linked/inner")))
        .finish()
        .landed();
    assert_eq!(
        (ended.text("/branch"), ended.text("/reply") == "v1"),
        ("side", !sandbox.is_isolated())
    );
    assert_eq!(
        (project.sh("cat ../linked/new"), project.subjects("main").len()),
        ("new".into(), 1)
    );
}

fn run_in_clone(sandbox: Sandbox, options: &str) {
    let mut project = Project::new(sandbox);
    project.sh(&format!("commit second; commit third; {options} . ../clone"));
    project.root = project.outside("clone");
    let ended = project.run(&["git log --format=%s; commit new"]).landed();
    assert_eq!(project.subjects("main~").join("\n"), ended.text("/reply"));
    assert!(!ended.stderr.contains(" | "), "git complained: {}", ended.stderr);
}

fn a_shallow_clone_works(sandbox: Sandbox) {
    run_in_clone(sandbox, "git clone -q --no-local --depth 1");
}

fn a_clone_that_borrows_its_objects_works(sandbox: Sandbox) {
    run_in_clone(sandbox, "git clone -q --shared");
}

fn a_repository_that_only_its_owner_can_read_works(sandbox: Sandbox) {
    run_in_clone(sandbox, "umask 077; git clone -q --no-local");
}

fn without_shared_objects_other_branches_are_out_of_sight(sandbox: Sandbox) {
    let project = Project::new(sandbox);
    let private =
        project.sh("git switch -qc private; commit plans; git rev-parse HEAD; git switch -q main");
    let prompt =
        format!("git cat-file -t {private} || echo unseen; commit new \"$(git rev-parse HEAD)\"");
    assert_eq!(
        project.configure("share_objects = true").run(&[&prompt]).landed().text("/reply"),
        if sandbox.is_isolated() { "unseen" } else { "commit" }
    );
    assert_eq!(
        project.configure("share_objects = false").run(&[&prompt]).landed().text("/reply"),
        "unseen"
    );
}

fn a_detached_head_parks(sandbox: Sandbox) {
    let project = Project::new(sandbox);
    project.sh("git switch -q --detach");
    let ended = project.run(&["commit new"]).is("parked", "completed");
    assert_contains(ended.text("/reason"), "detached");
    ended.assert_parked(&project);
}

#[test]
fn a_user_with_no_name_gets_cofferdams() {
    let project = Project::new(Sandbox::None);
    project.sh("rm ~/.gitconfig");
    project.run(&["commit new"]).landed();
    assert_eq!(project.sh("git log -1 --format=%an"), "Cofferdam");
}

#[test]
fn variables_inherited_from_a_git_hook_are_ignored() {
    let project = Project::new(Sandbox::None);
    let mut cli = project.cli(&["commit new", "--json"]);
    Running::start(&project, cli.env("GIT_DIR", "/nowhere").env("GIT_INDEX_FILE", "/nowhere"))
        .finish()
        .landed();
}

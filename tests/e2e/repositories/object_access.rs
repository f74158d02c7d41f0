//! A sandbox can read only the objects that its own refs reach.

use std::path::PathBuf;

use crate::support::{PAUSE, Project, Sandbox, assert_contains};

test_on! { all: objects_outside_the_given_refs_are_unreadable }

mod cached {
    use super::*;

    test_on! { @module none None [] objects_given_to_an_earlier_run_are_unreadable }
    test_on! { ssh: objects_given_to_an_earlier_run_are_unreadable }
}

mod read_only {
    use super::*;

    test_on! { mounted: an_agent_cannot_alter_the_cache }
}

mod head_strategy {
    use super::*;

    test_on! { native: a_git_directory_inside_the_checkout_is_hidden }
}

/// Prints the number of lines that contain `PRIVATE` in all readable objects.
const COUNT_PRIVATE_LINES: &str =
    "{ git cat-file --batch-all-objects --batch | grep -ac PRIVATE || :; }";
/// Commits the file `$1`, which is large enough to be cached and contains the line `$2`.
const COMMIT_LARGE_FILE: &str = r#"commit_large() { { echo "$2"; head -c 300000 /dev/urandom; } >$1; git add $1; git commit -qm "Write $1"; }"#;

fn run_as_user(project: &Project, script: &str) {
    project.sh(&format!("{COMMIT_LARGE_FILE}; {script}"));
}

fn count_private_lines(project: &Project) -> String {
    project.run(&[&format!("git fsck --no-dangling; {COUNT_PRIVATE_LINES}")]).reply()
}

fn list_cached_packs(project: &Project) -> Vec<PathBuf> {
    let paths = project.sh("find ~/.local/state/cofferdam/object-cache -name '*.pack' | sort");
    paths.lines().map(PathBuf::from).collect()
}

fn objects_outside_the_given_refs_are_unreadable(sandbox: Sandbox) {
    let project = Project::new(sandbox);
    project.sh(
        "git init -qb main ../lib; (cd ../lib; commit code; git switch -qc plans; commit plans PRIVATE-1; git switch -q main)
         git -c protocol.file.allow=always submodule add -q ../lib; git commit -qm Add
         git tag -am Public v1; git tag light HEAD~
         git switch -qc plans; commit plans PRIVATE-2; git tag -am PRIVATE-3 v2; git switch -q main
         echo PRIVATE-4 >key; git stash -qu; echo PRIVATE-5 >staged; git add staged",
    );
    let prompt = format!("{COUNT_PRIVATE_LINES}; git tag; cd lib; {COUNT_PRIVATE_LINES}");
    let expected = if sandbox.is_isolated() { "0\n0" } else { "0\nlight\nv1\n0" };
    assert_eq!(project.run(&[&prompt]).reply(), expected);
    if !sandbox.is_isolated() {
        project.configure("share_objects = true");
        assert_eq!(project.run(&[&prompt]).reply(), "4\nlight\nv1\nv2\n1");
    }
}

fn objects_given_to_an_earlier_run_are_unreadable(sandbox: Sandbox) {
    let project = Project::new(sandbox);
    run_as_user(&project, "commit_large base public");
    assert_eq!(count_private_lines(&project), "0");
    for undo in [
        "git switch -q main",
        "git rm -q key; git commit -q --amend --allow-empty -m Amended",
        "git reset -q --hard HEAD~; git reflog expire --expire=now --all; git gc -q --prune=now",
    ] {
        run_as_user(&project, "git switch -qC topic; commit_large key PRIVATE");
        assert_eq!(count_private_lines(&project), "1");
        project.sh(undo);
        assert_eq!(count_private_lines(&project), "0", "{undo}");
    }

    // The saved work of a resumed run is given to that run alone.
    project.run(&["commit draft PRIVATE; exit 1"]).is("failed", "agent-error");
    let id = project.ask(&["show", "last", "--json"]).text("/id").to_owned();
    project.resume(&[&id, "exit 1"]).is("failed", "agent-error");
    assert_eq!(count_private_lines(&project), "0");
}

fn an_agent_cannot_alter_the_cache(sandbox: Sandbox) {
    let project = Project::new(sandbox);
    let prompt = "for pack in ../objects/pack/*; do
          test -f $pack; ! chmod u+w $pack || echo chmod; ! (echo x >>$pack) || echo write
          ! ln $pack linked || echo link; ! rm -f $pack || echo remove
        done 2>/dev/null; echo done";
    assert_eq!(project.run(&[prompt]).reply(), "done");
    assert_eq!(list_cached_packs(&project).len(), 1);
}

fn a_git_directory_inside_the_checkout_is_hidden(sandbox: Sandbox) {
    let project = Project::new(sandbox);
    project.sh("echo /store >>.git/info/exclude; git init -q --separate-git-dir store");
    assert_eq!(project.run(&["ls -A store; echo done", "--strategy", "head"]).reply(), "done");
}

#[test]
fn the_cache_is_incremental_and_bounded() {
    let project = Project::new(Sandbox::None);
    run_as_user(&project, "commit_large base public");
    for run in [(); 4].map(|()| project.start(&["git fsck --no-dangling"])) {
        run.wait().reply();
    }
    let initial_packs = list_cached_packs(&project);
    assert_eq!(initial_packs.len(), 2);
    project.run(&["commit small"]).landed();
    project.run(&["cat small"]).reply();
    assert_eq!(list_cached_packs(&project), initial_packs);

    for index in 0..8 {
        run_as_user(&project, &format!("git switch -qc topic{index} main; commit_large topic x"));
        project.run(&["true"]).reply();
    }
    // Each history has two large files, and the cache is at most three times one history.
    let sizes = list_cached_packs(&project).into_iter().map(|pack| pack.metadata().unwrap().len());
    assert!(sizes.sum::<u64>() < 7 * 300_000);

    for index in 0..8 {
        run_as_user(&project, &format!("commit_large file{index} public"));
        let pack_count =
            project.run(&["git fsck --no-dangling; ls ../objects/pack/*.pack | wc -l"]);
        assert!(pack_count.reply().trim().parse::<u32>().unwrap() <= 8);
    }
}

#[test]
fn a_damaged_or_unwritable_cache_only_costs_time() {
    let project = Project::new(Sandbox::None);
    run_as_user(&project, "commit_large base public");
    for damage in [
        ":",
        "for pack in */*/*.pack; do rm -f $pack; echo cut >$pack; done",
        "rm -f */*/*.idx",
        "for manifest in */*/layer.json; do echo '{' >$manifest; done",
        r#"rm -rf "$PWD"; touch "$PWD""#,
    ] {
        let cache_root = "~/.local/state/cofferdam/object-cache";
        project.sh(&format!("mkdir -p {cache_root}; cd {cache_root}; {damage}"));
        assert_eq!(count_private_lines(&project), "0", "{damage}");
    }
}

#[test]
fn gc_prunes_the_cache_without_affecting_a_running_sandbox() {
    let project = Project::new(Sandbox::None);
    run_as_user(&project, "commit_large key PRIVATE");
    project.run(&["true"]).reply();
    project.sh("git reset -q --hard HEAD~");
    assert_contains(project.ask(&["gc", "--dry-run"]).stdout, "of cached history");
    assert_eq!(list_cached_packs(&project).len(), 2);
    let report = project.ask(&["gc", "--json"]).report;
    assert!(report["object_cache_bytes"].as_u64().unwrap() > 300_000);
    assert_eq!(list_cached_packs(&project).len(), 1);

    let running = project.start(&[&format!("{PAUSE}; git fsck; commit new")]).paused();
    project.ask(&["gc", "--older-than", "0s"]);
    assert_eq!(list_cached_packs(&project).len(), 0);
    running.resume().finish().landed();
}

#[test]
fn a_partial_clone_gets_files_that_it_fetched_after_they_were_cached() {
    let mut project = Project::new(Sandbox::None);
    project
        .sh("for n in $(seq 3); do commit file old$n; done; git config uploadpack.allowFilter true
                git clone -q --no-local --filter=blob:none . ../clone");
    project.root = project.outside("clone");
    run_as_user(&project, "commit_large base public");
    assert_eq!(project.run(&["cat file"]).reply(), "old3");
    assert_eq!(project.run(&["cat file", "--branch", "old", "--base", "HEAD~2"]).reply(), "old2");
}

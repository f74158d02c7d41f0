//! Git's less usual formats and settings. Mounts make no difference to these, so they are tried
//! with borrowed objects and with objects that are sent.

use crate::support::{PAUSE, Project, Sandbox, assert_contains};

test_on! { @module none None [] every_format_makes_the_round_trip a_partial_clone_works }
test_on! { ssh: every_format_makes_the_round_trip, a_partial_clone_works }

/// The agent commits and leaves a file, while the user commits too.
#[track_caller]
fn round_trip(project: &Project, case: &str) {
    println!("{case}");
    let prompt = format!("cat README; commit README agents; echo draft >draft; {PAUSE}");
    let running = project.start(&[&prompt, "--check", "test -e users"]).paused();
    project.sh("echo users >users; git add users; git commit -q --no-gpg-sign -m Users");
    let ended = running.resume().finish().landed();
    assert_eq!(ended.text("/reply"), "README\npaused-here");
    let state = format!(
        "git status --porcelain; cat README; git show {}:draft",
        ended.text("/uncommitted")
    );
    assert_eq!(project.sh(&state).replace('\r', ""), "agents\ndraft");
}

fn every_format_makes_the_round_trip(sandbox: Sandbox) {
    for (init, then) in [
        (
            "--object-format=sha256",
            "git update-index --split-index; git config core.splitIndex true",
        ),
        ("", "git config core.autocrlf true; rm README; git checkout -q README"),
        ("", "commit far/file; commit near/file; git sparse-checkout set --sparse-index near"),
        (
            "",
            "git config transfer.fsckObjects true; git config commit.gpgSign true; git config gpg.program false",
        ),
    ] {
        let project = Project::without_repository(sandbox);
        project.sh(&format!("git init -qb main {init}; commit README; {then}"));
        round_trip(&project, then);
    }
}

fn a_partial_clone_works(sandbox: Sandbox) {
    for filter in ["blob:none", "tree:0"] {
        let mut project = Project::new(sandbox);
        project.sh(&format!(
            "commit far/file old; commit far/file new; git config uploadpack.allowFilter true; \
             git clone -q --no-local --sparse --filter={filter} . ../clone; mv .git ../away"
        ));
        let origin = project.root.clone();
        project.root = project.outside("clone");
        let ended = project.start(&["true"]).wait();
        ended.is_refused("this partial clone lacks files", "git fetch origin");

        std::fs::rename(project.outside("away"), origin.join(".git")).unwrap();
        assert_eq!(project.run(&["cat far/file"]).reply(), "new");
        std::fs::remove_dir_all(origin).unwrap();
        project.run(&["commit far/file newer"]).landed();
        round_trip(&project, filter);
    }
}

/// Reftables came with git 2.45, and the lab has a later one.
mod lab {
    use super::*;

    #[test]
    #[ignore = "needs git 2.45: cargo xtask test"]
    fn a_reftable_works_and_its_operations_are_seen() {
        let mut project = Project::without_repository(Sandbox::None);
        let new_git = crate::support::lab().unwrap().join("new-git/bin");
        project.set("PATH", format!("{}:/usr/bin:/bin", new_git.display()));
        project.sh("git init -qb main --ref-format=reftable; commit README");
        round_trip(&project, "reftable");
        for run in [0, 1, 2, 3, 4, 5].map(|run| project.start(&[&format!("commit file{run}")])) {
            run.wait().landed();
        }
        project.sh("commit README again; ! git revert --no-edit HEAD~^{/Write.README}");
        let ended = project.run(&["commit new"]).is("parked", "completed");
        assert_contains(ended.text("/reason"), "revert is in progress");
    }
}

#[test]
fn a_worktree_of_a_bare_repository_works() {
    let mut project = Project::new(Sandbox::None);
    project.sh(
        "git clone -q --bare . ../bare.git; git -C ../bare.git worktree add -qb side ../linked",
    );
    project.root = project.outside("linked");
    round_trip(&project, "bare");
    // The bare repository's HEAD names it, but it is checked out nowhere.
    assert_eq!(project.run(&["commit new", "--branch", "main"]).landed().text("/branch"), "main");
}

#[test]
fn files_that_are_apart_from_their_git_folder_work() {
    let project = Project::new(Sandbox::None);
    project.sh("git init -q --separate-git-dir ../git");
    round_trip(&project, "separate");

    let project = Project::new(Sandbox::None);
    project
        .sh("mkdir ../files; mv README .gitignore ../files; git config core.worktree ../../files");
    project.run(&["commit README agents"]).landed();
    assert_eq!(project.sh("git status --porcelain; ls; cat ../files/README"), "agents");
}

#[test]
fn edits_that_git_was_told_to_overlook_are_not_overwritten() {
    for flag in ["--skip-worktree", "--assume-unchanged"] {
        let project = Project::new(Sandbox::None);
        project.sh(&format!("git update-index {flag} README; echo mine >README"));
        project.run(&["commit other"]).landed();
        for work in ["commit README agents", "git rm -q README"] {
            let ended = project.run(&[work]).is("parked", "completed");
            assert_contains(ended.text("/reason"), "your own README");
        }
        assert_eq!(project.sh("cat README"), "mine");
    }
}

#[test]
fn what_comes_back_to_a_shared_repository_is_the_groups() {
    let project = Project::without_repository(Sandbox::None);
    project.sh("git init -qb main --shared=group; commit .gitattributes '*.bin filter=lfs'");
    let many = "commit one.bin; for n in $(seq 120); do echo $n >file$n; done; git add -A; git commit -qm Many";
    for prompt in [many, "commit two.bin; echo draft >draft"] {
        project.run(&[prompt, "--check", "true"]).landed();
    }
    assert_eq!(
        project.sh("find .git/objects .git/refs .git/lfs/objects -type d ! -perm -g=rwxs"),
        ""
    );
}

#[test]
fn commit_hooks_that_will_not_run_are_named_at_the_start() {
    let project = Project::new(Sandbox::None);
    let warnings = |setup: &str| {
        project.sh(setup);
        project.run(&["true"]).list("warnings").join("\n")
    };
    let hook = "printf '#!/bin/sh\\n' >$dir/pre-commit; chmod +x $dir/pre-commit";
    assert_eq!(warnings(":"), "");
    let said = warnings(&format!("dir=.git/hooks; mkdir -p $dir; {hook}"));
    assert_contains(said, ".git/hooks (pre-commit) will not run in the sandbox;");
    let said = warnings(&format!("dir=hooks; mkdir $dir; {hook}; git config core.hooksPath $dir"));
    assert_contains(said, "since git does not track them");
    assert_eq!(warnings("git add hooks; git commit -qm Hooks"), "");
}

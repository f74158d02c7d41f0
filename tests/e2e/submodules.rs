//! A project with the submodule `libs/my lib`, which has the submodule `inner`. Their remotes are gone.

use crate::support::{Ended, PAUSE, Project, Running, Sandbox, assert_contains, task};

test_on! { providers: they_are_present_and_all_work_in_them_comes_back }

mod continued {
    use super::*;

    test_on! { @module none None [] a_continued_branch_has_them_at_its_own_commits }
    test_on! { ssh: a_continued_branch_has_them_at_its_own_commits }
}

const LIB: &str = "libs/my lib";

fn project(sandbox: Sandbox) -> Project {
    let project = Project::new(sandbox);
    project.sh(&format!(
        "git() {{ command git -c protocol.file.allow=always \"$@\"; }}
         git init -qb main ../inner; (cd ../inner; commit core)
         git init -qb main ../lib; (cd ../lib; commit code; git submodule add -q ../inner; git commit -qm Add)
         git submodule add -q ../lib '{LIB}'; git commit -qm Add; git submodule update -q --init --recursive
         rm -rf ../lib ../inner"
    ));
    project
}

/// The file in the saved ref whose name starts with `path` and has `kind` in it.
#[track_caller]
fn saved(project: &Project, ended: &Ended, path: &str, kind: &str, file: &str) -> String {
    let names = ended.list("saved");
    let mut inside = names.iter().filter_map(|name| name.strip_prefix(&format!("{path}:")));
    let name = inside.find(|name| name.contains(kind)).unwrap_or_else(|| panic!("{names:?}"));
    project.sh(&format!("git -C '{path}' show {name}:{file}"))
}

fn they_are_present_and_all_work_in_them_comes_back(sandbox: Sandbox) {
    let project = project(sandbox);
    let in_lib = |script: &str| project.sh(&format!("cd '{LIB}'; {script}"));
    let state = "git status; git branch; git stash list; cat code inner/core";
    in_lib("echo mine >code");
    let before = in_lib(state);
    let prompt = format!(
        "git submodule update --recursive; git status --porcelain; cd '{LIB}'; cat code inner/core
         git switch -qc side; commit idea; git switch -q --detach HEAD~
         (cd inner; commit core better; echo draft >draft); git commit -qam Inner
         cd ../..; git commit -qam Lib"
    );
    let ended = project.run(&[&prompt]).landed();
    assert_eq!((ended.text("/reply"), ended.list("saved").len()), ("code\ncore", 4));
    assert_eq!(in_lib(state), before);
    assert_eq!(saved(&project, &ended, LIB, "branch-side", "idea"), "idea");
    assert_eq!(saved(&project, &ended, &format!("{LIB}/inner"), "uncommitted", "draft"), "draft");
    project.sh("git submodule foreach -q --recursive git gc -q --prune=now; git submodule update -q --recursive");
    assert_eq!(in_lib("cat inner/core"), "better");
}

fn a_continued_branch_has_them_at_its_own_commits(sandbox: Sandbox) {
    let project = project(sandbox);
    project.run(&[&format!("cd '{LIB}'; commit code agents"), "--branch", "work"]).landed();
    let read = format!("git status --porcelain; cat '{LIB}/code' '{LIB}/inner/core'");
    project.configure(&format!("hooks.host.on_worktree_ready = \"grep -x code '{LIB}/code'\""));
    assert_eq!(project.run(&[&read, "--branch", "work"]).reply(), "agents\ncore");
    project.configure("");
    assert_eq!(
        project.run(&[&read, "--branch", "work", "--base", "main~"]).reply(),
        "agents\ncore"
    );
}

#[test]
fn work_that_is_only_in_a_submodule_is_never_no_changes() {
    let project = project(Sandbox::None);
    for (work, path, kind) in [
        ("echo new >new", LIB, "uncommitted"),
        ("cd inner; commit new", &format!("{LIB}/inner"), "head"),
        ("commit new; git reset -q --soft HEAD~; git stash -q", LIB, "stash"),
    ] {
        let ended = project.run(&[&format!("cd '{LIB}'; {work}")]).is("parked", "completed");
        assert_eq!(saved(&project, &ended, path, kind, "new"), "new");
    }
}

#[test]
fn a_recorded_commit_comes_back_wherever_the_submodule_goes() {
    let project = project(Sandbox::None);
    let prompt = format!(
        "(cd '{LIB}'; commit new); git commit -qam Lib; git -C '{LIB}' checkout -q HEAD~; \
         git mv '{LIB}' moved; echo draft >moved/draft"
    );
    let ended = project.run(&[&prompt, "--check", "true"]).landed();
    assert_eq!(saved(&project, &ended, LIB, "uncommitted", "draft"), "draft");
    assert_eq!(project.sh(&format!("git submodule update -q; cat '{LIB}/new'")), "new");
}

#[test]
fn the_check_sees_the_commit_that_is_recorded() {
    let project = project(Sandbox::None);
    let prompt = format!("commit other; cd '{LIB}'; commit code fixed; echo draft >inner/draft");
    let check = format!("cd '{LIB}' && grep -x code code && test ! -e inner/draft");
    let ended = project.run(&[&prompt, "--check", &check]).landed();
    assert_eq!(saved(&project, &ended, LIB, "head", "code"), "fixed");
    assert_eq!(saved(&project, &ended, &format!("{LIB}/inner"), "uncommitted", "draft"), "draft");
}

#[test]
fn one_that_the_user_lacks_is_empty_and_files_put_there_are_saved() {
    let project = project(Sandbox::None);
    let unknown = "1".repeat(40);
    project
        .sh(&format!("git update-index --cacheinfo '160000,{unknown},{LIB}'; git commit -qm Bump"));
    let ended = project.run(&[&format!("ls -A '{LIB}'")]);
    assert_contains(ended.list("warnings")[0], "your copy lacks the commit 1111");
    assert_eq!(ended.reply(), "");

    project.sh(&format!("git reset -q HEAD~; git submodule deinit -q '{LIB}'"));
    for work in [
        "echo new >new",
        "git init -q; git config user.name A; git config user.email a@example.test; commit new; cd ../..; commit other; exit 1",
    ] {
        let ended = project.run(&[&format!("cd '{LIB}'; {work}")]);
        assert_contains(
            ended.list("warnings")[0],
            "my lib is empty in the sandbox, since it is not initialised",
        );
        assert_eq!(project.sh(&format!("git show {}:new", ended.list("saved")[0])), "new");
        assert_ne!(ended.code, Some(0));
    }
}

#[test]
fn the_users_checkout_of_one_is_not_written_over() {
    let project = project(Sandbox::None);
    project.sh(&format!("echo mine >'{LIB}/code'"));
    let before = project.checkout_state();
    for file in [LIB, &format!("{LIB}/code"), "libs"] {
        let prompt = format!("git rm -q '{LIB}'; rm -rf libs; commit '{file}'");
        let ended = project.run(&[&prompt]).is("parked", "completed");
        assert_contains(ended.text("/reason"), "your own checkout of the submodule");
        assert_eq!(project.checkout_state(), before);
    }
}

#[test]
fn a_filter_of_a_submodule_guards_its_files_too() {
    let project = project(Sandbox::None);
    project.sh(&format!(
        "cd '{LIB}'; git config filter.crypt.clean cat; commit .gitattributes '*.key filter=crypt'; \
         cd ../..; git commit -qam Lib"
    ));
    let ended = project.run(&[&format!("cd '{LIB}'; commit new.key")]).is("parked", "completed");
    assert_contains(
        ended.text("/reason"),
        "in the submodule libs/my lib, the commits change new.key",
    );
}

mod current_folder {
    use super::*;

    test_on! { mounted: a_submodule_works_as_the_current_folder }
    test_on! { ssh: a_submodule_works_as_the_current_folder }
}

fn a_submodule_works_as_the_current_folder(sandbox: Sandbox) {
    let project = project(sandbox);
    let run = |prompt: &str| {
        let mut cli = project.cli(&[prompt, "--json"]);
        Running::start(&project, cli.current_dir(project.root.join(LIB))).finish()
    };
    run("commit code \"$(cat inner/core)\"").landed();
    assert_eq!(
        project.sh(&format!("cd '{LIB}'; git status --porcelain; cat code; rm code")),
        "core"
    );
    assert_contains(run("commit code again").text("/reason"), "your own deletion of code");
}

mod resumed {
    use super::*;

    test_on! { providers: a_resumed_run_has_its_work_in_them_and_discard_spares_what_has_landed }

    fn a_resumed_run_has_its_work_in_them_and_discard_spares_what_has_landed(sandbox: Sandbox) {
        let project = project(sandbox);
        project
            .run(&[&format!("cd '{LIB}'; commit more; echo draft >draft; exit 1")])
            .is("failed", "agent-error");
        let ended = project
            .resume(&["last", &format!("cd '{LIB}'; git log -1 --format=%s; cat draft")])
            .landed();
        assert_eq!(ended.text("/reply"), "Write more\ndraft");
        let discarded = project.ask(&["discard", "last", "--json"]);
        assert_eq!(
            [discarded.text("/deleted/0/name"), discarded.text("/deleted/1/name")],
            [&format!("{LIB}:refs/cofferdam/{}/uncommitted", ended.text("/id")), ""]
        );
        assert_eq!(
            project.sh(&format!(
                "git -C '{LIB}' gc -q --prune=now; git submodule update -q; cat '{LIB}/more'"
            )),
            "more"
        );
    }
}

#[test]
fn commits_in_one_that_the_user_lacks_are_saved_in_the_repository_around_it() {
    let project = project(Sandbox::None);
    project.sh(&format!(
        "git clone -q '{LIB}' ../upstream 2>&1; git submodule deinit -q --all; rm -rf .git/modules"
    ));
    let upstream = project.outside("upstream");
    let prompt = format!(
        "git clone -q {} '{LIB}'; cd '{LIB}'; git config user.name A; git config user.email a@example.test; commit new; git rev-parse HEAD",
        upstream.display()
    );
    let ended = project.run(&[&prompt]);
    let name =
        ended.list("saved").into_iter().find(|name| name.contains("submodule-commits")).unwrap();
    assert_eq!(project.sh(&format!("git rev-parse {name}")), ended.text("/reply"));
}

#[test]
fn a_task_is_not_checked_against_a_submodule_that_has_since_been_moved() {
    let project = project(Sandbox::None);
    let tasks = [task("a", &format!("commit a; {PAUSE}"))];
    let running = project.start_backlog(&tasks, &["--check=true"]).wait_for_log("paused-here");
    project.sh(&format!("(cd '{LIB}'; commit newer); git commit -qam Move"));
    let ended = running.resume().finish().ends(3, "completed");
    assert_contains(ended.text("/tasks/0/reason"), "main has moved the submodule libs/my lib");
    assert_eq!(project.subjects("main")[0], "Move");
}

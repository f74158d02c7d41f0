//! The `branch` and `head` strategies.

use rustix::process::Signal;

use crate::support::{PAUSE, Project, SIGNAL, Sandbox, assert_contains};

test_on! { providers:
    a_named_branch_is_made_from_its_base_and_then_continued,
    a_named_branch_moves_after_every_iteration,
}

/// These are decided before there is a sandbox.
mod on_the_host {
    use super::*;

    test_on! { transfers:
        a_named_branch_has_one_run_at_a_time,
        a_named_branch_behind_its_upstream_catches_up_first,
        host_hooks_never_see_a_continued_branchs_commits,
    }
}

fn a_named_branch_is_made_from_its_base_and_then_continued(sandbox: Sandbox) {
    let project = Project::new(sandbox);
    project.sh("git tag first; commit later");
    let before = project.checkout_state();
    project
        .run(&["test ! -e later; commit one", "--branch", "agent/x", "--base", "first"])
        .landed();
    let ended =
        project.run(&["test -e one; test ! -e later; commit two", "--branch", "agent/x"]).landed();
    assert_eq!(
        (ended.text("/branch"), ended.list("commits")),
        ("agent/x", vec![&*project.sh("git rev-parse agent/x")])
    );
    assert_eq!(project.subjects("agent/x"), ["Write two", "Write one", "Write README"]);
    assert_eq!(project.checkout_state(), before);

    let idle = project.run(&["true", "--branch", "agent/x"]).is("no-changes", "completed");
    assert_eq!((idle.text("/branch"), idle.list("commits").len()), ("agent/x", 0));
}

fn a_named_branch_moves_after_every_iteration(sandbox: Sandbox) {
    let project = Project::new(sandbox);
    let prompt = format!(
        "if [ -e one ]; then {PAUSE}; git commit -q --amend -m Better; exit 1; else commit one; fi"
    );
    let running = project.start(&[&prompt, "--branch", "work", "--max-iterations", "2"]).paused();
    assert_eq!(project.subjects("work")[0], "Write one");
    let ended = running.resume().finish().is("failed", "agent-error");
    assert_eq!(
        (ended.text("/branch"), project.subjects("work")),
        ("work", vec!["Better".into(), "Write README".into()])
    );
    assert_eq!(project.subjects(ended.list("saved")[0])[0], "Write one");
}

fn host_hooks_never_see_a_continued_branchs_commits(sandbox: Sandbox) {
    let project = Project::new(sandbox);
    project.run(&["commit agents", "--branch", "work"]).landed();
    let unseen = "'test ! -e agents && test -z \"$(git log --oneline --all --grep=agents)\"'";
    project.configure(&format!("hooks.host.on_worktree_ready = {unseen}\nhooks.host.on_sandbox_ready = {unseen}\nhooks.sandbox.on_sandbox_ready = 'test -e agents'"));
    project.run(&["commit more", "--branch", "work"]).landed();
}

fn a_named_branch_has_one_run_at_a_time(sandbox: Sandbox) {
    let project = Project::new(sandbox);
    let holder = project.start(&[PAUSE, "--branch", "agent/x"]).paused();
    let id = project.sandboxes()[0].file_name().unwrap().to_str().unwrap().to_owned();
    let second = project.start(&["commit new", "--branch", "agent/x"]).wait();
    assert_eq!((second.code, second.text("/error/kind")), (Some(2), "busy"));
    assert_contains(second.text("/error/message"), &id);
    holder.signal(Signal::KILL).wait();
    project.start(&["commit new", "--branch", "agent/x"]).wait().landed();
    project.recover(&id);
    project.assert_tidy();
}

fn a_named_branch_behind_its_upstream_catches_up_first(sandbox: Sandbox) {
    let project = Project::new(sandbox);
    project.sh("git remote add origin /nowhere; git switch -qc work; commit pushed; \
                git update-ref refs/remotes/origin/work HEAD; git branch -qu origin/work; \
                git reset -q --hard HEAD~; git switch -q main");
    let ended = project.run(&["commit new", "--branch", "work"]).landed();
    assert_eq!(project.subjects("work"), ["Write new", "Write pushed", "Write README"]);
    assert_eq!(ended.list("commits").len(), 1);
}

#[test]
fn a_named_branch_that_gets_no_commit_is_not_made() {
    let project = Project::new(Sandbox::None);
    assert!(
        project.run(&["true", "--branch", "unused"]).is("no-changes", "completed").report["branch"]
            .is_null()
    );
    assert_eq!(project.sh("git branch --list unused"), "");
}

#[test]
fn an_unfinished_run_leaves_its_commits_on_the_named_branch() {
    let project = Project::new(Sandbox::None);
    let ended = project
        .run(&[&format!("commit new # {SIGNAL}"), "--branch", "work"])
        .is("parked", "iteration-limit");
    assert_eq!((ended.text("/branch"), &*project.subjects("work")[0]), ("work", "Write new"));
}

mod head {
    use super::*;

    test_on! { mounted:
        the_agent_edits_the_checkout_and_the_users_own_changes_stay_theirs,
        the_git_folder_the_settings_and_the_secrets_are_out_of_reach,
        only_the_agents_files_are_committed_for_it,
        it_works_in_a_linked_worktree,
        a_failed_run_moves_no_branch_and_the_users_files_can_be_had_back,
    }

    mod index {
        use super::*;
        test_on! { native: an_edit_that_the_users_index_hides_is_saved_too }
    }

    fn an_edit_that_the_users_index_hides_is_saved_too(sandbox: Sandbox) {
        let strip = "git config filter.strip.clean 'head -n 1'; echo 'README filter=strip' >.git/info/attributes";
        for (hide, edit) in [
            ("git update-index --assume-unchanged README", "echo edited >README"),
            ("git update-index --skip-worktree README", "echo edited >README"),
            (strip, "echo edited >>README; touch -t 202001010000 README; git add README"),
            // Within a second of the index, and with the same size.
            ("git update-index --split-index --untracked-cache", "echo edited >README"),
        ] {
            let project = Project::new(sandbox);
            project.sh(&format!("{hide}; {edit}"));
            let ended = project.run(&["git status --short", "--strategy", "head"]);
            assert_eq!(ended.text("/reply").trim(), "M README", "{hide}");
            let saved = format!("git show refs/cofferdam/{}/before:README", ended.text("/id"));
            assert!(project.sh(&saved).ends_with("edited"), "{hide}");
        }
    }

    fn the_agent_edits_the_checkout_and_the_users_own_changes_stay_theirs(sandbox: Sandbox) {
        let project = Project::new(sandbox);
        project
            .sh("echo staged >README; git add README; echo mine >untracked; echo cache >ignored");
        let running = project
            .start(&[&format!("cat untracked ignored; commit new; {PAUSE}"), "--strategy", "head"])
            .paused();
        assert_eq!(project.sh("cat new"), "new");
        let ended = running.resume().finish().landed();
        assert_eq!(
            (ended.text("/reply"), ended.text("/uncommitted")),
            ("mine\ncache\npaused-here", "")
        );
        assert_eq!(
            project.sh("git status --porcelain; git log -1 --format=%s"),
            "M  README\n?? untracked\nWrite new"
        );
        assert_eq!(project.sh("find . ! -user \"$(id -u)\" -o -name .cofferdam"), "");
    }

    fn the_git_folder_the_settings_and_the_secrets_are_out_of_reach(sandbox: Sandbox) {
        let project = Project::new(sandbox);
        project.sh("git branch precious; commit .cofferdam/notes; commit tools/hooks/x; git config core.hooksPath tools/hooks; echo '# a secret' >.cofferdam/.env");
        let prompt = "git config alias.planted x; git branch -D precious || :; cat .cofferdam/.env; \
                      for attempt in 'touch .cofferdam/config.toml' 'mv .cofferdam x' 'touch tools/hooks/y' 'mv tools x'; do \
                      if $attempt; then echo \"$attempt worked\"; fi; done";
        assert_eq!(
            project
                .run(&[prompt, "--strategy", "head"])
                .is("no-changes", "completed")
                .text("/reply"),
            ""
        );
        assert_eq!(
            project.sh("git branch --list precious; git config alias.planted || :"),
            "  precious"
        );
    }

    fn only_the_agents_files_are_committed_for_it(sandbox: Sandbox) {
        let project = Project::new(sandbox);
        project.sh("echo mine >README; echo mine >untracked");
        project.run(&["echo x >new", "--strategy", "head", "--check", "test -e new"]).landed();
        assert_eq!(
            project.sh("git show --format= --name-only; git status --porcelain"),
            "new\n M README\n?? untracked"
        );
    }

    fn it_works_in_a_linked_worktree(sandbox: Sandbox) {
        let mut project = Project::new(sandbox);
        project.sh("git worktree add -qb side ../linked");
        project.root = project.outside("linked");
        project.run(&["commit new", "--strategy", "head"]).landed();
        assert_eq!(project.sh("git status --porcelain; git log -1 --format=%s side"), "Write new");
    }

    fn a_failed_run_moves_no_branch_and_the_users_files_can_be_had_back(sandbox: Sandbox) {
        let project = Project::new(sandbox);
        project.sh("echo precious >untracked");
        let ended = project
            .run(&["rm untracked; commit new; exit 1", "--strategy", "head"])
            .is("failed", "agent-error");
        ended.assert_parked(&project);
        let before = format!("refs/cofferdam/{}/before", ended.text("/id"));
        assert_eq!(ended.list("saved"), [&before]);
        assert_eq!(project.sh(&format!("git show {before}:untracked")), "precious");
    }
}

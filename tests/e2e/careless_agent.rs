//! What agents really do to a repository.

use crate::support::{Project, SIGNAL, Sandbox, assert_contains};

test_on! { providers:
    its_git_commands_do_not_reach_the_users_repository,
    files_that_it_never_commits_are_committed_and_land,
    leftovers_are_saved_byte_for_byte_and_carry_over,
    a_repository_inside_the_workspace_keeps_its_files,
    cleaning_up_copes_with_odd_files_and_follows_no_link,
}

/// These depend on git and on how work comes back, and on nothing else of a sandbox.
mod in_git {
    use super::*;

    test_on! { transfers:
        odd_commits_arrive_with_the_same_ids,
        side_branches_and_stashes_are_saved_and_named,
        a_merge_or_rebase_left_half_done_is_parked_and_the_next_run_starts_clean,
        files_that_a_commit_hook_rejects_are_parked_in_the_snapshot,
    }
}

fn its_git_commands_do_not_reach_the_users_repository(sandbox: Sandbox) {
    let project = Project::new(sandbox);
    project.sh("git branch other; echo x >README; git stash -q; git worktree add -q ../linked");
    let theirs = "git for-each-ref refs/heads/other refs/stash; git worktree list | wc -l; cat .git/config ~/.gitconfig";
    let before = project.sh(theirs);
    let ran = project.outside("ran");
    let prompt = format!(
        "git branch -D other main || :; git stash clear; git worktree prune; git config --global user.name Agent
         commit new; git gc -q --prune=now; git config gc.auto 1; git config core.fsmonitor 'touch {0}'
         mkdir -p .git/hooks; cd .git/hooks; for hook in reference-transaction post-index-change post-merge pre-commit; do
           printf '#!/bin/sh\\ntouch {0}\\n' >$hook; chmod +x $hook
         done",
        ran.display()
    );
    project.run(&[&prompt]).landed();
    assert_eq!(project.sh(theirs), before);
    project.sh("git status; commit later");
    assert!(!ran.exists());
}

fn odd_commits_arrive_with_the_same_ids(sandbox: Sandbox) {
    let project = Project::new(sandbox);
    let prompt = r#"git commit -q --allow-empty -m '[ABC-12] fix'
        git switch -qc side; printf 'a\r\n\0' >binary; ln -s /nowhere link; echo x >"$(printf 'caf\351')"; git add -A; git commit -qm Odd
        git switch -q -; commit other; git merge -q --no-commit --no-ff side >&2; commit evil
        for n in $(seq 120); do echo $n >many$n; done; git add -A; git commit -qm Many
        git rev-list --reverse --topo-order main..HEAD"#;
    let ended = project.run(&[prompt]).landed();
    assert_eq!(ended.list("commits").join("\n"), ended.text("/reply"));
    assert_eq!(
        (ended.list("commits").len(), &*project.sh("git status --porcelain; readlink link")),
        (5, "/nowhere")
    );
}

fn files_that_it_never_commits_are_committed_and_land(sandbox: Sandbox) {
    let project = Project::new(sandbox);
    project.sh("mkdir -p ~/.config/git; echo '*.swp' >~/.config/git/ignore; echo local >>.git/info/exclude");
    let ended = project
        .run(&["# Tidy the files\necho x | tee new ignored local a.swp; rm README"])
        .landed();
    assert!(ended.report["uncommitted"].is_null());
    assert_eq!(
        project.sh("git show --format='%s, %an' --name-status"),
        "Tidy the files, Test User\n\nD\tREADME\nA\tnew"
    );
}

fn leftovers_are_saved_byte_for_byte_and_carry_over(sandbox: Sandbox) {
    let project = Project::new(sandbox);
    let prompt = r"if [ -e café.txt ]; then commit new; else printf 'é\r\n' >café.txt; printf '\0\377' >README; : >.git/index.lock; fi";
    let ended = project.run(&[prompt, "--max-iterations", "2", "--check", "true"]).landed();
    let show = |file| format!("git show {}:{file} | od -An -tx1", ended.text("/uncommitted"));
    assert_eq!(
        [project.sh(&show("café.txt")), project.sh(&show("README"))],
        [" c3 a9 0d 0a", " 00 ff"]
    );
    assert_eq!(project.sh("git ls-files; git status --porcelain"), ".gitignore\nREADME\nnew");
}

fn side_branches_and_stashes_are_saved_and_named(sandbox: Sandbox) {
    let project = Project::new(sandbox);
    let prompt = "git switch -qc try/it; commit idea; git switch -q main; \
                  echo 1 >README; git stash -q; echo 2 >README; git stash -q; commit result";
    let ended = project.run(&[prompt]).landed();
    assert_eq!(project.subjects("main"), ["Write result", "Write README"]);
    let saved = ended.list("saved");
    assert_contains(saved[0], "/branch-try-it-");
    assert_eq!(
        project.sh(&format!("git show {}:idea {}:README {}:README", saved[0], saved[1], saved[2])),
        "idea\n2\n1"
    );
}

fn a_repository_inside_the_workspace_keeps_its_files(sandbox: Sandbox) {
    let project = Project::new(sandbox);
    let prompt = "git init -q added; echo a >added/file; git -C added add file; git -C added -c user.name=A -c user.email=a@example.test commit -qm A; \
                  git add added; git commit -qm Pointer; git init -q é; git init -q é/deep; echo b >é/deep/file; exit 1";
    let ended = project.run(&[prompt]).is("failed", "agent-error");
    assert_eq!(
        project.sh(&format!("git show {0}:added/file {0}:é/deep/file", ended.text("/uncommitted"))),
        "a\nb"
    );
}

fn cleaning_up_copes_with_odd_files_and_follows_no_link(sandbox: Sandbox) {
    let project = Project::new(sandbox);
    let before = project.checkout_state();
    let prompt = format!(
        "mkdir -p ignored/locked ignored/$(seq -s / 50); cd ignored; mkfifo pipe; ln -s '{}' link; touch locked/file; chmod 0 locked",
        project.root.display()
    );
    project.run(&[&prompt]).is("no-changes", "completed");
    assert_eq!(project.checkout_state(), before);
}

#[test]
fn the_users_history_is_never_rewritten() {
    let project = Project::new(Sandbox::None);
    let users = project.sh("commit second; git rev-parse HEAD");
    let ended = project
        .run(&["git rm -q second; git commit -q --amend --allow-empty -m Mine"])
        .is("parked", "completed");
    assert_contains(ended.text("/reason"), "rewrote commits that main already has");
    ended.assert_parked(&project);
    project.run(&["git reset -q --hard HEAD~"]).is("no-changes", "completed");
    assert_eq!(project.sh("git rev-parse main"), users);
}

#[test]
fn work_that_is_only_off_to_the_side_is_saved_and_parks_the_run() {
    let project = Project::new(Sandbox::None);
    for work in [
        "git switch -qc side; commit idea; git switch -q -",
        "git switch -q --detach; commit idea; git tag -am Idea tags/nested; git switch -q -",
        "git worktree add -q ../other; echo idea >../other/idea",
        "git worktree add -q --detach .trees/inner; cd .trees/inner; commit idea",
    ] {
        let ended = project.run(&[work]).is("parked", "completed");
        assert_eq!(project.sh(&format!("git show {}:idea", ended.list("saved")[0])), "idea");
        assert!(ended.list("commits").is_empty() && ended.report["uncommitted"].is_null());
    }
}

#[test]
fn a_bisection_left_running_parks_all_the_commits() {
    let project = Project::new(Sandbox::None);
    let ended = project
        .run(&["commit one; commit two; commit three; git bisect start HEAD main"])
        .is("parked", "unfinished-merge");
    assert_eq!(ended.list("commits").len(), 3);
}

#[test]
fn a_tag_that_it_merges_is_not_listed_as_its_own() {
    let project = Project::new(Sandbox::None);
    project.sh("git switch -qc theirs; commit colleagues; git tag v1; git switch -q main");
    project.configure("share_objects = true");
    let ended = project.run(&["git merge -q v1; commit new"]).landed();
    assert_eq!(ended.list("commits"), [project.sh("git rev-parse main")]);
}

#[test]
fn commits_come_back_even_when_the_files_cannot() {
    let project = Project::new(Sandbox::None);
    let ended =
        project.start(&["commit new; echo broken >.git/index"]).wait().is("failed", "error");
    ended.assert_parked(&project);
    assert_eq!((project.sandboxes().len(), ended.stderr.matches("it is kept in").count()), (1, 1));
}

#[test]
fn objects_that_fail_gits_checks_leave_no_trace() {
    let project = Project::new(Sandbox::None);
    let before = project.sh("git count-objects -v; ls .git/objects");
    let ended = project
        .start(&[r#"commit .gitmodules "$(printf '[submodule "x"]\npath = x\nurl = -x')""#])
        .wait()
        .is("failed", "error");
    assert_contains(ended.text("/error/message"), "gitmodulesUrl");
    assert_eq!(
        (project.sh("git count-objects -v; ls .git/objects"), project.sandboxes().len()),
        (before, 1)
    );
}

fn a_merge_or_rebase_left_half_done_is_parked_and_the_next_run_starts_clean(sandbox: Sandbox) {
    let project = Project::new(sandbox);
    let prompt = format!(
        "git branch side; commit README one; commit two; git switch -q side; commit README other; \
                          git switch -q work; ! git rebase side; echo '{SIGNAL}'"
    );
    let ended = project.run(&[&prompt, "--branch", "work"]).is("parked", "unfinished-merge");
    assert_eq!(project.subjects("work"), ["Write two", "Write README", "Write README"]);
    assert_contains(
        project.sh(&format!("git show {}:README", ended.text("/uncommitted"))),
        "<<<<<<<",
    );
    let prompt = "test -z \"$(git status --porcelain)\"; git switch -qc side main; commit README other; \
                  git switch -q work; commit three; ! git merge side";
    let ended = project.run(&[prompt, "--branch", "work"]).is("parked", "unfinished-merge");
    assert_eq!((&*project.subjects("work")[0], ended.list("saved").len()), ("Write three", 1));
}

fn files_that_a_commit_hook_rejects_are_parked_in_the_snapshot(sandbox: Sandbox) {
    let project = Project::new(sandbox);
    project.sh("commit hooks/pre-commit '#!/bin/sh\necho not tidy; exit 1'; chmod +x hooks/pre-commit; git commit -qam Hook; git config core.hooksPath hooks");
    let ended = project.run(&["echo x >new\nexit"]).is("parked", "commit-rejected");
    assert_eq!(ended.iterations(), 3);
    assert_contains(ended.text("/reason"), "not tidy");
    assert_eq!(project.sh(&format!("git show {}:new", ended.text("/uncommitted"))), "x");
}

#[test]
fn a_commit_that_would_write_into_dot_git_is_not_let_in() {
    let project = Project::new(Sandbox::None);
    let prompt = r#"blob=$(echo x | git hash-object -w --stdin); inner=$(printf '100644 blob %s\tconfig\n' $blob | git mktree)
        tree=$(printf '040000 tree %s\t.git\n' $inner | git mktree); git update-ref HEAD $(git commit-tree -p HEAD -m Bad $tree)"#;
    let ended = project.start(&[prompt]).wait().is("failed", "error");
    assert_contains(ended.text("/error/message"), "hasDotgit");
    assert_eq!(project.subjects("main").len(), 1);
}

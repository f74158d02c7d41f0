//! A landing is all or nothing, also when every process is killed or the disk fills.

use rustix::process::Signal;

use crate::support::{PAUSE, Project, Sandbox, assert_contains, wait_until};

/// Creates `../paused`, and blocks until `../go` exists.
const BLOCK: &str = "touch ../paused; until [ -e ../go ]; do sleep 0.02; done";

/// Returns a script that adds `file_count` files of 5 kB, and makes every other kind of change.
/// Git writes `m.pause` after the files in `added/`, and before those whose name starts with `z`.
fn build_agent_script(file_count: usize) -> String {
    format!(
        r#"mkdir added; content=$(seq 1200); for n in $(seq {file_count}); do echo "$content" >added/$n; done
        seq 9 >a-edited; echo new >z-edited; echo new >m.pause; echo new >z-added; chmod +x a-mode
        rm -r deleted a-directory a-file; ln -s .. a-directory; mkdir a-file; echo new >a-file/inner
        git add -A; git commit -qm Work"#
    )
}

/// Returns a project whose user has staged, unstaged, untracked and ignored changes.
fn create_project() -> Project {
    let project = Project::new(Sandbox::None);
    project.sh("mkdir a-directory; for path in a-edited z-edited a-mode m.pause deleted a-file a-directory/inner; do echo old >$path; done
        git add -A; git commit -qm Base; echo staged >README; git add README; echo unstaged >README
        echo mine >untracked; echo mine >ignored; mkdir -p .git/info; echo 'm.pause filter=pause' >.git/info/attributes");
    project
}

/// Starts a run of `script`, and kills all its processes once one of them is at [`BLOCK`].
fn kill_when_blocked(project: &Project, script: &str) {
    let running = project.start(&[script]);
    wait_until("the landing is blocked", || project.outside("paused").exists());
    running.kill_process_tree().wait();
    project.write("../go", "");
}

fn kill_while_writing_files(project: &Project, file_count: usize) {
    project.sh(&format!("git config filter.pause.smudge 'cat; {BLOCK}'"));
    kill_when_blocked(project, &build_agent_script(file_count));
    assert!(project.root.join("added/1").exists() && !project.root.join("z-added").exists());
}

#[track_caller]
fn assert_landed_completely(project: &Project, file_count: usize) {
    assert_eq!(project.subjects("main")[0], "Work");
    assert_eq!(
        project.sh("git status --short; find .git -name '*.lock'"),
        "MM README\n?? untracked"
    );
    assert_eq!(project.sh("ls added | wc -l").trim(), file_count.to_string());
}

#[test]
fn the_next_command_restores_the_checkout_after_every_process_is_killed() {
    let project = create_project();
    let expected_state = project.checkout_state();
    kill_while_writing_files(&project, 3000);
    // A kill can also interrupt a write.
    project.sh("truncate -s 4096 added/7; : >added/8");

    assert_eq!(project.states(), ["interrupted"]);
    assert_eq!(project.checkout_state(), expected_state);
    assert_eq!(project.recover_last().text("/outcome"), "parked");
    project.ask(&["land", "last", "--json"]).has_landed();
    assert_landed_completely(&project, 3000);
}

#[test]
fn what_the_user_edits_after_the_kill_is_kept() {
    let project = create_project();
    kill_while_writing_files(&project, 5);
    project.sh("seq 3 >a-edited; echo mine >>added/1; echo mine >z-edited; echo mine >z-added; echo mine >deleted
        rm .git/index.lock; git add added/2");
    project.recover_last();
    assert_eq!(
        project.sh("git status --short --untracked-files=all"),
        "MM README\n M a-edited\nA  added/2\n M deleted\n M z-edited\n?? added/1\n?? untracked\n?? z-added"
    );
    assert_eq!(
        project.sh("tail -qn1 a-edited added/1 added/2 z-edited z-added deleted"),
        "3\nmine\n1200\nmine\nmine\nmine"
    );
}

#[test]
fn a_kill_while_the_branch_moves_leaves_no_lock() {
    let create_locks = "touch .git/refs/heads/main.lock .git/HEAD.lock";
    for (before_kill, outcome) in [(create_locks, "parked"), (r#""$real" "$@""#, "landed")] {
        let mut project = create_project();
        let intercept = format!("[ -e ../go ] || {{ {before_kill}; {BLOCK}; }}");
        project.shadow(
            "git",
            &format!(
                r#"case $* in *update-ref*refs/heads/main*) {intercept};; esac; exec "$real" "$@""#
            ),
        );
        kill_when_blocked(&project, &build_agent_script(5));
        assert_eq!(project.recover_last().text("/outcome"), outcome);
        project.ask(&["land", "last", "--json"]).has_landed();
        assert_landed_completely(&project, 5);
    }
}

#[test]
fn the_next_command_waits_for_a_git_that_outlives_cofferdam_and_then_fails() {
    let mut project = create_project();
    let expected_state = project.checkout_state();
    let intercept = format!("{BLOCK}; sleep 0.5; exit 1");
    project.shadow(
        "git",
        &format!(
            r#"case $* in *update-ref*refs/heads/main*) {intercept};; esac; exec "$real" "$@""#
        ),
    );
    let running = project.start(&[&build_agent_script(5)]);
    wait_until("the landing is blocked", || project.outside("paused").exists());
    running.signal(Signal::KILL).wait();
    project.write("../go", "");

    assert_eq!(project.states(), ["interrupted"]);
    assert_eq!(project.sh("find .git -name index.lock"), "");
    assert_eq!(project.checkout_state(), expected_state);
}

#[test]
fn a_kill_while_a_named_branch_moves_leaves_no_lock() {
    let mut project = Project::new(Sandbox::None);
    let intercept = format!(
        r#"input=$(cat); case $input in *refs/heads/named*) touch .git/refs/heads/named.lock; {BLOCK};; esac
        echo "$input" | "$real" "$@"; exit"#
    );
    project.shadow(
        "git",
        &format!(r#"case $* in *update-ref*--stdin) [ -e ../go ] || {{ {intercept}; }};; esac; exec "$real" "$@""#),
    );
    project.configure("branch = 'named'");
    kill_when_blocked(&project, "commit new");
    assert_eq!(project.recover_last().text("/branch"), "named");
    assert_eq!(project.sh("git show named:new; find .git -name '*.lock'"), "new");
}

#[test]
fn recover_parks_commits_for_which_no_branch_could_be_created() {
    let project = Project::new(Sandbox::None);
    let running = project.start(&[&format!("commit new; {PAUSE}; exit 1")]).paused();
    let id = project.run_ids().next().unwrap();
    let locks = format!(".git/refs/heads/cofferdam/{id}.lock .git/refs/heads/cofferdam-{id}.lock");
    project.sh(&format!("mkdir .git/refs/heads/cofferdam; touch {locks}"));
    assert_contains(running.resume().wait().stdout, "no branch could be made");
    project.sh(&format!("rm {locks}"));
    project.recover_last().assert_parked(&project);
    project.assert_tidy();
}

#[test]
fn a_linked_worktree_is_restored_by_a_command_in_another_checkout() {
    let mut project = create_project();
    project.sh("git worktree add -qb topic ../linked");
    let main_root = project.root.clone();
    project.root = project.outside("linked");
    kill_while_writing_files(&project, 5);
    project.root = main_root;
    project.recover_last();
    assert_eq!(
        project.sh("cd ../linked; git status --short; git commit -q --allow-empty -m Mine"),
        ""
    );
}

#[test]
fn the_state_of_a_cherry_pick_without_commit_is_unchanged() {
    let project = Project::new(Sandbox::None);
    project.sh("git switch -qc side; commit picked; git switch -q main; git update-ref ORIG_HEAD side; git cherry-pick -n side");
    let read_state = || project.sh("cat .git/MERGE_MSG .git/ORIG_HEAD; git status --short");
    let expected_state = read_state();
    project.run(&["commit new"]).landed();
    assert_eq!(read_state(), expected_state);
}

#[test]
fn an_edited_lock_file_parks_at_the_first_attempt() {
    let mut project = Project::new(Sandbox::None);
    project.sh("commit Cargo.lock");
    let log = project.outside("attempts");
    let count_attempt =
        format!("case $* in *worktreepath*refs/heads/main) echo >>'{}';; esac", log.display());
    project.shadow("git", &format!(r#"{count_attempt}; exec "$real" "$@""#));
    let running = project.start(&[&format!("commit Cargo.lock agents; {PAUSE}")]).paused();
    project.sh("echo mine >Cargo.lock");
    let result = running.resume().finish().is("parked", "completed");
    assert_eq!(result.text("/reason"), "landing would overwrite your own Cargo.lock");
    assert_eq!(project.sh("cat Cargo.lock; wc -l <../attempts"), "mine\n1");
}

mod lab {
    use super::*;

    #[test]
    #[ignore = "needs the lab: cargo xtask test"]
    fn the_checkout_is_restored_at_once_when_the_disk_fills() {
        let mut project = create_project();
        project.move_to_small_disk("landing");
        let expected_state = project.checkout_state();
        project.fill_disk(4 << 20);
        let result = project.run(&[&build_agent_script(3000)]).is("parked", "completed");
        assert_contains(result.text("/reason"), "unable to write");
        assert_eq!(project.checkout_state(), expected_state);

        project.sh("rm ../filler");
        project.ask(&["land", "last", "--json"]).has_landed();
        assert_landed_completely(&project, 3000);
    }
}

//! What users do to branches, settings and folders between one command and the next.

use rustix::process::Signal;

use crate::support::{Ended, PAUSE, Project, Running, Sandbox, WORK, assert_contains, cofferdam};

fn fail(project: &Project, work: &str, args: &[&str]) -> Ended {
    project.run(&[&[&*format!("{work}; exit 1")], args].concat()).is("failed", "agent-error")
}

fn commit_on(project: &Project, branch: &str, script: &str) {
    project.sh(&format!("git checkout -q {branch}; {script}; git checkout -q main"));
}

#[test]
fn a_parking_branch_that_is_checked_out_is_never_moved() {
    let project = Project::new(Sandbox::None);
    let first = fail(&project, "commit one", &[]).text("/branch").to_owned();
    project.sh(&format!("git checkout -q {first}"));
    let before = project.checkout_state();
    let ended = project.resume(&["last", "commit two; exit 1"]);
    assert_eq!(
        (ended.text("/branch"), project.checkout_state()),
        (&*first.replace('/', "-"), before)
    );

    // Merging the older branch does not make the run landed.
    project.sh(&format!("git checkout -q main; git merge -q {first}"));
    let collected = project.ask(&["gc", "--json", "--older-than", "0s"]);
    assert_eq!((collected.list("branches"), collected.list("kept").len()), (vec![&*first], 1));
    assert_eq!(project.states(), ["failed"]);
    project.ask(&["land", "last", "--json"]).has_landed();
    assert_eq!(project.sh("git branch --format='%(refname:short)'; cat two"), "main\ntwo");
}

#[test]
fn a_resumed_run_neither_counts_nor_replaces_the_commits_of_others() {
    for args in [&[][..], &["--branch", "named"]] {
        let project = Project::new(Sandbox::None);
        let branch = fail(&project, "commit one", args).text("/branch").to_owned();
        commit_on(&project, &branch, "commit mine");
        let ended = project.resume(&["last", "commit two; exit 1"]);
        assert_eq!((ended.list("commits").len(), ended.text("/branch")), (2, &*branch));

        commit_on(&project, &branch, "commit also-mine");
        let ended = project.resume(&["last", "git commit -q --amend -m Squashed; exit 1"]);
        assert_ne!(ended.text("/branch"), branch);
        assert_eq!(project.subjects(&branch)[0], "Write also-mine");
    }
}

#[test]
fn a_tag_on_parked_work_does_not_hide_it() {
    let project = Project::new(Sandbox::None);
    let first = fail(&project, "commit one", &[]);
    project.sh(&format!("git tag reviewed {}", first.text("/branch")));
    project.resume(&["last", "exit 1"]).assert_parked(&project);
    assert_eq!(project.resume(&["last", "commit two"]).landed().list("commits").len(), 2);
}

#[test]
fn a_resumed_agent_that_never_commits_has_its_files_committed() {
    let project = Project::new(Sandbox::None);
    project.configure("check_retries = 0");
    project.run(&["echo bad >file", "--check", "grep -q good file"]).is("parked", "check-failed");
    project.resume(&["last", "echo good >file"]).landed();
    assert_eq!(project.sh("cat file"), "good");
}

#[test]
fn a_snapshot_goes_once_a_resumed_run_has_dealt_with_its_files() {
    let project = Project::new(Sandbox::None);
    fail(&project, "echo draft >dirty", &[]);
    project.resume(&["last", "echo final >dirty; git add dirty; commit one"]).landed();
    assert_eq!(project.sh("git for-each-ref refs/cofferdam"), "");
}

#[test]
fn a_setting_that_was_taken_out_of_the_file_no_longer_holds_for_a_resumed_run() {
    let project = Project::new(Sandbox::None);
    project.configure("check = 'false'\ncheck_retries = 0");
    project.run(&["commit one"]).is("parked", "check-failed");
    project.configure("").resume(&["last", "true"]).landed();
}

#[test]
fn a_resumed_run_whose_hook_fails_still_says_where_its_work_is() {
    let project = Project::new(Sandbox::None);
    fail(&project, WORK, &[]);
    project.configure("hooks.sandbox.on_sandbox_ready = 'false'");
    project.resume(&["last"]).is("failed", "hook-failed").assert_work_kept(&project);
}

#[test]
fn landing_a_named_branch_takes_it_as_it_is_now() {
    let project = Project::new(Sandbox::None);
    fail(&project, "commit good; commit bad", &["--branch", "named"]);
    commit_on(&project, "named", "git reset -q --hard HEAD~; commit mended");
    for _ in 0..2 {
        project.ask(&["land", "last", "--json"]).has_landed();
        assert_eq!(project.subjects("main"), ["Write mended", "Write good", "Write README"]);
    }
}

#[test]
fn landing_brings_back_nothing_that_was_dropped_and_the_printed_rebase_clears_the_way() {
    for args in [&[][..], &["--branch", "named"]] {
        let project = Project::new(Sandbox::None);
        project.sh("commit regretted");
        fail(&project, "commit one", args);
        project.sh("git reset -q --hard HEAD~; commit better");
        let refused = project.ask(&["land", "last", "--json"]);
        assert_eq!(refused.code, Some(3));
        project.sh(refused.text("/reason").split('`').nth(1).unwrap());
        project.sh("git checkout -q main");
        assert_eq!(project.ask(&["diff", "last", "--stat"]).stdout.trim(), "+1 -0  one");
        let landed = project.ask(&["land", "last", "--json"]).has_landed();
        assert_eq!(landed.list("commits"), [project.sh("git rev-parse main")]);
        assert_eq!(project.subjects("main"), ["Write one", "Write better", "Write README"]);
    }
}

#[test]
fn work_that_was_based_on_another_branch_lands_only_where_it_is_told_to() {
    let project = Project::new(Sandbox::None);
    project.sh("git branch release");
    commit_on(&project, "release", "commit released");
    fail(&project, "commit one", &["--branch", "named", "--base", "release"]);
    project.ask(&["land", "last", "--json"]).is_denied("commits that main lacks", "--onto");
    project.ask(&["land", "last", "--onto", "release", "--json"]).has_landed();
}

#[test]
fn discard_tells_the_truth_about_a_branch_that_was_merged_deleted_or_named() {
    let project = Project::new(Sandbox::None);
    for (args, deed, kept, state) in [
        (&[][..], "git merge -q", "main", "landed"),
        (&[], "git branch -qD", "", "discarded"),
        (&["--branch", "named"], ":", "named", "discarded"),
    ] {
        let ended = fail(&project, "date +%N >>log; git add log; git commit -qm Log", args);
        project.sh(&format!("{deed} {}", ended.text("/branch")));
        assert_eq!(project.ask(&["discard", "last", "--json"]).text("/kept"), kept);
        assert_eq!(project.states()[0], state);
    }
}

#[test]
fn commits_that_landed_early_do_not_make_an_interrupted_run_a_finished_one() {
    let project = Project::new(Sandbox::None);
    project.configure("land = 'each-iteration'\nmax_iterations = 5");
    project.interrupt("if [ ! -e one ]; then commit one; exit; fi", &[]);
    assert_eq!(project.recover_last().text("/outcome"), "parked");
    assert_eq!(project.sh("cat one"), "one");
}

#[test]
fn a_recovery_records_no_secret_though_it_is_not_told_of_any() {
    let project = Project::new(Sandbox::None);
    project.configure("env.TOKEN = 'open-sesame-1'");
    let work = r#"git checkout -qb "b-$TOKEN"; commit aside; git checkout -q -; git commit -q --allow-empty -m "Use $TOKEN""#;
    project.interrupt(work, &[]);
    assert_eq!(project.recover_last().list("saved").len(), 1);
    assert_eq!(
        project.sh("grep -rl sesame .git/cofferdam || :; git for-each-ref | grep sesame || :"),
        ""
    );
}

#[test]
fn a_copy_of_the_repository_leaves_the_originals_sandbox_alone() {
    let project = Project::new(Sandbox::None);
    let running = project.start(&[&format!("commit one; {PAUSE}; commit two")]).paused();
    let in_copy = |words: &str| {
        project.sh(&format!("cd ../copy; '{}' {words} 2>&1 || :", cofferdam().display()))
    };
    project.sh("cp -a . ../copy");
    assert_contains(in_copy("recover last"), "belongs to another copy");
    assert_eq!(in_copy("recover"), "No run was interrupted.");
    assert_contains(in_copy("discard last"), "Discarded");
    assert_eq!(running.resume().finish().landed().list("commits").len(), 2);
}

#[test]
fn a_note_of_a_landing_that_did_finish_undoes_nothing_of_the_users() {
    let project = Project::new(Sandbox::None);
    project.interrupt("true", &[]);
    project.sh("commit one; echo -n main $(git rev-parse HEAD~ HEAD) >.git/cofferdam-landing; git reset -q --soft HEAD~");
    project.recover_last();
    assert_eq!(project.sh("git status --short"), "A  one");
}

#[test]
fn under_nohup_a_run_outlives_its_terminal() {
    let project = Project::new(Sandbox::None);
    let run = project.cli(&["--json", &format!("{PAUSE}; commit one")]);
    let mut nohup = project.command("nohup");
    let running = Running::start(&project, nohup.arg(run.get_program()).args(run.get_args()));
    running.paused().signal(Signal::HUP).resume().finish().landed();
}

test_on! { mounted:
    a_repository_that_was_moved_is_recovered,
    discard_keeps_the_files_that_the_user_had_before_the_run,
    commits_are_recovered_though_the_checkout_that_the_agent_edited_is_gone,
}

fn a_repository_that_was_moved_is_recovered(sandbox: Sandbox) {
    let mut project = Project::new(sandbox);
    project.interrupt(WORK, &[]);
    project.move_to("moved");
    project.recover_last().assert_work_kept(&project);
}

fn discard_keeps_the_files_that_the_user_had_before_the_run(sandbox: Sandbox) {
    let project = Project::new(sandbox);
    project.write("notes", "mine");
    fail(&project, "rm notes", &["--strategy", "head"]);
    let said = project.ask(&["discard", "last"]).stdout;
    project.sh(said.lines().find_map(|line| line.strip_prefix("  to get it back: ")).unwrap());
    assert_eq!(project.sh("cat notes"), "mine");
}

fn commits_are_recovered_though_the_checkout_that_the_agent_edited_is_gone(sandbox: Sandbox) {
    let mut project = Project::new(sandbox);
    project.sh("git worktree add -q ../linked");
    let linked = project.outside("linked");
    let first = std::mem::replace(&mut project.root, linked);
    project.interrupt("commit one", &["--strategy", "head"]);
    project.root = first;
    project.sh("git worktree remove --force ../linked");
    assert_eq!(project.subjects(project.recover_last().text("/branch"))[0], "Write one");
    assert!(!project.outside("linked").exists());
}

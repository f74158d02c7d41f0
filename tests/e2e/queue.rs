//! The landing queue.

use rustix::process::Signal;
use serde_json::Value;

use crate::support::{PAUSE, Project, Sandbox, assert_contains, ssh_address, task, wait_until};

const CHECK: &str = "! grep -qs '^<<<' shared && { test ! -e oil || test ! -e water; }";

/// Ten that conflict, two that pass alone and fail together, and the rest. Each leaves a line for each
/// time that it is done. The first twelve start together.
fn tasks(count: usize) -> Vec<Value> {
    let mend = "if [ -e .git/MERGE_HEAD ]; then git show :2:shared :3:shared | sort -u >shared; git commit -qam Resolve; fi";
    let one = |number: usize| {
        let file = match number {
            0..10 => "shared".to_owned(),
            10 => "oil".to_owned(),
            11 => "water".to_owned(),
            _ => format!("file-{number}"),
        };
        task(
            number,
            &format!(
                "case $prompt in *cannot\\ land*) {mend};; *) echo {number} >>{file}; git add {file}; git commit -qm 'Do {number}';; esac"
            ),
        )
    };
    (0..count).map(one).collect()
}

fn assert_all_but_one_landed(project: &Project, ended: &crate::support::Ended, count: usize) {
    let parked: Vec<_> = ended.tasks().iter().filter(|task| task["outcome"] != "landed").collect();
    assert_eq!(
        (ended.code, parked.len(), &parked[0]["stop"]),
        (Some(3), 1, &"check-failed".into()),
        "{parked:?}"
    );
    assert_contains(parked[0]["reason"].as_str().unwrap(), "merged with main, the check `! grep");
    assert_eq!(project.subjects("main").len(), count);
    let lines = project.sh("cat shared file-* oil water 2>/dev/null | sort -n");
    assert_eq!(
        lines,
        (0..count)
            .map(|it| it.to_string())
            .filter(|it| parked[0]["task"] != *it)
            .collect::<Vec<_>>()
            .join("\n")
    );
    let each_step = format!(
        "git clone -q . ../steps; cd ../steps; for step in $(git rev-list --first-parent main); do git checkout -q $step; {CHECK} || echo $step; done"
    );
    assert_eq!(project.sh(&format!("git status --porcelain; {each_step}")), "");
}

/// They keep both processors busy by themselves.
mod alone {
    mod docker {
        use super::super::*;

        #[test]
        #[ignore = "needs Docker: cargo xtask test"]
        fn lands_99_of_100_tasks_and_does_none_twice_though_killed_half_way() {
            let project = Project::new(Sandbox::Docker);
            let args = ["--jobs=12", "--check", CHECK];
            let running = project.start_backlog(&tasks(100), &args);
            for landed in [10, 30, 50] {
                wait_until("more have landed", || {
                    std::thread::sleep(std::time::Duration::from_millis(200));
                    project.subjects("main").len() > landed
                });
            }
            running.signal(Signal::KILL).wait();
            let ended = project.backlog(&tasks(100), &args);
            assert_all_but_one_landed(&project, &ended, 100);
            assert!(ended.tasks().iter().filter(|task| task["skipped"] == true).count() >= 35);
        }
    }
}

mod ssh {
    use super::*;

    #[test]
    #[ignore = "needs the lab: cargo xtask test"]
    fn over_a_pool_of_two_ssh_hosts_all_but_one_land_and_none_twice_after_a_kill() {
        let project = Project::new(Sandbox::Ssh);
        let hosts = [ssh_address(), ssh_address().replace("2222", "2223")];
        let pool = format!(
            "hosts = [{{ address = '{}', max_concurrent = 6 }}, {{ address = '{}', max_concurrent = 6 }}]",
            hosts[0], hosts[1]
        );
        let running =
            project.configure_sandbox("", &pool).start_backlog(&tasks(16), &["--check", CHECK]);
        wait_until("half have landed", || project.subjects("main").len() > 8);
        assert_contains(running.signal(Signal::KILL).wait().stderr, "16 tasks, up to 12 at once");
        assert_all_but_one_landed(&project, &project.backlog(&tasks(16), &["--check", CHECK]), 16);
    }
}

#[test]
fn tasks_that_all_conflict_each_land_by_their_second_try() {
    let project = Project::new(Sandbox::None);
    project.configure("backlog.landing_retries = 2\nshare_objects = false");
    let ended = project.backlog(&tasks(14), &["--jobs=12", "--check", CHECK]);
    assert_all_but_one_landed(&project, &ended, 14);
    let resolved =
        ended.tasks().iter().find(|task| task["commits"].as_array().unwrap().len() > 1).unwrap();
    assert_eq!(
        project.ask(&["diff", resolved["id"].as_str().unwrap(), "--json"]).report["files"][0]["added"],
        1
    );
}

#[test]
fn a_failure_of_the_merged_tree_goes_back_with_its_output_and_that_tree() {
    let project = Project::new(Sandbox::None);
    let script = format!(
        "case $prompt in *'new name is'\\ missing*) test -e renamed; commit caller new;; *) commit caller old; echo stray >renamed; {PAUSE};; esac"
    );
    let check = "test ! -e renamed || grep -q new caller || { echo new name is missing; false; }"
        .replace("name is", "name 'is'");
    let running = project
        .start_backlog(&[task("a", &script)], &["--check", &check])
        .wait_for_log("paused-here");
    project.sh("commit renamed; commit .cofferdam/notes");
    let ended = running.resume().finish().ends(0, "landed");
    assert_eq!(
        project.sh("cat caller renamed; git log --first-parent --format=%s | wc -l"),
        "new\nrenamed\n4"
    );
    // Its uncommitted file was in the merge's way, and is still saved.
    assert_eq!(
        project.sh(&format!("git show {}:renamed", ended.text("/tasks/0/saved/0"))),
        "stray"
    );
}

#[test]
fn a_commit_of_the_users_during_the_check_is_checked_too() {
    let project = Project::new(Sandbox::None);
    let check = format!("test ! -e poison && {{ {PAUSE}; }}");
    project.configure("backlog.landing_retries = 0");
    let running = project
        .start_backlog(&[task("a", "commit a")], &["--check", &check])
        .wait_for_log("paused-here");
    project.sh("commit poison");
    running.resume().finish().ends(3, "check-failed");
    assert_eq!(project.subjects("main"), ["Write poison", "Write README"]);
}

#[test]
fn what_is_the_users_parks_a_task_and_a_second_run_lands_it_with_no_agent() {
    let project = Project::new(Sandbox::None);
    project.sh("echo mine >a");
    let tasks = [task("a", "commit a"), task("b", "commit .cofferdam/config.toml")];
    let before = project.checkout_state();
    let ended = project
        .configure("backlog.on_delivered = 'echo {{TASK_ID}} >>../closed'")
        .backlog(&tasks, &[])
        .ends(3, "completed completed");
    assert_contains(ended.text("/tasks/1/reason"), "which is protected");
    assert_eq!((project.checkout_state(), project.outside("closed").exists()), (before, false));
    project.sh("rm a");
    let ended = project.backlog(&tasks[..1], &[]).ends(0, "landed");
    assert_eq!(
        (ended.tasks()[0]["iterations"].as_array().unwrap().len(), &*project.sh("cat ../closed")),
        (1, "a")
    );
}

#[test]
fn tasks_land_on_the_branch_of_the_start_and_never_bring_back_what_it_dropped() {
    let project = Project::new(Sandbox::None);
    project.sh("commit regretted");
    let tasks = [task("a", &format!("commit a; {PAUSE}")), task("b", "commit b")];
    let running = project.start_backlog(&tasks, &["--jobs=1"]).wait_for_log("paused-here");
    project.sh("git reset -q --hard HEAD^; git switch -qc elsewhere; commit other");
    let ended = running.resume().finish().ends(3, "completed landed");
    assert_contains(ended.text("/tasks/0/reason"), "main was reset or rebased");
    assert_eq!(project.subjects("main"), ["Write b", "Write README"]);
}

#[test]
fn an_agent_that_drops_its_work_to_end_a_conflict_has_not_done_its_task() {
    let project = Project::new(Sandbox::None);
    let script = format!(
        "case $prompt in *cannot\\ land*) git reset -q --hard main;; *) commit a agent; {PAUSE};; esac"
    );
    let running = project.start_backlog(&[task("a", &script)], &[]).wait_for_log("paused-here");
    project.sh("commit a user");
    assert_contains(
        running.resume().finish().ends(3, "gave-up").text("/tasks/0/reason"),
        "dropped its commits",
    );
}

#[test]
fn a_task_is_still_done_after_a_rebase_and_is_asked_about_after_a_reset() {
    let project = Project::new(Sandbox::None);
    let tasks = [task("a", "commit a")];
    project.backlog(&tasks, &[]).ends(0, "landed");
    project.sh("git switch -qc upstream HEAD^; commit theirs; git rebase -q upstream main");
    project.backlog(&tasks, &[]).ends(0, "skipped");
    project.sh("git reset -q --hard upstream");
    project
        .backlog(&tasks, &[])
        .starts_nothing("task a landed on main before, and main now lacks", "--afresh");
    project.backlog(&tasks, &["--afresh"]).ends(0, "landed");
}

#[test]
fn a_parked_tasks_branch_that_is_checked_out_stops_no_other() {
    let project = Project::new(Sandbox::None);
    let tasks = [task("a", "commit a"), task("b", "commit b")];
    project
        .configure("backlog.landing_retries = 0")
        .backlog(&tasks[..1], &["--check=false"])
        .ends(3, "check-failed");
    project.sh("git worktree add -q ../look backlog/a");
    project.backlog(&tasks, &["--jobs=1"]).ends(1, "failed landed");
}

#[test]
fn the_report_keeps_its_backlog_after_a_run_and_nothing_that_a_host_command_printed() {
    let project = Project::new(Sandbox::None);
    project.configure("backlog.on_delivered = 'echo token-$((6 * 7)) >&2; false'");
    let ended = project.backlog(&[task("listed", "commit a")], &[]).ends(1, "landed");
    assert_contains(ended.text("/tasks/0/error/message"), "token-42");
    project.configure("");
    let run =
        project.cofferdam(&["run", "commit b; touch forgotten", "--attempts=1", "--check=true"]);
    assert_contains(run.stdout, "and left uncommitted files");
    let page = project.ask(&["report", "--output=-"]).stdout;
    assert!(
        page.contains("`on_delivered` ended with")
            && page.contains("Write b")
            && !page.contains("token-42")
    );
}

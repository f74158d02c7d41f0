//! Work that a run could not bring home, fetched by a later process.

mod lost_work;

use std::path::PathBuf;

use rustix::process::Signal;

use crate::support::{
    Newcomers, PAUSE, Project, SIGNAL, Sandbox, Sleeper, WORK, Wire, assert_contains, wait_until,
};

test_on! { all:
    after_kill_9_the_run_is_interrupted_and_recover_brings_its_work_home,
    files_that_were_set_aside_for_the_check_survive_kill_9,
    a_run_killed_during_its_set_up_leaves_no_false_work,
    work_past_a_limit_is_kept_until_the_limit_is_raised,
    an_interrupted_run_is_resumed_with_its_commits_and_files,
    a_second_ctrl_c_loses_nothing,
}

test_on! { exec: after_kill_9_the_run_is_interrupted_and_recover_brings_its_work_home }

fn after_kill_9_the_run_is_interrupted_and_recover_brings_its_work_home(sandbox: Sandbox) {
    let (project, sleeper) = (Project::new(sandbox), Sleeper::new());
    let aside = "git checkout -qb aside; commit other; git checkout -q -";
    let running =
        project.start(&[&format!("{aside}; {WORK}; {}; {PAUSE}", sleeper.detach())]).paused();
    assert_eq!(project.states(), ["running"]);
    project.ask(&["recover", "last", "--json"]).is_denied("is still going", "--follow");
    running.signal(Signal::KILL).wait();
    wait_until("the agent has ended", || !sleeper.is_running());
    assert_eq!(project.states(), ["interrupted"]);

    // Nothing of the settings is needed.
    project.configure_exactly("not settings");
    let ended = project.recover_last();
    assert_eq!((ended.text("/outcome"), ended.text("/stop")), ("parked", "interrupted"));
    ended.assert_work_kept(&project);
    assert_eq!(project.subjects(ended.list("saved")[0])[0], "Write other");
    assert_eq!(
        (project.states(), project.recover_last().report),
        (vec!["parked".into()], ended.report)
    );
    project.assert_tidy();
}

fn files_that_were_set_aside_for_the_check_survive_kill_9(sandbox: Sandbox) {
    let project = Project::new(sandbox);
    let check = format!("test ! -e dirty && {PAUSE}");
    project.start(&[WORK, "--check", &check]).wait_for("| paused-here").signal(Signal::KILL).wait();
    let ended = project.recover_last();
    ended.assert_work_kept(&project);
    assert_eq!(ended.iterations(), 1);
    project.assert_tidy();
}

fn a_run_killed_during_its_set_up_leaves_no_false_work(sandbox: Sandbox) {
    let project = Project::new(sandbox);
    project.configure(&format!("hooks.sandbox.on_sandbox_ready = '''rm README; {PAUSE}'''"));
    project.start(&["commit new"]).wait_for("| paused-here").signal(Signal::KILL).wait();
    let ended = project.recover_last();
    assert_eq!((ended.list("commits").len(), ended.text("/uncommitted")), (0, ""));
    project.assert_tidy();
    project.configure("").resume(&["last"]).landed();
}

fn work_past_a_limit_is_kept_until_the_limit_is_raised(sandbox: Sandbox) {
    let project = Project::new(sandbox);
    let prompt = format!("{WORK}; head -c 300000 /dev/urandom >big");
    let ended = project
        .configure("max_transfer_size = '100k'")
        .start(&[&prompt])
        .wait()
        .is("failed", "error");
    assert_contains(ended.text("/error/message"), "limit of 100k (`max_transfer_size`)");
    assert_contains(ended.text("/error/hint"), &format!("cofferdam recover {}", ended.text("/id")));
    ended.assert_parked(&project);

    let again = project.ask(&["recover", "--max-transfer-files", "1", "--json"]);
    assert_eq!((again.code, project.states()), (Some(1), vec!["interrupted".into()]));
    assert_contains(again.text("/errors/0/message"), "`max_transfer_files`");
    let recovered = project.recover_last();
    recovered.assert_work_kept(&project);
    assert_eq!(
        project.sh(&format!("git cat-file -s {}:big", recovered.text("/uncommitted"))),
        "300000"
    );
    project.assert_tidy();
}

fn an_interrupted_run_is_resumed_with_its_commits_and_files(sandbox: Sandbox) {
    let project = Project::new(sandbox);
    project.configure("hooks.sandbox.on_sandbox_ready = 'ls >ignored'");
    let carry_on = format!(
        "cat ignored; git status --short; git add -A; git commit -qm Rest; echo '{SIGNAL}'"
    );
    let prompt = format!("if [ -e kept ]; then {carry_on}; else {WORK}; rm README; {PAUSE}; fi");
    project.start(&[&prompt]).paused().signal(Signal::KILL).wait();
    project.sh("commit users");
    let ended = project.resume(&["last"]).landed();
    assert_eq!(
        ended.text("/reply"),
        format!("README\nignored\nkept\n D README\n?? dirty\n{SIGNAL}")
    );
    assert_eq!((ended.list("commits").len(), ended.text("/uncommitted")), (2, ""));
    assert_eq!(
        project.sh("ls; git for-each-ref --format='%(refname)'"),
        "dirty\nkept\nusers\nrefs/heads/main"
    );
    assert_eq!(project.states(), ["landed"]);
}

fn a_second_ctrl_c_loses_nothing(sandbox: Sandbox) {
    let project = Project::new(sandbox);
    let stubborn = format!(
        "{WORK}; trap 'echo not yet' TERM; echo paused-here; while :; do sleep 0.1 || :; done"
    );
    let running =
        project.start(&[&stubborn]).paused().signal(Signal::INT).wait_for_text("again to hurry");
    running.signal(Signal::INT).wait().is("cancelled", "cancelled");
    // On a slow machine it may have left the saving, or the clearing away, for later.
    project.recover_last().assert_work_kept(&project);
    project.assert_tidy();
}

mod in_the_lab {
    use super::*;

    test_on! { real: a_full_disk_keeps_the_sandbox_until_there_is_room }
    test_on! { kubernetes: a_full_disk_keeps_the_sandbox_until_there_is_room }

    fn a_full_disk_keeps_the_sandbox_until_there_is_room(sandbox: Sandbox) {
        let mut project = Project::new(sandbox);
        project.move_to_small_disk(&format!("{sandbox:?}"));
        let running = project.start(&[&format!("{WORK}; {PAUSE}")]).paused();
        project.sh("cat /dev/zero >../filler 2>&- || :");
        let ended = running.resume().wait().is("failed", "error");
        assert_contains(ended.text("/error/message"), "No space left on device");
        assert_contains(ended.text("/error/hint"), "cofferdam recover");
        assert_eq!(project.ask(&["recover"]).code, Some(1));

        project.sh("rm ../filler");
        project.recover_last().assert_work_kept(&project);
        project.assert_tidy();
    }
}

/// For an engine, or a host, that has stopped answering.
mod waiting {
    use super::*;

    test_on! { containers: ctrl_c_returns_and_the_work_is_fetched_later }
    test_on! { remote: ctrl_c_returns_and_the_work_is_fetched_later }
    test_on! { ssh: ctrl_c_returns_and_the_work_is_fetched_later }
    test_on! { kubernetes: ctrl_c_returns_and_the_work_is_fetched_later }

    fn ctrl_c_returns_and_the_work_is_fetched_later(sandbox: Sandbox) {
        let project = Project::new(sandbox);
        let folder = tempfile::tempdir_in("/tmp").unwrap();
        let socket = folder.path().join("engine");
        let through_socket = |server: PathBuf| {
            let settings = format!("{}\nhost = 'unix://{}'", sandbox.settings(), socket.display());
            (Wire::from_socket(&socket, server), settings)
        };
        let (wire, settings) = match sandbox {
            Sandbox::Docker => through_socket("/var/run/docker.sock".into()),
            Sandbox::Podman => through_socket(
                project.engine(&["info", "--format", "{{.Host.RemoteSocket.Path}}"]).into(),
            ),
            Sandbox::Remote => {
                let wire = Wire::to("127.0.0.1:2375");
                let settings = sandbox.settings().replace("2375", &wire.port.to_string());
                (wire, settings)
            }
            _ => {
                let wire = Wire::to_the_machine_of(sandbox);
                let settings = wire.settings(&project);
                (wire, settings)
            }
        };
        let running =
            project.configure_sandbox("", &settings).start(&[&format!("{WORK}; {PAUSE}")]).paused();
        wire.let_newcomers(Newcomers::Stall);
        wire.stall();
        let mut running = running.signal(Signal::INT).wait_for_text("again to hurry");
        // One is enough, once it is clear that nothing answers; a second saves waiting for that.
        if sandbox != Sandbox::Docker {
            running = running.signal(Signal::INT);
        }
        let ended = running.wait().is("cancelled", "cancelled");
        assert_contains(ended.text("/error/hint"), "cofferdam recover");

        wire.let_newcomers(Newcomers::Pass);
        wire.cut();
        project.recover_last().assert_work_kept(&project);
        project.assert_tidy();
    }
}

mod under_the_head_strategy {
    use super::*;

    test_on! { mounted: the_commits_are_recovered_and_land_on_the_files_in_the_checkout }

    fn the_commits_are_recovered_and_land_on_the_files_in_the_checkout(sandbox: Sandbox) {
        let project = Project::new(sandbox);
        project.interrupt(WORK, &["--strategy", "head"]);
        project.recover_last().assert_parked(&project);
        project.resume(&["last"]).is_refused("nothing to resume", "cofferdam land");
        project.ask(&["land", "last", "--json"]).has_landed();
        assert_eq!(
            project.sh("git log -1 --format=%s; git status --short; ls -A"),
            "Write kept\n?? dirty\n.git\n.gitignore\nREADME\ndirty\nkept"
        );
    }
}

#[test]
fn a_new_run_mentions_interrupted_ones_and_recover_takes_them_all() {
    let project = Project::new(Sandbox::None);
    let kill = |args: &[&str]| project.start(args).paused().signal(Signal::KILL).wait();
    kill(&[&format!("{WORK}; {PAUSE}")]);
    assert_contains(
        kill(&[&format!("commit named; {PAUSE}"), "--branch", "named"]).stderr,
        "was interrupted: `cofferdam recover`",
    );
    assert_contains(
        project.start(&["true"]).wait().list("warnings")[0],
        "2 earlier runs were interrupted",
    );

    let recovered = project.ask(&["recover"]);
    assert_contains(&recovered.stdout, "parked (interrupted)");
    assert_eq!((recovered.code, &*project.subjects("named")[0]), (Some(0), "Write named"));
    assert_eq!(project.states(), ["no-changes", "parked", "parked"]);
    assert!(project.run(&["true"]).list("warnings").is_empty());
    assert_eq!(project.ask(&["recover"]).stdout, "No run was interrupted.\n");
}

#[test]
fn a_workspace_that_was_deleted_costs_only_what_followed_the_last_save() {
    let project = Project::new(Sandbox::None);
    let prompt = format!("if [ -e kept ]; then commit lost; {PAUSE}; else {WORK}; fi");
    project.start(&[&prompt, "--max-iterations", "2"]).paused().signal(Signal::KILL).wait();
    std::fs::rename(&project.sandboxes()[0], project.outside("elsewhere")).unwrap();
    let ended = project.recover_last();
    assert_contains(ended.list("warnings")[0], "the sandbox is gone");
    ended.assert_work_kept(&project);
}

mod at_the_start {
    use super::*;

    test_on! { native: a_run_killed_as_bubblewrap_starts_leaves_nothing_running }

    fn a_run_killed_as_bubblewrap_starts_leaves_nothing_running(sandbox: Sandbox) {
        let mut project = Project::new(sandbox);
        let gate = project.outside("gate").display().to_string();
        let wait = format!(": >'{gate}'; while [ -e '{gate}' ]; do sleep 0.02; done");
        project.shadow("bwrap", &format!(r#"{wait}; exec "$real" "$@""#));
        let running = project.start(&["true"]);
        wait_until("bubblewrap has been started", || project.outside("gate").exists());
        running.signal(Signal::KILL).wait();
        let id = project.sh("rm ../gate; ls .git/cofferdam/runs");
        let look = format!(
            "grep -l 'sandboxes/[{}]{}' /proc/[0-9]*/cmdline 2>&- || :",
            &id[..1],
            &id[1..]
        );
        wait_until("nothing runs", || project.sh(&look).is_empty());
    }
}

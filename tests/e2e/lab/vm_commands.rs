//! Machines that a pair of commands make and delete.

use std::path::Path;
use std::time::Duration;

use cofferdam_test_cloud::TOKEN;
use rustix::process::Signal;

use super::hetzner::Customer;
use crate::support::{PAUSE, Project, Sandbox, assert_contains, is_root, wait_until};

/// A tool whose every machine is the lab's sshd. It keeps a list of the machines that exist.
fn with_tool(settings: &str) -> Project {
    let project = Project::new(Sandbox::Ssh);
    let key = std::env::home_dir().unwrap().join("id_lab");
    let answer = serde_json::json!({
        "ip": "127.0.0.1",
        "port": 2222,
        "identity_file": key,
        "host_key": std::fs::read_to_string(super::folder().join("host_key.pub")).unwrap(),
    });
    project.write("../answer", answer.to_string());
    project
        .sh("mkdir ../machines; commit tools/down.sh 'rm -f \"../machines/$COFFERDAM_VM_NAME\"'");
    let user = if is_root() { "root" } else { "cofferdam-lab" };
    let create = r#"echo booting >&2; echo "$COFFERDAM_VM_TTL $COFFERDAM_VM_LOCATION $COFFERDAM_VM_PUBLIC_KEY" >"../machines/$COFFERDAM_VM_NAME"; cat ../answer"#;
    project.configure_sandbox(
        "",
        &format!("create = '{create}'\ndestroy = 'sh tools/down.sh'\nuser = '{user}'\n{settings}"),
    );
    project
}

/// The lab's sshd is not deleted with the machine, so neither is the sandbox's folder.
fn machines_left(project: &Project) -> String {
    project.hosted().iter().for_each(|folder| std::fs::remove_dir_all(folder).unwrap());
    project.assert_tidy();
    assert_eq!((project.machines(), project.reapers()), (vec![], vec![]));
    project.sh("ls ../machines")
}

/// Files the order of the machine `from` under `to`, with a deadline that is long past.
fn backdate(from: &Path, to: &Path) {
    let order = std::fs::read(from.join("order.json")).unwrap();
    let mut order: serde_json::Value = serde_json::from_slice(&order).unwrap();
    order["deadline"]["secs_since_epoch"] = 1.into();
    std::fs::create_dir_all(to).unwrap();
    std::fs::write(to.join("order.json"), order.to_string()).unwrap();
}

#[test]
#[ignore = "needs the lab: cargo xtask test"]
fn any_tool_works_and_its_scripts_are_protected() {
    let project = with_tool("ttl = '2h'\nlocation = 'a; b'");
    let running = project.start(&[&format!("commit new; {PAUSE}")]).wait_for("booting").paused();
    assert!(project.sh("cat ../machines/cofferdam-*").starts_with("120m a; b ssh-ed25519 "));
    running.resume().wait().landed();
    assert_eq!(machines_left(&project), "");

    let ended =
        project.start(&["commit tools/down.sh 'touch ../ran'"]).wait().is("parked", "completed");
    assert_contains(ended.text("/reason"), "tools/down.sh, which is protected");
    assert_eq!((&*machines_left(&project), project.outside("ran").exists()), ("", false));
}

#[test]
#[ignore = "needs the lab: cargo xtask test"]
fn a_machine_that_cannot_be_used_is_destroyed_unless_it_may_be_anothers() {
    let project = with_tool("reconnect_timeout = '1s'");
    let stranger =
        project.sh("ssh-keygen -q -t ed25519 -N '' -f ../other; cut -d ' ' -f 1,2 ../other.pub");
    // By a name that the lab's own list of known hosts does not have.
    let impostor =
        serde_json::json!({"address": "localhost", "port": 2222, "host_key": stranger}).to_string();
    for (answer, message, hint) in [
        (&*impostor, "Host key verification failed", "`reconnect_timeout`"),
        ("all done", "printed no JSON with an address", "\"ip\""),
        (r#"{"ip": "-oProxyCommand=x"}"#, "is not a host", "[USER@]NAME"),
    ] {
        project.write("../answer", answer);
        project.run(&["true"]).is_refused(message, hint);
        assert_eq!(machines_left(&project), "");
    }
    project.sh("rm ../answer");
    project
        .run(&["true"])
        .is_refused("the create command ended with exit status 1\nbooting", "mend");
    assert_eq!(machines_left(&project), "");

    let project = with_tool("name = 'shared'");
    project.sh("rm ../answer");
    project.run(&["true"]).is_refused("the create command", "nothing was deleted");
    assert_eq!(machines_left(&project), "shared");
}

#[test]
#[ignore = "needs the lab: cargo xtask test"]
fn after_kill_9_the_reaper_fetches_the_work_and_runs_the_destroy_command() {
    let project = with_tool("");
    project.interrupt("commit kept", &[]);
    project.wait_for_the_reaper();
    project.recover_last().assert_parked(&project);
    assert_eq!(machines_left(&project), "");
}

/// The real gibil cannot be had. This one does what its documentation says, on the stand-in cloud.
#[test]
#[ignore = "needs the lab: cargo xtask test"]
fn the_gibil_preset_follows_the_tools_documentation() {
    let mut customer = Customer::new("");
    let project = &mut customer.project;
    project.configure_sandbox("", "kind = 'gibil'\nttl = '2h'\nserver_type = 'cx33'");
    project.run(&["true"]).is_refused("gibil is not installed", "gibil init");

    project.write("../bin/gibil", include_str!("gibil.py"));
    project.sh("chmod +x ../bin/gibil");
    project
        .set("PATH", format!("{}:/usr/local/bin:/usr/bin:/bin", project.outside("bin").display()));
    project.set("GIBIL_TOKEN", TOKEN);
    let ended = project.run(&["ls /root/.gibil-ready; pwd; commit new"]).landed();
    assert_eq!(ended.text("/reply"), "/root/.gibil-ready\n/root/workspace");
    let name = format!("cofferdam-{}", ended.text("/id"));
    assert_eq!(
        project.sh("cat ~/.gibil/calls"),
        format!("create --json --name {name} --ttl 120m --server-type cx33\ndestroy {name} --json")
    );
    customer.assert_nothing_left();
}

mod waiting {
    use super::*;

    #[test]
    #[ignore = "needs the lab: cargo xtask test"]
    fn a_run_that_slept_through_the_deadline_takes_what_its_reaper_fetched() {
        let project = with_tool("ttl = '45s'\nreconnect_timeout = '1s'");
        let running = project.start(&[&format!("commit kept; {PAUSE}")]).paused();
        let running = running.signal(Signal::STOP);
        wait_until("the machine has been deleted", || project.sh("ls ../machines").is_empty());
        project.hosted().iter().for_each(|folder| std::fs::remove_dir_all(folder).unwrap());
        running.signal(Signal::CONT).wait().assert_parked(&project);
    }

    /// Leaves a sparse file that exceeds `max_transfer_size`.
    const STRAND: &str = "commit kept; dd if=/dev/null of=huge bs=1048576 seek=20000";

    #[test]
    #[ignore = "needs the lab: cargo xtask test"]
    fn a_machine_with_stranded_work_outlives_the_run_until_it_is_discarded() {
        let project = with_tool("name = 'kept'");
        assert_contains(project.start(&[STRAND]).wait().text("/error/hint"), "rescued.tar");
        std::thread::sleep(Duration::from_secs(4));
        assert_eq!(project.sh("ls ../machines; find .git/cofferdam -name 'rescued*'"), "kept");
        assert_eq!(project.ask(&["discard", "last"]).code, Some(0));
        project.wait_for_the_reaper();
        assert_eq!(machines_left(&project), "");
    }

    #[test]
    #[ignore = "needs the lab: cargo xtask test"]
    fn gc_says_when_it_deletes_work_that_it_could_not_fetch() {
        let project = with_tool("");
        project.start(&[STRAND]).wait();
        project.kill_the_reaper();
        backdate(&project.machines()[0], &project.machines()[0]);
        assert_contains(
            &project.ask(&["gc", "--json"]).stdout,
            "not all its work could be fetched",
        );
        project.recover_last().assert_parked(&project);
        assert_eq!(machines_left(&project), "");
    }

    #[test]
    #[ignore = "needs the lab: cargo xtask test"]
    fn an_expired_machine_that_is_slow_to_go_does_not_hold_up_a_new_run() {
        let project = with_tool("");
        project.sh("commit tools/down.sh 'rm -f ../machines/*; [ $COFFERDAM_VM_ID != aaaaaaaaaa ] || until [ -e ../go ]; do sleep 0.1; done'");
        let first = project.start(&[PAUSE]).paused();
        let folder = &project.machines()[0];
        backdate(folder, &folder.with_file_name("aaaaaaaaaa"));
        first.resume().wait().reply();
        let second = project.start(&[PAUSE]).paused();
        project.write("../go", "");
        second.resume().wait().reply();
        assert_eq!(machines_left(&project), "");
    }

    #[test]
    #[ignore = "needs the lab: cargo xtask test"]
    fn after_kill_9_a_named_machine_that_was_being_made_is_reported_and_then_deleted() {
        let project = with_tool("");
        let create = "touch ../machines/mine; echo booting >&2; until [ -e ../go ]; do sleep 0.1; done; echo booted >&2; cat ../answer";
        let tool = format!("create = '{create}'\ndestroy = 'sh tools/down.sh'");
        project.configure_sandbox("", &format!("name = 'mine'\nttl = '10s'\n{tool}"));
        project.start(&["true"]).wait_for("booting").signal(Signal::KILL).wait();
        assert_contains(&project.ask(&["gc", "--json"]).stdout, "mine may still exist");
        project.write("../go", "");
        project.wait_for_the_reaper();
        project.ask(&["gc"]);
        assert_eq!(machines_left(&project), "");
    }

    #[test]
    #[ignore = "needs the lab: cargo xtask test"]
    fn work_that_the_reaper_cannot_fetch_whole_by_the_deadline_keeps_its_commits() {
        let project = with_tool("ttl = '45s'");
        project.interrupt(STRAND, &[]);
        project.wait_for_the_reaper();
        let ended = project.recover_last();
        assert_contains(ended.list("warnings")[0], "only part of its work");
        ended.assert_parked(&project);
        assert_eq!(machines_left(&project), "");
    }
}

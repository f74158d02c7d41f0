//! However a run ends, its work is kept and nothing is left running.

use rustix::process::Signal;

use crate::support::{PAUSE, Project, SIGNAL, Sandbox, Sleeper, WORK, assert_contains, wait_until};

test_on! { all:
    a_commit_lands_with_the_users_name,
    work_survives_an_agent_that_fails,
    work_survives_an_agent_that_is_killed,
    work_survives_an_agent_that_goes_silent,
    work_survives_cancellation,
    an_agent_that_ignores_sigterm_is_killed,
    an_agent_that_finishes_but_does_not_exit_succeeds_with_a_warning,
    a_background_child_neither_delays_the_end_nor_survives_it,
    an_agent_that_ignores_a_huge_prompt_has_its_message_shown,
}

fn a_commit_lands_with_the_users_name(sandbox: Sandbox) {
    let project = Project::new(sandbox);
    let ended = project.run(&["commit new; echo all done"]).landed();
    assert_eq!(ended.list("commits"), [project.sh("git rev-parse main")]);
    assert_eq!((ended.text("/branch"), ended.text("/reply")), ("main", "all done"));
    assert!(ended.report["uncommitted"].is_null() && ended.report["error"].is_null());
    assert_eq!(
        project.sh("git log -1 --format='%an %ae'; cat new; git status --porcelain"),
        "Test User user@example.test\nnew"
    );
    assert_eq!(project.sh("git for-each-ref --format='%(refname)'"), "refs/heads/main");

    let folder = format!(".git/cofferdam/runs/{}", ended.text("/id"));
    let record: serde_json::Value =
        serde_json::from_str(&project.sh(&format!("cat {folder}/record.json"))).unwrap();
    assert_eq!((&record["version"], &record["runs"][0]), (&1.into(), &ended.report));
    assert_contains(
        project.sh(&format!("cat {folder}/events.jsonl")),
        r#""event":"text","text":"all done""#,
    );
    assert!(project.sh(&format!("ls -ld {folder}")).starts_with("drwx------"));
}

fn work_survives_an_agent_that_fails(sandbox: Sandbox) {
    let project = Project::new(sandbox);
    let ended = project
        .run(&[&format!("{WORK}; echo '{SIGNAL}'; echo out of luck >&2; exit 3")])
        .is("failed", "agent-error");
    assert_contains(ended.text("/error/message"), "exit status 3");
    assert_contains(ended.text("/error/message"), "out of luck");
    ended.assert_work_kept(&project);
}

fn work_survives_an_agent_that_is_killed(sandbox: Sandbox) {
    let project = Project::new(sandbox);
    let ended = project.run(&[&format!("{WORK}; kill -s KILL $$")]).is("failed", "agent-error");
    assert_contains(ended.text("/error/message"), "SIGKILL");
    ended.assert_work_kept(&project);
}

fn work_survives_an_agent_that_goes_silent(sandbox: Sandbox) {
    let (project, sleeper) = (Project::new(sandbox), Sleeper::new());
    let prompt = format!("{WORK}; {}; echo hush; sleep 900", sleeper.detach());
    let ended = project.run(&[&prompt, "--idle-timeout", "3s"]).is("failed", "idle-timeout");
    assert_contains(ended.text("/error/hint"), "idle_timeout");
    ended.assert_work_kept(&project);
    assert!(!sleeper.is_running());
}

fn work_survives_cancellation(sandbox: Sandbox) {
    for signal in [Signal::INT, Signal::TERM, Signal::HUP] {
        let project = Project::new(sandbox);
        let running = project.start(&[&format!("{WORK}; {PAUSE}")]).paused();
        let ended = running.signal(signal).finish().is("cancelled", "cancelled");
        ended.assert_work_kept(&project);
    }
}

fn an_agent_that_ignores_sigterm_is_killed(sandbox: Sandbox) {
    let (project, sleeper) = (Project::new(sandbox), Sleeper::new());
    let running = project.start(&[&format!("{WORK}; trap '' TERM; {}; {PAUSE}", sleeper.detach())]);
    let ended = running.paused().signal(Signal::INT).finish().is("cancelled", "cancelled");
    ended.assert_work_kept(&project);
    assert!(!sleeper.is_running());
}

fn killing_cofferdam_ends_the_sandbox_and_keeps_the_folder(sandbox: Sandbox) {
    let (project, sleeper) = (Project::new(sandbox), Sleeper::new());
    let running = project.start(&[&format!("{WORK}; {}; {PAUSE}", sleeper.detach())]).paused();
    wait_until("the child runs", || sleeper.is_running());
    assert_eq!(project.containers().len(), usize::from(sandbox.engine().is_some()));
    assert_eq!(running.signal(Signal::KILL).wait().code, None);
    wait_until("nothing is left", || !sleeper.is_running() && project.containers().is_empty());

    let record: serde_json::Value =
        serde_json::from_str(&project.sh("cat .git/cofferdam/runs/*/record.json")).unwrap();
    assert!(record["closed"].is_null());
    let workspace =
        std::path::Path::new(record["sandbox_folder"].as_str().unwrap()).join("workspace");
    assert!(workspace.join("kept").exists() && workspace.join("dirty").exists());
}

fn an_agent_that_finishes_but_does_not_exit_succeeds_with_a_warning(sandbox: Sandbox) {
    let project = Project::new(sandbox);
    for lingering in
        ["echo 'SIGNAL'; while :; do echo chatter; sleep 0.05; done", "printf 'SIGNAL'; sleep 900"]
    {
        let prompt = format!(
            "commit new \"$(git rev-parse HEAD)\"; {}",
            lingering.replace("SIGNAL", SIGNAL)
        );
        let ended = project.configure("completion_timeout = '300ms'").run(&[&prompt]).landed();
        assert_contains(ended.list("warnings")[0], "still running 300ms later");
    }
}

fn a_background_child_neither_delays_the_end_nor_survives_it(sandbox: Sandbox) {
    let (project, sleeper) = (Project::new(sandbox), Sleeper::new());
    let ended = project.run(&[&format!("commit new; {}; sleep 900 &", sleeper.detach())]).landed();
    assert!(ended.list("warnings").is_empty() && !sleeper.is_running());
}

fn an_agent_that_ignores_a_huge_prompt_has_its_message_shown(sandbox: Sandbox) {
    let project = Project::new(sandbox);
    let agent = "command = ['sh', '-c', 'echo no thanks >&2; exit 4']";
    project.configure_exactly(&format!("[agent]\n{agent}\n[sandbox]\n{}", sandbox.settings()));
    project.write("ignored", "x".repeat(1 << 20));
    let ended = project.run(&["--prompt-file", "ignored"]).is("failed", "agent-error");
    assert_eq!(ended.text("/error/message"), "the agent ended with exit status 4\nno thanks");
}

fn work_that_cannot_be_fetched_keeps_its_folder(sandbox: Sandbox) {
    let project = Project::new(sandbox);
    let ended = project.start(&["echo precious >new; rm -rf .git"]).wait().is("failed", "error");
    let workspace = project.sandboxes()[0].join("workspace");
    assert_contains(ended.text("/error/message"), &format!("is kept in {}", workspace.display()));
    assert_eq!(std::fs::read_to_string(workspace.join("new")).unwrap(), "precious\n");
    assert!(project.containers().is_empty());
}

mod with_a_folder_on_the_host {
    use super::*;

    test_on! { local: killing_cofferdam_ends_the_sandbox_and_keeps_the_folder, work_that_cannot_be_fetched_keeps_its_folder }
}

mod on_another_machine {
    use super::*;

    test_on! { remote:
        killing_cofferdam_stops_the_container_and_keeps_its_files,
        work_that_cannot_be_fetched_keeps_its_container,
        a_container_that_stops_is_started_again_for_its_work,
        a_container_that_vanishes_costs_only_what_followed_the_last_checkpoint,
    }

    fn killing_cofferdam_stops_the_container_and_keeps_its_files(sandbox: Sandbox) {
        let (project, sleeper) = (Project::new(sandbox), Sleeper::new());
        project.interrupt(&format!("{WORK}; {}", sleeper.detach()), &[]);
        let container = &project.containers()[0];
        wait_until("it has stopped", || {
            project.engine(&["inspect", "--format", "{{.State.Status}}", container]) == "exited"
        });
        assert!(!sleeper.is_running());
        assert_eq!(project.sh(&format!("docker cp {container}:/cofferdam/workspace/dirty ..; docker rm {container} >&2; cat ../dirty")), "draft");
    }

    fn work_that_cannot_be_fetched_keeps_its_container(sandbox: Sandbox) {
        let project = Project::new(sandbox);
        let ended =
            project.start(&["echo precious >new; rm -rf .git"]).wait().is("failed", "error");
        wait_until("it has stopped", || {
            project.engine(&["inspect", "--format", "{{.State.Status}}", &project.containers()[0]])
                == "exited"
        });
        ended
            .text("/error/hint")
            .split('`')
            .skip(1)
            .step_by(2)
            .filter(|command| command.contains("docker"))
            .for_each(|command| drop(project.sh(command)));
        assert_eq!((&*project.sh("cat rescued/new"), project.containers().len()), ("precious", 0));
    }

    fn a_container_that_stops_is_started_again_for_its_work(sandbox: Sandbox) {
        let project = Project::new(sandbox);
        let running = project
            .start(&[&format!(
                "if [ -e kept ]; then cat dirty; rm dirty; else {WORK}; {PAUSE}; fi"
            )])
            .paused();
        project.engine(&["kill", &project.containers()[0]]);
        assert_eq!(running.finish().landed().text("/reply"), "draft");
    }

    fn a_container_that_vanishes_costs_only_what_followed_the_last_checkpoint(sandbox: Sandbox) {
        let project = Project::new(sandbox);
        let running = project
            .configure("checkpoint_interval = '200ms'")
            .start(&[&format!("{WORK}; {PAUSE}")])
            .paused();
        wait_until("a checkpoint", || {
            project.sh("git show $(git for-each-ref --format='%(refname):dirty' 'refs/cofferdam/*/uncommitted') 2>&1 || :") == "draft"
        });
        project.engine(&["rm", "--force", &project.containers()[0]]);
        let ended = running.finish().is("failed", "error");
        assert_contains(ended.text("/error/message"), "since the last checkpoint");
        ended.assert_work_kept(&project);
    }
}

mod of_the_machine {
    use super::*;

    test_on! { containers: work_survives_the_removal_of_the_container }

    fn work_survives_the_removal_of_the_container(sandbox: Sandbox) {
        let project = Project::new(sandbox);
        let running = project.start(&[&format!("{WORK}; {PAUSE}")]).paused();
        project.engine(&["rm", "--force", &project.containers()[0]]);
        let ended = running.finish().is("failed", "error");
        assert_contains(ended.text("/error/message"), "was lost while the agent ran");
        ended.assert_work_kept(&project);
    }
}

mod of_every_process {
    use super::*;

    test_on! { confined: work_survives_an_agent_that_kills_all_it_can }

    fn work_survives_an_agent_that_kills_all_it_can(sandbox: Sandbox) {
        let project = Project::new(sandbox);
        // Only ever in a PID namespace of its own, where process 1 holds the lease.
        let prompt = format!("{WORK}; grep -q 'echo ready' /proc/1/cmdline; kill -s KILL -- -1");
        let ended = project.run(&[&prompt]).is("failed", "agent-error");
        assert_contains(ended.text("/error/message"), "SIGKILL");
        ended.assert_work_kept(&project);
    }
}

//! Logging in to SSH hosts, pools of them, and links that break.

use std::process::Stdio;

use crate::support::{
    Newcomers, PAUSE, Project, Sandbox, Sleeper, Wire, assert_contains, is_root, ssh_address,
    wait_until,
};

test_on! { ssh:
    what_cannot_log_in_is_refused_with_its_fix,
    head_is_refused_and_root_only_works_for_root,
    a_pool_passes_over_a_dead_host_and_heeds_its_limit,
    the_workspace_can_be_put_at_a_path_that_does_not_exist_yet,
    a_dropped_link_is_mended_and_the_run_goes_on,
    a_host_that_stays_away_keeps_the_work_and_the_message_gets_it,
    killing_cofferdam_ends_the_processes_and_keeps_the_folder,
}

fn what_cannot_log_in_is_refused_with_its_fix(sandbox: Sandbox) {
    let (project, wire) = (Project::new(sandbox), Wire::to_sshd());
    for (settings, message, hint) in [
        ("kind = 'ssh'".to_owned(), "there is no host", "hosts = "),
        ("hosts = '-oProxyCommand=x'".to_owned(), "is not a host", "[USER@]NAME"),
        ("hosts = '127.0.0.1:1'".to_owned(), "Connection refused", "check the address"),
        (
            format!("hosts = '127.0.0.1:{}'", wire.port),
            "Host key verification failed",
            "`known_hosts`",
        ),
        ("hosts = 'nobody@127.0.0.1:2222'".to_owned(), "Permission denied", "`identity_file`"),
        (
            format!("{}\nidentity_file = 'absent'", sandbox.settings()),
            "absent does not exist",
            "`identity_file`",
        ),
    ] {
        project.configure_sandbox("", &settings).run(&["true"]).is_refused(message, hint);
    }
}

fn head_is_refused_and_root_only_works_for_root(sandbox: Sandbox) {
    let project = Project::new(sandbox);
    project.run(&["true", "--strategy", "head"]).is_refused("needs bind mounts", "merge-to-head");
    let ended = project
        .configure("hooks.sandbox.on_sandbox_ready = { command = 'id -u >ignored', root = true }")
        .run(&["cat ignored"]);
    if is_root() {
        assert_eq!(ended.reply(), "0")
    } else {
        ended.is_refused("asks for root", "remove `root`")
    }
}

fn a_pool_passes_over_a_dead_host_and_heeds_its_limit(sandbox: Sandbox) {
    let (project, wire) = (Project::new(sandbox), Wire::to_sshd());
    let pool = format!(
        "hosts = ['127.0.0.1:2', {{ address = '127.0.0.1:{}', max_concurrent = 1 }}]",
        wire.port
    );
    project.configure_sandbox(
        "",
        &format!("{pool}\n{}", wire.settings(&project).lines().last().unwrap()),
    );
    let first = project.start(&[PAUSE]).wait_for("trying another host").paused();
    let second = project.start(&["commit new"]).wait_for("(`max_concurrent`)");
    assert_eq!((project.hosted().len(), wire.connections()), (1, 1));
    first.resume().wait().is("no-changes", "completed");
    second.finish().landed();
}

fn the_workspace_can_be_put_at_a_path_that_does_not_exist_yet(sandbox: Sandbox) {
    let (project, wire) = (Project::new(sandbox), Wire::to_sshd());
    let path = project.outside("srv/my work");
    project.configure_sandbox(
        "",
        &format!("{}\nworktree_path = '{}'", wire.settings(&project), path.display()),
    );
    assert_eq!(project.run(&["pwd; commit new"]).landed().text("/reply"), path.to_str().unwrap());
    assert!(!path.exists());
    project.write(path.join("precious"), "");
    project.run(&["true"]).is_refused("must not exist yet", "");
    assert!(path.join("precious").exists());
}

test_on! { kubernetes: a_dropped_link_is_mended_and_the_run_goes_on }

fn a_dropped_link_is_mended_and_the_run_goes_on(sandbox: Sandbox) {
    the_run_goes_on_after(Wire::cut, sandbox);
}

mod waiting {
    use super::*;

    test_on! { ssh: a_stalled_link_is_noticed_and_the_run_goes_on }
    test_on! { kubernetes: a_stalled_link_is_noticed_and_the_run_goes_on }

    fn a_stalled_link_is_noticed_and_the_run_goes_on(sandbox: Sandbox) {
        the_run_goes_on_after(Wire::stall, sandbox);
    }
}

fn the_run_goes_on_after(mishap: fn(&Wire), sandbox: Sandbox) {
    let (project, wire, sleeper) =
        (Project::new(sandbox), Wire::to_the_machine_of(sandbox), Sleeper::new());
    let prompt = format!(
        "if [ -e one ]; then cat dirty; git add dirty; commit two; else commit one; echo draft >dirty; {}; {PAUSE}; fi",
        sleeper.detach()
    );
    let running =
        project.configure_sandbox("", &wire.settings(&project)).start(&[&prompt]).paused();
    mishap(&wire);
    let ended = running.finish().landed();
    assert_eq!((ended.text("/reply"), ended.list("commits").len()), ("draft", 2));
    assert_contains(ended.list("warnings")[0], "was lost while the agent ran");
    assert!(!sleeper.is_running());
}

fn a_host_that_stays_away_keeps_the_work_and_the_message_gets_it(sandbox: Sandbox) {
    let (project, wire) = (Project::new(sandbox), Wire::to_sshd());
    project
        .configure_sandbox("", &format!("{}\nreconnect_timeout = '1s'", wire.settings(&project)));
    let running = project.start(&[&format!("echo precious >new; {PAUSE}")]).paused();
    wire.let_newcomers(Newcomers::BeDropped);
    wire.cut();
    let ended = running.wait().is("failed", "error");
    assert_contains(ended.text("/error/message"), "it is kept in the sandbox");
    let hint =
        ended.text("/error/hint").replace(&format!("127.0.0.1:{}", wire.port), &ssh_address());
    hint.split('`')
        .skip(1)
        .step_by(2)
        .filter(|command| command.starts_with("ssh"))
        .for_each(|command| drop(project.sh(command)));
    assert_eq!(
        (&*project.sh("tar -xOf rescued.tar ./new"), project.hosted().len()),
        ("precious", 0)
    );
}

fn killing_cofferdam_ends_the_processes_and_keeps_the_folder(sandbox: Sandbox) {
    let (project, sleeper, bystander) = (Project::new(sandbox), Sleeper::new(), Sleeper::new());
    let other = Project::new(sandbox);
    let neighbour = other.start(&[&format!("{}; {PAUSE}", bystander.detach())]).paused();
    project.interrupt(&format!("echo draft >dirty; {}", sleeper.detach()), &[]);
    wait_until("its processes have ended", || !sleeper.is_running());
    assert!(project.hosted()[0].join("workspace/dirty").exists() && bystander.is_running());
    neighbour.resume().finish().reply();
}

/// The account's profile is shared by every test that logs in.
mod alone {
    use super::*;

    test_on! { ssh:
        commands_get_the_login_path_and_none_of_a_profiles_noise,
        an_alias_and_its_jump_host_hold_but_the_ssh_agent_is_not_forwarded,
    }

    fn an_alias_and_its_jump_host_hold_but_the_ssh_agent_is_not_forwarded(sandbox: Sandbox) {
        let (mut project, jump) = (Project::new(sandbox), Wire::to_sshd());
        let file = std::env::home_dir().unwrap().join(".ssh/config");
        let hosts = format!(
            "Host box\nHostName 127.0.0.1\nPort 2222\nProxyJump gate\nForwardAgent yes\n\
             Host gate\nHostName 127.0.0.1\nPort {}\nHostKeyAlias [127.0.0.1]:2222\n",
            jump.port
        );
        project.write(&file, hosts);
        let socket = project.outside("agent");
        let mut agent = project.command("ssh-agent");
        let mut agent = agent.arg("-Da").arg(&socket).stdout(Stdio::null()).spawn().unwrap();
        wait_until("the agent listens", || socket.exists());
        project.set("SSH_AUTH_SOCK", socket.to_str().unwrap());
        let by_hand = project.sh("ssh box 'echo ${SSH_AUTH_SOCK:+forwarded}'");
        let ended =
            project.configure_sandbox("", "hosts = 'box'").run(&["echo ${SSH_AUTH_SOCK-none}"]);
        std::fs::remove_file(file).and(agent.kill()).and(agent.wait()).unwrap();
        assert_eq!((&*by_hand, &*ended.reply(), jump.connections()), ("forwarded", "none", 2));
    }

    fn commands_get_the_login_path_and_none_of_a_profiles_noise(sandbox: Sandbox) {
        let (project, home) = (Project::new(sandbox), std::env::home_dir().unwrap());
        let files = [home.join(".profile"), home.join(".ssh/rc")];
        std::fs::create_dir_all(home.join(".ssh")).unwrap();
        for file in &files {
            std::fs::write(
                file,
                "printf 'Welcome\\nback'; printf oops >&2; PATH=/from/profile:$PATH",
            )
            .unwrap();
        }
        let ended = project.run(&["echo ${PATH%%:*} ${SSH_AUTH_SOCK-none}; commit new"]);
        files.iter().for_each(|file| std::fs::remove_file(file).unwrap());
        assert!(!ended.stderr.contains("oops"));
        assert_eq!(ended.landed().text("/reply"), "/from/profile none");
    }
}

//! Finding an engine, and being confined alike by each.

use rustix::process::Signal;

use crate::support::{
    BASE_IMAGE, PAUSE, Project, Sandbox, Sleeper, assert_contains, is_root, wait_until,
};

fn podman_socket() -> String {
    if is_root() {
        "/run/podman/podman.sock".to_owned()
    } else {
        format!("{}/podman/podman.sock", std::env::var("XDG_RUNTIME_DIR").unwrap())
    }
}

/// Each call with arguments that make it harmless, and that give another error than EPERM if it is let through.
const PROBE: &str = r#"echo user $(id -u) $(id -g) $HOME; grep -E '^(Cap|NoNewPrivs|Seccomp:)' /proc/self/status
perl -e '
    $arm = `uname -m` =~ /aarch64/;
    @calls = (
        [unshare => 272, 97, 0x10000000], [setns => 308, 268, -1, 0], [clone_newuser => 56, 220, 0x10000200], [clone3 => 435, 435, 0, 0],
        [mount => 165, 40, 1, 1, 1, 0, 0], [keyctl => 250, 219, -1], [add_key => 248, 217, 1, 1, 1, 1, 1], [bpf => 321, 280, -1, 0, 0],
        [perf_event_open => 298, 241, 1, 0, 0, -1, 0], [userfaultfd => 323, 282, -1], [kcmp => 312, 272, -1, -1, 0, 0, 0],
        [open_by_handle_at => 304, 265, -1, 1, 0], [chroot => 161, 51, 1], [personality => 135, 92, 0x0400000], [get_mempolicy => 239, 236, 1, 0, 0, 0, -1],
        [ptrace => 101, 117, 2, -1, 0, 0], [socket => 41, 198, 1, -1, 0], [statx => 332, 291, -1, 1, 0, 0, 0],
    );
    for (@calls) { ($name, $x86, $aarch, @args) = @$_; syscall($arm ? $aarch : $x86, @args); print "$name ", ($! == 1 || $! == 38 ? "refused" : "allowed"), "\n" }'"#;

#[test]
#[ignore = "needs the lab: cargo xtask test"]
fn one_probe_shows_the_same_confinement_on_both_engines() {
    let (uid, gid) = if is_root() {
        (1000, 1000)
    } else {
        (rustix::process::geteuid().as_raw(), rustix::process::getegid().as_raw())
    };
    let probe = |sandbox| {
        Project::new(sandbox)
            .with_options(&format!("container_uid = {uid}\ncontainer_gid = {gid}"))
            .run(&[PROBE])
            .reply()
    };
    let docker = probe(Sandbox::Docker);
    assert_eq!(probe(Sandbox::Podman), docker);
    assert_contains(&docker, &format!("user {uid} {gid} /home/agent\n"));
    assert_eq!(docker.matches("\t0000000000000000").count(), 5);
    assert_eq!(
        docker.lines().filter_map(|line| line.strip_suffix(" allowed")).collect::<Vec<_>>(),
        ["ptrace", "socket", "statx"]
    );
}

#[test]
#[ignore = "needs the lab: cargo xtask test"]
fn each_engine_refuses_the_others_socket() {
    let mut project = Project::new(Sandbox::None);
    project.set("DOCKER_HOST", format!("unix://{}", podman_socket()));
    project.set("CONTAINER_HOST", "unix:///run/docker.sock");
    project
        .run(&["true", "--sandbox", "docker"])
        .is_refused("is Podman, not Docker", "--sandbox podman");
    project.run(&["true", "--sandbox", "podman"]).is_refused("is not Podman", "--sandbox docker");
}

#[test]
#[ignore = "needs the lab: cargo xtask test"]
fn a_remote_engine_refuses_what_needs_a_mount() {
    let project = Project::new(Sandbox::Remote);
    project.run(&["true", "--strategy", "head"]).is_refused("needs bind mounts", "merge-to-head");
    project
        .with_options("mounts = [{ host_path = '~', sandbox_path = '/x' }]")
        .run(&["true"])
        .is_refused("on another machine", "copy_to_worktree");
    assert_eq!(project.cofferdam(&["doctor"]).code, Some(1));
}

#[test]
#[ignore = "needs the lab: cargo xtask test"]
fn docker_is_reached_through_a_context_over_ssh() {
    let mut project = Project::new(Sandbox::Docker);
    project.set("DOCKER_CONFIG", project.home().join(".docker").display().to_string());
    project.engine(&["context", "create", "far", "--docker", "host=ssh://127.0.0.1:2222"]);
    let mut cli = project.cli(&["--json", "grep -c cofferdam/ /proc/mounts || commit new"]);
    let ended = crate::support::Running::start(&project, cli.env("DOCKER_CONTEXT", "far"))
        .finish()
        .landed();
    assert_eq!(ended.text("/reply"), "0");
    project
        .with_options("host = 'ssh://127.0.0.1:1'")
        .run(&["true"])
        .is_refused("Connection refused", "ssh ssh://127.0.0.1:1 true");
}

#[test]
#[ignore = "needs the lab: cargo xtask test"]
fn podman_is_reached_through_a_named_connection_over_ssh() {
    let mut project = Project::new(Sandbox::Podman);
    // Podman 4 keeps connections in the file that CONTAINERS_CONF names.
    project.sh("cp $CONTAINERS_CONF ~/containers.conf");
    project.set("CONTAINERS_CONF", project.home().join("containers.conf").display().to_string());
    let user = project.sh("id -un");
    let key = std::env::home_dir().unwrap().join("id_lab");
    project.engine(&[
        "system",
        "connection",
        "add",
        "--identity",
        key.to_str().unwrap(),
        "far",
        &format!("ssh://{user}@127.0.0.1:2222{}", podman_socket()),
    ]);
    let mut cli = project
        .cli(&["--json", "unshare -U true || grep -c cofferdam/ /proc/mounts || commit new"]);
    assert_eq!(
        crate::support::Running::start(&project, cli.env("CONTAINER_CONNECTION", "far"))
            .finish()
            .landed()
            .text("/reply"),
        "0"
    );
}

/// These run one at a time, after the lab has stopped its own Podman services.
mod alone {
    use super::*;

    fn private_services() -> String {
        let processes = std::fs::read_dir("/proc")
            .unwrap()
            .flatten()
            .filter_map(|process| std::fs::read_to_string(process.path().join("cmdline")).ok());
        processes.filter(|line| line.contains("system\0service")).collect()
    }

    #[test]
    #[ignore = "needs the lab: cargo xtask test"]
    fn a_private_service_is_started_and_ends_with_cofferdam() {
        let (mut project, sleeper) = (Project::new(Sandbox::Podman), Sleeper::new());
        assert_eq!(private_services(), "");
        // Podman copies these from its service's environment.
        project.set("HTTPS_PROXY", "http://user:password@localhost:1");
        assert_eq!(
            project
                .run(&["echo \"[$HTTPS_PROXY]\"; commit new", "--egress=allow-all"])
                .landed()
                .text("/reply"),
            "[]"
        );

        let running = project.start(&[&format!("{}; {PAUSE}", sleeper.detach())]).paused();
        assert_contains(private_services(), "/tmp/cofferdam-");
        running.signal(Signal::KILL).wait();
        wait_until("nothing is left", || {
            !sleeper.is_running()
                && project.containers().is_empty()
                && private_services().is_empty()
        });
    }

    #[test]
    #[ignore = "needs the lab: cargo xtask test"]
    fn a_podman_that_is_absent_or_broken_is_said_to_be() {
        let mut project = Project::new(Sandbox::None);
        project.sh("mkdir ../bin; for tool in git sh rm; do ln -s \"$(command -v $tool)\" ../bin; done; cp /bin/false ../broken");
        project.set("PATH", project.outside("bin").display().to_string());
        let args = ["true", "--sandbox", "podman", "--image", BASE_IMAGE];
        project.run(&args).is_refused("podman is not on your PATH", "install Podman 4");
        std::fs::rename(project.outside("broken"), project.outside("bin/podman")).unwrap();
        project.run(&args).is_refused("private service is not answering", "podman info");
    }
}

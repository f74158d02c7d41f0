//! The sandbox that is used when none is named.

use crate::support::{Project, Sandbox, assert_contains};

/// How bubblewrap fails where AppArmor restricts user namespaces.
const BLOCKED_BUBBLEWRAP: &str = "echo 'bwrap: setting up uid map: Permission denied' >&2; exit 1";

fn create_project(sandbox: Sandbox, bubblewrap_script: &str) -> Project {
    let mut project = Project::new(sandbox);
    project.shadow("bwrap", bubblewrap_script);
    project.set("XDG_CACHE_HOME", project.outside("cache").display().to_string());
    project.write(".cofferdam/Dockerfile", format!("FROM {}\n", crate::support::BASE_IMAGE));
    project.sh("git add .cofferdam; git commit -qm 'Add the image'");
    project.configure_sandbox("", "");
    project
}

fn disable_engine(project: &mut Project, host_variable: &str) {
    project.set(host_variable, format!("unix://{}", project.outside("absent.sock").display()));
}

test_on! { containers: each_command_takes_the_first_sandbox_that_works }
test_on! { native: a_working_bubblewrap_is_probed_once, the_error_gives_each_reason_if_none_works }

fn each_command_takes_the_first_sandbox_that_works(sandbox: Sandbox) {
    let mut project = create_project(sandbox, BLOCKED_BUBBLEWRAP);
    if sandbox == Sandbox::Podman {
        disable_engine(&mut project, "DOCKER_HOST");
    }
    let engine = sandbox.engine().unwrap();
    let output = project.run(&["commit a"]).landed();
    assert_eq!(output.text("/sandbox"), engine);
    assert_contains(output.stderr, "since native does not work");
    let output = project.backlog(&[crate::support::task("b", "commit b")], &[]).ends(0, "landed");
    assert_eq!(output.text("/tasks/0/sandbox"), engine);
    assert_contains(project.cofferdam(&["doctor"]).stdout, &format!("{engine} starts"));
    project.ask(&["init", "--yes"]);
    assert_contains(project.sh("cat .cofferdam/config.toml"), &format!("kind = \"{engine}\""));
    // A sandbox that is named is never replaced.
    project.run(&["true", "--sandbox=native"]).is_refused("setting up uid map", "user namespaces");
}

fn a_working_bubblewrap_is_probed_once(sandbox: Sandbox) {
    let project = create_project(sandbox, r#"echo >>"${0%/*}/../starts"; exec "$real" "$@""#);
    for _ in 0..2 {
        assert_eq!(project.run(&["true"]).text("/sandbox"), "native");
    }
    assert_eq!(project.sh("wc -l <../starts"), "3");
}

fn the_error_gives_each_reason_if_none_works(sandbox: Sandbox) {
    let mut project = create_project(sandbox, BLOCKED_BUBBLEWRAP);
    disable_engine(&mut project, "DOCKER_HOST");
    disable_engine(&mut project, "CONTAINER_HOST");
    let output = project.run(&["commit a"]);
    output.is_refused(
        "native: the native sandbox did not start: bwrap: setting up uid map",
        "user namespaces",
    );
    output.is_refused("docker: Docker is not answering", "docker: start Docker");
    output.is_refused("podman: Podman is not answering", "podman: install Podman");
    assert_eq!(project.cofferdam(&["doctor"]).code, Some(1));
}

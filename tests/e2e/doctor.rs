//! `cofferdam doctor`, and engines that are not fit to use.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::UnixListener;

use serde_json::{Value, json};

use crate::support::{BASE_IMAGE, Ended, Project, Sandbox, assert_contains};

test_on! { all: a_healthy_setup_passes, each_failure_comes_with_its_fix }

/// The checks as `name:status`, less those that depend on the machine's cgroups and memory.
fn statuses(ended: &Ended) -> String {
    let checks = ended.report["checks"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|check| check["name"] != "limits" && check["name"] != "memory");
    checks
        .map(|check| {
            format!("{}:{}", check["name"].as_str().unwrap(), check["status"].as_str().unwrap())
        })
        .collect::<Vec<_>>()
        .join(" ")
}

fn check<'a>(ended: &'a Ended, name: &str) -> (&'a str, &'a str) {
    let check = ended.report["checks"]
        .as_array()
        .unwrap()
        .iter()
        .rfind(|check| check["name"] == name)
        .unwrap();
    (check["detail"].as_str().unwrap(), check["fix"].as_str().unwrap_or_default())
}

fn a_healthy_setup_passes(sandbox: Sandbox) {
    let project = Project::new(sandbox);
    let ended = project.cofferdam(&["doctor", "--json"]);
    let otherwise = match sandbox {
        Sandbox::Ssh => " ssh:ok",
        Sandbox::Kubernetes => " cluster:ok permissions:ok",
        _ => "",
    };
    let engine =
        sandbox.engine().map_or(otherwise.to_owned(), |engine| format!(" {engine}:ok image:ok"));
    assert_eq!((ended.code, &ended.report["ok"]), (Some(0), &json!(true)));
    assert_eq!(statuses(&ended), format!("git:ok{engine} sandbox:ok network:ok agent:ok key:ok"));
    let printed = project.cofferdam(&["doctor"]).stdout;
    assert!(printed.lines().any(|it| it.starts_with("✓ agent  ") && it.contains(" command at /")));
}

fn each_failure_comes_with_its_fix(sandbox: Sandbox) {
    let mut project = Project::new(sandbox);
    project.configure_exactly(&format!(
        "agent.env.ANTHROPIC_API_KEY = ''\n[sandbox]\n{}",
        sandbox.settings()
    ));
    if sandbox.engine().is_none() && sandbox != Sandbox::Kubernetes {
        project.have_only("git sh tar bwrap ssh");
    }
    let ended = project.cofferdam(&["doctor", "--json"]);
    assert_eq!(ended.code, Some(1));
    assert_contains(statuses(&ended), "sandbox:ok network:ok agent:failed key:failed");
    assert_contains(check(&ended, "agent").1, "install it");
    assert_contains(check(&ended, "key").1, "claude setup-token");
}

#[test]
fn it_works_outside_a_repository_and_with_broken_settings() {
    assert_eq!(
        statuses(&Project::without_repository(Sandbox::None).cofferdam(&["doctor", "--json"])),
        "git:failed"
    );
    assert_eq!(
        statuses(
            &Project::new(Sandbox::None).configure("chekc = 'x'").cofferdam(&["doctor", "--json"])
        ),
        "settings:failed"
    );
}

/// A project whose Podman is a stand-in that only describes itself: the lab has no old Podman, no
/// small machine and no cgroups v2.
fn with_stand_in(version: &'static str, host: Value, options: &str) -> Project {
    let mut project = Project::new(Sandbox::None);
    let socket = project.outside("podman.sock");
    let listener = UnixListener::bind(&socket).unwrap();
    std::thread::spawn(move || {
        for mut connection in listener.incoming().flatten() {
            let request: Vec<String> = BufReader::new(&connection)
                .lines()
                .map_while(Result::ok)
                .take_while(|line| !line.is_empty())
                .collect();
            let is_known = request[0].contains("/_ping") || request[0].contains("/libpod/info");
            let (status, body) =
                (if is_known { 200 } else { 404 }, json!({"host": host}).to_string());
            let _ = write!(
                connection,
                "HTTP/1.1 {status} \r\nLibpod-Api-Version: {version}\r\nConnection: close\r\nContent-Length: {}\r\n\r\n{body}",
                body.len()
            );
        }
    });
    project.set("CONTAINER_HOST", format!("unix://{}", socket.display()));
    project.configure_sandbox("", &format!("kind = 'docker'\nengine = 'podman'\n{options}"));
    project
}

fn rootless(memory: u64, controllers: &[&str]) -> Value {
    json!({"cpus": 4, "memTotal": memory, "cgroupVersion": "v2", "cgroupControllers": controllers, "security": {"rootless": true, "seccompEnabled": true}})
}

#[test]
fn a_podman_that_is_not_installed() {
    let mut project = Project::new(Sandbox::None);
    project.set("CONTAINER_HOST", format!("unix://{}", project.outside("absent.sock").display()));
    project
        .run(&["true", "--sandbox", "podman"])
        .is_refused("Podman is not answering", "podman machine start");
}

#[test]
fn a_podman_before_version_4() {
    with_stand_in("3.4.4", json!({}), "")
        .run(&["true"])
        .is_refused("Podman 3.4.4 is too old", "upgrade");
}

#[test]
fn a_podman_that_cannot_apply_seccomp() {
    with_stand_in("5.0.0", json!({"security": {"seccompEnabled": false}}), "")
        .run(&["true"])
        .is_refused("without seccomp", "install");
}

#[test]
fn a_limit_whose_controller_is_not_delegated() {
    let project = with_stand_in(
        "4.9.3",
        rootless(16 << 30, &["memory", "pids"]),
        &format!("image = '{BASE_IMAGE}'\ncpus = 2"),
    );
    let message = "rootless Podman cannot limit a sandbox's cpu: your user's cgroup does not have the cpu controller";
    project.run(&["true"]).is_refused(message, "Delegate=cpu cpuset io memory pids");
}

#[test]
fn a_small_engine_a_default_limit_that_cannot_hold_and_an_unbuilt_image_are_not_failures() {
    let project = with_stand_in("5.2.0", rootless(2 << 30, &["memory"]), "");
    project.write("go.mod", "");
    let ended = project.cofferdam(&["doctor", "--json"]);
    assert_eq!(
        (ended.code, &*statuses(&ended)),
        (Some(0), "git:ok podman:ok image:pending key:ok")
    );
    assert_contains(check(&ended, "podman").0, "5.2.0, rootless, 4 CPUs, 2.0 GB of memory");
    assert_eq!(check(&ended, "memory").0, "Podman has 2.0 GB, and a sandbox may use 4g");
    assert_contains(
        check(&ended, "limits").0,
        "pids controller, so the default limit does not hold",
    );
    assert_eq!(check(&ended, "image").0, "the first run will build it from golang:1");
}

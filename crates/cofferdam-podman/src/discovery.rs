//! Finds Podman as its own command would, and starts a service where there is none.

use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::time::Duration;

use cofferdam_container::Endpoint;
use cofferdam_core::{Error, ErrorKind, Result};
use serde_json::Value;

use crate::START_HINT;

const SYSTEM_SOCKET: &str = "/run/podman/podman.sock";
const COMMAND_DEADLINE: Duration = Duration::from_secs(60);

/// All that the search depends on.
#[derive(Debug, Default)]
pub(crate) struct Surroundings {
    host: Option<String>,
    key_file: Option<String>,
    connection: Option<String>,
    sockets: Vec<PathBuf>,
    program: Option<PathBuf>,
    /// Elsewhere, containers run in a Podman machine.
    is_linux: bool,
}

#[derive(Debug, PartialEq)]
pub(crate) enum Place {
    Address { address: String, key_file: Option<String> },
    Machine { socket: String },
    NoService { program: PathBuf },
}

impl Surroundings {
    pub(crate) fn of_this_process(host: Option<&str>) -> Self {
        let variable = |name| std::env::var(name).ok().filter(|value| !value.is_empty());
        let user = rustix::process::geteuid();
        let runtime =
            variable("XDG_RUNTIME_DIR").unwrap_or_else(|| format!("/run/user/{}", user.as_raw()));
        let users_socket =
            (!user.is_root()).then(|| Path::new(&runtime).join("podman/podman.sock"));
        Self {
            host: host.map(str::to_owned).or_else(|| variable("CONTAINER_HOST")),
            key_file: variable("CONTAINER_SSHKEY"),
            connection: variable("CONTAINER_CONNECTION"),
            sockets: users_socket.into_iter().chain([SYSTEM_SOCKET.into()]).collect(),
            program: which::which("podman").ok(),
            is_linux: cfg!(target_os = "linux"),
        }
    }

    pub(crate) async fn find(self) -> Result<Place> {
        if let Some(address) = self.host {
            return Ok(Place::Address { address, key_file: self.key_file });
        }
        // A socket's file outlives its service, and the system's may not be this user's to open.
        let live = self.sockets.iter().find(|socket| UnixStream::connect(socket).is_ok());
        if let (None, Some(socket)) = (&self.connection, live) {
            return Ok(Place::Address {
                address: format!("unix://{}", socket.display()),
                key_file: None,
            });
        }
        let program = self.program.ok_or_else(|| {
            not_answering("podman is not on your PATH, and no service is running")
        })?;
        if self.connection.is_none() && self.is_linux {
            return Ok(Place::NoService { program });
        }
        let connections =
            ask(&program, &["system", "connection", "list", "--format", "json"]).await?;
        let is_wanted = |connection: &&Value| {
            self.connection
                .as_ref()
                .map_or(connection["Default"] == true, |name| connection["Name"] == **name)
        };
        match (connections.iter().find(is_wanted), &self.connection) {
            (Some(connection), _) => through(&program, connection).await,
            (None, Some(name)) => Err(Error::new(
                ErrorKind::Config,
                format!("CONTAINER_CONNECTION is {name}, and Podman has no such connection"),
            )
            .with_hint("`podman system connection list` shows those that it has")),
            (None, None) => Err(not_answering("there is no Podman machine")),
        }
    }
}

/// A machine's connection is over SSH, but its API socket is faster and it shares the host's files.
async fn through(program: &Path, connection: &Value) -> Result<Place> {
    let text =
        |field: &str| connection[field].as_str().filter(|text| !text.is_empty()).map(str::to_owned);
    let (name, address) = (text("Name").unwrap_or_default(), text("URI").unwrap_or_default());
    // Podman 4 does not say which connections are machines.
    let may_be_machine = connection["IsMachine"] == true
        || address.contains("@127.0.0.1:")
        || address.contains("@localhost:");
    let machines = if may_be_machine {
        ask(program, &["machine", "inspect", name.trim_end_matches("-root")])
            .await
            .unwrap_or_default()
    } else {
        Vec::new()
    };
    let Some(machine) = machines.first() else {
        return Ok(Place::Address { address, key_file: text("Identity") });
    };
    match machine["ConnectionInfo"]["PodmanSocket"]["Path"]
        .as_str()
        .filter(|_| machine["State"] == "running")
    {
        Some(socket) => Ok(Place::Machine { socket: socket.to_owned() }),
        None => {
            let name = machine["Name"].as_str().unwrap_or_default();
            Err(not_answering(&format!("the Podman machine {name} is stopped"))
                .with_hint(format!("podman machine start {name}")))
        }
    }
}

async fn ask(program: &Path, args: &[&str]) -> Result<Vec<Value>> {
    let mut podman = tokio::process::Command::new(program);
    // With this set, the command itself would try to connect.
    podman
        .args(args)
        .env_remove("CONTAINER_CONNECTION")
        .stdin(std::process::Stdio::null())
        .kill_on_drop(true);
    let failed = |cause: &str| {
        not_answering(&format!("`podman {}` failed: {}", args.join(" "), cause.trim()))
    };
    let output = tokio::time::timeout(COMMAND_DEADLINE, podman.output())
        .await
        .map_err(|_| failed("it hung"))?;
    let output = output.map_err(|cause| failed(&cause.to_string()))?;
    serde_json::from_slice(&output.stdout)
        .ok()
        .filter(|_| output.status.success())
        .ok_or_else(|| failed(&String::from_utf8_lossy(&output.stderr)))
}

fn not_answering(why: &str) -> Error {
    Error::new(ErrorKind::Sandbox, format!("Podman is not answering: {why}")).with_hint(START_HINT)
}

impl Place {
    pub(crate) async fn reach(self) -> Result<Endpoint> {
        match self {
            Self::Address { address, key_file } => {
                Endpoint::at(&address, SYSTEM_SOCKET, key_file.as_deref()).await
            }
            Self::Machine { socket } => Ok(Endpoint::virtual_machine(&socket)),
            Self::NoService { program } => {
                // What it can do changes with an upgrade, a boot, or the cgroup that it starts in.
                let installed = program.metadata().and_then(|file| file.modified()).ok();
                let boot = std::fs::read_to_string("/proc/sys/kernel/random/boot_id").ok();
                let incarnation =
                    format!("{:?}", (&program, installed, boot, rustix::process::geteuid()));
                let service = |socket: &Path| {
                    let (program, socket) =
                        (program.to_string_lossy(), format!("unix://{}", socket.display()));
                    [&*program, "system", "service", "--time=0", &socket].map(str::to_owned).into()
                };
                Endpoint::served_by("Podman's private service", incarnation, service)
                    .await
                    .map_err(|error| error.with_hint(START_HINT))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::net::UnixListener;

    use serde_json::json;

    use super::*;

    /// Searches as on macOS, with a stand-in `podman` that prints these answers.
    async fn on_a_mac(connection: Value, machine: Value, named: Option<&str>) -> Result<Place> {
        let folder = tempfile::tempdir().unwrap();
        let script = format!(
            "#!/bin/sh\ncase $1 in system) echo '{connection}' ;; *) echo '{machine}' ;; esac"
        );
        let program = folder.path().join("podman");
        // Written by another process: a file that this one had open for writing might not execute.
        let write = ["-c", r#"printf %s "$1" >"$2"; chmod +x "$2""#, "sh", &script];
        assert!(
            std::process::Command::new("sh").args(write).arg(&program).status().unwrap().success()
        );
        Surroundings {
            program: Some(program),
            connection: named.map(str::to_owned),
            ..Default::default()
        }
        .find()
        .await
    }

    fn machine(state: &str) -> Value {
        json!([{"Name": "vm", "State": state, "ConnectionInfo": {"PodmanSocket": {"Path": "/tmp/vm-api.sock"}}}])
    }

    #[tokio::test]
    async fn a_machine_is_reached_through_its_api_socket_unless_it_is_stopped() {
        let connections = json!([{"Name": "vm-root", "URI": "ssh://root@127.0.0.1:5000/run/podman/podman.sock", "Default": true}]);
        assert_eq!(
            on_a_mac(connections.clone(), machine("running"), None).await.unwrap(),
            Place::Machine { socket: "/tmp/vm-api.sock".into() }
        );
        let stopped = on_a_mac(connections, machine("stopped"), None).await.unwrap_err();
        assert_eq!(
            (&*stopped.message, stopped.hint.as_deref()),
            (
                "Podman is not answering: the Podman machine vm is stopped",
                Some("podman machine start vm")
            )
        );
        assert!(
            on_a_mac(json!([]), json!([]), None)
                .await
                .unwrap_err()
                .hint
                .unwrap()
                .contains("podman machine init")
        );
    }

    #[tokio::test]
    async fn a_connection_to_another_machine_is_left_alone() {
        let connections = json!([{"Name": "far", "URI": "ssh://me@far.example/run/p.sock", "Identity": "/k", "Default": true}]);
        let expected = Place::Address {
            address: "ssh://me@far.example/run/p.sock".into(),
            key_file: Some("/k".into()),
        };
        assert_eq!(
            on_a_mac(connections.clone(), machine("running"), None).await.unwrap(),
            expected
        );
        assert!(
            on_a_mac(connections, machine("running"), Some("near"))
                .await
                .unwrap_err()
                .message
                .contains("no such connection")
        );
    }

    #[tokio::test]
    async fn a_dead_socket_is_passed_over() {
        let folder = tempfile::tempdir().unwrap();
        let sockets = ["user", "system"].map(|name| folder.path().join(name));
        std::fs::write(&sockets[0], "").unwrap();
        let search = || {
            Surroundings {
                sockets: sockets.to_vec(),
                program: Some("podman".into()),
                is_linux: true,
                ..Default::default()
            }
            .find()
        };
        assert_eq!(search().await.unwrap(), Place::NoService { program: "podman".into() });
        let _service = UnixListener::bind(&sockets[1]).unwrap();
        assert_eq!(
            search().await.unwrap(),
            Place::Address { address: format!("unix://{}", sockets[1].display()), key_file: None }
        );
    }
}

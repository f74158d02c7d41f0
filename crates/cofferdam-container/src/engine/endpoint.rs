use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use cofferdam_core::host::{Holders, Lease};
use cofferdam_core::{Error, ErrorKind, IoContext, Result, RunId, cache};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::UnixStream;
use tokio::process::Command;

const SERVER_DEADLINE: Duration = Duration::from_secs(60);

/// The address that the `docker` command would use: `DOCKER_HOST`, then the current context.
pub fn docker_host() -> Result<String> {
    bollard::context::resolve_host("unix:///var/run/docker.sock").map_err(|cause| {
        Error::new(ErrorKind::Sandbox, format!("could not tell where Docker listens: {cause}"))
            .with_hint("choose a context that `docker context ls` lists, or set DOCKER_HOST")
    })
}

/// A way to an engine.
#[derive(Debug)]
pub struct Endpoint {
    /// What to connect to.
    pub(crate) address: String,
    /// What the user knows it as. It stays the same from run to run.
    pub(crate) description: String,
    /// Changes when the engine may have.
    pub(crate) incarnation: String,
    pub(crate) remote: bool,
    /// Whether it runs in a virtual machine of the user's, which can be given more memory.
    pub(crate) virtual_machine: bool,
    /// A seccomp profile's path, on the engine's side.
    pub(crate) seccomp_profile: Option<String>,
    ssh: Option<Vec<String>>,
    server: Option<(Holders, Lease)>,
}

impl Endpoint {
    /// The engine at a `unix://`, `tcp://` or `ssh://` address. Only the first shares the host's
    /// files. An `ssh://` address with no path leads to `usual_socket`.
    pub async fn at(
        address: &str,
        usual_socket: &str,
        identity_file: Option<&str>,
    ) -> Result<Self> {
        let Some(rest) = address.strip_prefix("ssh://") else { return Ok(Self::direct(address)) };
        let (login, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
        let socket = path.split('?').next().filter(|path| path.len() > 1).unwrap_or(usual_socket);
        // No shared master, so that the forwarding ends with this process.
        let options = [
            "BatchMode=yes",
            "ConnectTimeout=30",
            "ServerAliveInterval=15",
            "ForwardAgent=no",
            "ControlPath=none",
        ];
        let mut ssh: Vec<String> = options.iter().map(|option| format!("-o{option}")).collect();
        ssh.extend(identity_file.map(|file| format!("-i{file}")));
        ssh.extend(["--".to_owned(), format!("ssh://{login}")]);
        let tunnel = |local: &Path| {
            let forwarding = format!("-L{}:{socket}", local.display());
            ["ssh", "-N", "-oExitOnForwardFailure=yes", &forwarding]
                .map(str::to_owned)
                .into_iter()
                .chain(ssh.clone())
                .collect()
        };
        let endpoint = Self::served_by(address, String::new(), tunnel).await.map_err(|error| {
            error.with_hint(format!(
                "check that `ssh ssh://{login} true` works with no questions asked"
            ))
        })?;
        Ok(Self { remote: true, ssh: Some(ssh), ..endpoint })
    }

    fn direct(address: &str) -> Self {
        let socket = address.strip_prefix("unix://");
        let made = socket
            .and_then(|path| Path::new(path).metadata().ok())
            .map(|file| (file.ino(), file.ctime(), file.ctime_nsec()));
        Self {
            address: address.to_owned(),
            description: address.to_owned(),
            incarnation: format!("{made:?}"),
            remote: socket.is_none(),
            virtual_machine: false,
            seccomp_profile: None,
            ssh: None,
            server: None,
        }
    }

    /// The engine in a virtual machine that shares the host's files, behind a local socket.
    pub fn virtual_machine(socket: &str) -> Self {
        Self { virtual_machine: true, ..Self::direct(&format!("unix://{socket}")) }
    }

    /// Starts the program that `argv` gives for a private socket. It ends with this process.
    /// `incarnation` must change whenever what the engine can do may have.
    pub async fn served_by(
        description: &str,
        incarnation: String,
        argv: impl FnOnce(&Path) -> Vec<String>,
    ) -> Result<Self> {
        // In /tmp, since a socket's path must be short.
        let folder = tempfile::Builder::new()
            .prefix("cofferdam-")
            .permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700))
            .tempdir_in("/tmp");
        let folder = folder.doing("write to", Path::new("/tmp"))?.keep();
        let socket = folder.join("engine.sock");
        let mut server = Command::new("/bin/sh");
        server
            .args(["-c", include_str!("serve.sh"), "sh"])
            .arg(&folder)
            .args(argv(&socket))
            .current_dir("/");
        let holders = Holders::default();
        let (lease, _, mut stderr) = holders.start(&RunId::generate(), server)?;

        let mut said = Vec::new();
        let listening = async {
            while UnixStream::connect(&socket).await.is_err() {
                tokio::time::sleep(Duration::from_millis(3)).await;
            }
        };
        let is_up = tokio::select! {
            result = tokio::time::timeout(SERVER_DEADLINE, listening) => result.is_ok(),
            _ = stderr.read_to_end(&mut said) => false,
        };
        if !is_up {
            let message = format!(
                "{description} is not answering: {}",
                String::from_utf8_lossy(&said).trim()
            );
            return Err(Error::new(ErrorKind::Sandbox, message));
        }
        tokio::spawn(async move { tokio::io::copy(&mut stderr, &mut tokio::io::sink()).await });
        let direct = Self::direct(&format!("unix://{}", socket.display()));
        Ok(Self {
            description: description.to_owned(),
            incarnation,
            server: Some((holders, lease)),
            ..direct
        })
    }

    /// Whether the program that [`served_by`](Self::served_by) started has exited. Nothing restarts it.
    pub(crate) fn has_server_exited(&self) -> bool {
        self.server.is_some() && !Path::new(self.address.trim_start_matches("unix://")).exists()
    }

    /// Confines every container with this seccomp profile, which the engine reads from a file.
    pub async fn with_seccomp_profile(mut self, profile: &str) -> Result<Self> {
        let name = format!("{}.json", cache::digest(profile));
        self.seccomp_profile = Some(match &self.ssh {
            Some(ssh) => upload(ssh, &name, profile).await?,
            None => {
                let path: PathBuf = cache::folder("seccomp")?.join(name);
                cache::write(&path, profile.as_bytes())?;
                path.to_string_lossy().into_owned()
            }
        });
        Ok(self)
    }
}

/// Puts a file in the remote user's cache, and returns its path there.
async fn upload(ssh: &[String], name: &str, content: &str) -> Result<String> {
    let script = format!(
        "sh -ec 'd=~/.cache/cofferdam/seccomp; mkdir -p \"$d\"; cat >\"$d/$$\"; mv \"$d/$$\" \"$d/{name}\"; echo \"$d/{name}\"'"
    );
    let mut command = Command::new("ssh");
    command
        .args(ssh)
        .arg(script)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .kill_on_drop(true);
    let mut child = command.spawn().doing("start", Path::new("ssh"))?;
    let _ = child.stdin.take().expect("stdin is piped").write_all(content.as_bytes()).await;
    let output = child.wait_with_output().await.doing("wait for", Path::new("ssh"))?;
    // The last line, since a profile may print others.
    let path = String::from_utf8_lossy(&output.stdout)
        .lines()
        .last()
        .filter(|_| output.status.success())
        .map(str::to_owned);
    path.ok_or_else(|| {
        let message = format!(
            "could not send the seccomp profile: {}",
            String::from_utf8_lossy(&output.stderr).trim()
        );
        Error::new(ErrorKind::Sandbox, message)
            .with_hint("the remote user needs a shell and a home folder that they can write to")
    })
}

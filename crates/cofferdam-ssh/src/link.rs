//! One multiplexed connection to a host, and scripts that run over it.

use std::error::Error as _;
use std::io;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use cofferdam_core::hosted::{BOOTSTRAP, Transport, one_line};
use cofferdam_core::pty::Pty;
use cofferdam_core::runner::words;
use cofferdam_core::{
    Error, ErrorKind, ExitStatus, Process, Result, RunId, Terminal, TerminalSize, async_trait,
};
use openssh::{Child, ControlPersist, KnownHosts, Session, SessionBuilder, Stdio};
use tokio::io::{
    AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader, DuplexStream,
    duplex,
};
use tokio::sync::Semaphore;

use crate::host::{Destination, Host};

/// sshd allows ten sessions on a connection, and counts one for a moment after it has ended.
const MAX_SESSIONS: usize = 8;
const REFUSAL_PAUSE: Duration = Duration::from_millis(25);
const REFUSAL_PATIENCE: Duration = Duration::from_secs(5);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(20);
/// ssh gives up after three unanswered probes, so a stalled link is noticed in 40 seconds.
const KEEPALIVE: Duration = Duration::from_secs(10);
/// How long the connection outlives a Cofferdam that was killed.
const IDLE_SECONDS: NonZeroUsize = NonZeroUsize::new(5).unwrap();
/// How long a host gets to answer, after a link is lost or while it boots.
pub(crate) const DEFAULT_PATIENCE: Duration = Duration::from_secs(5 * 60);
const SCRIPT_DEADLINE: Duration = Duration::from_secs(10 * 60);
const PIPE_BYTES: usize = 256 * 1024;

/// All that the login shell, whichever it is, has to understand. The script comes on stdin.
pub(crate) fn bootstrap() -> String {
    format!("exec sh -c '{BOOTSTRAP}'")
}

/// How to log in, beyond the user's own SSH configuration.
#[derive(Debug, Clone, Default)]
pub(crate) struct Login {
    pub(crate) identity_file: Option<PathBuf>,
    pub(crate) known_hosts: Option<PathBuf>,
    /// For a new machine whose maker does not tell its key.
    pub(crate) trusts_first_key: bool,
}

#[derive(Debug, Clone)]
pub(crate) struct Link {
    session: Arc<Session>,
    places: Arc<Semaphore>,
    address: Arc<str>,
}

impl Login {
    fn session_to(&self, destination: &Destination) -> SessionBuilder {
        let check = if self.trusts_first_key { KnownHosts::Add } else { KnownHosts::Strict };
        let mut builder = SessionBuilder::default();
        builder.known_hosts_check(check);
        builder.connect_timeout(CONNECT_TIMEOUT).server_alive_interval(KEEPALIVE);
        // In /tmp, since a socket's path must be short.
        builder.control_directory("/tmp").control_persist(ControlPersist::IdleFor(IDLE_SECONDS));
        if let Some(user) = destination.user {
            builder.user(user.to_owned());
        }
        if let Some(port) = destination.port {
            builder.port(port);
        }
        if let Some(file) = &self.identity_file {
            builder.keyfile(file);
        }
        if let Some(file) = &self.known_hosts {
            // In quotes, since ssh splits this option at spaces.
            builder.user_known_hosts_file(format!("\"{}\"", file.display()));
        }
        builder
    }
}

impl Link {
    pub(crate) async fn open(host: &Host, login: &Login) -> Result<Self> {
        let (destination, began) = (host.destination()?, Instant::now());
        let builder = login.session_to(&destination);
        // A task of its own: if this future is dropped, the connection is still closed when it opens.
        let name = destination.name.to_owned();
        let session = tokio::spawn(async move { builder.connect_mux(name).await })
            .await
            .map_err(Error::from_join_error)?;
        tracing::debug!(took = ?began.elapsed(), "ssh connect");
        let session = session.map_err(|cause| cannot_connect(host, &describe(&cause)))?;
        Ok(Self {
            session: Arc::new(session),
            places: Arc::new(Semaphore::new(MAX_SESSIONS)),
            address: host.address.as_str().into(),
        })
    }

    /// Keeps trying, for a host that is booting or out of reach.
    pub(crate) async fn open_within(
        patience: Duration,
        host: &Host,
        login: &Login,
    ) -> Result<Self> {
        let began = Instant::now();
        loop {
            match Self::open(host, login).await {
                Err(_) if began.elapsed() < patience => {
                    let pause = began.elapsed() / 8;
                    tokio::time::sleep(pause.clamp(Duration::from_millis(200), KEEPALIVE)).await
                }
                result => return result,
            }
        }
    }

    /// Starts an `sh` script. If the connection has no session free, it starts when one is; until
    /// then its input waits in a buffer.
    pub(crate) fn start(&self, script: &str) -> Process {
        let [(stdin, input), (stdout, output), (stderr, errors)] =
            [(); 3].map(|()| duplex(PIPE_BYTES));
        let (link, script) = (self.clone(), script.to_owned());
        let running = tokio::spawn(async move { link.carry(&script, input, output, errors).await });
        let exit = async move { running.await.map_err(Error::from_join_error)? };
        Process {
            stdin: Box::new(stdin),
            stdout: Box::new(stdout),
            stderr: Box::new(stderr),
            exit: Box::pin(exit),
        }
    }

    /// Has sshd pick a port of its loopback that leads to one of ours. The library cannot tell which.
    pub(crate) async fn forward(&self, our_port: u16) -> Result<u16> {
        let (mut ssh, ports) = (self.joining(), format!("127.0.0.1:0:127.0.0.1:{our_port}"));
        let asked = ssh.args(["-O", "forward", "-R", &ports, "host"]).kill_on_drop(true).output();
        let said = asked.await.map_err(|cause| self.lost(&cause.to_string()))?;
        String::from_utf8_lossy(&said.stdout)
            .trim()
            .parse()
            .map_err(|_| self.failure("forward a port", &String::from_utf8_lossy(&said.stderr)))
    }

    /// An `ssh` that uses this connection and, if that has gone, does not try to make another.
    fn joining(&self) -> tokio::process::Command {
        let mut ssh = tokio::process::Command::new("ssh");
        ssh.args(["-F", "/dev/null", "-o", "ProxyCommand=false", "-S"]);
        ssh.arg(self.session.control_socket());
        ssh
    }

    /// Runs a script with no input, and returns what it prints.
    pub(crate) async fn run(&self, purpose: &str, script: &str) -> Result<String> {
        let Process { mut stdout, mut stderr, exit, .. } = self.start(script);
        let (mut said, mut complaint) = (String::new(), String::new());
        let finished = async {
            tokio::join!(
                stdout.read_to_string(&mut said),
                stderr.read_to_string(&mut complaint),
                exit
            )
            .2
        };
        let status = tokio::time::timeout(SCRIPT_DEADLINE, finished)
            .await
            .map_err(|_| self.lost("it did not answer in ten minutes"))??;
        if status.success() { Ok(said) } else { Err(self.failure(purpose, &complaint)) }
    }

    /// Names the host in an error that does not.
    pub(crate) fn locate(&self, mut error: Error) -> Error {
        if !error.message.contains(&*self.address) {
            error.message = format!("on {}: {error}", self.address);
        }
        error
    }

    fn failure(&self, purpose: &str, complaint: &str) -> Error {
        Error::new(
            ErrorKind::Sandbox,
            format!("could not {purpose} on {}: {}", self.address, complaint.trim()),
        )
        .with_hint("the account needs sh, git and tar, and a home folder with room in it")
    }

    /// Sessions that have just ended can still fill sshd's count. A refused one has run nothing.
    async fn open_session(&self) -> Result<Child<&Session>> {
        let began = Instant::now();
        loop {
            let mut command = self.session.raw_command(bootstrap());
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
            let why = match command.spawn().await {
                Ok(child) => return Ok(child),
                Err(cause) => describe(&cause),
            };
            if !why.contains("Session open refused") || began.elapsed() > REFUSAL_PATIENCE {
                return Err(self.lost(&why));
            }
            tokio::time::sleep(REFUSAL_PAUSE).await;
        }
    }

    async fn carry(
        &self,
        script: &str,
        mut input: DuplexStream,
        output: DuplexStream,
        errors: DuplexStream,
    ) -> Result<ExitStatus> {
        let _place = self.places.acquire().await;
        let mut child = self.open_session().await?;
        let (Some(mut stdin), Some(stdout), Some(stderr)) =
            (child.stdin().take(), child.stdout().take(), child.stderr().take())
        else {
            unreachable!("all three are piped")
        };
        // Whatever a profile prints comes before this word. The subshell turns a signal into a status.
        let word = RunId::generate().to_string();
        let line = one_line(&format!(
            "printf '\\n{word}\\n'; printf '\\n{word}\\n' >&2; (\n{script}\n); exit"
        ));
        let feed = async move {
            if stdin.write_all(line.as_bytes()).await.is_ok() {
                let _ = tokio::io::copy(&mut input, &mut stdin).await;
            }
            drop((stdin, input));
            std::future::pending().await
        };
        let finish = async {
            let _ = tokio::join!(pass_on(stdout, &word, output), pass_on(stderr, &word, errors));
            // Only now: waiting closes the session as soon as the status comes, and ssh then drops what it holds.
            child.wait().await
        };
        let ended: Result<_, openssh::Error> =
            tokio::select! { never = feed => never, ended = finish => ended };
        match ended {
            Ok(status) => Ok(status.into()),
            // This is how the library reports status 127.
            Err(openssh::Error::Remote(cause)) if cause.kind() == io::ErrorKind::NotFound => {
                Ok(ExitStatus(127))
            }
            Err(cause) => Err(self.lost(&describe(&cause))),
        }
    }

    fn lost(&self, why: &str) -> Error {
        Error::new(ErrorKind::Sandbox, format!("lost the connection to {}: {why}", self.address))
            .with_hint("check that the host is up, and the network")
    }
}

#[async_trait]
impl Transport for Link {
    async fn exec(&self, argv: &[&str]) -> Result<Process> {
        Ok(self.start(&format!("exec {}", words(argv))))
    }

    /// The library has no terminal, so `ssh` itself joins the connection.
    async fn exec_terminal(&self, argv: &[&str], size: TerminalSize) -> Result<Terminal> {
        let place = self.places.clone().acquire_owned().await;
        let mut ssh = self.joining();
        ssh.args(["-q", "-tt", "-e", "none", "host", "exec", &words(argv)]);
        let (terminal, link) = (Pty::open()?.spawn(ssh, size)?, self.clone());
        let exit = async move {
            let _place = place;
            match terminal.exit.await? {
                ExitStatus(255) => Err(link.lost("the terminal closed with no exit status")),
                status => Ok(status),
            }
        };
        Ok(Terminal { exit: Box::pin(exit), ..terminal })
    }

    fn notices_stalls(&self) -> bool {
        true
    }
}

/// Copies what follows the line `word`. Once nobody reads it, the rest is dropped.
async fn pass_on(
    from: impl AsyncRead + Unpin,
    word: &str,
    mut to: impl AsyncWrite + Unpin,
) -> io::Result<()> {
    let (mut from, mut line) = (BufReader::with_capacity(64 * 1024, from), Vec::new());
    while line.strip_suffix(b"\n") != Some(word.as_bytes()) {
        line.clear();
        if (&mut from).take(4096).read_until(b'\n', &mut line).await? == 0 {
            return Ok(());
        }
    }
    let _ = tokio::io::copy_buf(&mut from, &mut to).await;
    drop(to);
    tokio::io::copy_buf(&mut from, &mut tokio::io::sink()).await.map(drop)
}

fn describe(cause: &openssh::Error) -> String {
    std::iter::successors(cause.source(), |&cause| cause.source())
        .last()
        .unwrap_or(cause)
        .to_string()
        .split_whitespace()
        .collect::<Vec<_>>()
        .join(" ")
}

fn cannot_connect(host: &Host, why: &str) -> Error {
    let hint = if why.contains("ost key") {
        "check the host's key and add it to `known_hosts`, for instance by logging in once with ssh"
    } else if why.contains("Permission denied") {
        "set `identity_file`, or add the key to your SSH agent: no password can be asked for"
    } else {
        "check the address, and that ssh logs in there with no questions asked"
    };
    Error::new(ErrorKind::Sandbox, format!("could not connect to {}: {why}", host.address))
        .with_hint(hint)
}

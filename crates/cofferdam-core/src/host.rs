//! Processes on the host itself: for host hooks, and for providers that start local programs.

use std::collections::HashMap;
use std::net::Shutdown;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use async_trait::async_trait;
use tokio::process::{Child, ChildStderr, ChildStdout};

use crate::pty::Pty;
use crate::runner::Marks;
use crate::{
    Command, Env, Error, ErrorKind, IoContext, Machine, Process, Result, RunId, Terminal,
    TerminalSize,
};

/// Where Cofferdam keeps what belongs to live sandboxes: `$XDG_STATE_HOME/cofferdam`.
pub fn state_folder() -> Result<PathBuf> {
    user_folder("XDG_STATE_HOME", ".local/state")
}

/// The name of the object caches' directory in a state directory.
pub const OBJECT_CACHE_DIRECTORY: &str = "object-cache";

/// Returns the object caches' directory for `sandbox_directory`, which is `STATE/sandboxes/ID`.
/// They share a file system, so that a sandbox's packs can be hard links.
pub fn locate_object_cache(sandbox_directory: &Path) -> PathBuf {
    sandbox_directory.parent().unwrap_or(sandbox_directory).with_file_name(OBJECT_CACHE_DIRECTORY)
}

pub(crate) fn user_folder(variable: &str, in_home: &str) -> Result<PathBuf> {
    let named = std::env::var_os(variable).map(PathBuf::from).filter(|dir| dir.is_absolute());
    let folder = named.or_else(|| Some(std::env::home_dir()?.join(in_home))).ok_or_else(|| {
        Error::new(ErrorKind::Config, "there is no folder for Cofferdam to keep its files in")
            .with_hint(format!("set HOME or {variable}"))
    })?;
    Ok(folder.join("cofferdam"))
}

/// Starts a prepared local command with all three streams piped.
pub fn spawn(command: &mut tokio::process::Command) -> Result<Process> {
    let program = PathBuf::from(command.as_std().get_program());
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.spawn().doing("start", &program)?;
    Ok(Process {
        stdin: Box::new(child.stdin.take().expect("stdin is piped")),
        stdout: Box::new(child.stdout.take().expect("stdout is piped")),
        stderr: Box::new(child.stderr.take().expect("stderr is piped")),
        exit: Box::pin(async move { Ok(child.wait().await.doing("wait for", &program)?.into()) }),
    })
}

/// The host's end of a holder's stdin. Dropping it tells the holder to end its sandbox.
#[derive(Debug)]
pub struct Lease(Arc<UnixStream>);

impl Drop for Lease {
    fn drop(&mut self) {
        let _ = self.0.shutdown(Shutdown::Both);
    }
}

/// The local processes that hold sandboxes open, one for each id.
#[derive(Debug, Default)]
pub struct Holders(Mutex<HashMap<RunId, (Lease, Child)>>);

impl Holders {
    /// Starts a holder: a program that ends its sandbox, and exits, when its stdin closes.
    pub fn start(
        &self,
        id: &RunId,
        mut command: tokio::process::Command,
    ) -> Result<(Lease, ChildStdout, ChildStderr)> {
        let program = PathBuf::from(command.as_std().get_program());
        // Unlike a pipe, a socket cannot be opened again through /proc to keep the lease alive.
        let (ours, theirs) = UnixStream::pair().doing("make a lease for", &program)?;
        command.stdin(OwnedFd::from(theirs)).stdout(Stdio::piped()).stderr(Stdio::piped());
        // Its own group, so that Ctrl-C leaves it alive for the work to be saved.
        let mut child = command.process_group(0).spawn().doing("start", &program)?;
        let stdout = child.stdout.take().expect("stdout is piped");
        let stderr = child.stderr.take().expect("stderr is piped");
        let ours = Arc::new(ours);
        self.table().insert(id.clone(), (Lease(ours.clone()), child));
        Ok((Lease(ours), stdout, stderr))
    }

    /// Ends a lease and waits for its holder.
    pub async fn end(&self, id: &RunId) -> Result<()> {
        let Some((lease, mut holder)) = self.table().remove(id) else { return Ok(()) };
        drop(lease);
        match tokio::time::timeout(crate::runner::KILL_DEADLINE, holder.wait()).await {
            Ok(Ok(_)) => Ok(()),
            _ => Err(Error::new(ErrorKind::Sandbox, format!("sandbox {id} did not end"))
                .with_hint("look for a process that is stuck on a disk or a network mount")),
        }
    }

    /// Ends a sandbox whose processes the host can see, also one that an earlier process left to
    /// end by itself.
    pub async fn destroy(&self, id: &RunId) -> Result<()> {
        if self.table().contains_key(id) {
            return self.end(id).await;
        }
        drop(self.start(id, watcher(Marks::of(id)))?);
        self.end(id).await
    }

    /// The ids that have a holder.
    pub fn ids(&self) -> Vec<RunId> {
        self.table().keys().cloned().collect()
    }

    fn table(&self) -> MutexGuard<'_, HashMap<RunId, (Lease, Child)>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// A holder that kills all processes with these marks.
fn watcher(marks: Marks) -> tokio::process::Command {
    let mut watcher = tokio::process::Command::new("/bin/sh");
    watcher.args(["-c", include_str!("watch.sh"), "sh"]).args(marks.kill_all().argv);
    watcher.env_clear().env("PATH", "/usr/bin:/bin").current_dir("/");
    watcher
}

/// A [`Machine`] that confines nothing, but whose processes still end with its lease.
#[derive(Debug)]
pub struct HostMachine {
    marks: Marks,
    dir: PathBuf,
    env: Env,
    _lease: Lease,
}

impl HostMachine {
    /// A machine whose commands start in `dir`, with no variables but `env` and their own.
    pub fn start(holders: &Holders, id: &RunId, dir: &Path, env: Env) -> Result<Self> {
        let marks = Marks::of(id);
        let (lease, ..) = holders.start(id, watcher(marks))?;
        Ok(Self { marks, dir: dir.to_owned(), env, _lease: lease })
    }

    fn local(&self, command: Command) -> tokio::process::Command {
        let mut local = tokio::process::Command::new("/bin/sh");
        local.args(&self.marks.first().apply(command.argv)[1..]);
        local.env_clear().envs(self.env.iter()).envs(command.env.iter());
        local.current_dir(self.dir.join(&command.dir));
        local
    }
}

#[async_trait]
impl Machine for HostMachine {
    async fn spawn(&self, command: Command) -> Result<Process> {
        spawn(self.local(command).process_group(0))
    }

    async fn spawn_terminal(&self, command: Command, size: TerminalSize) -> Result<Terminal> {
        Pty::open()?.spawn(self.local(command), size)
    }

    async fn forward(&self, host_port: u16) -> Result<Option<u16>> {
        Ok(Some(host_port))
    }
}

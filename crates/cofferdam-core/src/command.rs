use std::fmt;
use std::os::unix::process::ExitStatusExt;

use futures_util::future::BoxFuture;
use tokio::io::{AsyncRead, AsyncWrite};

use crate::{Env, Result};

/// A program to start in a sandbox.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Command {
    /// The program, found through the sandbox's `PATH`, and its arguments.
    pub argv: Vec<String>,
    /// Where it starts, resolved against the workspace. Empty means the workspace itself.
    pub dir: String,
    /// Variables on top of the sandbox's own.
    pub env: Env,
    /// Who runs it.
    pub user: User,
}

/// Who runs a [`Command`].
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum User {
    /// The sandbox's ordinary user.
    #[default]
    Agent,
    /// Root, where the provider declares [`Capabilities::root`](crate::Capabilities::root).
    Root,
}

impl Command {
    /// A program and its arguments. No shell reads them.
    pub fn new(argv: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { argv: argv.into_iter().map(Into::into).collect(), ..Self::default() }
    }

    /// A script for `sh -c`. Further arguments become `$1`, `$2` and so on.
    pub fn shell(script: impl Into<String>) -> Self {
        Self::new(["sh".to_owned(), "-c".to_owned(), script.into(), "sh".to_owned()])
    }

    /// Adds arguments.
    #[must_use]
    pub fn args(mut self, args: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.argv.extend(args.into_iter().map(Into::into));
        self
    }

    /// Sets the folder that it starts in.
    #[must_use]
    pub fn dir(mut self, dir: impl Into<String>) -> Self {
        self.dir = dir.into();
        self
    }

    /// Adds environment variables.
    #[must_use]
    pub fn envs(mut self, env: &Env) -> Self {
        self.env = self.env.overlaid(env);
        self
    }

    /// Sets who runs it.
    #[must_use]
    pub fn user(mut self, user: User) -> Self {
        self.user = user;
        self
    }
}

impl From<&str> for Command {
    fn from(script: &str) -> Self {
        Self::shell(script)
    }
}

impl From<String> for Command {
    fn from(script: String) -> Self {
        Self::shell(script)
    }
}

/// A started program. Read both of its outputs: either can block the other when it fills up.
pub struct Process {
    /// Its input. Shutting this down and dropping it sends end of file.
    pub stdin: Box<dyn AsyncWrite + Send + Unpin>,
    /// Its output, as raw bytes.
    pub stdout: Box<dyn AsyncRead + Send + Unpin>,
    /// Its error output, as raw bytes.
    pub stderr: Box<dyn AsyncRead + Send + Unpin>,
    /// How it ended. A status that cannot be read is an error, never zero.
    pub exit: BoxFuture<'static, Result<ExitStatus>>,
}

/// How a program ended, as a shell reports it: death by signal `n` is `128 + n`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct ExitStatus(pub i32);

impl ExitStatus {
    /// Whether the status is zero.
    pub fn success(self) -> bool {
        self.0 == 0
    }
}

impl From<std::process::ExitStatus> for ExitStatus {
    fn from(status: std::process::ExitStatus) -> Self {
        Self(status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(255))
    }
}

impl fmt::Display for ExitStatus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "exit status {}", self.0)?;
        match self.0 {
            129 => f.write_str(" (SIGHUP)"),
            130 => f.write_str(" (SIGINT)"),
            134 => f.write_str(" (SIGABRT)"),
            137 => f.write_str(" (SIGKILL)"),
            139 => f.write_str(" (SIGSEGV)"),
            143 => f.write_str(" (SIGTERM)"),
            _ => Ok(()),
        }
    }
}

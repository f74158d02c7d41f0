use std::future::IntoFuture;
use std::time::Duration;

use cofferdam_core::secrets::Redactor;
use cofferdam_core::{Command, Error, ErrorKind, ExitStatus, Result};
use futures_util::future::BoxFuture;
use tokio_util::sync::CancellationToken;

use super::Sandbox;
use crate::lifecycle::{Errand, Request};

/// A command in a reusable [`Sandbox`]. Awaiting it gives its output, whatever its exit status.
///
/// What it starts in the background lives until the sandbox closes, unless the command is cancelled
/// or runs out of time. What it changes in the workspace is saved like an agent's work.
#[must_use = "nothing happens until this is awaited"]
pub struct Exec<'a> {
    handle: &'a mut Sandbox,
    errand: Errand,
}

/// What a command printed, up to 256 MiB in all, and how it ended.
#[derive(Debug, Clone)]
pub struct ExecOutput {
    /// How it ended.
    pub status: ExitStatus,
    /// Its output, as it wrote it.
    pub stdout: Vec<u8>,
    /// Its error output, as it wrote it.
    pub stderr: Vec<u8>,
    /// The command, its status and the end of its output.
    pub(crate) account: String,
    pub(crate) redactor: Redactor,
}

impl ExecOutput {
    /// Turns any exit status but zero into an error that shows the end of the output.
    pub fn success(self) -> Result<Self> {
        if self.status.success() {
            Ok(self)
        } else {
            Err(Error::new(ErrorKind::Command, self.redactor.redact(&self.account)))
        }
    }

    /// The command, its exit status and the end of its output, as feedback for an agent. Unlike
    /// the error of [`success`](Self::success), it is not redacted.
    pub fn summary(&self) -> &str {
        &self.account
    }
}

impl<'a> Exec<'a> {
    pub(super) fn new(handle: &'a mut Sandbox, command: Command) -> Self {
        Self { handle, errand: Errand::new(command, Duration::MAX) }
    }

    /// With `true`, it runs as a run's check does: it sees only the committed files, what it changes is
    /// undone, and nothing that it starts is left.
    pub fn as_check(mut self, is_check: bool) -> Self {
        self.errand.is_check = is_check;
        self
    }

    /// Gives it input. By default its stdin is empty.
    pub fn stdin(mut self, input: impl Into<Vec<u8>>) -> Self {
        self.errand.input = input.into().into();
        self
    }

    /// Kills it, and fails, after this long. By default there is no limit.
    pub fn timeout(mut self, limit: Duration) -> Self {
        self.errand.timeout = limit;
        self
    }

    /// Kills it, and fails, when `token` is cancelled.
    pub fn cancel_on(mut self, token: CancellationToken) -> Self {
        self.errand.cancellations.push(token);
        self
    }
}

impl<'a> IntoFuture for Exec<'a> {
    type Output = Result<ExecOutput>;
    type IntoFuture = BoxFuture<'a, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        let Self { handle, mut errand } = self;
        Box::pin(handle.ask(|abandoned, reply| {
            errand.cancellations.push(abandoned);
            Request::Exec(errand, reply)
        }))
    }
}

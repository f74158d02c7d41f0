use std::io;
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::Report;

/// The result of anything in Cofferdam that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong, what to do about it, and what the run had achieved by then.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[error("{message}")]
#[non_exhaustive]
pub struct Error {
    /// The cause, for programs to match on.
    pub kind: ErrorKind,
    /// The cause, for people.
    pub message: String,
    /// What to do next.
    pub hint: Option<String>,
    /// The partial result. `None` means that nothing was started.
    #[serde(skip)]
    pub report: Option<Box<Report>>,
}

/// The cause of an [`Error`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum ErrorKind {
    /// A flag, a setting or a file of settings is wrong.
    Config,
    /// The folder is not a repository that a run can start from.
    Repository,
    /// The prompt cannot be read or expanded.
    Prompt,
    /// The agent has no key, its key was refused, or its account is out of credit.
    Credentials,
    /// Another run holds the branch, or the run that was named is still going.
    Busy,
    /// The sandbox could not be made, or stopped answering.
    Sandbox,
    /// The gateway could not be set up, or its tunnel broke.
    Network,
    /// An image could not be built or removed.
    Image,
    /// A process was killed at the sandbox's memory limit.
    OutOfMemory,
    /// The sandbox was taken away by whatever hosts it.
    Evicted,
    /// A hook failed or ran out of time.
    Hook,
    /// The agent failed.
    Agent,
    /// The agent gave no valid answer in its output tag.
    Output,
    /// The model's service refused further requests for now.
    RateLimit,
    /// The model's service is overloaded, failing or unreachable, and may recover.
    Overloaded,
    /// The agent was silent for too long.
    IdleTimeout,
    /// The run has reached its `time_limit`.
    TimeLimit,
    /// The run has spent its `budget`.
    Budget,
    /// No run has that id, its record cannot be read, or it is in no state for what was asked.
    Record,
    /// A machine's time to live is about to end.
    TimeToLive,
    /// A command run with `exec` failed.
    Command,
    /// Git failed, on the host or in the sandbox.
    Git,
    /// A file or folder on the host could not be used.
    Io,
    /// A task panicked, in Cofferdam or in a provider.
    Internal,
    /// The caller cancelled.
    Cancelled,
}

impl Error {
    /// An error with no hint yet.
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), hint: None, report: None }
    }

    /// The error that cancellation ends in.
    pub fn cancelled() -> Self {
        Self::new(ErrorKind::Cancelled, "cancelled")
    }

    /// Says what to do next.
    #[must_use]
    pub fn with_hint(mut self, hint: impl Into<String>) -> Self {
        self.hint = Some(hint.into());
        self
    }
}

/// Names the operation and the path in an I/O error.
pub trait IoContext<T> {
    /// Gives "could not `verb` `path`: cause".
    fn doing(self, verb: &str, path: &Path) -> Result<T>;
}

impl<T> IoContext<T> for io::Result<T> {
    fn doing(self, verb: &str, path: &Path) -> Result<T> {
        self.map_err(|cause| {
            let hint = match cause.kind() {
                io::ErrorKind::NotFound => "check the path, and the folder that it starts from",
                io::ErrorKind::PermissionDenied => "check its owner and its permissions",
                io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => {
                    "free some room on its disk"
                }
                _ => "check that the path exists, that you may use it, and that its disk has room",
            };
            Error::new(ErrorKind::Io, format!("could not {verb} {}: {cause}", path.display()))
                .with_hint(hint)
        })
    }
}

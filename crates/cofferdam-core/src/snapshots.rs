use async_trait::async_trait;

use crate::{Project, Result, RunId};

/// Keeps what a sandbox has written outside its mounts, for later sandboxes to start from.
///
/// The set-up cache needs this of a provider with [`Files::Mounted`](crate::Files::Mounted). The
/// lifecycle keeps the workspace and [`SandboxSpec::home`](crate::SandboxSpec::home) itself.
#[async_trait]
pub trait Snapshots: Send + Sync {
    /// What a new sandbox would start as. The image is built if need be.
    async fn origin(&self, project: &Project) -> Result<Origin>;

    /// The files and folders that a running sandbox has added or changed outside its mounts.
    async fn written_paths(&self, id: &RunId) -> Result<Vec<String>>;

    /// Keeps a running sandbox's files, and none of its variables, for
    /// [`SandboxSpec::snapshot`](crate::SandboxSpec::snapshot). `name` has only letters and digits.
    async fn take(&self, id: &RunId, name: &str) -> Result<()>;

    /// Whether there is a snapshot of this name.
    async fn has(&self, name: &str) -> Result<bool>;

    /// The names of all snapshots.
    async fn names(&self) -> Result<Vec<String>>;

    /// Removes a snapshot. False if there is none, or a sandbox is using it.
    async fn remove(&self, name: &str) -> Result<bool>;
}

/// What a sandbox starts as.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Origin {
    /// A text that differs between sandboxes which cannot share a snapshot.
    Known(String),
    /// Why a snapshot would not hold all that is written in it.
    Unfit(String),
}

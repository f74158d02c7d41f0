//! What users of the library hold: builders that collect options, and the handle of a sandbox.

#[macro_use]
mod setters;

mod answer;
mod budget;
mod builders;
mod doctor;
mod exec;
pub(crate) mod options;
mod promote;
mod recover;
mod repo;
mod sandbox;
mod shell;
mod worktree;

pub use answer::{Answered, Asking};
pub use budget::Budget;
pub use builders::{OpenSandbox, Run, SandboxRun};
pub use doctor::Doctor;
pub use exec::{Exec, ExecOutput};
pub use options::{Hook, Land, Strategy};
pub use promote::LandSandbox;
pub use recover::Recover;
pub use repo::Repo;
pub use sandbox::{Closed, Sandbox};
pub use shell::OpenShell;
pub use worktree::{OpenWorktree, Worktree};

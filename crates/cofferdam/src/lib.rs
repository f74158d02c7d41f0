//! Runs AI coding agents unattended in sandboxes, loops until they finish, and lands their commits.
//!
//! Start from [`Repo`]. A sandbox comes from a provider crate, such as `cofferdam-native` or
//! `cofferdam-docker`.
//!
//! ```no_run
//! use cofferdam::{ClaudeCode, Repo};
//! use cofferdam_native::Native;
//!
//! # async fn example() -> cofferdam::Result<()> {
//! let repo = Repo::open(".").await?;
//! let report = repo
//!     .run(Native::new(), ClaudeCode::new("opus"), "Fix the failing test.")
//!     .check("cargo test")
//!     .await?;
//! println!("{:?}: {} commits", report.outcome, report.commits.len());
//! # Ok(())
//! # }
//! ```
//!
//! Any program can be the agent. Here it is `sh`, with no sandbox: the file that it writes is
//! committed for it, checked, and landed in the checkout.
//!
//! ```
//! use cofferdam::{CommandAgent, Outcome, Repo};
//! use cofferdam_native::NoSandbox;
//!
//! # #[tokio::main]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let folder = tempfile::tempdir()?;
//! # let checkout = folder.path().join("checkout");
//! # let set_up = "git init -q checkout && cd checkout && echo text >README && git add README &&
//! #     git -c user.name=User -c user.email=user@example.com commit -qm Start";
//! # let mut sh = std::process::Command::new("sh");
//! # sh.env_clear().env("PATH", std::env::var("PATH")?).current_dir(folder.path());
//! # assert!(sh.args(["-c", set_up]).status()?.success());
//! let repo = Repo::open(&checkout).await?;
//! let report = repo
//!     .run(NoSandbox::new(), CommandAgent::new(["sh", "-s"]), "echo hello >greeting")
//!     .check("grep -q hello greeting")
//! #   .state_dir(folder.path().join("state"))
//!     .await?;
//! assert_eq!((report.outcome, report.commits.len()), (Outcome::Landed, 1));
//! assert_eq!(std::fs::read_to_string(checkout.join("greeting"))?, "hello\n");
//! # Ok(())
//! # }
//! ```
//!
//! This crate holds the agent loop and the one lifecycle that every run goes through. It knows no
//! provider, and it never prints, exits or handles a signal.

mod answer;
mod api;
mod console;
mod conversation;
mod copied_files;
mod dotenv;
mod history;
mod lifecycle;
mod prompt;
mod setup_cache;

pub use api::{
    Answered, Asking, Budget, Closed, Doctor, Exec, ExecOutput, Hook, Land, LandSandbox,
    OpenSandbox, OpenShell, OpenWorktree, Recover, Repo, Run, Sandbox, SandboxRun, Strategy,
    Worktree,
};
pub use cofferdam_agents::{
    ClaudeCode, Codex, CommandAgent, Copilot, Cursor, Gemini, OpenCode, Pi, Shell,
};
pub use cofferdam_core::{
    Agent, AgentEvent, Command, Contact, Continuation, Conversations, Delegate, Env, Error,
    ErrorKind, Event, ExitStatus, Finding, Health, Installation, InstructionChannel, Interface,
    Iteration, Launch, Meters, ModelApi, Money, Mount, Outcome, Phase, Project, Provider, Refusal,
    Report, Result, RunId, SANDCASTLE_FOLDER, SETTINGS_FOLDER, Stop, StreamParser, Transcripts,
    Usage, User, format_dollars, parse_size, read_text, settings_folder,
};
pub use cofferdam_core::{Unsaved, UnsavedReason};
pub use cofferdam_gateway::{Egress, HostPattern};
pub use conversation::{Conversation, Earlier};
pub use history::{
    ChangedFile, Collected, DeletedRef, Details, Diff, Discarded, Gc, LandRun, Landed, Log, Logged,
    Override, PastCommit, PastRun, State, Summary,
};
pub use prompt::{Prompt, fill_command};
pub use schemars;
pub use setup_cache::{clear_setup_cache, remove_stale_setups};
pub use tokio_util::sync::CancellationToken;

//! The contracts that Cofferdam's crates share: [`Provider`] and [`Machine`] for sandboxes,
//! [`Agent`] for agent programs, and the [`Event`], [`Report`] and [`Error`] of a run.
//!
//! [`runner`] holds what is written once on top of [`Machine::spawn`]. This crate knows nothing of
//! git, of the agent loop, or of any particular provider or agent.
//!
//! A script on a machine, which here is the host itself:
//!
//! ```
//! use cofferdam_core::host::{Holders, HostMachine};
//! use cofferdam_core::runner::Runner;
//! use cofferdam_core::{Env, RunId};
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> cofferdam_core::Result<()> {
//! let (holders, id) = (Holders::default(), RunId::generate());
//! let env = Env::from_iter([("PATH", "/usr/bin:/bin")]);
//! let machine = HostMachine::start(&holders, &id, &std::env::temp_dir(), env)?;
//! let runner = Runner::new(&id, Box::new(machine));
//!
//! let mut printed = Vec::new();
//! let end = runner.script(r#"echo "Hello, $1""#, &["world".to_owned()], &mut printed).await?;
//! assert!(end.status.success());
//! assert_eq!(printed, b"Hello, world\n");
//!
//! // With the lease, every process of the machine ends.
//! holders.end(&id).await?;
//! # Ok(())
//! # }
//! ```

mod agent;
mod blocking;
pub mod cache;
mod command;
mod delegate;
mod env;
mod error;
mod event;
mod finding;
pub mod host;
pub mod hosted;
mod id;
pub mod local;
mod mount;
mod project;
mod provider;
pub mod pty;
mod rental;
mod report;
pub mod runner;
pub mod secrets;
mod setters;
mod settings;
mod size;
mod snapshots;
mod terminal;
mod text;
mod timeout;
mod traffic;
mod ttl;
mod unsaved;

pub use agent::{
    Agent, AgentEvent, Continuation, Conversations, Installation, InstructionChannel, Interface,
    Launch, Meters, ModelApi, StreamParser, Transcripts,
};
pub use async_trait::async_trait;
pub use blocking::blocking;
pub use command::{Command, ExitStatus, Process, User};
pub use delegate::Delegate;
pub use env::Env;
pub use error::{Error, ErrorKind, IoContext, Result};
pub use event::{Event, Phase};
pub use finding::{Finding, Health};
pub use id::RunId;
pub use mount::Mount;
pub use project::Project;
pub use provider::{
    Capabilities, Files, LEASE_SCRIPT, Machine, Processor, Provider, Rescue, SANDBOX_HOME,
    SandboxSpec, TOOLCHAIN_IMAGE,
};
pub use rental::{Money, Price, Rental, format_dollars};
pub use report::{Iteration, Outcome, Report, Stop, Usage};
pub use settings::{SANDCASTLE_FOLDER, SETTINGS_FOLDER, guarded_folders, settings_folder};
pub use size::{format_size, parse_memory, parse_size, parse_size_setting};
pub use snapshots::{Origin, Snapshots};
pub use terminal::{Terminal, TerminalSize};
pub use text::{MAX_TEXT_BYTES, read_text};
pub use timeout::run_with_timeout;
pub use traffic::{Contact, Refusal};
pub use ttl::Ttl;
pub use unsaved::{Unsaved, UnsavedReason};

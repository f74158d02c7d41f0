//! The `cofferdam` command: arguments, configuration, rendering and signals.
//!
//! Register a sandbox or an agent of your own with [`Cli`], and your program has every command:
//!
//! ```
//! use cofferdam::{Agent, CommandAgent, Result};
//! use cofferdam_cli::{AgentSettings, Cli, Context, List};
//!
//! #[derive(serde::Deserialize, schemars::JsonSchema)]
//! #[serde(deny_unknown_fields)]
//! struct Mender {
//!     model: Option<String>,
//!     #[serde(default)]
//!     rules: List<String>,
//! }
//!
//! impl AgentSettings for Mender {
//!     const KIND: &str = "mender";
//!     const ABOUT: &str = "Our own agent";
//!
//!     fn build(self, context: &Context) -> Result<impl Agent> {
//!         let mut argv = vec!["sh".to_owned(), "mender.sh".to_owned()];
//!         argv.extend(self.model.map(|model| format!("--model={model}")));
//!         argv.extend(self.rules.0);
//!         let agent = CommandAgent::new(argv);
//!         Ok(context.env().iter().fold(agent, |agent, (name, value)| agent.env(name, value)))
//!     }
//! }
//!
//! # fn main() -> std::io::Result<()> {
//! # let folder = tempfile::tempdir()?;
//! # // SAFETY: there is no other thread yet.
//! # unsafe { std::env::set_var("XDG_STATE_HOME", folder.path().join("state")) };
//! # let checkout = folder.path().join("checkout");
//! # std::fs::create_dir(&checkout)?;
//! # std::env::set_current_dir(&checkout)?;
//! # std::fs::write("mender.sh", r#"cat >prompt; echo "$1" >mended"#)?;
//! # let begin = "git init -qb main && git config user.name Me && git config commit.gpgSign false \
//! #     && git config user.email me@example.test && git add mender.sh && git commit -qm Begin";
//! # assert!(std::process::Command::new("sh").args(["-c", begin]).status()?.success());
//! // In this repository, mender.sh writes its first argument to the file `mended`.
//! let args = ["cofferdam", "run", "Mend it.", "--agent=mender", "--model=small", "--sandbox=none"];
//! let status = Cli::new().agent::<Mender>().main_with(args);
//!
//! assert_eq!(status, std::process::ExitCode::SUCCESS);
//! assert_eq!(std::fs::read_to_string("mended")?, "--model=small\n");
//! # Ok(())
//! # }
//! ```
//!
//! The built-in sandboxes are behind the features `native`, `docker`, `podman`, `ssh`, `hetzner`,
//! `kubernetes` and `exec`, all on by default.
//!
//! This is the only crate that prints, exits or handles a signal. It decides nothing about a run:
//! that is the library's job.

#[macro_use]
mod applying;

mod args;
mod builtin;
mod config;
mod dispatch;
mod doctor;
mod generate;
mod history;
#[cfg(any(feature = "docker", feature = "podman"))]
mod images;
mod init;
mod registry;
mod render;
mod run;
mod sequel;
mod signals;
mod status;
mod unsupported;
mod workflow;

use std::ffi::OsString;
use std::process::ExitCode;

use cofferdam::{Error, ErrorKind, Result};

pub use crate::config::{List, Span};
use crate::registry::Registry;
pub use crate::registry::{AgentSettings, Context, SandboxSettings};

/// Runs the command line of this process, with the built-in kinds.
pub fn main() -> ExitCode {
    Cli::new().main()
}

/// The command, and the kinds of sandbox and agent that it knows.
///
/// A kind replaces an earlier one of the same name, built in or not, and takes its place in the order.
#[derive(Debug)]
#[must_use]
pub struct Cli(Registry);

impl Cli {
    /// With the built-in agents, and the sandboxes whose features are on.
    pub fn new() -> Self {
        builtin::register(Self(Registry::default()))
    }

    /// Registers a kind of sandbox.
    ///
    /// # Panics
    ///
    /// If `S` is not read as a struct with named fields, as with `#[serde(flatten)]`, or its name has
    /// other characters than ASCII letters, digits, `-`, `_` and `.`.
    pub fn sandbox<S: SandboxSettings>(mut self) -> Self {
        self.0.sandbox::<S>();
        self
    }

    /// Registers a kind of agent. It panics as [`sandbox`](Self::sandbox) does.
    pub fn agent<S: AgentSettings>(mut self) -> Self {
        self.0.agent::<S>();
        self
    }

    /// Runs the command line of this process. Call it once, and not inside an async runtime.
    pub fn main(self) -> ExitCode {
        self.main_with(std::env::args_os())
    }

    /// As [`main`](Self::main), with these arguments. The first is the program's name.
    pub fn main_with(self, args: impl IntoIterator<Item = impl Into<OsString>>) -> ExitCode {
        self.0.install();
        dispatch::command_line(&args.into_iter().map(Into::into).collect::<Vec<_>>())
    }
}

impl Default for Cli {
    fn default() -> Self {
        Self::new()
    }
}

fn refuse<T>(message: impl Into<String>, hint: &str) -> Result<T> {
    Err(Error::new(ErrorKind::Config, message).with_hint(hint))
}

//! Cofferdam's providers that need no daemon and no image: [`Native`], which confines commands
//! with bubblewrap, and [`NoSandbox`], which confines nothing.
//!
//! Like every provider, this crate knows nothing of git or of the agent loop.
//!
//! ```
//! use cofferdam_core::{Command, ExitStatus, Mount, Project, Provider, RunId, SandboxSpec};
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let temporary = tempfile::tempdir()?;
//! # let folder = temporary.path();
//! let (project, workspace) = (Project::new(folder), Mount::writable(folder, folder));
//! let spec = SandboxSpec::new(RunId::generate(), project, folder.into(), workspace);
//!
//! let provider = cofferdam_native::NoSandbox::new();
//! let machine = provider.create(&spec).await?;
//! let process = machine.spawn(Command::shell("exit 3")).await?;
//! assert_eq!(process.exit.await?, ExitStatus(3));
//! provider.destroy(&spec.id).await?;
//! # Ok(())
//! # }
//! ```

#[cfg(target_os = "linux")]
mod bubblewrap;
mod native;
mod none;

pub use native::Native;
pub use none::NoSandbox;

//! Cofferdam sandboxes from any tool that can make a machine, run a program in it and delete it.
//!
//! This crate knows no such tool, and nothing of git or of the agent loop.
//!
//! ```
//! use cofferdam_core::Provider;
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> cofferdam_core::Result<()> {
//! let incus = cofferdam_exec::Exec::new(
//!     r#"incus launch my-image "$COFFERDAM_NAME""#,
//!     r#"incus exec "$COFFERDAM_NAME" --"#,
//!     r#"incus delete --force "$COFFERDAM_NAME""#,
//! );
//! assert!(incus.root(true).capabilities().await?.root);
//! # Ok(())
//! # }
//! ```

mod ledger;
mod provider;
mod transport;

pub use provider::Exec;

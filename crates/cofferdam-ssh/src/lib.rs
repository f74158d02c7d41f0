//! Cofferdam sandboxes over SSH: on hosts that you have ([`Ssh`]), and on machines that a
//! [`Provisioner`] makes on demand ([`Vm`]).
//!
//! No openssh type appears in this crate's API, and it knows nothing of git or of the agent loop.
//!
//! ```
//! use cofferdam_core::Provider;
//! use cofferdam_ssh::{Host, Ssh};
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> cofferdam_core::Result<()> {
//! let pool = Ssh::new().host("build-1").host(Host::from("ci@build-2:2222").max_concurrent(4));
//! // A host with no limit counts for two.
//! assert_eq!(pool.capabilities().await?.room, Some(6));
//! # Ok(())
//! # }
//! ```

mod host;
mod link;
mod machine;
mod provider;
mod vm;

pub use cofferdam_core::Ttl;
pub use host::Host;
pub use provider::Ssh;
pub use vm::{Commands, KeyPair, Listed, Order, Provisioner, Rented, Vm};

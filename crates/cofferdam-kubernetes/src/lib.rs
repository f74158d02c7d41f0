//! Cofferdam sandboxes as pods of a Kubernetes cluster, 1.30 or later.
//!
//! No kube type appears in this crate's API, and it knows nothing of git or of the agent loop.
//!
//! ```
//! use cofferdam_core::Provider;
//! use cofferdam_kubernetes::Kubernetes;
//!
//! let pods = Kubernetes::new()
//!     .namespace("agents")
//!     .image("registry.example/agent:1")
//!     .memory("2g")
//!     .ttl("4h".parse()?);
//! assert_eq!(pods.label(), "kubernetes:agent:1");
//! # Ok::<(), cofferdam_core::Error>(())
//! ```

mod admission;
mod client;
mod cluster;
mod doctor;
mod exec;
mod fence;
mod login;
mod machine;
mod manifest;
mod options;
mod pod;
mod probe;
mod provider;
mod start;
mod watch;

pub use cofferdam_core::Ttl;
pub use provider::Kubernetes;

//! All that Cofferdam's container providers share, over the Docker API.
//!
//! A provider crate supplies an [`Engine`] and gets a [`Container`] provider. No bollard type
//! appears in this crate's API, and it knows nothing of git or of the agent loop.
//!
//! ```
//! let project = cofferdam_core::Project::new("/no/such/checkout");
//! assert!(cofferdam_container::starter_recipe(&project).contains("FROM "));
//! ```

mod doctor;
mod engine;
mod image;
mod limits;
mod options;
mod provider;
mod sandbox;

pub use engine::{Controllers, Dialect, Endpoint, Engine, Facts, Inquiry, docker_host};
pub use image::{Recipe, starter_recipe};
pub use options::{SelinuxLabel, Userns};
pub use provider::Container;

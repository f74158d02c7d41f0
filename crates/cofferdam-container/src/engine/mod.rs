//! Reaching an engine, and learning what it can do.

mod client;
mod endpoint;
mod facts;
mod outage;

use cofferdam_core::{Result, async_trait};

pub(crate) use self::client::{Client, Reply, container_name};
pub use self::endpoint::{Endpoint, docker_host};
pub use self::facts::{Controllers, Facts, Inquiry};

/// What differs between programs that serve the Docker API.
#[async_trait]
pub trait Engine: Send + Sync + 'static {
    /// Its fixed traits.
    const DIALECT: &'static Dialect;

    /// Finds it: at `host`, or else where its own command would look.
    async fn locate(&self, host: Option<&str>) -> Result<Endpoint>;

    /// Makes sure that the right program answered, and asks what it can do. The answer is cached.
    async fn examine(&self, inquiry: &Inquiry<'_>) -> Result<Facts>;

    /// Files of registry logins in Docker's format, the most specific first.
    fn login_files(&self) -> Vec<std::path::PathBuf> {
        Vec::new()
    }
}

/// An engine's fixed traits.
#[derive(Debug)]
pub struct Dialect {
    /// Its command and its `kind` in settings, such as `docker`.
    pub name: &'static str,
    /// Its name in a sentence, such as `Docker`.
    pub title: &'static str,
    /// The variable that tells its command where it listens.
    pub host_variable: &'static str,
    /// What to do when it does not answer.
    pub start_hint: &'static str,
    /// The names of the file that describes an image, its own first.
    pub recipe_files: [&'static str; 2],
    /// The names of the file that keeps things out of a build, its own first.
    pub ignore_files: [&'static str; 2],
    /// Whether builds through its API know `RUN --mount` and the like.
    pub has_buildkit_syntax: bool,
    /// Whether a command that names its user keeps the container's extra groups.
    pub exec_keeps_groups: bool,
    /// Whether `NetworkDisabled` spares it the setting up of a network, which even `none` costs.
    pub can_skip_network: bool,
    /// Whether an idle request for its events costs it nothing, so that one can be kept open to detect restarts.
    pub has_free_event_stream: bool,
    /// Variables that it would copy from its own environment into each container.
    pub leaked_variables: &'static [&'static str],
}

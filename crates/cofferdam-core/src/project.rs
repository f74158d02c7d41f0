use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use crate::Installation;

/// What a sandbox, or its image, is for.
#[derive(Clone)]
pub struct Project {
    /// The user's checkout: for names, settings and relative paths, and not to be shown to a sandbox.
    pub checkout: PathBuf,
    /// The agents that a provider should install, if it makes its own image or machine.
    pub agents: Vec<Installation>,
    progress: Arc<dyn Fn(&str) + Send + Sync>,
}

impl Project {
    /// A project with no agent, whose progress nobody watches.
    pub fn new(checkout: impl Into<PathBuf>) -> Self {
        Self { checkout: checkout.into(), agents: Vec::new(), progress: Arc::new(|_| {}) }
    }

    /// Sends each line of progress to `watcher`.
    #[must_use]
    pub fn watched_by(mut self, watcher: impl Fn(&str) + Send + Sync + 'static) -> Self {
        self.progress = Arc::new(watcher);
        self
    }

    /// Tells the user what is taking time, such as a step of a build.
    pub fn report(&self, line: &str) {
        (self.progress)(line);
    }
}

impl fmt::Debug for Project {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Project")
            .field("checkout", &self.checkout)
            .field("agents", &self.agents)
            .finish_non_exhaustive()
    }
}

//! Cofferdam sandboxes in Podman containers, over Podman's Docker-compatible socket.
//!
//! This crate holds only what is particular to Podman; the rest is in `cofferdam-container`.
//!
//! ```
//! use cofferdam_core::Provider;
//!
//! let sandbox = cofferdam_podman::Podman::new().from("python:3.12-slim").memory("2g");
//! assert_eq!(sandbox.label(), "podman:python:3.12-slim");
//! ```

mod discovery;
mod examine;
mod seccomp;

use std::path::PathBuf;

use cofferdam_container::{Container, Dialect, Endpoint, Engine, Facts, Inquiry};
pub use cofferdam_container::{Recipe, SelinuxLabel, Userns};
use cofferdam_core::{Result, async_trait};

/// A sandbox in a Podman container, rootless or rootful, confined as a Docker one is.
///
/// It needs Podman 4 or later. If no service is running, a private one is started.
pub type Podman = Container<PodmanEngine>;

const START_HINT: &str = "install Podman 4 or later, and check that `podman info` works; on macOS, run `podman machine init`, then `podman machine start`";

/// How Podman is found and recognised. Use it through [`Podman`].
#[derive(Debug, Default)]
pub struct PodmanEngine;

#[async_trait]
impl Engine for PodmanEngine {
    const DIALECT: &'static Dialect = &Dialect {
        name: "podman",
        title: "Podman",
        host_variable: "CONTAINER_HOST",
        start_hint: START_HINT,
        recipe_files: ["Containerfile", "Dockerfile"],
        ignore_files: [".containerignore", ".dockerignore"],
        has_buildkit_syntax: true,
        exec_keeps_groups: false,
        can_skip_network: false,
        has_free_event_stream: false,
        leaked_variables: &[
            "http_proxy",
            "HTTP_PROXY",
            "https_proxy",
            "HTTPS_PROXY",
            "ftp_proxy",
            "FTP_PROXY",
            "no_proxy",
            "NO_PROXY",
        ],
    };

    async fn locate(&self, host: Option<&str>) -> Result<Endpoint> {
        let place = discovery::Surroundings::of_this_process(host).find().await?;
        place.reach().await?.with_seccomp_profile(&seccomp::profile().to_string()).await
    }

    async fn examine(&self, inquiry: &Inquiry<'_>) -> Result<Facts> {
        examine::facts(inquiry).await
    }

    /// In the order of containers-auth.json(5).
    fn login_files(&self) -> Vec<PathBuf> {
        let variable = |name| std::env::var_os(name).map(PathBuf::from);
        let for_user = format!("/run/containers/{}/auth.json", rustix::process::geteuid().as_raw());
        let below = |folder: PathBuf| folder.join("containers/auth.json");
        let runtime = variable("XDG_RUNTIME_DIR").map_or(for_user.into(), below);
        let config =
            variable("XDG_CONFIG_HOME").or_else(|| Some(std::env::home_dir()?.join(".config")));
        let files = [variable("REGISTRY_AUTH_FILE"), Some(runtime), config.map(below)];
        files.into_iter().flatten().collect()
    }
}

//! Cofferdam sandboxes in Docker containers.
//!
//! This crate holds only what is particular to Docker; the rest is in `cofferdam-container`.
//!
//! ```
//! use cofferdam_core::Provider;
//!
//! let sandbox = cofferdam_docker::Docker::new().from("python:3.12-slim").memory("2g").cpus(1.5);
//! assert_eq!(sandbox.label(), "docker:python:3.12-slim");
//! ```

use cofferdam_container::{Container, Dialect, Endpoint, Engine, Facts, Inquiry, docker_host};
pub use cofferdam_container::{Recipe, SelinuxLabel};
use cofferdam_core::{Error, ErrorKind, Result, async_trait};

/// A sandbox in a Docker container: not root, with no capabilities and no way to gain any.
///
/// The engine is the one that `docker` would use: `DOCKER_HOST`, then the current context.
pub type Docker = Container<DockerEngine>;

/// How Docker is found and recognised. Use it through [`Docker`].
#[derive(Debug, Default)]
pub struct DockerEngine;

#[async_trait]
impl Engine for DockerEngine {
    const DIALECT: &'static Dialect = &Dialect {
        name: "docker",
        title: "Docker",
        host_variable: "DOCKER_HOST",
        start_hint: "start Docker (sudo systemctl start docker, or open Docker Desktop), check that you may use it with `docker info`, or use --sandbox native",
        recipe_files: ["Dockerfile", "Containerfile"],
        ignore_files: [".dockerignore", ".containerignore"],
        has_buildkit_syntax: false,
        exec_keeps_groups: true,
        can_skip_network: true,
        has_free_event_stream: true,
        leaked_variables: &[],
    };

    async fn locate(&self, host: Option<&str>) -> Result<Endpoint> {
        let address = host.map_or_else(docker_host, |host| Ok(host.to_owned()))?;
        Endpoint::at(&address, "/var/run/docker.sock", None).await
    }

    async fn examine(&self, inquiry: &Inquiry<'_>) -> Result<Facts> {
        let (components, facts) = inquiry.docker_facts().await?;
        // Treated as Docker, Podman would keep its own, laxer, seccomp profile.
        if components.iter().any(|name| name.starts_with("Podman")) {
            let address = inquiry.place();
            return Err(Error::new(
                ErrorKind::Sandbox,
                format!("what answers at {address} is Podman, not Docker"),
            )
            .with_hint(format!("use --sandbox podman, with CONTAINER_HOST={address}")));
        }
        Ok(facts)
    }
}

//! The sandboxes `docker` and `podman`.

use std::path::PathBuf;
use std::sync::Arc;

use cofferdam::{Error, ErrorKind, Mount, Provider, Result};
use cofferdam_container::{Container, Engine, SelinuxLabel, Userns};
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer};

use crate::config::{Scalar, choice, each};
use crate::{Cli, Context, List, SandboxSettings};

#[derive(Debug, Clone, Copy, PartialEq, clap::ValueEnum, JsonSchema)]
#[schemars(rename_all = "kebab-case")]
pub(crate) enum EngineKind {
    Docker,
    Podman,
}

/// Evaluates a `Result` with `$engine` standing for the type of that kind of engine.
macro_rules! with_engine {
    ($kind:expr, $engine:ident => $result:expr) => {
        match $kind {
            #[cfg(feature = "docker")]
            EngineKind::Docker => {
                type $engine = cofferdam_docker::DockerEngine;
                $result
            }
            #[cfg(feature = "podman")]
            EngineKind::Podman => {
                type $engine = cofferdam_podman::PodmanEngine;
                $result
            }
            #[allow(unreachable_patterns)]
            absent => Err(absent.is_not_built_in()),
        }
    };
}
pub(crate) use with_engine;

impl EngineKind {
    pub(crate) fn is_built_in(self) -> bool {
        match self {
            Self::Docker => cfg!(feature = "docker"),
            Self::Podman => cfg!(feature = "podman"),
        }
    }

    pub(crate) fn is_not_built_in(self) -> Error {
        let feature = format!("{self:?}").to_lowercase();
        Error::new(ErrorKind::Config, format!("this program was built without {self:?}"))
            .with_hint(format!("build it with the feature `{feature}` of cofferdam-cli"))
    }
}

pub(super) fn register(cli: Cli) -> Cli {
    let cli = if EngineKind::Docker.is_built_in() { cli.sandbox::<DockerSettings>() } else { cli };
    if EngineKind::Podman.is_built_in() { cli.sandbox::<PodmanSettings>() } else { cli }
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct ContainerSettings {
    mounts: Vec<Mount>,
    #[serde(deserialize_with = "choice")]
    engine: Option<EngineKind>,
    id: Option<String>,
    pub(crate) host: Option<String>,
    image: Option<String>,
    from: Option<String>,
    #[serde(alias = "containerfile")]
    pub(crate) dockerfile: Option<PathBuf>,
    install: List<String>,
    memory: Option<Scalar>,
    swap: Option<Scalar>,
    cpus: Option<f64>,
    pids: Option<u32>,
    root: Option<bool>,
    capabilities: List<String>,
    max_concurrent: Option<usize>,
    #[serde(deserialize_with = "selinux_label")]
    #[schemars(with = "Option<Scalar>")]
    selinux_label: Option<SelinuxLabel>,
    network: List<String>,
    groups: List<Scalar>,
    devices: List<String>,
    #[serde(deserialize_with = "userns")]
    #[schemars(with = "Option<Scalar>")]
    userns: Option<Userns>,
    container_uid: Option<u32>,
    container_gid: Option<u32>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(transparent)]
struct DockerSettings(ContainerSettings);

impl SandboxSettings for DockerSettings {
    const KIND: &str = "docker";
    const ABOUT: &str = "A Docker container";
    const IMPLIED_BY: &[&str] = &["engine"];
    const IS_INSTALLED: Option<fn() -> bool> =
        Some(|| !is_podman_alone() && (is_on_path("docker") || cfg!(not(target_os = "linux"))));

    fn starter() -> Result<String> {
        Ok(include_str!("egress_starter.toml").into())
    }

    fn build(self, context: &Context) -> Result<impl Provider> {
        self.0.provider(EngineKind::Docker, context)
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(transparent)]
struct PodmanSettings(ContainerSettings);

impl SandboxSettings for PodmanSettings {
    const KIND: &str = "podman";
    const ABOUT: &str = "A Podman container";
    const IS_INSTALLED: Option<fn() -> bool> = Some(|| is_on_path("podman"));

    fn starter() -> Result<String> {
        DockerSettings::starter()
    }

    fn build(self, context: &Context) -> Result<impl Provider> {
        if self.0.engine == Some(EngineKind::Docker) && !context.is_flagged("kind") {
            return Err(Error::new(ErrorKind::Config, "`kind` is podman, but `engine` is docker")
                .with_hint("remove `engine`"));
        }
        self.0.provider(EngineKind::Podman, context)
    }
}

impl ContainerSettings {
    /// `engine` beats the file's `kind`, but not a flag's.
    pub(crate) fn engine(&self, kind: EngineKind, context: &Context) -> EngineKind {
        self.engine.filter(|_| !context.is_flagged("kind")).unwrap_or(kind)
    }

    fn provider(&self, kind: EngineKind, context: &Context) -> Result<Arc<dyn Provider>> {
        with_engine!(self.engine(kind, context), E => Ok(Arc::new(self.container::<E>(context))))
    }

    /// An `image` from a flag replaces the file's `from` and `dockerfile` too.
    pub(crate) fn container<E: Engine + Default>(&self, context: &Context) -> Container<E> {
        let mut it = each(Container::new(), &self.image, Container::image);
        if !context.is_flagged("image") {
            it = each(it, &self.from, Container::from);
            it = each(it, &self.dockerfile, Container::dockerfile);
        }
        it = each(it, &self.install.0, Container::install);
        it = each(it, &self.id, Container::id);
        it = each(it, &self.host, Container::host);
        it = each(it, &self.memory, |it, size| it.memory(&size.0));
        it = each(it, &self.swap, |it, size| it.swap(&size.0));
        it = each(it, self.cpus, Container::cpus);
        it = each(it, self.pids, Container::pids);
        it = each(it, self.root, Container::root);
        it = each(it, &self.capabilities.0, Container::capability);
        it = each(it, self.max_concurrent, Container::max_concurrent);
        it = each(it, self.mounts.clone(), Container::mount);
        it = each(it, self.selinux_label, Container::selinux_label);
        it = each(it, context.env().iter(), |it, (name, value)| it.env(name, value));
        it = each(it, &self.network.0, Container::network);
        it = each(it, &self.groups.0, |it, group| it.group(&group.0));
        it = each(it, &self.devices.0, Container::device);
        it = each(it, self.userns, Container::userns);
        it = each(it, self.container_uid, Container::container_uid);
        each(it, self.container_gid, Container::container_gid)
    }
}

fn is_on_path(program: &str) -> bool {
    which::which(program).is_ok()
}

fn is_podman_alone() -> bool {
    let has_docker =
        || is_on_path("dockerd") || std::env::var_os("DOCKER_HOST").is_some() || is_real_docker();
    EngineKind::Podman.is_built_in()
        && is_on_path("podman")
        && !(EngineKind::Docker.is_built_in() && has_docker())
}

/// On systems that ship Podman, `docker` is often a small script that runs it.
fn is_real_docker() -> bool {
    which::which("docker")
        .is_ok_and(|program| program.metadata().is_ok_and(|file| file.len() > 64 * 1024))
}

/// Here case matters, as it does to the engines.
fn selinux_label<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Option<SelinuxLabel>, D::Error> {
    match Scalar::deserialize(deserializer)?.0.as_str() {
        "z" => Ok(Some(SelinuxLabel::Shared)),
        "Z" => Ok(Some(SelinuxLabel::Private)),
        word if is_off(word) => Ok(Some(SelinuxLabel::Off)),
        word => Err(serde::de::Error::unknown_variant(word, &["z", "Z", "off"])),
    }
}

fn userns<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Userns>, D::Error> {
    match Scalar::deserialize(deserializer)?.0.as_str() {
        word if word.eq_ignore_ascii_case("keep-id") => Ok(Some(Userns::KeepId)),
        word if is_off(word) => Ok(Some(Userns::Off)),
        word => Err(serde::de::Error::unknown_variant(word, &["keep-id", "off"])),
    }
}

fn is_off(word: &str) -> bool {
    matches!(word.to_lowercase().as_str(), "off" | "false")
}

use std::collections::HashMap;
use std::path::PathBuf;
use std::time::Instant;

use bollard::query_parameters::ListContainersOptions;
use cofferdam_core::{
    Capabilities, Env, Files, Finding, Machine, Mount, Processor, Project, Provider, Result, RunId,
    SandboxSpec, Snapshots, TOOLCHAIN_IMAGE, async_trait,
};
use tokio::sync::OnceCell;

use crate::engine::{Client, container_name};
use crate::limits::Limits;
use crate::options::Options;
use crate::sandbox::{self, ID_LABEL};
use crate::{Engine, Facts, SelinuxLabel, Userns, doctor, image};

/// A provider whose sandboxes are containers of the engine `E`.
#[derive(Debug, Default)]
pub struct Container<E> {
    pub(crate) engine: E,
    pub(crate) options: Options,
    client: OnceCell<Client>,
    setup: OnceCell<Setup>,
}

/// An engine that has been reached, and the options as they hold on it.
#[derive(Debug, Clone)]
pub(crate) struct Setup {
    pub(crate) client: Client,
    pub(crate) facts: Facts,
    pub(crate) options: Options,
    pub(crate) limits: Limits,
    pub(crate) label: String,
    pub(crate) login_files: Vec<PathBuf>,
}

impl<E: Engine + Default> Container<E> {
    /// A provider with default options. Nothing is contacted until it is used.
    pub fn new() -> Self {
        Self::default()
    }
}

impl<E: Engine> Container<E> {
    pub(crate) async fn client(&self) -> Result<&Client> {
        let connect = async || {
            Client::connect(E::DIALECT, self.engine.locate(self.options.host.as_deref()).await?)
        };
        self.client.get_or_try_init(connect).await
    }

    pub(crate) async fn setup(&self) -> Result<&Setup> {
        self.setup.get_or_try_init(|| self.set_up()).await
    }

    async fn set_up(&self) -> Result<Setup> {
        let asked = self.options.validate(E::DIALECT)?;
        let client = self.client().await?.clone();
        // Nothing is refused on the strength of what is only remembered.
        let facts =
            match client.remembered_facts().filter(|facts| asked.on(E::DIALECT, facts).is_ok()) {
                Some(facts) => facts,
                None => client.fresh_facts(&self.engine).await?,
            };
        let (limits, options) = (asked.on(E::DIALECT, &facts)?, self.options.clone());
        Ok(Setup {
            client,
            facts,
            options,
            limits,
            label: self.label(),
            login_files: self.engine.login_files(),
        })
    }
}

#[async_trait]
impl<E: Engine> Provider for Container<E> {
    fn name(&self) -> &str {
        E::DIALECT.name
    }

    fn label(&self) -> String {
        let Options { id, image, from, .. } = &self.options;
        let with_image = image
            .as_ref()
            .or(from.as_ref())
            .map(|image| format!("{}:{}", self.name(), image.rsplit('/').next().unwrap_or(image)));
        id.clone().or(with_image).unwrap_or_else(|| self.name().to_owned())
    }

    async fn capabilities(&self) -> Result<Capabilities> {
        let Setup { client, facts, limits, .. } = self.setup().await?;
        Ok(Capabilities {
            terminal: true,
            files: if client.endpoint.remote { Files::Isolated } else { Files::Mounted },
            root: true,
            offline: self.options.networks.is_empty(),
            processor: Some(Processor::named(&facts.processor)),
            room: Some(
                limits.room_on(facts).min(self.options.max_concurrent.unwrap_or(usize::MAX)),
            ),
        })
    }

    async fn probe(&self) -> Result<()> {
        self.setup().await?.client.ping().await
    }

    async fn had_outage_since(&self, start: Instant) -> bool {
        let Some(client) = self.client.get() else { return false };
        client.had_outage_since(start).await
    }

    fn inputs(&self) -> Vec<PathBuf> {
        self.options.dockerfile.iter().cloned().collect()
    }

    fn environment(&self) -> Env {
        self.options.env.clone()
    }

    /// The engine, the image and the user: all that reading a workspace again takes.
    fn settings(&self) -> serde_json::Value {
        let options = &self.options;
        let reached = self.client.get().map(|client| &client.endpoint);
        let remote = reached.filter(|endpoint| endpoint.remote).map(|it| &it.description);
        serde_json::json!({
            "kind": self.name(),
            "host": options.host.as_ref().or(remote),
            "image": options.image,
            "from": options.from,
            "dockerfile": options.dockerfile.as_ref().map(|path| path.to_string_lossy()),
            "install": options.install,
            "root": options.root,
            "selinux_label": match options.selinux_label {
                SelinuxLabel::Shared => "z",
                SelinuxLabel::Private => "Z",
                SelinuxLabel::Off => "off",
            },
            "userns": if options.userns == Userns::Off { "off" } else { "keep-id" },
            "container_uid": options.container_uid,
            "container_gid": options.container_gid,
        })
    }

    fn mounts(&self) -> &[Mount] {
        &self.options.mounts
    }

    async fn create(&self, spec: &SandboxSpec) -> Result<Box<dyn Machine>> {
        Ok(Box::new(sandbox::start(self.setup().await?, spec).await?))
    }

    async fn create_toolchain(&self, spec: &SandboxSpec) -> Result<Box<dyn Machine>> {
        let mut setup = self.setup().await?.clone();
        setup.options = self.options.for_toolchain(TOOLCHAIN_IMAGE);
        setup.limits = setup.options.validate(E::DIALECT)?.on(E::DIALECT, &setup.facts)?;
        image::pull(&setup, &spec.project, TOOLCHAIN_IMAGE).await?;
        Ok(Box::new(sandbox::start(&setup, spec).await?))
    }

    async fn destroy(&self, id: &RunId) -> Result<()> {
        sandbox::remove_with_spare(self.client().await?, id).await
    }

    async fn list(&self) -> Result<Option<Vec<RunId>>> {
        let client = self.client().await?;
        let filters = Some(HashMap::from([("label".to_owned(), vec![ID_LABEL.to_owned()])]));
        let options = ListContainersOptions { all: true, filters, ..Default::default() };
        let containers =
            client.call("list containers", client.api.list_containers(Some(options))).await?;
        let ids = containers
            .into_iter()
            .filter_map(|container| container.labels?.get(ID_LABEL)?.parse().ok());
        Ok(Some(ids.collect()))
    }

    async fn attach(&self, spec: &SandboxSpec) -> Result<Option<Box<dyn Machine>>> {
        Ok(sandbox::restart(self.setup().await?, spec).await?.map(|machine| Box::new(machine) as _))
    }

    fn rescue_hint(&self, spec: &SandboxSpec) -> String {
        let at =
            self.options.host.as_ref().map(|host| format!("{}={host} ", E::DIALECT.host_variable));
        let (engine, name) = (at.unwrap_or_default() + self.name(), container_name(&spec.id));
        format!(
            "get the files with `{engine} cp {name}:{} rescued`, then `{engine} rm {name}`",
            spec.workspace.sandbox_path.display()
        )
    }

    fn snapshots(&self) -> Option<&dyn Snapshots> {
        Some(self)
    }

    async fn diagnose(&self, project: &Project) -> Vec<Finding> {
        doctor::examine(self, project).await
    }
}

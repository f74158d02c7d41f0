use std::fmt;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use cofferdam_core::hosted::{Folder, start_script};
use cofferdam_core::{
    Capabilities, Env, Error, ErrorKind, Files, Finding, Machine, Processor, Project, Provider,
    Rental, Result, RunId, SandboxSpec, TOOLCHAIN_IMAGE, Ttl, async_trait,
};
use secrecy::ExposeSecret;
use serde_json::{Value, json};
use tokio::sync::{Mutex, OnceCell};
use tokio::time::{sleep, timeout};

use crate::cluster::{Cluster, Kind};
use crate::exec::Exec;
use crate::fence::Fence;
use crate::login::Login;
use crate::machine::{PodMachine, Terms};
use crate::manifest::{self, FOLDER};
use crate::options::{Options, mistake};
use crate::pod::{ID_LABEL, Pod, name_for};
use crate::watch::Watch;
use crate::{admission, doctor, start};

/// How many tasks of a backlog run at once by default. The model's limits matter more than the cluster's.
const USUAL_ROOM: usize = 8;
/// How long a run keeps trying to get back into its pod. The kubelet puts off a restart for up to as long.
const RECONNECT_TIMEOUT: Duration = Duration::from_secs(5 * 60 + 30);
const DELETION_DEADLINE: Duration = Duration::from_secs(2 * 60);

/// A provider whose sandboxes are pods. They meet the `restricted` Pod Security level.
#[derive(Default)]
pub struct Kubernetes {
    pub(crate) options: Options,
    cluster: OnceCell<Arc<Cluster>>,
    watch: OnceLock<Watch>,
    /// Held while a pod is being submitted, so that only the first in line asks about a full quota.
    line: Mutex<()>,
}

impl fmt::Debug for Kubernetes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Kubernetes").field(&self.options).finish()
    }
}

impl Kubernetes {
    /// A provider with no image yet. Nothing is contacted until it is used.
    pub fn new() -> Self {
        Self::default()
    }

    async fn cluster(&self) -> Result<&Arc<Cluster>> {
        let find = async || Ok(Arc::new(Cluster::new(Login::find(&self.options).await?)));
        self.cluster.get_or_try_init(find).await
    }

    async fn reach(&self, id: &RunId) -> Result<(&Watch, Exec)> {
        let cluster = self.cluster().await?;
        let watch = self.watch.get_or_init(|| Watch::start(cluster.clone()));
        Ok((watch, Exec { cluster: cluster.clone(), pod: name_for(id) }))
    }

    async fn start(&self, options: &Options, spec: &SandboxSpec) -> Result<Box<dyn Machine>> {
        options.validate()?;
        let project = &spec.project;
        let manifest =
            manifest::pod(options, manifest::template(options, &project.checkout)?, spec)?;
        let (watch, exec) = self.reach(&spec.id).await?;
        let created = {
            let _first = self.line.lock().await;
            admission::submit(watch, Kind::Pod, &manifest, project).await?
        };
        let uid = created["metadata"]["uid"].as_str();
        let (pod, since) =
            start::until_running(watch, &exec.pod, uid, options.start_timeout(), project).await?;

        let fence = Fence { watch, exec: &exec, spec };
        let fenced = async { if spec.is_offline { fence.raise(&created).await } else { Ok(()) } };
        let folder = Folder::at(&spec.id, FOLDER);
        let (hosted, ()) = tokio::try_join!(folder.create(exec.clone()), fenced)?;
        let ttl = options.ttl();
        let terms = Terms {
            rental: Some(Rental {
                since,
                stop_by: since + ttl.duration() - ttl.margin(),
                price: None,
            }),
            memory_limit: manifest::memory_limit(&created),
            is_fenced: spec.is_offline,
        };
        Ok(Box::new(PodMachine::new(hosted, exec, watch.clone(), pod, terms)))
    }

    async fn try_to_attach(&self, spec: &SandboxSpec) -> Result<Option<Box<dyn Machine>>> {
        let (watch, exec) = self.reach(&spec.id).await?;
        watch.reconnect().await;
        let settled = |pod: Option<&Pod>| match pod {
            Some(pod) if pod.is_running() => Some(Some(pod.clone())),
            Some(pod) if pod.doom().is_none() => None,
            _ => Some(None),
        };
        let settling = timeout(RECONNECT_TIMEOUT, watch.until(&exec.pod, None, settled)).await;
        let settling =
            settling.map_err(|_| watch.cluster.unreachable("reach a pod", "it is not running"))?;
        let Some(pod) = settling? else { return Ok(None) };
        let hosted = Folder::at(&spec.id, FOLDER).attach(exec.clone()).await?;
        // Its policy stands for as long as it does.
        let terms = Terms {
            is_fenced: spec.is_offline,
            rental: None,
            memory_limit: manifest::memory_limit(&Value::Null),
        };
        Ok(hosted.map(|it| Box::new(PodMachine::new(it, exec, watch.clone(), pod, terms)) as _))
    }

    async fn pods(&self) -> Result<Vec<Pod>> {
        self.cluster().await?.list(Kind::Pod, ID_LABEL).await
    }
}

#[async_trait]
impl Provider for Kubernetes {
    fn name(&self) -> &str {
        "kubernetes"
    }

    fn label(&self) -> String {
        let image = self.options.image.as_ref().and_then(|image| image.rsplit('/').next());
        image.map_or_else(|| self.name().to_owned(), |image| format!("{}:{image}", self.name()))
    }

    async fn capabilities(&self) -> Result<Capabilities> {
        self.options.validate()?;
        self.cluster().await?;
        Ok(Capabilities {
            files: Files::Isolated,
            terminal: true,
            offline: true,
            room: Some(USUAL_ROOM),
            ..Default::default()
        })
    }

    fn inputs(&self) -> Vec<PathBuf> {
        self.options.pod_template.iter().chain(&self.options.kubeconfig).cloned().collect()
    }

    fn environment(&self) -> Env {
        self.options.env.clone()
    }

    fn secrets(&self) -> Env {
        let token = self.cluster.get().and_then(|it| it.login.config.auth_info.token.as_ref());
        token.map(|token| ("KUBERNETES_TOKEN", token.expose_secret())).into_iter().collect()
    }

    /// The cluster as it was found, since a pod that is looked for in another would pass for gone.
    fn settings(&self) -> Value {
        let (options, cluster) = (&self.options, self.cluster.get());
        json!({
            "kind": self.name(),
            "kubeconfig": options.kubeconfig.as_ref().map(|path| path.to_string_lossy()),
            "context": cluster.map_or(&options.context, |it| &it.login.context),
            "server": cluster.map(|it| it.login.server()).or(options.server.clone()),
            "namespace": cluster.map(|it| it.namespace()).or(options.namespace.as_deref()),
            "image": options.image,
        })
    }

    async fn create(&self, spec: &SandboxSpec) -> Result<Box<dyn Machine>> {
        self.start(&self.options, spec).await
    }

    async fn create_toolchain(&self, spec: &SandboxSpec) -> Result<Box<dyn Machine>> {
        let (mut options, mut spec) = (self.options.clone(), spec.clone());
        let arch = if spec.processor == Some(Processor::Aarch64) { "arm64" } else { "amd64" };
        options.node_selector.insert("kubernetes.io/arch".into(), arch.into());
        // It runs only Cofferdam's own source, and its image has no git to test a policy with.
        (options.image, spec.is_offline) = (Some(TOOLCHAIN_IMAGE.into()), false);
        options.ttl = Some(Ttl::default());
        // The sandboxes that wait for it may be what fills the quota.
        timeout(options.start_timeout(), self.start(&options, &spec)).await.map_err(|_| {
            mistake(
                "the pod that compiles the gateway's relay did not start within `start_timeout`",
                "run `cofferdam doctor` once while the namespace has room for another pod",
            )
        })?
    }

    async fn destroy(&self, id: &RunId) -> Result<()> {
        let (watch, exec) = self.reach(id).await?;
        let cluster = &watch.cluster;
        if !cluster.delete(Kind::Pod, &exec.pod).await? {
            return Ok(());
        }
        let hasten = async {
            let _ = async { start_script(&exec, "kill -s USR1 1").await?.exit.await }.await;
            std::future::pending().await
        };
        let gone = watch.until(&exec.pod, None, |pod| pod.is_none().then_some(()));
        let gone = async {
            tokio::select! { gone = gone => gone, never = hasten => never }
        };
        timeout(DELETION_DEADLINE, gone).await.map_err(|_| {
            Error::new(
                ErrorKind::Sandbox,
                format!("the pod {} is deleted, but has not ended", exec.pod),
            )
            .with_hint(format!(
                "its node may be down; see `{} describe pod {}`",
                cluster.kubectl(),
                exec.pod
            ))
        })??;
        // If this fails, the cluster's own collector deletes it a moment later.
        let _ = cluster.delete(Kind::Policy, &exec.pod).await;
        Ok(())
    }

    async fn list(&self) -> Result<Option<Vec<RunId>>> {
        Ok(Some(self.pods().await?.iter().filter_map(Pod::id).collect()))
    }

    /// The cluster ends a pod, but keeps its record.
    async fn expired(&self) -> Result<Vec<RunId>> {
        Ok(self.pods().await?.iter().filter(|pod| pod.has_ended()).filter_map(Pod::id).collect())
    }

    async fn attach(&self, spec: &SandboxSpec) -> Result<Option<Box<dyn Machine>>> {
        // A run waits for a cluster that it has been using. A later command says at once what is wrong.
        let patience = if self.watch.get().is_some() { RECONNECT_TIMEOUT } else { Duration::ZERO };
        let began = Instant::now();
        loop {
            match self.try_to_attach(spec).await {
                Err(Error { kind: ErrorKind::Sandbox, .. }) if began.elapsed() < patience => {
                    sleep((began.elapsed() / 4).max(Duration::from_millis(250))).await;
                }
                attached => return attached,
            }
        }
    }

    fn rescue_hint(&self, spec: &SandboxSpec) -> String {
        let kubectl = self.cluster.get().map_or("kubectl".into(), |cluster| cluster.kubectl());
        let name = name_for(&spec.id);
        format!(
            "before its `ttl` ends, get the files with `{kubectl} cp {name}:{FOLDER}/workspace rescued`, then `{kubectl} delete --now pod {name}`"
        )
    }

    async fn diagnose(&self, _: &Project) -> Vec<Finding> {
        match self.cluster().await {
            Ok(cluster) => doctor::examine(cluster).await,
            Err(error) => vec![Finding::of("cluster", Err(error))],
        }
    }
}

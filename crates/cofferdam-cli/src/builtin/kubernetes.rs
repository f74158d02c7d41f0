//! The sandbox `kubernetes`.

use std::collections::BTreeMap;
use std::path::PathBuf;

use cofferdam::{Provider, Result};
use cofferdam_kubernetes::{Kubernetes, Ttl};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::config::{Parsed, Scalar, each};
use crate::{Context, List, SandboxSettings, Span};

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(super) struct KubernetesSettings {
    kubeconfig: Option<PathBuf>,
    context: Option<String>,
    server: Option<String>,
    namespace: Option<String>,
    image: Option<String>,
    memory: Option<Scalar>,
    cpus: Option<f64>,
    ttl: Option<Parsed<Ttl>>,
    start_timeout: Option<Span>,
    runtime_class: Option<String>,
    node_selector: BTreeMap<String, Scalar>,
    pull_secrets: List<String>,
    pod_template: Option<PathBuf>,
}

impl SandboxSettings for KubernetesSettings {
    const KIND: &str = "kubernetes";
    const ABOUT: &str = "A pod in your cluster";
    const IMPLIED_BY: &[&str] = &["namespace", "kubeconfig", "pod_template"];
    const UNSHARED: &[&str] = &["context"];

    fn starter() -> Result<String> {
        Ok(concat!(include_str!("kubernetes_starter.toml"), include_str!("egress_starter.toml"))
            .into())
    }

    fn build(self, context: &Context) -> Result<impl Provider> {
        let kubeconfig = self.kubeconfig.map(|path| context.path(path));
        let mut it = each(Kubernetes::new(), kubeconfig, Kubernetes::kubeconfig);
        it = each(it, self.context, Kubernetes::context);
        it = each(it, self.server, Kubernetes::server);
        it = each(it, self.namespace, Kubernetes::namespace);
        it = each(it, self.image, Kubernetes::image);
        it = each(it, self.memory, |it, size| it.memory(size.0));
        it = each(it, self.cpus, Kubernetes::cpus);
        it = each(it, self.ttl.map(|ttl| ttl.0), Kubernetes::ttl);
        it = each(it, self.start_timeout.map(Into::into), Kubernetes::start_timeout);
        it = each(it, self.runtime_class, Kubernetes::runtime_class);
        it = each(it, self.node_selector, |it, (label, value)| it.node_selector(label, value.0));
        it = each(it, self.pull_secrets.0, Kubernetes::pull_secret);
        it = each(it, self.pod_template, Kubernetes::pod_template);
        Ok(each(it, context.env().iter(), |it, (name, value)| it.env(name, value)))
    }
}

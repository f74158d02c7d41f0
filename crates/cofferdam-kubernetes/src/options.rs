//! What the user can set.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use cofferdam_core::{Env, Error, ErrorKind, Result, Ttl, parse_memory, setters};

use crate::Kubernetes;

/// Past the default `time_limit`, with time left to recover a run that was killed overnight.
const DEFAULT_TTL: Duration = Duration::from_secs(24 * 3600);
const DEFAULT_START_TIMEOUT: Duration = Duration::from_secs(10 * 60);

#[derive(Debug, Clone, Default)]
pub(crate) struct Options {
    pub(crate) kubeconfig: Option<PathBuf>,
    pub(crate) context: Option<String>,
    pub(crate) server: Option<String>,
    pub(crate) namespace: Option<String>,
    pub(crate) image: Option<String>,
    pub(crate) memory: Option<String>,
    pub(crate) cpus: Option<f64>,
    pub(crate) ttl: Option<Ttl>,
    start_timeout: Option<Duration>,
    pub(crate) runtime_class: Option<String>,
    pub(crate) node_selector: BTreeMap<String, String>,
    pub(crate) pull_secrets: Vec<String>,
    pub(crate) pod_template: Option<PathBuf>,
    pub(crate) env: Env,
}

impl Kubernetes {
    setters! { this;
        /// Reads this kubeconfig. By default it is the one that `kubectl` would read or, where there
        /// is none, the service account of the pod that this runs in.
        fn kubeconfig(path: impl Into<PathBuf>) {
            this.options.kubeconfig = Some(in_full(path.into()));
        }
        /// Uses this context of the kubeconfig, in place of the current one.
        fn context(name: impl Into<String>) {
            this.options.context = Some(name.into());
        }
        /// Refuses any cluster but the one at this URL.
        fn server(url: impl Into<String>) {
            this.options.server = Some(url.into());
        }
        /// Makes pods in this namespace, in place of the context's.
        fn namespace(name: impl Into<String>) {
            this.options.namespace = Some(name.into());
        }
        /// Runs this image, which needs `sh`, `git`, `tar` and the agent.
        fn image(image: impl Into<String>) {
            this.options.image = Some(image.into());
        }
        /// Sets the memory limit, such as `"512m"`, or in bytes. The default is `"4g"`.
        fn memory(size: impl ToString) {
            this.options.memory = Some(size.to_string());
        }
        /// Limits the processor time, in CPUs. By default there is no limit.
        fn cpus(count: f64) {
            this.options.cpus = Some(count);
        }
        /// Sets when the cluster ends a pod, counted from its start on a node. The default is a day.
        fn ttl(ttl: Ttl) {
            this.options.ttl = Some(ttl);
        }
        /// Sets how long a pod may take to start. Waiting for quota, or for the room that other
        /// sandboxes hold, does not count. The default is ten minutes.
        fn start_timeout(limit: Duration) {
            this.options.start_timeout = Some(limit);
        }
        /// Runs pods with this RuntimeClass, such as one for gVisor or Kata.
        fn runtime_class(name: impl Into<String>) {
            this.options.runtime_class = Some(name.into());
        }
        /// Keeps pods to the nodes that have this label.
        fn node_selector(label: impl Into<String>, value: impl Into<String>) {
            this.options.node_selector.insert(label.into(), value.into());
        }
        /// Adds a Secret that the image is pulled with.
        fn pull_secret(name: impl Into<String>) {
            this.options.pull_secrets.push(name.into());
        }
        /// Starts each pod from the manifest in this YAML or JSON file. A relative path starts at the checkout.
        fn pod_template(path: impl Into<PathBuf>) {
            this.options.pod_template = Some(path.into());
        }
        /// Sets a variable for every hook, agent and command. The pod's spec never holds it.
        fn env(name: impl Into<String>, value: impl Into<String>) {
            this.options.env.set(name, value);
        }
    }
}

impl Options {
    pub(crate) fn validate(&self) -> Result<()> {
        self.memory_bytes()?;
        if self.cpus.is_some_and(|cpus| !(0.001..=1e6).contains(&cpus)) {
            return Err(mistake("`cpus` is not a number of CPUs", "give one such as 0.5 or 2"));
        }
        if self.start_timeout == Some(Duration::ZERO) {
            return Err(mistake("`start_timeout` is zero", "give it a length, or leave it out"));
        }
        Ok(())
    }

    pub(crate) fn memory_bytes(&self) -> Result<Option<u64>> {
        self.memory.as_deref().map(|text| parse_memory("kubernetes", text)).transpose()
    }

    pub(crate) fn ttl(&self) -> Ttl {
        self.ttl.unwrap_or_else(|| DEFAULT_TTL.try_into().expect("a day is within bounds"))
    }

    pub(crate) fn start_timeout(&self) -> Duration {
        self.start_timeout.unwrap_or(DEFAULT_START_TIMEOUT)
    }
}

/// So that it holds in a later process, and in a command that a hint gives.
fn in_full(path: PathBuf) -> PathBuf {
    match (path.strip_prefix("~"), std::env::home_dir()) {
        (Ok(rest), Some(home)) => home.join(rest),
        _ => std::path::absolute(&path).unwrap_or(path),
    }
}

/// Something that the user has to set right, here or in the cluster.
pub(crate) fn mistake(problem: impl std::fmt::Display, hint: impl Into<String>) -> Error {
    Error::new(ErrorKind::Config, format!("kubernetes: {problem}")).with_hint(hint)
}

#[cfg(test)]
mod tests {
    use cofferdam_core::Provider;

    use super::*;

    #[test]
    fn a_relative_kubeconfig_is_recorded_and_protected_where_it_is_read() {
        let provider = Kubernetes::new().kubeconfig("cluster.yaml");
        let read = std::env::current_dir().unwrap().join("cluster.yaml");
        assert_eq!(provider.settings()["kubeconfig"].as_str(), read.to_str());
        assert_eq!(provider.inputs(), [read]);
    }
}

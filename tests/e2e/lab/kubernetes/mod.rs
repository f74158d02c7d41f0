//! What only a cluster does. Every run here has just the documented Role, under `restricted`.

mod endings;
mod network;
mod pods;
mod scheduling;

use std::process::Command;

use serde_json::{Value, json};

use crate::support::{Project, Sandbox, cluster, output_of, unique};

/// A project with a namespace of its own. The lab's firewall goes by the start of its name.
fn in_new_namespace(start: &str) -> Project {
    let mut project = Project::new(Sandbox::Kubernetes);
    project.namespace = format!("{start}-{}", unique());
    output_of(Command::new(cluster::file("new-namespace")).arg(&project.namespace));
    crate::support::wait_until("it has its account", || {
        !cluster::list(&project.namespace, "serviceaccounts").is_empty()
    });
    project.with_pod_options("");
    project
}

impl Project {
    /// Replaces the usual settings of the same names.
    fn with_pod_options(&self, options: &str) -> &Self {
        let usual = format!("{}\nnamespace = '{}'", self.sandbox.settings(), self.namespace);
        let is_kept = |line: &&str| !options.contains(line.split_inclusive('=').next().unwrap());
        self.configure_sandbox(
            "",
            &usual.lines().filter(is_kept).chain([options]).collect::<Vec<_>>().join("\n"),
        )
    }

    /// As the administrator.
    #[track_caller]
    fn kubectl(&self, words: &str) -> String {
        output_of(cluster::kubectl(&self.namespace).args(words.split(' ')))
    }

    #[track_caller]
    fn apply(&self, manifests: &str) {
        self.write("../manifests.yaml", manifests);
        self.kubectl(&format!(
            "create --validate=false -f {}",
            self.outside("manifests.yaml").display()
        ));
    }

    fn set_quota(&self, limits: Value) {
        let quota = json!({"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "team"}, "spec": {"hard": limits}});
        self.apply(&quota.to_string());
    }

    fn policies(&self) -> Vec<Value> {
        cluster::list(&self.namespace, "networkpolicies")
    }

    /// What the developer has asked of the API server in this project's namespace.
    fn requests(&self) -> Vec<Value> {
        let log = std::fs::read_to_string(cluster::file("audit.log")).unwrap();
        let ours = log.lines().filter(|line| line.contains(&format!("/{}/", self.namespace)));
        ours.flat_map(serde_json::from_str).collect()
    }
}

//! Takes a pod off the network, and makes sure that it worked.
//!
//! A cluster accepts a NetworkPolicy whether or not anything enforces it. So the pod must first
//! reach something that it cannot reach under the policy.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use cofferdam_core::{Error, ErrorKind, Result, SandboxSpec};
use k8s_openapi::api::networking::v1::NetworkPolicy;
use kube::core::{Selector, SelectorExt};
use serde_json::{Value, json};
use tokio::time::sleep;

use crate::admission;
use crate::cluster::Kind;
use crate::exec::Exec;
use crate::pod::ID_LABEL;
use crate::probe::{self, Tally};
use crate::watch::Watch;

/// How long a network plug-in gets to act on a new policy.
const SETTLING_TIME: Duration = Duration::from_secs(10);
/// Within a cluster, a connection takes milliseconds.
const SILENCE: Duration = Duration::from_millis(500);

pub(crate) struct Fence<'a> {
    pub(crate) watch: &'a Watch,
    pub(crate) exec: &'a Exec,
    pub(crate) spec: &'a SandboxSpec,
}

impl Fence<'_> {
    /// `pod` is as the cluster has it, with any labels that were added there.
    pub(crate) async fn raise(&self, pod: &Value) -> Result<()> {
        let is_fenced_already = self.has_other_fence(pod).await?;
        let mut before = probe::run(self.exec, SILENCE).await?;
        if before.reached.is_empty() && !is_fenced_already {
            before = probe::run(self.exec, SETTLING_TIME).await?;
            if before.reached.is_empty() {
                return Err(unenforced(
                    "a pod reaches nothing even with no NetworkPolicy, so none can be tested",
                ));
            }
        }
        let (policy, project) = (self.policy(pod), &self.spec.project);
        admission::submit(self.watch, Kind::Policy, &policy, project).await?;

        let (began, mut was_silent) = (Instant::now(), false);
        loop {
            let after = probe::run(self.exec, SILENCE).await?;
            let reached = Vec::from_iter(after.reached.iter().map(String::as_str)).join(" and ");
            match is_enforced(&before, &after) {
                // One silence may be a lost packet.
                true if !after.is_complete() && !was_silent => was_silent = true,
                true if reached.is_empty() => return Ok(()),
                true => {
                    project.report(&format!(
                        "the pod still reaches {reached}, as it may if that is on its own node"
                    ));
                    return Ok(());
                }
                false if began.elapsed() > SETTLING_TIME => {
                    return Err(unenforced(&format!(
                        "this cluster does not enforce NetworkPolicy: under one that allows nothing, a pod still reaches {reached}"
                    )));
                }
                false => {
                    was_silent = false;
                    sleep(began.elapsed() / 2).await;
                }
            }
        }
    }

    /// The pod owns it, so the cluster deletes it with the pod, and no sooner.
    fn policy(&self, pod: &Value) -> Value {
        let (name, labels) = (&self.exec.pod, json!({ID_LABEL: self.spec.id}));
        let owner =
            json!({"apiVersion": "v1", "kind": "Pod", "name": name, "uid": pod["metadata"]["uid"]});
        json!({
            "apiVersion": "networking.k8s.io/v1",
            "kind": "NetworkPolicy",
            "metadata": {"name": name, "labels": labels, "ownerReferences": [owner]},
            "spec": {"podSelector": {"matchLabels": labels}, "policyTypes": ["Ingress", "Egress"]},
        })
    }

    /// Policies add up, so another that lets the pod out would undo ours.
    async fn has_other_fence(&self, pod: &Value) -> Result<bool> {
        let labels: BTreeMap<String, String> =
            serde_json::from_value(pod["metadata"]["labels"].clone()).unwrap_or_default();
        let others: Vec<NetworkPolicy> =
            self.watch.cluster.list(Kind::Policy, &format!("!{ID_LABEL}")).await?;
        let mut has_one = false;
        for NetworkPolicy { metadata, spec } in others {
            let spec = spec.unwrap_or_default();
            let selector = Selector::try_from(spec.pod_selector.unwrap_or_default());
            let applies = selector.ok().is_none_or(|selector| selector.matches(&labels))
                && spec.policy_types.iter().flatten().any(|direction| direction == "Egress");
            if applies && spec.egress.is_some_and(|rules| !rules.is_empty()) {
                let name = metadata.name.unwrap_or_default();
                return Err(unenforced(&format!("the NetworkPolicy {name} lets sandboxes out")).with_hint(format!(
                    "have it leave out pods with the label {ID_LABEL}, or set egress = \"allow-all\" to rely on it"
                )));
            }
            has_one |= applies;
        }
        Ok(has_one)
    }
}

/// Kubernetes lets a plug-in leave a pod's own node open, and the API server may be on it. Then the
/// name server must be the witness. That one is never excused, since it would lead anywhere.
fn is_enforced(before: &Tally, after: &Tally) -> bool {
    after.reached.is_empty()
        || (before.has_reached_a_name_server() && !after.has_reached_a_name_server())
}

fn unenforced(why: &str) -> Error {
    Error::new(ErrorKind::Network, format!("`egress` cannot be enforced: {why}")).with_hint(
        "install a network plug-in that enforces NetworkPolicy, or set egress = \"allow-all\" to run unfiltered",
    )
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::probe::tests::having_reached;

    #[test]
    fn the_api_server_may_stay_in_reach_only_if_the_name_server_was_cut_off() {
        let (api, other_api, names) = ("10.96.0.1:443", "api.test:6443", "10.96.0.10:53");
        let judge = |before: &[&str], after: &[&str]| {
            is_enforced(&having_reached(before), &having_reached(after))
        };
        assert!(judge(&[api], &[]) && judge(&[api, names], &[api]));
        assert!(!judge(&[api, names], &[names]) && !judge(&[api, other_api], &[api]));
    }
}

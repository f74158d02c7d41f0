//! What `cofferdam doctor` checks before it tries a pod.

use cofferdam_core::{Finding, Health, Result};
use futures_util::future::try_join_all;
use kube::api::{GetParams, PostParams};
use kube::core::Request;
use serde_json::{Value, json};

use crate::cluster::Cluster;
use crate::options::mistake;

const POLICIES: &str = "networkpolicies";
/// The Role in docs/kubernetes.md: a group, a resource, a subresource and the verbs.
const NEEDS: [(&str, &str, &str, &[&str]); 3] = [
    ("", "pods", "", &["create", "get", "list", "watch", "delete"]),
    ("", "pods", "exec", &["create", "get"]),
    ("networking.k8s.io", POLICIES, "", &["create", "list", "delete"]),
];

pub(crate) async fn examine(cluster: &Cluster) -> Vec<Finding> {
    let reached = Finding::of("cluster", describe(cluster).await);
    if reached.status == Health::Failed {
        return vec![reached];
    }
    let permissions = match missing_permissions(cluster).await {
        Ok(missing) if missing.is_empty() => {
            Finding::new("permissions", Health::Ok, "all that a run needs")
        }
        Ok(missing) => {
            // Under `allow-all` no policy is made.
            let can_run = missing.iter().all(|permission| permission.ends_with(POLICIES));
            let error = mistake(
                format!("you may not {}", missing.join(", ")),
                "bind the Role in docs/kubernetes.md",
            );
            Finding::from_error(
                "permissions",
                if can_run { Health::Warning } else { Health::Failed },
                error,
            )
        }
        Err(error) => Finding::from_error("permissions", Health::Warning, error),
    };
    vec![reached, permissions]
}

async fn describe(cluster: &Cluster) -> Result<String> {
    let request = Request::new("").get("version", &GetParams::default());
    let answer: Value = cluster.send("ask for the version", request).await?.unwrap_or_default();
    let version = answer["gitVersion"].as_str().unwrap_or("of an unknown version");
    Ok(format!(
        "Kubernetes {version} at {}, namespace {}",
        cluster.login.server(),
        cluster.namespace()
    ))
}

async fn missing_permissions(cluster: &Cluster) -> Result<Vec<String>> {
    let needs = NEEDS.iter().flat_map(|&(group, resource, part, verbs)| {
        verbs.iter().map(move |verb| async move {
            let attributes = json!({
                "namespace": cluster.namespace(), "verb": verb,
                "group": group, "resource": resource, "subresource": part,
            });
            let name = format!("{verb} {resource}/{part}").trim_end_matches('/').to_owned();
            Ok((!is_allowed(cluster, attributes).await?).then_some(name))
        })
    });
    try_join_all(needs).await.map(|missing| missing.into_iter().flatten().collect())
}

async fn is_allowed(cluster: &Cluster, attributes: Value) -> Result<bool> {
    let review = json!({"spec": {"resourceAttributes": attributes}});
    let request = Request::new("/apis/authorization.k8s.io/v1/selfsubjectaccessreviews")
        .create(&PostParams::default(), review.to_string().into());
    let review: Value =
        cluster.send("ask for your permissions", request).await?.unwrap_or_default();
    Ok(review["status"]["allowed"] == true)
}

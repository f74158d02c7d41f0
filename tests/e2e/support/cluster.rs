//! The lab's cluster, as its administrator sees it.

use std::path::PathBuf;
use std::process::Command;

use serde_json::Value;

use super::output_of;

pub fn file(name: &str) -> PathBuf {
    super::lab().expect("the cluster is the lab's").join("cluster").join(name)
}

/// A kubeconfig whose user has only the documented Role.
pub fn developer() -> PathBuf {
    file("developer.conf")
}

pub fn kubectl(namespace: &str) -> Command {
    let mut kubectl = Command::new("kubectl");
    kubectl.arg("--kubeconfig").arg(file("admin.conf")).args(["--namespace", namespace]);
    kubectl
}

/// Every test asks, and curl starts ten times sooner than kubectl.
pub fn list(namespace: &str, plural: &str) -> Vec<Value> {
    let group = if plural == "networkpolicies" { "apis/networking.k8s.io" } else { "api" };
    let mut curl = Command::new("curl");
    curl.args(["--fail", "--oauth2-bearer", "token-of-the-admin", "--cacert"]).arg(file("ca.crt"));
    let listed = output_of(
        curl.arg(format!("https://{API_SERVER}/{group}/v1/namespaces/{namespace}/{plural}")),
    );
    serde_json::from_value(serde_json::from_str::<Value>(&listed).unwrap()["items"].take()).unwrap()
}

pub const API_SERVER: &str = "10.215.0.1:443";

/// Copies an image from Docker to the node.
pub fn load(image: &str) {
    output_of(Command::new(file("load")).arg(image));
}

//! A real cluster of one node, on a containerd of its own.
//!
//! `cluster/admin.conf` may do anything. `cluster/developer.conf` has only the documented Role, in
//! `agents` and in each namespace that `cluster/new-namespace` makes.

mod firewall;
mod settings;

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;

use super::service::{Service, listens};
use super::{BASE_IMAGE, Who};
use crate::process::{Run, command};

const NODE_ADDRESS: &str = "10.213.0.1";
/// The API server listens on its service's own address, so the cluster needs no kube-proxy.
const SERVICE_ADDRESS: &str = "10.215.0.1";
const PAUSE_IMAGE: &str = "cofferdam-test-pause";

pub(crate) struct Cluster {
    lab: PathBuf,
    /// In the order in which they are stopped.
    _services: Vec<Service>,
}

fn folder(lab: &Path) -> PathBuf {
    lab.join("cluster")
}

fn tool(lab: &Path, program: &str, words: &str) -> Command {
    let mut tool = Who::Root.command(lab, program);
    tool.current_dir(folder(lab)).env("KUBECONFIG", folder(lab).join("admin.conf"));
    tool.args(words.split_whitespace());
    tool
}

impl Cluster {
    pub(crate) fn start(lab: &Path) -> Result<Self> {
        let here = folder(lab);
        settings::write(lab, &here)?;
        tool(lab, "sh", "-e prepare.sh").args([NODE_ADDRESS, SERVICE_ADDRESS]).read()?;
        let is_ok = |words: &str| tool(lab, "kubectl", words).succeeds();
        let start = |name: &str, words: &str, is_ready: &dyn Fn() -> bool| {
            Service::start(lab, name, &mut tool(lab, name, words), is_ready)
        };
        let has_socket = || here.join("containerd.sock").exists();
        let mut services = vec![
            start("containerd", "--config containerd.toml", &has_socket)?,
            start("etcd", "--data-dir etcd --unsafe-no-fsync", &|| listens("127.0.0.1:2379"))?,
        ];
        let api_server = format!(
            "--etcd-servers http://127.0.0.1:2379 --bind-address {SERVICE_ADDRESS} --secure-port 443 \
             --advertise-address {NODE_ADDRESS} --service-cluster-ip-range {SERVICE_ADDRESS}/24 \
             --tls-cert-file server.crt --tls-private-key-file server.key --token-auth-file tokens.csv \
             --authorization-mode RBAC --kubelet-preferred-address-types InternalIP \
             --service-account-key-file server.crt --service-account-signing-key-file server.key \
             --service-account-issuer https://lab --audit-policy-file audit.json --audit-log-path audit.log"
        );
        let server = start("kube-apiserver", &api_server, &|| true)?;
        for image in [PAUSE_IMAGE, BASE_IMAGE] {
            tool(lab, "./load", image).read()?;
        }
        services.push(server.when("kube-apiserver", lab, || is_ok("get --raw /readyz"))?);

        let as_admin = "--kubeconfig admin.conf --leader-elect=false --secure-port 0";
        let controllers = format!(
            "{as_admin} --service-account-private-key-file server.key --root-ca-file ca.crt --controllers \
             garbagecollector,job,namespace,persistentvolume-binder,resourcequota,root-ca-cert-publisher,serviceaccount"
        );
        services.push(start("kube-scheduler", as_admin, &|| true)?);
        services.push(start("kube-controller-manager", &controllers, &|| true)?);
        let mut kubelet = tool(lab, "unshare", "--mount --propagation unchanged sh -e kubelet.sh");
        let is_ready = || is_ok("wait --for condition=Ready node/lab --timeout 5s");
        services.push(Service::start(lab, "kubelet", kubelet.arg(NODE_ADDRESS), is_ready)?);
        // The controller that would lift this is left out, with all that no test needs.
        is_ok("taint node lab node.kubernetes.io/not-ready-");
        tool(lab, "chmod", "a+r audit.log").run()?;
        tool(lab, "./new-namespace", "agents").read()?;
        services.extend(firewall::start(lab)?);
        services.reverse();
        Ok(Self { lab: lab.to_owned(), _services: services })
    }
}

impl Drop for Cluster {
    /// A pod's cgroups would outlive the lab.
    fn drop(&mut self) {
        let pods = "delete pods --all --all-namespaces --grace-period 1 --timeout 30s";
        tool(&self.lab, "kubectl", pods).succeeds();
    }
}

/// Puts `kubectl` and the servers on the lab's PATH.
pub(super) fn install(lab: &Path, tools: &Path) -> Result<()> {
    for program in [
        "etcd",
        "kubectl",
        "kubelet",
        "kube-apiserver",
        "kube-scheduler",
        "kube-controller-manager",
    ] {
        command!("ln", "-s", tools.join("bin").join(program), lab.join("path")).run()?;
    }
    Ok(std::os::unix::fs::symlink(tools.join("lib/cni"), lab.join("cni"))?)
}

//! The files that the cluster's servers and its tests read.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use anyhow::{Context, Result};
use serde_json::json;

use super::{NODE_ADDRESS, PAUSE_IMAGE, SERVICE_ADDRESS};
use crate::cargo::workspace;
use crate::lab::USER_ID;

pub(super) fn write(lab: &Path, here: &Path) -> Result<()> {
    fs::create_dir_all(here.join("networks"))?;
    let (at, cni) = (here.display(), lab.join("cni"));
    // Root may lack CAP_SYS_RESOURCE, and then nothing can lower its OOM score.
    let containerd = format!(
        r#"version = 2
        root = "{at}/containerd"
        state = "/run/cluster"
        grpc = {{ address = "{at}/containerd.sock", gid = {USER_ID} }}
        [plugins."io.containerd.grpc.v1.cri"]
        sandbox_image = "docker.io/library/{PAUSE_IMAGE}:latest"
        restrict_oom_score_adj = true
        disable_hugetlb_controller = true
        disable_apparmor = true
        netns_mounts_under_state_dir = true
        cni = {{ bin_dir = {cni:?}, conf_dir = "{at}/networks" }}"#
    );
    let addresses =
        json!({"type": "host-local", "subnet": "10.214.0.0/24", "dataDir": here.join("addresses")});
    let bridge =
        json!({"type": "bridge", "bridge": "pods0", "isDefaultGateway": true, "ipam": addresses});
    let kubelet = json!({
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "kind": "KubeletConfiguration",
        "containerRuntimeEndpoint": format!("unix://{at}/containerd.sock"),
        "authentication": {"anonymous": {"enabled": true}, "webhook": {"enabled": false}},
        "authorization": {"mode": "AlwaysAllow"},
        "address": NODE_ADDRESS,
        "clusterDNS": [NODE_ADDRESS],
        "resolvConf": "",
        "cgroupsPerQOS": false,
        "enforceNodeAllocatable": [],
        "failSwapOn": false,
        "oomScoreAdj": 0,
        "podLogsDir": here.join("logs"),
        "imageGCHighThresholdPercent": 100,
        "evictionHard": {"nodefs.available": "0%", "imagefs.available": "0%"},
    });
    let audit = json!({
        "apiVersion": "audit.k8s.io/v1",
        "kind": "Policy",
        "omitStages": ["ResponseStarted", "ResponseComplete"],
        "rules": [{"level": "Metadata", "users": ["developer"]}],
    });
    let login = |user: &str| {
        let cluster = json!({"server": format!("https://{SERVICE_ADDRESS}"), "certificate-authority": here.join("ca.crt")});
        let config = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "lab",
            "clusters": [{"name": "lab", "cluster": cluster}],
            "users": [{"name": user, "user": {"token": format!("token-of-the-{user}")}}],
            "contexts": [{"name": "lab", "context": {"cluster": "lab", "user": user, "namespace": "agents"}}],
        });
        config.to_string()
    };
    let tokens = "token-of-the-admin,admin,1,system:masters\ntoken-of-the-developer,developer,2\n";
    for (name, content) in [
        ("containerd.toml", &*containerd),
        (
            "networks/lab.conflist",
            &json!({"cniVersion": "0.4.0", "name": "lab", "plugins": [bridge]}).to_string(),
        ),
        ("kubelet.json", &kubelet.to_string()),
        ("audit.json", &audit.to_string()),
        ("admin.conf", &login("admin")),
        ("developer.conf", &login("developer")),
        ("tokens.csv", tokens),
        ("role.yaml", &documented_role()?),
        ("prepare.sh", include_str!("prepare.sh")),
        ("kubelet.sh", include_str!("kubelet.sh")),
        ("load", include_str!("load.sh")),
        ("new-namespace", include_str!("new_namespace.sh")),
    ] {
        fs::write(here.join(name), content)?;
        fs::set_permissions(here.join(name), fs::Permissions::from_mode(0o755))?;
    }
    Ok(())
}

fn documented_role() -> Result<String> {
    let page = fs::read_to_string(workspace().join("docs/kubernetes.md"))?;
    let mut blocks = page.split("```").filter_map(|part| part.strip_prefix("yaml\n"));
    let role = blocks.find(|block| block.contains("\nkind: Role\n"));
    Ok(role.context("docs/kubernetes.md has no Role")?.to_owned())
}

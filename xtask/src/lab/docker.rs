//! The lab's Docker daemon. It listens on the usual socket of the lab's own `/run`, and on a port,
//! through which it passes for an engine on another machine.

use std::fs;
use std::path::Path;

use anyhow::Result;

use super::service::Service;
use super::{BASE_IMAGE, BRIDGE_ADDRESS, USER_ID, Who};
use crate::process::Run;

pub(super) fn start(lab: &Path) -> Result<Service> {
    let settings = serde_json::json!({
        "data-root": lab.join("docker"),
        "hosts": ["unix:///run/docker.sock", "tcp://127.0.0.1:2375"],
        "tls": false,
        "group": USER_ID.to_string(),
        "bip": format!("{BRIDGE_ADDRESS}/24"),
        "shutdown-timeout": 1,
    });
    fs::write(lab.join("dockerd.json"), settings.to_string())?;
    let docker = || Who::Root.command(lab, "docker");
    let mut dockerd = Who::Root.command(lab, "dockerd");
    let service = Service::start(
        lab,
        "dockerd",
        dockerd.arg("--config-file").arg(lab.join("dockerd.json")),
        || docker().arg("version").succeeds(),
    )?;
    docker().arg("import").arg(lab.join("rootfs.tar")).arg(BASE_IMAGE).read()?;
    Ok(service)
}

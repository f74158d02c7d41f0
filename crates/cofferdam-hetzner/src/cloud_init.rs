//! The server's `user_data`. Root on the server can read it, so it holds nothing but that server's own key.

use std::fs;

use cofferdam_core::runner::quote;
use cofferdam_core::{Error, ErrorKind, IoContext, Result};
use cofferdam_ssh::{KeyPair, Order};
use serde_json::json;

use crate::Cloud;
use crate::cloud::unix_seconds;

const MAX_USER_DATA_BYTES: usize = 32 * 1024;
const SET_UP_FILE: &str = "/var/lib/cofferdam/set-up.sh";
/// So that the agent ends within a minute or two of the host going silent.
const SSHD_SETTINGS: &str = "ClientAliveInterval 20\nClientAliveCountMax 4\n";
/// From Debian 13 on, the client is a package of its own.
const DOCKER: [(&str, &str); 2] = [("dockerd", "docker.io"), ("docker", "docker-cli")];

/// Runs on the server until cloud-init has finished, and prints the set-up's progress.
pub(crate) const WAIT_SCRIPT: &str = include_str!("wait.sh");

pub(crate) fn user_data(cloud: &Cloud, order: &Order, host_key: &KeyPair) -> Result<String> {
    let private_file = host_key.private_file();
    let private = fs::read_to_string(private_file).doing("read", private_file)?;
    let mut set_up = order.install_script(if cloud.docker { &DOCKER } else { &[] });
    if let Some(url) = cloud.repo.as_deref().map(quote) {
        let clone = format!(
            "echo cloning {url}; GIT_TERMINAL_PROMPT=0 git clone --quiet -- {url} /root/repo"
        );
        set_up = format!("(\n{set_up}) || exit\n{clone}\n");
    }
    let deadline = unix_seconds(order.deadline);
    let power_off = format!("#!/bin/sh\ndeadline={deadline}\n{}", include_str!("power_off.sh"));
    let run = format!(
        "cd /var/lib/cofferdam; HOME=/root sh {SET_UP_FILE} >set-up.log 2>&1; echo $? >status.new; mv status.new status"
    );
    // JSON is YAML, and leaves no doubt about quoting.
    let configuration = json!({
        "ssh_keys": {"ed25519_private": private, "ed25519_public": host_key.public()?},
        "ssh_genkeytypes": ["ed25519"],
        "ssh_pwauth": false,
        "write_files": [
            {"path": "/etc/ssh/sshd_config.d/10-cofferdam.conf", "content": SSHD_SETTINGS},
            {"path": "/var/lib/cloud/scripts/per-boot/cofferdam-power-off", "content": power_off, "permissions": "0755"},
            {"path": SET_UP_FILE, "content": set_up},
        ],
        "runcmd": [["sh", "-c", run]],
    });
    let user_data = format!("#cloud-config\n{configuration:#}\n");
    if user_data.len() > MAX_USER_DATA_BYTES {
        let message = "hetzner: the server's set-up is longer than the 32 KiB that the API takes";
        return Err(
            Error::new(ErrorKind::Config, message).with_hint("check that `repo` is only a URL")
        );
    }
    Ok(user_data)
}

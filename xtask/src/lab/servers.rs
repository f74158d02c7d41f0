//! The lab's other servers: sshd, an image registry that wants a login, and a mirror of npm packages.

use std::fs;
use std::path::Path;

use anyhow::Result;

use super::service::{Service, listens};
use super::{BRIDGE_ADDRESS, Who};
use crate::process::Run;

/// The user `lab`, whose password is `lab-password`.
const REGISTRY_LOGIN: &str = "lab:$2b$04$TLkU4fdBD4YWL.yL.i8yju91hn3EuU/iBn6zj0qjVM8HjVGPc6tla\n";

/// Each user can log in as themselves, on port 2222, with `id_lab` in their home. On port 2223
/// they can forward no ports.
pub(super) fn sshd(lab: &Path) -> Result<Service> {
    let new_key = |who: Who, file: &Path| {
        who.command(lab, "ssh-keygen").args(["-q", "-t", "ed25519", "-N", "", "-f"]).arg(file).run()
    };
    let host_key = lab.join("host_key");
    new_key(Who::Root, &host_key)?;
    for who in [Who::Root, Who::User] {
        new_key(who, &who.home(lab).join("id_lab"))?;
    }
    fs::write(
        lab.join("known_hosts"),
        format!(
            "[127.0.0.1]:2222,[127.0.0.1]:2223 {}",
            fs::read_to_string(lab.join("host_key.pub"))?
        ),
    )?;
    super::who::overlay(
        lab,
        "/etc/ssh/ssh_config",
        &format!(
            "GlobalKnownHostsFile {0}/known_hosts\nIdentityFile {0}/home-%i/id_lab\n",
            lab.display()
        ),
    )?;
    let settings = format!(
        "ListenAddress 127.0.0.1:2222\nHostKey {}\nAuthorizedKeysFile id_lab.pub\nStrictModes no\nPasswordAuthentication no\nUsePAM no\nMaxStartups 100\nSubsystem sftp internal-sftp\n\
         ListenAddress 127.0.0.1:2223\nMatch LocalPort 2223\nAllowTcpForwarding no\n",
        host_key.display()
    );
    fs::write(lab.join("sshd_config"), settings)?;
    fs::create_dir_all("/run/sshd")?;
    let mut sshd = Who::Root.command(lab, "/usr/sbin/sshd");
    Service::start(lab, "sshd", sshd.args(["-D", "-e", "-f"]).arg(lab.join("sshd_config")), || {
        listens("127.0.0.1:2222")
    })
}

pub(super) fn image_registry(lab: &Path) -> Result<Service> {
    fs::write(lab.join("htpasswd"), REGISTRY_LOGIN)?;
    let settings = serde_json::json!({
        "version": "0.1",
        "http": {"addr": "127.0.0.1:5000"},
        "storage": {"filesystem": {"rootdirectory": lab.join("registry")}},
        "auth": {"htpasswd": {"realm": "lab", "path": lab.join("htpasswd")}},
    });
    fs::write(lab.join("registry.yml"), settings.to_string())?;
    let mut registry = Who::Root.command(lab, "docker-registry");
    Service::start(lab, "registry", registry.arg("serve").arg(lab.join("registry.yml")), || {
        listens("127.0.0.1:5000")
    })
}

pub(super) fn npm_mirror(lab: &Path) -> Result<Service> {
    let mut server = Who::User.command(lab, "/usr/bin/python3");
    server
        .args(["-m", "http.server", "--bind", BRIDGE_ADDRESS, "--directory"])
        .arg(lab.join("npm-mirror"))
        .arg("4873");
    Service::start(lab, "npm-mirror", &mut server, || listens(&format!("{BRIDGE_ADDRESS}:4873")))
}

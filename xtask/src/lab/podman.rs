//! The lab's Podman services: a rootful one for root, and a rootless one for the ordinary user.

use std::fs;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::service::Service;
use super::who::overlay;
use super::{BASE_IMAGE, Who};
use crate::process::{Run, command};

/// Names an installation of another Podman to test, such as a conda environment.
const OTHER_PODMAN: &str = "COFFERDAM_LAB_PODMAN";

/// Podman's own are higher than some machines let even root set.
const ULIMITS: &str = "['nofile=4096:4096', 'nproc=8192:8192']";

/// What rootless containers need of a machine, inside the lab only.
pub(super) fn prepare_machine(lab: &Path) -> Result<()> {
    for file in ["/etc/subuid", "/etc/subgid"] {
        overlay(lab, file, "cofferdam-lab:200000:65536\n")?;
    }
    // Podman keeps its locks and a cache in these, wherever its storage is.
    for folder in ["/dev/shm", "/var/lib/containers"] {
        fs::create_dir_all(folder)?;
        command!("mount", "-t", "tmpfs", "tmpfs", folder).run()?;
    }
    command!("mknod", "--mode=666", "/dev/shm/tun", "c", "10", "200").run()?;
    command!("mount", "--bind", "/dev/shm/tun", "/dev/net/tun").run()?;
    if let Some(prefix) = std::env::var_os(OTHER_PODMAN).map(PathBuf::from) {
        std::os::unix::fs::symlink(prefix.join("bin/podman"), lab.join("path/podman"))?;
    }
    command!("mount", "--make-rshared", "/").run()
}

pub(super) fn start(lab: &Path, who: Who) -> Result<Service> {
    let (home, runtime) = (who.home(lab), who.runtime_folder());
    let helpers = std::env::var(OTHER_PODMAN).map_or_else(
        |_| String::new(),
        |prefix| format!("conmon_path = ['{prefix}/bin/conmon']\nhelper_binaries_dir = ['{prefix}/libexec/podman', '{prefix}/lib/podman', '{prefix}/bin', '/usr/lib/podman', '/usr/bin']\n"),
    );
    // Debian's crun refuses hybrid cgroups, and the default storage takes seconds a container.
    let engine = format!(
        "[engine]\nruntime = 'runc'\ncgroup_manager = 'cgroupfs'\nevents_logger = 'file'\n{helpers}"
    );
    let network = format!(
        "[network]\nnetwork_backend = 'netavark'\ndefault_rootless_network_cmd = 'slirp4netns'\nnetwork_config_dir = {:?}\n",
        home.join("networks")
    );
    fs::write(
        home.join("containers.conf"),
        format!("{engine}{network}[containers]\ndefault_ulimits = {ULIMITS}\n"),
    )?;
    let storage = format!(
        "[storage]\ndriver = 'overlay'\ngraphroot = {0:?}\nrootless_storage_path = {0:?}\nrunroot = {1:?}\n",
        home.join("storage"),
        runtime.join("containers")
    );
    fs::write(home.join("storage.conf"), storage)?;
    fs::write(
        home.join("registries.conf"),
        "[[registry]]\nlocation = 'localhost:5000'\ninsecure = true\n",
    )?;

    let folder = if matches!(who, Who::Root) { Path::new("/run") } else { &runtime }.join("podman");
    who.command(lab, "mkdir").arg("-p").arg(&folder).run()?;
    let socket = folder.join("podman.sock");
    let podman = || who.command(lab, "podman");
    podman().arg("import").arg(lab.join("rootfs.tar")).arg(BASE_IMAGE).read()?;
    let mut service = podman();
    service.args(["system", "service", "--time=0"]).arg(format!("unix://{}", socket.display()));
    Service::start(lab, &format!("podman-{}", who.id()), &mut service, || {
        UnixStream::connect(&socket).is_ok()
    })
}

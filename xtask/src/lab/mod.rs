//! The lab: real engines in private network, mount and PID namespaces.
//!
//! It has no route out, so an agent under test can reach only the servers that the test starts.
//! When its first process ends, the kernel ends all the others.

pub(crate) mod agents;
mod cluster;
pub(crate) mod conda;
mod docker;
mod downloads;
mod podman;
mod servers;
mod service;
mod who;

use std::ffi::{OsStr, OsString};
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow};
use tempfile::TempDir;

pub(crate) use self::cluster::Cluster;
pub(crate) use self::downloads::{cached, npm_package};
pub(crate) use self::who::{USER_ID, Who};
use crate::packages;
use crate::process::{Run, command};

pub(crate) const BASE_IMAGE: &str = "cofferdam-test-base";
/// Where the servers that containers must reach are started.
const BRIDGE_ADDRESS: &str = "172.30.0.1";

/// From a range for documentation, which the gateway takes for public. It is routed to the lab's
/// loopback, and assigned to no interface.
pub(crate) const PUBLIC_ADDRESS: &str = "203.0.113.10";
/// From another such range: a public address of the host's own.
const OWN_PUBLIC_ADDRESS: &str = "198.51.100.10";

/// Programs that the lab needs, and their Debian packages.
const PACKAGES: &[(&str, &str)] = &[
    ("dockerd", "docker.io"),
    ("containerd", "containerd"),
    ("iptables", "iptables"),
    ("ip", "iproute2"),
    ("bwrap", "bubblewrap"),
    ("mmdebstrap", "mmdebstrap"),
    ("npm", "npm"),
    ("/usr/bin/python3", "python3"),
    ("apt-ftparchive", "apt-utils"),
    ("podman", "podman"),
    ("runc", "runc"),
    ("/usr/lib/podman/netavark", "netavark"),
    ("/usr/lib/podman/aardvark-dns", "aardvark-dns"),
    ("slirp4netns", "slirp4netns"),
    ("newuidmap", "uidmap"),
    ("catatonit", "catatonit"),
    ("git-lfs", "git-lfs"),
    ("sshd", "openssh-server"),
    ("docker-registry", "docker-registry"),
    ("tinyproxy", "tinyproxy-bin"),
    ("busybox", "busybox-static"),
    ("/usr/bin/pip", "python3-pip"),
    ("curl", "curl"),
    ("openssl", "openssl"),
    ("gh", "gh"),
    ("chromium", "chromium"),
];

/// What to do once the engines are up.
#[derive(Debug, clap::Subcommand)]
pub(crate) enum Job {
    Test {
        filter: Option<String>,
    },
    Bench {
        filter: Option<String>,
    },
    Command {
        #[arg(trailing_var_arg = true)]
        command: Vec<OsString>,
    },
}

/// A lab's folder, filled from outside, where there is a network.
pub(crate) struct Lab(TempDir);

pub(crate) fn is_possible() -> Result<(), String> {
    let allowed = packages::is_root() && packages::os_release("ID").as_deref() == Some("debian");
    if allowed { Ok(()) } else { Err("the lab needs root on Debian".to_owned()) }
}

impl Lab {
    pub(crate) fn prepare() -> Result<Self> {
        is_possible().map_err(|reason| anyhow!(reason))?;
        packages::require(PACKAGES)?;
        // In /tmp whatever TMPDIR says: a socket's path must be short, and any user must reach it.
        let folder = tempfile::Builder::new()
            .prefix("cofferdam-lab-")
            .permissions(Permissions::from_mode(0o755))
            // Deleting a used lab takes most of a minute, and CI's machine is thrown away.
            .disable_cleanup(std::env::var("CI").as_deref() == Ok("true"))
            .tempdir_in("/tmp")?;
        let lab = Self(folder);
        ["bin", "path"].iter().try_for_each(|name| fs::create_dir(lab.folder().join(name)))?;
        lab.link("rootfs.tar", &downloads::root_file_system()?)?;
        lab.link("claude-code", &agents::claude_code()?)?;
        agents::link_all(&lab.folder().join("agents"))?;
        lab.link("stand-in-base.tar", &downloads::stand_in_base()?)?;
        lab.link("vm.tar", &downloads::cloud_image()?)?;
        lab.link("npm-mirror", &downloads::npm_mirror()?)?;
        if conda::is_available() {
            conda::install(lab.folder())?;
        }
        Ok(lab)
    }

    pub(crate) fn folder(&self) -> &Path {
        self.0.path()
    }

    pub(crate) fn link(&self, name: &str, target: &Path) -> Result<()> {
        Ok(std::os::unix::fs::symlink(target, self.folder().join(name))?)
    }

    /// Copies a program in, since the lab's ordinary user may have no way to the build folder.
    pub(crate) fn add_program(&self, name: &str, program: &Path) -> Result<()> {
        fs::copy(program, self.folder().join("bin").join(name))
            .with_context(|| format!("could not copy {name}"))
            .map(drop)
    }

    /// Starts the lab, runs the [`Job`] that `job` spells out, and stops everything.
    pub(crate) fn enter(self, job: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Result<()> {
        let mut unshare =
            command!("setpriv", "--pdeathsig", "KILL", "unshare", "--net", "--mount", "--pid");
        // The shell stays as process 1, to reap the engines' orphans.
        unshare.args(["--kill-child", "--mount-proc", "sh", "-c", r#""$@"; exit"#, "sh"]);
        unshare.arg(std::env::current_exe()?).arg("inside-lab").arg(self.folder()).args(job);
        unshare.run().map_err(|_| anyhow!("the job in the lab failed"))
    }
}

pub(crate) fn serve(lab: &Path, job: Job) -> Result<()> {
    // The machine's own engine, if it has one, keeps its sockets there.
    command!("mount", "-t", "tmpfs", "-o", "mode=755", "tmpfs", "/run").run()?;
    who::make_homes(lab)?;
    Who::Root.command(lab, "ip").args(["link", "set", "lo", "up"]).run()?;
    name_hosts(lab)?;
    share_rustup(lab)?;
    make_small_disks(lab)?;
    podman::prepare_machine(lab)?;
    let _services = [
        docker::start(lab)?,
        servers::sshd(lab)?,
        servers::image_registry(lab)?,
        servers::npm_mirror(lab)?,
    ];
    let podman = [podman::start(lab, Who::Root)?, podman::start(lab, Who::User)?];
    match job {
        Job::Test { filter } => crate::test::inside_lab(lab, filter.as_deref(), podman),
        Job::Bench { filter } => crate::bench::inside_lab(lab, filter.as_deref()),
        Job::Command { command } => {
            let _cluster = conda::is_available().then(|| Cluster::start(lab)).transpose()?;
            Who::Root.command(lab, &command[0]).args(&command[1..]).run()
        }
    }
}

/// For the gateway's tests. All of these are the lab itself.
fn name_hosts(lab: &Path) -> Result<()> {
    Who::Root
        .command(lab, "ip")
        .args(["route", "add", "local", PUBLIC_ADDRESS, "dev", "lo"])
        .run()?;
    Who::Root.command(lab, "ip").args(["address", "add", OWN_PUBLIC_ADDRESS, "dev", "lo"]).run()?;
    let names = format!(
        "127.0.0.1 localhost loopback.test\n{PUBLIC_ADDRESS} public.test other.test public.wild.test\n\
         {BRIDGE_ADDRESS} private.test private.wild.test\n"
    );
    who::overlay(lab, "/etc/hosts", &(names + &fs::read_to_string("/etc/hosts")?))
}

/// One for each user and each test that fills a disk.
fn make_small_disks(lab: &Path) -> Result<()> {
    let sandboxes = ["native", "docker", "podman", "remote", "ssh", "kubernetes"];
    let others = ["landing", "chaos-native", "chaos-docker", "chaos-podman", "chaos-ssh"];
    for who in [Who::Root, Who::User] {
        let sizes = sandboxes.map(|name| (name, "size=2m"));
        for (name, size) in sizes.into_iter().chain(others.map(|name| (name, "size=32m"))) {
            let disk = lab.join(format!("small-disks/{}-{name}", who.id()));
            fs::create_dir_all(&disk)?;
            command!("mount", "-t", "tmpfs", "-o", size, "tmpfs", disk).run()?;
        }
    }
    Ok(())
}

/// Lets the lab's ordinary user try the real rustup, though it may live in root's home.
fn share_rustup(lab: &Path) -> Result<()> {
    let program = which::which("rustup").context("the lab's tests need Rust from rustup")?;
    let home = PathBuf::from(command!(&program, "show", "home").read()?);
    fs::copy(program, lab.join("bin/rustup"))?;
    fs::create_dir(lab.join("rustup"))?;
    command!("mount", "--bind", "--read-only", home, lab.join("rustup")).run()
}

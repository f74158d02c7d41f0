//! What the user can set, the same on every engine.

use std::path::PathBuf;

use cofferdam_core::{
    Env, Error, ErrorKind, Mount, Result, parse_memory, parse_size_setting, setters,
};

use crate::limits::Limits;
use crate::{Container, Dialect, Engine};

/// The names that Linux gives its capabilities, in the order of their numbers.
const CAPABILITIES: &str = "CHOWN DAC_OVERRIDE DAC_READ_SEARCH FOWNER FSETID KILL SETGID SETUID SETPCAP \
    LINUX_IMMUTABLE NET_BIND_SERVICE NET_BROADCAST NET_ADMIN NET_RAW IPC_LOCK IPC_OWNER SYS_MODULE SYS_RAWIO \
    SYS_CHROOT SYS_PTRACE SYS_PACCT SYS_ADMIN SYS_BOOT SYS_NICE SYS_RESOURCE SYS_TIME SYS_TTY_CONFIG MKNOD LEASE \
    AUDIT_WRITE AUDIT_CONTROL SETFCAP MAC_OVERRIDE MAC_ADMIN SYSLOG WAKE_ALARM BLOCK_SUSPEND AUDIT_READ PERFMON \
    BPF CHECKPOINT_RESTORE";

/// How mounts are relabelled where SELinux is on.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum SelinuxLabel {
    /// `z`: any container may use them.
    #[default]
    Shared,
    /// `Z`: only this container may.
    Private,
    /// They are left as they are.
    Off,
}

/// How rootless Podman maps the user into the container.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Userns {
    /// The user appears as `container_uid`.
    #[default]
    KeepId,
    /// The engine's own mapping, in which the user appears as root.
    Off,
}

#[derive(Debug, Clone, Default)]
pub(crate) struct Options {
    pub(crate) id: Option<String>,
    pub(crate) host: Option<String>,
    pub(crate) image: Option<String>,
    pub(crate) from: Option<String>,
    pub(crate) dockerfile: Option<PathBuf>,
    pub(crate) install: Vec<String>,
    memory: Option<String>,
    swap: Option<String>,
    cpus: Option<f64>,
    pids: Option<u32>,
    pub(crate) root: bool,
    pub(crate) capabilities: Vec<String>,
    pub(crate) max_concurrent: Option<usize>,
    pub(crate) mounts: Vec<Mount>,
    pub(crate) selinux_label: SelinuxLabel,
    pub(crate) env: Env,
    pub(crate) networks: Vec<String>,
    pub(crate) groups: Vec<String>,
    pub(crate) devices: Vec<String>,
    pub(crate) userns: Userns,
    pub(crate) container_uid: Option<u32>,
    pub(crate) container_gid: Option<u32>,
}

impl<E: Engine> Container<E> {
    setters! { this;
        /// Sets the label that results show. The default is the engine's name, and the image's if one is given.
        fn id(label: impl Into<String>) {
            this.options.id = Some(label.into());
        }
        /// Sets where the engine listens, in place of the environment: `unix://`, `tcp://` or `ssh://`.
        fn host(address: impl Into<String>) {
            this.options.host = Some(address.into());
        }
        /// Runs this image, which needs `sh`, `git`, `tar` and the agent.
        fn image(image: impl Into<String>) {
            this.options.image = Some(image.into());
        }
        /// Runs this Debian or Ubuntu image, with git, a user and the agent added on first use.
        fn from(base: impl Into<String>) {
            this.options.from = Some(base.into());
        }
        /// Runs the image that this Dockerfile or Containerfile builds. A relative path starts at the checkout.
        fn dockerfile(path: impl Into<PathBuf>) {
            this.options.dockerfile = Some(path.into());
        }
        /// Adds a shell command that root runs once, into a cached layer on top of the image.
        fn install(command: impl Into<String>) {
            this.options.install.push(command.into());
        }
        /// Sets the memory limit, such as `"512m"`, or in bytes. The default is `"4g"`.
        fn memory(size: impl ToString) {
            this.options.memory = Some(size.to_string());
        }
        /// Sets the swap on top of the memory. The default is as much again; `0` is none.
        fn swap(size: impl ToString) {
            this.options.swap = Some(size.to_string());
        }
        /// Limits the processor time, in CPUs. By default there is no limit.
        fn cpus(count: f64) {
            this.options.cpus = Some(count);
        }
        /// Limits the number of processes and threads. The default is 1024.
        fn pids(count: u32) {
            this.options.pids = Some(count);
        }
        /// With `true`, the agent and all commands run as root.
        fn root(root: bool) {
            this.options.root = root;
        }
        /// Gives root one more capability, such as `NET_ADMIN`, and allows the system calls that need it.
        fn capability(name: impl AsRef<str>) {
            this.options.capabilities.push(name.as_ref().trim().to_uppercase().trim_start_matches("CAP_").to_owned());
        }
        /// Makes a sandbox wait while this many with such a limit are running on the same engine.
        fn max_concurrent(count: usize) {
            this.options.max_concurrent = Some(count);
        }
        /// Shows the sandbox one more file or folder.
        fn mount(mount: Mount) {
            this.options.mounts.push(mount);
        }
        /// Sets how mounts are relabelled. System folders and the home folder never are.
        fn selinux_label(label: SelinuxLabel) {
            this.options.selinux_label = label;
        }
        /// Sets a variable for every hook, agent and command. The container's configuration never holds it.
        fn env(name: impl Into<String>, value: impl Into<String>) {
            this.options.env.set(name, value);
        }
        /// Joins a network, or several if it is called again. Nothing is filtered then.
        fn network(name: impl Into<String>) {
            this.options.networks.push(name.into());
        }
        /// Adds the user to a group, by name or number.
        fn group(group: impl ToString) {
            this.options.groups.push(group.to_string());
        }
        /// Passes a device in: `HOST[:INSIDE][:PERMISSIONS]`.
        fn device(device: impl Into<String>) {
            this.options.devices.push(device.into());
        }
        /// Sets how rootless Podman maps the user.
        fn userns(mode: Userns) {
            this.options.userns = mode;
        }
        /// Sets the user id inside, where it need not be the host user's own. The default is 1000.
        fn container_uid(uid: u32) {
            this.options.container_uid = Some(uid);
        }
        /// Sets the group id inside, likewise.
        fn container_gid(gid: u32) {
            this.options.container_gid = Some(gid);
        }
    }
}

/// What is wrong with a setting, and the hint.
type Mistake = (String, &'static str);

impl Options {
    /// For a container of Cofferdam's own: only what it takes to start one on this engine.
    pub(crate) fn for_toolchain(&self, image: &str) -> Self {
        let (image, selinux_label, userns) =
            (Some(image.to_owned()), self.selinux_label, self.userns);
        Self { image, selinux_label, userns, ..Self::default() }
    }

    /// Checks all that can be checked without the engine, and returns the limits that were asked for.
    pub(crate) fn validate(&self, dialect: &Dialect) -> Result<Limits> {
        let name = dialect.name;
        let memory = self.memory.as_ref().map(|it| parse_memory(name, it)).transpose()?;
        let swap = self.swap.as_ref().map(|it| parse_size_setting(name, "swap", it)).transpose()?;
        let mistake = self
            .mistake_in_limits()
            .or_else(|| self.mistake_in_image())
            .or_else(|| self.mistake_in_capabilities())
            .or_else(|| self.mistake_in_networks());
        match mistake {
            Some((problem, hint)) => {
                Err(Error::new(ErrorKind::Config, format!("{name}: {problem}")).with_hint(hint))
            }
            None => Ok(Limits { memory, swap, cpus: self.cpus, pids: self.pids }),
        }
    }

    fn mistake_in_limits(&self) -> Option<Mistake> {
        let has_zero = self.cpus.is_some_and(|cpus| cpus.is_nan() || cpus < 0.01)
            || self.pids == Some(0)
            || self.max_concurrent == Some(0);
        let problem = "`cpus`, `pids` and `max_concurrent` must be above zero";
        has_zero.then(|| (problem.into(), "raise the setting, or leave it out"))
    }

    fn mistake_in_image(&self) -> Option<Mistake> {
        if self.from.is_some() && (self.image.is_some() || self.dockerfile.is_some()) {
            let problem = "`from` makes an image, but `image` or `dockerfile` names one";
            return Some((problem.into(), "keep one of them"));
        }
        let is_allowed = |c: char| c.is_ascii_alphanumeric() || "._-/:@".contains(c);
        let mut names = self.image.iter().chain(&self.from);
        let name = names.find(|name| name.is_empty() || !name.chars().all(is_allowed))?;
        Some((format!("{name:?} is not the name of an image"), "write it as NAME or NAME:TAG"))
    }

    fn mistake_in_capabilities(&self) -> Option<Mistake> {
        let is_known = |name: &str| CAPABILITIES.split(' ').any(|known| known == name);
        let name = self.capabilities.iter().find(|name| !is_known(name))?;
        let problem = format!("{name} in `capabilities` is not a capability");
        Some((problem, "`man 7 capabilities` lists them"))
    }

    fn mistake_in_networks(&self) -> Option<Mistake> {
        let is_mode =
            |name: &&String| matches!(name.split(':').next(), Some("pasta" | "slirp4netns"));
        if let Some(mode) = self.networks.iter().find(is_mode) {
            return Some((
                format!("`network` is {mode}, a mode that a container cannot be detached from"),
                "leave it out to get the bridge network, or name one that `podman network ls` lists",
            ));
        }
        let stands_alone = |name: &String| name == "none" || name == "host";
        (self.networks.len() > 1 && self.networks.iter().any(stands_alone)).then(|| {
            let problem = "`network` has `none` or `host` beside other networks";
            (problem.into(), "those two can only stand alone")
        })
    }
}

use std::path::PathBuf;
use std::time::Instant;

use async_trait::async_trait;

use crate::{
    Command, Env, Error, ErrorKind, Finding, IoContext, Mount, Process, Project, Rental, Result,
    RunId, Snapshots, Terminal, TerminalSize,
};

/// The home folder of a sandbox's ordinary user, unless its image has one of its own.
pub const SANDBOX_HOME: &str = "/home/agent";

/// A public image that can serve [`Provider::create_toolchain`].
pub const TOOLCHAIN_IMAGE: &str = concat!("rust:", env!("CARGO_PKG_RUST_VERSION"), "-slim");

/// A script for the first process of a PID namespace. It prints a line and holds the lease: when
/// its stdin closes it exits, and the kernel ends everything else in the namespace.
pub const LEASE_SCRIPT: &str = include_str!("lease.sh");

/// Makes and destroys sandboxes of one kind.
///
/// `cofferdam-testkit` has the suite that an implementation must pass.
#[async_trait]
pub trait Provider: Send + Sync + 'static {
    /// What users call this kind of sandbox, such as `docker`.
    fn name(&self) -> &str;

    /// What results call its sandboxes, when that can say more than the name.
    fn label(&self) -> String {
        self.name().to_owned()
    }

    /// What its sandboxes can do. This is asked before anything is made, so refuse bad options here.
    async fn capabilities(&self) -> Result<Capabilities>;

    /// Checks quickly that a sandbox could be created now, without leaving anything behind.
    ///
    /// # Errors
    ///
    /// Why it could not, with the fix as the hint.
    async fn probe(&self) -> Result<()> {
        self.capabilities().await.map(drop)
    }

    /// Whether its engine, having responded before, is unreachable or has been so since `start`. An operation
    /// that failed meanwhile is repeated once [`probe`](Self::probe) succeeds.
    async fn had_outage_since(&self, _start: Instant) -> bool {
        false
    }

    /// Files of the checkout that decide what a sandbox is, such as a Dockerfile. They are protected.
    fn inputs(&self) -> Vec<PathBuf> {
        Vec::new()
    }

    /// Variables for every hook, agent and command. The lifecycle passes them in and redacts them.
    fn environment(&self) -> Env {
        Env::default()
    }

    /// The provider's own credentials. They are redacted, and a run that would pass one into the
    /// sandbox is refused. This is asked after [`capabilities`](Self::capabilities).
    fn secrets(&self) -> Env {
        Env::default()
    }

    /// What a later process needs to reach these sandboxes, as the settings of `[sandbox]` in the
    /// configuration. It goes into the run's record, so it must hold no secret.
    fn settings(&self) -> serde_json::Value {
        serde_json::json!({ "kind": self.name() })
    }

    /// What the user asked to have mounted. The lifecycle checks these and puts them in the spec.
    fn mounts(&self) -> &[Mount] {
        &[]
    }

    /// Starts a sandbox that has `sh`, `git` and `tar`.
    ///
    /// The [`Machine`] holds a lease: once it is dropped, or this process dies, everything in the
    /// sandbox must end by itself. The future may be dropped at any point.
    async fn create(&self, spec: &SandboxSpec) -> Result<Box<dyn Machine>>;

    /// As [`create`](Self::create), but with `sh`, `tar` and Rust from rustup, for the gateway's
    /// relay to be compiled in. It is asked for once, if the host's own relay cannot run here.
    async fn create_toolchain(&self, _spec: &SandboxSpec) -> Result<Box<dyn Machine>> {
        let message = format!("the {} sandbox has no container to compile Rust in", self.name());
        Err(Error::new(ErrorKind::Sandbox, message))
    }

    /// Ends a sandbox and returns when it is gone. It succeeds when there is no such sandbox, after
    /// a `create` that failed or was dropped, and from a later process.
    async fn destroy(&self, id: &RunId) -> Result<()>;

    /// The sandboxes that exist now, or `None` if the provider cannot tell.
    async fn list(&self) -> Result<Option<Vec<RunId>>> {
        Ok(None)
    }

    /// The sandboxes that are past their time to live, whoever made them.
    async fn expired(&self) -> Result<Vec<RunId>> {
        Ok(Vec::new())
    }

    /// Destroys an expired sandbox, after carrying out its [`Rescue`] if this host made it.
    async fn reap(&self, id: &RunId) -> Result<()> {
        self.destroy(id).await
    }

    /// For [`Files::Isolated`]: takes a new lease on a sandbox that has lost its old one, with its
    /// files as they were. `None` means that they are gone.
    async fn attach(&self, _spec: &SandboxSpec) -> Result<Option<Box<dyn Machine>>> {
        Ok(None)
    }

    /// For [`Files::Isolated`]: the sandbox holds work that could not be saved, and the user has been
    /// told so. It must stay until it is destroyed or its time to live ends.
    fn keep(&self, _id: &RunId) {}

    /// For [`Files::Isolated`]: how the user can get the files of a sandbox that was kept.
    fn rescue_hint(&self, spec: &SandboxSpec) -> String {
        format!("copy {} out of the sandbox {}", spec.workspace.sandbox_path.display(), spec.id)
    }

    /// How it keeps a sandbox's files for the set-up cache, if it can.
    fn snapshots(&self) -> Option<&dyn Snapshots> {
        None
    }

    /// What `cofferdam doctor` should say about this provider. It changes nothing.
    async fn diagnose(&self, _project: &Project) -> Vec<Finding> {
        Vec::new()
    }
}

/// A running sandbox.
#[async_trait]
pub trait Machine: Send + Sync + 'static {
    /// Starts a program. Many calls may be in progress at once.
    async fn spawn(&self, command: Command) -> Result<Process>;

    /// Starts a program on a terminal, where the provider declares [`Capabilities::terminal`].
    async fn spawn_terminal(&self, _command: Command, _size: TerminalSize) -> Result<Terminal> {
        Err(no_terminal())
    }

    /// Makes a port of the host's loopback appear on the sandbox's, and returns its number there.
    /// With `None`, or in a sandbox that is offline, the gateway starts its relay instead.
    async fn forward(&self, _host_port: u16) -> Result<Option<u16>> {
        Ok(None)
    }

    /// Gives the sandbox's user what the host has put in the workspace or the home since `create`.
    /// Nothing has run inside yet.
    async fn adopt_files(&self) -> Result<()> {
        Ok(())
    }

    /// Gives the host's user what root has made inside, so that they can change and delete it.
    async fn reclaim_files(&self) -> Result<()> {
        Ok(())
    }

    /// The terms of a machine that is rented.
    fn rental(&self) -> Option<Rental> {
        None
    }

    /// A folder on the machine that outlives the sandbox. Earlier sandboxes could write to it, so
    /// nothing in it is used unchecked.
    fn cache_folder(&self) -> Option<String> {
        None
    }

    /// The end of the sentence "1 process killed at ...": its memory limit and the setting to raise.
    fn memory_limit(&self) -> Option<String> {
        None
    }

    /// What its Linux runs on, where that is only known once it has started.
    fn processor(&self) -> Option<Processor> {
        None
    }

    /// Whether it is offline by a firewall that the provider has seen at work. Otherwise a sandbox
    /// that should be offline is refused unless the loopback is its only interface.
    fn is_firewalled(&self) -> bool {
        false
    }

    /// What was done to it from outside, such as an eviction. This is asked after a command has
    /// failed, and the answer becomes the run's error.
    async fn mishap(&self) -> Option<Error> {
        None
    }
}

pub(crate) fn no_terminal() -> Error {
    Error::new(ErrorKind::Sandbox, "this kind of sandbox has no terminal")
        .with_hint("choose another for interactive use")
}

/// What a provider's sandboxes can do.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Capabilities {
    /// How it comes by its files.
    pub files: Files,
    /// It can run commands as [`User::Root`](crate::User::Root).
    pub root: bool,
    /// It has [`Machine::spawn_terminal`].
    pub terminal: bool,
    /// It heeds [`SandboxSpec::is_offline`], so an egress policy can be enforced.
    pub offline: bool,
    /// What its Linux runs on, if that may differ from the host.
    pub processor: Option<Processor>,
    /// How many sandboxes it has the processors and the memory for, if it knows.
    pub room: Option<usize>,
}

/// A kind of processor.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Processor {
    /// Also known as amd64.
    X86_64,
    /// Also known as arm64.
    Aarch64,
    /// Any other.
    Other,
}

impl Processor {
    /// By Linux's name for it, or Go's.
    pub fn named(name: &str) -> Self {
        match name {
            "x86_64" | "amd64" => Self::X86_64,
            "aarch64" | "arm64" => Self::Aarch64,
            _ => Self::Other,
        }
    }
}

/// How a sandbox comes by its files.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Files {
    /// It shares none with the host. It starts with an empty workspace, which the lifecycle fills,
    /// and keeps its files when its lease ends.
    #[default]
    Isolated,
    /// It has the workspace and [`SandboxSpec::mounts`] mounted.
    Mounted,
    /// It sees the host's own paths.
    Host,
}

/// The sandbox that the lifecycle asks for.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct SandboxSpec {
    /// Every resource that the provider makes carries this.
    pub id: RunId,
    /// What it is for.
    pub project: Project,
    /// A private host folder that the caller deletes after [`Provider::destroy`]. Mounts from
    /// inside it are Cofferdam's own, so a provider may change their owner.
    pub folder: PathBuf,
    /// The files to work on. Commands start here.
    pub workspace: Mount,
    /// Further mounts, with absolute paths.
    pub mounts: Vec<Mount>,
    /// Whether some command will ask for root.
    pub needs_root: bool,
    /// Whether it must reach nothing but its own loopback.
    pub is_offline: bool,
    /// For [`Provider::create_toolchain`]: what it must run on.
    pub processor: Option<Processor>,
    /// For a provider that may have to delete a sandbox when no Cofferdam is running.
    pub rescue: Option<Rescue>,
    /// For a provider with [`Snapshots`]: the one to start from.
    pub snapshot: Option<String>,
}

/// How to save a sandbox's work with nothing but a way to run `sh` in it.
#[derive(Debug, Clone)]
pub struct Rescue {
    /// Run in the workspace once all else there has ended, it prints the work and succeeds.
    pub script: String,
    /// Where that output belongs on the host, once it is whole.
    pub file: PathBuf,
    /// Where the longest output that is not whole belongs. It may still hold the commits.
    pub partial_file: PathBuf,
    /// The most of it to keep.
    pub max_bytes: u64,
}

impl SandboxSpec {
    /// A sandbox with a workspace and no other mount.
    pub fn new(id: RunId, project: Project, folder: PathBuf, workspace: Mount) -> Self {
        let (mounts, needs_root, is_offline, processor, rescue, snapshot) = Default::default();
        Self {
            id,
            project,
            folder,
            workspace,
            mounts,
            needs_root,
            is_offline,
            processor,
            rescue,
            snapshot,
        }
    }

    /// Where a provider keeps a sandbox's home and other files that die with it.
    pub fn scratch(&self) -> PathBuf {
        self.folder.join("scratch")
    }

    /// The host folder that [`prepare_mounts`](Self::prepare_mounts) makes the home.
    pub fn home(&self) -> PathBuf {
        self.scratch().join("home")
    }

    /// Makes an empty home folder to mount at `home`, and returns it with all other mounts, outer
    /// before inner. A mount inside another has its mount point ready, owned by the user.
    pub fn prepare_mounts(&self, home: &str) -> Result<Vec<Mount>> {
        let private_home = self.home();
        std::fs::create_dir_all(&private_home).doing("create", &private_home)?;
        let ours = [self.workspace.clone(), Mount::writable(private_home, home)];
        let mut mounts = ours.to_vec();
        for inner in &self.mounts {
            ours.iter().try_for_each(|outer| inner.make_mount_point_in(outer))?;
            mounts.retain(|mount| mount.sandbox_path != inner.sandbox_path);
            mounts.push(inner.clone());
        }
        mounts.sort_by(|a, b| a.sandbox_path.cmp(&b.sandbox_path));
        Ok(mounts)
    }
}

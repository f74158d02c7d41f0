use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use bollard::container::AttachContainerResults;
use cofferdam_core::{
    Command, Error, ErrorKind, Machine, Mount, Process, Result, SandboxSpec, Terminal,
    TerminalSize, User, async_trait,
};
use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared};
use tokio::io::AsyncReadExt;

use super::account::{Account, Fit};
use super::exec::{self, Exec};
use crate::engine::{Client, container_name};
use crate::provider::Setup;

/// A running container.
pub(crate) struct ContainerMachine {
    inside: Arc<Inside>,
    /// Gives the user a name, alongside the start of the first command.
    naming: Shared<BoxFuture<'static, ()>>,
    /// The container's stdin. The mutex only makes the streams `Sync`.
    _lease: Mutex<AttachContainerResults>,
    /// Its place under `max_concurrent`.
    _place: Option<File>,
}

/// What it takes to run a command in a container.
pub(super) struct Inside {
    client: Client,
    spec: SandboxSpec,
    account: Account,
    fit: Fit,
    mounts: Vec<Mount>,
    others_files: Vec<PathBuf>,
    all_as_root: bool,
    memory_limit: Option<String>,
}

impl ContainerMachine {
    /// Gives the sandbox's user a name, and a home that it can write to.
    pub(super) async fn settle_in(
        inside: Inside,
        lease: AttachContainerResults,
        place: Option<File>,
    ) -> Result<Self> {
        let Inside { account, fit, .. } = &inside;
        if inside.spec.needs_root && !inside.all_as_root && fit.home != account.private_home() {
            inside.hand_over(Path::new(&fit.home)).await?;
        }
        let inside = Arc::new(inside);
        let naming = inside.clone().name_the_user().boxed().shared();
        Ok(Self { inside, naming, _lease: Mutex::new(lease), _place: place })
    }
}

impl Inside {
    pub(super) fn new(
        setup: &Setup,
        spec: SandboxSpec,
        account: Account,
        fit: Fit,
        mounts: &[Mount],
    ) -> Self {
        Self {
            client: setup.client.clone(),
            others_files: if spec.needs_root { others_files(&spec) } else { Vec::new() },
            spec,
            account,
            fit,
            mounts: mounts.to_vec(),
            all_as_root: setup.options.root,
            memory_limit: setup.limits.describe_memory(setup.client.dialect),
        }
    }

    async fn name_the_user(self: Arc<Self>) {
        if !self.fit.named {
            let args = [
                self.account.identity.uid.to_string(),
                self.account.identity.gid.to_string(),
                self.fit.home.clone(),
            ];
            // An image with no /etc to write to has no program that asks for names either.
            let _ = self.administer(Command::shell(include_str!("name.sh")).args(args)).await;
        }
    }

    /// Gives the user all that is in a folder, except other mounts and what was never theirs.
    async fn hand_over(&self, folder: &Path) -> Result<()> {
        let mut command = Command::shell(include_str!("hand_over.sh"))
            .args([self.account.identity.owner(), folder.to_string_lossy().into_owned()]);
        let spared = self.mounts.iter().map(|mount| &mount.sandbox_path).chain(&self.others_files);
        for inner in spared.filter(|&path| path != folder && path.starts_with(folder)) {
            command = command.args(["-path", &inner.to_string_lossy(), "-prune", "-o"]);
        }
        let command = command.args(["!", "-user", &self.account.identity.uid.to_string()]);
        self.administer(command).await.map_err(|cause| {
            let message =
                format!("could not give {} to the sandbox's user: {cause}", folder.display());
            Error::new(ErrorKind::Sandbox, message).with_hint(
                "an image with another user's home in it, or a root hook, needs find and chown",
            )
        })
    }

    /// Runs one of Cofferdam's own scripts as root.
    async fn administer(&self, command: Command) -> Result<()> {
        let Process { stdout, stderr, exit, .. } = self.start(command.user(User::Root)).await?;
        let (mut stdout, mut stderr) = (stdout.take(4096), stderr.take(4096));
        let (mut said, mut complaint) = (String::new(), String::new());
        let _ =
            tokio::join!(stdout.read_to_string(&mut said), stderr.read_to_string(&mut complaint));
        drop((stdout, stderr));
        if exit.await?.success() {
            Ok(())
        } else {
            Err(Error::new(ErrorKind::Sandbox, (complaint + &said).trim()))
        }
    }

    async fn start(&self, command: Command) -> Result<Process> {
        exec::start(&self.client, &container_name(&self.spec.id), self.exec(command)).await
    }

    fn exec(&self, command: Command) -> Exec {
        let (identity, mut env) = (&self.account.identity, command.env);
        let as_root = command.user == User::Root || self.all_as_root;
        if env.get("HOME").is_none() {
            env.set("HOME", if command.user == User::Root { "/root" } else { &self.fit.home });
        }
        // Docker Desktop shows the top of a mount as root's, and git would refuse to work in it.
        for (name, value) in [("COUNT", "1"), ("KEY_0", "safe.directory"), ("VALUE_0", "*")] {
            env.set(format!("GIT_CONFIG_{name}"), value);
        }
        if as_root {
            // Git lets root use a repository that this user owns.
            env.set("SUDO_UID", identity.uid.to_string());
        }
        // Podman drops the extra groups of a command that names its user.
        let user = (as_root != self.spec.needs_root)
            .then(|| if as_root { "0:0".to_owned() } else { identity.owner() });
        let dir = self.spec.workspace.sandbox_path.join(command.dir).to_string_lossy().into_owned();
        Exec { argv: command.argv, env, dir, user }
    }
}

/// What belongs to other users in the user's own checkout, such as a database's folder, by its path inside.
fn others_files(spec: &SandboxSpec) -> Vec<PathBuf> {
    let (checkout, mut found) = (&spec.workspace.host_path, Vec::new());
    if checkout.starts_with(&spec.folder) {
        return found;
    }
    let owner_of = |path: &Path| path.symlink_metadata().map(|file| file.uid()).ok();
    let (owner, mut walk) = (owner_of(checkout), walkdir::WalkDir::new(checkout).into_iter());
    while let Some(entry) = walk.next() {
        if let Some(entry) = entry.ok().filter(|entry| owner_of(entry.path()) != owner) {
            let relative = entry.path().strip_prefix(checkout);
            found.extend(relative.map(|path| spec.workspace.sandbox_path.join(path)));
            if entry.file_type().is_dir() {
                walk.skip_current_dir();
            }
        }
    }
    found
}

#[async_trait]
impl Machine for ContainerMachine {
    async fn spawn(&self, command: Command) -> Result<Process> {
        tokio::join!(self.inside.start(command), self.naming.clone()).0
    }

    async fn spawn_terminal(&self, command: Command, size: TerminalSize) -> Result<Terminal> {
        let (Inside { client, spec, .. }, exec) = (&*self.inside, self.inside.exec(command));
        self.naming.clone().await;
        exec::start_terminal(client, &container_name(&spec.id), exec, size).await
    }

    async fn adopt_files(&self) -> Result<()> {
        let Inside { spec, account, .. } = &*self.inside;
        let folders = [spec.workspace.host_path.clone(), spec.home()];
        let mut ours = folders.iter().filter(|folder| folder.starts_with(&spec.folder));
        ours.try_for_each(|folder| account.identity.take_over(folder))
    }

    async fn reclaim_files(&self) -> Result<()> {
        let Inside { spec, mounts, .. } = &*self.inside;
        let private = mounts.iter().filter(|mount| {
            mount.host_path.starts_with(&spec.folder)
                && !mount.readonly
                && **mount != spec.workspace
        });
        for mount in private.chain([&spec.workspace]).filter(|_| spec.needs_root) {
            self.inside.hand_over(&mount.sandbox_path).await?;
        }
        Ok(())
    }

    fn memory_limit(&self) -> Option<String> {
        self.inside.memory_limit.clone()
    }
}

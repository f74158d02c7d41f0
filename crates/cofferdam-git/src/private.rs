use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use cofferdam_core::runner::Runner;
use cofferdam_core::{IoContext, Mount, Result};
use serde::{Deserialize, Serialize};

use crate::ignored_files::EXCLUDE_FILE;
use crate::replica::{Replica, entry};
use crate::submodules::Submodule;
use crate::{Objects, Oid, Repository, Settings, Shipment, Submodules};

/// Where a sandbox sees its folder. The layout is the host's, so one relative path in
/// `objects/info/alternates` serves both sides.
const INSIDE: &str = "/cofferdam";

/// Settings that decide whether the files of the user's own checkout count as changed.
const CHECKOUT_SETTINGS: [&str; 6] =
    ["autocrlf", "eol", "filemode", "ignorecase", "precomposeunicode", "symlinks"];

/// What a private repository starts with.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Seed {
    /// The branch that the agent works on.
    pub branch: String,
    /// The commit that the host checks out: always one of the user's.
    pub base: Oid,
    /// The commit that the agent starts from: `base`, or the tip of a continued branch.
    pub start: Oid,
    /// The user's own branch, for the agent to compare with.
    pub target: Option<(String, Oid)>,
    /// Where the run was last resumed.
    pub resumed: Option<Resumed>,
    /// The saved work of a run that is being resumed. It is there, but it is still the run's own.
    #[serde(skip)]
    pub carried: Vec<Oid>,
}

/// The point from which a run was carried on. Others may have committed on its branch by then.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Resumed {
    /// The tip of that branch.
    pub at: Oid,
    /// The commits up to there that the run had made.
    pub own: Vec<Oid>,
}

impl Seed {
    /// A submodule starts on no branch.
    pub(crate) fn detached(base: Oid, start: Oid) -> Self {
        Self {
            branch: String::new(),
            base,
            start,
            target: None,
            resumed: None,
            carried: Vec::new(),
        }
    }

    pub(crate) fn is_detached(&self) -> bool {
        self.branch.is_empty()
    }

    /// All that the repository must hold.
    pub(crate) fn contents(&self) -> impl Iterator<Item = &Oid> {
        self.tips().chain(&self.carried)
    }

    pub(crate) fn tips(&self) -> impl Iterator<Item = &Oid> {
        [&self.base, &self.start].into_iter().chain(self.target.as_ref().map(|(_, tip)| tip))
    }
}

/// The repository that a sandbox works in: a host folder outside the user's checkout.
#[derive(Debug)]
pub struct PrivateRepo {
    folder: PathBuf,
    top: Replica,
    /// Outer before inner.
    submodules: Vec<Replica>,
    warnings: Vec<String>,
}

impl PrivateRepo {
    /// Makes the repository in `folder`, with no files checked out yet.
    pub async fn create(
        repository: &Repository,
        settings: &Settings,
        folder: &Path,
        seed: &Seed,
        submodules: &Submodules,
        objects: Objects<'_>,
    ) -> Result<Self> {
        let top = Replica::create(repository, settings, folder, (seed, None), objects).await?;
        let mut inner: Vec<Replica> = Vec::new();
        for Submodule { repository, settings, seed, position } in &submodules.found {
            let start = (seed, Some(position));
            let replica = Replica::create(repository, settings, folder, start, objects).await?;
            position.parent.map_or(&top, |index| &inner[index]).adopt(&replica, position)?;
            inner.push(replica);
        }
        let warnings = submodules.warnings.clone();
        Ok(Self { folder: folder.to_owned(), top, submodules: inner, warnings })
    }

    /// What the sandbox will lack.
    pub fn warnings(&self) -> impl Iterator<Item = &String> {
        self.warnings
            .iter()
            .chain(self.replicas().into_iter().flat_map(|replica| &replica.warnings))
    }

    /// Whether attributes can make a file differ from its commit as soon as it is checked out.
    pub fn may_differ(&self) -> bool {
        !self.submodules.is_empty()
            || self.top.original.root().join(".gitattributes").exists()
            || ["info/attributes", "lfs"].iter().any(|name| self.top.path(name).exists())
    }

    /// For [`Objects::Sent`], once host hooks have run: keeps what they added to git.
    pub async fn keep_additions(&self) -> Result<()> {
        for replica in self.replicas() {
            replica.copy_additions().await?;
        }
        Ok(())
    }

    /// For [`Objects::Sent`]: packs the history that the machine does not have in its cache.
    pub async fn pack_for(&self, runner: &Runner) -> Result<Shipment> {
        Shipment::pack(self.replicas(), runner).await
    }

    /// The host folder that holds the private checkout.
    pub fn worktree(&self) -> PathBuf {
        workspace_mount(&self.folder).host_path
    }

    /// Has git in the sandbox ignore these paths.
    pub fn ignore(&self, paths: &[PathBuf]) -> Result<()> {
        for replica in self.replicas() {
            let inside = paths.iter().filter_map(|path| path.strip_prefix(replica.files()).ok());
            let patterns: Vec<u8> = inside.flat_map(pattern).collect();
            replica.append("info/exclude", &patterns)?;
            if replica.path(EXCLUDE_FILE).exists() {
                replica.append(EXCLUDE_FILE, &patterns)?;
            }
        }
        Ok(())
    }

    /// Keeps the untracked files that were just copied in out of the agent's commits. Its edits to
    /// them are still saved.
    pub async fn hide_copied_files(&self) -> Result<()> {
        let listed =
            self.top.git("ls-files").args(["--others", "--exclude-standard", "-z"]).bytes().await?;
        let paths: Vec<&[u8]> =
            listed.split(|&byte| byte == 0).filter(|path| !path.is_empty()).collect();
        // An inner repository is listed as a folder.
        let files = paths.iter().filter(|path| !path.ends_with(b"/"));
        self.top.append(
            "cofferdam/copied",
            files.flat_map(|path| [*path, b"\0"].concat()).collect::<Vec<u8>>(),
        )?;
        self.ignore(&paths.iter().map(|path| OsStr::from_bytes(path).into()).collect::<Vec<_>>())
    }

    /// The workspace and the other mounts of a sandbox that works in the private checkout.
    pub fn mounts(&self) -> (Mount, Vec<Mount>) {
        (workspace_mount(&self.folder), self.object_mounts())
    }

    /// Checks out the base.
    pub async fn check_out(&self) -> Result<()> {
        for replica in self.replicas() {
            if replica.position.as_ref().is_none_or(|position| position.in_base) {
                replica.check_out().await?;
            }
        }
        Ok(())
    }

    /// In place of [`mounts`](Self::mounts) and a checkout: the workspace is the user's own
    /// checkout, with this repository over its `.git`.
    pub async fn cover(
        &self,
        repository: &Repository,
        settings: &Settings,
    ) -> Result<(Mount, Vec<Mount>)> {
        let entries = CHECKOUT_SETTINGS
            .into_iter()
            .filter_map(|key| Some(entry("core", key, settings.get(&format!("core.{key}"))?)));
        self.top.append("config", entries.collect::<String>().as_bytes())?;
        self.top.index_users_files(settings).await?;
        // Ignored files stay in the user's checkout, so they need no saving.
        let exclude_file = self.top.path(EXCLUDE_FILE);
        fs::remove_file(&exclude_file).doing("delete", &exclude_file)?;

        let mut mounts = self.object_mounts();
        let (git_dir, over) = (self.worktree().join(".git"), inside("workspace/.git"));
        if repository.root().join(".git").is_dir() {
            mounts.push(Mount::writable(git_dir, over));
        } else {
            // In a linked worktree `.git` is a file, and only a file can be mounted over it.
            let pointer = self.folder.join("gitfile");
            fs::write(&pointer, format!("gitdir: {INSIDE}/private/.git\n"))
                .doing("write", &pointer)?;
            mounts.push(Mount::writable(git_dir, inside("private/.git")));
            mounts.push(Mount::readonly(pointer, over));
        }
        let common_dir = repository.common_dir().strip_prefix(repository.root());
        if let Some(elsewhere) = common_dir.ok().filter(|&path| path != Path::new(".git")) {
            // The user's git directory is inside the checkout, and contains all their objects.
            let empty_directory = self.folder.join("empty-directory");
            fs::create_dir(&empty_directory).doing("create", &empty_directory)?;
            mounts.push(Mount::readonly(empty_directory, inside("workspace").join(elsewhere)));
        }
        Ok((Mount::writable(repository.root(), inside("workspace")), mounts))
    }

    fn object_mounts(&self) -> Vec<Mount> {
        let build_mount = |replica: &Replica| {
            Mount::readonly(&replica.alternate_source, inside(&replica.alternate_name))
        };
        self.replicas().into_iter().map(build_mount).collect()
    }

    fn replicas(&self) -> Vec<&Replica> {
        [&self.top].into_iter().chain(&self.submodules).collect()
    }
}

/// Mends a sandbox folder's links to the user's objects, after their git folder has moved.
pub fn follow_move(folder: &Path, old: &Path, new: &Path) -> Result<()> {
    for link in fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path()) {
        if let Ok(target) = fs::read_link(&link)
            && let Ok(rest) = target.strip_prefix(old)
        {
            fs::remove_file(&link)
                .and_then(|()| symlink(new.join(rest), &link))
                .doing("write", &link)?;
        }
    }
    Ok(())
}

/// A line of an ignore file that matches just this path.
pub(crate) fn pattern(path: &Path) -> Vec<u8> {
    let mut line = vec![b'/'];
    for &byte in path.as_os_str().as_bytes() {
        match byte {
            b'\n' => line.push(b'?'),
            b'\\' | b'*' | b'?' | b'[' | b' ' => line.extend([b'\\', byte]),
            _ => line.push(byte),
        }
    }
    line.push(b'\n');
    line
}

/// The private workspace of the sandbox whose folder this is.
pub fn workspace_mount(folder: &Path) -> Mount {
    Mount::writable(folder.join("workspace"), inside("workspace"))
}

fn inside(name: &str) -> PathBuf {
    Path::new(INSIDE).join(name)
}

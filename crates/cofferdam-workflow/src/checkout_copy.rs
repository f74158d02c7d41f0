//! The user's checkout without the commits that tasks land in it, for host commands to run in.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use cofferdam::{Error, ErrorKind, Result};
use cofferdam_core::IoContext;
use cofferdam_git::{Oid, Repository};
use tempfile::TempDir;

const DIRECTORY_PREFIX: &str = ".cofferdam-host-";

/// A temporary checkout of `commit`, with the user's uncommitted edits and symlinks to their
/// untracked files. It is a sibling of the original, so paths that start with `..` still resolve.
pub(crate) struct CheckoutCopy {
    original: Repository,
    copy: Repository,
    commit: Oid,
    /// The content that both checkouts had at the last synchronization, for each tracked file that
    /// differs from `commit`. `None` is a deleted file.
    edited_files: BTreeMap<PathBuf, Option<Vec<u8>>>,
    /// The symlinks to untracked paths of the original.
    links: BTreeSet<PathBuf>,
    /// The untracked paths of the copy before any command ran.
    initial_untracked: BTreeSet<PathBuf>,
    _directory: TempDir,
    _directory_lock: File,
}

impl CheckoutCopy {
    /// Copies `original`, which has `head` checked out, as it would be at `commit`.
    pub(crate) async fn create(original: &Repository, head: &Oid, commit: &Oid) -> Result<Self> {
        let create_in = |parent: &Path| {
            remove_abandoned_copies(parent, original);
            tempfile::Builder::new().prefix(DIRECTORY_PREFIX).tempdir_in(parent)
        };
        let directory = create_in(original.root().parent().unwrap_or(original.common_dir()))
            .or_else(|_| create_in(original.common_dir()))
            .doing("create a directory in", original.common_dir())?;
        let directory_lock = File::open(&directory).doing("open", directory.path())?;
        directory_lock.lock().doing("lock", directory.path())?;
        let mut this = Self {
            copy: original.create_detached_checkout(directory.path(), commit).await?,
            original: original.clone(),
            commit: commit.clone(),
            edited_files: BTreeMap::new(),
            links: BTreeSet::new(),
            initial_untracked: BTreeSet::new(),
            _directory: directory,
            _directory_lock: directory_lock,
        };
        let (landed_paths, edited_paths, untracked_paths) = tokio::try_join!(
            this.copy.list_modified_paths(head),
            original.list_modified_paths(head),
            original.list_untracked_paths(),
        )?;
        let landed_paths = BTreeSet::from_iter(landed_paths);
        for path in edited_paths.into_iter().filter(|path| !landed_paths.contains(path)) {
            copy_file(original.root(), this.root(), &path).doing("copy", &path)?;
            this.edited_files.insert(path.clone(), fs::read(this.root().join(path)).ok());
        }
        for path in untracked_paths {
            if this.root().join(&path).symlink_metadata().is_err() {
                this.link_to_original(&path).doing("create a symlink to", &path)?;
            }
        }
        this.initial_untracked.extend(this.copy.list_untracked_paths().await?);
        Ok(this)
    }

    pub(crate) fn root(&self) -> &Path {
        self.copy.root()
    }

    /// Applies the changes that the command `command_name` made in the copy to the original.
    /// Returns an error that lists the changes that could not be applied.
    pub(crate) async fn apply_changes(&mut self, command_name: &str) -> Result<()> {
        let (modified_paths, untracked_paths, head) = tokio::try_join!(
            self.copy.list_modified_paths(&self.commit),
            self.copy.list_untracked_paths(),
            self.copy.head(),
        )?;
        let mut rejected_paths = self.apply_edits(modified_paths).await?;
        rejected_paths.extend(self.move_new_paths(untracked_paths));
        let mut rejected: Vec<String> =
            rejected_paths.iter().map(|path| path.display().to_string()).collect();
        rejected.extend((head.commit != self.commit).then(|| "HEAD".to_owned()));
        if rejected.is_empty() {
            return Ok(());
        }
        let message = format!(
            "{command_name} ran in a copy of the starting commit, and its change to {} cannot be applied to your checkout",
            rejected.join(", ")
        );
        Err(Error::new(ErrorKind::Command, message)
            .with_hint("make that change in $COFFERDAM_CHECKOUT, which is your checkout's path"))
    }

    /// Copies the tracked files that a command edited. Returns those that the original has changed too.
    async fn apply_edits(&mut self, modified_paths: Vec<PathBuf>) -> Result<Vec<PathBuf>> {
        let mut paths = BTreeSet::from_iter(modified_paths);
        paths.extend(self.edited_files.keys().cloned());
        let mut rejected_paths = Vec::new();
        for path in paths {
            let content = fs::read(self.root().join(&path)).ok();
            let is_original_unchanged = match self.edited_files.get(&path) {
                Some(previous) if *previous == content => continue,
                Some(previous) => *previous == fs::read(self.original.root().join(&path)).ok(),
                None => !self.original.list_modified_paths(&self.commit).await?.contains(&path),
            };
            if !is_original_unchanged
                || copy_file(self.root(), self.original.root(), &path).is_err()
            {
                rejected_paths.push(path.clone());
            }
            self.edited_files.insert(path, content);
        }
        Ok(rejected_paths)
    }

    /// Moves what a command created, or put in place of a symlink, to the original. Returns the paths
    /// that could not be moved.
    fn move_new_paths(&mut self, untracked_paths: Vec<PathBuf>) -> Vec<PathBuf> {
        let is_new =
            |path: &PathBuf| !self.initial_untracked.contains(path) && !self.links.contains(path);
        let replaced_links = self.links.iter().filter(|path| !self.root().join(path).is_symlink());
        let mut paths: Vec<PathBuf> =
            untracked_paths.into_iter().filter(is_new).chain(replaced_links.cloned()).collect();
        paths.retain(|path| self.move_to_original(path).is_err());
        paths
    }

    fn move_to_original(&mut self, path: &Path) -> io::Result<()> {
        let was_link = self.links.remove(path);
        let destination = prepare_destination(self.original.root(), path)?;
        if !was_link && destination.symlink_metadata().is_ok() {
            return Err(io::ErrorKind::AlreadyExists.into());
        }
        fs::rename(self.root().join(path), destination)?;
        self.link_to_original(path)
    }

    fn link_to_original(&mut self, path: &Path) -> io::Result<()> {
        symlink(self.original.root().join(path), prepare_destination(self.root(), path)?)?;
        self.links.insert(path.to_owned());
        Ok(())
    }
}

/// Creates the parent directories of `path` under `root`, and returns the joined path. It fails if
/// one of them is a symlink, which a task may have landed.
fn prepare_destination(root: &Path, path: &Path) -> io::Result<PathBuf> {
    if path.ancestors().skip(1).any(|ancestor| root.join(ancestor).is_symlink()) {
        return Err(io::ErrorKind::NotADirectory.into());
    }
    let destination = root.join(path);
    fs::create_dir_all(destination.parent().unwrap_or(root))?;
    Ok(destination)
}

/// Makes `path` under `destination_root` the same file as under `source_root`, or deletes it.
fn copy_file(source_root: &Path, destination_root: &Path, path: &Path) -> io::Result<()> {
    let source = source_root.join(path);
    let destination = prepare_destination(destination_root, path)?;
    if destination.symlink_metadata().is_ok_and(|metadata| !metadata.is_dir()) {
        fs::remove_file(&destination)?;
    }
    match fs::read_link(&source) {
        Ok(link_target) => symlink(link_target, destination),
        Err(_) if source.is_file() => fs::copy(source, destination).map(drop),
        Err(_) => Ok(()),
    }
}

/// Deletes the copies of `original` in `parent` that a killed backlog left.
fn remove_abandoned_copies(parent: &Path, original: &Repository) {
    for entry in fs::read_dir(parent).into_iter().flatten().flatten() {
        let path = entry.path();
        if entry.file_name().as_bytes().starts_with(DIRECTORY_PREFIX.as_bytes())
            && let Ok(common_directory) = fs::read(path.join(".git/commondir"))
            && common_directory == original.common_dir().as_os_str().as_bytes()
            && File::open(&path).is_ok_and(|directory| directory.try_lock().is_ok())
        {
            let _ = fs::remove_dir_all(path);
        }
    }
}

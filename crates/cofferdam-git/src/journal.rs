//! The journal of a checkout update, with which any process can complete or undo the update.
//!
//! It is a directory in the git directory, used under the landing lock:
//!
//! | Entry | Content |
//! |---|---|
//! | `update.json` | The [`Update`]. The checkout's `index.lock` has the same content, which proves its owner |
//! | `backup/` | A hard link to each file that the update replaces or deletes |
//! | `index` | The new index. It exists from the end of the backup until it is installed |
//! | `ref-update` | The ref, written just before git locks it |

use std::fs;
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use cofferdam_core::{Error, ErrorKind, IoContext, Result};
use serde::{Deserialize, Serialize};

use crate::{Oid, Repository};

const DIRECTORY_NAME: &str = "cofferdam-landing-journal";
const UPDATE_FILE: &str = "update.json";

/// The move of a branch that is checked out.
#[derive(Serialize, Deserialize)]
pub(crate) struct Update {
    pub(crate) branch: String,
    pub(crate) old: Oid,
    pub(crate) new: Oid,
    /// Whether git writes the files. If not, they are already in the checkout.
    pub(crate) writes_files: bool,
}

pub(crate) struct Journal {
    directory: PathBuf,
    git_dir: PathBuf,
    /// The content of `update.json`.
    serialized: Vec<u8>,
}

impl Journal {
    /// Returns whether any checkout of `repository` has a journal.
    pub(crate) fn exists(repository: &Repository) -> bool {
        get_directory(repository).exists()
    }

    /// Records `update`, and locks the index of `checkout`. The error's kind is `Busy` if another
    /// process has locked the index.
    pub(crate) fn begin(checkout: &Repository, update: &Update) -> Result<Self> {
        let directory = get_directory(checkout);
        // Relative, so that the repository can be moved before the next command.
        let git_dir =
            checkout.git_dir.strip_prefix(checkout.common_dir()).unwrap_or(&checkout.git_dir);
        let serialized = serde_json::to_vec(&(git_dir, update))
            .map_err(io::Error::from)
            .doing("write", &directory)?;
        fs::create_dir(&directory).doing("create", &directory)?;
        let journal = Self { directory, git_dir: checkout.git_dir.clone(), serialized };
        match journal.lock_index() {
            Ok(()) => Ok(journal),
            Err(error) => journal.remove().and(Err(error)),
        }
    }

    /// Opens the journal that an earlier process left. One that was not completely written is
    /// removed, since nothing else had been changed by then.
    pub(crate) fn open(repository: &Repository) -> Result<Option<(Self, Update)>> {
        let directory = get_directory(repository);
        let path = directory.join(UPDATE_FILE);
        let serialized = match fs::read(&path) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => Vec::new(),
            result => result.doing("read", &path)?,
        };
        let Ok((git_dir, update)) = serde_json::from_slice::<(PathBuf, Update)>(&serialized) else {
            return ignore_not_found(fs::remove_dir_all(&directory))
                .doing("remove", &directory)
                .map(|()| None);
        };
        let git_dir = repository.common_dir().join(git_dir).components().collect();
        Ok(Some((Self { directory, git_dir, serialized }, update)))
    }

    pub(crate) fn directory(&self) -> &Path {
        &self.directory
    }

    /// The git directory of the checkout that is updated.
    pub(crate) fn git_dir(&self) -> &Path {
        &self.git_dir
    }

    pub(crate) fn get_ref_update_path(&self) -> PathBuf {
        self.directory.join("ref-update")
    }

    /// Returns where the backup of the checkout's `path` is, if it has one.
    pub(crate) fn get_backup_path(&self, path: &Path) -> PathBuf {
        let name = cofferdam_core::cache::digest(path.as_os_str().as_bytes());
        self.directory.join("backup").join(name)
    }

    /// Backs up `paths` of the checkout at `root`, and then its index. Git replaces a file and never
    /// writes into it, so a hard link keeps the content, and restoring it needs no free space.
    pub(crate) fn back_up(&self, root: &Path, paths: &[&Path]) -> Result<()> {
        let directory = self.directory.join("backup");
        fs::create_dir(&directory).doing("create", &directory)?;
        for path in paths {
            let source = root.join(path);
            link_or_copy(&source, &self.get_backup_path(path)).doing("back up", &source)?;
        }
        let index = self.git_dir.join("index");
        link_or_copy(&index, &self.directory.join("index")).doing("back up", &index)
    }

    /// Returns whether git may have written files, and the new index is not installed yet.
    pub(crate) fn is_pending(&self) -> bool {
        self.directory.join("index").exists()
    }

    /// Returns false if the user has deleted `index.lock`, and so may have changed the index.
    pub(crate) fn owns_index_lock(&self) -> bool {
        fs::read(self.git_dir.join("index.lock")).is_ok_and(|content| content == self.serialized)
    }

    pub(crate) fn install_index(&self) -> Result<()> {
        let index = self.git_dir.join("index");
        fs::rename(self.directory.join("index"), &index).doing("replace", &index)
    }

    pub(crate) fn unlock_index(&self) -> Result<()> {
        let path = self.git_dir.join("index.lock");
        if self.owns_index_lock() { fs::remove_file(&path).doing("remove", &path) } else { Ok(()) }
    }

    /// Ends the update. The checkout must be in its old state or in its new state.
    pub(crate) fn remove(self) -> Result<()> {
        let index = self.directory.join("index");
        ignore_not_found(fs::remove_file(&index)).doing("remove", &index)?;
        self.unlock_index()?;
        fs::remove_dir_all(&self.directory).doing("remove", &self.directory)
    }

    fn lock_index(&self) -> Result<()> {
        let path = self.directory.join(UPDATE_FILE);
        fs::write(&path, &self.serialized).doing("write", &path)?;
        let lock_path = self.git_dir.join("index.lock");
        let result = fs::hard_link(&path, &lock_path).or_else(|_| {
            let written = fs::File::create_new(&lock_path)?.write_all(&self.serialized);
            written.inspect_err(|_| drop(fs::remove_file(&lock_path)))
        });
        match result {
            Err(cause) if cause.kind() == io::ErrorKind::AlreadyExists => Err(Error::new(
                ErrorKind::Busy,
                format!(
                    "{} exists: another git process is running, or has crashed",
                    lock_path.display()
                ),
            )),
            result => result.doing("create", &lock_path),
        }
    }
}

fn get_directory(repository: &Repository) -> PathBuf {
    repository.common_dir().join(DIRECTORY_NAME)
}

fn ignore_not_found(result: io::Result<()>) -> io::Result<()> {
    result
        .or_else(|cause| if cause.kind() == io::ErrorKind::NotFound { Ok(()) } else { Err(cause) })
}

/// Copies `source`, with its modification time, where the file system cannot link it to `target`.
pub(crate) fn link_or_copy(source: &Path, target: &Path) -> io::Result<()> {
    fs::hard_link(source, target).or_else(|_| {
        let metadata = source.symlink_metadata()?;
        if metadata.is_symlink() {
            return std::os::unix::fs::symlink(fs::read_link(source)?, target);
        }
        fs::copy(source, target)?;
        fs::File::open(target)?.set_modified(metadata.modified()?)
    })
}

//! A temporary checkout of one of the user's commits, for host commands. No agent can write to it.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use cofferdam_core::{IoContext, Result};

use crate::{Oid, Repository};

impl Repository {
    /// Checks out `commit`, with a detached HEAD, in the empty `directory`. The result shares this
    /// repository's refs and configuration as a linked worktree does. It is not registered, so
    /// deleting `directory` leaves no trace.
    ///
    /// # Errors
    ///
    /// Fails if `directory` cannot be written, or if git fails.
    pub async fn create_detached_checkout(&self, directory: &Path, commit: &Oid) -> Result<Self> {
        let git_directory = directory.join(".git");
        // With reftables, HEAD is stored in `reftable`, and the file only marks a git directory.
        fs::create_dir_all(git_directory.join("reftable"))
            .and_then(|()| fs::write(git_directory.join("HEAD"), format!("{commit}\n")))
            .and_then(|()| {
                fs::write(git_directory.join("commondir"), self.common_dir().as_os_str().as_bytes())
            })
            .doing("create", &git_directory)?;
        let checkout = Self::discover(directory).await?;
        checkout.git("update-ref").args(["--no-deref", "HEAD", commit.as_str()]).bytes().await?;
        let read_tree = checkout.git("read-tree").setting("core.sparseCheckout=false");
        read_tree.args(["--reset", "-u", "HEAD"]).bytes().await?;
        Ok(checkout)
    }

    /// Lists the untracked paths, ignored ones included. A directory with no tracked file is one entry.
    ///
    /// # Errors
    ///
    /// Fails if git fails.
    pub async fn list_untracked_paths(&self) -> Result<Vec<PathBuf>> {
        let listing = self.git("ls-files").args(["--others", "--directory", "-z"]).bytes().await?;
        Ok(parse_paths(&listing))
    }

    /// Lists the tracked files whose content in this checkout differs from `commit`'s.
    ///
    /// # Errors
    ///
    /// Fails if git fails.
    pub async fn list_modified_paths(&self, commit: &Oid) -> Result<Vec<PathBuf>> {
        let diff = self.git("diff").env("GIT_OPTIONAL_LOCKS", "0");
        let options = ["--name-only", "--no-renames", "--ignore-submodules", "-z"];
        Ok(parse_paths(&diff.args(options).args([commit.as_str(), "--"]).bytes().await?))
    }

    /// Lists up to `max_count` commits of the first-parent history of `tip`, newest first. Each
    /// entry is a commit followed by its parents.
    ///
    /// # Errors
    ///
    /// Fails if git fails.
    pub async fn list_first_parent_history(
        &self,
        tip: &Oid,
        max_count: usize,
    ) -> Result<Vec<Vec<Oid>>> {
        let rev_list = self.git("rev-list").args(["--first-parent", "--parents"]);
        let limit = format!("--max-count={max_count}");
        let listing = rev_list.args([&limit, tip.as_str(), "--"]).text().await?;
        listing.lines().map(|line| line.split(' ').map(str::parse).collect()).collect()
    }
}

/// Splits NUL-terminated paths, and drops the slash that git appends to a directory.
fn parse_paths(listing: &[u8]) -> Vec<PathBuf> {
    let entries = listing.split(|&byte| byte == 0).filter(|entry| !entry.is_empty());
    entries.map(|entry| Path::new(OsStr::from_bytes(entry)).components().collect()).collect()
}

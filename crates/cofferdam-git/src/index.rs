//! The index of a private repository that lies over the user's own checkout.

use std::fs::{self, File};
use std::io;
use std::path::Path;

use cofferdam_core::{IoContext, Result};

use crate::Settings;
use crate::replica::Replica;

impl Replica {
    /// Fills the index from the base. Where it can, it keeps what the user's index knows of
    /// unchanged files, so that the sandbox need not read them all.
    pub(crate) async fn index_users_files(&self, settings: &Settings) -> Result<()> {
        // To git, a file that differs only in what a filter strips is unchanged. It must be saved.
        if settings.clean_filters().is_empty() {
            match self.borrow_index().await {
                Ok(true) => return Ok(()),
                Ok(false) => {}
                // It only saves time, and a checkout may have no index, or a damaged one.
                Err(error) => tracing::debug!(%error, "the user's index is of no use"),
            }
        }
        self.git("read-tree").arg("HEAD").bytes().await.map(drop)
    }

    /// False if the user's index hides changes, as `--assume-unchanged` does, or has a conflict.
    async fn borrow_index(&self) -> Result<bool> {
        let folder = self.path("cofferdam");
        let scratch = tempfile::tempdir_in(&folder).doing("write to", &folder)?;
        let (users, copy) = (self.original.git_dir.join("index"), scratch.path().join("index"));
        copy_with_time(&users, &copy).doing("copy", &users)?;
        let git = |verb| self.original.git(verb).with_scratch_index(scratch.path());
        let listed = git("ls-files").args(["-v", "-z"]).bytes().await?;
        if !listed.split_inclusive(|&byte| byte == 0).all(|entry| entry.starts_with(b"H ")) {
            return Ok(false);
        }
        // The git in an image may know neither.
        let plain =
            git("read-tree").setting("core.untrackedCache=false").setting("index.skipHash=false");
        plain.args(["--reset", "-i", self.seed.base.as_str()]).bytes().await?;
        fs::rename(&copy, self.path("index")).doing("move", &copy).map(|()| true)
    }
}

/// Git distrusts an entry that is as new as its index, so the copy must not seem newer.
fn copy_with_time(from: &Path, to: &Path) -> io::Result<()> {
    let (mut from, mut to) = (File::open(from)?, File::create(to)?);
    io::copy(&mut from, &mut to)?;
    to.set_modified(from.metadata()?.modified()?)
}

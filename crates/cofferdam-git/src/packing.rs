//! Packs part of the user's history, and tests which commits belong to it.

use std::collections::HashSet;
use std::path::Path;

use cofferdam_core::Result;

use crate::git::{Git, lines, text_of};
use crate::{Oid, Repository};

/// The number of recent first-parent commits that a cache's first pack omits. That pack then stays
/// usable after an amend, a rebase, or a switch to a branch that forked within those commits.
pub(crate) const RECENT_COMMIT_COUNT: usize = 100;

/// Where a pack is used, which decides what git optimises for.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum PackUse {
    /// On this machine: existing deltas are reused, but git searches for no others.
    Local,
    /// On another machine: the pack is as small as git's defaults make it.
    Network,
}

/// Writes packs of the objects in `repository` to the object directory `objects_directory`.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Packer<'a> {
    pub(crate) repository: &'a Repository,
    /// Whether `repository` is a partial clone, whose missing objects are skipped.
    pub(crate) is_partial: bool,
    pub(crate) objects_directory: &'a Path,
    pub(crate) pack_use: PackUse,
}

impl Packer<'_> {
    /// Packs the objects that are reachable from `included` but not from `excluded`. Returns the
    /// pack's name, or `None` if there are no such objects.
    pub(crate) async fn pack_history(
        &self,
        included: &[Oid],
        excluded: &[Oid],
    ) -> Result<Option<Oid>> {
        let revisions = lines(included) + &lines(excluded.iter().map(|tip| format!("^{tip}")));
        if self.is_partial {
            // Unlike `pack-objects`, `rev-list` can skip a missing tree.
            let list = self.repository.git("rev-list");
            let list = list.args(["--objects", "--missing=allow-any", "--stdin"]);
            return self.pack_objects(&list.feed(revisions.as_bytes()).await?).await;
        }
        let mut command = self.build_command().arg("--revs");
        if !excluded.is_empty() {
            // Loading a large repository's bitmaps takes longer than walking a few commits.
            command = command.setting("pack.useBitmaps=false");
        }
        write_pack(command, self.objects_directory, revisions.as_bytes()).await
    }

    /// Packs the objects that the lines of `object_list` name, and nothing that they refer to.
    pub(crate) async fn pack_objects(&self, object_list: &[u8]) -> Result<Option<Oid>> {
        write_pack(self.build_command(), self.objects_directory, object_list).await
    }

    fn build_command(&self) -> Git {
        // Git writes a pack in its own object directory and renames it, which fails across file
        // systems. So the output directory is git's own, and the user's is an alternate.
        let command = self.repository.git("pack-objects");
        let command = command.writing_objects_to(self.objects_directory, self.repository);
        match self.pack_use {
            // The object cache syncs the packs that it keeps.
            PackUse::Local => {
                command.setting("core.fsync=none").args(["--window=0", "--compression=1"])
            }
            PackUse::Network => command,
        }
    }
}

/// Runs the `pack-objects` command `command` on `input`, with its output in `objects_directory`.
/// Returns the pack's name, or `None` if it would be empty.
pub(crate) async fn write_pack(
    command: Git,
    objects_directory: &Path,
    input: &[u8],
) -> Result<Option<Oid>> {
    let command = command
        .setting("pack.packSizeLimit=0")
        .setting("pack.writeReverseIndex=false")
        .args(["--quiet", "--non-empty", "--delta-base-offset"])
        .arg(objects_directory.join("pack/pack"));
    let name = text_of(&command.feed(input).await?);
    (!name.is_empty()).then(|| name.parse()).transpose()
}

impl Repository {
    /// Returns those of the commits `candidates` that are in the history of `revisions`, which are
    /// arguments of `git rev-list`. A commit that has been pruned is not.
    pub(crate) async fn filter_reachable(
        &self,
        candidates: impl IntoIterator<Item = &Oid>,
        revisions: &[String],
    ) -> Result<HashSet<Oid>> {
        let (known, mut unknown): (Vec<Oid>, Vec<Oid>) = candidates
            .into_iter()
            .cloned()
            .partition(|commit| revisions.iter().any(|revision| revision == commit.as_str()));
        // `--ignore-missing` would make a pruned commit look reachable.
        let unreachable = match self.list_unreachable(&unknown, revisions).await {
            Ok(unreachable) => unreachable,
            Err(_) => {
                unknown = self.existing(unknown.iter()).await?;
                self.list_unreachable(&unknown, revisions).await?
            }
        };
        let unreachable: HashSet<&str> = unreachable.lines().collect();
        unknown.retain(|commit| !unreachable.contains(commit.as_str()));
        Ok(known.into_iter().chain(unknown).collect())
    }

    /// Lists the history of `commits` without that of `revisions`, one id to a line.
    async fn list_unreachable(&self, commits: &[Oid], revisions: &[String]) -> Result<String> {
        if commits.is_empty() {
            return Ok(String::new());
        }
        let list = self.git("rev-list").env("GIT_NO_LAZY_FETCH", "1");
        list.args(commits.iter().map(Oid::as_str))
            .arg("--not")
            .args(revisions)
            .arg("--")
            .text()
            .await
    }
}

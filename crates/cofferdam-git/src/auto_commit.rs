//! Selects the uncommitted changes that Cofferdam commits for the agent.

use std::collections::HashMap;

use cofferdam_core::runner::Runner;
use cofferdam_core::{Command, Result};

use crate::git::{lines, text_of};
use crate::quoting::unquote_path;
use crate::saving::Source;
use crate::survey::Change;
use crate::{Agent, Oid, Repository, Vault};

/// The size of the largest file that is committed automatically. GitHub warns above this size.
pub const MAX_AUTO_COMMIT_BYTES: u64 = 50 << 20;

/// The agent's uncommitted changes, and how to commit them.
#[derive(Debug)]
pub struct Leftovers {
    /// The automatic commit.
    pub commit: AutoCommit,
    /// The files that `commit` omits, because they exceed [`MAX_AUTO_COMMIT_BYTES`]. They remain in
    /// the workspace and in the snapshot.
    pub oversized_paths: Vec<String>,
}

/// Whether an automatic commit is needed, and possible.
#[derive(Debug)]
pub enum AutoCommit {
    /// There is nothing to commit.
    None,
    /// The command that creates the commit. It reads the message from stdin.
    Command(Command),
    /// The path of a tracked file that also has edits by a hook or the user, which must not be
    /// committed.
    Entangled(String),
}

impl Vault {
    /// Lists the paths of the agent's own uncommitted changes at the last save, oversized files
    /// included. Changes inside submodules and to files that hooks or copies created are omitted.
    pub fn list_uncommitted_paths(&self) -> Vec<String> {
        self.top().changes.committable().map(|change| unquote_path(change.path())).collect()
    }

    /// Prepares the commit of the agent's uncommitted changes, except those inside submodules.
    /// Nothing may have run in the sandbox since the last save.
    ///
    /// # Errors
    ///
    /// Fails if git fails on the host or in the sandbox.
    pub async fn leftovers(&self, runner: &Runner) -> Result<Leftovers> {
        let top = self.top();
        let changes = &top.changes;
        let committable: Vec<&Change> = changes.committable().collect();
        let omit_nothing = |commit| Leftovers { commit, oversized_paths: Vec::new() };
        if committable.is_empty() {
            return Ok(omit_nothing(AutoCommit::None));
        }
        if let Some(path) = changes.entangled() {
            return Ok(omit_nothing(AutoCommit::Entangled(unquote_path(path))));
        }
        let live = top.live(runner, Agent::Stopped, self.limits());
        let foreign_entries = changes.to_foreign_files().map(Change::committed).collect();
        // An oversized file is rare, so the snapshot does not wait for the sizes.
        let (snapshot, oversized) = tokio::join!(
            live.snapshot(&changes.at, foreign_entries),
            find_oversized(&top.ledger.repository, &committable)
        );
        let (mut snapshot, oversized) = (snapshot?, oversized?);
        let oversized_paths = oversized.iter().map(|change| unquote_path(change.path())).collect();
        if oversized.len() == committable.len() {
            return Ok(Leftovers { commit: AutoCommit::None, oversized_paths });
        }
        if !oversized.is_empty() {
            let entries = oversized.iter().map(|change| change.committed()).collect();
            snapshot = live.snapshot(&changes.at, entries).await?;
        }
        let command = Command::shell(include_str!("scripts/commit.sh")).args([snapshot.as_str()]);
        Ok(Leftovers { commit: AutoCommit::Command(command), oversized_paths })
    }
}

/// Returns the `changes` whose file exceeds the limit. A file that was already committed above the
/// limit is exempt, and so is a Git LFS file, whose blob is a pointer.
async fn find_oversized<'a>(
    repository: &Repository,
    changes: &[&'a Change],
) -> Result<Vec<&'a Change>> {
    let blobs = changes.iter().flat_map(|change| [change.committed_blob(), change.current_blob()]);
    let request = lines(blobs.flatten());
    let query = repository.git("cat-file").arg("--batch-check=%(objectname) %(objectsize)");
    let response = text_of(&query.arg("--buffer").feed(request.as_bytes()).await?);
    let sizes: HashMap<&str, u64> = response
        .lines()
        .filter_map(|line| line.split_once(' '))
        .filter_map(|(blob, size)| Some((blob, size.parse().ok()?)))
        .collect();
    let exceeds_limit = |blob: Option<Oid>| {
        blob.and_then(|blob| sizes.get(blob.as_str())) > Some(&MAX_AUTO_COMMIT_BYTES)
    };
    let is_oversized = |change: &&Change| {
        exceeds_limit(change.current_blob()) && !exceeds_limit(change.committed_blob())
    };
    Ok(changes.iter().copied().filter(is_oversized).collect())
}

//! Moves a branch together with its checkout's files and index, completely or not at all.
//!
//! The move of the branch is the commit point. Before it, an update that fails or is killed is rolled
//! back; after it, only the new index remains to be installed.

use std::fs;
use std::path::Path;
use std::time::{Duration, Instant};

use cofferdam_core::{Error, ErrorKind, Result};

use crate::checkout::{Difference, differences, paths};
use crate::journal::{Journal, Update};
use crate::obstructions::{find_obstruction, read_metadata};
use crate::ref_update::mark_contention;
use crate::rollback::restore_files;
use crate::{Lock, Repository};

const ACTIVE_UPDATE_TIMEOUT: Duration = Duration::from_secs(3);
const POLL_INTERVAL: Duration = Duration::from_millis(5);

impl Repository {
    /// Performs `update`, which consists of `changes`, in this checkout. `lock` is the landing lock.
    /// The error's kind is `Busy` if another attempt may succeed.
    pub(crate) async fn update_checkout(
        &self,
        update: &Update,
        changes: &[Difference],
        lock: &Lock,
    ) -> Result<()> {
        let changes = if update.writes_files { changes } else { &[] };
        if let Some(obstruction) = find_obstruction(self, changes).await? {
            return Err(build_overwrite_error(&obstruction));
        }
        let journal = Journal::begin(self, update)?;
        let Err(mut error) = self.apply_update(&journal, update, changes, lock).await else {
            // The branch has moved. If the rest fails, the next command completes it.
            if let Err(error) = journal.install_index().and_then(|()| journal.remove()) {
                tracing::warn!("{error}");
            }
            return Ok(());
        };
        // Git checks every path before it writes any.
        if let Some(path) = parse_overwritten_path(&error.message) {
            return journal.remove().and(Err(build_overwrite_error(path)));
        }
        // Git may have been killed after it moved the branch.
        match self.resolve_journal(journal, update).await {
            Ok(true) => return Ok(()),
            Ok(false) => {}
            Err(rollback_error) => {
                error.kind = ErrorKind::Git;
                error.message += &format!("; {rollback_error}");
            }
        }
        Err(error)
    }

    async fn apply_update(
        &self,
        journal: &Journal,
        update: &Update,
        changes: &[Difference],
        lock: &Lock,
    ) -> Result<()> {
        let ref_name = format!("refs/heads/{}", update.branch);
        if !self.has_checked_out(&ref_name).await? {
            let message = format!("{} is no longer checked out", update.branch);
            return Err(Error::new(ErrorKind::Busy, message));
        }
        let is_file = |path: &&Path| {
            read_metadata(self.root(), path).is_some_and(|file| file.is_file() || file.is_symlink())
        };
        let existing: Vec<&Path> =
            changes.iter().map(|change| &*change.path).filter(is_file).collect();
        journal.back_up(self.root(), &existing)?;
        let script = self
            .git("read-tree")
            .durable()
            .holding(lock.share())
            .env("COFFERDAM_JOURNAL", &journal.directory().to_string_lossy())
            .env("COFFERDAM_REFRESH", if existing.is_empty() { "" } else { "1" })
            .env("COFFERDAM_MODE", if update.writes_files { "-u" } else { "-i" })
            .env("COFFERDAM_REF", &ref_name)
            .env("COFFERDAM_OLD", update.old.as_str())
            .env("COFFERDAM_NEW", update.new.as_str())
            .in_script(include_str!("scripts/update_checkout.sh"));
        script.bytes().await.map(drop).map_err(|mut error| {
            error.message = summarize_failure(&error.message);
            mark_contention(error)
        })
    }

    async fn has_checked_out(&self, ref_name: &str) -> Result<bool> {
        // With a reftable, the file has only a placeholder.
        let head = fs::read_to_string(self.git_dir.join("HEAD")).unwrap_or_default();
        Ok(head.trim_end().strip_prefix("ref: ") == Some(ref_name)
            || self.git("symbolic-ref").args(["--quiet", "HEAD"]).answer().await?.as_deref()
                == Some(ref_name))
    }

    /// Completes the `update` of this checkout if its branch has moved, and otherwise undoes it.
    /// Returns whether it is complete. After an error the index is unlocked and the journal remains.
    async fn resolve_journal(&self, journal: Journal, update: &Update) -> Result<bool> {
        self.remove_stale_ref_locks(&journal.get_ref_update_path()).await;
        let result = if journal.is_pending() {
            self.complete_or_roll_back(&journal, update).await
        } else {
            Ok(false)
        };
        match result {
            Ok(is_complete) => journal.remove().map(|()| is_complete),
            Err(mut error) => {
                journal.unlock_index()?;
                error.message = format!(
                    "the checkout is partly updated, and the next command tries again to restore it from {}: {error}",
                    journal.directory().display()
                );
                Err(error)
            }
        }
    }

    async fn complete_or_roll_back(&self, journal: &Journal, update: &Update) -> Result<bool> {
        let Update { branch, old, new, .. } = update;
        let tip = self.tip(branch).await?;
        if let Some(tip) = tip.filter(|tip| tip != old)
            && journal.get_ref_update_path().exists()
            && self.is_ancestor(new, &tip).await?
        {
            if journal.owns_index_lock() {
                journal.install_index()?;
            } else if self.head().await?.commit == *new {
                // This fails only if the user has since staged other changes to the same files.
                let merge = self.git("read-tree").args(["-m", "-i", old.as_str(), new.as_str()]);
                merge.attempt(tokio::io::empty()).await?;
            }
            return Ok(true);
        }
        if !update.writes_files {
            return Ok(false);
        }
        let changes = differences(self, old, new).await?;
        let mut changes: Vec<&Difference> = changes.iter().collect();
        if !journal.owns_index_lock() {
            // What the user has staged, committed or checked out since is theirs.
            let diff = self.git("diff-index").args(["--cached", "--name-only", "-z", old.as_str()]);
            let staged = paths(&diff.arg("--").bytes().await?);
            changes.retain(|change| !staged.contains(&change.path));
        }
        restore_files(self, journal, &changes).await.map(|()| false)
    }

    /// Repairs what a killed process left: ref locks, and a partly updated checkout. It waits only
    /// briefly for an update in progress, whose git may have outlived its owner. A failure is logged; the next landing reports it.
    pub async fn repair_if_idle(&self) {
        self.clean_up_killed_updates().await;
        let deadline = Instant::now() + ACTIVE_UPDATE_TIMEOUT;
        while Journal::exists(self) && Instant::now() < deadline {
            if let Ok(Some(_lock)) = Lock::try_for_landing(self) {
                if let Err(error) = self.repair_checkout().await {
                    tracing::warn!("{error}");
                }
                return;
            }
            tokio::time::sleep(POLL_INTERVAL).await;
        }
    }

    /// Waits for a landing that a killed process left to git, and then repairs the repository.
    ///
    /// # Errors
    ///
    /// Fails if the landing lock cannot be taken.
    pub async fn settle_landing(&self) -> Result<()> {
        drop(Lock::for_landing(self).await?);
        self.repair_if_idle().await;
        Ok(())
    }

    /// Takes the landing lock, and repairs the checkout that its previous holder was updating.
    pub(crate) async fn lock_for_landing(&self) -> Result<Lock> {
        let lock = Lock::for_landing(self).await?;
        self.repair_checkout().await.map(|()| lock)
    }

    async fn repair_checkout(&self) -> Result<()> {
        let Some((journal, update)) = Journal::open(self)? else { return Ok(()) };
        let checkout = if journal.git_dir() == self.git_dir {
            Some(self.clone())
        } else {
            self.find_checkout(journal.git_dir()).await?
        };
        match checkout {
            Some(checkout) => checkout.resolve_journal(journal, &update).await.map(drop),
            None => journal.remove(),
        }
    }

    /// Returns the checkout whose git directory is `git_dir`, unless it has been deleted.
    async fn find_checkout(&self, git_dir: &Path) -> Result<Option<Self>> {
        let listing = self.git("worktree").args(["list", "--porcelain", "-z"]).text().await?;
        for root in listing.split('\0').filter_map(|field| field.strip_prefix("worktree ")) {
            if let Ok(checkout) = Self::discover(Path::new(root)).await
                && checkout.git_dir == git_dir
            {
                return Ok(Some(checkout));
            }
        }
        Ok(None)
    }
}

/// Returns the path in a `message` of `read-tree` that refuses to overwrite or remove a file.
fn parse_overwritten_path(message: &str) -> Option<&str> {
    let endings = [
        "' not uptodate",
        "' would be overwritten",
        "' would be removed",
        "' would lose untracked",
    ];
    let prefix = endings.iter().find_map(|ending| message.split_once(ending))?.0;
    let beginnings = ["Entry '", "Untracked working tree file '", "Updating '"];
    beginnings.iter().find_map(|beginning| Some(prefix.split_once(beginning)?.1))
}

/// Shortens the script's error `message`: on a full disk, git prints a line for each file.
fn summarize_failure(message: &str) -> String {
    const MAX_LINES: usize = 4;
    let stderr_text = message.split_once("failed: ").map_or(message, |(_, rest)| rest);
    let first_lines: Vec<&str> = stderr_text.lines().take(MAX_LINES).collect();
    // Git omits the cause of a failed write.
    let cause = if stderr_text.contains("unable to write") { " (is the disk full?)" } else { "" };
    format!("git could not update the checkout{cause}: {}", first_lines.join("\n"))
}

fn build_overwrite_error(obstruction: &str) -> Error {
    Error::new(ErrorKind::Git, format!("landing would overwrite your own {obstruction}"))
}

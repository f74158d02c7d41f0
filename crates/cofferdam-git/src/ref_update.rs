//! Updates refs, and removes the lock files that a killed update leaves.
//!
//! Git does not record who owns a lock file. So the instructions of each update are in a file, which
//! git reads as its stdin and which is `flock`ed until git exits. An unlocked file names the refs of
//! an update that was killed.

use std::fs::{self, File};
use std::io::{self, Seek, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use cofferdam_core::{Error, ErrorKind, Result};
use tempfile::NamedTempFile;

use crate::Repository;
use crate::git::failure;

const INSTRUCTIONS_PREFIX: &str = "cofferdam-ref-update-";
/// Git's default of 100 ms is too short when a dozen runs delete refs at once.
const LOCK_TIMEOUT: Duration = Duration::from_secs(10);
/// A running git holds a ref's lock for milliseconds, so one that is this old has no owner.
const STALE_LOCK_AGE: Duration = Duration::from_secs(2);
const POLL_INTERVAL: Duration = Duration::from_millis(20);

impl Repository {
    /// Applies the lines of `git update-ref --stdin`, all or none. The error's kind is `Busy` if
    /// another process holds a lock or has moved a ref.
    pub(crate) async fn update_refs(&self, instructions: &str) -> Result<()> {
        if instructions.is_empty() {
            return Ok(());
        }
        match self.run_update_ref(instructions).await {
            Err(error) if error.kind == ErrorKind::Busy && self.clean_up_killed_updates().await => {
                self.run_update_ref(instructions).await
            }
            result => result,
        }
    }

    async fn run_update_ref(&self, instructions: &str) -> Result<()> {
        // On a full disk there is no file, and deleting a ref must still work.
        let file = self.write_instructions(instructions).ok();
        let update = self
            .git("update-ref")
            .durable()
            .holding(file.as_ref().and_then(|file| file.as_file().try_clone().ok()))
            .setting(format!("core.packedRefsTimeout={}", LOCK_TIMEOUT.as_millis()))
            .setting(format!("reftable.lockTimeout={}", LOCK_TIMEOUT.as_millis()))
            .args(["-m", "cofferdam", "--stdin"]);
        let output = update.attempt(instructions.as_bytes()).await?;
        if let (None, Some(file)) = (output.status.code(), &file) {
            self.remove_stale_ref_locks(file.path()).await;
        }
        output.status.success().ok_or_else(|| mark_contention(failure("update-ref", &output)))
    }

    fn write_instructions(&self, instructions: &str) -> io::Result<NamedTempFile> {
        let mut file = NamedTempFile::with_prefix_in(INSTRUCTIONS_PREFIX, self.common_dir())?;
        file.as_file().lock()?;
        file.write_all(instructions.as_bytes())?;
        file.rewind()?;
        Ok(file)
    }

    /// Removes the lock files of killed updates. Returns whether there was such an update.
    pub(crate) async fn clean_up_killed_updates(&self) -> bool {
        let entries = fs::read_dir(self.common_dir()).into_iter().flatten().flatten();
        let paths: Vec<PathBuf> = entries
            .filter(|entry| entry.file_name().to_string_lossy().starts_with(INSTRUCTIONS_PREFIX))
            .map(|entry| entry.path())
            .collect();
        let mut found_update = false;
        for path in paths {
            if File::open(&path).is_ok_and(|file| file.try_lock().is_ok()) {
                self.remove_stale_ref_locks(&path).await;
                let _ = fs::remove_file(&path);
                found_update = true;
            }
        }
        found_update
    }

    /// Removes the lock files that the killed update in `instructions_path` can have created.
    pub(crate) async fn remove_stale_ref_locks(&self, instructions_path: &Path) {
        let Ok(started_at) = instructions_path.metadata().and_then(|file| file.modified()) else {
            return;
        };
        let instructions = fs::read_to_string(instructions_path).unwrap_or_default();
        let refs = instructions.lines().filter_map(|line| line.split(' ').nth(1));
        let shared_locks = ["packed-refs.new", "packed-refs.lock", "reftable/tables.list.lock"];
        let lock_paths: Vec<PathBuf> = refs
            .map(|name| self.common_dir().join(format!("{name}.lock")))
            .chain(shared_locks.map(|name| self.common_dir().join(name)))
            .chain(["HEAD.lock", "reftable/tables.list.lock"].map(|name| self.git_dir.join(name)))
            .collect();
        let update_period = started_at..started_at + LOCK_TIMEOUT + STALE_LOCK_AGE;
        for path in lock_paths {
            let identify = || {
                let metadata = path.metadata().ok()?;
                Some((metadata.ino(), metadata.modified().ok()?))
            };
            let Some(identity @ (_, modified_at)) = identify() else { continue };
            while update_period.contains(&modified_at) && identify() == Some(identity) {
                // A time in the future means that the clock was set back since.
                if modified_at.elapsed().is_ok_and(|age| age < STALE_LOCK_AGE) {
                    tokio::time::sleep(POLL_INTERVAL).await;
                } else {
                    let _ = fs::remove_file(&path);
                    break;
                }
            }
        }
    }
}

/// Sets the kind of git's `error` to `Busy` if another process was using the repository.
pub(crate) fn mark_contention(mut error: Error) -> Error {
    let messages = [
        ".lock': File exists",
        "cannot lock references",
        "but expected",
        "reference already exists",
    ];
    if messages.iter().any(|message| error.message.contains(message)) {
        error.kind = ErrorKind::Busy;
    }
    error
}

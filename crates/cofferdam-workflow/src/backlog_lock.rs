//! Mutual exclusion between backlogs that share a source or a task.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use cofferdam::{Error, ErrorKind, Result, RunId};
use cofferdam_core::{IoContext, cache};
use serde::{Deserialize, Serialize};

use crate::Source;
use crate::shop::Shop;

/// The exclusive right to a source and its tasks. The kernel releases it if the process dies.
pub(crate) struct BacklogLock {
    _file: File,
    path: PathBuf,
}

/// The content of a lock file.
#[derive(Serialize, Deserialize)]
struct LockOwner {
    process_id: u32,
    started_at: String,
    source_name: String,
    /// `None` for tasks that the caller passed in directly.
    source_digest: Option<String>,
    /// In lowercase.
    task_ids: BTreeSet<String>,
}

impl BacklogLock {
    /// Locks the source of `shop` and `task_ids`, or returns an error that names their owner.
    pub(crate) fn acquire<'a>(
        shop: &Shop,
        task_ids: impl Iterator<Item = &'a str>,
    ) -> Result<Self> {
        let (source_name, source_digest) = identify_source(&shop.backlog.source);
        let owner = LockOwner {
            process_id: std::process::id(),
            started_at: humantime::format_rfc3339_seconds(SystemTime::now()).to_string(),
            source_name,
            source_digest,
            task_ids: task_ids.map(str::to_lowercase).collect(),
        };
        let directory = shop.journal.create_lock_directory()?;
        // Of two backlogs that start together, exactly one must see the other.
        let directory_lock = File::open(&directory).doing("open", &directory)?;
        directory_lock.lock().doing("lock", &directory)?;
        for entry in fs::read_dir(&directory).doing("read", &directory)?.flatten() {
            if let Some(other) = read_live_owner(&entry.path()) {
                owner.require_disjoint_from(&other)?;
            }
        }
        let path = directory.join(RunId::generate().as_str());
        let file = create_lock_file(&path, &owner).doing("write", &path)?;
        Ok(Self { _file: file, path })
    }
}

impl Drop for BacklogLock {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path);
    }
}

impl LockOwner {
    fn require_disjoint_from(&self, other: &Self) -> Result<()> {
        let shared = match self.task_ids.intersection(&other.task_ids).next() {
            Some(task_id) => format!("task {task_id}"),
            None if self.source_digest.is_some() && self.source_digest == other.source_digest => {
                "the same tasks".to_owned()
            }
            None => return Ok(()),
        };
        let Self { process_id, started_at, source_name, .. } = other;
        let message = format!(
            "another backlog is at work on {shared}: process {process_id}, started at {started_at} on {source_name}"
        );
        Err(Error::new(ErrorKind::Busy, message)
            .with_hint("run this one again when that has ended"))
    }
}

fn create_lock_file(path: &Path, owner: &LockOwner) -> io::Result<File> {
    let mut file = File::create_new(path)?;
    file.lock()?;
    file.write_all(&serde_json::to_vec(owner)?)?;
    Ok(file)
}

/// Returns the owner of the lock file at `path`. A file whose owner has exited is deleted.
fn read_live_owner(path: &Path) -> Option<LockOwner> {
    if File::open(path).ok()?.try_lock().is_ok() {
        let _ = fs::remove_file(path);
        return None;
    }
    serde_json::from_slice(&fs::read(path).ok()?).ok()
}

/// Returns a name for `source` and a digest of it. A command or a goal may contain a secret, so
/// neither is part of the name.
fn identify_source(source: &Source) -> (String, Option<String>) {
    let (name, detail) = match source {
        Source::Tasks(_) => return ("a list of its own".to_owned(), None),
        Source::File(path) => {
            (path.canonicalize().unwrap_or_else(|_| path.clone()).display().to_string(), "")
        }
        Source::Command(command) => ("the output of a command".to_owned(), &**command),
        Source::GitHub(label) => (format!("the issues labelled {label}"), ""),
        Source::Plan { goal, .. } => ("a plan".to_owned(), goal.trim()),
    };
    let digest = cache::digest(format!("{name} {detail}"));
    (name, Some(digest))
}

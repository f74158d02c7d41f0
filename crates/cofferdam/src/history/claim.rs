//! Who has a run now, and which runs have left something behind.

use std::fs::{self, DirBuilder, File, TryLockError};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use cofferdam_core::{Error, ErrorKind, IoContext, Result, RunId};
use cofferdam_git::Repository;

use super::Record;

/// A glance at whether a run is live holds its lock for a moment, and so can a dead process's child.
const PATIENCE: Duration = Duration::from_millis(500);

/// The sole right to change a run's record. The kernel frees it when its holder dies.
#[derive(Debug)]
pub(crate) struct Claim {
    _lock: File,
    folder: PathBuf,
    marker: PathBuf,
}

/// A file here for each run that may have a sandbox spares a new run the reading of every record.
pub(super) fn markers(git_dir: &Path) -> PathBuf {
    git_dir.join("cofferdam/open")
}

/// Another run's `forget` may delete an empty parent between the two steps.
fn create_in(folder: &Path, name: &str) -> Result<File> {
    let attempt = || {
        DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
        File::create(folder.join(name))
    };
    attempt().or_else(|_| attempt()).or_else(|_| attempt()).doing("write to", folder)
}

impl Claim {
    pub(crate) async fn take(repository: &Repository, id: &RunId) -> Result<Self> {
        let (folder, began) = (Record::folder(repository, id), Instant::now());
        let lock = create_in(&folder, "lock")?;
        loop {
            match lock.try_lock() {
                Ok(()) => break,
                Err(TryLockError::Error(cause)) => return Err(cause).doing("lock", &folder),
                Err(TryLockError::WouldBlock) if began.elapsed() > PATIENCE => {
                    return Err(Error::new(ErrorKind::Busy, format!("run {id} is still going"))
                        .with_hint(format!("wait for it: cofferdam logs {id} --follow")));
                }
                Err(TryLockError::WouldBlock) => tokio::time::sleep(PATIENCE / 50).await,
            }
        }
        Ok(Self { _lock: lock, folder, marker: markers(repository.common_dir()).join(id.as_str()) })
    }

    /// Claims a run that has a record, and reads that afresh.
    pub(crate) async fn take_existing(
        repository: &Repository,
        id: &RunId,
    ) -> Result<(Self, Record)> {
        Record::read(&Record::folder(repository, id))?;
        let claim = Self::take(repository, id).await?;
        Record::read(&claim.folder).map(|record| (claim, record))
    }

    pub(crate) fn is_held(folder: &Path) -> bool {
        File::open(folder.join("lock")).is_ok_and(|lock| lock.try_lock_shared().is_err())
    }

    pub(crate) fn mark_open(&self) -> Result<()> {
        let (folder, id) = self.marker.parent().zip(self.marker.file_name()).expect("it has both");
        create_in(folder, &id.to_string_lossy()).map(drop)
    }

    pub(crate) fn is_marked(repository: &Repository, id: &RunId) -> bool {
        markers(repository.common_dir()).join(id.as_str()).exists()
    }

    pub(crate) fn is_marked_open(&self) -> bool {
        self.marker.exists()
    }

    /// Once the sandbox, its folder and its temporary refs are gone.
    pub(crate) fn mark_clean(&self) {
        let _ = fs::remove_file(&self.marker);
    }

    /// Deletes the record and the logs.
    pub(crate) fn forget(&self) -> io::Result<()> {
        self.mark_clean();
        fs::remove_dir_all(&self.folder)?;
        let parents =
            self.marker.parent().into_iter().chain(self.folder.ancestors().skip(1).take(2));
        parents.for_each(|parent| drop(fs::remove_dir(parent)));
        Ok(())
    }
}

/// The runs that nobody has, though their sandbox was not cleaned up.
pub(crate) fn interrupted(repository: &Repository) -> Vec<RunId> {
    let markers = fs::read_dir(markers(repository.common_dir())).into_iter().flatten().flatten();
    let abandoned = markers.filter_map(|marker| {
        let id = marker.file_name().to_str()?.parse().ok()?;
        let folder = Record::folder(repository, &id);
        // In this order: a run that ends well gives up its marker before its lock.
        let is_abandoned = !Claim::is_held(&folder) && marker.path().exists();
        (is_abandoned && !Record::read(&folder).ok()?.is_open_elsewhere(repository)).then_some(id)
    });
    abandoned.collect()
}

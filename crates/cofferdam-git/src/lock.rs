use std::fs::{self, File, TryLockError};
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use cofferdam_core::{Error, ErrorKind, IoContext, Result, RunId};

use crate::Repository;

const LANDING_PATIENCE: Duration = Duration::from_secs(10 * 60);

/// A lock that holds across processes, and that the kernel frees when its holder dies.
#[derive(Debug)]
pub struct Lock {
    file: File,
    path: PathBuf,
}

impl Lock {
    /// Claims a named branch for one run, or says which run has it.
    pub fn on_branch(repository: &Repository, branch: &str, id: &RunId) -> Result<Self> {
        // Without case, as on macOS.
        let name = cofferdam_core::cache::digest(branch.to_lowercase());
        let path = repository.common_dir().join(format!("cofferdam-branch-{name}"));
        let Some(lock) = Self::try_at(&path).doing("lock", &path)? else {
            let holder = fs::read_to_string(&path).unwrap_or_default();
            return Err(Error::new(
                ErrorKind::Busy,
                format!("branch {branch} is in use by run {holder}"),
            )
            .with_hint("wait for that run to end, or choose another branch"));
        };
        lock.write(&format!("{id} (process {})", std::process::id())).doing("write", &path)?;
        Ok(lock)
    }

    /// Takes the right to land checked commits on `branch`, or returns `None` if another run has it.
    ///
    /// # Errors
    ///
    /// Fails if the lock file cannot be opened.
    pub fn try_for_checked_merge(repository: &Repository, branch: &str) -> Result<Option<Self>> {
        let name = cofferdam_core::cache::digest(branch.to_lowercase());
        let path = repository.common_dir().join(format!("cofferdam-merge-{name}"));
        Self::try_at(&path).doing("lock", &path)
    }

    /// Waits until no other run is landing.
    pub(crate) async fn for_landing(repository: &Repository) -> Result<Self> {
        let waiting = async {
            loop {
                if let Some(lock) = Self::try_for_landing(repository)? {
                    return Ok(lock);
                }
                tokio::time::sleep(Duration::from_millis(5)).await;
            }
        };
        tokio::time::timeout(LANDING_PATIENCE, waiting).await.unwrap_or_else(|_| {
            Err(Error::new(ErrorKind::Busy, "another run has been landing for ten minutes")
                .with_hint("`cofferdam ls` shows which; try again when it has ended"))
        })
    }

    /// Returns `None` if another run is landing.
    pub(crate) fn try_for_landing(repository: &Repository) -> Result<Option<Self>> {
        let path = repository.common_dir().join("cofferdam-landing");
        Self::try_at(&path).doing("lock", &path)
    }

    fn write(&self, text: &str) -> io::Result<()> {
        self.file.set_len(0).and_then(|()| self.file.write_all_at(text.as_bytes(), 0))
    }

    /// For a child process, which then holds the lock too.
    pub(crate) fn share(&self) -> Option<File> {
        self.file.try_clone().ok()
    }

    fn try_at(path: &Path) -> io::Result<Option<Self>> {
        loop {
            let file = match File::options().write(true).create(true).truncate(false).open(path) {
                // In a shared repository it may be another user's, and can still be locked.
                Err(cause) if cause.kind() == io::ErrorKind::PermissionDenied => {
                    File::open(path).map_err(|_| cause)?
                }
                opened => opened?,
            };
            match file.try_lock() {
                Ok(()) => {}
                Err(TryLockError::WouldBlock) => return Ok(None),
                Err(TryLockError::Error(cause)) => return Err(cause),
            }
            // The last holder may have deleted this file between the open and the lock.
            let locked = file.metadata()?.ino();
            if fs::metadata(path).is_ok_and(|current| current.ino() == locked) {
                return Ok(Some(Self { file, path: path.to_owned() }));
            }
        }
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path);
    }
}

//! Unpacks an entry out of the way, and then moves it into place with a few renames. So a damaged
//! entry changes nothing, and the unpacking need not wait for the sandbox.

use std::fs::{self, File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{FileExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};

use cofferdam_core::{IoContext, Result};
use rustix::fs::{AtFlags, CWD, Timespec, Timestamps, futimens, utimensat};

use super::Entry;
use super::pack::{Contents, Item, Kind};

const MAX_WORKERS: usize = 8;
/// Neighbours go to one worker, since files are made in a folder one at a time.
const BATCH: usize = 128;
const BUFFER_BYTES: usize = 256 * 1024;

/// An entry's files, whole and checked.
pub(crate) struct Staged {
    contents: Contents,
    stage: PathBuf,
}

impl Staged {
    /// `stage` is a new folder on the sandbox's file system.
    pub(crate) fn unpack(
        entry: &Entry,
        stage: PathBuf,
        go_on: impl Fn() -> Result<()> + Sync,
    ) -> Result<Self> {
        let (contents, pack) = entry.open()?;
        let staged = Self { contents, stage };
        staged.fill(&pack, &go_on).inspect_err(|_| drop(fs::remove_dir_all(&staged.stage)))?;
        Ok(staged)
    }

    fn fill(&self, pack: &File, go_on: &(impl Fn() -> Result<()> + Sync)) -> Result<()> {
        fs::create_dir_all(&self.stage).doing("create", &self.stage)?;
        let (items, next) = (&self.contents.items, AtomicUsize::new(0));
        let work = || {
            let mut buffer = vec![0; BUFFER_BYTES];
            while let Some(batch) = items.chunks(BATCH).nth(next.fetch_add(1, Ordering::Relaxed)) {
                go_on()?;
                for item in batch {
                    self.make(item, pack, &mut buffer).doing("restore", &item.path)?;
                }
            }
            Ok(())
        };
        let workers = std::thread::available_parallelism().map_or(1, usize::from).min(MAX_WORKERS);
        std::thread::scope(|scope| {
            let workers: Vec<_> = (0..workers).map(|_| scope.spawn(work)).collect();
            workers
                .into_iter()
                .try_for_each(|it| -> Result<()> { it.join().expect("a worker does not panic") })
        })?;
        for Item { path, kind, .. } in items {
            if let Kind::HardLink(first) = kind {
                let link = |path: &Path| fs::hard_link(self.stage.join(first), path);
                with_parents(&self.stage.join(path), link).doing("restore", path)?;
            }
        }
        Ok(())
    }

    fn make(&self, item: &Item, pack: &File, buffer: &mut [u8]) -> io::Result<()> {
        let path = self.stage.join(&item.path);
        match item.kind {
            Kind::Folder => fs::create_dir_all(path),
            Kind::HardLink(_) => Ok(()),
            Kind::Link(ref target) => {
                with_parents(&path, |path| symlink(target, path))?;
                set_time(&path, item)
            }
            Kind::File { offset, length, crc } => {
                let mut file = with_parents(&path, |path| File::create_new(path))?;
                let mut read = flate2::Crc::new();
                for done in (0..length).step_by(BUFFER_BYTES) {
                    let piece = &mut buffer[..(length - done).min(BUFFER_BYTES as u64) as usize];
                    pack.read_exact_at(piece, offset + done)?;
                    read.update(piece);
                    file.write_all(piece)?;
                }
                if read.sum() != crc {
                    return Err(io::Error::other("its checksum is wrong"));
                }
                file.set_permissions(Permissions::from_mode(item.mode))?;
                Ok(futimens(&file, &times(item))?)
            }
        }
    }

    /// Moves the files into `folder`, unless something that the hooks started from is different
    /// there: then nothing is changed, and its path is returned.
    pub(crate) fn move_into(self, folder: &Path) -> Result<Option<PathBuf>> {
        let mismatch = self.contents.changes.first_mismatch(folder)?.map(Path::to_owned);
        if mismatch.is_none() {
            self.replace(folder)?;
        }
        self.discard().map(|()| mismatch)
    }

    pub(crate) fn discard(self) -> Result<()> {
        fs::remove_dir_all(&self.stage).doing("delete", &self.stage)
    }

    fn replace(&self, folder: &Path) -> Result<()> {
        let Contents { changes, items } = &self.contents;
        for found in &changes.replaced {
            let (staged, path) = (self.stage.join(&found.path), folder.join(&found.path));
            match path.symlink_metadata() {
                Ok(old) if old.is_dir() => fs::remove_dir_all(&path).doing("delete", &path)?,
                Ok(_) => fs::remove_file(&path).doing("delete", &path)?,
                Err(_) => {}
            }
            if staged.symlink_metadata().is_ok() {
                fs::rename(staged, &path).doing("restore", &path)?;
            }
        }
        // Last, since a read-only folder can be neither filled nor moved.
        let set_mode = |path: &Path, mode| fs::set_permissions(path, Permissions::from_mode(mode));
        for item in items.iter().rev().filter(|item| matches!(item.kind, Kind::Folder)) {
            let path = folder.join(&item.path);
            set_time(&path, item)
                .and_then(|()| set_mode(&path, item.mode))
                .doing("restore", &path)?;
        }
        let mut modes = changes.modes.iter().rev();
        modes
            .try_for_each(|(path, mode)| set_mode(&folder.join(path), *mode).doing("restore", path))
    }
}

/// The folder above `path` may be another worker's, or one that the hooks did not make.
fn with_parents<T>(path: &Path, make: impl Fn(&Path) -> io::Result<T>) -> io::Result<T> {
    match (make(path), path.parent()) {
        (Err(cause), Some(parent)) if cause.kind() == io::ErrorKind::NotFound => {
            fs::create_dir_all(parent).and_then(|()| make(path))
        }
        (made, _) => made,
    }
}

fn set_time(path: &Path, item: &Item) -> io::Result<()> {
    Ok(utimensat(CWD, path, &times(item), AtFlags::SYMLINK_NOFOLLOW)?)
}

/// A file keeps its old time, so that a build takes every source that was just checked out for newer.
fn times(item: &Item) -> Timestamps {
    let time = Timespec { tv_sec: item.modified.0, tv_nsec: item.modified.1 as _ };
    Timestamps { last_access: time, last_modification: time }
}

//! The cache's folder. An entry is a folder in it that is named after its key, and appears whole.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use cofferdam_core::{IoContext, Result, RunId, cache};
use serde::{Deserialize, Serialize};

use super::Contents;

const LABEL_FILE: &str = "label.json";
const CONTENTS_FILE: &str = "contents.json";
const PACK_FILE: &str = "pack";
/// The extension of a folder that is being written, whose name is that of its snapshot.
const DRAFT: &str = "draft";

pub(super) fn folder() -> Result<PathBuf> {
    cache::folder("setup")
}

/// Entries of one owner succeed each other, so all but the last that it used are stale.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Owner {
    pub(crate) provider: String,
    pub(crate) checkout: PathBuf,
    /// A digest of the agents that the image is for.
    pub(crate) agents: String,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Label {
    pub(super) owner: Owner,
    pub(crate) snapshot: String,
    contents_crc: u32,
}

#[derive(Debug, Clone)]
pub(crate) struct Entry {
    pub(super) folder: PathBuf,
    pub(crate) label: Label,
}

impl Entry {
    pub(crate) fn find(key: &str) -> Option<Self> {
        Self::at(folder().ok()?.join(key))
    }

    pub(super) fn at(folder: PathBuf) -> Option<Self> {
        let label = serde_json::from_slice(&fs::read(folder.join(LABEL_FILE)).ok()?).ok()?;
        Some(Self { folder, label })
    }

    /// Its list and its pack. It counts as used from now.
    pub(super) fn open(&self) -> Result<(Contents, File)> {
        let [list, pack] = [CONTENTS_FILE, PACK_FILE].map(|name| self.folder.join(name));
        let json = fs::read(&list).doing("read", &list)?;
        let contents = serde_json::from_slice(&json).ok();
        let contents = contents.filter(|_| crc(&json) == self.label.contents_crc);
        let contents =
            contents.ok_or_else(|| io::Error::other("it is damaged")).doing("read", &list)?;
        let _ = File::open(&self.folder).and_then(|it| it.set_modified(SystemTime::now()));
        Ok((contents, File::open(&pack).doing("read", &pack)?))
    }

    pub(super) fn last_used(&self) -> Option<SystemTime> {
        self.folder.metadata().and_then(|it| it.modified()).ok()
    }
}

/// An entry that is being written. It is deleted unless it is published.
pub(crate) struct Draft {
    folder: PathBuf,
    /// The name for the provider's part of it.
    pub(crate) snapshot: String,
    /// Tells it from a draft whose process has died.
    _lock: File,
}

impl Draft {
    pub(crate) fn begin() -> Result<Self> {
        let snapshot = cache::digest(RunId::generate().as_str());
        let folder = folder()?.join(&snapshot).with_extension(DRAFT);
        let lock = fs::create_dir(&folder).and_then(|()| File::open(&folder));
        let lock = lock.and_then(|it| it.lock().map(|()| it)).doing("create", &folder)?;
        Ok(Self { folder, snapshot, _lock: lock })
    }

    pub(crate) fn pack_file(&self) -> PathBuf {
        self.folder.join(PACK_FILE)
    }

    /// Makes it the entry for `key`, and returns the snapshot of the one that it replaces.
    pub(crate) fn publish(
        &self,
        key: &str,
        owner: Owner,
        contents: &Contents,
    ) -> Result<Option<String>> {
        let list = self.write(CONTENTS_FILE, contents)?;
        let label = Label { owner, snapshot: self.snapshot.clone(), contents_crc: crc(&list) };
        self.write(LABEL_FILE, &label)?;
        let (replaced, place) = (Entry::find(key), self.folder.with_file_name(key));
        let _ = fs::remove_dir_all(&place);
        fs::rename(&self.folder, &place).doing("create", &place)?;
        Ok(replaced.map(|entry| entry.label.snapshot))
    }

    fn write(&self, name: &str, value: &impl Serialize) -> Result<Vec<u8>> {
        let path = self.folder.join(name);
        let json = serde_json::to_vec(value).map_err(io::Error::other).doing("write", &path)?;
        fs::write(&path, &json).doing("write", &path)?;
        Ok(json)
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(&self.folder);
    }
}

pub(super) fn is_being_written(folder: &Path) -> bool {
    folder.extension().is_some_and(|it| it == DRAFT)
        && File::open(folder).is_ok_and(|it| it.try_lock().is_err())
}

fn crc(bytes: &[u8]) -> u32 {
    let mut crc = flate2::Crc::new();
    crc.update(bytes);
    crc.sum()
}

//! What this user has sent to other machines' caches. Only these notes say what a cached pack is.

use std::fs;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use cofferdam_core::cache;
use serde::{Deserialize, Serialize};

use crate::{Oid, Repository};

/// For each repository. Every host of a pool may hold another chain.
const MAX_NOTES: usize = 32;
/// As long as `cache_keep.sh` keeps an unused cache.
const MAX_AGE: Duration = Duration::from_secs(30 * 24 * 60 * 60);

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Pack {
    pub(crate) name: Oid,
    /// What `git hash-object` says of the pack and of its index.
    pub(crate) hashes: String,
    pub(crate) bytes: u64,
    /// Every object in the pack is reachable from these commits. A note without them describes a
    /// pack of unknown content, which is never used.
    #[serde(default, rename = "covered_tips")]
    pub(crate) tips: Vec<Oid>,
}

/// Each pack holds all that its tips reach, less what the packs before it hold.
pub(crate) type Chain = Vec<Pack>;

#[derive(Debug)]
pub(crate) struct Notes {
    folder: PathBuf,
    /// Names the repository, here and in a machine's cache.
    pub(crate) key: String,
}

impl Notes {
    /// `None` if there is nowhere to keep them.
    pub(crate) fn of(repository: &Repository) -> Option<Self> {
        // What a tip reaches depends on where a shallow clone ends.
        let mut identity = fs::read(repository.common_dir().join("shallow")).unwrap_or_default();
        identity.extend(repository.common_dir().as_os_str().as_encoded_bytes());
        // Two users' machines may have the same paths, and share an account on a host.
        identity.extend(fs::read("/etc/machine-id").unwrap_or_default());
        Some(Self { folder: cache::folder("packs").ok()?, key: cache::digest(identity) })
    }

    /// The chains that were sent, the last used first.
    pub(crate) fn read(&self) -> Vec<Chain> {
        let own = self.files().into_iter().filter(|(_, path)| self.is_own(path));
        own.filter_map(|(_, path)| serde_json::from_slice(&fs::read(path).ok()?).ok()).collect()
    }

    /// A note that cannot be written only costs a later run some time.
    pub(crate) fn write(&self, chain: &Chain) {
        let Ok(note) = serde_json::to_vec(chain) else { return };
        let path = self.folder.join(format!("{}-{}", self.key, cache::digest(&note)));
        let _ = cache::write(&path, &note);
        let _ = fs::File::open(&path).and_then(|file| file.set_modified(SystemTime::now()));
        let mut own = 0;
        for (used, path) in self.files() {
            own += usize::from(self.is_own(&path));
            let is_surplus = own > MAX_NOTES && self.is_own(&path);
            if is_surplus || used.elapsed().is_ok_and(|age| age > MAX_AGE) {
                let _ = fs::remove_file(path);
            }
        }
    }

    fn is_own(&self, path: &std::path::Path) -> bool {
        path.file_name().is_some_and(|name| name.to_string_lossy().starts_with(&self.key))
    }

    fn files(&self) -> Vec<(SystemTime, PathBuf)> {
        let files = fs::read_dir(&self.folder).into_iter().flatten().flatten();
        let mut dated: Vec<_> = files
            .filter_map(|file| Some((file.metadata().ok()?.modified().ok()?, file.path())))
            .collect();
        dated.sort_by(|a, b| b.cmp(a));
        dated
    }
}

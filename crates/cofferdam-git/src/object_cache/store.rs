//! One repository's object cache on disk: a directory for each layer, with a pack and a manifest.

use std::collections::HashMap;
use std::fs::{self, DirBuilder, File, Permissions, TryLockError};
use std::io;
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use cofferdam_core::{IoContext, Result, cache};
use serde::{Deserialize, Serialize};

use crate::{Oid, Repository};

const MANIFEST_FILE: &str = "layer.json";
/// Contains the path of the git directory that the cache belongs to.
const ORIGIN_FILE: &str = "origin";
/// After this, a run packs the history itself, since the lock's holder may be suspended.
const LOCK_TIMEOUT: Duration = Duration::from_mins(5);
const LOCK_POLL_INTERVAL: Duration = Duration::from_millis(10);

/// A pack that contains only objects that are reachable from `tips`. Together with its ancestors,
/// whose tips are all in the history of `tips`, it contains every such object.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Layer {
    pub(super) tips: Vec<Oid>,
    /// The [id](Self::id) of the layer that this one extends.
    pub(super) parent: Option<String>,
    pack: Oid,
    /// The sizes of the pack and of its index, in bytes.
    file_sizes: [u64; 2],
    created_at: SystemTime,
}

impl Layer {
    /// Describes the pack named `pack` in `pack_directory`.
    pub(super) fn describe(
        pack_directory: &Path,
        pack: Oid,
        tips: &[Oid],
        parent: Option<&Self>,
    ) -> Result<Self> {
        let read_size = |name: String| {
            let path = pack_directory.join(name);
            path.metadata().map(|metadata| metadata.len()).doing("read", &path)
        };
        let [pack_size, index_size] = list_file_names(&pack).map(read_size);
        Ok(Self {
            tips: tips.to_vec(),
            parent: parent.map(Self::id),
            pack,
            file_sizes: [pack_size?, index_size?],
            created_at: SystemTime::now(),
        })
    }

    /// The name of the layer's directory.
    pub(super) fn id(&self) -> String {
        let tips = self.tips.iter().map(Oid::as_str);
        cache::digest(self.parent.as_deref().into_iter().chain(tips).collect::<Vec<_>>().join(" "))
    }

    pub(super) fn size(&self) -> u64 {
        self.file_sizes.iter().sum()
    }
}

/// The pack comes first, since its index makes it visible to git.
fn list_file_names(pack: &Oid) -> [String; 2] {
    ["pack", "idx"].map(|extension| format!("pack-{pack}.{extension}"))
}

/// The layers of a cache whose ancestors are all present, by id.
#[derive(Debug)]
pub(super) struct LayerSet(HashMap<String, Layer>);

impl LayerSet {
    fn new(layers: HashMap<String, Layer>) -> Self {
        let mut set = Self(layers);
        set.retain(|_| true);
        set
    }

    /// Drops the layers that fail `predicate`, and their descendants.
    pub(super) fn retain(&mut self, predicate: impl Fn(&Layer) -> bool) {
        self.0.retain(|_, layer| predicate(layer));
        while let Some(orphan) = self.0.values().find(|layer| self.is_orphan(layer)) {
            let id = orphan.id();
            self.0.remove(&id);
        }
    }

    fn is_orphan(&self, layer: &Layer) -> bool {
        layer.parent.as_ref().is_some_and(|parent| !self.contains(parent))
    }

    pub(super) fn contains(&self, id: &str) -> bool {
        self.0.contains_key(id)
    }

    pub(super) fn list_newest_first(&self) -> Vec<&Layer> {
        let mut layers: Vec<&Layer> = self.0.values().collect();
        layers.sort_by_key(|layer| std::cmp::Reverse(layer.created_at));
        layers
    }

    /// Returns `layer` and its ancestors, the oldest first.
    pub(super) fn get_chain(&self, layer: &Layer) -> Vec<Layer> {
        let ancestry =
            std::iter::successors(Some(layer), |layer| self.0.get(layer.parent.as_ref()?));
        let mut chain: Vec<Layer> = ancestry.cloned().collect();
        chain.reverse();
        chain
    }
}

/// The directory of one repository's cache. Writers take its lock; readers need none.
#[derive(Debug, Clone)]
pub(super) struct Store {
    pub(super) directory: PathBuf,
    /// The git directory that the cache belongs to.
    pub(super) origin: PathBuf,
}

impl Store {
    /// Locates the cache of `repository` below `cache_root`. This creates nothing.
    pub(super) fn open(cache_root: &Path, repository: &Repository) -> Self {
        let origin = repository.common_dir().to_owned();
        // What a tip reaches depends on where a shallow clone ends.
        let mut identity = fs::read(origin.join("shallow")).unwrap_or_default();
        identity.extend(origin.as_os_str().as_encoded_bytes());
        Self { directory: cache_root.join(cache::digest(identity)), origin }
    }

    /// Lists the caches of all repositories below `cache_root`.
    pub(super) fn list_all(cache_root: &Path) -> Vec<Self> {
        let open = |directory: PathBuf| {
            let origin = fs::read_to_string(directory.join(ORIGIN_FILE)).unwrap_or_default();
            Self { directory, origin: origin.into() }
        };
        list_directories(cache_root).map(open).collect()
    }

    /// Takes the writers' lock, which is released when the file is closed. Returns `None` if
    /// another process has it, or if the cache cannot be written.
    pub(super) fn try_lock(&self) -> Option<File> {
        self.lock_directory().ok()
    }

    /// As [`try_lock`](Self::try_lock), but waits for another process up to [`LOCK_TIMEOUT`].
    pub(super) async fn wait_for_lock(&self) -> Option<File> {
        let poll = async {
            loop {
                match self.lock_directory() {
                    Err(TryLockError::WouldBlock) => tokio::time::sleep(LOCK_POLL_INTERVAL).await,
                    result => return result.ok(),
                }
            }
        };
        tokio::time::timeout(LOCK_TIMEOUT, poll).await.ok().flatten()
    }

    fn lock_directory(&self) -> Result<File, TryLockError> {
        let created = DirBuilder::new().recursive(true).mode(0o700).create(&self.directory);
        let file =
            created.and_then(|()| File::open(&self.directory)).map_err(TryLockError::Error)?;
        file.try_lock().map(|()| file)
    }

    pub(super) fn read_layers(&self) -> LayerSet {
        let read_layer = |directory: PathBuf| {
            let manifest = fs::read(directory.join(MANIFEST_FILE)).ok()?;
            let layer: Layer = serde_json::from_slice(&manifest).ok()?;
            // The id covers the tips and the parent, so this also rejects an altered manifest.
            directory.ends_with(layer.id()).then(|| (layer.id(), layer))
        };
        LayerSet::new(list_directories(&self.directory).filter_map(read_layer).collect())
    }

    /// Links the files of `layer` into `pack_directory`. A layer with a missing or truncated file
    /// is removed from the cache.
    pub(super) fn link_layer(&self, layer: &Layer, pack_directory: &Path) -> io::Result<()> {
        let source = self.directory.join(layer.id());
        let names = list_file_names(&layer.pack);
        let sizes = names.each_ref().map(|name| Some(source.join(name).metadata().ok()?.len()));
        if sizes != layer.file_sizes.map(Some) {
            self.remove_layer(layer);
            return Err(io::ErrorKind::InvalidData.into());
        }
        let link = |name: &String| link_or_copy(&source.join(name), &pack_directory.join(name));
        names.iter().try_for_each(link).inspect_err(|_| {
            let _ = names.each_ref().map(|name| fs::remove_file(pack_directory.join(name)));
        })?;
        let _ = File::open(source).and_then(|directory| directory.set_modified(SystemTime::now()));
        Ok(())
    }

    /// Returns when a sandbox last got `layer`.
    pub(super) fn read_last_use(&self, layer: &Layer) -> SystemTime {
        let metadata = self.directory.join(layer.id()).metadata();
        metadata.and_then(|metadata| metadata.modified()).unwrap_or(SystemTime::UNIX_EPOCH)
    }

    /// Adds `layer`, whose files are in `pack_directory`, in one rename. The caller has the lock.
    pub(super) fn publish_layer(&self, layer: &Layer, pack_directory: &Path) -> io::Result<()> {
        let origin = self.origin.as_os_str().as_encoded_bytes();
        fs::write(self.directory.join(ORIGIN_FILE), origin)?;
        let pending = tempfile::tempdir_in(&self.directory)?;
        for name in list_file_names(&layer.pack) {
            let path = pending.path().join(&name);
            link_or_copy(&pack_directory.join(name), &path)?;
            // Sandboxes that root starts read the same inode as different users.
            fs::set_permissions(&path, Permissions::from_mode(0o444))?;
            File::open(path)?.sync_all()?;
        }
        fs::write(pending.path().join(MANIFEST_FILE), serde_json::to_vec(layer)?)?;
        self.remove_layer(layer);
        fs::rename(pending.path(), self.directory.join(layer.id()))
    }

    pub(super) fn remove_layer(&self, layer: &Layer) {
        let _ = fs::remove_dir_all(self.directory.join(layer.id()));
    }

    /// Lists the directories that are not one of `layers`, including those left by a killed writer.
    pub(super) fn list_directories_except(&self, layers: &LayerSet) -> Vec<PathBuf> {
        let is_listed = |path: &PathBuf| {
            path.file_name().is_some_and(|id| layers.contains(&id.to_string_lossy()))
        };
        list_directories(&self.directory).filter(|path| !is_listed(path)).collect()
    }
}

fn list_directories(parent: &Path) -> impl Iterator<Item = PathBuf> {
    let entries = fs::read_dir(parent).into_iter().flatten().flatten();
    entries
        .filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()))
        .map(|entry| entry.path())
}

fn link_or_copy(source: &Path, destination: &Path) -> io::Result<()> {
    match fs::hard_link(source, destination) {
        // A pack is named after its content.
        Err(cause) if cause.kind() == io::ErrorKind::AlreadyExists => Ok(()),
        Err(_) => fs::copy(source, destination).map(drop),
        Ok(()) => Ok(()),
    }
}

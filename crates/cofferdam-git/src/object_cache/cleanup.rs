//! Keeps the object caches within their limits, and prunes them for `gc`.

use std::fs;
use std::path::Path;
use std::time::Duration;

use super::store::{Layer, LayerSet, Store};
use crate::Repository;

const MAX_LAYER_COUNT: usize = 32;
/// A cache may be this many times the size of its largest chain.
const MAX_SIZE_FACTOR: u64 = 3;
const MAX_UNUSED_AGE: Duration = Duration::from_hours(30 * 24);

/// Evicts the least recently used layers of `store`, whose lock the caller has, until it is within
/// the limits. `new_layer` and its ancestors stay. A new first layer also removes the caches of
/// repositories that were deleted or are no longer used.
pub(super) fn enforce_limits(store: &Store, new_layer: &Layer) {
    let mut layers = store.read_layers();
    while exceeds_limits(&layers) {
        let all_layers = layers.list_newest_first();
        let is_evictable = |layer: &&&Layer| {
            let id = Some(layer.id());
            layer.id() != new_layer.id() && all_layers.iter().all(|other| other.parent != id)
        };
        let leaves = all_layers.iter().filter(is_evictable);
        let Some(oldest) = leaves.min_by_key(|layer| store.read_last_use(layer)) else { break };
        let evicted_id = oldest.id();
        layers.retain(|layer| layer.id() != evicted_id);
    }
    remove_all_except(store, &layers, false);

    let Some(cache_root) = store.directory.parent().filter(|_| new_layer.parent.is_none()) else {
        return;
    };
    for other_store in Store::list_all(cache_root) {
        if let Some(_lock) = other_store.try_lock() {
            let layers = read_used_layers(&other_store, MAX_UNUSED_AGE);
            remove_all_except(&other_store, &layers, false);
        }
    }
}

fn exceeds_limits(layers: &LayerSet) -> bool {
    let all_layers = layers.list_newest_first();
    let total_size: u64 = all_layers.iter().map(|layer| layer.size()).sum();
    let chain_size = |layer: &&Layer| layers.get_chain(layer).iter().map(Layer::size).sum::<u64>();
    let max_chain_size = all_layers.iter().map(chain_size).max().unwrap_or(0);
    all_layers.len() > MAX_LAYER_COUNT || total_size > MAX_SIZE_FACTOR * max_chain_size
}

/// Prunes the object caches below `cache_root`, and returns the size of the deleted files in bytes.
///
/// In the caches of `repository` and its submodules, this deletes the layers that were unused for
/// `max_age` or contain commits that no ref reaches. In other caches, it deletes those that were
/// unused for 30 days or whose repository was deleted. With `is_dry_run`, it deletes nothing.
pub async fn prune_object_caches(
    cache_root: &Path,
    repository: &Repository,
    max_age: Duration,
    is_dry_run: bool,
) -> u64 {
    let mut deleted_bytes = 0;
    for store in Store::list_all(cache_root) {
        let Some(_lock) = store.try_lock() else { continue };
        let is_own = store.origin.starts_with(repository.common_dir());
        let mut layers = read_used_layers(&store, if is_own { max_age } else { MAX_UNUSED_AGE });
        if is_own {
            let origin = repository.submodule_at(store.origin.clone());
            let all_layers = layers.list_newest_first();
            let tips: Vec<_> = all_layers.iter().flat_map(|layer| &layer.tips).collect();
            let reachable = origin.filter_reachable(tips, &["--all".into()]).await;
            let reachable = reachable.unwrap_or_default();
            layers.retain(|layer| layer.tips.iter().all(|tip| reachable.contains(tip)));
        }
        deleted_bytes += remove_all_except(&store, &layers, is_dry_run);
    }
    deleted_bytes
}

/// Reads the layers that were used within `max_age`, or none if the repository was deleted.
fn read_used_layers(store: &Store, max_age: Duration) -> LayerSet {
    let mut layers = store.read_layers();
    let has_origin = store.origin.exists();
    let is_expired =
        |layer: &Layer| store.read_last_use(layer).elapsed().is_ok_and(|age| age > max_age);
    layers.retain(|layer| has_origin && !is_expired(layer));
    layers
}

/// Deletes all of `store` but `layers`, and returns the size of the deleted layers in bytes.
fn remove_all_except(store: &Store, layers: &LayerSet, is_dry_run: bool) -> u64 {
    let mut deleted_bytes = 0;
    for directory in store.list_directories_except(layers) {
        let files = fs::read_dir(&directory).into_iter().flatten().flatten();
        let size: u64 = files.filter_map(|file| Some(file.metadata().ok()?.len())).sum();
        if is_dry_run || fs::remove_dir_all(directory).is_ok() {
            deleted_bytes += size;
        }
    }
    if !is_dry_run && layers.list_newest_first().is_empty() {
        let _ = fs::remove_dir_all(&store.directory);
    }
    deleted_bytes
}

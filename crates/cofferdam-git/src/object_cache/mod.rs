//! Gives a sandbox on this machine the history of its refs, and no other object.
//!
//! A repository's cache is a forest of immutable [layers](store::Layer). A sandbox gets hard links
//! to one chain of layers whose tips are all in its own history, and a new pack of the remainder.
//! The links are in a directory that it mounts read-only, and they outlive any eviction.

mod cleanup;
mod store;

use std::fs;
use std::path::Path;

pub use cleanup::prune_object_caches;
use cofferdam_core::{IoContext, Result, blocking};
use store::{Layer, LayerSet, Store};

use crate::packing::{Packer, RECENT_COMMIT_COUNT};
use crate::{Oid, Seed};

/// A smaller remainder is packed again by each run, which is faster than syncing a new layer.
const MIN_LAYER_BYTES: u64 = 64 << 10;
const MAX_CHAIN_LENGTH: usize = 8;

/// The layers that one sandbox repository reads.
#[derive(Debug)]
pub(crate) struct Lease {
    store: Store,
    /// The oldest layer first.
    chain: Vec<Layer>,
}

impl Lease {
    /// Fills `packer`'s object directory with the history of `seed`, using and extending the cache
    /// below `cache_root`. A cache that is damaged or cannot be written only costs time.
    pub(crate) async fn acquire(
        cache_root: &Path,
        packer: Packer<'_>,
        seed: &Seed,
    ) -> Result<Self> {
        let pack_directory = packer.objects_directory.join("pack");
        fs::create_dir_all(&pack_directory).doing("create", &pack_directory)?;
        let mut tips: Vec<Oid> = seed.contents().cloned().collect();
        tips.sort_by(|left, right| left.as_str().cmp(right.as_str()));
        tips.dedup();

        let mut lease = Self { store: Store::open(cache_root, packer.repository), chain: vec![] };
        lease.link_chain(packer, &tips).await?;
        let mut lock = None;
        if lease.chain.is_empty() {
            // Concurrent first runs wait for one of them to pack the history.
            lock = lease.store.wait_for_lock().await;
            lease.link_chain(packer, &tips).await?;
        }
        if lease.chain.is_empty() {
            let base_tips = [find_base_commit(packer, &seed.base).await?];
            if let Some(pack) = packer.pack_history(&base_tips, &[]).await? {
                let layer = Layer::describe(&pack_directory, pack, &base_tips, None)?;
                lease.push_layer(layer, &pack_directory, lock.is_some()).await;
            }
        }
        if covers(&lease.chain, &tips) {
            return Ok(lease);
        }
        let excluded = lease.chain.last().map(|layer| layer.tips.clone()).unwrap_or_default();
        let Some(pack) = packer.pack_history(&tips, &excluded).await? else { return Ok(lease) };
        let layer = Layer::describe(&pack_directory, pack, &tips, lease.chain.last())?;
        // No later run starts from the saved work of a resumed one.
        if layer.size() >= MIN_LAYER_BYTES && seed.carried.is_empty() {
            let lock = lock.or_else(|| lease.store.try_lock());
            lease.push_layer(layer, &pack_directory, lock.is_some()).await;
        }
        Ok(lease)
    }

    /// Removes the leased layers from the cache, after git has failed to read from them.
    pub(crate) fn evict_layers(&self) {
        self.chain.iter().for_each(|layer| self.store.remove_layer(layer));
    }

    /// Links the best usable chain into `packer`'s directory, as far as its layers are intact.
    async fn link_chain(&mut self, packer: Packer<'_>, tips: &[Oid]) -> Result<()> {
        let mut chain = select_chain(&self.store.read_layers(), packer, tips).await?;
        if chain.len() >= MAX_CHAIN_LENGTH && !covers(&chain, tips) {
            let sizes: Vec<u64> = chain.iter().map(Layer::size).collect();
            chain.truncate(count_unmerged_layers(&sizes));
        }
        let (store, pack_directory) = (self.store.clone(), packer.objects_directory.join("pack"));
        self.chain = blocking(move || {
            let is_linked = |layer: &Layer| store.link_layer(layer, &pack_directory).is_ok();
            Ok(chain.into_iter().take_while(is_linked).collect())
        })
        .await?;
        Ok(())
    }

    /// Appends `layer`, whose files are in `pack_directory`, and publishes it if `has_lock`.
    async fn push_layer(&mut self, layer: Layer, pack_directory: &Path, has_lock: bool) {
        self.chain.push(layer.clone());
        if !has_lock {
            return;
        }
        let (store, pack_directory) = (self.store.clone(), pack_directory.to_owned());
        let publish = move || {
            store.publish_layer(&layer, &pack_directory).doing("cache", &pack_directory)?;
            cleanup::enforce_limits(&store, &layer);
            Ok(())
        };
        if let Err(error) = blocking(publish).await {
            tracing::debug!(%error, "the object cache was not extended");
        }
    }
}

fn covers(chain: &[Layer], tips: &[Oid]) -> bool {
    chain.last().is_some_and(|layer| tips.iter().all(|tip| layer.tips.contains(tip)))
}

/// Returns the chain of the newest layer whose tips are all in the history of `tips`.
async fn select_chain(layers: &LayerSet, packer: Packer<'_>, tips: &[Oid]) -> Result<Vec<Layer>> {
    let candidates = layers.list_newest_first();
    if let Some(layer) = candidates.iter().find(|layer| layer.tips == tips) {
        return Ok(layers.get_chain(layer));
    }
    let revisions: Vec<String> = tips.iter().map(Oid::to_string).collect();
    // The newest layer usually qualifies, and testing it alone walks the fewest commits.
    let (newest, older) = candidates.split_at(candidates.len().min(1));
    for group in [newest, older] {
        let group_tips = group.iter().flat_map(|layer| &layer.tips).collect::<Vec<_>>();
        let reachable = packer.repository.filter_reachable(group_tips, &revisions).await?;
        let is_usable = |layer: &&&Layer| layer.tips.iter().all(|tip| reachable.contains(tip));
        if let Some(layer) = group.iter().find(is_usable) {
            return Ok(layers.get_chain(layer));
        }
    }
    Ok(Vec::new())
}

/// Returns the commit for a first layer: an old first-parent ancestor of `commit`, or its root.
async fn find_base_commit(packer: Packer<'_>, commit: &Oid) -> Result<Oid> {
    let list = packer.repository.git("rev-list").arg("--first-parent");
    let list = list.arg(format!("--max-count={RECENT_COMMIT_COUNT}"));
    let ancestors = list.args([commit.as_str(), "--"]).text().await?;
    ancestors.lines().next_back().unwrap_or_default().parse()
}

/// Returns how many layers of a full chain stay, given their `sizes`. The others are packed again
/// as one. The first layer always stays, and a later one stays while it is over twice the size of
/// all those after it, so that a large layer is rarely packed again.
fn count_unmerged_layers(sizes: &[u64]) -> usize {
    let max_count = sizes.len().saturating_sub(2).max(1);
    let is_outgrown = |index: &usize| sizes[*index] <= 2 * sizes[index + 1..].iter().sum::<u64>();
    (1..max_count).find(is_outgrown).unwrap_or(max_count)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn merging_keeps_the_first_layer_and_large_layers() {
        assert_eq!(count_unmerged_layers(&[1, 5, 5, 5, 5, 5, 5, 5]), 1);
        assert_eq!(count_unmerged_layers(&[900, 500, 5, 5, 5, 5, 5, 5]), 2);
        assert_eq!(count_unmerged_layers(&[1 << 21, 1 << 18, 1 << 15, 4096, 512, 64, 8, 1]), 6);
    }
}

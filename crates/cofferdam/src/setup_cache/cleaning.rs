use std::collections::HashSet;
use std::fs;

use cofferdam_core::{IoContext, Provider, Result};

use super::{Entry, store};

/// Removes a provider's cached set-ups, except the one that each existing checkout last used, and
/// what unfinished ones left. Returns how many it removed.
pub async fn remove_stale_setups(provider: &dyn Provider) -> Result<usize> {
    let mut served = HashSet::new();
    remove_all_but(provider, |entry| {
        entry.label.owner.checkout.exists() && served.insert(entry.label.owner.clone())
    })
    .await
}

/// Removes all of a provider's cached set-ups, and returns how many there were.
pub async fn clear_setup_cache(provider: &dyn Provider) -> Result<usize> {
    remove_all_but(provider, |_| false).await
}

/// `keeps` is asked about the entries that are whole, the last used first.
async fn remove_all_but(
    provider: &dyn Provider,
    mut keeps: impl FnMut(&Entry) -> bool,
) -> Result<usize> {
    let Some(snapshots) = provider.snapshots() else { return Ok(0) };
    // Listed first: a snapshot is taken after its draft is begun, so none is mistaken for an orphan.
    let (names, top) = (snapshots.names().await?, store::folder()?);
    let (mut entries, mut kept, mut removed) = (Vec::new(), HashSet::new(), HashSet::new());
    for folder in fs::read_dir(&top).doing("read", &top)?.flatten().map(|it| it.path()) {
        if store::is_being_written(&folder) {
            kept.extend(folder.file_stem().map(|name| name.to_string_lossy().into_owned()));
        } else if let Some(entry) =
            Entry::at(folder.clone()).filter(|_| folder.extension().is_none())
        {
            entries.push(entry);
        } else {
            let _ = fs::remove_dir_all(&folder);
        }
    }
    entries.retain(|entry| entry.label.owner.provider == provider.name());
    entries.sort_by_cached_key(|entry| std::cmp::Reverse(entry.last_used()));
    for entry in entries {
        // One whose snapshot is not here may be another engine's.
        if keeps(&entry) {
            kept.insert(entry.label.snapshot);
        } else {
            fs::remove_dir_all(&entry.folder).doing("delete", &entry.folder)?;
            removed.insert(entry.label.snapshot);
        }
    }
    for name in names.into_iter().filter(|name| !kept.contains(name)) {
        if snapshots.remove(&name).await? {
            removed.insert(name);
        }
    }
    Ok(removed.len())
}

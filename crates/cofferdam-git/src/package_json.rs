//! Compares the commands in two versions of a `package.json`.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use cofferdam_core::Result;
use serde_json::Value;

use crate::Repository;
use crate::checkout::{Difference, TreeEntry};
use crate::git::lines;

pub(crate) fn is_manifest(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.eq_ignore_ascii_case("package.json"))
}

/// Returns the paths of the `changes` that add or alter a value at one of the JSON `pointers`.
pub(crate) async fn find_changed_manifests(
    repository: &Repository,
    changes: impl Iterator<Item = &Difference>,
    pointers: &[&str],
) -> Result<BTreeSet<PathBuf>> {
    let changes: Vec<&Difference> = changes.filter(|change| change.new.is_file()).collect();
    if changes.is_empty() {
        return Ok(BTreeSet::new());
    }
    let entries = changes.iter().flat_map(|change| [&change.old, &change.new]);
    let request =
        lines(entries.filter(|entry| entry.is_file()).map(|entry| format!("{0} {0}", entry.id)));
    let blobs = repository.read_blobs(request.as_bytes()).await?;
    let manifests: HashMap<&str, Value> = blobs
        .iter()
        .filter_map(|(id, content)| {
            // npm accepts a byte order mark.
            let text = String::from_utf8_lossy(content);
            Some((id.as_str(), serde_json::from_str(text.trim_start_matches('\u{feff}')).ok()?))
        })
        .collect();
    let get_value =
        |entry: &TreeEntry, pointer: &str| manifests.get(entry.id.as_str())?.pointer(pointer);
    let changes_command = |change: &&Difference| {
        pointers.iter().any(|pointer| {
            let new_value = get_value(&change.new, pointer);
            new_value.is_some() && new_value != get_value(&change.old, pointer)
        })
    };
    Ok(changes.into_iter().filter(changes_command).map(|change| change.path.clone()).collect())
}

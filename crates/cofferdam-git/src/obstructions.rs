//! Finds the user's files that `git read-tree -u` would overwrite without an error.

use std::collections::HashSet;
use std::fs::{self, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use cofferdam_core::Result;

use crate::Repository;
use crate::checkout::{Difference, paths};

/// Describes the first file of the user's that applying `changes` to `checkout` would overwrite.
pub(crate) async fn find_obstruction(
    checkout: &Repository,
    changes: &[Difference],
) -> Result<Option<String>> {
    if let Some(path) = find_replaced_submodule(checkout.root(), changes) {
        return Ok(Some(format!("checkout of the submodule {}", path.display())));
    }
    if let Some(path) = find_unstaged_deletion(checkout, changes).await? {
        return Ok(Some(format!("deletion of {}", path.display())));
    }
    Ok(find_untracked_file(checkout, changes).await?.map(|path| path.display().to_string()))
}

/// Returns the first component of `path` below `root` that is not a directory, with its metadata,
/// or `path` itself if it is a directory. No symlink is followed.
pub(crate) fn find_entry<'a>(root: &Path, path: &'a Path) -> Option<(&'a Path, Metadata)> {
    let prefixes: Vec<&Path> = path.ancestors().filter(|prefix| !prefix.is_empty()).collect();
    for prefix in prefixes.into_iter().rev() {
        let metadata = root.join(prefix).symlink_metadata().ok()?;
        if !metadata.is_dir() || prefix == path {
            return Some((prefix, metadata));
        }
    }
    None
}

/// Returns the metadata of `path` below `root`, unless it is absent or behind a symlink.
pub(crate) fn read_metadata(root: &Path, path: &Path) -> Option<Metadata> {
    find_entry(root, path).filter(|(found, _)| *found == path).map(|(_, metadata)| metadata)
}

/// Git would delete or overwrite the files of a submodule, whatever the user has done in it.
fn find_replaced_submodule<'a>(root: &Path, changes: &'a [Difference]) -> Option<&'a Path> {
    let removed = changes.iter().filter(|change| matches!(change.status, b'D' | b'T'));
    removed.map(|change| &*change.path).filter(|path| root.join(path).join(".git").exists()).find(
        |submodule| {
            let mut written = changes.iter().filter(|change| change.new.exists());
            written.any(|new| new.path.starts_with(submodule) || submodule.starts_with(&new.path))
        },
    )
}

/// Git would write a file again that the user has deleted but not staged.
async fn find_unstaged_deletion<'a>(
    checkout: &Repository,
    changes: &'a [Difference],
) -> Result<Option<&'a Path>> {
    let modified = changes.iter().filter(|change| matches!(change.status, b'M' | b'T'));
    let absent: Vec<&Path> = modified
        .map(|change| &*change.path)
        .filter(|path| checkout.root().join(path).symlink_metadata().is_err())
        .collect();
    if absent.is_empty() {
        return Ok(None);
    }
    // In a sparse checkout a file can be absent without being deleted.
    let diff = checkout.git("diff-files").args(["--name-only", "--diff-filter=D", "-z"]);
    let deleted = paths(&diff.bytes().await?);
    Ok(absent.into_iter().find(|&path| deleted.contains(path)))
}

/// Git would overwrite an ignored file, at a new path or in place of one of its parents.
async fn find_untracked_file(
    checkout: &Repository,
    changes: &[Difference],
) -> Result<Option<PathBuf>> {
    let root = checkout.root();
    let mut existing = Vec::new();
    for change in changes.iter().filter(|change| matches!(change.status, b'A' | b'T')) {
        match find_entry(root, &change.path) {
            Some((_, metadata)) if metadata.is_dir() && change.new.is_gitlink() => {}
            Some((path, _)) => collect_files(root, path, &mut existing),
            None => {}
        }
    }
    if existing.is_empty() {
        return Ok(None);
    }
    let tracked = paths(&checkout.git("ls-files").arg("-z").bytes().await?);
    // A case-insensitive file system shows a renamed file under its new name already.
    let get_identity = |path: &Path| {
        let metadata = read_metadata(root, path)?;
        Some((path.to_string_lossy().to_lowercase(), metadata.ino()))
    };
    let deleted = changes.iter().filter(|change| change.status == b'D');
    let deleted: HashSet<_> = deleted.filter_map(|change| get_identity(&change.path)).collect();
    Ok(existing.into_iter().find(|path| {
        !tracked.contains(path) && get_identity(path).is_some_and(|id| !deleted.contains(&id))
    }))
}

/// Appends `path` to `files` or, if it is a directory, every file below it.
fn collect_files(root: &Path, path: &Path, files: &mut Vec<PathBuf>) {
    let is_directory = root.join(path).symlink_metadata().is_ok_and(|entry| entry.is_dir());
    match is_directory.then(|| fs::read_dir(root.join(path))) {
        Some(Ok(entries)) => entries
            .flatten()
            .for_each(|entry| collect_files(root, &path.join(entry.file_name()), files)),
        _ => files.push(path.to_owned()),
    }
}

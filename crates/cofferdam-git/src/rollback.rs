//! Restores the files that an incomplete checkout update wrote, and no file that the user edited.

use std::collections::HashSet;
use std::ffi::OsString;
use std::fs;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use cofferdam_core::{IoContext, Result};

use crate::Repository;
use crate::checkout::Difference;
use crate::git::text_of;
use crate::journal::{Journal, link_or_copy};
use crate::obstructions::{find_entry, read_metadata};

/// A write that a kill or a full disk interrupts ends at a multiple of this size.
const BLOCK_BYTES: usize = 512;

/// Undoes `changes` in `checkout`. It can be interrupted and repeated. After an error it continues
/// with the other files, and returns the first error.
pub(crate) async fn restore_files(
    checkout: &Repository,
    journal: &Journal,
    changes: &[&Difference],
) -> Result<()> {
    let root = checkout.root();
    let candidates: Vec<&Difference> =
        changes.iter().copied().filter(|change| may_be_written(root, journal, change)).collect();
    let complete_paths = find_complete_files(checkout, &candidates).await;
    let mut result = Ok(());
    let mut written_paths = Vec::new();
    for change in candidates {
        if complete_paths.contains(&*change.path) {
            written_paths.push(&change.path);
            continue;
        }
        match has_new_content(checkout, change).await {
            Ok(true) => written_paths.push(&change.path),
            Ok(false) => {}
            Err(error) => result = result.and(Err(error)),
        }
    }
    // A repeated rollback needs the new attributes to recognize the remaining files.
    written_paths.sort_by_key(|path| path.ends_with(".gitattributes"));
    for path in written_paths.into_iter().map(|path| root.join(path)) {
        result = result.and(fs::remove_file(&path).doing("remove", &path));
    }
    for change in changes.iter().filter(|change| matches!(change.status, b'A' | b'T')) {
        remove_empty_directories(root, &change.path);
    }
    for change in changes {
        let restored = restore_if_absent(root, journal, change);
        result = result.and(restored.doing("restore", &root.join(&change.path)));
    }
    result
}

/// Returns whether a file is at the path of `change` that is not the one from before the update.
fn may_be_written(root: &Path, journal: &Journal, change: &Difference) -> bool {
    let Some(current) = read_metadata(root, &change.path) else { return false };
    if current.is_dir() || !change.new.exists() || change.new.is_gitlink() {
        return false;
    }
    match journal.get_backup_path(&change.path).symlink_metadata() {
        Ok(backup) => (backup.dev(), backup.ino()) != (current.dev(), current.ino()),
        // Otherwise an earlier rollback has already moved the backup into place.
        Err(_) => !change.old.exists() || change.old.is_gitlink(),
    }
}

/// Returns the paths of the regular files that hash to their new blob, using one git process.
async fn find_complete_files<'a>(
    checkout: &Repository,
    changes: &[&'a Difference],
) -> HashSet<&'a Path> {
    let is_hashable = |change: &&&Difference| {
        let needs_quoting =
            change.path.as_os_str().as_bytes().iter().any(|b| b"\"\r\n".contains(b));
        !needs_quoting
            && read_metadata(checkout.root(), &change.path).is_some_and(|file| file.is_file())
    };
    let files: Vec<&Difference> = changes.iter().filter(is_hashable).copied().collect();
    let request: Vec<u8> =
        files.iter().flat_map(|file| [file.path.as_os_str().as_bytes(), b"\n"].concat()).collect();
    let hash = checkout.git("hash-object").arg("--stdin-paths").attempt(&request[..]).await;
    // If git stops at a file, the remaining ones are compared one at a time.
    let ids = hash.map(|output| text_of(&output.stdout)).unwrap_or_default();
    let matching =
        files.into_iter().zip(ids.lines()).filter(|(file, id)| file.new.id.as_str() == *id);
    matching.map(|(file, _)| &*file.path).collect()
}

/// Returns whether the file of `change` has the content that git writes, or a truncated copy of it.
async fn has_new_content(checkout: &Repository, change: &Difference) -> Result<bool> {
    let path = checkout.root().join(&change.path);
    let blob = change.new.id.as_str();
    if let Ok(target) = fs::read_link(&path) {
        let expected = checkout.git("cat-file").args(["blob", blob]).bytes().await?;
        return Ok(target.as_os_str().as_bytes() == expected);
    }
    if !path.is_file() {
        return Ok(false);
    }
    let actual = fs::read(&path).doing("read", &path)?;
    if actual.is_empty() {
        return Ok(true);
    }
    let mut path_option = OsString::from("--path=");
    path_option.push(&change.path);
    let convert = checkout.git("cat-file").arg("--filters").arg(path_option).arg(blob);
    let expected = convert.bytes().await?;
    let is_truncated = actual.len().is_multiple_of(BLOCK_BYTES) && expected.starts_with(&actual);
    Ok(actual == expected || is_truncated)
}

/// Removes `path` and its parents below `root`, as far as they are empty directories.
fn remove_empty_directories(root: &Path, path: &Path) {
    for directory in path.ancestors().filter(|directory| !directory.is_empty()) {
        if read_metadata(root, directory).is_some() && fs::remove_dir(root.join(directory)).is_err()
        {
            return;
        }
    }
}

/// Moves the backup of `change` into place, unless the user has a file there or at a parent.
fn restore_if_absent(root: &Path, journal: &Journal, change: &Difference) -> io::Result<()> {
    if find_entry(root, &change.path).is_some() {
        return Ok(());
    }
    let path = root.join(&change.path);
    if change.old.is_gitlink() {
        return fs::create_dir_all(&path);
    }
    let backup = journal.get_backup_path(&change.path);
    if backup.symlink_metadata().is_err() {
        return Ok(());
    }
    fs::create_dir_all(path.parent().unwrap_or(root))?;
    match fs::rename(&backup, &path) {
        Err(cause) if cause.kind() == io::ErrorKind::CrossesDevices => {
            let temporary_path = path.with_file_name(".cofferdam-restore");
            let _ = fs::remove_file(&temporary_path);
            link_or_copy(&backup, &temporary_path)?;
            fs::rename(&temporary_path, &path)?;
            fs::remove_file(&backup)
        }
        result => result,
    }
}

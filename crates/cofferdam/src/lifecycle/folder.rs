//! The private host folder of a sandbox.

use std::collections::BTreeSet;
use std::fs::{self, DirBuilder, Permissions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};

use cofferdam_core::host::state_folder;
use cofferdam_core::{IoContext, Result, RunId, blocking};

pub(super) fn locate(state_dir: Option<&Path>, id: &RunId) -> Result<PathBuf> {
    let state = state_dir.map_or_else(state_folder, |folder| Ok(folder.to_owned()))?;
    Ok(std::path::absolute(&state).doing("find", &state)?.join("sandboxes").join(id.as_str()))
}

pub(super) fn create(folder: &Path) -> Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(folder).doing("create", folder)
}

/// Deletes a folder that no sandbox is using any more.
pub(super) async fn remove(folder: PathBuf) -> Result<()> {
    blocking(move || {
        let removal = match fs::remove_dir_all(&folder) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(()),
            // Go's module cache, for one, is read-only.
            Err(_) => make_writable(&folder).and_then(|()| fs::remove_dir_all(&folder)),
            Ok(()) => Ok(()),
        };
        removal.doing("delete", &folder)
    })
    .await
}

/// Deletes those of these files and folders that are empty, inner before outer.
pub(super) fn remove_if_empty(paths: &[PathBuf]) {
    for path in paths.iter().collect::<BTreeSet<_>>().into_iter().rev() {
        let is_empty_file =
            path.symlink_metadata().is_ok_and(|file| file.is_file() && file.len() == 0);
        let _ = if is_empty_file { fs::remove_file(path) } else { fs::remove_dir(path) };
    }
}

fn make_writable(top: &Path) -> io::Result<()> {
    let mut folders = vec![top.to_owned()];
    while let Some(folder) = folders.pop() {
        let _ = fs::set_permissions(&folder, Permissions::from_mode(0o700));
        for entry in fs::read_dir(&folder)? {
            let entry = entry?;
            if entry.file_type()?.is_dir() {
                folders.push(entry.path());
            }
        }
    }
    Ok(())
}

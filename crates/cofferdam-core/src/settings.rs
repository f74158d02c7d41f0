//! Where a checkout keeps its settings, prompts, secrets and Dockerfile.

use std::path::Path;

/// Cofferdam's own folder, at the top of a checkout.
pub const SETTINGS_FOLDER: &str = ".cofferdam";
/// Sandcastle's folder, which serves in a checkout that lacks Cofferdam's.
pub const SANDCASTLE_FOLDER: &str = ".sandcastle";

/// The name of the folder that is read.
pub fn settings_folder(checkout: &Path) -> &'static str {
    if !has_files(checkout, SETTINGS_FOLDER) && has_files(checkout, SANDCASTLE_FOLDER) {
        SANDCASTLE_FOLDER
    } else {
        SETTINGS_FOLDER
    }
}

/// The names of those that the next run would read, if an agent were to make them.
pub fn guarded_folders(checkout: &Path) -> &'static [&'static str] {
    let folders = &[SETTINGS_FOLDER, SANDCASTLE_FOLDER];
    if has_files(checkout, SETTINGS_FOLDER) { &folders[..1] } else { folders }
}

/// An empty folder may be a mount point of a run that is going.
fn has_files(checkout: &Path, folder: &str) -> bool {
    checkout.join(folder).read_dir().is_ok_and(|mut entries| entries.next().is_some())
}

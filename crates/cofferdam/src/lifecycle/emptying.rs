//! Deletes a workspace's files quickly, while a sandbox may still have it mounted.

use std::ffi::CString;
use std::os::fd::{AsFd, OwnedFd};
use std::path::PathBuf;
use std::sync::Arc;
use std::thread::{self, Scope};

use cofferdam_core::blocking;
use rustix::fs::{AtFlags, CWD, Dir, FileType, Mode, OFlags, openat, unlinkat};
use rustix::path::Arg;
use tokio::sync::Semaphore;

/// More than there are processors: deleting a file that has reached the disk is mostly waiting.
/// All runs share them, which bounds the open folders too.
static HELPERS: Semaphore = Semaphore::const_new(15);
/// Anything deeper is left for `folder::remove`.
const MAX_DEPTH: u32 = 24;

/// Deletes what it can of what is in `folder`, and follows no link.
///
/// Removing a container flushes the file system, and files that have reached the disk take several
/// times as long to delete. So this comes first.
pub(super) async fn empty(folder: PathBuf) {
    let Some(handle) = open(CWD, &folder) else { return };
    let top = Arc::new(Folder { handle, place: None });
    let emptying = blocking(|| {
        thread::scope(|scope| top.empty(scope, MAX_DEPTH));
        Ok(())
    });
    let _ = emptying.await;
}

/// It is removed once no worker is in it or below it.
struct Folder {
    handle: OwnedFd,
    /// Its parent, and its name there.
    place: Option<(Arc<Folder>, CString)>,
}

impl Folder {
    fn empty<'a>(self: Arc<Self>, scope: &'a Scope<'a, '_>, depth: u32) {
        for entry in Dir::read_from(&self.handle).into_iter().flatten().map_while(Result::ok) {
            let name = entry.file_name();
            if entry.file_type() != FileType::Directory {
                let _ = unlinkat(&self.handle, name, AtFlags::empty());
            } else if depth > 0
                && ![c".", c".."].contains(&name)
                && let Some(handle) = open(&self.handle, name)
            {
                let inner = Arc::new(Self { handle, place: Some((self.clone(), name.to_owned())) });
                match HELPERS.try_acquire() {
                    // If no thread can be had, the folder is left for `folder::remove`.
                    Ok(turn) => drop(thread::Builder::new().spawn_scoped(scope, move || {
                        let _turn = turn;
                        inner.empty(scope, depth - 1);
                    })),
                    Err(_) => inner.empty(scope, depth - 1),
                }
            }
        }
    }
}

impl Drop for Folder {
    fn drop(&mut self) {
        if let Some((parent, name)) = &self.place {
            let _ = unlinkat(&parent.handle, name, AtFlags::REMOVEDIR);
        }
    }
}

fn open(parent: impl AsFd, name: impl Arg) -> Option<OwnedFd> {
    openat(parent, name, OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC, Mode::empty()).ok()
}

#[cfg(test)]
mod tests {
    use std::fs;

    #[tokio::test]
    async fn everything_in_it_goes_and_nothing_that_a_link_leads_to() {
        let scratch = tempfile::tempdir().unwrap();
        let (workspace, outside) = (scratch.path().join("work"), scratch.path().join("outside"));
        fs::create_dir(&outside).unwrap();
        fs::write(outside.join("precious"), "").unwrap();
        for number in 0..100 {
            let folder = workspace.join(format!("{}/{number}", number % 7));
            fs::create_dir_all(&folder).unwrap();
            fs::write(folder.join("file"), "").unwrap();
            std::os::unix::fs::symlink(&outside, folder.join("link")).unwrap();
        }
        super::empty(workspace.clone()).await;
        assert_eq!(fs::read_dir(workspace).unwrap().count(), 0);
        assert!(outside.join("precious").exists());
    }
}

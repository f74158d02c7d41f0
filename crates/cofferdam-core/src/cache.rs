//! Small files that providers keep between runs, all of which can be made again.

use std::fs::{self, DirBuilder, File, TryLockError};
use std::io::Write;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use sha2::{Digest, Sha256};

use crate::{IoContext, Project, Result};

/// The folder for one kind of file, below `$XDG_CACHE_HOME/cofferdam`.
pub fn folder(kind: &str) -> Result<PathBuf> {
    let folder = crate::host::user_folder("XDG_CACHE_HOME", ".cache")?.join(kind);
    DirBuilder::new().recursive(true).mode(0o700).create(&folder).doing("create", &folder)?;
    Ok(folder)
}

/// A name for a file or a tag, from what it stands for.
pub fn digest(content: impl AsRef<[u8]>) -> String {
    let mut naming = Naming::default();
    naming.0.update(content);
    naming.finish()
}

/// [`digest`] for content that is written piece by piece.
#[derive(Default)]
pub struct Naming(Sha256);

impl Naming {
    /// The name.
    pub fn finish(self) -> String {
        self.0.finalize().iter().take(10).map(|byte| format!("{byte:02x}")).collect()
    }
}

impl Write for Naming {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        self.0.update(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

/// Replaces a file in one step, since other runs may be reading it.
pub fn write(path: &Path, content: &[u8]) -> Result<()> {
    if fs::read(path).is_ok_and(|existing| existing == content) {
        return Ok(());
    }
    let mut draft =
        tempfile::NamedTempFile::new_in(path.parent().unwrap_or(path)).doing("write", path)?;
    draft.write_all(content).and_then(|()| Ok(draft.persist(path).map(drop)?)).doing("write", path)
}

/// Waits for one of `count` places, across processes. It is held until the file is closed.
pub async fn take_turn(
    name: &str,
    count: usize,
    project: &Project,
    waiting_for: &str,
) -> Result<File> {
    Ok(take_turn_in(&[(name.to_owned(), count)], project, waiting_for).await?.1)
}

/// [`take_turn`] in whichever of several queues is the least full. Also returns which that was.
pub async fn take_turn_in(
    queues: &[(String, usize)],
    project: &Project,
    waiting_for: &str,
) -> Result<(usize, File)> {
    let (folder, mut said) = (folder("locks")?, false);
    loop {
        for place in 0..queues.iter().map(|(_, count)| *count).max().unwrap_or(0) {
            for (queue, (name, _)) in
                queues.iter().enumerate().filter(|(_, (_, count))| place < *count)
            {
                let path = folder.join(format!("{}-{place}", digest(name)));
                let file = File::create(&path).doing("create", &path)?;
                match file.try_lock() {
                    Ok(()) => return Ok((queue, file)),
                    Err(TryLockError::WouldBlock) => {}
                    Err(TryLockError::Error(cause)) => return Err(cause).doing("lock", &path),
                }
            }
        }
        if !std::mem::replace(&mut said, true) {
            project.report(&format!("waiting for {waiting_for}"));
        }
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
}

//! Streams objects from a sandbox into the user's repository.

use std::path::Path;
use std::{fs, io};

use cofferdam_core::{IoContext, Result};
use tokio::io::{AsyncRead, AsyncReadExt};

use crate::Repository;
use crate::limits::Budget;

/// Git's own `transfer.unpackLimit`: fewer objects than this are stored loose.
const UNPACK_LIMIT: u32 = 100;

/// Stores a whole pack, or none of it.
pub(crate) async fn receive(
    repository: &Repository,
    mut pack: impl AsyncRead + Unpin,
    budget: &mut Budget,
) -> Result<()> {
    let mut header = [0; 12];
    if pack.read_exact(&mut header).await.is_err() {
        // Nothing came: the sender's error, or the missing object, says why.
        return Ok(());
    }
    let [.., a, b, c, d] = header;
    let count = u32::from_be_bytes([a, b, c, d]);
    budget.spend(0, count.into())?;
    let store = match count {
        ..UNPACK_LIMIT => repository.git("unpack-objects").arg("-q"),
        _ => repository.git("index-pack").arg("--stdin"),
    };
    // Git stores some objects before it has checked all.
    let (objects, quarantine) = (repository.objects(), repository.quarantine()?);
    let allowed = budget.bytes_left().saturating_add(1);
    let mut pack = header.chain(pack).take(allowed);
    // `--strict` refuses malformed objects, paths such as `.git`, and links to missing objects.
    let store = store.writing_objects_to(quarantine.path(), repository).durable().arg("--strict");
    let stored = store.feed(&mut pack).await;
    budget.spend(allowed - pack.limit(), 0).and(stored)?;
    admit(quarantine.path(), &objects).doing("write to", &objects)
}

/// Moves the objects in `quarantine` to the object directory `objects`.
pub(crate) fn admit(quarantine: &Path, objects: &Path) -> io::Result<()> {
    for folder in fs::read_dir(quarantine)? {
        let folder = folder?;
        let destination = objects.join(folder.file_name());
        if fs::rename(folder.path(), &destination).is_ok() {
            continue;
        }
        let mut files = fs::read_dir(folder.path())?.collect::<io::Result<Vec<_>>>()?;
        // An index makes its pack visible, so it goes last.
        files.sort_by_key(|file| {
            file.path().extension().is_some_and(|extension| extension == "idx")
        });
        files
            .iter()
            .try_for_each(|file| fs::rename(file.path(), destination.join(file.file_name())))?;
    }
    Ok(())
}

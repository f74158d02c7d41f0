//! Takes a sandbox's objects into the user's own LFS store.

use std::collections::HashMap;
use std::fs::{self, File, Permissions};
use std::io::{self, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use cofferdam_core::{Error, ErrorKind, IoContext, Result, blocking};
use sha2::{Digest, Sha256};

use super::pointer::{self, Pointer};
use crate::git::text_of;
use crate::ledger::{Ledger, Tips};
use crate::limits::Budget;
use crate::{Repository, Settings};

/// Where the user's git-lfs looks for objects.
pub(super) fn folder(repository: &Repository, settings: &Settings) -> PathBuf {
    repository.common_dir().join(settings.get("lfs.storage").unwrap_or("lfs")).join("objects")
}

/// Objects that fetched commits point to, and that the user's store lacks.
pub(crate) struct Wanted {
    store: PathBuf,
    /// That of git's own object folder, which follows `core.sharedRepository`.
    folder_mode: u32,
    pointers: HashMap<String, (Pointer, String)>,
}

impl Wanted {
    /// `None` if there are none.
    pub(crate) async fn by(tips: &Tips, ledger: &Ledger) -> Result<Option<Self>> {
        let Some(revisions) = ledger.news(tips).filter(|_| tips.has_lfs) else { return Ok(None) };
        let repository = &ledger.repository;
        let (settings, found) =
            tokio::try_join!(Settings::read(repository), pointer::find(repository, revisions))?;
        let (store, objects) = (folder(repository, &settings), repository.objects());
        let lacking = found.into_iter().filter(|(pointer, _)| !pointer.is_in(&store));
        let pointers: HashMap<_, _> = lacking.map(|found| (found.0.oid.clone(), found)).collect();
        let folder_mode = objects.metadata().doing("read", &objects)?.permissions().mode();
        Ok((!pointers.is_empty()).then_some(Self { store, folder_mode, pointers }))
    }

    /// Where a store keeps each.
    pub(crate) fn paths(&self) -> Vec<String> {
        self.pointers.values().map(|(pointer, _)| pointer.path()).collect()
    }

    /// Stores all those that are in a tar stream, or none. The sandbox may lack some too.
    pub(crate) async fn receive(
        self,
        archive: impl Read + Send + 'static,
        budget: &mut Budget,
    ) -> Result<()> {
        let mut spent = *budget;
        *budget = blocking(move || self.unpack(archive, &mut spent).map(|()| spent)).await?;
        Ok(())
    }

    fn unpack(mut self, archive: impl Read, budget: &mut Budget) -> Result<()> {
        let drafts = self.store.with_file_name("tmp");
        let quarantine = self.make_folder(&drafts).and_then(|()| tempfile::tempdir_in(&drafts));
        let quarantine = quarantine.doing("write to", &drafts)?;
        let (mut archive, mut checked) = (tar::Archive::new(archive), Vec::new());
        // It is several tar files, end to end.
        archive.set_ignore_zeros(true);
        for entry in archive.entries().doing("receive objects for", &self.store)? {
            let entry = entry.doing("receive objects for", &self.store)?;
            let name = text_of(&entry.path_bytes());
            let oid = name.rsplit('/').next().unwrap_or_default();
            let Some((pointer, path)) = self.pointers.remove(oid) else { continue };
            budget.spend(entry.size(), 1)?;
            let draft = quarantine.path().join(&pointer.oid);
            if hash_into(entry, &draft).doing("write", &draft)? != pointer {
                let message = format!("the Git LFS content of {path} does not match its pointer");
                return Err(Error::new(ErrorKind::Git, message)
                    .with_hint("copy the file itself out of the sandbox"));
            }
            checked.push((draft, self.store.join(pointer.path())));
        }
        checked.iter().try_for_each(|(draft, object)| {
            self.make_folder(object.parent().expect("it is two folders down"))
                .and_then(|()| {
                    fs::set_permissions(draft, Permissions::from_mode(self.folder_mode & 0o666))
                })
                .and_then(|()| fs::rename(draft, object))
                .doing("write", object)
        })
    }

    fn make_folder(&self, folder: &Path) -> io::Result<()> {
        let new: Vec<&Path> = folder.ancestors().take_while(|path| !path.exists()).collect();
        fs::create_dir_all(folder)?;
        for path in new {
            // Another user's run may have made it meanwhile.
            let _ = fs::set_permissions(path, Permissions::from_mode(self.folder_mode));
        }
        Ok(())
    }
}

/// Writes a file, and returns the pointer that its content would have.
fn hash_into(mut content: impl Read, path: &Path) -> io::Result<Pointer> {
    let (mut file, mut hash, mut size) = (File::create(path)?, Sha256::new(), 0);
    let mut buffer = vec![0; 256 * 1024];
    while let length @ 1.. = content.read(&mut buffer)? {
        hash.update(&buffer[..length]);
        file.write_all(&buffer[..length])?;
        size += length as u64;
    }
    file.sync_all()?;
    Ok(Pointer { oid: hash.finalize().iter().map(|byte| format!("{byte:02x}")).collect(), size })
}

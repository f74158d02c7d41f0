//! Git LFS, with no need of git-lfs on either side: content goes in, and new objects come back.

mod pointer;
mod store;

use std::fs;
use std::path::{Path, PathBuf};

use cofferdam_core::{IoContext, Result, blocking};
pub(crate) use pointer::{MAX_POINTER_BYTES, Pointer};
pub(crate) use store::Wanted;

use crate::replica::{Replica, entry};
use crate::{Repository, Settings};

/// Whether there is any sign of it, without asking git.
pub(crate) fn is_used(repository: &Repository, settings: &Settings) -> bool {
    let attributes =
        [repository.root().join(".gitattributes"), repository.common_dir().join("info/attributes")];
    let mut lists = attributes.iter().filter_map(|list| fs::read(list).ok());
    store::folder(repository, settings).exists()
        || lists.any(|list| String::from_utf8_lossy(&list).contains("filter=lfs"))
}

/// Returns the file in the user's store that `blob` points to, if it is a pointer to one.
pub(crate) fn locate_content(
    repository: &Repository,
    settings: &Settings,
    blob: &[u8],
) -> Option<PathBuf> {
    let pointer = Pointer::parse(blob)?;
    let store = store::folder(repository, settings);
    pointer.is_in(&store).then(|| store.join(pointer.path()))
}

/// Every repository gets the filter, since the agent may be the first to use LFS. Where an image
/// sets up git-lfs, its `filter.lfs.process` takes over.
pub(crate) fn install(replica: &Replica) -> Result<()> {
    let filter =
        |verb| format!(r#"sh "$(git rev-parse --git-common-dir)/cofferdam/lfs.sh" {verb}"#);
    let entries = [
        entry(r#"filter "lfs""#, "clean", &filter("clean")),
        entry(r#"filter "lfs""#, "smudge", &filter("smudge")),
        entry(r#"filter "lfs""#, "required", "true"),
        entry("lfs", "storage", "lfs"),
        entry("lfs", "skipDownloadErrors", "true"),
    ];
    replica.append("config", entries.concat())?;
    replica.append("cofferdam/lfs.sh", include_str!("../scripts/lfs_filter.sh"))
}

/// Copies in the content of the seed's files. Returns a warning if the user lacks some too.
pub(crate) async fn copy_in(replica: &Replica, settings: &Settings) -> Result<Option<String>> {
    let tips = replica.seed.contents().map(ToString::to_string);
    let revisions = tips.chain(["--no-walk".into()]).collect();
    let pointers = pointer::find(&replica.original, revisions).await?;
    let theirs = store::folder(&replica.original, settings);
    let (ours, seeded) = (replica.path("lfs/objects"), replica.path("cofferdam/lfs-seeded"));
    let missing = blocking(move || {
        let mut missing = Vec::new();
        for (pointer, path) in pointers {
            if !pointer.is_in(&theirs) {
                missing.push(path);
                continue;
            }
            let (from, to) = (theirs.join(pointer.path()), ours.join(pointer.path()));
            // Never a hard link, through which the agent could change the user's object.
            fs::create_dir_all(to.parent().expect("it is two folders down"))
                .and_then(|()| fs::copy(&from, &to))
                // Tells `rescue.sh` that this one need not be sent.
                .and_then(|_| fs::create_dir_all(&seeded))
                .and_then(|()| fs::write(seeded.join(&pointer.oid), ""))
                .doing("copy", &from)?;
        }
        Ok(missing)
    })
    .await?;
    Ok(missing.split_first().map(|(first, others)| {
        let first = Path::new(replica.files()).join(first);
        let more =
            if others.is_empty() { String::new() } else { format!(" and {} more", others.len()) };
        format!(
            "the agent sees only the Git LFS pointer of {}{more}; `git lfs fetch` gets the content",
            first.display()
        )
    }))
}

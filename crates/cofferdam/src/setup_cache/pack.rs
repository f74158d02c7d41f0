//! What hooks wrote, as a list and one file of all the contents. Unlike a tar archive, that can be
//! unpacked by several threads, and shows any damage.

use std::collections::HashMap;
use std::fs::{self, File, Metadata};
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};

use cofferdam_core::{IoContext, Result};
use flate2::CrcWriter;
use serde::{Deserialize, Serialize};
use walkdir::WalkDir;

use super::tree::{Changes, open};
use super::{Secrets, unfit};

/// All that is needed to repeat what hooks did to a sandbox's folders, but the files' bytes.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Contents {
    pub(super) changes: Changes,
    /// Outer before inner.
    pub(super) items: Vec<Item>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Item {
    pub(super) path: PathBuf,
    pub(super) mode: u32,
    /// Seconds and nanoseconds.
    pub(super) modified: (i64, i64),
    pub(super) kind: Kind,
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) enum Kind {
    Folder,
    File {
        offset: u64,
        length: u64,
        crc: u32,
    },
    Link(PathBuf),
    /// Another name of the file at this path.
    HardLink(PathBuf),
}

struct Packer<'a> {
    output: BufWriter<File>,
    length: u64,
    first_names: HashMap<u64, PathBuf>,
    secrets: &'a Secrets,
}

impl Contents {
    /// Writes the bytes of the changed files in `folder` to `pack`, unless one holds a secret.
    pub(crate) fn pack(
        folder: &Path,
        changes: Changes,
        secrets: &Secrets,
        pack: &Path,
        go_on: impl Fn() -> Result<()>,
    ) -> Result<Self> {
        let output = BufWriter::new(File::create(pack).doing("create", pack)?);
        let mut packer = Packer { output, length: 0, first_names: HashMap::new(), secrets };
        let mut items = Vec::new();
        let tops = changes.replaced.iter().map(|found| folder.join(&found.path));
        for top in tops.filter(|top| top.symlink_metadata().is_ok()) {
            for entry in WalkDir::new(&top).follow_root_links(false) {
                go_on()?;
                let source = entry.map_err(io::Error::from).doing("read", &top)?.into_path();
                let path = source.strip_prefix(folder).expect("it was found there");
                items.extend(packer.add(&source, path)?);
            }
        }
        packer.output.flush().doing("write", pack)?;
        Ok(Self { changes, items })
    }
}

impl Packer<'_> {
    fn add(&mut self, source: &Path, path: &Path) -> Result<Option<Item>> {
        let facts = source.symlink_metadata().doing("read", source)?;
        self.secrets.refuse_in_name(path, path)?;
        let kind = match facts.file_type() {
            kind if kind.is_dir() => Kind::Folder,
            kind if kind.is_file() => self.add_file(source, path, &facts)?,
            kind if kind.is_symlink() => {
                let target = fs::read_link(source).doing("read", source)?;
                self.secrets.refuse_in_name(path, &target)?;
                Kind::Link(target)
            }
            // It is of no use without its process.
            kind if kind.is_socket() => return Ok(None),
            _ => return Err(unfit(format!("a hook made the pipe or device {}", path.display()))),
        };
        // The host must not make a set-id program.
        let mode = facts.mode() & if facts.is_dir() { 0o7777 } else { 0o777 };
        let modified = (facts.mtime(), facts.mtime_nsec());
        Ok(Some(Item { path: path.to_owned(), mode, modified, kind }))
    }

    fn add_file(&mut self, source: &Path, path: &Path, facts: &Metadata) -> Result<Kind> {
        if facts.nlink() > 1 {
            let first = self.first_names.entry(facts.ino()).or_insert_with(|| path.to_owned());
            if first != path {
                return Ok(Kind::HardLink(first.clone()));
            }
        }
        let (file, mut output) =
            (open(source).doing("read", source)?, CrcWriter::new(&mut self.output));
        let (offset, length) = (self.length, self.secrets.copy(path, file, &mut output)?);
        self.length += length;
        Ok(Kind::File { offset, length, crc: output.crc().sum() })
    }
}

//! The paths that differ between two commits.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use cofferdam_core::{Error, ErrorKind, Result};

use crate::{Oid, Repository};

/// A path that differs between two commits.
pub(crate) struct Difference {
    /// `A`, `D`, `M` or `T`.
    pub(crate) status: u8,
    pub(crate) path: PathBuf,
    pub(crate) old: TreeEntry,
    pub(crate) new: TreeEntry,
}

/// One side of a [`Difference`].
#[derive(PartialEq)]
pub(crate) struct TreeEntry {
    /// Zero if the commit has nothing at the path.
    mode: u32,
    pub(crate) id: Oid,
}

impl TreeEntry {
    pub(crate) fn exists(&self) -> bool {
        self.mode != 0
    }

    pub(crate) fn is_file(&self) -> bool {
        self.mode & 0o170_000 == 0o100_000
    }

    pub(crate) fn is_gitlink(&self) -> bool {
        self.mode == 0o160_000
    }

    /// Returns whether the entry is a symlink or a gitlink.
    pub(crate) fn is_link(&self) -> bool {
        self.mode == 0o120_000 || self.is_gitlink()
    }
}

pub(crate) async fn differences(
    repository: &Repository,
    old: &Oid,
    new: &Oid,
) -> Result<Vec<Difference>> {
    let diff = repository.git("diff-tree").args(["-r", "--raw", "-z", "--ignore-submodules=none"]);
    parse_raw_diff(&diff.args([old.as_str(), new.as_str(), "--"]).bytes().await?)
}

/// Parses the `output` of `diff-tree --raw -z`. For a merge, `old` is the first parent's entry.
pub(crate) fn parse_raw_diff(output: &[u8]) -> Result<Vec<Difference>> {
    let fields: Vec<&[u8]> = output.split(|&byte| byte == 0).collect();
    let parse_record = |[header, path]: &[&[u8]; 2]| {
        // The modes, then the ids, each with the parents' first; then the status.
        let words: Vec<&str> =
            str::from_utf8(header).ok()?.trim_start_matches(':').split(' ').collect();
        let (status, words) = words.split_last()?;
        let (modes, ids) = words.split_at(words.len() / 2);
        let parse_entry = |mode: &str, id: &str| {
            Some(TreeEntry { mode: u32::from_str_radix(mode, 8).ok()?, id: id.parse().ok()? })
        };
        Some(Difference {
            status: status.bytes().next()?,
            path: OsStr::from_bytes(path).into(),
            old: parse_entry(modes.first()?, ids.first()?)?,
            new: parse_entry(modes.last()?, ids.last()?)?,
        })
    };
    let records: Option<_> = fields.as_chunks::<2>().0.iter().map(parse_record).collect();
    records.ok_or_else(|| Error::new(ErrorKind::Git, "git diff-tree printed a malformed record"))
}

pub(crate) fn paths(listed: &[u8]) -> HashSet<PathBuf> {
    listed.split(|&byte| byte == 0).map(|path| OsStr::from_bytes(path).into()).collect()
}

use std::path::Path;

use cofferdam_core::Result;

use crate::Repository;

/// The format's own limit: a pointer is shorter than this.
pub(crate) const MAX_POINTER_BYTES: u64 = 1024;

/// What git stores in place of a file's content.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Pointer {
    /// The content's SHA-256. It becomes a path on the host, so it is nothing but 64 digits.
    pub(super) oid: String,
    pub(super) size: u64,
}

impl Pointer {
    pub(crate) fn parse(blob: &[u8]) -> Option<Self> {
        let mut lines = str::from_utf8(blob).ok()?.lines();
        lines.next().filter(|&line| line == "version https://git-lfs.github.com/spec/v1")?;
        let oid = lines.find_map(|line| line.strip_prefix("oid sha256:"))?;
        let size = lines.next()?.strip_prefix("size ")?.parse().ok()?;
        let is_digest =
            oid.len() == 64 && oid.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'));
        is_digest.then(|| Self { oid: oid.to_owned(), size })
    }

    /// Where a store keeps the content.
    pub(super) fn path(&self) -> String {
        format!("{}/{}/{}", &self.oid[..2], &self.oid[2..4], self.oid)
    }

    pub(super) fn is_in(&self, store: &Path) -> bool {
        store.join(self.path()).metadata().is_ok_and(|file| file.len() == self.size)
    }
}

/// The pointers that `git rev-list` reaches with these arguments, each with one of its paths.
pub(super) async fn find(
    repository: &Repository,
    revisions: Vec<String>,
) -> Result<Vec<(Pointer, String)>> {
    let small_blobs = repository
        .git("rev-list")
        .args(["--objects", "--ignore-missing", "--missing=allow-any", "--filter-provided-objects"])
        .arg(format!("--filter=combine:object:type=blob+blob:limit={MAX_POINTER_BYTES}"))
        .args(revisions)
        .arg("--");
    let blobs = repository.read_blobs(&small_blobs.bytes().await?).await?;
    Ok(blobs.into_iter().filter_map(|(path, blob)| Some((Pointer::parse(&blob)?, path))).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_digest_can_name_an_object() {
        let parse = |oid: &str| {
            let text =
                format!("version https://git-lfs.github.com/spec/v1\noid sha256:{oid}\nsize 3\n");
            Pointer::parse(text.as_bytes())
        };
        assert_eq!(parse(&"ab".repeat(32)).unwrap().path(), format!("ab/ab/{}", "ab".repeat(32)));
        assert_eq!(parse(&format!("{}a", "../".repeat(21))), None);
        assert_eq!(parse("ab"), None);
    }
}

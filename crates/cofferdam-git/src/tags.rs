//! Gives a sandbox the user's tags, which builds read through `git describe`.

use std::collections::HashSet;

use cofferdam_core::Result;

use crate::Repository;
use crate::git::{lines, text_of};
use crate::replica::Replica;

/// One of the user's tags.
pub(crate) struct Tag {
    /// The object that the ref points to.
    id: String,
    /// The object that an annotated tag points to, or `id` for a lightweight tag.
    target: String,
    /// The tag's line in `packed-refs`. A ref's name need not be UTF-8.
    packed_ref: Vec<u8>,
}

pub(crate) async fn list_tags(repository: &Repository) -> Result<Vec<Tag>> {
    let list = repository.git("for-each-ref").arg("--format=%(object) %(objectname) %(refname)");
    let output = list.arg("refs/tags").bytes().await?;
    let parse_line = |line: &[u8]| {
        let mut fields = line.splitn(3, |&byte| byte == b' ');
        let (target, id) = (fields.next()?, text_of(fields.next()?));
        let packed_ref = line[target.len() + 1..].to_vec();
        let target = if target.is_empty() { id.clone() } else { text_of(target) };
        Some(Tag { id, target, packed_ref })
    };
    Ok(output.split_inclusive(|&byte| byte == b'\n').filter_map(parse_line).collect())
}

impl Replica {
    /// Writes the refs of `tags`, whose objects the repository must be able to read.
    pub(crate) fn write_tags(&self, tags: &[Tag]) -> Result<()> {
        let packed_refs = tags.iter().flat_map(|tag| tag.packed_ref.iter().copied());
        self.append("packed-refs", packed_refs.collect::<Vec<u8>>())
    }

    /// Copies those of `tags` that point into the history that the repository has. Looking up
    /// their targets in its packs is much faster than walking the history.
    pub(crate) async fn copy_reachable_tags(&self, mut tags: Vec<Tag>) -> Result<()> {
        if tags.is_empty() {
            return Ok(());
        }
        let targets = lines(tags.iter().map(|tag| &tag.target));
        let missing: HashSet<String> = self.find_missing(&targets).await?.into_iter().collect();
        tags.retain(|tag| !missing.contains(&tag.target));
        let annotated = tags.iter().filter(|tag| tag.id != tag.target);
        self.copy_objects(&lines(annotated.map(|tag| &tag.id))).await?;
        self.write_tags(&tags)
    }
}

//! What a run changed.

use cofferdam_core::{Error, ErrorKind, Result};
use cofferdam_git::Oid;
use serde::Serialize;

use super::{PastRun, Tips};
use crate::Closed;

/// The difference between two commits.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Diff {
    /// The commit that it starts from, if there is any work.
    pub from: Option<String>,
    /// The commit that it ends at.
    pub to: Option<String>,
    /// The files that differ.
    pub files: Vec<ChangedFile>,
    /// What `git apply` takes. It is the agent's text, and need not be UTF-8.
    #[serde(skip)]
    pub patch: Vec<u8>,
}

/// One file of a [`Diff`].
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct ChangedFile {
    /// From the top of the checkout.
    pub path: String,
    /// How many lines were added, unless it is binary.
    pub added: Option<u64>,
    /// How many lines were deleted, unless it is binary.
    pub deleted: Option<u64>,
}

impl PastRun {
    /// What its commits change, all together.
    pub async fn diff(&self) -> Result<Diff> {
        let work = self.work().await?;
        // Only a parking branch counts as it is now: any other may have gone on with other work.
        let tips = if self.is_parked(&work) { self.tips(&work).await? } else { Tips::default() };
        let Some(head) = self.head(&work, &tips).await? else { return Ok(Diff::default()) };
        let target_tip = self.target().and_then(|target| tips.get(target));
        self.compare(&self.origin(&work, &head, target_tip).await?, &head).await
    }

    /// What it left uncommitted.
    pub async fn diff_uncommitted(&self) -> Result<Diff> {
        let Some(name) = self.uncommitted().await? else { return Ok(Diff::default()) };
        let parent = format!("{name}^");
        let ends =
            tokio::try_join!(self.repository.resolve(&parent), self.repository.resolve(&name))?;
        let (Some(from), Some(to)) = ends else {
            let message = format!("the snapshot {name} has been deleted");
            return Err(Error::new(ErrorKind::Record, message)
                .with_hint("until git prunes it, `git fsck --no-reflogs` lists it as dangling"));
        };
        self.compare(&from, &to).await
    }

    /// The last commit before `head` that is the user's, and not the run's.
    async fn origin(&self, work: &Closed, head: &Oid, target_tip: Option<&Oid>) -> Result<Oid> {
        let (repository, start) = (&self.repository, &self.record.seed.start);
        let mut from = repository.merge_base(start, head).await?.unwrap_or(start.clone());
        // The work may have been merged with the user's branch.
        if let Some((_, users)) = &self.record.seed.target
            && *users != from
            && let Some(base) = repository.merge_base(users, head).await?
            && base != from
            && repository.is_ancestor(&from, &base).await?
        {
            from = base;
        }
        // The user may have merged their branch into the parked one, or rebased that.
        if let Some(tip) = target_tip
            && *tip != from
            && let Some(base) = repository.merge_base(tip, head).await?
            && base != from
            && base != *head
            && !work.commits.contains(&base.to_string())
            && repository.is_ancestor(&from, &base).await?
        {
            from = base;
        }
        Ok(from)
    }

    async fn compare(&self, from: &Oid, to: &Oid) -> Result<Diff> {
        let (patch, files) = tokio::try_join!(
            self.repository.patch(from, to),
            self.repository.changed_files(from, to)
        )?;
        let files = files.into_iter().map(|(path, lines)| {
            let (added, deleted) = lines.unzip();
            ChangedFile { path, added, deleted }
        });
        Ok(Diff {
            from: Some(from.to_string()),
            to: Some(to.to_string()),
            files: files.collect(),
            patch,
        })
    }
}

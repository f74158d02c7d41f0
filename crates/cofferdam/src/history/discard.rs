//! Throwing a run's work away.

use cofferdam_core::{Provider, Result, RunId};
use cofferdam_git::{Oid, Vault};
use serde::Serialize;

use super::branches::is_behind;
use super::{Claim, Fate, PastRun, State, Tips};
use crate::{Closed, Strategy, lifecycle};

/// What [`PastRun::discard`] deleted, and what it left.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Discarded {
    /// The run's id.
    pub id: RunId,
    /// The branches and the refs.
    pub deleted: Vec<DeletedRef>,
    /// A branch that still holds the commits, since it is the user's own or they have used it.
    pub kept: Option<String>,
    /// The ref of the files that the user had not committed before a run in their own checkout.
    pub users_files: Option<String>,
}

/// A branch or a ref that is gone.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct DeletedRef {
    /// Its name. That of a submodule's follows its path and a colon.
    pub name: String,
    /// What it pointed at, which git keeps until it prunes.
    pub commit: String,
}

/// How many of a run's commits are on the branch that they were meant for. Some may have landed
/// early, or the user may have merged them all.
#[derive(Clone, Copy, PartialEq)]
enum OnTarget {
    Nothing,
    Part,
    All,
}

impl PastRun {
    /// Throws its work away: its parking branch, its refs and any sandbox. What has landed stays.
    pub async fn discard(&self, sandbox: impl Provider) -> Result<Discarded> {
        let (claim, record) = Claim::take_existing(&self.repository, self.id()).await?;
        let mut run = Self { repository: self.repository.clone(), record };
        let work = run.work().await?;
        run.demolish_sandbox(&claim, &sandbox).await?;

        let reopen = Vault::reopen(&run.repository, run.id(), &run.record.seed);
        let (tips, vault) = tokio::try_join!(run.tips(&work), reopen)?;
        // Not `try_join`: a deletion is never dropped half way.
        let (deletion, on_target) =
            tokio::join!(run.delete_parking_branches(&work, &tips), run.on_target(&work, &tips));
        let ((mut deleted, in_use), on_target) = (deletion?, on_target?);
        let kept = in_use.or_else(|| run.other_holder(&work, &tips, on_target));
        deleted.extend(match kept.is_some() || on_target != OnTarget::Nothing {
            true => vault.discard_all_but_submodule_commits().await?,
            false => vault.discard().await?,
        });

        let users_files = vault.users_files_ref();
        let (branch, saved) = (kept.clone(), Vec::from_iter(users_files.clone()));
        run.record.fate = Some(run.fate_when_discarded(on_target)?);
        run.record.closed = Some(Closed { branch, uncommitted: None, saved, ..work });
        run.record.write()?;
        claim.mark_clean();
        let deleted =
            deleted.into_iter().map(|(name, tip)| DeletedRef { name, commit: tip.to_string() });
        Ok(Discarded { id: run.record.id, deleted: deleted.collect(), kept, users_files })
    }

    /// If it may have one, and that is not another copy of the repository's.
    async fn demolish_sandbox(&self, claim: &Claim, provider: &dyn Provider) -> Result<()> {
        let may_have_one = self.record.closed.is_none() || claim.is_marked_open();
        if !may_have_one || self.record.is_open_elsewhere(&self.repository) {
            return Ok(());
        }
        self.record.require_provider(provider)?;
        lifecycle::demolish(&self.record, provider).await
    }

    /// Returns those that are gone, and one that the user has committed on or has checked out.
    async fn delete_parking_branches(
        &self,
        work: &Closed,
        tips: &Tips,
    ) -> Result<(Vec<(String, Oid)>, Option<String>)> {
        let (mut deleted, mut in_use) = (Vec::new(), None);
        for (branch, tip) in tips.parked(self.id()) {
            let is_own = work.commits.contains(&tip.to_string());
            if is_own && self.repository.delete_branch(&branch, &tip).await? {
                deleted.push((branch, tip));
            } else {
                in_use = Some(branch);
            }
        }
        Ok((deleted, in_use))
    }

    async fn on_target(&self, work: &Closed, tips: &Tips) -> Result<OnTarget> {
        let tip = self.target().and_then(|target| tips.get(target));
        let (Some(tip), Some(first), Some(last)) = (tip, work.commits.first(), work.commits.last())
        else {
            return Ok(OnTarget::Nothing);
        };
        Ok(if is_behind(&self.repository, &last.parse()?, tip).await {
            OnTarget::All
        } else if first != last && is_behind(&self.repository, &first.parse()?, tip).await {
            OnTarget::Part
        } else {
            OnTarget::Nothing
        })
    }

    /// The branch that holds the commits once no parking branch does.
    fn other_holder(&self, work: &Closed, tips: &Tips, on_target: OnTarget) -> Option<String> {
        match &work.branch {
            Some(branch) if !self.is_parked(work) => tips.get(branch).map(|_| branch.clone()),
            _ => self.record.target.clone().filter(|_| on_target == OnTarget::All),
        }
    }

    fn fate_when_discarded(&self, on_target: OnTarget) -> Result<Fate> {
        // A named branch has unfinished work too.
        let is_named = matches!(self.record.strategy, Strategy::Branch(_));
        let is_merged = on_target == OnTarget::All && !is_named;
        Ok(if is_merged || self.state()? == State::Landed { Fate::Landed } else { Fate::Discarded })
    }
}

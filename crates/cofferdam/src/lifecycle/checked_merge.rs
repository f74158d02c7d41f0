//! Merges work with the user's branch, checks that commit, and moves the branch to exactly it.

use std::time::Duration;

use cofferdam_core::{Phase, Result, Stop};
use cofferdam_git::{Files, Landing, Lock, Oid, Refusal, Repository, Verdict};

use super::Job;
use super::cancel::Cancel;
use super::check::CheckCommand;
use super::judge::Rejection;
use super::secret_scan::format_refusal;
use super::session::{Session, Work, live};
use crate::Strategy;

/// How often the branch may move between a merge and its landing.
const MAX_ROUNDS: u32 = 8;
const LOCK_POLL_INTERVAL: Duration = Duration::from_millis(20);

/// How the work joins the user's branch.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum MergeMode {
    /// For a run: by fast-forward, unless the branch has moved.
    FastForward,
    /// From a named branch: as one step of the first-parent history.
    SingleStep,
    /// The commit is checked, and the branch does not move.
    CheckOnly,
}

pub(super) struct MergeRequest<'a> {
    pub(super) mode: MergeMode,
    pub(super) check: Option<CheckCommand<'a>>,
    /// The message of a merge commit, in place of the default.
    pub(super) message: Option<&'a str>,
}

fn reject<T>(reason: impl Into<String>) -> Result<Result<T, Rejection>> {
    Ok(Err(Rejection::new(Stop::Completed, reason)))
}

impl Session {
    /// Runs the job's check, if it has one. Work that is meant for the user's branch lands here, so
    /// that no unchecked merge can follow.
    pub(super) async fn check_and_land(
        &mut self,
        job: &Job,
        cancel: &Cancel,
    ) -> Result<Result<(), Rejection>> {
        let Some(script) = &job.options.check else { return Ok(Ok(())) };
        let check = CheckCommand { script, job: Some(job), timeout: job.options.check_timeout };
        let saved = self.vault.saved();
        if self.plan.options.strategy != Strategy::MergeToHead
            || self.seed.target.is_none()
            || saved.commits.is_empty()
            || self.delivery.has_delivered(saved)
        {
            return self.run_check(&check, None, cancel).await;
        }
        let request =
            MergeRequest { mode: MergeMode::FastForward, check: Some(check), message: None };
        self.land_checked_merge(&request, cancel).await
    }

    /// Rejects work that cannot be merged. A run's own commit is checked first, since its
    /// [`Stop::Completed`] says that the check passed.
    async fn reject_unmerged<T>(
        &mut self,
        request: &MergeRequest<'_>,
        reason: String,
        cancel: &Cancel,
    ) -> Result<Result<T, Rejection>> {
        if let (MergeMode::FastForward, Some(check)) = (request.mode, &request.check)
            && let Err(rejection) = self.run_check(check, None, cancel).await?
        {
            return Ok(Err(rejection));
        }
        reject(reason)
    }

    /// Lands the saved work on the user's branch. If that moves meanwhile, merges and checks again.
    ///
    /// The first check runs beside those of other runs. The branch's lock is held from then on, so
    /// that no other checked landing can overtake the second.
    pub(super) async fn land_checked_merge(
        &mut self,
        request: &MergeRequest<'_>,
        cancel: &Cancel,
    ) -> Result<Result<(), Rejection>> {
        let Some((branch, _)) = self.seed.target.clone() else {
            return reject("HEAD was detached, so there is no branch to land on");
        };
        let mut lock = None;
        let mut last_attempt: Option<(Oid, String)> = None;
        for _ in 0..MAX_ROUNDS {
            cancel.check()?;
            let Some(tip) = self.plan.repository.tip(&branch).await? else {
                let reason = format!("{branch} was deleted during the run");
                return self.reject_unmerged(request, reason, cancel).await;
            };
            if let Some((_, reason)) = last_attempt.take_if(|(last_tip, _)| *last_tip == tip) {
                return reject(reason);
            }
            let commit = match self.build_checked_commit(request, &branch, &tip, cancel).await? {
                Ok(commit) => commit,
                Err(rejection) => return Ok(Err(rejection)),
            };
            if request.mode == MergeMode::CheckOnly {
                // No landing scans these commits before they are pushed.
                return match self.find_committed_secrets().await?.into_iter().next() {
                    Some(secret) => reject(format_refusal(&Refusal::Secret(secret), &self.plan.id)),
                    None => Ok(Ok(())),
                };
            }
            if lock.is_none() {
                lock = Some(cancel.guard(self.acquire_merge_lock(&branch)).await?);
            }
            self.events.phase(Phase::Landing);
            match self.move_branch(request.mode, &branch, &tip, &commit).await {
                Ok(()) => return Ok(Ok(())),
                Err(reason) => last_attempt = Some((tip, reason)),
            }
        }
        reject(format!("{branch} kept moving while the work was checked"))
    }

    async fn acquire_merge_lock(&mut self, branch: &str) -> Result<Lock> {
        let mut poll_count = 0;
        loop {
            if let Some(lock) = Lock::try_for_checked_merge(&self.plan.repository, branch)? {
                return Ok(lock);
            }
            poll_count += 1;
            if poll_count == 50 {
                self.events.say(&format!("waiting for another run to land on {branch}"));
            }
            tokio::time::sleep(LOCK_POLL_INTERVAL).await;
        }
    }

    /// Moves `branch` from `tip` to `commit`, or returns why not.
    async fn move_branch(
        &mut self,
        mode: MergeMode,
        branch: &str,
        tip: &Oid,
        commit: &Oid,
    ) -> Result<(), String> {
        if mode == MergeMode::FastForward {
            return self.deliver_work().await;
        }
        let landing = Landing {
            branch,
            head: commit,
            start: tip,
            landed: tip,
            last_seen: Some(tip),
            may_replace: false,
            may_merge: false,
            protected: &self.plan.protected,
            users_own: None,
            secret_scan: &self.build_secret_scan(),
            files: Files::InCommits,
        };
        if let Verdict::Refused(reason) =
            landing.perform(&self.plan.repository, &self.plan.settings).await
        {
            return Err(format_refusal(&reason, &self.plan.id));
        }
        self.promoted = Some((branch.to_owned(), self.vault.saved().head.clone()));
        Ok(())
    }

    /// Returns the commit that `branch` should move to from `tip`, once that has passed the check.
    async fn build_checked_commit(
        &mut self,
        request: &MergeRequest<'_>,
        branch: &str,
        tip: &Oid,
        cancel: &Cancel,
    ) -> Result<Result<Oid, Rejection>> {
        let (plan, head) = (self.plan.clone(), self.vault.saved().head.clone());
        let (repository, parent) = (&plan.repository, format!("{head}^"));
        let (base, parent) =
            tokio::try_join!(repository.merge_base(tip, &head), repository.resolve(&parent))?;
        if base.as_ref() == Some(&head) {
            let Some(check) = &request.check else { return Ok(Ok(head)) };
            return Ok(self.run_check(check, None, cancel).await?.map(|()| head));
        }
        if let Some(reason) = self.find_rewrite(branch, tip, base.as_ref()).await? {
            return self.reject_unmerged(request, reason, cancel).await;
        }
        let needs_merge = match request.mode {
            MergeMode::SingleStep => parent.as_ref() != Some(tip),
            MergeMode::FastForward | MergeMode::CheckOnly => base.as_ref() != Some(tip),
        };
        let mut merge = None;
        if needs_merge {
            let default = format!("Merge {} into {branch}", self.seed.branch);
            let message =
                request.message.filter(|message| !self.events.redactor.contains_secret(message));
            match repository
                .merge(&plan.settings, [tip, &head], message.unwrap_or(&default))
                .await?
            {
                Ok(commit) => merge = Some(commit),
                Err(paths) => {
                    let conflict = format!("the commits conflict with {branch} in {paths}");
                    if request.mode == MergeMode::FastForward
                        || find_moved_submodule(repository, base.as_ref(), tip).await?.is_some()
                    {
                        return self.reject_unmerged(request, conflict, cancel).await;
                    }
                    self.catch_up(branch, tip, None, cancel).await?;
                    return Ok(Err(Rejection::new(Stop::Conflict, conflict)));
                }
            }
        }
        let Some(check) = &request.check else { return Ok(Ok(merge.unwrap_or(head))) };
        if let Some(path) = find_moved_submodule(repository, base.as_ref(), tip).await? {
            let reason = format!(
                "{branch} has moved the submodule {path}, so the merge cannot be tried in this sandbox: `cofferdam land {}` lands it unchecked",
                plan.id
            );
            return self.reject_unmerged(request, reason, cancel).await;
        }
        let merged_branch =
            (needs_merge || request.mode != MergeMode::FastForward).then_some(branch);
        if merged_branch.is_some() {
            self.catch_up(branch, tip, merge.as_ref(), cancel).await?;
        }
        if let Err(rejection) = self.run_check(check, merged_branch, cancel).await? {
            return Ok(Err(rejection));
        }
        let commit = merge.unwrap_or(head);
        if self.vault.saved().head != commit {
            return reject("the work changed while it was checked");
        }
        Ok(Ok(commit))
    }

    /// Returns why a merge with `tip` would undo a rewrite of history, the user's or the agent's.
    /// `base` is the merge base of `tip` and the work.
    async fn find_rewrite(
        &self,
        branch: &str,
        tip: &Oid,
        base: Option<&Oid>,
    ) -> Result<Option<String>> {
        let (repository, head) = (&self.plan.repository, &self.vault.saved().head);
        if base.is_none() {
            return Ok(Some(format!("the work has no history in common with {branch}")));
        }
        let mut last_seen = self.seed.target.as_ref().map(|(_, last_seen)| last_seen);
        if self.plan.options.strategy == Strategy::MergeToHead {
            let delivered = self.delivery.get_delivered();
            if base != Some(tip) && !repository.is_ancestor(delivered, head).await? {
                return Ok(Some(format!("the agent rewrote commits that {branch} already has")));
            }
            last_seen = self.delivery.get_target_tip();
        }
        Ok(match last_seen.filter(|last_seen| base != Some(last_seen)) {
            Some(last_seen) if repository.dropped_base(head, last_seen, tip).await?.is_some() => {
                Some(format!(
                    "{branch} was reset or rebased, and a merge would bring back what it dropped"
                ))
            }
            _ => None,
        })
    }

    /// The merge becomes part of the work, so whoever fixes a failure starts from what was checked.
    async fn catch_up(
        &mut self,
        branch: &str,
        tip: &Oid,
        merge: Option<&Oid>,
        cancel: &Cancel,
    ) -> Result<()> {
        let target = Some((branch.to_owned(), tip.clone()));
        if self.seed.target == target && merge.is_none() {
            return Ok(());
        }
        // First, or a recovery would take the branch's commits for the run's own.
        (self.seed.target, self.record.seed.target) = (target.clone(), target);
        self.record.merges.extend(merge.cloned());
        self.record.write()?;
        self.announced.extend(merge.cloned());
        self.delivery.trust(&self.plan, tip);
        self.work = Work::Unsaved;
        cancel.check()?;
        self.vault.catch_up(live(&self.runner)?, tip, merge).await?;
        self.save().await?;
        if matches!(self.plan.options.strategy, Strategy::Branch(_)) {
            // If this is refused, the commits are parked.
            let _ = self.deliver_work().await;
        }
        Ok(())
    }
}

/// Returns a submodule that the branch has moved since `base`. The sandbox's old files would be what
/// is checked, and an agent's `git add` would move it back.
async fn find_moved_submodule(
    repository: &Repository,
    base: Option<&Oid>,
    tip: &Oid,
) -> Result<Option<String>> {
    match base.filter(|base| *base != tip) {
        Some(base) => repository.moved_submodule(base, tip).await,
        None => Ok(None),
    }
}

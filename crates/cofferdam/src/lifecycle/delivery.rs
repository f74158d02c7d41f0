//! Gets a sandbox's saved commits onto a branch: the one they are meant for, or a parking place.

use cofferdam_core::Result;
use cofferdam_git::{Files, Landing, Oid, Resumed, Saved, SecretScan, Seed, Verdict};

use super::Plan;
use super::secret_scan::format_refusal;
use super::session::Session;
use crate::Strategy;
use crate::history::{Tips, parking_branches};

pub(super) struct Delivery {
    /// Only what comes after this may be replaced.
    start: Oid,
    /// Where the target branch was last seen; `None` while it is still to be made.
    target_tip: Option<Oid>,
    /// The result that the target branch is known to hold.
    delivered: Oid,
    /// The newest commit of the user's branch that the sandbox has.
    users_tip: Option<Oid>,
    parked: Vec<Parked>,
    /// False while a check applies, since it would not have seen the merge.
    may_merge: bool,
    /// How many times the target branch has been moved.
    pub(super) moves: u32,
}

/// A parking branch, as last seen.
struct Parked {
    branch: String,
    tip: Oid,
    /// If not, someone else has committed on it.
    is_own: bool,
}

impl Session {
    /// Puts the saved work on the target branch, or returns why not.
    pub(super) async fn deliver_work(&mut self) -> Result<(), String> {
        let secret_scan = self.build_secret_scan();
        Box::pin(self.delivery.deliver(&self.plan, self.vault.saved(), &secret_scan)).await
    }
}

impl Delivery {
    pub(super) fn new(start: Oid, target_tip: Option<Oid>) -> Self {
        Self {
            delivered: start.clone(),
            start,
            target_tip,
            users_tip: None,
            parked: Vec::new(),
            may_merge: true,
            moves: 0,
        }
    }

    /// Records that the sandbox has been given the user's branch up to `users_tip`.
    pub(super) fn trust(&mut self, plan: &Plan, users_tip: &Oid) {
        match plan.options.strategy {
            Strategy::Branch(_) => self.users_tip = Some(users_tip.clone()),
            Strategy::MergeToHead | Strategy::Head => self.target_tip = Some(users_tip.clone()),
        }
    }

    /// Sets whether work may be merged with what the target branch has gained.
    pub(super) fn allow_merges(&mut self, may_merge: bool) {
        self.may_merge = may_merge;
    }

    /// Returns the latest of the work that the target branch is known to hold.
    pub(super) fn get_delivered(&self) -> &Oid {
        &self.delivered
    }

    /// Returns where the target branch was last seen.
    pub(super) fn get_target_tip(&self) -> Option<&Oid> {
        self.target_tip.as_ref()
    }

    /// For a run that an earlier process began.
    pub(super) async fn as_found(plan: &Plan, seed: &Seed, saved: &Saved) -> Result<Self> {
        let repository = &plan.repository;
        let tips = Tips::of_run(repository, &plan.id, &[plan.target()]).await?;
        let mut delivery = Self::new(seed.start.clone(), Some(seed.start.clone()));
        if let Strategy::Branch(name) = &plan.options.strategy {
            match (tips.get(name), &seed.resumed) {
                (None, _) => delivery.target_tip = None,
                // Others had moved the branch, and what they did is not the run's to replace.
                (Some(tip), Some(Resumed { at, own }))
                    if repository.is_ancestor(at, tip).await?
                        && (own.last() != Some(at)
                            || repository.commits_between(&seed.start, at).await? != *own) =>
                {
                    delivery = Self::new(at.clone(), Some(at.clone()));
                }
                _ => {}
            }
        }
        if let Some((_, users_tip)) = &seed.target {
            delivery.trust(plan, users_tip);
        }
        for (branch, tip) in tips.parked(&plan.id) {
            let is_own = saved.commits.iter().any(|commit| commit.id == tip);
            delivery.parked.push(Parked { branch, tip, is_own });
        }
        delivery.notice_landing(plan, saved).await?;
        Ok(delivery)
    }

    /// Learns how much of the work the target branch has been given by someone else.
    pub(super) async fn notice_landing(&mut self, plan: &Plan, saved: &Saved) -> Result<()> {
        if !saved.commits.is_empty()
            && let Some(branch) = plan.target()
            && let Some(tip) = plan.repository.tip(branch).await?
            && let Some(base) = plan.repository.merge_base(&tip, &saved.head).await?
            && saved.commits.iter().any(|commit| commit.id == base)
        {
            (self.delivered, self.target_tip) = (base, Some(tip));
        }
        Ok(())
    }

    pub(super) fn has_delivered(&self, saved: &Saved) -> bool {
        saved.head == self.delivered
    }

    /// Puts the work on the target branch, or says why not.
    async fn deliver(
        &mut self,
        plan: &Plan,
        saved: &Saved,
        secret_scan: &SecretScan,
    ) -> Result<(), String> {
        if saved.head == self.delivered {
            return Ok(());
        }
        let Some(branch) = plan.target() else {
            return if saved.commits.is_empty() {
                Ok(())
            } else {
                Err("HEAD was detached, so there is no branch to land on".into())
            };
        };
        let strategy = &plan.options.strategy;
        let landing = Landing {
            branch,
            head: &saved.head,
            start: &self.start,
            landed: &self.delivered,
            last_seen: self.target_tip.as_ref(),
            may_replace: matches!(strategy, Strategy::Branch(_))
                && self.target_tip.as_ref() == Some(&self.delivered),
            may_merge: self.may_merge,
            protected: &plan.protected,
            users_own: self.users_tip.as_ref(),
            secret_scan,
            files: if *strategy == Strategy::Head { Files::InCheckout } else { Files::InCommits },
        };
        match landing.perform(&plan.repository, &plan.settings).await {
            Verdict::Refused(refusal) => return Err(format_refusal(&refusal, &plan.id)),
            Verdict::AlreadyThere => {}
            Verdict::Moved(tip) => {
                self.target_tip = Some(tip);
                self.moves += 1;
            }
        }
        self.delivered = saved.head.clone();
        for Parked { branch, tip, is_own } in std::mem::take(&mut self.parked) {
            if is_own || plan.repository.is_ancestor(&tip, &saved.head).await == Ok(true) {
                // A leftover branch harms nothing, and the work has landed.
                let _ = plan.repository.delete_branch(&branch, &tip).await;
            }
        }
        Ok(())
    }

    /// Makes sure that some branch holds the work, and names it.
    pub(super) async fn secure(
        &mut self,
        plan: &Plan,
        saved: &Saved,
    ) -> Result<Option<String>, String> {
        if saved.commits.is_empty() || saved.head == self.delivered {
            let is_named =
                matches!(plan.options.strategy, Strategy::Branch(_)) && self.target_tip.is_some();
            return Ok(plan
                .target()
                .filter(|_| is_named || !saved.commits.is_empty())
                .map(str::to_owned));
        }
        if let Some(parked) = self.parked.iter().find(|parked| parked.tip == saved.head) {
            return Ok(Some(parked.branch.clone()));
        }
        let mut refusal = String::new();
        for branch in parking_branches(&plan.id) {
            let own = self.parked.iter().find(|parked| parked.branch == branch && parked.is_own);
            match plan.repository.park(&branch, &saved.head, own.map(|parked| &parked.tip)).await {
                Err(error) => refusal = error.message,
                Ok(tip) => {
                    self.parked.retain(|parked| parked.branch != branch);
                    let is_own = tip == saved.head;
                    self.parked.push(Parked { branch: branch.clone(), tip, is_own });
                    return Ok(Some(branch));
                }
            }
        }
        Err(refusal)
    }
}

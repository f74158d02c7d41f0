//! Carrying a closed run on from its saved work, under the same id, in a new sandbox.

use std::collections::HashSet;
use std::sync::Arc;

use cofferdam_core::Result;
use cofferdam_git::{Oid, Resumed, Vault};

use super::plan::refuse;
use super::session::{Session, live};
use super::{Job, Plan};
use crate::history::Claim;
use crate::{PastRun, Strategy};

impl Session {
    pub(super) async fn resume(
        plan: Arc<Plan>,
        (claim, mut run): (Claim, PastRun),
        job: Option<&Job>,
    ) -> Result<Self> {
        if run.record.strategy == Strategy::Head {
            return refuse(
                "under the head strategy the run's files are in your checkout, so there is nothing to resume",
                "`cofferdam land` adds its commits; then start a new run",
            );
        }
        let (lock, work) = (plan.lock_branch()?, run.work().await?);
        if let Some(head) = run.head(&work, &run.tips(&work).await?).await? {
            Vault::new(&plan.repository, &plan.id, &run.record.seed).take_up(&head).await?;
            let own = work.commits.iter().map(|id| id.parse()).collect::<Result<_>>()?;
            run.record.seed.resumed = Some(Resumed { at: head, own });
        }
        if let Some(commit) = plan.get_host_hooks_commit()? {
            run.record.seed.base = commit;
        }
        let mut session = Self::reopen(plan, (claim, run.record)).await?;
        // In a worktree, each run has only the commits that it adds.
        let is_same_run = session.plan.options.worktree.is_none();
        let own = if is_same_run { session.commit_ids() } else { HashSet::new() };
        (session.branch_lock, session.resumed) = (lock, Some(own));
        let (record, plan) = (&mut session.record, &session.plan);
        (record.closed, record.workspace, record.fate) = (None, None, None);
        (record.sandbox, record.provider) = (plan.provider.label(), plan.provider.settings());
        record.agents.clone_from(&plan.options.agents);
        record.egress.clone_from(&plan.egress);
        record.protected.clone_from(&plan.protected);
        record.checkout = plan.repository.root().to_owned();
        record.git_dir = plan.repository.common_dir().to_owned();
        session.open_record(job)?;
        Ok(session)
    }

    /// Before the sandbox's hooks, which should see the commits.
    pub(super) async fn reinstate_commits(&mut self) -> Result<()> {
        match self.resumed {
            Some(_) => self.vault.reinstate_commits(live(&self.runner)?).await,
            None => Ok(()),
        }
    }

    /// After the hooks, so that these files count as the agent's.
    pub(super) async fn reinstate_files(&mut self) -> Result<()> {
        if self.resumed.is_some() {
            for name in self.vault.reinstate_files(live(&self.runner)?).await? {
                self.events.warn(format!(
                    "the files of {name} belong to another commit, so they stay there"
                ));
            }
        }
        Ok(())
    }

    /// The commits that are not the next run's. What it resumes is its own.
    pub(super) fn commits_from_before(&self) -> HashSet<Oid> {
        let resumed = self.resumed.iter().flatten().cloned().collect();
        &self.commit_ids() - &resumed
    }
}

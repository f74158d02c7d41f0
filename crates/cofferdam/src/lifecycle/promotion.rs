//! From a sandbox's named branch to the user's, as one step of its history, checked as it will be there.

use std::time::Duration;

use cofferdam_core::{Outcome, Report, Result, Stop};
use tokio_util::sync::CancellationToken;

use super::cancel::Cancel;
use super::check::CheckCommand;
use super::checked_merge::{MergeMode, MergeRequest};
use super::judge::Rejection;
use super::plan::refuse;
use super::session::{Session, Work};
use crate::Strategy;

pub(crate) struct Promotion {
    pub(crate) check: Option<String>,
    pub(crate) check_timeout: Duration,
    pub(crate) message: Option<String>,
    pub(crate) is_trial: bool,
    pub(crate) cancellations: Vec<CancellationToken>,
}

impl Session {
    pub(super) async fn promote(&mut self, how: Promotion, cancel: &Cancel) -> Result<Report> {
        if !matches!(self.plan.options.strategy, Strategy::Branch(_)) {
            return refuse(
                "only a sandbox on a named branch has work to land afterwards",
                "open it with `branch`",
            );
        }
        let ended = self.try_to_promote(&how, &cancel.or(&how.cancellations)).await;
        self.open_door();
        match ended {
            Ok(Ok(outcome)) => Ok(self.sum_up(outcome, Stop::Completed, None).await),
            Ok(Err(Rejection { stop, reason, .. })) => {
                Ok(self.sum_up(Outcome::Parked, stop, Some(reason)).await)
            }
            Err(error) => {
                let report = self.report_of_all().await;
                Err(self.fail(report, error))
            }
        }
    }

    /// Publishes a verdict on all the sandbox's work.
    pub(super) async fn sum_up(
        &mut self,
        outcome: Outcome,
        stop: Stop,
        reason: Option<String>,
    ) -> Report {
        let mut report = self.report_of_all().await;
        (report.outcome, report.stop) = (outcome, stop);
        report.reason = reason;
        self.publish(report)
    }

    async fn report_of_all(&mut self) -> Report {
        let mut report = Report::new(self.plan.id.clone(), self.plan.provider.label());
        // Closing tries again, and reports a failure.
        let branch = self.secure().await.unwrap_or_default();
        let work = self.work_on(branch);
        (report.branch, report.commits) = (work.branch, work.commits);
        (report.uncommitted, report.saved) = (work.uncommitted, work.saved);
        self.list_build_scripts(&mut report).await;
        report
    }

    async fn try_to_promote(
        &mut self,
        how: &Promotion,
        cancel: &Cancel,
    ) -> Result<Result<Outcome, Rejection>> {
        if self.close_door().await || self.work == Work::Unsaved {
            self.save().await?;
        }
        let saved = self.vault.saved();
        if saved.busy {
            let reason = "a merge or a rebase is half done";
            return Ok(Err(Rejection::new(Stop::UnfinishedMerge, reason)));
        }
        let timeout = how.check_timeout;
        let check = how.check.as_deref().map(|script| CheckCommand { script, job: None, timeout });
        if saved.head == self.seed.base || saved.commits.is_empty() {
            let Some(check) = check else { return Ok(Ok(Outcome::NoChanges)) };
            return Ok(self.run_check(&check, None, cancel).await?.map(|()| Outcome::NoChanges));
        }
        if let Err(reason) = self.deliver_work().await {
            return Ok(Err(Rejection::new(Stop::Completed, reason)));
        }
        if let Err(rejection) = self.validate_commits().await? {
            return Ok(Err(rejection));
        }
        let mode = if how.is_trial { MergeMode::CheckOnly } else { MergeMode::SingleStep };
        let request = MergeRequest { mode, check, message: how.message.as_deref() };
        Ok(self.land_checked_merge(&request, cancel).await?.map(|()| Outcome::Landed))
    }
}

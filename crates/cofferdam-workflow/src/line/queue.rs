//! The landing queue: one task at a time is merged, checked and landed, or else goes back to its agent.

use cofferdam::{Command, Outcome, Report, Result, Sandbox, Stop};

use super::steps::Taken;
use super::{Aim, Line};
use crate::{Backlog, News, step};

impl Line<'_> {
    pub(super) async fn queue_up(&self, sandbox: &mut Sandbox, aim: Aim) -> Result<Report> {
        let Backlog { steps, landing_retries, check_retries, .. } = &self.shop.backlog;
        let (mut turn, mut retries, mut has_conflicted) = (None, 0, false);
        let mut remaining_landing_retries = *landing_retries;
        let mut remaining_check_retries = *check_retries;
        loop {
            if aim == Aim::Land && turn.is_none() {
                self.shop.say(&self.who, News::Queued);
                turn = Some(self.shop.queue.lock().await);
            }
            let report = self.try_to_land(sandbox, aim).await?;
            if report.outcome == Outcome::NoChanges && retries > 0 {
                self.note(|progress| progress.passed.clear())?;
                return sandbox
                    .park(Stop::GaveUp, "when it was sent back, the agent dropped its commits")
                    .await;
            }
            let (is_conflict, reason) =
                (report.stop == Stop::Conflict, report.reason.as_deref().unwrap_or_default());
            let can_be_mended = report.outcome == Outcome::Parked
                && (is_conflict || report.stop == Stop::CheckFailed);
            let remaining_retries = match &mut remaining_check_retries {
                Some(count) if !is_conflict => count,
                _ => &mut remaining_landing_retries,
            };
            let Some(mender) = step::mender(steps, steps.len())
                .filter(|_| can_be_mended && *remaining_retries > 0)
            else {
                return Ok(report);
            };
            *remaining_retries -= 1;
            retries += 1;
            // Others could overtake it for ever, so at its second conflict they wait for it.
            if !(is_conflict && std::mem::replace(&mut has_conflicted, true)) {
                turn = None;
            }
            self.shop.say(&self.who, News::SentBack(reason));
            let target = &self.shop.target;
            let remedy = if is_conflict {
                let merge =
                    Command::new(["git", "merge", "--no-edit", &format!("refs/heads/{target}")]);
                // It fails, and leaves the conflicts in the files.
                sandbox.exec(merge).await?;
                format!(
                    "If `git status` shows no merge in progress, run `git merge {target}`. Resolve the conflicts so that both sides' changes hold, and commit the merge."
                )
            } else {
                "What was checked is checked out. Fix the cause, without undoing the work of others, and commit.".to_owned()
            };
            let feedback =
                format!("The task has been done, but it cannot land: {reason}\n\n{remedy}");
            if let Taken::Parked(report) =
                self.take(sandbox, &steps[mender], Some(feedback)).await?
            {
                return Ok(*report);
            }
        }
    }

    async fn try_to_land(&self, sandbox: &mut Sandbox, aim: Aim) -> Result<Report> {
        let Backlog { check, check_timeout, .. } = &self.shop.backlog;
        self.shop.say(&self.who, News::Landing);
        let message = format!("Merge task {}: {}", self.who.task, self.course.entry().title);
        let mut landing = sandbox.land().message(message).trial(aim == Aim::Pass);
        landing = check.iter().fold(landing, |landing, check| landing.check(check));
        check_timeout.iter().fold(landing, |landing, &limit| landing.check_timeout(limit)).await
    }
}

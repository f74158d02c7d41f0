//! One line of work on a task: a branch and a run of its own, in one sandbox at a time.

mod queue;
mod steps;

use std::time::Instant;

use cofferdam::{
    Details, Error, ErrorKind, Outcome, PastRun, Report, Result, Sandbox, State, Stop, Worktree,
};
use cofferdam_git::Oid;

use crate::backlog::Contender;
use crate::course::Course;
use crate::journal::Progress;
use crate::resume::TaskRequest;
use crate::shop::{Shop, Speaker};
use crate::task::title_of;
use crate::{News, TaskReport};

const MAX_OUTAGE_RETRIES: u32 = 3;

/// How far the work is to go.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Aim {
    Land,
    /// It would land, and stays on its branch.
    Pass,
}

pub(crate) struct Line<'a> {
    pub(crate) shop: &'a Shop,
    pub(crate) course: &'a Course<'a>,
    pub(crate) who: Speaker,
    pub(crate) contender: &'a Contender,
    number: usize,
    /// Where it starts, if not from the target branch.
    base: Option<String>,
}

impl<'a> Line<'a> {
    pub(crate) fn new(course: &'a Course, number: usize, base: Option<String>) -> Self {
        let shop = course.shop;
        let is_competing = shop.contenders.len() > 1 && shop.backlog.resumed_run.is_none();
        let attempt = is_competing.then_some(number + 1);
        let who = Speaker { task: course.task.id.clone(), attempt };
        Self {
            shop,
            course,
            who,
            contender: &shop.contenders[number % shop.contenders.len()],
            number,
            base,
        }
    }

    fn progress(&self) -> Progress {
        self.course.entry().lines[self.number].clone()
    }

    fn note(&self, change: impl FnOnce(&mut Progress)) -> Result<()> {
        self.course.note(|entry| change(&mut entry.lines[self.number]))
    }

    pub(crate) fn run(&self) -> Result<Option<PastRun>> {
        self.progress().run.map_or(Ok(None), |id| self.shop.backlog.repo.run_with_id(&id))
    }

    /// Takes the work as far as it goes.
    pub(crate) async fn work(&self, aim: Aim) -> TaskReport {
        let _place = self.shop.places.acquire().await;
        let ending = self.work_through_outages(aim).await;
        self.shop.say(&self.who, News::Closed);
        if let (Err(error), Ok(Some(run))) = (&ending, self.run()) {
            // If this fails, the run is interrupted or in use, and its state already shows that.
            let _ = run.record_error(error.clone()).await;
        }

        let details = async { self.run().ok()??.details().await.ok() }.await;
        let mut report = TaskReport::of(&self.who.task, ending, details);
        if let Some((name, tip)) = self.branch_after_landing(&report).await {
            // It may be checked out. Then it stays, and harms nothing.
            let _ = self.shop.repository.delete_branch(&name, &tip).await;
        }
        report.warnings.dedup();
        report
    }

    /// Its own branch and that one's tip, if the target has all of it.
    async fn branch_after_landing(&self, report: &TaskReport) -> Option<(String, Oid)> {
        let Shop { repository, target, .. } = self.shop;
        if report.outcome != Outcome::Landed || report.branch.as_ref() != Some(target) {
            return None;
        }
        let name = self.run().ok()??.target()?.to_owned();
        let (own, target) = tokio::try_join!(repository.tip(&name), repository.tip(target)).ok()?;
        let own = own?;
        repository.is_ancestor(&own, &target?).await.ok()?.then_some((name, own))
    }

    /// Continues from the saved work if an outage of the engine interrupted it, as running the backlog again would.
    async fn work_through_outages(&self, aim: Aim) -> Result<Report> {
        use ErrorKind::{Agent, Git, Hook, Network, Sandbox};
        let provider = &self.shop.backlog.provider;
        for _ in 0..MAX_OUTAGE_RETRIES {
            let started_at = Instant::now();
            let result = self.try_to_work(aim).await;
            let may_be_outage =
                matches!(result, Err(Error { kind: Agent | Git | Hook | Network | Sandbox, .. }));
            // Closing the sandbox has waited for the engine.
            let has_recovered = async {
                may_be_outage
                    && provider.had_outage_since(started_at).await
                    && provider.probe().await.is_ok()
            };
            if self.shop.backlog.cancel.run_until_cancelled(has_recovered).await != Some(true) {
                return result;
            }
        }
        self.try_to_work(aim).await
    }

    async fn try_to_work(&self, aim: Aim) -> Result<Report> {
        self.shop.check_cancel()?;
        let earlier = self.earlier_work().await?;
        if let Some(landed) = self.landed_already(earlier.as_ref()).await? {
            return Ok(landed);
        }
        self.shop.say(&self.who, News::Opening);
        let worktree = self.worktree(earlier.as_ref().map(|(run, _)| run)).await?;
        // Up to here, a fault is of this task's own branch or record.
        let consider = |error: &_| self.shop.purse.consider(&self.who.task, error);
        let agents = self.shop.agents_of(self.contender).collect();
        let mut sandbox = self.shop.open_sandbox(&worktree, agents).await.inspect_err(consider)?;
        let has_files = earlier.is_some_and(|(_, details)| details.summary.uncommitted.is_some());
        let mut ending = self.in_sandbox(&mut sandbox, aim, has_files).await.inspect_err(consider);
        match (sandbox.close().await, &mut ending) {
            // What has landed stays so. The record's log has the rest.
            (Ok(_), _) | (_, Ok(Report { outcome: Outcome::Landed, .. })) => {}
            (Err(trouble), Ok(_)) => ending = Err(trouble),
            (Err(trouble), Err(error)) => error.message += &format!("\nwhile closing: {trouble}"),
        }
        ending
    }

    async fn in_sandbox(&self, sandbox: &mut Sandbox, aim: Aim, has_files: bool) -> Result<Report> {
        let title = title_of(&sandbox.redact(&self.course.task.text()).await?);
        let request = TaskRequest::capture(&self.shop.backlog, self.course.task, sandbox).await?;
        self.course.note(|entry| (entry.title, entry.request) = (title, request))?;
        self.rewind_for_message()?;
        self.clear_the_way(sandbox, has_files).await?;
        match self.take_steps(sandbox).await? {
            Some(parked) => Ok(parked),
            None => self.queue_up(sandbox, aim).await,
        }
    }

    /// The run of an earlier backlog, brought home if need be, unless there is nothing in it to go on with.
    async fn earlier_work(&self) -> Result<Option<(PastRun, Details)>> {
        if let Some(run) = self.run()?.filter(PastRun::needs_recovery) {
            let backlog = &self.shop.backlog;
            run.recover(backlog.provider.clone()).cancel_on(backlog.cancel.clone()).await?;
        }
        let Some(run) = self.run()? else { return Ok(None) };
        let details = run.details().await?;
        let is_empty = details.commits.is_empty()
            && details.summary.uncommitted.is_none()
            && self.progress().passed.is_empty()
            && self.shop.backlog.resumed_run.is_none();
        Ok((!is_empty && details.summary.state != State::Discarded).then_some((run, details)))
    }

    /// For work that the user has landed, or whose backlog was killed just after landing it.
    async fn landed_already(&self, earlier: Option<&(PastRun, Details)>) -> Result<Option<Report>> {
        let Shop { repository, target, .. } = self.shop;
        let Some((run, Details { commits, summary, .. })) = earlier else { return Ok(None) };
        if summary.branch.as_ref() != Some(target) {
            let (Some(last), Some(tip)) = (commits.last(), repository.tip(target).await?) else {
                return Ok(None);
            };
            if !repository.is_ancestor(&last.id.parse()?, &tip).await? {
                return Ok(None);
            }
            run.mark_landed(target).await?;
        }
        let mut report = Report::new(run.id().clone(), summary.sandbox.clone());
        (report.outcome, report.stop) = (Outcome::Landed, Stop::Completed);
        Ok(Some(report))
    }

    /// Whether an earlier backlog, or the user, has landed this line.
    pub(crate) async fn has_landed(&self) -> bool {
        let landed = async { self.landed_already(self.earlier_work().await?.as_ref()).await };
        matches!(landed.await, Ok(Some(_)))
    }

    async fn worktree(&self, earlier: Option<&PastRun>) -> Result<Worktree> {
        let worktree = self.shop.worktree(&self.who).for_task(&self.who.task);
        if let Some(run) = earlier {
            return worktree.continuing(run).await;
        }
        let suffix =
            self.who.attempt.map(|number| format!("+attempt-{number}")).unwrap_or_default();
        let branch = self.shop.free_branch(format!("backlog/{}{suffix}", self.who.task)).await?;
        let worktree =
            self.base.iter().fold(worktree.branch(branch), |it, base| it.base(base)).await?;
        // Before anything is made, so that no crash can leave work that the journal does not know of.
        self.note(|progress| {
            *progress = Progress { run: Some(worktree.id().clone()), ..Progress::default() }
        })?;
        Ok(worktree)
    }
}

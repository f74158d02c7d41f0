//! One run: iterate until the agent has finished, or there is a reason to stop.

use std::collections::HashSet;

use cofferdam_core::{Event, Report, Result, Stop};
use cofferdam_git::Oid;

use super::brakes::Brakes;
use super::cancel::Cancel;
use super::completion::tail;
use super::conversations::Thread;
use super::judge::Rejection;
use super::session::{Session, live};
use super::task_status::TaskStatus;
use super::trial::find_program;
use super::turn::AgentSignal;
use super::verdict::Ending;
use super::{Job, instructions};
use crate::{Land, Strategy};

const MAX_QUOTED_REPLY_BYTES: usize = 500;

/// How far a run has come.
pub(super) struct Course {
    pub(super) number: u32,
    /// The last iteration that may run, as things stand.
    pub(super) limit: u32,
    /// What follows the prompt, since the work was rejected and has not been accepted since.
    pub(super) feedback: Option<String>,
    /// The conversation of the last start of the agent or, before that, the one to go on with.
    pub(super) thread: Option<Thread>,
    /// What the last start of the agent put in the output tag.
    pub(super) tagged: Option<String>,
    /// Whether the prompt has been expanded at least once.
    pub(super) has_read_prompt: bool,
    /// Whether the user's own prompt, as last expanded, contains a completion signal.
    pub(super) prompt_has_signal: bool,
    /// Commits from before the run, and those made for the agent.
    non_agent_commits: HashSet<Oid>,
}

impl Session {
    pub(super) async fn run(&mut self, job: &Job, cancel: &Cancel) -> Result<Report> {
        self.events.redactor.add_secrets(&job.secrets);
        self.events.redactor.add_secrets(&job.agent.environment());
        if job.thread.as_ref().is_some_and(|thread| !self.has(&thread.conversation)) {
            job.require_portable()?;
        }
        self.require_program(job).await.map_err(|error| self.events.redacted(error))?;
        self.begin_network_for(job, cancel).await.map_err(|error| self.events.redacted(error))?;
        self.events.subscribers =
            [&self.plan.scope.subscribers[..], &job.scope.subscribers].concat();
        job.prompt.warnings.iter().for_each(|warning| self.events.warn(warning));

        if let Some(thread) = &job.thread {
            self.mention_missing_work(thread).await;
        }

        self.delivery.allow_merges(job.options.check.is_none());
        let (before, cancel) = (self.so_far(), cancel.or(&job.scope.cancellations));
        let mut report = Report::new(self.plan.id.clone(), self.plan.provider.label());
        let mut ending = if job.options.is_interactive {
            Box::pin(self.attend(job, &mut report, &cancel)).await
        } else {
            Box::pin(self.iterate(job, &mut report, cancel)).await
        };
        if let Err(error) = &mut ending {
            self.name_mishap(error).await;
        }
        self.end_network_for_run();
        let result = self.conclude(report, ending, &before).await;
        self.events.subscribers.clone_from(&self.plan.scope.subscribers);
        result
    }

    /// An agent that is not installed is bad input, not a failed run.
    async fn require_program(&mut self, job: &Job) -> Result<()> {
        let (Ok(runner), true, Some(program)) = (live(&self.runner), self.hooks_done, &job.program)
        else {
            return Ok(());
        };
        // If the sandbox itself has failed, the run will say so, and save what there is.
        find_program(runner, &*self.plan.provider, program)
            .await
            .map_or(Ok(()), |found| found.map(drop))
    }

    async fn iterate(&mut self, job: &Job, report: &mut Report, cancel: Cancel) -> Result<Ending> {
        let options = &job.options;
        self.file_task(job)?;
        let mut brakes = Brakes::new(options, cancel, self.footprint().await?);
        self.plan.outage_limits.set_run_cancel(&brakes.cancel);
        let mut course = Course {
            number: 0,
            limit: options.max_iterations,
            feedback: None,
            thread: job.thread.clone(),
            tagged: None,
            has_read_prompt: false,
            prompt_has_signal: false,
            non_agent_commits: self.commit_ids(),
        };
        loop {
            course.number += 1;
            brakes.cancel.check()?;
            brakes.allowance(&report.iterations)?;
            if options.fresh_sandbox && course.number > 1 {
                self.replace_machine(&brakes.cancel).await?;
            }
            let status =
                Box::pin(self.run_iteration(job, &mut course, &mut brakes, report)).await?;
            let ending = self.decide_ending(job, status, &mut course, &mut brakes, report).await?;
            if let Some(ending) = ending {
                return Ok(ending);
            }
            let unchanged = brakes.unchanged_iterations(self.footprint().await?);
            if options.max_stalled > 0 && unchanged >= options.max_stalled {
                let reason =
                    format!("{unchanged} iterations in a row changed nothing (`max_stalled`)");
                return Ok(Ending::Unfinished(Stop::Stalled, reason));
            }
            if matches!(self.plan.options.strategy, Strategy::Branch(_)) {
                self.deliver_early().await;
            }
        }
    }

    /// Returns how the run ends, if it does so with this iteration.
    async fn decide_ending(
        &mut self,
        job: &Job,
        status: TaskStatus,
        course: &mut Course,
        brakes: &mut Brakes,
        report: &mut Report,
    ) -> Result<Option<Ending>> {
        let options = &job.options;
        let is_complete = status == TaskStatus::Complete;
        let lands_early = options.land == Land::EachIteration;
        if status == TaskStatus::GaveUp {
            return Ok(Some(Ending::Unfinished(Stop::GaveUp, describe_give_up(job, report))));
        }
        if is_complete || (lands_early && status == TaskStatus::IterationComplete) {
            match Box::pin(self.accept_work(job, course, brakes, report)).await? {
                Ok(()) if is_complete => return Ok(Some(Ending::Finished)),
                Ok(()) => {
                    course.non_agent_commits = self.commit_ids();
                    course.feedback = None;
                    course.limit = options.max_iterations;
                    self.deliver_early().await;
                }
                Err(Rejection { stop, reason, feedback: Some(feedback) }) => {
                    course.limit = options.max_iterations.saturating_add(options.check_retries);
                    course.feedback = Some(feedback);
                    return Ok(
                        (course.number >= course.limit).then_some(Ending::Unfinished(stop, reason))
                    );
                }
                Err(Rejection { stop, reason, .. }) if is_complete || stop == Stop::GaveUp => {
                    return Ok(Some(Ending::Unfinished(stop, reason)));
                }
                Err(Rejection { reason, .. }) => self.report_not_landed(&reason),
            }
        }
        // A model that was asked and did not confirm gets none of the retries for a check.
        let limit = match status {
            TaskStatus::Unconfirmed => options.max_iterations,
            _ => course.limit,
        };
        Ok((course.number >= limit).then(|| {
            let reason = format!(
                "the agent had not given the completion signal by the end of iteration {}",
                course.number
            );
            Ending::Unfinished(Stop::IterationLimit, append_reply(reason, job, report))
        }))
    }

    /// Accepts the work if it is all committed and passes the check. A model is asked once for what
    /// its commits lack.
    async fn accept_work(
        &mut self,
        job: &Job,
        course: &mut Course,
        brakes: &mut Brakes,
        report: &mut Report,
    ) -> Result<Result<(), Rejection>> {
        let cancel = brakes.cancel.clone();
        let mut inspection = self.inspect_work(job, &mut course.non_agent_commits, &cancel).await?;
        if job.is_model()
            && let Some(omissions) = inspection.as_ref().ok().and_then(|found| found.describe())
        {
            let (request, reply) =
                (instructions::build_commit_request(&omissions), report.reply.clone());
            if self.ask_model(job, &request, course, brakes, report).await? == AgentSignal::GiveUp {
                return Ok(Err(Rejection::new(Stop::GaveUp, describe_give_up(job, report))));
            }
            report.reply = reply;
            inspection = self.inspect_work(job, &mut course.non_agent_commits, &cancel).await?;
        }
        let omissions = match inspection.and_then(|omissions| omissions.accept(job)) {
            Ok(omissions) => omissions,
            Err(rejection) => return Ok(Err(rejection)),
        };
        let check_result = Box::pin(self.check_and_land(job, &cancel)).await?;
        if let (Ok(()), Some(omissions)) = (&check_result, omissions) {
            self.events.warn(format!("the work is accepted on its check, though {omissions}"));
        }
        Ok(check_result)
    }

    /// Between iterations a refusal is no reason to stop: the end of the run tries again.
    async fn deliver_early(&mut self) {
        if let Err(reason) = self.deliver_work().await {
            self.report_not_landed(&reason);
        }
    }

    fn report_not_landed(&mut self, reason: &str) {
        let line = self.events.redactor.excerpt(&format!("not landed yet: {reason}"), 2000);
        self.events.emit(Event::Output { line });
    }
}

fn describe_give_up(job: &Job, report: &Report) -> String {
    append_reply("the agent gave up".to_owned(), job, report)
}

/// Adds the end of the agent's reply to `reason`, on the same line.
fn append_reply(reason: String, job: &Job, report: &Report) -> String {
    let reply = job.get_signals().strip_from(&report.reply);
    let excerpt = tail(reply, MAX_QUOTED_REPLY_BYTES);
    let is_cut = excerpt.len() < reply.len();
    // The first word of a cut text may be the end of a secret, which redaction would not recognize.
    let words: Vec<&str> = excerpt.split_whitespace().skip(is_cut.into()).collect();
    match (words.is_empty(), is_cut) {
        (true, _) => reason,
        (false, true) => format!("{reason}: …{}", words.join(" ")),
        (false, false) => format!("{reason}: {}", words.join(" ")),
    }
}

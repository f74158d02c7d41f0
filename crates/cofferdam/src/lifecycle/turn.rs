//! One message to the agent, with as many starts as lost connections and an unavailable model require.

use std::time::{Instant, SystemTime};

use cofferdam_core::{Error, ErrorKind, Event, InstructionChannel, Phase, Report, Result};

use super::agent_loop::Course;
use super::brakes::Brakes;
use super::cancel::Cancel;
use super::conversations::counted_so_far;
use super::iteration::Watcher;
use super::outage::MAX_OUTAGE_RETRIES;
use super::saving::with_checkpoints;
use super::session::{Session, Work, live};
use super::{Job, instructions};
use crate::Budget;

const MAX_LISTED_PROMISES: usize = 5;

/// What the agent's last message reports.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum AgentSignal {
    Complete,
    GiveUp,
    None,
}

/// How one start of the agent ended.
struct AgentExit {
    /// The signal that it gave, or how it failed.
    result: Result<Option<String>>,
    /// When the model's service said that it accepts requests again.
    limit_reset: Option<SystemTime>,
    has_used_tool: bool,
}

impl Session {
    /// Sends the task or, in its conversation, `follow_up`. Runs the agent to a clean end, and saves
    /// its work.
    pub(super) async fn take_turn(
        &mut self,
        job: &Job,
        follow_up: Option<&str>,
        course: &mut Course,
        brakes: &mut Brakes,
        report: &mut Report,
    ) -> Result<AgentSignal> {
        let mut outage_count = 0;
        let mut is_continuing = false;
        loop {
            Box::pin(self.ensure_ready(&brakes.cancel)).await?;
            if job.thread.is_none() && follow_up.is_none() && !is_continuing {
                course.thread = None;
            }
            let message = is_continuing.then_some(instructions::CONTINUE_AFTER_WAIT).or(follow_up);
            let prompt = self.build_prompt(job, message, course, &brakes.cancel).await?;
            let started_at = Instant::now();
            let exit = Box::pin(self.run_agent(job, prompt, course, brakes, report)).await?;
            match exit.result {
                Ok(signal) => {
                    self.save().await?;
                    return Ok(classify_signal(job, signal, course.tagged.as_deref()));
                }
                Err(refusal @ Error { kind: ErrorKind::RateLimit | ErrorKind::Overloaded, .. }) => {
                    self.save().await?;
                    // Before its first tool call, a conversation has nothing that the prompt lacks.
                    is_continuing |= exit.has_used_tool && course.thread.is_some();
                    if exit.has_used_tool {
                        brakes.reset_backoff();
                    }
                    brakes.wait_out(refusal, exit.limit_reset, &mut self.events).await?;
                }
                Err(lost @ Error { kind: ErrorKind::Sandbox, .. })
                    if outage_count < MAX_OUTAGE_RETRIES =>
                {
                    if !self.wait_out_outage(started_at, &brakes.cancel).await?
                        && !self.plan.is_isolated()
                    {
                        return Err(lost);
                    }
                    outage_count += 1;
                    self.events.warn(&lost.message);
                    // Saving reconnects.
                    self.save().await?;
                }
                Err(error) => return Err(error),
            }
        }
    }

    /// Returns `follow_up` alone if there is a conversation to add it to, and otherwise the task.
    async fn build_prompt(
        &mut self,
        job: &Job,
        follow_up: Option<&str>,
        course: &mut Course,
        cancel: &Cancel,
    ) -> Result<String> {
        if let (Some(follow_up), Some(_)) = (follow_up, &course.thread) {
            return Ok(follow_up.to_owned());
        }
        let mut prompt = self.expand_prompt(job, cancel).await?;
        course.prompt_has_signal =
            job.options.completion_signals.iter().any(|signal| prompt.contains(signal));
        if !std::mem::replace(&mut course.has_read_prompt, true) {
            self.warn_of_unknown_promises(job, &prompt);
        }
        if let Some(follow_up) = follow_up {
            return Ok(prompt + &format!("\n\nYou have had this task before. {follow_up}"));
        }
        // An iteration is as a rule a new conversation, so feedback follows the whole prompt.
        if let Some(feedback) = &course.feedback {
            prompt += &format!("\n\n{feedback}\n");
        }
        if let Some(examiner) = &job.examiner
            && !prompt.contains(&format!("<{}>", examiner.tag()))
        {
            prompt += &format!("\n\n{}\n", examiner.instruction());
        }
        if job.agent.get_instruction_channel() == InstructionChannel::Prompt {
            let instructions =
                instructions::build_signal_instructions(job, course.prompt_has_signal);
            prompt += &format!("\n\n{instructions}\n");
        }
        Ok(prompt)
    }

    fn warn_of_unknown_promises(&mut self, job: &Job, prompt: &str) {
        let unknown = instructions::find_unknown_promises(job, prompt);
        if !unknown.is_empty() {
            self.events.warn(format!(
                "the prompt has {}, but `completion_signal` is {}: set `completion_signal` or `give_up_signal` to what the prompt asks for",
                unknown[..unknown.len().min(MAX_LISTED_PROMISES)].join(", "),
                job.options.completion_signals.join(", "),
            ));
        }
    }

    async fn run_agent(
        &mut self,
        job: &Job,
        prompt: String,
        course: &mut Course,
        brakes: &Brakes,
        report: &mut Report,
    ) -> Result<AgentExit> {
        let allowance = brakes.allowance(&report.iterations)?;
        let mut launch = self.launch(job, course.thread.as_ref(), &brakes.cancel).await?;
        if let Some(Budget::Dollars(left)) = allowance {
            launch.cost_limit = Some(left);
        }
        if job.agent.get_instruction_channel() == InstructionChannel::SystemPrompt {
            launch.instructions =
                Some(instructions::build_signal_instructions(job, course.prompt_has_signal));
        }
        let command = self.agent_command(job, &mut launch)?;
        self.events.phase(Phase::Working);
        let (&mut Course { number, limit, .. }, agent) =
            (&mut *course, job.agent.name().to_owned());
        self.events.emit(Event::IterationStarted { number, limit, agent });
        self.work = Work::Unsaved;
        let (runner, redactor) = (live(&self.runner)?, self.events.redactor.clone());
        let mut watcher = Watcher::new(
            job,
            &prompt,
            &mut self.events,
            &self.gateway,
            &self.folder,
            number,
            allowance,
        );
        watcher.counted = counted_so_far(&course.thread);
        let agent = async {
            let ran = watcher.run(runner, command, prompt.clone(), &brakes.cancel).await;
            // Whoever has cancelled should not wait for a sandbox that has stopped answering.
            if watcher.lost_sandbox
                && self.plan.closing_reason().is_some_and(|it| it.kind == ErrorKind::Cancelled)
            {
                self.plan.hurry.0.cancel();
            }
            ran
        };
        let mut ran =
            with_checkpoints(agent, job, &self.plan, &mut self.vault, runner, &redactor).await;
        let mut iteration = watcher.iteration.clone();
        let mut reply = watcher.message.text();
        // A signal that only Cofferdam asked for is no part of the reply to the user's prompt.
        if job.is_model() && !course.prompt_has_signal {
            reply = job.get_signals().strip_from(reply);
        }
        let reply = reply.to_owned();
        course.tagged = watcher.tagged.as_ref().and_then(|it| it.last()).map(str::to_owned);
        let (in_all, lost_sandbox) = (watcher.in_all, watcher.lost_sandbox);
        let (signal, limit_reset) = (iteration.signal.clone(), watcher.limit_resets);
        let has_used_tool = watcher.has_used_tool;
        if !lost_sandbox {
            let (thread, failure) = (&mut course.thread, ran.as_ref().err());
            self.keep_conversation(job, &launch, thread, &mut iteration, in_all, failure).await;
        }
        report.reply = reply;
        report.iterations.push(iteration.clone());
        self.events.emit(Event::IterationFinished { iteration });
        if let Err(error) = &mut ran {
            self.name_mishap(error).await;
        }
        if let (Some(warning), Err(error)) = (self.note_memory_kills().await, &mut ran)
            && error.kind == ErrorKind::Agent
        {
            *error = Error::new(ErrorKind::OutOfMemory, format!("{warning}\n{error}"))
                .with_hint("raise the limit, or have the agent run less at once");
        }
        Ok(AgentExit { result: ran.map(|()| signal), limit_reset, has_used_tool })
    }
}

/// `tagged` is the text in the output tag: from a model, a valid one counts as completion.
fn classify_signal(job: &Job, signal: Option<String>, tagged: Option<&str>) -> AgentSignal {
    match (signal, &job.examiner) {
        (Some(signal), _) if job.options.give_up_signals.contains(&signal) => AgentSignal::GiveUp,
        (Some(_), _) => AgentSignal::Complete,
        (None, Some(examiner)) if job.is_model() && examiner.examine(tagged).is_ok() => {
            AgentSignal::Complete
        }
        (None, _) => AgentSignal::None,
    }
}

//! Finds out from the agent how its task stands after an iteration.

use cofferdam_core::{Report, Result};

use super::agent_loop::Course;
use super::brakes::Brakes;
use super::session::Session;
use super::turn::AgentSignal;
use super::{Job, instructions};
use crate::Land;

/// How the task stands after one iteration.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum TaskStatus {
    Complete,
    /// More iterations are due, and this one ended as its prompt intends.
    IterationComplete,
    /// A model did not confirm this iteration's work, so none of it may land.
    Unconfirmed,
    GaveUp,
}

impl Session {
    /// Gives the agent its task once, and asks again if the status or the structured output is unclear.
    pub(super) async fn run_iteration(
        &mut self,
        job: &Job,
        course: &mut Course,
        brakes: &mut Brakes,
        report: &mut Report,
    ) -> Result<TaskStatus> {
        let mut signal = self.take_turn(job, None, course, brakes, report).await?;
        let is_last = course.number >= job.options.max_iterations;
        let is_undecided = match course.prompt_has_signal {
            true => course.number >= course.limit,
            false => is_last || job.options.land == Land::EachIteration,
        };
        // The request for valid output then serves as the question.
        let is_output_due = job.examiner.is_some() && is_last && !course.prompt_has_signal;
        if signal == AgentSignal::None && is_undecided && !is_output_due {
            let question = instructions::build_completion_question(job, course.prompt_has_signal);
            signal = self.ask_model(job, &question, course, brakes, report).await?;
        }
        let status = match signal {
            AgentSignal::GiveUp => TaskStatus::GaveUp,
            AgentSignal::Complete if is_last || course.prompt_has_signal || !job.is_model() => {
                TaskStatus::Complete
            }
            AgentSignal::Complete => TaskStatus::IterationComplete,
            AgentSignal::None if course.prompt_has_signal => TaskStatus::IterationComplete,
            AgentSignal::None if job.is_model() && !is_output_due => TaskStatus::Unconfirmed,
            AgentSignal::None if is_last => TaskStatus::Complete,
            AgentSignal::None => TaskStatus::IterationComplete,
        };
        match status {
            TaskStatus::Complete => self.obtain_answer(job, course, brakes, report).await,
            status => Ok(status),
        }
    }

    /// Sends `message` in a model's conversation, and returns the signal in its response. Nothing is
    /// sent to a command, or without a conversation or budget. The reply to the task is kept.
    pub(super) async fn ask_model(
        &mut self,
        job: &Job,
        message: &str,
        course: &mut Course,
        brakes: &mut Brakes,
        report: &mut Report,
    ) -> Result<AgentSignal> {
        if !job.is_model()
            || course.thread.is_none()
            || brakes.allowance(&report.iterations).is_err()
        {
            return Ok(AgentSignal::None);
        }
        self.events.say(&format!("asking the agent: {message}"));
        let (reply, tagged) = (std::mem::take(&mut report.reply), course.tagged.take());
        let signal = self.take_turn(job, Some(message), course, brakes, report).await;
        course.tagged = course.tagged.take().or(tagged);
        let response = std::mem::replace(&mut report.reply, reply);
        if signal != Ok(AgentSignal::Complete) && !response.is_empty() {
            report.reply = format!("{}\n\n{response}", report.reply).trim_start().to_owned();
        }
        signal
    }
}

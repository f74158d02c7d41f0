//! Gets a valid answer from an agent that has finished.

use cofferdam_core::{Error, ErrorKind, Report, Result};

use super::Job;
use super::agent_loop::Course;
use super::brakes::Brakes;
use super::session::Session;
use super::task_status::TaskStatus;
use super::turn::AgentSignal;
use crate::answer::Examiner;

const MAX_FAULT_BYTES: usize = 4000;

impl Session {
    pub(super) async fn obtain_answer(
        &mut self,
        job: &Job,
        course: &mut Course,
        brakes: &mut Brakes,
        report: &mut Report,
    ) -> Result<TaskStatus> {
        let Some(examiner) = &job.examiner else { return Ok(TaskStatus::Complete) };
        let mut retries = job.options.max_retries;
        loop {
            let (said, redactor) = (course.tagged.take(), &self.events.redactor);
            let fault = match examiner.examine(said.as_deref()) {
                Ok(answer) => {
                    (report.output, report.invalid_output) = (Some(answer), None);
                    return Ok(TaskStatus::Complete);
                }
                Err(fault) => redactor.truncate(&fault, MAX_FAULT_BYTES),
            };
            (report.output, report.invalid_output) = (None, said.or(report.invalid_output.take()));
            if retries == 0 {
                let message = format!("the agent gave no valid answer: {fault}");
                return Err(Error::new(ErrorKind::Output, message)
                    .with_hint("say more about it in the prompt, or raise `max_retries`"));
            }
            retries -= 1;
            self.events.say(&format!("the answer goes back, since {fault}"));
            let request = correction(job, examiner, &fault);
            if self.take_turn(job, Some(&request), course, brakes, report).await?
                == AgentSignal::GiveUp
            {
                return Ok(TaskStatus::GaveUp);
            }
        }
    }
}

fn correction(job: &Job, examiner: &Examiner, fault: &str) -> String {
    // A model may have stopped without finishing, and must not be told that it has.
    let condition = match job.is_model() {
        true => "If the work is not done, give no answer, and say why. Otherwise",
        false => "The work is done, so",
    };
    format!(
        "Your answer could not be used: {fault}\n\n{condition} change no file. {}\n",
        examiner.instruction()
    )
}

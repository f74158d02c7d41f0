//! A run with a person at the terminal, in place of the loop.

use cofferdam_core::runner::Runner;
use cofferdam_core::{
    Command, Error, ErrorKind, Event, ExitStatus, Interface, Iteration, Phase, Report, Result, Stop,
};
use cofferdam_core::{Files, Terminal};
use tokio::io::AsyncWriteExt;
use tokio::time::Instant;

use super::Job;
use super::cancel::Cancel;
use super::judge::Rejection;
use super::saving::with_checkpoints;
use super::session::{Session, Work, live};
use super::verdict::Ending;
use crate::Strategy;
use crate::console::{Console, relay};

impl Session {
    pub(super) async fn attend(
        &mut self,
        job: &Job,
        report: &mut Report,
        cancel: &Cancel,
    ) -> Result<Ending> {
        self.file_task(job)?;
        self.ensure_ready(cancel).await?;
        let before = self.vault.saved().head.clone();
        let prompt = Some(self.expand_prompt(job, cancel).await?).filter(|it| !it.is_empty());
        let mut thread = job.thread.clone();
        let mut launch = self.launch(job, thread.as_ref(), cancel).await?;
        let is_confined = self.plan.capabilities.files != Files::Host;
        launch.interface = Interface::Terminal { prompt, is_confined };
        let command = self.agent_command(job, &mut launch)?;

        let (mut iteration, began) = (Iteration::starting(1), Instant::now());
        self.events.phase(Phase::Interactive);
        self.work = Work::Unsaved;
        let runner = live(&self.runner)?;
        let session = on_console(runner, command, cancel);
        let redactor = &self.events.redactor;
        let ended =
            with_checkpoints(session, job, &self.plan, &mut self.vault, runner, redactor).await;
        self.events.phase(Phase::Saving);
        iteration.duration_ms = began.elapsed().as_millis().try_into().unwrap_or(u64::MAX);
        iteration.session_id = self.newest_conversation(job).await;
        let ending = ended.as_ref().err();
        self.keep_conversation(job, &launch, &mut thread, &mut iteration, None, ending).await;
        report.iterations.push(iteration.clone());
        self.events.emit(Event::IterationFinished { iteration });
        let status = ended?;
        if !status.success() {
            let message = format!("{} ended with {status}", job.agent.name());
            return Err(Error::new(ErrorKind::Agent, message)
                .with_hint("what it said is above; its work is kept"));
        }
        self.save().await?;

        let saved = self.vault.saved();
        let unfinished = |stop, reason: &str| Ok(Ending::Unfinished(stop, reason.to_owned()));
        if saved.busy {
            return unfinished(Stop::UnfinishedMerge, "a merge or a rebase was left half done");
        }
        // What a person has not committed is not committed for them.
        if saved.head == before
            && saved.snapshot.is_some()
            && self.plan.options.strategy != Strategy::Head
        {
            return unfinished(Stop::Uncommitted, "files were changed, and none was committed");
        }
        // Having looked at unfinished work does not finish it.
        let was_unfinished = self.resumed.is_some() && self.plan.options.worktree.is_none();
        if saved.head == before && (was_unfinished || !self.delivery.has_delivered(saved)) {
            return unfinished(
                Stop::Uncommitted,
                "nothing was committed, so the work stays as it was",
            );
        }
        if saved.commits.is_empty() {
            return Ok(Ending::Finished);
        }
        Ok(match self.check_and_land(job, cancel).await? {
            Ok(()) => Ending::Finished,
            Err(Rejection { stop, reason, .. }) => Ending::Unfinished(stop, reason),
        })
    }
}

/// Runs a command on the user's terminal. However that ends, none of its processes is left.
pub(super) async fn on_console(
    runner: &Runner,
    mut command: Command,
    cancel: &Cancel,
) -> Result<ExitStatus> {
    command.env = Console::variables().overlaid(&command.env);
    let size = Console::size();
    let (terminal, mark) = runner.start_terminal(command, size).await?;
    let joined = async |terminal: Terminal| {
        let console = Console::take()?;
        let mut screen = console.screen()?;
        let ended = cancel.guard(relay(terminal, console.input(size), &mut screen)).await;
        let _ = screen.flush().await;
        ended
    };
    let ended = joined(terminal).await;
    let stopped = runner.hang_up(mark).await;
    ended.and_then(|status| stopped.map(|()| status))
}

//! One run of the agent program.

use std::path::Path;
use std::time::{Duration, SystemTime};

use cofferdam_core::runner::{LineSplitter, Output, Runner, Task};
use cofferdam_core::{
    AgentEvent, Command, Error, ErrorKind, Event, ExitStatus, Iteration, Result, StreamParser,
    Usage, format_size, run_with_timeout,
};
use cofferdam_gateway::Gateway;
use humantime::format_duration;
use tokio::time::Instant;

use super::Job;
use super::brakes::out_of_budget;
use super::cancel::Cancel;
use super::commands::Tail;
use super::completion::{LastMessage, tail};
use super::events::Events;
use crate::Budget;
use crate::answer::Tagged;
use crate::conversation::ActiveConversation;

const MAX_TOOL_INPUT_BYTES: usize = 500;
const MAX_QUOTED_BYTES: usize = 2000;

/// Follows the agent's output, and knows how the iteration stands.
pub(super) struct Watcher<'a> {
    job: &'a Job,
    events: &'a mut Events,
    gateway: &'a Gateway,
    sandbox_directory: &'a Path,
    parser: Box<dyn StreamParser>,
    pub(super) iteration: Iteration,
    pub(super) message: LastMessage<'a>,
    pub(super) tagged: Option<Tagged>,
    /// What earlier iterations have counted of a conversation's total, and what that is now.
    pub(super) counted: Option<Usage>,
    pub(super) in_all: Option<Usage>,
    pub(super) limit_resets: Option<SystemTime>,
    pub(super) lost_sandbox: bool,
    pub(super) has_used_tool: bool,
    allowance: Option<Budget>,
    stderr: Tail,
    running_tool: Option<String>,
    saw_final_event: bool,
    finished_at: Option<Instant>,
    failure: Option<Error>,
}

impl<'a> Watcher<'a> {
    pub(super) fn new(
        job: &'a Job,
        prompt: &'a str,
        events: &'a mut Events,
        gateway: &'a Gateway,
        sandbox_directory: &'a Path,
        number: u32,
        allowance: Option<Budget>,
    ) -> Self {
        Self {
            job,
            events,
            gateway,
            sandbox_directory,
            parser: job.agent.parser(),
            iteration: Iteration::starting(number),
            message: LastMessage::new(job.get_signals(), prompt),
            tagged: job.examiner.as_ref().map(|examiner| Tagged::new(examiner.tag())),
            counted: None,
            in_all: None,
            limit_resets: None,
            lost_sandbox: false,
            has_used_tool: false,
            allowance,
            stderr: Tail::default(),
            running_tool: None,
            saw_final_event: false,
            finished_at: None,
            failure: None,
        }
    }

    /// Runs the agent. However that ends, none of its processes is left.
    pub(super) async fn run(
        &mut self,
        runner: &Runner,
        command: Command,
        prompt: String,
        cancel: &Cancel,
    ) -> Result<()> {
        let began = Instant::now();
        let input = self.job.agent.input(prompt).into();
        let mut task = cancel.guard(runner.start(command, input)).await?;
        let max_line_size = self.job.options.max_line_size;
        let mut lines = LineSplitter::up_to(max_line_size.try_into().unwrap_or(usize::MAX));
        let ending = cancel.guard(self.follow(&mut task, &mut lines)).await;
        let stopped = runner.stop(&mut task).await;
        self.lost_sandbox = stopped.is_err();

        lines.finish(|line| self.read(line));
        let mut last = Vec::new();
        self.parser.end(ending.clone().ok().flatten(), &mut last);
        self.note_all(last);
        self.stderr.finish(self.events);
        if lines.cut_lines() > 0 {
            let (count, limit) = (lines.cut_lines(), format_size(max_line_size));
            self.events.warn(format!(
                "{count} of the agent's lines went past `max_line_size` ({limit}) and were cut"
            ));
        }
        self.iteration.duration_ms = began.elapsed().as_millis().try_into().unwrap_or(u64::MAX);
        cancel.check()?;
        // Of a machine that was lost, nothing says how the agent ended.
        stopped.map_err(|mut error| {
            error.message = format!("the sandbox was lost while the agent ran: {error}");
            if let (Some(hint), Some(limit)) = (&mut error.hint, runner.machine().memory_limit()) {
                *hint += &format!(", or whether all of it was killed at {limit}");
            }
            error
        })?;
        self.verdict(ending?)?;
        self.iteration.signal = self.message.get_signal().map(str::to_owned);
        Ok(())
    }

    /// Reads until the agent exits, with its status, or until there is no reason to wait for that.
    async fn follow(
        &mut self,
        task: &mut Task,
        lines: &mut LineSplitter,
    ) -> Result<Option<ExitStatus>> {
        let options = &self.job.options;
        let mut idle_timeout = options.idle_timeout;
        while self.failure.is_none() {
            // During a flood, the next batch is always ready, and timers and signal handlers would not run.
            tokio::task::yield_now().await;
            let patience = match self.finished_at {
                Some(finished) => options.completion_timeout.saturating_sub(finished.elapsed()),
                None => std::mem::replace(&mut idle_timeout, options.idle_timeout),
            };
            let next = match patience.is_zero() {
                true => None,
                false => run_with_timeout(patience, self.events.during(task.next())).await,
            };
            match next.transpose()? {
                Some(Output::Exit(status)) => return Ok(Some(status)),
                Some(Output::Stderr(bytes)) => self.stderr.add(&bytes, self.events),
                Some(Output::Stdout(bytes)) => {
                    lines.push(&bytes, |line| self.read(line));
                    self.events.flush();
                    self.finished_at = self
                        .has_finished(lines)
                        .then(|| self.finished_at.unwrap_or_else(Instant::now));
                }
                None if self.finished_at.is_none() => {
                    // Some agents print nothing while a reply streams.
                    let last_response = self.gateway.get_last_model_response();
                    idle_timeout = last_response
                        .and_then(|time| options.idle_timeout.checked_sub(time.elapsed()))
                        .ok_or_else(|| self.silence(options.idle_timeout))?;
                }
                None => {
                    let limit = format_duration(options.completion_timeout);
                    self.events.warn(format!(
                        "the agent finished but was still running {limit} later, so it was stopped"
                    ));
                    break;
                }
            }
        }
        Ok(None)
    }

    fn has_finished(&self, lines: &LineSplitter) -> bool {
        if self.parser.promises_final_event() {
            return self.saw_final_event;
        }
        let unfinished_line = &lines.pending()[lines.pending().len().saturating_sub(512)..];
        self.message.has_signal_with(&String::from_utf8_lossy(unfinished_line))
    }

    fn read(&mut self, line: &[u8]) {
        if !self.parser.is_fragment(line) {
            self.events.log_raw(line);
        }
        let mut parsed = Vec::new();
        self.parser.parse(line, &mut parsed);
        self.note_all(parsed);
    }

    fn note_all(&mut self, parsed: Vec<AgentEvent>) {
        for event in parsed {
            if let Some(shown) = self.note(event) {
                self.events.emit_buffered(&shown);
            }
        }
    }

    fn note(&mut self, event: AgentEvent) -> Option<Event> {
        let redactor = &self.events.redactor;
        if matches!(
            event,
            AgentEvent::Text(_) | AgentEvent::ToolCall { .. } | AgentEvent::Continued
        ) && std::mem::take(&mut self.saw_final_event)
        {
            // It has begun another turn.
            self.message.clear();
        }
        match event {
            AgentEvent::Text(text) => {
                self.message.push(&text);
                self.tagged.iter_mut().for_each(|tagged| tagged.push(&text));
                return Some(Event::Text { text: redactor.redact(&text).into_owned() });
            }
            AgentEvent::ToolCall { name, input } => {
                let [name, input] =
                    [name, input].map(|text| redactor.excerpt(&text, MAX_TOOL_INPUT_BYTES));
                self.message.clear();
                self.has_used_tool = true;
                self.running_tool = Some(format!("{name} ({input})"));
                return Some(Event::ToolCall { name, input });
            }
            AgentEvent::Notice(line) => {
                return Some(Event::Output { line: redactor.excerpt(&line, MAX_QUOTED_BYTES) });
            }
            AgentEvent::ToolResult => {
                self.message.clear();
                self.running_tool = None;
                // Here no tool is half way through, and another request to the model would follow.
                if self
                    .allowance
                    .is_some_and(|left| left.after(std::slice::from_ref(&self.iteration)).is_none())
                {
                    self.failure = self.job.options.budget.map(out_of_budget);
                }
            }
            AgentEvent::Session(id) => {
                let id = self.iteration.session_id.insert(redactor.excerpt(&id, 200));
                // Only `recover` reads it, and warns if it finds no conversation.
                let _ = ActiveConversation::write_id(self.sandbox_directory, id);
            }
            AgentEvent::Spent { usage, cost } => {
                (self.iteration.usage, self.iteration.cost) = (usage, cost.or(self.iteration.cost))
            }
            AgentEvent::SpentInAll(in_all) => {
                // A smaller total has begun afresh.
                let own = |before: Usage| {
                    if in_all.total() < before.total() { in_all } else { in_all.since(before) }
                };
                self.iteration.usage = self.counted.map(own);
                self.in_all = Some(in_all);
            }
            AgentEvent::LimitResets(time) => self.limit_resets = Some(time),
            AgentEvent::Finished => self.saw_final_event = true,
            AgentEvent::Failed(error) => self.failure = self.failure.take().or(Some(error)),
            _ => {}
        }
        None
    }

    fn silence(&self, limit: Duration) -> Error {
        let during = self
            .running_tool
            .as_ref()
            .map(|tool| format!(" while it ran {tool}"))
            .unwrap_or_default();
        Error::new(
            ErrorKind::IdleTimeout,
            format!("the agent printed nothing for {}{during}", format_duration(limit)),
        )
        .with_hint("if such a pause is normal, raise `idle_timeout` (--idle-timeout)")
    }

    fn verdict(&mut self, status: Option<ExitStatus>) -> Result<()> {
        let problem = match (self.failure.take(), status) {
            (Some(Error { kind: ErrorKind::Budget, .. }), _)
                if let Some(budget) = self.job.options.budget =>
            {
                return Err(out_of_budget(budget));
            }
            (Some(failure), _) => return Err(failure),
            (None, Some(status)) if !self.parser.is_success(status) => {
                format!("the agent ended with {status}")
            }
            _ if self.parser.promises_final_event() && !self.saw_final_event => {
                "the agent ended without a result".to_owned()
            }
            _ => return Ok(()),
        };
        let reply = self.events.redactor.redact(self.message.text());
        let last_words = tail(&reply, MAX_QUOTED_BYTES);
        let stderr = self.stderr.text();
        let message =
            [problem.as_str(), last_words, &stderr].into_iter().filter(|part| !part.is_empty());
        Err(Error::new(ErrorKind::Agent, message.collect::<Vec<_>>().join("\n"))
            .with_hint("the run's log has all that the agent printed"))
    }
}

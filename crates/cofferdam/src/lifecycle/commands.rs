//! The user's own commands: hooks, the check, prompt expressions and `exec`.

use std::collections::VecDeque;
use std::fmt;
use std::time::Duration;

use bytes::Bytes;
use cofferdam_core::runner::{LineSplitter, Output, Runner};
use cofferdam_core::{Command, Error, ErrorKind, Event, ExitStatus, Result, run_with_timeout};
use tokio_util::sync::CancellationToken;

use super::cancel::Cancel;
use super::events::Events;

const MAX_SHOWN_LINE_BYTES: usize = 4 * 1024;
const MAX_TAIL_BYTES: usize = 8 * 1024;

/// A command with its input and its limits.
pub(crate) struct Errand {
    pub(crate) command: Command,
    pub(crate) input: Bytes,
    pub(crate) timeout: Duration,
    /// For `exec`: whether it sees only the committed files, and changes none.
    pub(crate) is_check: bool,
    pub(crate) cancellations: Vec<CancellationToken>,
}

/// What becomes of the background processes of a command that ends by itself.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Background {
    Keep,
    Kill,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum End {
    Exited(ExitStatus),
    TimedOut(Duration),
}

impl End {
    pub(super) fn success(self) -> bool {
        matches!(self, Self::Exited(status) if status.success())
    }
}

impl fmt::Display for End {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Exited(status) => write!(f, "ended with {status}"),
            Self::TimedOut(limit) => {
                write!(f, "was killed at its time limit of {}", humantime::format_duration(*limit))
            }
        }
    }
}

impl Errand {
    pub(crate) fn new(command: Command, timeout: Duration) -> Self {
        Self { command, input: Bytes::new(), timeout, is_check: false, cancellations: Vec::new() }
    }

    /// Runs it to its end. After a timeout, a cancellation or an error, none of its processes is left.
    pub(super) async fn run(
        self,
        runner: &Runner,
        cancel: &Cancel,
        background: Background,
        mut on_output: impl FnMut(&Output) -> Result<()>,
    ) -> Result<End> {
        let cancel = cancel.or(&self.cancellations);
        let mut task = cancel.guard(runner.start(self.command, self.input)).await?;
        let watch = cancel.guard(async {
            loop {
                // During a flood, output is always ready, and timers and signal handlers would not run.
                tokio::task::yield_now().await;
                let output = task.next().await?;
                on_output(&output)?;
                if let Output::Exit(status) = output {
                    return Ok(End::Exited(status));
                }
            }
        });
        let end =
            run_with_timeout(self.timeout, watch).await.unwrap_or(Ok(End::TimedOut(self.timeout)));
        if background == Background::Kill || !matches!(end, Ok(End::Exited(_))) {
            let stopped = runner.stop(&mut task).await;
            return end.and_then(|end| stopped.map(|()| end));
        }
        end
    }

    /// Runs it with its output as events. If it fails, returns how, with the end of both outputs.
    pub(super) async fn run_shown(
        self,
        label: &str,
        runner: &Runner,
        events: &mut Events,
        cancel: &Cancel,
        background: Background,
    ) -> Result<Result<(), String>> {
        let mut transcript = Transcript::begin(label, events);
        let end = self.run(runner, cancel, background, |output| {
            transcript.add(output, events);
            Ok(())
        });
        let end = end.await?;
        Ok(if end.success() { Ok(()) } else { Err(transcript.account(end, events)) })
    }
}

/// Both outputs of a command.
#[derive(Default)]
pub(super) struct Transcript {
    stdout: Tail,
    stderr: Tail,
}

impl Transcript {
    pub(super) fn begin(label: &str, events: &mut Events) -> Self {
        events
            .emit(Event::Command { command: events.redactor.excerpt(label, MAX_SHOWN_LINE_BYTES) });
        Self::default()
    }

    pub(super) fn add(&mut self, output: &Output, events: &mut Events) {
        match output {
            Output::Stdout(bytes) => self.stdout.add(bytes, events),
            Output::Stderr(bytes) => self.stderr.add(bytes, events),
            Output::Exit(_) => [&mut self.stdout, &mut self.stderr]
                .into_iter()
                .for_each(|tail| tail.finish(events)),
        }
    }

    pub(super) fn account(&mut self, end: End, events: &mut Events) -> String {
        let mut account = end.to_string();
        for (name, tail) in [("stdout", &mut self.stdout), ("stderr", &mut self.stderr)] {
            tail.finish(events);
            if !tail.lines.is_empty() {
                account += &format!("\n--- {name}\n{}", tail.text());
            }
        }
        account
    }
}

/// Turns a stream into events, and keeps its last lines unredacted, as feedback for an agent.
#[derive(Default)]
pub(super) struct Tail {
    splitter: LineSplitter,
    lines: VecDeque<String>,
    bytes: usize,
}

impl Tail {
    pub(super) fn add(&mut self, bytes: &[u8], events: &mut Events) {
        let mut splitter = std::mem::take(&mut self.splitter);
        splitter.push(bytes, |line| self.keep(line, events));
        self.splitter = splitter;
        events.flush();
    }

    pub(super) fn finish(&mut self, events: &mut Events) {
        std::mem::take(&mut self.splitter).finish(|line| self.keep(line, events));
    }

    pub(super) fn text(&mut self) -> String {
        self.lines.make_contiguous().join("\n")
    }

    fn keep(&mut self, line: &[u8], events: &mut Events) {
        let line = events.redactor.truncate(&String::from_utf8_lossy(line), MAX_SHOWN_LINE_BYTES);
        events.emit_buffered(&Event::Output { line: events.redactor.redact(&line).into_owned() });
        self.bytes += line.len() + 1;
        self.lines.push_back(line);
        while self.bytes > MAX_TAIL_BYTES {
            self.bytes -= self.lines.pop_front().map_or(0, |line| line.len() + 1);
        }
    }
}

/// Both outputs of a command, whole, up to a limit on their sum.
pub(super) struct Capture {
    pub(super) stdout: Vec<u8>,
    pub(super) stderr: Vec<u8>,
    limit: usize,
}

impl Capture {
    pub(super) fn up_to(limit: usize) -> Self {
        Self { stdout: Vec::new(), stderr: Vec::new(), limit }
    }

    pub(super) fn add(&mut self, output: &Output) -> Result<()> {
        match output {
            Output::Stdout(bytes) => self.stdout.extend_from_slice(bytes),
            Output::Stderr(bytes) => self.stderr.extend_from_slice(bytes),
            Output::Exit(_) => {}
        }
        if self.stdout.len() + self.stderr.len() > self.limit {
            let message =
                format!("a command printed more than the limit of {} MiB", self.limit >> 20);
            return Err(
                Error::new(ErrorKind::Command, message).with_hint("send its output to a file")
            );
        }
        Ok(())
    }
}

//! A session's events, on their way to its logs and its subscribers.

use std::fs::File;
use std::io::{self, BufWriter, Read, Seek, SeekFrom, Write};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use cofferdam_core::secrets::Redactor;
use cofferdam_core::{Error, Event, Phase, format_size};
use serde::Serialize;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

use crate::api::options::Subscriber;
use crate::history::{EVENTS_FILE, RAW_FILE};

const MAX_LOG_BYTES: u64 = 2 << 30;

/// Sends each event to the log and to the subscribers. Callers redact what came from outside.
pub(super) struct Events {
    pub(super) redactor: Redactor,
    pub(super) subscribers: Vec<Subscriber>,
    /// Since the last report.
    pub(super) warnings: Vec<String>,
    log: LogFile,
    raw_log: LogFile,
    line: Vec<u8>,
    /// From the gateway's tasks.
    reports: (UnboundedSender<Event>, UnboundedReceiver<Event>),
}

#[derive(Serialize)]
struct LogLine<'a> {
    at: &'a str,
    #[serde(flatten)]
    event: &'a Event,
}

impl Events {
    pub(super) fn new(
        folder: &Path,
        max_log_size: Option<u64>,
        subscribers: Vec<Subscriber>,
    ) -> Self {
        let [log, raw_log] = [EVENTS_FILE, RAW_FILE]
            .map(|name| LogFile::new(folder.join(name), max_log_size.unwrap_or(MAX_LOG_BYTES)));
        Self {
            redactor: Redactor::default(),
            subscribers,
            warnings: Vec::new(),
            log,
            raw_log,
            line: Vec::new(),
            reports: unbounded_channel(),
        }
    }

    pub(super) fn emit(&mut self, event: Event) {
        self.emit_buffered(&event);
        self.flush();
    }

    /// For floods of output: call `flush` after each batch.
    pub(super) fn emit_buffered(&mut self, event: &Event) {
        let is_chatter =
            matches!(event, Event::Text { .. } | Event::Output { .. } | Event::ToolCall { .. });
        if !is_chatter || self.log.has_room() {
            let at = humantime::format_rfc3339_millis(SystemTime::now()).to_string();
            self.line.clear();
            serde_json::to_writer(&mut self.line, &LogLine { at: &at, event })
                .expect("an event has only string keys");
            self.log.append(&self.line);
        }
        // A subscriber that panics is dropped; it must not take the work down with it.
        self.subscribers
            .retain(|subscriber| catch_unwind(AssertUnwindSafe(|| subscriber(event))).is_ok());
    }

    /// Keeps a line of the agent's stdout as it came, but for secrets.
    pub(super) fn log_raw(&mut self, line: &[u8]) {
        if self.raw_log.has_room() {
            self.raw_log.append(&self.redactor.redact_bytes(line));
        }
    }

    /// For other tasks. What they send is redacted, and goes out with the next flush.
    pub(super) fn reporter(&self) -> UnboundedSender<Event> {
        self.reports.0.clone()
    }

    /// Awaits `work`, and meanwhile sends out at once what other tasks report.
    pub(super) async fn during<T>(&mut self, work: impl Future<Output = T>) -> T {
        let mut work = std::pin::pin!(work);
        loop {
            tokio::select! {
                biased;
                done = &mut work => return done,
                Some(event) = self.reports.1.recv() => self.pass_on(event),
            }
            self.flush();
        }
    }

    fn pass_on(&mut self, mut event: Event) {
        match &mut event {
            Event::Refused { host, .. } => *host = self.redactor.redact_host(host),
            Event::Warning { message } => {
                *message = self.redactor.redact(message).into_owned();
                self.warnings.push(message.clone());
            }
            _ => {}
        }
        self.emit_buffered(&event);
    }

    pub(super) fn flush(&mut self) {
        while let Ok(event) = self.reports.1.try_recv() {
            self.pass_on(event);
        }
        for trouble in [self.log.flush(), self.raw_log.flush()].into_iter().flatten() {
            self.warn(trouble);
        }
    }

    pub(super) fn phase(&mut self, phase: Phase) {
        tracing::debug!(?phase);
        self.emit(Event::Phase { phase });
    }

    /// A line of progress.
    pub(super) fn say(&mut self, line: &str) {
        self.emit(Event::Output { line: self.redactor.redact(line).into_owned() });
    }

    pub(super) fn warn(&mut self, message: impl AsRef<str>) {
        let message = self.redactor.redact(message.as_ref()).into_owned();
        self.warnings.push(message.clone());
        self.emit(Event::Warning { message });
    }

    pub(super) fn redacted(&self, error: Error) -> Error {
        self.redactor.redact_error(error)
    }
}

/// A file of lines that is opened on first use. No trouble with it stops a run.
struct LogFile {
    path: PathBuf,
    file: Option<BufWriter<File>>,
    limit: u64,
    written: u64,
    is_broken: bool,
    /// What the user has not been told yet.
    trouble: Option<String>,
}

impl LogFile {
    fn new(path: PathBuf, limit: u64) -> Self {
        Self { path, file: None, limit, written: 0, is_broken: false, trouble: None }
    }

    fn has_room(&self) -> bool {
        self.written < self.limit
    }

    fn append(&mut self, line: &[u8]) {
        let had_room = self.has_room();
        self.written += line.len() as u64 + 1;
        if had_room && !self.has_room() {
            let (path, limit) = (self.path.display(), format_size(self.limit));
            self.trouble = Some(format!(
                "{path} has reached `max_log_size` ({limit}), so it gets no more output"
            ));
        }
        self.attempt(|log| {
            let file = match &mut log.file {
                Some(file) => file,
                None => log.file.insert(BufWriter::with_capacity(256 * 1024, open(&log.path)?)),
            };
            file.write_all(line).and_then(|()| file.write_all(b"\n"))
        });
    }

    fn flush(&mut self) -> Option<String> {
        self.attempt(|log| log.file.iter_mut().try_for_each(Write::flush));
        self.trouble.take()
    }

    fn attempt(&mut self, write: impl FnOnce(&mut Self) -> io::Result<()>) {
        if !self.is_broken
            && let Err(cause) = write(self)
        {
            self.is_broken = true;
            self.trouble = Some(format!("{} stops here: {cause}", self.path.display()));
        }
    }
}

/// Ends a last line that a crash has cut off, so that it spoils no other.
fn open(path: &Path) -> io::Result<File> {
    let (mut file, mut last) =
        (File::options().read(true).append(true).create(true).open(path)?, *b"\n");
    if file.seek(SeekFrom::End(-1)).is_ok() {
        file.read_exact(&mut last)?;
    }
    if last != *b"\n" {
        file.write_all(b"\n")?;
    }
    Ok(file)
}

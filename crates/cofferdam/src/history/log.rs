//! Reading a run's logs, also while they grow.

use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use cofferdam_core::{Event, IoContext, Result};
use serde::{Deserialize, Serialize};
use tokio::fs::File;
use tokio::io::{AsyncBufReadExt, BufReader};

use super::Claim;
use super::state::scope_report_to_task;

pub(crate) const EVENTS_FILE: &str = "events.jsonl";
pub(crate) const RAW_FILE: &str = "agent.log";
const POLL_INTERVAL: Duration = Duration::from_millis(100);

/// An event, as the log holds it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Logged {
    /// When it happened, in RFC 3339 and UTC.
    pub at: String,
    /// What happened.
    #[serde(flatten)]
    pub event: Event,
}

/// A log of a run's, from its start.
#[derive(Debug)]
pub struct Log {
    folder: PathBuf,
    path: PathBuf,
    reader: Option<BufReader<File>>,
    line: Vec<u8>,
    follows: bool,
    /// The run's own branch, if the run belongs to a backlog task.
    task_branch: Option<String>,
}

impl Log {
    pub(crate) fn new(folder: &Path, name: &str) -> Self {
        let (folder, path) = (folder.to_owned(), folder.join(name));
        Self { folder, path, reader: None, line: Vec::new(), follows: false, task_branch: None }
    }

    pub(super) fn with_task_branch(self, task_branch: Option<&str>) -> Self {
        Self { task_branch: task_branch.map(str::to_owned), ..self }
    }

    /// Makes it wait for more until the run has ended.
    #[must_use]
    pub fn follow(mut self) -> Self {
        self.follows = true;
        self
    }

    /// Whether the next line can be had without waiting.
    pub fn has_buffered_line(&self) -> bool {
        self.reader.as_ref().is_some_and(|reader| reader.buffer().contains(&b'\n'))
    }

    /// The next line, without its line ending. A last one that was cut off is left out.
    pub async fn next_line(&mut self) -> Result<Option<&[u8]>> {
        if self.line.ends_with(b"\n") {
            self.line.clear();
        }
        let mut is_over = !self.follows;
        loop {
            self.read_on().await.doing("read", &self.path)?;
            if self.line.ends_with(b"\n") {
                return Ok(self.line.strip_suffix(b"\n"));
            }
            if is_over {
                return Ok(None);
            }
            // One more reading follows, for what the run wrote as it ended.
            is_over = !Claim::is_held(&self.folder);
            if !is_over {
                tokio::time::sleep(POLL_INTERVAL).await;
            }
        }
    }

    /// The next event. Lines that hold none, as after a crash, are passed over.
    pub async fn next_event(&mut self) -> Result<Option<Logged>> {
        while let Some(line) = self.next_line().await? {
            if let Ok(mut logged) = serde_json::from_slice::<Logged>(line) {
                if let (Event::Finished { report }, Some(task_branch)) =
                    (&mut logged.event, &self.task_branch)
                {
                    scope_report_to_task(report, task_branch);
                }
                return Ok(Some(logged));
            }
        }
        Ok(None)
    }

    async fn read_on(&mut self) -> io::Result<()> {
        let reader = match &mut self.reader {
            Some(reader) => reader,
            None => match File::open(&self.path).await {
                Ok(file) => self.reader.insert(BufReader::with_capacity(1 << 20, file)),
                Err(cause) if cause.kind() == io::ErrorKind::NotFound => return Ok(()),
                Err(cause) => return Err(cause),
            },
        };
        reader.read_until(b'\n', &mut self.line).await.map(drop)
    }
}

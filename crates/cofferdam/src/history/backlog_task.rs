//! The link from a run's record to the backlog task that the run belongs to.

use std::fs;
use std::path::Path;

use cofferdam_core::{Error, ErrorKind, Outcome, Report, Result, RunId, Stop};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{PastRun, State, Summary};
use crate::lifecycle::Task;

/// Marks a run whose named branch only stages commits for another branch, the task's target.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct BacklogTask {
    pub(crate) id: String,
    /// The URL of its pull request.
    pub(crate) pull_request: Option<String>,
    /// Whether release 0.1's `resume`, which ran one step as a plain run, wrote the last report.
    #[serde(skip)]
    pub(super) was_resumed_without_steps: bool,
}

impl BacklogTask {
    pub(crate) fn new(id: String) -> Self {
        Self { id, ..Self::default() }
    }

    /// Reconstructs the link for a record that has none, from its `branch` and from the backlog
    /// journal, where release 0.1 kept it. Returns `None` if the run in `run_directory` is no task's.
    pub(super) fn from_journal(run_directory: &Path, branch: Option<&str>) -> Option<Self> {
        let task_id = branch?.strip_prefix("backlog/")?.split('+').next()?;
        let journal_name = format!("backlog/task-{}.json", task_id.to_lowercase());
        let journal_bytes = fs::read(run_directory.parent()?.with_file_name(journal_name)).ok()?;
        let journal: Value = serde_json::from_slice(&journal_bytes).unwrap_or_default();
        let run_id = run_directory.file_name()?.to_str()?;
        let mut attempts = journal["content"]["lines"].as_array().into_iter().flatten();
        // Only `run` and `resume` store a note, and a user may give those any branch name.
        let has_note = !Task::read_note(run_directory).is_null();
        if has_note && !attempts.any(|attempt| attempt["run"] == run_id) {
            return None;
        }
        let done = &journal["content"]["done"];
        let pull_request = done["pull_request"].as_str().filter(|_| done["id"] == run_id);
        Some(Self {
            id: task_id.to_owned(),
            pull_request: pull_request.map(str::to_owned),
            was_resumed_without_steps: has_note,
        })
    }
}

impl PastRun {
    /// The id of the backlog task that this run belongs to, if any.
    pub fn task_id(&self) -> Option<&str> {
        self.record.backlog_task.as_ref().map(|task| &*task.id)
    }

    /// Records that this run's task was delivered as the pull request at `url`.
    ///
    /// # Errors
    ///
    /// Fails if the run is in use, interrupted or discarded, or if the record cannot be written.
    pub async fn record_pull_request(&self, url: &str) -> Result<()> {
        let mut run = self.clone();
        let _claim = run.claim_closed().await?;
        if let Some(task) = &mut run.record.backlog_task {
            task.pull_request = Some(url.to_owned());
        }
        run.record.write()
    }

    /// Records that `error`, which must contain no secret, ended the work outside any agent's run:
    /// between two steps, for example. It does nothing if the last report has the same error.
    ///
    /// # Errors
    ///
    /// Fails if the run is in use, interrupted or discarded, or if the record cannot be written.
    pub async fn record_error(&self, mut error: Error) -> Result<()> {
        let mut run = self.clone();
        let (_claim, work) = run.claim_closed().await?;
        let reported_error = error.report.take().and_then(|report| report.error);
        if reported_error.is_some()
            && run.record.runs.last().is_some_and(|last| last.error == reported_error)
        {
            return Ok(());
        }
        let mut report = Report::new(run.id().clone(), run.record.sandbox.clone());
        if error.kind == ErrorKind::Cancelled {
            (report.outcome, report.stop) = (Outcome::Cancelled, Stop::Cancelled);
        }
        (report.branch, report.commits) = (work.branch, work.commits);
        (report.uncommitted, report.saved) = (work.uncommitted, work.saved);
        report.machine_cost = run.record.runs.last().and_then(|last| last.machine_cost.clone());
        report.error = Some(error);
        run.record.runs.push(report);
        run.record.write()
    }

    /// Lists the ids of its commits and of the merges that were made for them.
    ///
    /// # Errors
    ///
    /// Fails if the refs of an interrupted run cannot be read.
    pub async fn list_commit_ids(&self) -> Result<Vec<String>> {
        let merges = self.record.merges.iter().map(ToString::to_string);
        Ok(self.work().await?.commits.into_iter().chain(merges).collect())
    }
}

/// Finds the run that the lowercase `name` identifies as a task's id or as a named branch, among
/// `runs`, which are sorted newest first. Returns `None` if it is neither.
pub(super) fn find_run_by_task_or_branch(runs: &[Summary], name: &str) -> Result<Option<RunId>> {
    let is_name = |text: &Option<String>| text.as_ref().is_some_and(|it| it.to_lowercase() == name);
    let task_runs: Vec<&Summary> = runs.iter().filter(|run| is_name(&run.task_id)).collect();
    let Some(newest) = task_runs.first() else {
        return Ok(runs.iter().find(|run| is_name(&run.named_branch)).map(|run| run.id.clone()));
    };
    // Attempts start together, so the latest set ends where an attempt's number repeats.
    let mut attempt_numbers = std::collections::HashSet::new();
    let is_new_attempt = |run: &&&Summary| {
        let suffix = run.named_branch.as_ref().and_then(|branch| branch.split_once("+attempt-"));
        suffix.is_some_and(|(_, rest)| {
            attempt_numbers.insert(rest.split('+').next().map(str::to_owned))
        })
    };
    let attempts: Vec<&Summary> = task_runs.iter().take_while(is_new_attempt).copied().collect();
    let delivered =
        attempts.iter().find(|run| matches!(run.state, State::Landed | State::Proposed));
    if delivered.is_some() || attempts.len() < 2 {
        return Ok(Some(delivered.unwrap_or(newest).id.clone()));
    }
    let branches: Vec<&str> =
        attempts.iter().filter_map(|run| run.named_branch.as_deref()).collect();
    let message = format!("task {name} has {} attempts, and none has landed", attempts.len());
    Err(Error::new(ErrorKind::Record, message)
        .with_hint(format!("name one by its branch: {}", branches.join(", "))))
}

//! The one derivation of a run's state from its record. Every command and page shows its result.

use cofferdam_core::{Outcome, Report, Stop};
use serde::{Deserialize, Serialize};

use super::{BacklogTask, Fate};

/// The current state of a run or of a backlog's task.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum State {
    /// A process is at work on it.
    Running,
    /// Its sandbox may hold work that the host lacks. Recover it.
    Interrupted,
    /// Its commits are on the branch that they were meant for.
    Landed,
    /// The task has a pull request. Its target branch has not moved.
    Proposed,
    /// It finished with nothing to land.
    NoChanges,
    /// Its work is unfinished, or could not land.
    Parked,
    /// It ended in an error.
    Failed,
    /// It was cancelled.
    Cancelled,
    /// The task has no run yet.
    NotStarted,
    /// The user threw its work away.
    Discarded,
    /// Its record is damaged, or in a newer format.
    Unreadable,
}

impl State {
    /// Maps a final `outcome` and `stop` to a state. Prefer [`Summary::state`](super::Summary::state)
    /// where a record exists, since it also reflects a later `land` or `discard`.
    pub fn from_outcome(outcome: Outcome, stop: Stop, has_pull_request: bool) -> Self {
        match outcome {
            _ if stop == Stop::NotStarted => Self::NotStarted,
            _ if has_pull_request => Self::Proposed,
            Outcome::Landed => Self::Landed,
            Outcome::NoChanges => Self::NoChanges,
            Outcome::Parked => Self::Parked,
            Outcome::Failed => Self::Failed,
            Outcome::Cancelled => Self::Cancelled,
        }
    }
}

/// A requirement for landing that the work had not met when the user landed it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Override {
    /// The agent, or a step of the task, had not finished.
    Completion,
    /// A review or command step had rejected the work.
    Review,
    /// The check had failed.
    Check,
}

/// The fields of one [`Report`] that the state depends on.
#[derive(Clone, Copy)]
pub(super) struct ReportFacts<'a> {
    pub(super) outcome: Outcome,
    pub(super) stop: Stop,
    pub(super) branch: Option<&'a str>,
    pub(super) has_iterations: bool,
}

/// The fields of a record that the state depends on.
pub(super) struct RecordFacts<'a> {
    /// The branch that the sandbox delivers to: for a task, its own branch.
    pub(super) delivery_branch: Option<&'a str>,
    pub(super) task: Option<&'a BacklogTask>,
    pub(super) reports: Vec<ReportFacts<'a>>,
    pub(super) fate: Option<Fate>,
    pub(super) sandbox: SandboxStatus<'a>,
}

pub(super) enum SandboxStatus<'a> {
    /// A process owns the run's lock.
    Open,
    /// No process owns the lock, and the work has not been fetched.
    Abandoned,
    Closed {
        branch: Option<&'a str>,
        has_commits: bool,
    },
}

pub(super) struct Status {
    pub(super) state: State,
    pub(super) stop: Option<Stop>,
    pub(super) overridden: Option<Override>,
}

impl ReportFacts<'_> {
    /// Reinterprets this report for the task whose own branch is `task_branch`. A sandbox reports
    /// `Landed` for commits that reach that branch, but only a move of the target lands a task.
    fn scope_to_task(self, task_branch: Option<&str>) -> Self {
        let stop = match self.outcome {
            Outcome::Landed | Outcome::NoChanges if self.has_iterations => Stop::StepFinished,
            Outcome::Landed if self.branch == task_branch => self.stop,
            _ => return self,
        };
        Self { outcome: Outcome::Parked, stop, ..self }
    }
}

/// Rewrites `report`, of a run of the task whose own branch is `task_branch`, to describe the task.
pub(super) fn scope_report_to_task(report: &mut Report, task_branch: &str) {
    let facts = ReportFacts {
        outcome: report.outcome,
        stop: report.stop,
        branch: report.branch.as_deref(),
        has_iterations: !report.iterations.is_empty(),
    };
    let ReportFacts { outcome, stop, .. } = facts.scope_to_task(Some(task_branch));
    if outcome != report.outcome && stop != Stop::StepFinished {
        report.reason = Some(format!("it is ready to land, and is on {task_branch}"));
    }
    (report.outcome, report.stop) = (outcome, stop);
}

pub(super) fn derive_status(record: &RecordFacts) -> Status {
    let last_report = find_final_report(record);
    let has_pull_request = record.task.is_some_and(|task| task.pull_request.is_some());
    let reported_state = last_report
        .map(|report| State::from_outcome(report.outcome, report.stop, has_pull_request));
    let state = match (&record.sandbox, record.fate, reported_state) {
        (SandboxStatus::Open, ..) => State::Running,
        (SandboxStatus::Abandoned, ..) => State::Interrupted,
        // `land --onto` the task's own branch does not move its target.
        (SandboxStatus::Closed { branch, .. }, Some(Fate::Landed), _)
            if record.task.is_some() && *branch == record.delivery_branch =>
        {
            State::Parked
        }
        (_, Some(Fate::Landed), _) => State::Landed,
        (_, Some(Fate::Discarded), _) => State::Discarded,
        _ if record.task.is_some() => reported_state.unwrap_or(State::Parked),
        (.., Some(state @ (State::Failed | State::Cancelled | State::Parked))) => state,
        // In a reusable sandbox, commands may have committed after the last run.
        (SandboxStatus::Closed { branch: Some(branch), .. }, ..)
            if Some(*branch) != record.delivery_branch =>
        {
            State::Parked
        }
        (.., Some(State::Landed)) | (SandboxStatus::Closed { has_commits: true, .. }, ..) => {
            State::Landed
        }
        _ => State::NoChanges,
    };
    let overridden = last_report.filter(|_| state == State::Landed).and_then(find_override);
    Status { state, stop: last_report.map(|report| report.stop), overridden }
}

/// Returns the report that describes the work as a whole, or `None` if nothing has reported.
fn find_final_report<'a>(record: &RecordFacts<'a>) -> Option<ReportFacts<'a>> {
    let Some(task) = record.task else { return record.reports.last().copied() };
    let mut reports =
        record.reports.iter().rev().map(|report| report.scope_to_task(record.delivery_branch));
    // A kill between the landing and the closing of the sandbox does not undo the landing.
    let before_kill = reports.clone().find(|report| report.stop != Stop::Interrupted);
    let last = before_kill.filter(|report| report.outcome == Outcome::Landed).or(reports.next())?;
    // Every other way for a task's sandbox to close after a step adds a report.
    let is_cancelled = last.stop == Stop::StepFinished
        && matches!(record.sandbox, SandboxStatus::Closed { .. })
        && !task.was_resumed_without_steps;
    Some(match is_cancelled {
        true => ReportFacts { outcome: Outcome::Cancelled, stop: Stop::Cancelled, ..last },
        false => last,
    })
}

/// Returns the requirement that `report` shows as unmet, if any.
fn find_override(report: ReportFacts) -> Option<Override> {
    match report.stop {
        _ if matches!(report.outcome, Outcome::Landed | Outcome::NoChanges) => None,
        Stop::Completed | Stop::Conflict => None,
        Stop::CheckFailed => Some(Override::Check),
        Stop::Rejected => Some(Override::Review),
        _ => Some(Override::Completion),
    }
}

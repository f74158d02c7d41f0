//! One line's worth about each run, read quickly.

use std::fs;
use std::path::Path;

use cofferdam_core::{Error, Outcome, Result, RunId, Stop};
use cofferdam_git::Repository;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};

use super::record::read_as;
use super::state::{RecordFacts, ReportFacts, SandboxStatus, Status, derive_status};
use super::{BacklogTask, Claim, Fate, Override, Record, State};
use crate::Strategy;

const MAX_READERS: usize = 4;

/// The main facts about a run.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Summary {
    /// Its id.
    pub id: RunId,
    /// Where it stands.
    pub state: State,
    /// When it started, in RFC 3339 and UTC.
    pub started_at: String,
    /// The first line of its prompt.
    pub task: String,
    /// The id of the backlog task that it belongs to.
    pub task_id: Option<String>,
    /// Its sandbox's label.
    pub sandbox: String,
    /// The branch that its work is meant for.
    pub target: Option<String>,
    /// The branch that holds its commits.
    pub branch: Option<String>,
    /// The branch that `--branch` named, or a task's own branch. It may have been deleted.
    #[serde(skip)]
    pub(super) named_branch: Option<String>,
    /// The URL of its task's pull request.
    pub pull_request: Option<String>,
    /// Why its loop last ended.
    pub stop: Option<Stop>,
    /// The requirement that the user overrode by landing it.
    pub overridden: Option<Override>,
    /// How many commits it made. Those of a run that is going, or was interrupted, are not all counted.
    pub commit_count: usize,
    /// The ref of the snapshot of its uncommitted work.
    pub uncommitted: Option<String>,
    /// What the agent cost in US dollars, if it says.
    pub cost: Option<f64>,
}

/// The fields of a record that a summary needs. Skipping the rest halves the time.
#[derive(Deserialize)]
struct Brief {
    version: u32,
    started_at: String,
    task: String,
    sandbox: String,
    target: Option<String>,
    strategy: Strategy,
    seed: BriefSeed,
    backlog_task: Option<BacklogTask>,
    runs: Vec<BriefRun>,
    closed: Option<BriefWork>,
    fate: Option<Fate>,
}

#[derive(Deserialize)]
struct BriefRun {
    outcome: Outcome,
    stop: Stop,
    branch: Option<String>,
    commits: Vec<IgnoredAny>,
    iterations: Vec<BriefIteration>,
}

#[derive(Deserialize)]
struct BriefIteration {
    cost: Option<f64>,
}

#[derive(Deserialize)]
struct BriefWork {
    branch: Option<String>,
    commits: Vec<IgnoredAny>,
    uncommitted: Option<String>,
}

#[derive(Deserialize)]
struct BriefSeed {
    /// The user's branch, and its tip.
    target: Option<(String, IgnoredAny)>,
}

impl Brief {
    /// `is_live` is whether a process owns the run's lock.
    fn collect_facts(&self, is_live: bool) -> RecordFacts<'_> {
        let reports = self.runs.iter().map(|run| ReportFacts {
            outcome: run.outcome,
            stop: run.stop,
            branch: run.branch.as_deref(),
            has_iterations: !run.iterations.is_empty(),
        });
        RecordFacts {
            delivery_branch: self.target.as_deref(),
            task: self.backlog_task.as_ref(),
            reports: reports.collect(),
            fate: self.fate,
            sandbox: match &self.closed {
                None if is_live => SandboxStatus::Open,
                None => SandboxStatus::Abandoned,
                Some(work) => SandboxStatus::Closed {
                    branch: work.branch.as_deref(),
                    has_commits: !work.commits.is_empty(),
                },
            },
        }
    }
}

impl Summary {
    pub(super) fn read(folder: &Path, id: RunId) -> Result<Self> {
        let read = || read_as(folder, |brief: &Brief| brief.version);
        let mut brief = read()?;
        let is_live = brief.closed.is_none() && Claim::is_held(folder);
        if brief.closed.is_none() && !is_live {
            // It may have ended between the two looks.
            brief = read()?;
        }
        if brief.backlog_task.is_none() {
            brief.backlog_task = BacklogTask::from_journal(folder, brief.target.as_deref());
        }
        let Status { state, stop, overridden } = derive_status(&brief.collect_facts(is_live));
        let costs = brief.runs.iter().flat_map(|run| &run.iterations).filter_map(|it| it.cost);
        let (cost, last) = (costs.reduce(|a, b| a + b), brief.runs.pop());
        let so_far = last.map(|run| BriefWork {
            branch: run.branch,
            commits: run.commits,
            uncommitted: None,
        });
        let (mut branch, commit_count, uncommitted) = brief
            .closed
            .or(so_far)
            .map_or((None, 0, None), |work| (work.branch, work.commits.len(), work.uncommitted));
        let Brief { started_at, task, sandbox, mut target, backlog_task, .. } = brief;
        let named_branch = target.clone().filter(|_| matches!(brief.strategy, Strategy::Branch(_)));
        if backlog_task.is_some() {
            target = brief.seed.target.map(|(name, _)| name);
            if state == State::Landed && brief.fate.is_none() {
                branch.clone_from(&target);
            }
        }
        let (task_id, pull_request) = backlog_task.map(|task| (task.id, task.pull_request)).unzip();
        Ok(Self {
            id,
            state,
            started_at,
            task,
            task_id,
            sandbox,
            target,
            branch,
            named_branch,
            pull_request: pull_request.flatten(),
            stop,
            overridden,
            commit_count,
            uncommitted,
            cost,
        })
    }

    fn unreadable(folder: &Path, id: RunId, error: Error) -> Self {
        let changed = folder.metadata().and_then(|folder| folder.modified());
        Self {
            id,
            state: State::Unreadable,
            started_at: changed
                .map(|time| humantime::format_rfc3339_millis(time).to_string())
                .unwrap_or_default(),
            task: error.message,
            task_id: None,
            sandbox: String::new(),
            target: None,
            branch: None,
            named_branch: None,
            pull_request: None,
            stop: None,
            overridden: None,
            commit_count: 0,
            uncommitted: None,
            cost: None,
        }
    }
}

pub(crate) fn ids(repository: &Repository) -> Vec<RunId> {
    let folders = fs::read_dir(Record::all_folders(repository)).into_iter().flatten().flatten();
    folders.filter_map(|folder| folder.file_name().into_string().ok()?.try_into().ok()).collect()
}

/// Every run, newest first.
pub(crate) async fn list(repository: &Repository) -> Vec<Summary> {
    let (ids, all_folders) = (ids(repository), Record::all_folders(repository));
    let readers = std::thread::available_parallelism().map_or(1, usize::from).min(MAX_READERS);
    let shares = ids.chunks(ids.len().div_ceil(readers).max(1)).map(|share| {
        let (share, all_folders) = (share.to_vec(), all_folders.clone());
        tokio::task::spawn_blocking(move || {
            let read = share.into_iter().filter_map(|id| {
                let folder = all_folders.join(id.as_str());
                match Summary::read(&folder, id.clone()) {
                    Ok(summary) => Some(summary),
                    Err(error) => {
                        Record::exists_in(&folder).then(|| Summary::unreadable(&folder, id, error))
                    }
                }
            });
            read.collect::<Vec<_>>()
        })
    });
    let shares = futures_util::future::join_all(shares).await;
    let mut summaries: Vec<Summary> = shares
        .into_iter()
        .flat_map(|share| share.expect("reading a record does not panic"))
        .collect();
    summaries.sort_unstable_by(|a, b| {
        (&b.started_at, b.id.as_str()).cmp(&(&a.started_at, a.id.as_str()))
    });
    summaries
}

//! One page about a backlog, or about runs, that needs nothing but itself.

mod facts;
mod page;

use std::collections::HashSet;

use cofferdam::{Repo, Result, RunId, State, Stop};
use cofferdam_git::Repository;

use self::facts::Row;
use crate::TaskReport;
use crate::journal::{self, Entry, Journal, Latest};

const RECENT_RUNS: usize = 50;

/// What a report is about.
#[derive(Debug, Clone, PartialEq)]
pub enum Subject {
    /// The latest backlog and any runs since then or, if there has been none, the last 50 runs.
    Latest,
    /// These runs.
    Runs(Vec<RunId>),
}

/// A page of HTML with no script, and no link to anything that it would have to fetch.
pub async fn report(repo: &Repo, subject: Subject) -> Result<String> {
    let repository = Repository::discover(repo.root()).await?;
    let journal = Journal::of(&repository);
    let (latest, runs) = match subject {
        Subject::Runs(ids) => (None, ids),
        Subject::Latest => {
            let latest = latest_backlog(&journal)?;
            let runs = runs_since(repo, latest.as_ref()).await;
            (latest, runs)
        }
    };
    let (target, tasks) = latest.map(|it| (it.target, it.tasks)).unzip();
    let alone = |id: RunId| TaskReport { id: Some(id.clone()), ..TaskReport::blank(id.as_str()) };
    let all: Vec<_> = tasks.into_iter().flatten().chain(runs.into_iter().map(alone)).collect();
    let (room, mut rows) = (facts::room_for_each(all.len()), Vec::new());
    for task in all {
        rows.push(Row::gather(repo, &repository, task, room).await);
    }
    let name = repo.root().file_name().unwrap_or_default().to_string_lossy();
    Ok(page::render(&name, target.as_deref(), &rows))
}

fn latest_backlog(journal: &Journal) -> Result<Option<Latest>> {
    Ok(journal::read(&journal.latest())?.map(|latest: Latest| Latest {
        tasks: latest.tasks.into_iter().map(|task| as_it_stands(journal, task)).collect(),
        ..latest
    }))
}

/// The last runs that are not of `backlog` and not older than it, oldest first.
async fn runs_since(repo: &Repo, backlog: Option<&Latest>) -> Vec<RunId> {
    let since = backlog.map_or("", |it| &it.started_at);
    let its_own: HashSet<_> = backlog.iter().flat_map(|it| &it.tasks).flat_map(runs_of).collect();
    let mut runs = repo.runs().await;
    runs.retain(|run| {
        *run.started_at >= *since && !its_own.contains(&run.id) && run.state != State::Unreadable
    });
    runs.into_iter().take(RECENT_RUNS).rev().map(|run| run.id).collect()
}

fn runs_of(task: &TaskReport) -> impl Iterator<Item = RunId> {
    task.id.iter().chain(task.attempts.iter().flat_map(|attempt| &attempt.id)).cloned()
}

/// A backlog that is going, or was killed, has written nothing of its tasks but their own journals.
fn as_it_stands(journal: &Journal, listed: TaskReport) -> TaskReport {
    match journal::read::<Entry>(&journal.task(&listed.task)) {
        Ok(Some(Entry { done: Some(done), .. })) if !listed.has_passed() => done,
        Ok(Some(Entry { title, lines, .. })) if listed.stop == Stop::NotStarted => {
            TaskReport { title, id: lines.into_iter().find_map(|line| line.run), ..listed }
        }
        _ => listed,
    }
}

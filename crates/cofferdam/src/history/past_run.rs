//! A run that has a record: finding it, asking about it, and claiming it.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use cofferdam_core::{Contact, Error, ErrorKind, Outcome, Provider, Report, Result, RunId, Stop};
use cofferdam_git::{Oid, Repository, Vault};
use serde::Serialize;

use super::backlog_task::find_run_by_task_or_branch;
use super::log::{EVENTS_FILE, RAW_FILE};
use super::{
    Claim, Fate, LandRun, Log, Record, State, Summary, Tips, parking_branches, run_parked_on,
    summary,
};
use crate::lifecycle::Task;
use crate::{Closed, Conversation, OpenShell, Recover, Strategy};

/// A run that has a record: one that has ended, was interrupted, or is going in another process.
#[derive(Debug, Clone)]
pub struct PastRun {
    pub(crate) repository: Repository,
    pub(crate) record: Record,
}

/// All that is known of a run.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Details {
    /// The main facts.
    #[serde(flatten)]
    pub summary: Summary,
    /// The checkout that it was started in.
    pub checkout: PathBuf,
    /// Where its commits were meant to go.
    pub strategy: Strategy,
    /// Its own commits that are on the host, oldest first.
    pub commits: Vec<PastCommit>,
    /// Refs that hold side branches, stashes and replaced commits.
    pub saved: Vec<String>,
    /// The install and build scripts that its commits add or modify.
    pub build_scripts: Vec<String>,
    /// The protected paths that its commits change, while they have not landed. To land them, use
    /// [`LandRun::allow_protected`].
    pub protected_changes: Vec<String>,
    /// One for each time that it ran, was recovered or was resumed.
    pub reports: Vec<Report>,
    /// What its sandbox was allowed to reach.
    pub egress: crate::Egress,
    /// All that were contacted or refused through the gateway.
    pub hosts: Vec<Contact>,
    /// Its agents' conversations, oldest first.
    pub conversations: Vec<Conversation>,
    /// The folder of its record and logs.
    pub folder: PathBuf,
}

/// A commit of a run's.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct PastCommit {
    /// Its id.
    pub id: String,
    /// The first line of its message, as the agent wrote it; empty if git no longer has it.
    pub subject: String,
}

impl PastRun {
    pub(crate) async fn find(repository: &Repository, name: &str) -> Result<Self> {
        let name = name.trim().to_lowercase();
        let parked = run_parked_on(&name);
        let prefix = match &parked {
            Some(id) => id.as_str(),
            None => name.strip_prefix("cofferdam/").unwrap_or(&name),
        };
        let mut ids = summary::ids(repository);
        if name == "last" {
            ids = summary::list(repository).await.into_iter().take(1).map(|run| run.id).collect();
        } else if !ids.iter().any(|id| id.as_str() == prefix)
            && let Some(id) = find_run_by_task_or_branch(&summary::list(repository).await, &name)?
        {
            ids = vec![id];
        } else {
            ids.retain(|id| !prefix.is_empty() && id.as_str().starts_with(prefix));
        }
        let problem = match &ids[..] {
            [id] => return Self::open(repository, id),
            [] if name == "last" => {
                let error =
                    Error::new(ErrorKind::Record, "there has been no run in this repository");
                return Err(error.with_hint("start one with `cofferdam run`"));
            }
            [] => format!("there is no run {name:?} in this repository"),
            _ => format!("the ids of {} runs start with {name:?}", ids.len()),
        };
        Err(Error::new(ErrorKind::Record, problem).with_hint("`cofferdam ls` lists the ids"))
    }

    pub(crate) fn open(repository: &Repository, id: &RunId) -> Result<Self> {
        let record = Record::read(&Record::folder(repository, id))?;
        Ok(Self { repository: repository.clone(), record })
    }

    /// `None` for a worktree that nothing has run in.
    pub(crate) fn open_if_begun(repository: &Repository, id: &RunId) -> Result<Option<Self>> {
        let has_record = Record::exists_in(&Record::folder(repository, id));
        has_record.then(|| Self::open(repository, id)).transpose()
    }

    /// Its id.
    pub fn id(&self) -> &RunId {
        &self.record.id
    }

    /// Where it stands now.
    pub fn state(&self) -> Result<State> {
        Ok(self.read_summary()?.state)
    }

    /// Reads its current summary, without running git.
    ///
    /// # Errors
    ///
    /// Fails if the record cannot be read.
    pub fn read_summary(&self) -> Result<Summary> {
        Summary::read(self.folder(), self.id().clone())
    }

    /// Whether it must be [recovered](Self::recover) before anything else is done with it.
    pub fn needs_recovery(&self) -> bool {
        !Claim::is_held(self.folder())
            && (self.record.closed.is_none() || Claim::is_marked(&self.repository, self.id()))
    }

    /// The branch that its work is meant for.
    pub fn target(&self) -> Option<&str> {
        self.record.target.as_deref()
    }

    /// Records that its commits are on `branch`, where something other than [`land`](Self::land) has put them.
    pub async fn mark_landed(&self, branch: &str) -> Result<()> {
        let mut run = self.clone();
        let (_claim, work) = run.claim_closed().await?;
        run.record.closed = Some(Closed { branch: Some(branch.to_owned()), ..work });
        run.record.fate = Some(Fate::Landed);
        run.record.write()
    }

    /// What its provider said is needed to reach its sandbox again.
    pub fn provider_settings(&self) -> &serde_json::Value {
        &self.record.provider
    }

    /// What was given to [`Run::note`](crate::Run::note), or null. It is also null if the stored
    /// task is unreadable, in which case resuming the run fails.
    pub fn note(&self) -> serde_json::Value {
        Task::read_note(self.folder())
    }

    /// Its agents' conversations, oldest first.
    pub fn conversations(&self) -> Vec<Conversation> {
        Conversation::all_of(&self.repository, self.id())
    }

    /// Whether its last run finished, or its work has since been landed or discarded. Such a run
    /// cannot be resumed, though its conversation can.
    pub fn has_finished(&self) -> bool {
        let finished = |run: &Report| run.stop == Stop::Completed && run.outcome != Outcome::Parked;
        if self.task_id().is_some() {
            use State::{Discarded, Landed, NoChanges, Proposed};
            return matches!(self.state(), Ok(Landed | Proposed | NoChanges | Discarded));
        }
        self.record.runs.last().is_some_and(finished) || self.record.fate.is_some()
    }

    /// Opens a shell, on this process's terminal, in its sandbox: one that is running, or was kept
    /// when the run was interrupted. `sandbox` must reach that one. Await the builder to do it.
    pub fn shell(&self, sandbox: impl Provider) -> OpenShell {
        OpenShell::new(self.clone(), Arc::new(sandbox))
    }

    /// The folder of its record and logs.
    pub fn folder(&self) -> &Path {
        &self.record.folder
    }

    /// Its events.
    pub fn log(&self) -> Log {
        Log::new(self.folder(), EVENTS_FILE).with_task_branch(self.record.task_branch())
    }

    /// What its agent wrote to stdout, with secrets redacted.
    pub fn raw_log(&self) -> Log {
        Log::new(self.folder(), RAW_FILE)
    }

    /// The ref of the snapshot of its uncommitted work.
    pub async fn uncommitted(&self) -> Result<Option<String>> {
        Ok(self.work().await?.uncommitted)
    }

    /// All that is known of it.
    pub async fn details(&self) -> Result<Details> {
        let Closed { commits, uncommitted, saved, .. } = self.work().await?;
        let summary = self.read_summary()?;
        let ids = commits.iter().map(|id| id.parse()).collect::<Result<Vec<Oid>>>()?;
        let mut found = self.repository.describe_commits(&ids).await?.into_iter().peekable();
        let commits = ids.iter().map(|id| {
            let subject = found.next_if(|commit| commit.id == *id).map(|commit| commit.subject);
            PastCommit {
                id: id.to_string(),
                subject: self.redact_subject(id, subject.unwrap_or_default()),
            }
        });
        let protected_changes = self.list_protected_changes(summary.state, ids.last()).await;
        Ok(Details {
            protected_changes,
            build_scripts: self.list_build_scripts(),
            summary: Summary { commit_count: ids.len(), uncommitted, ..summary },
            checkout: self.record.checkout.clone(),
            strategy: self.record.strategy.clone(),
            commits: commits.collect(),
            saved,
            reports: self.record.list_reports(),
            egress: self.record.egress.clone(),
            hosts: Contact::totals(
                self.record.runs.iter().flat_map(|it| &it.hosts).chain(&self.record.later_hosts),
            ),
            conversations: self.conversations(),
            folder: self.record.folder.clone(),
        })
    }

    /// Lands its commits. Await the builder to do it.
    pub fn land(&self) -> LandRun {
        LandRun {
            run: self.clone(),
            onto: None,
            allows_protected: false,
            allows_secrets: false,
            variables: Vec::new(),
        }
    }

    /// Fetches the work from the sandbox of an interrupted run, parks it, and destroys the sandbox.
    /// `sandbox` must reach the one that the run used. Await the builder to do it.
    pub fn recover(&self, sandbox: impl Provider) -> Recover {
        Recover::new(self.clone(), Arc::new(sandbox))
    }

    /// Where its work is: by its record or, while its sandbox is open, by its refs.
    pub(crate) async fn work(&self) -> Result<Closed> {
        let Record { id, seed, closed, .. } = &self.record;
        match closed {
            Some(closed) => Ok(closed.clone()),
            None => Ok(Closed::of(&Vault::reopen(&self.repository, id, seed).await?, None)),
        }
    }

    /// Where its parking branches are, the one that holds its work, and the one that this is meant for.
    pub(crate) async fn tips(&self, work: &Closed) -> Result<Tips> {
        Tips::of_run(&self.repository, self.id(), &[work.branch.as_deref(), self.target()]).await
    }

    /// The tip of its work, with whatever has been done since to the branch that it waits on.
    pub(crate) async fn head(&self, work: &Closed, tips: &Tips) -> Result<Option<Oid>> {
        let is_waiting = self.is_parked(work) || self.is_on_named_branch(work);
        match work.branch.as_ref().filter(|_| is_waiting).and_then(|branch| tips.get(branch)) {
            Some(tip) => Ok(Some(tip.clone())),
            None => self.last_commit(work).await,
        }
    }

    pub(super) fn is_parked(&self, work: &Closed) -> bool {
        work.branch.as_ref().is_some_and(|branch| parking_branches(self.id()).contains(branch))
    }

    pub(super) fn is_on_named_branch(&self, work: &Closed) -> bool {
        matches!(self.record.strategy, Strategy::Branch(_)) && work.branch == self.record.target
    }

    async fn last_commit(&self, work: &Closed) -> Result<Option<Oid>> {
        let Some(last) = work.commits.last() else { return Ok(None) };
        self.repository.resolve(last).await?.map(Some).ok_or_else(|| {
            let id = self.id();
            let message =
                format!("git no longer has the commits of run {id}: their branch was deleted");
            Error::new(ErrorKind::Record, message)
                .with_hint("fetch them from a copy of the repository, or start a new run")
        })
    }

    /// Only a worktree goes on after a run that has finished.
    pub(crate) async fn claim_to_resume(&mut self, is_worktree: bool) -> Result<Claim> {
        let ((claim, _), id) = (self.claim_closed().await?, self.id());
        self.record.require_sandbox_is_ours(&self.repository)?;
        let (problem, hint) = if claim.is_marked_open() {
            ("still has its sandbox", format!("clear that away first: cofferdam recover {id}"))
        } else if self.has_finished() && !is_worktree {
            (
                "has finished",
                "start a new run, or give a prompt to go on with its conversation".to_owned(),
            )
        } else if self.task_id().is_some() && !is_worktree {
            (
                "belongs to a backlog task, whose steps a plain run would skip",
                "resume it with `Backlog::resume`, or run the backlog again".to_owned(),
            )
        } else {
            return Ok(claim);
        };
        Err(Error::new(ErrorKind::Record, format!("run {id} {problem}")).with_hint(hint))
    }

    /// Claims a run whose work is all on the host, and reads its record afresh.
    pub(crate) async fn claim_closed(&mut self) -> Result<(Claim, Closed)> {
        let (claim, record) = Claim::take_existing(&self.repository, self.id()).await?;
        self.record = record;
        let id = self.id();
        let (problem, hint) = match (&self.record.closed, self.record.fate) {
            (_, Some(Fate::Discarded)) => ("was discarded", "start a new run".to_owned()),
            (Some(closed), _) => return Ok((claim, closed.clone())),
            (None, _) => {
                ("was interrupted", format!("fetch its work first: cofferdam recover {id}"))
            }
        };
        Err(Error::new(ErrorKind::Record, format!("run {id} {problem}")).with_hint(hint))
    }
}

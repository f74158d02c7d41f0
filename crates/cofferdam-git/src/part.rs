//! One repository of a sandbox, the top one or a submodule, and what has been saved of it.

use std::collections::BTreeSet;

use cofferdam_core::runner::Runner;
use cofferdam_core::{Result, RunId, Unsaved};

use crate::changes::Changes;
use crate::ignored_files::IgnoredFiles;
use crate::ledger::Ledger;
use crate::live::Live;
use crate::quoting::unquote_path;
use crate::replica::CHECKOUT_TUNING;
use crate::saving::Source;
use crate::script::{self, Place};
use crate::submodules::Position;
use crate::survey::{Change, Survey};
use crate::{Agent, Limits, Oid, Repository, Seed};

#[derive(Debug)]
pub(crate) struct Part {
    pub(crate) ledger: Ledger,
    pub(crate) changes: Changes,
    pub(crate) ignored: IgnoredFiles,
    /// What the last save could not store, ignored files aside.
    pub(crate) unsaved: Vec<Unsaved>,
    /// The unreadable paths that hooks created, which are not the agent's work.
    pub(crate) setup_unreadable: BTreeSet<String>,
    /// `None` for the top repository.
    pub(crate) position: Option<Position>,
    /// A submodule that the user has, and that the run was not given.
    pub(crate) is_left_out: bool,
}

impl Part {
    pub(crate) fn new(
        repository: &Repository,
        id: &RunId,
        seed: &Seed,
        position: Option<Position>,
    ) -> Self {
        let changes = Changes::new(seed.start.clone());
        Self {
            ledger: Ledger::new(repository, id, seed),
            changes,
            ignored: IgnoredFiles::default(),
            unsaved: Vec::new(),
            setup_unreadable: BTreeSet::new(),
            position,
            is_left_out: false,
        }
    }

    /// A submodule's git folder in the sandbox, or nothing.
    pub(crate) fn module(&self) -> &str {
        self.position.as_ref().map_or("", |position| &position.git_dir)
    }

    pub(crate) fn place<'a>(&self, runner: &'a Runner) -> Place<'a> {
        Place { runner, module: self.module().to_owned() }
    }

    pub(crate) fn live<'a>(&self, runner: &'a Runner, agent: Agent, limits: Limits) -> Live<'a> {
        Live { place: self.place(runner), agent, limits }
    }

    /// A ref or a commit as the user is told of it: a submodule's has `path:` before it.
    pub(crate) fn qualified(&self, name: impl std::fmt::Display) -> String {
        match &self.position {
            Some(position) => format!("{}:{name}", position.path),
            None => name.to_string(),
        }
    }

    /// The refs that outlive the sandbox, other than the top repository's snapshot.
    pub(crate) fn other_refs(&self) -> Vec<String> {
        let mut names = Vec::new();
        if self.position.is_some() {
            names.extend(self.keeps_head().then(|| self.ledger.name("head")));
            names.extend(self.ledger.snapshot_ref());
        }
        names.into_iter().chain(self.ledger.other_refs()).map(|name| self.qualified(name)).collect()
    }

    /// A submodule's commits are put on no branch, so only this ref holds them.
    pub(crate) fn keeps_head(&self) -> bool {
        self.position.is_some() && !self.ledger.saved.commits.is_empty()
    }

    pub(crate) fn is_in_base(&self) -> bool {
        self.position.as_ref().is_none_or(|position| position.in_base)
    }

    pub(crate) async fn check_out(&self, runner: &Runner) -> Result<()> {
        let mut args = vec![self.position.as_ref().map(Position::git_file).unwrap_or_default()];
        args.extend(CHECKOUT_TUNING.iter().flat_map(|setting| ["-c", setting]).map(String::from));
        script::CHECK_OUT.text(&self.place(runner), &args).await.map(drop)
    }

    pub(crate) async fn advance_to_start(&self, runner: &Runner) -> Result<()> {
        let Seed { base, start, .. } = &self.ledger.seed;
        if !self.is_in_base() {
            self.check_out(runner).await?;
        } else if start != base {
            script::ADVANCE.text(&self.place(runner), &[start.to_string()]).await?;
        }
        Ok(())
    }

    /// Makes the files those of `commit`, leaving alone what hooks and copies made.
    pub(crate) async fn set_aside(&mut self, runner: &Runner, commit: &Oid) -> Result<()> {
        let ahead = self.differences(commit, &self.changes.at).await?;
        // A merge with the user's branch may record a submodule commit that the sandbox lacks.
        if !ahead.is_empty() && !self.ledger.known.contains(commit) {
            self.send_history(runner, commit).await?;
        }
        self.changes.set_aside(&self.place(runner), ahead).await
    }

    pub(crate) async fn differences(&self, old: &Oid, new: &Oid) -> Result<Vec<Change>> {
        if old == new {
            return Ok(Vec::new());
        }
        let diff = self.ledger.repository.git("diff-tree").setting("core.quotePath=true");
        let listed = diff.args(["-r", old.as_str(), new.as_str()]).text().await?;
        Ok(listed.lines().filter_map(Change::parse).collect())
    }

    pub(crate) async fn put_back(&mut self, runner: &Runner) -> Result<()> {
        self.changes.put_back(&self.place(runner)).await
    }

    /// Marks the new changes whose path passes `filter` as not the agent's.
    pub(crate) async fn mark_external_changes(
        &mut self,
        runner: &Runner,
        limits: Limits,
        filter: &(dyn Fn(&str) -> bool + Sync),
    ) -> Result<()> {
        let Survey { mut changes, mut files, .. } = self.take_survey(runner, limits).await?;
        changes.retain(|change| filter(&self.to_workspace_path(&unquote_path(change.path()))));
        self.changes.disown(changes);
        files.unreadable.retain(|path| self.unsaved.iter().all(|known| known.path != *path));
        self.setup_unreadable.extend(files.unreadable);
        files.ignored.retain(|path| filter(&self.to_workspace_path(path)));
        self.ignored.mark_as_setup(&self.place(runner), files.ignored).await
    }

    /// Undoes the changes since the last save, except those to ignored files.
    pub(crate) async fn undo_changes(&mut self, runner: &Runner, limits: Limits) -> Result<()> {
        let survey = self.take_survey(runner, limits).await?;
        self.ignored.retain_deleted(&survey.files.ignored);
        self.changes.undo(&self.place(runner), survey.changes).await
    }

    /// Converts `path`, which is relative to this repository, to one relative to the workspace.
    pub(crate) fn to_workspace_path(&self, path: &str) -> String {
        match &self.position {
            Some(position) => format!("{}/{path}", position.path),
            None => path.to_owned(),
        }
    }

    async fn take_survey(&self, runner: &Runner, limits: Limits) -> Result<Survey> {
        let live = self.live(runner, Agent::Stopped, limits);
        let (survey, complete) = live.survey(&self.ledger).await?;
        complete.map(|()| survey)
    }
}

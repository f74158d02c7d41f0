use std::path::Path;

use cofferdam_core::runner::Runner;
use cofferdam_core::{ErrorKind, Result, RunId, Unsaved, UnsavedReason};

use crate::ignored_files::IgnoredFiles;
use crate::ledger::Tips;
use crate::limits::Budget;
use crate::part::Part;
use crate::rescue::{self, Rescued};
use crate::saving::{self, Secrets, Source};
use crate::script::{self, Place};
use crate::survey::Survey;
use crate::{Agent, Limits, Oid, Repository, Saved, Seed, Settings, Submodules};

const USERS_FILES: &str = "before";

/// Keeps a sandbox's work safe in the user's repository, under `refs/cofferdam/<id>/`. That of a
/// submodule is under the same refs in the user's copy of it, and is named as `path:ref`.
#[derive(Debug)]
pub struct Vault {
    id: RunId,
    /// The top repository, then its submodules, outer before inner.
    pub(crate) parts: Vec<Part>,
    saved: Saved,
    limits: Limits,
    /// Whether another process, now dead, had it first.
    reopened: bool,
}

impl Vault {
    /// A vault for a sandbox that has done nothing yet.
    pub fn new(repository: &Repository, id: &RunId, seed: &Seed) -> Self {
        let top = Part::new(repository, id, seed, None);
        Self {
            id: id.clone(),
            saved: top.ledger.saved.clone(),
            parts: vec![top],
            limits: Limits::default(),
            reopened: false,
        }
    }

    /// The vault of a run that another process began, read from its refs. This changes nothing.
    pub async fn reopen(repository: &Repository, id: &RunId, seed: &Seed) -> Result<Self> {
        let mut vault = Self { reopened: true, ..Self::new(repository, id, seed) };
        if repository.may_have_submodules() {
            let settings = Settings::read(repository).await?;
            vault.include(&Submodules::find_again(repository, &settings, seed).await?);
        }
        for part in &mut vault.parts {
            part.is_left_out = !part.ledger.read().await? && part.position.is_some();
        }
        vault.sum_up();
        Ok(vault)
    }

    /// Takes on the submodules of a sandbox that has done nothing yet, with what was saved of them.
    pub fn include(&mut self, submodules: &Submodules) {
        let mut earlier = self.parts.split_off(1);
        for found in &submodules.found {
            let mut part =
                Part::new(&found.repository, &self.id, &found.seed, Some(found.position.clone()));
            if let Some(index) = earlier.iter().position(|other| other.module() == part.module()) {
                part.ledger = earlier.swap_remove(index).ledger;
            }
            self.parts.push(part);
        }
    }

    /// Sets what one save may bring back.
    pub fn limit(&mut self, limits: Limits) {
        self.limits = limits;
    }

    /// What one save may bring back.
    pub fn limits(&self) -> Limits {
        self.limits
    }

    /// What the last successful save brought back.
    pub fn saved(&self) -> &Saved {
        &self.saved
    }

    /// The ref that holds the agent's result.
    pub fn head_ref(&self) -> String {
        self.top().ledger.name("head")
    }

    /// The ref that holds the snapshot of uncommitted files, while there is one.
    pub fn snapshot_ref(&self) -> Option<String> {
        self.top().ledger.snapshot_ref()
    }

    /// Returns the ref of the top repository's saved ignored files, if there are any.
    pub fn get_ignored_ref(&self) -> Option<String> {
        IgnoredFiles::get_ref(&self.top().ledger)
    }

    /// Lists the ignored files that are saved, those in submodules included.
    pub fn list_ignored_paths(&self) -> Vec<String> {
        let parts = self.parts.iter();
        let paths = parts.flat_map(|part| {
            part.ignored
                .list_saved_paths()
                .into_iter()
                .map(move |path| part.to_workspace_path(path))
        });
        paths.collect()
    }

    /// Lists the files and the side work that the last save could not store, or chose not to.
    pub fn list_unsaved(&self) -> Vec<Unsaved> {
        let parts = self.parts.iter();
        let entries = parts.flat_map(|part| {
            let entries = part.unsaved.iter().cloned().chain(part.ignored.list_unsaved());
            entries
                .map(move |entry| Unsaved::new(part.to_workspace_path(&entry.path), entry.reason))
        });
        entries.collect()
    }

    /// Lists the top repository's changed files that git cannot read, and so cannot commit.
    pub fn list_unreadable_paths(&self) -> Vec<String> {
        let entries = self.top().unsaved.iter();
        let unreadable = entries.filter(|entry| entry.reason == UnsavedReason::Unreadable);
        unreadable.map(|entry| entry.path.clone()).collect()
    }

    /// The ref that holds the user's own uncommitted files, if they were saved.
    pub fn users_files_ref(&self) -> Option<String> {
        let ledger = &self.top().ledger;
        Some(ledger.name(USERS_FILES)).filter(|name| ledger.earlier.contains(name))
    }

    /// The refs of side work, replaced commits, ignored files, the user's own files, and all work in submodules.
    pub fn other_refs(&self) -> Vec<String> {
        self.parts.iter().flat_map(Part::other_refs).collect()
    }

    /// Keeps the user's `git gc` from taking the history that the sandbox borrows.
    pub async fn pin(&self) -> Result<()> {
        for Part { ledger, .. } in &self.parts {
            ledger.hold("start", &ledger.seed.start).await?;
        }
        Ok(())
    }

    /// Deletes the refs that only a live sandbox needs. The result must be on a branch by now.
    pub async fn release(&self) -> Result<()> {
        self.break_stale_locks();
        for part in &self.parts {
            let kinds = if part.keeps_head() { &["start"][..] } else { &["start", "head"] };
            let names: Vec<String> = kinds.iter().map(|kind| part.ledger.name(kind)).collect();
            part.ledger.delete(&names).await?;
        }
        Ok(())
    }

    /// Deletes the run's refs, and returns them. That of the user's own files stays.
    pub async fn discard(&self) -> Result<Vec<(String, Oid)>> {
        self.discard_all_but(None).await
    }

    /// For a run whose commits live on: they may point to those that it made in submodules.
    pub async fn discard_all_but_submodule_commits(&self) -> Result<Vec<(String, Oid)>> {
        self.discard_all_but(Some("head")).await
    }

    async fn discard_all_but(&self, in_submodules: Option<&str>) -> Result<Vec<(String, Oid)>> {
        let mut deleted = Vec::new();
        for part in &self.parts {
            let spared = match part.position {
                Some(_) => in_submodules.filter(|_| part.keeps_head()),
                None => Some(USERS_FILES),
            };
            let refs = part.ledger.discard(spared).await?.into_iter();
            deleted.extend(refs.map(|(name, tip)| (part.qualified(name), tip)));
        }
        Ok(deleted)
    }

    /// Checks that git works in a new sandbox.
    pub async fn probe(&self, runner: &Runner) -> Result<()> {
        script::PROBE.text(&Place::top(runner), &[]).await.map(drop).map_err(|mut error| {
            error.kind = ErrorKind::Sandbox;
            error.with_hint("a sandbox needs sh, git and tar on its PATH: add them to the image")
        })
    }

    /// Checks out the commits of a continued branch, which the host left alone.
    pub async fn advance_to_start(&self, runner: &Runner) -> Result<()> {
        for part in &self.parts {
            part.advance_to_start(runner).await?;
        }
        Ok(())
    }

    /// Checks out the base in a sandbox that has been sent only the git folder.
    pub async fn check_out(&self, runner: &Runner) -> Result<()> {
        for part in &self.parts {
            if part.is_in_base() {
                part.check_out(runner).await?;
            }
        }
        Ok(())
    }

    /// Saves the user's own uncommitted files before an agent gets at them, and returns the ref.
    /// They do not count as the agent's.
    pub async fn save_users_files(&mut self, runner: &Runner) -> Result<Option<String>> {
        let top = &mut self.parts[0];
        let live = top.live(runner, Agent::Stopped, self.limits);
        let (Survey { at, changes, has_lfs, .. }, complete) = live.survey(&top.ledger).await?;
        complete?;
        if changes.is_empty() {
            return Ok(None);
        }
        top.changes.disown(changes);
        let result = live.snapshot(&at, String::new()).await?;
        let tips = Tips { result, others: Vec::new(), snapshot: None, has_lfs };
        live.fetch(&top.ledger, &tips, &mut Budget::new(self.limits)).await?;
        let name = top.ledger.hold(USERS_FILES, &tips.result).await?;
        top.ledger.earlier.push(name.clone());
        Ok(Some(name))
    }

    /// A digest of each repository's index.
    pub async fn staged(&self, runner: &Runner) -> Result<Vec<String>> {
        let mut digests = Vec::new();
        for part in &self.parts {
            digests.push(script::STAGED.text(&part.place(runner), &[]).await?);
        }
        Ok(digests)
    }

    /// Notes that what has changed since the last save is not the agent's doing.
    pub async fn disown_new_changes(&mut self, runner: &Runner) -> Result<()> {
        self.mark_external_changes(runner, &|_| true).await
    }

    /// As [`disown_new_changes`](Self::disown_new_changes), for the paths that pass `filter`.
    ///
    /// # Errors
    ///
    /// Fails if the sandbox cannot list its files.
    pub async fn mark_external_changes(
        &mut self,
        runner: &Runner,
        filter: &(dyn Fn(&str) -> bool + Sync),
    ) -> Result<()> {
        self.put_back(runner).await?;
        for part in &mut self.parts {
            part.mark_external_changes(runner, self.limits, filter).await?;
        }
        Ok(())
    }

    /// Takes the saved uncommitted changes out of the workspace, until the next use of the vault.
    /// A submodule gets the files of the commit that is recorded for it.
    pub async fn set_aside(&mut self, runner: &Runner) -> Result<()> {
        let mut commits: Vec<(Repository, Oid)> = Vec::new();
        for part in &mut self.parts {
            let (repository, mut commit) =
                (part.ledger.repository.clone(), part.changes.at.clone());
            if let Some(position) = &part.position {
                let (outer, outer_commit) = &commits[position.parent.map_or(0, |index| index + 1)];
                let recorded = outer.gitlink(outer_commit, &position.path_in_parent).await?;
                commit = repository.existing(recorded.iter()).await?.pop().unwrap_or(commit);
            }
            part.set_aside(runner, &commit).await?;
            commits.push((repository, commit));
        }
        Ok(())
    }

    /// Makes the workspace what it was at the last save, ignored files aside.
    pub async fn restore(&mut self, runner: &Runner) -> Result<()> {
        self.put_back(runner).await?;
        for part in &mut self.parts {
            part.undo_changes(runner, self.limits).await?;
        }
        Ok(())
    }

    /// Brings back commits, side branches, stashes, uncommitted and ignored files. Even after an error,
    /// [`saved`](Self::saved) may have grown.
    pub async fn save(&mut self, runner: &Runner, agent: Agent, secrets: &Secrets) -> Result<()> {
        self.put_back(runner).await?;
        let limits = self.limits;
        self.take_from(|part| Ok(part.live(runner, agent, limits)), secrets).await
    }

    /// A script that needs only `sh` in the workspace, and prints all the work for
    /// [`absorb`](Self::absorb). If it fails, what it printed may still hold the commits.
    pub fn rescue_script(&self) -> String {
        rescue::script(&self.parts, self.limits)
    }

    /// The most that the rescue script prints for work that is within the limits.
    pub fn max_rescue_bytes(&self) -> u64 {
        self.limits.with_framing()
    }

    /// As [`save`](Self::save), from a file of what the rescue script printed.
    pub async fn absorb(&mut self, file: &Path, secrets: &Secrets) -> Result<()> {
        let limits = self.limits;
        self.take_from(|part| Rescued::open(file, part, limits), secrets).await
    }

    /// Goes on past a repository that fails, and reports the first.
    async fn take_from<S: Source>(
        &mut self,
        source_of: impl Fn(&Part) -> Result<S>,
        secrets: &Secrets,
    ) -> Result<()> {
        self.break_stale_locks();
        let (mut budget, mut outcome) = (Budget::new(self.limits), Ok(()));
        for part in &mut self.parts {
            if part.is_left_out {
                continue;
            }
            let source = source_of(part)?;
            let Err(mut error) = Box::pin(saving::save(&source, part, &mut budget, secrets)).await
            else {
                continue;
            };
            if error.kind == ErrorKind::Sandbox {
                outcome = Err(error);
                break;
            }
            if let Some(position) = &part.position {
                error.message = format!("in the submodule {}: {error}", position.path);
            }
            outcome = outcome.and(Err(error));
        }
        self.sum_up();
        outcome
    }

    /// To the top repository, all that was done in a submodule is side work.
    fn sum_up(&mut self) {
        self.saved = self.top().ledger.saved.clone();
        for part in &self.parts[1..] {
            let Saved { head, snapshot, side_work, busy, .. } = &part.ledger.saved;
            let tips = part.keeps_head().then_some(head).into_iter().chain(snapshot);
            self.saved.side_work.extend(tips.map(|tip| part.qualified(tip)));
            self.saved.side_work.extend(side_work.iter().map(|name| part.qualified(name)));
            self.saved.busy |= busy;
        }
    }

    async fn put_back(&mut self, runner: &Runner) -> Result<()> {
        for part in &mut self.parts {
            part.put_back(runner).await?;
        }
        Ok(())
    }

    fn break_stale_locks(&self) {
        if self.reopened {
            self.parts.iter().for_each(|part| part.ledger.break_locks());
        }
    }

    pub(crate) fn top(&self) -> &Part {
        &self.parts[0]
    }
}

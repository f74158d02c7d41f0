//! One save of one repository, whether the work comes from a live sandbox or from a rescue file.

use std::collections::HashSet;

use cofferdam_core::secrets::Redactor;
use cofferdam_core::{Error, ErrorKind, Result, Unsaved, UnsavedReason};

use crate::file_import::{FileImport, ImportedFiles};
use crate::ignored_files::MAX_FILE_BYTES;
use crate::ledger::{Ledger, Tips};
use crate::limits::Budget;
use crate::part::Part;
use crate::survey::{Change, Survey, plain};
use crate::{Agent, Oid};

/// What git prints about objects that no retry can transfer.
const MALFORMED_OBJECT_MESSAGES: [&str; 5] =
    ["fsck error", " is corrupt", "bad tree object", "missing blob object", "Failed to traverse"];

/// The secrets that a save keeps out of ref names and of the commit of ignored files.
#[derive(Debug, Default)]
pub struct Secrets {
    /// The known secrets.
    pub redactor: Redactor,
    /// Whether the run may have had others, as in a recovery.
    pub is_incomplete: bool,
}

impl Secrets {
    /// Redacts a name such as `branch-fix`. If secrets may be unknown, only its kind remains.
    fn redact_name(&self, name: &str) -> String {
        match self.is_incomplete {
            true => name.split('-').next().unwrap_or_default().to_owned(),
            false => self.redactor.redact(name).into_owned(),
        }
    }
}

/// Where work comes from. Nothing that it says or sends is trusted.
pub(crate) trait Source: Sync {
    fn agent(&self) -> Agent;

    /// Its list of the work, and whether that is complete.
    fn survey(&self, ledger: &Ledger) -> impl Future<Output = Result<(Survey, Result<()>)>> + Send;

    /// A commit of the files that the survey found, after applying the index entries in `undo`.
    fn snapshot(&self, parent: &Oid, undo: String) -> impl Future<Output = Result<Oid>> + Send;

    /// Creates a commit of the files of `tip` on top of `parent`, or returns `None` if it cannot.
    fn squash_history(&self, tip: &Oid, parent: &Oid) -> impl Future<Output = Option<Oid>> + Send;

    /// Stores all that `tips` reach in the ledger's repository.
    fn fetch(
        &self,
        ledger: &Ledger,
        tips: &Tips,
        budget: &mut Budget,
    ) -> impl Future<Output = Result<()>> + Send;

    /// Stores the files of `import` in the ledger's repository.
    fn import_files(
        &self,
        ledger: &Ledger,
        import: &FileImport,
    ) -> impl Future<Output = Result<ImportedFiles>> + Send;
}

/// Saves as much as can be saved. What no retry could save is listed in `part`, and anything else
/// that was left out is an error.
pub(crate) async fn save(
    source: &impl Source,
    part: &mut Part,
    budget: &mut Budget,
    secrets: &Secrets,
) -> Result<()> {
    let Part { ledger, changes, ignored, unsaved, setup_unreadable, .. } = part;
    let (survey, complete) = source.survey(ledger).await?;
    let Survey { at, result, busy, others, changes: found, has_lfs, mut files, .. } = survey;
    let is_listed = complete.is_ok() || files.unstaged.is_some();
    let others = name_side_work(others, &result, ledger, secrets);
    let last_snapshot = ledger.saved.snapshot.clone();
    let mut tips = Tips { result, others, snapshot: None, has_lfs };
    let mut transfer = Transfer { source, ledger, budget, complete, unsaved: Vec::new() };
    files.unreadable.retain(|path| !setup_unreadable.contains(path));
    let unreadable = files.unreadable.iter();
    transfer.unsaved.extend(unreadable.map(|path| Unsaved::new(path, UnsavedReason::Unreadable)));

    let (foreign, own) = changes.split(found);
    let mut taken = changes.snapshot_of(&at, &own);
    if taken.is_none() && !own.is_empty() {
        let take = async {
            transfer.budget.limits.allow("the uncommitted work", 0, own.len() as u64)?;
            source.snapshot(&at, foreign.iter().map(Change::committed).collect()).await
        };
        let snapshot = take.await;
        taken = transfer.defer_error(snapshot)?;
    }
    tips.snapshot = taken.clone();
    if let Some(paths) = files.unstaged {
        let imported = transfer.import_unstaged(paths, &at, &tips).await;
        tips.snapshot = transfer.defer_error(imported)?.flatten();
    }
    if tips.snapshot.is_none() && transfer.complete.is_err() {
        tips.snapshot = last_snapshot;
    }

    let tips = transfer.fetch_available(tips).await?;
    let Transfer { complete, unsaved: left_out, .. } = transfer;
    ledger.record(&tips, busy).await?;
    changes.saved(at, own, taken.filter(|taken| tips.snapshot.as_ref() == Some(taken)));
    *unsaved = left_out;
    if !is_listed {
        return complete;
    }
    complete.and(ignored.save(source, ledger, files.ignored, budget.bytes_left(), secrets).await)
}

/// Replaces the names in `others` by those of their refs, and drops what needs no ref.
fn name_side_work(
    mut others: Vec<(String, Oid)>,
    result: &Oid,
    ledger: &Ledger,
    secrets: &Secrets,
) -> Vec<(String, Oid)> {
    others.retain(|(_, tip)| tip != result && !ledger.seed.tips().any(|seeded| seeded == tip));
    for (name, tip) in &mut others {
        let stem = ledger.name(&plain(&secrets.redact_name(name)));
        let end = format!("-{}", tip.short());
        // An earlier process may have saved it under a fuller name.
        let mut earlier = ledger.earlier.iter();
        let fuller = earlier.find(|old| old.starts_with(&stem) && old.ends_with(&end));
        *name = fuller.cloned().unwrap_or(stem + &end);
    }
    let mut seen = HashSet::new();
    others.retain(|(name, _)| seen.insert(name.clone()));
    others
}

/// Moves the objects of one save, and tracks what is left out.
struct Transfer<'a, S> {
    source: &'a S,
    ledger: &'a mut Ledger,
    budget: &'a mut Budget,
    /// The first error that a retry might overcome.
    complete: Result<()>,
    unsaved: Vec<Unsaved>,
}

impl<S: Source> Transfer<'_, S> {
    /// Records an error in `result` and returns `None`, unless the sandbox itself has failed.
    fn defer_error<T>(&mut self, result: Result<T>) -> Result<Option<T>> {
        match result {
            Ok(value) => return Ok(Some(value)),
            Err(error) if error.kind == ErrorKind::Sandbox => return Err(error),
            Err(error) if self.complete.is_ok() => self.complete = Err(error),
            Err(_) => {}
        }
        Ok(None)
    }

    /// Fetches `tips`. A failure costs nothing of the budget.
    async fn fetch_tips(&mut self, tips: &Tips) -> Result<()> {
        let mut budget = *self.budget;
        Box::pin(self.source.fetch(self.ledger, tips, &mut budget)).await?;
        *self.budget = budget;
        self.ledger.known.extend(tips.all().cloned());
        Ok(())
    }

    /// Fetches as many of `requested` as possible, and returns those. What is too large or
    /// malformed must not keep the rest out.
    async fn fetch_available(&mut self, requested: Tips) -> Result<Tips> {
        let snapshot = self.ledger.saved.snapshot.clone();
        let mut fetched = Tips { others: Vec::new(), snapshot, ..requested.clone() };
        match self.fetch_tips(&requested).await {
            Ok(()) => return Ok(requested),
            Err(error) if error.kind == ErrorKind::Sandbox || fetched == requested => {
                return Err(error);
            }
            Err(_) => self.fetch_tips(&fetched).await?,
        }
        for (name, tip) in requested.others {
            let saved_tip = self.fetch_side_work(&name, tip, &fetched).await;
            fetched.others.extend(self.defer_error(saved_tip)?.flatten().map(|tip| (name, tip)));
        }
        let with_snapshot = Tips { snapshot: requested.snapshot, ..fetched.clone() };
        let result = self.fetch_tips(&with_snapshot).await;
        Ok(self.defer_error(result)?.map_or(fetched, |()| with_snapshot))
    }

    /// Fetches `tip` or, if its history is malformed, one commit of its files. Returns the commit
    /// for the ref `name`, or `None` if neither can be stored.
    async fn fetch_side_work(&mut self, name: &str, tip: Oid, base: &Tips) -> Result<Option<Oid>> {
        let add_tip = |tip: &Oid| Tips { others: vec![(name.into(), tip.clone())], ..base.clone() };
        let is_replaced = self.ledger.is_replaced_ref(name);
        let label = name.rsplit('/').next().unwrap_or(name);
        match self.fetch_tips(&add_tip(&tip)).await {
            Ok(()) => return Ok(Some(tip)),
            Err(error) if is_malformed(&error) => {}
            // The agent may have dropped these commits because they exceed a limit.
            Err(error) if is_replaced && error.message.contains("`max_transfer_") => {
                self.unsaved.push(Unsaved::new(label, UnsavedReason::TooLarge));
                return Ok(None);
            }
            Err(error) => return Err(error),
        }
        self.unsaved.push(Unsaved::new(label, UnsavedReason::Malformed));
        let Some(commit) = self.source.squash_history(&tip, &base.result).await else {
            return Ok(None);
        };
        match self.fetch_tips(&add_tip(&commit)).await {
            Err(error) if is_malformed(&error) => Ok(None),
            result => result.map(|()| Some(commit)),
        }
    }

    /// Creates the snapshot of `paths` on top of `parent` on the host, for a sandbox that could not
    /// stage them, as on a full disk. A recovery accepts that as a complete save.
    async fn import_unstaged(
        &mut self,
        paths: Vec<String>,
        parent: &Oid,
        tips: &Tips,
    ) -> Result<Option<Oid>> {
        self.budget.limits.allow("the uncommitted work", 0, paths.len() as u64)?;
        let snapshot = Some(parent.clone());
        self.fetch_tips(&Tips { others: Vec::new(), snapshot, ..tips.clone() }).await?;
        let mut import = FileImport {
            paths,
            parent: Some(parent.clone()),
            message: "Uncommitted work",
            max_file_bytes: self.budget.bytes_left(),
            max_total_bytes: self.budget.bytes_left(),
            redactor: None,
            deletes_missing: true,
        };
        let imported = match self.source.import_files(self.ledger, &import).await {
            // The files that filled the sandbox's disk may not fit on the host's either.
            Err(error) if error.message.contains("No space left") => {
                import.max_file_bytes = import.max_file_bytes.min(MAX_FILE_BYTES);
                self.source.import_files(self.ledger, &import).await?
            }
            result => result?,
        };
        self.ledger.known.extend(imported.commit.clone());
        self.unsaved.extend(imported.unsaved);
        if self.source.agent() == Agent::Interrupted {
            self.complete = Ok(());
        }
        Ok(imported.commit)
    }
}

fn is_malformed(error: &Error) -> bool {
    error.kind == ErrorKind::Git
        && MALFORMED_OBJECT_MESSAGES.iter().any(|message| error.message.contains(message))
}

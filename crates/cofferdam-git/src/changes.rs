//! Tells the agent's uncommitted changes from everyone else's.

use std::collections::{HashMap, HashSet};

use cofferdam_core::Result;

use crate::script::Place;
use crate::survey::Change;
use crate::{Oid, script};

#[derive(Debug)]
pub(crate) struct Changes {
    /// What was checked out at the last save.
    pub(crate) at: Oid,
    /// What hooks, copies or the user put at each path, as an index entry.
    foreign: HashMap<String, String>,
    /// What differed from both HEAD and `foreign` at the last save.
    own: Vec<Change>,
    /// The snapshot that holds just `own`, on top of `at`.
    snapshot: Option<Oid>,
    /// While `own` is set aside: the committed changes that are set aside too.
    set_aside: Option<Vec<Change>>,
}

impl Changes {
    pub(crate) fn new(at: Oid) -> Self {
        Self { at, foreign: HashMap::new(), own: Vec::new(), snapshot: None, set_aside: None }
    }

    /// Splits off the changes that are just as others left them: those first, then the rest.
    pub(crate) fn split(&self, changes: Vec<Change>) -> (Vec<Change>, Vec<Change>) {
        changes
            .into_iter()
            .partition(|change| self.foreign.get(change.path()) == Some(&change.current))
    }

    pub(crate) fn saved(&mut self, at: Oid, own: Vec<Change>, snapshot: Option<Oid>) {
        (self.at, self.own, self.snapshot) = (at, own, snapshot);
    }

    /// The last snapshot, if nothing has changed since.
    pub(crate) fn snapshot_of(&self, at: &Oid, own: &[Change]) -> Option<Oid> {
        self.snapshot.clone().filter(|_| self.at == *at && self.own == own)
    }

    /// Saved changes to files that others made. They may be a server's log, so they are never
    /// committed for the agent or taken away.
    pub(crate) fn to_foreign_files(&self) -> impl Iterator<Item = &Change> {
        self.own.iter().filter(|change| change.is_new() && self.foreign.contains_key(change.path()))
    }

    /// A tracked file that holds both the agent's edits and someone else's.
    pub(crate) fn entangled(&self) -> Option<&str> {
        self.committable().map(Change::path).find(|path| self.foreign.contains_key(*path))
    }

    pub(crate) fn committable(&self) -> impl Iterator<Item = &Change> + Clone {
        self.own
            .iter()
            .filter(|change| !(change.is_new() && self.foreign.contains_key(change.path())))
    }

    /// Of `changes`, those at paths that the last save did not count as the agent's.
    fn since_save(&self, changes: Vec<Change>) -> Vec<Change> {
        let own: HashSet<&str> = self.own.iter().map(Change::path).collect();
        changes.into_iter().filter(|change| !own.contains(change.path())).collect()
    }

    pub(crate) fn disown(&mut self, changes: Vec<Change>) {
        let new = self.since_save(changes);
        self.foreign
            .extend(new.into_iter().map(|change| (change.path().to_owned(), change.current)));
    }

    /// Undoes what has changed since the last save, except in files that others had changed already.
    pub(crate) async fn undo(&mut self, place: &Place<'_>, changes: Vec<Change>) -> Result<()> {
        let (theirs, stray): (Vec<_>, Vec<_>) = self
            .since_save(changes)
            .into_iter()
            .partition(|change| self.foreign.contains_key(change.path()));
        self.disown(theirs);
        swap(place, stray.iter(), Change::current, Change::committed).await
    }

    /// Makes saved changes to the files again.
    pub(crate) async fn reapply(&mut self, place: &Place<'_>, changes: &[Change]) -> Result<()> {
        // A submodule is at its saved commit already, which has passed for a hook's doing.
        for change in changes.iter().filter(|change| change.current.starts_with("160000")) {
            self.foreign.remove(change.path());
        }
        swap(place, changes.iter(), Change::committed, Change::current).await
    }

    /// `ahead` is what a submodule has committed, and the repository around it has not.
    pub(crate) async fn set_aside(&mut self, place: &Place<'_>, ahead: Vec<Change>) -> Result<()> {
        self.set_aside = Some(ahead.clone());
        swap(place, self.committable(), Change::current, Change::committed).await?;
        swap(place, ahead.iter(), Change::current, Change::committed).await
    }

    pub(crate) async fn put_back(&mut self, place: &Place<'_>) -> Result<()> {
        if let Some(ahead) = &self.set_aside {
            swap(place, ahead.iter(), Change::committed, Change::current).await?;
            swap(place, self.committable(), Change::committed, Change::current).await?;
            self.set_aside = None;
        }
        Ok(())
    }
}

fn swap<'a>(
    place: &'a Place<'a>,
    changes: impl Iterator<Item = &'a Change> + Clone,
    from: fn(&Change) -> &str,
    to: fn(&Change) -> &str,
) -> impl Future<Output = Result<()>> {
    let sides: [String; 2] = [changes.clone().map(from).collect(), changes.map(to).collect()];
    async move {
        if sides[0].is_empty() { Ok(()) } else { script::SWAP.text(place, &sides).await.map(drop) }
    }
}

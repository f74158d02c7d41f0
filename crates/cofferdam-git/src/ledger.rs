//! The refs that hold one run's work in one repository.

use std::collections::HashSet;
use std::fs;

use cofferdam_core::{Result, RunId};

use crate::checkout::differences;
use crate::{Oid, Repository, Seed};

/// The work that is safe on the host.
#[derive(Debug, Clone)]
pub struct Saved {
    /// The agent's result.
    pub head: Oid,
    /// The commits made in this sandbox that `head` holds, oldest first.
    pub commits: Vec<Commit>,
    /// A commit of the uncommitted files, if there are any.
    pub snapshot: Option<Oid>,
    /// The refs of side branches, tags, worktrees and stashes. For a submodule these, and the ids
    /// of its result and its snapshot, follow its path and a colon.
    pub side_work: Vec<String>,
    /// Whether a merge, a rebase or the like is half done.
    pub busy: bool,
}

/// A commit made in a sandbox.
#[derive(Debug, Clone, PartialEq)]
pub struct Commit {
    /// Its id.
    pub id: Oid,
    /// The first line of its message.
    pub subject: String,
}

/// The tips of a sandbox's work.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Tips {
    pub(crate) result: Oid,
    /// Side work, by the name of its ref.
    pub(crate) others: Vec<(String, Oid)>,
    pub(crate) snapshot: Option<Oid>,
    /// Whether the sandbox has any Git LFS objects.
    pub(crate) has_lfs: bool,
}

impl Tips {
    pub(crate) fn all(&self) -> impl Iterator<Item = &Oid> {
        self.others.iter().map(|(_, tip)| tip).chain([&self.result]).chain(&self.snapshot)
    }
}

#[derive(Debug)]
pub(crate) struct Ledger {
    pub(crate) repository: Repository,
    pub(crate) seed: Seed,
    pub(crate) saved: Saved,
    /// Tips that the host has, so that their objects need not travel.
    pub(crate) known: Vec<Oid>,
    /// The refs of replaced work, of the user's own files, and of what an earlier process saved.
    pub(crate) earlier: Vec<String>,
    prefix: String,
    /// Whether the snapshot is an earlier process's. That may have died during a check, with the
    /// files out of the workspace, so the snapshot may be their only copy.
    inherited_snapshot: bool,
    /// Whether its files have been put into the workspace since the last save.
    pub(crate) is_reinstated: bool,
}

impl Ledger {
    pub(crate) fn new(repository: &Repository, id: &RunId, seed: &Seed) -> Self {
        Self {
            repository: repository.clone(),
            seed: seed.clone(),
            saved: Saved {
                head: seed.start.clone(),
                commits: Vec::new(),
                snapshot: None,
                side_work: Vec::new(),
                busy: false,
            },
            known: seed.tips().cloned().collect(),
            earlier: Vec::new(),
            prefix: format!("refs/cofferdam/{id}/"),
            inherited_snapshot: false,
            is_reinstated: false,
        }
    }

    /// Takes up what an earlier process saved. False if it left no ref at all.
    pub(crate) async fn read(&mut self) -> Result<bool> {
        let existing = self.existing().await?;
        let found = !existing.is_empty();
        for (name, tip) in existing {
            self.known.push(tip.clone());
            match &name[self.prefix.len()..] {
                "start" => {}
                "head" => {
                    self.saved.commits = self.commits_of(&tip).await?;
                    self.saved.head = tip;
                }
                "uncommitted" => (self.saved.snapshot, self.inherited_snapshot) = (Some(tip), true),
                kind => {
                    if kind.starts_with("branch-") || kind.starts_with("stash-") {
                        self.saved.side_work.push(name.clone());
                    }
                    self.earlier.push(name);
                }
            }
        }
        Ok(found)
    }

    pub(crate) fn name(&self, kind: &str) -> String {
        format!("{}{kind}", self.prefix)
    }

    /// Whether the ref `name` has commits that the agent dropped, which do not count as its work.
    pub(crate) fn is_replaced_ref(&self, name: &str) -> bool {
        name.starts_with(&self.name("replaced-"))
    }

    /// Arguments for `git rev-list` that select what `tips` add, unless that is plainly nothing.
    pub(crate) fn news(&self, tips: &Tips) -> Option<Vec<String>> {
        let new = tips.all().filter(|tip| !self.known.contains(tip));
        let new: Vec<String> = new.map(ToString::to_string).collect();
        let known = self.known.iter().map(|tip| format!("^{tip}"));
        (!new.is_empty()).then(|| new.into_iter().chain(known).collect())
    }

    pub(crate) fn snapshot_ref(&self) -> Option<String> {
        self.saved.snapshot.as_ref().map(|_| self.name("uncommitted"))
    }

    pub(crate) fn other_refs(&self) -> Vec<String> {
        let mut seen = HashSet::new();
        let names = self.saved.side_work.iter().chain(&self.earlier);
        names.filter(|&name| seen.insert(name)).cloned().collect()
    }

    /// Points one ref at a commit that the host has, and returns its name.
    pub(crate) async fn hold(&self, kind: &str, tip: &Oid) -> Result<String> {
        let name = self.name(kind);
        self.repository.update_refs(&keep(&name, tip)).await.map(|()| name)
    }

    pub(crate) async fn delete(&self, names: &[String]) -> Result<()> {
        let deletions: String = names.iter().map(|name| format!("delete {name}\n")).collect();
        self.repository.update_refs(&deletions).await
    }

    /// Deletes every ref but the one of the kind `spared`, and returns them.
    pub(crate) async fn discard(&self, spared: Option<&str>) -> Result<Vec<(String, Oid)>> {
        let mut refs = self.existing().await?;
        refs.retain(|(name, _)| name.strip_prefix(&self.prefix) != spared);
        let names: Vec<String> = refs.iter().map(|(name, _)| name.clone()).collect();
        self.break_locks();
        self.delete(&names).await.map(|()| refs)
    }

    /// For when the process that wrote these refs is dead.
    pub(crate) fn break_locks(&self) {
        let files = fs::read_dir(self.repository.common_dir().join(&self.prefix));
        for path in files.into_iter().flatten().flatten().map(|file| file.path()) {
            if path.extension().is_some_and(|extension| extension == "lock") {
                let _ = fs::remove_file(path);
            }
        }
    }

    /// Points the refs at fetched work. Whatever they held that is not in it gets a ref of its own.
    pub(crate) async fn record(&mut self, tips: &Tips, busy: bool) -> Result<()> {
        let mut updates: String = tips.others.iter().map(|(name, tip)| keep(name, tip)).collect();
        let mut displaced = Vec::new();

        let mut snapshot = tips.snapshot.clone();
        let is_same = snapshot == self.saved.snapshot;
        let mut inherited = self.inherited_snapshot && is_same && !self.is_reinstated;
        if let Some(old) = self.saved.snapshot.as_ref().filter(|_| self.inherited_snapshot)
            && !is_same
            && !self.is_redundant(old, snapshot.as_ref().unwrap_or(&tips.result)).await?
        {
            match snapshot {
                Some(_) => displaced.push(("uncommitted", old)),
                None => (snapshot, inherited) = (Some(old.clone()), true),
            }
        }
        match (&snapshot, &self.saved.snapshot) {
            (Some(snapshot), _) => updates += &keep(&self.name("uncommitted"), snapshot),
            (None, Some(_)) => updates += &format!("delete {}\n", self.name("uncommitted")),
            (None, None) => {}
        }

        let mut commits = self.saved.commits.clone();
        if tips.result != self.saved.head {
            updates += &keep(&self.name("head"), &tips.result);
            commits = self.commits_of(&tips.result).await?;
            let dropped = self.saved.commits.last().filter(|old| !commits.contains(old));
            let unnamed = dropped.filter(|old| !tips.others.iter().any(|(_, tip)| *tip == old.id));
            displaced.extend(unnamed.map(|old| ("replaced", &old.id)));
        }
        let mut names = Vec::new();
        for (kind, tip) in displaced {
            let name = self.name(&format!("{kind}-{}", tip.short()));
            updates += &keep(&name, tip);
            names.push(name);
        }
        self.repository.update_refs(&updates).await?;

        self.earlier.extend(names);
        self.known = self.seed.tips().chain(tips.all()).cloned().collect();
        (self.inherited_snapshot, self.is_reinstated) = (inherited, false);
        let other_names = tips.others.iter().map(|(name, _)| name.clone());
        let (replaced, side_work): (Vec<_>, _) =
            other_names.partition(|name| self.is_replaced_ref(name));
        self.earlier.extend(replaced);
        self.saved = Saved { head: tips.result.clone(), commits, snapshot, side_work, busy };
        Ok(())
    }

    /// Whether `newer` has each file that `snapshot` changes, just as it is there.
    async fn is_redundant(&self, snapshot: &Oid, newer: &Oid) -> Result<bool> {
        let Some(parent) = self.repository.resolve(&format!("{snapshot}^")).await? else {
            return Ok(false);
        };
        let repository = &self.repository;
        let (held, since) = tokio::try_join!(
            differences(repository, &parent, snapshot),
            differences(repository, snapshot, newer)
        )?;
        let held: HashSet<_> = held.into_iter().map(|difference| difference.path).collect();
        Ok(!since.iter().any(|difference| held.contains(&difference.path)))
    }

    async fn existing(&self) -> Result<Vec<(String, Oid)>> {
        self.repository.refs_below(&[&self.prefix]).await
    }

    async fn commits_of(&self, head: &Oid) -> Result<Vec<Commit>> {
        let resumed = self.seed.resumed.as_ref();
        let target_tip = self.seed.target.as_ref().map(|(_, tip)| tip);
        let excluded = resumed.map(|resumed| &resumed.at).into_iter().chain(target_tip);
        let mut theirs: Vec<String> = excluded.map(|tip| format!("^{tip}")).collect();
        // The sandbox has the user's tags, and the agent may have merged one.
        theirs.extend(["--not".into(), "--tags".into()]);
        let new = self.history(head, &theirs).await?;
        // What is known to be its own stays so, though it has landed or been tagged since.
        let known = self.saved.commits.iter().map(|commit| &commit.id);
        let known = known.chain(resumed.into_iter().flat_map(|resumed| &resumed.own));
        let own: HashSet<&Oid> = new.iter().map(|commit| &commit.id).chain(known).collect();
        if own.len() == new.len() {
            return Ok(new);
        }
        let mut all = self.history(head, &[]).await?;
        all.retain(|commit| own.contains(&commit.id));
        Ok(all)
    }

    /// What `head` adds to the commits that the run started from, oldest first.
    async fn history(&self, head: &Oid, exclusions: &[String]) -> Result<Vec<Commit>> {
        let listed = self
            .repository
            .git("rev-list")
            .args(["--reverse", "--topo-order", "--no-commit-header", "--format=%H %s"])
            .args(["--ignore-missing", head.as_str()])
            .args([&self.seed.base, &self.seed.start].map(|tip| format!("^{tip}")))
            .args(exclusions)
            .arg("--")
            .text()
            .await?;
        listed.lines().map(Commit::parse).collect()
    }
}

/// An instruction for `update-ref` that fails unless `tip` is a commit that the host has.
fn keep(name: &str, tip: &Oid) -> String {
    format!("update {name} {tip}^{{commit}}\n")
}

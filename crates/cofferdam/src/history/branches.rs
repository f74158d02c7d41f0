//! The branches that a run's work can be on, and where each is.

use std::collections::HashMap;

use cofferdam_core::{Result, RunId};
use cofferdam_git::{Oid, Repository};

/// The second serves when a branch called `cofferdam` is in the way, or the first is in use.
const PARKING_PREFIXES: [&str; 2] = ["cofferdam/", "cofferdam-"];

/// The branches that a run's work may be parked on, the usual one first.
pub(crate) fn parking_branches(id: &RunId) -> [String; 2] {
    PARKING_PREFIXES.map(|prefix| format!("{prefix}{id}"))
}

/// The run that a branch of this name is the parking place of.
pub(crate) fn run_parked_on(branch: &str) -> Option<RunId> {
    PARKING_PREFIXES.iter().find_map(|prefix| branch.strip_prefix(prefix)?.parse().ok())
}

/// Whether `commit` is `tip`, or in its history. One that git has pruned is not.
pub(super) async fn is_behind(repository: &Repository, commit: &Oid, tip: &Oid) -> bool {
    commit == tip || repository.is_ancestor(commit, tip).await == Ok(true)
}

/// Where some branches were at one moment. They are read together, since starting git takes far
/// longer than its answer.
#[derive(Debug, Default)]
pub(crate) struct Tips(HashMap<String, Oid>);

impl Tips {
    /// Those of a run's parking branches, and of `others`.
    pub(crate) async fn of_run(
        repository: &Repository,
        id: &RunId,
        others: &[Option<&str>],
    ) -> Result<Self> {
        let mut branches = parking_branches(id).to_vec();
        branches.extend(others.iter().flatten().map(|&branch| branch.to_owned()));
        Self::matching(repository, &branches).await
    }

    /// Those of every run's parking branches.
    pub(super) async fn of_all_parked(repository: &Repository) -> Result<Self> {
        Self::matching(repository, &PARKING_PREFIXES.map(|prefix| format!("{prefix}*"))).await
    }

    async fn matching(repository: &Repository, patterns: &[String]) -> Result<Self> {
        let refs: Vec<String> = patterns.iter().map(|it| format!("refs/heads/{it}")).collect();
        let refs: Vec<&str> = refs.iter().map(String::as_str).collect();
        repository.refs_below(&refs).await.map(HashMap::from_iter).map(Self)
    }

    /// `None` for a branch that does not exist, or was not asked about.
    pub(crate) fn get(&self, branch: &str) -> Option<&Oid> {
        self.0.get(&format!("refs/heads/{branch}"))
    }

    /// Those of a run's parking branches that exist.
    pub(crate) fn parked(&self, id: &RunId) -> Vec<(String, Oid)> {
        let with_tip = |branch: String| self.get(&branch).cloned().map(|tip| (branch, tip));
        parking_branches(id).into_iter().filter_map(with_tip).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_parking_branches_lead_back_to_their_run_and_no_other_does() {
        let id = RunId::generate();
        for branch in parking_branches(&id) {
            assert_eq!(run_parked_on(&branch).as_ref(), Some(&id), "{branch}");
        }
        for branch in ["main", "cofferdam", "cofferdam-setup", id.as_str()] {
            assert_eq!(run_parked_on(branch), None, "{branch}");
        }
    }
}

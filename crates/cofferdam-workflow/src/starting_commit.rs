//! The commit that a backlog's host hooks and host commands run on: one without its agents' code.

use std::collections::HashSet;

use cofferdam::Result;
use cofferdam_git::Oid;

use crate::checkout_copy::CheckoutCopy;
use crate::journal::{self, Entry, Latest};
use crate::shop::Shop;

/// Returns the ids of the earlier tasks that this backlog continues, whether it lists them or not.
pub(crate) fn list_previous_task_ids(shop: &Shop) -> Vec<String> {
    // A tracker stops listing the tasks that are done.
    if shop.backlog.source.has_lasting_ids() {
        return shop.journal.list_task_ids();
    }
    let previous = journal::read::<Latest>(&shop.journal.latest()).ok().flatten();
    let tasks = previous.map(|backlog| backlog.tasks).unwrap_or_default();
    if tasks.iter().all(|task| task.is_done()) {
        return Vec::new();
    }
    tasks.into_iter().map(|task| task.task).collect()
}

/// Returns the commit that was checked out when the backlog opened or, if the tasks `task_ids` have
/// landed that one, the newest first-parent ancestor that they did not. So a continued backlog keeps
/// its starting commit until the user commits.
pub(crate) async fn find_starting_commit(shop: &Shop, task_ids: Vec<String>) -> Result<Oid> {
    let mut agent_commits = HashSet::new();
    for task_id in task_ids.into_iter().collect::<HashSet<_>>() {
        // A task whose journal or record is damaged fails by itself.
        let Ok(Some(entry)) = journal::read::<Entry>(&shop.journal.task(&task_id)) else {
            continue;
        };
        for run_id in entry.lines.iter().filter_map(|attempt| attempt.run.as_ref()) {
            agent_commits.extend(match shop.backlog.repo.run_with_id(run_id) {
                Ok(Some(run)) => run.list_commit_ids().await?,
                _ => entry.done.iter().flat_map(|report| report.commits.clone()).collect(),
            });
        }
    }
    let head = &shop.head.commit;
    if agent_commits.is_empty() {
        return Ok(head.clone());
    }
    let history = shop.repository.list_first_parent_history(head, agent_commits.len() + 1).await?;
    // A task lands as its own commit, or as a merge whose second parent is its last commit.
    let is_landing = |commit_and_parents: &[Oid]| {
        let mut candidates = commit_and_parents.iter().step_by(2);
        candidates.any(|commit| agent_commits.contains(commit.as_str()))
    };
    let user_commit = history.iter().find(|entry| !is_landing(entry)).or(history.last());
    Ok(user_commit.map_or(head, |entry| &entry[0]).clone())
}

/// Returns a copy of the checkout at `starting_commit`, or `None` if the checkout itself is at that
/// commit and will stay there. `will_land` is whether tasks land before the command's last run.
pub(crate) async fn copy_checkout_if_needed(
    shop: &Shop,
    starting_commit: &Oid,
    will_land: bool,
) -> Result<Option<CheckoutCopy>> {
    let will_change = will_land && shop.head.branch.as_ref() == Some(&shop.target);
    if !will_change && *starting_commit == shop.head.commit {
        return Ok(None);
    }
    CheckoutCopy::create(&shop.repository, &shop.head.commit, starting_commit).await.map(Some)
}

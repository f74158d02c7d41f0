//! Refusing, before anything starts, a task that would fail later or be skipped by mistake.

use cofferdam::Result;

use crate::journal::{self, Entry};
use crate::shop::Shop;
use crate::{Task, TaskReport, course, refuse, step};

const WAYS_OUT: &str = "give a new task a new id, take one that is done off the list, or use --afresh to do them all again";

pub(crate) async fn admit(shop: &Shop, tasks: &[Task]) -> Result<()> {
    let mut landed = Vec::new();
    for task @ Task { id, .. } in tasks {
        step::validate_for(&shop.backlog, task)?;
        course::hook_for(shop, task, &TaskReport::blank(id)).transpose()?;
        // One that is damaged fails by itself.
        if !shop.backlog.starts_afresh
            && let Ok(Some(Entry { done: Some(done), fingerprint, title, target, .. })) =
                journal::read(&shop.journal.task(id))
        {
            if fingerprint != task.fingerprint() && !shop.backlog.source.has_lasting_ids() {
                return refuse(
                    format!(
                        "a task with the id {id} is done already, and it had another prompt: {title}"
                    ),
                    WAYS_OUT,
                );
            }
            let first = done.commits.into_iter().next().filter(|_| done.pull_request.is_none());
            landed.extend(first.map(|commit| (id, target, commit)));
        }
    }
    // It may have been undone, or be there as part of another commit. Only the user knows.
    let lacked = shop
        .repository
        .lacked_by(&shop.target, landed.iter().map(|(.., commit)| &**commit))
        .await?;
    match landed.iter().find(|(.., commit)| lacked.contains(commit)) {
        Some((id, then, _)) => refuse(
            format!("task {id} landed on {then} before, and {} now lacks its commits", shop.target),
            WAYS_OUT,
        ),
        None => Ok(()),
    }
}

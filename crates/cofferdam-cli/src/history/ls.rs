//! `cofferdam ls`.

use std::time::SystemTime;

use cofferdam::{Repo, State, Summary};
use serde::Serialize;

use crate::args::{LsArgs, StateKind};
use crate::render;

const USUAL_LIMIT: usize = 20;

#[derive(Serialize)]
struct Listing<'a> {
    runs: &'a [Summary],
}

pub(super) async fn list(repo: &Repo, args: &LsArgs) {
    let earliest = args.since.and_then(|age| SystemTime::now().checked_sub(age));
    let mut runs = repo.runs().await;
    runs.retain(|run| {
        let is_on = |name: &String| [&run.branch, &run.target].contains(&&Some(name.clone()));
        let is_in = |label: &String| {
            [&*run.sandbox, run.sandbox.split(':').next().unwrap_or_default()].contains(&&**label)
        };
        (args.state.is_empty() || args.state.iter().any(|&kind| run.state == kind.into()))
            && args.sandbox.as_ref().is_none_or(is_in)
            && args.branch.as_ref().is_none_or(is_on)
            && earliest.is_none_or(|time| {
                humantime::parse_rfc3339(&run.started_at).is_ok_and(|at| at >= time)
            })
    });
    let count = runs.len();
    match args.limit {
        Some(limit) => runs.truncate(limit),
        None if args.all || args.json => {}
        None => {
            // However old, these are not to be overlooked.
            let mut places = 0..;
            runs.retain(|run| {
                places.next() < Some(USUAL_LIMIT)
                    || matches!(run.state, State::Running | State::Interrupted)
            });
        }
    }
    if args.json {
        render::value(&Listing { runs: &runs });
    } else {
        render::table(&runs, count - runs.len());
    }
}

impl From<StateKind> for State {
    fn from(kind: StateKind) -> Self {
        match kind {
            StateKind::Running => Self::Running,
            StateKind::Interrupted => Self::Interrupted,
            StateKind::Landed => Self::Landed,
            StateKind::Proposed => Self::Proposed,
            StateKind::NoChanges => Self::NoChanges,
            StateKind::Parked => Self::Parked,
            StateKind::Failed => Self::Failed,
            StateKind::Cancelled => Self::Cancelled,
            StateKind::Discarded => Self::Discarded,
            StateKind::Unreadable => Self::Unreadable,
        }
    }
}

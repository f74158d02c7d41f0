//! What stops a run that would otherwise go on: time, money, a stall, and a model that refuses.

use std::time::{Duration, SystemTime};

use cofferdam_core::{Error, ErrorKind, Event, Iteration, Phase, Result};
use cofferdam_git::Oid;
use humantime::{format_duration, format_rfc3339_seconds};
use tokio_util::sync::CancellationToken;

use super::cancel::{Alarm, Cancel, sleep_until};
use super::events::Events;
use super::session::Session;
use crate::Budget;
use crate::api::options::RunOptions;

const FIRST_PAUSE: Duration = Duration::from_secs(2);
const LONGEST_PAUSE: Duration = Duration::from_secs(10 * 60);
/// Longer than any run, and short enough to add to the time of day.
const FOR_EVER: Duration = Duration::from_secs(100 * 365 * 24 * 3600);

pub(super) struct Brakes {
    /// The run's reasons to stop, its time limit among them.
    pub(super) cancel: Cancel,
    deadline: SystemTime,
    _alarm: Alarm,
    budget: Option<Budget>,
    refusals_in_a_row: u32,
    unchanged_in_a_row: u32,
    last_seen: Footprint,
}

/// All the work in a sandbox, in a form that stays the same while the work does.
#[derive(PartialEq)]
pub(super) struct Footprint {
    head: Oid,
    uncommitted_files: Option<Oid>,
    side_work: Vec<String>,
}

impl Session {
    pub(super) async fn footprint(&self) -> Result<Footprint> {
        let saved = self.vault.saved();
        let uncommitted_files = match &saved.snapshot {
            Some(snapshot) => Some(self.plan.repository.tree_of(snapshot).await?),
            None => None,
        };
        Ok(Footprint {
            head: saved.head.clone(),
            uncommitted_files,
            side_work: saved.side_work.clone(),
        })
    }
}

pub(super) fn out_of_budget(budget: Budget) -> Error {
    Error::new(ErrorKind::Budget, format!("the agent has spent its `budget` of {budget}"))
}

impl Brakes {
    pub(super) fn new(options: &RunOptions, cancel: Cancel, at_start: Footprint) -> Self {
        let (deadline, token) =
            (SystemTime::now() + options.time_limit.min(FOR_EVER), CancellationToken::new());
        let message =
            format!("the run reached its `time_limit` of {}", format_duration(options.time_limit));
        Self {
            cancel: cancel.or_fail(&token, Error::new(ErrorKind::TimeLimit, message)),
            deadline,
            _alarm: Alarm::at(deadline, &token),
            budget: options.budget,
            refusals_in_a_row: 0,
            unchanged_in_a_row: 0,
            last_seen: at_start,
        }
    }

    /// What the next iteration may spend.
    pub(super) fn allowance(&self, so_far: &[Iteration]) -> Result<Option<Budget>> {
        self.budget.map(|all| all.after(so_far).ok_or_else(|| out_of_budget(all))).transpose()
    }

    /// How many iterations in a row, up to the one that has just ended, have changed nothing.
    pub(super) fn unchanged_iterations(&mut self, now: Footprint) -> u32 {
        self.reset_backoff();
        self.unchanged_in_a_row =
            if now == self.last_seen { self.unchanged_in_a_row + 1 } else { 0 };
        self.last_seen = now;
        self.unchanged_in_a_row
    }

    /// Makes the next wait the shortest again, since the model's service has responded.
    pub(super) fn reset_backoff(&mut self) {
        self.refusals_in_a_row = 0;
    }

    /// Waits until the model's service may answer again, or returns `refusal` if that is too late.
    pub(super) async fn wait_out(
        &mut self,
        mut refusal: Error,
        stated_reset: Option<SystemTime>,
        events: &mut Events,
    ) -> Result<()> {
        let pause = (FIRST_PAUSE * 3u32.pow(self.refusals_in_a_row.min(8))).min(LONGEST_PAUSE);
        self.refusals_in_a_row += 1;
        let until = (SystemTime::now() + pause).max(stated_reset.unwrap_or(SystemTime::UNIX_EPOCH));
        if until >= self.deadline {
            refusal.message +=
                "\nwaiting for that to pass would take the run past its `time_limit`";
            return Err(refusal);
        }
        events.phase(Phase::Waiting);
        let reason = events.redactor.excerpt(&refusal.message, 500);
        events.emit(Event::Waiting { until: format_rfc3339_seconds(until).to_string(), reason });
        self.cancel
            .guard(async {
                sleep_until(until).await;
                Ok(())
            })
            .await
    }
}

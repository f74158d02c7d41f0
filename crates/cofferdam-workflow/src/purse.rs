//! What stops all of a backlog's agents: a budget that they have spent together, or a fault that each would meet.

use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

use cofferdam::{Budget, CancellationToken, Error, ErrorKind, Event, Stop};

pub(crate) struct Purse {
    budget: Option<Budget>,
    /// `None` once it is spent, or if there is no budget.
    left: Mutex<Option<Budget>>,
    /// Stops the agents. Work that is finished still lands.
    pub(crate) halt: CancellationToken,
    cause: OnceLock<(Stop, String)>,
}

impl Purse {
    pub(crate) fn new(budget: Option<Budget>) -> Self {
        Self {
            budget,
            left: Mutex::new(budget),
            halt: CancellationToken::new(),
            cause: OnceLock::new(),
        }
    }

    fn left(&self) -> MutexGuard<'_, Option<Budget>> {
        self.left.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// An iteration that spends the last of it may have finished its task, so it is not stopped for that.
    pub(crate) fn note(&self, event: &Event) {
        match event {
            Event::IterationFinished { iteration } => {
                let mut left = self.left();
                *left = left.and_then(|left| left.after(std::slice::from_ref(iteration)));
            }
            Event::IterationStarted { .. } | Event::Finished { .. } => {
                if let Some(budget) = self.budget.filter(|_| self.left().is_none()) {
                    self.stop(
                        Stop::Budget,
                        format!("the backlog has spent its `budget` of {budget}"),
                    );
                }
            }
            _ => {}
        }
    }

    /// What a step with a budget of its `own` may spend now.
    pub(crate) fn allowance(&self, own: Option<Budget>) -> Option<Budget> {
        match (own, *self.left()) {
            (Some(Budget::Dollars(own)), Some(Budget::Dollars(left))) => {
                Some(Budget::Dollars(own.min(left)))
            }
            (Some(Budget::Tokens(own)), Some(Budget::Tokens(left))) => {
                Some(Budget::Tokens(own.min(left)))
            }
            (own, left) => own.or(left),
        }
    }

    /// Stops everything if `error` is no fault of its task's.
    pub(crate) fn consider(&self, task: &str, error: &Error) {
        use ErrorKind::{Config, Credentials, Image, Network, Repository};
        let is_setup =
            error.report.is_none() && matches!(error.kind, Config | Image | Network | Repository);
        if is_setup || error.kind == Credentials {
            let cause = error.message.lines().next().unwrap_or_default();
            self.stop(Stop::NotStarted, format!("the backlog was stopped at task {task}: {cause}"));
        }
    }

    fn stop(&self, stop: Stop, reason: String) {
        let _ = self.cause.set((stop, reason));
        self.halt.cancel();
    }

    pub(crate) fn cause(&self) -> Option<(Stop, String)> {
        self.cause.get().cloned()
    }
}

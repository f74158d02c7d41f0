//! Waits for a provider's engine that has gone down to come back.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use cofferdam_core::Result;
use tokio::time::{sleep, timeout};

use super::Plan;
use super::cancel::Cancel;
use super::session::Session;

const OUTAGE_TIMEOUT: Duration = Duration::from_secs(30 * 60);
/// How much longer a run that was cancelled or reached its `time_limit` waits, so that it can still save and clean up.
const GRACE_PERIOD: Duration = Duration::from_secs(5);
const POLL_INTERVAL: Duration = Duration::from_millis(250);
/// How often one operation is repeated, in case the operation itself is what crashes the engine.
pub(super) const MAX_OUTAGE_RETRIES: u32 = 3;

/// What ends a sandbox's wait for its engine.
#[derive(Default)]
pub(super) struct OutageLimits {
    run_cancel: Mutex<Cancel>,
    /// Whether the last wait ended with the engine still down. Later operations then fail at once.
    has_expired: AtomicBool,
}

impl OutageLimits {
    /// Sets the current run's reasons to stop, including its `time_limit`.
    pub(super) fn set_run_cancel(&self, cancel: &Cancel) {
        *self.run_cancel.lock().unwrap_or_else(PoisonError::into_inner) = cancel.clone();
        self.has_expired.store(false, Ordering::Relaxed);
    }
}

impl Plan {
    /// Waits until the engine responds, and returns whether it did so in time.
    async fn wait_for_engine(&self) -> bool {
        let OutageLimits { run_cancel, has_expired } = &self.outage_limits;
        if has_expired.load(Ordering::Relaxed) {
            return false;
        }
        let run_cancel = run_cancel.lock().unwrap_or_else(PoisonError::into_inner).clone();
        let grace_period = async {
            let _ = self.cancel().guard(async { Ok(run_cancel.requested().await) }).await;
            sleep(GRACE_PERIOD).await;
        };
        let recovery = async {
            while self.provider.probe().await.is_err() {
                sleep(POLL_INTERVAL).await;
            }
        };
        let is_available = tokio::select! {
            result = timeout(OUTAGE_TIMEOUT, recovery) => result.is_ok(),
            () = grace_period => false,
        };
        has_expired.store(!is_available, Ordering::Relaxed);
        is_available
    }

    /// Runs `operation`, and again after each outage of the engine that made it fail.
    pub(super) async fn retry_after_outage<T, F: Future<Output = Result<T>>>(
        &self,
        operation: impl Fn() -> F,
    ) -> Result<T> {
        for _ in 0..MAX_OUTAGE_RETRIES {
            let started_at = Instant::now();
            let result = operation().await;
            if result.is_ok()
                || !self.provider.had_outage_since(started_at).await
                || !self.wait_for_engine().await
            {
                return result;
            }
        }
        operation().await
    }

    /// Destroys the sandbox, waiting out an outage of its engine.
    pub(super) async fn destroy_sandbox(&self) -> Result<()> {
        self.retry_after_outage(|| self.provider.destroy(&self.id)).await
    }
}

impl Session {
    /// Returns whether the engine went down after `started_at` and responds again, once that is so.
    ///
    /// # Errors
    ///
    /// The error of `cancel`, if it is requested first.
    pub(super) async fn wait_out_outage(
        &mut self,
        started_at: Instant,
        cancel: &Cancel,
    ) -> Result<bool> {
        let plan = self.plan.clone();
        if !cancel.guard(async { Ok(plan.provider.had_outage_since(started_at).await) }).await? {
            return Ok(false);
        }
        self.events.warn(format!(
            "{} stopped responding, so the run waits for it to come back",
            plan.provider.name()
        ));
        cancel.guard(async { Ok(plan.wait_for_engine().await) }).await
    }
}

//! Reasons to stop, and the timers that give them.

use std::time::{Duration, SystemTime};

use cofferdam_core::{Error, Result};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

/// Timers stand still while a host sleeps, so the clock is read again this often.
const CLOCK_INTERVAL: Duration = Duration::from_secs(5);

/// Reasons to stop, each with the error that it ends in: the sandbox's tokens, the run's, that of a
/// dropped future, and limits on time.
#[derive(Debug, Clone, Default)]
pub(super) struct Cancel(Vec<(CancellationToken, Error)>);

impl Cancel {
    pub(super) fn on(tokens: &[CancellationToken]) -> Self {
        Self::default().or(tokens)
    }

    pub(super) fn or(&self, tokens: &[CancellationToken]) -> Self {
        tokens.iter().fold(self.clone(), |cancel, token| cancel.or_fail(token, Error::cancelled()))
    }

    pub(super) fn or_fail(mut self, token: &CancellationToken, error: Error) -> Self {
        self.0.push((token.clone(), error));
        self
    }

    pub(super) fn check(&self) -> Result<()> {
        let reason = self.0.iter().find(|(token, _)| token.is_cancelled());
        reason.map_or(Ok(()), |(_, error)| Err(error.clone()))
    }

    pub(super) async fn requested(&self) -> Error {
        if self.0.is_empty() {
            return std::future::pending().await;
        }
        let waits = self.0.iter().map(|(token, _)| Box::pin(token.cancelled()));
        self.0[futures_util::future::select_all(waits).await.1].1.clone()
    }

    /// Runs `work`, but drops it on cancellation.
    pub(super) async fn guard<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        tokio::select! {
            biased;
            error = self.requested() => Err(error),
            result = work => result,
        }
    }
}

/// Cancels a token at a time of day, unless it is dropped first.
pub(super) struct Alarm {
    _timer: AbortOnDropHandle<()>,
}

impl Alarm {
    pub(super) fn at(time: SystemTime, token: &CancellationToken) -> Self {
        let token = token.clone();
        let timer = tokio::spawn(async move {
            sleep_until(time).await;
            token.cancel();
        });
        Self { _timer: AbortOnDropHandle::new(timer) }
    }
}

pub(super) async fn sleep_until(time: SystemTime) {
    while let Ok(left) = time.duration_since(SystemTime::now()) {
        tokio::time::sleep(left.min(CLOCK_INTERVAL)).await;
    }
}

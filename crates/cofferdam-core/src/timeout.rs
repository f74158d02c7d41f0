//! A timeout that does not count the time for which this process was suspended.

use std::time::Duration;

use tokio::time::{Instant, timeout};

const TICK: Duration = Duration::from_millis(500);
/// A tick that ends this much too late shows that the process was stopped, as by Ctrl-Z.
const MAX_TICK_DELAY: Duration = Duration::from_millis(500);

/// Awaits `future` until this process has been running for `limit`, and then returns `None`.
///
/// What a sandbox printed during a suspension is still unread when the process continues, so a plain
/// timer would expire first.
pub async fn run_with_timeout<F: Future>(limit: Duration, future: F) -> Option<F::Output> {
    let mut future = std::pin::pin!(future);
    let mut remaining = limit;
    loop {
        let tick = remaining.min(TICK);
        let started_at = Instant::now();
        if let Ok(output) = timeout(tick, &mut future).await {
            return Some(output);
        }
        let elapsed = started_at.elapsed();
        remaining = match elapsed > tick + MAX_TICK_DELAY {
            true => remaining.max(TICK.min(limit)),
            false => remaining.saturating_sub(elapsed),
        };
        if remaining.is_zero() {
            return None;
        }
    }
}

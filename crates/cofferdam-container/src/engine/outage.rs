//! Tells an engine that went down from one that was never there.

use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use bollard::Docker;
use bollard::errors::Error as ApiError;
use bollard::query_parameters::EventsOptions;
use futures_util::StreamExt;
use tokio_util::task::AbortOnDropHandle;

/// A run that ends sooner does not pay for the restart monitor's connection.
const MONITOR_DELAY: Duration = Duration::from_millis(500);

/// What the calls to one engine have shown about its availability.
#[derive(Debug, Default)]
pub(super) struct OutageTracker {
    state: Arc<Mutex<Availability>>,
    restart_monitor: OnceLock<AbortOnDropHandle<()>>,
}

#[derive(Debug, Default)]
struct Availability {
    has_responded: bool,
    /// When a connection last failed, after the engine had responded.
    last_failure_at: Option<Instant>,
}

fn lock_state(state: &Mutex<Availability>) -> MutexGuard<'_, Availability> {
    state.lock().unwrap_or_else(PoisonError::into_inner)
}

impl OutageTracker {
    /// Records the `result` of a call.
    pub(super) fn record_result<T>(&self, result: &Result<T, ApiError>) {
        let mut state = lock_state(&self.state);
        match result {
            Ok(_) | Err(ApiError::DockerResponseServerError { .. }) => state.has_responded = true,
            Err(
                ApiError::HyperLegacyError { .. }
                | ApiError::HyperResponseError { .. }
                | ApiError::IOError { .. }
                | ApiError::SocketNotFoundError(_),
            ) if state.has_responded => state.last_failure_at = Some(Instant::now()),
            Err(_) => {}
        }
    }

    /// Whether the engine, having responded before, was unreachable at some time after `start`.
    pub(super) fn has_failed_since(&self, start: Instant) -> bool {
        lock_state(&self.state).last_failure_at.is_some_and(|failure_at| failure_at >= start)
    }

    /// Keeps a request open, whose end shows a restart. Under systemd's socket activation nothing else does, since
    /// new connections wait for the next daemon.
    pub(super) fn monitor_restarts(&self, api: &Docker) {
        let api = api.clone();
        let state = self.state.clone();
        let monitor = async move {
            loop {
                tokio::time::sleep(MONITOR_DELAY).await;
                let filters = [("type".to_owned(), vec!["daemon".to_owned()])].into();
                let mut events = api
                    .events(Some(EventsOptions { filters: Some(filters), ..Default::default() }));
                loop {
                    match events.next().await {
                        Some(Ok(_)) => {}
                        // A proxy may forbid the request.
                        Some(Err(ApiError::DockerResponseServerError { .. })) => return,
                        Some(Err(_)) | None => break,
                    }
                }
                lock_state(&state).last_failure_at = Some(Instant::now());
            }
        };
        self.restart_monitor.get_or_init(|| AbortOnDropHandle::new(tokio::spawn(monitor)));
    }
}

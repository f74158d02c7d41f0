//! Waiting for a pod to run.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, SystemTime};

use cofferdam_core::{Error, ErrorKind, Project, Result};
use humantime::format_duration;
use tokio::time::timeout;

use crate::pod::{Pod, deleted};
use crate::watch::Watch;

/// Returns the pod, and the time from which the cluster counts its `ttl`.
pub(crate) async fn until_running(
    watch: &Watch,
    name: &str,
    uid: Option<&str>,
    limit: Duration,
    project: &Project,
) -> Result<(Pod, SystemTime)> {
    let (mut placed_at, mut unschedulable, mut was_throttled) = (None, None, false);
    let is_queued = AtomicBool::new(false);
    loop {
        let patience = if is_queued.load(Ordering::Relaxed) { Duration::MAX } else { limit };
        let deciding = watch.until(name, uid, |pod| {
            let Some(pod) = pod else { return Some(Err(deleted())) };
            if pod.is_on_a_node() {
                placed_at.get_or_insert_with(SystemTime::now);
            }
            was_throttled |= pod.is_throttled();
            if let Some(obstacle) = pod.obstacle(was_throttled) {
                return Some(Err(obstacle));
            }
            if pod.is_running() {
                return Some(Ok(Some(pod.clone())));
            }
            let why = pod.unschedulable();
            if let (Some(why), None) = (&why, &unschedulable) {
                project.report(&format!("waiting for a node: {why}"));
            }
            let queues = why.as_deref().is_some_and(lacks_room) && watch.has_occupants();
            unschedulable = why;
            // The clock stands still while it waits for the room that other sandboxes hold.
            (is_queued.swap(queues, Ordering::Relaxed) != queues).then_some(Ok(None))
        });
        let Ok(step) = timeout(patience, deciding).await else {
            return Err(too_late(&watch.cluster.kubectl(), name, limit, unschedulable));
        };
        if let Some(pod) = step?? {
            // The host may have slept, or its clock be behind.
            let since = placed_at.into_iter().chain(pod.placed_at()).min();
            return Ok((pod, since.unwrap_or_else(SystemTime::now)));
        }
    }
}

fn lacks_room(why: &str) -> bool {
    why.contains("Insufficient") || why.contains("Too many pods")
}

fn too_late(kubectl: &str, name: &str, limit: Duration, unschedulable: Option<String>) -> Error {
    let limit = format_duration(limit);
    let (message, hint) = match unschedulable {
        Some(why) => (
            format!("the pod could not be scheduled within {limit}: {why}"),
            "check `memory`, `cpus` and `node_selector`; if nodes are added on demand, raise `start_timeout`".into(),
        ),
        None => (
            format!("the pod did not start within {limit}"),
            format!("`{kubectl} events --for pod/{name}` says why; a large image may need a longer `start_timeout`"),
        ),
    };
    Error::new(ErrorKind::Config, message).with_hint(hint)
}

//! What a pod's status says.

use std::time::SystemTime;

use cofferdam_core::{Error, ErrorKind, RunId};
use serde::Deserialize;

pub(crate) const CONTAINER: &str = "sandbox";
pub(crate) const ID_LABEL: &str = "cofferdam.id";
const NAME_PREFIX: &str = "cofferdam-";

/// For a sandbox's pod, and for its NetworkPolicy.
pub(crate) fn name_for(id: &RunId) -> String {
    format!("{NAME_PREFIX}{id}")
}

/// The few fields that are read, so that a thousand pods take little memory.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub(crate) struct Pod {
    pub(crate) metadata: Metadata,
    status: Status,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Metadata {
    pub(crate) name: String,
    pub(crate) uid: String,
    deletion_timestamp: Option<String>,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    phase: String,
    #[serde(flatten)]
    cause: Cause,
    start_time: Option<String>,
    conditions: Vec<Condition>,
    container_statuses: Vec<Container>,
    init_container_statuses: Vec<Container>,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
struct Condition {
    r#type: String,
    status: String,
    #[serde(flatten)]
    cause: Cause,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Container {
    name: String,
    image: String,
    restart_count: u32,
    state: State,
    last_state: State,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
struct State {
    running: Option<Cause>,
    waiting: Option<Cause>,
    terminated: Option<Cause>,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Cause {
    reason: String,
    message: String,
    exit_code: Option<i32>,
}

impl std::fmt::Display for Cause {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match (self.message.trim(), self.exit_code) {
            ("", Some(code)) => write!(f, "exit status {code}"),
            ("", None) => f.write_str(&self.reason),
            (message, _) => f.write_str(message),
        }
    }
}

impl Pod {
    pub(crate) fn id(&self) -> Option<RunId> {
        self.metadata.name.strip_prefix(NAME_PREFIX)?.parse().ok()
    }

    fn sandbox(&self) -> Option<&Container> {
        self.status.container_statuses.iter().find(|container| container.name == CONTAINER)
    }

    fn condition(&self, kind: &str, status: &str) -> Option<&Cause> {
        let mut conditions = self.status.conditions.iter();
        conditions.find(|it| it.r#type == kind && it.status == status).map(|it| &it.cause)
    }

    pub(crate) fn is_on_a_node(&self) -> bool {
        self.status.start_time.is_some()
    }

    pub(crate) fn placed_at(&self) -> Option<SystemTime> {
        humantime::parse_rfc3339(self.status.start_time.as_ref()?).ok()
    }

    pub(crate) fn is_running(&self) -> bool {
        !self.has_ended() && self.sandbox().is_some_and(|it| it.state.running.is_some())
    }

    /// Its files have gone with it.
    pub(crate) fn has_ended(&self) -> bool {
        matches!(&*self.status.phase, "Failed" | "Succeeded")
    }

    pub(crate) fn restarts(&self) -> u32 {
        self.sandbox().map_or(0, |container| container.restart_count)
    }

    /// The scheduler's words, while it finds no node.
    pub(crate) fn unschedulable(&self) -> Option<String> {
        let cause = self.condition("PodScheduled", "False")?.to_string();
        // What follows is about evicting others, which is rarely what is wanted.
        Some(cause.split(" preemption:").next().unwrap_or_default().to_owned())
    }

    /// The kubelet lets only so many pulls begin in a second, and tries the others again.
    pub(crate) fn is_throttled(&self) -> bool {
        self.waiting().any(|(_, cause)| cause.message.contains("pull QPS exceeded"))
    }

    fn waiting(&self) -> impl Iterator<Item = (&Container, &Cause)> {
        let Status { init_container_statuses, container_statuses, .. } = &self.status;
        let containers = init_container_statuses.iter().chain(container_statuses);
        containers.filter_map(|it| Some((it, it.state.waiting.as_ref()?)))
    }

    /// Why it will not start, however long one waits.
    pub(crate) fn obstacle(&self, was_throttled: bool) -> Option<Error> {
        let unpulled = |image: &str, cause| {
            Error::new(ErrorKind::Image, format!("the image {image} cannot be pulled: {cause}"))
                .with_hint("check `image`; a private registry needs `pull_secrets`")
        };
        let unstarted = |name: &str, cause| {
            let message = format!("the pod's container `{name}` cannot start: {cause}");
            Error::new(ErrorKind::Image, message)
                .with_hint("the image needs sh, git and tar; check `pod_template` and `memory` too")
        };
        let stuck = self.waiting().find_map(|(container, cause)| match &*cause.reason {
            "ImagePullBackOff" if was_throttled => None,
            "ErrImagePull" if self.is_throttled() => None,
            "ErrImagePull" | "ImagePullBackOff" | "ErrImageNeverPull" | "InvalidImageName" => {
                Some(unpulled(&container.image, cause))
            }
            "CreateContainerConfigError" | "RunContainerError" | "CrashLoopBackOff" => {
                Some(unstarted(
                    &container.name,
                    container.last_state.terminated.as_ref().unwrap_or(cause),
                ))
            }
            _ => None,
        });
        let ended = || Some(unstarted(CONTAINER, self.sandbox()?.state.terminated.as_ref()?));
        self.doom().or(stuck).or_else(ended)
    }

    /// Why it has ended, or is about to.
    pub(crate) fn doom(&self) -> Option<Error> {
        let Status { cause, .. } = &self.status;
        if cause.reason == "DeadlineExceeded" {
            let ended = Error::new(ErrorKind::TimeToLive, "the cluster ended the pod at its `ttl`");
            return Some(ended.with_hint("raise `ttl` under [sandbox]"));
        }
        let is_deleted = self.metadata.deletion_timestamp.is_some();
        // A disruption may be called off, so that condition alone is no doom.
        let cause =
            self.condition("DisruptionTarget", "True").or(self.has_ended().then_some(cause));
        match cause.filter(|_| is_deleted || self.has_ended()) {
            Some(cause) if !cause.reason.is_empty() => Some(taken(&format!("evicted: {cause}"))),
            _ => (is_deleted || self.has_ended()).then(deleted),
        }
    }

    /// What has been done to it since its container had been restarted this often.
    pub(crate) fn mishap(&self, restarts: u32, memory_limit: &str) -> Option<Error> {
        self.doom().or_else(|| {
            let container = self.sandbox()?;
            let is_past = container.restart_count > restarts || container.state.waiting.is_some();
            let last = container.last_state.terminated.as_ref().filter(|_| is_past);
            let cause = container.state.terminated.as_ref().or(last)?;
            Some(if cause.reason == "OOMKilled" {
                let message =
                    format!("out of memory: the pod's processes were killed at {memory_limit}");
                Error::new(ErrorKind::OutOfMemory, message)
                    .with_hint("raise the limit, or have the agent run less at once")
            } else {
                Error::new(ErrorKind::Sandbox, format!("the pod's container ended: {cause}"))
                    .with_hint("check whether its node was restarted")
            })
        })
    }
}

pub(crate) fn deleted() -> Error {
    taken("deleted")
}

fn taken(how: &str) -> Error {
    Error::new(ErrorKind::Evicted, format!("the pod was {how}"))
        .with_hint("`cofferdam resume` carries on from the saved work, in a new pod")
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn pod(status: Value) -> Pod {
        serde_json::from_value(json!({"status": status})).unwrap()
    }

    fn waiting(reason: &str, message: &str) -> Pod {
        let state = json!({"waiting": {"reason": reason, "message": message}});
        pod(json!({"containerStatuses": [{"name": CONTAINER, "image": "i", "state": state}]}))
    }

    #[test]
    fn a_pull_that_the_kubelet_only_put_off_is_waited_for() {
        assert!(waiting("ErrImagePull", "pull QPS exceeded").obstacle(true).is_none());
        assert!(waiting("ImagePullBackOff", "Back-off").obstacle(true).is_none());
        assert!(waiting("ImagePullBackOff", "Back-off").obstacle(false).is_some());
        assert!(waiting("ErrImagePull", "not found").obstacle(true).is_some());
    }

    #[test]
    fn a_node_that_runs_short_evicts_in_its_own_words() {
        let evicted =
            pod(json!({"phase": "Failed", "reason": "Evicted", "message": "Low on disk."}));
        assert_eq!(evicted.doom().unwrap().message, "the pod was evicted: Low on disk.");
        let threatened =
            json!([{"type": "DisruptionTarget", "status": "True", "reason": "Preemption"}]);
        assert!(pod(json!({"phase": "Running", "conditions": threatened})).doom().is_none());
    }

    #[test]
    fn a_restart_from_before_is_no_mishap() {
        let pod = pod(json!({"containerStatuses": [{
            "name": CONTAINER, "restartCount": 1, "state": {"running": {}},
            "lastState": {"terminated": {"reason": "OOMKilled", "exitCode": 137}},
        }]}));
        assert_eq!(pod.mishap(0, "").unwrap().kind, ErrorKind::OutOfMemory);
        assert!(pod.mishap(1, "").is_none());
    }
}

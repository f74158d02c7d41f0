//! A running pod.

use std::time::Duration;

use cofferdam_core::hosted::{HostedMachine, start_script};
use cofferdam_core::{
    Command, Error, Machine, Process, Processor, Rental, Result, Terminal, TerminalSize,
    async_trait,
};
use tokio::time::timeout;
use tokio_util::task::AbortOnDropHandle;

use crate::exec::Exec;
use crate::pod::{Pod, deleted};
use crate::watch::Watch;

/// How long the kubelet gets to say why a container has gone.
const EXPLANATION_DEADLINE: Duration = Duration::from_secs(15);

pub(crate) struct PodMachine {
    hosted: HostedMachine,
    exec: Exec,
    watch: Watch,
    /// As it was when the lease was taken.
    pod: Pod,
    terms: Terms,
    _lookout: Option<AbortOnDropHandle<()>>,
}

pub(crate) struct Terms {
    pub(crate) rental: Option<Rental>,
    pub(crate) memory_limit: String,
    pub(crate) is_fenced: bool,
}

impl PodMachine {
    /// When the pod's end is announced, its agent is stopped, which leaves the grace period for saving.
    pub(crate) fn new(
        hosted: HostedMachine,
        exec: Exec,
        watch: Watch,
        pod: Pod,
        terms: Terms,
    ) -> Self {
        let (severance, lookout, metadata) =
            (hosted.severance().clone(), watch.clone(), pod.metadata.clone());
        let looking_out = async move {
            let doomed = |pod: Option<&Pod>| pod.is_none_or(|it| it.doom().is_some()).then_some(());
            while lookout.until(&metadata.name, Some(&metadata.uid), doomed).await.is_err() {
                tokio::time::sleep(EXPLANATION_DEADLINE).await;
            }
            severance.cancel();
        };
        let _lookout =
            pod.doom().is_none().then(|| AbortOnDropHandle::new(tokio::spawn(looking_out)));
        Self { hosted, exec, watch, pod, terms, _lookout }
    }

    fn mishap_of(&self, pod: Option<&Pod>) -> Option<Error> {
        let limit = &self.terms.memory_limit;
        pod.map_or_else(|| Some(deleted()), |pod| pod.mishap(self.pod.restarts(), limit))
    }

    async fn look_for_mishap(&self) -> Result<Option<Error>> {
        let (name, uid) = (&self.pod.metadata.name, Some(&*self.pod.metadata.uid));
        if self.hosted.severance().is_cancelled() {
            self.watch.reconnect().await;
        }
        let answers = async { start_script(&self.exec, ":").await?.exit.await };
        // The watch hears of a dead container later than its commands do.
        let is_alive = answers.await.is_ok_and(|status| status.success());
        let decide =
            |pod: Option<&Pod>| Some(self.mishap_of(pod)).filter(|it| it.is_some() || is_alive);
        self.watch.until(name, uid, decide).await
    }
}

#[async_trait]
impl Machine for PodMachine {
    async fn spawn(&self, command: Command) -> Result<Process> {
        self.hosted.spawn(command).await
    }

    async fn spawn_terminal(&self, command: Command, size: TerminalSize) -> Result<Terminal> {
        self.hosted.spawn_terminal(command, size).await
    }

    fn rental(&self) -> Option<Rental> {
        self.terms.rental.clone()
    }

    fn memory_limit(&self) -> Option<String> {
        Some(self.terms.memory_limit.clone())
    }

    fn processor(&self) -> Option<Processor> {
        self.hosted.processor()
    }

    fn is_firewalled(&self) -> bool {
        self.terms.is_fenced
    }

    async fn mishap(&self) -> Option<Error> {
        timeout(EXPLANATION_DEADLINE, self.look_for_mishap()).await.ok()?.ok()?
    }
}

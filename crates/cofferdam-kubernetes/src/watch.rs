//! The one watch that serves all of a provider's pods.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use cofferdam_core::{Error, ErrorKind, Result};
use futures_util::StreamExt;
use k8s_openapi::api::core::v1;
use kube::Api;
use kube::api::{ApiResource, DynamicObject};
use kube::runtime::watcher::{self, Event};
use tokio::sync::Notify;
use tokio::sync::watch::{Receiver, Sender, channel};
use tokio_util::task::AbortOnDropHandle;

use crate::cluster::Cluster;
use crate::pod::{ID_LABEL, Pod};

/// The pause after a failure doubles from the first of these to the second.
const PAUSES: [Duration; 2] = [Duration::from_millis(250), Duration::from_secs(15)];

/// Every sandbox of the namespace, whoever made it.
#[derive(Default)]
struct Sight {
    pods: HashMap<String, Arc<Pod>>,
    /// Goes up whenever a pod may have gone.
    departures: u64,
    /// Why the watch will not work until the user sees to it.
    refusal: Option<Error>,
}

#[derive(Clone)]
pub(crate) struct Watch {
    pub(crate) cluster: Arc<Cluster>,
    sight: Receiver<Sight>,
    restart: Arc<Notify>,
    _task: Arc<AbortOnDropHandle<()>>,
}

impl Watch {
    pub(crate) fn start(cluster: Arc<Cluster>) -> Self {
        let (sender, sight) = channel(Sight::default());
        let restart = Arc::new(Notify::new());
        let task = tokio::spawn(keep_watching(cluster.clone(), sender, restart.clone()));
        Self { cluster, sight, restart, _task: AbortOnDropHandle::new(task).into() }
    }

    /// For when contact with a pod was lost: the other connections may have stalled too.
    pub(crate) async fn reconnect(&self) {
        if self.cluster.reconnect().await {
            self.restart.notify_one();
        }
    }

    /// Shows `decide` the pod, or that it has gone, each time that any pod changes.
    pub(crate) async fn until<T>(
        &self,
        name: &str,
        uid: Option<&str>,
        mut decide: impl FnMut(Option<&Pod>) -> Option<T>,
    ) -> Result<T> {
        let (mut sight, mut asked_at) = (self.sight.clone(), None);
        let is_it = |pod: &Pod| uid.is_none_or(|uid| pod.metadata.uid == uid);
        loop {
            let (seen, departures) = {
                let sight = sight.borrow_and_update();
                sight.refusal.clone().map_or(Ok(()), Err)?;
                (sight.pods.get(name).filter(|pod| is_it(pod)).cloned(), sight.departures)
            };
            let decision = match seen {
                Some(pod) => decide(Some(&pod)),
                // The watch may not have come to it yet.
                None if asked_at.replace(departures) != Some(departures) => {
                    decide(self.cluster.pod::<Pod>(name).await?.filter(is_it).as_ref())
                }
                None => None,
            };
            match decision {
                Some(decision) => return Ok(decision),
                None => sight.changed().await.map_err(|_| {
                    Error::new(ErrorKind::Internal, "the task that watches pods has ended")
                })?,
            }
        }
    }

    /// Whether some sandbox holds room on a node, which it will give up.
    pub(crate) fn has_occupants(&self) -> bool {
        self.sight.borrow().pods.values().any(|pod| pod.is_on_a_node() && !pod.has_ended())
    }

    pub(crate) async fn departure(&self) {
        let mut sight = self.sight.clone();
        let so_far = sight.borrow().departures;
        let _ = sight.wait_for(|sight| sight.departures > so_far).await;
    }
}

async fn keep_watching(cluster: Arc<Cluster>, sight: Sender<Sight>, restart: Arc<Notify>) {
    let mut pause = PAUSES[0];
    loop {
        let began = std::time::Instant::now();
        let followed = tokio::select! {
            followed = follow(&cluster, &sight) => followed,
            () = restart.notified() => continue,
        };
        // The login may only have expired.
        if let Err(error) = followed
            && !cluster.reconnect().await
            && error.kind == ErrorKind::Config
        {
            sight.send_modify(|sight| sight.refusal = Some(error));
        }
        pause = if began.elapsed() > PAUSES[1] { PAUSES[0] } else { (pause * 2).min(PAUSES[1]) };
        tokio::time::sleep(pause).await;
    }
}

/// Until the first failure.
async fn follow(cluster: &Cluster, sight: &Sender<Sight>) -> Result<()> {
    let (client, pods) = (cluster.client().await?, ApiResource::erase::<v1::Pod>(&()));
    let api: Api<DynamicObject> = Api::default_namespaced_with(client, &pods);
    let mut events =
        std::pin::pin!(watcher::watcher(api, watcher::Config::default().labels(ID_LABEL)));
    let mut listed = HashMap::new();
    while let Some(event) = events.next().await {
        match event {
            Ok(Event::Init) => listed.clear(),
            Ok(Event::InitApply(pod)) => listed.extend(entry(&pod)),
            Ok(Event::InitDone) => sight.send_modify(|sight| {
                let (pods, departures) = (std::mem::take(&mut listed), sight.departures + 1);
                *sight = Sight { pods, departures, refusal: None };
            }),
            Ok(Event::Apply(pod)) => sight.send_modify(|sight| sight.pods.extend(entry(&pod))),
            Ok(Event::Delete(pod)) => sight.send_modify(|sight| {
                sight.pods.remove(&pod.metadata.name.unwrap_or_default());
                sight.departures += 1;
            }),
            Err(
                watcher::Error::InitialListFailed(cause) | watcher::Error::WatchStartFailed(cause),
            ) => {
                return Err(cluster.failure("watch pods", cause));
            }
            Err(_) => break,
        }
    }
    Ok(())
}

fn entry(object: &DynamicObject) -> Option<(String, Arc<Pod>)> {
    let pod: Pod = serde_json::to_value(object).and_then(serde_json::from_value).ok()?;
    Some((pod.metadata.name.clone(), pod.into()))
}

//! A provisioner's machines: ordering them, finding them again, and getting rid of them.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant, SystemTime};

use cofferdam_core::{Error, ErrorKind, Project, Result, RunId};
use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared, join_all};

use super::reaper::{self, Reaper};
use super::{Order, Provisioner, Rented, ledger, local};
use crate::link::Link;

const WAKE_PAUSE: Duration = Duration::from_secs(3);

#[derive(Debug, Clone)]
pub(super) struct Fleet<P> {
    pub(super) provisioner: P,
    /// This process's machines.
    held: Arc<Mutex<HashMap<RunId, Held>>>,
}

#[derive(Debug)]
struct Held {
    reaper: Reaper,
    /// It runs in a task of its own, so that `destroy` knows when nothing more can be made.
    ordering: Shared<BoxFuture<'static, Result<Rented>>>,
}

#[derive(Debug, PartialEq)]
enum Presence {
    /// Also when the provisioner cannot tell.
    There,
    Gone,
    /// It is not listed, but these credentials may be for another account.
    Unseen,
}

impl<P: Provisioner> Fleet<P> {
    pub(super) fn new(provisioner: P) -> Self {
        Self { provisioner, held: Arc::default() }
    }

    fn held(&self) -> MutexGuard<'_, HashMap<RunId, Held>> {
        self.held.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The reaper comes first, so that there is no moment at which a machine has none.
    pub(super) fn place(
        &self,
        order: &Order,
        last_call: SystemTime,
    ) -> Result<impl Future<Output = Result<Rented>> + use<P>> {
        order.file_with(self.provisioner.settings())?;
        order.note_credentials(&self.provisioner.secrets())?;
        let reaper = Reaper::start(&self.provisioner, order, last_call)?;
        let (provisioner, placed) = (self.provisioner.clone(), order.clone());
        let task = tokio::spawn(async move {
            placed.make_client_key().await?;
            let rented = provisioner.create(&placed).await?;
            placed.note_delivery(&rented).map(|()| rented)
        });
        let ordering = async { task.await.map_err(Error::from_join_error)? }.boxed().shared();
        self.held().insert(order.id.clone(), Held { reaper, ordering: ordering.clone() });
        Ok(ordering)
    }

    async fn look_for(&self, order: &Order) -> Result<Presence> {
        let Some(mut listed) = self.provisioner.inventory().await? else {
            return Ok(Presence::There);
        };
        listed.retain(|it| it.id == order.id);
        let secrets = self.provisioner.secrets();
        if order.has_other_credentials_than(&secrets) {
            if listed.is_empty() {
                return Ok(Presence::Unseen);
            }
            // A new token for the same account.
            order.note_credentials(&secrets)?;
        }
        Ok(if listed.iter().any(|it| it.is_machine) { Presence::There } else { Presence::Gone })
    }

    /// Connects again, to a machine that may have powered off. `None` if it is gone.
    pub(super) async fn reach(
        &self,
        order: &Order,
        rented: &Rented,
        patience: Duration,
    ) -> Result<Option<Link>> {
        let ((host, login), began) = (order.access(rented), Instant::now());
        let (wake, secrets) = (self.provisioner.wake_script(order), self.provisioner.secrets());
        loop {
            let silence = match Link::open(&host, &login).await {
                Ok(link) => return Ok(Some(link)),
                Err(_) if order.delivery().is_none() => return Ok(None),
                Err(error) => error,
            };
            match self.look_for(order).await {
                Ok(Presence::Gone) => return Ok(None),
                Ok(Presence::Unseen) => return Err(unseen(order)),
                Ok(Presence::There) | Err(_) => {}
            }
            if local::run("wake", &wake, &secrets, &order.project).await.is_ok() {
                return Link::open_within(patience, &host, &login).await.map(Some);
            }
            if began.elapsed() >= patience {
                return Err(silence);
            }
            tokio::time::sleep(WAKE_PAUSE).await;
        }
    }

    pub(super) async fn destroy(&self, id: &RunId) -> Result<()> {
        let held = self.held().remove(id);
        if let Some(held) = &held {
            let _ = held.ordering.clone().await;
        }
        let order = Order::recall(id)?;
        reaper::waive_rescue(&order);
        let deleted = self.delete(&order).await;
        reaper::stop_keeping(&order);
        let was_seen = deleted.map_err(|mut error| {
            error.message = format!("the machine {} may still exist: {error}", order.name());
            error.with_hint(format!(
                "`cofferdam gc` tries again; if it is gone for sure, delete {}",
                order.folder.display()
            ))
        })?;
        match held {
            Some(held) => held.reaper.dismiss().await,
            // It has the credentials that made the machine, which ours may not be.
            None if reaper::is_alive(&order) => return Ok(()),
            None if !was_seen => return Err(unseen(&order)),
            None => {}
        }
        order.forget()
    }

    /// False if the machine may be in another account.
    async fn delete(&self, order: &Order) -> Result<bool> {
        if order.has_other_credentials_than(&self.provisioner.secrets())
            && self.look_for(order).await? == Presence::Unseen
        {
            return Ok(false);
        }
        self.provisioner.destroy(order).await.map(|()| true)
    }

    pub(super) async fn expired(&self) -> Result<Vec<RunId>> {
        let listed = self.provisioner.inventory().await?.unwrap_or_default();
        let mut orders = ledger::orders_from(&self.provisioner.settings())?;
        // Those of other credentials are listed, or are not ours to judge.
        let secrets = self.provisioner.secrets();
        orders.retain(|order| !order.has_other_credentials_than(&secrets));
        let listed = listed.into_iter().map(|it| (it.id, it.deadline));
        let all = listed.chain(orders.into_iter().map(|order| (order.id, order.deadline)));
        let expired = all.filter(|(_, deadline)| *deadline <= SystemTime::now());
        let mut ids: Vec<RunId> = expired.map(|(id, _)| id).collect();
        ids.sort_by(|a, b| a.as_str().cmp(b.as_str()));
        ids.dedup();
        Ok(ids)
    }

    pub(super) async fn reap(&self, id: &RunId) -> Result<()> {
        let order = Order::recall(id)?;
        let is_lost = match self.look_for(&order).await? {
            Presence::Unseen => return Err(unseen(&order)),
            Presence::There if order.delivery().is_some() => {
                !reaper::rescue_now(&self.provisioner, &order).await?
            }
            Presence::There | Presence::Gone => false,
        };
        self.destroy(id).await?;
        if is_lost {
            let message = format!(
                "the expired machine {} was deleted, though not all its work could be fetched",
                order.name()
            );
            return Err(Error::new(ErrorKind::Sandbox, message).with_hint(format!(
                "in {}, `cofferdam recover {id}` brings back what was saved",
                order.project.checkout.display()
            )));
        }
        Ok(())
    }

    /// No run fails because an older machine will not go.
    pub(super) async fn reap_expired(self, project: Project) {
        let reap = async |id: RunId| {
            project.report(&format!("deleting the expired machine of run {id}"));
            if let Err(error) = self.reap(&id).await {
                // By now the project's progress may have no reader.
                tracing::warn!("run {id}: {error}");
                project.report(&format!("run {id}: {error}"));
            }
        };
        join_all(self.expired().await.unwrap_or_default().into_iter().map(reap)).await;
    }
}

fn unseen(order: &Order) -> Error {
    let message =
        format!("another token made the machine {}, and this one does not see it", order.name());
    Error::new(ErrorKind::Credentials, message).with_hint(format!(
        "use a token of the same project; if the machine is gone for sure, delete {}",
        order.folder.display()
    ))
}

//! The one wrapper around bollard: every call has a deadline, and every error names its operation.

use std::collections::HashMap;
use std::error::Error as _;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use bollard::Docker;
use bollard::errors::Error as ApiError;
use bollard::models::ContainerCreateBody;
use bollard::query_parameters::{CreateContainerOptions, RemoveContainerOptions};
use cofferdam_core::{Error, ErrorKind, Result, RunId};

use super::outage::OutageTracker;
use super::{Dialect, Endpoint};

/// On first use with `keep-id`, Podman copies the whole image while it creates the container.
const LONG_DEADLINE: Duration = Duration::from_secs(15 * 60);
const DEADLINE: Duration = Duration::from_secs(60);
const PING_TIMEOUT: Duration = Duration::from_secs(2);

pub(crate) fn container_name(id: &RunId) -> String {
    format!("cofferdam-{id}")
}

/// For each sandbox, a lock that is held while its container is being created.
type Creations = HashMap<RunId, Arc<tokio::sync::Mutex<()>>>;

#[derive(Debug, Clone)]
pub(crate) struct Client {
    pub(crate) api: Docker,
    pub(crate) dialect: &'static Dialect,
    pub(crate) endpoint: Arc<Endpoint>,
    creating: Arc<Mutex<Creations>>,
    outages: Arc<OutageTracker>,
}

/// What a call gave, if the engine answered with success or with a status that the caller expects.
pub(crate) enum Reply<T> {
    Done(T),
    Missing,
    Conflict,
}

impl Client {
    pub(crate) fn connect(dialect: &'static Dialect, endpoint: Endpoint) -> Result<Self> {
        let api = Docker::connect_with_host(&endpoint.address)
            .map_err(|cause| unreachable(dialect, &endpoint, &cause))?;
        Ok(Self {
            api,
            dialect,
            endpoint: Arc::new(endpoint),
            creating: Arc::default(),
            outages: Arc::default(),
        })
    }

    /// Tells this engine from others, in the names of locks and cached files.
    pub(crate) fn key(&self) -> String {
        format!("{} {}", self.dialect.name, self.endpoint.description)
    }

    pub(crate) async fn ping(&self) -> Result<()> {
        self.call("respond to a ping", self.api.ping()).await.map(drop)
    }

    /// Whether the engine, having responded before, is unreachable or has been so since `start`.
    pub(crate) async fn had_outage_since(&self, start: Instant) -> bool {
        if !self.outages.has_failed_since(start) {
            // The result is recorded.
            let _ = tokio::time::timeout(PING_TIMEOUT, self.ping()).await;
        }
        self.outages.has_failed_since(start) && !self.endpoint.has_server_exited()
    }

    fn creating(&self) -> MutexGuard<'_, Creations> {
        self.creating.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The engine goes on with a request whose caller has gone. So does the task that makes it
    /// here, which lets `remove` wait for the container to exist.
    pub(crate) async fn create(&self, id: &RunId, body: ContainerCreateBody) -> Result<()> {
        if self.dialect.has_free_event_stream {
            self.outages.monitor_restarts(&self.api);
        }
        let lock = self.creating().entry(id.clone()).or_default().clone();
        let (client, guard) = (self.clone(), lock.lock_owned().await);
        let options =
            CreateContainerOptions { name: Some(container_name(id)), ..Default::default() };
        let request = tokio::spawn(async move {
            let _guard = guard;
            let create = async |api: Docker| api.create_container(Some(options), body).await;
            client.call_at_length("create the container", create).await
        });
        request.await.map_err(Error::from_join_error)?.map(drop)
    }

    /// Whether this process has asked for that container, and not yet for its removal.
    pub(crate) fn has_made(&self, id: &RunId) -> bool {
        self.creating().contains_key(id)
    }

    /// Returns when the container is gone.
    pub(crate) async fn remove(&self, id: &RunId) -> Result<()> {
        // Asked to remove a container that it is still creating, Podman deletes the storage and keeps
        // the rest, which then breaks every listing.
        let creation = self.creating().remove(id);
        if let Some(lock) = creation {
            drop(lock.lock().await);
        }
        let (name, began, mut failures) = (container_name(id), Instant::now(), 0);
        while began.elapsed() < DEADLINE {
            let options = RemoveContainerOptions { force: true, v: true, ..Default::default() };
            let removal = self.api.remove_container(&name, Some(options));
            match self.try_call("remove the container", removal).await {
                Ok(Reply::Done(()) | Reply::Missing) => return Ok(()),
                // The engine is already removing it.
                Ok(Reply::Conflict) => tokio::time::sleep(Duration::from_millis(5)).await,
                // Podman fails to kill a container that is exiting by itself at that moment.
                Err(_) if failures < 4 => {
                    failures += 1;
                    tokio::time::sleep(Duration::from_millis(10 << failures)).await;
                }
                Err(error) => return Err(error),
            }
        }
        Err(Error::new(
            ErrorKind::Sandbox,
            format!("{} has not removed {name} after a minute", self.dialect.title),
        )
        .with_hint(format!("remove it yourself: {} rm --force {name}", self.dialect.name)))
    }

    pub(crate) async fn call<T>(
        &self,
        operation: &str,
        call: impl Future<Output = Result<T, ApiError>>,
    ) -> Result<T> {
        self.run_timed(operation, DEADLINE, call)
            .await
            .map_err(|cause| self.explain(operation, &cause))
    }

    /// For calls that take as long as there are files to go through.
    pub(crate) async fn call_at_length<T>(
        &self,
        operation: &str,
        call: impl AsyncFnOnce(Docker) -> Result<T, ApiError>,
    ) -> Result<T> {
        let call = call(self.api.clone().with_timeout(LONG_DEADLINE));
        self.run_timed(operation, LONG_DEADLINE, call)
            .await
            .map_err(|cause| self.explain(operation, &cause))
    }

    /// For calls about something that may be gone, or on its way out.
    pub(crate) async fn try_call<T>(
        &self,
        operation: &str,
        call: impl Future<Output = Result<T, ApiError>>,
    ) -> Result<Reply<T>> {
        match self.run_timed(operation, DEADLINE, call).await {
            Ok(value) => Ok(Reply::Done(value)),
            Err(ApiError::DockerResponseServerError { status_code: 404, .. }) => Ok(Reply::Missing),
            Err(ApiError::DockerResponseServerError { status_code: 409, .. }) => {
                Ok(Reply::Conflict)
            }
            Err(cause) => Err(self.explain(operation, &cause)),
        }
    }

    pub(crate) fn explain(&self, operation: &str, cause: &ApiError) -> Error {
        match cause {
            ApiError::DockerResponseServerError { message, .. } => Error::new(
                ErrorKind::Sandbox,
                format!("{} could not {operation}: {}", self.dialect.title, message.trim()),
            ),
            _ => unreachable(self.dialect, &self.endpoint, cause),
        }
    }

    async fn run_timed<T>(
        &self,
        operation: &str,
        timeout: Duration,
        call: impl Future<Output = Result<T, ApiError>>,
    ) -> Result<T, ApiError> {
        let started_at = Instant::now();
        let result =
            tokio::time::timeout(timeout, call).await.unwrap_or(Err(ApiError::RequestTimeoutError));
        tracing::debug!(operation, took = ?started_at.elapsed(), "engine");
        self.outages.record_result(&result);
        result
    }
}

fn unreachable(dialect: &Dialect, endpoint: &Endpoint, cause: &ApiError) -> Error {
    let innermost = std::iter::successors(cause.source(), |&cause| cause.source()).last();
    let cause = match cause {
        ApiError::SocketNotFoundError(_) => "there is no such socket".to_owned(),
        _ => innermost.unwrap_or(cause).to_string(),
    };
    Error::new(
        ErrorKind::Sandbox,
        format!("{} is not answering at {}: {cause}", dialect.title, endpoint.description),
    )
    .with_hint(dialect.start_hint)
}

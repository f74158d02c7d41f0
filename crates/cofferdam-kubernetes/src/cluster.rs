//! Calls to one namespace of a cluster, each with a deadline and an error that names it.

use std::error::Error as _;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use cofferdam_core::runner::quote;
use cofferdam_core::{Error, ErrorKind, Result};
use kube::Client;
use kube::api::{DeleteParams, GetParams, ListParams, PostParams};
use kube::client::AuthError;
use kube::core::{Request, Status};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::sync::{Mutex, RwLock};
use tokio::time::timeout;

use crate::client;
use crate::login::Login;
use crate::options::mistake;

/// The API server gives a request a minute.
const DEADLINE: Duration = Duration::from_secs(70);
/// A login command may wait for a person.
const LOGIN_DEADLINE: Duration = Duration::from_secs(3 * 60);
/// When one connection fails, those of all sandboxes do, and one new client serves them all.
const FRESHNESS: Duration = Duration::from_secs(5);

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Kind {
    Pod,
    Policy,
}

pub(crate) struct Cluster {
    pub(crate) login: Login,
    client: Mutex<Option<(Client, Instant)>>,
    has_logged_in: AtomicBool,
    /// Shared by each request that makes something, until it has been answered.
    making: Arc<RwLock<()>>,
}

/// What the API server said or, as the outer error, why it said nothing.
pub(crate) type Answer<T> = Result<Result<T, Box<Status>>>;

type Built = Result<http::Request<Vec<u8>>, kube::core::request::Error>;

#[derive(Deserialize)]
struct List<T> {
    items: Vec<T>,
}

impl Kind {
    pub(crate) fn noun(self) -> &'static str {
        match self {
            Self::Pod => "pod",
            Self::Policy => "NetworkPolicy",
        }
    }
}

impl Cluster {
    pub(crate) fn new(login: Login) -> Self {
        Self {
            login,
            client: Mutex::default(),
            has_logged_in: false.into(),
            making: Arc::default(),
        }
    }

    pub(crate) fn namespace(&self) -> &str {
        &self.login.config.default_namespace
    }

    /// The start of a `kubectl` command for this namespace.
    pub(crate) fn kubectl(&self) -> String {
        let file = self.login.file.as_ref().map(|path| path.to_string_lossy());
        let flags = [("kubeconfig", file.as_deref()), ("context", self.login.context.as_deref())];
        let flags = flags
            .iter()
            .filter_map(|(flag, value)| Some(format!(" --{flag} {}", quote((*value)?))));
        format!("kubectl{} -n {}", flags.collect::<String>(), self.namespace())
    }

    pub(crate) async fn client(&self) -> Result<Client> {
        let mut held = self.client.lock().await;
        if let Some((client, _)) = &*held {
            return Ok(client.clone());
        }
        let config = self.login.config.clone();
        let making = tokio::task::spawn_blocking(|| client::connect(config));
        let made = timeout(LOGIN_DEADLINE, making).await.map_err(|_| self.failed_login())?;
        let made =
            made.map_err(Error::from_join_error)?.map_err(|it| self.failure("log in", it))?;
        self.has_logged_in.store(true, Ordering::Relaxed);
        Ok(held.insert((made, Instant::now())).0.clone())
    }

    /// Has the next call log in and connect afresh, unless that has just been done. True if it will.
    pub(crate) async fn reconnect(&self) -> bool {
        self.client.lock().await.take_if(|(_, made)| made.elapsed() > FRESHNESS).is_some()
    }

    pub(crate) fn request(&self, kind: Kind) -> Request {
        let (group, plural) = match kind {
            Kind::Pod => ("api", "pods"),
            Kind::Policy => ("apis/networking.k8s.io", "networkpolicies"),
        };
        Request::new(format!("/{group}/v1/namespaces/{}/{plural}", self.namespace()))
    }

    /// Sends a request in the way that `send` says.
    pub(crate) async fn call<T, Sent: Future<Output = kube::Result<T>>>(
        &self,
        purpose: &str,
        request: Built,
        send: impl Fn(Client, http::Request<Vec<u8>>) -> Sent,
    ) -> Answer<T> {
        let request = request.map_err(|cause| self.unreachable(purpose, &cause.to_string()))?;
        let mut has_retried = false;
        loop {
            let (began, sent) = (Instant::now(), send(self.client().await?, request.clone()));
            let answer = timeout(DEADLINE, sent).await;
            tracing::debug!(took = ?began.elapsed(), "{purpose}");
            return match answer.map_err(|_| self.unreachable(purpose, "it did not answer"))? {
                Ok(answer) => Ok(Ok(answer)),
                // A certificate from a login command can expire during a run.
                Err(kube::Error::Api(status)) if status.code == 401 && !has_retried => {
                    has_retried = true;
                    self.reconnect().await;
                    continue;
                }
                Err(kube::Error::Api(status)) => Ok(Err(status)),
                Err(cause) => Err(self.failure(purpose, cause)),
            };
        }
    }

    async fn ask<T: DeserializeOwned>(&self, purpose: &str, request: Built) -> Answer<T> {
        self.call(purpose, request, |client, request| async move { client.request(request).await })
            .await
    }

    /// `None` if there is no such thing.
    pub(crate) async fn send<T: DeserializeOwned>(
        &self,
        purpose: &str,
        request: Built,
    ) -> Result<Option<T>> {
        match self.ask(purpose, request).await? {
            // A proxy that has lost the cluster says 404 too, but not this.
            Err(status) if status.reason == "NotFound" => Ok(None),
            answer => answer.map(Some).map_err(|status| self.refusal(purpose, &status)),
        }
    }

    pub(crate) async fn pod<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>> {
        self.send("read a pod", self.request(Kind::Pod).get(name, &GetParams::default())).await
    }

    pub(crate) async fn list<T: DeserializeOwned>(
        &self,
        kind: Kind,
        labels: &str,
    ) -> Result<Vec<T>> {
        let request = self.request(kind).list(&ListParams::default().labels(labels));
        let listed: Option<List<T>> =
            self.send(&format!("list each {}", kind.noun()), request).await?;
        Ok(listed.map(|list| list.items).unwrap_or_default())
    }

    /// It goes on when its future is dropped, so that [`delete`](Self::delete) can come after it.
    pub(crate) async fn create(self: &Arc<Self>, kind: Kind, manifest: &Value) -> Answer<Value> {
        let request =
            self.request(kind).create(&PostParams::default(), manifest.to_string().into());
        let request = request.map(|mut request| {
            // Otherwise a misspelt field of a template is dropped without a word.
            let strict = format!("{}?fieldValidation=Strict", request.uri().path());
            *request.uri_mut() = strict.parse().expect("it was a valid path");
            request
        });
        let (cluster, making) = (self.clone(), self.making.clone().read_owned().await);
        let sending = tokio::spawn(async move {
            let _making = making;
            cluster.ask(&format!("create a {}", kind.noun()), request).await
        });
        sending.await.map_err(Error::from_join_error)?
    }

    /// Asks for the deletion. False if there is no such thing.
    pub(crate) async fn delete(&self, kind: Kind, name: &str) -> Result<bool> {
        drop(self.making.write().await);
        // With no grace at all, the record of a pod would go before its processes.
        let request = self.request(kind).delete(name, &DeleteParams::default().grace_period(1));
        Ok(self.send::<Value>(&format!("delete a {}", kind.noun()), request).await?.is_some())
    }

    pub(crate) fn refusal(&self, purpose: &str, status: &Status) -> Error {
        let said = &status.message;
        let hint = match status.code {
            401 => "log in to the cluster again",
            403 if said.contains(" cannot ") => {
                return mistake(
                    format!("a permission is missing to {purpose}: {said}"),
                    "bind the Role in docs/kubernetes.md to that user; `cofferdam doctor` lists all that it lacks",
                );
            }
            403 if said.contains("must specify") => {
                "set `cpus`, or other resources in `pod_template`"
            }
            404 if status.reason == "NotFound" => "create the namespace, or set `namespace`",
            400 | 403 | 422 => "correct that under [sandbox], or in `pod_template`",
            _ => return self.unreachable(purpose, said),
        };
        mistake(format!("the cluster refused to {purpose}: {said}"), hint)
    }

    pub(crate) fn failure(&self, purpose: &str, cause: kube::Error) -> Error {
        match cause {
            kube::Error::Api(status) => self.refusal(purpose, &status),
            kube::Error::Auth(_) => self.failed_login(),
            kube::Error::Service(cause) if cause.is::<AuthError>() => self.failed_login(),
            cause => {
                let deepest = std::iter::successors(cause.source(), |&it| it.source()).last();
                self.unreachable(purpose, &deepest.unwrap_or(&cause).to_string())
            }
        }
    }

    /// With no detail, since the library's holds the login command's variables and output.
    fn failed_login(&self) -> Error {
        let mut error = mistake(
            "the kubeconfig's login failed",
            format!("`{} get pods` says why", self.kubectl()),
        );
        // One that has worked may only lack the network for now.
        if self.has_logged_in.load(Ordering::Relaxed) {
            error.kind = ErrorKind::Sandbox;
        }
        error
    }

    pub(crate) fn unreachable(&self, purpose: &str, why: &str) -> Error {
        let message = format!("could not {purpose} at {}: {why}", self.login.server());
        Error::new(ErrorKind::Sandbox, message)
            .with_hint(format!("check that `{} get pods` works", self.kubectl()))
    }
}

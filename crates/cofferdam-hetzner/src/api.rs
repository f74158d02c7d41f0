//! Requests to the Cloud API: retries, paging and actions.

use std::time::{Duration, Instant};

use cofferdam_core::{Error, ErrorKind, Result};
use reqwest::{Client, Method};
use secrecy::ExposeSecret;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::account::{Account, TOKEN_HINT};

const REQUEST_TIMEOUT: Duration = Duration::from_secs(60);
const ACTION_TIMEOUT: Duration = Duration::from_secs(10 * 60);
/// About two minutes of pauses, in which a spent rate limit regains 120 requests.
const ATTEMPTS: u32 = 9;
const ATTEMPTS_WHEN_OFFLINE: u32 = 3;
const MAX_PER_PAGE: &str = "50";

#[derive(Debug)]
pub(crate) struct Api {
    pub(crate) account: Account,
    client: Client,
}

/// Why one request failed.
#[derive(Debug, Deserialize)]
pub(crate) struct Failure {
    code: String,
    message: String,
    #[serde(default)]
    details: Value,
}

/// Codes of our own, for what the API did not say itself.
const NO_CONNECTION: &str = "no_connection";
const NO_REPLY: &str = "no_reply";

const OUT_OF_STOCK_HINT: &str = "choose another `server_type` or `location`";

pub(crate) fn is_out_of_stock(error: &Error) -> bool {
    error.hint.as_deref() == Some(OUT_OF_STOCK_HINT)
}

impl Failure {
    /// Whether the request may have taken effect all the same.
    fn is_uncertain(&self) -> bool {
        matches!(
            &*self.code,
            NO_REPLY | "timeout" | "server_error" | "service_error" | "bad_gateway"
        )
    }

    fn attempts(&self) -> u32 {
        match &*self.code {
            NO_CONNECTION => ATTEMPTS_WHEN_OFFLINE,
            "rate_limit_exceeded" | "conflict" | "locked" | "unavailable" => ATTEMPTS,
            _ if self.is_uncertain() => ATTEMPTS,
            _ => 1,
        }
    }

    fn into_error(self, purpose: &str) -> Error {
        let (kind, hint) = match &*self.code {
            "unauthorized" | "token_readonly" | "forbidden" => (ErrorKind::Credentials, TOKEN_HINT),
            "invalid_input" => (ErrorKind::Config, "correct `image`, `name` or what else it names"),
            "uniqueness_error" => (ErrorKind::Config, "choose another `name`, or leave it out"),
            "resource_limit_exceeded" => (
                ErrorKind::Sandbox,
                "delete servers that you do not need, or have the limit raised",
            ),
            "resource_unavailable" | "placement_error" => (ErrorKind::Sandbox, OUT_OF_STOCK_HINT),
            NO_CONNECTION => (ErrorKind::Sandbox, "check the network and any proxy"),
            _ => (ErrorKind::Sandbox, "try again in a few minutes"),
        };
        let fields = self.details["fields"].as_array().into_iter().flatten();
        let fields: String =
            fields.filter_map(|field| Some(format!(" [{}]", field["name"].as_str()?))).collect();
        let Self { code, message, .. } = self;
        Error::new(kind, format!("hetzner: could not {purpose}: {message:.500}{fields} ({code})"))
            .with_hint(hint)
    }
}

impl Api {
    pub(crate) fn new(account: Account) -> Result<Self> {
        // Only if the program has not chosen another.
        #[allow(
            deprecated,
            reason = "bollard brings ring, and a second provider would make it panic"
        )]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let agent = concat!("cofferdam/", env!("CARGO_PKG_VERSION"));
        let client = Client::builder().timeout(REQUEST_TIMEOUT).user_agent(agent).build();
        let client = client.map_err(|cause| unanswered(&cause).into_error("set up TLS"))?;
        Ok(Self { account, client })
    }

    pub(crate) async fn get<T: DeserializeOwned>(&self, path: &str, field: &str) -> Result<T> {
        let answer = self.insist(Method::GET, path, &[]).await;
        let answer = answer.map_err(|failure| failure.into_error(&format!("read {path}")))?;
        read(answer[field].clone(), field)
    }

    /// Every page of a list, such as `servers`.
    pub(crate) async fn list<T: DeserializeOwned>(
        &self,
        kind: &str,
        labels: &str,
    ) -> Result<Vec<T>> {
        let (mut items, mut next) = (Vec::new(), Some(1));
        while let Some(page) = next {
            let number = page.to_string();
            let mut query = vec![("page", &*number), ("per_page", MAX_PER_PAGE)];
            query.extend((!labels.is_empty()).then_some(("label_selector", labels)));
            let answer = self.insist(Method::GET, kind, &query).await;
            let answer = answer.map_err(|failure| failure.into_error(&format!("list {kind}")))?;
            items.extend(read::<Vec<T>>(answer[kind].clone(), kind)?);
            next = answer["meta"]["pagination"]["next_page"].as_u64().filter(|&next| next > page);
        }
        Ok(items)
    }

    /// Makes a `server` or an `ssh_key` exactly once, waits for its actions, and returns its id.
    /// `labels` select it, for when the reply is lost.
    pub(crate) async fn create(&self, kind: &str, body: &Value, labels: &str) -> Result<u64> {
        let (path, purpose) =
            (format!("{kind}s"), format!("create the {}", kind.replace('_', " ")));
        let mut attempt = 1;
        loop {
            let failure = match self.request(Method::POST, &path, &[], Some(body)).await {
                Ok(answer) => {
                    let later = answer["next_actions"].as_array().into_iter().flatten();
                    for action in answer.get("action").into_iter().chain(later) {
                        self.wait_for(action, &purpose).await?;
                    }
                    return read(answer[kind]["id"].clone(), "id");
                }
                Err(failure) => failure,
            };
            let may_exist =
                failure.is_uncertain() || (attempt > 1 && failure.code == "uniqueness_error");
            if may_exist && let Some(made) = self.list::<Value>(&path, labels).await?.first() {
                return read(made["id"].clone(), "id");
            }
            if attempt >= failure.attempts() {
                return Err(failure.into_error(&purpose));
            }
            pause(attempt).await;
            attempt += 1;
        }
    }

    /// Deletes something and waits until it is gone. That it was gone already is success.
    pub(crate) async fn delete(&self, path: &str) -> Result<()> {
        let purpose = format!("delete {path}");
        match self.insist(Method::DELETE, path, &[]).await {
            Ok(answer) if answer["action"].is_object() => {
                self.wait_for(&answer["action"], &purpose).await
            }
            Err(failure) if failure.code != "not_found" => Err(failure.into_error(&purpose)),
            _ => Ok(()),
        }
    }

    async fn wait_for(&self, action: &Value, purpose: &str) -> Result<()> {
        let path = format!("actions/{}", action["id"]);
        let has_ended = |action: &Value| action["status"] != "running";
        let ended = if has_ended(action) {
            action.clone()
        } else {
            self.poll(&path, "action", has_ended).await?
        };
        match ended["status"].as_str() {
            Some("success") => Ok(()),
            _ => Err(read::<Failure>(ended["error"].clone(), "error")?.into_error(purpose)),
        }
    }

    /// Reads something until it is as wanted, slowly enough to leave the rate limit to others.
    pub(crate) async fn poll<T: DeserializeOwned>(
        &self,
        path: &str,
        field: &str,
        is_wanted: impl Fn(&T) -> bool,
    ) -> Result<T> {
        let began = Instant::now();
        while began.elapsed() < ACTION_TIMEOUT {
            let found = self.get(path, field).await?;
            if is_wanted(&found) {
                return Ok(found);
            }
            let pause = began.elapsed() / 4;
            tokio::time::sleep(pause.clamp(Duration::from_millis(250), Duration::from_secs(5)))
                .await;
        }
        Err(Error::new(
            ErrorKind::Sandbox,
            format!("hetzner: gave up waiting for {path} after ten minutes"),
        )
        .with_hint("try again later, or in another `location`"))
    }

    /// For requests that can safely be repeated.
    async fn insist(
        &self,
        method: Method,
        path: &str,
        query: &[(&str, &str)],
    ) -> Result<Value, Failure> {
        let mut attempt = 1;
        loop {
            match self.request(method.clone(), path, query, None).await {
                Err(failure) if attempt < failure.attempts() => pause(attempt).await,
                answer => return answer,
            }
            attempt += 1;
        }
    }

    async fn request(
        &self,
        method: Method,
        path: &str,
        query: &[(&str, &str)],
        body: Option<&Value>,
    ) -> Result<Value, Failure> {
        tracing::debug!(%method, path, "hetzner");
        let mut request = self.client.request(method, format!("{}/{path}", self.account.endpoint));
        request = request.query(query).bearer_auth(self.account.token.expose_secret());
        if let Some(body) = body {
            request = request.json(body);
        }
        let response = request.send().await.map_err(|cause| unanswered(&cause))?;
        let status = response.status();
        let bytes = response.bytes().await.map_err(|cause| unanswered(&cause))?;
        let mut answer: Value = serde_json::from_slice(&bytes).unwrap_or_default();
        if status.is_success() {
            return Ok(answer);
        }
        // Without the API's own error, a proxy has answered.
        let said =
            answer.get_mut("error").and_then(|error| Failure::deserialize(error.take()).ok());
        Err(said.unwrap_or_else(|| {
            let code = match status.as_u16() {
                429 => "rate_limit_exceeded",
                500.. => NO_REPLY,
                _ => "unexpected_reply",
            };
            Failure {
                code: code.to_owned(),
                message: format!("HTTP {status}"),
                details: Value::Null,
            }
        }))
    }
}

fn unanswered(cause: &reqwest::Error) -> Failure {
    let code = if cause.is_connect() || cause.is_builder() { NO_CONNECTION } else { NO_REPLY };
    let causes =
        std::iter::successors(Some(cause as &dyn std::error::Error), |cause| cause.source());
    let message = causes.last().map(ToString::to_string).unwrap_or_default();
    Failure { code: code.to_owned(), message, details: Value::Null }
}

/// The rate limit comes back a request a second, so its `RateLimit-Reset`, the time when all of it
/// is back, would be far too long to wait for.
async fn pause(attempt: u32) {
    let seconds = f64::from(1 << attempt.min(6)) / 2.0;
    tokio::time::sleep(Duration::from_secs_f64(seconds * (0.75 + fastrand::f64() / 2.0))).await;
}

fn read<T: DeserializeOwned>(value: Value, what: &str) -> Result<T> {
    serde_json::from_value(value).map_err(|cause| {
        Error::new(
            ErrorKind::Sandbox,
            format!("hetzner: the API's `{what}` is not as expected: {cause}"),
        )
        .with_hint("check `endpoint` and HCLOUD_ENDPOINT, or look for a newer Cofferdam")
    })
}

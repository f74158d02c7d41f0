//! Hetzner Cloud as a provisioner.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, SystemTime};

use cofferdam_core::runner::quote;
use cofferdam_core::{Env, Error, ErrorKind, Result, RunId, async_trait, cache};
use cofferdam_ssh::{KeyPair, Listed, Order, Provisioner, Rented};
use secrecy::ExposeSecret;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::account::Choice;
use crate::api::{Api, is_out_of_stock};
use crate::catalogue::{self, Pricing, ServerType};
use crate::cloud_init;

const ID_LABEL: &str = "cofferdam.id";
/// In seconds since 1970, since a label's value may hold no colon.
const DEADLINE_LABEL: &str = "cofferdam.expires";
/// A file in the order's folder, from just before the first request that makes something.
const ORDERED: &str = "ordered";
const KINDS: [&str; 2] = ["servers", "ssh_keys"];

/// What is particular to Hetzner. Use it through [`Hetzner`](crate::Hetzner).
#[derive(Debug, Clone)]
pub struct Cloud {
    pub(crate) choice: Choice,
    pub(crate) server_type: Option<String>,
    pub(crate) location: Option<String>,
    pub(crate) image: String,
    pub(crate) repo: Option<String>,
    pub(crate) docker: bool,
    api: Arc<OnceLock<Result<Api>>>,
}

/// A server or a key.
#[derive(Deserialize)]
struct Resource {
    id: u64,
    labels: HashMap<String, String>,
}

impl Resource {
    /// Only what has both labels, well formed, is Cofferdam's.
    fn listed(&self, is_machine: bool) -> Option<Listed> {
        let deadline = Duration::from_secs(self.labels.get(DEADLINE_LABEL)?.parse().ok()?);
        let deadline = SystemTime::UNIX_EPOCH.checked_add(deadline)?;
        Some(Listed { id: self.labels.get(ID_LABEL)?.parse().ok()?, deadline, is_machine })
    }
}

impl Default for Cloud {
    fn default() -> Self {
        Self {
            choice: Choice::default(),
            server_type: None,
            location: None,
            image: "ubuntu-24.04".to_owned(),
            repo: None,
            docker: false,
            api: Arc::default(),
        }
    }
}

pub(crate) fn unix_seconds(time: SystemTime) -> u64 {
    time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_secs()
}

fn selector(id: &RunId) -> String {
    format!("{ID_LABEL}={id}")
}

async fn delete_all(api: &Api, kind: &str, id: &RunId) -> Result<()> {
    for Resource { id, .. } in api.list(kind, &selector(id)).await? {
        let path = format!("{kind}/{id}");
        // A delete action can fail, and leaves the server as it was.
        if api.delete(&path).await.is_err() {
            api.delete(&path).await?;
        }
    }
    Ok(())
}

/// Makes `server` as the first candidate that is in stock, and returns its id with that candidate.
async fn create_in_stock<'a>(
    api: &Api,
    order: &Order,
    mut server: Value,
    candidates: &[(&'a ServerType, &'a str)],
) -> Result<(u64, &'a ServerType, &'a str)> {
    let mut left = candidates.iter().peekable();
    loop {
        let &(server_type, location) = left.next().expect("the last failure is returned");
        let what = format!("{} in {location}", server_type.name);
        order.project.report(&format!("creating the server {} ({what})", order.name()));
        server["server_type"] = json!(server_type.name);
        server["location"] = json!(location);
        match api.create("server", &server, &selector(&order.id)).await {
            Err(error) if is_out_of_stock(&error) && left.peek().is_some() => {
                order.project.report(&format!("{what} is out of stock"));
                // If it was the action that failed, there may be a server that holds the name.
                delete_all(api, "servers", &order.id).await?;
            }
            made => return made.map(|id| (id, server_type, location)),
        }
    }
}

impl Cloud {
    fn api(&self) -> Result<&Api> {
        self.api.get_or_init(|| Api::new(self.choice.resolve()?)).as_ref().map_err(Clone::clone)
    }

    fn unattended(&self, order: &Order, verb: &str) -> String {
        let endpoint = quote(self.api().map_or("", |api| &api.account.endpoint));
        format!("set -- {endpoint} {} {verb}\n{}", order.id, include_str!("unattended.sh"))
    }
}

#[async_trait]
impl Provisioner for Cloud {
    fn name(&self) -> &str {
        "hetzner"
    }

    async fn check(&self) -> Result<()> {
        let refuse = |problem: &str, hint| {
            Err(Error::new(ErrorKind::Config, format!("hetzner: {problem}")).with_hint(hint))
        };
        let url = self.repo.as_deref().and_then(|url| reqwest::Url::parse(url).ok());
        let has_login = |url: reqwest::Url| {
            url.password().is_some()
                || (url.scheme().starts_with("http") && !url.username().is_empty())
        };
        if url.is_some_and(has_login) {
            return refuse(
                "`repo` holds a login, which the agent could read on the server",
                "leave `repo` out: your commits are sent there in any case",
            );
        }
        if which::which("curl").is_err() {
            return refuse(
                "curl is not installed, so nothing could delete the server if Cofferdam were killed",
                "install curl",
            );
        }
        self.api().map(drop)
    }

    async fn create(&self, order: &Order) -> Result<Rented> {
        let api = self.api()?;
        let (types, pricing, host_key) = tokio::try_join!(
            api.list::<ServerType>("server_types", ""),
            api.get::<Pricing>("pricing", "pricing"),
            KeyPair::generate(order.folder.join("host_key")),
        )?;
        let [wanted, location] = [&self.server_type, &self.location]
            .map(|name| name.as_ref().map(|name| name.trim().to_lowercase()));
        let now = humantime::format_rfc3339_seconds(SystemTime::now()).to_string();
        let candidates =
            catalogue::candidates(&types, wanted.as_deref(), location.as_deref(), &now[..10])?;
        let user_data = cloud_init::user_data(self, order, &host_key)?;

        cache::write(&order.folder.join(ORDERED), b"")?;
        let labels =
            json!({ID_LABEL: order.id, DEADLINE_LABEL: unix_seconds(order.deadline).to_string()});
        let key = json!({
            "name": format!("cofferdam-{}", order.id),
            "public_key": order.client_key().public()?,
            "labels": labels,
        });
        let server = json!({
            "name": order.name(),
            "image": self.image.trim().to_lowercase(),
            // With no key, the server would get a root password.
            "ssh_keys": [api.create("ssh_key", &key, &selector(&order.id)).await?],
            "user_data": user_data,
            "labels": labels,
        });
        let (id, server_type, location) = create_in_stock(api, order, server, &candidates).await?;
        let path = format!("servers/{id}");
        let server =
            api.poll(&path, "server", |server: &Value| server["status"] == "running").await?;
        let address = server["public_net"]["ipv4"]["ip"].as_str().unwrap_or_default();
        Ok(Rented {
            address: format!("root@{address}"),
            identity_file: None,
            host_key: Some(host_key.public()?),
            set_up: cloud_init::WAIT_SCRIPT.to_owned(),
            price: server_type.price(location, &pricing),
        })
    }

    async fn destroy(&self, order: &Order) -> Result<()> {
        // With a bad token or no network, asking would only fail again.
        if order.folder.exists() && !order.folder.join(ORDERED).exists() {
            return Ok(());
        }
        let api = self.api()?;
        let [servers, keys] = KINDS.map(|kind| delete_all(api, kind, &order.id));
        let (servers, keys) = tokio::join!(servers, keys);
        servers.and(keys)
    }

    fn destroy_script(&self, order: &Order) -> String {
        self.unattended(order, "delete")
    }

    fn wake_script(&self, order: &Order) -> String {
        self.unattended(order, "wake")
    }

    fn secrets(&self) -> Env {
        self.api().iter().map(|api| ("HCLOUD_TOKEN", api.account.token.expose_secret())).collect()
    }

    async fn inventory(&self) -> Result<Option<Vec<Listed>>> {
        let api = self.api()?;
        let [servers, keys] = KINDS.map(|kind| api.list::<Resource>(kind, ID_LABEL));
        let (servers, keys) = tokio::try_join!(servers, keys)?;
        let servers = servers.iter().filter_map(|server| server.listed(true));
        Ok(Some(servers.chain(keys.iter().filter_map(|key| key.listed(false))).collect()))
    }

    fn settings(&self) -> Value {
        let account = self.api().ok().map(|api| &api.account);
        json!({
            "kind": "hetzner",
            "endpoint": account.map(|account| &account.endpoint),
            "context": account.and_then(|account| account.context.as_ref()),
        })
    }
}

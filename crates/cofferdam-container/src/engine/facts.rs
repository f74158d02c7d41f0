use std::fs;
use std::time::Duration;

use bollard::models::SystemInfoCgroupVersionEnum;
use bytes::Bytes;
use cofferdam_core::{Result, cache};
use http_body_util::{BodyExt, Empty};
use hyper_util::rt::TokioIo;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpStream, UnixStream};

use super::{Client, Engine};

/// Asking takes Podman up to half a second, which is longer than the rest of a run.
const KEPT_FOR: Duration = Duration::from_secs(24 * 60 * 60);

/// What an engine can do.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Facts {
    /// Its version.
    pub version: String,
    /// How many processors it has.
    pub cpus: u32,
    /// Their kind, by Linux's name or Go's.
    pub processor: String,
    /// Its memory, in bytes.
    pub memory: u64,
    /// Whether it runs as an ordinary user.
    pub rootless: bool,
    /// Whether `keep-id` exists and, if so, whether it takes the ids to map to.
    pub keep_id_takes_ids: Option<bool>,
    /// Whether it moves every container's ids to another range.
    pub remaps_users: bool,
    /// Whether its machine has cgroups v2.
    pub cgroup_v2: bool,
    /// The limits that it can hold.
    pub controllers: Controllers,
}

/// The limits that an engine can hold.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Controllers {
    /// On memory.
    pub memory: bool,
    /// On swap.
    pub swap: bool,
    /// On processor time.
    pub cpu: bool,
    /// On the number of processes.
    pub pids: bool,
}

/// The questions that an [`Engine`] can put to whatever answered.
pub struct Inquiry<'a>(&'a Client);

impl Inquiry<'_> {
    /// Where it is, for messages.
    pub fn place(&self) -> &str {
        &self.0.endpoint.description
    }

    /// The names of its components, such as `Engine`, and what the Docker API says of it.
    pub async fn docker_facts(&self) -> Result<(Vec<String>, Facts)> {
        let Self(client) = self;
        let (version, info) = tokio::try_join!(
            client.call("tell its version", client.api.version()),
            client.call("describe itself", client.api.info())
        )?;
        let has_option = |name: &str| {
            info.security_options
                .iter()
                .flatten()
                .any(|option| option.split(',').next() == Some(name))
        };
        let facts = Facts {
            version: version.version.unwrap_or_default(),
            cpus: info.ncpu.unwrap_or(1).try_into().unwrap_or(1),
            processor: info.architecture.clone().unwrap_or_default(),
            memory: info.mem_total.unwrap_or(0).try_into().unwrap_or(0),
            rootless: has_option("name=rootless"),
            keep_id_takes_ids: None,
            remaps_users: has_option("name=userns"),
            cgroup_v2: info.cgroup_version == Some(SystemInfoCgroupVersionEnum::_2),
            controllers: Controllers {
                memory: info.memory_limit == Some(true),
                swap: info.swap_limit == Some(true),
                cpu: info.cpu_cfs_quota == Some(true),
                pids: info.pids_limit == Some(true),
            },
        };
        Ok((
            version.components.into_iter().flatten().map(|component| component.name).collect(),
            facts,
        ))
    }

    /// A GET outside the Docker API. Returns the value of `header`, and the body.
    pub async fn get(&self, path: &str, header: &str) -> Result<(Option<String>, Vec<u8>)> {
        let address = &self.0.endpoint.address;
        let exchange = async {
            match address.strip_prefix("unix://") {
                Some(socket) => get(UnixStream::connect(socket).await?, path, header).await,
                None => {
                    let stream = TcpStream::connect(address.trim_start_matches("tcp://")).await?;
                    get(stream, path, header).await
                }
            }
        };
        self.0.call("describe itself", exchange).await
    }
}

async fn get(
    stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
    path: &str,
    header: &str,
) -> Result<(Option<String>, Vec<u8>), bollard::errors::Error> {
    let (mut sender, connection) =
        hyper::client::conn::http1::handshake(TokioIo::new(stream)).await?;
    tokio::spawn(connection);
    let response = sender
        .send_request(
            hyper::Request::get(path).header("host", "engine").body(Empty::<Bytes>::new())?,
        )
        .await?;
    let value = response
        .headers()
        .get(header)
        .map(|value| String::from_utf8_lossy(value.as_bytes()).into_owned());
    Ok((value, response.into_body().collect().await?.to_bytes().into()))
}

impl Client {
    /// What the engine said when it was last asked, if it has not been restarted since.
    pub(crate) fn remembered_facts(&self) -> Option<Facts> {
        let path = self.facts_file().ok()?;
        let age = path.metadata().and_then(|file| file.modified()).ok()?.elapsed().ok()?;
        let (incarnation, facts): (String, Facts) =
            serde_json::from_slice(&fs::read(path).ok()?).ok()?;
        (age < KEPT_FOR && incarnation == self.endpoint.incarnation).then_some(facts)
    }

    pub(crate) async fn fresh_facts(&self, engine: &impl Engine) -> Result<Facts> {
        let facts = engine.examine(&Inquiry(self)).await?;
        let json = serde_json::to_vec(&(&self.endpoint.incarnation, &facts))
            .expect("facts are plain data");
        // Without a cache, runs are only slower.
        let _ = self.facts_file().and_then(|path| {
            // A file that has not changed would not be written, and would keep its age.
            let _ = fs::remove_file(&path);
            cache::write(&path, &json)
        });
        Ok(facts)
    }

    fn facts_file(&self) -> Result<std::path::PathBuf> {
        Ok(cache::folder("engines")?.join(cache::digest(self.key())))
    }
}

//! A stand-in for the Hetzner Cloud API. Its servers are containers in the lab, which the real
//! cloud-init sets up. Outside the lab the API answers, but no server can be made.

mod actions;
mod catalog;
mod error;
mod http;
mod labels;
mod listing;
mod machines;
mod order;
mod project;
mod rate_limit;
mod routes;
mod servers;
mod ssh_keys;

use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::thread::JoinHandle;
use std::time::Duration;

use serde_json::Value;
use tokio::sync::oneshot;

use crate::machines::Machines;
use crate::project::Project;

/// The token that may do anything.
pub const TOKEN: &str = "StandInReadWriteToken0000000000000000000000000000000000000000000";
/// The token that may only read.
pub const READ_ONLY_TOKEN: &str =
    "StandInReadOnlyToken00000000000000000000000000000000000000000000";
/// Another token that may do anything.
pub const SECOND_TOKEN: &str = "StandInSecondToken0000000000000000000000000000000000000000000000";
/// It reads another project, which is empty.
pub const OTHER_PROJECTS_TOKEN: &str =
    "StandInOtherProjectsToken000000000000000000000000000000000000000";

/// A request that has arrived.
#[derive(Debug, Clone, PartialEq)]
pub struct Request {
    /// Such as `POST`.
    pub method: String,
    /// The path after `/v1`, with the query.
    pub target: String,
    /// Null if there was none, or it was not JSON.
    pub body: Value,
    /// The reply's status, even if the reply was lost. It is 0 while the request is delayed.
    pub status: u16,
}

/// What can go wrong with a request.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Fault {
    /// Nothing is done, and the reply is the API's error of this code.
    Refuse(&'static str),
    /// It is done, but the connection closes with no reply.
    LoseReply,
    /// It is done after this long, even if the client has gone.
    Delay(Duration),
    /// It is accepted, but its action ends in an error. The server stays until it is deleted.
    FailAction,
    /// The new server runs, but nothing answers at its address.
    NoSsh,
}

/// One project's API. Dropping it removes its containers.
pub struct Cloud {
    address: SocketAddr,
    project: Project,
    running: Option<(oneshot::Sender<()>, JoinHandle<()>)>,
}

impl Cloud {
    /// Listens on a free port of 127.0.0.1, in a thread of its own.
    pub fn start() -> Self {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
        listener.set_nonblocking(true).unwrap();
        let address = listener.local_addr().unwrap();
        let project = Project::new(Machines::prepare());
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        runtime.spawn(http::serve(listener, project.clone()));
        let (stop, stopped) = oneshot::channel();
        let thread = std::thread::spawn(move || runtime.block_on(stopped).unwrap_or_default());
        Self { address, project, running: Some((stop, thread)) }
    }

    /// The URL that the API's paths follow.
    pub fn endpoint(&self) -> String {
        format!("http://{}/v1", self.address)
    }

    /// The servers, as the API lists them.
    pub fn servers(&self) -> Vec<Value> {
        servers::all(&self.project)
    }

    /// The SSH keys, as the API lists them.
    pub fn ssh_keys(&self) -> Vec<Value> {
        ssh_keys::all(&self.project)
    }

    /// Every request so far, oldest first.
    pub fn requests(&self) -> Vec<Request> {
        self.project.records().requests.clone()
    }

    /// The name of a server's container, for `docker exec`.
    pub fn container(&self, server_id: u64) -> String {
        self.project.machines.container(server_id)
    }

    /// Adds a running server with no machine behind it, and returns its ID.
    pub fn add_server(&self, name: &str, labels: &[(&str, &str)]) -> u64 {
        servers::add_record(&self.project, name, labels.iter().copied().collect()).unwrap()
    }

    /// Adds an SSH key that nobody holds, and returns its ID.
    pub fn add_ssh_key(&self, name: &str, labels: &[(&str, &str)]) -> u64 {
        ssh_keys::add_random(&self.project, name, labels.iter().copied().collect()).unwrap()
    }

    /// Applies `fault` once, to the next request whose `METHOD /path` starts with `route`. Faults
    /// that match the same request take turns, oldest first.
    pub fn inject(&self, route: &str, fault: Fault) {
        if let Fault::Refuse(code) = fault {
            assert!(error::meaning(code).is_some(), "the API has no error `{code}`");
        }
        self.project.records().faults.push((route.to_owned(), fault));
    }
}

impl Drop for Cloud {
    fn drop(&mut self) {
        // The API stops first, so that no container appears after the others have gone.
        if let Some((stop, thread)) = self.running.take() {
            drop(stop);
            let _ = thread.join();
        }
        self.project.machines.remove_all();
    }
}

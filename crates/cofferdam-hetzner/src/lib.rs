//! Cofferdam sandboxes on Hetzner Cloud servers that have a time to live.
//!
//! This crate talks to the Cloud API and writes the server's cloud-init. The connection and the
//! time to live are `cofferdam-ssh`'s. It has been tested against a stand-in for the API, and not
//! against the live service.
//!
//! ```
//! use cofferdam_core::{ErrorKind, Provider};
//! use cofferdam_hetzner::Hetzner;
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> cofferdam_core::Result<()> {
//! let sandbox = Hetzner::new().ttl("2h".parse()?).location("hel1").docker(true);
//! // A mistake is refused before anything is rented.
//! let refusal = sandbox.name("not a host name").capabilities().await.unwrap_err();
//! assert_eq!(refusal.kind, ErrorKind::Config);
//! # Ok(())
//! # }
//! ```

mod account;
mod api;
mod catalogue;
mod cloud;
mod cloud_init;

use std::time::Duration;

use cofferdam_core::Delegate;
pub use cofferdam_ssh::Ttl;
use cofferdam_ssh::Vm;

pub use crate::cloud::Cloud;

/// A sandbox that is a new Hetzner server, on which the agent is root.
///
/// The token comes from `HCLOUD_TOKEN` or the hcloud CLI's active context, and stays on the host.
#[derive(Debug)]
pub struct Hetzner(Vm<Cloud>);

impl Default for Hetzner {
    fn default() -> Self {
        Self(Vm::new(Cloud::default()).worktree_path("/root/workspace"))
    }
}

impl Delegate for Hetzner {
    type To = Vm<Cloud>;

    fn provider(&self) -> &Vm<Cloud> {
        &self.0
    }
}

impl Hetzner {
    /// The cheapest suitable server, for an hour at most.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets how long the server may live.
    #[must_use]
    pub fn ttl(self, ttl: Ttl) -> Self {
        Self(self.0.ttl(ttl))
    }

    /// Sets the server's name, in place of `cofferdam-<id>`.
    #[must_use]
    pub fn name(self, name: impl Into<String>) -> Self {
        Self(self.0.name(name))
    }

    /// Sets where the workspace is. The default is `/root/workspace`.
    #[must_use]
    pub fn worktree_path(self, path: impl Into<String>) -> Self {
        Self(self.0.worktree_path(path))
    }

    /// Sets how long SSH may take to answer, at first and after a link is lost.
    #[must_use]
    pub fn reconnect_timeout(self, limit: Duration) -> Self {
        Self(self.0.reconnect_timeout(limit))
    }

    /// Sets a variable for every hook, agent and command.
    #[must_use]
    pub fn env(self, name: impl Into<String>, value: impl Into<String>) -> Self {
        Self(self.0.env(name, value))
    }

    /// Sets the server's type. The default is the location's cheapest x86 one with 4 GB of memory,
    /// or the next cheapest if that is out of stock.
    #[must_use]
    pub fn server_type(self, name: impl Into<String>) -> Self {
        self.with(|cloud| cloud.server_type = Some(name.into()))
    }

    /// Sets the location. The default is the first of `fsn1`, `nbg1` and `hel1` that has stock.
    #[must_use]
    pub fn location(self, name: impl Into<String>) -> Self {
        self.with(|cloud| cloud.location = Some(name.into()))
    }

    /// Sets the Debian or Ubuntu image, by name or id. The default is `ubuntu-24.04`.
    #[must_use]
    pub fn image(self, name: impl Into<String>) -> Self {
        self.with(|cloud| cloud.image = name.into())
    }

    /// Has the server clone this public repository to `/root/repo` while it starts.
    #[must_use]
    pub fn repo(self, url: impl Into<String>) -> Self {
        self.with(|cloud| cloud.repo = Some(url.into()))
    }

    /// With `true`, the server gets Docker.
    #[must_use]
    pub fn docker(self, wanted: bool) -> Self {
        self.with(|cloud| cloud.docker = wanted)
    }

    /// Uses this API token, in place of the environment's.
    #[must_use]
    pub fn token(self, token: impl Into<String>) -> Self {
        self.with(|cloud| cloud.choice.token = Some(token.into().into()))
    }

    /// Uses this context of the hcloud CLI's, in place of the active one.
    #[must_use]
    pub fn context(self, name: impl Into<String>) -> Self {
        self.with(|cloud| cloud.choice.context = Some(name.into()))
    }

    /// Sets the API's address, in place of `HCLOUD_ENDPOINT` or Hetzner's own.
    #[must_use]
    pub fn endpoint(self, url: impl Into<String>) -> Self {
        self.with(|cloud| cloud.choice.endpoint = Some(url.into()))
    }

    fn with(mut self, change: impl FnOnce(&mut Cloud)) -> Self {
        change(self.0.provisioner_mut());
        self
    }
}

//! The sandbox `hetzner`.

use cofferdam::{Provider, Result};
use cofferdam_hetzner::{Hetzner, Ttl};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::config::{Parsed, each};
use crate::{Context, SandboxSettings, Span};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct HetznerSettings {
    image: Option<String>,
    docker: Option<bool>,
    context: Option<String>,
    endpoint: Option<String>,
    server_type: Option<String>,
    location: Option<String>,
    repo: Option<String>,
    ttl: Option<Parsed<Ttl>>,
    name: Option<String>,
    worktree_path: Option<String>,
    reconnect_timeout: Option<Span>,
}

impl SandboxSettings for HetznerSettings {
    const KIND: &str = "hetzner";
    const ABOUT: &str = "A new Hetzner Cloud server";

    fn build(self, context: &Context) -> Result<impl Provider> {
        let mut it = each(Hetzner::new(), self.ttl.map(|ttl| ttl.0), Hetzner::ttl);
        it = each(it, self.name, Hetzner::name);
        it = each(it, self.worktree_path, Hetzner::worktree_path);
        it = each(it, self.reconnect_timeout.map(Into::into), Hetzner::reconnect_timeout);
        it = each(it, context.env().iter(), |it, (name, value)| it.env(name, value));
        it = each(it, self.server_type, Hetzner::server_type);
        it = each(it, self.location, Hetzner::location);
        it = each(it, self.image, Hetzner::image);
        it = each(it, self.repo, Hetzner::repo);
        it = each(it, self.docker, Hetzner::docker);
        it = each(it, self.context, Hetzner::context);
        Ok(each(it, self.endpoint, Hetzner::endpoint))
    }
}

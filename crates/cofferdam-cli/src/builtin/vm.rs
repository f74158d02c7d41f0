//! The sandboxes `vm` and `gibil`.

use std::path::PathBuf;

use cofferdam::{Error, ErrorKind, Provider, Result};
use cofferdam_ssh::{Commands, Ttl, Vm};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::config::{Parsed, each};
use crate::{Context, SandboxSettings, Span};

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(super) struct VmSettings {
    create: String,
    destroy: String,
    ready: Option<String>,
    user: Option<String>,
    identity_file: Option<PathBuf>,
    server_type: Option<String>,
    location: Option<String>,
    repo: Option<String>,
    ttl: Option<Parsed<Ttl>>,
    name: Option<String>,
    worktree_path: Option<String>,
    reconnect_timeout: Option<Span>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct GibilSettings {
    ttl: Option<Parsed<Ttl>>,
    name: Option<String>,
    server_type: Option<String>,
    location: Option<String>,
    repo: Option<String>,
    identity_file: Option<PathBuf>,
    worktree_path: Option<String>,
    reconnect_timeout: Option<Span>,
}

/// Applies the settings that the two structs have in common.
macro_rules! rented {
    ($commands:expr, $settings:ident, $context:ident) => {{
        let key = $settings.identity_file.map(|path| $context.path(path));
        let mut commands = each($commands, key, Commands::identity_file);
        commands = each(commands, $settings.server_type, Commands::server_type);
        commands = each(commands, $settings.location, Commands::location);
        let mut it = Vm::new(each(commands, $settings.repo, Commands::repo));
        it = each(it, $settings.ttl.map(|ttl| ttl.0), Vm::ttl);
        it = each(it, $settings.name, Vm::name);
        it = each(it, $settings.worktree_path, Vm::worktree_path);
        it = each(it, $settings.reconnect_timeout.map(Into::into), Vm::reconnect_timeout);
        each(it, $context.env().iter(), |it, (name, value)| it.env(name, value))
    }};
}

impl SandboxSettings for VmSettings {
    const KIND: &str = "vm";
    const ABOUT: &str = "A machine that the `create` and `destroy` commands manage";
    const IMPLIED_BY: &[&str] = &["create"];

    fn starter() -> Result<String> {
        Err(Error::new(ErrorKind::Config, "a `vm` sandbox needs commands of your own")
            .with_hint("choose another for now, then set `create` and `destroy` in the file"))
    }

    fn build(self, context: &Context) -> Result<impl Provider> {
        let commands = each(Commands::new(self.create, self.destroy), self.user, Commands::user);
        Ok(rented!(each(commands, self.ready, Commands::ready), self, context))
    }
}

impl SandboxSettings for GibilSettings {
    const KIND: &str = "gibil";
    const ABOUT: &str = "A machine from the gibil command";

    fn build(mut self, context: &Context) -> Result<impl Provider> {
        self.worktree_path.get_or_insert_with(|| "/root/workspace".into());
        Ok(rented!(Commands::gibil(), self, context))
    }
}

//! The sandbox `ssh`.

use std::path::PathBuf;

use cofferdam::{Provider, Result};
use cofferdam_ssh::{Host, Ssh};
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer};

use crate::config::each;
use crate::config::values::TextOr;
use crate::{Context, List, SandboxSettings, Span};

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(super) struct SshSettings {
    hosts: List<HostEntry>,
    known_hosts: Option<PathBuf>,
    identity_file: Option<PathBuf>,
    worktree_path: Option<String>,
    reconnect_timeout: Option<Span>,
}

impl SandboxSettings for SshSettings {
    const KIND: &str = "ssh";
    const ABOUT: &str = "A folder on one of the configured hosts";
    const IMPLIED_BY: &[&str] = &["hosts"];

    fn build(self, context: &Context) -> Result<impl Provider> {
        let mut ssh = each(Ssh::new(), self.hosts.0, |ssh, entry| ssh.host(entry.0));
        ssh = each(ssh, self.identity_file.map(|path| context.path(path)), Ssh::identity_file);
        ssh = each(ssh, self.known_hosts.map(|path| context.path(path)), Ssh::known_hosts);
        ssh = each(ssh, self.worktree_path, Ssh::worktree_path);
        ssh = each(ssh, self.reconnect_timeout.map(Into::into), Ssh::reconnect_timeout);
        Ok(each(ssh, context.env().iter(), |ssh, (name, value)| ssh.env(name, value)))
    }
}

/// An address, or a table with the address and its limit.
#[derive(JsonSchema)]
struct HostEntry(#[schemars(with = "TextOr<Table>")] Host);

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Table {
    address: String,
    max_concurrent: Option<usize>,
}

impl<'de> Deserialize<'de> for HostEntry {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Self(match TextOr::<Table>::deserialize(deserializer)? {
            TextOr::Text(address) => address.into(),
            TextOr::Table(Table { address, max_concurrent }) => {
                each(address.into(), max_concurrent, Host::max_concurrent)
            }
        }))
    }
}

//! `[hooks.host]` and `[hooks.sandbox]`.

use cofferdam::Hook;
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer};

use super::each;
use super::values::{List, Span, TextOr};

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Hooks {
    pub(crate) host: HostHooks,
    pub(crate) sandbox: SandboxHooks,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct HostHooks {
    pub(crate) on_worktree_ready: List<Entry>,
    pub(crate) on_sandbox_ready: List<Entry>,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct SandboxHooks {
    pub(crate) on_sandbox_ready: List<Entry>,
}

/// A command, or a table with the command and its options.
#[derive(Debug, JsonSchema)]
pub(crate) struct Entry(#[schemars(with = "TextOr<Table>")] Hook);

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Table {
    command: String,
    timeout: Option<Span>,
    #[serde(default)]
    root: bool,
    cache: Option<bool>,
}

impl From<&Entry> for Hook {
    fn from(entry: &Entry) -> Self {
        entry.0.clone()
    }
}

impl<'de> Deserialize<'de> for Entry {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Self(match TextOr::<Table>::deserialize(deserializer)? {
            TextOr::Text(command) => Hook::new(command),
            TextOr::Table(Table { command, timeout, root, cache }) => {
                let hook = each(Hook::new(command), timeout.map(Into::into), Hook::timeout);
                let hook = each(hook, cache, Hook::cache);
                hook.root(root)
            }
        }))
    }
}

//! The sandboxes `native` and `none`.

use cofferdam::{Mount, Provider, Result};
use cofferdam_native::{Native, NoSandbox};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::config::each;
use crate::{Context, SandboxSettings};

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(super) struct NativeSettings {
    mounts: Vec<Mount>,
}

impl SandboxSettings for NativeSettings {
    const KIND: &str = "native";
    const ABOUT: &str = "Bubblewrap, with this machine's own toolchains";
    const IS_INSTALLED: Option<fn() -> bool> = Some(Native::is_installed);

    fn starter() -> Result<String> {
        Ok(include_str!("egress_starter.toml").into())
    }

    fn build(self, context: &Context) -> Result<impl Provider> {
        let native = each(Native::new(), self.mounts, Native::mount);
        Ok(each(native, context.env().iter(), |it, (name, value)| it.env(name, value)))
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct NoSandboxSettings {}

impl SandboxSettings for NoSandboxSettings {
    const KIND: &str = "none";
    const ABOUT: &str = "No sandbox: the agent can reach all that you can";

    fn build(self, context: &Context) -> Result<impl Provider> {
        Ok(each(NoSandbox::new(), context.env().iter(), |it, (name, value)| it.env(name, value)))
    }
}

//! The sandbox `exec`.

use cofferdam::{Error, ErrorKind, Provider, Result};
use cofferdam_exec::Exec;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::config::each;
use crate::{Context, SandboxSettings};

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(super) struct ExecSettings {
    create: String,
    exec: String,
    destroy: String,
    terminal: Option<String>,
    root: bool,
    offline: bool,
}

impl SandboxSettings for ExecSettings {
    const KIND: &str = "exec";
    const ABOUT: &str =
        "A machine of any tool, through the `create`, `exec` and `destroy` commands";
    const IMPLIED_BY: &[&str] = &["exec"];
    const UNSHARED: &[&str] = &["create", "destroy"];

    fn starter() -> Result<String> {
        Err(Error::new(ErrorKind::Config, "an `exec` sandbox needs commands of your own")
            .with_hint(
                "choose another for now, then set `create`, `exec` and `destroy` in the file",
            ))
    }

    fn build(self, context: &Context) -> Result<impl Provider> {
        let mut it = Exec::new(self.create, self.exec, self.destroy).root(self.root);
        it = each(it.offline(self.offline), self.terminal, Exec::terminal);
        Ok(each(it, context.env().iter(), |it, (name, value)| it.env(name, value)))
    }
}

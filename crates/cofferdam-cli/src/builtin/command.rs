//! The agent `command`.

use cofferdam::{Agent, CommandAgent, Result};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::config::{Scalar, each};
use crate::{AgentSettings, Context, List};

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(super) struct CommandSettings {
    command: Option<Vec<String>>,
    args: List<Scalar>,
    /// No key is looked for either way.
    own_login: bool,
}

impl AgentSettings for CommandSettings {
    const KIND: &str = "command";
    const ABOUT: &str = "The program that the `command` setting names";
    const IMPLIED_BY: &[&str] = &["command"];

    fn build(self, context: &Context) -> Result<impl Agent> {
        let args = self.args.0.iter().map(|arg| &arg.0).filter(|_| self.command.is_some());
        let agent = CommandAgent::new(self.command.iter().flatten().chain(args));
        Ok(each(agent, context.env().iter(), |agent, (name, value)| agent.env(name, value)))
    }
}

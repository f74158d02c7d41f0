//! Kinds that start nothing, and show what they were given.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Once;
use std::time::Duration;

use cofferdam::{Agent, CommandAgent, Error, ErrorKind, Provider, Result, RunId};
use cofferdam_core::{Capabilities, Machine, SandboxSpec, async_trait};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{AgentSettings, Cli, Context, List, SandboxSettings, Span};

/// The built-in kinds and these, for every test of this process.
pub(super) fn install() {
    static INSTALLED: Once = Once::new();
    INSTALLED.call_once(|| {
        let cli = Cli::new().sandbox::<Pod>().sandbox::<Script>();
        cli.agent::<Mender>().agent::<Cursor>().0.install();
    });
}

struct Described(Value);

#[async_trait]
impl Provider for Described {
    fn name(&self) -> &str {
        self.0["kind"].as_str().unwrap()
    }

    fn settings(&self) -> Value {
        self.0.clone()
    }

    async fn capabilities(&self) -> Result<Capabilities> {
        Ok(Capabilities::default())
    }

    async fn create(&self, _: &SandboxSpec) -> Result<Box<dyn Machine>> {
        Err(Error::new(ErrorKind::Sandbox, "it is only a description"))
    }

    async fn destroy(&self, _: &RunId) -> Result<()> {
        Ok(())
    }
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct Pod {
    /// A number, to a container.
    cpus: Option<String>,
    image: Option<String>,
    key: Option<PathBuf>,
    wait: Option<Span>,
    zones: List<String>,
    #[serde(rename = "grade")]
    _grade: Option<char>,
}

impl SandboxSettings for Pod {
    const KIND: &str = "pod";
    const ABOUT: &str = "Shares names with a container";

    fn build(self, context: &Context) -> Result<impl Provider> {
        Ok(Described(json!({
            "kind": Self::KIND,
            "cpus": self.cpus,
            "image": self.image,
            "key": self.key.map(|key| context.path(key)),
            "wait": self.wait.map(|wait| format!("{:?}", Duration::from(wait))),
            "zones": self.zones.0,
        })))
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Script {
    enter: String,
    /// Text, to a `vm`.
    create: Option<Vec<String>>,
}

impl SandboxSettings for Script {
    const KIND: &str = "script";
    const ABOUT: &str = "Shares a name with a vm, and leaves `env` out";
    const IMPLIED_BY: &[&str] = &["enter"];

    fn build(self, _: &Context) -> Result<impl Provider> {
        Ok(Described(json!({"kind": Self::KIND, "enter": self.enter, "create": self.create})))
    }
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Effort {
    Low,
    High,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Mender {
    model: String,
    effort: Option<Effort>,
    rounds: Option<u32>,
}

impl AgentSettings for Mender {
    const KIND: &str = "mender";
    const ABOUT: &str = "Needs a model";

    fn build(self, _: &Context) -> Result<impl Agent> {
        let Self { model, effort, rounds } = self;
        Ok(CommandAgent::new(["true"]).env("GIVEN", format!("{model} {effort:?} {rounds:?}")))
    }
}

#[derive(Deserialize, JsonSchema)]
struct Cursor {}

impl AgentSettings for Cursor {
    const KIND: &str = "cursor";
    const ABOUT: &str = "Has a built-in kind's name";

    fn build(self, _: &Context) -> Result<impl Agent> {
        Ok(CommandAgent::new(["true"]).env("GIVEN", "replaced"))
    }
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct Flattened {
    #[serde(flatten)]
    _rest: BTreeMap<String, String>,
}

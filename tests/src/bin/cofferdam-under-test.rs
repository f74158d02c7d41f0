//! The `cofferdam` command again: Cargo builds a test only the programs of its own package.
//!
//! It has a sandbox and two agents more, registered as a third party's would be.

use std::path::PathBuf;

use cofferdam::{
    Agent, ClaudeCode, Command, CommandAgent, Env, Launch, ModelApi, Provider, Result, RunId,
    StreamParser,
};
use cofferdam_cli::{AgentSettings, Cli, Context, SandboxSettings};
use cofferdam_core::{Capabilities, IoContext, Machine, SandboxSpec, async_trait};
use cofferdam_native::NoSandbox;
use schemars::JsonSchema;
use serde::Deserialize;

fn main() -> std::process::ExitCode {
    Cli::new()
        .sandbox::<TalliedSettings>()
        .agent::<ScriptedSettings>()
        .agent::<HouseClaude>()
        .main()
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct TalliedSettings {
    tally: PathBuf,
}

impl SandboxSettings for TalliedSettings {
    const KIND: &str = "tallied";
    const ABOUT: &str = "No sandbox, but a file for each that exists";

    fn starter() -> Result<String> {
        Ok(r#"tally = "../tally""#.into())
    }

    fn build(self, context: &Context) -> Result<impl Provider> {
        let (tally, env) = (context.path(self.tally), context.env().clone());
        Ok(Tallied { tally, env, host: NoSandbox::new() })
    }
}

struct Tallied {
    tally: PathBuf,
    env: Env,
    host: NoSandbox,
}

#[async_trait]
impl Provider for Tallied {
    fn name(&self) -> &str {
        TalliedSettings::KIND
    }

    fn settings(&self) -> serde_json::Value {
        serde_json::json!({"kind": self.name(), "tally": self.tally})
    }

    fn environment(&self) -> Env {
        self.env.clone()
    }

    async fn capabilities(&self) -> Result<Capabilities> {
        self.host.capabilities().await
    }

    async fn create(&self, spec: &SandboxSpec) -> Result<Box<dyn Machine>> {
        let mark = self.tally.join(spec.id.as_str());
        std::fs::create_dir_all(&mark).doing("create", &mark)?;
        self.host.create(spec).await
    }

    async fn destroy(&self, id: &RunId) -> Result<()> {
        let _ = std::fs::remove_dir(self.tally.join(id.as_str()));
        self.host.destroy(id).await
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct ScriptedSettings {
    model: Option<String>,
}

impl AgentSettings for ScriptedSettings {
    const KIND: &str = "scripted";
    const ABOUT: &str = "Runs its prompt in a shell, with a key of its own service";

    fn build(self, _: &Context) -> Result<impl Agent> {
        Ok(Scripted { model: self.model.unwrap_or_default() })
    }
}

struct Scripted {
    model: String,
}

impl Agent for Scripted {
    fn name(&self) -> &str {
        ScriptedSettings::KIND
    }

    fn command(&self, launch: &mut Launch) -> Result<Command> {
        let key = launch.find(&["SCRIPTED_KEY"]);
        if key.is_empty() {
            return Err(cofferdam::Error::new(cofferdam::ErrorKind::Config, "it has no key"));
        }
        Ok(Command::new(["sh", "-s", &self.model]).envs(&key))
    }

    fn model_api(&self) -> Option<ModelApi> {
        let (keys, base_urls) = (&["SCRIPTED_KEY"], &["SCRIPTED_URL"]);
        Some(ModelApi {
            keys,
            base_urls,
            default_url: Some("https://model.test"),
            routes: &["ask"],
        })
    }

    fn parser(&self) -> Box<dyn StreamParser> {
        CommandAgent::new(["sh"]).parser()
    }
}

/// An adapter that calls itself by another kind's name.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct HouseClaude {
    folder: String,
}

impl AgentSettings for HouseClaude {
    const KIND: &str = "house-claude";
    const ABOUT: &str = "The Claude Code that is in a folder";

    fn build(self, _: &Context) -> Result<impl Agent> {
        let path = format!("{}:/usr/bin:/bin", self.folder);
        Ok(ClaudeCode::default().env("PATH", path).env("ANTHROPIC_API_KEY", "dummy-key"))
    }
}

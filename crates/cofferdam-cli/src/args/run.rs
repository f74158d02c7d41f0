//! The arguments that describe a run.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use clap::Args;
use cofferdam::{Agent, Budget, Egress, Error, ErrorKind, Prompt, Provider, Repo};
use serde::{Deserialize, Serialize};

use super::Breadth;
use crate::config::{Config, StrategyKind, parse_duration};
use crate::registry::{AgentKind, SandboxKind};

// Which agent runs, and where.
#[derive(Debug, Default, Args, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Choice {
    /// Take settings from this file [default: .cofferdam/config.toml]
    #[arg(long, value_name = "FILE")]
    pub(crate) config: Option<PathBuf>,

    /// The agent to run [default: claude-code or, with no settings, the first that has a key]
    #[arg(long, value_name = "KIND", ignore_case = true)]
    pub(crate) agent: Option<AgentKind>,

    #[command(flatten)]
    #[serde(flatten)]
    pub(crate) tuning: Tuning,

    /// Where the agent runs [default: the first that works of native, docker and podman]
    #[arg(long, value_name = "KIND", ignore_case = true)]
    pub(crate) sandbox: Option<SandboxKind>,

    /// The container image to run [default: one made for this repository]
    #[arg(long, value_name = "NAME")]
    pub(crate) image: Option<String>,

    /// What the sandbox may reach: public, deny-all or allow-all [default: public, where that can be enforced]
    #[arg(long, value_name = "POLICY")]
    pub(crate) egress: Option<Egress>,

    /// Let the model key in this variable into the sandbox as it is
    #[arg(long = "expose-key", value_name = "NAME")]
    pub(crate) expose_keys: Vec<String>,
}

// How the agent is set.
#[derive(Debug, Clone, Default, Args, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Tuning {
    /// The agent's model [default: the agent's own]
    #[arg(long, value_name = "NAME")]
    pub(crate) model: Option<String>,

    /// How hard the model thinks, by the agent's own name for it, such as high
    #[arg(long, value_name = "LEVEL")]
    pub(crate) effort: Option<String>,

    /// What the agent may do unasked, by its own name for that [default: everything]
    #[arg(long, value_name = "MODE")]
    pub(crate) permission_mode: Option<String>,
}

impl Choice {
    /// These flags, with earlier ones where they are silent and still apply.
    pub(crate) fn over(self, earlier: Self) -> Self {
        let before = if self.agent.is_none() { earlier.tuning } else { Tuning::default() };
        Self {
            config: self.config.or(earlier.config),
            tuning: Tuning {
                model: self.tuning.model.or(before.model),
                effort: self.tuning.effort.or(before.effort),
                permission_mode: self.tuning.permission_mode.or(before.permission_mode),
            },
            agent: self.agent.or(earlier.agent),
            image: self.image.or(earlier.image.filter(|_| self.sandbox.is_none())),
            sandbox: self.sandbox.or(earlier.sandbox),
            egress: self.egress.or(earlier.egress),
            expose_keys: if self.expose_keys.is_empty() {
                earlier.expose_keys
            } else {
                self.expose_keys
            },
        }
    }

    /// The policy, and the keys that may enter the sandbox.
    pub(crate) fn network(&self, config: &Config) -> (Option<Egress>, Vec<String>) {
        let keys = config.sandbox.expose_keys.0.iter().chain(&self.expose_keys);
        (
            self.egress.clone().or(config.sandbox.egress.clone()),
            keys.map(|name| name.trim().to_owned()).collect(),
        )
    }

    pub(crate) async fn build(
        &self,
        config: &Config,
    ) -> cofferdam::Result<(Arc<dyn Agent>, Arc<dyn Provider>)> {
        let agent = config.agent.build(self.agent, &self.tuning)?;
        Ok((agent, config.sandbox.select(self.sandbox, self.image.as_deref()).await?.1))
    }
}

// What the agent is to do.
#[derive(Debug, Args)]
pub(crate) struct Task {
    /// The task, taken literally
    prompt: Option<String>,

    /// Read the task from a file, in which {{KEY}} and !`command` are expanded
    #[arg(long, value_name = "FILE", conflicts_with = "prompt")]
    prompt_file: Option<PathBuf>,

    /// Give {{KEY}} in the prompt file a value
    #[arg(long = "arg", value_name = "KEY=VALUE", value_parser = key_and_value)]
    args: Vec<(String, String)>,
}

/// A prompt before it has its arguments.
pub(crate) enum Wording {
    Inline(String),
    File(PathBuf),
}

impl Task {
    pub(crate) fn flagged(&self) -> Option<Wording> {
        self.prompt.clone().map(Wording::Inline).or(self.prompt_file.clone().map(Wording::File))
    }

    /// What a flag gives, or else the settings.
    pub(crate) fn wording(&self, repo: &Repo, config: &Config) -> cofferdam::Result<Wording> {
        match (self.flagged(), &config.prompt, &config.prompt_file) {
            (Some(wording), ..) => Ok(wording),
            (_, Some(text), None) => Ok(Wording::Inline(text.clone())),
            (_, None, Some(file)) => Ok(Wording::File(repo.root().join(file))),
            (_, Some(_), Some(_)) => {
                Err(Error::new(ErrorKind::Config, "both `prompt` and `prompt_file` are set")
                    .with_hint("remove one"))
            }
            (_, None, None) => Err(Error::new(ErrorKind::Prompt, "there is no prompt").with_hint(
                r#"give one, as in cofferdam run "fix the failing test", or use --prompt-file"#,
            )),
        }
    }

    /// The prompt, if a flag gives one.
    pub(crate) fn prompt(&self, config: &Config) -> Option<Prompt> {
        self.flagged().map(|wording| self.with_arguments(wording, config))
    }

    pub(crate) fn arguments(&self, config: &Config) -> BTreeMap<String, String> {
        let configured = config.args.iter().map(|(key, value)| (key.clone(), value.0.clone()));
        configured.chain(self.args.clone()).collect()
    }

    pub(crate) fn with_arguments(&self, wording: Wording, config: &Config) -> Prompt {
        let prompt = match wording {
            Wording::Inline(text) => text.into(),
            Wording::File(file) => Prompt::file(file),
        };
        self.arguments(config)
            .into_iter()
            .fold(prompt, |prompt, (key, value)| prompt.arg(key, value))
    }

    pub(crate) fn has_arguments(&self) -> bool {
        !self.args.is_empty()
    }

    pub(crate) fn has_only_arguments(&self) -> bool {
        self.has_arguments() && self.prompt.is_none() && self.prompt_file.is_none()
    }
}

#[derive(Debug, Args)]
pub(crate) struct RunArgs {
    #[command(flatten)]
    pub(crate) task: Task,

    /// Print the result as one JSON object
    #[arg(long)]
    pub(crate) json: bool,

    #[command(flatten)]
    pub(crate) choice: Choice,

    #[command(flatten)]
    pub(crate) destination: Destination,

    #[command(flatten)]
    pub(crate) limits: Limits,

    #[command(flatten)]
    pub(crate) breadth: Breadth,

    /// Leave out the configuration's steps, and run just the agent
    #[arg(long)]
    pub(crate) no_steps: bool,
}

#[derive(Debug, Args)]
pub(crate) struct InteractiveArgs {
    #[command(flatten)]
    pub(crate) task: Task,

    /// Open a shell, in the sandbox that the agent would have
    #[arg(long, conflicts_with_all = ["prompt", "prompt_file"])]
    pub(crate) shell: bool,

    /// Print the result as one JSON object
    #[arg(long)]
    pub(crate) json: bool,

    #[command(flatten)]
    pub(crate) choice: Choice,

    #[command(flatten)]
    pub(crate) destination: Destination,

    /// Land only if this shell command passes in the sandbox, on the committed files
    #[arg(long, value_name = "COMMAND")]
    pub(crate) check: Option<String>,

    /// Land without the configuration's review and command steps
    #[arg(long)]
    pub(crate) no_steps: bool,
}

// Where commits go.
#[derive(Debug, Default, Args)]
pub(crate) struct Destination {
    /// Where commits go [default: merge-to-head]
    #[arg(long, ignore_case = true)]
    pub(crate) strategy: Option<StrategyKind>,

    /// Send commits to this branch, new or existing, after every iteration
    #[arg(long, value_name = "NAME")]
    pub(crate) branch: Option<String>,

    /// Start a new --branch from this revision [default: HEAD]
    #[arg(long, value_name = "REV")]
    pub(crate) base: Option<String>,
}

// When the loop ends.
#[derive(Debug, Clone, Default, Args, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Limits {
    /// Run the agent up to this many times [default: 1]
    #[arg(long, value_name = "N")]
    pub(crate) max_iterations: Option<u32>,

    /// Land only if this shell command passes in the sandbox, on the committed files
    #[arg(long, value_name = "COMMAND")]
    // It may hold a secret, so only the library keeps it.
    #[serde(skip)]
    pub(crate) check: Option<String>,

    /// Stop an agent that prints nothing for this long [default: 10m]
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    pub(crate) idle_timeout: Option<Duration>,

    /// Stop the run after this long [default: 12h]
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    pub(crate) time_limit: Option<Duration>,

    /// Stop the run once the agent has spent this much, as in 5usd or "2m tokens"
    #[arg(long, value_name = "AMOUNT")]
    pub(crate) budget: Option<Budget>,

    /// Require an answer inside this XML-style tag, and give it as the result's output
    #[arg(long, value_name = "TAG")]
    #[serde(skip)]
    pub(crate) output_tag: Option<String>,

    /// Require that answer to be JSON that fits this JSON Schema [its default tag: output]
    #[arg(long, value_name = "FILE")]
    #[serde(skip)]
    pub(crate) output_schema: Option<PathBuf>,

    /// Send a missing or invalid answer back up to this many times [default: 2]
    #[arg(long, value_name = "N")]
    pub(crate) max_retries: Option<u32>,
}

impl Limits {
    /// These flags, with earlier ones where they are silent.
    pub(crate) fn over(self, earlier: Self) -> Self {
        Self {
            max_iterations: self.max_iterations.or(earlier.max_iterations),
            idle_timeout: self.idle_timeout.or(earlier.idle_timeout),
            time_limit: self.time_limit.or(earlier.time_limit),
            budget: self.budget.or(earlier.budget),
            max_retries: self.max_retries.or(earlier.max_retries),
            ..self
        }
    }
}

pub(super) fn key_and_value(text: &str) -> Result<(String, String), &'static str> {
    let pair = text.split_once('=').filter(|(key, _)| !key.is_empty());
    pair.map(|(key, value)| (key.to_owned(), value.to_owned())).ok_or("write it as KEY=VALUE")
}

//! `[[steps]]` and `[backlog]`.

use std::path::PathBuf;
use std::str::FromStr;

use cofferdam::Budget;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::values::{List, Parsed, Scalar, Span};
use crate::registry::AgentKind;

/// The name of the first of these settings that is given.
macro_rules! first_set {
    ($config:ident: $($setting:ident)*) => {
        None$(.or($config.$setting.as_ref().map(|_| stringify!($setting))))*
    };
}

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct StepConfig {
    pub(crate) name: Option<String>,

    pub(crate) prompt: Option<String>,
    pub(crate) prompt_file: Option<PathBuf>,
    pub(crate) agent: Option<AgentKind>,
    pub(crate) model: Option<String>,
    pub(crate) effort: Option<Scalar>,
    pub(crate) permission_mode: Option<String>,
    pub(crate) max_iterations: Option<u32>,
    pub(crate) time_limit: Option<Span>,
    pub(crate) idle_timeout: Option<Span>,
    pub(crate) budget: Option<Parsed<Budget>>,
    pub(crate) output_tag: Option<String>,
    pub(crate) review: Option<bool>,

    pub(crate) command: Option<String>,
    pub(crate) timeout: Option<Span>,
    pub(crate) commit: Option<String>,

    pub(crate) back_to: Option<String>,
    pub(crate) retries: Option<u32>,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct BacklogConfig {
    pub(crate) file: Option<PathBuf>,
    pub(crate) command: Option<String>,
    pub(crate) github: Option<String>,
    pub(crate) planner: StepConfig,
    pub(crate) jobs: Option<usize>,
    pub(crate) budget: Option<Parsed<Budget>>,
    pub(crate) landing_retries: Option<u32>,
    pub(crate) unordered: bool,
    pub(crate) pull_request: bool,
    pub(crate) remote: Option<String>,
    pub(crate) on_delivered: Option<String>,
    pub(crate) attempts: Option<usize>,
    pub(crate) attempt_with: List<Parsed<Entrant>>,
}

/// An agent for an attempt: `KIND`, `KIND:MODEL` or `:MODEL`.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Entrant {
    pub(crate) kind: Option<AgentKind>,
    pub(crate) model: Option<String>,
}

impl FromStr for Entrant {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (kind, model) = text.split_once(':').unwrap_or((text, ""));
        let model = Some(model.trim().to_owned()).filter(|model| !model.is_empty());
        match AgentKind::named(kind.trim()) {
            None if !kind.trim().is_empty() || model.is_none() => {
                Err("expected KIND, KIND:MODEL or :MODEL, such as codex:gpt-5.5")
            }
            kind => Ok(Self { kind, model }),
        }
    }
}

impl StepConfig {
    pub(crate) fn is_review(&self) -> bool {
        self.review == Some(true)
    }

    /// The first setting that is given, and that a step of its kind would ignore.
    pub(crate) fn misfit(&self) -> Option<&'static str> {
        match (&self.command, self.review) {
            (Some(_), _) => {
                first_set!(self: prompt prompt_file agent model effort permission_mode max_iterations time_limit idle_timeout budget output_tag review)
            }
            (None, Some(true)) => first_set!(self: timeout commit output_tag),
            (None, _) => first_set!(self: timeout commit back_to retries),
        }
    }
}

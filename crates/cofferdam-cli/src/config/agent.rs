//! `[agent]`.

use std::collections::BTreeMap;
use std::sync::Arc;

use cofferdam::{Agent, Repo, Result};
use schemars::JsonSchema;
use serde::Deserialize;

use super::Config;
use super::section::Section;
use super::values::Scalar;
use crate::args::Tuning;
use crate::registry::{AgentKind, Agents, Family};

/// The settings that every kind shares.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct AgentConfig {
    pub(super) kind: Option<AgentKind>,
    pub(super) env: BTreeMap<String, Scalar>,
    #[serde(skip)]
    pub(super) rest: Section<Agents>,
    /// With no settings at all, the agent that this machine has a key for.
    #[serde(skip)]
    pub(super) guess: Option<AgentKind>,
}

impl AgentKind {
    /// For when nothing says which.
    pub(crate) fn first() -> Self {
        Agents::kinds()[0]
    }

    /// The first that has a key and is installed or, since a sandbox may install it, just has a key.
    pub(crate) fn guess(repo: &Repo) -> Option<Self> {
        let silent = Config::empty(repo.root()).agent;
        let mut keyed = Agents::kinds().iter().filter_map(|&kind| {
            let agent = silent.build(Some(kind), &Tuning::default()).ok()?;
            repo.has_key_for(&agent).then_some((kind, agent.installation()))
        });
        let first = keyed.next()?;
        let mut all = [first.clone()].into_iter().chain(keyed);
        let installed =
            all.find(|(_, it)| it.as_ref().is_some_and(|it| which::which(&it.program).is_ok()));
        Some(installed.unwrap_or(first).0)
    }
}

impl AgentConfig {
    pub(crate) fn build(&self, flag: Option<AgentKind>, tuning: &Tuning) -> Result<Arc<dyn Agent>> {
        let guess = self.guess.filter(|_| tuning.model.is_none());
        let configured = self.rest.owner().or(guess).unwrap_or_else(AgentKind::first);
        let kind = flag.unwrap_or(configured);
        if kind == configured {
            self.rest.require_suited(kind)?;
        }
        let Tuning { model, effort, permission_mode } = tuning;
        let flags = [("model", model), ("effort", effort), ("permission_mode", permission_mode)];
        let flags: Vec<_> =
            flags.into_iter().filter_map(|(name, value)| Some((name, value.as_deref()?))).collect();
        // What the file says about one agent does not apply when a flag picks another.
        let is_meant = |setting: &str| kind == configured || !configured.has(setting);
        self.rest.build(kind, is_meant, &flags, &self.rest.context(&self.env, flag, &flags))
    }
}

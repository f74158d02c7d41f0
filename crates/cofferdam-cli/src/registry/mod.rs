//! The kinds of sandbox and agent that this program has.

mod fields;
mod kind;
mod renamed;
mod settings;
#[cfg(test)]
pub(crate) mod tests;

use std::sync::OnceLock;

use cofferdam::{Agent, Env, Provider};

pub(crate) use self::fields::{Fields, fields_of};
pub(crate) use self::kind::{Entries, Kind};
pub use self::settings::{AgentSettings, Context, SandboxSettings};

pub(crate) type SandboxKind = Kind<Sandboxes>;
pub(crate) type AgentKind = Kind<Agents>;

/// A static, since clap and serde parse a kind's name with no context to look it up in.
static IN_USE: OnceLock<Registry> = OnceLock::new();

/// Each list is in the order of `--help`, which is also the order of preference.
#[derive(Debug, Default)]
pub(crate) struct Registry {
    sandboxes: Vec<SandboxKind>,
    agents: Vec<AgentKind>,
}

impl Registry {
    pub(crate) fn sandbox<S: SandboxSettings>(&mut self) {
        put(&mut self.sandboxes, SandboxKind::of::<S>());
    }

    pub(crate) fn agent<S: AgentSettings>(&mut self) {
        put(&mut self.agents, AgentKind::of::<S>());
    }

    pub(crate) fn install(self) {
        IN_USE.set(self).expect("a process runs one command line");
    }

    fn in_use() -> &'static Self {
        IN_USE.get().expect("the kinds are installed before the command line is read")
    }
}

fn put<F: Family>(kinds: &mut Vec<Kind<F>>, kind: Kind<F>) {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
    assert!(
        !kind.name.is_empty() && kind.name.chars().all(is_plain),
        "the name of {kind} must be letters, digits, `-`, `_` and `.`"
    );
    match kinds.iter_mut().find(|known| known.name.eq_ignore_ascii_case(kind.name)) {
        Some(known) => *known = kind,
        None => kinds.push(kind),
    }
}

/// Sandboxes or agents.
pub(crate) trait Family: Copy + Default + 'static {
    type Made: ?Sized;

    /// The name of its section and of its flag.
    const NOUN: &str;

    fn kinds() -> &'static [Kind<Self>];

    fn environment(made: &Self::Made) -> Env;
}

#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Sandboxes;

impl Family for Sandboxes {
    type Made = dyn Provider;

    const NOUN: &str = "sandbox";

    fn kinds() -> &'static [SandboxKind] {
        &Registry::in_use().sandboxes
    }

    fn environment(provider: &dyn Provider) -> Env {
        provider.environment()
    }
}

#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Agents;

impl Family for Agents {
    type Made = dyn Agent;

    const NOUN: &str = "agent";

    fn kinds() -> &'static [AgentKind] {
        &Registry::in_use().agents
    }

    fn environment(agent: &dyn Agent) -> Env {
        agent.environment()
    }
}

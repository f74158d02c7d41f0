//! What a kind of sandbox or agent implements, and what it is given.

use std::path::{Path, PathBuf};

use cofferdam::{Agent, Env, Provider, Result};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;

/// The settings of one kind of sandbox: a struct with a field for each that it takes under
/// `[sandbox]`, other than `kind`, `env`, `egress` and `expose_keys`.
///
/// `--image` sets the field `image`. A flag or a setting that has no field is refused.
///
/// Commands on an earlier run read the struct from what [`Provider::settings`] put in the run's
/// record. That must hold the `kind`, every field that has no default, and nothing that is no field.
pub trait SandboxSettings: DeserializeOwned + JsonSchema + 'static {
    /// What `kind` and `--sandbox` call it.
    const KIND: &str;

    /// One line for `--help`.
    const ABOUT: &str;

    /// Settings that choose this kind when none is named. If several kinds are implied, the one that
    /// has the most of the given settings is chosen.
    const IMPLIED_BY: &[&str] = &[];

    /// Settings whose names mean something else to other kinds. When `--sandbox` picks another kind
    /// than the file's, these do not pass between the two.
    const UNSHARED: &[&str] = &[];

    /// Lets it be chosen when no kind is named or implied, and says whether this machine has it.
    /// The first installed kind whose [`Provider::probe`] succeeds is chosen.
    const IS_INSTALLED: Option<fn() -> bool> = None;

    /// The lines that `init` writes under `[sandbox]`, or why the user must write them.
    fn starter() -> Result<String> {
        Ok(String::new())
    }

    /// Makes the provider. It should be quick, and create nothing.
    fn build(self, context: &Context) -> Result<impl Provider>;
}

/// The settings of one kind of agent: a struct with a field for each that it takes under `[agent]`,
/// other than `kind` and `env`.
///
/// `--model`, `--effort` and `--permission-mode`, and a step's settings of those names, set the
/// fields `model`, `effort` and `permission_mode`. A flag or a setting that has no field is refused.
pub trait AgentSettings: DeserializeOwned + JsonSchema + 'static {
    /// What `kind` and `--agent` call it. Results and conversations use this name too.
    const KIND: &str;

    /// One line for `--help`.
    const ABOUT: &str;

    /// As [`SandboxSettings::IMPLIED_BY`].
    const IMPLIED_BY: &[&str] = &[];

    /// The lines that `init` writes under `[agent]`, or why the user must write them.
    fn starter() -> Result<String> {
        Ok(String::new())
    }

    /// Makes the agent. It should be quick, and create nothing.
    fn build(self, context: &Context) -> Result<impl Agent>;
}

/// What a kind is given besides its own settings.
#[derive(Debug)]
pub struct Context {
    pub(crate) checkout: PathBuf,
    pub(crate) env: Env,
    pub(crate) flagged: Vec<&'static str>,
}

impl Context {
    /// A path on the host as the settings mean it: a relative one starts at the top of the checkout.
    /// One that starts with `~` is left as it is.
    pub fn path(&self, path: impl AsRef<Path>) -> PathBuf {
        let path = path.as_ref();
        if path.starts_with("~") { path.to_owned() } else { self.checkout.join(path) }
    }

    /// The section's `env`, for [`Provider::environment`] or [`Agent::environment`] to return. A kind
    /// that leaves it out has the setting refused.
    pub fn env(&self) -> &Env {
        &self.env
    }

    /// Whether a flag gave this setting, such as `image` or `kind`.
    pub fn is_flagged(&self, setting: &str) -> bool {
        self.flagged.contains(&setting)
    }
}

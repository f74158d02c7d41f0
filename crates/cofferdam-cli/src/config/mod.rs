//! `.cofferdam/config.toml`.

mod agent;
mod default_sandbox;
mod egress;
mod hooks;
mod mistakes;
mod sandbox;
mod schema;
mod section;
pub(crate) mod values;
mod workflow;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use cofferdam::{
    Budget, ErrorKind, Repo, Result, SANDCASTLE_FOLDER, SETTINGS_FOLDER, read_text, settings_folder,
};
use schemars::JsonSchema;
use serde::Deserialize;
use toml::de::DeTable;

use self::agent::AgentConfig;
use self::sandbox::SandboxConfig;
pub(crate) use self::sandbox::{no_sandbox, provider_from};
pub(crate) use self::schema::schema;
use self::section::{Section, Source};
pub use self::values::{List, Span};
pub(crate) use self::values::{Parsed, Scalar, Size, choice, parse_duration, word};
pub(crate) use self::workflow::{Entrant, StepConfig};
use crate::registry::{AgentKind, SandboxKind, fields_of};

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Config {
    pub(crate) prompt: Option<String>,
    pub(crate) prompt_file: Option<PathBuf>,
    pub(crate) args: BTreeMap<String, Scalar>,
    #[serde(deserialize_with = "choice")]
    pub(crate) strategy: Option<StrategyKind>,
    pub(crate) branch: Option<String>,
    pub(crate) base: Option<String>,
    #[serde(deserialize_with = "choice")]
    pub(crate) land: Option<LandKind>,
    pub(crate) max_iterations: Option<u32>,
    pub(crate) completion_signal: Option<List<String>>,
    pub(crate) give_up_signal: Option<List<String>>,
    pub(crate) time_limit: Option<Span>,
    pub(crate) budget: Option<Parsed<Budget>>,
    pub(crate) max_stalled: Option<u32>,
    pub(crate) max_line_size: Option<Parsed<Size>>,
    pub(crate) max_log_size: Option<Parsed<Size>>,
    pub(crate) max_transfer_size: Option<Parsed<Size>>,
    pub(crate) max_transfer_files: Option<u64>,
    pub(crate) idle_timeout: Option<Span>,
    pub(crate) completion_timeout: Option<Span>,
    pub(crate) check: Option<String>,
    pub(crate) check_retries: Option<u32>,
    pub(crate) check_timeout: Option<Span>,
    pub(crate) output_tag: Option<String>,
    pub(crate) output_schema: Option<PathBuf>,
    pub(crate) max_retries: Option<u32>,
    pub(crate) checkpoint_interval: Option<Span>,
    pub(crate) fresh_sandbox: Option<bool>,
    pub(crate) copy_to_worktree: List<PathBuf>,
    pub(crate) setup_cache: List<PathBuf>,
    pub(crate) protected_paths: Option<List<PathBuf>>,
    pub(crate) share_objects: Option<bool>,
    pub(crate) env: BTreeMap<String, Scalar>,
    pub(crate) agent: AgentConfig,
    pub(crate) sandbox: SandboxConfig,
    pub(crate) hooks: hooks::Hooks,
    pub(crate) steps: Vec<StepConfig>,
    pub(crate) backlog: workflow::BacklogConfig,
    /// Where this file is in the checkout, if it is in it.
    #[serde(skip)]
    pub(crate) own_path: Option<PathBuf>,
}

#[derive(Debug, Clone, Copy, PartialEq, clap::ValueEnum, JsonSchema)]
#[schemars(rename_all = "kebab-case")]
pub(crate) enum StrategyKind {
    /// To the branch that is checked out now, once the run has finished
    MergeToHead,
    /// To the branch that --branch names
    Branch,
    /// The agent edits your own checkout, uncommitted and ignored files included
    Head,
}

#[derive(Debug, Clone, Copy, PartialEq, clap::ValueEnum, JsonSchema)]
#[schemars(rename_all = "kebab-case")]
pub(crate) enum LandKind {
    WhenFinished,
    EachIteration,
}

/// Calls a builder's setter once for each value: for an `Option`, once or not at all.
pub(crate) fn each<B, T>(
    builder: B,
    values: impl IntoIterator<Item = T>,
    setter: impl Fn(B, T) -> B,
) -> B {
    values.into_iter().fold(builder, setter)
}

/// The named file or, if it exists, the repository's own.
pub(crate) fn load(repo: &Repo, named: Option<&Path>) -> Result<Config> {
    let usual = repo.root().join(SETTINGS_FOLDER).join("config.toml");
    let Some(path) = named.or(usual.symlink_metadata().is_ok().then_some(&usual)) else {
        let mut config = implied_by_files(repo.root());
        config.agent.guess = AgentKind::guess(repo);
        return Ok(config);
    };
    let text = read_text(path).map_err(|mut error| {
        error.kind = ErrorKind::Config;
        error
    })?;
    let mut config = parse(repo.root(), path, text)?;
    config.output_schema = config.output_schema.map(|file| repo.root().join(file));
    let real = path.canonicalize().unwrap_or_default();
    config.own_path = real
        .strip_prefix(repo.root())
        .ok()
        .filter(|inside| !inside.starts_with(".git"))
        .map(Path::to_owned);
    Ok(config)
}

/// Sandcastle keeps its settings in a program, but its files show the usual two.
fn implied_by_files(checkout: &Path) -> Config {
    let mut config = Config::empty(checkout);
    if settings_folder(checkout) == SANDCASTLE_FOLDER {
        let file = |name| {
            Some(Path::new(SANDCASTLE_FOLDER).join(name)).filter(|it| checkout.join(it).exists())
        };
        config.prompt_file = file("prompt.md");
        let docker = file("Dockerfile").and(SandboxKind::named("docker"));
        config.sandbox.kind = docker.or(file("Containerfile").and(SandboxKind::named("podman")));
    }
    config
}

pub(crate) fn parse(checkout: &Path, path: &Path, text: String) -> Result<Config> {
    let source = Arc::new(Source { checkout: checkout.into(), path: path.into(), text });
    let explain = |mistake: toml::de::Error| {
        mistakes::of_line(&source, mistake.span().map_or(0, |span| span.start), mistake.message())
    };
    let file = DeTable::parse(&source.text).map_err(explain)?;
    let mut config =
        Config::deserialize(toml::Deserializer::from(file.clone())).map_err(explain)?;
    let (Config { agent, sandbox, .. }, file) = (&mut config, file.get_ref());
    agent.rest = Section::new(&source, file, fields_of::<AgentConfig>(), agent.kind)?;
    sandbox.rest = Section::new(&source, file, fields_of::<SandboxConfig>(), sandbox.kind)?;
    Ok(config)
}

impl Config {
    /// Returns the variables of `env`, `[agent] env` and `[sandbox] env`.
    pub(crate) fn list_variables(&self) -> Vec<cofferdam::Env> {
        let tables = [&self.env, &self.agent.env, &self.sandbox.env];
        tables.map(|table| table.iter().map(|(name, value)| (name, &value.0)).collect()).into()
    }

    pub(crate) fn empty(checkout: &Path) -> Self {
        parse(checkout, Path::new(""), String::new()).expect("no setting is required")
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::registry::tests::load;

    fn complaint(text: &str) -> String {
        let error = load(text).unwrap_err();
        format!("{} / {}", error.message, error.hint.unwrap())
    }

    #[test]
    fn a_misspelt_name_gets_its_line_and_the_nearest_one() {
        assert_eq!(
            complaint("\nmax_iteration = 2"),
            "c.toml, line 2: unknown setting `max_iteration` / did you mean `max_iterations`?"
        );
        assert_eq!(
            complaint("[agent]\nkind = 'codx'"),
            "c.toml, line 2: unknown choice `codx` / did you mean `codex`?"
        );
        assert!(
            complaint("[hooks.sandbox]\non_sandbox_ready = [{ comand = 'x' }]")
                .ends_with("did you mean `command`?")
        );
        assert!(complaint("copyToWorktree = []").ends_with("did you mean `copy_to_worktree`?"));
    }

    #[test]
    fn a_setting_below_the_wrong_heading_is_told_where_to_go() {
        assert!(
            complaint("[agent]\ncheck = 'x'")
                .ends_with("move `check` above the first [section] of the file")
        );
    }

    #[test]
    fn an_error_does_not_repeat_the_value() {
        for text in ["[env]\nKEY = sk-secret-1", "env = 'KEY=sk-secret-1'"] {
            assert!(!complaint(text).contains("sk-secret"), "{}", complaint(text));
        }
    }

    #[test]
    fn choices_ignore_case_and_a_list_may_be_one_item() {
        let config = load("strategy = 'HEAD'\ncopy_to_worktree = '.env'\nenv.PORT = 80").unwrap();
        assert_eq!(config.strategy, Some(StrategyKind::Head));
        assert_eq!(config.copy_to_worktree.0, [PathBuf::from(".env")]);
        assert_eq!(config.env["PORT"].0, "80");
    }

    #[test]
    fn an_attempts_model_is_never_empty() {
        let config = load("backlog.attempt_with = 'codex:'").unwrap();
        assert_eq!(config.backlog.attempt_with.0[0].0.model, None);
        assert!(complaint("backlog.attempt_with = ':'").contains("expected KIND, KIND:MODEL"));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn any_mistake_names_the_file_and_has_a_hint(text in r#"(\[agent\]|kind|check|env|[=\n"'`é. 1\[\]{}]){0,14}"#) {
            if let Err(error) = load(&text) {
                prop_assert!(error.message.starts_with("c.toml, line ") && error.hint.is_some());
            }
        }
    }
}

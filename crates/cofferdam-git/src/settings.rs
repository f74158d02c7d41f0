use std::collections::HashMap;
use std::path::{Path, PathBuf};

use cofferdam_core::Result;

use crate::Repository;

/// The user's git configuration, as it stood when a sandbox was opened.
#[derive(Debug, Clone)]
pub struct Settings {
    values: HashMap<String, String>,
    /// Every `include.path` and `includeIf.*.path`.
    includes: Vec<String>,
    root: PathBuf,
}

impl Settings {
    /// Reads the configuration that applies in `repository`.
    pub async fn read(repository: &Repository) -> Result<Self> {
        let listed = repository.git("config").args(["--list", "--null", "--show-scope"]);
        let listed = listed.text().await?;
        let fields: Vec<&str> = listed.split('\0').collect();
        let entries = fields
            .as_chunks::<2>()
            .0
            .iter()
            // That scope holds only what `git()` itself sets.
            .filter(|entry| entry[0] != "command")
            .map(|entry| entry[1].split_once('\n').unwrap_or((entry[1], "true")));
        let includes =
            entries.clone().filter(|(key, _)| key.starts_with("include") && key.ends_with(".path"));
        Ok(Self {
            includes: includes.map(|(_, path)| path.to_owned()).collect(),
            values: entries.map(|(key, value)| (key.to_owned(), value.to_owned())).collect(),
            root: repository.root().to_owned(),
        })
    }

    /// A submodule's own, with this repository's identity if it has none.
    pub(crate) async fn of_submodule(&self, submodule: &Repository) -> Result<Self> {
        let mut settings = Self::read(submodule).await?;
        let (name, email) = self.identity();
        settings.values.entry("user.name".into()).or_insert(name);
        settings.values.entry("user.email".into()).or_insert(email);
        Ok(settings)
    }

    /// The last value of a key, whose first and last parts must be in lower case.
    pub(crate) fn get(&self, key: &str) -> Option<&str> {
        self.values.get(key).map(String::as_str).filter(|value| !value.is_empty())
    }

    /// The user's name and e-mail address, or Cofferdam's.
    pub(crate) fn identity(&self) -> (String, String) {
        let pick = |variable: &str, keys: [&str; 2], fallback: &str| {
            let configured = keys.into_iter().find_map(|key| self.get(key));
            let inherited = std::env::var(variable).ok().filter(|value| !value.is_empty());
            inherited.unwrap_or_else(|| configured.unwrap_or(fallback).to_owned())
        };
        (
            pick("GIT_AUTHOR_NAME", ["author.name", "user.name"], "Cofferdam"),
            pick("GIT_AUTHOR_EMAIL", ["author.email", "user.email"], "cofferdam@localhost"),
        )
    }

    /// `core.hooksPath`.
    pub(crate) fn hooks(&self) -> Option<PathBuf> {
        Some(self.path("core.hookspath")?.components().collect())
    }

    /// `core.hooksPath`, relative to the checkout, if it is inside it.
    pub fn hooks_in_tree(&self) -> Option<PathBuf> {
        let path = self.hooks()?;
        let inside = path.strip_prefix(&self.root).ok()?;
        (!inside.starts_with("..") && !inside.starts_with(".git")).then(|| inside.to_owned())
    }

    /// The filters that change a file on its way into git, LFS aside.
    pub(crate) fn clean_filters(&self) -> Vec<&str> {
        let set = self.values.iter().filter(|(_, command)| !command.is_empty());
        set.filter_map(|(key, _)| key.strip_prefix("filter.")?.rsplit_once('.'))
            .filter(|&(name, kind)| name != "lfs" && matches!(kind, "clean" | "process"))
            .map(|(name, _)| name)
            .collect()
    }

    /// Returns the commands that git runs implicitly: filters, drivers, configured hooks and helpers.
    pub(crate) fn list_commands(&self) -> impl Iterator<Item = &str> {
        let is_command = |key: &str| {
            let section = key.split('.').next().unwrap_or_default();
            let variable = key.rsplit('.').next().unwrap_or_default();
            matches!(
                (section, variable),
                ("filter", "clean" | "smudge" | "process")
                    | ("merge", "driver")
                    | ("hook", "command")
                    | ("diff", "command" | "textconv" | "external")
                    | ("core", "fsmonitor" | "sshcommand" | "editor" | "pager" | "askpass")
                    | ("credential", "helper")
                    | ("gpg", "program")
            )
        };
        let commands = self.values.iter().filter(move |(key, _)| is_command(key));
        commands.map(|(_, command)| command.trim_start_matches('!'))
    }

    /// Returns the paths of the included configuration files, as they are written.
    pub(crate) fn list_includes(&self) -> &[String] {
        &self.includes
    }

    /// Whether only part of the tree is checked out.
    pub fn is_sparse(&self) -> bool {
        self.is_on("core.sparsecheckout")
    }

    /// The remote that a partial clone gets its missing objects from.
    pub(crate) fn promisor(&self) -> Option<&str> {
        let promising = self.values.keys().filter(|key| self.is_on(key));
        let remotes =
            promising.filter_map(|key| key.strip_prefix("remote.")?.strip_suffix(".promisor"));
        self.get("extensions.partialclone").or(remotes.min())
    }

    fn is_on(&self, key: &str) -> bool {
        matches!(self.get(key), Some("true" | "yes" | "on" | "1"))
    }

    /// The user's own list of ignored files.
    pub(crate) fn excludes_file(&self) -> Option<PathBuf> {
        self.path("core.excludesfile").or_else(|| {
            let configured = std::env::var_os("XDG_CONFIG_HOME").filter(|dir| !dir.is_empty());
            let config =
                configured.map(PathBuf::from).or(Some(std::env::home_dir()?.join(".config")));
            Some(config?.join("git/ignore"))
        })
    }

    fn path(&self, key: &str) -> Option<PathBuf> {
        let path = Path::new(self.get(key)?);
        match path.strip_prefix("~") {
            Ok(rest) => Some(std::env::home_dir()?.join(rest)),
            Err(_) => Some(self.root.join(path)),
        }
    }
}

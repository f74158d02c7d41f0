//! The paths whose changes must not land until the user has accepted them.

mod defaults;
mod named_files;
mod patterns;

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use cofferdam_core::{Error, ErrorKind, Result};
use serde::{Deserialize, Serialize};

use self::named_files::{NamedFiles, Selection};
use self::patterns::{PatternSet, fold_path};
use crate::checkout::{Difference, differences, paths};
use crate::package_json::{find_changed_manifests, is_manifest};
use crate::{Oid, Repository, Settings};

/// The protected paths of one run. The default value protects nothing.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct ProtectedPaths {
    /// The files and directories that the run's settings name. Empty only if protection is off.
    #[serde(rename = "protected")]
    paths: BTreeSet<PathBuf>,
    /// The user's gitignore patterns, which override `paths` and the defaults.
    #[serde(rename = "protected_patterns", default)]
    patterns: Vec<String>,
}

impl ProtectedPaths {
    /// Protects the defaults, the settings directory of the checkout at `root`, the `input_paths`
    /// that are inside it, the files that `host_commands` name, and the user's `patterns`.
    ///
    /// # Errors
    ///
    /// Fails if one of `patterns` is invalid, or names a path outside the checkout.
    pub fn new<'a>(
        root: &Path,
        input_paths: &[PathBuf],
        host_commands: impl IntoIterator<Item = &'a str>,
        patterns: &[PathBuf],
    ) -> Result<Self> {
        let mut files = NamedFiles::new(root);
        let settings_directories = cofferdam_core::guarded_folders(root).iter().map(Path::new);
        for path in settings_directories.chain(input_paths.iter().map(PathBuf::as_path)) {
            files.add_path(path);
        }
        host_commands.into_iter().for_each(|command| files.search_command(command));
        let patterns = patterns.iter().map(|pattern| validate_pattern(root, pattern));
        Ok(Self { paths: files.into_paths(), patterns: patterns.collect::<Result<_>>()? })
    }

    /// Adds what `earlier` protects, for a run that is resumed. The current patterns take priority.
    pub fn inherit(&mut self, earlier: &Self) {
        self.paths.extend(earlier.paths.iter().filter(|path| !path.is_empty()).cloned());
        let inherited = earlier.patterns.iter().filter(|pattern| !self.patterns.contains(pattern));
        self.patterns = inherited.chain(&self.patterns).cloned().collect();
    }

    /// Returns whether protection is on.
    pub fn is_enabled(&self) -> bool {
        !self.paths.is_empty()
    }

    /// Lists the protected paths that `head` changes relative to its merge base with `base`.
    ///
    /// # Errors
    ///
    /// Fails if git cannot compare the commits.
    pub async fn list_changed(
        &self,
        repository: &Repository,
        base: &Oid,
        head: &Oid,
    ) -> Result<BTreeSet<PathBuf>> {
        let (merge_base, settings) =
            tokio::try_join!(repository.merge_base(base, head), Settings::read(repository))?;
        let changes = differences(repository, merge_base.as_ref().unwrap_or(base), head).await?;
        self.select_protected(repository, &settings, &changes).await
    }

    /// Lists the protected files and directories that exist in the checkout, with symlinks resolved.
    /// A directory stands for its content. Targets outside the checkout are omitted.
    ///
    /// # Errors
    ///
    /// Fails if git cannot list the files.
    pub async fn list_existing(
        &self,
        repository: &Repository,
        settings: &Settings,
    ) -> Result<BTreeSet<PathBuf>> {
        let Some(matcher) = self.build_matcher(repository, settings)? else {
            return Ok(BTreeSet::new());
        };
        let list_files = |options: [&str; 2]| {
            let git = repository.git("ls-files").args(["-z", "--others", "--exclude-standard"]);
            git.args(options).bytes()
        };
        let (visible, ignored) = tokio::try_join!(
            list_files(["--cached", "--deduplicate"]),
            list_files(["--ignored", "--directory"])
        )?;
        let files = paths(&[visible, ignored].concat());
        let (protected, writable): (Vec<&PathBuf>, Vec<&PathBuf>) =
            files.iter().chain(&matcher.named_paths).filter(|path| !path.is_empty()).partition(
                |path| matcher.matches(path, path.as_os_str().as_encoded_bytes().ends_with(b"/")),
            );
        let writable_directories: BTreeSet<&Path> =
            writable.iter().flat_map(|path| path.ancestors()).collect();
        let find_outermost = |path: &Path| {
            let parents = path.ancestors().skip(1).take_while(|parent| {
                !parent.is_empty()
                    && !writable_directories.contains(parent)
                    && matcher.matches(parent, true)
            });
            let target =
                repository.root().join(parents.last().unwrap_or(path)).canonicalize().ok()?;
            Some(target.strip_prefix(repository.root()).ok()?.to_owned())
        };
        let outermost = protected.into_iter().filter_map(|path| find_outermost(path));
        Ok(outermost.filter(|path| !path.is_empty() && !path.starts_with(".git")).collect())
    }

    /// Returns the paths of the `changes` that are protected.
    pub(crate) async fn select_protected(
        &self,
        repository: &Repository,
        settings: &Settings,
        changes: &[Difference],
    ) -> Result<BTreeSet<PathBuf>> {
        let Some(matcher) = self.build_matcher(repository, settings)? else {
            return Ok(BTreeSet::new());
        };
        let manifests = changes.iter().filter(|change| {
            is_manifest(&change.path) && matcher.user.match_path(&change.path, false).is_none()
        });
        let mut protected =
            find_changed_manifests(repository, manifests, defaults::HOOK_MANAGER_KEYS).await?;
        let matching = changes.iter().filter(|change| matcher.matches_change(change));
        protected.extend(matching.map(|change| change.path.clone()));
        Ok(protected)
    }

    /// Returns `None` if protection is off.
    fn build_matcher<'a>(
        &self,
        repository: &'a Repository,
        settings: &Settings,
    ) -> Result<Option<Matcher<'a>>> {
        if !self.is_enabled() {
            return Ok(None);
        }
        let mut named_paths = find_tool_files(repository, settings);
        named_paths.extend(self.paths.iter().cloned());
        Ok(Some(Matcher {
            root: repository.root(),
            user: compile_patterns(self.patterns.iter().map(String::as_str))?,
            defaults: compile_patterns(defaults::list_patterns())?,
            folded_paths: named_paths.iter().map(|path| fold_path(path)).collect(),
            named_paths,
        }))
    }
}

struct Matcher<'a> {
    root: &'a Path,
    user: PatternSet,
    defaults: PatternSet,
    named_paths: BTreeSet<PathBuf>,
    /// `named_paths`, with case folded.
    folded_paths: BTreeSet<PathBuf>,
}

impl Matcher<'_> {
    fn matches(&self, path: &Path, is_directory: bool) -> bool {
        self.user.match_path(path, is_directory).unwrap_or_else(|| {
            self.defaults.match_path(path, is_directory) == Some(true)
                || fold_path(path).ancestors().any(|prefix| self.folded_paths.contains(prefix))
        })
    }

    /// A symlink or a submodule in place of a parent directory redirects everything below it.
    fn matches_change(&self, change: &Difference) -> bool {
        let path = &change.path;
        let is_link = change.old.is_link() || change.new.is_link();
        if let Some(is_protected) = self.user.match_path(path, is_link) {
            return is_protected;
        }
        let folded_path = fold_path(path);
        let next_named_path = self.folded_paths.range::<PathBuf, _>(&folded_path..).next();
        self.matches(path, is_link)
            || next_named_path.is_some_and(|named| named.starts_with(&folded_path))
            || (is_link
                && (self.user.is_parent_of_pattern(path)
                    || self.defaults.is_parent_of_pattern(path)))
            || self.is_in_bare_repository(path)
    }

    /// Git runs the commands in the `config` of any directory that has a `HEAD` and its siblings.
    fn is_in_bare_repository(&self, path: &Path) -> bool {
        let has_sibling = |name| self.root.join(path).with_file_name(name).is_file();
        path.ends_with("HEAD") || (path.ends_with("config") && has_sibling("HEAD"))
    }
}

/// Returns the files that git's hooks and configuration name, and those that the other protected
/// tools run or read through a symlink.
fn find_tool_files(repository: &Repository, settings: &Settings) -> BTreeSet<PathBuf> {
    let root = repository.root();
    let mut files = NamedFiles::new(root);
    settings.list_commands().for_each(|command| files.search_command(command));
    for include in settings.list_includes() {
        files.add_path(&repository.common_dir().join(include));
    }
    // Husky points git at `.husky/_`, whose hooks run the scripts in `.husky`.
    let hooks_directory = match settings.hooks() {
        Some(directory) if directory.ends_with("_") => directory.with_file_name(""),
        configured => configured.unwrap_or_else(|| repository.common_dir().join("hooks")),
    };
    files.add_path(&hooks_directory);
    for hook in fs::read_dir(&hooks_directory).into_iter().flatten().flatten() {
        // No hook has an extension: these are samples, helpers and documentation.
        let is_hook = hook.path().extension().is_none();
        if is_hook {
            files.search_file(&hook.path(), Selection::AllFiles);
        }
    }
    for path in defaults::COMMAND_FILES {
        files.search_file(&root.join(path), Selection::Scripts);
    }
    for pattern in defaults::list_patterns().filter(|pattern| !pattern.contains('*')) {
        files.add_symlink_target(&root.join(pattern.trim_matches('/')));
    }
    files.into_paths()
}

fn compile_patterns<'a>(patterns: impl IntoIterator<Item = &'a str>) -> Result<PatternSet> {
    PatternSet::compile(patterns).map_err(|cause| {
        Error::new(ErrorKind::Config, format!("invalid pattern in `protected_paths`: {cause}"))
            .with_hint("use gitignore syntax, and escape a special character with a backslash")
    })
}

/// Returns `pattern` in gitignore syntax, in which `./docs` is `/docs`.
fn validate_pattern(root: &Path, pattern: &Path) -> Result<String> {
    let text = pattern.to_string_lossy();
    let (sign, glob) = text.split_at(usize::from(text.starts_with('!')));
    let components: Vec<&str> =
        glob.split('/').filter(|component| !matches!(component.trim(), "" | ".")).collect();
    if components.first().is_none_or(|first| *first == ".git")
        || components.contains(&"..")
        || Path::new(glob).starts_with(root)
    {
        let message =
            format!("{pattern:?} in `protected_paths` is not a file or folder inside the checkout");
        return Err(Error::new(ErrorKind::Config, message)
            .with_hint("write it relative to the top of the checkout, with no `..`"));
    }
    let anchor = if glob.starts_with('/') || glob.starts_with("./") { "/" } else { "" };
    let suffix = if glob.ends_with('/') { "/" } else { "" };
    let normalized = format!("{sign}{anchor}{}{suffix}", components.join("/"));
    compile_patterns([normalized.as_str()])?;
    Ok(normalized)
}

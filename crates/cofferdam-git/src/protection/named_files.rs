//! Finds the files of a checkout that the user's commands and scripts name.

use std::collections::BTreeSet;
use std::fs;
use std::io::Read;
use std::os::unix::fs::PermissionsExt;
use std::path::{Component, Path, PathBuf};

use cofferdam_core::local::split_command_words;

/// The number of bytes of a script that are searched.
const MAX_SCRIPT_BYTES: u64 = 256 << 10;
const SHELL_EXTENSIONS: [&str; 3] = ["sh", "bash", "zsh"];
const SCRIPT_EXTENSIONS: [&str; 9] = ["py", "js", "mjs", "cjs", "ts", "mts", "rb", "pl", "php"];

/// Which of the files that a text names are collected.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Selection {
    /// Every file, and every path that does not exist yet, since an agent could create it.
    AllFiles,
    /// Only programs and scripts.
    Scripts,
}

/// A set of paths relative to the repository root.
pub(super) struct NamedFiles<'a> {
    root: &'a Path,
    paths: BTreeSet<PathBuf>,
    searched_files: BTreeSet<PathBuf>,
}

impl<'a> NamedFiles<'a> {
    pub(super) fn new(root: &'a Path) -> Self {
        Self { root, paths: BTreeSet::new(), searched_files: BTreeSet::new() }
    }

    pub(super) fn into_paths(self) -> BTreeSet<PathBuf> {
        self.paths
    }

    /// Adds `path` and its symlink target, each if it is inside the checkout. If `path` is a shell
    /// script, also adds the scripts that it names.
    pub(super) fn add_path(&mut self, path: &Path) {
        let path = self.root.join(path);
        let Some(relative_path) = self.make_relative(&path) else { return };
        if self.paths.insert(relative_path) {
            self.add_symlink_target(&path);
            if is_shell_script(&path) {
                self.search_file(&path, Selection::Scripts);
            }
        }
    }

    /// Adds the file that `path` resolves to, if a symlink leads to another path in the checkout.
    pub(super) fn add_symlink_target(&mut self, path: &Path) {
        let target = path.canonicalize().ok().filter(|target| target != path);
        self.paths.extend(target.and_then(|target| self.make_relative(&target)));
    }

    /// Adds the files that `command` names. The command runs at the repository root.
    pub(super) fn search_command(&mut self, command: &str) {
        self.search_text(command, None, Selection::AllFiles);
    }

    /// Adds the files that the text file at `path` names outside its comments.
    pub(super) fn search_file(&mut self, path: &Path, selection: Selection) {
        let Ok(real_path) = path.canonicalize() else { return };
        if !self.searched_files.insert(real_path.clone()) {
            return;
        }
        self.add_symlink_target(path);
        let content = read_prefix(&real_path, MAX_SCRIPT_BYTES);
        if !content.contains('\0') {
            let code = content.lines().filter(|line| !line.trim_start().starts_with('#'));
            self.search_text(&code.collect::<Vec<_>>().join("\n"), real_path.parent(), selection);
        }
    }

    fn search_text(&mut self, text: &str, script_directory: Option<&Path>, selection: Selection) {
        let words = split_command_words(text);
        // In `cd tools && sh setup.sh`, the script is relative to `tools`.
        let cd_targets = words.windows(2).filter(|pair| matches!(&*pair[0], "cd" | "pushd" | "-C"));
        let other_directories: BTreeSet<PathBuf> = cd_targets
            .map(|pair| self.root.join(strip_variable_prefix(&pair[1])))
            .chain(script_directory.map(Path::to_owned))
            .collect();
        for word in words.iter().collect::<BTreeSet<_>>() {
            let relative_word = strip_variable_prefix(word);
            let at_root = self.root.join(relative_word);
            if selection == Selection::AllFiles && word.contains(['/', '.']) && !at_root.exists() {
                self.add_path(&at_root);
            }
            let elsewhere = other_directories.iter().map(|directory| directory.join(relative_word));
            for path in elsewhere.chain([at_root, self.root.join(word)]) {
                if path.is_file() && (selection == Selection::AllFiles || is_script(&path)) {
                    self.add_path(&path);
                }
            }
        }
    }

    /// Returns `None` for the root itself, a path outside it, and a path in `.git`.
    fn make_relative(&self, path: &Path) -> Option<PathBuf> {
        let mut normalized = PathBuf::new();
        for component in path.components() {
            match component {
                Component::ParentDir => drop(normalized.pop()),
                _ => normalized.push(component),
            }
        }
        let relative_path = normalized.strip_prefix(self.root).ok()?;
        let is_in_tree = !relative_path.is_empty() && !relative_path.starts_with(".git");
        is_in_tree.then(|| relative_path.to_owned())
    }
}

/// Returns `tools/x.sh` for `$ROOT/tools/x.sh`, and for the `/tools/x.sh` that follows `$(pwd)`.
fn strip_variable_prefix(word: &str) -> &str {
    match word.split_once('/') {
        Some((prefix, rest)) if prefix.is_empty() || prefix.contains('$') => rest,
        _ => word,
    }
}

fn has_extension(path: &Path, extensions: &[&str]) -> bool {
    path.extension().is_some_and(|actual| extensions.iter().any(|expected| actual == *expected))
}

fn is_shell_script(path: &Path) -> bool {
    let prefix = read_prefix(path, 64);
    let shebang = prefix.strip_prefix("#!").and_then(|rest| rest.lines().next());
    has_extension(path, &SHELL_EXTENSIONS)
        || shebang.is_some_and(|line| line.split(' ').any(|word| word.ends_with("sh")))
}

fn is_script(path: &Path) -> bool {
    has_extension(path, &SHELL_EXTENSIONS)
        || has_extension(path, &SCRIPT_EXTENSIONS)
        || path.metadata().is_ok_and(|metadata| metadata.permissions().mode() & 0o111 != 0)
}

/// Returns an empty string unless `path` is a readable regular file.
fn read_prefix(path: &Path, max_bytes: u64) -> String {
    let mut bytes = Vec::new();
    if path.is_file() {
        let _ = fs::File::open(path).and_then(|file| file.take(max_bytes).read_to_end(&mut bytes));
    }
    String::from_utf8_lossy(&bytes).into_owned()
}

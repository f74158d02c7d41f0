//! Finds the secrets in the files that `copy_to_worktree` names.

use std::borrow::Cow;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use cofferdam_core::secrets::{MIN_SECRET_BYTES, Redactor, find_labelled_secrets, find_secrets};
use cofferdam_core::{Result, blocking};
use cofferdam_gateway::PLACEHOLDER_PREFIX;
use walkdir::{DirEntry, WalkDir};

use crate::dotenv;

/// A directory with more files contains packages or data, so only its env files are read.
const MAX_CONFIGURATION_FILES: usize = 64;
/// The env files in these are the fixtures of dependencies.
const SKIPPED_DIRECTORIES: [&str; 3] = ["node_modules", "site-packages", ".git"];
/// Only this much of each file is read.
const MAX_FILE_BYTES: u64 = 256 * 1024;

/// The copied files that may contain secrets.
#[derive(Default)]
pub(crate) struct CopiedFiles(Vec<CopiedFile>);

pub(crate) struct CopiedFile {
    /// Its path relative to the checkout, and to the workspace.
    pub(crate) name: PathBuf,
    /// Its first [`MAX_FILE_BYTES`].
    pub(crate) content: Vec<u8>,
    /// Each secret, after its variable's name or `""`.
    secrets: Vec<(String, String)>,
}

impl CopiedFiles {
    /// Reads the files at or below `paths` in `checkout`. The copy itself reports an unreadable one.
    pub(crate) fn read(checkout: &Path, paths: &[PathBuf]) -> Self {
        Self(paths.iter().flat_map(|path| read_below(checkout, path)).collect())
    }

    /// [`read`](Self::read), on a thread that may block.
    pub(crate) async fn load(checkout: &Path, paths: &[PathBuf]) -> Result<Self> {
        if paths.is_empty() {
            return Ok(Self::default());
        }
        let checkout = checkout.to_owned();
        let paths = paths.to_vec();
        blocking(move || Ok(Self::read(&checkout, &paths))).await
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &CopiedFile> {
        self.0.iter()
    }

    /// Adds the secrets of every file to `redactor`.
    pub(crate) fn add_secrets_to(&self, redactor: &mut Redactor) {
        for file in self.iter() {
            for (variable, secret) in file.list_secrets() {
                let variable = if variable.is_empty() { "a secret" } else { variable };
                redactor.add_secret(&format!("{variable} from {}", file.name.display()), secret);
            }
        }
    }

    /// Adds the prefix of model key placeholders to `redactor`, if a copy may contain one. A
    /// placeholder is no secret, but it must not outlive its sandbox in a commit or a cache.
    pub(crate) fn add_placeholder_to(&self, redactor: &mut Redactor) {
        if self.iter().any(|file| !file.secrets.is_empty()) {
            redactor.add_literal("a model key's placeholder", PLACEHOLDER_PREFIX.as_bytes());
        }
    }
}

impl CopiedFile {
    /// Returns each secret, after its variable's name or `""`.
    pub(crate) fn list_secrets(&self) -> &[(String, String)] {
        &self.secrets
    }
}

fn read_below(checkout: &Path, path: &Path) -> Vec<CopiedFile> {
    // A symlink that is named directly is copied as its target.
    let Ok(root) = checkout.join(path).canonicalize() else { return Vec::new() };
    let is_searched =
        |entry: &DirEntry| !SKIPPED_DIRECTORIES.iter().any(|name| entry.file_name() == *name);
    let entries = WalkDir::new(&root).into_iter().filter_entry(is_searched).flatten();
    let mut files: Vec<(PathBuf, PathBuf)> = entries
        .filter(|entry| entry.file_type().is_file())
        .filter_map(|entry| {
            let name = path.join(entry.path().strip_prefix(&root).ok()?).components().collect();
            Some((name, entry.into_path()))
        })
        .collect();
    if files.len() > MAX_CONFIGURATION_FILES {
        files.retain(|(name, _)| is_env_file(name));
    }
    let read_file = |(name, source): (PathBuf, PathBuf)| {
        let mut content = Vec::new();
        File::open(source).ok()?.take(MAX_FILE_BYTES).read_to_end(&mut content).ok()?;
        let secrets = find_file_secrets(&name, &decode_text(&content));
        Some(CopiedFile { name, content, secrets })
    };
    files.into_iter().filter_map(read_file).collect()
}

/// Decodes UTF-8, or UTF-16 with a byte order mark.
pub(crate) fn decode_text(content: &[u8]) -> Cow<'_, str> {
    encoding_rs::UTF_8.decode(content).0
}

fn is_env_file(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    name.split(['.', '-', '_']).any(|part| ["env", "envrc", "vars"].contains(&part))
}

fn find_file_secrets(path: &Path, text: &str) -> Vec<(String, String)> {
    let mut variables = Vec::new();
    if is_env_file(path) {
        variables = dotenv::parse_leniently(&text.replace('\r', "\n"));
    } else if !text.trim().contains([' ', '\n', '\0'])
        && !text.trim().trim_end_matches('=').contains(['=', '{'])
    {
        // The file is one value, as `config/master.key` is.
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        variables.push((name.into_owned(), text.to_owned()));
    }
    let mut secrets = find_labelled_secrets(text);
    for (name, value) in &variables {
        secrets.extend(find_secrets(name, value).into_iter().map(|secret| (name.as_str(), secret)));
    }
    // The last duplicate gives a secret its name in messages.
    secrets.sort_by_key(|(name, _)| !name.is_empty());
    secrets.retain(|(_, secret)| secret.len() >= MIN_SECRET_BYTES);
    secrets.into_iter().map(|(name, secret)| (name.to_owned(), secret.to_owned())).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_is_read_without_its_surroundings() {
        for (path, text) in [
            (".env", "NODE_ENV=production\nnot a variable\nOTHER='a1b2-c3d4-e5f6'\n"),
            (".env.local", "# OTHER=a1b2-c3d4-e5f6"),
            ("local", "TOKEN=a1b2-c3d4-e5f6 # note: ours"),
            ("config.yml", "  auth: \"Bearer a1b2-c3d4-e5f6\",\n  key: home.title\n"),
            ("config.js", "token: process.env.TOKEN, secret: readSecret(), pass: 'a1b2-c3d4-e5f6'"),
            (".netrc", "machine m login l password a1b2-c3d4-e5f6"),
            ("master.key", "a1b2-c3d4-e5f6\n"),
        ] {
            let mut secrets: Vec<_> = find_file_secrets(Path::new(path), text)
                .into_iter()
                .map(|(_, secret)| secret)
                .collect();
            secrets.dedup();
            assert_eq!(secrets, ["a1b2-c3d4-e5f6"], "{path}");
        }
    }
}

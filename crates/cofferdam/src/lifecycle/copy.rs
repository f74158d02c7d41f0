//! `copy_to_worktree`: files of the user's checkout that git does not bring.

use std::collections::HashMap;
use std::fs;
use std::io;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use cofferdam_core::secrets::MIN_SECRET_BYTES;
use cofferdam_core::{IoContext, Result};

use super::session::Session;
use crate::copied_files::decode_text;

/// For each copied file that contains a withheld key, by its path in the workspace: those keys,
/// longest first, each with its placeholder.
pub(super) type KeyReplacements = HashMap<PathBuf, Vec<(String, String)>>;

impl Session {
    /// Finds the model keys and the provider's credentials in the files to copy. Warns of each one
    /// whose placeholder the gateway will not accept.
    pub(super) fn find_keys_in_copies(&mut self) -> KeyReplacements {
        if self.plan.options.copy_to_worktree.is_empty() {
            return KeyReplacements::new();
        }
        let rules = &self.plan.key_rules;
        let given = self.plan.env(&Default::default());
        let host = cofferdam_git::users_environment();
        let credentials = self.plan.provider.secrets();
        let copied = self.copied_files.iter().flat_map(|file| file.list_secrets());
        let copied = copied.map(|(name, secret)| (name.as_str(), secret.as_str()));
        let mut keys: Vec<(&str, &str)> = (given.iter().chain(copied).chain(host.iter()))
            .filter(|(name, _)| rules.is_withheld(name))
            .chain(credentials.iter())
            .map(|(name, key)| (name, key.trim()))
            .filter(|(_, key)| key.len() >= MIN_SECRET_BYTES)
            .collect();
        keys.sort_by_key(|(_, key)| (std::cmp::Reverse(key.len()), *key));
        keys.dedup_by_key(|(_, key)| *key);

        let mut replacements = KeyReplacements::new();
        for file in self.copied_files.iter() {
            let text = decode_text(&file.content);
            for (name, key) in keys.iter().filter(|(_, key)| text.contains(key)) {
                let replacement = ((*key).to_owned(), self.gateway.get_placeholder(key));
                replacements.entry(file.name.clone()).or_default().push(replacement);
                if rules.is_withheld(name) && given.get(name).map(str::trim) != Some(key) {
                    self.events.warn(format!(
                        "{name} is a placeholder in the copy of {}; for programs in the sandbox to use the key, set it in .cofferdam/.env too, or add it to `expose_keys`",
                        file.name.display()
                    ));
                }
            }
        }
        replacements
    }
}

/// Copies `paths` from `checkout` to `worktree`, and returns those that do not exist.
pub(super) fn copy_all(
    paths: &[PathBuf],
    checkout: &Path,
    worktree: &Path,
    replacements: &KeyReplacements,
) -> Result<Vec<PathBuf>> {
    let mut missing = Vec::new();
    for path in paths {
        let source = checkout.join(path);
        if !source.try_exists().doing("read", &source)? {
            missing.push(path.clone());
            continue;
        }
        // The path itself is followed if it is a link, which would otherwise lead nowhere.
        let source = source.canonicalize().doing("read", &source)?;
        make_parents(worktree, path).doing("make room for", path)?;
        for entry in walkdir::WalkDir::new(&source) {
            let entry = entry.map_err(|cause| {
                (cause.path().unwrap_or(&source).to_owned(), io::Error::from(cause))
            });
            let entry = entry.or_else(|(path, cause)| Err(cause).doing("copy", &path))?;
            let below = entry.path().strip_prefix(&source).expect("it was found there");
            let name: PathBuf = path.join(below).components().collect();
            let destination = worktree.join(&name);
            let copied = match replacements.get(&name) {
                Some(keys) => copy_with_placeholders(entry.path(), &destination, keys),
                None => copy_one(entry.path(), &destination),
            };
            copied.doing("copy", entry.path())?;
        }
    }
    Ok(missing)
}

fn make_parents(worktree: &Path, path: &Path) -> io::Result<()> {
    let parent = path.parent().unwrap_or(Path::new(""));
    if parent
        .ancestors()
        .any(|above| !above.as_os_str().is_empty() && worktree.join(above).is_symlink())
    {
        return Err(io::Error::other("a folder above it is a symbolic link"));
    }
    fs::create_dir_all(worktree.join(parent))
}

/// Copies the regular file `source`, with each of `keys` replaced by its placeholder.
fn copy_with_placeholders(
    source: &Path,
    destination: &Path,
    keys: &[(String, String)],
) -> io::Result<()> {
    let mut content = fs::read(source)?;
    let existing = destination.symlink_metadata().ok();
    // The sandbox can read a committed key anyway, and replacing it would change a tracked file.
    let is_tracked = existing.as_ref().is_some_and(fs::Metadata::is_file);
    let committed = if is_tracked { fs::read(destination)? } else { Vec::new() };
    let committed = decode_text(&committed);
    for (key, placeholder) in keys.iter().filter(|(key, _)| !committed.contains(key)) {
        if encoding_rs::Encoding::for_bom(&content).is_some() {
            content = decode_text(&content).into_owned().into_bytes();
        }
        // By chunk, so that bytes in another encoding stay as they are.
        let chunks = content.utf8_chunks();
        content = chunks
            .flat_map(|chunk| {
                [chunk.valid().replace(key, placeholder).as_bytes(), chunk.invalid()].concat()
            })
            .collect();
    }
    if existing.is_some() {
        fs::remove_file(destination)?;
    }
    fs::write(destination, content)?;
    fs::set_permissions(destination, source.metadata()?.permissions())
}

/// Never writes through a link.
fn copy_one(source: &Path, destination: &Path) -> io::Result<()> {
    let (kind, existing) =
        (source.symlink_metadata()?.file_type(), destination.symlink_metadata().ok());
    if existing.is_some_and(|existing| !existing.is_dir()) {
        fs::remove_file(destination)?;
    }
    if kind.is_dir() {
        fs::create_dir_all(destination)?;
    } else if kind.is_symlink() {
        symlink(source.read_link()?, destination)?;
    } else if kind.is_file() {
        fs::copy(source, destination)?;
    }
    Ok(())
}

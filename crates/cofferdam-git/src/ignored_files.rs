//! Saves the ignored files that an agent created, in a commit of their own that never lands.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use cofferdam_core::{Result, Unsaved, UnsavedReason};

use crate::Oid;
use crate::file_import::{FileImport, ImportedFiles};
use crate::git::text_of;
use crate::ledger::Ledger;
use crate::private::pattern;
use crate::saving::{Secrets, Source};
use crate::script::{self, Place};

/// The file in a sandbox's git directory with the patterns of the ignored files that are not
/// listed. Without this file, none is listed.
pub(crate) const EXCLUDE_FILE: &str = "cofferdam/not-saved";
pub(crate) const BULK_PATTERNS: &str = include_str!("scripts/bulk_patterns.txt");
pub(crate) const MAX_FILE_BYTES: u64 = 10 << 20;
pub(crate) const MAX_TOTAL_BYTES: u64 = 50 << 20;
pub(crate) const MAX_FILE_COUNT: usize = 1000;
const MAX_FILES_PER_DIRECTORY: usize = 500;
const REF_KIND: &str = "ignored";

/// The ignored files of one repository in a sandbox.
#[derive(Debug, Default)]
pub(crate) struct IgnoredFiles {
    /// What hooks and copies created. A directory ends with `/`.
    setup_paths: BTreeSet<String>,
    /// What the last save listed as the agent's.
    agent_paths: BTreeSet<String>,
    /// The result of the last save.
    imported: ImportedFiles,
    /// A commit and its paths, which stay saved although the workspace may lack them: those of an
    /// earlier sandbox, or those that a check deleted.
    inherited: Option<(Oid, Vec<String>)>,
}

impl IgnoredFiles {
    /// Returns the ref of the saved files, if there is one.
    pub(crate) fn get_ref(ledger: &Ledger) -> Option<String> {
        Some(ledger.name(REF_KIND)).filter(|name| ledger.earlier.contains(name))
    }

    pub(crate) fn list_saved_paths(&self) -> BTreeSet<&String> {
        let inherited_paths = self.inherited.iter().flat_map(|(_, paths)| paths);
        inherited_paths.chain(&self.imported.stored_paths).collect()
    }

    pub(crate) fn list_unsaved(&self) -> impl Iterator<Item = Unsaved> {
        let setup = self.setup_paths.iter().map(|path| Unsaved::new(path, UnsavedReason::Setup));
        self.imported.unsaved.iter().cloned().chain(setup)
    }

    /// Marks those of `paths` that are new since the last save as created by a hook or a copy.
    pub(crate) async fn mark_as_setup(
        &mut self,
        place: &Place<'_>,
        mut paths: Vec<String>,
    ) -> Result<()> {
        paths.retain(|path| !self.agent_paths.contains(path));
        if paths.is_empty() {
            return Ok(());
        }
        let entries = collapse_large_directories(&paths);
        let patterns: Vec<u8> = entries.iter().flat_map(|path| pattern(Path::new(path))).collect();
        script::EXCLUDE_FROM_SAVES.text(place, &[text_of(&patterns) + "\n"]).await?;
        self.setup_paths.extend(entries);
        Ok(())
    }

    /// Keeps the saved files in later saves, if `current_paths` shows that a check deleted any.
    pub(crate) fn retain_deleted(&mut self, current_paths: &[String]) {
        let current: BTreeSet<&String> = current_paths.iter().collect();
        if let Some(commit) = &self.imported.commit
            && !self.imported.stored_paths.iter().all(|path| current.contains(path))
        {
            let paths = self.list_saved_paths().into_iter().cloned().collect();
            self.inherited = Some((commit.clone(), paths));
        }
    }

    /// Stores the files at `paths` that are within the limits and contain no secret, and updates
    /// the ref. `remaining_bytes` is what the save may still transfer.
    pub(crate) async fn save(
        &mut self,
        source: &impl Source,
        ledger: &mut Ledger,
        mut paths: Vec<String>,
        remaining_bytes: u64,
        secrets: &Secrets,
    ) -> Result<()> {
        if self.get_tip().is_none() {
            self.inherited = read_existing_commit(ledger).await?;
        }
        // A pattern cannot match a name that is not UTF-8 after a lossy conversion.
        paths.retain(|path| !self.setup_paths.contains(path));
        let (mut selected, mut skipped) = (Vec::new(), Vec::new());
        for path in collapse_large_directories(&paths) {
            let reason = if path.ends_with('/') && paths.contains(&path) {
                UnsavedReason::Repository
            } else if path.ends_with('/') || selected.len() == MAX_FILE_COUNT {
                UnsavedReason::TooLarge
            } else if secrets.redactor.contains_secret(&path) {
                UnsavedReason::Secret
            } else {
                selected.push(path);
                continue;
            };
            skipped.push(Unsaved::new(path, reason));
        }
        let import = FileImport {
            paths: selected,
            parent: self.inherited.as_ref().map(|(commit, _)| commit.clone()),
            message: "Ignored files",
            max_file_bytes: MAX_FILE_BYTES,
            max_total_bytes: MAX_TOTAL_BYTES.min(remaining_bytes),
            redactor: Some(secrets.redactor.clone()),
            deletes_missing: false,
        };
        let mut imported = match import.paths.is_empty() {
            true => ImportedFiles::default(),
            false => source.import_files(ledger, &import).await?,
        };
        imported.unsaved.extend(skipped);

        let new_tip = imported.commit.as_ref().or(import.parent.as_ref());
        if new_tip != self.get_tip() {
            let name = ledger.name(REF_KIND);
            match new_tip {
                Some(tip) => drop(ledger.hold(REF_KIND, tip).await?),
                None => ledger.delete(std::slice::from_ref(&name)).await?,
            }
            ledger.earlier.retain(|other| *other != name);
            ledger.earlier.extend(new_tip.map(|_| name));
        }
        self.imported = imported;
        self.agent_paths = paths.into_iter().collect();
        Ok(())
    }

    fn get_tip(&self) -> Option<&Oid> {
        self.imported.commit.as_ref().or(self.inherited.as_ref().map(|(commit, _)| commit))
    }
}

/// Reads the commit that an earlier process saved, and its paths.
async fn read_existing_commit(ledger: &Ledger) -> Result<Option<(Oid, Vec<String>)>> {
    let Some(name) = IgnoredFiles::get_ref(ledger) else { return Ok(None) };
    let Some(commit) = ledger.repository.resolve(&name).await? else { return Ok(None) };
    let list = ledger.repository.git("ls-tree").args(["-r", "-z", "--name-only", commit.as_str()]);
    let paths = list.text().await?.split_terminator('\0').map(str::to_owned).collect();
    Ok(Some((commit, paths)))
}

/// Replaces the `paths` in each directory that has too many by that directory, with a trailing
/// `/`. A directory that was replaced counts as one file of its parent.
fn collapse_large_directories(paths: &[String]) -> BTreeSet<String> {
    fn get_parent(path: &str) -> Option<&str> {
        path.trim_end_matches('/').rfind('/').map(|index| &path[..=index])
    }
    let mut file_counts: BTreeMap<&str, usize> = BTreeMap::new();
    for parent in paths.iter().filter_map(|path| get_parent(path)) {
        *file_counts.entry(parent).or_default() += 1;
    }
    let mut large_directories = BTreeSet::new();
    // A directory sorts before its subdirectories, so these are counted first.
    while let Some((directory, mut file_count)) = file_counts.pop_last() {
        if file_count > MAX_FILES_PER_DIRECTORY {
            large_directories.insert(directory);
            file_count = 1;
        }
        if let Some(parent) = get_parent(directory) {
            *file_counts.entry(parent).or_default() += file_count;
        }
    }
    let collapse = |path: &String| {
        let mut ancestors = path.match_indices('/').map(|(index, _)| &path[..=index]);
        ancestors.find(|ancestor| large_directories.contains(ancestor)).unwrap_or(path).to_owned()
    };
    paths.iter().map(collapse).collect()
}

//! Creates a commit on the host from files that `send_files.sh` prints. Unlike a snapshot, this
//! needs no free space in the sandbox, and the host can inspect each file before it is stored.

use std::collections::{BTreeMap, HashMap};
use std::io::{self, BufRead, BufReader, BufWriter, Read, Write};
use std::sync::LazyLock;
use std::time::{SystemTime, UNIX_EPOCH};

use cofferdam_core::secrets::Redactor;
use cofferdam_core::{IoContext, Result, Unsaved, UnsavedReason, blocking};
use tar::EntryType;
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio_util::io::SyncIoBridge;

use crate::git::{quoted, text_of};
use crate::script::MAX_ANSWER_BYTES;
use crate::{Oid, Repository, transfer};

/// One timestamp for all imports, so that unchanged files give the same commit at every save.
static COMMIT_TIMESTAMP: LazyLock<u64> =
    LazyLock::new(|| SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs());

/// The files to commit.
#[derive(Debug, Clone)]
pub(crate) struct FileImport {
    pub(crate) paths: Vec<String>,
    /// The commit whose files are updated, or `None` for a root commit.
    pub(crate) parent: Option<Oid>,
    pub(crate) message: &'static str,
    pub(crate) max_file_bytes: u64,
    pub(crate) max_total_bytes: u64,
    /// If set, a file that contains one of its secrets is not stored.
    pub(crate) redactor: Option<Redactor>,
    /// Whether a missing file is deleted from `parent`'s files, instead of being unreadable.
    pub(crate) deletes_missing: bool,
}

/// The result of a [`FileImport`].
#[derive(Debug, Default)]
pub(crate) struct ImportedFiles {
    /// `None` if no file was stored or deleted.
    pub(crate) commit: Option<Oid>,
    pub(crate) stored_paths: Vec<String>,
    pub(crate) unsaved: Vec<Unsaved>,
}

/// What was received for one path.
#[derive(Debug, Clone, Copy)]
enum FileState {
    Stored { mode: &'static str, mark: usize },
    Deleted,
    Unsaved(UnsavedReason),
}

impl FileImport {
    /// Builds the arguments of `send_files.sh`.
    pub(crate) fn build_arguments(&self) -> Vec<String> {
        let limits = [self.max_file_bytes, self.max_total_bytes];
        let limits = limits.map(|limit| limit.min(i64::MAX as u64).to_string());
        limits
            .into_iter()
            .chain(self.paths.iter().filter(|path| is_storable(path)).cloned())
            .collect()
    }

    /// Stores the files in `stream` in `repository`, all or none. No ref points to the commit.
    pub(crate) async fn receive(
        &self,
        repository: &Repository,
        stream: impl AsyncRead + Send + Unpin + 'static,
    ) -> Result<ImportedFiles> {
        let (objects, quarantine) = (repository.objects(), repository.quarantine()?);
        let stream = stream.take(self.max_total_bytes.saturating_add(MAX_ANSWER_BYTES));
        let (writer, reader) = tokio::io::duplex(256 << 10);
        let (input, output) = (SyncIoBridge::new(stream), SyncIoBridge::new(writer));
        let (import, destination) = (self.clone(), objects.clone());
        let conversion = blocking(move || {
            import
                .convert(BufReader::new(input), BufWriter::new(output))
                .doing("write to", &destination)
        });
        let command = repository.git("fast-import").arg("--quiet").durable();
        let command = command.writing_objects_to(quarantine.path(), repository);
        let (converted, stdout) = tokio::join!(conversion, command.feed(reader));
        let commit = text_of(&stdout.inspect_err(|error| remove_crash_report(&error.message))?);
        let mut imported = converted?;
        imported.commit = (!commit.is_empty()).then(|| commit.parse()).transpose()?;
        transfer::admit(quarantine.path(), &objects).doing("write to", &objects)?;
        Ok(imported)
    }

    /// Translates `input` into commands for `git fast-import`, which prints the commit's id.
    fn convert(
        &self,
        mut input: impl BufRead,
        mut output: impl Write,
    ) -> io::Result<ImportedFiles> {
        let unreadable = FileState::Unsaved(UnsavedReason::Unreadable);
        let mut states: BTreeMap<&str, FileState> =
            self.paths.iter().map(|path| (path.as_str(), unreadable)).collect();
        for line in (&mut input).split(b'\n') {
            let line = text_of(&line?);
            let Some((kind, path)) = line.split_once(' ') else { break };
            match (kind, states.get_mut(path)) {
                ("large", Some(state)) => *state = FileState::Unsaved(UnsavedReason::TooLarge),
                ("missing", Some(state)) if self.deletes_missing => *state = FileState::Deleted,
                _ => {}
            }
        }

        let mut archive = tar::Archive::new(input);
        archive.set_ignore_zeros(true);
        let mut link_targets: HashMap<String, FileState> = HashMap::new();
        let mut remaining_bytes = self.max_total_bytes;
        for (index, entry) in archive.entries()?.enumerate() {
            let mut entry = entry?;
            let name = String::from_utf8_lossy(&entry.path_bytes()).into_owned();
            let path = name.strip_prefix("./").unwrap_or(&name);
            let Some(state) = states.get_mut(path).filter(|_| is_storable(path)) else { continue };
            let link_name = entry.link_name_bytes().unwrap_or_default().into_owned();
            // Mark 1 is the commit.
            let (mark, size) = (index + 2, entry.size());
            let mode = if entry.header().mode()? & 0o100 == 0 { "100644" } else { "100755" };
            *state = match entry.header().entry_type() {
                EntryType::Link => {
                    link_targets.get(&text_of(&link_name)).copied().unwrap_or(unreadable)
                }
                EntryType::Symlink => {
                    let blob = (&link_name[..], link_name.len() as u64);
                    self.write_blob(&mut output, blob, "120000", mark)?
                }
                EntryType::Regular if size > self.max_file_bytes.min(remaining_bytes) => {
                    FileState::Unsaved(UnsavedReason::TooLarge)
                }
                EntryType::Regular => {
                    remaining_bytes -= size;
                    self.write_blob(&mut output, (&mut entry, size), mode, mark)?
                }
                _ => unreadable,
            };
            link_targets.insert(name, *state);
        }
        let imported = self.write_commit(&mut output, states)?;
        output.flush().map(|()| imported)
    }

    fn write_blob(
        &self,
        output: &mut impl Write,
        (mut content, size): (impl Read, u64),
        mode: &'static str,
        mark: usize,
    ) -> io::Result<FileState> {
        let mut scanned = Vec::new();
        if let Some(redactor) = &self.redactor {
            content.read_to_end(&mut scanned)?;
            if redactor.contains_secret(&scanned) {
                return Ok(FileState::Unsaved(UnsavedReason::Secret));
            }
        }
        write!(output, "blob\nmark :{mark}\ndata {size}\n")?;
        if io::copy(&mut Read::chain(&scanned[..], content), output)? < size {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        Ok(FileState::Stored { mode, mark })
    }

    fn write_commit(
        &self,
        output: &mut impl Write,
        states: BTreeMap<&str, FileState>,
    ) -> io::Result<ImportedFiles> {
        let mut imported = ImportedFiles::default();
        let mut file_commands = String::new();
        for (path, state) in states {
            match state {
                FileState::Stored { mode, mark } => {
                    file_commands += &format!("M {mode} :{mark} {}\n", quoted(path));
                    imported.stored_paths.push(path.to_owned());
                }
                FileState::Deleted => file_commands += &format!("D {}\n", quoted(path)),
                FileState::Unsaved(reason) => imported.unsaved.push(Unsaved::new(path, reason)),
            }
        }
        if file_commands.is_empty() {
            return Ok(imported);
        }
        let (message, timestamp) = (self.message, *COMMIT_TIMESTAMP);
        writeln!(output, "commit refs/cofferdam/import\nmark :1")?;
        writeln!(output, "committer Cofferdam <cofferdam@localhost> {timestamp} +0000")?;
        writeln!(output, "data {}\n{message}", message.len() + 1)?;
        if let Some(parent) = &self.parent {
            writeln!(output, "from {parent}")?;
        }
        // After a `reset` without a commit, git does not write the ref.
        writeln!(output, "{file_commands}\nget-mark :1\nreset refs/cofferdam/import\n")?;
        Ok(imported)
    }
}

/// Whether `path` is safe in a tree that `git fsck` has not checked, and fits on one line.
fn is_storable(path: &str) -> bool {
    let is_safe = |component: &str| {
        let visible = component.chars().filter(char::is_ascii).collect::<String>();
        let name = visible.trim_end_matches(['.', ' ']).to_ascii_lowercase();
        !matches!(component, "" | "." | "..")
            && !matches!(name.as_str(), ".git" | "git~1" | ".gitmodules")
    };
    !path.contains(['\n', '\0', '\\', char::REPLACEMENT_CHARACTER]) && path.split('/').all(is_safe)
}

/// Deletes the report that a failed `git fast-import` leaves in the git directory.
fn remove_crash_report(stderr: &str) {
    let prefix = "fast-import: dumping crash report to ";
    if let Some(path) = stderr.lines().next_back().and_then(|line| line.strip_prefix(prefix)) {
        let _ = std::fs::remove_file(path);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_that_git_rejects_are_not_storable() {
        for path in ["a/.git/config", ".GIT./x", "../a", "/a", "a/", "a\nb", ".g\u{200c}it/x"] {
            assert!(!is_storable(path), "{path}");
        }
        assert!(["src/lib/é.py", "日本", ".gitignore", "-a b"].into_iter().all(is_storable));
    }
}

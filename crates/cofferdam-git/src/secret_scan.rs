//! Finds secrets in outgoing commits: in their messages, and in the names and contents of their files.
//!
//! Every commit is scanned, since a later one does not remove a secret from the history.

use std::collections::{HashMap, HashSet};
use std::fmt;
use std::io;
use std::path::Path;

use cofferdam_core::secrets::{Redactor, SecretMatch, StreamScanner};
use cofferdam_core::{IoContext, Result};
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncBufRead, AsyncBufReadExt, AsyncReadExt, BufReader};

use crate::git::{failure, lines, text_of};
use crate::lfs::{self, MAX_POINTER_BYTES};
use crate::{Oid, Repository, Seed, Settings, Submodules};

const MAX_FINDINGS: usize = 1000;
const MESSAGE_LOCATION: &str = "its message";
const BUFFER_BYTES: usize = 64 * 1024;

/// The secrets that commits must not contain.
#[derive(Debug, Clone, Default)]
pub struct SecretScan {
    /// The secrets whose values are known.
    pub secrets: Redactor,
    /// The findings of an earlier scan, which may have known more values.
    pub recorded: Vec<CommittedSecret>,
}

/// An occurrence of a secret in a commit. It does not contain the secret.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct CommittedSecret {
    /// The variable or file that the secret came from.
    source: String,
    /// The file, file name or message that contains it.
    location: String,
    commit: Oid,
    /// The blob that contains it, or else the commit.
    object: Oid,
}

impl CommittedSecret {
    /// Whether the secret is in the message of `commit`.
    pub fn is_in_message_of(&self, commit: &Oid) -> bool {
        self.object == *commit && self.location == MESSAGE_LOCATION
    }
}

impl fmt::Display for CommittedSecret {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { source, location, commit, .. } = self;
        write!(formatter, "commit {} has the value of {source} in {location}", commit.short())
    }
}

/// A commit, or a file that a commit adds or changes.
struct Entry<'a> {
    commit: Oid,
    /// The commit itself, or the file's blob. `None` for a submodule.
    object: Option<Oid>,
    /// `None` for the commit itself.
    path: Option<&'a [u8]>,
    is_new_path: bool,
}

impl SecretScan {
    /// Returns the secrets in the commits that `head` has and `trusted` lack, oldest first. A value
    /// that the files of a `trusted` commit already contain is ignored.
    ///
    /// # Errors
    ///
    /// Fails if git cannot read the commits.
    pub async fn find_secrets(
        &self,
        repository: &Repository,
        settings: &Settings,
        head: &Oid,
        trusted: &[&Oid],
    ) -> Result<Vec<CommittedSecret>> {
        if (self.secrets.is_empty() && self.recorded.is_empty()) || trusted.contains(&head) {
            return Ok(Vec::new());
        }
        let mut findings = self.scan_repository(repository, settings, head, trusted, "").await?;
        let moved = Seed::detached(trusted.first().copied().unwrap_or(head).clone(), head.clone());
        for submodule in Submodules::find(repository, settings, &moved).await?.found {
            let Seed { base, start, .. } = &submodule.seed;
            let prefix = format!("{}/", submodule.position.path);
            let trusted = [base];
            let scan = self.scan_repository(
                &submodule.repository,
                &submodule.settings,
                start,
                &trusted,
                &prefix,
            );
            findings.extend(scan.await?);
        }
        Ok(findings)
    }

    /// `prefix` is the path of `repository` in the checkout.
    async fn scan_repository(
        &self,
        repository: &Repository,
        settings: &Settings,
        head: &Oid,
        trusted: &[&Oid],
        prefix: &str,
    ) -> Result<Vec<CommittedSecret>> {
        let listing = list_changes(repository, head, trusted).await?;
        let entries = parse_changes(&listing)?;
        let content_matches = self.scan_objects(repository, settings, &entries).await?;
        let mut committed_values = HashMap::new();
        let mut findings = Vec::new();
        for entry in &entries {
            let path = entry.path.map(|path| {
                self.secrets.redact(&format!("{prefix}{}", text_of(path))).into_owned()
            });
            for (found, object) in self.list_matches(entry, &content_matches) {
                if !committed_values.contains_key(found.bytes) {
                    committed_values
                        .insert(found.bytes, is_committed(repository, trusted, found.bytes).await?);
                }
                if committed_values[found.bytes] {
                    continue;
                }
                let location = match (&path, &object) {
                    (None, _) => MESSAGE_LOCATION.to_owned(),
                    (Some(path), None) => format!("the file name {path}"),
                    (Some(path), Some(_)) => path.clone(),
                };
                findings.push(CommittedSecret {
                    source: found.source.to_owned(),
                    location,
                    commit: entry.commit.clone(),
                    object: object.unwrap_or_else(|| entry.commit.clone()),
                });
            }
            if findings.len() >= MAX_FINDINGS {
                return Ok(findings);
            }
        }
        for recorded in &self.recorded {
            let entry =
                entries.iter().find(|entry| entry.object.as_ref() == Some(&recorded.object));
            if let Some(entry) = entry
                && !findings.iter().any(|finding| finding.object == recorded.object)
            {
                findings.push(CommittedSecret { commit: entry.commit.clone(), ..recorded.clone() });
            }
        }
        Ok(findings)
    }

    /// Returns the matches in the name of `entry`, then those in its content, each with its object.
    fn list_matches<'a>(
        &'a self,
        entry: &Entry,
        content_matches: &HashMap<Oid, Vec<SecretMatch<'a>>>,
    ) -> Vec<(SecretMatch<'a>, Option<Oid>)> {
        let mut name_scanner = StreamScanner::new(&self.secrets);
        if let Some(path) = entry.path.filter(|_| entry.is_new_path) {
            name_scanner.scan_chunk(path);
        }
        let in_name = name_scanner.matches().iter().map(|found| (*found, None));
        let in_content = entry.object.as_ref().and_then(|object| content_matches.get(object));
        let in_content =
            in_content.into_iter().flatten().map(|found| (*found, entry.object.clone()));
        in_name.chain(in_content).collect()
    }

    /// Streams the objects of `entries` through a scanner, and returns those with a match.
    async fn scan_objects<'a>(
        &'a self,
        repository: &Repository,
        settings: &Settings,
        entries: &[Entry<'_>],
    ) -> Result<HashMap<Oid, Vec<SecretMatch<'a>>>> {
        let objects: HashSet<&Oid> =
            entries.iter().filter_map(|entry| entry.object.as_ref()).collect();
        let mut matches = HashMap::new();
        if objects.is_empty() || self.secrets.is_empty() {
            return Ok(matches);
        }
        let request = lines(&objects);
        let cat_file = repository.git("cat-file").arg("--batch=%(objectsize)");
        let object_matches = &mut matches;
        let read_objects = |stdout| async move {
            let mut stdout = BufReader::with_capacity(BUFFER_BYTES, stdout);
            for object in objects {
                let mut scanner = StreamScanner::new(&self.secrets);
                let small_content = scan_object(&mut stdout, &mut scanner).await;
                let small_content =
                    small_content.doing("scan the object", Path::new(object.as_str()))?;
                if let Some(path) = lfs::locate_content(repository, settings, &small_content) {
                    let file = tokio::fs::File::open(&path).await.doing("read", &path)?;
                    let file = BufReader::with_capacity(BUFFER_BYTES, file);
                    scan_stream(file, &mut scanner).await.doing("read", &path)?;
                }
                if !scanner.matches().is_empty() {
                    object_matches.insert(object.clone(), scanner.matches().to_vec());
                }
            }
            Ok(())
        };
        cat_file.stream_stdout(request.as_bytes(), read_objects).await?;
        Ok(matches)
    }
}

/// Returns the raw diff of each outgoing commit. That of a merge has only what no parent has.
async fn list_changes(repository: &Repository, head: &Oid, trusted: &[&Oid]) -> Result<Vec<u8>> {
    let rev_list =
        repository.git("rev-list").args(["--reverse", head.as_str(), "--ignore-missing", "--not"]);
    let rev_list = rev_list.args(trusted.iter().map(|commit| commit.as_str())).arg("--");
    let commits = rev_list.bytes().await?;
    if commits.is_empty() {
        return Ok(commits);
    }
    let options = ["--stdin", "--always", "--root", "-r", "-c", "--raw", "-z", "--no-renames"];
    repository.git("diff-tree").args(options).feed(&commits[..]).await
}

/// Parses the output of [`list_changes`]. Deletions are left out.
fn parse_changes(listing: &[u8]) -> Result<Vec<Entry<'_>>> {
    let mut entries: Vec<Entry> = Vec::new();
    let mut fields = listing.split(|&byte| byte == 0);
    while let Some(field) = fields.next() {
        let field = text_of(field);
        let words: Vec<&str> = field.split_whitespace().collect();
        match (&words[..], entries.last()) {
            ([], _) => {}
            // The modes, then the ids, each with the parents' first; then the status.
            ([first, .., blob, status], Some(previous)) if first.starts_with(':') => {
                let mode = words[words.len() / 2 - 1];
                let entry = Entry {
                    commit: previous.commit.clone(),
                    object: (mode != "160000").then(|| blob.parse()).transpose()?,
                    path: fields.next(),
                    is_new_path: status.bytes().all(|letter| letter == b'A'),
                };
                entries.extend((mode != "000000").then_some(entry));
            }
            _ => {
                let commit: Oid = field.parse()?;
                entries.push(Entry {
                    object: Some(commit.clone()),
                    commit,
                    path: None,
                    is_new_path: false,
                });
            }
        }
    }
    Ok(entries)
}

/// Scans one response of `cat-file --batch`. Returns the content if it may be an LFS pointer.
async fn scan_object(
    mut stream: impl AsyncBufRead + Unpin,
    scanner: &mut StreamScanner<'_>,
) -> io::Result<Vec<u8>> {
    let mut header = String::new();
    stream.read_line(&mut header).await?;
    let size: u64 = header.trim().parse().map_err(|_| io::Error::other("git cannot read it"))?;
    let mut small_content = Vec::new();
    if size < MAX_POINTER_BYTES {
        (&mut stream).take(size).read_to_end(&mut small_content).await?;
        scanner.scan_chunk(&small_content);
    } else {
        scan_stream((&mut stream).take(size), scanner).await?;
    }
    // The newline after the content. It is missing if git has exited early.
    stream.read_u8().await?;
    Ok(small_content)
}

async fn scan_stream(
    mut stream: impl AsyncBufRead + Unpin,
    scanner: &mut StreamScanner<'_>,
) -> io::Result<()> {
    loop {
        let chunk = stream.fill_buf().await?;
        if chunk.is_empty() {
            return Ok(());
        }
        scanner.scan_chunk(chunk);
        let chunk_length = chunk.len();
        stream.consume(chunk_length);
    }
}

/// Whether a file of one of `commits` contains `value`, which git reads from its stdin.
async fn is_committed(repository: &Repository, commits: &[&Oid], value: &[u8]) -> Result<bool> {
    let commits: HashSet<&str> = commits.iter().map(|commit| commit.as_str()).collect();
    // Git would search for each line separately.
    if commits.is_empty() || value.contains(&b'\n') {
        return Ok(false);
    }
    let grep =
        repository.git("grep").args(["--quiet", "--fixed-strings", "--no-textconv", "-f", "-"]);
    let output = grep.args(commits).arg("--").attempt(value).await?;
    match output.status.code() {
        Some(code @ (0 | 1)) => Ok(code == 0),
        _ => Err(failure("grep", &output)),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn any_path_of_any_commit_is_parsed(path in "[a:0 \n]{1,45}", parent_count in 1..4usize, is_deleted: bool) {
            let [commit, old_blob, new_blob] = ["1", "2", "3"].map(|digit| digit.repeat(40));
            let record = format!(
                "{}{}{} {}{new_blob} {}",
                ":".repeat(parent_count),
                "100644 ".repeat(parent_count),
                if is_deleted { "000000" } else { "100644" },
                format!("{old_blob} ").repeat(parent_count),
                "M".repeat(parent_count),
            );
            let listing = format!("{commit}\0{record}\0{path}\0{commit}\0");
            let entries = parse_changes(listing.as_bytes()).unwrap();
            let files: Vec<_> = entries.iter().filter_map(|entry| Some((entry.path?, entry.object.as_ref()?.as_str()))).collect();
            let expected = [(path.as_bytes(), new_blob.as_str())];
            prop_assert_eq!(&files[..], &expected[usize::from(is_deleted)..]);
            prop_assert_eq!(entries.len(), 2 + files.len());
        }
    }
}

//! Finds what makes commits unusable even though git accepts them.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use cofferdam_core::Result;

use crate::git::text_of;
use crate::{Oid, Repository, Saved};

const GITLINK_MODE: &str = "160000";
/// The labels that git itself writes, so that other formats with these markers do not match.
const CONFLICT_MARKER_PATTERN: &str = "^(<{7} (HEAD|ours|Updated upstream|[0-9a-f]{7,})|>{7} (refs/heads/|theirs|Stashed changes|[0-9a-f]{7,}))";
const MAX_CONFLICTED_PATHS: usize = 20;

/// The paths at which commits are broken.
#[derive(Debug, Default)]
pub struct Defects {
    /// Gitlinks to commits that existed only in the sandbox.
    pub dangling_gitlinks: Vec<String>,
    /// Files that gained conflict markers. A new file, such as a test fixture, may have them.
    pub conflicted_paths: Vec<String>,
}

impl Repository {
    /// Returns the defects that the commits of `saved` add to `base`.
    ///
    /// # Errors
    ///
    /// Fails if git cannot read the commits.
    pub async fn find_defects(&self, base: &Oid, saved: &Saved) -> Result<Defects> {
        if saved.commits.is_empty() {
            return Ok(Defects::default());
        }
        let range = [base.as_str(), saved.head.as_str()];
        let diff = self.git("diff-tree").args(["-r", "-z", "--ignore-submodules=none"]).args(range);
        let raw_diff = text_of(&diff.bytes().await?);
        let fields: Vec<&str> = raw_diff.split('\0').collect();
        let mut defects = Defects::default();
        let mut has_modified_file = false;
        for [entry, path] in fields.as_chunks().0 {
            match entry.trim_start_matches(':').split(' ').collect::<Vec<_>>()[..] {
                [old_mode, GITLINK_MODE, _, commit, _] => {
                    let is_unregistered = old_mode != GITLINK_MODE
                        && !self.is_registered_submodule(&saved.head, path).await?;
                    if is_unregistered || self.is_adopted_commit(saved, commit).await? {
                        defects.dangling_gitlinks.push((*path).to_owned());
                    }
                }
                [.., "M"] => has_modified_file = true,
                _ => {}
            }
        }
        if has_modified_file {
            defects.conflicted_paths = self.find_added_conflict_markers(range).await?;
        }
        Ok(defects)
    }

    async fn is_registered_submodule(&self, commit: &Oid, path: &str) -> Result<bool> {
        let config = self.git("config").arg(format!("--blob={commit}:.gitmodules"));
        let config = config.args(["--no-includes", "-z", "--get-regexp", r"^submodule\..*\.path$"]);
        // A missing or invalid file registers nothing.
        let entries = text_of(&config.attempt(tokio::io::empty()).await?.stdout);
        let mut paths = entries.split('\0').filter_map(|entry| entry.split_once('\n'));
        Ok(paths.any(|(_, registered_path)| registered_path == path))
    }

    /// Whether `commit` was made in a submodule that the user has no copy of. Such commits are saved
    /// in this repository, where no `git submodule update` finds them.
    async fn is_adopted_commit(&self, saved: &Saved, commit: &str) -> Result<bool> {
        Ok(saved.side_work.iter().any(|name| name.contains("branch-submodule-commits"))
            && self.resolve(commit).await?.is_some())
    }

    async fn find_added_conflict_markers(&self, range: [&str; 2]) -> Result<Vec<String>> {
        let search = self.git("diff-tree").args(["-r", "-z", "--name-only", "--diff-filter=M"]);
        let search = search.args(["--no-textconv", "-G", CONFLICT_MARKER_PATTERN]).args(range);
        let candidates = search.bytes().await?;
        let mut paths = Vec::new();
        // The search also matches a commit that removes markers.
        for path in candidates.split(|&byte| byte == 0).filter(|path| !path.is_empty()) {
            let diff = self.git("diff-tree").env("GIT_LITERAL_PATHSPECS", "1");
            let diff = diff.args(["-r", "--unified=0", "--no-textconv"]).args(range);
            let patch = diff.arg("--").arg(OsStr::from_bytes(path)).text().await?;
            if patch.contains("\n+<<<<<<< ") || patch.contains("\n+>>>>>>> ") {
                paths.push(text_of(path));
            }
            if paths.len() == MAX_CONFLICTED_PATHS {
                break;
            }
        }
        Ok(paths)
    }
}

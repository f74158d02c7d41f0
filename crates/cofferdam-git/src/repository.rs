use std::path::{Path, PathBuf};

use cofferdam_core::{Error, ErrorKind, IoContext, Result};
use tempfile::TempDir;

use crate::Oid;
use crate::git::{Git, git, lines, text_of};

/// `git merge-tree --write-tree` came with this version.
const OLDEST_GIT: (u32, u32) = (2, 38);

/// The user's repository, seen from one of its checkouts.
#[derive(Debug, Clone)]
pub struct Repository {
    root: PathBuf,
    pub(crate) git_dir: PathBuf,
    common_dir: PathBuf,
    pub(crate) object_format: String,
    /// The configured hooks that must be disabled by name.
    hook_names: Vec<String>,
}

/// What a checkout has checked out.
#[derive(Debug, Clone)]
pub struct Head {
    /// The commit.
    pub commit: Oid,
    /// The branch, unless HEAD is detached.
    pub branch: Option<String>,
}

impl Repository {
    /// Finds the repository that `path` is in.
    pub async fn discover(path: &Path) -> Result<Self> {
        let locate = git(path, "rev-parse")
            .args(["--path-format=absolute", "--show-toplevel", "--git-dir", "--git-common-dir"])
            .arg("--show-object-format")
            .attempt(tokio::io::empty());
        let (located, version) = tokio::try_join!(locate, version())?;
        let refuse = |why: &str, hint: &str| {
            let path = std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
            Error::new(ErrorKind::Repository, format!("{} {why}", path.display())).with_hint(hint)
        };
        if !located.status.success() {
            let said = text_of(&located.stderr);
            return Err(if said.contains("not a git repository") {
                refuse(
                    "is not in a git repository",
                    "change to a checkout, or make one: git init && git add -A && git commit",
                )
            } else {
                refuse(&format!("is not a usable checkout: {said}"), "mend what git reports")
            });
        }
        let answers: Vec<&str> =
            str::from_utf8(&located.stdout).unwrap_or_default().lines().collect();
        let [root, git_dir, common_dir, object_format] = answers[..] else {
            return Err(refuse(
                "has a path that is not UTF-8 or holds a line break",
                "rename that folder",
            ));
        };
        let mut repository = Self {
            root: root.into(),
            git_dir: git_dir.into(),
            common_dir: common_dir.into(),
            object_format: object_format.into(),
            hook_names: Vec::new(),
        };
        // Git 2.54 has configured hooks, but not yet `hook.<event>.enabled`.
        if version.starts_with("2.54.") {
            repository.hook_names = repository.list_configured_hooks().await?;
        }
        Ok(repository)
    }

    async fn list_configured_hooks(&self) -> Result<Vec<String>> {
        let query = self.git("config").args(["--name-only", "--get-regexp", r"^hook\..*\.event$"]);
        let keys = query.answer().await?.unwrap_or_default();
        let names =
            keys.lines().filter_map(|key| key.strip_prefix("hook.")?.strip_suffix(".event"));
        Ok(names.map(str::to_owned).collect())
    }

    /// The top of the checkout.
    pub fn root(&self) -> &Path {
        &self.root
    }

    /// The git folder that all of the repository's checkouts share.
    pub fn common_dir(&self) -> &Path {
        &self.common_dir
    }

    pub(crate) fn objects(&self) -> PathBuf {
        self.common_dir.join("objects")
    }

    /// `git verb` here. The git folder is named, since with `core.worktree` nothing leads to it.
    pub(crate) fn git(&self, verb: &'static str) -> Git {
        git(&self.root, verb)
            .without_hooks(&self.hook_names)
            .env("GIT_DIR", &self.git_dir.to_string_lossy())
            .env("GIT_WORK_TREE", &self.root.to_string_lossy())
    }

    /// What is checked out now.
    pub async fn head(&self) -> Result<Head> {
        let branch = self.git("symbolic-ref").args(["--quiet", "HEAD"]).answer();
        let (commit, branch) = tokio::try_join!(self.resolve("HEAD"), branch)?;
        let commit = commit.ok_or_else(|| {
            Error::new(ErrorKind::Repository, "the branch that is checked out has no commit yet")
                .with_hint("make the first one: git add -A && git commit")
        })?;
        let branch = branch.and_then(|name| name.strip_prefix("refs/heads/").map(str::to_owned));
        Ok(Head { commit, branch })
    }

    /// The commit that a revision names, if any.
    pub async fn resolve(&self, revision: &str) -> Result<Option<Oid>> {
        let verify = self.git("rev-parse").args(["--quiet", "--verify", "--end-of-options"]);
        let found = verify.arg(format!("{revision}^{{commit}}")).answer().await?;
        found.map(|oid| oid.parse()).transpose()
    }

    /// Whether there is any sign of one, without asking git.
    pub(crate) fn may_have_submodules(&self) -> bool {
        self.root.join(".gitmodules").exists() || self.git_dir.join("modules").exists()
    }

    /// A submodule's repository, with no checkout.
    pub(crate) fn submodule_at(&self, git_dir: PathBuf) -> Self {
        Self { root: git_dir.clone(), common_dir: git_dir.clone(), git_dir, ..self.clone() }
    }

    /// The commit that `commit` records for a submodule at `path`.
    pub(crate) async fn gitlink(&self, commit: &Oid, path: &str) -> Result<Option<Oid>> {
        let entry = self.entry(commit, Path::new(path)).await?;
        let link = entry.strip_prefix("160000 commit ").and_then(|rest| rest.split_once('\t'));
        link.filter(|(_, found)| found.strip_suffix('\0') == Some(path))
            .map(|(id, _)| id.parse())
            .transpose()
    }

    /// The mode, kind and id of what a commit has at `path`, as `ls-tree` prints them, or nothing.
    pub async fn entry(&self, commit: &Oid, path: &Path) -> Result<String> {
        let list = self.git("ls-tree").env("GIT_LITERAL_PATHSPECS", "1");
        list.args(["-z", commit.as_str(), "--"]).arg(path).text().await
    }

    /// Those of `ids` that the repository has.
    pub(crate) async fn existing(&self, ids: impl Iterator<Item = &Oid>) -> Result<Vec<Oid>> {
        let asked = lines(ids);
        let check = self.git("cat-file").arg("--batch-check=%(objectname)");
        let listed = text_of(&check.feed(asked.as_bytes()).await?);
        Ok(listed.lines().filter_map(|line| line.parse().ok()).collect())
    }

    /// Reads the blobs that these lines name. Each comes with what follows the id on its line.
    pub(crate) async fn read_blobs(&self, lines: &[u8]) -> Result<Vec<(String, Vec<u8>)>> {
        let read = self.git("cat-file").args(["--buffer", "--batch=%(objectsize) %(rest)"]);
        let output = read.feed(lines).await?;
        let mut rest = &output[..];
        let next = || {
            let (header, body) = rest.split_at(rest.iter().position(|&byte| byte == b'\n')? + 1);
            let header = text_of(header);
            let (size, label) = header.split_once(' ')?;
            let (blob, after) = body.split_at_checked(size.parse().ok()?)?;
            rest = after.get(1..)?;
            Some((label.to_owned(), blob.to_vec()))
        };
        Ok(std::iter::from_fn(next).collect())
    }

    /// Whether a commit has a file at or below `path`.
    pub async fn tracks(&self, commit: &Oid, path: &Path) -> Result<bool> {
        Ok(!self.entry(commit, path).await?.is_empty())
    }

    /// The merge, rebase or the like that is in progress in this checkout.
    pub fn operation_in_progress(&self) -> Option<&'static str> {
        let markers = [
            ("MERGE_HEAD", "a merge"),
            ("rebase-merge", "a rebase"),
            ("rebase-apply", "a rebase or git am"),
            ("CHERRY_PICK_HEAD", "a cherry-pick"),
            ("REVERT_HEAD", "a revert"),
            ("sequencer", "a cherry-pick or a revert"),
        ];
        let has = |file: &str| self.git_dir.join(file).exists();
        let found = markers.into_iter().find(|(file, _)| has(file)).map(|(_, what)| what);
        // A reftable holds the two heads above, and only the waiting message is a file.
        found.or((has("reftable") && has("MERGE_MSG")).then_some("a cherry-pick or a revert"))
    }

    /// A folder for objects that are not ready yet. Git knows its prefix, and prunes a stale one.
    pub(crate) fn quarantine(&self) -> Result<TempDir> {
        let objects = self.objects();
        let folder = tempfile::Builder::new().prefix("tmp_objdir-cofferdam-").tempdir_in(&objects);
        folder.doing("write to", &objects)
    }
}

/// The host's version of git, unless it is too old.
pub async fn version() -> Result<String> {
    let said = git(Path::new("/"), "version").text().await?;
    let mut numbers = said.split([' ', '.']).filter_map(|word| word.parse::<u32>().ok());
    if numbers.next().zip(numbers.next()).is_some_and(|version| version < OLDEST_GIT) {
        return Err(Error::new(ErrorKind::Git, format!("{said} is too old"))
            .with_hint("install git 2.38 or later"));
    }
    Ok(said.trim_start_matches("git version ").to_owned())
}

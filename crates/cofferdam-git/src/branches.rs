//! The user's branches: where each is, and who is using it.

use std::fs;
use std::path::Path;

use cofferdam_core::{Error, ErrorKind, Result};

use crate::git::git;
use crate::{Oid, Repository};

/// A branch, and the checkout that has it checked out.
pub(crate) struct BranchState {
    pub(crate) tip: Oid,
    pub(crate) checkout: Option<Repository>,
}

impl Repository {
    /// Refuses a branch that cannot be made, or that unfinished work must not be put on.
    pub async fn validate_named_branch(&self, name: &str) -> Result<()> {
        let refuse =
            |message: String, hint| Err(Error::new(ErrorKind::Config, message).with_hint(hint));
        let check = self.git("check-ref-format").arg(format!("refs/heads/{name}"));
        if name.starts_with('-') || matches!(name, "HEAD" | "@") || check.answer().await?.is_none()
        {
            return refuse(
                format!("{name:?} is not a valid branch name"),
                "use a name such as agent/fix-42, with no spaces and none of ~ ^ : ? * [ \\",
            );
        }
        let family = format!("refs/heads/{}", name.split('/').next().unwrap_or(name));
        let list = self.git("for-each-ref").args(["--format=%(refname:strip=2)", &family]);
        for other in list.text().await?.lines().filter(|other| clashes(other, name)) {
            if other != name {
                let message = format!("git cannot have a branch {name} beside the branch {other}");
                return refuse(message, "choose another name");
            }
            if let Some(checkout) = self.branch_state(name).await?.and_then(|state| state.checkout)
            {
                let hint = "switch that checkout to another branch or, to land a run there, start it in that checkout without --branch";
                return refuse(
                    format!("branch {name} is checked out in {}", checkout.root().display()),
                    hint,
                );
            }
        }
        Ok(())
    }

    /// The tip of a named branch, if it exists. One that is only behind its upstream, as last
    /// fetched, is fast-forwarded first. The caller holds the branch's lock.
    pub async fn catch_up(&self, branch: &str) -> Result<Option<Oid>> {
        let format = "%(objectname) %(upstream) %(upstream:trackshort)";
        let Some(listed) = self.describe(branch, format).await? else { return Ok(None) };
        let fields: Vec<&str> = listed.split(' ').collect();
        let tip: Oid = fields[0].parse()?;
        if let [_, upstream, "<"] = fields[..]
            && upstream.starts_with("refs/remotes/")
            && self.detached_operation_on(branch).is_none()
            && let Some(BranchState { checkout: None, .. }) = self.branch_state(branch).await?
            && let Some(ahead) = self.resolve(upstream).await?
            && self.is_ancestor(&tip, &ahead).await?
        {
            self.update_refs(&format!("update refs/heads/{branch} {ahead} {tip}\n")).await?;
            return Ok(Some(ahead));
        }
        Ok(Some(tip))
    }

    pub(crate) async fn branch_state(&self, branch: &str) -> Result<Option<BranchState>> {
        let format = "%(objectname) %(HEAD)%(worktreepath)";
        let Some(listed) = self.describe(branch, format).await? else { return Ok(None) };
        let (tip, place) = listed.split_once(' ').unwrap_or((&listed, ""));
        let checkout = match place.split_at_checked(1) {
            Some(("*", _)) => Some(self.clone()),
            None | Some((_, "")) => None,
            Some((_, path)) => self.other_checkout(Path::new(path)).await?,
        };
        Ok(Some(BranchState { tip: tip.parse()?, checkout }))
    }

    /// For the first checkout git may give the path of the git folder, even of a bare one.
    async fn other_checkout(&self, path: &Path) -> Result<Option<Self>> {
        if git(path, "rev-parse").arg("--is-bare-repository").text().await? == "true" {
            return Ok(None);
        }
        let checkout = Self::discover(path).await?;
        Ok(Some(checkout).filter(|checkout| checkout.common_dir() == self.common_dir()))
    }

    /// The fields of `git for-each-ref` for one branch.
    async fn describe(&self, branch: &str, format: &str) -> Result<Option<String>> {
        let name = format!("refs/heads/{branch}");
        let list = self.git("for-each-ref").arg(format!("--format=%(refname) {format}"));
        // The pattern also matches branches below `name/`.
        Ok(list.arg(&name).text().await?.strip_prefix(&format!("{name} ")).map(str::to_owned))
    }

    /// A rebase or a bisection detaches HEAD, so its branch does not show as checked out.
    pub(crate) fn detached_operation_on(&self, branch: &str) -> Option<&'static str> {
        let markers = [
            ("rebase-merge/head-name", "a rebase"),
            ("rebase-apply/head-name", "a rebase"),
            ("BISECT_START", "a bisection"),
        ];
        let linked =
            fs::read_dir(self.common_dir().join("worktrees")).into_iter().flatten().flatten();
        let mut git_dirs = linked.map(|entry| entry.path()).chain([self.common_dir().to_owned()]);
        git_dirs.find_map(|git_dir| {
            let names_it = |file: &str| {
                let named = fs::read_to_string(git_dir.join(file)).unwrap_or_default();
                named.trim().trim_start_matches("refs/heads/") == branch
            };
            markers.into_iter().find(|(file, _)| names_it(file)).map(|(_, what)| what)
        })
    }

    /// The best common ancestor of two commits.
    pub async fn merge_base(&self, a: &Oid, b: &Oid) -> Result<Option<Oid>> {
        let base = self.git("merge-base").args([a.as_str(), b.as_str()]).answer().await?;
        base.map(|oid| oid.parse()).transpose()
    }

    /// Whether a commit is another, or in its history.
    pub async fn is_ancestor(&self, ancestor: &Oid, of: &Oid) -> Result<bool> {
        Ok(self.merge_base(ancestor, of).await?.as_ref() == Some(ancestor))
    }

    /// Has a branch hold `head`, if that takes no file or commit from anyone: it must not be in
    /// use, and nothing of it is dropped unless its tip is `replaceable`. Returns its tip.
    pub async fn park(&self, branch: &str, head: &Oid, replaceable: Option<&Oid>) -> Result<Oid> {
        let name = format!("refs/heads/{branch}");
        let Some(BranchState { tip, checkout }) = self.branch_state(branch).await? else {
            self.update_refs(&format!("create {name} {head}\n")).await?;
            return Ok(head.clone());
        };
        let base = self.merge_base(&tip, head).await?;
        let is_replaceable = replaceable == Some(&tip);
        if tip == *head || (base.as_ref() == Some(head) && !is_replaceable) {
            return Ok(tip);
        }
        let is_in_use = checkout.is_some() || self.detached_operation_on(branch).is_some();
        if is_in_use || !(is_replaceable || base.as_ref() == Some(&tip)) {
            return Err(Error::new(ErrorKind::Git, format!("you are using the branch {branch}")));
        }
        self.update_refs(&format!("update {name} {head} {tip}\n")).await.map(|()| head.clone())
    }

    /// Deletes a branch that is still at `tip` and is not checked out. Returns whether it is gone.
    pub async fn delete_branch(&self, branch: &str, tip: &Oid) -> Result<bool> {
        match self.branch_state(branch).await? {
            Some(BranchState { tip: now, checkout: None }) if now == *tip => {
                self.update_refs(&format!("delete refs/heads/{branch} {tip}\n")).await?;
                Ok(true)
            }
            state => Ok(state.is_none()),
        }
    }
}

/// Whether two branches cannot both exist.
pub(crate) fn clashes(a: &str, b: &str) -> bool {
    Path::new(a).starts_with(b) || Path::new(b).starts_with(a)
}

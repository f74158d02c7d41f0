use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use cofferdam_core::{ErrorKind, Result};

use crate::branches::BranchState;
use crate::checkout::{Difference, differences};
use crate::journal::Update;
use crate::{
    CommittedSecret, Lock, Oid, ProtectedPaths, Repository, SecretScan, Settings, filters,
};

/// An editor's `git status` holds the index for a moment, and the user may commit at any time.
const ATTEMPTS: u32 = 8;

/// A request to put a sandbox's commits on a branch.
#[derive(Debug, Clone)]
pub struct Landing<'a> {
    /// The branch to move.
    pub branch: &'a str,
    /// The commit to put on it.
    pub head: &'a Oid,
    /// The commit that the work grew from.
    pub start: &'a Oid,
    /// The latest of the work that the branch holds already; at first, `start`.
    pub landed: &'a Oid,
    /// Where the branch was last seen, or `None` if it is still to be made.
    pub last_seen: Option<&'a Oid>,
    /// Whether `last_seen` is only this sandbox's own earlier work, which `head` may replace.
    pub may_replace: bool,
    /// Whether `head` may be merged with what the branch has gained.
    pub may_merge: bool,
    /// Paths that the commits must not change.
    pub protected: &'a ProtectedPaths,
    /// A commit of the user's that the work may have merged, with its changes to those paths.
    pub users_own: Option<&'a Oid>,
    /// Secrets that the commits must not contain.
    pub secret_scan: &'a SecretScan,
    /// Where the changed files are.
    pub files: Files,
}

/// Where the files of the work are before it lands.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Files {
    /// In the commits only. A checkout of the branch must be brought up to date.
    InCommits,
    /// Already in the user's checkout, where the agent edited them.
    InCheckout,
}

/// How a [`Landing`] went.
#[derive(Debug, Clone, PartialEq)]
pub enum Verdict {
    /// The branch now points here.
    Moved(Oid),
    /// The branch already held everything.
    AlreadyThere,
    /// Nothing was touched.
    Refused(Refusal),
}

/// Why work cannot land.
#[derive(Debug, Clone, PartialEq)]
pub enum Refusal {
    /// It changes this protected path.
    Protected(PathBuf),
    /// A commit contains a secret.
    Secret(CommittedSecret),
    /// Any other reason, in words.
    Other(String),
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Protected(path) => write!(
                f,
                "the commits change {}, which is protected: review them first",
                path.display()
            ),
            Self::Secret(secret) => write!(f, "{secret}: rewrite the commits without it"),
            Self::Other(reason) => f.write_str(reason),
        }
    }
}

/// Why one attempt did not move the branch.
enum Obstacle {
    Lasting(String),
    /// Someone else was using the repository.
    Passing(String),
}

impl From<cofferdam_core::Error> for Obstacle {
    fn from(error: cofferdam_core::Error) -> Self {
        Self::Lasting(error.message)
    }
}

type Step<T> = Result<T, Obstacle>;

fn refuse<T>(reason: String) -> Step<T> {
    Err(Obstacle::Lasting(reason))
}

impl Landing<'_> {
    /// Moves the branch if that can be done without touching anything of the user's.
    pub async fn perform(&self, repository: &Repository, settings: &Settings) -> Verdict {
        let lock = match repository.lock_for_landing().await {
            Ok(lock) => lock,
            Err(error) => return Verdict::Refused(Refusal::Other(error.message)),
        };
        let mut attempt = 1;
        loop {
            match self.attempt(repository, settings, &lock).await {
                Ok(verdict) => return verdict,
                Err(Obstacle::Passing(_)) if attempt < ATTEMPTS => {
                    tokio::time::sleep(Duration::from_millis(10 << attempt)).await;
                    attempt += 1;
                }
                Err(Obstacle::Passing(reason)) => {
                    let reason = format!("the repository stayed busy: {reason}");
                    return Verdict::Refused(Refusal::Other(reason));
                }
                Err(Obstacle::Lasting(reason)) => return Verdict::Refused(Refusal::Other(reason)),
            }
        }
    }

    async fn attempt(
        &self,
        repository: &Repository,
        settings: &Settings,
        lock: &Lock,
    ) -> Step<Verdict> {
        let branch = self.branch;
        let expected = self.last_seen.unwrap_or(self.start);
        // The branch is nearly always where it was, so its relation to the work is asked at once.
        let trusted: Vec<&Oid> = [expected, self.start].into_iter().chain(self.users_own).collect();
        let (state, mut base, mut changed, secrets) = tokio::try_join!(
            repository.branch_state(branch),
            repository.merge_base(expected, self.head),
            differences(repository, expected, self.head),
            Box::pin(self.secret_scan.find_secrets(repository, settings, self.head, &trusted)),
        )?;
        let tip = match (&state, self.last_seen) {
            (Some(state), _) => &state.tip,
            (None, None) => self.start,
            (None, Some(_)) => return refuse(format!("{branch} was deleted during the run")),
        };
        if tip != expected {
            if !repository.is_ancestor(expected, tip).await? {
                return refuse(format!("{branch} was reset or rebased during the run"));
            }
            base = repository.merge_base(tip, self.head).await?;
        }

        let checkout = state.as_ref().and_then(|state| state.checkout.as_ref());
        let replaceable = self.may_replace && tip == expected && checkout.is_none();
        let new = match base {
            _ if tip == self.head && state.is_some() => return Ok(Verdict::AlreadyThere),
            Some(base) if base == *tip => self.head.clone(),
            _ if replaceable && repository.is_ancestor(self.start, self.head).await? => {
                self.head.clone()
            }
            Some(base) if base == *self.head => return Ok(Verdict::AlreadyThere),
            None => return refuse(format!("the work has no history in common with {branch}")),
            Some(_) if self.files == Files::InCheckout => {
                return refuse(format!("{branch} and the work have gone separate ways"));
            }
            // A merge would bring back what the agent took out, and is not what the check saw.
            Some(_) if !repository.is_ancestor(self.landed, self.head).await? => {
                return refuse(format!("the agent rewrote commits that {branch} already has"));
            }
            Some(_) => self.merge(repository, settings, tip).await?,
        };
        if tip != expected || new != *self.head {
            changed = differences(repository, tip, &new).await?;
        }
        if let Some(secret) = secrets.into_iter().next() {
            return Ok(Verdict::Refused(Refusal::Secret(secret)));
        }
        if let Some(path) = self.forbidden(repository, settings, &new, &changed).await? {
            return Ok(Verdict::Refused(Refusal::Protected(path)));
        }
        let old = [tip, self.landed];
        if let Some(objection) = filters::objection(repository, settings, self.head, old).await? {
            return refuse(objection);
        }
        self.require_idle(repository, checkout)?;
        self.move_branch(repository, state.as_ref(), &new, &changed, lock).await?;
        Ok(Verdict::Moved(new))
    }

    async fn merge(&self, repository: &Repository, settings: &Settings, tip: &Oid) -> Step<Oid> {
        let (branch, message) =
            (self.branch, format!("Merge an agent's work into {}", self.branch));
        if !self.may_merge {
            return refuse(format!("{branch} kept moving while the work was checked"));
        }
        let merged = repository.merge(settings, [tip, self.head], &message).await?;
        merged.or_else(|paths| refuse(format!("the commits conflict with {branch} in {paths}")))
    }

    /// The first protected path that is changed, and not just to what the user has there.
    async fn forbidden(
        &self,
        repository: &Repository,
        settings: &Settings,
        new: &Oid,
        changed: &[Difference],
    ) -> Step<Option<PathBuf>> {
        let mut touched = self.protected.select_protected(repository, settings, changed).await?;
        if let Some(users) = self.users_own.filter(|_| !touched.is_empty()) {
            let own = differences(repository, users, new).await?;
            touched =
                &touched & &self.protected.select_protected(repository, settings, &own).await?;
        }
        Ok(touched.pop_first())
    }

    /// Refuses while the user is in the middle of something that involves the branch.
    fn require_idle(&self, repository: &Repository, checkout: Option<&Repository>) -> Step<()> {
        let operation = repository.detached_operation_on(self.branch);
        match operation.or_else(|| checkout?.operation_in_progress()) {
            Some(what) => refuse(format!("{what} is in progress on {}", self.branch)),
            None => Ok(()),
        }
    }

    async fn move_branch(
        &self,
        repository: &Repository,
        state: Option<&BranchState>,
        new: &Oid,
        differences: &[Difference],
        lock: &Lock,
    ) -> Step<()> {
        let name = format!("refs/heads/{}", self.branch);
        let Some(BranchState { tip, checkout }) = state else {
            return repository
                .update_refs(&format!("create {name} {new}\n"))
                .await
                .map_err(classify);
        };
        let writes_files = self.files == Files::InCommits;
        let moved = match checkout {
            // Without files, only the index entries that differ change: what the user staged stays.
            Some(checkout) if writes_files || checkout.root() == repository.root() => {
                let branch = self.branch.to_owned();
                let update = Update { branch, old: tip.clone(), new: new.clone(), writes_files };
                checkout.update_checkout(&update, differences, lock).await
            }
            None if writes_files => {
                repository.update_refs(&format!("update {name} {new} {tip}\n")).await
            }
            _ => return refuse(format!("{} is no longer checked out", self.branch)),
        };
        moved.map_err(classify)
    }
}

fn classify(error: cofferdam_core::Error) -> Obstacle {
    let message = error.message.split_whitespace().collect::<Vec<_>>().join(" ");
    if error.kind == ErrorKind::Busy {
        Obstacle::Passing(message)
    } else {
        Obstacle::Lasting(message)
    }
}

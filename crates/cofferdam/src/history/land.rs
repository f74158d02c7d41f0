//! Landing a run's commits after the run.

use std::collections::BTreeSet;
use std::future::IntoFuture;

use cofferdam_core::{Env, Error, ErrorKind, Outcome, Result, RunId};
use cofferdam_git::{Files, Landing, Oid, ProtectedPaths, Refusal, SecretScan, Settings, Verdict};
use futures_util::future::BoxFuture;
use serde::Serialize;

use super::branches::is_behind;
use super::{Fate, PastRun, Record, State, Tips};
use crate::{Closed, Strategy};

/// Lands what a run has parked, as safely as the run itself would have. It runs no check.
#[must_use = "nothing happens until this is awaited"]
pub struct LandRun {
    pub(super) run: PastRun,
    pub(super) onto: Option<String>,
    pub(super) allows_protected: bool,
    pub(super) allows_secrets: bool,
    pub(super) variables: Vec<Env>,
}

/// How that went.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Landed {
    /// The run's id.
    pub id: RunId,
    /// Landed, no changes if there was nothing to land, or parked if nothing was touched.
    pub outcome: Outcome,
    /// The branch that now holds the commits.
    pub branch: Option<String>,
    /// The run's own commits, oldest first.
    pub commits: Vec<String>,
    /// The ref of the snapshot of uncommitted work, which never lands. `None` if the files are in
    /// the checkout already.
    pub uncommitted: Option<String>,
    /// Why the work stays parked.
    pub reason: Option<String>,
    /// Whether that is a change to a protected path, which [`LandRun::allow_protected`] lets land.
    pub protected: bool,
    /// Whether that is a secret in the commits, which [`LandRun::allow_secrets`] lets land.
    pub secret: bool,
    /// The install and build scripts that the commits add or modify.
    pub build_scripts: Vec<String>,
}

impl LandRun {
    /// Sets the branch to land on. The default is the one that the work was meant for or, if it
    /// is on its named branch already, the one that was checked out at the start.
    pub fn onto(mut self, branch: impl Into<String>) -> Self {
        self.onto = Some(branch.into());
        self
    }

    /// Lands changes to protected paths too. Look at them first: they can run on the host.
    pub fn allow_protected(mut self, allowed: bool) -> Self {
        self.allows_protected = allowed;
        self
    }

    /// Lands commits that contain a secret too.
    pub fn allow_secrets(mut self, allowed: bool) -> Self {
        self.allows_secrets = allowed;
        self
    }

    /// Also scans the commits for the secrets in `variables`. Those of `.env`, of the host and of the
    /// copied files are known already, as are those that the run found if it was not interrupted.
    pub fn scan_for(mut self, variables: Env) -> Self {
        self.variables.push(variables);
        self
    }

    async fn perform(mut self) -> Result<Landed> {
        let (_claim, mut work) = self.run.claim_closed().await?;
        let (tips, mut refusal) = (self.run.tips(&work).await?, None);
        let head = self.run.head(&work, &tips).await?;
        if let Some(head) = &head {
            let branch = self.destination(&work).await?;
            let tip = match tips.get(&branch) {
                Some(tip) => Some(tip.clone()),
                None => self.run.repository.tip(&branch).await?,
            };
            refusal = self.move_branch(&branch, tip.as_ref(), head, &work).await?;
            if refusal.is_none() {
                self.settle(&mut work, (&branch, tip), head).await?;
                self.delete_parking_branches(&tips, &branch, head).await?;
            }
        }
        let outcome = match (&head, &refusal) {
            (None, _) => Outcome::NoChanges,
            (_, None) => Outcome::Landed,
            (_, Some(_)) => Outcome::Parked,
        };
        let Closed { branch, commits, uncommitted, .. } = work;
        let uncommitted = uncommitted.filter(|_| self.run.record.strategy != Strategy::Head);
        let protected = matches!(refusal, Some(Refusal::Protected(_)));
        let secret = matches!(refusal, Some(Refusal::Secret(_)));
        let build_scripts = self.run.list_build_scripts();
        let (id, reason) = (self.run.record.id, refusal.map(|it| it.to_string()));
        Ok(Landed {
            id,
            outcome,
            branch,
            commits,
            uncommitted,
            reason,
            protected,
            secret,
            build_scripts,
        })
    }

    /// Records that `head` has landed on a branch that was at `tip`.
    async fn settle(
        &mut self,
        work: &mut Closed,
        (branch, tip): (&str, Option<Oid>),
        head: &Oid,
    ) -> Result<()> {
        let PastRun { record, repository } = &mut self.run;
        if let Some((last, tip)) = work.commits.last().zip(tip)
            && !is_behind(repository, &last.parse()?, head).await
        {
            // The user has rewritten them.
            let landed = repository.commits_between(&tip, head).await?;
            work.commits = landed.iter().map(Oid::to_string).collect();
        }
        work.branch = Some(branch.to_owned());
        (record.closed, record.fate) = (Some(work.clone()), Some(Fate::Landed));
        record.write()
    }

    /// Those that have nothing more than `head`, which has landed on `branch`.
    async fn delete_parking_branches(&self, tips: &Tips, branch: &str, head: &Oid) -> Result<()> {
        let repository = &self.run.repository;
        for (parking, tip) in tips.parked(self.run.id()) {
            if parking != branch && is_behind(repository, &tip, head).await {
                repository.delete_branch(&parking, &tip).await?;
            }
        }
        Ok(())
    }

    async fn destination(&self, work: &Closed) -> Result<String> {
        let record = &self.run.record;
        let usual = match &self.onto {
            Some(branch) => return Ok(branch.clone()),
            None if self.run.is_on_named_branch(work) => self.users_branch().await?,
            None if record.fate == Some(Fate::Landed) => work.branch.clone(),
            None if record.backlog_task.is_some() => self.users_branch().await?,
            None => record.target.clone(),
        };
        match usual {
            Some(branch) => Ok(branch),
            None => self.run.repository.head().await?.branch.ok_or_else(|| {
                Error::new(ErrorKind::Config, "HEAD is detached, so there is no branch to land on")
                    .with_hint("name one with --onto")
            }),
        }
    }

    /// The one that was checked out at the start, unless the work was based on another.
    async fn users_branch(&self) -> Result<Option<String>> {
        let PastRun { record, repository } = &self.run;
        let Some((name, was)) = &record.seed.target else { return Ok(None) };
        // A task's `base` is only where its host hooks ran.
        let base =
            if record.backlog_task.is_some() { &record.seed.start } else { &record.seed.base };
        let tip = repository.tip(name).await?;
        if !repository.is_ancestor(base, was).await?
            && !repository.is_ancestor(base, tip.as_ref().unwrap_or(was)).await?
        {
            let message =
                format!("the run's base has commits that {name} lacks, which would land too");
            return Err(Error::new(ErrorKind::Config, message)
                .with_hint("name the branch to land on with --onto"));
        }
        Ok(Some(name.clone()))
    }

    /// The last commit that the work shares with what the branch was, if the branch has dropped it.
    async fn dropped(&self, branch: &str, tip: &Oid, head: &Oid) -> Result<Option<Oid>> {
        let PastRun { record, repository } = &self.run;
        let was = match &record.seed.target {
            Some((name, was)) if name == branch => was,
            _ if record.target.as_deref() == Some(branch) => &record.seed.start,
            _ => return Ok(None),
        };
        repository.dropped_base(head, was, tip).await
    }

    /// Returns why not, if it is refused.
    async fn move_branch(
        &self,
        branch: &str,
        tip: Option<&Oid>,
        head: &Oid,
        work: &Closed,
    ) -> Result<Option<Refusal>> {
        let PastRun { record, repository } = &self.run;
        let start = &record.seed.start;
        let relation = async {
            match tip {
                Some(tip) => {
                    tokio::try_join!(
                        self.dropped(branch, tip, head),
                        repository.merge_base(tip, head)
                    )
                }
                None if record.strategy == Strategy::Branch(branch.to_owned()) => Ok((None, None)),
                None => Err(Error::new(ErrorKind::Config, format!("there is no branch {branch}"))
                    .with_hint("name one that exists with --onto")),
            }
        };
        let ((dropped, base), settings) = tokio::try_join!(relation, Settings::read(repository))?;
        if let Some(shared) = dropped {
            return Ok(Some(Refusal::Other(format!(
                "{branch} was reset or rebased, and a merge would bring back what it dropped: move the work with `git rebase --onto {branch} {:.10} {}`, then land again",
                shared.as_str(),
                work.branch.as_deref().unwrap_or("BRANCH"),
            ))));
        }
        let unprotected = ProtectedPaths::default();
        let secret_scan = match self.allows_secrets {
            true => SecretScan::default(),
            false => self.run.load_secret_scan(&self.variables).await?,
        };
        let mut landing = Landing {
            branch,
            head,
            start,
            landed: base.as_ref().unwrap_or(start),
            last_seen: tip,
            may_replace: false,
            may_merge: true,
            users_own: None,
            secret_scan: &secret_scan,
            protected: if self.allows_protected { &unprotected } else { &record.protected },
            files: Files::InCommits,
        };
        let mut verdict = landing.perform(repository, &settings).await;
        // Under that strategy, the files that are in the way are the agent's own.
        if matches!(verdict, Verdict::Refused(_))
            && record.strategy == Strategy::Head
            && record.checkout == repository.root()
            && record.target.as_deref() == Some(branch)
        {
            landing.files = Files::InCheckout;
            verdict = landing.perform(repository, &settings).await;
        }
        Ok(match verdict {
            Verdict::Refused(refusal) => Some(refusal),
            Verdict::Moved(_) | Verdict::AlreadyThere => None,
        })
    }
}

impl PastRun {
    /// Lists the install and build scripts in all of the run's reports.
    pub(super) fn list_build_scripts(&self) -> Vec<String> {
        let paths = self.record.runs.iter().flat_map(|report| &report.build_scripts);
        paths.collect::<BTreeSet<_>>().into_iter().cloned().collect()
    }

    /// Lists the protected paths that `land` would ask about, for a run in `state` whose last commit
    /// is `head`. The list is empty if git no longer has the commits.
    pub(super) async fn list_protected_changes(
        &self,
        state: State,
        head: Option<&Oid>,
    ) -> Vec<String> {
        let is_pending = matches!(state, State::Parked | State::Failed | State::Cancelled);
        let Some(head) = head.filter(|_| is_pending) else { return Vec::new() };
        let Record { seed, protected, .. } = &self.record;
        let base = seed.target.as_ref().map_or(&seed.base, |(_, tip)| tip);
        let paths = protected.list_changed(&self.repository, base, head).await.unwrap_or_default();
        paths.iter().map(|path| path.to_string_lossy().into_owned()).collect()
    }
}

impl IntoFuture for LandRun {
    type Output = Result<Landed>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(self.perform())
    }
}

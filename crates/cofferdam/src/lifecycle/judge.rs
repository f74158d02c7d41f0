//! Decides whether the commits hold all of the agent's work, and commits it where the agent made none.

use std::collections::HashSet;

use cofferdam_core::{Result, Stop, format_size};
use cofferdam_git::{AutoCommit, MAX_AUTO_COMMIT_BYTES, Oid};

use super::cancel::Cancel;
use super::commands::Background;
use super::session::{Session, Work, live};
use super::{Errand, Job, instructions};
use crate::Strategy;

const MAX_SUBJECT_BYTES: usize = 70;
const MAX_LISTED_PATHS: usize = 20;

/// Why saved work cannot land.
pub(super) struct Rejection {
    pub(super) stop: Stop,
    pub(super) reason: String,
    /// What the agent is told, if another iteration can fix the cause.
    pub(super) feedback: Option<String>,
}

impl Rejection {
    pub(super) fn new(stop: Stop, reason: impl Into<String>) -> Self {
        Self { stop, reason: reason.into(), feedback: None }
    }

    /// Returns a rejection whose `reason` goes back to the agent.
    pub(super) fn retryable(stop: Stop, reason: String) -> Self {
        Self { stop, feedback: Some(instructions::build_rejection_feedback(&reason)), reason }
    }
}

/// What the commits lack of the work in the sandbox.
pub(super) struct Omissions {
    uncommitted_paths: Vec<String>,
    dangling_gitlinks: Vec<String>,
}

impl Omissions {
    /// Returns a clause that names the omissions, if there are any.
    pub(super) fn describe(&self) -> Option<String> {
        let files = (!self.uncommitted_paths.is_empty()).then(|| {
            format!("these changes are not committed: {}", format_paths(&self.uncommitted_paths))
        });
        let gitlinks = describe_dangling_gitlinks(&self.dangling_gitlinks);
        gitlinks.into_iter().chain(files).reduce(|first, second| format!("{first}; {second}"))
    }

    /// Returns their description if they are acceptable: uncommitted files are, where a check shows
    /// that the commits work without them.
    pub(super) fn accept(&self, job: &Job) -> Result<Option<String>, Rejection> {
        let is_checked = job.options.check.is_some() || job.options.is_checked_later;
        match self.describe() {
            Some(reason) if !is_checked || !self.dangling_gitlinks.is_empty() => {
                Err(Rejection::new(Stop::Uncommitted, reason))
            }
            description => Ok(description),
        }
    }
}

fn describe_dangling_gitlinks(paths: &[String]) -> Option<String> {
    (!paths.is_empty()).then(|| {
        format!(
            "a nested git repository is committed as a pointer (gitlink) that nobody else can fetch, without its files: {}",
            format_paths(paths)
        )
    })
}

fn format_paths(paths: &[String]) -> String {
    let listed = paths[..paths.len().min(MAX_LISTED_PATHS)].join(", ");
    match paths.len().saturating_sub(MAX_LISTED_PATHS) {
        0 => listed,
        hidden_count => format!("{listed} and {hidden_count} more"),
    }
}

fn reject_conflict_markers(paths: &[String]) -> Result<(), Rejection> {
    if paths.is_empty() {
        return Ok(());
    }
    let paths = format_paths(paths);
    Err(Rejection::retryable(Stop::Conflict, format!("conflict markers are committed in {paths}")))
}

impl Session {
    /// Commits the files of an agent that has made no commit, and returns what the commits still
    /// lack. `non_agent_commits` are those from before the run, and those made for the agent.
    pub(super) async fn inspect_work(
        &mut self,
        job: &Job,
        non_agent_commits: &mut HashSet<Oid>,
        cancel: &Cancel,
    ) -> Result<Result<Omissions, Rejection>> {
        let saved = self.vault.saved();
        if saved.busy {
            let reason = "the agent left a merge or a rebase half done";
            return Ok(Err(Rejection::new(Stop::UnfinishedMerge, reason)));
        }
        let is_in_checkout = self.plan.options.strategy == Strategy::Head;
        let has_own_commit = saved.commits.iter().any(|commit| {
            !non_agent_commits.contains(&commit.id) && !self.record.merges.contains(&commit.id)
        });
        let mut uncommitted_paths = Vec::new();
        // Files are never taken out of the user's own checkout for a check, so there they are committed.
        if (is_in_checkout && job.options.check.is_some())
            || (!has_own_commit && job.options.commits_leftovers)
        {
            if let Err(rejection) = self.commit_for_agent(job, cancel).await? {
                return Ok(Err(rejection));
            }
            non_agent_commits.extend(self.commit_ids());
        } else if job.options.commits_leftovers && !is_in_checkout {
            uncommitted_paths = self.vault.list_uncommitted_paths();
        }
        if job.options.commits_leftovers && !is_in_checkout {
            uncommitted_paths.extend(self.vault.list_unreadable_paths());
        }
        let base = self.find_work_base().await?;
        let defects = self.plan.repository.find_defects(&base, self.vault.saved()).await?;
        Ok(reject_conflict_markers(&defects.conflicted_paths).map(|()| Omissions {
            uncommitted_paths,
            dangling_gitlinks: defects.dangling_gitlinks,
        }))
    }

    /// Rejects commits with conflict markers or dangling gitlinks, whoever made them.
    pub(super) async fn validate_commits(&self) -> Result<Result<(), Rejection>> {
        let base = self.find_work_base().await?;
        let defects = self.plan.repository.find_defects(&base, self.vault.saved()).await?;
        Ok(match describe_dangling_gitlinks(&defects.dangling_gitlinks) {
            Some(reason) => Err(Rejection::new(Stop::Uncommitted, reason)),
            None => reject_conflict_markers(&defects.conflicted_paths),
        })
    }

    /// Returns the commit that the run's own changes are relative to.
    async fn find_work_base(&self) -> Result<Oid> {
        let (repository, saved) = (&self.plan.repository, self.vault.saved());
        // What the sandbox has merged of the user's branch is not the run's doing.
        let mut base = self.seed.start.clone();
        if let Some((_, tip)) = self.seed.target.as_ref().filter(|(_, tip)| *tip != base)
            && let Some(merged) = repository.merge_base(tip, &saved.head).await?
            && repository.is_ancestor(&base, &merged).await?
        {
            base = merged;
        }
        Ok(base)
    }

    pub(super) fn commit_ids(&self) -> HashSet<Oid> {
        self.vault.saved().commits.iter().map(|commit| commit.id.clone()).collect()
    }

    async fn commit_for_agent(
        &mut self,
        job: &Job,
        cancel: &Cancel,
    ) -> Result<Result<(), Rejection>> {
        let describe = |cause: String| format!("the agent's files could not be committed: {cause}");
        let leftovers = self.vault.leftovers(live(&self.runner)?).await?;
        for path in &leftovers.oversized_paths {
            let limit = format_size(MAX_AUTO_COMMIT_BYTES);
            self.events.warn(format!("{path} is larger than {limit}, so it was not committed"));
        }
        let command = match leftovers.commit {
            AutoCommit::None => return Ok(Ok(())),
            AutoCommit::Entangled(path) => {
                let cause = format!("{path} also holds changes that are not the agent's");
                return Ok(Err(Rejection::new(Stop::CommitRejected, describe(cause))));
            }
            AutoCommit::Command(command) => command,
        };
        // The repository's own hooks may run.
        self.ensure_gateway(&job.env, cancel).await?;
        let headline = job.prompt.headline();
        let subject = match self.events.redactor.contains_secret(&headline) {
            true => "Apply the agent's changes".to_owned(),
            false => self.events.redactor.excerpt(&headline, MAX_SUBJECT_BYTES),
        };
        let mut errand = Errand::new(command.envs(&self.job_env(job)), job.options.check_timeout);
        errand.input = format!(
            "{subject}\n\nCofferdam committed these changes for the agent, in run {}.\n",
            self.plan.id
        )
        .into();
        self.work = Work::Unsaved;
        let runner = live(&self.runner)?;
        let commit_result = errand
            .run_shown("git commit", runner, &mut self.events, cancel, Background::Kill)
            .await?;
        self.save().await?;
        Ok(commit_result.map_err(|failure| {
            Rejection::retryable(Stop::CommitRejected, describe(format!("`git commit` {failure}")))
        }))
    }
}

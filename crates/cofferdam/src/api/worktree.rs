use std::future::IntoFuture;
use std::path::PathBuf;
use std::sync::Arc;

use cofferdam_core::{Agent, Event, Provider, Result, RunId};
use futures_util::future::BoxFuture;
use tokio_util::sync::CancellationToken;

use super::options::{SandboxOptions, Scope};
use super::{Closed, Hook, OpenSandbox, Repo, Run, Strategy};
use crate::copied_files::CopiedFiles;
use crate::lifecycle::{Redactor, collect_secrets, validate_named_branch};
use crate::{PastRun, Prompt, dotenv};

/// Options for a [`Worktree`], which all its sandboxes get.
#[must_use = "nothing happens until this is awaited"]
pub struct OpenWorktree {
    repo: Repo,
    id: RunId,
    sandbox: SandboxOptions,
    scope: Scope,
}

/// A line of work that outlives its sandboxes. Each one, of any provider, starts from the commits
/// and the uncommitted files that the last one left. One can be open at a time.
///
/// Between them the work is in the repository's refs, so dropping this loses nothing. Ignored files
/// do not carry over: each sandbox makes its own, with the hooks and `copy_to_worktree`.
pub struct Worktree {
    repo: Repo,
    id: RunId,
    sandbox: SandboxOptions,
    scope: Scope,
}

impl OpenWorktree {
    pub(super) fn new(repo: Repo) -> Self {
        Self {
            repo,
            id: RunId::generate(),
            sandbox: SandboxOptions::default(),
            scope: Scope::default(),
        }
    }

    cofferdam_core::setters! { this;
        /// Takes this branch for the one that is checked out, whichever really is.
        fn for_branch(name: impl Into<String>) {
            this.sandbox.users_branch = Some(name.into());
        }
        /// Marks this as the work of the backlog task `task_id`. Its named branch then only stages
        /// commits: its state is `landed` once [`Sandbox::land`](crate::Sandbox::land) has moved the user's.
        fn for_task(task_id: impl Into<String>) {
            this.sandbox.task_id = Some(task_id.into());
        }
        /// Runs the host hooks on the commit with the full id `commit`. The sandbox checks out the
        /// commit that the work starts from only afterwards.
        fn host_hooks_commit(commit: impl Into<String>) {
            this.sandbox.host_hooks_commit = Some(commit.into());
        }
        /// Goes on with the work of an earlier worktree or run, under its id and with its strategy.
        fn continuing(earlier: &PastRun) {
            (this.id, this.sandbox.strategy) = (earlier.id().clone(), earlier.record.strategy.clone());
        }
    }

    /// Checks that `agent` would find its key in a `sandbox` of this worktree. It starts nothing.
    ///
    /// # Errors
    ///
    /// Returns the agent's own error, which names the variables that it accepts.
    pub fn require_key_for(&self, sandbox: &impl Provider, agent: &impl Agent) -> Result<()> {
        let env = sandbox.environment().overlaid(&self.scope.env);
        crate::lifecycle::find_keys(&self.repo.0, env, agent).map(drop)
    }

    /// Returns the secrets that a sandbox of `provider` knows before any agent runs.
    ///
    /// # Errors
    ///
    /// Fails if `.env` is invalid.
    pub async fn load_redactor(self, provider: &dyn Provider) -> Result<Redactor> {
        let copied_files =
            CopiedFiles::load(self.repo.root(), &self.sandbox.copy_to_worktree).await?;
        Ok(collect_secrets(
            provider,
            &dotenv::load(self.repo.root())?,
            &self.scope.env,
            &copied_files,
        ))
    }

    sandbox_options!();
    scope_options!();
}

impl IntoFuture for OpenWorktree {
    type Output = Result<Worktree>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        let Self { repo, id, mut sandbox, scope } = self;
        Box::pin(async move {
            if sandbox.strategy == Strategy::Head {
                return crate::lifecycle::refuse(
                    "a worktree is apart from your checkout, so it cannot have the head strategy",
                    "use the default strategy, merge-to-head, or a named branch",
                );
            }
            validate_named_branch(&repo.0, &sandbox).await?;
            sandbox.worktree = Some((id.clone(), sandbox.strategy.clone()));
            Ok(Worktree { repo, id, sandbox, scope })
        })
    }
}

impl Worktree {
    /// The id that its runs, its record and its refs carry.
    pub fn id(&self) -> &RunId {
        &self.id
    }

    /// As [`Repo::run`], on this work.
    pub fn run(&self, sandbox: impl Provider, agent: impl Agent, prompt: impl Into<Prompt>) -> Run {
        self.repo.run(sandbox, agent, prompt).with(self.sandbox.clone(), self.scope.clone())
    }

    /// As [`Repo::interactive`], on this work.
    pub fn interactive(&self, sandbox: impl Provider, agent: impl Agent) -> Run {
        self.repo.interactive(sandbox, agent).with(self.sandbox.clone(), self.scope.clone())
    }

    /// As [`Repo::sandbox`], on this work.
    pub fn sandbox(&self, sandbox: impl Provider) -> OpenSandbox {
        self.repo.sandbox(sandbox).with(self.sandbox.clone(), self.scope.clone())
    }

    /// Says where all its work is. Uncommitted files stay saved, at [`Closed::uncommitted`].
    pub async fn close(self) -> Result<Closed> {
        match PastRun::open_if_begun(&self.repo.0, &self.id)? {
            Some(mut run) => Ok(run.claim_closed().await?.1),
            None => Ok(Closed::default()),
        }
    }
}

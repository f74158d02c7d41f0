use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use cofferdam_core::runner::MAX_LINE_BYTES;
use cofferdam_core::{Env, Event, Installation, ModelApi, RunId, User};
use cofferdam_git::Limits;
use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;

use super::Budget;
use crate::answer::Wanted;
use crate::{Earlier, Egress};

const MINUTE: Duration = Duration::from_secs(60);

/// Where a sandbox's commits go.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Strategy {
    /// To the branch that was checked out at the start, once a run has finished.
    #[default]
    MergeToHead,
    /// To this branch, after every iteration. It is made if it does not exist.
    Branch(String),
    /// The agent edits the user's own checkout, uncommitted and ignored files included.
    Head,
}

/// When work is checked and landed.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Land {
    /// Once, when the run has finished.
    #[default]
    WhenFinished,
    /// After each iteration, for prompts that close one task a round.
    EachIteration,
}

/// A shell command that prepares a sandbox.
#[derive(Debug, Clone)]
pub struct Hook {
    pub(crate) command: String,
    pub(crate) timeout: Duration,
    pub(crate) user: User,
    pub(crate) is_cached: bool,
}

impl Hook {
    /// A hook with ten minutes to finish.
    pub fn new(command: impl Into<String>) -> Self {
        Self { command: command.into(), timeout: 10 * MINUTE, user: User::Agent, is_cached: true }
    }

    /// Sets how long it may take.
    #[must_use]
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = timeout;
        self
    }

    /// Runs it as root. Only a sandbox hook may ask, and only of a provider that has a root.
    #[must_use]
    pub fn root(mut self, as_root: bool) -> Self {
        self.user = if as_root { User::Root } else { User::Agent };
        self
    }

    /// With `false`, this sandbox hook and those after it run even when `setup_cache` has the rest.
    #[must_use]
    pub fn cache(mut self, is_cached: bool) -> Self {
        self.is_cached = is_cached;
        self
    }
}

impl From<&str> for Hook {
    fn from(command: &str) -> Self {
        Self::new(command)
    }
}

impl From<String> for Hook {
    fn from(command: String) -> Self {
        Self::new(command)
    }
}

pub(crate) type Subscriber = Arc<dyn Fn(&Event) + Send + Sync>;

/// What can be set for a sandbox as a whole, and also for one run in it.
#[derive(Clone, Default)]
pub(crate) struct Scope {
    pub(crate) env: Env,
    pub(crate) subscribers: Vec<Subscriber>,
    pub(crate) cancellations: Vec<CancellationToken>,
}

#[derive(Clone, Default)]
pub(crate) struct SandboxOptions {
    /// The id and the strategy of the worktree that the sandbox is opened on.
    pub(crate) worktree: Option<(RunId, Strategy)>,
    pub(crate) strategy: Strategy,
    pub(crate) base: Option<String>,
    /// What stands in for the branch that is checked out.
    pub(crate) users_branch: Option<String>,
    /// The id of the backlog task whose commits the named branch stages.
    pub(crate) task_id: Option<String>,
    /// The commit that host hooks run on, in place of the base.
    pub(crate) host_hooks_commit: Option<String>,
    pub(crate) copy_to_worktree: Vec<PathBuf>,
    pub(crate) host_worktree_hooks: Vec<Hook>,
    pub(crate) host_sandbox_hooks: Vec<Hook>,
    pub(crate) sandbox_hooks: Vec<Hook>,
    pub(crate) setup_cache: Vec<PathBuf>,
    pub(crate) protected_paths: Vec<PathBuf>,
    /// Commands that the caller runs on the host, whose files are protected.
    pub(crate) host_commands: Vec<String>,
    pub(crate) unprotected: bool,
    pub(crate) share_objects: bool,
    pub(crate) state_dir: Option<PathBuf>,
    /// For a provider that makes its own image.
    pub(crate) agents: Vec<Installation>,
    pub(crate) network: NetworkOptions,
    pub(crate) transfer: Limits,
    pub(crate) max_log_size: Option<u64>,
    pub(crate) hurry: CancellationToken,
}

#[derive(Clone, Default)]
pub(crate) struct NetworkOptions {
    pub(crate) egress: Option<Egress>,
    pub(crate) exposed_keys: Vec<String>,
    /// Those of agents that are not built in.
    pub(crate) model_apis: Vec<ModelApi>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct RunOptions {
    pub(crate) max_iterations: u32,
    pub(crate) completion_signals: Vec<String>,
    pub(crate) give_up_signals: Vec<String>,
    pub(crate) time_limit: Duration,
    pub(crate) budget: Option<Budget>,
    pub(crate) max_stalled: u32,
    pub(crate) max_line_size: u64,
    pub(crate) idle_timeout: Duration,
    pub(crate) completion_timeout: Duration,
    pub(crate) check: Option<String>,
    pub(crate) check_retries: u32,
    pub(crate) check_timeout: Duration,
    pub(crate) land: Land,
    pub(crate) commits_leftovers: bool,
    /// Describes the caller, so a resumed run does not inherit it.
    #[serde(skip)]
    pub(crate) is_checked_later: bool,
    pub(crate) fresh_sandbox: bool,
    pub(crate) checkpoint_interval: Duration,
    pub(crate) conversation: Option<Earlier>,
    pub(crate) forks: bool,
    pub(crate) output: Option<Wanted>,
    pub(crate) max_retries: u32,
    pub(crate) is_interactive: bool,
}

impl Default for RunOptions {
    fn default() -> Self {
        Self {
            max_iterations: 1,
            completion_signals: vec!["<promise>COMPLETE</promise>".to_owned()],
            give_up_signals: vec!["<promise>GIVE_UP</promise>".to_owned()],
            time_limit: 12 * 60 * MINUTE,
            budget: None,
            max_stalled: 3,
            max_line_size: MAX_LINE_BYTES as u64,
            idle_timeout: 10 * MINUTE,
            completion_timeout: MINUTE,
            check: None,
            check_retries: 2,
            check_timeout: 60 * MINUTE,
            land: Land::default(),
            commits_leftovers: true,
            is_checked_later: false,
            fresh_sandbox: false,
            checkpoint_interval: MINUTE,
            conversation: None,
            forks: false,
            output: None,
            max_retries: 2,
            is_interactive: false,
        }
    }
}

//! The builder that a user starts from.

use std::collections::BTreeMap;
use std::future::IntoFuture;
use std::sync::Arc;
use std::time::Duration;

use cofferdam::{Agent, Budget, CancellationToken, OpenWorktree, Provider, Repo, Result, RunId};
use futures_util::future::BoxFuture;

use crate::shop::Shop;
use crate::{Source, Step, TaskReport, Update, schedule};

/// Tasks, and how each is to be done. Awaiting it gives a report for each, in their order. An error
/// means that none was started.
///
/// Run again, it skips the tasks that are done, and carries on with the others from their saved work.
#[must_use = "nothing happens until this is awaited"]
pub struct Backlog {
    pub(crate) repo: Repo,
    pub(crate) provider: Arc<dyn Provider>,
    pub(crate) agent: Arc<dyn Agent>,
    pub(crate) source: Source,
    pub(crate) steps: Vec<Step>,
    pub(crate) args: BTreeMap<String, String>,
    pub(crate) sandbox: Box<dyn Fn(OpenWorktree) -> OpenWorktree + Send + Sync>,
    pub(crate) check: Option<String>,
    pub(crate) check_timeout: Option<Duration>,
    pub(crate) check_retries: Option<u32>,
    pub(crate) branch: Option<String>,
    pub(crate) base: Option<String>,
    /// The one run that is continued, for a backlog from [`Backlog::resume`].
    pub(crate) resumed_run: Option<RunId>,
    pub(crate) message: Option<String>,
    pub(crate) note: serde_json::Value,
    pub(crate) jobs: Option<usize>,
    pub(crate) budget: Option<Budget>,
    pub(crate) landing_retries: u32,
    /// The remote that finished tasks are pushed to, if they do not land.
    pub(crate) pull_request: Option<String>,
    pub(crate) on_delivered: Option<String>,
    pub(crate) attempts: Option<usize>,
    pub(crate) contenders: Vec<Contender>,
    pub(crate) starts_afresh: bool,
    pub(crate) is_aside: bool,
    pub(crate) is_unordered: bool,
    pub(crate) subscribers: Vec<Subscriber>,
    pub(crate) cancel: CancellationToken,
}

pub(crate) type Subscriber = Arc<dyn Fn(Update) + Send + Sync>;

/// An agent that takes the backlog's place in some attempts.
#[derive(Clone)]
pub(crate) struct Contender {
    /// What reports call it.
    pub(crate) name: String,
    pub(crate) agent: Arc<dyn Agent>,
}

impl Backlog {
    /// With no further option, `agent` gets each task as its prompt, and its work lands unchecked.
    pub fn new(repo: &Repo, sandbox: impl Provider, agent: impl Agent, source: Source) -> Self {
        Self {
            repo: repo.clone(),
            provider: Arc::new(sandbox),
            agent: Arc::new(agent),
            source,
            steps: Vec::new(),
            args: BTreeMap::new(),
            sandbox: Box::new(|worktree| worktree),
            check: None,
            check_timeout: None,
            check_retries: None,
            branch: None,
            base: None,
            resumed_run: None,
            message: None,
            note: serde_json::Value::Null,
            jobs: None,
            budget: None,
            landing_retries: 3,
            pull_request: None,
            on_delivered: None,
            attempts: None,
            contenders: Vec::new(),
            starts_afresh: false,
            is_aside: false,
            is_unordered: false,
            subscribers: Vec::new(),
            cancel: CancellationToken::new(),
        }
    }

    /// Gives `{{key}}` a value in the steps of every task that has none of its own.
    pub fn arg(mut self, key: impl Into<String>, value: impl ToString) -> Self {
        self.args.insert(key.into(), value.to_string());
        self
    }

    cofferdam_core::setters! { this;
        /// Adds a step to every task.
        fn step(step: Step) {
            this.steps.push(step);
        }
        /// Sets the options of each task's sandbox, such as its hooks. Its branch is the backlog's to set.
        fn sandbox(options: impl Fn(OpenWorktree) -> OpenWorktree + Send + Sync + 'static) {
            this.sandbox = Box::new(options);
        }
        /// Sets a shell command that must pass, in the task's sandbox, on the merge that would land.
        fn check(command: impl Into<String>) {
            this.check = Some(command.into());
        }
        /// Sets how long the check may take before it counts as failed. The default is an hour.
        fn check_timeout(limit: Duration) {
            this.check_timeout = Some(limit);
        }
        /// Sets how often a failed check goes back to a task's agent. `landing_retries` then counts
        /// only conflicts.
        fn check_retries(count: u32) {
            this.check_retries = Some(count);
        }
        /// Lands the tasks on the branch `name`, which is created if it does not exist. The default is
        /// the branch that is checked out.
        fn branch(name: impl Into<String>) {
            this.branch = Some(name.into());
        }
        /// Sets the revision that a new [`branch`](Self::branch) starts from. The default is `HEAD`.
        fn base(revision: impl Into<String>) {
            this.base = Some(revision.into());
        }
        /// Gives `text` to the implementing agent of each task, after its prompt. The steps after that
        /// agent's are taken again.
        fn message(text: impl Into<String>) {
            this.message = Some(text.into());
        }
        /// Stores `note` with each task, for [`SavedTask::note`](crate::SavedTask::note). It is not redacted.
        fn note(note: serde_json::Value) {
            this.note = note;
        }
        /// Sets how many sandboxes may be open at once. The default is what the provider has room for.
        fn jobs(count: usize) {
            this.jobs = Some(count);
        }
        /// Sets the most that all the agents together may spend.
        fn budget(budget: Budget) {
            this.budget = Some(budget);
        }
        /// Sets how often a conflict or a failed check goes back to a task's agent. The default is 3.
        fn landing_retries(count: u32) {
            this.landing_retries = count;
        }
        /// In place of landing a finished task, pushes its branch to `remote` from the host, and has `gh`
        /// open a pull request.
        fn pull_request(remote: impl Into<String>) {
            this.pull_request = Some(remote.into());
        }
        /// Sets a shell command that runs on the host once a task has landed, or has its pull request. It
        /// has the task's `args`, `{{TASK_ID}}`, `{{RUN_ID}}`, `{{BRANCH}}`, `{{COMMIT}}` and `{{URL}}`.
        fn on_delivered(command: impl Into<String>) {
            this.on_delivered = Some(command.into());
        }
        /// Has each task tried this many times side by side, and the best that passes land. The default
        /// is once for each agent of [`attempt_with`](Self::attempt_with), or else once.
        fn attempts(count: usize) {
            this.attempts = Some(count);
        }
        /// Adds an agent for the attempts, which take these in turn. Reports call it `name`.
        fn attempt_with(name: impl Into<String>, agent: impl Agent) {
            this.contenders.push(Contender { name: name.into(), agent: Arc::new(agent) });
        }
        /// With `true`, every task starts from nothing, done or not, and a goal is planned anew. Earlier
        /// work stays where it is.
        fn afresh(starts_afresh: bool) {
            this.starts_afresh = starts_afresh;
        }
        /// With `true`, no task waits because of its list's headings, numbers, `[P]` markers or priorities.
        /// Each task's `after` still applies.
        fn unordered(is_unordered: bool) {
            this.is_unordered = is_unordered;
        }
        /// With `true`, the latest backlog stays the subject of the report, which has these tasks as runs.
        fn aside(is_aside: bool) {
            this.is_aside = is_aside;
        }
        /// Calls `subscriber` with each update. The task waits for it.
        fn on_update(subscriber: impl Fn(Update) + Send + Sync + 'static) {
            this.subscribers.push(Arc::new(subscriber));
        }
        /// When `token` is cancelled, stops all tasks and saves their work.
        fn cancel_on(token: CancellationToken) {
            this.cancel = token;
        }
    }
}

impl IntoFuture for Backlog {
    type Output = Result<Vec<TaskReport>>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async move {
            let shop = Shop::open(self).await?;
            let result = schedule::run(&shop).await;
            if result.is_err() {
                shop.delete_unused_target().await;
            }
            result
        })
    }
}

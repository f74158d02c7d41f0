//! Resuming one task without its backlog's source.

use std::collections::BTreeMap;

use cofferdam::{Agent, Error, ErrorKind, PastRun, Provider, Repo, Result, RunId, Sandbox, State};
use cofferdam_git::Repository;
use serde::{Deserialize, Serialize};

use crate::journal::{self, Entry, Journal};
use crate::{Backlog, Source, Task};

/// The inputs of a task, as the journal stores them.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct TaskRequest {
    prompt: String,
    context: Vec<String>,
    after: Vec<String>,
    args: BTreeMap<String, String>,
    backlog_args: BTreeMap<String, String>,
    check: Option<String>,
    pull_request_remote: Option<String>,
    note: serde_json::Value,
}

/// An unfinished task, loaded from the journal for [`Backlog::resume`].
#[derive(Debug, Clone)]
pub struct SavedTask {
    task_id: String,
    run_id: RunId,
    target: String,
    request: TaskRequest,
}

impl TaskRequest {
    /// Returns the inputs of `task`, or `None` if one contains a secret that `sandbox` knows.
    pub(crate) async fn capture(
        backlog: &Backlog,
        task: &Task,
        sandbox: &mut Sandbox,
    ) -> Result<Option<Self>> {
        let values = task.args.values().chain(backlog.args.values()).chain(&backlog.check);
        let text = values.fold(task.text(), |text, value| text + "\n" + value);
        Ok((sandbox.redact(&text).await? == text).then(|| Self {
            prompt: task.prompt.clone(),
            context: task.context.iter().map(ToString::to_string).collect(),
            after: task.after.clone(),
            args: task.args.clone(),
            backlog_args: backlog.args.clone(),
            check: backlog.check.clone(),
            pull_request_remote: backlog.pull_request.clone(),
            note: backlog.note.clone(),
        }))
    }
}

impl SavedTask {
    /// Loads the task that `run` belongs to.
    ///
    /// # Errors
    ///
    /// Fails if `run` is not the current run of an unfinished task, if the task's target branch has
    /// been deleted, or if the journal lacks the task's prompt.
    pub async fn load(repo: &Repo, run: &PastRun) -> Result<Self> {
        let run_id = run.id().clone();
        let build_error = |problem: &str, hint: &str| {
            Error::new(ErrorKind::Record, format!("run {run_id} {problem}")).with_hint(hint)
        };
        let land_hint = format!(
            "run the backlog again, or take its commits as they are: cofferdam land {run_id}"
        );
        let Some(task_id) = run.task_id().map(str::to_owned) else {
            return Err(build_error("belongs to no task", "resume it with `Repo::resume`"));
        };
        if run.state()? == State::Discarded {
            return Err(build_error("was discarded", "run the backlog again"));
        }
        let repository = Repository::discover(repo.root()).await?;
        let entry = journal::read::<Entry>(&Journal::of(&repository).task(&task_id))?
            .filter(|entry| entry.done.is_none() && entry.find_attempt_index(&run_id).is_some());
        let Some(Entry { target, request, .. }) = entry else {
            let problem = format!("was superseded by another run of task {task_id}");
            return Err(build_error(&problem, &format!("see that one: cofferdam show {task_id}")));
        };
        let Some(request) = request else {
            let problem =
                "cannot be resumed alone: its task's inputs contain a secret, or were not stored";
            return Err(build_error(problem, &land_hint));
        };
        if repository.tip(&target).await?.is_none() {
            let problem = format!("was meant for the branch {target}, which has been deleted");
            return Err(build_error(&problem, "create that branch again"));
        }
        Ok(Self { task_id, run_id, target, request })
    }

    /// The value that was given to [`Backlog::note`], or null.
    pub fn note(&self) -> &serde_json::Value {
        &self.request.note
    }

    /// The check that its backlog had. [`Backlog::resume`] does not apply it.
    pub fn check(&self) -> Option<&str> {
        self.request.check.as_deref()
    }
}

impl Backlog {
    /// Creates a backlog that continues only `saved`, at the step that it had reached and with any
    /// feedback that is pending. It keeps the task's arguments, target branch and pull request remote.
    /// Give the steps, the check and the sandbox's options again.
    pub fn resume(
        repo: &Repo,
        sandbox: impl Provider,
        agent: impl Agent,
        saved: SavedTask,
    ) -> Self {
        let SavedTask { task_id, run_id, target, request } = saved;
        let mut task = Task::new(task_id, request.prompt);
        (task.after, task.args) = (request.after, request.args);
        task.context = request.context.into_iter().map(Into::into).collect();
        Self {
            args: request.backlog_args,
            pull_request: request.pull_request_remote,
            note: request.note,
            resumed_run: Some(run_id),
            ..Self::new(repo, sandbox, agent, Source::Tasks(vec![task])).branch(target).aside(true)
        }
    }
}

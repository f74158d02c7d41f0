use std::future::IntoFuture;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use cofferdam_core::{Agent, Event, Installation, Provider, Report, Result};
use futures_util::future::BoxFuture;
use tokio_util::sync::CancellationToken;

use super::options::{RunOptions, SandboxOptions, Scope};
use super::{Budget, Hook, Land, Repo, Sandbox, Strategy};
use crate::history::Claim;
use crate::lifecycle::{Job, Plan, Start, Task, refuse};
use crate::{ClaudeCode, Conversation, Earlier, PastRun, Prompt};

/// A one-shot run: it opens a sandbox, runs the agent, lands the work and closes the sandbox.
///
/// Awaiting it gives the [`Report`] of a run that landed, had no changes or was parked. A failed or
/// cancelled run gives an error that holds its report. Dropping the future cancels the run; the
/// work is still saved, as long as the runtime lives.
#[must_use = "nothing happens until this is awaited"]
pub struct Run {
    repo: Repo,
    provider: Arc<dyn Provider>,
    agent: Box<dyn Agent>,
    prompt: Option<Prompt>,
    note: serde_json::Value,
    resumes: Option<PastRun>,
    /// Whether options were read from an earlier run's task, or why that failed.
    has_stored_task: Result<bool>,
    sandbox: SandboxOptions,
    pub(super) run: RunOptions,
    scope: Scope,
}

/// Options for a reusable [`Sandbox`]. Awaiting it starts the sandbox and runs its hooks.
#[must_use = "nothing happens until this is awaited"]
pub struct OpenSandbox {
    repo: Repo,
    provider: Arc<dyn Provider>,
    agents: Option<Vec<Installation>>,
    sandbox: SandboxOptions,
    scope: Scope,
}

/// A run in a reusable [`Sandbox`]. It ends as a [`Run`] does, but leaves the sandbox open.
#[must_use = "nothing happens until this is awaited"]
pub struct SandboxRun<'a> {
    handle: &'a mut Sandbox,
    agent: Box<dyn Agent>,
    prompt: Option<Prompt>,
    pub(super) run: RunOptions,
    scope: Scope,
}

impl Run {
    pub(super) fn new(
        repo: Repo,
        provider: Arc<dyn Provider>,
        agent: Box<dyn Agent>,
        prompt: Option<Prompt>,
    ) -> Self {
        let (sandbox, run, scope, note) = Default::default();
        Self {
            repo,
            provider,
            agent,
            prompt,
            note,
            resumes: None,
            has_stored_task: Ok(false),
            sandbox,
            run,
            scope,
        }
    }

    pub(super) fn resuming(mut self, earlier: &PastRun) -> Self {
        if let Some(Task { prompt, options, note }) = self.read_task(earlier) {
            (self.prompt, self.run, self.note) = (prompt, options, note);
        }
        // A run that was one conversation goes on from where that had got to.
        let was_one = self.run.conversation.is_some() || self.run.is_interactive;
        let latest = Conversation::find_latest(&earlier.repository, earlier.id());
        if let Err(error) = &latest {
            self.has_stored_task = Err(error.clone());
        }
        if let Some(last) = latest.ok().flatten().filter(|it| it.folder.is_some())
            && was_one
            && last.agent == self.agent.name()
        {
            // A person's first message is in the conversation already.
            self.prompt.take_if(|_| self.run.is_interactive);
            self = self.resume(&last);
        }
        Self { resumes: Some(earlier.clone()), ..self }
    }

    /// Reads the task of `earlier`. An error is returned when the builder is awaited.
    fn read_task(&mut self, earlier: &PastRun) -> Option<Task> {
        let task = Task::read(&earlier.record);
        if self.has_stored_task.is_ok() {
            self.has_stored_task = task.as_ref().map(|_| true).map_err(Clone::clone);
        }
        task.ok().flatten()
    }

    pub(super) fn with(self, sandbox: SandboxOptions, scope: Scope) -> Self {
        Self { sandbox, scope, ..self }
    }

    cofferdam_core::setters! { this;
        /// Has a provider that makes its own image install this agent too, as for a shell.
        fn for_agent(agent: &impl Agent) {
            this.sandbox.agents.extend(agent.installation());
            this.sandbox.network.model_apis.extend(agent.model_api());
        }
        /// Takes the loop's options and the check from an earlier run, for one that follows it up.
        fn loop_of(earlier: &PastRun) {
            if let Some(Task { options, .. }) = this.read_task(earlier) {
                let RunOptions { conversation, forks, output, is_interactive, .. } = this.run;
                this.run = RunOptions { conversation, forks, output, is_interactive, ..options };
            }
        }
        /// Removes the prompt of a run that is being resumed, for a person to type their own.
        fn no_prompt() {
            this.prompt = None;
        }
        /// Has a run that is being resumed start a new conversation, though it was going on with one.
        fn new_conversation() {
            this.run.conversation = None;
        }
        /// Puts the loop's options back to their defaults, as of a run that is being resumed. The
        /// check, the conversation, the output and whether it is interactive stay.
        fn default_loop() {
            let RunOptions { check, conversation, forks, output, is_interactive, .. } = this.run;
            this.run = RunOptions { check, conversation, forks, output, is_interactive, ..RunOptions::default() };
        }
        /// Removes the check, as of a run that is being resumed.
        fn no_check() {
            this.run.check = None;
        }
        /// Keeps data of your own, such as how to choose the same agent again, for
        /// [`PastRun::note`]. It is not redacted.
        fn note(note: serde_json::Value) {
            this.note = note;
        }
    }

    sandbox_options!();
    run_options!();
    scope_options!();
}

impl IntoFuture for Run {
    type Output = Result<Report>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(mut self) -> Self::IntoFuture {
        Box::pin(async move {
            let has_stored_task = self.has_stored_task?;
            self.sandbox.agents.extend(self.agent.installation());
            self.sandbox.network.model_apis.extend(self.agent.model_api());
            let (plan, earlier) =
                plan(self.repo, self.provider, self.sandbox, self.scope, self.resumes).await?;
            // Before the sandbox, so that a bad prompt or a missing key starts nothing.
            let mut task = Task { prompt: self.prompt, options: self.run, note: self.note };
            if has_stored_task {
                task.restore_secrets(&plan, &*self.agent).await?;
            }
            let job = Arc::new(Job::new(&plan, self.agent, task, Scope::default()).await?);
            job.require_portable()?;
            let mut sandbox =
                Sandbox::open(plan, Start { job: Some(job.clone()), earlier }).await?;
            let mut result = sandbox.perform(job).await;
            if let Err(trouble) = sandbox.close().await {
                let report = match &mut result {
                    Ok(report) => Some(report),
                    Err(error) => error.report.as_deref_mut(),
                };
                report.into_iter().for_each(|report| report.warnings.push(trouble.message.clone()));
            }
            result
        })
    }
}

/// With the run whose work the sandbox carries on: the one that it `resumes`, or its worktree's.
async fn plan(
    repo: Repo,
    provider: Arc<dyn Provider>,
    options: SandboxOptions,
    scope: Scope,
    mut resumes: Option<PastRun>,
) -> Result<(Plan, Option<(Claim, PastRun)>)> {
    if let Some((id, strategy)) = &options.worktree {
        if *strategy != options.strategy {
            return refuse(
                "a worktree has one strategy for all its runs",
                "set it on the worktree",
            );
        }
        resumes = PastRun::open_if_begun(&repo.0, id)?;
    }
    let earlier = match resumes {
        Some(mut run) => Some((run.claim_to_resume(options.worktree.is_some()).await?, run)),
        None => None,
    };
    let record = earlier.as_ref().map(|(_, run)| &run.record);
    Ok((Plan::new(repo.0, provider, options, scope, record).await?, earlier))
}

impl OpenSandbox {
    pub(super) fn new(repo: Repo, provider: Arc<dyn Provider>) -> Self {
        Self {
            repo,
            provider,
            agents: None,
            sandbox: SandboxOptions::default(),
            scope: Scope::default(),
        }
    }

    pub(super) fn with(self, sandbox: SandboxOptions, scope: Scope) -> Self {
        Self { sandbox, scope, ..self }
    }

    /// Has a provider that makes its own image install this agent in it. If this is never called,
    /// that is Claude Code. It also keeps the keys of an agent that is not built in from the hooks.
    pub fn for_agent(mut self, agent: &impl Agent) -> Self {
        self.agents.get_or_insert_default().extend(agent.installation());
        self.sandbox.network.model_apis.extend(agent.model_api());
        self
    }

    sandbox_options!();
    scope_options!();
}

impl IntoFuture for OpenSandbox {
    type Output = Result<Sandbox>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(mut self) -> Self::IntoFuture {
        self.sandbox.agents =
            self.agents.unwrap_or_else(|| Vec::from_iter(ClaudeCode::default().installation()));
        Box::pin(async move {
            let (plan, earlier) =
                plan(self.repo, self.provider, self.sandbox, self.scope, None).await?;
            Sandbox::open(plan, Start { job: None, earlier }).await
        })
    }
}

impl<'a> SandboxRun<'a> {
    pub(super) fn new(
        handle: &'a mut Sandbox,
        agent: Box<dyn Agent>,
        prompt: Option<Prompt>,
    ) -> Self {
        Self { handle, agent, prompt, run: RunOptions::default(), scope: Scope::default() }
    }

    run_options!();
    scope_options!();
}

impl<'a> IntoFuture for SandboxRun<'a> {
    type Output = Result<Report>;
    type IntoFuture = BoxFuture<'a, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async move {
            let task =
                Task { prompt: self.prompt, options: self.run, note: serde_json::Value::Null };
            let job = Job::new(&self.handle.plan, self.agent, task, self.scope).await?;
            self.handle.perform(Arc::new(job)).await
        })
    }
}

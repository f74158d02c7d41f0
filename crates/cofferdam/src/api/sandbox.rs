use std::path::PathBuf;
use std::sync::Arc;

use cofferdam_core::{Agent, Command, Error, ErrorKind, Report, Result, RunId, Stop};
use cofferdam_git::Vault;
use serde::{Deserialize, Serialize};
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

use super::{Exec, LandSandbox, SandboxRun};
use crate::Prompt;
use crate::lifecycle::{Job, Plan, Request, Start, Transfer, supervise};

/// A sandbox that stays open for several runs and commands. Its hooks have run, once.
///
/// A task of its own looks after it. Dropping the handle tells that task to save the work and
/// close, but does not wait: call [`close`](Self::close) before the runtime ends.
pub struct Sandbox {
    pub(super) plan: Arc<Plan>,
    requests: mpsc::UnboundedSender<Request>,
    supervisor: JoinHandle<Result<Closed>>,
}

/// Where the work of a closed [`Sandbox`] is.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Closed {
    /// The branch that holds its commits.
    pub branch: Option<String>,
    /// The commits of all its runs and commands, oldest first.
    pub commits: Vec<String>,
    /// The ref of the snapshot of uncommitted work.
    pub uncommitted: Option<String>,
    /// Refs that hold side branches, stashes and replaced commits.
    pub saved: Vec<String>,
}

impl Closed {
    pub(crate) fn of(vault: &Vault, branch: Option<String>) -> Self {
        let commits = vault.saved().commits.iter().map(|commit| commit.id.to_string()).collect();
        Self { branch, commits, uncommitted: vault.snapshot_ref(), saved: vault.other_refs() }
    }
}

impl Sandbox {
    pub(super) async fn open(plan: Plan, start: Start) -> Result<Self> {
        let plan = Arc::new(plan);
        let (requests, inbox) = mpsc::unbounded_channel();
        let (opened, opening) = oneshot::channel();
        let abandoned = CancellationToken::new();
        let supervisor =
            tokio::spawn(supervise(plan.clone(), start, abandoned.clone(), opened, inbox));
        let _cancel_if_dropped = abandoned.drop_guard();
        match opening.await {
            Ok(open_result) => open_result?,
            Err(_) => return Err(supervisor.await.map_or_else(map_join_error, |_| gone())),
        }
        Ok(Self { plan, requests, supervisor })
    }

    /// The id that its runs, its record and its refs carry.
    pub fn id(&self) -> &RunId {
        &self.plan.id
    }

    /// Runs an agent on what earlier runs and commands have left.
    pub fn run(&mut self, agent: impl Agent, prompt: impl Into<Prompt>) -> SandboxRun<'_> {
        SandboxRun::new(self, Box::new(agent), Some(prompt.into()))
    }

    /// Attaches this process's terminal to an agent, or to a [`Shell`](crate::Shell).
    pub fn interactive(&mut self, agent: impl Agent) -> SandboxRun<'_> {
        SandboxRun::new(self, Box::new(agent), None).interactive(true)
    }

    /// Runs a shell command, or a [`Command`], in the workspace.
    pub fn exec(&mut self, command: impl Into<Command>) -> Exec<'_> {
        Exec::new(self, command.into())
    }

    /// Copies a file or folder of the host to a path in the sandbox. A relative one starts at the
    /// workspace. What is copied does not count as an agent's work.
    pub async fn copy_in(
        &mut self,
        host: impl Into<PathBuf>,
        sandbox: impl Into<PathBuf>,
    ) -> Result<()> {
        let transfer = Transfer::In { host: host.into(), sandbox: sandbox.into() };
        self.ask(|abandoned, reply| Request::Copy(transfer, abandoned, reply)).await
    }

    /// Copies a file or folder of the sandbox, of up to `max_transfer_size`, to a host path that does not exist
    /// yet. Links are copied as links, and lead wherever the agent pointed them.
    pub async fn copy_out(
        &mut self,
        sandbox: impl Into<PathBuf>,
        host: impl Into<PathBuf>,
    ) -> Result<()> {
        let transfer = Transfer::Out { sandbox: sandbox.into(), host: host.into() };
        self.ask(|abandoned, reply| Request::Copy(transfer, abandoned, reply)).await
    }

    /// Lands the work of its named branch on the user's. Await the builder to do it.
    pub fn land(&mut self) -> LandSandbox<'_> {
        LandSandbox::new(self)
    }

    /// Records that its work is not to land as it is, and why, for `ls` and `show` to say.
    pub async fn park(&mut self, stop: Stop, reason: impl Into<String>) -> Result<Report> {
        let reason = reason.into();
        self.ask(|_, reply| Request::Park(stop, reason, reply)).await
    }

    /// The commit that its work has reached.
    pub async fn head(&mut self) -> Result<String> {
        Ok(self.ask(|_, reply| Request::Look(reply)).await?.0)
    }

    /// `text` without the secrets that its runs and commands have been given so far.
    pub async fn redact(&mut self, text: &str) -> Result<String> {
        Ok(self.ask(|_, reply| Request::Look(reply)).await?.1.redact(text).into_owned())
    }

    /// Saves what is not saved yet, parks what has not landed, and destroys the sandbox.
    pub async fn close(self) -> Result<Closed> {
        drop(self.requests);
        self.supervisor.await.map_err(map_join_error)?
    }

    pub(super) async fn perform(&mut self, job: Arc<Job>) -> Result<Report> {
        self.ask(|abandoned, reply| Request::Run(job, abandoned, reply)).await
    }

    /// Sends a request, with a token that is cancelled if the caller stops waiting.
    pub(super) async fn ask<T>(
        &mut self,
        request: impl FnOnce(CancellationToken, oneshot::Sender<Result<T>>) -> Request,
    ) -> Result<T> {
        let (abandoned, (reply, answer)) = (CancellationToken::new(), oneshot::channel());
        let _cancel_if_dropped = abandoned.clone().drop_guard();
        let _ = self.requests.send(request(abandoned, reply));
        answer.await.map_err(|_| self.plan.closing_reason().unwrap_or_else(gone))?
    }
}

/// Does `work` in a task of its own, so that dropping this future, which cancels `abandoned`, still
/// leaves things in order.
pub(super) async fn detached<T: Send + 'static>(
    abandoned: CancellationToken,
    work: impl Future<Output = Result<T>> + Send + 'static,
) -> Result<T> {
    let _cancel_if_dropped = abandoned.drop_guard();
    tokio::spawn(work).await.map_err(map_join_error)?
}

fn map_join_error(cause: tokio::task::JoinError) -> Error {
    if cause.is_panic() { Error::from_join_error(cause) } else { gone() }
}

fn gone() -> Error {
    Error::new(ErrorKind::Sandbox, "the task that looked after the sandbox has ended")
        .with_hint("keep the runtime alive until the sandbox is closed")
}

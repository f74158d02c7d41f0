//! The task that owns a sandbox. Whatever its handle does, the work is saved and the sandbox closed.

use std::path::PathBuf;
use std::sync::Arc;

use cofferdam_core::{Error, ErrorKind, Outcome, Report, Result, Stop};
use tokio::sync::{mpsc, oneshot};
use tokio_util::sync::CancellationToken;

use super::cancel::Cancel;
use super::session::Session;
use super::{Errand, Job, Plan, Promotion, Redactor};
use crate::history::Claim;
use crate::{Closed, ExecOutput, PastRun};

pub(crate) enum Request {
    Run(Arc<Job>, CancellationToken, oneshot::Sender<Result<Report>>),
    Exec(Errand, oneshot::Sender<Result<ExecOutput>>),
    Copy(Transfer, CancellationToken, oneshot::Sender<Result<()>>),
    Promote(Promotion, oneshot::Sender<Result<Report>>),
    Park(Stop, String, oneshot::Sender<Result<Report>>),
    /// For the saved result's id, and all the secrets that are known.
    Look(oneshot::Sender<Result<(String, Redactor)>>),
}

pub(crate) enum Transfer {
    In { host: PathBuf, sandbox: PathBuf },
    Out { sandbox: PathBuf, host: PathBuf },
}

/// What a sandbox is opened for.
pub(crate) struct Start {
    /// `None` for a reusable sandbox.
    pub(crate) job: Option<Arc<Job>>,
    /// The run whose work it carries on.
    pub(crate) earlier: Option<(Claim, PastRun)>,
}

/// Large futures are boxed here and in the loop, or a debug build overflows a 2 MiB worker stack.
pub(crate) async fn supervise(
    plan: Arc<Plan>,
    start: Start,
    abandoned: CancellationToken,
    opened: oneshot::Sender<Result<()>>,
    mut inbox: mpsc::UnboundedReceiver<Request>,
) -> Result<Closed> {
    let cancel = plan.cancel();
    let mut session = match Box::pin(open(plan, start, &cancel.or(&[abandoned]))).await {
        Ok(session) => session,
        Err(error) => {
            let _ = opened.send(Err(error.clone()));
            return Err(error);
        }
    };
    let _ = opened.send(Ok(()));
    loop {
        let request = tokio::select! {
            biased;
            request = inbox.recv() => request,
            _ = cancel.requested() => None,
        };
        match request {
            Some(Request::Run(job, abandoned, reply)) => {
                drop(reply.send(Box::pin(session.run(&job, &cancel.or(&[abandoned]))).await))
            }
            Some(Request::Exec(errand, reply)) => {
                drop(reply.send(Box::pin(session.exec(errand, &cancel)).await))
            }
            Some(Request::Copy(transfer, abandoned, reply)) => {
                drop(reply.send(Box::pin(session.copy(transfer, &cancel.or(&[abandoned]))).await))
            }
            Some(Request::Promote(how, reply)) => {
                drop(reply.send(Box::pin(session.promote(how, &cancel)).await))
            }
            Some(Request::Park(stop, reason, reply)) => {
                drop(reply.send(Ok(session.sum_up(Outcome::Parked, stop, Some(reason)).await)))
            }
            Some(Request::Look(reply)) => {
                let head = session.vault.saved().head.to_string();
                drop(reply.send(Ok((head, session.events.redactor.clone()))))
            }
            None => break,
        }
    }
    drop(inbox);
    Box::pin(session.close()).await
}

async fn open(plan: Arc<Plan>, start: Start, cancel: &Cancel) -> Result<Session> {
    let mut session = match start.earlier {
        Some(earlier) => Session::resume(plan, earlier, start.job.as_deref()).await?,
        None => Session::begin(plan, start.job.as_deref()).await?,
    };
    let Err(mut error) = Box::pin(session.set_up(cancel)).await.and_then(|()| session.note_ready())
    else {
        session.mention_interrupted_runs();
        return Ok(session);
    };
    let kind = error.kind;
    session.name_mishap(&mut error).await;
    let mut error: Error = match kind {
        // Something of the user's has run, or they asked to stop: that is a run, with a report.
        ErrorKind::Hook | ErrorKind::Cancelled | ErrorKind::TimeToLive => {
            session.fail_early(error).await
        }
        _ => session.events.redacted(error),
    };
    if let Err(trouble) = Box::pin(session.close()).await {
        error.message += &format!("\nwhile cleaning up: {trouble}");
    }
    Err(error)
}

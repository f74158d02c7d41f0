use std::future::IntoFuture;
use std::sync::Arc;

use cofferdam_core::{Event, Provider, Report, Result};
use futures_util::future::BoxFuture;
use tokio_util::sync::CancellationToken;

use super::options::{SandboxOptions, Scope};
use crate::PastRun;
use crate::history::Claim;
use crate::lifecycle::{self, Plan};

/// The recovery of an interrupted run. Awaiting it gives the run's [`Report`], also if it had no need
/// of one. After an error the sandbox is still there, and this can be tried again.
#[must_use = "nothing happens until this is awaited"]
pub struct Recover {
    run: PastRun,
    provider: Arc<dyn Provider>,
    sandbox: SandboxOptions,
    scope: Scope,
}

impl Recover {
    pub(crate) fn new(run: PastRun, provider: Arc<dyn Provider>) -> Self {
        Self { run, provider, sandbox: SandboxOptions::default(), scope: Scope::default() }
    }

    transfer_options!();
    scope_options!();
}

impl IntoFuture for Recover {
    type Output = Result<Report>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(mut self) -> Self::IntoFuture {
        let abandoned = CancellationToken::new();
        self.scope.cancellations.push(abandoned.clone());
        let recovering = async move {
            let PastRun { repository, record } = self.run;
            let (claim, record) = Claim::take_existing(&repository, &record.id).await?;
            if let (Some(report), Some(_), false) =
                (record.runs.last(), &record.closed, claim.is_marked_open())
            {
                return Ok(report.clone());
            }
            let plan =
                Plan::to_recover(repository, self.provider, self.sandbox, self.scope, &record)
                    .await?;
            lifecycle::recover(plan, (claim, record)).await
        };
        Box::pin(super::sandbox::detached(abandoned, recovering))
    }
}

use std::future::IntoFuture;
use std::sync::Arc;

use cofferdam_core::{Event, Provider, Result};
use futures_util::future::BoxFuture;
use tokio_util::sync::CancellationToken;

use super::options::{SandboxOptions, Scope};
use crate::PastRun;
use crate::console::Console;
use crate::history::Claim;
use crate::lifecycle::{self, Plan};

/// A shell in another run's sandbox. Awaiting it returns when the shell or the sandbox has ended.
///
/// What is done there is saved with the run's own work. A running sandbox gives the shell the run's
/// variables, and none of the agent's.
#[must_use = "nothing happens until this is awaited"]
pub struct OpenShell {
    run: PastRun,
    provider: Arc<dyn Provider>,
    scope: Scope,
}

impl OpenShell {
    pub(crate) fn new(run: PastRun, provider: Arc<dyn Provider>) -> Self {
        Self { run, provider, scope: Scope::default() }
    }

    scope_options!();
}

impl IntoFuture for OpenShell {
    type Output = Result<()>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(mut self) -> Self::IntoFuture {
        let abandoned = CancellationToken::new();
        self.scope.cancellations.push(abandoned.clone());
        Box::pin(super::sandbox::detached(abandoned, async move {
            Console::require()?;
            let PastRun { repository, record } = self.run;
            if Claim::is_held(&record.folder) {
                return lifecycle::knock(&record.sandbox_folder, &self.scope.cancellations).await;
            }
            let (claim, record) = Claim::take_existing(&repository, &record.id).await?;
            let options = SandboxOptions::default();
            let plan = Plan::to_recover(repository, self.provider, options, self.scope, &record);
            lifecycle::shell_in_kept(plan.await?, (claim, record)).await
        }))
    }
}

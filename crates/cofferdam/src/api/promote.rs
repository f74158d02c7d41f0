use std::future::IntoFuture;
use std::time::Duration;

use cofferdam_core::{Report, Result};
use futures_util::future::BoxFuture;
use tokio_util::sync::CancellationToken;

use super::Sandbox;
use super::options::RunOptions;
use crate::lifecycle::{Promotion, Request};

/// Lands a [`Sandbox`]'s named branch on the one that was checked out, as one step of that branch's
/// first-parent history. Awaiting it gives a report on all the sandbox's work.
///
/// If that is parked with [`Stop::Conflict`](crate::Stop::Conflict), the sandbox has the newest commits
/// of the user's branch, to be merged. With [`Stop::CheckFailed`](crate::Stop::CheckFailed), the merge that
/// failed is checked out there.
#[must_use = "nothing happens until this is awaited"]
pub struct LandSandbox<'a> {
    handle: &'a mut Sandbox,
    how: Promotion,
}

impl<'a> LandSandbox<'a> {
    pub(super) fn new(handle: &'a mut Sandbox) -> Self {
        let (check, message, is_trial, cancellations) = Default::default();
        let check_timeout = RunOptions::default().check_timeout;
        Self { handle, how: Promotion { check, check_timeout, message, is_trial, cancellations } }
    }

    cofferdam_core::setters! { this;
        /// Sets a shell command that must pass, in the sandbox, on the very commit that would land.
        fn check(command: impl Into<String>) {
            this.how.check = Some(command.into());
        }
        /// Sets how long the check may take before it counts as failed. The default is an hour.
        fn check_timeout(limit: Duration) {
            this.how.check_timeout = limit;
        }
        /// Sets the message of the merge commit. A single commit on the branch's tip needs none.
        fn message(message: impl Into<String>) {
            this.how.message = Some(message.into());
        }
        /// With `true`, does all but move the branch. Work that passes has then landed on its own branch.
        fn trial(is_trial: bool) {
            this.how.is_trial = is_trial;
        }
        /// Stops the check, and fails, when `token` is cancelled.
        fn cancel_on(token: CancellationToken) {
            this.how.cancellations.push(token);
        }
    }
}

impl<'a> IntoFuture for LandSandbox<'a> {
    type Output = Result<Report>;
    type IntoFuture = BoxFuture<'a, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        let Self { handle, mut how } = self;
        Box::pin(handle.ask(|abandoned, reply| {
            how.cancellations.push(abandoned);
            Request::Promote(how, reply)
        }))
    }
}

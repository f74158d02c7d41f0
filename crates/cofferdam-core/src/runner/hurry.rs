use std::time::Duration;

use tokio_util::sync::CancellationToken;

use crate::{Error, ErrorKind, Result};

/// Ample for a step in a sandbox that answers.
const ALLOWANCE: Duration = Duration::from_secs(5);

/// The wish to be done now, as with a second Ctrl-C.
#[derive(Debug, Clone, Default)]
pub struct Hurry(pub CancellationToken);

impl Hurry {
    /// Runs `work`, but drops it five seconds after the token is cancelled.
    pub async fn bound<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        let out_of_patience = async {
            self.0.cancelled().await;
            tokio::time::sleep(ALLOWANCE).await;
        };
        tokio::select! {
            result = work => result,
            () = out_of_patience => {
                Err(Error::new(ErrorKind::Cancelled, "there was no time to wait for the sandbox"))
            }
        }
    }
}

use tokio::task::JoinError;

use crate::{Error, ErrorKind, Result};

/// Starts `work` at once on a thread that may block. Dropping the future does not stop it, so wait
/// for it before you delete the files that it uses.
pub fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> impl Future<Output = Result<T>> {
    let task = tokio::task::spawn_blocking(work);
    async { task.await.map_err(Error::from_join_error)? }
}

impl Error {
    /// The error of a task that did not finish. A panic is a failure; only an abort is a cancellation.
    pub fn from_join_error(cause: JoinError) -> Self {
        if cause.is_cancelled() {
            return Self::cancelled();
        }
        Self::new(ErrorKind::Internal, format!("internal error: {cause}")).with_hint(
            "this is a bug in Cofferdam or in a provider; `cofferdam ls` shows any saved work",
        )
    }
}

//! Podman reads all its images to answer for one, and fails if it meets another that is being written
//! or deleted.

use std::time::Duration;

use cofferdam_core::Result;

const SIGNS: [&str; 2] = ["layer not known", "locating item named"];
const ATTEMPTS: u32 = 6;

/// Tries again, for about three seconds. A store that is really damaged gives the same errors.
pub(super) async fn outlast<T, F: Future<Output = Result<T>>>(call: impl Fn() -> F) -> Result<T> {
    for attempt in 1..ATTEMPTS {
        match call().await {
            Err(error) if SIGNS.iter().any(|sign| error.message.contains(sign)) => {
                tokio::time::sleep(Duration::from_millis(50 << attempt)).await;
            }
            ended => return ended,
        }
    }
    call().await
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use cofferdam_core::{Error, ErrorKind};

    use super::*;

    /// Whether it succeeds, and after how many calls.
    async fn after_failing(times: u32, message: &str) -> (bool, u32) {
        let calls = Cell::new(0);
        let call = async || match calls.replace(calls.get() + 1) {
            earlier if earlier < times => Err(Error::new(ErrorKind::Sandbox, message)),
            _ => Ok(()),
        };
        (outlast(call).await.is_ok(), calls.get())
    }

    #[tokio::test(start_paused = true)]
    async fn only_a_race_is_tried_again_and_not_for_ever() {
        let half_written = r#"locating item named "manifest" for image with ID "2e23f876892a""#;
        assert_eq!(after_failing(2, half_written).await, (true, 3));
        assert_eq!(after_failing(99, half_written).await, (false, ATTEMPTS));
        assert_eq!(after_failing(1, "no space left on device").await, (false, 1));
    }
}

//! A project's allowance of requests, which grows back by one a second.

use std::time::{SystemTime, UNIX_EPOCH};

const LIMIT: u64 = 3600;

#[derive(Default)]
pub(crate) struct RateLimit {
    /// The Unix time at which the allowance is whole again.
    reset: u64,
}

impl RateLimit {
    pub(crate) fn exhausted() -> Self {
        Self { reset: unix_time() + LIMIT }
    }

    /// Counts a request, unless there is no room for it.
    pub(crate) fn admit(&mut self) -> bool {
        let has_room = self.remaining() > 0;
        self.reset = self.reset.max(unix_time()) + u64::from(has_room);
        has_room
    }

    pub(crate) fn headers(&self) -> [(&'static str, u64); 3] {
        [
            ("ratelimit-limit", LIMIT),
            ("ratelimit-remaining", self.remaining()),
            ("ratelimit-reset", self.reset),
        ]
    }

    fn remaining(&self) -> u64 {
        LIMIT.saturating_sub(self.reset.saturating_sub(unix_time()))
    }
}

fn unix_time() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs()
}

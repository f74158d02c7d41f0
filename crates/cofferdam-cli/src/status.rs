//! The exit statuses, which scripts depend on.

pub(crate) const DONE: u8 = 0;
pub(crate) const FAILED: u8 = 1;
/// Bad usage, bad configuration or a failed preflight.
pub(crate) const NOTHING_STARTED: u8 = 2;
pub(crate) const PARKED: u8 = 3;
pub(crate) const CANCELLED: u8 = 130;

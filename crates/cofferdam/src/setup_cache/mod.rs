//! What the sandbox's hooks leave, kept on the host for later sandboxes.
//!
//! Paths here start at a sandbox's private folder. When the cache is filled and used is decided in
//! `lifecycle/caching.rs`.

mod cleaning;
mod pack;
mod restoring;
mod secrets;
mod store;
mod tree;

pub use cleaning::{clear_setup_cache, remove_stale_setups};
use cofferdam_core::{Error, ErrorKind};
pub(crate) use pack::Contents;
pub(crate) use restoring::Staged;
pub(crate) use secrets::{Secrets, keyed_variables};
pub(crate) use store::{Draft, Entry, Owner};
pub(crate) use tree::Baseline;

/// Why a set-up cannot be kept, where a hook that runs every time would mend that.
pub(crate) fn unfit(reason: impl Into<String>) -> Error {
    Error::new(ErrorKind::Hook, reason).with_hint("do that in a later hook with `cache = false`")
}

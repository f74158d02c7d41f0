//! Secret classification and redaction.
//!
//! [`find_secrets`] is the only classifier. Redaction, the setup cache and the scan of outgoing
//! commits all use its results through a [`Redactor`].

mod classifier;
mod encodings;
mod fingerprints;
mod names;
mod redactor;
mod references;
mod scanner;
mod values;

pub use classifier::{find_labelled_secrets, find_secrets};
pub use fingerprints::Fingerprints;
pub use redactor::Redactor;
pub use references::{MaskedRange, build_unset_error};
pub use scanner::{SecretMatch, StreamScanner};

/// The minimum length of a search pattern. A shorter string matches unrelated text too often.
pub const MIN_SECRET_BYTES: usize = 8;

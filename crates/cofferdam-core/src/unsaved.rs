//! What a sandbox contained that is in no ref.

use std::fmt;

use serde::{Deserialize, Serialize};

/// A file, a directory or a side branch that was not stored on the host.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Unsaved {
    /// The path in the workspace, with a trailing `/` for a directory. For side work, the last
    /// component of its ref's name.
    pub path: String,
    /// Why it was not stored.
    pub reason: UnsavedReason,
}

impl Unsaved {
    /// Creates the entry for `path`.
    pub fn new(path: impl Into<String>, reason: UnsavedReason) -> Self {
        Self { path: path.into(), reason }
    }
}

/// Why something was not stored.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum UnsavedReason {
    /// The sandbox's user cannot read it, or git cannot store its type or its name.
    Unreadable,
    /// Its history fails git's object checks. Its ref, if there is one, has only its latest files.
    Malformed,
    /// It exceeds a limit on the size or the number of files.
    TooLarge,
    /// It is ignored, and contains a secret.
    Secret,
    /// It is an ignored directory that is a git repository.
    Repository,
    /// It is ignored, and a hook or a copy created it.
    Setup,
}

impl fmt::Display for UnsavedReason {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Unreadable => "unreadable",
            Self::Malformed => "malformed history",
            Self::TooLarge => "too large",
            Self::Secret => "ignored, contains a secret",
            Self::Repository => "ignored repository",
            Self::Setup => "ignored, from a hook or a copy",
        })
    }
}

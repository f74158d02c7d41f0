use serde::Serialize;

use crate::Error;

/// One line of what `cofferdam doctor` has to say.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Finding {
    /// What was checked, such as `git` or `image`.
    pub name: String,
    /// How it went.
    pub status: Health,
    /// What was found.
    pub detail: String,
    /// What to do about it.
    pub fix: Option<String>,
}

/// How a check went.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Health {
    /// All is well.
    Ok,
    /// The first run will see to it, as when an image is still to be built.
    Pending,
    /// Runs work, but less well than they should.
    Warning,
    /// Runs will not start.
    Failed,
}

impl Finding {
    /// A finding with nothing to fix.
    pub fn new(name: &str, status: Health, detail: impl Into<String>) -> Self {
        Self { name: name.to_owned(), status, detail: detail.into(), fix: None }
    }

    /// An error and its hint, as a finding.
    pub fn from_error(name: &str, status: Health, error: Error) -> Self {
        Self { fix: error.hint, ..Self::new(name, status, error.message) }
    }

    /// A pass with this detail, or a failure with this error.
    pub fn of(name: &str, result: Result<String, Error>) -> Self {
        result.map_or_else(
            |error| Self::from_error(name, Health::Failed, error),
            |detail| Self::new(name, Health::Ok, detail),
        )
    }
}

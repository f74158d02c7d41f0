use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::{Error, ErrorKind};

const LENGTH: usize = 10;

/// Names a run and everything that belongs to it: its sandbox, its record and its refs.
///
/// It is ten lower-case letters and digits, so it is valid in a ref, a path and a host name.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct RunId(String);

impl RunId {
    /// A new random id.
    pub fn generate() -> Self {
        let mut random = fresh_rng();
        Self((0..LENGTH).map(|_| random.digit(36)).collect())
    }

    /// The id as text.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

/// Seeded by the system: fastrand's own seed is only the time and the thread, which two processes
/// can share.
pub(crate) fn fresh_rng() -> fastrand::Rng {
    use std::hash::{BuildHasher, RandomState};
    fastrand::Rng::with_seed(RandomState::new().hash_one(()))
}

impl TryFrom<String> for RunId {
    type Error = Error;

    fn try_from(text: String) -> Result<Self, Error> {
        let allowed = |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit();
        if text.len() == LENGTH && text.bytes().all(allowed) {
            return Ok(Self(text));
        }
        Err(Error::new(ErrorKind::Config, format!("{text:?} is not a run id"))
            .with_hint("an id is ten lower-case letters and digits"))
    }
}

impl FromStr for RunId {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        text.to_owned().try_into()
    }
}

impl fmt::Display for RunId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

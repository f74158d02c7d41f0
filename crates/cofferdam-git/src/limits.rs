use cofferdam_core::{Error, ErrorKind, format_size};

use crate::script::MAX_ANSWER_BYTES;

/// The most that one save, or one copy, may bring out of a sandbox.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Limits {
    /// The setting `max_transfer_size`.
    pub bytes: u64,
    /// The setting `max_transfer_files`. Of what git stores, folders and commits count too.
    pub files: u64,
}

impl Default for Limits {
    fn default() -> Self {
        Self { bytes: 16 << 30, files: 1_000_000 }
    }
}

impl Limits {
    /// Refuses `what` if it is past either limit.
    pub fn allow(self, what: &str, bytes: u64, files: u64) -> Result<(), Error> {
        let (limit, setting) = if files > self.files {
            (format!("{} files", self.files), "max_transfer_files")
        } else if bytes > self.bytes {
            (format_size(self.bytes), "max_transfer_size")
        } else {
            return Ok(());
        };
        Err(Error::new(
            ErrorKind::Git,
            format!("{what} is past the limit of {limit} (`{setting}`)"),
        )
        .with_hint(format!("raise `{setting}`, or list generated files in .gitignore")))
    }

    /// The most bytes that a sandbox sends for work within the limits, lists and tar's headers included.
    pub(crate) fn with_framing(self) -> u64 {
        self.bytes.saturating_add(self.files.saturating_mul(1024)).saturating_add(MAX_ANSWER_BYTES)
    }
}

/// What one save has used of its limits.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Budget {
    pub(crate) limits: Limits,
    bytes: u64,
    files: u64,
}

impl Budget {
    pub(crate) fn new(limits: Limits) -> Self {
        Self { limits, bytes: 0, files: 0 }
    }

    pub(crate) fn bytes_left(&self) -> u64 {
        self.limits.bytes.saturating_sub(self.bytes)
    }

    pub(crate) fn spend(&mut self, bytes: u64, files: u64) -> Result<(), Error> {
        self.bytes = self.bytes.saturating_add(bytes);
        self.files = self.files.saturating_add(files);
        self.limits.allow("the work", self.bytes, self.files)
    }
}

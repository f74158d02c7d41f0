use futures_util::future::BoxFuture;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncRead, AsyncWrite};

use crate::{ExitStatus, Result};

/// A program that has started on a terminal of its own.
pub struct Terminal {
    /// Its keyboard.
    pub input: Box<dyn AsyncWrite + Send + Unpin>,
    /// What it draws. A background process can keep this open after the program has ended.
    pub output: Box<dyn AsyncRead + Send + Unpin>,
    /// Changes its size.
    pub resize: Box<dyn Fn(TerminalSize) -> BoxFuture<'static, ()> + Send + Sync>,
    /// How it ended. A status that cannot be read is an error, never zero.
    pub exit: BoxFuture<'static, Result<ExitStatus>>,
}

/// In characters.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct TerminalSize {
    /// The height.
    pub rows: u16,
    /// The width.
    pub columns: u16,
}

//! Draws live lines through the queue of stderr, so that a paused terminal (Ctrl-S) blocks nothing.

use std::io;
use std::sync::{Mutex, PoisonError};

use console::Term;
use indicatif::{ProgressBar, ProgressDrawTarget, TermLike};

use super::output;

const REFRESH_RATE_HZ: u8 = 20;

/// Returns a spinner on stderr, which is hidden unless that is a terminal.
pub(super) fn create_spinner() -> ProgressBar {
    let terminal = Term::stderr();
    if !terminal.is_term() || console::is_dumb() {
        return ProgressBar::hidden();
    }
    let target = QueuedTerminal { terminal, frame: Mutex::default() };
    ProgressBar::with_draw_target(
        None,
        ProgressDrawTarget::term_like_with_hz(Box::new(target), REFRESH_RATE_HZ),
    )
}

#[derive(Debug)]
struct QueuedTerminal {
    terminal: Term,
    /// Queued as a whole, so that no partial frame is dropped.
    frame: Mutex<String>,
}

impl QueuedTerminal {
    fn move_cursor(&self, count: usize, direction: char) -> io::Result<()> {
        if count == 0 { Ok(()) } else { self.write_str(&format!("\x1b[{count}{direction}")) }
    }
}

impl TermLike for QueuedTerminal {
    fn width(&self) -> u16 {
        self.terminal.width()
    }

    fn height(&self) -> u16 {
        self.terminal.height()
    }

    fn move_cursor_up(&self, count: usize) -> io::Result<()> {
        self.move_cursor(count, 'A')
    }

    fn move_cursor_down(&self, count: usize) -> io::Result<()> {
        self.move_cursor(count, 'B')
    }

    fn move_cursor_right(&self, count: usize) -> io::Result<()> {
        self.move_cursor(count, 'C')
    }

    fn move_cursor_left(&self, count: usize) -> io::Result<()> {
        self.move_cursor(count, 'D')
    }

    fn write_line(&self, line: &str) -> io::Result<()> {
        self.write_str(&format!("{line}\n"))
    }

    fn write_str(&self, text: &str) -> io::Result<()> {
        self.frame.lock().unwrap_or_else(PoisonError::into_inner).push_str(text);
        Ok(())
    }

    fn clear_line(&self) -> io::Result<()> {
        self.write_str("\r\x1b[2K")
    }

    fn flush(&self) -> io::Result<()> {
        let frame = std::mem::take(&mut *self.frame.lock().unwrap_or_else(PoisonError::into_inner));
        output::write_progress(frame.as_bytes());
        Ok(())
    }
}

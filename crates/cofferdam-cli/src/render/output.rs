//! Writes to stdout and stderr without blocking the thread that enforces limits and handles signals.
//!
//! A pipe or a terminal gets a queue and a writer thread. Progress is dropped while its reader is too far behind;
//! results and errors never are.

use std::io::{self, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::process::ExitCode;
use std::sync::{Arc, Condvar, LazyLock, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use cofferdam::{Error, ErrorKind};
use rustix::fs::{FileType, fstat};
use rustix::io::Errno;

use crate::{signals, status};

const MAX_QUEUED_PROGRESS_BYTES: usize = 1 << 20;
/// How long progress waits for a full queue, once, before it is dropped.
const BACKPRESSURE_TIMEOUT: Duration = Duration::from_millis(250);
/// A reader that takes nothing for this long is not waited for.
const STALL_TIMEOUT: Duration = Duration::from_secs(2);
const POLL_INTERVAL: Duration = Duration::from_millis(20);
/// A write returns only when it is complete, so this is the granularity at which a stall is seen.
const CHUNK_BYTES: usize = 4096;

static STDOUT_HANDLE: LazyLock<io::Stdout> = LazyLock::new(io::stdout);
static STDERR_HANDLE: LazyLock<io::Stderr> = LazyLock::new(io::stderr);
static STDOUT: LazyLock<Arc<Stream>> = LazyLock::new(|| Stream::open(STDOUT_HANDLE.as_fd()));
/// If both lead to one pipe or terminal, they share a queue, which keeps their order.
static STDERR: LazyLock<Arc<Stream>> = LazyLock::new(|| {
    let identify = |fd| fstat(fd).ok().map(|stat| (stat.st_dev, stat.st_ino));
    match identify(STDOUT_HANDLE.as_fd()) == identify(STDERR_HANDLE.as_fd()) {
        true => STDOUT.clone(),
        false => Stream::open(STDERR_HANDLE.as_fd()),
    }
});

struct Stream {
    fd: BorrowedFd<'static>,
    /// A regular file has no reader to wait for, so it is written directly.
    is_file: bool,
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    queue: Vec<u8>,
    has_writer_thread: bool,
    /// While the writer thread has bytes in hand: when it last made progress.
    writing_since: Option<Instant>,
    /// The progress dropped since the queue was last taken.
    dropped_bytes: usize,
    /// Whether a result has been written.
    has_result: bool,
    error: Option<io::Error>,
}

impl Stream {
    fn open(fd: BorrowedFd<'static>) -> Arc<Self> {
        let is_file = fstat(fd).is_ok_and(|stat| FileType::from_raw_mode(stat.st_mode).is_file());
        Arc::new(Self { fd, is_file, state: Mutex::default(), changed: Condvar::new() })
    }

    fn lock_state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Waits for up to `timeout` while `condition` holds.
    fn wait_while(
        &self,
        timeout: Duration,
        condition: impl Fn(&State) -> bool,
    ) -> MutexGuard<'_, State> {
        let result =
            self.changed.wait_timeout_while(self.lock_state(), timeout, |state| condition(state));
        result.unwrap_or_else(PoisonError::into_inner).0
    }

    fn enqueue(self: &Arc<Self>, bytes: &[u8]) {
        let mut state = self.lock_state();
        if !self.is_file && !state.has_writer_thread {
            let stream = self.clone();
            state.has_writer_thread =
                std::thread::Builder::new().spawn(move || stream.run_writer()).is_ok();
        }
        if state.has_writer_thread {
            state.queue.extend(bytes);
            self.changed.notify_all();
        } else if let Err(error) = write_fully(self.fd, bytes) {
            state.error = Some(error);
        }
    }

    fn run_writer(&self) {
        loop {
            let state = self.changed.wait_while(self.lock_state(), |state| state.queue.is_empty());
            let mut state = state.unwrap_or_else(PoisonError::into_inner);
            let bytes = std::mem::take(&mut state.queue);
            state.dropped_bytes = 0;
            state.writing_since = Some(Instant::now());
            drop(state);
            self.changed.notify_all();
            let result = bytes.chunks(CHUNK_BYTES).try_for_each(|chunk| {
                write_fully(self.fd, chunk)
                    .map(|()| self.lock_state().writing_since = Some(Instant::now()))
            });
            let mut state = self.lock_state();
            state.writing_since = None;
            state.error = result.err().or(state.error.take());
            self.changed.notify_all();
        }
    }

    /// Waits briefly for the queue to be written. Returns `None` if it is, and otherwise whether its reader has stalled.
    fn poll_drain(&self) -> Option<bool> {
        let is_busy = |state: &State| !state.queue.is_empty() || state.writing_since.is_some();
        let state = self.wait_while(POLL_INTERVAL, is_busy);
        is_busy(&state)
            .then(|| state.writing_since.is_some_and(|since| since.elapsed() > STALL_TIMEOUT))
    }
}

fn write_fully(fd: BorrowedFd, mut bytes: &[u8]) -> io::Result<()> {
    while !bytes.is_empty() {
        match rustix::io::write(fd, bytes) {
            Ok(count) => bytes = &bytes[count..],
            Err(Errno::INTR) => {}
            // Another process may have made the shared pipe non-blocking.
            Err(Errno::AGAIN) => std::thread::sleep(Duration::from_millis(1)),
            Err(errno) => return Err(errno.into()),
        }
    }
    Ok(())
}

/// Writes a part of the command's result to stdout.
pub(crate) fn write_result(bytes: &[u8]) {
    STDOUT.lock_state().has_result = true;
    STDOUT.enqueue(bytes);
}

/// Makes the command fail because a direct write to stdout ended in `error`.
pub(crate) fn record_stdout_error(error: io::Error) {
    let mut state = STDOUT.lock_state();
    state.has_result = true;
    state.error = Some(error);
}

/// Writes a message to stderr, however far behind its reader is.
pub(super) fn write_message(text: &str) {
    STDERR.enqueue(text.as_bytes());
}

/// Writes progress to stderr, unless its reader is too far behind.
pub(super) fn write_progress(bytes: &[u8]) {
    let is_full = |state: &State| state.queue.len() >= MAX_QUEUED_PROGRESS_BYTES;
    let mut state =
        STDERR.wait_while(BACKPRESSURE_TIMEOUT, |state| is_full(state) && state.dropped_bytes == 0);
    if !is_full(&state) {
        drop(state);
        return STDERR.enqueue(bytes);
    }
    if state.dropped_bytes == 0 {
        state
            .queue
            .extend(b"[progress omitted, since it was not being read: `cofferdam logs` has it]\n");
    }
    state.dropped_bytes += bytes.len();
}

/// Waits until stderr is written or its reader stalls, as before another program takes over the terminal.
pub(crate) fn flush_stderr() {
    while STDERR.poll_drain() == Some(false) {}
}

/// Waits for the output to be written, and returns `exit_code`, or a failure if the result was lost.
///
/// The reader of a result, such as a pager, is waited for until a signal asks the process to stop.
pub(crate) async fn finish_output(exit_code: ExitCode) -> ExitCode {
    let mut failure_code = None;
    while STDOUT.lock_state().has_result
        && let Some(has_stalled) = STDOUT.poll_drain()
    {
        if has_stalled && signals::is_cancelled() {
            failure_code = Some(status::CANCELLED);
            break;
        }
        // Lets the signal handlers run.
        tokio::time::sleep(Duration::from_millis(1)).await;
    }
    let stdout_error = {
        let mut state = STDOUT.lock_state();
        state.error.take().filter(|_| state.has_result)
    };
    // A reader that closes the pipe, such as `head`, has all that it asked for.
    if let Some(cause) = stdout_error.filter(|cause| cause.kind() != io::ErrorKind::BrokenPipe) {
        let error =
            Error::new(ErrorKind::Io, format!("could not write the result to stdout: {cause}"));
        super::error(&error.with_hint(
            "the command itself was carried out; `cofferdam ls` shows the state of each run",
        ));
        failure_code = Some(status::FAILED);
    }
    flush_stderr();
    failure_code.filter(|_| exit_code == ExitCode::SUCCESS).map_or(exit_code, ExitCode::from)
}

/// Sends each write to stderr as progress.
pub(crate) struct ProgressWriter;

impl Write for ProgressWriter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        write_progress(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

//! The user's own terminal, joined to one in a sandbox.

use std::io;
use std::os::fd::OwnedFd;
use std::time::Duration;

use cofferdam_core::{Env, Error, ErrorKind, ExitStatus, Result, Terminal, TerminalSize, pty};
use futures_util::{Stream, StreamExt, stream};
use rustix::fs::{OFlags, fcntl_getfl};
use rustix::stdio::stdin;
use rustix::termios::{OptionalActions, Termios, tcgetattr, tcgetwinsize, tcsetattr};
use serde::{Deserialize, Serialize};
use tokio::io::unix::AsyncFd;
use tokio::io::{AsyncWrite, AsyncWriteExt};
use tokio::time::timeout;

/// A library must not take SIGWINCH from its program, so the size is read this often.
const SIZE_INTERVAL: Duration = Duration::from_millis(100);
/// How long output may go on after the program has ended.
const LAST_OUTPUT: Duration = Duration::from_millis(500);
/// Undoes what a program that was killed leaves on: the second screen, keyboard protocols, mouse and
/// focus reports, bracketed paste, held drawing, the hidden cursor and colours. The cursor is saved
/// first, since leaving the second screen restores it.
const RESET: &[u8] =
    b"\x1b7\x1b[?1049l\x1b[<u\x1b[>4m\x1b[?1;1000;1002;1003;1004;1006;2004;2026l\x1b[?25h\x1b[0m";

/// What a person does at their terminal.
#[derive(Serialize, Deserialize)]
pub(crate) enum Input {
    Keys(Vec<u8>),
    Size(TerminalSize),
}

/// The terminal on stdin, in raw mode until this is dropped.
pub(crate) struct Console {
    terminal: AsyncFd<OwnedFd>,
    before: Termios,
}

impl Console {
    pub(crate) fn require() -> Result<()> {
        let is_writable = fcntl_getfl(stdin()).is_ok_and(|flags| flags.contains(OFlags::RDWR));
        if rustix::termios::isatty(stdin()) && is_writable {
            return Ok(());
        }
        Err(Error::new(ErrorKind::Config, "interactive use needs a terminal, and stdin is not one")
            .with_hint("start it from one, or use `cofferdam run`"))
    }

    pub(crate) fn take() -> Result<Self> {
        let take = || {
            let before = tcgetattr(stdin())?;
            let terminal = pty::watch(stdin().try_clone_to_owned()?)?;
            let mut raw = before.clone();
            raw.make_raw();
            tcsetattr(&terminal, OptionalActions::Now, &raw)?;
            io::Result::Ok(Self { terminal, before })
        };
        take().map_err(unusable)
    }

    pub(crate) fn size() -> TerminalSize {
        match tcgetwinsize(stdin()) {
            Ok(size) if size.ws_row > 0 && size.ws_col > 0 => {
                TerminalSize { rows: size.ws_row, columns: size.ws_col }
            }
            _ => TerminalSize { rows: 24, columns: 80 },
        }
    }

    /// What tells a program how to draw. A sandbox seldom knows a terminal's own, rarer name.
    pub(crate) fn variables() -> Env {
        let is_usual = |name: &String| ["dumb", "linux", "vt100", "xterm"].contains(&name.as_str());
        let name = std::env::var("TERM").ok().filter(is_usual).unwrap_or("xterm-256color".into());
        let colours = std::env::var("COLORTERM").ok().map(|value| ("COLORTERM", value));
        colours.into_iter().chain([("TERM", name)]).collect()
    }

    pub(crate) fn screen(&self) -> Result<tokio::fs::File> {
        let copy = self.terminal.get_ref().try_clone().map_err(unusable)?;
        Ok(std::fs::File::from(copy).into())
    }

    /// Each change from `size`, and the keys. It ends when the terminal hangs up.
    pub(crate) fn input(&self, size: TerminalSize) -> impl Stream<Item = Input> {
        stream::unfold(size, async |size| {
            loop {
                let now = Self::size();
                if now != size {
                    return Some((Input::Size(now), now));
                }
                if let Ok(keys) = timeout(SIZE_INTERVAL, self.keys()).await {
                    return Some((Input::Keys(keys.ok()?), size));
                }
            }
        })
    }

    /// The user's shell shares this descriptor's flags, so it stays blocking, and is asked first.
    async fn keys(&self) -> io::Result<Vec<u8>> {
        loop {
            let mut ready = self.terminal.readable().await?;
            let mut keys = vec![0; rustix::io::ioctl_fionread(&self.terminal)?.min(4096) as usize];
            if !keys.is_empty() {
                let count = rustix::io::read(&self.terminal, &mut keys)?;
                keys.truncate(count);
                return Ok(keys);
            }
            if ready.ready().is_read_closed() {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
            ready.clear_ready();
        }
    }
}

impl Drop for Console {
    fn drop(&mut self) {
        let _ = rustix::io::write(&self.terminal, RESET);
        let _ = tcsetattr(&self.terminal, OptionalActions::Now, &self.before);
    }
}

fn unusable(cause: io::Error) -> Error {
    Error::new(ErrorKind::Io, format!("could not use the terminal: {cause}"))
        .with_hint("start it in the foreground")
}

/// Carries input to a sandbox's terminal and its output to `screen`, until its program ends. If the
/// input ends first, the person has gone, which is a cancellation.
pub(crate) async fn relay(
    terminal: Terminal,
    input: impl Stream<Item = Input>,
    screen: &mut (impl AsyncWrite + Unpin),
) -> Result<ExitStatus> {
    let Terminal { input: mut keyboard, mut output, resize, exit } = terminal;
    let typing = async {
        let mut input = std::pin::pin!(input);
        while let Some(input) = input.next().await {
            match input {
                // If the program has gone, its status says so.
                Input::Keys(keys) => {
                    drop((keyboard.write_all(&keys).await, keyboard.flush().await))
                }
                Input::Size(size) => resize(size).await,
            }
        }
    };
    let mut drawing = std::pin::pin!(async {
        let _ = tokio::io::copy(&mut output, screen).await;
        // With no screen, the program still must not block.
        let _ = tokio::io::copy(&mut output, &mut tokio::io::sink()).await;
    });
    let ending = async {
        let mut exit = exit;
        tokio::select! {
            () = &mut drawing => exit.await,
            status = &mut exit => {
                let _ = timeout(LAST_OUTPUT, &mut drawing).await;
                status
            }
        }
    };
    tokio::select! {
        status = ending => status,
        () = typing => Err(Error::cancelled()),
    }
}

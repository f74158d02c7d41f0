//! The way in for `cofferdam shell`: a socket in the sandbox's private folder.
//!
//! A guest sends a [`Knock`] and then [`Input`], as lines of JSON, and gets the screen's bytes.

use std::io;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use cofferdam_agents::Shell;
use cofferdam_core::runner::Runner;
use cofferdam_core::{
    Agent, Command, Env, Error, ErrorKind, Interface, Launch, Result, TerminalSize,
};
use futures_util::{StreamExt, stream};
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncWriteExt, BufReader};
use tokio::net::{UnixListener, UnixStream};
use tokio_util::codec::{FramedRead, LinesCodec};
use tokio_util::sync::{CancellationToken, DropGuard};
use tokio_util::task::TaskTracker;

use super::cancel::Cancel;
use crate::console::{Console, Input, relay};

const MAX_LINE_BYTES: usize = 64 * 1024;

#[derive(Serialize, Deserialize)]
struct Knock {
    size: TerminalSize,
    variables: Vec<(String, String)>,
}

/// Lets guests into one machine. Dropping it sends them away.
pub(super) struct Door {
    guests: TaskTracker,
    closing: DropGuard,
}

impl Door {
    /// `visited` is set once a guest has come.
    pub(super) fn open(
        folder: &Path,
        runner: Arc<Runner>,
        env: Env,
        visited: Arc<AtomicBool>,
    ) -> io::Result<Self> {
        let listener = at_socket(folder, |path| {
            let _ = std::fs::remove_file(path);
            UnixListener::bind(path)
        })?;
        let (guests, closing) = (TaskTracker::new(), CancellationToken::new());
        let door = Self { guests: guests.clone(), closing: closing.clone().drop_guard() };
        door.guests.spawn(async move {
            while let Some(Ok((guest, _))) = closing.run_until_cancelled(listener.accept()).await {
                visited.store(true, Ordering::Relaxed);
                let cancel = Cancel::on(std::slice::from_ref(&closing));
                guests.spawn(host(guest, runner.clone(), env.clone(), cancel));
            }
        });
        Ok(door)
    }

    /// Returns when no guest's process is left.
    pub(super) async fn close(self) {
        drop(self.closing);
        self.guests.close();
        self.guests.wait().await;
    }
}

pub(super) fn shell(env: &Env) -> Result<Command> {
    let mut launch = Launch::new(Env::default(), |_| None);
    launch.interface = Interface::Terminal { prompt: None, is_confined: true };
    Ok(Shell.command(&mut launch)?.envs(env))
}

async fn host(mut guest: UnixStream, runner: Arc<Runner>, env: Env, cancel: Cancel) {
    let (from_guest, mut screen) = guest.split();
    let mut lines = FramedRead::new(from_guest, LinesCodec::new_with_max_length(MAX_LINE_BYTES));
    let visit = async {
        let knock = async { serde_json::from_str(&lines.next().await?.ok()?).ok() };
        let knock = cancel.guard(async { knock.await.ok_or_else(Error::cancelled) });
        let Knock { size, variables } = knock.await?;
        let command = shell(&Env::from_iter(variables).overlaid(&env))?;
        let (terminal, mark) = runner.start_terminal(command, size).await?;
        let input = stream::unfold(lines, async |mut lines| {
            Some((serde_json::from_str::<Input>(&lines.next().await?.ok()?).ok()?, lines))
        });
        let ended = cancel.guard(relay(terminal, input, &mut screen)).await;
        ended.and(runner.hang_up(mark).await)
    };
    let farewell = match visit.await {
        Ok(()) => return,
        Err(_) if cancel.check().is_err() => {
            "the run needs its sandbox back; your files are saved".to_owned()
        }
        Err(error) => error.message,
    };
    // Without waiting: a guest that has stopped reading must not hold the run up.
    let _ = guest.try_write(format!("\r\ncofferdam: {farewell}\r\n").as_bytes());
}

/// Opens a shell in the sandbox that another process has, on the user's terminal.
pub(crate) async fn knock(folder: &Path, cancellations: &[CancellationToken]) -> Result<()> {
    let connect = |path: &Path| {
        let door = std::os::unix::net::UnixStream::connect(path)?;
        door.set_nonblocking(true).and_then(|()| UnixStream::from_std(door))
    };
    let mut door = at_socket(folder, connect).map_err(|_| {
        Error::new(ErrorKind::Busy, "the run's sandbox is starting, running its check, or closing")
            .with_hint("try again in a moment")
    })?;
    let (console, size, (from_host, mut to_host)) =
        (Console::take()?, Console::size(), door.split());
    let mut screen = console.screen()?;
    let variables = Console::variables().iter().map(|(a, b)| (a.into(), b.into())).collect();
    let typing = async {
        let line = |message: serde_json::Result<String>| message.unwrap_or_default() + "\n";
        let first = stream::iter([serde_json::to_string(&Knock { size, variables })]);
        let rest = console.input(size).map(|input| serde_json::to_string(&input));
        let mut lines = std::pin::pin!(first.chain(rest).map(line));
        while let Some(line) = lines.next().await {
            let _ = to_host.write_all(line.as_bytes()).await;
        }
        Err(Error::cancelled())
    };
    let drawing = async {
        let _ = tokio::io::copy_buf(&mut BufReader::new(from_host), &mut screen).await;
        Ok(())
    };
    let visit = async {
        tokio::select! { end = typing => end, end = drawing => end }
    };
    let ended = Cancel::on(cancellations).guard(visit).await;
    let _ = screen.flush().await;
    ended
}

/// A socket's path must be short, and on Linux any folder has a short name.
fn at_socket<T>(folder: &Path, act: impl FnOnce(&Path) -> io::Result<T>) -> io::Result<T> {
    if !cfg!(target_os = "linux") {
        return act(&folder.join("door"));
    }
    let folder = std::fs::File::open(folder)?;
    act(format!("/proc/self/fd/{}/door", std::os::fd::AsRawFd::as_raw_fd(&folder)).as_ref())
}

//! Pseudo-terminals, for providers that start local programs.

use std::io;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use rustix::fs::{Mode, OFlags};
use rustix::io::{Errno, FdFlags};
use rustix::pty::{OpenptFlags, grantpt, openpt, ptsname, unlockpt};
use rustix::termios::{Winsize, tcsetwinsize};
use tokio::io::unix::AsyncFd;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use crate::{IoContext, Result, Terminal, TerminalSize};

/// Both ends of a pseudo-terminal.
pub struct Pty {
    /// Ours.
    pub master: OwnedFd,
    /// The program's.
    pub slave: OwnedFd,
}

impl Pty {
    /// One of the host's.
    pub fn open() -> Result<Self> {
        let open = || {
            let master = openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY)?;
            rustix::io::fcntl_setfd(&master, FdFlags::CLOEXEC)?;
            grantpt(&master).and_then(|()| unlockpt(&master))?;
            let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
            let slave = rustix::fs::open(ptsname(&master, Vec::new())?, flags, Mode::empty())?;
            io::Result::Ok(Self { master, slave })
        };
        open().doing("open", Path::new("/dev/ptmx"))
    }

    /// Starts a command in a session of its own, on this terminal.
    pub fn spawn(self, command: tokio::process::Command, size: TerminalSize) -> Result<Terminal> {
        let program = PathBuf::from(command.as_std().get_program());
        set_size(&self.master, size);
        let mut child = start(command, self.slave).doing("start", &program)?;
        let master = rustix::io::ioctl_fionbio(&self.master, true).map_err(io::Error::from);
        let master = master.and_then(|()| watch(self.master)).doing("start", &program)?;
        let master = Master(Arc::new(master));
        Ok(Terminal {
            input: Box::new(master.clone()),
            output: Box::new(master.clone()),
            resize: Box::new(move |size| {
                set_size(master.0.get_ref(), size);
                Box::pin(async {})
            }),
            exit: Box::pin(
                async move { Ok(child.wait().await.doing("wait for", &program)?.into()) },
            ),
        })
    }
}

/// Has the runtime say when a descriptor can be read or written.
#[allow(unsafe_code)]
pub fn watch(descriptor: OwnedFd) -> io::Result<AsyncFd<OwnedFd>> {
    // SAFETY: an owned descriptor stays open, and the same, for as long as its owner lives.
    Ok(unsafe { AsyncFd::register(descriptor) }?)
}

#[allow(unsafe_code)]
fn start(
    mut command: tokio::process::Command,
    slave: OwnedFd,
) -> io::Result<tokio::process::Child> {
    command.stdin(slave.try_clone()?).stdout(slave.try_clone()?).stderr(slave);
    let take_terminal = || {
        // A script's background job ignores the first two, and `nohup` the third. That is inherited.
        for signal in [libc::SIGINT, libc::SIGQUIT, libc::SIGHUP] {
            // SAFETY: no handler is installed.
            unsafe { libc::signal(signal, libc::SIG_DFL) };
        }
        // This fails only if it leads a session already.
        let _ = rustix::process::setsid();
        Ok(rustix::process::ioctl_tiocsctty(rustix::stdio::stdin())?)
    };
    // SAFETY: the closure only makes system calls. It allocates nothing and takes no lock.
    unsafe { command.pre_exec(take_terminal) }.spawn()
}

fn set_size(master: &OwnedFd, TerminalSize { rows, columns }: TerminalSize) {
    let _ =
        tcsetwinsize(master, Winsize { ws_row: rows, ws_col: columns, ws_xpixel: 0, ws_ypixel: 0 });
}

#[derive(Clone)]
struct Master(Arc<AsyncFd<OwnedFd>>);

impl AsyncRead for Master {
    fn poll_read(
        self: Pin<&mut Self>,
        context: &mut Context,
        buffer: &mut ReadBuf,
    ) -> Poll<io::Result<()>> {
        loop {
            let read = |master: &AsyncFd<OwnedFd>| {
                match rustix::io::read(master, buffer.initialize_unfilled()) {
                    // How Linux says that the other end has closed.
                    Err(Errno::IO) => Ok(0),
                    count => Ok(count?),
                }
            };
            if let Ok(count) = ready!(self.0.poll_read_ready(context))?.try_io(read) {
                return Poll::Ready(count.map(|count| buffer.advance(count)));
            }
        }
    }
}

impl AsyncWrite for Master {
    fn poll_write(
        self: Pin<&mut Self>,
        context: &mut Context,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        loop {
            let mut ready = ready!(self.0.poll_write_ready(context))?;
            // Such readiness is never cleared, so a full buffer would be retried for ever.
            if ready.ready().is_write_closed() {
                return Poll::Ready(Err(io::ErrorKind::BrokenPipe.into()));
            }
            if let Ok(count) = ready.try_io(|master| Ok(rustix::io::write(master, bytes)?)) {
                return Poll::Ready(count);
            }
        }
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}

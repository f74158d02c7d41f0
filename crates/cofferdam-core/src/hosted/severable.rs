//! Streams that fail, and wait no longer, once their machine is given up.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll};

use futures_util::future::BoxFuture;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio_util::sync::{CancellationToken, WaitForCancellationFutureOwned};

use crate::runner::lost_contact;
use crate::{Error, ExitStatus, Result};

const CAUSE: &str = "its lease has ended";

pub(super) struct Severable<T> {
    stream: T,
    severed: Pin<Box<WaitForCancellationFutureOwned>>,
}

pub(super) fn stream<T>(stream: T, severed: &CancellationToken) -> Box<Severable<T>> {
    Box::new(Severable { stream, severed: Box::pin(severed.clone().cancelled_owned()) })
}

pub(super) fn exit(
    exit: BoxFuture<'static, Result<ExitStatus>>,
    severed: &CancellationToken,
) -> BoxFuture<'static, Result<ExitStatus>> {
    let exit = severed.clone().run_until_cancelled_owned(exit);
    Box::pin(async { exit.await.unwrap_or_else(|| Err(error())) })
}

pub(super) fn error() -> Error {
    lost_contact(CAUSE)
}

impl<T: Unpin> Severable<T> {
    fn poll<R>(
        &mut self,
        context: &mut Context<'_>,
        step: impl FnOnce(Pin<&mut T>, &mut Context<'_>) -> Poll<io::Result<R>>,
    ) -> Poll<io::Result<R>> {
        match self.severed.as_mut().poll(context) {
            Poll::Ready(()) => Poll::Ready(Err(io::Error::other(CAUSE))),
            Poll::Pending => step(Pin::new(&mut self.stream), context),
        }
    }
}

impl<T: AsyncRead + Unpin> AsyncRead for Severable<T> {
    fn poll_read(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        self.get_mut().poll(context, |stream, context| stream.poll_read(context, buffer))
    }
}

impl<T: AsyncWrite + Unpin> AsyncWrite for Severable<T> {
    fn poll_write(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.get_mut().poll(context, |stream, context| stream.poll_write(context, bytes))
    }

    fn poll_flush(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.get_mut().poll(context, AsyncWrite::poll_flush)
    }

    fn poll_shutdown(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.get_mut().poll(context, AsyncWrite::poll_shutdown)
    }
}

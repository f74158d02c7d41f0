//! The host's end of the relay's stdio. Nothing that comes from there is trusted: however it
//! behaves, memory stays within a window and a few buffers for each slot.

use std::io;

use bytes::{Buf, BytesMut};
use futures_util::StreamExt;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, DuplexStream};
use tokio::sync::{mpsc, watch};
use tokio::task::JoinSet;
use tokio_util::codec::{Decoder, FramedRead};

use super::frame::{self, CREDIT_STEP, END, Frame, HEADER, MAX_PAYLOAD, SLOTS, WINDOW};

const QUEUED_FRAMES: usize = 16;

/// What was wrong with a frame.
pub(super) type Fault = &'static str;

pub(super) struct Tunnel {
    frames: FramedRead<Box<dyn AsyncRead + Send + Unpin>, Framing>,
    to_relay: Box<dyn AsyncWrite + Send + Unpin>,
}

/// One connection, as the tunnel's reader and the connection's own task share it.
#[derive(Default)]
struct Slot {
    /// From the relay, and not taken yet.
    inbox: Vec<u8>,
    /// Bytes each way that have had no credit.
    received: usize,
    sent: usize,
    relay_has_finished: bool,
    relay_has_closed: bool,
    host_has_closed: bool,
}

struct Framing;

type Received = (Frame, usize, BytesMut);

impl Decoder for Framing {
    type Item = Result<Received, Fault>;
    type Error = io::Error;

    fn decode(&mut self, bytes: &mut BytesMut) -> io::Result<Option<Self::Item>> {
        let (frame, slot, size) = match frame::parse(bytes) {
            Ok(Some(parsed)) => (parsed.frame, parsed.slot, parsed.size()),
            Ok(None) => {
                bytes.reserve(MAX_PAYLOAD);
                return Ok(None);
            }
            Err(fault) => return Ok(Some(Err(fault))),
        };
        let mut payload = bytes.split_to(size);
        payload.truncate(size - 1);
        payload.advance(HEADER);
        Ok(Some(Ok((frame, slot, payload))))
    }
}

pub(super) fn encode(frame: Frame, slot: usize, payload: &[u8]) -> Vec<u8> {
    [&frame.header(slot)[..], payload, &[END]].concat()
}

impl Tunnel {
    /// Waits for the relay to say its port. `None` if it ends first.
    pub(super) async fn open(
        from_relay: Box<dyn AsyncRead + Send + Unpin>,
        to_relay: Box<dyn AsyncWrite + Send + Unpin>,
    ) -> Result<Option<(Self, u16)>, Fault> {
        let mut frames = FramedRead::new(from_relay, Framing);
        match frames.next().await.and_then(Result::ok).transpose()? {
            Some((Frame::Ready(port), ..)) => Ok(Some((Self { frames, to_relay }, port))),
            Some(_) => Err("a frame before its greeting"),
            None => Ok(None),
        }
    }

    /// Has `serve` serve each connection, until the relay ends or breaks the rules.
    pub(super) async fn carry<Serving: Future<Output: Send> + Send + 'static>(
        self,
        serve: impl Fn(DuplexStream) -> Serving,
    ) -> Result<(), Fault> {
        let Self { mut frames, mut to_relay } = self;
        let (outbox, mut queue) = mpsc::channel::<Vec<u8>>(QUEUED_FRAMES);
        let writing = async {
            let mut batch = Vec::new();
            while queue.recv_many(&mut batch, QUEUED_FRAMES).await > 0 {
                to_relay.write_all(&batch.concat()).await?;
                to_relay.flush().await?;
                batch.clear();
            }
            io::Result::Ok(())
        };
        // It waits for nothing but the relay, so no connection can hold up another.
        let reading = async {
            let (mut slots, mut tasks) = (vec![None::<watch::Sender<Slot>>; SLOTS], JoinSet::new());
            while let Some(Ok(received)) = frames.next().await {
                let (frame, number, payload) = received?;
                let slot = slots[number].as_ref().filter(|slot| !slot.borrow().is_over());
                match (frame, slot) {
                    (Frame::Open, None) => {
                        let slot = slots[number].insert(watch::Sender::default()).clone();
                        let (ours, theirs) = tokio::io::duplex(MAX_PAYLOAD);
                        let connection = Connection { number, slot, outbox: outbox.clone() };
                        while tasks.try_join_next().is_some() {}
                        tasks.spawn(connection.carry(ours, serve(theirs)));
                    }
                    (_, Some(slot)) => {
                        let mut taken = Ok(());
                        slot.send_modify(|slot| taken = slot.take(frame, &payload));
                        taken?;
                    }
                    (_, None) => return Err("a frame for a connection that is not open"),
                }
            }
            Ok(())
        };
        tokio::select! {
            biased;
            ended = reading => ended,
            _ = writing => Ok(()),
        }
    }
}

impl Slot {
    fn is_over(&self) -> bool {
        self.relay_has_closed && self.host_has_closed
    }

    fn take(&mut self, frame: Frame, payload: &[u8]) -> Result<(), Fault> {
        match frame {
            _ if self.relay_has_closed => {
                return Err("a frame for a connection that it had closed");
            }
            Frame::Data(length) if !self.relay_has_finished && self.received + length <= WINDOW => {
                self.received += length;
                self.inbox.extend_from_slice(payload);
            }
            Frame::Data(_) => return Err("more data than it had room for"),
            Frame::Credit(bytes) if bytes <= self.sent => self.sent -= bytes,
            Frame::Credit(_) => return Err("credit for data that it never had"),
            Frame::Finish => self.relay_has_finished = true,
            Frame::Close => self.relay_has_closed = true,
            Frame::Open | Frame::Ready(_) => return Err("a second opening of one connection"),
        }
        Ok(())
    }
}

struct Connection {
    number: usize,
    slot: watch::Sender<Slot>,
    outbox: mpsc::Sender<Vec<u8>>,
}

impl Connection {
    async fn carry(self, stream: DuplexStream, serving: impl Future<Output: Send>) {
        let (from_server, to_server) = tokio::io::split(stream);
        let both_ways = async {
            let _ = tokio::join!(serving, self.pass_in(to_server), self.pass_out(from_server));
        };
        tokio::select! {
            () = both_ways => {}
            () = self.wait_until(|slot| slot.relay_has_closed) => {}
        }
        // The slot is free only once this is sure to be queued, or waiting tasks could pile up.
        if let Ok(place) = self.outbox.reserve().await {
            self.slot.send_modify(|slot| (slot.host_has_closed, slot.inbox) = (true, Vec::new()));
            place.send(encode(Frame::Close, self.number, &[]));
        }
    }

    async fn wait_until(&self, holds: impl FnMut(&Slot) -> bool) {
        let _ = self.slot.subscribe().wait_for(holds).await;
    }

    async fn tell(&self, frame: Frame, payload: &[u8]) {
        let _ = self.outbox.send(encode(frame, self.number, payload)).await;
    }

    /// Until the sandbox has no more to say, or the server takes no more.
    async fn pass_in(&self, mut to_server: impl AsyncWrite + Unpin) -> io::Result<()> {
        let mut owed = 0;
        loop {
            self.wait_until(|slot| slot.relay_has_finished || !slot.inbox.is_empty()).await;
            let mut bytes = Vec::new();
            self.slot.send_modify(|slot| bytes = std::mem::take(&mut slot.inbox));
            if bytes.is_empty() {
                return to_server.shutdown().await;
            }
            to_server.write_all(&bytes).await?;
            owed += bytes.len();
            if owed >= CREDIT_STEP {
                self.slot.send_modify(|slot| slot.received -= owed);
                self.tell(Frame::Credit(std::mem::take(&mut owed)), &[]).await;
            }
        }
    }

    async fn pass_out(&self, mut from_server: impl AsyncRead + Unpin) {
        let mut bytes = Vec::with_capacity(MAX_PAYLOAD);
        while let Ok(length @ 1..) = from_server.read_buf(&mut bytes).await {
            self.wait_until(|slot| slot.sent + length <= WINDOW).await;
            self.slot.send_modify(|slot| slot.sent += length);
            self.tell(Frame::Data(length), &bytes).await;
            bytes.clear();
        }
        self.tell(Frame::Finish, &[]).await;
    }
}

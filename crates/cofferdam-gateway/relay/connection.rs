//! One connection that a program in the sandbox has made to the relay.

use core::ops::Range;

use crate::frame::{CREDIT_STEP, Frame, MAX_PAYLOAD, WINDOW};
use crate::sys::{self, EAGAIN, Fd, POLLIN, POLLOUT, Result, Watch};
use crate::{PROTOCOL_ERROR, tell_host};

/// Holds what the program has not taken yet.
pub type Backlog = [u8; WINDOW];

pub struct Connection {
    slot: usize,
    /// `None` once the host has been sent `Close`.
    socket: Option<Fd>,
    /// Bytes that the host has room for.
    credit: usize,
    /// Bytes that have been passed on, and that the host has had no credit for.
    owed: usize,
    /// What the backlog holds. It is a ring, and these wrap around it.
    waiting: Range<usize>,
    program_has_finished: bool,
    host_has_finished: bool,
    host_has_closed: bool,
}

impl Connection {
    pub fn open(slot: usize, socket: Fd) -> Result<Self> {
        tell_host(Frame::Open, slot)?;
        Ok(Self {
            slot,
            socket: Some(socket),
            credit: WINDOW,
            owed: 0,
            waiting: 0..0,
            program_has_finished: false,
            host_has_finished: false,
            host_has_closed: false,
        })
    }

    pub fn is_over(&self) -> bool {
        self.socket.is_none() && self.host_has_closed
    }

    pub fn watch(&self) -> Watch {
        let wanted = if self.can_read() { POLLIN } else { 0 }
            | if self.waiting.is_empty() { 0 } else { POLLOUT };
        self.socket.map_or(Watch::new(0, 0), |socket| Watch::new(socket, wanted))
    }

    fn can_read(&self) -> bool {
        self.credit > 0 && !self.program_has_finished && !self.host_has_closed
    }

    /// Takes a frame from the host.
    pub fn receive(&mut self, frame: Frame, payload: &[u8], backlog: &mut Backlog) -> Result<()> {
        match frame {
            Frame::Data(length) if self.waiting.len() + length <= WINDOW => {
                let Some(socket) = self.socket else { return Ok(()) };
                // As a rule the program keeps up, and the backlog's memory is never touched.
                let is_next = self.waiting.is_empty();
                let sent = if is_next { sys::send(socket, payload).unwrap_or(0) } else { 0 };
                self.owed += sent;
                for (at, &byte) in (self.waiting.end..).zip(&payload[sent..]) {
                    backlog[at % WINDOW] = byte;
                }
                self.waiting.end += length - sent;
            }
            Frame::Credit(bytes) => self.credit += bytes,
            Frame::Finish => self.host_has_finished = true,
            Frame::Close => self.host_has_closed = true,
            _ => return Err(PROTOCOL_ERROR),
        }
        self.settle()
    }

    /// Does what its socket has become ready for.
    pub fn advance(&mut self, backlog: &Backlog, scratch: &mut crate::Scratch) -> Result<()> {
        let Some(socket) = self.socket else { return Ok(()) };
        if !self.waiting.is_empty() {
            let start = self.waiting.start % WINDOW;
            match sys::send(socket, &backlog[start..WINDOW.min(start + self.waiting.len())]) {
                Ok(sent) => {
                    (self.waiting.start, self.owed) = (self.waiting.start + sent, self.owed + sent)
                }
                Err(EAGAIN) => {}
                Err(_) => return self.close(),
            }
        }
        if self.can_read() {
            match sys::read(socket, &mut scratch.payload()[..self.credit.min(MAX_PAYLOAD)]) {
                Ok(0) => {
                    self.program_has_finished = true;
                    tell_host(Frame::Finish, self.slot)?;
                }
                Ok(length) => {
                    self.credit -= length;
                    scratch.send(self.slot, length)?;
                }
                Err(EAGAIN) => {}
                Err(_) => return self.close(),
            }
        }
        self.settle()
    }

    /// Gives credit, and passes the host's end on once nothing is waiting before it.
    fn settle(&mut self) -> Result<()> {
        let Some(socket) = self.socket else { return Ok(()) };
        if self.owed >= CREDIT_STEP {
            tell_host(Frame::Credit(core::mem::take(&mut self.owed)), self.slot)?;
        }
        if !self.waiting.is_empty() {
            return Ok(());
        }
        if core::mem::take(&mut self.host_has_finished) {
            sys::stop_writing(socket);
        }
        if self.host_has_closed { self.close() } else { Ok(()) }
    }

    fn close(&mut self) -> Result<()> {
        self.socket.take().into_iter().for_each(sys::close);
        tell_host(Frame::Close, self.slot)
    }
}

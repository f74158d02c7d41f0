//! The relay: it listens on a sandbox's loopback, and carries each connection to the host over its
//! own stdin and stdout. It has one thread, since a container's threads are limited.
//!
//! `build.rs` compiles it with `rustc` alone. Its one argument is the port, or 0 for any, and its
//! exit status is the kernel's number for what went wrong.
#![no_std]
#![no_main]
#![no_builtins]

mod connection;
mod frame;
mod memory;
mod sys;

use core::ffi::CStr;

use connection::{Backlog, Connection};
use frame::{END, Frame, HEADER, MAX_PAYLOAD, SLOTS, WINDOW};
use sys::{EINTR, EMFILE, Fd, POLLIN, Result, Watch};

const STDIN: Fd = 0;
const STDOUT: Fd = 1;
/// `EPROTO`.
const PROTOCOL_ERROR: usize = 71;
const MAX_FRAME: usize = HEADER + MAX_PAYLOAD + 1;

/// Room for one frame on its way to the host.
struct Scratch([u8; MAX_FRAME]);

impl Scratch {
    fn payload(&mut self) -> &mut [u8] {
        &mut self.0[HEADER..]
    }

    fn send(&mut self, slot: usize, length: usize) -> Result<()> {
        self.0[..HEADER].copy_from_slice(&Frame::Data(length).header(slot));
        self.0[HEADER + length] = END;
        sys::write_all(STDOUT, &self.0[..=HEADER + length])
    }
}

/// This may block, since the host always reads.
fn tell_host(frame: Frame, slot: usize) -> Result<()> {
    let mut bytes = [END; HEADER + 1];
    bytes[..HEADER].copy_from_slice(&frame.header(slot));
    sys::write_all(STDOUT, &bytes)
}

/// All zeros, so that it takes no room in the program, and none in memory until it is used.
struct Buffers {
    backlogs: [Backlog; SLOTS],
    from_host: [u8; 4 * MAX_FRAME],
    to_host: Scratch,
}

struct Relay {
    listener: Fd,
    /// Set when there are no files left, until a connection ends.
    is_full: bool,
    connections: [Option<Connection>; SLOTS],
    buffers: &'static mut Buffers,
    /// How much of `from_host` holds the start of a frame.
    unparsed: usize,
}

fn main(program: &CStr, port: &CStr) -> Result<()> {
    static mut BUFFERS: Buffers =
        Buffers { backlogs: [[0; WINDOW]; SLOTS], from_host: [0; _], to_host: Scratch([0; _]) };
    sys::unlink(program);
    let port = port.to_str().unwrap_or_default().parse::<u16>();
    let (listener, port) = sys::listen(port.map_err(|_| PROTOCOL_ERROR)?)?;
    tell_host(Frame::Ready(port), 0)?;
    let buffers = &raw mut BUFFERS;
    // SAFETY: this function runs once, and nothing else can name the static.
    let buffers = unsafe { &mut *buffers };
    let connections = [const { None }; SLOTS];
    let mut relay = Relay { listener, is_full: false, connections, buffers, unparsed: 0 };
    while relay.turn()? {}
    Ok(())
}

impl Relay {
    /// Waits, and does all that can be done. False once the host has gone.
    fn turn(&mut self) -> Result<bool> {
        let free = self.connections.iter().position(Option::is_none).filter(|_| !self.is_full);
        let in_use = self.connections.iter().rposition(Option::is_some).map_or(0, |last| last + 1);
        let mut watches = [Watch::new(0, 0); 2 + SLOTS];
        watches[0] = Watch::new(STDIN, POLLIN);
        watches[1] = Watch::new(self.listener, free.map_or(0, |_| POLLIN));
        for (watch, connection) in watches[2..].iter_mut().zip(&self.connections[..in_use]) {
            *watch = connection.as_ref().map_or(*watch, Connection::watch);
        }
        match sys::poll(&mut watches[..2 + in_use]) {
            Ok(_) | Err(EINTR) => {}
            Err(cause) => return Err(cause),
        }

        for (slot, watch) in watches[2..2 + in_use].iter().enumerate() {
            if let (Some(connection), 1..) = (&mut self.connections[slot], watch.happened) {
                connection.advance(&self.buffers.backlogs[slot], &mut self.buffers.to_host)?;
                self.forget_if_over(slot);
            }
        }
        if let (Some(slot), 1..) = (free, watches[1].happened) {
            match sys::accept(self.listener) {
                Ok(socket) => self.connections[slot] = Some(Connection::open(slot, socket)?),
                Err(cause) => self.is_full = cause == EMFILE,
            }
        }
        if watches[0].happened == 0 { Ok(true) } else { self.hear_host() }
    }

    fn hear_host(&mut self) -> Result<bool> {
        let count = sys::read(STDIN, &mut self.buffers.from_host[self.unparsed..])?;
        let (mut start, end) = (0, self.unparsed + count);
        while let Some(parsed) =
            frame::parse(&self.buffers.from_host[start..end]).map_err(|_| PROTOCOL_ERROR)?
        {
            let (slot, backlog) = (parsed.slot, &mut self.buffers.backlogs[parsed.slot]);
            let connection = self.connections[slot].as_mut().ok_or(PROTOCOL_ERROR)?;
            connection.receive(parsed.frame, parsed.payload, backlog)?;
            start += parsed.size();
            self.forget_if_over(slot);
        }
        if start > 0 {
            self.buffers.from_host.copy_within(start..end, 0);
        }
        self.unparsed = end - start;
        Ok(count > 0)
    }

    fn forget_if_over(&mut self, slot: usize) {
        if self.connections[slot].take_if(|connection| connection.is_over()).is_some() {
            self.is_full = false;
        }
    }
}

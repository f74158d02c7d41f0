//! What the relay and the host say to each other. Both compile this file.
//!
//! A frame is a kind, a zero, a slot and a value, in little-endian order, then any payload, then a
//! line feed. Podman holds back a lone last byte that could start its detach keys, and that one cannot.

/// How many connections can be open at once. Each has a slot, which is free again once both sides
/// have sent [`Frame::Close`].
pub const SLOTS: usize = 512;
/// How many bytes of one connection may be under way, so that a slow one holds up no other.
pub const WINDOW: usize = 256 * 1024;
/// Credit is given in pieces of at least this size.
pub const CREDIT_STEP: usize = WINDOW / 4;
pub const MAX_PAYLOAD: usize = 64 * 1024;
pub const HEADER: usize = 8;
pub const END: u8 = b'\n';

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Frame {
    /// The relay listens on this port.
    Ready(u16),
    /// The relay has accepted a connection.
    Open,
    /// This many bytes follow.
    Data(usize),
    /// This many bytes have been passed on, so as many more may be sent.
    Credit(usize),
    /// The sender has no more data.
    Finish,
    /// The sender's last frame of this connection.
    Close,
}

/// A frame, with its slot and its payload.
pub struct Parsed<'a> {
    pub frame: Frame,
    pub slot: usize,
    pub payload: &'a [u8],
}

impl Parsed<'_> {
    pub fn size(&self) -> usize {
        HEADER + self.payload.len() + 1
    }
}

impl Frame {
    pub fn header(self, slot: usize) -> [u8; HEADER] {
        let (kind, value) = match self {
            Self::Ready(port) => (b'R', port.into()),
            Self::Open => (b'O', 0),
            Self::Data(length) => (b'D', length),
            Self::Credit(bytes) => (b'C', bytes),
            Self::Finish => (b'F', 0),
            Self::Close => (b'X', 0),
        };
        (u64::from(kind) | (slot as u64) << 16 | (value as u64) << 32).to_le_bytes()
    }
}

/// The frame at the start of `bytes`, if it is whole, or what is wrong with it.
pub fn parse(bytes: &[u8]) -> Result<Option<Parsed<'_>>, &'static str> {
    let Some((&header, rest)) = bytes.split_first_chunk() else { return Ok(None) };
    let header = u64::from_le_bytes(header);
    let (slot, value) = (usize::from((header >> 16) as u16), (header >> 32) as usize);
    let frame = match (u8::try_from(header as u16), value) {
        (Ok(b'R'), 1..=0xffff) => Frame::Ready(value as u16),
        (Ok(b'O'), 0) => Frame::Open,
        (Ok(b'D'), 1..=MAX_PAYLOAD) => Frame::Data(value),
        (Ok(b'C'), 1..=WINDOW) => Frame::Credit(value),
        (Ok(b'F'), 0) => Frame::Finish,
        (Ok(b'X'), 0) => Frame::Close,
        _ => return Err("a frame of no known kind or size"),
    };
    if slot >= SLOTS {
        return Err("a frame for a connection past the limit");
    }
    match rest.split_at_checked(if let Frame::Data(length) = frame { length } else { 0 }) {
        Some((payload, [END, ..])) => Ok(Some(Parsed { frame, slot, payload })),
        Some((_, [_, ..])) => Err("a frame that does not end where it said"),
        _ => Ok(None),
    }
}

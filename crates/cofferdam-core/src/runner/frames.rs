//! Finds where a command's output ends.
//!
//! End of file cannot tell: a background child may hold the stream open. So the shell that ran the
//! command prints a trailer, made of a byte 0x1E, a random word and three digits of exit status.

use std::io;

use bytes::{Bytes, BytesMut};
use tokio::io::AsyncRead;
use tokio_util::codec::{Decoder, FramedRead};

use crate::ExitStatus;

const STATUS_DIGITS: usize = 3;

pub(super) type Frames = FramedRead<Box<dyn AsyncRead + Send + Unpin>, Trailer>;

#[derive(Debug, PartialEq)]
pub(super) enum Frame {
    Data(Bytes),
    End(ExitStatus),
}

#[derive(Clone)]
pub(super) struct Trailer(String);

impl Trailer {
    pub(super) fn random() -> Self {
        Self(format!("\x1e{:032x}", crate::id::fresh_rng().u128(..)))
    }

    /// Shell that prints the trailer for the command before it, on both streams.
    pub(super) fn announce(&self) -> String {
        let print = format!(r#"printf '\036{}%03d' "$1""#, &self.0[1..]);
        format!("set -- $?; {print}; {print} >&2")
    }

    pub(super) fn frames(&self, stream: Box<dyn AsyncRead + Send + Unpin>) -> Frames {
        FramedRead::with_capacity(stream, self.clone(), 64 * 1024)
    }

    /// Where the trailer starts, or where it may yet turn out to.
    fn position(&self, bytes: &[u8]) -> Option<usize> {
        let trailer = self.0.as_bytes();
        memchr::memchr_iter(trailer[0], bytes)
            .find(|&at| bytes[at..].starts_with(trailer) || trailer.starts_with(&bytes[at..]))
    }
}

impl Decoder for Trailer {
    type Item = Frame;
    type Error = io::Error;

    fn decode(&mut self, buffer: &mut BytesMut) -> io::Result<Option<Frame>> {
        let data = self.position(buffer).unwrap_or(buffer.len());
        if data > 0 {
            return Ok(Some(Frame::Data(buffer.split_to(data).freeze())));
        }
        if buffer.len() < self.0.len() + STATUS_DIGITS {
            buffer.reserve(32 * 1024);
            return Ok(None);
        }
        let trailer = buffer.split_to(self.0.len() + STATUS_DIGITS);
        let status = String::from_utf8_lossy(&trailer[self.0.len()..]).parse();
        Ok(Some(Frame::End(ExitStatus(status.map_err(io::Error::other)?))))
    }

    fn decode_eof(&mut self, buffer: &mut BytesMut) -> io::Result<Option<Frame>> {
        let frame = self.decode(buffer)?;
        Ok(frame.or_else(|| (!buffer.is_empty()).then(|| Frame::Data(buffer.split().freeze()))))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn data_and_status_survive_any_chunking(
            data in prop::collection::vec(prop_oneof![Just(0x1e), Just(b'a'), any::<u8>()], 0..200),
            status in 0..256i32,
            chunk in 1..50usize,
        ) {
            let mut trailer = Trailer("\x1eaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaab".into());
            let stream = [&data[..], format!("{}{status:03}", trailer.0).as_bytes()].concat();
            let (mut buffer, mut seen, mut end) = (BytesMut::new(), Vec::new(), None);
            for piece in stream.chunks(chunk) {
                buffer.extend_from_slice(piece);
                while let Some(frame) = trailer.decode(&mut buffer).unwrap() {
                    match frame {
                        Frame::Data(bytes) => seen.extend(bytes),
                        Frame::End(status) => end = Some(status),
                    }
                }
            }
            prop_assert_eq!((seen, end), (data, Some(ExitStatus(status))));
        }
    }
}

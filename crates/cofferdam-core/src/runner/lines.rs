/// The longest line that is kept whole, by default.
pub const MAX_LINE_BYTES: usize = 16 << 20;

/// Splits a stream into lines, in memory that one line's limit bounds.
#[derive(Debug)]
pub struct LineSplitter {
    partial: Vec<u8>,
    limit: usize,
    overflowed: bool,
    cut_lines: usize,
}

impl Default for LineSplitter {
    fn default() -> Self {
        Self::up_to(MAX_LINE_BYTES)
    }
}

impl LineSplitter {
    /// A splitter that cuts lines at `limit` bytes.
    pub fn up_to(limit: usize) -> Self {
        Self { partial: Vec::new(), limit, overflowed: false, cut_lines: 0 }
    }

    /// Calls `line` for each line that `bytes` completes, without its LF or CRLF.
    pub fn push(&mut self, bytes: &[u8], mut line: impl FnMut(&[u8])) {
        let mut start = 0;
        for end in memchr::memchr_iter(b'\n', bytes) {
            let piece = &bytes[start..end];
            if self.partial.is_empty() && piece.len() <= self.limit {
                line(piece.strip_suffix(b"\r").unwrap_or(piece));
            } else {
                self.keep(piece);
                self.emit(&mut line);
            }
            start = end + 1;
        }
        self.keep(&bytes[start..]);
    }

    /// Calls `line` for a last line that had no line ending.
    pub fn finish(&mut self, mut line: impl FnMut(&[u8])) {
        if !self.partial.is_empty() {
            self.emit(&mut line);
        }
    }

    /// The start of a line that has not ended yet.
    pub fn pending(&self) -> &[u8] {
        &self.partial
    }

    /// How many lines were cut at the limit.
    pub fn cut_lines(&self) -> usize {
        self.cut_lines
    }

    fn keep(&mut self, bytes: &[u8]) {
        let room = self.limit - self.partial.len();
        self.overflowed |= bytes.len() > room;
        self.partial.extend_from_slice(&bytes[..bytes.len().min(room)]);
    }

    fn emit(&mut self, line: &mut impl FnMut(&[u8])) {
        self.cut_lines += usize::from(std::mem::take(&mut self.overflowed));
        line(self.partial.strip_suffix(b"\r").unwrap_or(&self.partial));
        self.partial.clear();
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
        fn lines_do_not_depend_on_chunking_and_long_ones_are_cut(
            lines in prop::collection::vec("[a-z ]{1,20}", 0..20),
            last_ending in "\n?",
            chunk in 1..30usize,
        ) {
            let stream = lines.join("\n") + if lines.is_empty() { "" } else { &last_ending };
            let mut splitter = LineSplitter::up_to(10);
            let mut seen = Vec::new();
            for piece in stream.as_bytes().chunks(chunk) {
                splitter.push(piece, |line| seen.push(line.to_vec()));
            }
            splitter.finish(|line| seen.push(line.to_vec()));
            let expected: Vec<Vec<u8>> = lines.iter().map(|line| line.bytes().take(10).collect()).collect();
            prop_assert_eq!(seen, expected);
            prop_assert_eq!(splitter.cut_lines(), lines.iter().filter(|line| line.len() > 10).count());
        }
    }

    #[test]
    fn crlf_is_a_line_ending() {
        let mut seen = Vec::new();
        LineSplitter::default().push(b"a\r\n\r\n", |line| seen.push(line.to_vec()));
        assert_eq!(seen, [b"a".to_vec(), Vec::new()]);
    }
}

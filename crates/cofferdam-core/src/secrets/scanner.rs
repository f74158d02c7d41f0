//! Searches a stream for secrets in bounded memory.

use super::Redactor;

/// A secret that was found.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct SecretMatch<'a> {
    /// The variable or file that it came from. Safe to display.
    pub source: &'a str,
    /// The secret, in the encoding that was found.
    pub bytes: &'a [u8],
}

/// Finds the secrets in one stream, including those that span chunks.
pub struct StreamScanner<'a> {
    redactor: &'a Redactor,
    /// The end of the previous chunk, followed by the current one.
    window: Vec<u8>,
    matches: Vec<SecretMatch<'a>>,
}

impl<'a> StreamScanner<'a> {
    /// A scanner for the secrets of `redactor`.
    pub fn new(redactor: &'a Redactor) -> Self {
        Self { redactor, window: Vec::new(), matches: Vec::new() }
    }

    /// Scans the next `chunk` of the stream.
    pub fn scan_chunk(&mut self, chunk: &[u8]) {
        self.window.drain(..self.window.len().saturating_sub(self.redactor.max_pattern_len()));
        self.window.extend_from_slice(chunk);
        for (_, pattern) in self.redactor.find_matches(&self.window) {
            let found = SecretMatch { source: &pattern.source, bytes: &pattern.bytes };
            if !self.matches.contains(&found) {
                self.matches.push(found);
            }
        }
    }

    /// The distinct secrets found so far, in order of first occurrence.
    pub fn matches(&self) -> &[SecretMatch<'a>] {
        &self.matches
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::secrets::redactor::tests::build_redactor;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_secret_is_found_at_any_chunk_boundary(padding in 0..40usize, chunk_size in 1..40usize) {
            let redactor = build_redactor(&[("TOKEN", "secret-1"), ("OTHER_TOKEN", "secret-2")]);
            let mut scanner = StreamScanner::new(&redactor);
            let stream = format!("{}secret-1 secret-3", "\0".repeat(padding));
            stream.as_bytes().chunks(chunk_size).for_each(|chunk| scanner.scan_chunk(chunk));
            let sources: Vec<_> = scanner.matches().iter().map(|found| found.source).collect();
            prop_assert_eq!(sources, ["TOKEN"]);
        }
    }
}

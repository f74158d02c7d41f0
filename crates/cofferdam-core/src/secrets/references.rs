//! Stores a secret as a reference to its source, so that stored data can be restored unchanged.
//!
//! A reference is `CHECKSUM SECRET.ENCODING SOURCE`. Its 16-bit checksum distinguishes variables
//! of the same name, such as those of two agents.

use serde::{Deserialize, Serialize};

use super::Redactor;
use super::redactor::Pattern;
use crate::{Error, ErrorKind, Result, cache};

/// In text, a reference is enclosed in this prefix and a NUL. A literal NUL is doubled.
const REFERENCE_PREFIX: &str = "\0secret ";
const MASK_BYTE: u8 = b'*';

/// A secret that [`Redactor::mask`] has overwritten.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct MaskedRange {
    /// The offset of its first byte.
    pub offset: usize,
    /// Identifies the secret without containing it.
    reference: String,
}

/// Returns the error for a reference to `source`, which is not set. Prefix it with what was stored.
pub fn build_unset_error(source: &str) -> Error {
    Error::new(ErrorKind::Config, format!("held the value of {source}, which is not set any more"))
}

impl Pattern {
    fn format_reference(&self) -> String {
        format!("{} {}", &cache::digest(&self.bytes)[..4], self.format_location())
    }

    fn format_location(&self) -> String {
        format!("{}.{} {}", self.variant.0, self.variant.1, self.source)
    }
}

impl Redactor {
    /// Returns `text` with a reference in place of each secret, for [`Self::restore_references`].
    pub fn encode_references(&self, text: &str) -> String {
        let escape = |bytes: &[u8]| String::from_utf8_lossy(bytes).replace('\0', "\0\0");
        let mut encoded = String::new();
        let mut copied_length = 0;
        for (found, pattern) in self.find_matches(text.as_bytes()) {
            encoded += &escape(&text.as_bytes()[copied_length..found.start()]);
            encoded += &format!("{REFERENCE_PREFIX}{}\0", pattern.format_reference());
            copied_length = found.end();
        }
        encoded + &escape(&text.as_bytes()[copied_length..])
    }

    /// Reverses [`Self::encode_references`]. A variable that has changed gives its new value.
    ///
    /// # Errors
    ///
    /// Fails if `encoded` refers to a secret that is no longer set.
    pub fn restore_references(&self, mut encoded: &str) -> Result<String> {
        let mut text = String::new();
        while let Some(index) = encoded.find('\0') {
            text += &encoded[..index];
            encoded = &encoded[index..];
            let reference =
                encoded.strip_prefix(REFERENCE_PREFIX).and_then(|rest| rest.split_once('\0'));
            if let Some((reference, rest)) = reference {
                text += &String::from_utf8_lossy(&self.resolve_reference(reference)?.bytes);
                encoded = rest;
            } else {
                text.push('\0');
                encoded = encoded.strip_prefix("\0\0").unwrap_or(&encoded[1..]);
            }
        }
        Ok(text + encoded)
    }

    fn find_unchanged(&self, reference: &str) -> Option<&Pattern> {
        let candidates =
            self.patterns().iter().filter(|pattern| reference.ends_with(&pattern.source));
        candidates.rev().find(|pattern| pattern.format_reference() == reference)
    }

    fn resolve_reference(&self, reference: &str) -> Result<&Pattern> {
        let (_, location) = reference.split_once(' ').unwrap_or_default();
        // A different value from the host's environment is one that the run was never given.
        let is_replacement =
            |pattern: &&Pattern| !pattern.is_host_only && pattern.format_location() == location;
        let pattern =
            self.find_unchanged(reference).or_else(|| self.patterns().iter().rfind(is_replacement));
        pattern.ok_or_else(|| {
            let (_, source) = location.split_once(' ').unwrap_or_default();
            build_unset_error(source)
        })
    }

    /// Overwrites the secrets in `bytes` with `*`, for files that contain byte offsets.
    ///
    /// Returns the masked ranges and the length of the prefix that is final. Unless `is_last`, the
    /// remaining bytes may start a secret, and must be passed again with the next chunk.
    pub fn mask(&self, bytes: &mut [u8], is_last: bool) -> (Vec<MaskedRange>, usize) {
        let pending_length = if is_last { 0 } else { self.max_pattern_len() };
        let final_length = bytes.len().saturating_sub(pending_length);
        let matches: Vec<_> = self
            .find_matches(bytes)
            .take_while(|(found, _)| found.start() < final_length)
            .collect();
        let mut ranges = Vec::new();
        for (found, pattern) in &matches {
            bytes[found.range()].fill(MASK_BYTE);
            ranges
                .push(MaskedRange { offset: found.start(), reference: pattern.format_reference() });
        }
        (ranges, matches.last().map_or(final_length, |(found, _)| found.end().max(final_length)))
    }

    /// Returns the bytes that `range` masks, or `None` if that secret is unset or has changed.
    pub fn get_masked_secret(&self, range: &MaskedRange) -> Option<&[u8]> {
        self.find_unchanged(&range.reference).map(|pattern| pattern.bytes.as_slice())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use crate::secrets::redactor::tests::build_redactor;

    #[test]
    fn a_changed_variable_gives_its_new_value_and_an_unset_one_is_an_error() {
        let encoded = build_redactor(&[("TOKEN", "secret-1")]).encode_references("a secret-1");
        let restored = build_redactor(&[("TOKEN", "secret-2")]).restore_references(&encoded);
        assert_eq!(restored.unwrap(), "a secret-2");
        let error = build_redactor(&[]).restore_references(&encoded).unwrap_err();
        assert_eq!(error.message, "held the value of TOKEN, which is not set any more");
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn references_round_trip(text in "(sword\"fish|sword\\\\\"fish|marlin-22|\0|\0secret 0000 0.0 TOKEN\0|[a é]){0,12}") {
            let mut redactor = build_redactor(&[("TOKEN", "sword\"fish")]);
            redactor.add_variable("TOKEN", "TOKEN", "marlin-22");
            let encoded = redactor.encode_references(&text);
            prop_assert!(!redactor.contains_secret(&encoded));
            prop_assert_eq!(redactor.restore_references(&encoded).unwrap(), text);
        }
    }
}

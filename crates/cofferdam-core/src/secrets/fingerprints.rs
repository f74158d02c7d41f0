//! Lets a later process, which does not know a run's secrets, find them in that run's files.

use serde::{Deserialize, Serialize};

use super::Redactor;
use super::redactor::Pattern;
use crate::cache;

/// The base of the rolling hash. It is odd, so no byte is shifted out of the hash.
const HASH_BASE: u64 = 0x9e37_79b9_7f4a_7c15;

/// Salted digests of a [`Redactor`]'s secrets. They allow guessing a weak secret, so store them only
/// as privately, and for as long, as the unmasked files that they are for.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Fingerprints {
    salt: u64,
    entries: Vec<Fingerprint>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
struct Fingerprint {
    length: usize,
    /// The top bits of the rolling hash, which select the windows to compute `digest` for.
    checksum: u16,
    digest: String,
    source: String,
    variant: (usize, usize),
}

impl Fingerprints {
    /// Creates the fingerprints of the secrets in `redactor` that the run was given.
    pub fn new(redactor: &Redactor) -> Self {
        let salt = fastrand::u64(..);
        let given_patterns = redactor.patterns().iter().filter(|pattern| !pattern.is_host_only);
        let entries = given_patterns.map(|pattern| Fingerprint {
            length: pattern.bytes.len(),
            checksum: get_checksum(compute_hash(&pattern.bytes)),
            digest: compute_digest(salt, &pattern.bytes),
            source: pattern.source.clone(),
            variant: pattern.variant,
        });
        Self { salt, entries: entries.collect() }
    }

    /// Adds each fingerprinted secret that occurs in `content` to `redactor`.
    pub fn add_matches(&self, content: &[u8], redactor: &mut Redactor) {
        for entry in &self.entries {
            if let Some(secret) = entry.find_secret(self.salt, content) {
                redactor.add_pattern(Pattern {
                    bytes: secret.to_vec(),
                    source: entry.source.clone(),
                    variant: entry.variant,
                    is_host_only: false,
                });
            }
        }
    }
}

impl Fingerprint {
    /// Returns the first occurrence of the secret in `content`, by the Rabin-Karp algorithm.
    fn find_secret<'a>(&self, salt: u64, content: &'a [u8]) -> Option<&'a [u8]> {
        let last_index = self.length.checked_sub(1)?;
        let first_weight = HASH_BASE.wrapping_pow(self.length.try_into().ok()?);
        let mut hash = compute_hash(content.get(..last_index)?);
        content.windows(self.length).find(|window| {
            hash = extend_hash(hash, window[last_index]);
            let is_candidate = get_checksum(hash) == self.checksum;
            hash = hash.wrapping_sub(first_weight.wrapping_mul(window[0].into()));
            is_candidate && compute_digest(salt, window) == self.digest
        })
    }
}

fn extend_hash(hash: u64, byte: u8) -> u64 {
    hash.wrapping_add(byte.into()).wrapping_mul(HASH_BASE)
}

fn compute_hash(bytes: &[u8]) -> u64 {
    bytes.iter().copied().fold(0, extend_hash)
}

fn get_checksum(hash: u64) -> u16 {
    (hash >> 48) as u16
}

fn compute_digest(salt: u64, bytes: &[u8]) -> String {
    cache::digest([&salt.to_le_bytes(), bytes].concat())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 64, ..Default::default() })]

        #[test]
        fn a_secret_is_masked_as_the_original_redactor_would(before in "\\PC{0,40}", secret in "[a-z0-9\"]{12,40}", after in "\\PC{0,40}") {
            let mut original = Redactor::default();
            original.add_secret("TOKEN", &secret);
            original.add_secret("OTHER", "absent-secret");
            let json = serde_json::to_string(&Fingerprints::new(&original)).unwrap();
            prop_assert!(!original.contains_secret(&json));

            let content = [before, secret, after].concat().into_bytes();
            let mut recovered = Redactor::default();
            serde_json::from_str::<Fingerprints>(&json).unwrap().add_matches(&content, &mut recovered);
            prop_assert!(recovered.contains_secret(&content) && !recovered.contains_secret("absent-secret"));
            prop_assert_eq!(recovered.mask(&mut content.clone(), true), original.mask(&mut content.clone(), true));
        }
    }
}

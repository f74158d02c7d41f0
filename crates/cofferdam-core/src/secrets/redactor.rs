//! The set of known secrets, and their redaction.

use std::borrow::Cow;
use std::fmt;
use std::sync::{Arc, OnceLock};

use aho_corasick::{AhoCorasick, AhoCorasickKind, Match, MatchKind};
use serde_json::Value;

use super::encodings::list_encodings;
use super::{MIN_SECRET_BYTES, find_secrets};
use crate::{Env, Error};

const REPLACEMENT: &str = "[redacted]";

/// A set of secrets that can be redacted, searched for, or stored by reference. Cloning is cheap.
///
/// Redact text only to display or log it. Data that another program consumes stays unchanged.
#[derive(Clone, Default)]
pub struct Redactor {
    /// Oldest first.
    patterns: Arc<Vec<Pattern>>,
    /// Built on first use, from `patterns` in reverse order, so that the newest duplicate matches.
    automaton: Arc<OnceLock<AhoCorasick>>,
}

/// One encoding of one secret.
#[derive(Clone, PartialEq)]
pub(super) struct Pattern {
    pub(super) bytes: Vec<u8>,
    /// The variable or file that contains the secret.
    pub(super) source: String,
    /// The index of the secret within its source, and the index of the encoding.
    pub(super) variant: (usize, usize),
    /// Whether the source is a variable of this process that the run was not given.
    pub(super) is_host_only: bool,
}

impl fmt::Debug for Redactor {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Redactor").finish_non_exhaustive()
    }
}

impl Redactor {
    /// A redactor for the secrets in this process's environment, which host commands inherit.
    pub fn from_host_environment() -> Self {
        let mut redactor = Self::default();
        for (name, value) in std::env::vars_os() {
            if let Some((name, value)) = name.to_str().zip(value.to_str()) {
                redactor.add_classified(name, name, value, true);
            }
        }
        redactor
    }

    /// Adds the secrets that the classifier finds in `env`. Settings are ignored.
    pub fn add_secrets(&mut self, env: &Env) {
        for (name, value) in env.iter() {
            self.add_variable(name, name, value);
        }
    }

    /// Adds the secrets in the `value` of the variable `name`. Messages refer to it as `source`.
    pub fn add_variable(&mut self, source: &str, name: &str, value: &str) {
        self.add_classified(source, name, value, false);
    }

    /// Adds `secret`, which is known to be one, in each of its encodings.
    pub fn add_secret(&mut self, source: &str, secret: &str) {
        self.add_encodings(source, 0, secret, false);
    }

    /// Adds exactly `bytes`, unless they are shorter than [`MIN_SECRET_BYTES`].
    pub fn add_literal(&mut self, source: &str, bytes: &[u8]) {
        let source = source.to_owned();
        self.add_pattern(Pattern {
            bytes: bytes.to_vec(),
            source,
            variant: (0, 0),
            is_host_only: false,
        });
    }

    fn add_classified(&mut self, source: &str, name: &str, value: &str, is_host_only: bool) {
        for (index, secret) in find_secrets(name, value).into_iter().enumerate() {
            if secret.len() < MIN_SECRET_BYTES && secret == value {
                // Too short to search for alone. `env` and `set -x` print it after its name.
                self.add_encodings(source, index, &format!("{name}={secret}"), is_host_only);
            } else if secret.len() >= MIN_SECRET_BYTES {
                self.add_encodings(source, index, secret, is_host_only);
            }
        }
    }

    fn add_encodings(
        &mut self,
        source: &str,
        secret_index: usize,
        secret: &str,
        is_host_only: bool,
    ) {
        let encodings = list_encodings(secret);
        for (index, encoded) in encodings.iter().enumerate() {
            if !encodings[..index].contains(encoded) {
                self.add_pattern(Pattern {
                    bytes: encoded.as_bytes().to_vec(),
                    source: source.to_owned(),
                    variant: (secret_index, index),
                    is_host_only,
                });
            }
        }
    }

    pub(super) fn add_pattern(&mut self, pattern: Pattern) {
        if pattern.bytes.len() >= MIN_SECRET_BYTES && !self.patterns.contains(&pattern) {
            Arc::make_mut(&mut self.patterns).push(pattern);
            self.automaton = Arc::default();
        }
    }

    /// Whether no secret is known.
    pub fn is_empty(&self) -> bool {
        self.patterns.is_empty()
    }

    pub(super) fn patterns(&self) -> &[Pattern] {
        &self.patterns
    }

    /// The length of the longest pattern, in bytes.
    pub(super) fn max_pattern_len(&self) -> usize {
        self.get_automaton().map_or(0, AhoCorasick::max_pattern_len)
    }

    fn get_automaton(&self) -> Option<&AhoCorasick> {
        let build = || {
            AhoCorasick::builder()
                // A DFA takes up to a kilobyte for each byte of a pattern.
                .kind(Some(AhoCorasickKind::ContiguousNFA))
                .match_kind(MatchKind::LeftmostLongest)
                .build(self.patterns.iter().rev().map(|pattern| &pattern.bytes))
                .expect("the patterns are far smaller than the automaton's limits")
        };
        (!self.is_empty()).then(|| self.automaton.get_or_init(build))
    }

    /// Returns the non-overlapping matches in `bytes`, each with its pattern.
    pub(super) fn find_matches<'a>(
        &'a self,
        bytes: &[u8],
    ) -> impl Iterator<Item = (Match, &'a Pattern)> {
        let matches = self.get_automaton().map(|automaton| automaton.find_iter(bytes));
        let with_pattern = |found: Match| {
            (found, &self.patterns[self.patterns.len() - 1 - found.pattern().as_usize()])
        };
        matches.into_iter().flatten().map(with_pattern)
    }

    /// Whether `content` contains a secret.
    pub fn contains_secret(&self, content: impl AsRef<[u8]>) -> bool {
        self.find_matches(content.as_ref()).next().is_some()
    }

    /// Returns `text` with `[redacted]` in place of each secret.
    pub fn redact<'a>(&self, text: &'a str) -> Cow<'a, str> {
        match self.redact_bytes(text.as_bytes()) {
            Cow::Borrowed(_) => text.into(),
            Cow::Owned(bytes) => String::from_utf8_lossy(&bytes).into_owned().into(),
        }
    }

    /// Returns `bytes` with `[redacted]` in place of each secret.
    pub fn redact_bytes<'a>(&self, bytes: &'a [u8]) -> Cow<'a, [u8]> {
        let mut redacted = Vec::new();
        let mut copied_length = 0;
        for (found, _) in self.find_matches(bytes) {
            redacted.extend_from_slice(&bytes[copied_length..found.start()]);
            redacted.extend_from_slice(REPLACEMENT.as_bytes());
            copied_length = found.end();
        }
        if copied_length == 0 {
            return bytes.into();
        }
        redacted.extend_from_slice(&bytes[copied_length..]);
        redacted.into()
    }

    /// Redacts a `host` name, which has been converted to lower case.
    pub fn redact_host(&self, host: &str) -> String {
        let mut lower_case = Self::default();
        for pattern in self.patterns.iter().filter(|pattern| pattern.bytes.len() <= host.len()) {
            lower_case.add_literal("", &pattern.bytes.to_ascii_lowercase());
        }
        lower_case.redact(host).into_owned()
    }

    /// Redacts every key, string and number in `value`.
    pub fn redact_json(&self, value: Value) -> Value {
        match value {
            Value::String(text) => self.redact(&text).into(),
            Value::Number(number) if self.contains_secret(number.to_string()) => {
                self.redact(&number.to_string()).into()
            }
            Value::Array(items) => items.into_iter().map(|item| self.redact_json(item)).collect(),
            Value::Object(fields) => fields
                .into_iter()
                .map(|(name, field)| (self.redact(&name).into_owned(), self.redact_json(field)))
                .collect(),
            other => other,
        }
    }

    /// Redacts the message and the hint of `error`.
    pub fn redact_error(&self, mut error: Error) -> Error {
        error.message = self.redact(&error.message).into_owned();
        error.hint = error.hint.map(|hint| self.redact(&hint).into_owned());
        error
    }

    /// Redacts `text`, then truncates it to `max_bytes`.
    pub fn excerpt(&self, text: &str, max_bytes: usize) -> String {
        let text = self.redact(text);
        if text.len() <= max_bytes {
            return text.into_owned();
        }
        format!("{}…", &text[..text.floor_char_boundary(max_bytes)])
    }

    /// Truncates `text` to `max_bytes` without redacting it. No secret is split, so the result can
    /// be redacted later.
    pub fn truncate(&self, text: &str, max_bytes: usize) -> String {
        if text.len() <= max_bytes {
            return text.to_owned();
        }
        let split_match =
            self.find_matches(text.as_bytes()).find(|(found, _)| found.end() > max_bytes);
        let end = split_match.map_or(max_bytes, |(found, _)| found.start().min(max_bytes));
        format!("{}…", &text[..text.floor_char_boundary(end)])
    }
}

#[cfg(test)]
pub(super) mod tests {
    use super::*;

    pub(in crate::secrets) fn build_redactor(variables: &[(&str, &str)]) -> Redactor {
        let mut redactor = Redactor::default();
        redactor.add_secrets(&variables.iter().copied().collect());
        redactor
    }

    #[test]
    fn secrets_are_redacted_in_each_encoding_and_settings_are_not() {
        let redactor = build_redactor(&[
            ("A_TOKEN", "secret-1"),
            ("B_TOKEN", "secret-1-longer\nit's \"line\" 2"),
            ("DATABASE_URL", "postgres://app:p%40ss-word@db/shop"),
            ("PIN_PASSWORD", "hunter2"),
            ("NODE_ENV", "production"),
        ]);
        for (text, expected) in [
            ("production secret-1-longer secret-1", "production [redacted] [redacted]"),
            (r#"it's \"line\" 2, it'\''s "line" 2"#, "[redacted], [redacted]"),
            ("app:p%40ss-word@db p@ss-word", "app:[redacted]@db [redacted]"),
            ("+ PIN_PASSWORD=hunter2", "+ [redacted]"),
        ] {
            assert_eq!(redactor.redact(text), expected);
        }
        assert!(!format!("{redactor:?}").contains("secret-1"));
    }

    #[test]
    fn truncation_leaves_no_part_of_a_secret() {
        let redactor = build_redactor(&[("TOKEN", "MiXeD-case")]);
        assert_eq!(redactor.excerpt("a MiXeD-case", 6), "a [red…");
        assert_eq!(redactor.truncate("a MiXeD-case", 6), "a …");
        assert_eq!(redactor.truncate("MiXeD-case and more", 14), "MiXeD-case and…");
        assert_eq!(redactor.redact_host("mixed-case.test"), "[redacted].test");
    }
}

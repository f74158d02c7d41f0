use std::collections::BTreeMap;

use secrecy::{ExposeSecret, SecretString};

use crate::{Error, ErrorKind, Result};

/// Linux refuses to start a program with a longer `NAME=value` (`MAX_ARG_STRLEN`).
const MAX_VARIABLE_BYTES: usize = 128 * 1024;

/// Environment variables. Any value may be a secret, so `Debug` shows only the names.
#[derive(Debug, Clone, Default)]
pub struct Env(BTreeMap<String, SecretString>);

impl Env {
    /// Sets a variable, replacing an earlier value.
    pub fn set(&mut self, name: impl Into<String>, value: impl Into<String>) {
        self.0.insert(name.into(), value.into().into());
    }

    /// Takes a variable out.
    pub fn remove(&mut self, name: &str) {
        self.0.remove(name);
    }

    /// The value of a variable.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(ExposeSecret::expose_secret)
    }

    /// The names and values, sorted by name.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(name, value)| (name.as_str(), value.expose_secret()))
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// These variables with `other` on top.
    #[must_use]
    pub fn overlaid(mut self, other: &Env) -> Self {
        self.0.extend(other.0.clone());
        self
    }

    /// Whether a shell accepts `name` as the name of a variable.
    pub fn is_valid_name(name: &str) -> bool {
        name.starts_with(|first: char| !first.is_ascii_digit())
            && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
    }

    /// Refuses variables that no program could be started with.
    pub fn validate(&self) -> Result<()> {
        for (name, value) in self.iter() {
            if !Self::is_valid_name(name) {
                // A pasted `NAME=secret` must not be echoed whole.
                let shown = name.split_inclusive('=').next().unwrap_or_default();
                let message = format!("{shown:?} is not a valid name for an environment variable");
                return Err(Error::new(ErrorKind::Config, message)
                    .with_hint("use letters, digits and `_`, and do not start with a digit"));
            }
            if value.contains('\0') || name.len() + value.len() + 2 > MAX_VARIABLE_BYTES {
                let message = format!("the value of {name} holds a NUL byte or is over 128 KiB");
                return Err(Error::new(ErrorKind::Config, message)
                    .with_hint("pass such data in a file, with `copy_to_worktree`"));
            }
        }
        Ok(())
    }
}

impl<N: Into<String>, V: Into<String>> FromIterator<(N, V)> for Env {
    fn from_iter<I: IntoIterator<Item = (N, V)>>(pairs: I) -> Self {
        Self(pairs.into_iter().map(|(name, value)| (name.into(), value.into().into())).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_stay_out_of_debug_output_and_errors() {
        let env = Env::from_iter([("TOKEN", "hunter2hunter2")]);
        assert!(!format!("{env:?}").contains("hunter2"));
        let error = Env::from_iter([("TOKEN=hunter2", "")]).validate().unwrap_err();
        assert_eq!(error.message, "\"TOKEN=\" is not a valid name for an environment variable");
    }

    #[test]
    fn only_shell_identifiers_are_names() {
        assert!(["A", "_a1", "a_B"].into_iter().all(Env::is_valid_name));
        assert!(!["", "1A", "A-B", "A B", "É", "A;x"].into_iter().any(Env::is_valid_name));
    }
}

use cofferdam_core::{Error, ErrorKind, Result};

/// A host of the pool.
///
/// ```
/// use cofferdam_ssh::Host;
///
/// let by_alias = Host::from("build-box");
/// let limited = Host::from("ci@10.0.0.7:2222").max_concurrent(4);
/// ```
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Host {
    pub(crate) address: String,
    pub(crate) max_concurrent: Option<usize>,
}

/// The parts of `[user@]name[:port]`. What is left out comes from the user's SSH configuration.
#[derive(Debug, PartialEq)]
pub(crate) struct Destination<'a> {
    pub(crate) user: Option<&'a str>,
    pub(crate) name: &'a str,
    pub(crate) port: Option<u16>,
}

impl Host {
    /// Makes a sandbox wait, or go to another host, while this many are running here.
    #[must_use]
    pub fn max_concurrent(mut self, count: usize) -> Self {
        self.max_concurrent = Some(count);
        self
    }

    pub(crate) fn destination(&self) -> Result<Destination<'_>> {
        parse(&self.address).ok_or_else(|| {
            Error::new(ErrorKind::Config, format!("ssh: {:?} is not a host", self.address))
                .with_hint("write it as [USER@]NAME[:PORT], with an IPv6 address in brackets, or as an alias from ~/.ssh/config")
        })
    }
}

impl<T: Into<String>> From<T> for Host {
    fn from(address: T) -> Self {
        Self { address: address.into().trim().to_owned(), max_concurrent: None }
    }
}

fn parse(address: &str) -> Option<Destination<'_>> {
    let address = address.strip_prefix("ssh://").unwrap_or(address);
    let (user, rest) =
        address.rsplit_once('@').map_or((None, address), |(user, rest)| (Some(user), rest));
    let (name, port) = match rest.strip_prefix('[') {
        Some(bracketed) => bracketed.split_once(']')?,
        None => rest.split_at(rest.find(':').unwrap_or(rest.len())),
    };
    let port = if port.is_empty() { None } else { Some(port.strip_prefix(':')?.parse().ok()?) };
    // `ssh` would read a word that starts with a dash as an option.
    let is_plain = |word: &str| {
        !word.is_empty()
            && !word.starts_with('-')
            && word.chars().all(|c| c.is_alphanumeric() || "._-:%@+".contains(c))
    };
    (is_plain(name) && user.is_none_or(is_plain)).then_some(Destination { user, name, port })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn what_ssh_would_misread_is_refused() {
        for address in [
            "",
            "-oProxyCommand=x",
            "a@-b",
            "-a@b",
            "a b",
            "a:",
            "a:99999",
            "::1",
            "[::1]22",
            "a/b",
        ] {
            assert_eq!(parse(address), None, "{address}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn each_part_is_found(user in prop::option::of("[a-z][a-z.@]{0,5}"), name in "[a-z][a-z0-9.-]{0,8}|fe80::[0-9]", port in any::<Option<u16>>()) {
            let bracketed = if name.contains(':') { format!("[{name}]") } else { name.clone() };
            let (before, after) = (user.as_ref().map(|user| format!("{user}@")), port.map(|port| format!(":{port}")));
            let address = before.unwrap_or_default() + &bracketed + &after.unwrap_or_default();
            prop_assert_eq!(parse(&address), Some(Destination { user: user.as_deref(), name: &name, port }));
        }
    }
}

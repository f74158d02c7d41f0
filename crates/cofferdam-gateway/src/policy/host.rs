//! Hosts as a request names them, and as a policy does.

use std::fmt;
use std::net::{IpAddr, Ipv6Addr};
use std::str::FromStr;

use cofferdam_core::{Error, ErrorKind};
use hyper::Uri;
use serde::{Deserialize, Serialize};

const MAX_NAME_BYTES: usize = 253;

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Host {
    /// In lower case, with no dot at its end.
    Name(String),
    Address(IpAddr),
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Destination {
    pub(crate) host: Host,
    pub(crate) port: u16,
}

/// An entry of an allow list: a name, an address, `*.domain` for all names below that, or `*` for
/// every public host. Each may end in `:port`, and otherwise holds for all ports.
///
/// ```
/// let pattern: cofferdam_gateway::HostPattern = "*.Example.org:443".parse()?;
/// assert_eq!(pattern.to_string(), "*.example.org:443");
/// # Ok::<(), cofferdam_core::Error>(())
/// ```
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct HostPattern {
    hosts: Hosts,
    port: Option<u16>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
enum Hosts {
    Any,
    Below(String),
    Exactly(Host),
}

impl Host {
    fn parse(text: &str) -> Option<Self> {
        let text = text.strip_suffix('.').unwrap_or(text);
        let address = match text.strip_prefix('[') {
            Some(rest) => rest.strip_suffix(']')?.parse().map(IpAddr::V6),
            None => text.parse(),
        };
        if let Ok(address) = address {
            return Some(Self::Address(address.to_canonical()));
        }
        let is_label = |label: &str| {
            !label.is_empty()
                && label.bytes().all(|it| it.is_ascii_alphanumeric() || b"-_".contains(&it))
        };
        (text.len() <= MAX_NAME_BYTES && text.split('.').all(is_label))
            .then(|| Self::Name(text.to_ascii_lowercase()))
    }

    /// As a resolver takes it: an address has no brackets.
    pub(crate) fn bare(&self) -> String {
        match self {
            Self::Name(name) => name.clone(),
            Self::Address(address) => address.to_string(),
        }
    }

    pub(crate) fn is_loopback(&self) -> bool {
        match self {
            Self::Name(name) => name.rsplit('.').next() == Some("localhost"),
            Self::Address(address) => address.is_loopback() || address.is_unspecified(),
        }
    }
}

impl Destination {
    /// Of an `http` or `https` URL, or of the `host:port` of a CONNECT.
    pub(crate) fn of(uri: &Uri) -> Option<Self> {
        let usual_port = match uri.scheme_str() {
            Some("http") => Some(80),
            Some("https") => Some(443),
            Some(_) => return None,
            None => None,
        };
        // `Uri` takes a port that is out of range for none at all.
        let (host, port) = split_port(uri.authority()?.as_str().rsplit('@').next()?)?;
        Some(Self { host: Host::parse(host)?, port: port.or(usual_port)? })
    }
}

fn split_port(text: &str) -> Option<(&str, Option<u16>)> {
    match text.rsplit_once(':') {
        Some((host, port)) if !text.ends_with(']') && text.parse::<Ipv6Addr>().is_err() => {
            Some((host, Some(port.parse().ok().filter(|&port| port != 0)?)))
        }
        _ => Some((text, None)),
    }
}

impl HostPattern {
    pub(super) const ANY: Self = Self { hosts: Hosts::Any, port: None };

    pub(super) fn covers(&self, to: &Destination) -> bool {
        let covers_host = match (&self.hosts, &to.host) {
            (Hosts::Any, _) => true,
            (Hosts::Exactly(host), other) => host == other,
            (Hosts::Below(domain), Host::Name(name)) => {
                name.strip_suffix(domain).is_some_and(|start| start.ends_with('.'))
            }
            (Hosts::Below(_), Host::Address(_)) => false,
        };
        covers_host && self.port.is_none_or(|port| port == to.port)
    }

    /// Whether it covers that by its very name or address.
    pub(super) fn names(&self, to: &Destination) -> bool {
        matches!(self.hosts, Hosts::Exactly(_)) && self.covers(to)
    }
}

impl From<Destination> for HostPattern {
    fn from(Destination { host, port }: Destination) -> Self {
        Self { hosts: Hosts::Exactly(host), port: Some(port) }
    }
}

impl FromStr for HostPattern {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let pattern = split_port(text.trim()).and_then(|(host, port)| {
            let hosts = match host.strip_prefix("*.").map(Host::parse) {
                None if host == "*" => Hosts::Any,
                None => Hosts::Exactly(Host::parse(host)?),
                Some(Some(Host::Name(domain))) => Hosts::Below(domain),
                Some(_) => return None,
            };
            Some(Self { hosts, port })
        });
        pattern.ok_or_else(|| {
            // A pasted URL may hold a login.
            let shown = text.rsplit('@').next().unwrap_or_default();
            let problem = match () {
                () if text.contains(['/', '@']) => {
                    "give the host alone, with no scheme, path or range"
                }
                () if !text.is_ascii() => "write an international name in its xn-- form",
                () => "write NAME, *.DOMAIN or an address, and :PORT if only one port is meant",
            };
            Error::new(ErrorKind::Config, format!("{shown:?} is not a host: {problem}"))
                .with_hint("as in example.com, *.example.org or 10.0.0.5:8080")
        })
    }
}

impl TryFrom<String> for HostPattern {
    type Error = Error;

    fn try_from(text: String) -> Result<Self, Error> {
        text.parse()
    }
}

impl From<HostPattern> for String {
    fn from(pattern: HostPattern) -> Self {
        pattern.to_string()
    }
}

impl fmt::Display for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Address(IpAddr::V6(address)) => write!(f, "[{address}]"),
            other => f.write_str(&other.bare()),
        }
    }
}

impl fmt::Display for Destination {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.host, self.port)
    }
}

impl fmt::Display for HostPattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.hosts {
            Hosts::Any => f.write_str("*"),
            Hosts::Below(domain) => write!(f, "*.{domain}"),
            Hosts::Exactly(host) => host.fmt(f),
        }?;
        self.port.map_or(Ok(()), |port| write!(f, ":{port}"))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn what_is_no_host_is_refused_with_the_cause() {
        for (text, cause) in [
            ("https://example.com", "no scheme"),
            ("10.0.0.0/8", "range"),
            ("bücher.example", "xn--"),
            ("", "write NAME"),
            ("a*.example.com", "write NAME"),
            ("a.example, b.example", "write NAME"),
            ("example.com:0", "write NAME"),
            ("example.com:65536", "write NAME"),
        ] {
            assert!(text.parse::<HostPattern>().unwrap_err().message.contains(cause), "{text}");
        }
        assert!(
            !"me:hunter2@a.example".parse::<HostPattern>().unwrap_err().message.contains("hunter2")
        );
    }

    #[test]
    fn a_request_names_its_host_in_one_spelling() {
        for (uri, expected) in [
            ("http://A.Example./x", Some("a.example:80")),
            ("https://allowed.example@other.example", Some("other.example:443")),
            ("[::ffff:10.0.0.1]:22", Some("10.0.0.1:22")),
            ("http://[::1]/", Some("[::1]:80")),
            ("http://a.example:99999/", None),
            ("ftp://a.example:21/", None),
            ("a.example", None),
        ] {
            let found = uri.parse().ok().and_then(|uri| Destination::of(&uri));
            assert_eq!(found.map(|it| it.to_string()).as_deref(), expected, "{uri}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 2048, ..Default::default() })]

        #[test]
        fn a_pattern_reads_back_as_itself(text in r"(\*\.|\*|a|B|1|\.|:|::|\[|\]|10\.0\.0\.1|:80| ){0,6}") {
            if let Ok(pattern) = text.parse::<HostPattern>() {
                prop_assert_eq!(pattern.to_string().parse(), Ok(pattern));
            }
        }

        #[test]
        fn a_wildcard_covers_only_whole_labels_below_its_domain(name in "[ab]{1,2}(\\.[ab]{1,2}){0,3}") {
            let to = Destination { host: Host::parse(&name).unwrap(), port: 1 };
            prop_assert_eq!("*.a.b".parse::<HostPattern>().unwrap().covers(&to), name.ends_with(".a.b"));
        }
    }
}

//! What a sandbox may reach. Nothing here touches a network.

mod address;
mod host;

use std::net::IpAddr;
use std::str::FromStr;

use cofferdam_core::{Contact, Error, ErrorKind, Refusal, Result};
use serde::{Deserialize, Serialize};

pub(crate) use self::address::AttachedNetwork;
pub use self::host::HostPattern;
pub(crate) use self::host::{Destination, Host};

/// Names that only a private network answers for.
const PRIVATE_DOMAINS: [&str; 8] =
    ["localhost", "localdomain", "local", "internal", "lan", "corp", "home", "arpa"];

/// What a sandbox may reach. The agent's model is within reach under each.
///
/// ```
/// use cofferdam_gateway::Egress;
///
/// let listed = Egress::allow(["example.com", "*.example.org:443"])?;
/// assert_eq!("deny-all".parse(), Ok(Egress::DenyAll));
/// # Ok::<(), cofferdam_core::Error>(())
/// ```
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Egress {
    /// Any host with a public address.
    Public,
    /// These hosts. One that is listed by its exact name or address may be a private one, though
    /// a link-local or metadata address is only ever opened by listing that address.
    Allow(Vec<HostPattern>),
    /// No host.
    DenyAll,
    /// The sandbox has its ordinary network, and nothing is filtered.
    AllowAll,
}

impl Egress {
    /// [`Allow`](Self::Allow), from text.
    pub fn allow(hosts: impl IntoIterator<Item = impl AsRef<str>>) -> Result<Self> {
        hosts.into_iter().map(|host| host.as_ref().parse()).collect::<Result<_>>().map(Self::Allow)
    }

    /// The list that lets these through, but for metadata addresses, which nobody should list unawares.
    pub fn covering(contacts: &[Contact]) -> Vec<HostPattern> {
        let is_wanted = |it: &&Contact| !it.is_model_api && it.refusal != Some(Refusal::Metadata);
        let entry = |it: &Contact| match it.refusal {
            // Other ports of a private host are other services.
            Some(Refusal::Private) => format!("{}:{}", it.host, it.port),
            _ => it.address(),
        };
        let entries: std::collections::BTreeSet<_> =
            contacts.iter().filter(is_wanted).map(entry).collect();
        entries.iter().filter_map(|entry| entry.parse().ok()).collect()
    }

    /// Whether the sandbox is offline, with the gateway as its only way out.
    pub fn filters(&self) -> bool {
        *self != Self::AllowAll
    }

    /// Under `allow-all` the gateway is no proxy, since others on the sandbox's machine can reach it.
    pub(crate) fn patterns(&self) -> &[HostPattern] {
        match self {
            Self::Public => const { &[HostPattern::ANY] },
            Self::Allow(patterns) => patterns,
            Self::DenyAll | Self::AllowAll => &[],
        }
    }
}

/// `public`, `deny-all` or `allow-all`, in any case.
impl FromStr for Egress {
    type Err = Error;

    fn from_str(word: &str) -> Result<Self> {
        match &*word.trim().to_lowercase().replace('_', "-") {
            "public" => Ok(Self::Public),
            "deny-all" => Ok(Self::DenyAll),
            "allow-all" => Ok(Self::AllowAll),
            _ => Err(Error::new(
                ErrorKind::Config,
                "the policy is not public, deny-all or allow-all",
            )
            .with_hint("choose one of those, or list the hosts to allow")),
        }
    }
}

/// Leave to go to one destination, as far as its name tells. Its addresses are still to be judged.
pub(crate) struct Pass {
    port: u16,
    is_named: bool,
    /// What may list the address itself.
    patterns: Vec<HostPattern>,
}

impl Pass {
    /// A name that is not covered is never looked up, since a lookup can carry data out.
    pub(crate) fn to(to: &Destination, patterns: Vec<HostPattern>) -> Result<Self, Refusal> {
        if !patterns.iter().any(|pattern| pattern.covers(to)) {
            let objection = match to.host {
                Host::Address(address) => address::objection(address),
                Host::Name(_) => None,
            };
            return Err(objection.unwrap_or(Refusal::NotListed));
        }
        Ok(Self { port: to.port, is_named: patterns.iter().any(|it| it.names(to)), patterns })
    }

    pub(crate) fn admits(
        &self,
        address: IpAddr,
        attached: &[AttachedNetwork],
    ) -> Result<(), Refusal> {
        let exact = Destination { host: Host::Address(address.to_canonical()), port: self.port };
        let is_attached = attached.iter().any(|network| network.contains(address));
        match address::objection(address).or(is_attached.then_some(Refusal::Private)) {
            None => Ok(()),
            Some(Refusal::Private) if self.is_named => Ok(()),
            Some(_) if self.patterns.iter().any(|pattern| pattern.names(&exact)) => Ok(()),
            Some(refusal) => Err(refusal),
        }
    }

    /// For a name that only the host's own proxy can look up.
    pub(crate) fn admits_unresolved(&self, name: &str) -> Result<(), Refusal> {
        let top = name.rsplit_once('.').map(|(_, top)| top);
        let looks_public = top.is_some_and(|top| {
            top.starts_with(char::is_alphabetic) && !PRIVATE_DOMAINS.contains(&top)
        });
        if looks_public || self.is_named { Ok(()) } else { Err(Refusal::Private) }
    }
}

#[cfg(test)]
mod tests {
    use Refusal::{Metadata, NotListed, Private};

    use super::*;

    fn pass(allowed: &str, to: &str) -> Result<Pass, Refusal> {
        let policy = allowed.parse().or_else(|_| Egress::allow(allowed.split(' '))).unwrap();
        Pass::to(&Destination::of(&to.parse().unwrap()).unwrap(), policy.patterns().to_vec())
    }

    #[test]
    fn a_host_is_judged_by_its_name_and_then_by_its_address() {
        let (public, private, metadata) = ("203.0.113.1", "10.0.0.1", "169.254.169.254");
        for (allowed, to, address, expected) in [
            ("public", "a.test:22", public, Ok(())),
            ("public", "a.test:80", private, Err(Private)),
            ("public", "a.test:80", metadata, Err(Metadata)),
            ("public", "2130706433:80", "127.0.0.1", Err(Private)),
            ("deny-all", "a.test:443", public, Err(NotListed)),
            ("deny-all", "169.254.169.254:80", metadata, Err(Metadata)),
            ("allow-all", "a.test:443", public, Err(NotListed)),
            ("a.test", "A.test.:8080", private, Ok(())),
            ("a.test", "a.test:80", metadata, Err(Metadata)),
            ("a.test", "b.a.test:80", public, Err(NotListed)),
            ("a.test", "203.0.113.1:80", public, Err(NotListed)),
            ("a.test:443", "a.test:80", public, Err(NotListed)),
            ("*.a.test", "c.b.a.test:80", public, Ok(())),
            ("*.a.test", "b.a.test:80", private, Err(Private)),
            ("*.a.test", "a.test:80", public, Err(NotListed)),
            ("* 10.0.0.1:80", "a.test:80", private, Ok(())),
            ("* 10.0.0.1:80", "a.test:81", private, Err(Private)),
            ("* a.test:80", "a.test:81", private, Err(Private)),
            ("169.254.169.254", "169.254.169.254:80", metadata, Ok(())),
        ] {
            let verdict =
                pass(allowed, to).and_then(|pass| pass.admits(address.parse().unwrap(), &[]));
            assert_eq!(verdict, expected, "{allowed}: {to} at {address}");
        }
    }

    #[test]
    fn a_name_with_no_address_goes_to_the_hosts_proxy_only_if_it_looks_public_or_is_listed() {
        let goes = |allowed, name| {
            pass(allowed, &format!("{name}:80")).unwrap().admits_unresolved(name).is_ok()
        };
        assert!(goes("public", "a.example") && goes("wiki", "wiki"));
        assert!(!["wiki", "db.internal", "0x7f.0x1"].into_iter().any(|name| goes("public", name)));
    }
}

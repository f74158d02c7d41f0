use std::fmt;

use serde::{Deserialize, Serialize};

/// What passed between a sandbox and one port of one host.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Contact {
    /// Its name or address, or [`OTHER_HOSTS`](Self::OTHER_HOSTS).
    pub host: String,
    /// The port.
    pub port: u16,
    /// Whether the gateway sent these requests to a model's API itself, whatever the policy.
    pub is_model_api: bool,
    /// Plain requests and tunnels that were let through.
    pub requests: u64,
    /// Those that were not.
    pub refused: u64,
    /// Why the last of those was not.
    pub refusal: Option<Refusal>,
    /// Bytes to the host.
    pub sent_bytes: u64,
    /// Bytes from the host.
    pub received_bytes: u64,
}

/// Why the gateway refused a request.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Refusal {
    /// The policy does not list the host, or not with that port.
    NotListed,
    /// The address is the host's own loopback, or on a private network.
    Private,
    /// The address is link-local, or a cloud's metadata service.
    Metadata,
    /// A model's key was to be used for something other than inference.
    NotInference,
    /// A model's API was asked with a key that is not the run's.
    ForeignKey,
}

impl Contact {
    /// Stands for all hosts past the number that one run lists.
    pub const OTHER_HOSTS: &str = "(others)";

    /// A host that nothing has passed to yet.
    pub fn new(host: impl Into<String>, port: u16, is_model_api: bool) -> Self {
        Self { host: host.into(), port, is_model_api, ..Self::default() }
    }

    /// The host, with its port unless that is HTTP's or HTTPS's.
    pub fn address(&self) -> String {
        match self.port {
            0 | 80 | 443 => self.host.clone(),
            port => format!("{}:{port}", self.host),
        }
    }

    /// One for each host and port among `contacts`, in order of name.
    pub fn totals<'a>(contacts: impl IntoIterator<Item = &'a Self>) -> Vec<Self> {
        let mut totals = std::collections::BTreeMap::new();
        for more @ Self { host, port, is_model_api, .. } in contacts {
            let total = totals
                .entry((host, port, is_model_api))
                .or_insert_with(|| Self::new(host, *port, *is_model_api));
            total.requests += more.requests;
            total.refused += more.refused;
            total.refusal = more.refusal.or(total.refusal);
            total.sent_bytes += more.sent_bytes;
            total.received_bytes += more.received_bytes;
        }
        totals.into_values().collect()
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::NotListed => "`egress` does not allow it",
            Self::Private => "its address is private, and `egress` does not list it",
            Self::Metadata => "its address is link-local, or a cloud's metadata service",
            Self::NotInference => "the model's key serves only for inference",
            Self::ForeignKey => "the request does not have this run's key",
        })
    }
}

//! What one Hetzner project holds.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::SystemTime;

use serde_json::Value;

use crate::machines::Machines;
use crate::rate_limit::RateLimit;
use crate::servers::Server;
use crate::{Fault, Request};

/// Hetzner's IDs can need more than 32 bits.
const FIRST_ID: u64 = 5_000_000_000;

#[derive(Clone)]
pub(crate) struct Project {
    pub(crate) machines: Arc<Machines>,
    records: Arc<Mutex<Records>>,
}

#[derive(Default)]
pub(crate) struct Records {
    pub(crate) servers: BTreeMap<u64, Server>,
    pub(crate) ssh_keys: BTreeMap<u64, Value>,
    pub(crate) actions: BTreeMap<u64, Value>,
    pub(crate) requests: Vec<Request>,
    pub(crate) faults: Vec<(String, Fault)>,
    pub(crate) rate_limit: RateLimit,
    ids_used: u64,
}

impl Project {
    pub(crate) fn new(machines: Machines) -> Self {
        Self { machines: Arc::new(machines), records: Arc::default() }
    }

    pub(crate) fn empty_neighbour(&self) -> Self {
        Self { machines: self.machines.clone(), records: Arc::default() }
    }

    pub(crate) fn records(&self) -> MutexGuard<'_, Records> {
        self.records.lock().unwrap()
    }
}

impl Records {
    pub(crate) fn new_id(&mut self) -> u64 {
        self.ids_used += 1;
        FIRST_ID + self.ids_used
    }
}

pub(crate) fn now() -> String {
    humantime::format_rfc3339_seconds(SystemTime::now()).to_string()
}

//! Limits on memory, processor time and processes, and whether the engine can hold them.

use cofferdam_core::{Error, ErrorKind, Result, format_size};

use crate::{Dialect, Facts};

pub(crate) const DEFAULT_MEMORY: u64 = 4 << 30;
const DEFAULT_PIDS: u32 = 1024;

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(crate) struct Limits {
    pub(crate) memory: Option<u64>,
    /// On top of the memory.
    pub(crate) swap: Option<u64>,
    pub(crate) cpus: Option<f64>,
    pub(crate) pids: Option<u32>,
}

impl Limits {
    /// How many such sandboxes fit, each with its memory and its processors, or else one.
    pub(crate) fn room_on(&self, facts: &Facts) -> usize {
        let by_memory = facts.memory / self.memory.unwrap_or(DEFAULT_MEMORY);
        let by_processors = f64::from(facts.cpus) / self.cpus.unwrap_or(1.0);
        (by_memory as usize).min(by_processors as usize).max(1)
    }

    /// These limits, which the engine must be able to hold, and the defaults that it can.
    pub(crate) fn on(self, dialect: &Dialect, facts: &Facts) -> Result<Self> {
        let has = &facts.controllers;
        for (asked, possible, what) in [
            (self.memory.is_some(), has.memory, "memory"),
            (self.swap.is_some(), has.memory && has.swap, "swap"),
            (self.cpus.is_some(), has.cpu, "cpu"),
            (self.pids.is_some(), has.pids, "pids"),
        ] {
            if asked && !possible {
                return Err(cannot_limit(what, dialect, facts));
            }
        }
        if let Some(cpus) = self.cpus.filter(|&cpus| cpus > f64::from(facts.cpus)) {
            let message = format!(
                "{}: `cpus` is {cpus}, but {} has only {}",
                dialect.name, dialect.title, facts.cpus
            );
            return Err(Error::new(ErrorKind::Config, message)
                .with_hint("lower `cpus`, or give the engine more"));
        }
        let memory = has.memory.then(|| self.memory.unwrap_or(DEFAULT_MEMORY));
        let swap = self.swap.or(memory).filter(|_| has.swap);
        Ok(Self {
            memory,
            swap,
            cpus: self.cpus,
            pids: has.pids.then(|| self.pids.unwrap_or(DEFAULT_PIDS)),
        })
    }

    /// The end of the sentence "1 process killed at ...".
    pub(crate) fn describe_memory(&self, dialect: &Dialect) -> Option<String> {
        let swap = self
            .swap
            .filter(|&swap| swap > 0)
            .map(|swap| format!(" (+{} swap)", format_size(swap)));
        Some(format!(
            "the {} limit{}; raise `memory` for the {} sandbox",
            format_size(self.memory?),
            swap.unwrap_or_default(),
            dialect.name
        ))
    }
}

pub(crate) fn cannot_limit(what: &str, dialect: &Dialect, facts: &Facts) -> Error {
    let controller = if what == "swap" { "memory" } else { what };
    let (why, hint) = match (facts.rootless, facts.cgroup_v2) {
        _ if what == "swap" && facts.controllers.memory => (
            "the kernel does not account for swap".to_owned(),
            "boot with swapaccount=1, or remove the limit",
        ),
        (true, true) => (
            format!("your user's cgroup does not have the {controller} controller"),
            "add a drop-in for user@.service with `Delegate=cpu cpuset io memory pids`, then log in again; or remove the limit",
        ),
        (true, false) => (
            "cgroups v1 gives a user no controllers".to_owned(),
            "boot with systemd.unified_cgroup_hierarchy=1, use a rootful engine, or remove the limit",
        ),
        (false, _) => (
            format!("the kernel's {controller} controller is off"),
            "turn it on with cgroup_enable on the kernel's command line, or remove the limit",
        ),
    };
    let engine = format!("{}{}", if facts.rootless { "rootless " } else { "" }, dialect.title);
    Error::new(ErrorKind::Sandbox, format!("{engine} cannot limit a sandbox's {what}: {why}"))
        .with_hint(hint)
}

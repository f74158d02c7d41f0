//! Machines that are made on demand, and that must not outlive their time.

mod commands;
mod fleet;
mod keys;
mod ledger;
mod provisioner;
mod reaper;

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, SystemTime};

use cofferdam_core::{
    Capabilities, Env, Error, ErrorKind, Files, Finding, Health, Machine, Project, Provider,
    Rental, Result, RunId, SandboxSpec, Ttl, async_trait, local,
};
use tokio::task::JoinSet;

pub use self::commands::Commands;
use self::fleet::Fleet;
pub use self::keys::KeyPair;
pub use self::provisioner::{Listed, Order, Provisioner, Rented};
use crate::link::{DEFAULT_PATIENCE, Link};
use crate::machine::{SshMachine, Tenure, rescue_command, validate_workspace};

/// A sandbox that is a whole machine, made for it by the provisioner `P`.
///
/// The run stops and saves its work before the time to live ends. If Cofferdam is killed, a
/// detached process fetches the work and deletes the machine.
#[derive(Debug)]
pub struct Vm<P> {
    fleet: Fleet<P>,
    ttl: Ttl,
    name: Option<String>,
    worktree_path: Option<String>,
    patience: Duration,
    env: Env,
    /// The clearing away of older machines that each sandbox started, and that its end waits for.
    reaping: Mutex<HashMap<RunId, JoinSet<()>>>,
}

impl<P: Provisioner> Vm<P> {
    /// A provider whose machines live for an hour at most.
    pub fn new(provisioner: P) -> Self {
        Self {
            fleet: Fleet::new(provisioner),
            ttl: Ttl::default(),
            name: None,
            worktree_path: None,
            patience: DEFAULT_PATIENCE,
            env: Env::default(),
            reaping: Mutex::default(),
        }
    }

    /// Sets how long a machine may live, from when it is ordered.
    #[must_use]
    pub fn ttl(mut self, ttl: Ttl) -> Self {
        self.ttl = ttl;
        self
    }

    /// Sets the machine's name, in place of `cofferdam-<id>`.
    #[must_use]
    pub fn name(mut self, name: impl Into<String>) -> Self {
        self.name = Some(name.into());
        self
    }

    /// Puts the workspace at this path, which must not exist.
    #[must_use]
    pub fn worktree_path(mut self, path: impl Into<String>) -> Self {
        self.worktree_path = Some(path.into());
        self
    }

    /// Sets how long SSH may take to answer, at first and after a link is lost. The default is five
    /// minutes.
    #[must_use]
    pub fn reconnect_timeout(mut self, limit: Duration) -> Self {
        self.patience = limit;
        self
    }

    /// Sets a variable for every hook, agent and command.
    #[must_use]
    pub fn env(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.env.set(name, value);
        self
    }

    /// The provisioner, to change its own options.
    pub fn provisioner_mut(&mut self) -> &mut P {
        &mut self.fleet.provisioner
    }

    fn reaping(&self) -> MutexGuard<'_, HashMap<RunId, JoinSet<()>>> {
        self.reaping.lock().unwrap_or_else(PoisonError::into_inner)
    }

    async fn move_in(&self, order: &Order, spec: &SandboxSpec) -> Result<Box<dyn Machine>> {
        let rented = self.fleet.place(order, order.deadline - self.ttl.margin() / 3)?.await?;
        let (host, mut login) = order.access(&rented);
        login.trusts_first_key = rented.host_key.is_none();
        order.project.report(&format!("waiting for SSH at {}", rented.address));
        let link = Link::open_within(self.patience, &host, &login).await.map_err(|error| {
            let waited = humantime::format_duration(self.patience);
            let message = format!("the new machine did not let us in within {waited}: {error}");
            Error::new(ErrorKind::Sandbox, message)
                .with_hint("check that a firewall lets SSH through, or raise `reconnect_timeout`")
        })?;
        local::show(link.start(&rented.set_up), &order.project).await.map_err(|account| {
            Error::new(ErrorKind::Sandbox, format!("setting up the machine {account}"))
                .with_hint("mend what it reports; installing needs Debian or Ubuntu, and root")
        })?;
        let (workspace, tenure) = (self.worktree_path.as_deref(), self.tenure(order, &rented));
        let machine = SshMachine::create(link, &order.id, workspace, tenure).await?;
        if let Some(rescue) = &spec.rescue {
            reaper::instruct(order, &rented, rescue, &self.secrets())?;
        }
        Ok(Box::new(machine))
    }

    fn tenure(&self, order: &Order, rented: &Rented) -> Tenure {
        Tenure::Rented(Rental {
            since: order.placed_at,
            stop_by: order.deadline - self.ttl.margin(),
            price: rented.price.clone(),
        })
    }
}

#[async_trait]
impl<P: Provisioner> Provider for Vm<P> {
    fn name(&self) -> &str {
        self.fleet.provisioner.name()
    }

    async fn capabilities(&self) -> Result<Capabilities> {
        let kind = self.fleet.provisioner.name();
        validate_workspace(kind, self.worktree_path.as_deref())?;
        if let Some(name) = self.name.as_deref().filter(|name| !is_host_name(name)) {
            let message = format!("{kind}: the `name` {name:?} is not a host name");
            return Err(Error::new(ErrorKind::Config, message).with_hint(
                "use up to 63 letters, digits and hyphens, with no hyphen at either end",
            ));
        }
        ledger::check_folder()?;
        self.fleet.provisioner.check().await?;
        Ok(Capabilities {
            files: Files::Isolated,
            root: self.fleet.provisioner.has_root(),
            terminal: true,
            // Each costs money, and two cannot have one name.
            room: Some(if self.name.is_some() { 1 } else { 2 }),
            ..Default::default()
        })
    }

    fn inputs(&self) -> Vec<PathBuf> {
        self.fleet.provisioner.inputs()
    }

    fn environment(&self) -> Env {
        self.env.clone()
    }

    fn secrets(&self) -> Env {
        self.fleet.provisioner.secrets()
    }

    fn settings(&self) -> serde_json::Value {
        let mut settings = self.fleet.provisioner.settings();
        if let Some(table) = settings.as_object_mut().filter(|_| self.patience != DEFAULT_PATIENCE)
        {
            let limit = humantime::format_duration(self.patience).to_string();
            table.insert("reconnect_timeout".to_owned(), limit.into());
        }
        settings
    }

    async fn create(&self, spec: &SandboxSpec) -> Result<Box<dyn Machine>> {
        self.capabilities().await?;
        let mut reaping = JoinSet::new();
        reaping.spawn(self.fleet.clone().reap_expired(spec.project.clone()));
        // An expired machine may hold the name that was chosen.
        if self.name.is_some() {
            reaping.join_next().await;
        }
        let (placed_at, chosen_name) = (SystemTime::now(), self.name.clone());
        let (deadline, project) = (placed_at + self.ttl.duration(), spec.project.clone());
        let order = Order { chosen_name, placed_at, deadline, project, ..Order::recall(&spec.id)? };
        let usable = self.ttl.duration() - self.ttl.margin();
        let moved_in = tokio::time::timeout(usable, self.move_in(&order, spec)).await;
        self.reaping().insert(spec.id.clone(), reaping);
        moved_in.unwrap_or_else(|_| {
            let message = format!("the machine was not ready within its `ttl` of {}", self.ttl);
            Err(Error::new(ErrorKind::Sandbox, message).with_hint("raise `ttl`"))
        })
    }

    async fn attach(&self, spec: &SandboxSpec) -> Result<Option<Box<dyn Machine>>> {
        let order = Order::recall(&spec.id)?;
        let Some(rented) = order.delivery() else { return Ok(None) };
        let Some(link) = self.fleet.reach(&order, &rented, self.patience).await? else {
            return Ok(None);
        };
        let machine = SshMachine::attach(link, &order.id, self.tenure(&order, &rented)).await?;
        Ok(machine.map(|machine| Box::new(machine) as _))
    }

    async fn destroy(&self, id: &RunId) -> Result<()> {
        let reaping = self.reaping().remove(id);
        let destroyed = self.fleet.destroy(id).await;
        reaping.unwrap_or_default().join_next().await;
        destroyed
    }

    async fn list(&self) -> Result<Option<Vec<RunId>>> {
        let inventory = self.fleet.provisioner.inventory().await?;
        Ok(inventory
            .map(|all| all.into_iter().filter(|it| it.is_machine).map(|it| it.id).collect()))
    }

    async fn expired(&self) -> Result<Vec<RunId>> {
        self.fleet.expired().await
    }

    async fn reap(&self, id: &RunId) -> Result<()> {
        self.fleet.reap(id).await
    }

    fn keep(&self, id: &RunId) {
        // If this fails, the reaper still fetches the work before it deletes the machine.
        let _ = Order::recall(id).and_then(|order| reaper::keep(&order));
    }

    fn rescue_hint(&self, spec: &SandboxSpec) -> String {
        let hint = Order::recall(&spec.id).ok().and_then(|order| {
            let ssh = reaper::ssh_command(&order, &order.delivery()?).ok()?;
            let deadline = humantime::format_rfc3339_seconds(order.deadline);
            Some(format!(
                "until {deadline}, get the files with `{}`",
                rescue_command(&ssh, &spec.id)
            ))
        });
        hint.unwrap_or_else(|| "the machine has been deleted".to_owned())
    }

    async fn diagnose(&self, _: &Project) -> Vec<Finding> {
        let answers = async { self.capabilities().await.and(self.expired().await) };
        let finding = match answers.await {
            Err(error) => Finding::of("vm", Err(error)),
            // Pending, so that `doctor` rents nothing.
            Ok(expired) if expired.is_empty() => {
                let (name, ttl) = (self.fleet.provisioner.name(), self.ttl);
                Finding::new(
                    "vm",
                    Health::Pending,
                    format!("{name} makes one for each run, for {ttl} at most"),
                )
            }
            Ok(expired) => Finding {
                fix: Some("run `cofferdam gc`".to_owned()),
                ..Finding::new(
                    "vm",
                    Health::Pending,
                    format!("machines that are past their `ttl`: {}", expired.len()),
                )
            },
        };
        vec![finding]
    }
}

fn is_host_name(name: &str) -> bool {
    let is_label = |label: &str| {
        !label.is_empty()
            && label.trim_matches('-') == label
            && label.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-')
    };
    name.len() <= 63 && name.split('.').all(is_label)
}

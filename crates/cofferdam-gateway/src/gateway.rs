use std::collections::HashMap;
use std::net::Ipv4Addr;
use std::sync::atomic::{AtomicU16, Ordering};
use std::sync::{Arc, Mutex};

use cofferdam_core::runner::Runner;
use cofferdam_core::{
    Contact, Env, Error, ErrorKind, Event, Machine, Project, Provider, Result, RunId,
};
use tokio::net::TcpListener;
use tokio::sync::mpsc::UnboundedSender;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use crate::broker::{Grant, derive_placeholder};
use crate::dial::{Dialer, max_open_files};
use crate::keys::Account;
use crate::ledger::Ledger;
use crate::policy::{Destination, Egress, HostPattern};
use crate::{KeyRules, locked, relay, server};

/// What the sandbox's own servers go by.
const NOT_PROXIED: &str = "localhost,.localhost,127.0.0.1,0.0.0.0,::1";

/// The gateway of one sandbox. It outlives that sandbox's machines, and is connected to each in turn.
pub struct Gateway {
    shared: Arc<Shared>,
    rules: KeyRules,
    /// What makes its placeholders worthless at any other gateway.
    seed: String,
    serving: Option<AbortOnDropHandle<()>>,
}

/// How long something stays open to the sandbox.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Span {
    /// Until [`Gateway::end_run`].
    Run,
    /// For as long as the gateway lives.
    Sandbox,
}

/// What the connections need.
pub(crate) struct Shared {
    pub(crate) egress: Egress,
    pub(crate) dialer: Dialer,
    pub(crate) ledger: Ledger,
    pub(crate) severed: CancellationToken,
    /// The sandbox that the relay is being compiled in.
    pub(crate) toolchain: Mutex<Option<RunId>>,
    /// On the sandbox's loopback.
    port: AtomicU16,
    /// By [`Span`].
    openings: [Mutex<Openings>; 2],
}

/// The ways to models.
#[derive(Default)]
struct Openings {
    grants: HashMap<String, Arc<Grant>>,
    hosts: Vec<HostPattern>,
}

impl Gateway {
    /// Refusals and warnings go to `news`, unredacted. `severed` is cancelled if the sandbox sends
    /// what is no frame, after which nothing gets through.
    pub fn new(
        egress: Egress,
        rules: KeyRules,
        news: UnboundedSender<Event>,
        severed: CancellationToken,
    ) -> Self {
        let mut seed = [0; 16];
        getrandom::fill(&mut seed).expect("the system has random numbers");
        let (dialer, ledger) = (Dialer::with_hosts_proxies(), Ledger::new(news));
        let (toolchain, port, openings) = Default::default();
        let shared =
            Arc::new(Shared { egress, dialer, ledger, severed, toolchain, port, openings });
        Self { shared, rules, seed: u128::from_le_bytes(seed).to_string(), serving: None }
    }

    /// Keeps the keys of one more service on the host, from now on.
    pub fn learn(&mut self, api: Option<cofferdam_core::ModelApi>) {
        self.rules = self.rules.clone().with(api);
    }

    /// Whether it must still be connected before a command with these variables runs.
    pub fn is_missing_for(&self, env: &Env) -> bool {
        self.serving.is_none()
            && (self.shared.egress.filters()
                || self.rules.accounts(env).any(|it| self.brokers(&it)))
    }

    /// A service on the host's own loopback is out of an offline sandbox's reach, key or no key.
    fn brokers(&self, account: &Account) -> bool {
        let is_local = account.endpoint.as_ref().is_ok_and(|(_, to)| to.host.is_loopback());
        account.has_secret || (is_local && account.keys.is_empty() && self.shared.egress.filters())
    }

    /// Starts to listen on a machine's loopback. Under a policy that filters, it first makes sure
    /// that the machine has no other interface, unless it is behind a firewall.
    pub async fn connect(
        &mut self,
        runner: &Arc<Runner>,
        provider: &dyn Provider,
        project: &Project,
    ) -> Result<()> {
        let forwarded = match self.shared.egress.filters() {
            true => Ok(None),
            false => forward(runner.machine(), self.shared.clone()).await,
        };
        let (port, serving) = match forwarded {
            Ok(Some(forwarded)) => forwarded,
            unforwarded => {
                let started = relay::start(runner, provider, project, self.shared.clone()).await;
                started.map_err(|mut error| {
                    error
                        .message
                        .extend(unforwarded.err().map(|first| format!("\nbefore that: {first}")));
                    error
                })?
            }
        };
        self.shared.port.store(port, Ordering::Relaxed);
        self.serving = Some(serving);
        Ok(())
    }

    /// A sandbox for the caller to destroy, if [`connect`](Self::connect) was dropped while it compiled the relay.
    pub fn abandoned_toolchain(&self) -> Option<RunId> {
        locked(&self.shared.toolchain).take()
    }

    /// Ends every connection. Do this before the machine goes, or its relay would be started again.
    pub fn disconnect(&mut self) {
        self.serving = None;
    }

    /// `env` as the sandbox may have it: with placeholders for model keys, base URLs that lead here,
    /// and the proxy's variables. A key that cannot be brokered now is left out.
    pub fn disguise(&self, env: &Env, span: Span) -> Env {
        let (mut inside, port) = (env.clone(), self.serving.as_ref().map(|_| self.shared.port()));
        for account in self.rules.accounts(env) {
            let is_brokered = self.brokers(&account);
            let Account { api, keys, endpoint, .. } = account;
            keys.iter()
                .filter(|(name, _)| !self.rules.exposes(name))
                .for_each(|(name, _)| inside.remove(name));
            match (endpoint, port) {
                // Left as it is, such a URL means the sandbox's own loopback.
                (Ok((_, to)), _) if !is_brokered && to.host.is_loopback() => {}
                (Ok((_, to)), _) if !is_brokered => self.open(&[to.into()], span),
                (Ok((url, to)), Some(port)) => {
                    let mut grant = Grant::new(&url, to, api.routes);
                    let stand_ins = grant.hold(&keys, |name| self.rules.exposes(name), &self.seed);
                    inside = inside.overlaid(&stand_ins);
                    api.base_urls.iter().for_each(|&name| inside.set(name, grant.base_url(port)));
                    self.shared.openings(span).grants.insert(grant.id.clone(), grant.into());
                }
                _ => {}
            }
        }
        match port {
            Some(port) if self.shared.egress.filters() => send_through_proxy(&mut inside, port),
            Some(_) => exempt_from_users_proxy(&mut inside),
            None => {}
        }
        inside
    }

    /// Returns the placeholder that [`disguise`](Self::disguise) gives the sandbox for `key`.
    pub fn get_placeholder(&self, key: &str) -> String {
        derive_placeholder(key.trim(), &self.seed)
    }

    /// Lets the sandbox reach the hosts of a model whose key is not brokered, whatever the policy.
    pub fn open(&self, hosts: &[HostPattern], span: Span) {
        let open = &mut self.shared.openings(span).hosts;
        for host in hosts {
            if !open.contains(host) {
                open.push(host.clone());
            }
        }
    }

    /// Closes all that was opened for [`Span::Run`].
    pub fn end_run(&self) {
        *self.shared.openings(Span::Run) = Openings::default();
    }

    /// Returns when part of a response last arrived from a brokered model API, if any has.
    pub fn get_last_model_response(&self) -> Option<std::time::Instant> {
        self.shared.ledger.get_last_model_response()
    }

    /// The hosts that were contacted or refused since the last call.
    pub fn take_contacts(&self) -> Vec<Contact> {
        self.shared.ledger.take()
    }
}

impl Shared {
    fn port(&self) -> u16 {
        self.port.load(Ordering::Relaxed)
    }

    fn openings(&self, span: Span) -> std::sync::MutexGuard<'_, Openings> {
        locked(&self.openings[span as usize])
    }

    pub(crate) fn is_own(&self, to: &Destination) -> bool {
        to.host.is_loopback() && to.port == self.port()
    }

    pub(crate) fn grant(&self, id: &str) -> Option<Arc<Grant>> {
        self.openings.iter().find_map(|openings| locked(openings).grants.get(id).cloned())
    }

    pub(crate) fn patterns(&self) -> Vec<HostPattern> {
        let for_models = self.openings.iter().flat_map(|openings| locked(openings).hosts.clone());
        self.egress.patterns().iter().cloned().chain(for_models).collect()
    }
}

fn send_through_proxy(env: &mut Env, port: u16) {
    let url = format!("http://127.0.0.1:{port}");
    for (name, value) in [("HTTP", &*url), ("HTTPS", &url), ("ALL", &url), ("NO", NOT_PROXIED)] {
        env.set(format!("{name}_PROXY"), value);
        env.set(format!("{name}_PROXY").to_lowercase(), value);
    }
    env.set("NODE_USE_ENV_PROXY", "1");
}

/// The user's own proxy could not reach the gateway.
fn exempt_from_users_proxy(env: &mut Env) {
    const NAMES: [&str; 2] = ["no_proxy", "NO_PROXY"];
    if !env.iter().any(|(name, _)| name.to_uppercase().ends_with("_PROXY")) {
        return;
    }
    let listed = NAMES.into_iter().find_map(|name| env.get(name));
    let exempt = listed.into_iter().chain(["127.0.0.1"]).collect::<Vec<_>>().join(",");
    NAMES.into_iter().for_each(|name| env.set(name, &exempt));
}

/// Serves on a port of the host's, if the machine can forward one.
async fn forward(
    machine: &dyn Machine,
    shared: Arc<Shared>,
) -> Result<Option<(u16, AbortOnDropHandle<()>)>> {
    let bound = async {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        listener.local_addr().map(|address| (listener, address.port()))
    };
    let (listener, host_port) = bound.await.map_err(|cause| {
        Error::new(ErrorKind::Network, format!("could not listen on the host's loopback: {cause}"))
    })?;
    let Some(port) = machine.forward(host_port).await? else { return Ok(None) };
    let serving = tokio::spawn(async move {
        let (mut connections, most) = (JoinSet::new(), relay::SLOTS.min(max_open_files() / 4));
        loop {
            tokio::select! {
                Some(_) = connections.join_next() => {}
                accepted = listener.accept(), if connections.len() < most => match accepted {
                    Ok((stream, _)) => {
                        let _ = stream.set_nodelay(true);
                        connections.spawn(server::serve(stream, shared.clone()));
                    }
                    // As a rule the process is out of files, for now.
                    Err(_) => tokio::time::sleep(std::time::Duration::from_millis(100)).await,
                },
            }
        }
    });
    Ok(Some((port, AbortOnDropHandle::new(serving))))
}

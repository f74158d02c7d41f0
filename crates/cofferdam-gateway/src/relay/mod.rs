//! Starts the relay in a sandbox, and starts it again when something there has killed it.

#[path = "../../relay/frame.rs"]
mod frame;
mod program;
#[cfg(test)]
mod tests;
mod tunnel;

use std::fmt::Write;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use cofferdam_core::runner::Runner;
use cofferdam_core::{
    Command, Error, ErrorKind, ExitStatus, Machine, Process, Project, Provider, Result, RunId,
};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::time::timeout;
use tokio_util::task::AbortOnDropHandle;

pub(crate) use self::frame::SLOTS;
use self::tunnel::Tunnel;
use crate::gateway::Shared;
use crate::server;

const START_DEADLINE: Duration = Duration::from_secs(60);
const MAX_COMPLAINT_BYTES: u64 = 2000;
/// The pause before a restart doubles from the first of these to the second.
const PAUSES: [Duration; 2] = [Duration::from_millis(10), Duration::from_secs(5)];
/// How `offline.sh` fails.
const NOT_OFFLINE: ExitStatus = ExitStatus(200);
const CANNOT_START_HINT: &str = "mend that, or install Cofferdam on a Linux machine with the \
    sandbox's processor, or do without the gateway: set egress = \"allow-all\", and name the \
    model's key in `expose_keys`";

/// Returns the port that it listens on, and the task that serves it.
pub(crate) async fn start(
    runner: &Arc<Runner>,
    provider: &dyn Provider,
    project: &Project,
    shared: Arc<Shared>,
) -> Result<(u16, AbortOnDropHandle<()>)> {
    let started = async {
        let machine = runner.machine();
        let program =
            program::obtain(provider, machine.processor(), project, &shared.toolchain).await?;
        let script = Script::new(&program, shared.egress.filters() && !machine.is_firewalled());
        script.run(machine, 0).await.map(|started| (script, started))
    };
    let (script, (tunnel, port)) = started.await.map_err(|error| cannot_start(provider, error))?;
    let serving = tokio::spawn(keep_serving(tunnel, script, port, Arc::downgrade(runner), shared));
    Ok((port, AbortOnDropHandle::new(serving)))
}

fn cannot_start(provider: &dyn Provider, mut error: Error) -> Error {
    if error.kind == ErrorKind::Network {
        let kind = provider.name();
        error.message = format!("the gateway cannot start in this {kind} sandbox: {error}");
        error.hint.get_or_insert_with(|| CANNOT_START_HINT.into());
    }
    error
}

/// The runner is weak, since it holds the sandbox's lease.
async fn keep_serving(
    tunnel: Tunnel,
    script: Script,
    port: u16,
    runner: Weak<Runner>,
    shared: Arc<Shared>,
) {
    let (mut tunnel, mut pause, mut has_warned) = (Some(tunnel), PAUSES[0], false);
    loop {
        let began = Instant::now();
        if let Some(tunnel) = tunnel
            && let Err(fault) = tunnel.carry(|stream| server::serve(stream, shared.clone())).await
        {
            shared.ledger.warn(format!("the sandbox sent the gateway {fault}"));
            return shared.severed.cancel();
        }
        pause = if began.elapsed() > PAUSES[1] { PAUSES[0] } else { (pause * 2).min(PAUSES[1]) };
        tokio::time::sleep(pause).await;
        let Some(runner) = runner.upgrade() else { return };
        let restarted = script.run(runner.machine(), port).await;
        // Only once it has failed for a while: a sandbox that is lost is reported as that.
        if let Err(error) = &restarted
            && pause == PAUSES[1]
            && !std::mem::replace(&mut has_warned, true)
        {
            shared.ledger.warn(format!(
                "the sandbox is cut off, since the gateway cannot start again: {error}"
            ));
        }
        tunnel = restarted.ok().map(|(tunnel, _)| tunnel);
    }
}

/// Shell that holds the relay and starts it, with nothing but `sh` and `tar`, in one process.
struct Script(String);

impl Script {
    fn new(program: &[u8], must_be_offline: bool) -> Self {
        let name = format!(".cofferdam-relay-{}", RunId::generate());
        let mut escaped = String::new();
        for byte in program::archive(&[(&name, program)]) {
            let _ = write!(escaped, "\\{byte:o}");
        }
        let check = if must_be_offline { include_str!("offline.sh") } else { "" };
        Self(format!("{check}set -- '{escaped}' {name} \"$port\"\n{}", include_str!("start.sh")))
    }

    /// A `port` of 0 is any.
    async fn run(&self, machine: &dyn Machine, port: u16) -> Result<(Tunnel, u16)> {
        let began = Instant::now();
        let Process { mut stdin, stdout, stderr, exit } =
            machine.spawn(Command::new(["sh", "-s"])).await?;
        let starting = async {
            // In braces, so that the shell has read all of it before the relay takes over its stdin.
            let script = format!("{{\nport={port}\n{}}}\n", self.0);
            let _ = stdin.write_all(script.as_bytes()).await.and(stdin.flush().await);
            let opened = Tunnel::open(stdout, stdin).await.map_err(|fault| {
                Error::new(ErrorKind::Network, format!("in place of its relay came {fault}"))
            })?;
            if let Some(opened) = opened {
                return Ok(opened);
            }
            let mut complaint = Vec::new();
            let _ = stderr.take(MAX_COMPLAINT_BYTES).read_to_end(&mut complaint).await;
            Err(failure(exit.await?, String::from_utf8_lossy(&complaint).trim()))
        };
        let started = timeout(START_DEADLINE, starting).await;
        tracing::debug!(took = ?began.elapsed(), "start the relay");
        started.unwrap_or_else(|_| Err(Error::new(ErrorKind::Network, "its relay did not answer")))
    }
}

fn failure(status: ExitStatus, complaint: &str) -> Error {
    if status == NOT_OFFLINE {
        return Error::new(ErrorKind::Network, format!("`egress` cannot be enforced there: {complaint}"))
            .with_hint("have the engine give it no network, or set egress = \"allow-all\" to run it unfiltered");
    }
    let message = format!("its relay ended with {status}\n{complaint}");
    Error::new(ErrorKind::Network, message.trim_end())
}

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::{Folder, Transport, failure, lease, severable, start_script};
use crate::runner::{Marks, STASH_SCRIPT, exports, lost_contact, quote, words};
use crate::{Command, Env, Machine, Process, Processor, Result, RunId, Terminal, TerminalSize};

const OPENING_DEADLINE: Duration = Duration::from_secs(10 * 60);
const MAX_ANSWER_BYTES: u64 = 1 << 20;

/// A [`Folder`] whose lease is held. Its commands all run as whoever the [`Transport`] lets in.
pub struct HostedMachine {
    transport: Arc<dyn Transport>,
    marks: Marks,
    facts: Facts,
    severed: CancellationToken,
    _lease: AbortOnDropHandle<()>,
}

/// What the opening scripts print.
#[derive(Default)]
struct Facts {
    workspace: PathBuf,
    cache: Option<String>,
    processor: Option<Processor>,
    env: Env,
}

impl HostedMachine {
    pub(super) async fn open(
        transport: Arc<dyn Transport>,
        folder: &Folder,
        mode: &str,
    ) -> Result<Option<Self>> {
        let name = RunId::generate().to_string();
        let holder = start_script(&*transport, &folder.opening(mode, &name)).await?;
        let opened = tokio::time::timeout(OPENING_DEADLINE, Facts::read(holder)).await;
        let Some((facts, mut holder)) = opened.map_err(|_| lost_contact("it did not answer"))??
        else {
            return Ok(None);
        };
        // If this does not arrive, the next command says so.
        let _ = holder.stdin.write_all(b"keep\n").await;
        let _ = holder.stdin.flush().await;
        let severed = CancellationToken::new();
        let keeping = lease::keep(holder, transport.clone(), folder.holding(&name));
        let lost = severed.clone();
        let _lease = AbortOnDropHandle::new(tokio::spawn(async move {
            lost.run_until_cancelled(keeping).await;
            lost.cancel();
        }));
        Ok(Some(Self { transport, marks: Marks::of(&folder.id), facts, severed, _lease }))
    }

    /// Cancel this to end the lease now, and fail all that waits on the machine.
    pub fn severance(&self) -> &CancellationToken {
        &self.severed
    }

    fn script_for(&self, command: Command) -> Result<String> {
        let env = self.facts.env.clone().overlaid(&command.env);
        env.validate()?;
        let dir = quote(&self.facts.workspace.join(&command.dir).to_string_lossy());
        let argv = words(&self.marks.first().apply(command.argv));
        Ok(format!("cd {dir} && {} && exec {argv}", exports(&env)))
    }

    async fn start(&self, script: &str) -> Result<Process> {
        let severed = &self.severed;
        let started = severed.run_until_cancelled(start_script(&*self.transport, script)).await;
        let process = started.ok_or_else(severable::error)??;
        Ok(Process {
            stdin: severable::stream(process.stdin, severed),
            stdout: severable::stream(process.stdout, severed),
            stderr: severable::stream(process.stderr, severed),
            exit: severable::exit(process.exit, severed),
        })
    }
}

impl Facts {
    /// `None` if there is nothing to attach to.
    async fn read(mut holder: Process) -> Result<Option<(Self, Process)>> {
        let mut facts = Self::default();
        let mut lines = BufReader::new((&mut holder.stdout).take(MAX_ANSWER_BYTES)).lines();
        while let Ok(Some(line)) = lines.next_line().await {
            match line.split_once('=').unwrap_or((&line, "")) {
                ("gone", _) => return Ok(None),
                (_, "") => {}
                ("cache", path) => facts.cache = Some(path.to_owned()),
                ("processor", name) => facts.processor = Some(Processor::named(name)),
                ("workspace", path) => {
                    facts.workspace = path.into();
                    return Ok(Some((facts, holder)));
                }
                (name, value) if Env::is_valid_name(name) => facts.env.set(name, value),
                _ => {}
            }
        }
        Err(failure("open the sandbox's folder", holder).await)
    }
}

#[async_trait]
impl Machine for HostedMachine {
    async fn spawn(&self, command: Command) -> Result<Process> {
        self.start(&self.script_for(command)?).await
    }

    async fn spawn_terminal(&self, command: Command, size: TerminalSize) -> Result<Terminal> {
        // Stdin is the keyboard, so the script goes through a file.
        let args = words(&[RunId::generate().to_string(), self.script_for(command)?]);
        let (mut stash, mut file) =
            (self.start(&format!("set -- {args}\n{STASH_SCRIPT}")).await?, String::new());
        let _ = (&mut stash.stdout).take(MAX_ANSWER_BYTES).read_to_string(&mut file).await;
        if file.is_empty() {
            return Err(failure("prepare a terminal", stash).await);
        }
        let terminal = self.transport.exec_terminal(&["sh", &file], size).await?;
        Ok(Terminal {
            input: severable::stream(terminal.input, &self.severed),
            output: severable::stream(terminal.output, &self.severed),
            exit: severable::exit(terminal.exit, &self.severed),
            ..terminal
        })
    }

    fn cache_folder(&self) -> Option<String> {
        self.facts.cache.clone()
    }

    fn processor(&self) -> Option<Processor> {
        self.facts.processor
    }
}

//! What is written once on top of [`Machine::spawn`]: tasks whose whole process tree can be killed,
//! and a shell that stays open from one command to the next.

mod frames;
mod hurry;
mod lines;
mod marks;
mod shell;
mod task;
mod terminal;

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use bytes::Bytes;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::time::{Instant, sleep, timeout};

pub use hurry::Hurry;
pub use lines::{LineSplitter, MAX_LINE_BYTES};
pub use marks::Mark;
pub(crate) use marks::Marks;
pub use shell::ScriptEnd;
use shell::Shell;
pub use task::{Output, Task};
pub(crate) use terminal::STASH_SCRIPT;

use crate::{Command, Env, Error, ErrorKind, Machine, Result, RunId, User};

/// How long a task has between SIGTERM and SIGKILL.
const GRACE: Duration = Duration::from_secs(3);
const POLL: Duration = Duration::from_millis(20);
/// How long killed processes may take to disappear.
pub(crate) const KILL_DEADLINE: Duration = Duration::from_secs(20);

/// Runs tasks and scripts on one machine.
pub struct Runner {
    machine: Box<dyn Machine>,
    marks: Marks,
    hurry: Hurry,
    started: AtomicU64,
    memory_kills: AtomicU64,
    /// Starting a process in a container costs tens of milliseconds; a line to this costs none.
    idle_shell: Mutex<Option<Shell>>,
}

impl Runner {
    /// Takes over the machine of the sandbox `id`.
    pub fn new(id: &RunId, machine: Box<dyn Machine>) -> Self {
        Self {
            machine,
            marks: Marks::of(id),
            hurry: Hurry::default(),
            started: AtomicU64::new(0),
            memory_kills: AtomicU64::new(0),
            idle_shell: Mutex::new(None),
        }
    }

    /// Once `hurry` is asked for, tasks get no grace period, and little time to die.
    #[must_use]
    pub fn hurried_by(mut self, hurry: &Hurry) -> Self {
        self.hurry = hurry.clone();
        self
    }

    /// The machine underneath.
    pub fn machine(&self) -> &dyn Machine {
        &*self.machine
    }

    /// Starts a command with `input` as its stdin.
    pub async fn start(&self, command: Command, input: Bytes) -> Result<Task> {
        let Some(text) = Task::inline_input(&command, &input) else {
            return self.start_reading(command, std::io::Cursor::new(input)).await;
        };
        let mark = self.admit(&command)?;
        Task::in_shell(self.take_shell().await?, command, mark, text).await
    }

    /// Starts a command with a stream as its stdin.
    pub async fn start_reading(
        &self,
        command: Command,
        input: impl AsyncRead + Send + Unpin + 'static,
    ) -> Result<Task> {
        let mark = self.admit(&command)?;
        Task::in_process(self.machine(), command, mark, input).await
    }

    fn admit(&self, command: &Command) -> Result<Mark> {
        command.env.validate()?;
        if command.argv.iter().chain([&command.dir]).any(|word| word.contains('\0')) {
            return Err(Error::new(ErrorKind::Config, "a command holds a NUL byte")
                .with_hint("pass such data on its stdin"));
        }
        Ok(self.marks.nth(self.started.fetch_add(1, Ordering::Relaxed)))
    }

    /// If processes were killed at the machine's memory limit since the last call, says so.
    pub async fn memory_kills(&self) -> Option<String> {
        let limit = self.machine.memory_limit()?;
        let mut count = [0; 24];
        let mut answer = std::io::Cursor::new(&mut count[..]);
        let asking = self.script(include_str!("memory_kills.sh"), &[], &mut answer);
        timeout(KILL_DEADLINE, self.hurry.0.run_until_cancelled(asking)).await.ok()??.ok()?;
        let total: u64 =
            String::from_utf8_lossy(&count).trim_end_matches(['\0', '\n']).parse().ok()?;
        match total.saturating_sub(self.memory_kills.swap(total, Ordering::Relaxed)) {
            0 => None,
            1 => Some(format!("out of memory: 1 process killed at {limit}")),
            kills => Some(format!("out of memory: {kills} processes killed at {limit}")),
        }
    }

    /// Ends every process that the task started, detached or not, and returns when all are dead.
    /// A task that is still running first gets SIGTERM and a short grace period.
    pub async fn stop(&self, task: &mut Task) -> Result<()> {
        let stopping = async {
            // Until the task's children are dead they can write to its shell, so nobody else gets it.
            let mut shell = task.take_shell();
            if !task.has_ended() {
                self.sweep(task.mark, task.user, "TERM", &mut shell).await?;
                let _ =
                    self.hurry.0.run_until_cancelled(timeout(GRACE, task.discard_output())).await;
            }
            let began = Instant::now();
            loop {
                // Read first: a task that has only just started may not bear its mark yet.
                let ended = task.has_ended();
                if self.sweep(task.mark, task.user, "KILL", &mut shell).await? && ended {
                    shell.into_iter().for_each(|shell| self.keep_shell(shell));
                    return Ok(());
                }
                let pause = (began.elapsed() / 4).max(Duration::from_millis(1));
                let _ = tokio::join!(sleep(pause), timeout(pause, task.discard_output()));
            }
        };
        timeout(GRACE + KILL_DEADLINE, self.hurry.bound(stopping)).await.unwrap_or_else(unkillable)
    }

    /// Signals a task's processes. True if there were none.
    async fn sweep(
        &self,
        mark: Mark,
        user: User,
        signal: &str,
        own_shell: &mut Option<Shell>,
    ) -> Result<bool> {
        let (args, mut ignored) = (mark.sweep_args(signal), tokio::io::sink());
        if user == User::Root {
            let command = Command::shell(marks::SWEEP).args(args).user(User::Root);
            return Ok(self.start(command, Bytes::new()).await?.discard_output().await?.success());
        }
        if let Some(shell) = own_shell {
            match shell.call(marks::SWEEP, &args, &mut ignored).await {
                Ok(end) => return Ok(end.status.success()),
                Err(_) => *own_shell = None,
            }
        }
        Ok(self.script(marks::SWEEP, &args, &mut ignored).await?.status.success())
    }

    /// Runs a short `sh` script in the workspace, with no stdin, and copies its stdout to `output`.
    pub async fn script(
        &self,
        script: &str,
        args: &[String],
        output: &mut (dyn AsyncWrite + Send + Unpin),
    ) -> Result<ScriptEnd> {
        // A call that fails or is dropped does not put its half-read shell back.
        let mut shell = self.take_shell().await?;
        let end = shell.call(script, args, output).await?;
        self.keep_shell(shell);
        Ok(end)
    }

    async fn take_shell(&self) -> Result<Shell> {
        let kept = self.idle_shell.lock().unwrap_or_else(PoisonError::into_inner).take();
        if let Some(shell) = kept
            && let Some(shell) = shell.if_alive().await
        {
            return Ok(shell);
        }
        Shell::start(self.machine()).await
    }

    fn keep_shell(&self, shell: Shell) {
        *self.idle_shell.lock().unwrap_or_else(PoisonError::into_inner) = Some(shell);
    }
}

/// Quotes text so that `sh` reads it as one literal word.
pub fn quote(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}

/// Quotes each word, and joins them into a command line.
pub fn words(argv: &[impl AsRef<str>]) -> String {
    argv.iter().map(|word| quote(word.as_ref())).collect::<Vec<_>>().join(" ")
}

/// Shell that sets variables, for a script that travels on stdin.
pub fn exports(env: &Env) -> String {
    task::exports(env, "\n")
}

fn unkillable(_: tokio::time::error::Elapsed) -> Result<()> {
    Err(Error::new(ErrorKind::Sandbox, "a process in the sandbox could not be killed")
        .with_hint("check that the sandbox's engine still answers"))
}

pub(crate) fn lost_contact(cause: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Sandbox, format!("lost contact with the sandbox: {cause}"))
        .with_hint("check whether the sandbox was removed, or its engine restarted")
}

use std::time::Duration;

use futures_util::StreamExt;
use futures_util::future::BoxFuture;
use tokio::io::{AsyncWrite, AsyncWriteExt};
use tokio::time::timeout;

use super::frames::{Frame, Frames, Trailer};
use super::{lost_contact, words};
use crate::{Command, Error, ErrorKind, ExitStatus, Machine, Process, Result};

/// Git can be quiet for minutes while it hashes a huge file.
const SILENCE_LIMIT: Duration = Duration::from_secs(15 * 60);
const PING_LIMIT: Duration = Duration::from_secs(5);
const MAX_STDERR_BYTES: usize = 16 * 1024;

/// How one of Cofferdam's scripts ended.
#[derive(Debug)]
pub struct ScriptEnd {
    /// Its exit status.
    pub status: ExitStatus,
    /// The start of its error output.
    pub stderr: String,
}

type Input = Box<dyn AsyncWrite + Send + Unpin>;

/// An `sh` that reads one command after another from its stdin.
pub(super) struct Shell {
    stdin: Input,
    trailer: Trailer,
    /// Whether a task has had its outputs since they were last looked at.
    pub(super) was_lent: bool,
    pub(super) outputs: Outputs,
}

/// What comes back from a process that prints trailers.
pub(super) struct Outputs {
    pub(super) stdout: Frames,
    pub(super) stderr: Frames,
    pub(super) exit: BoxFuture<'static, Result<ExitStatus>>,
}

impl Outputs {
    pub(super) fn split(process: Process, trailer: &Trailer) -> (Input, Self) {
        let Process { stdin, stdout, stderr, exit } = process;
        (stdin, Self { stdout: trailer.frames(stdout), stderr: trailer.frames(stderr), exit })
    }
}

impl Shell {
    pub(super) async fn start(machine: &dyn Machine) -> Result<Self> {
        let trailer = Trailer::random();
        let (stdin, outputs) =
            Outputs::split(machine.spawn(Command::new(["sh", "-s"])).await?, &trailer);
        Ok(Self { stdin, trailer, was_lent: false, outputs })
    }

    /// Starts a command. The shell reads all of it first, so this cannot wait on its output.
    pub(super) async fn send(&mut self, command: &str) -> Result<()> {
        let request = format!("{command}; {}\n", self.trailer.announce());
        let sent = async {
            self.stdin.write_all(request.as_bytes()).await?;
            self.stdin.flush().await
        };
        timeout(SILENCE_LIMIT, sent)
            .await
            .map_err(|_| lost_contact("it stopped reading"))?
            .map_err(lost_contact)
    }

    /// An agent's `pkill sh` takes this shell too, and a script must not be half run to find out.
    pub(super) async fn if_alive(mut self) -> Option<Self> {
        let was_lent = std::mem::take(&mut self.was_lent);
        let test = if was_lent { concat!("(\n", include_str!("blocking.sh"), ")") } else { ":" };
        let answer = timeout(PING_LIMIT, self.exchange(test, &mut tokio::io::sink())).await;
        matches!(answer, Ok(Ok(end)) if end.status.success()).then_some(self)
    }

    pub(super) async fn call(
        &mut self,
        script: &str,
        args: &[String],
        output: &mut (dyn AsyncWrite + Send + Unpin),
    ) -> Result<ScriptEnd> {
        self.exchange(&format!("(set -- {}\n{script}\n) </dev/null", words(args)), output).await
    }

    async fn exchange(
        &mut self,
        command: &str,
        output: &mut (dyn AsyncWrite + Send + Unpin),
    ) -> Result<ScriptEnd> {
        self.send(command).await?;
        let Outputs { stdout, stderr, .. } = &mut self.outputs;
        let copy_stdout = async {
            loop {
                let frame = timeout(SILENCE_LIMIT, next(stdout)).await;
                match frame.map_err(|_| lost_contact("it stopped answering"))?? {
                    Frame::End(status) => return Ok(status),
                    Frame::Data(bytes) => output.write_all(&bytes).await.map_err(|cause| {
                        Error::new(
                            ErrorKind::Io,
                            format!("could not take the sandbox's output: {cause}"),
                        )
                    })?,
                }
            }
        };
        let keep_stderr = async {
            let mut kept = Vec::new();
            while let Frame::Data(bytes) = next(stderr).await? {
                kept.extend(bytes.iter().take(MAX_STDERR_BYTES - kept.len()));
            }
            Ok(String::from_utf8_lossy(&kept).trim().to_owned())
        };
        let (status, stderr) = tokio::try_join!(copy_stdout, keep_stderr)?;
        Ok(ScriptEnd { status, stderr })
    }
}

async fn next(frames: &mut Frames) -> Result<Frame> {
    frames.next().await.ok_or_else(|| lost_contact("its shell ended"))?.map_err(lost_contact)
}

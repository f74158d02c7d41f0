use bytes::Bytes;
use futures_util::StreamExt;
use tokio::io::{AsyncRead, AsyncWriteExt};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::frames::{Frame, Frames, Trailer};
use super::marks::Mark;
use super::shell::{Outputs, Shell};
use super::{lost_contact, quote, words};
use crate::{Command, Env, ExitStatus, Machine, Result, User};

/// Input that fits in any pipe, so that writing it cannot block a shell.
const MAX_INLINE_INPUT_BYTES: usize = 16 * 1024;

/// A running command whose end is known even when a background child keeps its output open.
pub struct Task {
    pub(super) mark: Mark,
    pub(super) user: User,
    source: Source,
    stdout_open: bool,
    stderr_open: bool,
    announced: Option<ExitStatus>,
    ending: Option<Result<ExitStatus>>,
}

enum Source {
    /// It runs in a shell that can serve again once the task's processes are dead.
    Shell(Shell),
    /// It has a process of its own, whose stdin a task feeds.
    Process {
        outputs: Outputs,
        _stop_feeding: DropGuard,
    },
    HandedBack,
}

/// The next thing that a [`Task`] did.
#[derive(Debug)]
pub enum Output {
    /// It wrote to stdout.
    Stdout(Bytes),
    /// It wrote to stderr.
    Stderr(Bytes),
    /// It ended, and all that it wrote has been returned.
    Exit(ExitStatus),
}

impl Task {
    /// The input as text, if a shell that is already open could run the command with it.
    pub(super) fn inline_input<'a>(command: &Command, input: &'a [u8]) -> Option<&'a str> {
        let suits = command.user == User::Agent
            && input.len() <= MAX_INLINE_INPUT_BYTES
            && !input.contains(&0);
        str::from_utf8(input).ok().filter(|_| suits)
    }

    pub(super) async fn in_shell(
        mut shell: Shell,
        command: Command,
        mark: Mark,
        input: &str,
    ) -> Result<Self> {
        let argv = words(&mark.apply(command.argv));
        let dir = quote(&std::path::Path::new(".").join(&command.dir).to_string_lossy());
        let (input, exports) = (quote(input), exports(&command.env, "\n"));
        shell.was_lent = true;
        shell.send(&format!("printf %s {input} | (cd {dir} && {exports} && exec {argv})")).await?;
        Ok(Self::new(mark, command.user, Source::Shell(shell)))
    }

    pub(super) async fn in_process(
        machine: &dyn Machine,
        command: Command,
        mark: Mark,
        mut input: impl AsyncRead + Send + Unpin + 'static,
    ) -> Result<Self> {
        let trailer = Trailer::random();
        // `task.sh` reads this as one line.
        let exports = exports(&command.env, r#"'"$cofferdam_newline"'"#);
        let program = format!("({exports} && exec \"$@\"); {}\n", trailer.announce());
        let wrapper = Command::shell(include_str!("task.sh"))
            .args(mark.apply(command.argv))
            .dir(command.dir)
            .user(command.user);
        let (mut stdin, outputs) = Outputs::split(machine.spawn(wrapper).await?, &trailer);
        let dropped = CancellationToken::new();
        let source = Source::Process { outputs, _stop_feeding: dropped.clone().drop_guard() };
        tokio::spawn(async move {
            let feed = async {
                stdin.write_all(program.as_bytes()).await?;
                tokio::io::copy(&mut input, &mut stdin).await
            };
            // A command may exit without reading its input; its status tells the story.
            let _ = dropped.run_until_cancelled(feed).await;
            let _ = stdin.shutdown().await;
        });
        Ok(Self::new(mark, command.user, source))
    }

    fn new(mark: Mark, user: User, source: Source) -> Self {
        Self {
            mark,
            user,
            source,
            stdout_open: true,
            stderr_open: true,
            announced: None,
            ending: None,
        }
    }

    /// Waits for output or for the end. Nothing is lost if the future is dropped.
    pub async fn next(&mut self) -> Result<Output> {
        loop {
            if let Some(ending) = &self.ending {
                return ending.clone().map(Output::Exit);
            }
            match self.step().await {
                Ok(Some(output)) => return Ok(output),
                Ok(None) => {}
                Err(error) => self.ending = Some(Err(error)),
            }
        }
    }

    async fn step(&mut self) -> Result<Option<Output>> {
        let Outputs { stdout, stderr, exit } = match &mut self.source {
            Source::Shell(shell) => &mut shell.outputs,
            Source::Process { outputs, .. } => outputs,
            Source::HandedBack => unreachable!("only a task that has ended gives up its shell"),
        };
        tokio::select! {
            frame = read(stdout), if self.stdout_open => match frame? {
                Some(Frame::Data(bytes)) => return Ok(Some(Output::Stdout(bytes))),
                Some(Frame::End(status)) => (self.stdout_open, self.announced) = (false, Some(status)),
                None => self.stdout_open = false,
            },
            frame = read(stderr), if self.stderr_open => match frame? {
                Some(Frame::Data(bytes)) => return Ok(Some(Output::Stderr(bytes))),
                Some(Frame::End(_)) | None => self.stderr_open = false,
            },
            else => self.ending = Some(match self.announced {
                Some(status) => Ok(status),
                // The shell around the command died, so the command's own status is unknown.
                None => Some(exit.await?).filter(|status| !status.success())
                    .ok_or_else(|| lost_contact("a command ended without an exit status")),
            }),
        }
        Ok(None)
    }

    /// Waits for the end, ignoring all output.
    pub(super) async fn discard_output(&mut self) -> Result<ExitStatus> {
        loop {
            if let Output::Exit(status) = self.next().await? {
                return Ok(status);
            }
        }
    }

    pub(super) fn has_ended(&self) -> bool {
        self.ending.is_some()
    }

    /// The shell that it ran in, if it has ended and the shell lived to say so.
    pub(super) fn take_shell(&mut self) -> Option<Shell> {
        if self.announced.is_none() || !self.has_ended() {
            return None;
        }
        match std::mem::replace(&mut self.source, Source::HandedBack) {
            Source::Shell(shell) => Some(shell),
            _ => None,
        }
    }
}

async fn read(frames: &mut Frames) -> Result<Option<Frame>> {
    frames.next().await.transpose().map_err(lost_contact)
}

/// Variables travel as shell on stdin, so that no provider, engine log or argument list ever holds
/// a secret.
pub(super) fn exports(env: &Env, line_break: &str) -> String {
    let exports = env.iter().map(|(name, value)| {
        format!(" && export {name}={}", quote(value).replace('\n', line_break))
    });
    format!(":{}", exports.collect::<String>())
}

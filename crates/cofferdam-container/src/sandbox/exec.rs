//! One process in a container, as three byte streams and an exit status.

use std::io;
use std::time::Duration;

use bollard::container::LogOutput;
use bollard::exec::{StartExecOptions, StartExecResults};
use bollard::models::ExecConfig;
use bollard::query_parameters::ResizeExecOptions;
use bytes::Bytes;
use cofferdam_core::{Env, Error, ErrorKind, ExitStatus, Process, Result, Terminal, TerminalSize};
use futures_util::{FutureExt, Stream, StreamExt, stream};
use tokio::io::AsyncRead;
use tokio::sync::mpsc;
use tokio_util::io::StreamReader;

use crate::engine::{Client, Dialect};

/// Podman looks for these in stdin even with no terminal, and cannot be told not to. It holds a
/// lone byte back while it may start the sequence, so the first is one that text never has.
const DETACH_KEYS: &str = "ctrl-^,ctrl-],ctrl-_,q,ctrl-\\,7,ctrl-^,z,ctrl-],k,ctrl-_,3";

pub(crate) struct Exec {
    pub(crate) argv: Vec<String>,
    pub(crate) env: Env,
    pub(crate) dir: String,
    /// `None` is the container's own.
    pub(crate) user: Option<String>,
}

type Sender = mpsc::Sender<io::Result<Bytes>>;

pub(crate) async fn start(client: &Client, container: &str, exec: Exec) -> Result<Process> {
    Ok(attach(client, container, exec, false).await?.1)
}

pub(crate) async fn start_terminal(
    client: &Client,
    container: &str,
    exec: Exec,
    size: TerminalSize,
) -> Result<Terminal> {
    let (id, Process { stdin, stdout, exit, .. }) = attach(client, container, exec, true).await?;
    let client = client.clone();
    let resize = move |TerminalSize { rows, columns }| {
        let (client, id) = (client.clone(), id.clone());
        let options = ResizeExecOptions { h: rows.into(), w: columns.into() };
        // It is refused once the program has ended.
        async move { drop(client.call("resize", client.api.resize_exec(&id, options)).await) }
            .boxed()
    };
    resize(size).await;
    Ok(Terminal { input: stdin, output: stdout, resize: Box::new(resize), exit })
}

/// Returns the engine's id for the process, too.
async fn attach(
    client: &Client,
    container: &str,
    exec: Exec,
    tty: bool,
) -> Result<(String, Process)> {
    let config = ExecConfig {
        attach_stdin: Some(true),
        attach_stdout: Some(true),
        attach_stderr: Some(true),
        tty: Some(tty),
        cmd: Some(exec.argv),
        env: Some(exec.env.iter().map(|(name, value)| format!("{name}={value}")).collect()),
        working_dir: Some(exec.dir),
        user: exec.user,
        detach_keys: Some(DETACH_KEYS.to_owned()),
        ..Default::default()
    };
    let id = client.call("prepare a command", client.api.create_exec(container, config)).await?.id;
    let options = StartExecOptions { detach: false, tty, output_capacity: Some(64 * 1024) };
    let started = client.call("start a command", client.api.start_exec(&id, Some(options))).await?;
    let StartExecResults::Attached { output, input } = started else {
        unreachable!("it was not detached")
    };

    let ((to_stdout, stdout), (to_stderr, stderr)) = (pipe(), pipe());
    let splitting = tokio::spawn(split(output, to_stdout, to_stderr));
    let (client, exec_id) = (client.clone(), id.clone());
    let exit = async move {
        let _ = splitting.await;
        exit_status(&client, &id).await
    };
    Ok((exec_id, Process { stdin: Box::new(input), stdout, stderr, exit: Box::pin(exit) }))
}

fn pipe() -> (Sender, Box<dyn AsyncRead + Send + Unpin>) {
    let (sender, mut receiver) = mpsc::channel(8);
    (
        sender,
        Box::new(StreamReader::new(stream::poll_fn(move |context| receiver.poll_recv(context)))),
    )
}

/// The engine sends both outputs down one connection. An output that nobody reads is dropped.
async fn split(
    mut frames: impl Stream<Item = Result<LogOutput, bollard::errors::Error>> + Unpin,
    stdout: Sender,
    stderr: Sender,
) {
    while let Some(frame) = frames.next().await {
        let _ = match frame {
            Ok(LogOutput::StdErr { message }) => stderr.send(Ok(message)).await,
            Ok(frame) => stdout.send(Ok(frame.into_bytes())).await,
            Err(cause) => return drop(stdout.send(Err(io::Error::other(cause))).await),
        };
    }
}

/// The engine may learn of the exit a little after the streams close.
async fn exit_status(client: &Client, id: &str) -> Result<ExitStatus> {
    for attempt in 0..12 {
        let state =
            client.call("read a command's exit status", client.api.inspect_exec(id)).await?;
        if let (Some(false), Some(code)) = (state.running, state.exit_code) {
            return Ok(ExitStatus(code.try_into().unwrap_or(255)));
        }
        tokio::time::sleep(Duration::from_millis(2 << attempt)).await;
    }
    let Dialect { name, title, .. } = client.dialect;
    Err(Error::new(ErrorKind::Sandbox, format!("{title} did not say how a command ended"))
        .with_hint(format!("check that `{name} info` works, and look in the engine's log")))
}

//! One process in a pod, over a WebSocket whose messages each start with the number of a stream.
//!
//! kube's own `AttachedProcess` stops reading while it waits to write, so a process that does both
//! at once would hang.

use std::sync::Arc;
use std::time::Duration;

use cofferdam_core::hosted::Transport;
use cofferdam_core::{
    Error, ErrorKind, ExitStatus, Process, Result, Terminal, TerminalSize, async_trait,
};
use futures_util::{FutureExt, SinkExt, StreamExt};
use kube::Client;
use kube::api::AttachParams;
use kube::client::Connection;
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt, DuplexStream, duplex};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::time::{Instant, MissedTickBehavior, interval_at};
use tokio_tungstenite::tungstenite::Message;

use crate::cluster::{Cluster, Kind};
use crate::options::mistake;
use crate::pod::CONTAINER;

const STDIN: u8 = 0;
const STDOUT: u8 = 1;
const STDERR: u8 = 2;
const STATUS: u8 = 3;
const RESIZE: u8 = 4;
const CLOSE: u8 = 255;
/// Load balancers often close a connection that has been idle for a minute.
const PING_INTERVAL: Duration = Duration::from_secs(15);
const PIPE_BYTES: usize = 128 * 1024;

/// The way into one pod.
#[derive(Clone)]
pub(crate) struct Exec {
    pub(crate) cluster: Arc<Cluster>,
    pub(crate) pod: String,
}

impl Exec {
    async fn start(
        &self,
        argv: &[&str],
        tty: bool,
    ) -> Result<(Process, UnboundedSender<TerminalSize>)> {
        const PURPOSE: &str = "run a command in a pod";
        let streams =
            AttachParams::default().container(CONTAINER).stdin(true).stderr(!tty).tty(tty);
        let request =
            self.cluster.request(Kind::Pod).exec(&self.pod, argv.iter().copied(), &streams);
        let connect = |client: Client, request| async move { client.connect(request).await };
        let connection = match self.cluster.call(PURPOSE, request, connect).await? {
            Ok(connection) => connection,
            Err(status) if matches!(status.code, 401 | 403) => {
                return Err(self.cluster.refusal(PURPOSE, &status));
            }
            Err(status) => return Err(lost(&self.pod, &status.message)),
        };
        if !connection.supports_stream_close() {
            return Err(mistake(
                "the cluster's exec cannot signal the end of a command's input",
                "that takes Kubernetes 1.30, and any proxy must pass on v5.channel.k8s.io",
            ));
        }
        let [(stdin, input), (stdout, output), (stderr, errors)] =
            [(); 3].map(|()| duplex(PIPE_BYTES));
        let ((resize, sizes), pod) = (unbounded_channel(), self.pod.clone());
        let carrying = tokio::spawn(carry(connection, input, sizes, [output, errors]));
        let exit = async move {
            carrying.await.map_err(Error::from_join_error)?.map_err(|why| lost(&pod, &why))
        };
        let (stdin, stdout, stderr) = (Box::new(stdin), Box::new(stdout), Box::new(stderr));
        Ok((Process { stdin, stdout, stderr, exit: Box::pin(exit) }, resize))
    }
}

#[async_trait]
impl Transport for Exec {
    async fn exec(&self, argv: &[&str]) -> Result<Process> {
        Ok(self.start(argv, false).await?.0)
    }

    async fn exec_terminal(&self, argv: &[&str], size: TerminalSize) -> Result<Terminal> {
        let (Process { stdin, stdout, exit, .. }, sizes) = self.start(argv, true).await?;
        let resize = move |size| {
            // It fails once the program has ended.
            let _ = sizes.send(size);
            std::future::ready(()).boxed()
        };
        resize(size).await;
        Ok(Terminal { input: stdin, output: stdout, resize: Box::new(resize), exit })
    }
}

async fn carry(
    connection: Connection,
    mut input: DuplexStream,
    mut sizes: UnboundedReceiver<TerminalSize>,
    [mut stdout, mut stderr]: [DuplexStream; 2],
) -> Result<ExitStatus, String> {
    let (mut to_pod, mut from_pod) = connection.into_stream().split();
    let send = async move {
        let (mut is_open, mut pings) =
            (true, interval_at(Instant::now() + PING_INTERVAL, PING_INTERVAL));
        pings.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            let mut data = Vec::with_capacity(PIPE_BYTES / 4);
            data.push(STDIN);
            let message = tokio::select! {
                biased;
                Some(TerminalSize { rows, columns }) = sizes.recv() => {
                    let size = json!({"Width": columns, "Height": rows}).to_string();
                    Message::binary([&[RESIZE], size.as_bytes()].concat())
                }
                read = input.read_buf(&mut data), if is_open => {
                    is_open = matches!(read, Ok(1..));
                    Message::binary(if is_open { data } else { vec![CLOSE, STDIN] })
                }
                _ = pings.tick() => Message::Ping(Default::default()),
            };
            if to_pod.send(message).await.is_err() {
                break;
            }
        }
        drop(input);
        std::future::pending().await
    };
    let receive = async move {
        while let Some(message) = from_pod.next().await {
            let Message::Binary(data) = message.map_err(|cause| cause.to_string())? else {
                continue;
            };
            // An output that nobody reads is dropped.
            let _ = match data.split_first() {
                Some((&STDOUT, bytes)) => stdout.write_all(bytes).await,
                Some((&STDERR, bytes)) => stderr.write_all(bytes).await,
                Some((&STATUS, status @ [_, ..])) => return exit_status(status),
                _ => Ok(()),
            };
        }
        Err("the connection closed".to_owned())
    };
    tokio::select! { never = send => never, ended = receive => ended }
}

fn exit_status(status: &[u8]) -> Result<ExitStatus, String> {
    let status: Value = serde_json::from_slice(status).unwrap_or_default();
    let mut causes = status["details"]["causes"].as_array().into_iter().flatten();
    let code = causes.find(|cause| cause["reason"] == "ExitCode");
    match code.and_then(|cause| cause["message"].as_str()?.parse().ok()) {
        _ if status["status"] == "Success" => Ok(ExitStatus(0)),
        Some(code) if code != 0 => Ok(ExitStatus(code)),
        _ => Err(status["message"].as_str().unwrap_or("no exit status came").to_owned()),
    }
}

fn lost(pod: &str, why: &str) -> Error {
    Error::new(ErrorKind::Sandbox, format!("lost contact with the pod {pod}: {why}"))
        .with_hint("check that its node is up, and the way to the cluster")
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_failure_is_never_a_success(code in "-?[0-9x]{0,3}", cut in 0..120usize) {
            let causes = json!([{"reason": "ExitCode", "message": code}]);
            let status = json!({"status": "Failure", "details": {"causes": causes}}).to_string();
            let expected = code.parse().ok().filter(|&code| code != 0 && cut >= status.len());
            prop_assert_eq!(exit_status(&status.as_bytes()[..cut.min(status.len())]).ok(), expected.map(ExitStatus));
        }
    }
}

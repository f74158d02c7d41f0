//! Keeps a lease for as long as its machine is wanted.

use std::sync::Arc;
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::time::timeout;

use super::{Transport, start_script};
use crate::{ExitStatus, Process};

/// Together under a minute. The pulses also keep a proxy from closing the connection as idle.
const PULSE_INTERVAL: Duration = Duration::from_secs(15);
const PULSE_DEADLINE: Duration = Duration::from_secs(40);

/// Returns when contact is lost. A holder that was killed from inside, as by `pkill sh`, is replaced.
pub(super) async fn keep(mut holder: Process, transport: Arc<dyn Transport>, script: String) {
    let interval = if transport.notices_stalls() { Duration::MAX } else { PULSE_INTERVAL };
    loop {
        // It speaks only when it is spoken to, so anything that is read here is its end.
        while timeout(interval, holder.stdout.read_u8()).await.is_err() {
            if !answers(&mut holder).await {
                return;
            }
        }
        if !matches!(timeout(PULSE_DEADLINE, holder.exit).await, Ok(Ok(ExitStatus(129..255)))) {
            return;
        }
        let Ok(next) = start_script(&*transport, &script).await else { return };
        holder = next;
        if !answers(&mut holder).await {
            return;
        }
    }
}

async fn answers(holder: &mut Process) -> bool {
    let pulse = async {
        holder.stdin.write_all(b"\n").await?;
        holder.stdin.flush().await?;
        holder.stdout.read_u8().await
    };
    matches!(timeout(PULSE_DEADLINE, pulse).await, Ok(Ok(_)))
}

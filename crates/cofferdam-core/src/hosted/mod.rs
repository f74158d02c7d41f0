//! A whole [`Machine`](crate::Machine) for a provider that can only start a program in its sandbox.
//!
//! Implement [`Transport`]. [`Folder`] then makes the workspace, holds the lease, passes on
//! variables, and finds the work again later. Its provider declares [`Files::Isolated`](crate::Files).

mod folder;
mod lease;
mod machine;
mod severable;

use async_trait::async_trait;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

pub use self::folder::Folder;
pub use self::machine::HostedMachine;
use crate::runner::quote;
use crate::{Error, ErrorKind, Process, Result, Terminal, TerminalSize};

/// Runs the line that comes first on its stdin. `read` leaves the rest of stdin to that.
pub const BOOTSTRAP: &str = r#"IFS= read -r line && eval "$line""#;
const MAX_COMPLAINT_BYTES: u64 = 4096;

/// A way to start programs in a sandbox, such as a tool's `exec` subcommand.
#[async_trait]
pub trait Transport: Send + Sync + 'static {
    /// Starts a program with its streams connected and no terminal. Its stdin must close when the
    /// [`Process`] is dropped or this process dies. `argv` is short and holds nothing of the user's.
    async fn exec(&self, argv: &[&str]) -> Result<Process>;

    /// As [`exec`](Self::exec), on a terminal.
    async fn exec_terminal(&self, _argv: &[&str], _size: TerminalSize) -> Result<Terminal> {
        Err(crate::provider::no_terminal())
    }

    /// Whether a connection that stalls ends by itself. If not, the lease is asked now and then.
    fn notices_stalls(&self) -> bool {
        false
    }
}

/// Starts a script. It travels on stdin, so no argument list or audit log holds it.
pub async fn start_script(transport: &dyn Transport, script: &str) -> Result<Process> {
    let mut process = transport.exec(&["sh", "-c", BOOTSTRAP]).await?;
    // The subshell turns a signal into a status. If the line does not arrive, the exit says why.
    let line = one_line(&format!("(\n{script}\n); exit"));
    let _ = process.stdin.write_all(line.as_bytes()).await;
    let _ = process.stdin.flush().await;
    Ok(process)
}

/// A line of shell that runs `script`.
pub fn one_line(script: &str) -> String {
    format!("eval \"$(printf %b {})\"\n", quote(&script.replace('\\', r"\\").replace('\n', r"\n")))
}

/// Why a script ended without its answer.
async fn failure(purpose: &str, process: Process) -> Error {
    let Process { stdin, stderr, exit, .. } = process;
    drop(stdin);
    let mut complaint = Vec::new();
    let _ = stderr.take(MAX_COMPLAINT_BYTES).read_to_end(&mut complaint).await;
    let complaint = String::from_utf8_lossy(&complaint);
    exit.await.map_or_else(std::convert::identity, |status| {
        let message = format!("could not {purpose} ({status}): {}", complaint.trim());
        Error::new(ErrorKind::Sandbox, message.trim_end_matches([':', ' ']))
            .with_hint("a sandbox needs sh, git and tar, and room for its user's files")
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 64, ..Default::default() })]

        #[test]
        fn any_script_fits_on_one_line(text in r#"[\\nc0%'"$`é \n]{0,20}"#) {
            let line = one_line(&format!("printf %s {}", quote(&text)));
            prop_assert_eq!(line.lines().count(), 1);
            let output = std::process::Command::new("sh").args(["-c", &line]).output().unwrap();
            prop_assert_eq!(String::from_utf8(output.stdout).unwrap(), text);
        }
    }
}

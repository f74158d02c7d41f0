//! Commands on a terminal.

use tokio::time::{Instant, sleep, timeout};

use super::{GRACE, KILL_DEADLINE, Mark, POLL, Runner, exports, unkillable, words};
use crate::{Command, Error, ErrorKind, Result, RunId, Terminal, TerminalSize, User};

/// Linux refuses to start a program with a longer argument (`MAX_ARG_STRLEN`).
const MAX_ARGUMENT_BYTES: usize = 128 * 1024 - 1;

/// Writes `$2` to a private file whose name holds `$1`, and prints its path.
pub(crate) const STASH_SCRIPT: &str = r#"umask 077; set -C; file=${TMPDIR:-/tmp}/cofferdam-$1
printf 'rm -f "$0"\n%s\n' "$2" >"$file" && printf %s "$file""#;

impl Runner {
    /// Starts a command on a terminal. Give its mark to [`hang_up`](Self::hang_up) afterwards.
    pub async fn start_terminal(
        &self,
        command: Command,
        size: TerminalSize,
    ) -> Result<(Terminal, Mark)> {
        if command.argv.iter().any(|word| word.len() > MAX_ARGUMENT_BYTES) {
            return Err(Error::new(ErrorKind::Prompt, "on a terminal a prompt is at most 128 KiB")
                .with_hint("put the text in a file, and name that in the prompt"));
        }
        let mark = self.admit(&command)?;
        // Stdin is the keyboard, so the variables go through a file that deletes itself. Some
        // engines can set the size only once the program has started.
        let program = format!(
            "stty rows {} cols {} 2>/dev/null; {} && exec {}",
            size.rows,
            size.columns,
            exports(&command.env),
            words(&mark.apply(command.argv))
        );
        let (args, mut file) = ([RunId::generate().to_string(), program], Vec::new());
        let stashed = self.script(STASH_SCRIPT, &args, &mut file).await?;
        if !stashed.status.success() {
            let message = format!("could not prepare a terminal: {}", stashed.stderr);
            return Err(Error::new(ErrorKind::Sandbox, message)
                .with_hint("the sandbox needs a /tmp that its user can write to"));
        }
        let starter = Command::new(["sh", &String::from_utf8_lossy(&file)]).dir(command.dir);
        Ok((self.machine.spawn_terminal(starter, size).await?, mark))
    }

    /// Ends every process that was started on a terminal: by SIGHUP or, after a moment, SIGKILL.
    pub async fn hang_up(&self, mark: Mark) -> Result<()> {
        let stopping = async {
            let (began, mut signal) = (Instant::now(), "HUP");
            while !self.sweep(mark, User::Agent, signal, &mut None).await? {
                let is_late = began.elapsed() > GRACE || self.hurry.0.is_cancelled();
                signal = if is_late { "KILL" } else { "0" };
                sleep(POLL).await;
            }
            Ok(())
        };
        timeout(GRACE + KILL_DEADLINE, self.hurry.bound(stopping)).await.unwrap_or_else(unkillable)
    }
}

//! Running other programs.

use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

/// A command from a program and its arguments, which may be strings or paths.
macro_rules! command {
    ($program:expr $(, $arg:expr)* $(,)?) => {{
        #[allow(unused_mut)]
        let mut command = std::process::Command::new($program);
        $(command.arg($arg);)*
        command
    }};
}
pub(crate) use command;

pub(crate) trait Run {
    /// Runs it with its output shown, and fails if it does.
    fn run(&mut self) -> Result<()>;
    /// Its stdout. Its stderr is shown only if it fails.
    fn read(&mut self) -> Result<String>;
    /// Whether it runs and succeeds, with nothing shown.
    fn succeeds(&mut self) -> bool;
}

impl Run for Command {
    fn run(&mut self) -> Result<()> {
        let status =
            self.status().with_context(|| format!("could not start {}", describe(self)))?;
        ensure!(status.success(), "{} failed ({status})", describe(self));
        Ok(())
    }

    fn read(&mut self) -> Result<String> {
        let output =
            self.output().with_context(|| format!("could not start {}", describe(self)))?;
        let complaint = String::from_utf8_lossy(&output.stderr);
        ensure!(
            output.status.success(),
            "{} failed ({}):\n{complaint}",
            describe(self),
            output.status
        );
        Ok(String::from_utf8_lossy(&output.stdout).trim().to_owned())
    }

    fn succeeds(&mut self) -> bool {
        self.stdout(Stdio::null())
            .stderr(Stdio::null())
            .status()
            .is_ok_and(|status| status.success())
    }
}

fn describe(command: &Command) -> String {
    let words = [command.get_program()].into_iter().chain(command.get_args());
    format!("`{:.200}`", words.map(|word| word.to_string_lossy()).collect::<Vec<_>>().join(" "))
}

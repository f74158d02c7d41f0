use cofferdam_core::hosted::Transport;
use cofferdam_core::pty::Pty;
use cofferdam_core::{Env, Process, Result, Terminal, TerminalSize, async_trait, host, local};
use tokio::process::Command;

/// The user's `exec` and `terminal` commands, for one machine.
pub(crate) struct Commands {
    pub(crate) exec: String,
    pub(crate) terminal: String,
    pub(crate) env: Env,
}

impl Commands {
    fn local(&self, script: &str, argv: &[&str]) -> Command {
        let script = match script.contains("$@") {
            true => script.to_owned(),
            false => format!(r#"{} "$@""#, script.trim_end()),
        };
        let mut sh = Command::new("/bin/sh");
        sh.args(["-c", &script, "sh"]).args(argv).envs(self.env.iter());
        sh
    }
}

#[async_trait]
impl Transport for Commands {
    async fn exec(&self, argv: &[&str]) -> Result<Process> {
        let mut command = self.local(&self.exec, argv);
        // Ctrl-C must leave it alive, for the work to be saved.
        local::detach(&mut command);
        host::spawn(&mut command)
    }

    async fn exec_terminal(&self, argv: &[&str], size: TerminalSize) -> Result<Terminal> {
        Pty::open()?.spawn(self.local(&self.terminal, argv), size)
    }
}

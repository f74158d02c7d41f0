//! A provider's own scripts on the host, such as one that makes a machine, with their output as progress.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::LazyLock;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process_group, setsid};
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::process::{Child, Command};

use crate::runner::LineSplitter;
use crate::secrets::Redactor;
use crate::{Env, Error, ErrorKind, ExitStatus, IoContext, Process, Project, Result};

const SCRIPT_DEADLINE: Duration = Duration::from_secs(30 * 60);
const FOLLOW_PAUSE: Duration = Duration::from_millis(100);
const QUOTED_LINES: usize = 15;
const MAX_LINE_BYTES: usize = 500;

/// A provider's scripts inherit this process's environment.
static HOST_SECRETS: LazyLock<Redactor> = LazyLock::new(Redactor::from_host_environment);

/// Gives a command a session of its own. Ctrl-C does not reach it, since a tool that is stopped half
/// way may lose track of its machine. With no terminal, a prompt fails instead of waiting unseen.
#[allow(unsafe_code, reason = "the standard library has no stable way to start a session")]
pub fn detach(command: &mut Command) {
    // SAFETY: `setsid` is one system call, which allocates nothing and takes no lock.
    unsafe { command.pre_exec(|| setsid().map(drop).map_err(io::Error::from)) };
}

/// The files that a user's commands may name, for [`Provider::inputs`](crate::Provider::inputs): one
/// that runs after landing must not be the agent's. A relative one counts from here and from the checkout.
pub fn files_named_in<'a>(commands: impl IntoIterator<Item = &'a String>) -> Vec<PathBuf> {
    let words = commands.into_iter().flat_map(|command| split_command_words(command));
    let paths = words.filter(|word| word.contains(['/', '.']) || Path::new(word).is_file());
    paths.flat_map(|word| std::path::absolute(&word).into_iter().chain([word.into()])).collect()
}

/// Splits `command` into the words that may be paths. It does not parse shell syntax: it splits at
/// every operator and quote, and then appends each quoted string that contains a space.
pub fn split_command_words(command: &str) -> Vec<String> {
    let is_boundary = |c: char| c.is_whitespace() || "\"'`;&|()<>=,\\".contains(c);
    let quoted = ['"', '\''].into_iter().flat_map(|quote| command.split(quote).skip(1).step_by(2));
    let words = command.split(is_boundary).chain(quoted.filter(|text| text.contains(' ')));
    words.filter(|word| !word.is_empty()).map(str::to_owned).collect()
}

/// Dropped before it has ended, a script takes all that it started with it.
struct Script(Child);

impl Script {
    fn start(script: &str, env: &Env, stdout: Stdio, stderr: Stdio) -> Result<Self> {
        let mut sh = Command::new("/bin/sh");
        sh.args(["-c", script]).envs(env.iter()).stdin(Stdio::null()).stdout(stdout).stderr(stderr);
        detach(&mut sh);
        sh.spawn().doing("start", Path::new("/bin/sh")).map(Self)
    }

    async fn wait(&mut self) -> Result<ExitStatus> {
        Ok(self.0.wait().await.doing("wait for", Path::new("/bin/sh"))?.into())
    }
}

impl Drop for Script {
    fn drop(&mut self) {
        if let Some(group) = self.0.id().and_then(|id| Pid::from_raw(id.cast_signed())) {
            let _ = kill_process_group(group, Signal::KILL);
        }
    }
}

/// Runs "the `what` command" to its end, or for 30 minutes.
pub async fn run(what: &str, script: &str, env: &Env, project: &Project) -> Result<()> {
    let mut script = Script::start(script, env, Stdio::piped(), Stdio::piped())?;
    let process = Process {
        stdin: Box::new(tokio::io::sink()),
        stdout: Box::new(script.0.stdout.take().expect("stdout is piped")),
        stderr: Box::new(script.0.stderr.take().expect("stderr is piped")),
        exit: Box::pin(async move { script.wait().await }),
    };
    see_through(what, process, project).await
}

/// For a script that must outlive a Cofferdam that is killed. Writing to a pipe would then end it,
/// so its stderr goes to the file `log`.
pub async fn run_logged(what: &str, script: &str, log: &Path, project: &Project) -> Result<()> {
    let written = File::create(log).doing("create", log)?;
    let mut followed = tokio::fs::File::open(log).await.doing("read", log)?;
    let mut script = Script::start(script, &Env::default(), Stdio::null(), written.into())?;
    let (stderr, mut relay) = tokio::io::duplex(8192);
    let exit = async move {
        loop {
            let ended = tokio::time::timeout(FOLLOW_PAUSE, script.wait()).await;
            let _ = tokio::io::copy(&mut followed, &mut relay).await;
            if let Ok(status) = ended {
                return status;
            }
        }
    };
    let process = Process {
        stdin: Box::new(tokio::io::sink()),
        stdout: Box::new(tokio::io::empty()),
        stderr: Box::new(stderr),
        exit: Box::pin(exit),
    };
    see_through(what, process, project).await
}

async fn see_through(what: &str, process: Process, project: &Project) -> Result<()> {
    let ended = tokio::time::timeout(SCRIPT_DEADLINE, show(process, project)).await;
    ended.unwrap_or_else(|_| Err("did not end in 30 minutes".to_owned())).map_err(|account| {
        Error::new(ErrorKind::Sandbox, format!("the {what} command {account}"))
            .with_hint("mend what it reports, then try again")
    })
}

/// Reports each line that a process prints. If it fails, says how, with its last lines.
pub async fn show(process: Process, project: &Project) -> Result<(), String> {
    let Process { stdin, stdout, stderr, mut exit } = process;
    drop(stdin);
    let (mut said, mut complained) = (Vec::new(), Vec::new());
    let mut reading = Box::pin(async {
        tokio::join!(report(stdout, project, &mut said), report(stderr, project, &mut complained))
    });
    let status = tokio::select! {
        _ = &mut reading => exit.await,
        // A daemon that it started may hold the streams open.
        status = &mut exit => {
            let _ = tokio::time::timeout(Duration::from_millis(500), &mut reading).await;
            status
        }
    };
    drop(reading);
    match status {
        Ok(status) if status.success() => Ok(()),
        Ok(status) => {
            Err(format!("ended with {status}\n{}", [said, complained].concat().join("\n")))
        }
        Err(error) => Err(format!("broke off: {error}")),
    }
    .map_err(|account| account.trim_end().to_owned())
}

async fn report(mut stream: impl AsyncRead + Unpin, project: &Project, last: &mut Vec<String>) {
    let (mut lines, mut bytes) = (LineSplitter::default(), vec![0; 8192]);
    let mut note = |line: &[u8]| {
        let line = HOST_SECRETS.excerpt(&String::from_utf8_lossy(line), MAX_LINE_BYTES);
        project.report(&line);
        last.drain(..last.len().saturating_sub(QUOTED_LINES - 1));
        last.push(line);
    };
    while let Ok(count @ 1..) = stream.read(&mut bytes).await {
        lines.push(&bytes[..count], &mut note);
    }
    lines.finish(note);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_script_has_no_terminal_and_takes_its_children_with_it_when_cut_short() {
        let (sender, mut lines) = tokio::sync::mpsc::unbounded_channel();
        let project = Project::new("/").watched_by(move |line| drop(sender.send(line.to_owned())));
        let (script, env) = ("sleep 30 & echo $$ $!; wait", Env::default());
        let mut running = Box::pin(run("test", script, &env, &project));
        let line = tokio::select! {
            ended = &mut running => panic!("{ended:?}"),
            line = lines.recv() => line.unwrap(),
        };
        let (shell, child) = line.split_once(' ').unwrap();
        let shell = Pid::from_raw(shell.parse().unwrap());
        assert_eq!(rustix::process::getsid(shell).ok(), shell);
        drop(running);
        let gone = format!("while ps -o stat= -p {child} | grep -qv Z; do sleep 0.1; done");
        let gone = run("test", &gone, &env, &project);
        tokio::time::timeout(Duration::from_secs(10), gone).await.unwrap().unwrap();
    }
}

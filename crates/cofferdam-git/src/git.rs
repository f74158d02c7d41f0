//! The one way in which git is started on the host.

use std::ffi::OsStr;
use std::fmt::Display;
use std::fs::File;
use std::path::Path;
use std::process::{Output, Stdio};
use std::time::Instant;

use cofferdam_core::{Env, Error, ErrorKind, Result};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::process::ChildStdout;

use crate::Repository;

/// What `git rev-parse --local-env-vars` lists. Inherited from a git hook, these would point a
/// child process at the wrong repository.
const LOCAL_VARIABLES: [&str; 16] = [
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
    "GIT_COMMON_DIR",
    "GIT_CONFIG",
    "GIT_CONFIG_COUNT",
    "GIT_CONFIG_PARAMETERS",
    "GIT_DIR",
    "GIT_GRAFT_FILE",
    "GIT_IMPLICIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_INTERNAL_SUPER_PREFIX",
    "GIT_NO_REPLACE_OBJECTS",
    "GIT_OBJECT_DIRECTORY",
    "GIT_PREFIX",
    "GIT_REPLACE_REF_BASE",
    "GIT_SHALLOW_FILE",
    "GIT_WORK_TREE",
];

const QUIET_SETTINGS: [&str; 10] = [
    "core.hooksPath=/dev/null",
    // `core.hooksPath` does not affect the hooks in the configuration.
    "hook.reference-transaction.enabled=false",
    "hook.post-index-change.enabled=false",
    "hook.post-checkout.enabled=false",
    "hook.post-merge.enabled=false",
    "hook.pre-auto-gc.enabled=false",
    "core.fsmonitor=false",
    "gc.auto=0",
    "maintenance.auto=false",
    "submodule.recurse=false",
];

/// This process's variables, for a command of the user's that may run git.
pub fn users_environment() -> Env {
    let readable = std::env::vars_os()
        .filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
    readable.filter(|(name, _)| !LOCAL_VARIABLES.contains(&name.as_str())).collect()
}

pub(crate) struct Git {
    command: tokio::process::Command,
    verb: &'static str,
    args: Vec<std::ffi::OsString>,
    lock: Option<File>,
    /// The script that runs in place of `verb` and `args`.
    script: Option<&'static str>,
}

/// `git verb`, in `dir`, with no prompts, hooks or background work.
pub(crate) fn git(dir: &Path, verb: &'static str) -> Git {
    let mut command = tokio::process::Command::new("git");
    command.arg("-C").arg(dir).args(QUIET_SETTINGS.iter().flat_map(|setting| ["-c", setting]));
    for name in LOCAL_VARIABLES {
        command.env_remove(name);
    }
    command.env("LC_ALL", "C").env("GIT_TERMINAL_PROMPT", "0").env("GIT_NO_REPLACE_OBJECTS", "1");
    Git { command, verb, args: Vec::new(), lock: None, script: None }
}

impl Git {
    pub(crate) fn arg(self, arg: impl AsRef<OsStr>) -> Self {
        self.args([arg])
    }

    pub(crate) fn args(mut self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.args.extend(args.into_iter().map(|arg| arg.as_ref().to_owned()));
        self
    }

    pub(crate) fn setting(mut self, setting: impl AsRef<OsStr>) -> Self {
        self.command.arg("-c").arg(setting);
        self
    }

    pub(crate) fn env(mut self, name: &str, value: &str) -> Self {
        self.command.env(name, value);
        self
    }

    /// Ignores the user's configuration, as git in a sandbox does.
    pub(crate) fn without_user_settings(self) -> Self {
        self.env("GIT_CONFIG_GLOBAL", "/dev/null")
            .env("GIT_CONFIG_NOSYSTEM", "1")
            .setting("core.attributesFile=/dev/null")
    }

    /// Disables the configured hooks called `names`, each of which may contain a `=`.
    pub(crate) fn without_hooks(mut self, names: &[String]) -> Self {
        for name in names {
            self.command.arg(format!("--config-env=hook.{name}.enabled=COFFERDAM_FALSE"));
            self.command.env("COFFERDAM_FALSE", "false");
        }
        self
    }

    /// Runs the shell `script` instead, with git and its options as `"$@"`.
    pub(crate) fn in_script(self, script: &'static str) -> Self {
        Self { script: Some(script), ..self }
    }

    /// Has objects and refs reach the disk, since the sandbox with the other copy is about to go.
    pub(crate) fn durable(self) -> Self {
        self.setting("core.fsync=committed").setting("core.fsyncMethod=batch")
    }

    /// Has git use a plain index in `folder`, and leave the user's alone.
    pub(crate) fn with_scratch_index(self, folder: &Path) -> Self {
        self.env("GIT_INDEX_FILE", &folder.join("index").to_string_lossy())
            .setting("core.splitIndex=false")
            .setting("core.sparseCheckout=false")
    }

    /// Has git put new objects in `folder`, while it still reads those of `repository`.
    pub(crate) fn writing_objects_to(self, folder: &Path, repository: &Repository) -> Self {
        let existing = quoted(&repository.objects().to_string_lossy());
        self.env("GIT_OBJECT_DIRECTORY", &folder.to_string_lossy())
            .env("GIT_ALTERNATE_OBJECT_DIRECTORIES", &existing)
    }

    /// Has git hold a lock, as its stdin, so that the lock lasts as long as git if we are killed.
    pub(crate) fn holding(self, lock: Option<File>) -> Self {
        Self { lock, ..self }
    }

    /// Runs git to its end, whatever its status.
    pub(crate) async fn attempt(self, input: impl AsyncRead + Unpin) -> Result<Output> {
        let read_all = |mut stdout: ChildStdout| async move {
            let mut bytes = Vec::new();
            stdout.read_to_end(&mut bytes).await.map(|_| bytes)
        };
        // Boxed, since this future is nested in nearly every other, on the stack of a debug build.
        let (output, stdout) = Box::pin(self.run_with_reader(input, read_all)).await?;
        Ok(Output { stdout: stdout.map_err(build_spawn_error)?, ..output })
    }

    /// Has `read_stdout` consume git's stdout as it is written. Any status but zero is an error.
    pub(crate) async fn stream_stdout<F: Future<Output = Result<()>>>(
        self,
        input: impl AsyncRead + Unpin,
        read_stdout: impl FnOnce(ChildStdout) -> F,
    ) -> Result<()> {
        let verb = self.verb;
        let (output, read_result) = Box::pin(self.run_with_reader(input, read_stdout)).await?;
        // A reader that fails first ends git with SIGPIPE.
        match output.status.code() {
            Some(1..) => Err(failure(verb, &output)),
            _ => read_result,
        }
    }

    /// Returns git's status and stderr, and the result of `read_stdout`.
    async fn run_with_reader<F: Future>(
        mut self,
        mut input: impl AsyncRead + Unpin,
        read_stdout: impl FnOnce(ChildStdout) -> F,
    ) -> Result<(Output, F::Output)> {
        let began = Instant::now();
        match self.script {
            Some(script) => self.command = wrap_in_script(self.command.as_std(), script),
            None => _ = self.command.arg(self.verb).args(&self.args),
        }
        self.command
            // Ctrl-C must not stop git half way through the user's checkout.
            .process_group(0)
            .stdin(self.lock.map_or_else(Stdio::piped, Stdio::from))
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        let mut child = self.command.spawn().map_err(build_spawn_error)?;
        let stdout = child.stdout.take().expect("stdout is piped");
        let stdin = child.stdin.take();
        let feed = async move {
            let Some(mut stdin) = stdin else { return };
            // If git stops reading, its own message says why.
            let _ = tokio::io::copy(&mut input, &mut stdin).await;
            let _ = stdin.shutdown().await;
        };
        let ((), read_result, output) =
            tokio::join!(feed, read_stdout(stdout), child.wait_with_output());
        tracing::debug!(verb = self.verb, args = ?self.args, took = ?began.elapsed(), "git");
        Ok((output.map_err(build_spawn_error)?, read_result))
    }

    /// Git's stdout, given `input`. Any status but zero is an error.
    pub(crate) async fn feed(self, input: impl AsyncRead + Unpin) -> Result<Vec<u8>> {
        let verb = self.verb;
        let output = self.attempt(input).await?;
        if output.status.success() { Ok(output.stdout) } else { Err(failure(verb, &output)) }
    }

    pub(crate) async fn bytes(self) -> Result<Vec<u8>> {
        self.feed(tokio::io::empty()).await
    }

    pub(crate) async fn text(self) -> Result<String> {
        Ok(text_of(&self.bytes().await?))
    }

    /// For commands whose status 1 is the answer "no".
    pub(crate) async fn answer(self) -> Result<Option<String>> {
        let verb = self.verb;
        let output = self.attempt(tokio::io::empty()).await?;
        match output.status.code() {
            Some(0) => Ok(Some(text_of(&output.stdout))),
            Some(1) => Ok(None),
            _ => Err(failure(verb, &output)),
        }
    }
}

fn build_spawn_error(cause: std::io::Error) -> Error {
    Error::new(ErrorKind::Git, format!("could not run git: {cause}"))
        .with_hint("install git 2.38 or later, and put it on your PATH")
}

fn wrap_in_script(git: &std::process::Command, script: &str) -> tokio::process::Command {
    let mut shell = tokio::process::Command::new("/bin/sh");
    shell.args(["-c", script, "sh"]).arg(git.get_program()).args(git.get_args());
    for (name, value) in git.get_envs() {
        match value {
            Some(value) => shell.env(name, value),
            None => shell.env_remove(name),
        };
    }
    shell
}

/// Text in git's own double quotes.
pub(crate) fn quoted(value: &str) -> String {
    format!("\"{}\"", value.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n"))
}

/// One to a line, for git's stdin.
pub(crate) fn lines(items: impl IntoIterator<Item = impl Display>) -> String {
    items.into_iter().map(|item| format!("{item}\n")).collect()
}

pub(crate) fn text_of(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).trim_end_matches('\n').to_owned()
}

pub(crate) fn failure(verb: &str, output: &Output) -> Error {
    Error::new(ErrorKind::Git, format!("git {verb} failed: {}", text_of(&output.stderr)))
        .with_hint("mend what git reports, then try again")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn every_variable_that_git_calls_local_is_dropped() {
        let listed =
            git(Path::new("/"), "rev-parse").without_user_settings().arg("--local-env-vars");
        let listed = listed.text().await.unwrap();
        assert!(listed.lines().count() > 10);
        for name in listed.lines() {
            assert!(LOCAL_VARIABLES.contains(&name), "{name}");
        }
    }
}

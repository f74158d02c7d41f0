//! The user's hooks, on the host and in the sandbox.

use std::path::Path;

use cofferdam_core::host::{Holders, HostMachine};
use cofferdam_core::runner::Runner;
use cofferdam_core::{Command, Env, Error, ErrorKind, Phase, Result, RunId, User};
use cofferdam_git::users_environment;

use super::Errand;
use super::cancel::Cancel;
use super::commands::Background;
use super::events::Events;
use super::session::{Session, live};
use crate::Hook;

/// The processes of the host's hooks, which end with the sandbox.
pub(super) struct HostProcesses {
    holders: Holders,
    /// Not the run's, since a sandbox on the host has that for its own processes.
    id: RunId,
    runner: Runner,
}

impl HostProcesses {
    fn start(worktree: &Path) -> Result<Self> {
        let (holders, id) = (Holders::default(), RunId::generate());
        let machine = HostMachine::start(&holders, &id, worktree, host_environment(worktree))?;
        Ok(Self { runner: Runner::new(&id, Box::new(machine)), holders, id })
    }
}

impl Session {
    pub(super) async fn end_host_processes(&self) -> Result<()> {
        match &self.host_processes {
            Some(HostProcesses { holders, id, .. }) => holders.end(id).await,
            None => Ok(()),
        }
    }

    /// Connects the gateway and runs the sandbox's hooks, unless this machine has had that.
    pub(super) async fn ensure_ready(&mut self, cancel: &Cancel) -> Result<()> {
        self.ensure_ready_after(0, cancel).await
    }

    /// As [`ensure_ready`](Self::ensure_ready), where the first `done` hooks are seen to.
    pub(super) async fn ensure_ready_after(&mut self, done: usize, cancel: &Cancel) -> Result<()> {
        // A machine that was opened again only to be read, as it is being evicted, takes no more work.
        if !self.hooks_done
            && self.record.workspace.is_some()
            && let Some(mishap) = live(&self.runner)?.machine().mishap().await
        {
            return Err(mishap);
        }
        self.ensure_gateway(&Env::default(), cancel).await?;
        let plan = self.plan.clone();
        let hooks = &plan.options.sandbox_hooks;
        if !self.hooks_done && !hooks.is_empty() {
            self.run_sandbox_hooks(&hooks[done..], cancel).await?;
            self.vault.disown_new_changes(live(&self.runner)?).await?;
        }
        self.hooks_done = true;
        self.open_door();
        Ok(())
    }

    pub(super) async fn run_sandbox_hooks(
        &mut self,
        hooks: &[Hook],
        cancel: &Cancel,
    ) -> Result<()> {
        if hooks.is_empty() {
            return Ok(());
        }
        let (runner, env) = (live(&self.runner)?, self.sandbox_env(&Env::default()));
        let ran = run_hooks("sandbox", hooks, runner, &env, &mut self.events, cancel).await;
        self.note_memory_kills().await;
        ran
    }

    pub(super) async fn run_host_hooks(
        &mut self,
        hooks: &[Hook],
        worktree: &Path,
        cancel: &Cancel,
    ) -> Result<()> {
        if hooks.is_empty() {
            return Ok(());
        }
        let processes = match &mut self.host_processes {
            Some(processes) => processes,
            none => none.insert(HostProcesses::start(worktree)?),
        };
        let env = self.plan.dotenv.clone().overlaid(&self.plan.scope.env);
        run_hooks("host", hooks, &processes.runner, &env, &mut self.events, cancel).await
    }
}

fn host_environment(worktree: &Path) -> Env {
    let mut env = users_environment();
    // When root runs Cofferdam, the workspace belongs to the sandbox's user.
    env.set("GIT_CONFIG_COUNT", "1");
    env.set("GIT_CONFIG_KEY_0", "safe.directory");
    env.set("GIT_CONFIG_VALUE_0", worktree.to_string_lossy());
    env
}

async fn run_hooks(
    place: &str,
    hooks: &[Hook],
    runner: &Runner,
    env: &Env,
    events: &mut Events,
    cancel: &Cancel,
) -> Result<()> {
    events.phase(Phase::Hooks);
    for hook in hooks {
        let errand =
            Errand::new(Command::shell(&hook.command).envs(env).user(hook.user), hook.timeout);
        let ran = errand.run_shown(&hook.command, runner, events, cancel, Background::Keep).await;
        // Also after a failure: the user could not delete what root leaves behind.
        let reclaimed =
            if hook.user == User::Root { runner.machine().reclaim_files().await } else { Ok(()) };
        ran?.map_err(|account| {
            Error::new(ErrorKind::Hook, format!("the {place} hook `{}` {account}", hook.command))
                .with_hint("mend the hook, or raise its `timeout` if it ran out of time")
        })?;
        reclaimed?;
    }
    Ok(())
}

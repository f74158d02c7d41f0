//! Starting a session's machine, and starting it again.

use std::sync::atomic::Ordering;
use std::time::Instant;

use cofferdam_core::{Env, Error, ErrorKind, Files, Phase, Project, Result, SandboxSpec};
use futures_util::FutureExt;

use super::archive::Packing;
use super::cancel::Cancel;
use super::door::Door;
use super::events::Events;
use super::outage::MAX_OUTAGE_RETRIES;
use super::session::{Session, Work, live};
use super::{archive, folder};

/// When a new machine's gateway is connected. Saving work must not depend on it.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Network {
    AtOnce,
    WhenNeeded,
}

/// Does `work`, with what it reports through the project as events.
pub(super) async fn showing_progress<T>(
    events: &mut Events,
    project: Project,
    work: impl AsyncFnOnce(Project) -> T,
) -> T {
    let (sender, mut progress) = tokio::sync::mpsc::unbounded_channel();
    let mut work =
        std::pin::pin!(work(project.watched_by(move |line| drop(sender.send(line.to_owned())))));
    let mut show = |line: String| events.say(&line);
    let done = loop {
        tokio::select! {
            Some(line) = progress.recv() => show(line),
            done = &mut work => break done,
        }
    };
    std::iter::from_fn(|| progress.try_recv().ok()).for_each(show);
    done
}

impl Session {
    pub(super) fn spec(&self) -> &SandboxSpec {
        self.spec.as_ref().expect("the workspace is prepared first")
    }

    pub(super) async fn start_machine(&mut self, network: Network, cancel: &Cancel) -> Result<()> {
        self.events.phase(Phase::Starting);
        for _ in 0..MAX_OUTAGE_RETRIES {
            let started_at = Instant::now();
            let start_result = Box::pin(self.try_to_start(network, cancel)).await;
            if start_result.is_ok() || cancel.check().is_err() {
                return start_result;
            }
            // A snapshot may be damaged, or have been pruned just now.
            if !self.wait_out_outage(started_at, cancel).await? && self.spec().snapshot.is_none() {
                return start_result;
            }
            self.destroy_machine().await?;
        }
        Box::pin(self.try_to_start(network, cancel)).await
    }

    async fn try_to_start(&mut self, network: Network, cancel: &Cancel) -> Result<()> {
        let (plan, mut spec) = (self.plan.clone(), self.spec().clone());
        let (runner, rent, gateway, vault) =
            (&mut self.runner, &mut self.rent, &mut self.gateway, &self.vault);
        let project = spec.project.clone();
        let start = async |project| {
            spec.project = project;
            let machine = cancel.guard(plan.provider.create(&spec)).await?;
            let runner = &*runner.insert(plan.runner(machine).into());
            rent.begin(runner.machine().rental(), &plan.expiry);
            // An isolated sandbox has no repository to try yet.
            let probe =
                async { if plan.is_isolated() { Ok(()) } else { vault.probe(runner).await } };
            let connect = async {
                match network == Network::AtOnce && plan.egress.filters() {
                    true => gateway.connect(runner, &*plan.provider, &spec.project).await,
                    false => Ok(()),
                }
            };
            let both = async { tokio::join!(probe, connect) };
            cancel.guard(both.map(|(probed, connected)| probed.and(connected))).await
        };
        showing_progress(&mut self.events, project, start).await
    }

    /// Swaps the machine for a new one, with a new home, around the same workspace.
    pub(super) async fn replace_machine(&mut self, cancel: &Cancel) -> Result<()> {
        self.close_door().await;
        let carried = match self.plan.capabilities.files {
            Files::Isolated => Some(
                cancel.guard(archive::take_workspace(live(&self.runner)?, &self.folder)).await?,
            ),
            Files::Mounted | Files::Host => None,
        };
        self.gateway.disconnect();
        self.reclaim_files().await;
        self.destroy_machine().await?;
        self.start_machine(Network::WhenNeeded, cancel).await?;
        match carried {
            Some(workspace) => {
                cancel
                    .guard(archive::unpack(live(&self.runner)?, workspace, ".", Packing::Plain))
                    .await
            }
            None => Ok(()),
        }
    }

    /// The next machine starts from the image itself, since the hooks will run on it.
    async fn destroy_machine(&mut self) -> Result<()> {
        self.gateway.disconnect();
        self.plan.destroy_sandbox().await?;
        (self.runner, self.hooks_done) = (None, false);
        self.conversations.clear();
        self.rent.end();
        self.spec.iter_mut().for_each(|spec| spec.snapshot = None);
        folder::remove(self.spec().scratch()).await
    }

    /// Gets at the workspace again after the machine was lost. False if that has gone with it.
    pub(super) async fn revive_machine(&mut self) -> Result<bool> {
        if !self.plan.is_isolated() {
            return self.replace_machine(&Cancel::default()).await.map(|()| true);
        }
        self.gateway.disconnect();
        (self.runner, self.door, self.hooks_done) = (None, None, false);
        let machine =
            self.plan.retry_after_outage(|| self.plan.provider.attach(self.spec())).await?;
        self.runner = machine.map(|machine| self.plan.runner(machine).into());
        Ok(self.runner.is_some())
    }

    /// Lets `cofferdam shell` in, once the set-up has ended. A run does not depend on that.
    pub(super) fn open_door(&mut self) {
        if let (None, Some(runner), Some(_)) = (&self.door, &self.runner, &self.record.workspace) {
            let env = self.sandbox_env(&Env::default());
            self.door = Door::open(&self.folder, runner.clone(), env, self.visited.clone()).ok();
        }
    }

    /// Sends any guest away. True if there has ever been one.
    pub(super) async fn close_door(&mut self) -> bool {
        if let Some(door) = self.door.take() {
            door.close().await;
        }
        self.visited.load(Ordering::Relaxed)
    }

    /// If this fails, so does the deletion that follows, which names the files.
    pub(super) async fn reclaim_files(&self) {
        if let (Some(runner), Files::Mounted) = (&self.runner, self.plan.capabilities.files) {
            let _ = runner.machine().reclaim_files().await;
        }
    }

    /// Replaces a failure with its cause, if that is something that was done to the machine.
    pub(super) async fn name_mishap(&self, failure: &mut Error) {
        use ErrorKind::{Agent, Git, Hook, Network, Prompt, Sandbox};
        // An error that says where stranded work is must stand.
        if self.work != Work::Stranded
            && let (Some(runner), Agent | Git | Hook | Network | Prompt | Sandbox) =
                (&self.runner, failure.kind)
            && let Some(Some(cause)) =
                self.plan.hurry.0.run_until_cancelled(runner.machine().mishap()).await
        {
            *failure = cause;
        }
    }

    /// Warns of processes that were killed for memory since the last call, and returns the warning.
    pub(super) async fn note_memory_kills(&mut self) -> Option<String> {
        let warning = self.runner.as_ref()?.memory_kills().await?;
        self.events.warn(&warning);
        Some(warning)
    }
}

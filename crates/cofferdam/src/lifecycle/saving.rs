//! Brings the workspace's work to the host: from the sandbox or, failing that, from its rescue.

use std::path::Path;

use cofferdam_core::runner::Runner;
use cofferdam_core::{Error, ErrorKind, Event, Files, Phase, Report, Result};
use cofferdam_git::{Agent, Secrets, Vault};
use tokio_util::sync::CancellationToken;

use super::redact::Redactor;
use super::session::{Session, Work, live};
use super::{Job, Plan};

impl Session {
    /// If the machine is gone, a new one reads the same workspace.
    pub(super) async fn save(&mut self) -> Result<()> {
        self.events.phase(Phase::Saving);
        let fetched = self.plan.hurry.clone().bound(Box::pin(self.fetch_or_revive())).await;
        let saved = self.or_rescued(fetched).await;
        self.announce_commits();
        self.work = if saved.is_ok() { Work::Saved } else { Work::Stranded };
        if saved.map_err(|error| self.stranded(error))? {
            return Ok(());
        }
        let message =
            "the sandbox is gone, and with it whatever was done since the last checkpoint";
        Err(Error::new(ErrorKind::Sandbox, message)
            .with_hint("the result says where the earlier work is"))
    }

    /// False if the workspace has gone with the machine.
    async fn fetch_or_revive(&mut self) -> Result<bool> {
        match self.fetch(Agent::Stopped).await {
            Err(Error { kind: ErrorKind::Sandbox, .. }) => {}
            fetched => return fetched.map(|()| true),
        }
        self.events
            .warn("the sandbox does not answer, so it is being opened again to read the work");
        Ok(self.revive_machine().await? && self.fetch(Agent::Stopped).await.map(|()| true)?)
    }

    pub(super) async fn fetch(&mut self, agent: Agent) -> Result<()> {
        let secrets = self.get_known_secrets();
        self.vault.save(live(&self.runner)?, agent, &secrets).await
    }

    fn get_known_secrets(&self) -> Secrets {
        Secrets { redactor: self.events.redactor.clone(), is_incomplete: !self.knows_secrets }
    }

    /// Adds the saved ignored files to `report`, and all that is in no ref.
    pub(super) fn report_ignored_and_unsaved(&self, report: &mut Report) {
        let redact = |path: &str| self.events.redactor.redact(path).into_owned();
        report.ignored = self.vault.get_ignored_ref();
        report.ignored_files = self.vault.list_ignored_paths();
        report.unsaved = self.vault.list_unsaved();
        report.unsaved.iter_mut().for_each(|entry| entry.path = redact(&entry.path));
    }

    /// Where the sandbox gave nothing, takes what its provider fetched before it deleted it.
    pub(super) async fn or_rescued(&mut self, fetched: Result<bool>) -> Result<bool> {
        let (whole, part) = (self.record.rescue_file(), self.record.partial_rescue_file());
        if fetched != Ok(true) && whole.exists() {
            return self.absorb(&whole).await.map(|()| true);
        }
        if fetched != Ok(false) || !part.exists() {
            return fetched;
        }
        let cause = self.absorb(&part).await.err();
        let cause = cause.map(|error| format!(": {error}")).unwrap_or_default();
        self.events
            .warn(format!("the machine's time ran out with only part of its work fetched{cause}"));
        Ok(true)
    }

    async fn absorb(&mut self, file: &Path) -> Result<()> {
        self.vault.absorb(file, &self.get_known_secrets()).await
    }

    /// Says where the work that could not be fetched is, and how to get it.
    pub(super) fn stranded(&self, error: Error) -> Error {
        let rescued = self.record.rescue_file();
        let (place, by_hand) = match self.plan.capabilities.files {
            Files::Isolated if rescued.exists() => (
                rescued.display().to_string(),
                "unpack the git packs in that tar file elsewhere".to_owned(),
            ),
            Files::Isolated => {
                ("the sandbox".to_owned(), self.plan.provider.rescue_hint(self.spec()))
            }
            Files::Mounted | Files::Host => (
                self.spec().workspace.host_path.display().to_string(),
                "copy the files that you need".to_owned(),
            ),
        };
        let message =
            format!("not all the work could be brought back; it is kept in {place}: {error}");
        let first = error.hint.map(|hint| format!("{hint}, then ")).unwrap_or_default();
        Error::new(error.kind, message).with_hint(format!(
            "{first}run `cofferdam recover {}`\nor {by_hand}; run no git command there, since the agent controls its settings",
            self.plan.id
        ))
    }

    pub(super) fn announce_commits(&mut self) {
        let commits = self.vault.saved().commits.iter();
        for commit in commits.filter(|commit| self.announced.insert(commit.id.clone())) {
            let subject = if self.knows_secrets { &commit.subject } else { "" };
            let subject = self.events.redactor.excerpt(subject, 200);
            self.events.emit(Event::Committed { commit: commit.id.to_string(), subject });
        }
    }
}

/// Awaits `work`, and meanwhile saves from another machine now and then, since that can vanish.
pub(super) async fn with_checkpoints<T>(
    work: impl Future<Output = T>,
    job: &Job,
    plan: &Plan,
    vault: &mut Vault,
    runner: &Runner,
    redactor: &Redactor,
) -> T {
    let ended = CancellationToken::new();
    let work = async {
        let _ended = ended.drop_guard_ref();
        work.await
    };
    let checkpoints = async {
        let secrets = Secrets { redactor: redactor.clone(), is_incomplete: false };
        let is_due =
            || ended.run_until_cancelled(tokio::time::sleep(job.options.checkpoint_interval));
        while plan.is_isolated() && is_due().await.is_some() {
            // One that fails is made up for by the next.
            let _ = plan.hurry.bound(vault.save(runner, Agent::Running, &secrets)).await;
        }
    };
    tokio::join!(work, checkpoints).0
}

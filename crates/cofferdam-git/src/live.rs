//! Work that is asked of a running sandbox.

use cofferdam_core::{ErrorKind, Result};
use tokio::io::{AsyncReadExt, DuplexStream};
use tokio_util::io::SyncIoBridge;

use crate::file_import::{FileImport, ImportedFiles};
use crate::ledger::{Ledger, Tips};
use crate::limits::Budget;
use crate::saving::Source;
use crate::script::Place;
use crate::survey::Survey;
use crate::{Limits, Oid, lfs, script, transfer};

/// Whether the agent is at work while its work is saved.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Agent {
    /// It is, so its locks must be left alone.
    Running,
    /// All its processes are dead.
    Stopped,
    /// As `Stopped`, in a recovery. A save then succeeds without the files that it cannot stage.
    Interrupted,
}

pub(crate) struct Live<'a> {
    pub(crate) place: Place<'a>,
    pub(crate) agent: Agent,
    pub(crate) limits: Limits,
}

impl Source for Live<'_> {
    fn agent(&self) -> Agent {
        self.agent
    }

    async fn squash_history(&self, tip: &Oid, parent: &Oid) -> Option<Oid> {
        let args = [tip, parent].map(Oid::to_string);
        script::SQUASH.text(&self.place, &args).await.ok()?.parse().ok()
    }

    async fn import_files(&self, ledger: &Ledger, import: &FileImport) -> Result<ImportedFiles> {
        let mut imported = ImportedFiles::default();
        let output = &mut imported;
        let receive = |stream| async move {
            *output = import.receive(&ledger.repository, stream).await?;
            Ok(())
        };
        script::SEND_FILES.pipe(&self.place, &import.build_arguments(), receive).await?;
        Ok(imported)
    }

    async fn survey(&self, ledger: &Ledger) -> Result<(Survey, Result<()>)> {
        let args = Survey::arguments(ledger, self.agent, self.limits);
        match script::SURVEY.attempt(&self.place, &args).await {
            (answer, Err(error)) if answer.is_empty() || error.kind != ErrorKind::Git => Err(error),
            (answer, ended) => Survey::read(&answer, ledger, ended, self.limits),
        }
    }

    async fn snapshot(&self, parent: &Oid, undo: String) -> Result<Oid> {
        script::SNAPSHOT.text(&self.place, &[parent.to_string(), undo]).await?.parse()
    }

    async fn fetch(&self, ledger: &Ledger, tips: &Tips, budget: &mut Budget) -> Result<()> {
        let Some(revisions) = ledger.news(tips) else { return Ok(()) };
        let repository = &ledger.repository;
        script::PACK
            .pipe(&self.place, &revisions, |pack| transfer::receive(repository, pack, budget))
            .await?;
        let Some(wanted) = lfs::Wanted::by(tips, ledger).await? else { return Ok(()) };
        let paths = wanted.paths();
        let most = budget.limits.with_framing();
        let store =
            |archive: DuplexStream| wanted.receive(SyncIoBridge::new(archive.take(most)), budget);
        script::LFS_SEND.pipe(&self.place, &paths, store).await
    }
}

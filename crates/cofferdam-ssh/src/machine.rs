//! A folder on a host, reached over a link.

use std::fs::File;

use cofferdam_core::hosted::{Folder, HostedMachine};
use cofferdam_core::{
    Command, Error, ErrorKind, Machine, Process, Processor, Rental, Result, RunId, Terminal,
    TerminalSize, async_trait,
};

use crate::link::Link;

pub(crate) struct SshMachine {
    link: Link,
    hosted: HostedMachine,
    tenure: Tenure,
}

/// On what terms a sandbox has its host.
pub(crate) enum Tenure {
    /// With others, and this is its place under the host's limit.
    Shared(#[expect(dead_code, reason = "it is held for its lock")] File),
    Rented(Rental),
}

pub(crate) fn validate_workspace(provider: &str, path: Option<&str>) -> Result<()> {
    if path.is_none_or(|path| path.starts_with('/') && !path.contains('\n')) {
        return Ok(());
    }
    let message = format!("{provider}: `worktree_path` is not an absolute path");
    Err(Error::new(ErrorKind::Config, message).with_hint("start it with /"))
}

/// For a hint: a command that gets a sandbox's files, given one that logs in to its host.
pub(crate) fn rescue_command(ssh: &str, id: &RunId) -> String {
    format!("{ssh} tar -cf - -C {}/{id}/workspace/ . >rescued.tar", Folder::PARENT_IN_ACCOUNT)
}

impl SshMachine {
    pub(crate) async fn create(
        link: Link,
        id: &RunId,
        workspace: Option<&str>,
        tenure: Tenure,
    ) -> Result<Self> {
        let folder = Folder::in_account(id).workspace(workspace.unwrap_or_default());
        let hosted = folder.create(link.clone()).await.map_err(|error| link.locate(error))?;
        Ok(Self { link, hosted, tenure })
    }

    /// `None` if there is nothing to attach to.
    pub(crate) async fn attach(link: Link, id: &RunId, tenure: Tenure) -> Result<Option<Self>> {
        let folder = Folder::in_account(id);
        let hosted = folder.attach(link.clone()).await.map_err(|error| link.locate(error))?;
        Ok(hosted.map(|hosted| Self { link, hosted, tenure }))
    }
}

#[async_trait]
impl Machine for SshMachine {
    /// Root is only offered where that is who logs in, so the command's user changes nothing.
    async fn spawn(&self, command: Command) -> Result<Process> {
        self.hosted.spawn(command).await
    }

    async fn spawn_terminal(&self, command: Command, size: TerminalSize) -> Result<Terminal> {
        self.hosted.spawn_terminal(command, size).await
    }

    async fn forward(&self, host_port: u16) -> Result<Option<u16>> {
        self.link.forward(host_port).await.map(Some)
    }

    fn cache_folder(&self) -> Option<String> {
        self.hosted.cache_folder().filter(|_| matches!(self.tenure, Tenure::Shared(_)))
    }

    fn processor(&self) -> Option<Processor> {
        self.hosted.processor()
    }

    fn rental(&self) -> Option<Rental> {
        match &self.tenure {
            Tenure::Shared(_) => None,
            Tenure::Rented(rental) => Some(rental.clone()),
        }
    }
}

use std::sync::Arc;

use super::{HostedMachine, Transport};
use crate::runner::{Marks, quote, words};
use crate::{Error, ErrorKind, Result, RunId};

const HOLD: &str = include_str!("hold.sh");

/// Where a sandbox keeps its workspace, on the machine that hosts it.
#[derive(Debug, Clone)]
pub struct Folder {
    pub(super) id: RunId,
    /// As a word of shell.
    path: String,
    is_in_account: bool,
    workspace: String,
}

impl Folder {
    /// What holds each folder that is [`in_account`](Self::in_account), from the account's home.
    pub const PARENT_IN_ACCOUNT: &str = ".local/state/cofferdam/hosted";

    /// For a machine that serves this sandbox alone: `/var/tmp/cofferdam-ID`. Commands keep the
    /// machine's `PATH`, and its `HOME` if they can write there.
    pub fn new(id: &RunId) -> Self {
        Self::at(id, &format!("/var/tmp/cofferdam-{id}"))
    }

    /// As [`new`](Self::new), at another path.
    pub fn at(id: &RunId, path: &str) -> Self {
        Self { id: id.clone(), path: quote(path), is_in_account: false, workspace: String::new() }
    }

    /// For an account that has other uses: below its home. Commands get a `HOME` and a `TMPDIR` of
    /// their own, and the `PATH` of a login.
    pub fn in_account(id: &RunId) -> Self {
        let path = format!("$HOME/{}/{id}", Self::PARENT_IN_ACCOUNT);
        Self { path, is_in_account: true, ..Self::new(id) }
    }

    /// Puts the workspace at this absolute path, which must not exist, and not in the folder.
    #[must_use]
    pub fn workspace(mut self, path: impl Into<String>) -> Self {
        self.workspace = path.into();
        self
    }

    /// Makes the folder, and takes its lease.
    pub async fn create(&self, transport: impl Transport) -> Result<HostedMachine> {
        let machine = HostedMachine::open(Arc::new(transport), self, "create").await?;
        machine.ok_or_else(|| {
            Error::new(ErrorKind::Sandbox, "the sandbox's folder vanished as it was made")
                .with_hint("check that nothing else on the machine deletes it, and try again")
        })
    }

    /// Ends what runs in the folder, and takes its lease over. `None` means that it is gone.
    pub async fn attach(&self, transport: impl Transport) -> Result<Option<HostedMachine>> {
        HostedMachine::open(Arc::new(transport), self, "attach").await
    }

    /// A script that ends what runs in the folder and deletes it, for a machine that stays.
    pub fn removal(&self) -> String {
        self.script(include_str!("destroy.sh"), &[])
    }

    /// A script with these arguments that can use `$folder`, `end_processes` and `delete_folder`.
    pub fn script(&self, text: &str, args: &[&str]) -> String {
        let sweep = words(&Marks::of(&self.id).kill_all().argv);
        let (path, args, prelude) = (&self.path, words(args), include_str!("prelude.sh"));
        format!("folder={path}\nsweep() {{ {sweep}; }}\nset -- {args}\n{prelude}{text}")
    }

    pub(super) fn opening(&self, mode: &str, holder: &str) -> String {
        let survey = match self.is_in_account {
            true => include_str!("in_account.sh"),
            false => include_str!("alone.sh"),
        };
        let steps = [include_str!("open.sh"), survey, include_str!("announce.sh"), HOLD];
        self.script(&steps.concat(), &[holder, mode, &self.workspace])
    }

    pub(super) fn holding(&self, holder: &str) -> String {
        self.script(HOLD, &[holder])
    }
}

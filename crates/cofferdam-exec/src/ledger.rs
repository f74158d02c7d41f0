//! What the host knows of a machine. Few tools tell a missing machine from any other failure, so
//! a failure counts only where the machine is known to have been made.

use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use cofferdam_core::runner::quote;
use cofferdam_core::{IoContext, Result, RunId, host};
use rustix::process::{Pid, test_kill_process};

/// As long as a `create` command is given.
const LONGEST_CREATE: Duration = Duration::from_secs(30 * 60);

/// A sandbox's files, one for each thing that is known.
pub(crate) struct Entry(PathBuf);

fn folder() -> Result<PathBuf> {
    Ok(host::state_folder()?.join("exec"))
}

pub(crate) fn made() -> Result<Vec<RunId>> {
    let entries = fs::read_dir(folder()?).into_iter().flatten().flatten();
    let ids = entries.filter(|entry| Entry(entry.path()).is_made());
    Ok(ids.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect())
}

impl Entry {
    pub(crate) fn of(id: &RunId) -> Result<Self> {
        Ok(Self(folder()?.join(id.as_str())))
    }

    pub(crate) fn begin(&self) -> Result<()> {
        fs::create_dir_all(&self.0).doing("create", &self.0)
    }

    pub(crate) fn log(&self) -> PathBuf {
        self.0.join("create.log")
    }

    /// Shell that runs `create` and notes how it went, also when Cofferdam is no longer there.
    pub(crate) fn noting(&self, create: &str) -> String {
        let (folder, create) = (quote(&self.0.to_string_lossy()), quote(create));
        format!("set -- {folder} {create}\n{}", include_str!("create.sh"))
    }

    /// Waits for a `create` that a killed process left running.
    pub(crate) async fn settle(&self) {
        let file = self.0.join("creator");
        let is_creating = || {
            let age = file.metadata().ok()?.modified().ok()?.elapsed().unwrap_or_default();
            let pid: u32 = fs::read_to_string(&file).ok()?.trim().parse().ok()?;
            let pid = Pid::from_raw(pid.try_into().ok()?)?;
            test_kill_process(pid).ok().filter(|()| age < LONGEST_CREATE)
        };
        while is_creating().is_some() {
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    }

    /// For a machine that has answered, whose entry may have been lost or be on another host.
    pub(crate) fn note_made(&self) -> Result<()> {
        self.begin()?;
        fs::write(self.0.join("made"), "").doing("write to", &self.0)
    }

    pub(crate) fn is_made(&self) -> bool {
        self.0.join("made").exists()
    }

    /// With no entry at all, this host knows nothing either way.
    pub(crate) fn is_known_to_be_gone(&self) -> bool {
        self.0.exists() && !self.is_made()
    }

    pub(crate) fn forget(&self) {
        let _ = fs::remove_dir_all(&self.0);
    }

    /// For a hint: how to say that the machine is gone.
    pub(crate) fn way_out(&self) -> String {
        let folder = quote(&self.0.to_string_lossy());
        format!(
            "if it is gone, say so with `mkdir -p {folder} && rm -f {folder}/made`, and try again"
        )
    }
}

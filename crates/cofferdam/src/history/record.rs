//! A run's record: its fields, and how it is read and written.

use std::fs;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use cofferdam_core::{
    Contact, Error, ErrorKind, Installation, IoContext, Mount, Provider, Report, Result, RunId,
};
use cofferdam_git::{CommittedSecret, Oid, ProtectedPaths, Repository, Seed};
use serde::{Deserialize, Serialize};

use super::state::scope_report_to_task;
use super::{BacklogTask, claim};
use crate::{Closed, Egress, Strategy};

pub(crate) const FORMAT_VERSION: u32 = 1;
const FILE: &str = "record.json";
/// The record as it was before the last write, for when a power cut leaves the new one empty.
const PREVIOUS_FILE: &str = "record.json.old";

/// What is kept on disk about a sandbox and its runs. It is written before anything else is made.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Record {
    #[serde(skip)]
    pub(crate) folder: PathBuf,
    pub(crate) version: u32,
    pub(crate) id: RunId,
    pub(crate) started_at: String,
    pub(crate) checkout: PathBuf,
    /// Where the repository was, in case it is moved or copied.
    pub(crate) git_dir: PathBuf,
    /// The first line of the latest prompt.
    pub(crate) task: String,
    pub(crate) sandbox: String,
    /// What [`Provider::settings`] gave.
    pub(crate) provider: serde_json::Value,
    pub(crate) agents: Vec<Installation>,
    pub(crate) sandbox_folder: PathBuf,
    pub(crate) strategy: Strategy,
    pub(crate) target: Option<String>,
    #[serde(default)]
    pub(crate) backlog_task: Option<BacklogTask>,
    pub(crate) seed: Seed,
    #[serde(flatten)]
    pub(crate) protected: ProtectedPaths,
    /// Absent until set-up has ended. Before that, the workspace holds nothing of an agent's.
    pub(crate) workspace: Option<Workspace>,
    #[serde(default = "unfiltered")]
    pub(crate) egress: Egress,
    /// The commits that Cofferdam made to merge the work with the user's branch.
    #[serde(default)]
    pub(crate) merges: Vec<Oid>,
    /// The paths in `copy_to_worktree`, whose secrets a later process must know too.
    #[serde(default)]
    pub(crate) copied_paths: Vec<PathBuf>,
    /// The secrets that were found in the parked commits.
    #[serde(default)]
    pub(crate) committed_secrets: Vec<CommittedSecret>,
    pub(crate) runs: Vec<Report>,
    /// Those that were contacted or refused after the last report.
    #[serde(default)]
    pub(crate) later_hosts: Vec<Contact>,
    /// Absent while the sandbox is open, and whenever it may hold the only copy of some work.
    pub(crate) closed: Option<Closed>,
    pub(crate) fate: Option<Fate>,
}

fn unfiltered() -> Egress {
    Egress::AllowAll
}

/// How to show the workspace to a new sandbox.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Workspace {
    pub(crate) mount: Mount,
    pub(crate) other_mounts: Vec<Mount>,
    /// What was made in the user's checkout to mount over.
    pub(crate) placeholders: Vec<PathBuf>,
    pub(crate) needs_root: bool,
}

/// What the user did with the work afterwards.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Fate {
    Landed,
    Discarded,
}

#[derive(Deserialize)]
struct Versioned {
    version: u32,
}

impl Record {
    pub(crate) fn all_folders(repository: &Repository) -> PathBuf {
        repository.common_dir().join("cofferdam/runs")
    }

    pub(crate) fn folder(repository: &Repository, id: &RunId) -> PathBuf {
        Self::all_folders(repository).join(id.as_str())
    }

    pub(crate) fn exists_in(folder: &Path) -> bool {
        [FILE, PREVIOUS_FILE].iter().any(|name| folder.join(name).exists())
    }

    pub(crate) fn read(folder: &Path) -> Result<Self> {
        let mut record: Self = read_as(folder, |record: &Self| record.version)?;
        if record.backlog_task.is_none() {
            record.backlog_task = BacklogTask::from_journal(folder, record.target.as_deref());
        }
        Ok(Self { folder: folder.to_owned(), ..record })
    }

    /// The run's own branch, if the run belongs to a backlog task.
    pub(crate) fn task_branch(&self) -> Option<&str> {
        self.target.as_deref().filter(|_| self.backlog_task.is_some())
    }

    /// Lists the reports as users see them: those of a task's steps do not claim a landing.
    pub(crate) fn list_reports(&self) -> Vec<Report> {
        let mut reports = self.runs.clone();
        if let Some(task_branch) = self.task_branch() {
            reports.iter_mut().for_each(|report| scope_report_to_task(report, task_branch));
        }
        reports
    }

    /// Replaces the record in one step, so that a reader never sees half of one.
    pub(crate) fn write(&self) -> Result<()> {
        let [draft, path, previous] =
            ["record.json.new", FILE, PREVIOUS_FILE].map(|name| self.folder.join(name));
        let json = serde_json::to_vec(self).map_err(io::Error::from);
        json.and_then(|json| fs::write(&draft, json)).doing("write", &path)?;
        if fs::metadata(&path).is_ok_and(|file| file.len() > 0) {
            let _ = fs::remove_file(&previous);
            let _ = fs::hard_link(&path, &previous);
        }
        fs::rename(&draft, &path).doing("write", &path)
    }

    /// Where a provider leaves the work of a sandbox that it deleted with no Cofferdam running.
    pub(crate) fn rescue_file(&self) -> PathBuf {
        self.folder.join("rescued")
    }

    pub(crate) fn partial_rescue_file(&self) -> PathBuf {
        self.folder.join("rescued-in-part")
    }

    pub(crate) fn remove_rescue_files(&self) {
        let _ = [self.rescue_file(), self.partial_rescue_file()].map(fs::remove_file);
    }

    /// Another kind of provider would find no sandbox, and call the work lost.
    pub(crate) fn require_provider(&self, provider: &dyn Provider) -> Result<()> {
        let (used, given) = (&self.provider["kind"], &provider.settings()["kind"]);
        if used == given {
            return Ok(());
        }
        let message = format!("the sandbox of run {} is of the kind {used}, not {given}", self.id);
        Err(Error::new(ErrorKind::Config, message).with_hint("give the provider that the run had"))
    }

    /// Whether this is a copy of the record, and the original's repository has the sandbox.
    pub(crate) fn is_open_elsewhere(&self, repository: &Repository) -> bool {
        let identity = |git_dir: &Path| {
            let marker = claim::markers(git_dir).join(self.id.as_str()).metadata().ok()?;
            Some((marker.dev(), marker.ino()))
        };
        identity(&self.git_dir).is_some_and(|it| Some(it) != identity(repository.common_dir()))
    }

    pub(crate) fn require_sandbox_is_ours(&self, repository: &Repository) -> Result<()> {
        if !self.is_open_elsewhere(repository) {
            return Ok(());
        }
        let message =
            format!("the sandbox of run {} belongs to another copy of this repository", self.id);
        let hint = format!("run this command in {}", self.checkout.display());
        Err(Error::new(ErrorKind::Busy, message).with_hint(hint))
    }
}

/// Reads all or some of the fields of a record.
pub(super) fn read_as<T: serde::de::DeserializeOwned>(
    folder: &Path,
    version_of: fn(&T) -> u32,
) -> Result<T> {
    let refuse = |problem: String, hint: &str| {
        let message = format!("the record in {} {problem}", folder.display());
        Error::new(ErrorKind::Record, message).with_hint(hint)
    };
    let mut causes = Vec::new();
    for name in [FILE, PREVIOUS_FILE] {
        let json = fs::read(folder.join(name)).unwrap_or_default();
        match serde_json::from_slice(&json) {
            Ok(record) if version_of(&record) == FORMAT_VERSION => return Ok(record),
            Ok(_) => {}
            Err(cause) => causes.push(cause),
        }
        if let Ok(Versioned { version }) = serde_json::from_slice(&json)
            && version != FORMAT_VERSION
        {
            return Err(refuse(format!("has the format {version}"), "use a newer Cofferdam"));
        }
    }
    let id = folder.file_name().unwrap_or_default().display();
    let hint = format!(
        "any work is on the branch cofferdam/{id}, below refs/cofferdam/{id}/, or in ~/.local/state/cofferdam/sandboxes/{id}; once you have it, delete the record's folder"
    );
    Err(refuse(format!("cannot be read: {}", causes[0]), &hint))
}

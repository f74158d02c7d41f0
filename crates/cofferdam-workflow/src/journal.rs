//! What is kept of tasks from one backlog to the next, in `.git/cofferdam/backlog`. It holds no secret.

use std::collections::BTreeMap;
use std::fs::{self, DirBuilder};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use cofferdam::{Error, ErrorKind, Result, RunId};
use cofferdam_core::secrets::Redactor;
use cofferdam_core::{IoContext, cache};
use cofferdam_git::Repository;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::TaskReport;
use crate::resume::TaskRequest;

const FORMAT_VERSION: u32 = 1;

/// How far one task has come.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Entry {
    pub(crate) fingerprint: String,
    pub(crate) target: String,
    pub(crate) title: String,
    /// One for each attempt.
    pub(crate) lines: Vec<Progress>,
    pub(crate) done: Option<TaskReport>,
    /// Whether `on_delivered` has still to succeed.
    pub(crate) owes_hook: bool,
    /// The inputs that `resume` needs, unless they contain a secret.
    #[serde(default)]
    pub(crate) request: Option<TaskRequest>,
}

impl Entry {
    /// Returns the index in `lines` of the attempt whose run is `run_id`.
    pub(crate) fn find_attempt_index(&self, run_id: &RunId) -> Option<usize> {
        self.lines.iter().position(|attempt| attempt.run.as_ref() == Some(run_id))
    }
}

/// How far one line of work has come.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Progress {
    pub(crate) run: Option<RunId>,
    /// The names of the steps that it has passed.
    pub(crate) passed: Vec<String>,
    /// While an agent has not ended its step in good order: the commit that it began at.
    pub(crate) began_at: Option<String>,
    /// Why the work was sent back, for the next agent.
    pub(crate) feedback: Option<String>,
    pub(crate) outputs: BTreeMap<String, String>,
}

/// The tasks of the latest backlog, with those that have ended as they did.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Latest {
    pub(crate) started_at: String,
    pub(crate) target: String,
    pub(crate) tasks: Vec<TaskReport>,
}

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    version: u32,
    content: T,
}

pub(crate) struct Journal(PathBuf);

impl Journal {
    pub(crate) fn of(repository: &Repository) -> Self {
        Self(repository.common_dir().join("cofferdam/backlog"))
    }

    pub(crate) fn task(&self, id: &str) -> PathBuf {
        self.0.join(format!("task-{}.json", id.to_lowercase()))
    }

    /// Lists the id, in lowercase, of every task that has an entry.
    pub(crate) fn list_task_ids(&self) -> Vec<String> {
        let entries = fs::read_dir(&self.0).into_iter().flatten().flatten();
        let parse_id =
            |name: &str| Some(name.strip_prefix("task-")?.strip_suffix(".json")?.to_owned());
        entries.filter_map(|entry| parse_id(entry.file_name().to_str()?)).collect()
    }

    pub(crate) fn plan(&self, name: &str) -> PathBuf {
        self.0.join(format!("plan-{name}.json"))
    }

    /// Returns the path of the registry of checklist items' ids.
    pub(crate) fn get_checklists_path(&self) -> PathBuf {
        self.0.join("checklists.json")
    }

    pub(crate) fn latest(&self) -> PathBuf {
        self.0.join("latest.json")
    }

    /// Creates the directory of the running backlogs' lock files, and returns its path.
    pub(crate) fn create_lock_directory(&self) -> Result<PathBuf> {
        let path = self.0.join("locks");
        DirBuilder::new().recursive(true).mode(0o700).create(&path).doing("create", &path)?;
        Ok(path)
    }
}

pub(crate) fn make_room_for(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path.parent().unwrap_or(path))
}

pub(crate) fn read<T: DeserializeOwned>(path: &Path) -> Result<Option<T>> {
    let json = match fs::read(path) {
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => return Ok(None),
        read => read.doing("read", path)?,
    };
    let (problem, hint) = match serde_json::from_slice::<Versioned<Value>>(&json) {
        Ok(Versioned { version: FORMAT_VERSION, content })
            if let Ok(it) = T::deserialize(&content) =>
        {
            return Ok(Some(it));
        }
        Ok(Versioned { version, .. }) if version != FORMAT_VERSION => {
            (format!("has the format {version}"), "use a newer Cofferdam")
        }
        _ => (
            "is damaged".to_owned(),
            "delete it, and its task or plan starts afresh; `cofferdam ls` shows any saved work",
        ),
    };
    Err(Error::new(ErrorKind::Record, format!("{} {problem}", path.display())).with_hint(hint))
}

pub(crate) fn write(path: &Path, content: &impl Serialize) -> Result<()> {
    let json = serde_json::to_vec(&Versioned { version: FORMAT_VERSION, content })
        .map_err(io::Error::from);
    cache::write(path, &make_room_for(path).and(json).doing("write", path)?)
}

/// As [`write`], with a reference in place of each secret.
pub(crate) fn write_with_references(
    path: &Path,
    content: &impl Serialize,
    redactor: &Redactor,
) -> Result<()> {
    let mut json = serde_json::to_value(content).map_err(io::Error::from).doing("write", path)?;
    map_strings(&mut json, &|text| Ok(redactor.encode_references(text)))?;
    write(path, &json)
}

/// Restores the secrets in `content`, which was read from a file of [`write_with_references`].
pub(crate) fn restore_references<T: Serialize + DeserializeOwned>(
    path: &Path,
    content: &T,
    redactor: &Redactor,
) -> Result<T> {
    let mut json = serde_json::to_value(content).map_err(io::Error::from).doing("read", path)?;
    map_strings(&mut json, &|text| redactor.restore_references(text)).map_err(|mut error| {
        error.message = format!("{} {error}", path.display());
        error.with_hint("set it again, or start over with --afresh")
    })?;
    serde_json::from_value(json).map_err(io::Error::from).doing("read", path)
}

fn map_strings(json: &mut Value, map: &impl Fn(&str) -> Result<String>) -> Result<()> {
    match json {
        Value::String(text) => map(text).map(|mapped| *text = mapped),
        Value::Array(items) => items.iter_mut().try_for_each(|item| map_strings(item, map)),
        Value::Object(fields) => fields.values_mut().try_for_each(|field| map_strings(field, map)),
        _ => Ok(()),
    }
}

//! The conversations that are kept with runs' records.

mod active;
mod files;
mod scripts;

use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use cofferdam_core::{
    Agent, Conversations, Error, ErrorKind, IoContext, Report, Result, RunId, Usage, cache,
};
use cofferdam_git::Repository;
use serde::{Deserialize, Serialize};

pub(crate) use self::active::ActiveConversation;
pub(crate) use self::files::{MAX_BYTES, copy_unmasked, receive};
pub(crate) use self::scripts::{fetch_script, restore_script};
use crate::PastRun;
use crate::history::{self, Record};

const FOLDER: &str = "conversations";

/// Names a conversation: by a [`Report`] or a [`PastRun`], for the last one that it had, or by text.
///
/// Text is a run's id, the start of one, `last`, or the agent's own id for the conversation.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Earlier {
    name: String,
    /// Which of that run's conversations, if not the last.
    id: Option<String>,
}

impl From<&str> for Earlier {
    fn from(name: &str) -> Self {
        Self { name: name.trim().to_owned(), id: None }
    }
}

impl From<&RunId> for Earlier {
    fn from(run: &RunId) -> Self {
        run.as_str().into()
    }
}

impl From<&PastRun> for Earlier {
    fn from(run: &PastRun) -> Self {
        run.id().into()
    }
}

impl From<&Report> for Earlier {
    fn from(report: &Report) -> Self {
        // With none, no other run's in the same sandbox may stand in.
        let last = report.iterations.iter().rev().find_map(|it| it.session_id.clone());
        Self { name: report.id.to_string(), id: Some(last.unwrap_or_default()) }
    }
}

impl From<&Conversation> for Earlier {
    fn from(conversation: &Conversation) -> Self {
        Self { name: conversation.run.to_string(), id: Some(conversation.id.clone()) }
    }
}

/// An agent's conversation, as a run left it.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Conversation {
    /// The agent's own id for it.
    pub id: String,
    /// The agent's name.
    pub agent: String,
    /// The run whose record has it.
    pub run: RunId,
    /// The agent's own files, with secrets masked. `None` if they could not be taken from the sandbox.
    pub folder: Option<PathBuf>,
    /// When its last iteration ended, in RFC 3339 and UTC.
    pub ended_at: String,
    /// What an agent that counts from the conversation's start has reported so far. It is unknown
    /// after a person has had it.
    #[serde(skip)]
    pub(crate) counted: Option<Usage>,
}

/// `conversations/ID.json`, beside the folder `conversations/ID`.
#[derive(Serialize, Deserialize)]
struct Label {
    agent: String,
    ended_at: String,
    counted: Option<Usage>,
}

impl Conversation {
    /// An id comes from the sandbox, and becomes a file's name and an argument.
    pub(crate) fn is_valid_id(id: &str) -> bool {
        let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-_".contains(&byte);
        (1..=128).contains(&id.len()) && !id.starts_with('-') && id.bytes().all(is_plain)
    }

    pub(crate) fn folder_in(record: &Record, id: &str) -> PathBuf {
        record.folder.join(FOLDER).join(id)
    }

    /// Notes that an iteration of this conversation has just ended.
    pub(crate) fn note(
        record: &Record,
        id: &str,
        agent: &str,
        counted: Option<Usage>,
    ) -> Result<Self> {
        let ended_at = humantime::format_rfc3339_micros(SystemTime::now()).to_string();
        let label = Label { agent: agent.to_owned(), ended_at, counted };
        let path = Self::folder_in(record, id).with_extension("json");
        let json = serde_json::to_vec(&label).map_err(io::Error::from).doing("write", &path)?;
        fs::create_dir_all(record.folder.join(FOLDER)).doing("write", &path)?;
        cache::write(&path, &json)?;
        Ok(Self::labelled(label, &record.folder, &record.id, id))
    }

    fn labelled(label: Label, run_folder: &Path, run: &RunId, id: &str) -> Self {
        let Label { agent, ended_at, counted } = label;
        let folder = Some(run_folder.join(FOLDER).join(id)).filter(|folder| folder.is_dir());
        Self { id: id.to_owned(), agent, run: run.clone(), folder, ended_at, counted }
    }

    /// Reads the conversation `id` of `run`. `None` if there is no such conversation.
    fn read(repository: &Repository, run: &RunId, id: &str) -> Result<Option<Self>> {
        if !Self::is_valid_id(id) {
            return Ok(None);
        }
        let folder = Record::folder(repository, run);
        let path = folder.join(FOLDER).join(id).with_extension("json");
        let json = match fs::read(&path) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => return Ok(None),
            json => json.doing("read", &path)?,
        };
        let label = serde_json::from_slice(&json).map_err(|_| {
            Error::new(ErrorKind::Record, format!("{} is damaged", path.display()))
                .with_hint("delete that file to continue without its conversation")
        })?;
        Ok(Some(Self::labelled(label, &folder, run, id)))
    }

    /// Reads each conversation of `run`, in no particular order.
    fn read_each(repository: &Repository, run: &RunId) -> impl Iterator<Item = Result<Self>> {
        let files = fs::read_dir(Record::folder(repository, run).join(FOLDER));
        files.into_iter().flatten().flatten().filter_map(|file| {
            Self::read(repository, run, file.file_name().to_str()?.strip_suffix(".json")?)
                .transpose()
        })
    }

    /// Those that are readable, oldest first.
    pub(crate) fn all_of(repository: &Repository, run: &RunId) -> Vec<Self> {
        let mut all: Vec<Self> = Self::read_each(repository, run).flatten().collect();
        all.sort_by(|a, b| a.ended_at.cmp(&b.ended_at));
        all
    }

    /// Returns the latest conversation of `run`. Fails if any is unreadable, since that may be it.
    pub(crate) fn find_latest(repository: &Repository, run: &RunId) -> Result<Option<Self>> {
        Self::select_latest(Self::read_each(repository, run))
    }

    fn select_latest(candidates: impl Iterator<Item = Result<Self>>) -> Result<Option<Self>> {
        let candidates = candidates.collect::<Result<Vec<_>>>()?;
        Ok(candidates.into_iter().max_by(|a, b| a.ended_at.cmp(&b.ended_at)))
    }

    pub(crate) async fn find(repository: &Repository, earlier: &Earlier) -> Result<Self> {
        let run = match PastRun::find(repository, &earlier.name).await {
            Ok(run) => run.id().clone(),
            Err(unknown) => {
                let runs = history::ids(repository);
                let copies = runs
                    .iter()
                    .filter_map(|run| Self::read(repository, run, &earlier.name).transpose());
                return Self::select_latest(copies)?.ok_or(unknown);
            }
        };
        let found = match &earlier.id {
            Some(id) => Self::read(repository, &run, id)?,
            None => Self::find_latest(repository, &run)?,
        };
        found.ok_or_else(|| {
            Error::new(ErrorKind::Record, format!("run {run} has no conversation"))
                .with_hint("its agent keeps none, or was stopped too soon: start a new run")
        })
    }

    /// Refuses an agent whose conversation this is not.
    pub(crate) fn require_agent(&self, agent: &dyn Agent) -> Result<()> {
        if agent.name() == self.agent && agent.conversations() != Conversations::Nowhere {
            return Ok(());
        }
        let message = format!(
            "the conversation is {}'s, so {} cannot go on with it",
            self.agent,
            agent.name()
        );
        Err(Error::new(ErrorKind::Config, message)
            .with_hint("use that agent, or start a new conversation"))
    }

    /// Its files, and the agent's script that puts them in place.
    pub(crate) fn portable(
        &self,
        agent: &dyn Agent,
    ) -> Result<(&Path, cofferdam_core::Transcripts)> {
        self.require_agent(agent)?;
        match (&self.folder, agent.conversations()) {
            (Some(folder), Conversations::Anywhere(transcripts)) => Ok((folder, transcripts)),
            _ => Err(Error::new(
                ErrorKind::Record,
                format!("the conversation of run {} never left its sandbox", self.run),
            )
            .with_hint("start a new one")),
        }
    }
}

//! Conversations into a sandbox before the agent starts, and out of it afterwards.

use std::io::{self, Read};
use std::path::Path;
use std::time::Duration;

use cofferdam_core::runner::exports;
use cofferdam_core::{
    Continuation, Conversations, Error, ErrorKind, IoContext, Iteration, Launch, Result, RunId,
    Transcripts, Usage, blocking,
};
use tempfile::TempDir;
use tokio_util::io::SyncIoBridge;

use super::Job;
use super::archive::{self, Packing};
use super::cancel::Cancel;
use super::session::{Session, live};
use crate::conversation::{
    ActiveConversation, Conversation, copy_unmasked, fetch_script, receive, restore_script,
};
use crate::history::Record;

pub(super) const FETCH_LIMIT: Duration = Duration::from_secs(5 * 60);
/// After a failure the work is not saved yet, and matters more.
const FETCH_LIMIT_AFTER_FAILURE: Duration = Duration::from_secs(20);

/// The conversation that the agent's next start goes on with.
#[derive(Clone)]
pub(crate) struct Thread {
    pub(crate) conversation: Conversation,
    pub(crate) forks: bool,
}

impl Thread {
    pub(super) fn continuation(&self) -> Continuation {
        let id = self.conversation.id.clone();
        if self.forks { Continuation::Fork(id) } else { Continuation::Resume(id) }
    }
}

/// What earlier iterations have counted of a conversation's tokens, if that is known.
pub(super) fn counted_so_far(thread: &Option<Thread>) -> Option<Usage> {
    thread.as_ref().map_or(Some(Usage::default()), |thread| thread.conversation.counted)
}

/// Returns the id of the conversation of `launch`, for an agent that has reported none.
pub(super) fn get_expected_id(launch: &Launch) -> &str {
    match &launch.continuation {
        Some(Continuation::Resume(id)) => id,
        _ => &launch.new_id,
    }
}

impl Session {
    /// Prepares a start of the agent, with the conversation of `thread` in the sandbox.
    pub(super) async fn launch(
        &mut self,
        job: &Job,
        thread: Option<&Thread>,
        cancel: &Cancel,
    ) -> Result<Launch> {
        let mut launch = self.new_launch(job);
        if let Some(thread @ Thread { conversation, .. }) = thread {
            if !self.has(conversation) {
                let (folder, transcripts) = conversation.portable(&*job.agent)?;
                cancel.guard(self.restore(job, &conversation.id, folder, &transcripts)).await?;
            }
            launch.continuation = Some(thread.continuation());
        }
        let counted = counted_so_far(&thread.cloned());
        if let Err(error) = self.record_active_conversation(job, &launch, counted) {
            self.events.warn(format!("`recover` could not keep this conversation: {error}"));
        }
        Ok(launch)
    }

    /// Whether the present machine has it as it is in the record.
    pub(super) fn has(&self, conversation: &Conversation) -> bool {
        conversation.run == self.plan.id && self.conversations.contains(&conversation.id)
    }

    async fn restore(&self, job: &Job, id: &str, files: &Path, how: &Transcripts) -> Result<()> {
        let runner = live(&self.runner)?;
        let run = async |script: &str, args: &[String]| {
            let mut printed = Vec::new();
            let end = runner.script(script, args, &mut printed).await?;
            if end.status.success() {
                return Ok(String::from_utf8_lossy(&printed).into_owned());
            }
            let message = format!("could not give the conversation to the agent: {}", end.stderr);
            Err(Error::new(ErrorKind::Agent, message)
                .with_hint("use the version of the agent that had it, or start a new conversation"))
        };
        let make =
            r#"umask 077; set -- "${TMPDIR:-/tmp}/cofferdam-$1"; mkdir "$1" && printf %s "$1""#;
        let folder = run(make, &[RunId::generate().to_string()]).await?;
        let unmasked = blocking({
            let files = files.to_owned();
            let redactor = self.events.redactor.clone();
            move || copy_unmasked(&files, &redactor).doing("restore", &files)
        });
        let unmasked = unmasked.await?;
        archive::copy_into(runner, unmasked.path(), &folder, Packing::Plain).await?;
        let (env, script) = (exports(&self.agent_env(job)?), restore_script(how));
        let script = format!("{env}\n(\n{script}\n) >&2; status=$?; rm -r \"$2\"; exit $status");
        run(&script, &[id.to_owned(), folder]).await.map(drop)
    }

    /// Keeps the conversation of an iteration that has ended, perhaps in a `failure`, and makes it the
    /// `thread` if it can be continued. `in_all` is the agent's count since the conversation began.
    pub(super) async fn keep_conversation(
        &mut self,
        job: &Job,
        launch: &Launch,
        thread: &mut Option<Thread>,
        iteration: &mut Iteration,
        in_all: Option<Usage>,
        failure: Option<&Error>,
    ) {
        let counted = in_all.or(counted_so_far(thread).filter(|_| launch.is_unattended()));
        let id = iteration.session_id.as_deref().unwrap_or(get_expected_id(launch)).to_owned();
        let is_expected = failure.is_none() && iteration.session_id.is_some();
        let fetched = match (job.agent.conversations(), failure.map(|error| error.kind)) {
            (Conversations::Nowhere, _) | (_, Some(ErrorKind::Sandbox | ErrorKind::TimeToLive)) => {
                return;
            }
            _ if !Conversation::is_valid_id(&id) => {
                return self
                    .events
                    .warn("the agent's conversation is not kept: its id is unusable");
            }
            (Conversations::InSameSandbox, _) => Ok(is_expected),
            (Conversations::Anywhere(how), failure) => {
                let limit = if failure.is_some() { FETCH_LIMIT_AFTER_FAILURE } else { FETCH_LIMIT };
                let fetching = self.plan.hurry.bound(async {
                    let script = fetch_script(&how, &self.agent_env(job)?);
                    let redactor = self.events.redactor.clone();
                    self.fetch_conversation(&id, &script, move |stream, destination| {
                        receive(stream, destination, &redactor)
                    })
                    .await
                });
                let late = |_| Err(Error::new(ErrorKind::Sandbox, "it took too long to fetch"));
                tokio::time::timeout(limit, fetching).await.unwrap_or_else(late)
            }
        };
        if fetched.is_ok() {
            ActiveConversation::remove(&self.folder);
        }
        match &fetched {
            Ok(true) => {}
            Ok(false) if !is_expected => return,
            Err(_) if id == launch.new_id && iteration.session_id.is_none() => return,
            Ok(false) => self.events.warn("the agent's conversation is not kept: it has no file"),
            Err(error) => {
                self.events.warn(format!("the agent's conversation is not kept: {error}"))
            }
        }
        match Conversation::note(&self.record, &id, job.agent.name(), counted) {
            Ok(conversation) if fetched != Ok(false) => {
                *thread = Some(Thread { conversation, forks: false });
                self.conversations.insert(id.clone());
                iteration.session_id = Some(id);
            }
            Ok(_) => {}
            Err(error) => self.events.warn(error.message),
        }
    }

    /// The conversation that a person has just had, where only the agent's own files tell.
    pub(super) async fn newest_conversation(&self, job: &Job) -> Option<String> {
        let Conversations::Anywhere(Transcripts { newest: Some(script), .. }) =
            job.agent.conversations()
        else {
            return None;
        };
        self.query_conversation_id(&format!("{}\n{script}", exports(&self.agent_env(job).ok()?)))
            .await
    }

    /// Returns the conversation id that `script` prints in the sandbox, if it is valid.
    pub(super) async fn query_conversation_id(&self, script: &str) -> Option<String> {
        let mut printed = [0; 256];
        let mut output = std::io::Cursor::new(&mut printed[..]);
        let asking =
            self.plan.hurry.bound(live(&self.runner).ok()?.script(script, &[], &mut output));
        tokio::time::timeout(FETCH_LIMIT_AFTER_FAILURE, asking).await.ok()?.ok()?;
        let id = str::from_utf8(&printed).ok()?.trim_end_matches(['\0', '\n']);
        (Conversation::is_valid_id(id) && !self.events.redactor.contains_secret(id))
            .then(|| id.to_owned())
    }

    /// Runs the fetch `script` for the conversation `id`, and moves the files that `store` makes of
    /// its output to the record. Returns `false` if the sandbox has no file of it.
    pub(super) async fn fetch_conversation(
        &self,
        id: &str,
        script: &str,
        store: impl FnOnce(&mut dyn Read, &Path) -> io::Result<Option<TempDir>> + Send + 'static,
    ) -> Result<bool> {
        let destination = Conversation::folder_in(&self.record, id);
        let (mut writer, reader) = tokio::io::duplex(256 * 1024);
        let receiving = tokio::task::spawn_blocking({
            let mut reader = SyncIoBridge::new(reader);
            let destination = destination.clone();
            move || store(&mut reader, &destination)
        });
        let sent = live(&self.runner)?.script(script, &[id.to_owned()], &mut writer).await;
        drop(writer);
        let draft = receiving.await.map_err(Error::from_join_error)?;
        if let Some(end) = sent.as_ref().ok().filter(|end| !end.status.success()) {
            return Err(Error::new(ErrorKind::Agent, format!("{}: {}", end.status, end.stderr)));
        }
        let draft = draft.map_err(|cause| Error::new(ErrorKind::Io, cause.to_string()))?;
        sent?;
        let Some(draft) = draft else { return Ok(false) };
        // File by file, so that a run that forks it meanwhile finds no gap.
        let move_all = || {
            std::fs::create_dir_all(&destination)?;
            std::fs::read_dir(&draft)?.try_for_each(|file| {
                let file = file?;
                std::fs::rename(file.path(), destination.join(file.file_name()))
            })
        };
        move_all().doing("write", &destination).map(|()| true)
    }

    /// An agent that remembers work which its files lack would be misled.
    pub(super) async fn mention_missing_work(&mut self, Thread { conversation, .. }: &Thread) {
        let (repository, run) = (&self.plan.repository, &conversation.run);
        let record = Record::read(&Record::folder(repository, run)).ok();
        let Some(report) = record.filter(|_| *run != self.plan.id).and_then(|mut it| it.runs.pop())
        else {
            return;
        };
        if let Some(last) = report.commits.last().and_then(|id| id.parse().ok())
            && repository.is_ancestor(&last, &self.vault.saved().head).await == Ok(false)
        {
            self.events.warn(format!(
                "the conversation is from run {run}, whose commits this run does not start from"
            ));
        }
        if let Some(name) = report.uncommitted {
            self.events.warn(format!(
                "this run lacks the files that run {run} left uncommitted, at {name}"
            ));
        }
    }
}

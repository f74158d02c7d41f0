//! What a run was asked to do, kept so that it can be resumed.

use std::fs;
use std::io;
use std::path::Path;

use cofferdam_core::secrets::build_unset_error;
use cofferdam_core::{Agent, Env, Error, ErrorKind, IoContext, Result, cache};
use serde::{Deserialize, Serialize};

use super::job::from_host;
use super::session::Session;
use super::{Job, Plan};
use crate::Prompt;
use crate::api::options::RunOptions;
use crate::copied_files::CopiedFiles;
use crate::history::Record;

const FILE: &str = "task.json";
const MAX_HEADLINE_BYTES: usize = 200;

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Task {
    /// `None` where a person types it.
    pub(crate) prompt: Option<Prompt>,
    pub(crate) options: RunOptions,
    pub(crate) note: serde_json::Value,
}

impl Task {
    /// Reads the task of the run with this `record`. `None` if no agent has run in its sandbox.
    pub(crate) fn read(record: &Record) -> Result<Option<Self>> {
        let path = record.folder.join(FILE);
        let problem = match fs::read(&path).map(|json| serde_json::from_slice(&json)) {
            Ok(Ok(task)) => return Ok(Some(task)),
            Err(cause) if cause.kind() == io::ErrorKind::NotFound && record.task.is_empty() => {
                return Ok(None);
            }
            Err(cause) => format!("cannot be read ({cause})"),
            Ok(Err(cause)) => format!("is damaged at column {}", cause.column()),
        };
        let message =
            format!("{} {problem}, so the run's check and options are unknown", path.display());
        Err(Error::new(ErrorKind::Record, message).with_hint(format!(
            "restore the file, or start a new run from the branch that `cofferdam show {}` names, with --branch NAME --base BRANCH",
            record.id
        )))
    }

    /// Reads the note of the run in `run_directory`, or null. Only [`read`](Self::read) reports damage.
    pub(crate) fn read_note(run_directory: &Path) -> serde_json::Value {
        let json = fs::read(run_directory.join(FILE)).unwrap_or_default();
        serde_json::from_slice(&json).map(|task: Self| task.note).unwrap_or_default()
    }

    fn texts(&mut self) -> impl Iterator<Item = &mut String> {
        self.prompt.iter_mut().flat_map(Prompt::texts_mut).chain(&mut self.options.check)
    }

    /// Restores the secrets that [`Session::file_task`] stored as references.
    pub(crate) async fn restore_secrets(&mut self, plan: &Plan, agent: &dyn Agent) -> Result<()> {
        if !self.texts().any(|text| text.contains('\0')) {
            return Ok(());
        }
        let copied_files =
            CopiedFiles::load(plan.repository.root(), &plan.options.copy_to_worktree).await?;
        let mut redactor = plan.collect_secrets(&copied_files);
        redactor.add_secrets(&agent.environment());
        for text in self.texts() {
            let is_by_name =
                text.find('\0').is_some_and(|index| text[index..].starts_with(NAME_PREFIX));
            let restored = match is_by_name {
                true => restore_named_variables(text, &plan.env(&agent.environment())),
                false => redactor.restore_references(text),
            };
            *text = restored.map_err(|mut error| {
                error.message.insert_str(0, "the run's task ");
                error.with_hint("set it again, or give a new prompt and check")
            })?;
        }
        Ok(())
    }
}

/// In the first format of `task.json`, a variable's name between this and a NUL is its whole value.
const NAME_PREFIX: &str = "\0variable ";

fn restore_named_variables(text: &str, env: &Env) -> Result<String> {
    let mut parts = text.split(NAME_PREFIX);
    let mut restored = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let (name, rest) = part.split_once('\0').unwrap_or((part, ""));
        let value = env.get(name).map(str::to_owned).or_else(|| from_host(name));
        restored += &value.ok_or_else(|| build_unset_error(name))?;
        restored += rest;
    }
    Ok(restored)
}

impl Session {
    /// A value that is a secret is stored as a reference, so that a resumed run gets the
    /// same prompt though the record holds no secret.
    pub(super) fn file_task(&mut self, job: &Job) -> Result<()> {
        if job.filed.set(()).is_err() {
            return Ok(());
        }
        self.events.redactor.add_secrets(&job.secrets);
        // A person's visit leaves an unattended run its task, to be carried on.
        let is_visit = job.options.is_interactive && self.resumed.is_some();
        if is_visit && Task::read(&self.record)?.is_some_and(|it| !it.options.is_interactive) {
            return self.record.write();
        }
        let mut task = job.task.clone();
        let redactor = &self.events.redactor;
        for text in task.texts() {
            *text = redactor.encode_references(text);
        }
        let path = self.record.folder.join(FILE);
        cache::write(
            &path,
            &serde_json::to_vec(&task).map_err(io::Error::from).doing("write", &path)?,
        )?;
        self.record.task = match &task.prompt {
            Some(_) => redactor.excerpt(&job.prompt.headline(), MAX_HEADLINE_BYTES),
            None => format!("{}, on a terminal", job.agent.name()),
        };
        self.record.write()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_setting_that_was_stored_by_name_is_restored() {
        let env = Env::from_iter([("NODE_ENV", "production")]);
        let restored = restore_named_variables("for \0variable NODE_ENV\0 use", &env);
        assert_eq!(restored.unwrap(), "for production use");
        let error = restore_named_variables("\0variable UNSET_NAME\0", &env).unwrap_err();
        assert!(error.message.contains("UNSET_NAME"));
    }
}

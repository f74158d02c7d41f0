//! Tasks, and what makes a list of them fit to run.

use std::collections::BTreeMap;
use std::sync::Arc;

use cofferdam::{Env, Result};
use cofferdam_core::{MAX_TEXT_BYTES, cache};

use crate::refuse;

const MAX_TASKS: usize = 10_000;
const MAX_ID_BYTES: usize = 100;
const MAX_TITLE_CHARS: usize = 100;
/// The limit on each part of a task's context that comes from a list.
const MAX_CONTEXT_BYTES: usize = 8 * 1024;
const CONTEXT_HEADING: &str =
    "# Context from the task list. Do only the task above: the others are done separately.";

/// One piece of work.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Task {
    /// Names it in this repository, from one backlog to the next: letters, digits, `-`, `_` and `.`.
    pub id: String,
    /// What to do. It is literal, except that each `{{KEY}}` of `args` is filled in.
    pub prompt: String,
    /// The ids of the tasks that must be done first.
    pub after: Vec<String>,
    /// Arguments for its prompt, and for the steps' prompts and commands.
    pub args: BTreeMap<String, String>,
    /// Literal text that follows the prompt, such as the headings above a checklist item. Tasks can share a
    /// part, and editing one does not make a finished task new.
    pub context: Vec<Arc<str>>,
}

impl Task {
    /// A task that waits for no other.
    pub fn new(id: impl Into<String>, prompt: impl Into<String>) -> Self {
        Self { id: id.into(), prompt: prompt.into(), ..Self::default() }
    }

    /// The prompt with its arguments, and then the context. No command in it is run, since it may be anyone's text.
    pub(crate) fn text(&self) -> String {
        self.iter_text_parts().collect()
    }

    /// Yields the parts of [`text`](Self::text), so that its length can be checked before it is allocated.
    fn iter_text_parts(&self) -> impl Iterator<Item = &str> {
        let mut pieces = self.prompt.split("{{");
        let first_piece = pieces.next();
        let substituted = pieces.flat_map(|piece| {
            let argument = piece
                .split_once("}}")
                .and_then(|(key, rest)| Some([self.args.get(key.trim())?, rest]));
            argument.unwrap_or(["{{", piece])
        });
        let heading = (!self.context.is_empty()).then_some(CONTEXT_HEADING);
        let context = heading.into_iter().chain(self.context.iter().map(|text| &**text));
        first_piece.into_iter().chain(substituted).chain(context.flat_map(|text| ["\n\n", text]))
    }

    /// Changes when what is asked for does.
    pub(crate) fn fingerprint(&self) -> String {
        cache::digest(format!("{:?}", (self.prompt.trim(), &self.args)))
    }

    pub(crate) fn validate(&self) -> Result<()> {
        let Self { id, prompt, args, .. } = self;
        let is_plain =
            id.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte));
        let suits_git = !id.starts_with(['.', '-'])
            && !id.contains("..")
            && !id.ends_with('.')
            && !id.ends_with(".lock");
        if !(1..=MAX_ID_BYTES).contains(&id.len()) || !is_plain || !suits_git {
            let hint =
                "it names a branch, so use up to 100 letters, digits, `-`, `_` and inner dots";
            return refuse(format!("{:?} cannot be a task's id", title_of(id)), hint);
        }
        if prompt.trim().is_empty() {
            return refuse(format!("task {id} has no prompt"), "say what the agent should do");
        }
        if self.iter_text_parts().map(str::len).sum::<usize>() > MAX_TEXT_BYTES {
            return refuse(
                format!(
                    "the prompt of task {id}, with its `args`, is larger than the limit of 16 MiB"
                ),
                "put the data in a file, and name the file in the prompt",
            );
        }
        match args.keys().find(|key| !Env::is_valid_name(key)) {
            Some(key) => refuse(
                format!("{key:?} cannot be the name of an argument of task {id}"),
                "name it with letters, digits and `_`",
            ),
            None => Ok(()),
        }
    }
}

/// The first line that says something.
pub(crate) fn title_of(text: &str) -> String {
    let mut lines = text.lines().map(|line| line.trim_start_matches('#').trim());
    let title = lines.find(|line| !line.is_empty()).unwrap_or_default();
    // It goes into a commit's message, which cannot hold a NUL and is shown on terminals.
    title.chars().take(MAX_TITLE_CHARS).map(|it| if it.is_control() { ' ' } else { it }).collect()
}

pub(crate) fn validate_task_count(task_count: usize) -> Result<()> {
    if task_count > MAX_TASKS {
        return refuse(
            format!("there are {task_count} tasks, and the limit is {MAX_TASKS}"),
            "split the backlog",
        );
    }
    Ok(())
}

/// Returns `text` trimmed, as a part of a task's context. If it is cut to the limit, it ends with a notice.
pub(crate) fn truncate_context(text: &str) -> Arc<str> {
    match text.trim() {
        text if text.len() <= MAX_CONTEXT_BYTES => text.into(),
        text => {
            let start = &text[..text.floor_char_boundary(MAX_CONTEXT_BYTES)];
            format!("{start}\n[The rest of this section is omitted.]").into()
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_tasks_own_arguments_are_filled_in_and_only_once() {
        let mut task = Task::new("a", "{{A}} {{ B }} {{C}} !`id` {{");
        task.args = [("A".into(), "{{B}}".into()), ("B".into(), "b".into())].into();
        assert_eq!(task.text(), "{{B}} b {{C}} !`id` {{");
    }
}

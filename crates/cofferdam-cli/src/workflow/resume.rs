//! `cofferdam resume` for a task: its stored flags, under today's settings and flags.

use cofferdam::{PastRun, Repo, Result};
use cofferdam_workflow::{Backlog, SavedTask};

use super::assembly::{Assembly, TaskFlags};
use crate::args::{Sequel, Wording};
use crate::config::{self, each};
use crate::{history, refuse};

/// Returns a backlog that continues the task of `earlier`, with the prompt in `args` as a message.
pub(super) async fn plan_resumed_task(
    repo: &Repo,
    earlier: &PastRun,
    args: Sequel,
) -> Result<Backlog> {
    if args.interactive {
        return refuse(
            "an unfinished task cannot be resumed with --interactive, which would skip its steps",
            "use `cofferdam fork --interactive`, or check out the task's branch",
        );
    }
    let message = match args.task.flagged() {
        Some(Wording::Inline(text)) if !args.task.has_arguments() => Some(text),
        None if !args.task.has_arguments() => None,
        _ => {
            return refuse(
                "a task keeps its own prompt and arguments, so --prompt-file and --arg do not apply",
                "give a message for its agent as PROMPT",
            );
        }
    };
    let saved = SavedTask::load(repo, earlier).await?;
    let mut flags: TaskFlags = serde_json::from_value(saved.note().clone()).unwrap_or_default();
    // A task that another program started has no note, and keeps its check.
    let keeps_check = flags.has_check || saved.note().is_null();
    flags.choice = args.choice.over(flags.choice);
    flags.limits = args.limits.over(flags.limits);
    if keeps_check && flags.limits.check.is_none() {
        flags.limits.check = saved.check().map(str::to_owned);
    }
    let config = config::load(repo, flags.choice.config.as_deref())?;
    history::recover_one(repo, earlier, &config).await?;
    let backlog = Assembly::new(repo.root(), config, flags)?
        .backlog(|sandbox, agent| Backlog::resume(repo, sandbox, agent, saved))
        .await?;
    Ok(each(backlog, message, Backlog::message))
}

//! What a backlog tells its subscribers.

use cofferdam::Event;

use crate::{Task, TaskReport};

/// Something that has happened in a backlog.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub struct Update<'a> {
    /// The task's id. It is empty for the planner, and for the list of tasks.
    pub task: &'a str,
    /// Counted from 1, where a task is tried several times.
    pub attempt: Option<usize>,
    /// What has happened.
    pub news: News<'a>,
}

/// What an [`Update`] says.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub enum News<'a> {
    /// These are the tasks, and so many run at once.
    Listed(&'a [Task], usize),
    /// A line of the task list may not be treated as its author expects.
    Warning(&'a str),
    /// Its sandbox is being opened.
    Opening,
    /// The step with this name begins.
    Step(&'a str),
    /// The work goes back to an agent, for this reason.
    SentBack(&'a str),
    /// It waits for its turn to land.
    Queued,
    /// It is being merged and checked.
    Landing,
    /// An event of its run's.
    Event(&'a Event),
    /// Its sandbox has closed.
    Closed,
    /// This backlog does no more with it.
    Ended(&'a TaskReport),
}

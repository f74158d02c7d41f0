//! Where tasks come from.

mod checklist;
mod json;
mod stories;

use std::path::PathBuf;

use cofferdam::{Command, ErrorKind, Result, read_text};
use serde::Deserialize;

use self::checklist::{Origin, has_items, load_checklist};
use crate::graph::Barrier;
use crate::shop::Shop;
use crate::{Step, Task, host, planner, refuse};

const MAX_ISSUES: usize = 1000;

/// Where a backlog's tasks come from.
#[derive(Clone)]
pub enum Source {
    /// These.
    Tasks(Vec<Task>),
    /// JSON Lines of `id`, `prompt`, `after` and `args`, a JSON array of those, an object with
    /// `userStories`, or a Markdown checklist.
    File(PathBuf),
    /// What this shell command prints on the host, in any of those forms.
    Command(String),
    /// The open GitHub issues with this label, through the host's `gh`. Each has its number as `{{ISSUE}}`.
    GitHub(String),
    /// What an agent plans for a goal. The plan is kept, so the same goal is planned once.
    Plan {
        /// An agent's step, whose prompt has the goal as `{{TASK}}`.
        planner: Box<Step>,
        /// What the tasks are to achieve.
        goal: String,
    },
}

/// The tasks of a source, in the order in which they start.
pub(crate) struct TaskList {
    pub(crate) tasks: Vec<Task>,
    /// The order that the list's layout implies, in addition to each task's `after`.
    pub(crate) barriers: Vec<Barrier>,
    pub(crate) warnings: Vec<ListWarning>,
}

/// A line of a list that may not be treated as its author expects.
pub(crate) struct ListWarning {
    pub(crate) task_id: Option<String>,
    pub(crate) message: String,
}

impl From<Vec<Task>> for TaskList {
    fn from(tasks: Vec<Task>) -> Self {
        Self { tasks, barriers: Vec::new(), warnings: Vec::new() }
    }
}

#[derive(Deserialize)]
struct Issue {
    number: u64,
    title: String,
    body: String,
}

impl Source {
    pub(crate) async fn load_tasks(&self, shop: &Shop) -> Result<TaskList> {
        let as_config_error = |mut error: cofferdam::Error| {
            if error.kind != ErrorKind::Cancelled {
                error.kind = ErrorKind::Config;
            }
            error
        };
        match self {
            Self::Tasks(tasks) => Ok(tasks.clone().into()),
            Self::File(path) => parse_list(&read_text(path)?, &Origin::File(path), shop),
            Self::Command(command) => {
                let printed = host::run_list_command(shop, Command::shell(command))
                    .await
                    .map_err(as_config_error)?;
                let text = printed.trim_start_matches('\u{feff}').replace("\r\n", "\n");
                parse_list(&text, &Origin::Command(command), shop)
            }
            Self::GitHub(label) => {
                let list = Command::new([
                    "gh",
                    "issue",
                    "list",
                    "--state=open",
                    "--json=number,title,body",
                ]);
                let list = list.args([format!("--label={label}"), format!("--limit={MAX_ISSUES}")]);
                let printed = host::run(shop, "gh issue list", list, "").await;
                issues(&printed.map_err(as_config_error)?, label).map(TaskList::from)
            }
            Self::Plan { planner, goal } => {
                planner::plan(shop, planner, goal).await.map(TaskList::from)
            }
        }
    }

    /// A tracker's id stands for the same task however its text is edited. A file's may have been reused.
    pub(crate) fn has_lasting_ids(&self) -> bool {
        matches!(self, Self::Command(_) | Self::GitHub(_))
    }
}

fn parse_list(text: &str, origin: &Origin, shop: &Shop) -> Result<TaskList> {
    let name = match origin {
        Origin::File(path) => path.display().to_string(),
        Origin::Command(_) => "the command's output".to_owned(),
    };
    if text.trim().is_empty() {
        let warning = ListWarning { task_id: None, message: format!("{name} is empty") };
        return Ok(TaskList { warnings: vec![warning], ..Vec::new().into() });
    }
    // A checklist can start with a fenced example.
    let is_json = |_: &String| text.trim_start().starts_with(['{', '[']) || !has_items(text);
    let Some(text) = &json::extract_json(text).filter(is_json) else {
        return load_checklist(text, &name, origin, &shop.journal, shop.repository.root());
    };
    let (list, hint) = if stories::has_user_stories(text) {
        let hint =
            r#"write each story as {"id": "a", "title": "...", "priority": 1, "passes": false}"#;
        (stories::parse_stories(text), hint)
    } else {
        let hint = r#"write each task on a line, as {"id": "a", "prompt": "...", "after": ["b"]}"#;
        (json::tasks(text).map(TaskList::from), hint)
    };
    list.or_else(|problem| refuse(format!("{name}, {problem}"), hint))
}

fn issues(json: &str, label: &str) -> Result<Vec<Task>> {
    let Ok(mut issues) = serde_json::from_str::<Vec<Issue>>(json) else {
        return refuse("gh did not print a list of issues", "use gh 2 or later");
    };
    // GitHub's search gives no more, and says nothing of the rest.
    if issues.len() >= MAX_ISSUES {
        return refuse(
            format!("{MAX_ISSUES} or more issues have the label {label}"),
            "use a label that fewer have",
        );
    }
    issues.sort_by_key(|issue| issue.number);
    let task = |Issue { number, title, body }| Task {
        args: [("ISSUE".to_owned(), u64::to_string(&number))].into(),
        ..Task::new(
            format!("issue-{number}"),
            format!("{title}\n\n{body}").replace("\r\n", "\n").trim(),
        )
    };
    Ok(issues.into_iter().map(task).collect())
}

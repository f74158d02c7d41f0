//! The arguments of `backlog` and `report`, and those that `run` shares.

use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use cofferdam::Budget;
use serde::{Deserialize, Serialize};

use super::Choice;
use super::run::key_and_value;
use crate::config::{Entrant, StrategyKind, parse_duration};

#[derive(Debug, Args)]
pub(crate) struct BacklogArgs {
    /// JSON Lines of {"id", "prompt"}, an object with "userStories", or a Markdown checklist [default: what `[backlog]` names]
    #[arg(value_name = "TASKS_FILE", group = "source")]
    pub(crate) file: Option<PathBuf>,

    /// Take the tasks from what this shell command prints on the host
    #[arg(long, value_name = "COMMAND", group = "source")]
    pub(crate) command: Option<String>,

    /// Take the open GitHub issues that have this label, through gh
    #[arg(long, value_name = "LABEL", group = "source")]
    pub(crate) github: Option<String>,

    /// Have an agent plan the tasks for this goal
    #[arg(long, value_name = "GOAL", group = "source")]
    pub(crate) plan: Option<String>,

    /// Land the tasks on this branch, new or existing [default: the one that is checked out]
    #[arg(long, value_name = "NAME")]
    pub(crate) branch: Option<String>,

    /// Start a new --branch from this revision [default: HEAD]
    #[arg(long, value_name = "REV")]
    pub(crate) base: Option<String>,

    /// Where tasks land: merge-to-head or branch [default: merge-to-head]
    #[arg(long, ignore_case = true, hide_possible_values = true)]
    pub(crate) strategy: Option<StrategyKind>,

    /// Push each task's branch and open a pull request, in place of landing it
    #[arg(long)]
    pub(crate) pull_request: bool,

    /// Start every task from nothing, even one that is done
    #[arg(long)]
    pub(crate) afresh: bool,

    /// Do not make tasks wait because of the list's headings, numbers, P markers or priorities
    #[arg(long)]
    pub(crate) unordered: bool,

    /// Print the results as one JSON object
    #[arg(long)]
    pub(crate) json: bool,

    /// Land a task only if this shell command passes in its sandbox, on the merged files
    #[arg(long, value_name = "COMMAND")]
    pub(crate) check: Option<String>,

    /// Stop once all the agents together have spent this much, as in 5usd or "2m tokens"
    #[arg(long, value_name = "AMOUNT")]
    pub(crate) budget: Option<Budget>,

    /// Run an agent up to this many times in a step [default: 1]
    #[arg(long, value_name = "N")]
    pub(crate) max_iterations: Option<u32>,

    /// Stop an agent that prints nothing for this long [default: 10m]
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    pub(crate) idle_timeout: Option<Duration>,

    /// Stop an agent's step after this long [default: 12h]
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    pub(crate) time_limit: Option<Duration>,

    /// Give {{KEY}} a value in the steps of every task that has none of its own
    #[arg(long = "arg", value_name = "KEY=VALUE", value_parser = key_and_value)]
    pub(crate) args: Vec<(String, String)>,

    #[command(flatten)]
    pub(crate) breadth: Breadth,

    #[command(flatten)]
    pub(crate) choice: Choice,
}

// How much runs side by side.
#[derive(Debug, Default, Args, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Breadth {
    /// Have up to this many sandboxes at once [default: what the engine has room for]
    #[arg(long, short, value_name = "N")]
    pub(crate) jobs: Option<usize>,

    /// Try a task this many times side by side, and land the best that passes the check
    #[arg(long, value_name = "N")]
    pub(crate) attempts: Option<usize>,

    /// Make attempts with this agent, as KIND, KIND:MODEL or :MODEL; give it once for each
    #[arg(long, value_name = "AGENT")]
    pub(crate) attempt_with: Vec<Entrant>,
}

#[derive(Debug, Args)]
pub(crate) struct ReportArgs {
    /// The runs to report on [default: the latest backlog and the runs since, or the last 50 runs]
    #[arg(value_name = "ID")]
    pub(crate) ids: Vec<String>,

    /// Write the page to this file, or with - to stdout [default: in the git folder]
    #[arg(long, short, value_name = "FILE")]
    pub(crate) output: Option<PathBuf>,
}

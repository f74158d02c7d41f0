//! The arguments of the commands about earlier runs.

use std::path::PathBuf;
use std::time::Duration;

use clap::Args;

use super::{Choice, Destination, Limits, Task};
use crate::config::{Size, parse_duration};

#[derive(Debug, clap::Subcommand)]
pub(crate) enum HistoryCommand {
    /// List this repository's runs, newest first
    Ls(LsArgs),
    /// Show where a run's work is, and how the run ended
    Show(Named),
    /// Print what happened in a run
    Logs(LogsArgs),
    /// Print what a run's commits change
    Diff(DiffArgs),
    /// Put a run's conversation where the agent on this machine can resume it
    #[command(
        after_help = "It prints the command to type. ID may also be a conversation's own id."
    )]
    Export(Named),
    /// Open a shell in the sandbox of a run that is going, or was interrupted
    Shell {
        /// A run's id, the start of one, or `last`
        id: String,
    },
    /// Land the commits that a run has parked
    #[command(
        after_help = "Exit status: 0 landed or nothing to land, 2 bad usage, 3 still parked."
    )]
    Land(LandArgs),
    /// Bring home the work of interrupted runs, and destroy their sandboxes
    Recover(RecoverArgs),
    /// Throw away a run's parked commits, snapshots and sandbox
    Discard(Named),
    /// Recover interrupted runs, delete expired machines, and forget old runs whose work has landed
    Gc(GcArgs),
}

#[derive(Debug, Args)]
pub(crate) struct Named {
    /// A run's id or the start of one, a task's id, a branch, or `last`
    pub(crate) id: String,

    /// Print JSON
    #[arg(long)]
    pub(crate) json: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, clap::ValueEnum)]
pub(crate) enum StateKind {
    Running,
    Interrupted,
    Landed,
    Proposed,
    NoChanges,
    Parked,
    Failed,
    Cancelled,
    Discarded,
    Unreadable,
}

#[derive(Debug, Args)]
pub(crate) struct LsArgs {
    /// Only runs in these states
    #[arg(long, value_delimiter = ',', ignore_case = true)]
    pub(crate) state: Vec<StateKind>,

    /// Only runs in sandboxes of this kind, or with this label
    #[arg(long, value_name = "LABEL")]
    pub(crate) sandbox: Option<String>,

    /// Only runs whose work is on this branch, or is meant for it
    #[arg(long, value_name = "NAME")]
    pub(crate) branch: Option<String>,

    /// Only runs that started at most this long ago
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    pub(crate) since: Option<Duration>,

    /// At most this many [default: 20, or all with --json]
    #[arg(long, short = 'n', value_name = "N")]
    pub(crate) limit: Option<usize>,

    /// However many there are
    #[arg(long, short, conflicts_with = "limit")]
    pub(crate) all: bool,

    /// Print JSON
    #[arg(long)]
    pub(crate) json: bool,
}

#[derive(Debug, Args)]
pub(crate) struct LogsArgs {
    #[command(flatten)]
    pub(crate) run: Named,

    /// Keep printing until the run has ended
    #[arg(long, short)]
    pub(crate) follow: bool,

    /// Print the agent's own output stream instead
    #[arg(long)]
    pub(crate) raw: bool,
}

#[derive(Debug, Args)]
pub(crate) struct DiffArgs {
    #[command(flatten)]
    pub(crate) run: Named,

    /// Print what it left uncommitted instead
    #[arg(long)]
    pub(crate) uncommitted: bool,

    /// Print only the files, with their numbers of changed lines
    #[arg(long)]
    pub(crate) stat: bool,
}

#[derive(Debug, Args)]
pub(crate) struct LandArgs {
    #[command(flatten)]
    pub(crate) run: Named,

    /// Land on this branch [default: the one that the work was meant for]
    #[arg(long, value_name = "BRANCH")]
    pub(crate) onto: Option<String>,

    /// Land changes to protected paths too, once you have read them
    #[arg(long)]
    pub(crate) allow_protected: bool,

    /// Land commits that contain a secret too
    #[arg(long)]
    pub(crate) allow_secrets: bool,
}

#[derive(Debug, Args)]
pub(crate) struct RecoverArgs {
    /// A run's id, the start of one, or `last` [default: every interrupted run]
    pub(crate) id: Option<String>,

    /// Fetch up to this much from a sandbox [default: 16g]
    #[arg(long, value_name = "SIZE")]
    pub(crate) max_transfer_size: Option<Size>,

    /// Fetch up to this many files from a sandbox [default: 1000000]
    #[arg(long, value_name = "N")]
    pub(crate) max_transfer_files: Option<u64>,

    /// Take those limits from this file [default: .cofferdam/config.toml]
    #[arg(long, value_name = "FILE")]
    pub(crate) config: Option<PathBuf>,

    /// Print JSON
    #[arg(long)]
    pub(crate) json: bool,
}

#[derive(Debug, Args)]
pub(crate) struct ResumeArgs {
    #[command(flatten)]
    pub(crate) sequel: Sequel,

    /// Carry on from the run's saved work, but not with its conversation
    #[arg(long)]
    pub(crate) new_conversation: bool,
}

#[derive(Debug, Args)]
pub(crate) struct ForkArgs {
    #[command(flatten)]
    pub(crate) sequel: Sequel,

    #[command(flatten)]
    pub(crate) destination: Destination,
}

// What follows an earlier run.
#[derive(Debug, Args)]
pub(crate) struct Sequel {
    #[command(flatten)]
    pub(crate) run: Named,

    #[command(flatten)]
    pub(crate) task: Task,

    #[command(flatten)]
    pub(crate) choice: Choice,

    #[command(flatten)]
    pub(crate) limits: Limits,

    /// Attach this terminal to the agent's own interface
    #[arg(long, short)]
    pub(crate) interactive: bool,
}

#[derive(Debug, Args)]
pub(crate) struct GcArgs {
    /// Say what would be done, and change nothing
    #[arg(long)]
    pub(crate) dry_run: bool,

    /// Forget runs that started more than this long ago [default: 30d]
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    pub(crate) older_than: Option<Duration>,

    /// Look for expired machines of the sandbox in this file [default: .cofferdam/config.toml]
    #[arg(long, value_name = "FILE")]
    pub(crate) config: Option<PathBuf>,

    /// Print JSON
    #[arg(long)]
    pub(crate) json: bool,
}

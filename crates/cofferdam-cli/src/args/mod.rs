//! The command line.

mod backlog;
mod history;
mod init;
mod run;

use clap::{Args, Parser};

pub(crate) use self::backlog::{BacklogArgs, Breadth, ReportArgs};
pub(crate) use self::history::{
    DiffArgs, ForkArgs, GcArgs, HistoryCommand, LandArgs, LogsArgs, LsArgs, Named, RecoverArgs,
    ResumeArgs, Sequel, StateKind,
};
pub(crate) use self::init::InitArgs;
pub(crate) use self::run::{
    Choice, Destination, InteractiveArgs, Limits, RunArgs, Task, Tuning, Wording,
};

/// Runs AI coding agents unattended in sandboxes, and lands their commits.
#[derive(Debug, Parser)]
#[command(name = "cofferdam", version)]
pub(crate) struct CommandLine {
    #[command(subcommand)]
    pub(crate) command: Subcommand,
}

#[derive(Debug, clap::Subcommand)]
pub(crate) enum Subcommand {
    /// Give an agent a task, and land its commits
    #[command(after_help = "Flags beat the configuration file, which beats the defaults.\n\
        Exit status: 0 landed or no changes, 1 failed, 2 nothing started, 3 parked, 130 cancelled.")]
    Run(RunArgs),
    /// Do many tasks side by side, and land them one at a time, each checked as merged
    #[command(after_help = "Run again, it skips what is done and carries on with the rest.\n\
        Exit status: 0 all done, 1 some failed, 2 nothing started, 3 some parked, 130 cancelled.")]
    Backlog(BacklogArgs),
    /// Write a web page about the latest backlog, or about runs, and print its path
    Report(ReportArgs),
    /// Work with an agent, or a shell, in a sandbox on this terminal, and land the commits
    #[command(after_help = "A prompt becomes the first message. The exit status is as for `run`.")]
    Interactive(InteractiveArgs),
    /// Carry on an unfinished run from its saved work or, with a prompt, any run's conversation
    #[command(
        after_help = "It keeps the run's prompt and flags, unless you give others, and reads the configuration afresh.\n\
        ID may also be a conversation's own id. The exit status is as for `run`."
    )]
    Resume(ResumeArgs),
    /// Start a new run from a copy of a run's conversation
    #[command(
        after_help = "If that run's commits wait on a branch, the fork starts from them, on a branch of its own.\n\
        ID may also be a conversation's own id. The exit status is as for `run`."
    )]
    Fork(ForkArgs),
    #[command(flatten)]
    History(HistoryCommand),
    /// Write settings, a prompt and, for a container, a Dockerfile to .cofferdam
    #[command(
        after_help = "On a terminal it asks for what no flag gives. It never overwrites a file."
    )]
    Init(InitArgs),
    /// Check git, the sandbox, its image, the agent and its key
    #[command(after_help = "Exit status: 0 if a run would start, 1 if not.")]
    Doctor(DoctorArgs),
    /// Make shell completions, man pages or a JSON Schema for the configuration
    #[command(subcommand)]
    Generate(crate::generate::Product),
    #[cfg(any(feature = "docker", feature = "podman"))]
    #[command(flatten)]
    Images(crate::images::Command),
}

#[derive(Debug, Args)]
pub(crate) struct DoctorArgs {
    /// Print the findings as one JSON object
    #[arg(long)]
    pub(crate) json: bool,

    #[command(flatten)]
    pub(crate) choice: Choice,
}

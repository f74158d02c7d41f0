//! Reads the command line, sets the process up, and hands over to the command.

use std::ffi::OsString;
use std::process::ExitCode;

use clap::Parser;
use cofferdam::{Error, ErrorKind, Result};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tracing_subscriber::filter::LevelFilter;

use crate::args::{CommandLine, Subcommand};
use crate::status::{FAILED, NOTHING_STARTED};
use crate::{doctor, generate, history, init, render, run, sequel, workflow};

pub(crate) fn command_line(words: &[OsString]) -> ExitCode {
    allow_more_open_files();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let runtime = runtime.expect("the system gives a process an event queue");
    let exit_code = run_command(words, &runtime);
    runtime.block_on(render::output::finish_output(exit_code))
}

fn run_command(words: &[OsString], runtime: &tokio::runtime::Runtime) -> ExitCode {
    let command = match CommandLine::try_parse_from(words) {
        Ok(line) => line.command,
        Err(usage) => return show_usage(&usage, words),
    };
    if std::env::var_os("COFFERDAM_DEBUG").is_some() {
        // Not bridged to `log`, where bollard writes request bodies.
        let subscriber = tracing_subscriber::fmt().with_max_level(LevelFilter::DEBUG);
        subscriber
            .with_timer(tracing_subscriber::fmt::time::uptime())
            .with_writer(|| render::output::ProgressWriter)
            .init();
    }
    match command {
        Subcommand::Run(args) => runtime.block_on(run::command(args)),
        Subcommand::Backlog(args) => runtime.block_on(workflow::backlog(args)),
        Subcommand::Report(args) => exit_with(runtime.block_on(workflow::report(args))),
        Subcommand::Interactive(args) => runtime
            .block_on(run::attend(args.json, async |repo, progress| {
                run::interact(repo, args, progress).await
            })),
        Subcommand::Resume(args) => runtime.block_on(sequel::resume_run_or_task(args)),
        Subcommand::Fork(args) => runtime
            .block_on(run::attend(args.sequel.run.json, async |repo, progress| {
                sequel::fork(repo, args, progress).await
            })),
        Subcommand::History(command) => runtime.block_on(history::command(command)),
        Subcommand::Init(args) => exit_with(runtime.block_on(init::command(args))),
        Subcommand::Generate(product) => exit_with(generate::generate(product)),
        Subcommand::Doctor(args) => runtime.block_on(doctor::command(args)),
        #[cfg(any(feature = "docker", feature = "podman"))]
        Subcommand::Images(command) => exit_with(runtime.block_on(crate::images::command(command))),
    }
}

fn exit_with(result: Result<()>) -> ExitCode {
    let Err(error) = result else { return ExitCode::SUCCESS };
    render::error(&error);
    ExitCode::from(match error.kind {
        ErrorKind::Image | ErrorKind::Internal => FAILED,
        _ => NOTHING_STARTED,
    })
}

/// The usual 1024, or 256 on macOS, is too few for the connections of several sandboxes.
fn allow_more_open_files() {
    /// The most that macOS grants.
    const WANTED: u64 = 10_240;
    let limit = getrlimit(Resource::Nofile);
    let current = limit.current.map(|now| now.max(WANTED).min(limit.maximum.unwrap_or(u64::MAX)));
    let _ = setrlimit(Resource::Nofile, Rlimit { current, ..limit });
}

/// Help and the version come this way too.
fn show_usage(usage: &clap::Error, words: &[OsString]) -> ExitCode {
    let print_result = usage.print();
    if !usage.use_stderr() {
        print_result.unwrap_or_else(render::output::record_stdout_error);
        return ExitCode::SUCCESS;
    }
    if words.iter().any(|word| word == "--json") {
        let error =
            Error::new(ErrorKind::Config, cause_of(usage)).with_hint("see cofferdam --help");
        match words.get(1).is_some_and(|verb| verb == "backlog") {
            true => workflow::show_refusal(&error),
            false => render::json(&Err(error)),
        }
    }
    ExitCode::from(NOTHING_STARTED)
}

/// The first paragraph, as one line. What is missing, or may be chosen, is below its first line.
fn cause_of(usage: &clap::Error) -> String {
    let text = usage.to_string();
    let lines = text.trim_start_matches("error: ").lines().map(str::trim);
    lines.take_while(|line| !line.is_empty()).collect::<Vec<_>>().join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_cause_of_bad_usage_names_what_is_missing() {
        let command = clap::Command::new("show").arg(clap::Arg::new("ID").required(true));
        let cause = cause_of(&command.try_get_matches_from(["show"]).unwrap_err());
        assert_eq!(cause, "the following required arguments were not provided: <ID>");
    }
}

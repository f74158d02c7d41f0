//! Development tasks, run as `cargo xtask`.

mod bench;
mod cargo;
mod demo;
mod dist;
mod installs;
mod lab;
mod layers;
mod lint;
mod live;
mod outside;
mod packages;
mod process;
mod record;
mod test;

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;

#[derive(Debug, Parser)]
#[command(bin_name = "cargo xtask", about = "Development tasks for Cofferdam")]
enum Task {
    /// Show the main job, with a scripted agent in the native sandbox
    Demo,
    /// Run all tests; as root on Debian, install and start real engines for them
    Test {
        /// Run only the tests whose names contain this
        filter: Option<String>,
    },
    /// Install and download what the lab needs, ahead of time (as root on Debian)
    Fetch,
    /// Run rustfmt, clippy, shellcheck and the crate-layering check
    Lint,
    /// Install from git, from the packages and as a library, and do the main job with each (as root on Debian)
    Installs,
    /// Make the release archive for this machine's system
    Dist,
    /// Time Cofferdam beside Sandcastle (as root on Debian)
    Bench {
        /// Run only the rows whose names contain this, or any of several such as "ssh|gateway"
        filter: Option<String>,
    },
    /// Record the real agents' output for the parsers' tests (as root on Debian)
    Record {
        /// Such as codex or, to pin another version first, codex@1.2.3 [default: all]
        agents: Vec<String>,
    },
    /// Run one task on a real Hetzner server, with HCLOUD_TOKEN; this costs money
    TryHetzner {
        /// Such as hel1
        location: Option<String>,
    },
    /// Run a command, such as bash, in a fresh lab (as root on Debian)
    Lab {
        #[arg(required = true, trailing_var_arg = true)]
        command: Vec<OsString>,
    },
    /// The agent of the gateway's benchmark
    #[command(hide = true)]
    Load { server: String },
    /// The lab's own side of the tasks above
    #[command(hide = true)]
    InsideLab {
        folder: PathBuf,
        #[command(subcommand)]
        job: lab::Job,
    },
}

fn main() -> ExitCode {
    let done = match Task::parse() {
        Task::Demo => demo::run(),
        Task::Test { filter } => test::run(filter.as_deref()),
        Task::TryHetzner { location } => live::hetzner(location.as_deref()),
        Task::Record { agents } => record::run(&agents),
        Task::Fetch => lab::Lab::prepare().map(drop),
        Task::Installs => installs::run(),
        Task::Dist => dist::run(),
        Task::Lint => lint::run(),
        Task::Bench { filter } => bench::run(filter.as_deref()),
        Task::Lab { command } => lab::Lab::prepare()
            .and_then(|lab| lab.enter(["command".into()].into_iter().chain(command))),
        Task::Load { server } => bench::gateway::load(&server),
        Task::InsideLab { folder, job } => lab::serve(&folder, job),
    };
    done.map_or_else(
        |error| {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}

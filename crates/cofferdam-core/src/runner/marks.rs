//! Finds the processes of a task, however they have detached themselves.
//!
//! A process group or a variable is shed by `setsid` or `env -i`. So each task gets its own huge
//! value of `RLIMIT_RSS`, which Linux does not enforce, every descendant inherits, and
//! `/proc/PID/stat` shows to plain `sh`.

use crate::{Command, RunId};

pub(super) const SWEEP: &str = include_str!("sweep.sh");
const MARK: &str = include_str!("mark.sh");

const MARKS_PER_SANDBOX: u64 = 1 << 16;
/// In KiB, so 256 PiB: no program that reads the limit will think memory scarce.
const LOWEST: u64 = 1 << 48;

/// The range of marks that belongs to one sandbox.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Marks(u64);

/// The mark of one task.
#[derive(Debug, Clone, Copy)]
pub struct Mark(u64);

impl Marks {
    /// The range of the sandbox `id`, which is the same in every process.
    pub(crate) fn of(id: &RunId) -> Self {
        let spread = u64::from_str_radix(&crate::cache::digest(id.as_str())[..8], 16)
            .expect("a digest is hexadecimal");
        Self(LOWEST + spread * MARKS_PER_SANDBOX)
    }

    /// For processes that belong to the sandbox but to no task.
    pub(crate) fn first(self) -> Mark {
        Mark(self.0)
    }

    pub(super) fn nth(self, task: u64) -> Mark {
        Mark(self.0 + 1 + task % (MARKS_PER_SANDBOX - 1))
    }

    /// Kills every process in the range, and succeeds if there was none.
    pub(crate) fn kill_all(self) -> Command {
        let last = self.0 + MARKS_PER_SANDBOX - 1;
        Command::shell(SWEEP).args(["KILL".to_owned(), self.0.to_string(), last.to_string()])
    }
}

impl Mark {
    /// A command line that runs `argv` with this mark.
    pub(crate) fn apply(self, argv: Vec<String>) -> Vec<String> {
        // By its full path, since a task's own `PATH` need not hold a shell.
        Command::new(["/bin/sh", "-c", MARK, "sh", &self.0.to_string()]).args(argv).argv
    }

    pub(super) fn sweep_args(self, signal: &str) -> [String; 3] {
        [signal.to_owned(), self.0.to_string(), self.0.to_string()]
    }
}

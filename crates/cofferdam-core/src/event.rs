use serde::{Deserialize, Serialize};

use crate::{Iteration, Refusal, Report, RunId};

/// One step of a run. The terminal, the log and library subscribers all read the same events, in
/// the same order, with secrets already redacted.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "event", rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Event {
    /// A sandbox is about to be made.
    Started {
        /// The run's id.
        id: RunId,
        /// The sandbox's label.
        sandbox: String,
        /// The branch that the work is meant for; `None` on a detached HEAD.
        target: Option<String>,
    },
    /// The run has moved on.
    Phase {
        /// What it does now.
        phase: Phase,
    },
    /// The agent is starting.
    IterationStarted {
        /// Counted from 1.
        number: u32,
        /// The last iteration that may run, as things stand.
        limit: u32,
        /// The agent's name.
        agent: String,
    },
    /// The agent's own words.
    Text {
        /// One or more lines.
        text: String,
    },
    /// The agent started a tool.
    ToolCall {
        /// The tool's name.
        name: String,
        /// Its main argument, shortened.
        input: String,
    },
    /// Cofferdam started a hook, the check or another command of the user's.
    Command {
        /// The command.
        command: String,
    },
    /// A line from such a command, or one of the agent's diagnostics.
    Output {
        /// The line.
        line: String,
    },
    /// The agent has stopped.
    IterationFinished {
        /// Its timing, usage and cost.
        iteration: Iteration,
    },
    /// The model's service refuses requests for now, so the run waits.
    Waiting {
        /// When the agent starts again, in RFC 3339 and UTC.
        until: String,
        /// What the agent said.
        reason: String,
    },
    /// A new commit is safe on the host.
    Committed {
        /// Its id.
        commit: String,
        /// The first line of its message.
        subject: String,
    },
    /// The check has ended.
    Checked {
        /// Whether it passed.
        passed: bool,
    },
    /// The gateway refused a request. Further ones to the same host are only counted.
    Refused {
        /// The host's name or address.
        host: String,
        /// The port.
        port: u16,
        /// Why.
        refusal: Refusal,
    },
    /// Something that the user should know, though the run goes on.
    Warning {
        /// What happened.
        message: String,
    },
    /// The run is over.
    Finished {
        /// Its result.
        report: Box<Report>,
    },
}

/// What a run is doing.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Phase {
    /// Making the private repository.
    Preparing,
    /// Starting the sandbox.
    Starting,
    /// Running hooks.
    Hooks,
    /// The agent is at work.
    Working,
    /// A person is at the sandbox's terminal. Draw nothing until the next phase.
    Interactive,
    /// Waiting for the model's service.
    Waiting,
    /// Bringing work back to the host.
    Saving,
    /// Running the check.
    Checking,
    /// Moving a branch.
    Landing,
    /// Destroying the sandbox.
    Closing,
}

use std::time::SystemTime;

use crate::{Error, ExitStatus, Usage};

/// Turns an agent's stdout into events.
pub trait StreamParser: Send {
    /// Reads one line, without its line ending. A line that it does not know yields nothing.
    fn parse(&mut self, line: &[u8], events: &mut Vec<AgentEvent>);

    /// Returns whether `line` is a fragment of a reply that is still streaming. It is parsed, but not
    /// logged: fragments repeat the reply, and a secret that spans two of them would not be redacted.
    fn is_fragment(&self, _line: &[u8]) -> bool {
        false
    }

    /// Called once, after the last line, with the exit status unless the program had to be stopped.
    fn end(&mut self, _status: Option<ExitStatus>, _events: &mut Vec<AgentEvent>) {}

    /// Whether the program has succeeded if it exits with `status`, given what it has printed.
    fn is_success(&self, status: ExitStatus) -> bool {
        status.success()
    }

    /// Whether every successful stream holds an [`AgentEvent::Finished`].
    fn promises_final_event(&self) -> bool;
}

/// Something that an agent said or did.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub enum AgentEvent {
    /// The id of the agent's conversation.
    Session(String),
    /// The agent's own words: whole lines or blocks, never an echo or a tool's output.
    Text(String),
    /// The agent started a tool.
    ToolCall {
        /// The tool's name.
        name: String,
        /// Its main argument, such as a command or a path.
        input: String,
    },
    /// A tool returned.
    ToolResult,
    /// Something worth showing that is not part of the reply, such as a retry.
    Notice(String),
    /// What the iteration has used so far.
    Spent {
        /// Tokens.
        usage: Option<Usage>,
        /// US dollars.
        cost: Option<f64>,
    },
    /// The tokens of the whole conversation, from a program that counts its earlier iterations too.
    SpentInAll(Usage),
    /// The model's service refuses requests until this time.
    LimitResets(SystemTime),
    /// The agent has ended its turn.
    Finished,
    /// The agent goes on, though it had ended its turn.
    Continued,
    /// The agent cannot go on. It is stopped at once.
    Failed(Error),
}

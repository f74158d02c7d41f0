//! What holds for every adapter.

mod commands;
mod streams;
mod unrecorded;

use cofferdam_core::{Agent, AgentEvent, ExitStatus};
use serde_json::Value;

use crate::{ClaudeCode, Codex, Copilot, Gemini, OpenCode, Pi};

/// Those whose programs can be had.
fn obtainable() -> [Box<dyn Agent>; 6] {
    [
        Box::new(ClaudeCode::default()),
        Box::new(Codex::default()),
        Box::new(Copilot::new("gpt-4.1")),
        Box::new(Gemini::default()),
        Box::new(OpenCode::default()),
        Box::new(Pi::default()),
    ]
}

/// The last line of a recording holds its exit status.
fn events_in(agent: &dyn Agent, stream: &str) -> Vec<AgentEvent> {
    let (mut parser, mut events) = (agent.parser(), Vec::new());
    stream.lines().for_each(|line| parser.parse(line.as_bytes(), &mut events));
    let last: Option<Value> = stream.lines().last().and_then(|line| line.parse().ok());
    let status = last.and_then(|last| last["exit"].as_i64()?.try_into().ok());
    parser.end(status.map(ExitStatus), &mut events);
    events
}

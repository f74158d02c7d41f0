//! Reads `opencode run --format json`, which tells of a tool only once it has ended.

use cofferdam_core::{AgentEvent, Error, ExitStatus, StreamParser};
use serde_json::Value;

use super::TITLE;
use crate::failure::failure;
use crate::reading::{Tally, count, kind_of, said, session, text, tool_call, usage, whole};

/// It exits so if it has printed any error, even one that it recovered from.
const AFTER_ERROR: ExitStatus = ExitStatus(1);

#[derive(Default)]
pub(super) struct Parser {
    tally: Tally,
    has_session: bool,
    /// After a tool it goes on, even if the service says that the model has stopped.
    step_ran_tool: bool,
    overflow: Overflow,
}

/// When the service refuses a request as too long, it has the model sum up, and goes on from that.
#[derive(Default)]
enum Overflow {
    #[default]
    None,
    SummingUp(Error),
    Recovered,
}

impl StreamParser for Parser {
    fn parse(&mut self, line: &[u8], events: &mut Vec<AgentEvent>) {
        let kind @ ("step_start" | "text" | "tool_use" | "step_finish" | "error") = kind_of(line)
        else {
            return;
        };
        let event = whole(line);
        if !std::mem::replace(&mut self.has_session, true) {
            events.extend(session(&event["sessionID"]));
        }
        let part = &event["part"];
        match kind {
            "step_start" => {
                self.step_ran_tool = false;
                events.push(AgentEvent::Continued);
            }
            // What it tells the model after a compaction, whose summary looked like a reply.
            "text" if part["synthetic"] == true => events.push(AgentEvent::Continued),
            "text" if matches!(self.overflow, Overflow::SummingUp(_)) => {}
            "text" => events.extend(said(&part["text"])),
            "tool_use" => {
                self.step_ran_tool |= part["metadata"]["providerExecuted"] != true;
                events.push(tool_call(text(&part["tool"]), &part["state"]["input"]));
            }
            "step_finish" => self.step(part, events),
            _ if event["error"]["name"] == "ContextOverflowError" => {
                let error = sort(&event["error"]).with_hint("give it a smaller task");
                events.push(AgentEvent::Notice("the request was too long, so it sums up".into()));
                self.overflow = Overflow::SummingUp(error);
            }
            _ => events.push(AgentEvent::Failed(sort(&event["error"]))),
        }
    }

    fn end(&mut self, status: Option<ExitStatus>, events: &mut Vec<AgentEvent>) {
        if let (Overflow::SummingUp(error), Some(AFTER_ERROR)) = (&self.overflow, status) {
            events.push(AgentEvent::Failed(error.clone()));
        }
    }

    fn is_success(&self, status: ExitStatus) -> bool {
        status.success() || matches!((&self.overflow, status), (Overflow::Recovered, AFTER_ERROR))
    }

    fn promises_final_event(&self) -> bool {
        true
    }
}

impl Parser {
    fn step(&mut self, step: &Value, events: &mut Vec<AgentEvent>) {
        let (tokens, cache) = (&step["tokens"], &step["tokens"]["cache"]);
        let mut used =
            usage([&tokens["input"], &cache["read"], &cache["write"], &tokens["output"]]);
        used.output_tokens = used.output_tokens.saturating_add(count(&tokens["reasoning"]));
        events.push(self.tally.add(used, &step["cost"]));
        events.push(match text(&step["reason"]) {
            "tool-calls" => AgentEvent::ToolResult,
            "stop" if matches!(self.overflow, Overflow::SummingUp(_)) => {
                self.overflow = Overflow::Recovered;
                AgentEvent::Continued
            }
            "stop" if self.step_ran_tool => AgentEvent::ToolResult,
            "stop" => AgentEvent::Finished,
            reason => AgentEvent::Notice(format!("the model stopped for the reason {reason:?}")),
        });
    }
}

fn sort(error: &Value) -> Error {
    let (name, data) = (text(&error["name"]), &error["data"]);
    let body = whole(text(&data["responseBody"]).as_bytes());
    let code = body["error"]["code"].as_str().map(|code| format!(" ({code})")).unwrap_or_default();
    let status = data["statusCode"].as_u64().or((name == "ProviderAuthError").then_some(401));
    failure(TITLE, status, &format!("{}{code}", data["message"].as_str().unwrap_or(name)))
}

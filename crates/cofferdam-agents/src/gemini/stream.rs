//! Reads `gemini --output-format stream-json`, whose text comes in pieces.

use cofferdam_core::{AgentEvent, Error, ExitStatus, StreamParser};
use serde_json::Value;

use super::TITLE;
use crate::failure::{failure, status_in};
use crate::reading::{kind_of, session, text, tool_call, usage_with_cache_in_input, whole};

/// A longer line is passed on in parts.
const MAX_PENDING_BYTES: usize = 1 << 20;
/// In these cases it sends no request, prints no error and reports `success`.
const NO_RESPONSE: &str = "it ended without a response from the model: the prompt and the \
    conversation exceed the context window, or a hook stopped it";

#[derive(Default)]
pub(super) struct Parser {
    /// The line that is not whole yet.
    pending: String,
    /// Held until the exit status, which is all that tells the service's HTTP status.
    trouble: Option<String>,
    /// Why it has stopped short. Of a loop, or of too many turns, its result still says `success`.
    halt: Option<String>,
    /// Whether the model has sent text or a tool call.
    has_response: bool,
}

impl StreamParser for Parser {
    fn parse(&mut self, line: &[u8], events: &mut Vec<AgentEvent>) {
        match kind_of(line) {
            "init" => events.extend(session(&whole(line)["session_id"])),
            "message" => self.message(&whole(line), events),
            "tool_use" => {
                self.has_response = true;
                self.flush(events);
                let event = whole(line);
                events.push(tool_call(text(&event["tool_name"]), &event["parameters"]));
            }
            "tool_result" => events.push(AgentEvent::ToolResult),
            "error" => {
                let event = whole(line);
                let complaint = text(&event["message"]);
                if event["severity"] == "error" || complaint.starts_with("Loop detected") {
                    self.halt = Some(complaint.to_owned());
                }
                events.push(AgentEvent::Notice(complaint.to_owned()));
            }
            "result" => self.result(&whole(line), events),
            _ => {}
        }
    }

    fn end(&mut self, status: Option<ExitStatus>, events: &mut Vec<AgentEvent>) {
        self.flush(events);
        events.extend(self.trouble.take().map(|cause| AgentEvent::Failed(sort(&cause, status))));
    }

    fn is_fragment(&self, line: &[u8]) -> bool {
        kind_of(line) == "message" && whole(line)["delta"] == true
    }

    fn promises_final_event(&self) -> bool {
        true
    }
}

impl Parser {
    fn message(&mut self, message: &Value, events: &mut Vec<AgentEvent>) {
        if message["role"] != "assistant" {
            return;
        }
        self.halt = None;
        self.has_response = true;
        let mut piece = text(&message["content"]);
        if let Some((lines, rest)) = piece.rsplit_once('\n') {
            events.push(AgentEvent::Text(std::mem::take(&mut self.pending) + lines));
            piece = rest;
        }
        self.pending += piece;
        if self.pending.len() > MAX_PENDING_BYTES {
            self.flush(events);
        }
    }

    fn flush(&mut self, events: &mut Vec<AgentEvent>) {
        if !self.pending.is_empty() {
            events.push(AgentEvent::Text(std::mem::take(&mut self.pending)));
        }
    }

    fn result(&mut self, result: &Value, events: &mut Vec<AgentEvent>) {
        self.flush(events);
        let stats = &result["stats"];
        // Its count of output leaves out the model's thoughts, which the total includes.
        let [input, total] = ["input_tokens", "total_tokens"].map(|name| stats[name].as_u64());
        let output = total.zip(input).map(|(total, input)| total.saturating_sub(input));
        let counts = [&stats["input_tokens"], &stats["cached"], &Value::Null, &output.into()];
        events
            .push(AgentEvent::Spent { usage: Some(usage_with_cache_in_input(counts)), cost: None });
        if !self.has_response {
            self.halt.get_or_insert(NO_RESPONSE.to_owned());
        }
        if result["status"] == "success" && self.halt.is_none() {
            events.push(AgentEvent::Finished);
        } else {
            let cause = result["error"]["message"].as_str().or(self.halt.as_deref());
            self.trouble = Some(cause.unwrap_or_default().to_owned());
        }
    }
}

/// It exits with the service's HTTP status, of which only the low byte arrives.
fn sort(cause: &str, status: Option<ExitStatus>) -> Error {
    let is_exit = |http: &u16| status == Some(ExitStatus(i32::from(http % 256)));
    let by_exit = [400, 401, 402, 403, 429, 500, 502, 503, 504, 529].into_iter().find(is_exit);
    failure(TITLE, by_exit.map(u64::from).or(status_in(cause)), cause)
}

//! Reads `pi --mode json`. Pi exits with 0 even when it has failed.

use cofferdam_core::{AgentEvent, StreamParser};
use serde_json::Value;

use super::TITLE;
use crate::failure::{failure, retry, status_in};
use crate::reading::{Tally, items, kind_of, said, session, text, tool_call, usage, whole};

#[derive(Default)]
pub(super) struct Parser {
    tally: Tally,
    /// Why the latest request failed, if it did.
    trouble: Option<String>,
}

impl StreamParser for Parser {
    fn parse(&mut self, line: &[u8], events: &mut Vec<AgentEvent>) {
        match kind_of(line) {
            "session" => events.extend(session(&whole(line)["id"])),
            "message_end" => self.message(&whole(line)["message"], events),
            "tool_execution_start" => {
                let event = whole(line);
                events.push(tool_call(text(&event["toolName"]), &event["args"]));
            }
            "tool_execution_end" => events.push(AgentEvent::ToolResult),
            "auto_retry_start" => events
                .extend(self.trouble.iter().map(|cause| retry(TITLE, status_in(cause), cause))),
            "compaction_end" => events.extend(self.spent(&whole(line)["result"])),
            "entry_appended" => events.extend(self.spent(&whole(line)["entry"])),
            "agent_settled" => {
                let aborted = (whole(line)["aborted"] == true).then(|| "it was aborted".to_owned());
                events.push(match self.trouble.take().or(aborted) {
                    Some(cause) => AgentEvent::Failed(failure(TITLE, status_in(&cause), &cause)),
                    None => AgentEvent::Finished,
                });
            }
            _ => {}
        }
    }

    fn is_fragment(&self, line: &[u8]) -> bool {
        kind_of(line) == "message_update"
    }

    fn promises_final_event(&self) -> bool {
        true
    }
}

impl Parser {
    fn message(&mut self, message: &Value, events: &mut Vec<AgentEvent>) {
        events.extend(self.spent(message));
        if message["role"] != "assistant" {
            return;
        }
        let reason = text(&message["stopReason"]);
        if matches!(reason, "error" | "aborted") {
            self.trouble = Some(message["errorMessage"].as_str().unwrap_or(reason).into());
            return;
        }
        self.trouble = (reason == "length").then(|| "the model ran out of output tokens".into());
        let blocks = items(&message["content"]).filter(|block| block["type"] == "text");
        events.extend(blocks.filter_map(|block| said(&block["text"])));
    }

    /// Besides the model's own messages, tools, compaction and keeping the cache warm all spend.
    fn spent(&mut self, spender: &Value) -> Option<AgentEvent> {
        let spent = spender.get("usage")?;
        let counts = ["input", "cacheRead", "cacheWrite", "output"].map(|name| &spent[name]);
        Some(self.tally.add(usage(counts), &spent["cost"]["total"]))
    }
}

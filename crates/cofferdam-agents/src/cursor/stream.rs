//! Reads `cursor-agent --output-format stream-json`. A failure may end it with no result.

use cofferdam_core::{AgentEvent, StreamParser};
use serde_json::Value;

use super::TITLE;
use crate::failure::{failure, status_in};
use crate::reading::{items, kind_of, said, session, text, tool_call, usage, whole};

pub(super) struct Parser;

impl StreamParser for Parser {
    fn parse(&mut self, line: &[u8], events: &mut Vec<AgentEvent>) {
        let kind @ ("system" | "assistant" | "tool_call" | "result") = kind_of(line) else {
            return;
        };
        let event = whole(line);
        match (kind, text(&event["subtype"])) {
            ("system", "init") => events.extend(session(&event["session_id"])),
            ("assistant", _) => events
                .extend(items(&event["message"]["content"]).filter_map(|it| said(&it["text"]))),
            ("tool_call", "started") => events.extend(tool(&event["tool_call"])),
            ("tool_call", "completed") => events.push(AgentEvent::ToolResult),
            ("result", _) => result(&event, events),
            _ => {}
        }
    }

    fn promises_final_event(&self) -> bool {
        true
    }
}

/// A call is `{"readToolCall": {"args": …}}`, or for other tools `{"function": {"name": …}}`.
fn tool(call: &Value) -> Option<AgentEvent> {
    call.as_object()?.iter().find_map(|(key, call)| match key.strip_suffix("ToolCall") {
        Some(name) => Some(tool_call(name, &call["args"])),
        None => {
            Some(tool_call(call["name"].as_str()?, &whole(text(&call["arguments"]).as_bytes())))
        }
    })
}

fn result(result: &Value, events: &mut Vec<AgentEvent>) {
    if let Some(spent) = result.get("usage") {
        let names = ["inputTokens", "cacheReadTokens", "cacheWriteTokens", "outputTokens"];
        events
            .push(AgentEvent::Spent { usage: Some(usage(names.map(|it| &spent[it]))), cost: None });
    }
    let cause = text(&result["result"]);
    events.push(match result["subtype"] == "success" && result["is_error"] != true {
        true => AgentEvent::Finished,
        false => AgentEvent::Failed(failure(TITLE, status_in(cause), cause)),
    });
}

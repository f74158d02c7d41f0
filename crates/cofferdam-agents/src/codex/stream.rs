//! Reads `codex exec --json`, and the line that `launch.sh` adds.

use std::time::SystemTime;

use cofferdam_core::{AgentEvent, StreamParser};
use serde_json::Value;

use super::TITLE;
use super::reset_time::{parse_reset_time, parse_utc_offset};
use crate::failure::{failure, retry, status_in};
use crate::reading::{
    items, kind_of, said, session, text, tool_call, usage_with_cache_in_input, whole,
};

#[derive(Default)]
pub(super) struct Parser {
    spoke_since_last_tool: bool,
    /// A command that was left running can end after the reply. Its result would wipe that out, so
    /// it is held until there are more words.
    holds_result: bool,
    /// The sandbox's time zone, in seconds east of UTC.
    utc_offset: i64,
}

impl StreamParser for Parser {
    fn parse(&mut self, line: &[u8], events: &mut Vec<AgentEvent>) {
        match kind_of(line) {
            "cofferdam.time_zone" => {
                self.utc_offset = parse_utc_offset(text(&whole(line)["utc_offset"])).unwrap_or(0);
            }
            "thread.started" => events.extend(session(&whole(line)["thread_id"])),
            "item.started" => {
                if let Some(call) = tool(&whole(line)["item"]) {
                    self.start_tool();
                    events.push(call);
                }
            }
            "item.completed" => self.completed(&whole(line)["item"], events),
            "turn.completed" => {
                let event = whole(line);
                let names = ["input", "cached_input", "cache_write_input", "output"];
                let counts = names.map(|name| &event["usage"][format!("{name}_tokens")]);
                events.push(AgentEvent::SpentInAll(usage_with_cache_in_input(counts)));
                events.push(AgentEvent::Finished);
            }
            // These come in turns that succeed, too.
            "error" => {
                let event = whole(line);
                let cause = text(&event["message"]);
                events.push(retry(TITLE, status_in(cause), cause));
            }
            "turn.failed" => {
                let event = whole(line);
                let cause = text(&event["error"]["message"]);
                let reset_time = parse_reset_time(cause, self.utc_offset, SystemTime::now());
                events.extend(reset_time.map(AgentEvent::LimitResets));
                events.push(AgentEvent::Failed(failure(TITLE, status_in(cause), cause)));
            }
            _ => {}
        }
    }

    fn promises_final_event(&self) -> bool {
        true
    }
}

impl Parser {
    fn start_tool(&mut self) {
        self.spoke_since_last_tool = false;
        self.holds_result = false;
    }

    fn completed(&mut self, item: &Value, events: &mut Vec<AgentEvent>) {
        match text(&item["type"]) {
            "agent_message" => {
                let Some(words) = said(&item["text"]) else { return };
                events.extend(
                    std::mem::take(&mut self.holds_result).then_some(AgentEvent::ToolResult),
                );
                self.spoke_since_last_tool = true;
                events.push(words);
            }
            "error" => events.push(AgentEvent::Notice(text(&item["message"]).to_owned())),
            "file_change" => {
                self.start_tool();
                events.extend(items(&item["changes"]).map(|change| tool_call("edit", change)));
                events.push(AgentEvent::ToolResult);
            }
            _ if tool(item).is_none() => {}
            _ if self.spoke_since_last_tool => self.holds_result = true,
            _ => events.push(AgentEvent::ToolResult),
        }
    }
}

fn tool(item: &Value) -> Option<AgentEvent> {
    match text(&item["type"]) {
        "command_execution" => Some(tool_call("shell", item)),
        "web_search" => Some(tool_call("web_search", item)),
        "mcp_tool_call" | "collab_tool_call" => {
            Some(tool_call(text(&item["tool"]), &item["arguments"]))
        }
        _ => None,
    }
}

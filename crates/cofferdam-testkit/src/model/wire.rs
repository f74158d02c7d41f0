//! What the four APIs have in common.

use serde_json::{Value, json};

use super::Conversation;

/// Every answer counts these tokens.
pub(super) const INPUT: u64 = 100;
pub(super) const CACHED: u64 = 300;
pub(super) const OUTPUT: u64 = 25;

/// How one API is read and answered.
pub(super) struct Api {
    /// Fills in the prompt and the tools' results.
    pub(super) read: fn(&Value, &mut Conversation),
    /// The events of a streamed answer.
    pub(super) answer: fn(&Turn) -> Vec<Value>,
    pub(super) error: fn(u16, &str) -> Value,
    /// What follows the last event.
    pub(super) trailer: &'static str,
}

pub(super) struct Turn<'a> {
    /// Unique, since agents merge messages that share an id.
    pub(super) id: String,
    pub(super) model: &'a str,
    pub(super) step: Step<'a>,
    /// Whether the reply ends at the limit of output tokens.
    pub(super) is_truncated: bool,
}

pub(super) enum Step<'a> {
    Call { tool: &'a str, arguments: Value },
    Say(Vec<&'a str>),
}

impl<'a> Step<'a> {
    pub(super) fn shell(tool: &'a str, command: &str) -> Self {
        let arguments = match tool {
            "exec" | "exec_command" => json!({"cmd": command}),
            _ => json!({"command": command, "description": "A scripted step"}),
        };
        Self::Call { tool, arguments }
    }

    /// Cut near the end, where a signal would be.
    pub(super) fn say(text: &'a str) -> Self {
        let (start, end) = text.split_at(text.floor_char_boundary(text.len().saturating_sub(5)));
        Self::Say(vec![start, end])
    }
}

/// The agent's shell tool. Each API lists tools in another place.
pub(super) fn shell_tool(request: &Value) -> Option<&'static str> {
    fn offers(part: &Value, tool: &str) -> bool {
        let inner = ["function", "functionDeclarations", "tools"].map(|key| &part[key]);
        part["name"] == tool
            || items(part).chain(inner).any(|inner| !inner.is_null() && offers(inner, tool))
    }
    let extra = || items(&request["input"]).filter(|item| item["type"] == "additional_tools");
    ["Bash", "bash", "run_shell_command", "exec_command", "exec"]
        .into_iter()
        .find(|tool| extra().chain([&request["tools"]]).any(|tools| offers(tools, tool)))
}

pub(super) fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

/// Content is either a string or a list of blocks.
pub(super) fn text_of(content: &Value) -> String {
    let blocks = items(content).filter_map(|block| block["text"].as_str());
    content.as_str().into_iter().chain(blocks).collect()
}

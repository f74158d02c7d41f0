//! Reads `copilot --output-format json`, and the line that `launch.sh` adds.

use cofferdam_core::{AgentEvent, Error, StreamParser, Usage};
use serde_json::Value;

use super::TITLE;
use crate::failure::{failure, out_of_credit, retry};
use crate::reading::{kind_of, said, session, text, tool_call, usage_with_cache_in_input, whole};

#[derive(Default)]
pub(super) struct Parser {
    /// A failed request that no answer has followed yet.
    trouble: Option<Error>,
}

impl StreamParser for Parser {
    fn parse(&mut self, line: &[u8], events: &mut Vec<AgentEvent>) {
        let data = || whole(line).get_mut("data").map(Value::take).unwrap_or_default();
        match kind_of(line) {
            "assistant.message" => self.message(&whole(line), events),
            "tool.execution_start" => {
                let call = data();
                events.push(tool_call(text(&call["toolName"]), &call["arguments"]));
            }
            "tool.execution_complete" => events.push(AgentEvent::ToolResult),
            "model.call_failure" => {
                // It renews GitHub's short-lived token after a 401, and gives up in seconds anyway.
                let status = data()["statusCode"].as_u64();
                let cause = status.map_or("no answer".into(), |status| format!("HTTP {status}"));
                events.push(retry(TITLE, None, &cause));
            }
            "abort" if is_own(&whole(line)) => {
                self.trouble = Some(failure(TITLE, None, "its turn was aborted"));
            }
            "session.error" => events.push(self.error(&whole(line))),
            "result" => {
                let result = whole(line);
                events.extend(session(&result["sessionId"]));
                let finished = (result["exitCode"] == 0).then_some(AgentEvent::Finished);
                events.extend(self.trouble.take().map(AgentEvent::Failed).or(finished));
            }
            "cofferdam.usage" => events.push(AgentEvent::SpentInAll(tokens(&data()))),
            _ => {}
        }
    }

    fn is_fragment(&self, line: &[u8]) -> bool {
        kind_of(line).ends_with("_delta")
    }

    fn promises_final_event(&self) -> bool {
        true
    }
}

impl Parser {
    fn message(&mut self, event: &Value, events: &mut Vec<AgentEvent>) {
        let words = &event["data"]["content"];
        if is_own(event) {
            self.trouble = None;
            events.extend(said(words));
        } else if !text(words).is_empty() {
            events.push(AgentEvent::Notice(text(words).to_owned()));
        }
    }

    /// It goes on after a subagent's error or a hook's, and may after a `model_call`.
    fn error(&mut self, event: &Value) -> AgentEvent {
        let (kind, cause) = (text(&event["data"]["errorType"]), text(&event["data"]["message"]));
        let status = event["data"]["statusCode"].as_u64().or(match kind {
            "authentication" => Some(401),
            "rate_limit" => Some(429),
            _ => None,
        });
        match kind {
            _ if !is_own(event) => {}
            "hook" => {}
            "model_call" => self.trouble = Some(failure(TITLE, status, cause)),
            "quota" if status != Some(429) => {
                return AgentEvent::Failed(out_of_credit(TITLE, cause));
            }
            _ => return AgentEvent::Failed(failure(TITLE, status, cause)),
        }
        AgentEvent::Notice(cause.to_owned())
    }
}

/// False for a subagent's.
fn is_own(event: &Value) -> bool {
    let data = &event["data"];
    [&event["agentId"], &data["agentId"], &data["parentToolCallId"]]
        .iter()
        .all(|id| text(id).is_empty())
}

fn tokens(report: &Value) -> Usage {
    let names = ["inputTokens", "cacheReadTokens", "cacheWriteTokens", "outputTokens"];
    let models = report["modelMetrics"].as_object().into_iter().flat_map(|models| models.values());
    models
        .map(|model| usage_with_cache_in_input(names.map(|name| &model["usage"][name])))
        .fold(Usage::default(), Usage::plus)
}

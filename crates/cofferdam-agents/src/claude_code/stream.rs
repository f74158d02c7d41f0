//! Reads `--output-format stream-json`: one JSON object a line.

use std::collections::HashSet;
use std::time::{Duration, SystemTime};

use cofferdam_core::{AgentEvent, ErrorKind, StreamParser, Usage};
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use super::TITLE;
use crate::failure::{failure, retry};
use crate::reading::{Tally, items, kind_of, session, text, tool_call, usage, whole};

const EARLY_STOP_REASONS: [&str; 9] = [
    "max_tokens",
    "model_context_window_exceeded",
    "refusal",
    "aborted_streaming",
    "aborted_tools",
    "blocking_limit",
    "hook_stopped",
    "prompt_too_long",
    "tool_deferred",
];

#[derive(Default)]
pub(super) struct Parser {
    spoke_since_last_tool: bool,
    /// Each block of a message comes on a line of its own, with the whole message's usage.
    counted: HashSet<String>,
    of_messages: Usage,
    of_results: Tally,
}

/// Whatever is not named here, such as a tool's output, is skipped without being copied.
#[derive(Deserialize)]
struct Envelope<'a> {
    #[serde(rename = "type")]
    kind: &'a str,
    #[serde(borrow)]
    message: Option<&'a RawValue>,
    /// Set on everything that a subagent does.
    parent_tool_use_id: Option<String>,
    /// Claude Code reports a failed request as a message from the assistant.
    is_api_error_message: Option<bool>,
}

#[derive(Deserialize)]
struct Message {
    content: Vec<Block>,
    id: Option<String>,
    usage: Option<Tokens>,
}

#[derive(Deserialize)]
struct Tokens {
    input_tokens: Option<u64>,
    cache_read_input_tokens: Option<u64>,
    cache_creation_input_tokens: Option<u64>,
    output_tokens: Option<u64>,
}

impl From<Tokens> for Usage {
    fn from(tokens: Tokens) -> Self {
        Self {
            input_tokens: tokens.input_tokens.unwrap_or(0),
            cache_read_tokens: tokens.cache_read_input_tokens.unwrap_or(0),
            cache_write_tokens: tokens.cache_creation_input_tokens.unwrap_or(0),
            output_tokens: tokens.output_tokens.unwrap_or(0),
        }
    }
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Block {
    Text {
        text: String,
    },
    ToolUse {
        name: String,
        input: Value,
    },
    #[serde(other)]
    Other,
}

impl StreamParser for Parser {
    fn parse(&mut self, line: &[u8], events: &mut Vec<AgentEvent>) {
        let Ok(envelope) = serde_json::from_slice::<Envelope>(line) else { return };
        match envelope.kind {
            "assistant" if envelope.is_api_error_message != Some(true) => {
                self.assistant(&envelope, events)
            }
            "user" if envelope.parent_tool_use_id.is_none() => {
                self.spoke_since_last_tool = false;
                events.push(AgentEvent::ToolResult);
            }
            "system" => events.extend(system(&whole(line))),
            "rate_limit_event" => events.extend(limit_reset(&whole(line)["rate_limit_info"])),
            "result" => self.result(&whole(line), events),
            _ => {}
        }
    }

    fn is_fragment(&self, line: &[u8]) -> bool {
        kind_of(line) == "stream_event"
    }

    fn promises_final_event(&self) -> bool {
        true
    }
}

impl Parser {
    fn assistant(&mut self, envelope: &Envelope, events: &mut Vec<AgentEvent>) {
        let message =
            envelope.message.and_then(|raw| serde_json::from_str::<Message>(raw.get()).ok());
        let Some(Message { content, id, usage }) = message else { return };
        if let Some((id, usage)) = id.zip(usage)
            && self.counted.insert(id)
        {
            self.of_messages = self.of_messages.plus(usage.into());
            events.push(AgentEvent::Spent { usage: Some(self.of_messages), cost: None });
        }
        for block in content {
            match block {
                Block::Text { text } if envelope.parent_tool_use_id.is_some() => {
                    events.push(AgentEvent::Notice(text));
                }
                Block::Text { text } => {
                    self.spoke_since_last_tool = true;
                    events.push(AgentEvent::Text(text));
                }
                Block::ToolUse { name, input } => {
                    self.spoke_since_last_tool = false;
                    events.push(tool_call(&name, &input));
                }
                Block::Other => {}
            }
        }
    }

    fn result(&mut self, result: &Value, events: &mut Vec<AgentEvent>) {
        events.push(self.spent(result));
        let said = text(&result["result"]);
        // A failed request still has the subtype `success`; only `is_error` tells.
        if result["is_error"] == true
            || result["subtype"].as_str().is_some_and(|kind| kind != "success")
        {
            let errors = items(&result["errors"]).map(text);
            let mut causes = errors.chain([said, text(&result["subtype"])]);
            let cause = causes.find(|cause| !cause.is_empty()).unwrap_or_default();
            let mut error = failure(TITLE, result["api_error_status"].as_u64(), cause);
            if result["subtype"] == "error_max_budget_usd" {
                error.kind = ErrorKind::Budget;
            }
            events.push(AgentEvent::Failed(error));
            return;
        }
        if let Some(reason) = find_early_stop(result) {
            let cause = format!("its turn ended early, for the reason {reason:?}");
            events.push(AgentEvent::Failed(failure(TITLE, None, &cause)));
            return;
        }
        if !std::mem::take(&mut self.spoke_since_last_tool) && !said.is_empty() {
            events.push(AgentEvent::Text(said.to_owned()));
        }
        events.push(AgentEvent::Finished);
    }

    /// Only the count by model has all that subagents and compaction used, and none of an earlier
    /// iteration's cost. Older versions lack it, so the other counts stand in.
    fn spent(&mut self, result: &Value) -> AgentEvent {
        let by_model = result["model_usage_since_last_result"].as_object();
        for model in by_model.into_iter().flat_map(|models| models.values()) {
            let names =
                ["inputTokens", "cacheReadInputTokens", "cacheCreationInputTokens", "outputTokens"];
            self.of_results.add(usage(names.map(|name| &model[name])), &model["costUSD"]);
        }
        let counts = [
            by_model.map(|_| self.of_results.usage),
            (!self.counted.is_empty()).then_some(self.of_messages),
            Tokens::deserialize(&result["usage"]).ok().map(Usage::from),
        ];
        let own_cost = by_model.map(|_| self.of_results.cost.unwrap_or(0.0));
        AgentEvent::Spent {
            usage: counts.into_iter().flatten().max_by_key(Usage::total),
            cost: own_cost.or(result["total_cost_usd"].as_f64()),
        }
    }
}

/// Returns why the turn of a successful `result` was truncated or aborted, if it was.
fn find_early_stop(result: &Value) -> Option<&str> {
    [&result["stop_reason"], &result["terminal_reason"]]
        .into_iter()
        .map(text)
        .find(|reason| EARLY_STOP_REASONS.contains(reason))
}

fn limit_reset(limit: &Value) -> Option<AgentEvent> {
    let seconds = limit["resetsAt"].as_u64().filter(|_| limit["status"] == "rejected")?;
    SystemTime::UNIX_EPOCH.checked_add(Duration::from_secs(seconds)).map(AgentEvent::LimitResets)
}

fn system(event: &Value) -> Option<AgentEvent> {
    match event["subtype"].as_str()? {
        "init" => session(&event["session_id"]),
        "api_retry" => {
            let (attempt, limit) = (&event["attempt"], &event["max_retries"]);
            let cause = format!("{}, at attempt {attempt} of {limit}", text(&event["error"]));
            Some(retry(TITLE, event["error_status"].as_u64(), &cause))
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use cofferdam_core::Error;
    use cofferdam_core::runner::LineSplitter;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use serde_json::json;

    use super::*;

    fn parse(lines: &[Value]) -> Vec<AgentEvent> {
        let (mut parser, mut events) = (Parser::default(), Vec::new());
        lines.iter().for_each(|line| parser.parse(line.to_string().as_bytes(), &mut events));
        events
    }

    fn said(text: &str) -> Value {
        json!({"type": "assistant", "message": {"content": [{"type": "text", "text": text}]}})
    }

    fn failure_in(events: &[AgentEvent]) -> &Error {
        let Some(AgentEvent::Failed(error)) = events.last() else { panic!("{events:?}") };
        error
    }

    #[test]
    fn tool_output_and_subagents_are_not_the_agents_words() {
        let mut subagent = said("from a subagent");
        subagent["parent_tool_use_id"] = json!("toolu_1");
        let output = json!({"type": "user", "message": {"content": [{"type": "tool_result", "content": "x"}]}});
        let expected = [AgentEvent::Notice("from a subagent".into()), AgentEvent::ToolResult];
        assert_eq!(parse(&[subagent, output]), expected);
    }

    #[test]
    fn the_reply_is_given_once() {
        let result = json!({"type": "result", "subtype": "success", "result": "done", "total_cost_usd": 0.5});
        let spent = AgentEvent::Spent { usage: None, cost: Some(0.5) };
        let text = AgentEvent::Text("done".into());
        assert_eq!(
            parse(&[said("done"), result.clone()]),
            [text.clone(), spent.clone(), AgentEvent::Finished]
        );
        assert_eq!(parse(&[result]), [spent, text, AgentEvent::Finished]);
    }

    #[test]
    fn errors_are_classified_whatever_the_subtype_says() {
        for (status, kind) in [
            (401, ErrorKind::Credentials),
            (429, ErrorKind::RateLimit),
            (529, ErrorKind::Overloaded),
            (500, ErrorKind::Overloaded),
            (400, ErrorKind::Agent),
        ] {
            let events = parse(&[
                json!({"type": "result", "subtype": "success", "is_error": true, "api_error_status": status, "result": "why"}),
            ]);
            assert_eq!(
                (failure_in(&events).kind, &*failure_in(&events).message),
                (kind, "Claude Code failed: why")
            );
        }
        let events = parse(&[
            json!({"type": "result", "subtype": "error_max_turns", "errors": ["too many turns"]}),
        ]);
        assert_eq!(failure_in(&events).message, "Claude Code failed: too many turns");
    }

    #[test]
    fn each_message_is_counted_once_as_it_comes() {
        let message = |id| json!({"type": "assistant", "message": {"id": id, "content": [], "usage": {"input_tokens": 5, "cache_read_input_tokens": null, "output_tokens": 1}}});
        let totals = parse(&[message("a"), message("b"), message("a")]).into_iter().map(|event| {
            let AgentEvent::Spent { usage: Some(usage), .. } = event else { panic!("{event:?}") };
            usage.total()
        });
        assert_eq!(Vec::from_iter(totals), [6, 12]);
    }

    #[test]
    fn every_model_of_every_result_is_counted() {
        let model = json!({"inputTokens": 5, "outputTokens": 20, "costUSD": 0.25});
        let result = json!({"type": "result", "subtype": "success", "total_cost_usd": 9.0,
            "usage": {"input_tokens": 5, "output_tokens": 20},
            "model_usage_since_last_result": {"its own": model, "a subagent's": model}});
        let usage = Usage { input_tokens: 20, output_tokens: 80, ..Usage::default() };
        let spent = AgentEvent::Spent { usage: Some(usage), cost: Some(1.0) };
        assert_eq!(parse(&[result.clone(), result])[2], spent);
    }

    #[test]
    fn only_a_limit_that_was_reached_says_when_to_come_back() {
        let limit = |status| json!({"type": "rate_limit_event", "rate_limit_info": {"status": status, "resetsAt": 60}});
        let reset = SystemTime::UNIX_EPOCH + Duration::from_secs(60);
        assert_eq!(
            parse(&[limit("allowed_warning"), limit("rejected")]),
            [AgentEvent::LimitResets(reset)]
        );
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn text_arrives_exactly_and_a_cut_line_yields_nothing(text in ".*", cut in any::<prop::sample::Index>()) {
            let line = said(&text);
            prop_assert_eq!(parse(std::slice::from_ref(&line)), [AgentEvent::Text(text)]);
            let (line, mut events) = (line.to_string().into_bytes(), Vec::new());
            Parser::default().parse(&line[..cut.index(line.len())], &mut events);
            prop_assert_eq!(events, []);
        }

        #[test]
        fn a_stream_that_is_cut_at_any_byte_gives_the_start_of_its_events_and_never_finishes(
            texts in prop::collection::vec(".{0,20}", 0..5),
            chunk in 1..40usize,
            cut in any::<prop::sample::Index>(),
        ) {
            let call = json!({"type": "assistant", "message": {"content": [{"type": "tool_use", "name": "Bash", "input": {}}]}});
            let turns = texts.iter().flat_map(|text| [said(text), call.clone(), json!({"type": "user"})]);
            let lines: Vec<Value> = turns.chain([json!({"type": "result", "subtype": "success"})]).collect();
            let stream = lines.iter().map(Value::to_string).collect::<Vec<_>>().join("\n");
            let (mut splitter, mut parser, mut events) = (LineSplitter::default(), Parser::default(), Vec::new());
            for piece in stream.as_bytes()[..cut.index(stream.len())].chunks(chunk) {
                splitter.push(piece, |line| parser.parse(line, &mut events));
            }
            splitter.finish(|line| parser.parse(line, &mut events));
            prop_assert!(parse(&lines).starts_with(&events) && !events.contains(&AgentEvent::Finished));
        }
    }
}

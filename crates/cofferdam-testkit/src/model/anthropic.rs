//! Anthropic's Messages API.

use serde_json::{Value, json};

use super::Conversation;
use super::wire::{Api, CACHED, INPUT, OUTPUT, Step, Turn, items, text_of};

pub(super) const MESSAGES: Api = Api { read, answer, error, trailer: "" };

fn read(request: &Value, conversation: &mut Conversation) {
    for message in items(&request["messages"]).filter(|message| message["role"] == "user") {
        conversation.prompt += &text_of(&message["content"]);
        let results = items(&message["content"]).filter(|block| block["type"] == "tool_result");
        conversation.tool_results.extend(results.map(|block| text_of(&block["content"])));
    }
}

pub(super) fn limit_headers(reset: u64) -> [(String, String); 3] {
    [("status", "rejected"), ("representative-claim", "five_hour"), ("reset", &reset.to_string())]
        .map(|(name, value)| (format!("anthropic-ratelimit-unified-{name}"), value.to_owned()))
}

fn answer(Turn { id, model, step, is_truncated }: &Turn) -> Vec<Value> {
    let (block, deltas, stop_reason) = match step {
        Step::Call { tool, arguments } => (
            json!({"type": "tool_use", "id": format!("toolu_{id}"), "name": tool, "input": {}}),
            vec![json!({"type": "input_json_delta", "partial_json": arguments.to_string()})],
            "tool_use",
        ),
        Step::Say(pieces) => (
            json!({"type": "text", "text": ""}),
            pieces.iter().map(|piece| json!({"type": "text_delta", "text": piece})).collect(),
            if *is_truncated { "max_tokens" } else { "end_turn" },
        ),
    };
    let message = json!({
        "id": format!("msg_{id}"), "type": "message", "role": "assistant", "model": model, "content": [],
        "usage": {"input_tokens": INPUT, "cache_read_input_tokens": CACHED, "output_tokens": 1},
    });
    let opening = [
        json!({"type": "message_start", "message": message}),
        json!({"type": "content_block_start", "index": 0, "content_block": block}),
    ];
    let middle = deltas
        .into_iter()
        .map(|delta| json!({"type": "content_block_delta", "index": 0, "delta": delta}));
    let closing = [
        json!({"type": "content_block_stop", "index": 0}),
        json!({"type": "message_delta", "delta": {"stop_reason": stop_reason}, "usage": {"output_tokens": OUTPUT}}),
        json!({"type": "message_stop"}),
    ];
    opening.into_iter().chain(middle).chain(closing).collect()
}

fn error(status: u16, message: &str) -> Value {
    let kind = match status {
        400 => "invalid_request_error",
        401 => "authentication_error",
        403 => "permission_error",
        404 => "not_found_error",
        429 => "rate_limit_error",
        529 => "overloaded_error",
        _ => "api_error",
    };
    json!({"type": "error", "error": {"type": kind, "message": message}})
}

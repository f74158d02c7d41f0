//! OpenAI's Responses and Chat Completions APIs.

use serde_json::{Value, json};

use super::Conversation;
use super::wire::{Api, CACHED, INPUT, OUTPUT, Step, Turn, items, text_of};

pub(super) const RESPONSES: Api = Api { read, answer: response, error, trailer: "" };
pub(super) const CHAT: Api = Api { read, answer: completion, error, trailer: "data: [DONE]\n\n" };

fn read(request: &Value, conversation: &mut Conversation) {
    for item in items(&request["input"]).chain(items(&request["messages"])) {
        match item["role"].as_str().or(item["type"].as_str()) {
            Some("user") => conversation.prompt += &text_of(&item["content"]),
            Some("tool") => conversation.tool_results.push(text_of(&item["content"])),
            Some("function_call_output" | "custom_tool_call_output") => {
                conversation.tool_results.push(text_of(&item["output"]))
            }
            _ => {}
        }
    }
}

fn response(Turn { id, model, step, is_truncated }: &Turn) -> Vec<Value> {
    let (item_id, call_id) = (format!("item_{id}"), format!("call_{id}"));
    let (mut item, deltas) = match step {
        // Codex's newer models reach their tools through JavaScript.
        Step::Call { tool: "exec", arguments } => {
            let input = format!("text(await tools.exec_command({arguments}))");
            (
                json!({"type": "custom_tool_call", "name": "exec", "call_id": call_id, "input": input}),
                &[][..],
            )
        }
        Step::Call { tool, arguments } => (
            json!({"type": "function_call", "name": tool, "call_id": call_id, "arguments": arguments.to_string()}),
            &[][..],
        ),
        Step::Say(pieces) => {
            let part = json!({"type": "output_text", "text": pieces.concat(), "annotations": []});
            (json!({"type": "message", "role": "assistant", "content": [part]}), &pieces[..])
        }
    };
    (item["id"], item["status"]) = (item_id.as_str().into(), "completed".into());
    let mut begun = item.clone();
    begun["content"] = json!([]);
    let mut response =
        json!({"id": format!("resp_{id}"), "model": model, "created_at": 1, "output": []});
    let mut events = vec![
        json!({"type": "response.created", "response": response}),
        json!({"type": "response.output_item.added", "output_index": 0, "item": begun}),
    ];
    events.extend(deltas.iter().map(|piece| {
        json!({"type": "response.output_text.delta", "item_id": item_id, "output_index": 0, "content_index": 0, "delta": piece})
    }));
    events.push(json!({"type": "response.output_item.done", "output_index": 0, "item": item}));
    (response["status"], response["output"]) = ("completed".into(), json!([item]));
    response["usage"] = json!({
        "input_tokens": INPUT + CACHED, "input_tokens_details": {"cached_tokens": CACHED},
        "output_tokens": OUTPUT, "total_tokens": INPUT + CACHED + OUTPUT,
    });
    let mut event_type = "response.completed";
    if *is_truncated {
        event_type = "response.incomplete";
        response["status"] = "incomplete".into();
        response["incomplete_details"] = json!({"reason": "max_output_tokens"});
    }
    events.push(json!({"type": event_type, "response": response}));
    events
}

fn completion(Turn { id, model, step, is_truncated }: &Turn) -> Vec<Value> {
    let chunk = |delta: Value, finish_reason: Option<&str>| {
        let choice = json!({"index": 0, "delta": delta, "finish_reason": finish_reason});
        json!({"id": format!("chatcmpl-{id}"), "object": "chat.completion.chunk", "created": 1, "model": model, "choices": [choice]})
    };
    let (mut chunks, finish_reason) = match step {
        Step::Call { tool, arguments } => {
            let function = json!({"name": tool, "arguments": arguments.to_string()});
            let call = json!({"index": 0, "id": format!("call_{id}"), "type": "function", "function": function});
            (vec![chunk(json!({"role": "assistant", "tool_calls": [call]}), None)], "tool_calls")
        }
        Step::Say(pieces) => (
            pieces
                .iter()
                .map(|piece| chunk(json!({"role": "assistant", "content": piece}), None))
                .collect(),
            if *is_truncated { "length" } else { "stop" },
        ),
    };
    let mut last = chunk(json!({}), Some(finish_reason));
    last["usage"] = json!({
        "prompt_tokens": INPUT + CACHED, "prompt_tokens_details": {"cached_tokens": CACHED},
        "completion_tokens": OUTPUT, "total_tokens": INPUT + CACHED + OUTPUT,
    });
    chunks.push(last);
    chunks
}

fn error(status: u16, message: &str) -> Value {
    let (kind, code) = match status {
        401 => ("invalid_request_error", Some("invalid_api_key")),
        429 => ("requests", Some("rate_limit_exceeded")),
        500.. => ("server_error", None),
        _ => ("invalid_request_error", None),
    };
    json!({"error": {"message": message, "type": kind, "code": code}})
}

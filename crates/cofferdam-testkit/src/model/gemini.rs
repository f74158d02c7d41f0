//! Google's Gemini API.

use serde_json::{Value, json};

use super::Conversation;
use super::wire::{Api, CACHED, INPUT, OUTPUT, Step, Turn, items, text_of};

pub(super) const GENERATE: Api = Api { read, answer, error, trailer: "" };

fn read(request: &Value, conversation: &mut Conversation) {
    for message in items(&request["contents"]).filter(|message| message["role"] == "user") {
        conversation.prompt += &text_of(&message["parts"]);
        let results = items(&message["parts"]).filter_map(|part| part.get("functionResponse"));
        conversation.tool_results.extend(results.map(|result| result["response"].to_string()));
    }
}

fn answer(Turn { step, is_truncated, .. }: &Turn) -> Vec<Value> {
    let parts = match step {
        Step::Call { tool, arguments } => {
            vec![json!({"functionCall": {"name": tool, "args": arguments}})]
        }
        Step::Say(pieces) => pieces.iter().map(|piece| json!({"text": piece})).collect(),
    };
    let chunk = |part| json!({"candidates": [{"content": {"role": "model", "parts": [part]}}]});
    let mut chunks: Vec<Value> = parts.into_iter().map(chunk).collect();
    let last = chunks.last_mut().expect("there is a part");
    last["candidates"][0]["finishReason"] =
        if *is_truncated { "MAX_TOKENS" } else { "STOP" }.into();
    last["usageMetadata"] = json!({
        "promptTokenCount": INPUT + CACHED, "cachedContentTokenCount": CACHED,
        "candidatesTokenCount": OUTPUT, "totalTokenCount": INPUT + CACHED + OUTPUT,
    });
    chunks
}

fn error(code: u16, message: &str) -> Value {
    let status = match code {
        400 => "INVALID_ARGUMENT",
        401 => "UNAUTHENTICATED",
        403 => "PERMISSION_DENIED",
        429 => "RESOURCE_EXHAUSTED",
        503 => "UNAVAILABLE",
        _ => "INTERNAL",
    };
    json!({"error": {"code": code, "message": message, "status": status}})
}

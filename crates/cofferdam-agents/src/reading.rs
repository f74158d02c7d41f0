//! What adapters share in reading their programs' streams of JSON lines.

use cofferdam_core::{AgentEvent, Usage};
use serde::Deserialize;
use serde_json::Value;

/// The arguments that say most about a tool call, best first.
const TELLING_ARGUMENTS: [&str; 8] =
    ["command", "file_path", "filePath", "pattern", "url", "query", "description", "path"];

#[derive(Deserialize)]
struct Kind<'a> {
    #[serde(rename = "type")]
    name: &'a str,
}

/// A line's `type`. The rest of it, which may be a tool's whole output, is not copied.
pub(crate) fn kind_of(line: &[u8]) -> &str {
    serde_json::from_slice::<Kind>(line).map_or("", |kind| kind.name)
}

pub(crate) fn whole(line: &[u8]) -> Value {
    serde_json::from_slice(line).unwrap_or_default()
}

pub(crate) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub(crate) fn count(value: &Value) -> u64 {
    value.as_u64().unwrap_or(0)
}

pub(crate) fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

pub(crate) fn session(id: &Value) -> Option<AgentEvent> {
    Some(AgentEvent::Session(id.as_str()?.to_owned()))
}

pub(crate) fn said(words: &Value) -> Option<AgentEvent> {
    words.as_str().filter(|words| !words.is_empty()).map(|words| AgentEvent::Text(words.into()))
}

pub(crate) fn tool_call(name: &str, arguments: &Value) -> AgentEvent {
    let telling = TELLING_ARGUMENTS.iter().find_map(|&key| arguments[key].as_str());
    AgentEvent::ToolCall { name: name.to_owned(), input: telling.unwrap_or_default().to_owned() }
}

/// From the counts of input, cache reads, cache writes and output, where none includes another.
pub(crate) fn usage(counts: [&Value; 4]) -> Usage {
    let [input_tokens, cache_read_tokens, cache_write_tokens, output_tokens] = counts.map(count);
    Usage { input_tokens, cache_read_tokens, cache_write_tokens, output_tokens }
}

/// As [`usage`], where the input includes what the cache read and wrote.
pub(crate) fn usage_with_cache_in_input(counts: [&Value; 4]) -> Usage {
    let usage = usage(counts);
    let cached = usage.cache_read_tokens.saturating_add(usage.cache_write_tokens);
    Usage { input_tokens: usage.input_tokens.saturating_sub(cached), ..usage }
}

/// The sum of what each request has used.
#[derive(Default)]
pub(crate) struct Tally {
    pub(crate) usage: Usage,
    pub(crate) cost: Option<f64>,
}

impl Tally {
    pub(crate) fn add(&mut self, usage: Usage, cost: &Value) -> AgentEvent {
        self.usage = self.usage.plus(usage);
        self.cost = self.cost.into_iter().chain(cost.as_f64()).reduce(|a, b| a + b);
        AgentEvent::Spent { usage: Some(self.usage), cost: self.cost }
    }
}

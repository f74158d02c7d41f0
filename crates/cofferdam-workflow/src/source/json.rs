//! Tasks as JSON objects: one on each line, or however else they are laid out, or in an array.

use std::collections::BTreeMap;

use serde::de::Error;
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use crate::Task;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Entry {
    id: Word,
    prompt: String,
    #[serde(default, deserialize_with = "one_or_more")]
    after: Vec<Word>,
    args: Option<BTreeMap<String, Word>>,
}

/// Text, which may be written as a number or a truth value.
pub(super) struct Word(pub(super) String);

impl<'de> Deserialize<'de> for Word {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match Value::deserialize(deserializer)? {
            Value::String(text) => Ok(Self(text)),
            plain @ (Value::Number(_) | Value::Bool(_)) => Ok(Self(plain.to_string())),
            _ => Err(D::Error::custom("expected text or a number")),
        }
    }
}

pub(super) fn one_or_more<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Vec<Word>, D::Error> {
    let list = match Value::deserialize(deserializer)? {
        Value::Null => Vec::new(),
        Value::Array(list) => list,
        one => vec![one],
    };
    list.into_iter().map(Word::deserialize).collect::<Result<_, _>>().map_err(D::Error::custom)
}

/// Returns `text` with its comment lines and code fences blank, if the rest starts as a JSON list of tasks does.
///
/// A JSON string cannot span lines, so no such line is data.
pub(super) fn extract_json(text: &str) -> Option<String> {
    let is_decoration =
        |line: &str| ["//", "#", "```"].iter().any(|prefix| line.trim_start().starts_with(prefix));
    let json: String =
        text.lines().flat_map(|line| [if is_decoration(line) { "" } else { line }, "\n"]).collect();
    let start = json.trim_start();
    let elements = start.strip_prefix('[').map(str::trim);
    let is_array = elements.is_some_and(|elements| elements.starts_with('{') || elements == "]");
    (start.starts_with('{') || is_array).then_some(json)
}

/// Formats `error` as `line N: problem`.
pub(super) fn format_json_error(error: serde_json::Error) -> String {
    let message = error.to_string();
    let problem = message.rsplit_once(" at line ").map_or(&*message, |(problem, _)| problem);
    format!("line {}: {problem}", error.line())
}

/// The error starts with its line.
pub(super) fn tasks(text: &str) -> Result<Vec<Task>, String> {
    let entries: serde_json::Result<Vec<Entry>> = match text.trim_start().starts_with('[') {
        true => serde_json::from_str(text),
        false => serde_json::Deserializer::from_str(text).into_iter().collect(),
    };
    let entries = entries.map_err(format_json_error)?;
    let task = |Entry { id, prompt, after, args }| Task {
        id: id.0.trim().to_owned(),
        prompt,
        after: after.iter().map(|id| id.0.trim().to_owned()).collect(),
        args: args.into_iter().flatten().map(|(key, value)| (key, value.0)).collect(),
        context: Vec::new(),
    };
    Ok(entries.into_iter().map(task).collect())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use serde_json::json;

    use super::*;

    #[test]
    fn a_mistake_has_its_line() {
        let problem = |line: &str| {
            tasks(&format!("{{\"id\": 1, \"prompt\": \"a\"}}\n\n{line}\n")).unwrap_err()
        };
        assert_eq!(problem(r#"{"id": 2}"#), "line 3: missing field `prompt`");
        assert!(problem(r#"{"id": 2, "afetr": 1}"#).starts_with("line 3: unknown field `afetr`"));
        assert_eq!(problem(r#"{"id": [], "prompt": "a"}"#), "line 3: expected text or a number");
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn every_layout_gives_the_same_tasks(given in prop::collection::vec((0..99u8, "(?s).{0,12}"), 0..4)) {
            let objects: Vec<_> = given.iter().map(|(id, prompt)| json!({"id": id, "prompt": prompt, "after": 7})).collect();
            let expected: Vec<_> = given.iter().map(|(id, prompt)| Task { after: vec!["7".into()], ..Task::new(id.to_string(), prompt) }).collect();
            let lines = objects.iter().map(|it| format!("{it}\n\n")).collect();
            let spread = objects.iter().map(|it| format!("{it:#}\n")).collect();
            for text in [lines, spread, format!("{:#}", json!(objects))] {
                prop_assert_eq!(&tasks(&text).unwrap(), &expected);
            }
        }
    }
}

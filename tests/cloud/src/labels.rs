//! Which labels are valid, and which a selector matches.

use serde_json::{Value, json};

use crate::error::{Error, Result};

/// The `labels` of a request's body.
pub(crate) fn read(body: &Value) -> Result<Value> {
    let is_valid = |(key, value): (&String, &Value)| {
        is_key(key) && !key.starts_with("hetzner.cloud/") && value.as_str().is_some_and(is_value)
    };
    match &body["labels"] {
        Value::Null => Ok(json!({})),
        Value::Object(labels) if labels.iter().all(is_valid) => Ok(labels.clone().into()),
        _ => Err(Error::invalid("labels", "a key or value is not correctly formatted")),
    }
}

pub(crate) fn is_host_name(text: &str) -> bool {
    text.len() <= 253 && text.split('.').all(|part| is_word(part, "-"))
}

fn is_key(text: &str) -> bool {
    match text.split_once('/') {
        Some((prefix, name)) => is_host_name(prefix) && is_word(name, "-_."),
        None => is_word(text, "-_."),
    }
}

fn is_value(text: &str) -> bool {
    text.is_empty() || is_word(text, "-_.")
}

fn is_word(text: &str, inner_marks: &str) -> bool {
    let is_alphanumeric = |c: char| c.is_ascii_alphanumeric();
    text.len() <= 63
        && text.starts_with(is_alphanumeric)
        && text.ends_with(is_alphanumeric)
        && text.chars().all(|c| is_alphanumeric(c) || inner_marks.contains(c))
}

/// `KEY` or `KEY=VALUE`. The API's other forms are refused, since Cofferdam uses none of them.
pub(crate) struct Selector<'a> {
    key: &'a str,
    value: Option<&'a str>,
}

impl<'a> Selector<'a> {
    pub(crate) fn parse(text: &'a str) -> Result<Self> {
        let (key, value) =
            text.split_once('=').map_or((text, None), |(key, value)| (key, Some(value)));
        if !is_key(key) || !value.is_none_or(is_value) {
            return Err(Error::invalid("label_selector", "must be KEY or KEY=VALUE"));
        }
        Ok(Self { key, value })
    }

    pub(crate) fn matches(&self, labels: &Value) -> bool {
        labels[self.key].as_str().is_some_and(|found| self.value.is_none_or(|value| value == found))
    }
}

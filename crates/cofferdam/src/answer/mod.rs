//! Structured output: what a run must answer, and whether it has.

mod tagged;

use std::sync::Arc;

use cofferdam_core::{Error, ErrorKind, Result};
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub(crate) use self::tagged::Tagged;

const MAX_TAG_BYTES: usize = 64;
const MAX_LISTED_FAULTS: usize = 10;

/// The answer that a run must give.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Wanted {
    pub(crate) tag: String,
    /// `None` for plain text.
    pub(crate) schema: Option<Value>,
    #[serde(skip)]
    pub(crate) taker: Option<Taker>,
}

impl Wanted {
    pub(crate) fn untyped() -> Self {
        Self { tag: "output".to_owned(), schema: None, taker: None }
    }
}

/// Gets each answer that fits the schema, unredacted, and may still refuse it.
pub(crate) type Taker = Arc<dyn Fn(&Value) -> Result<(), String> + Send + Sync>;

/// A [`Wanted`] that has been checked.
pub(crate) struct Examiner {
    wanted: Wanted,
    validator: Option<jsonschema::Validator>,
}

impl Examiner {
    pub(crate) fn new(wanted: Wanted) -> Result<Self> {
        let refuse = |message, hint| Error::new(ErrorKind::Config, message).with_hint(hint);
        let is_plain = |character: char| character.is_alphanumeric() || "-_.:".contains(character);
        let tag = &wanted.tag;
        if !(1..=MAX_TAG_BYTES).contains(&tag.len()) || !tag.chars().all(is_plain) {
            let hint = "give a name such as `verdict`, with no angle brackets or spaces";
            return Err(refuse(format!("{tag:?} cannot be an output tag"), hint));
        }
        let validator = wanted.schema.as_ref().map(jsonschema::validator_for).transpose();
        let validator = validator.map_err(|fault| {
            let hint = "give a JSON Schema that refers to no other file or address";
            refuse(format!("the output schema is not valid: {fault}"), hint)
        })?;
        Ok(Self { wanted, validator })
    }

    pub(crate) fn tag(&self) -> &str {
        &self.wanted.tag
    }

    pub(crate) fn schema(&self) -> Option<String> {
        self.wanted.schema.as_ref().map(Value::to_string)
    }

    /// Tells the agent how to answer.
    pub(crate) fn instruction(&self) -> String {
        let tag = self.tag();
        let form = self.schema().map(|it| format!(" It must be JSON that fits this schema:\n{it}"));
        format!(
            "Put your answer in your last message, between <{tag}> and </{tag}>.{}",
            form.unwrap_or_default()
        )
    }

    /// The answer that was in the tag, or what is wrong with it.
    pub(crate) fn examine(&self, text: Option<&str>) -> Result<Value, String> {
        let tag = self.tag();
        let text = text.ok_or_else(|| format!("there is no <{tag}>…</{tag}> in the reply"))?;
        let answer = match &self.validator {
            None => text.into(),
            Some(validator) => checked(unfenced(text), validator)?,
        };
        self.wanted.taker.iter().try_for_each(|take| take(&answer))?;
        Ok(answer)
    }
}

fn checked(text: &str, validator: &jsonschema::Validator) -> Result<Value, String> {
    let answer = serde_json::from_str(text).map_err(|fault| format!("it is not JSON: {fault}"))?;
    let faults = validator.iter_errors(&answer).take(MAX_LISTED_FAULTS);
    let faults: Vec<String> = faults
        .map(|fault| match fault.instance_path().as_str() {
            "" => fault.masked_with("the answer").to_string(),
            path => fault.masked_with(path).to_string(),
        })
        .collect();
    if faults.is_empty() { Ok(answer) } else { Err(faults.join("; ")) }
}

/// Models like to put JSON in a Markdown code block.
fn unfenced(text: &str) -> &str {
    let inside = text.strip_prefix("```").and_then(|text| text.strip_suffix("```"));
    inside.map_or(text, |inside| inside.strip_prefix("json").unwrap_or(inside))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn examiner(tag: &str, schema: Value) -> Result<Examiner> {
        Examiner::new(Wanted { tag: tag.into(), schema: Some(schema), taker: None })
    }

    #[test]
    fn a_fault_names_its_place_and_a_code_block_is_none() {
        let examiner = examiner("a", json!({"properties": {"n": {"type": "integer"}}})).unwrap();
        assert_eq!(examiner.examine(Some("```json\n{\"n\": 1}\n```")), Ok(json!({"n": 1})));
        let fault = examiner.examine(Some(r#"{"n": "one"}"#)).unwrap_err();
        assert_eq!(fault, r#"/n is not of type "integer""#);
    }

    #[test]
    fn a_bad_tag_or_schema_is_refused_and_nothing_is_fetched() {
        let elsewhere = json!({"$ref": "https://example.test/schema"});
        for (tag, schema) in
            [("<a>", json!({})), ("", json!({})), ("a", json!({"type": 1})), ("a", elsewhere)]
        {
            assert_eq!(examiner(tag, schema).err().map(|it| it.kind), Some(ErrorKind::Config));
        }
    }
}

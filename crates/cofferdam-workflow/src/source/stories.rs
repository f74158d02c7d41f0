//! Tasks as the `userStories` of one JSON object, as in Ralph's `prd.json`.

use std::collections::{BTreeMap, HashSet};

use serde::Deserialize;
use serde::de::{Error, IgnoredAny};
use serde_json::Value;

use super::TaskList;
use super::json::{Word, format_json_error, one_or_more};
use crate::Task;
use crate::graph::Barrier;
use crate::task::truncate_context;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Requirements {
    project: Option<Value>,
    description: Option<String>,
    #[serde(alias = "user_stories")]
    user_stories: Vec<Story>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Story {
    id: Word,
    title: String,
    description: Option<String>,
    #[serde(default, alias = "acceptance_criteria", deserialize_with = "one_or_more")]
    acceptance_criteria: Vec<Word>,
    #[serde(default, deserialize_with = "deserialize_priority")]
    priority: Option<f64>,
    #[serde(default, deserialize_with = "deserialize_passes")]
    passes: bool,
    #[serde(default, alias = "depends_on", deserialize_with = "one_or_more")]
    depends_on: Vec<Word>,
    /// Such as `notes`. They are context, so editing them does not make the story a new task.
    #[serde(flatten)]
    other_fields: BTreeMap<String, Value>,
}

fn deserialize_priority<'de, D: serde::Deserializer<'de>>(
    deserializer: D,
) -> Result<Option<f64>, D::Error> {
    let Some(Word(text)) = Option::deserialize(deserializer)? else { return Ok(None) };
    let priority = text
        .trim()
        .trim_start_matches(['P', 'p'])
        .parse()
        .ok()
        .filter(|number: &f64| number.is_finite());
    priority
        .map(Some)
        .ok_or_else(|| D::Error::custom(format!("`priority` is {text:?}, expected a number")))
}

fn deserialize_passes<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<bool, D::Error> {
    let Word(text) = Word::deserialize(deserializer)?;
    text.trim()
        .to_lowercase()
        .parse()
        .map_err(|_| D::Error::custom(format!("`passes` is {text:?}, expected true or false")))
}

/// Whether `text` starts with a JSON object that has `userStories`. It may have a syntax error after that key.
pub(super) fn has_user_stories(text: &str) -> bool {
    const KEYS: [&str; 2] = ["userStories", "user_stories"];
    match serde_json::Deserializer::from_str(text)
        .into_iter::<BTreeMap<String, IgnoredAny>>()
        .next()
    {
        Some(Ok(object)) => KEYS.iter().any(|&key| object.contains_key(key)),
        _ => text.trim_start().starts_with('{') && text.contains("\"userStories\""),
    }
}

/// Returns the stories that do not pass, lowest `priority` first. An error starts with its line.
pub(super) fn parse_stories(text: &str) -> Result<TaskList, String> {
    let Requirements { project, description, user_stories } =
        serde_json::from_str(text).map_err(format_json_error)?;
    let has_dependencies = user_stories.iter().any(|story| !story.depends_on.is_empty());
    let (passing, mut stories): (Vec<Story>, Vec<Story>) =
        user_stories.into_iter().partition(|story| story.passes);
    let passing_ids: HashSet<String> =
        passing.iter().map(|story| story.id.0.trim().to_lowercase()).collect();
    let get_priority = |story: &Story| story.priority.unwrap_or(f64::INFINITY);
    stories.sort_by(|left, right| get_priority(left).total_cmp(&get_priority(right)));

    let groups = stories.chunk_by(|left, right| left.priority == right.priority);
    let ranges =
        groups.scan(0, |end, group| Some(std::mem::replace(end, *end + group.len())..*end));
    // Explicit dependencies are the whole order, and may contradict the priorities.
    let barriers = if has_dependencies { Vec::new() } else { Barrier::chain(ranges) };
    let heading = project.as_ref().map(|project| format!("# Project: {}", format_value(project)));
    let project_context =
        truncate_context(&heading.into_iter().chain(description).collect::<Vec<_>>().join("\n\n"));
    let build_task = |story: Story| {
        let fields =
            story.other_fields.iter().filter(|(_, value)| !value.is_null() && *value != "");
        let fields: String =
            fields.map(|(key, value)| format!("{key}: {}\n", format_value(value))).collect();
        let context = [project_context.clone(), truncate_context(&fields)];
        let dependencies = story.depends_on.iter().map(|id| id.0.trim().to_owned());
        Task {
            after: dependencies.filter(|id| !passing_ids.contains(&id.to_lowercase())).collect(),
            context: context.into_iter().filter(|text| !text.is_empty()).collect(),
            ..Task::new(story.id.0.trim(), build_prompt(&story))
        }
    };
    Ok(TaskList {
        tasks: stories.into_iter().map(build_task).collect(),
        barriers,
        warnings: Vec::new(),
    })
}

fn format_value(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

fn build_prompt(Story { title, description, acceptance_criteria, .. }: &Story) -> String {
    let mut prompt = title.trim().to_owned();
    if let Some(description) = description.as_deref().map(str::trim).filter(|text| !text.is_empty())
    {
        prompt += &format!("\n\n{description}");
    }
    if !acceptance_criteria.is_empty() {
        prompt += "\n\n# Acceptance criteria\n";
        prompt.extend(
            acceptance_criteria.iter().map(|criterion| format!("\n- {}", criterion.0.trim())),
        );
    }
    prompt
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use serde_json::json;

    use super::*;

    #[test]
    fn explicit_dependencies_replace_the_order_of_priorities() {
        let text = json!({"userStories": [
            {"id": "a", "title": "A", "priority": 1, "passes": false, "dependsOn": ["b", "c"]},
            {"id": "b", "title": "B", "priority": "P2", "passes": "FALSE"},
            {"id": "c", "title": "C", "passes": true},
        ]});
        let list = parse_stories(&text.to_string()).unwrap();
        assert_eq!(
            (list.tasks.len(), &list.tasks[0].after[..], list.barriers.len()),
            (2, &["b".to_owned()][..], 0)
        );
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn each_priority_waits_for_the_previous_one(stories in prop::collection::vec((0..12u8, any::<bool>()), 0..8)) {
            let objects: Vec<_> = stories.iter().map(|(priority, passes)| json!({"id": priority, "title": "T", "priority": priority, "passes": passes})).collect();
            let list = parse_stories(&json!({"userStories": objects}).to_string()).unwrap();
            let mut expected: Vec<u8> = stories.iter().filter(|story| !story.1).map(|story| story.0).collect();
            expected.sort();
            prop_assert_eq!(&list.tasks.iter().map(|task| task.id.parse().unwrap()).collect::<Vec<u8>>(), &expected);
            let boundaries: Vec<usize> = (1..expected.len()).filter(|&index| expected[index - 1] != expected[index]).collect();
            prop_assert_eq!(list.barriers.iter().map(|barrier| barrier.later.start).collect::<Vec<_>>(), boundaries);
        }
    }
}

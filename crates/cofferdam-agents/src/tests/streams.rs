//! The parsers, on what `cargo xtask record` took from the real programs.

use std::path::{Path, PathBuf};

use cofferdam_core::{Agent, AgentEvent, ErrorKind, Usage};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use super::{events_in, obtainable};

fn recorded(agent: &dyn Agent, file: &str) -> String {
    let streams: PathBuf = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/streams");
    std::fs::read_to_string(streams.join(agent.installation().unwrap().program).join(file)).unwrap()
}

fn events(agent: &dyn Agent, name: &str) -> Vec<AgentEvent> {
    events_in(agent, &recorded(agent, &format!("{name}.jsonl")))
}

fn words(events: &[AgentEvent]) -> String {
    let texts = events.iter().filter_map(|event| match event {
        AgentEvent::Text(text) => Some(text.as_str()),
        _ => None,
    });
    texts.collect::<Vec<_>>().join("\n")
}

fn session(events: &[AgentEvent]) -> &AgentEvent {
    events.iter().find(|event| matches!(event, AgentEvent::Session(_))).unwrap()
}

/// The iteration's own tokens, given those of the conversation `before` it, and its cost.
fn spent(events: &[AgentEvent], before: Usage) -> (Usage, Option<f64>) {
    let last = events.iter().rev().find_map(|event| match event {
        AgentEvent::Spent { usage, cost } => Some(((*usage)?, *cost)),
        AgentEvent::SpentInAll(usage) => Some((usage.since(before), None)),
        _ => None,
    });
    last.unwrap()
}

fn of_requests(count: u64) -> Usage {
    let [input_tokens, cache_read_tokens, output_tokens] = [100, 300, 25].map(|each| each * count);
    Usage { input_tokens, cache_read_tokens, cache_write_tokens: 0, output_tokens }
}

#[test]
fn the_recordings_are_of_the_pinned_versions() {
    for agent in obtainable() {
        let (recorded, pinned) =
            (recorded(&*agent, "package"), agent.installation().unwrap().package);
        assert_eq!(recorded.trim(), pinned, "run `cargo xtask record`");
    }
}

#[test]
fn a_success_has_the_tool_call_and_the_agents_own_words_only() {
    for agent in obtainable() {
        let (events, name) = (events(&*agent, "success"), agent.name());
        assert_eq!(words(&events), "I read the notes.\n<promise>COMPLETE</promise>", "{name}");
        let steps = events.iter().filter_map(|event| match event {
            AgentEvent::ToolCall { input, .. } if input.contains("cat notes") => Some("call"),
            AgentEvent::ToolResult => Some("result"),
            AgentEvent::Finished => Some("finished"),
            AgentEvent::Failed(_) | AgentEvent::ToolCall { .. } => Some("other"),
            _ => None,
        });
        assert_eq!(Vec::from_iter(steps), ["call", "result", "finished"], "{name}");
        let (usage, cost) = spent(&events, Usage::default());
        assert_eq!((usage, cost > Some(0.0)), (of_requests(2), agent.meters().dollars), "{name}");
    }
}

#[test]
fn a_resumed_conversation_keeps_its_id_and_is_counted_once() {
    for agent in obtainable() {
        let [first, second] = ["success", "resume"].map(|name| events(&*agent, name));
        assert_eq!((session(&first), &*words(&second)), (session(&second), "As before."));
        let (before, first_cost) = spent(&first, Usage::default());
        let (usage, cost) = spent(&second, before);
        assert_eq!(usage, of_requests(1), "{}", agent.name());
        assert!((2.0 * cost.unwrap_or(0.0) - first_cost.unwrap_or(0.0)).abs() < 1e-9);
    }
}

#[test]
fn each_failure_has_its_kind_and_is_neither_a_reply_nor_a_finish() {
    use ErrorKind::{Credentials, Overloaded, RateLimit};
    for agent in obtainable() {
        for (status, kind) in [
            ("401", Credentials),
            ("403", Credentials),
            ("429", RateLimit),
            ("500", Overloaded),
            ("503", Overloaded),
            ("dropped", Overloaded),
        ] {
            let events = events(&*agent, status);
            let first = events.iter().find_map(|event| match event {
                AgentEvent::Failed(error) => Some(error.kind),
                _ => None,
            });
            let found = (first, words(&events), events.contains(&AgentEvent::Finished));
            assert_eq!(found, (Some(kind), String::new(), false), "{} {status}", agent.name());
        }
    }
}

#[test]
fn a_reply_that_reaches_the_output_limit_is_no_finish() {
    // These two print nothing that distinguishes it, so only the missing completion signal does.
    let reports_limit = |name: &str| !["copilot", "gemini"].contains(&name);
    for agent in obtainable().into_iter().filter(|agent| reports_limit(agent.name())) {
        assert!(!events(&*agent, "truncated").contains(&AgentEvent::Finished), "{}", agent.name());
    }
}

#[test]
fn the_lines_that_are_logged_hold_no_fragment_of_the_reply() {
    for agent in obtainable() {
        let stream = recorded(&*agent, "success.jsonl");
        let parser = agent.parser();
        // The scripted server splits the reply before its last five bytes.
        let logged_fragment = (stream.lines().filter(|line| !parser.is_fragment(line.as_bytes())))
            .find(|line| line.contains(r#""mise>""#));
        assert_eq!(logged_fragment, None, "{}", agent.name());
    }
}

#[test]
fn a_bad_key_is_known_before_the_long_retries() {
    for agent in &obtainable()[..2] {
        let events = events(&**agent, "401");
        assert!(
            matches!(events[..2], [AgentEvent::Session(_), AgentEvent::Failed(_)]),
            "{events:?}"
        );
    }
}

/// Replaces the value that `path` leads to.
fn damage(value: &mut Value, path: &[prop::sample::Index], with: &Value) {
    let mut parts: Vec<&mut Value> = match value {
        Value::Object(fields) => fields.values_mut().collect(),
        Value::Array(items) => items.iter_mut().collect(),
        _ => Vec::new(),
    };
    match path.split_first() {
        Some((next, rest)) if !parts.is_empty() => {
            damage(parts.swap_remove(next.index(parts.len())), rest, with)
        }
        _ => *value = with.clone(),
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 64, ..Default::default() })]

    #[test]
    fn unknown_lines_change_nothing(noise in r#"(\{"type":"[a-z]{1,5}\.new"\}|\[1\]|null|\PC{0,9})"#, at in any::<prop::sample::Index>()) {
        for agent in obtainable() {
            let stream = recorded(&*agent, "success.jsonl");
            let mut lines: Vec<&str> = stream.lines().collect();
            lines.insert(at.index(lines.len()), &noise);
            prop_assert_eq!(events_in(&*agent, &lines.join("\n")), events_in(&*agent, &stream));
        }
    }

    #[test]
    fn a_stream_that_is_cut_before_its_reply_never_finishes(cut in any::<prop::sample::Index>()) {
        for agent in obtainable() {
            let stream = recorded(&*agent, "success.jsonl");
            let before = &stream[..stream.floor_char_boundary(cut.index(stream.find("I read").unwrap()))];
            prop_assert!(!events_in(&*agent, before).contains(&AgentEvent::Finished));
        }
    }

    #[test]
    fn fields_of_any_other_shape_invent_no_words(path in prop::collection::vec(any::<prop::sample::Index>(), 1..5), shape in 0..4usize) {
        let with = [json!(null), json!(u64::MAX), json!([[]]), json!({"a": -1})][shape].clone();
        for agent in obtainable() {
            let mut lines: Vec<Value> = recorded(&*agent, "success.jsonl").lines().map(|it| it.parse().unwrap()).collect();
            lines.iter_mut().for_each(|line| damage(line, &path, &with));
            let stream: String = lines.iter().map(|line| format!("{line}\n")).collect();
            let said = words(&events_in(&*agent, &stream));
            prop_assert!(!said.contains("tool's output") && !said.contains("then say"), "{}", said);
        }
    }
}

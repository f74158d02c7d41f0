//! The parsers, on lines that no recording has. These follow each program's source or documentation.

use cofferdam_core::AgentEvent::{
    Continued, Failed, Finished, Notice, Session, Spent, Text, ToolCall, ToolResult,
};
use cofferdam_core::{Agent, AgentEvent, ErrorKind};
use serde_json::{Value, json};

use super::events_in;
use crate::{ClaudeCode, Codex, Copilot, Cursor, Gemini, OpenCode, Pi};

fn read(agent: impl Agent, lines: &[Value]) -> Vec<AgentEvent> {
    events_in(&agent, &lines.iter().map(|line| format!("{line}\n")).collect::<String>())
}

/// The first failure or else a finish, as the loop would judge the stream.
fn ending(agent: impl Agent, lines: &[Value]) -> Option<Result<(), ErrorKind>> {
    let events = read(agent, lines);
    let failure = events.iter().find_map(|event| match event {
        Failed(error) => Some(Err(error.kind)),
        _ => None,
    });
    failure.or(events.contains(&Finished).then_some(Ok(())))
}

/// Cursor's program cannot be had, so these lines follow its documentation.
#[test]
fn cursors_documented_stream_is_read() {
    let call = json!({"readToolCall": {"args": {"path": "notes"}}});
    let lines = [
        json!({"type": "system", "subtype": "init", "session_id": "id"}),
        json!({"type": "user", "message": {"content": [{"type": "text", "text": "The prompt"}]}}),
        json!({"type": "tool_call", "subtype": "started", "tool_call": call}),
        json!({"type": "tool_call", "subtype": "completed", "tool_call": call}),
        json!({"type": "assistant", "message": {"content": [{"type": "text", "text": "Read."}]}}),
        json!({"type": "result", "subtype": "success", "is_error": false, "result": "Read."}),
    ];
    let expected = [
        Session("id".into()),
        ToolCall { name: "read".into(), input: "notes".into() },
        ToolResult,
        Text("Read.".into()),
        Finished,
    ];
    assert_eq!(read(Cursor::default(), &lines), expected);
}

#[test]
fn a_command_that_outlasts_codexs_reply_does_not_wipe_it_out() {
    let command =
        |kind| json!({"type": kind, "item": {"type": "command_execution", "command": "serve"}});
    let say =
        |text| json!({"type": "item.completed", "item": {"type": "agent_message", "text": text}});
    let lines = [command("item.started"), say("One"), command("item.completed"), say("Two")];
    assert_eq!(read(Codex::default(), &lines[..3])[1..], [Text("One".into())]);
    assert_eq!(read(Codex::default(), &lines)[2..], [ToolResult, Text("Two".into())]);
}

#[test]
fn copilot_fails_only_on_an_error_that_ends_its_own_turn() {
    let error =
        |kind| json!({"type": "session.error", "data": {"errorType": kind, "message": "why"}});
    let mut of_subagent = error("query");
    of_subagent["agentId"] = "helper".into();
    let reply = json!({"type": "assistant.message", "data": {"content": "Done."}});
    for (mut lines, expected) in [
        (vec![of_subagent, error("hook")], Ok(())),
        (vec![error("model_call"), reply.clone()], Ok(())),
        (vec![reply, error("model_call")], Err(ErrorKind::Agent)),
        (vec![json!({"type": "abort"})], Err(ErrorKind::Agent)),
        (vec![error("rate_limit")], Err(ErrorKind::RateLimit)),
    ] {
        lines.push(json!({"type": "result", "exitCode": 0}));
        assert_eq!(ending(Copilot::default(), &lines), Some(expected), "{lines:?}");
    }
}

#[test]
fn gemini_has_not_finished_when_it_stops_itself() {
    for (severity, message, expected) in [
        ("warning", "Loop detected, stopping execution", Err(ErrorKind::Agent)),
        ("error", "Maximum session turns exceeded", Err(ErrorKind::Agent)),
        ("warning", "Agent execution blocked: by a hook", Ok(())),
    ] {
        let complaint = json!({"type": "error", "severity": severity, "message": message});
        let reply = json!({"type": "message", "role": "assistant", "content": "Working."});
        let lines = [reply, complaint, json!({"type": "result", "status": "success"})];
        assert_eq!(ending(Gemini::default(), &lines), Some(expected), "{message}");
    }
}

#[test]
fn claude_code_has_not_finished_when_its_turn_was_truncated_or_aborted() {
    for (stop_reason, terminal_reason, expected) in [
        ("max_tokens", "completed", Err(ErrorKind::Agent)),
        ("tool_use", "hook_stopped", Err(ErrorKind::Agent)),
        ("end_turn", "completed", Ok(())),
    ] {
        let result = json!({"type": "result", "subtype": "success", "is_error": false,
            "stop_reason": stop_reason, "terminal_reason": terminal_reason});
        assert_eq!(ending(ClaudeCode::default(), &[result]), Some(expected), "{stop_reason}");
    }
}

#[test]
fn geminis_spending_cap_is_not_waited_out() {
    let result =
        json!({"type": "result", "status": "error", "error": {"message": "Over its spending cap"}});
    let lines = [result, json!({"exit": 429 % 256})];
    assert_eq!(ending(Gemini::default(), &lines), Some(Err(ErrorKind::Credentials)));
}

#[test]
fn opencode_goes_on_after_a_tool_and_after_a_compaction() {
    let stop = json!({"type": "step_finish", "part": {"reason": "stop"}});
    let lines = [json!({"type": "tool_use"}), stop.clone(), json!({"type": "step_start"}), stop];
    assert_eq!(ending(OpenCode::default(), &lines[..2]), None);
    assert_eq!(ending(OpenCode::default(), &lines), Some(Ok(())));

    let [_, stop, ..] = lines;
    let continuing = json!({"type": "text", "part": {"text": "Continue", "synthetic": true}});
    assert_eq!(read(OpenCode::default(), &[stop, continuing]).last(), Some(&Continued));
}

#[test]
fn opencodes_summary_after_an_overflow_is_no_reply_and_no_finish() {
    let overflow = json!({"type": "error", "error": {"name": "ContextOverflowError"}});
    let summary = json!({"type": "text", "part": {"text": "So far"}});
    let (stop, exit) =
        (json!({"type": "step_finish", "part": {"reason": "stop"}}), json!({"exit": 1}));
    let unsummed = read(OpenCode::default(), &[overflow.clone(), summary.clone(), exit.clone()]);
    assert!(matches!(unsummed[..], [Notice(_), Failed(_)]), "{unsummed:?}");
    assert_eq!(ending(OpenCode::default(), &[overflow, summary, stop, exit]), None);
}

#[test]
fn pi_has_not_finished_when_it_was_cut_short() {
    for (reason, aborted, expected) in [
        ("length", false, Err(ErrorKind::Agent)),
        ("toolUse", true, Err(ErrorKind::Agent)),
        ("stop", false, Ok(())),
    ] {
        let lines = [
            json!({"type": "message_end", "message": {"role": "assistant", "stopReason": reason}}),
            json!({"type": "agent_settled", "aborted": aborted}),
        ];
        assert_eq!(ending(Pi::default(), &lines), Some(expected), "{reason}");
    }
}

#[test]
fn what_pi_spends_outside_its_messages_is_counted() {
    let usage = json!({"input": 10, "cost": {"total": 0.5}});
    let lines = [
        json!({"type": "message_end", "message": {"role": "toolResult", "usage": usage}}),
        json!({"type": "compaction_end", "result": {"usage": usage}}),
        json!({"type": "entry_appended", "entry": {"type": "usage", "usage": usage}}),
    ];
    let Some(Spent { usage: Some(usage), cost }) = read(Pi::default(), &lines).pop() else {
        panic!("nothing was spent");
    };
    assert_eq!((usage.total(), cost), (30, Some(1.5)));
}

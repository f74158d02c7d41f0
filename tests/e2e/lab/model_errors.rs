//! How a run with a real agent program ends when the model's service fails, is slow or stops early.

use std::net::TcpListener;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, SystemTime};

use cofferdam_testkit::{ModelServer, Reply};
use rustix::process::Signal;

use super::agents::{CLAUDE_CODE, CODEX, GEMINI, Subject, cases, user_of};
use super::claude_code::{COMMIT, done, model, model_that_runs};
use super::web::Web;
use crate::support::{Project, SIGNAL, Sandbox, assert_contains};

/// Without their own retries, which would take minutes.
const AGENTS_WITHOUT_RETRIES: [Subject; 2] = [
    Subject { settings: "kind = 'claude-code'\nenv.CLAUDE_CODE_MAX_RETRIES = '0'", ..CLAUDE_CODE },
    Subject {
        settings: "kind = 'codex'\nmodel = 'gpt-5.5'\nargs = [\
            '--config=model_providers.cofferdam.request_max_retries=0', \
            '--config=model_providers.cofferdam.stream_max_retries=0']",
        ..CODEX
    },
];
const WAITING: &str = "waiting: until ";

cases! {
    a_server_error_is_waited_out: AGENTS_WITHOUT_RETRIES.iter().for_each(assert_server_error_is_waited_out);
    an_unreachable_api_is_waited_for: AGENTS_WITHOUT_RETRIES.iter().for_each(assert_outage_is_waited_for);
    an_untrusted_certificate_fails_at_once: [CLAUDE_CODE, CODEX].iter().for_each(assert_certificate_error_fails);
    a_revoked_token_stops_a_backlog: assert_backlog_stops(403, "OAuth token has been revoked");
    a_forbidden_key_stops_a_backlog: assert_backlog_stops(403, "Request not allowed");
    an_empty_credit_balance_stops_a_backlog: assert_backlog_stops(400, "Your credit balance is too low");
}

fn set_base_url(project: &mut Project, url: &str) {
    project.set("ANTHROPIC_BASE_URL", url);
    project.set("OPENAI_BASE_URL", format!("{url}/v1"));
}

fn assert_server_error_is_waited_out(subject: &Subject) {
    let has_recovered = Arc::new(AtomicBool::new(false));
    let model = model({
        let has_recovered = has_recovered.clone();
        move |talk| match (talk.tool_results.is_empty(), has_recovered.load(Ordering::SeqCst)) {
            (true, _) => Reply::Shell(format!("test -e hello.txt || {{ {COMMIT}; }}")),
            (false, false) => Reply::Fail(500),
            (false, true) => done(),
        }
    });
    let project = user_of(subject, Sandbox::Native, &model);
    let process = project.start(&["Add a greeting"]).wait_for_text(WAITING);
    has_recovered.store(true, Ordering::SeqCst);
    process.finish().landed();
    assert_eq!(project.sh("cat hello.txt"), "hello");
}

fn assert_outage_is_waited_for(subject: &Subject) {
    let mut project = user_of(subject, Sandbox::Native, &model(|_| done()));
    let closed_address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    set_base_url(&mut project, &format!("http://{closed_address}"));
    let process = project.start(&["Anything"]).wait_for_text(WAITING);
    let output = process.signal(Signal::INT).finish().is("cancelled", "cancelled");
    assert_contains(output.stderr, "gateway could not reach");
}

fn assert_certificate_error_fails(subject: &Subject) {
    let mut project = user_of(subject, Sandbox::Native, &model(|_| done()));
    let web = Web::start(&project);
    set_base_url(&mut project, &format!("https://private.test:{}", web.tls_port));
    let output = project.run(&["Anything"]).is("failed", "agent-error");
    assert_contains(output.text("/error/message"), "invalid peer certificate");
    assert_contains(output.text("/error/hint"), "CA certificates");
    assert!(!output.stderr.contains(WAITING), "{}", output.stderr);
}

fn assert_backlog_stops(status: u16, message: &'static str) {
    let model = model(move |_| Reply::FailWith(status, message.into()));
    for subject in [CLAUDE_CODE, CODEX] {
        let project = user_of(&subject, Sandbox::Native, &model);
        project.write("../tasks.md", "- [ ] First task\n- [ ] Second task\n");
        let output = project.cofferdam(&["backlog", "../tasks.md", "--jobs=1"]);
        assert_contains(output.stdout + &output.stderr, "the backlog was stopped");
    }
    assert!(model.requests().iter().all(|request| !request.prompt.contains("Second task")));
}

#[test]
#[ignore = "needs the lab: cargo xtask test"]
fn the_gateways_own_403_is_not_a_rejected_key() {
    // The gateway denies every route but inference.
    let script =
        r#"ANTHROPIC_BASE_URL=$ANTHROPIC_BASE_URL/other; PATH=${PATH#*:}; exec claude "$@""#;
    let model = model(|_| done());
    let mut project = user_of(&CLAUDE_CODE, Sandbox::None, &model);
    project.write("../bin/claude", format!("#!/bin/sh\n{script}"));
    project.sh("chmod +x ../bin/claude");
    let path = format!("{}:{}", project.outside("bin").display(), super::agents::search_path());
    project.set("PATH", path);
    let output = project.run(&["Anything"]).is("failed", "agent-error");
    assert_contains(output.text("/error/message"), "gateway refused");
    assert_eq!(output.text("/error/kind"), "agent");
}

#[test]
#[ignore = "needs the lab: cargo xtask test"]
fn codex_waits_until_its_usage_limit_resets_in_any_time_zone() {
    let reset_seconds = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs() + 2 * 3600;
    let model = model(move |_| Reply::LimitReached(reset_seconds));
    let subject = Subject { settings: "kind = 'codex'\nenv.TZ = 'JST-9'", ..CODEX };
    let project = user_of(&subject, Sandbox::Native, &model);
    let process = project.start(&["Anything"]).wait_for_text(WAITING);
    let output = process.signal(Signal::INT).finish();
    let minute_end = SystemTime::UNIX_EPOCH + Duration::from_secs((reset_seconds / 60 + 1) * 60);
    assert_contains(output.stderr, &format!("{WAITING}{}", humantime::format_rfc3339(minute_end)));
}

#[test]
#[ignore = "needs the lab: cargo xtask test"]
fn gemini_fails_when_the_prompt_exceeds_the_context_window() {
    let model = model(|_| done());
    let project = user_of(&GEMINI, Sandbox::Native, &model);
    // It expands each `@file` into the request.
    for name in ["a.md", "b.md"] {
        project.write(name, format!("{}\n", "word ".repeat(300)).repeat(1900));
    }
    project.sh("git add .; git commit -qm 'Add long files'");
    let output = project.run(&["Summarize @a.md and @b.md"]).is("failed", "agent-error");
    assert_contains(output.text("/error/message"), "exceed the context window");
}

/// Returns a project whose Codex has its own sandbox, inside Cofferdam's.
fn create_nested_sandbox_project(sandbox: Sandbox, model: &ModelServer) -> Project {
    let project = user_of(&CODEX, sandbox, model);
    let launcher = super::folder().join("agents/codex").canonicalize().unwrap();
    let packages = launcher.ancestors().nth(3).unwrap().display();
    let vendor_directory = project.sh(&format!(
        "dirname $(dirname $(find {packages} -type f -path '*/vendor/*' -name codex))"
    ));
    let mount = format!(
        "{{ host_path = '{vendor_directory}', sandbox_path = '/opt/codex', readonly = true }}"
    );
    project.configure_exactly(&format!(
        "[agent]\n{}\npermission_mode = 'workspace-write'\nenv.PATH = '/opt/codex/bin:/usr/bin:/bin'\n\
         [sandbox]\n{}\nmounts = [{mount}]",
        CODEX.settings,
        sandbox.settings()
    ));
    project
}

#[test]
#[ignore = "needs the lab: cargo xtask test"]
fn codex_fails_on_docker_where_its_own_sandbox_cannot_start() {
    let model = model_that_runs("echo hello >hello.txt", done());
    let project = create_nested_sandbox_project(Sandbox::Docker, &model);
    let output = project.run(&["Add a greeting"]).is("failed", "agent-error");
    assert_contains(output.text("/error/message"), "workspace-write sandbox cannot start");
    assert_contains(output.text("/error/message"), "Remove permission_mode");
    assert_eq!(model.requests().len(), 0);
}

#[test]
#[ignore = "needs the lab: cargo xtask test"]
fn codex_works_where_its_own_sandbox_can_start() {
    let model = model_that_runs("echo hello >hello.txt", done());
    let subject = Subject {
        settings: "kind = 'codex'\nmodel = 'gpt-5.5'\npermission_mode = 'workspace-write'",
        ..CODEX
    };
    let project = user_of(&subject, Sandbox::None, &model);
    project.run(&["Add a greeting"]).landed();
    assert_eq!(project.sh("cat hello.txt"), "hello");
}

/// The CLIs have to start within the idle timeout.
mod alone {
    use super::*;

    cases! {
        claude_code_is_not_idle_while_a_reply_streams: assert_slow_reply_completes(&CLAUDE_CODE);
        codex_is_not_idle_while_a_reply_streams: assert_slow_reply_completes(&CODEX);
    }
}

fn assert_slow_reply_completes(subject: &Subject) {
    let reply = ["slow"; 20].join(" ");
    let slow_reply = Reply::SaySlowly(format!("{reply}\n{SIGNAL}"), Duration::from_millis(300));
    let model = model(move |_| slow_reply.clone());
    let project = user_of(subject, Sandbox::Native, &model);
    let output = project.run(&["Answer slowly", "--idle-timeout", "5s"]);
    assert_eq!(output.stderr.matches("slow slow").count(), 10, "{}", output.stderr);
    assert_eq!(output.reply(), reply);
    assert!(project.ask(&["logs", "--raw", "last"]).stdout.lines().count() < 10);
}

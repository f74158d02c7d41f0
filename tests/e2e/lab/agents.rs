//! The six real agent programs, with dummy keys, against the scripted model server.

use cofferdam_testkit::{Conversation, ModelServer, Reply};

use super::claude_code::{KEY, done, model};
use crate::support::{
    Ended, Project, Running, Sandbox, Terminal, assert_contains, cofferdam, output_of, wait_until,
};

pub(super) struct Subject {
    /// The body of `[agent]`.
    pub(super) settings: &'static str,
    /// What shows, in a request, that the model and the effort have arrived.
    pub(super) arrives: [&'static str; 2],
    pub(super) reports_cost: bool,
}

pub(super) const CLAUDE_CODE: Subject = Subject {
    settings: "kind = 'claude-code'\nmodel = 'claude-opus-4-8'\neffort = 'low'",
    arrives: ["claude-opus-4-8", r#""effort":"low""#],
    reports_cost: true,
};
pub(super) const CODEX: Subject = Subject {
    settings: "kind = 'codex'\nmodel = 'gpt-5.5'\neffort = 'xhigh'",
    arrives: ["gpt-5.5", r#""effort":"xhigh""#],
    reports_cost: false,
};
pub(super) const COPILOT: Subject = Subject {
    settings: "kind = 'copilot'\nmodel = 'gpt-5.4'\neffort = 'xhigh'",
    arrives: ["gpt-5.4", r#""effort":"xhigh""#],
    reports_cost: false,
};
pub(super) const GEMINI: Subject = Subject {
    settings: "kind = 'gemini'\nmodel = 'gemini-2.5-pro'\neffort = 1234",
    arrives: ["gemini-2.5-pro", r#""thinkingBudget":1234"#],
    reports_cost: false,
};
pub(super) const OPENCODE: Subject = Subject {
    settings: "kind = 'opencode'\nmodel = 'claude-sonnet-4-6'\neffort = 'max'",
    arrives: ["claude-sonnet-4-6", r#""effort":"max""#],
    reports_cost: true,
};
pub(super) const PI: Subject = Subject {
    settings: "kind = 'pi'\nmodel = 'anthropic/claude-sonnet-4-6'\neffort = 'low'",
    arrives: ["claude-sonnet-4-6", r#""effort":"low""#],
    reports_cost: true,
};

macro_rules! cases {
    ($($name:ident: $call:expr;)*) => {$(
        #[test]
        #[ignore = "needs the lab: cargo xtask test"]
        fn $name() {
            $call;
        }
    )*};
}
pub(super) use cases;

cases! {
    claude_code_commits_resumes_forks_and_exports: whole_story(&CLAUDE_CODE, Sandbox::Native, Some("--print"));
    codex_commits_resumes_forks_and_exports: whole_story(&CODEX, Sandbox::Native, Some("exec --model=gpt-5.5"));
    copilot_commits_resumes_forks_and_exports: whole_story(&COPILOT, Sandbox::Native, Some("--model=gpt-4.1"));
    gemini_commits_resumes_forks_and_exports: whole_story(&GEMINI, Sandbox::Native, Some("--yolo --skip-trust --model=gemini-2.5-pro"));
    opencode_commits_resumes_forks_and_exports: whole_story(&OPENCODE, Sandbox::Native, Some("run"));
    pi_commits_resumes_forks_and_exports: whole_story(&PI, Sandbox::Native, Some("--print"));
    claude_code_commits_resumes_and_forks_over_ssh: whole_story(&CLAUDE_CODE, Sandbox::Ssh, None);
    codex_commits_resumes_and_forks_over_ssh: whole_story(&CODEX, Sandbox::Ssh, None);
    a_bad_key_fails_each_after_a_few_requests: [CLAUDE_CODE, CODEX, COPILOT, GEMINI, OPENCODE, PI].into_iter().for_each(bad_key);
    claude_code_commits_in_its_own_interface: own_interface(&CLAUDE_CODE, Sandbox::Native, "/exit");
    codex_commits_in_its_own_interface_over_ssh: own_interface(&Subject { settings: "kind = 'codex'", ..CODEX }, Sandbox::Ssh, "/quit");
    a_killed_runs_conversation_is_resumed: [CLAUDE_CODE, CODEX].iter().for_each(assert_resumes_after_kill);
    an_invalid_answer_goes_back_to_the_same_conversation: invalid_answer();
    gemini_is_heard_to_the_end_after_a_long_prompt: long_prompt();
    opencode_recovers_from_a_request_that_is_too_long: overflow();
    with_no_settings_the_agent_is_the_one_that_has_a_key: no_settings();
}

/// For each `STEP` in the prompts, it commits once, and prints the key.
fn stepper(talk: &Conversation) -> Reply {
    let step = talk.prompt.matches("STEP").count();
    if talk.tool_results.len() >= step {
        return done();
    }
    Reply::Shell(format!(
        "echo {step} >>steps; git add steps; git commit -m 'Step {step}'; env | grep _KEY="
    ))
}

pub(super) fn search_path() -> String {
    format!("{}:/usr/local/bin:/usr/bin:/bin", super::folder().join("agents").display())
}

/// A user who has the usual variables, and nothing else.
pub(super) fn user_of(subject: &Subject, sandbox: Sandbox, model: &ModelServer) -> Project {
    let mut project = Project::new(sandbox);
    project.set("PATH", search_path());
    for (vendor, version) in [("ANTHROPIC", ""), ("OPENAI", "/v1"), ("GEMINI", "")] {
        project.set(&format!("{vendor}_API_KEY"), KEY);
        project.set(&format!("{vendor}_BASE_URL"), model.url() + version);
    }
    let path = if sandbox == Sandbox::Ssh {
        format!("env.PATH = '{}'", search_path())
    } else {
        String::new()
    };
    project.configure_exactly(&format!(
        "[agent]\n{}\n[sandbox]\n{}\n{path}",
        subject.settings,
        sandbox.settings()
    ));
    project
}

/// `unattended` is what makes the host's own copy read its stdin.
fn whole_story(subject: &Subject, sandbox: Sandbox, unattended: Option<&str>) {
    let model = model(stepper);
    let project = user_of(subject, sandbox, &model);
    let first = project.run(&["/help is broken. STEP"]).landed();
    let request = &model.requests()[0];
    assert_eq!((&*request.key, &*request.model), (KEY, subject.arrives[0]));
    assert!(request.body.to_string().contains(subject.arrives[1]), "the effort did not arrive");
    assert_contains(&first.stderr, "echo 1 >>steps");

    let resumed = project.resume(&["last", "Now STEP"]).landed();
    let forked = project.cofferdam(&["fork", "--json", "last", "And STEP"]).landed();
    assert_eq!(project.sh("cat steps"), "1\n2\n3");
    let id = |run: &Ended| run.text("/iterations/0/session_id").to_owned();
    assert!(id(&first) == id(&resumed) && id(&first) != id(&forked));
    for run in [&first, &resumed, &forked] {
        let (spent, cost) =
            (&run.report["iterations"][0], first.report["iterations"][0]["cost"].as_f64());
        let counts = ["input", "cache_read", "output"]
            .map(|kind| spent["usage"][format!("{kind}_tokens")].as_u64());
        assert_eq!((counts, run.list("warnings")), ([200, 600, 50].map(Some), vec![]));
        assert_eq!(cost.is_some_and(|cost| cost > 0.0), subject.reports_cost);
        assert!((spent["cost"].as_f64().unwrap_or(0.0) - cost.unwrap_or(0.0)).abs() < 1e-9);
    }
    assert_eq!(project.sh(&format!("grep -rl {KEY} .git/cofferdam || true")), "");

    let Some(unattended) = unattended else {
        // A fork must hold all that it needs.
        project.resume(&["last", "A last STEP"]).landed();
        return assert_eq!(project.sh("tail -n 1 steps"), "4");
    };
    let exported = project.ask(&["export", "last"]);
    let (program, resume) = exported.stdout.split_once(' ').expect(&exported.stderr);
    let script = format!(
        "{}echo Where were we | {program} {unattended} {resume}",
        include_str!("own_settings.sh")
    );
    output_of(project.command("sh").args(["-c", &script]));
    let last = model.requests().pop().unwrap();
    assert_contains(&last.prompt, "Where were we");
    assert_eq!((last.prompt.matches("STEP").count(), last.tool_results.len()), (3, 3));
}

fn bad_key(subject: Subject) {
    let model = model(|_| Reply::Fail(401));
    let ended =
        user_of(&subject, Sandbox::Native, &model).run(&["Anything"]).is("failed", "agent-error");
    assert_eq!(ended.text("/error/kind"), "credentials", "{}", ended.stderr);
    assert!(model.requests().len() <= 3, "{}", subject.settings);
}

fn own_interface(subject: &Subject, sandbox: Sandbox, leave: &str) {
    let model = model(stepper);
    let project = user_of(subject, sandbox, &model);
    let mut terminal = Terminal::start(project.configured(&["interactive", "Take one STEP"]));
    terminal.answer("COMPLETE", leave);
    // A key that follows at once would count as part of a paste.
    wait_until("it leaves", || {
        std::thread::sleep(std::time::Duration::from_millis(500));
        terminal.answer("", "\r");
        !terminal.is_raw()
    });
    assert_eq!((terminal.wait(), &*project.sh("cat steps")), (Some(0), "1"));
    project.resume(&["last", "Another STEP"]).landed();
    assert_eq!(project.sh("cat steps"), "1\n2");
}

fn assert_resumes_after_kill(subject: &Subject) {
    let model = model(|talk| match talk.tool_results.len() {
        _ if talk.prompt.contains("Go on") => done(),
        0 => Reply::Shell("echo first-result; git commit --allow-empty -m Step".into()),
        _ => Reply::Shell("sleep 600".into()),
    });
    let project = user_of(subject, Sandbox::Native, &model);
    let process = project.start(&["The original task"]).wait_for_text("sleep 600");
    // Claude Code writes its transcript shortly after it prints an event.
    let search = "grep -rlq first-result ~/.local/state --include='*.jsonl' && echo found || true";
    wait_until("the transcript is written", || project.sh(search) == "found");
    process.signal(rustix::process::Signal::KILL).wait();
    project.resume(&["last", "Go on"]).landed();
    assert_contains(model.requests().pop().unwrap().prompt, "The original task");
}

fn invalid_answer() {
    let model = model(|talk| match talk.prompt.split_once("could not be used") {
        Some((before, _)) if before.contains("Count") => Reply::Say("<output>7</output>".into()),
        _ => Reply::Say("<output>seven</output>".into()),
    });
    let project = user_of(&CODEX, Sandbox::Native, &model);
    project.write("../schema.json", r#"{"type": "integer"}"#);
    let ended =
        project.run(&["Count", "--output-schema", "../schema.json"]).is("no-changes", "completed");
    assert_eq!((&ended.report["output"], ended.iterations()), (&7.into(), 2));
    assert_eq!(ended.text("/iterations/0/session_id"), ended.text("/iterations/1/session_id"));
    assert_eq!(ended.report["iterations"][1]["usage"]["output_tokens"], 25);
}

fn long_prompt() {
    let model = model(|_| done());
    let project = user_of(&GEMINI, Sandbox::Native, &model);
    project.write("../long.md", "word ".repeat(200_000));
    assert_contains(project.run(&["--prompt-file", "../long.md"]).reply(), "Done.");
}

fn overflow() {
    // Its request for a summary offers no tools, so the server answers that as it does one for a title.
    let model = model(|talk| match talk.body.to_string().contains("A scripted title") {
        false => Reply::Fail(413),
        true if talk.tool_results.is_empty() => {
            Reply::Shell("touch new; git add new; git commit -m New".into())
        }
        true => done(),
    });
    let project = user_of(&OPENCODE, Sandbox::Native, &model);
    let ended = project.run(&["Add a file"]).landed();
    assert_contains(&ended.stderr, "the request was too long");
    assert!(!ended.stderr.contains("A scripted title"), "the summary was shown as a reply");
}

fn no_settings() {
    let model = model(stepper);
    let mut project = user_of(&CODEX, Sandbox::Native, &model);
    project.set("ANTHROPIC_API_KEY", "");
    let mut command = project.command(cofferdam());
    let ended = Running::start(&project, command.args(["run", "--json", "STEP"])).finish().landed();
    assert_contains(&ended.stderr, "codex in sandbox native");
}

#[test]
#[ignore = "needs the lab: cargo xtask test"]
fn the_example_of_an_agent_of_ones_own_works() {
    let project = Project::new(Sandbox::Native);
    let mut example = project.command(super::folder().join("bin/own_agent"));
    let printed = output_of(example.arg("echo run: touch; touch new; echo Done."));
    assert_eq!((&*printed, &*project.sh("ls new")), ("It ran touch\nLanded: Done.", "new"));
}

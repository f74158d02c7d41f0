//! Structured output. The stand-in agent runs the first line of each prompt.

use cofferdam::{CommandAgent, ErrorKind, Outcome, Repo};

use crate::support::{Project, SIGNAL, Sandbox, assert_contains};

const SCHEMA: &str =
    r#"{"type": "object", "required": ["n"], "properties": {"n": {"type": "integer"}}}"#;

fn project(top: &str) -> Project {
    let project = Project::new(Sandbox::None);
    project.write("../schema.json", format!("\u{feff}{SCHEMA}\r\n"));
    let agent = format!("agent.command = ['sh', '-c', '{FIRST_LINE}']");
    project.configure_exactly(&format!("{top}\n{agent}\nsandbox.kind = 'none'"));
    project
}

const FIRST_LINE: &str = r#"read -r line; cat >~/rest; eval "$line""#;
const COMMIT: &str = "git commit -q --allow-empty -m Step";

#[test]
fn text_in_a_tag_is_asked_for_and_given_redacted() {
    let project = project("env.TOKEN = 'hunter2hunter2'");
    let ended = project.run(&[
        r#"t=plan; echo "<$t>one"; echo "$TOKEN</$t> Done.""#,
        "--output-tag",
        "plan",
    ]);
    assert_eq!(ended.is("no-changes", "completed").text("/output"), "one\n[redacted]");
    assert_contains(project.sh("cat ~/rest"), "between <plan> and </plan>");
}

#[test]
fn a_prompt_file_has_the_schema_and_an_answer_that_fits_lets_the_work_land() {
    let project = project("output_schema = '../schema.json'");
    project.write(
        "../task.md",
        format!("{COMMIT}; echo '<output>{{\"n\": 1}}</output>'\n{{{{OUTPUT_SCHEMA}}}}"),
    );
    let ended = project.run(&["--prompt-file", "../task.md"]).landed();
    assert_eq!(ended.report["output"]["n"], 1);
    let given: serde_json::Value = project.sh("cat ~/rest").parse().unwrap();
    assert_eq!(given, SCHEMA.parse::<serde_json::Value>().unwrap());
}

#[test]
fn after_the_last_retry_the_error_keeps_the_text_and_the_commits() {
    let project = project("");
    let task = format!(r#"{COMMIT}; echo '<output>{{"n": "one"}}</output>'"#);
    let ended = project.run(&[&task, "--output-schema", "../schema.json", "--max-retries", "1"]);
    let ended = ended.is("failed", "invalid-output");
    assert_eq!((ended.iterations(), ended.text("/invalid_output")), (2, r#"{"n": "one"}"#));
    assert_contains(project.sh("cat ~/rest"), r#"/n is not of type "integer""#);
    ended.assert_parked(&project);
}

#[test]
fn a_bad_schema_or_tag_starts_nothing() {
    let project = project("");
    for (schema, message) in [("{", "is not JSON"), (r#"{"type": "intger"}"#, "is not valid")] {
        project.write("../bad.json", schema);
        project.run(&["true", "--output-schema", "../bad.json"]).is_refused(message, "JSON Schema");
    }
    project.run(&["true", "--output-tag", "<a>"]).is_refused("output tag", "no angle brackets");
}

#[derive(Debug, PartialEq, serde::Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Verdict {
    Approved,
    Rejected { reason: String },
}

#[test]
fn json_becomes_the_callers_type_and_an_unfinished_run_is_an_error_with_its_report() {
    Project::as_user(Sandbox::None, &[], async |project| {
        let agent = || CommandAgent::new(["sh", "-c", FIRST_LINE]).env("STAGE", "approved");
        let repo = Repo::open(&project.root).await.unwrap();
        let mut sandbox = repo.sandbox(Sandbox::None.provider()).await.unwrap();
        let task =
            r#"grep -q 'could not be used' ~/rest && a=approved; echo "<verdict>\"$a\"</verdict>""#;
        let answered = sandbox.run(agent(), task).output::<Verdict>("verdict").await.unwrap();
        assert_eq!((answered.output, answered.report.iterations.len()), (Verdict::Approved, 2));

        let silent = sandbox.run(agent(), "true").output_text("note").max_retries(0).await;
        assert_contains(silent.unwrap_err().message, "no <note>…</note>");
        let task = format!("{COMMIT} # {SIGNAL}");
        let error = sandbox.run(agent(), task).output_text("note").await.unwrap_err();
        let report = error.report.unwrap();
        assert_eq!(
            (error.kind, report.outcome, report.commits.len()),
            (ErrorKind::Output, Outcome::Parked, 1)
        );
        sandbox.close().await.unwrap();
    });
}

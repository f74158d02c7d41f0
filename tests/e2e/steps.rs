//! A task as a list of steps, attempts, and the templates.

use crate::support::{Project, SIGNAL, Sandbox, assert_contains, task};

const STEPS: &str = r#"
[[steps]]
name = "study"
prompt = "touch ~/warm; echo '<note>from {{TASK_ID}}</note>'; exit"
output_tag = "note"

[[steps]]
name = "work"
prompt = """case $prompt in
  *'step test turned'\\ *) commit tested '{{study}}';;
  *'step review turned'\\ *) commit reviewed '{{review}}';;
  *) {{TASK}};;
esac; exit"""

[[steps]]
name = "test"
command = "touch coverage; ls tested"

[[steps]]
name = "format"
command = "echo {{test}} >formatted"
commit = "Format"

[[steps]]
name = "review"
review = true
retries = 1
prompt = """test -e ~/warm -a ! -e coverage; test ! -e reviewed || touch reviewers-notes
echo "<verdict>{\\"approved\\": $(test -e reviewed -a ! -e hopeless && echo true || echo false), \\"feedback\\": \\"say more\\"}</verdict>"; exit"""
"#;

fn with_steps(sandbox: Sandbox, steps: &str) -> Project {
    let project = Project::new(sandbox);
    project.with_options(steps);
    project
}

test_on! { local: a_failing_command_and_a_reviewer_send_the_work_back_and_outputs_become_arguments }

fn a_failing_command_and_a_reviewer_send_the_work_back_and_outputs_become_arguments(
    sandbox: Sandbox,
) {
    let project = with_steps(sandbox, STEPS);
    let ended = project.run(&["commit first"]).landed();
    assert_eq!(
        project.sh("ls; cat reviewed formatted"),
        "README\nfirst\nformatted\nreviewed\ntested\nsay more\ntested"
    );
    assert_contains(project.sh("cat tested"), "from run-");
    assert_eq!(
        (ended.list("commits").len(), ended.iterations(), project.subjects("main").len()),
        (4, 6, 2)
    );
    assert_eq!(project.sh("git branch --format='%(refname:short)'"), "main");
}

#[test]
fn work_that_is_still_turned_down_is_parked_and_goes_on_from_that_step() {
    let project = with_steps(Sandbox::None, STEPS);
    let tasks = [serde_json::json!({"id": "a", "prompt": "commit hopeless"})];
    let ended = project.backlog(&tasks, &[]).ends(3, "rejected");
    assert_eq!(ended.text("/tasks/0/reason"), "step review turned the work down: say more");
    assert_eq!((project.states(), project.subjects("main").len()), (vec!["parked".to_owned()], 1));

    let passing = "[[steps]]\nname = 'study'\ncommand = 'false'\n[[steps]]\nname = 'work'\nprompt = 'commit mended {{review}}; exit'\n[[steps]]\nname = 'review'\ncommand = 'true'";
    project.with_options(passing).backlog(&tasks, &[]).ends(0, "landed");
    assert_eq!(project.sh("cat hopeless mended"), "hopeless\nsay");
}

#[test]
fn steps_that_cannot_work_are_refused() {
    for (steps, message, hint) in [
        ("prompt = '{{absent}}'", "task a, step step1: the prompt uses {{absent}}", "a value"),
        ("command = 'echo {{absent}}'", "a command uses {{absent}}", "a value"),
        ("prompt_file = 'absent.md'", "absent.md", "check the path"),
        ("command = 'true'\nmodel = 'm'", "`model` does not apply to step step1", "workflows.md"),
        ("review = true", "is a review, and has no prompt", "prompt_file"),
        (
            "command = 'true'\nback_to = 'later'\n[[steps]]\nname = 'later'",
            "cannot send work back",
            "earlier agent",
        ),
        ("name = 'a b'", "cannot be this step's name", "letters"),
    ] {
        with_steps(Sandbox::None, &format!("[[steps]]\n{steps}"))
            .backlog(&[task("a", "true")], &[])
            .starts_nothing(message, hint);
    }
    let project = with_steps(Sandbox::None, "[[steps]]\ncommand = 'false'");
    project.run(&["true", "--branch", "b"]).is_refused("with steps or attempts", "--no-steps");
    project.run(&["commit a", "--branch", "b", "--no-steps"]).landed();
}

#[test]
fn of_the_attempts_that_pass_the_best_lands_and_the_others_are_kept() {
    let project = Project::with_scripted_claude(Sandbox::None, "");
    let script = r#"case "$*" in
        *wrong*) commit bug; finish 0.01;;
        *wordy*) seq 500 >fix; commit wordy; git add fix; git commit -qm More; finish 0.1;;
        *dear*) commit dear; finish 50;;
        *idle*) finish 0.01;;
        *) commit neat; finish 0.2;;
    esac; exit"#;
    let models =
        ["wrong", "wordy", "neat", "dear", "idle"].map(|model| format!("--attempt-with=:{model}"));
    project.configure_claude("backlog.landing_retries = 0");
    let args = [
        &[script, "--check", "test ! -e bug", "--jobs=2"][..],
        &models.each_ref().map(String::as_str),
    ]
    .concat();
    let ended = project.run(&args).landed();
    assert_eq!(project.sh("ls; git branch | wc -l"), "README\nbin\nneat\n4");
    let attempts = ended.report["attempts"].as_array().unwrap();
    let facts = |it: &serde_json::Value| {
        format!("{} {} {}", it["agent"].as_str().unwrap(), it["passed"], it["changed_lines"])
    };
    assert_eq!(
        attempts.iter().map(facts).collect::<Vec<_>>(),
        ["wrong false 1", "wordy true 501", "neat true 1", "dear true 1", "idle true 0"]
            .map(|it| format!("claude-code:{it}"))
    );
    assert_eq!(attempts[2]["id"], ended.report["id"]);

    let failing = project
        .run(&["commit bug; finish; exit", "--attempts=2", "--check=false"])
        .is("parked", "check-failed");
    assert_eq!(failing.report["attempts"][1]["passed"], false);
}

/// Plans, reviews or works, as its prompt asks. Its first try is turned down.
const VERSATILE: &str = r#"prompt=$(cat); case $prompt in
    Plan*) echo '<plan>{"tasks": [{"id": "a", "prompt": "A"}, {"id": "b", "prompt": "B", "after": ["a"]}]}</plan>';;
    Review*) case $prompt in *Again*) ok=true;; *) ok=false;; esac; echo "<verdict>{\"approved\": $ok, \"feedback\": \"Again\"}</verdict>";;
    *) echo "$prompt" | head -n 1 >>work; git add work; git commit -qm Work; echo 'SIGNAL';;
esac"#;

#[test]
fn each_template_runs_as_init_writes_it() {
    let readme = "Check the README's instructions against the code";
    for (template, args, work) in [
        ("blank", &["../tasks.md"][..], "# Task".to_owned()),
        ("simple-loop", &[], readme.to_owned()),
        ("sequential-reviewer", &[], [readme; 2].join("\n")),
        ("parallel-planner", &["--plan", "A goal"], "A\nB".to_owned()),
        ("parallel-planner-with-review", &["--plan", "A goal"], "A\nA\nB\nB".to_owned()),
    ] {
        let (project, agent) = (Project::new(Sandbox::None), VERSATILE.replace("SIGNAL", SIGNAL));
        project.write("../tasks.md", "- [ ] A task");
        let made =
            project.ask(&["init", "--sandbox=none", "--command", &agent, "--template", template]);
        assert_eq!(made.code, Some(0), "{}", made.stderr);
        let ended = project.ask(&[&["backlog"], args].concat());
        assert_eq!(
            (ended.code, project.sh("cat work")),
            (Some(0), work),
            "{template}: {}",
            ended.stderr
        );
        assert!(!ended.stderr.contains("warning"), "{}", ended.stderr);
    }
}

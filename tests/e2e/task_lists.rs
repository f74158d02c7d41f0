//! The formats of task lists: which items run, in what order, and with what prompt and id.

use serde_json::json;

use crate::support::{Ended, Project, Running, Sandbox, assert_contains};

fn run_list(project: &Project, name: &str, text: &str, args: &[&str]) -> Ended {
    let path = format!("../{name}");
    project.write(&path, text);
    project.cofferdam(&[&["backlog", &path, "--json", "--jobs=4"], args].concat())
}

#[test]
fn phases_numbers_and_parallel_markers_make_tasks_wait() {
    for text in [
        "## Phase 1\n- [ ] commit a\n- [ ] commit b\n## Phase 2\n- [x] false\n## Phase 3\n- [ ] test -e a -a -e b; commit c\n",
        "1. [ ] commit a\n2. [ ] test -e a; commit b\n3. [ ] test -e b; commit c\n",
        "- [ ] commit a # [P]\n- [ ] test ! -e a; commit b # [P]\n- [ ] test -e a -a -e b; commit c\n",
    ] {
        run_list(&Project::new(Sandbox::None), "list.md", text, &[])
            .ends(0, "landed landed landed");
    }
}

#[test]
fn a_failure_stops_later_phases_unless_the_list_is_unordered() {
    let text = "## Step 1\n- [ ] false\n## Step 2\n- [ ] commit b\n## Step 3\n- [ ] commit c\n## Docs\n- [ ] commit d\n";
    let project = Project::new(Sandbox::None);
    let output =
        run_list(&project, "list.md", text, &[]).ends(1, "failed not-started not-started landed");
    assert_contains(output.text("/tasks/2/reason"), output.text("/tasks/0/task"));
    run_list(&project, "list.md", text, &["--unordered"]).ends(1, "failed landed landed skipped");
    let project = Project::new(Sandbox::None);
    run_list(project.configure("backlog.unordered = true"), "list.md", text, &[])
        .ends(1, "failed landed landed landed");
}

#[test]
fn one_title_under_two_headings_is_two_tasks_with_their_own_context() {
    let project = Project::new(Sandbox::None);
    let item = r#"commit "$(echo "$prompt" | sed -n 's/^## //p')" "$prompt"; exit"#;
    let cart = format!("## cart\nUse cents.\n- [ ] {item}\n- [x] Add the model\n");
    let mail = format!("## mail\n- [ ] {item}\n\nUse SMTP.\n");
    run_list(&project, "list.md", &format!("# Shop\n{cart}{mail}"), &[]).ends(0, "landed landed");
    assert!(project.sh("cat cart").ends_with("# Shop\n\n## cart\nUse cents."));
    assert!(project.sh("cat mail").ends_with("# Shop\n\n## mail\nUse SMTP."));

    // Neither is repeated, and a third does not take the id of a deleted one.
    let text = format!("# Shop\n## tax\n- [ ] {item}\n{}", mail.replace("SMTP", "IMAP"));
    run_list(&project, "list.md", &text, &[]).ends(0, "landed skipped");
}

#[test]
fn a_malformed_item_runs_or_is_reported_with_its_line() {
    let project = Project::new(Sandbox::None);
    for mark in ["~", "-"] {
        run_list(&project, "list.md", &format!("- [ ] commit a\n\n- [{mark}] commit b\n"), &[])
            .starts_nothing(&format!("line 3: the checkbox [{mark}]"), "[x] to skip");
    }
    let text = "- [] commit a\n-[ ] commit b\n-\u{a0}[ ] commit c\n\n## More\n    - [ ] commit d; exit\n\n<details>\n- [ ] commit e; exit\n</details>\n\n| [ ] | f |\n";
    let output =
        run_list(&project, "list.md", text, &[]).ends(0, "landed landed landed landed landed");
    assert_contains(output.stderr, "list.md, line 12: this checkbox is not a task");
}

#[test]
fn a_finished_item_is_recognised_in_its_own_list_only() {
    let project = Project::new(Sandbox::None);
    let text = "- [ ] echo x >>log # Run the tests\n";
    run_list(&project, "a.md", text, &[]).ends(0, "landed");
    run_list(&project, "b.md", text, &[]).ends(0, "landed");
    run_list(&project, "a.md", text, &[]).ends(0, "skipped");
    project.sh("rm ../b.md");
    run_list(&project, "renamed.md", text, &[]).ends(0, "skipped");
    let output = run_list(&project, "a.md", &format!("## Renamed\n{text}"), &[]).ends(0, "skipped");
    assert_contains(output.stderr, "line 2: this item is skipped");
    assert_eq!(project.sh("cat log"), "x\nx");
}

#[test]
fn rewording_a_finished_item_gives_a_warning() {
    let project = Project::new(Sandbox::None);
    let first_output = run_list(&project, "list.md", "- [ ] true # Fix the cart\n", &[]);
    let output = run_list(
        &project,
        "list.md",
        "- [ ] true # Send mail\n- [ ] true # Fix the shopping cart\n",
        &[],
    );
    let expected = format!(
        "line 2: this item is new and the finished task {}",
        first_output.text("/tasks/0/task")
    );
    assert_contains(&output.stderr, &expected);
    assert_contains(output.text("/tasks/1/warnings/0"), &expected);
    assert_eq!(output.text("/tasks/0/warnings/0"), "");
}

#[test]
fn items_with_a_common_prefix_have_distinct_ids() {
    let project = Project::new(Sandbox::None);
    let build_item = |number| {
        format!("1. [ ] false # Migrate the call sites of the billing module, part {number}\n")
    };
    let text: String = (0..10_000).map(build_item).collect();
    let output = run_list(&project, "list.md", &text, &[]);
    assert_eq!((output.code, output.tasks().len()), (Some(1), 10_000), "{:.500}", output.stderr);
    assert_eq!(output.text("/tasks/9999/stop"), "not-started");
}

#[test]
fn a_journal_of_the_first_release_continues() {
    let project = Project::new(Sandbox::None);
    // The first release read the third line as a part of the first item.
    let first_phase = "## Phase 1\n- [ ] echo a >>log\n  true\n-[ ] x 2>&- || true\n";
    let second_phase = "## Phase 2\n- [ ] test -e half || commit half; commit b\n";
    let indented = first_phase.replace("\n  true\n-[ ]", "\n    true\n  -[ ]");
    let parked = run_list(
        project.configure("backlog.landing_retries = 0"),
        "list.md",
        &(indented + second_phase),
        &["--check=test ! -e b"],
    )
    .ends(3, "landed check-failed");
    assert_eq!(
        project.sh(r#"cd .git/cofferdam/backlog; grep -o '"fingerprint":"[^"]*' task-*.json; rm -f checklists.json"#),
        "task-echo-a-log-5ae3c1.json:\"fingerprint\":\"7d9011ec4bc8a4789956\n\
         task-test-e-half-commit-half-commit-b-5c7622.json:\"fingerprint\":\"37aeaf1b485be818032f"
    );
    let output = run_list(&project, "list.md", &format!("{first_phase}{second_phase}"), &[])
        .ends(0, "skipped landed");
    assert_eq!(output.text("/tasks/1/id"), parked.text("/tasks/1/id"));
    assert_eq!(project.sh("cat log half"), "a\nhalf");
}

#[test]
fn user_stories_run_by_priority_and_those_that_pass_are_skipped() {
    let project = Project::new(Sandbox::None);
    let build_story = |id, title: &str, priority, passes| json!({"id": id, "title": format!("{title}; exit"), "description": "As a buyer", "acceptanceCriteria": ["It adds up"], "priority": priority, "passes": passes, "notes": ""});
    let stories = [
        build_story("S1", r#"test -e b; commit a "$prompt""#, 10, false),
        build_story("S2", "commit b", 2, false),
        build_story("S3", "false", 1, true),
    ];
    let text =
        format!("{:#}", json!({"project": "shop", "branchName": "cart", "userStories": stories}));
    let output = run_list(&project, "prd.json", &text, &[]).ends(0, "landed landed");
    assert_eq!(output.text("/tasks/0/task"), "S2");
    for part in ["As a buyer", "- It adds up", "Project: shop"] {
        assert_contains(project.sh("cat a"), part);
    }
}

#[test]
fn a_prompt_that_expands_past_the_limit_is_refused_before_it_is_allocated() {
    let project = Project::new(Sandbox::None);
    let value = "x".repeat(100_000);
    let task = json!({"id": "a", "prompt": "{{A}}".repeat(50_000), "args": {"A": value}});
    project.write("../tasks.jsonl", task.to_string());
    project.write("../prompt.md", "!`echo {{A}}` ".repeat(50_000));
    let argument = format!("--arg=A={value}");
    for args in
        [&["backlog", "../tasks.jsonl"][..], &["run", "--prompt-file=../prompt.md", &argument]]
    {
        let cli = project.configured(args);
        let mut command = project.command("sh");
        command
            .args(["-c", r#"ulimit -v 2000000; exec "$@" --json"#, "sh"])
            .arg(cli.get_program())
            .args(cli.get_args());
        Running::start(&project, &mut command).finish().is_denied("limit of 16 MiB", "in a file");
    }
}

#[test]
fn a_steps_command_gets_its_argument_after_a_comment_in_a_here_document_and_in_backticks() {
    let project = Project::new(Sandbox::None);
    let tasks = [json!({"id": "a", "prompt": "true", "args": {"KEY": "x  *"}})];
    let configure_step = |command: &str| {
        project.configure(&format!(
            "[[steps]]\nname = 'write'\ncommit = 'Write'\ncommand = {command:?}"
        ))
    };
    configure_step("cat <<'E'\n{{KEY}}\nE").backlog(&tasks, &[]).starts_nothing(
        "{{KEY}} is in a here-document with a quoted delimiter",
        "remove the quotes",
    );
    configure_step("# don't skip\necho {{TASK_ID}} >out\ncat <<E >>out\n{{KEY}}\nE\necho \"`echo {{KEY}}`\" >>out").backlog(&tasks, &[]).ends(0, "landed");
    assert_eq!(project.sh("cat out"), "a\nx  *\nx  *");
}

#[test]
fn json_may_have_comment_lines_and_a_code_fence_and_an_empty_list_is_reported() {
    let project = Project::new(Sandbox::None);
    let text = "```json\n// Exported today\n[{\"id\": \"a\", \"prompt\": \"commit a\"}]\n```\n";
    run_list(&project, "list.json", text, &[]).ends(0, "landed");
    run_list(&project, "list.json", &text.replace("}]", "},]"), &[])
        .starts_nothing("line 3: trailing comma", "");
    let text = "```json\n{\"port\": 80}\n```\n- [ ] commit b; exit\n";
    run_list(&project, "list.md", text, &[]).ends(0, "landed");
    assert_contains(
        run_list(&project, "list.md", "\n", &[]).ends(0, "").stderr,
        "list.md is empty",
    );
}

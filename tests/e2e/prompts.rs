//! Prompts arrive as they were meant.

use crate::support::{Project, Sandbox, assert_contains};

test_on! { providers:
    arguments_and_expressions_are_filled_in_and_stay_text,
    a_megabyte_arrives_exactly,
}

/// A project whose agent repeats its prompt, and adds it to the file `prompts`.
fn echoing(sandbox: Sandbox, top: &str) -> Project {
    let project = Project::new(sandbox);
    project.configure_exactly(&format!(
        "{top}\n[agent]\ncommand = ['tee', '-a', 'prompts']\n[sandbox]\n{}",
        sandbox.settings()
    ));
    project
}

fn arguments_and_expressions_are_filled_in_and_stay_text(sandbox: Sandbox) {
    let project = echoing(sandbox, "args = { N = 7, V = 'overruled' }\nmax_iterations = 2");
    let template = "\u{feff}{{N}} {{V}}\r\n!`printf %s {{V}}`\r\n{{SOURCE_BRANCH}} {{TARGET_BRANCH}} !`test -e prompts && echo later || echo first`\r\n";
    project.write("ignored", template);
    let value = "{{N}} !`touch a`; touch b $(touch c) '\"";
    let ended = project
        .run(&[
            "--prompt-file",
            "ignored",
            "--arg",
            &format!("V={value}"),
            "--arg",
            "SPARE=1",
            "--branch",
            "work",
        ])
        .landed();
    let round = |when| format!("7 {value}\n{value}\nwork main {when}");
    assert_eq!(
        project.sh("git show work:prompts"),
        format!("{}\n{}", round("first"), round("later"))
    );
    assert_eq!(project.sh("git ls-tree --name-only work"), ".gitignore\nREADME\nprompts");
    assert_contains(ended.list("warnings")[0], "SPARE is not used");
}

fn a_megabyte_arrives_exactly(sandbox: Sandbox) {
    let project = echoing(sandbox, "");
    project.write("ignored", format!("{}\n", "é\\$'".repeat(200)).repeat(1100));
    project.run(&["--prompt-file", "ignored"]).landed();
    project.sh("cmp ignored prompts");
}

#[test]
fn an_inline_prompt_is_literal() {
    let prompt = "{{KEY}} and !`echo no`";
    assert_eq!(echoing(Sandbox::None, "").run(&[prompt]).landed().text("/reply"), prompt);
}

#[test]
fn the_settings_can_name_the_prompt() {
    let project = echoing(Sandbox::None, "prompt_file = 'README'");
    assert_eq!(project.run(&[]).landed().text("/reply"), "README");
}

#[test]
fn a_failing_expression_fails_the_run_before_the_agent_starts() {
    let project = echoing(Sandbox::None, "");
    project.write("ignored", "!`echo no such issue >&2; exit 9`");
    let ended = project.run(&["--prompt-file", "ignored"]).is("failed", "error");
    assert_contains(ended.text("/error/message"), "exit status 9\nno such issue");
    assert_eq!(ended.iterations(), 0);
}

//! The examples and the links in the README and in `docs/`.

use std::fs;
use std::path::{Path, PathBuf};

use cofferdam::{ClaudeCode, Codex, Repo};
use cofferdam_docker::Docker;
use cofferdam_native::NoSandbox;

use crate::support::{Project, Sandbox, assert_contains, cofferdam};

fn top() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

fn pages() -> Vec<(PathBuf, String)> {
    let docs = fs::read_dir(top().join("docs")).unwrap().map(|entry| entry.unwrap().path());
    let pages = docs.filter(|path| path.extension().is_some_and(|it| it == "md"));
    pages
        .chain([top().join("README.md")])
        .map(|path| (path.clone(), fs::read_to_string(path).unwrap()))
        .collect()
}

fn examples(language: &str) -> Vec<String> {
    let in_page = |(_, text): (_, String)| -> Vec<String> {
        text.split("```")
            .filter_map(|part| Some(part.strip_prefix(language)?.strip_prefix('\n')?.to_owned()))
            .collect()
    };
    let examples: Vec<_> = pages().into_iter().flat_map(in_page).collect();
    assert!(examples.len() > 3);
    examples
}

#[test]
fn each_configuration_is_read_and_fits_the_schema() {
    let project = Project::new(Sandbox::None);
    let schema = jsonschema::validator_for(&project.ask(&["generate", "schema"]).report).unwrap();
    let fit =
        |text: &str| schema.validate(&toml::from_str(text).unwrap()).map_err(|it| it.to_string());
    for example in examples("toml").iter().filter(|it| !it.starts_with("cofferdam-cli")) {
        assert_eq!(fit(example), Ok(()), "{example}");
        // Two prompts end the run once the file has been read, and before anything is contacted.
        let second = if example.starts_with("prompt_file") { "" } else { "prompt_file = 'b'" };
        project.configure_exactly(&format!("prompt = 'a'\n{second}\n{example}"));
        project.run(&[]).is_refused("both `prompt` and `prompt_file` are set", "");
    }
    for mistake in
        ["chekc = 'x'", "sandbox.kind = 'dokcer'", "sandbox.imgae = 'x'", "max_iterations = 'x'"]
    {
        assert!(fit(mistake).is_err(), "{mistake}");
    }
}

#[test]
fn each_command_line_is_one_that_the_program_takes() {
    let project = Project::new(Sandbox::None);
    let only_parse = format!("cofferdam() {{ '{}' \"$@\" --help; }}", cofferdam().display());
    for example in examples("sh") {
        for line in example.lines().filter(|line| line.starts_with("cofferdam ")) {
            let command = line.split(" | ").next().unwrap();
            assert_contains(project.sh(&format!("{only_parse}; {command}")), "Usage:");
        }
    }
}

#[test]
fn each_piece_of_rust_is_taken_from_a_file_that_is_compiled() {
    let bare = |text: &str| {
        text.replace("//!", "").replace(|it: char| it.is_whitespace() || it == ',', "")
    };
    let compiled = [
        "crates/cofferdam-cli/src/lib.rs",
        "examples/outside-provider/src/lib.rs",
        "examples/outside-provider/src/main.rs",
        "examples/outside-provider/tests/conformance.rs",
        "tests/e2e/docs.rs",
    ];
    let compiled =
        compiled.map(|file| bare(&fs::read_to_string(top().join(file)).unwrap())).concat();
    for example in examples("rust") {
        assert!(compiled.contains(&bare(&example)), "{example}");
    }
}

#[test]
fn each_link_leads_to_its_file_and_heading() {
    let anchor = |heading: &str| {
        let kept = heading.replace(|it: char| !it.is_alphanumeric() && !" -_".contains(it), "");
        kept.trim().to_lowercase().replace(' ', "-")
    };
    for (page, text) in pages() {
        let links = text.split("](").skip(1).filter_map(|rest| rest.split(')').next());
        for link in links.filter(|link| !link.contains("://")) {
            let (file, heading) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            let has_heading = || {
                let text = fs::read_to_string(&target).unwrap();
                text.lines().any(|line| line.starts_with('#') && anchor(line) == heading)
            };
            assert!(target.exists() && (heading.is_empty() || has_heading()), "{link} in {page:?}");
        }
    }
}

#[test]
fn there_are_completions_and_a_man_page_for_each_command() {
    let project = Project::new(Sandbox::None);
    let script = project.ask(&["generate", "completions", "bash"]).stdout;
    project.write("../completions", script);
    let complete = "source ../completions; COMP_WORDS=(cofferdam run --max-it); COMP_CWORD=2; _cofferdam cofferdam --max-it run; echo $COMPREPLY";
    assert_eq!(project.sh(&format!("bash -c '{complete}'")), "--max-iterations");
    project.ask(&["generate", "man", "../man"]);
    assert_contains(project.sh("cat ../man/cofferdam-image-clean.1"), r"\-\-all");
}

#[expect(dead_code, reason = "it is here to be compiled")]
async fn in_the_docs(repo: Repo, reviewer: Codex) -> cofferdam::Result<(cofferdam::Closed, bool)> {
    let worktree = repo.worktree().branch("agent/fix-42").await?;
    worktree.interactive(Docker::new(), ClaudeCode::default()).await?;
    worktree.run(Docker::new(), Codex::default(), "Finish what is here.").await?;
    let mut sandbox = worktree.sandbox(Docker::new()).await?;
    sandbox.exec("cargo test").await?.success()?;
    sandbox.close().await?;
    let closed = worktree.close().await?;

    let mut sandbox = repo.sandbox(NoSandbox::new()).await?;
    #[derive(serde::Deserialize, schemars::JsonSchema)]
    struct Verdict {
        approved: bool,
    }

    let verdict: Verdict =
        sandbox.run(reviewer, "Review the changes.").output("verdict").await?.output;
    Ok((closed, verdict.approved))
}

//! `cofferdam init`, and that what it writes runs as it is.

use crate::support::{Project, SIGNAL, Sandbox, Terminal, assert_contains, cofferdam};

fn init(project: &Project, args: &[&str]) -> String {
    let ended = project.ask(&[&["init"], args].concat());
    assert_eq!(ended.code, Some(0), "{}", ended.stderr);
    project.sh("grep -v '^#' .cofferdam/config.toml")
}

fn on_a_terminal(project: &Project) -> Terminal {
    let mut command = project.command(cofferdam());
    command.arg("init");
    Terminal::start(command)
}

#[test]
fn on_a_terminal_it_asks_and_what_it_writes_runs() {
    let project = Project::new(Sandbox::None);
    project.sh("commit Cargo.toml");
    let mut terminal = on_a_terminal(&project);
    terminal.answer("[claude-code]: ", "comand\n");
    terminal.answer("[claude-code]: ", "Command\n");
    let agent = format!(r#"grep "^Say \\\\ hi" >task && echo '{SIGNAL}'"#);
    terminal.answer("reads the prompt: ", &format!("{agent}\n"));
    terminal.answer("]: ", "none\n");
    terminal.answer("[cargo fetch]: ", "-\n");
    terminal.answer("[cargo test]: ", "test -s task\n");
    terminal.answer("[blank]: ", "\n");
    terminal.read_until("Next:");
    assert_eq!(terminal.wait(), Some(0));

    project.sh("cp .cofferdam/.env.example .cofferdam/.env; git add -A; git commit -qm 'Set up'");
    assert_eq!(
        project.sh("cd .cofferdam; git ls-files"),
        ".env.example\n.gitignore\nconfig.toml\nprompt.md"
    );
    project.ask(&["run", "--json", "--arg", r"TASK=Say \ hi"]).landed();
    assert_eq!(project.sh("cat task"), r"Say \ hi");
}

#[test]
fn leaving_a_question_unanswered_writes_nothing() {
    let project = Project::new(Sandbox::None);
    let mut terminal = on_a_terminal(&project);
    terminal.answer("[claude-code]: ", "\n");
    terminal.answer("own choice: ", "\x04");
    terminal.read_until("nothing was written");
    assert_eq!((terminal.wait(), project.root.join(".cofferdam").exists()), (Some(2), false));
}

#[test]
fn the_base_the_hook_and_the_check_suit_the_project() {
    let with_tests = "\u{feff}{\"scripts\": {\"test\": \"vitest\"}}";
    let without = r#"{"scripts": {"test": "echo \"Error: no test specified\" && exit 1"}}"#;
    for (files, text, base, hook, check) in [
        (&["Cargo.toml", "package.json"][..], "", "rust:1", "cargo fetch", "cargo test"),
        (&["go.mod"], "", "golang:1", "go mod download", "go test ./..."),
        (
            &["requirements.txt", "tests/a.py"],
            "",
            "python:3",
            "requirements.txt pytest",
            "-m pytest",
        ),
        (&["pyproject.toml"], "", "python:3", "install -e .\"", ""),
        (&["package.json", "package-lock.json"], with_tests, "node:26", "npm ci", "npm test"),
        (&["package.json", "pnpm-lock.yaml"], without, "node:26", "pnpm install", ""),
        (&[], "", "debian:stable-slim", "", ""),
    ] {
        let project = Project::new(Sandbox::None);
        files.iter().for_each(|file| project.write(file, text));
        let settings = init(&project, &["--sandbox", "podman", "--model", "opus"]);
        for (setting, part) in [("on_sandbox_ready", hook), ("check", check), ("model", "opus")] {
            let line = settings.lines().find(|line| line.starts_with(setting));
            assert_eq!(
                line.map(|it| it.contains(part)),
                (!part.is_empty()).then_some(true),
                "{settings}"
            );
        }
        let lock_file = files.iter().find(|it| it.contains("lock") || it.ends_with(".txt"));
        let cache = settings.lines().find_map(|line| line.strip_prefix("setup_cache = [\""));
        assert_eq!(cache.and_then(|list| list.split('"').next()), lock_file.copied());
        assert_contains(project.sh("cat .cofferdam/Containerfile"), &format!("FROM {base}\n"));
    }
}

#[test]
fn the_set_up_cache_is_left_off_where_the_install_builds_from_the_sources() {
    let project = Project::new(Sandbox::None);
    project.write("package.json", r#"{"scripts": {"prepare": "tsc"}}"#);
    project.write("package-lock.json", "{}");
    init(&project, &["--sandbox", "docker"]);
    assert_contains(
        project.sh("cat .cofferdam/config.toml"),
        "\n# setup_cache = [\"package-lock.json\"",
    );
}

#[test]
fn it_never_overwrites() {
    let project = Project::new(Sandbox::None);
    project.write(".cofferdam/prompt.md", "mine");
    let settings = init(&project, &["--host", "me@build.example"]);
    assert_contains(&settings, "kind = \"ssh\"\nhosts = \"me@build.example\"");
    let again = project.ask(&["init", "--sandbox", "docker"]);
    assert_contains(again.stderr, "config.toml exists already");
    assert_eq!((again.code, project.sh("cat .cofferdam/prompt.md")), (Some(2), "mine".into()));
    assert_eq!(project.sh("grep -v '^#' .cofferdam/config.toml"), settings);
}

#[test]
fn flags_that_would_not_run_are_refused_before_anything_is_written() {
    let project = Project::new(Sandbox::None);
    for (args, cause) in [
        (&["--agent", "command"][..], "needs --command"),
        (&["--agent", "claude-code", "--command", "x"], "is for the command agent"),
        (&["--sandbox", "ssh"], "needs --host"),
        (&["--sandbox", "vm"], "commands of your own"),
        (&["--sandbox", "native", "--build-image"], "only a container has an image"),
    ] {
        let ended = project.ask(&[&["init"], args].concat());
        assert_contains(ended.stderr, cause);
        assert_eq!((ended.code, project.root.join(".cofferdam").exists()), (Some(2), false));
    }
}

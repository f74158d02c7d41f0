use cofferdam_core::{Agent, Command, Env, ErrorKind, Interface, Launch, Result};

use super::obtainable;
use crate::{ClaudeCode, Codex, Copilot, Cursor, OpenCode, Pi};

/// On a host that has every variable but Copilot's own token.
fn launch() -> Launch {
    Launch::new(Env::default(), |name| {
        (name != "COPILOT_GITHUB_TOKEN")
            .then(|| if name.ends_with("URL") { "http://host/" } else { "secret" }.into())
    })
}

fn command(agent: impl Agent) -> Result<Command> {
    agent.command(&mut launch())
}

#[test]
fn a_missing_key_names_a_variable_and_no_key_is_an_argument() {
    for agent in obtainable().into_iter().chain([Box::new(Cursor::default()) as _]) {
        let error = agent.command(&mut Launch::new(Env::default(), |_| None)).unwrap_err();
        assert_eq!(error.kind, ErrorKind::Credentials);
        assert!(error.hint.unwrap().contains("_API_KEY"), "{}", agent.name());
        let command = agent.command(&mut launch()).unwrap();
        assert!(command.env.iter().any(|(_, value)| value == "secret"));
        assert!(!command.argv.concat().contains("secret"));
    }
}

#[test]
fn only_the_key_for_the_model_leaves_the_host() {
    let keys = |command: Result<Command>| -> Vec<String> {
        let env = command.unwrap().env;
        env.iter().filter(|(_, value)| *value == "secret").map(|(name, _)| name.into()).collect()
    };
    assert_eq!(keys(command(Pi::new("gpt-5.5"))), ["OPENAI_API_KEY"]);
    assert_eq!(keys(command(OpenCode::new("gemini-2.5-pro"))), ["GOOGLE_GENERATIVE_AI_API_KEY"]);
    assert_eq!(keys(command(Copilot::new("gpt-4.1"))), ["COPILOT_PROVIDER_API_KEY"]);
    assert_eq!(keys(command(Pi::new("openrouter/openai/gpt-5.5"))), [""; 0]);
    assert_eq!(keys(command(Codex::default().own_login(true))), [""; 0]);
}

#[test]
fn a_permission_mode_replaces_the_default_which_never_applies_to_a_person_with_no_sandbox() {
    let skips = |command: Result<Command>| command.unwrap().argv.concat().contains("--dangerously");
    assert!(skips(command(ClaudeCode::default())));
    assert!(!skips(command(ClaudeCode::default().permission_mode("accept-edits"))));
    let mut on_host = launch();
    on_host.interface = Interface::Terminal { prompt: None, is_confined: false };
    assert!(!skips(Codex::default().command(&mut on_host)));
}

#[test]
fn the_workspace_is_trusted_unless_a_person_with_no_sandbox_can_be_asked() {
    let trusts = |launch: &mut Launch| {
        let pi = Pi::default().command(launch).unwrap().argv.contains(&"--approve".into());
        let copilot = Copilot::new("gpt-4.1").command(launch).unwrap().env;
        (pi, copilot.iter().any(|(name, _)| name.ends_with("_HOOKS") || name.ends_with("_ALL")))
    };
    let mut launch = launch();
    assert_eq!(trusts(&mut launch), (true, true));
    for is_confined in [true, false] {
        launch.interface = Interface::Terminal { prompt: None, is_confined };
        assert_eq!(trusts(&mut launch), (is_confined, is_confined));
    }
}

#[test]
fn an_option_that_the_program_lacks_is_refused() {
    let refusals = [
        (command(Codex::default().permission_mode("yolo")), "choose from danger-full-access"),
        (command(Pi::default().permission_mode("plan")), "it never asks"),
        (command(Cursor::default().effort("high")), "choose a model"),
        (command(OpenCode::new("llama")), "service/name"),
        (command(Copilot::default()), "--model"),
        (command(ClaudeCode::new("--help")), "`args`"),
    ];
    for (refusal, hint) in refusals {
        assert!(refusal.unwrap_err().hint.unwrap().contains(hint), "{hint}");
    }
}

#[test]
fn extra_arguments_come_before_a_subcommand_and_a_first_message_stays_a_message() {
    let mut launch = launch();
    launch.interface = Interface::Terminal { prompt: Some("logout".into()), is_confined: true };
    launch.continuation = Some(cofferdam_core::Continuation::Fork("id".into()));
    let argv = Codex::default().args(["--search"]).command(&mut launch).unwrap().argv;
    assert_eq!(
        argv[argv.len() - 7..],
        ["--search", "--cd", ".", "fork", "id", "--", "Task:\nlogout"]
    );
}

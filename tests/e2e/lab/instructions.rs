//! Each adapter's system-prompt channel, with the real agent programs.

use cofferdam::{
    Agent, AgentEvent, ClaudeCode, Codex, Continuation, Copilot, Env, InstructionChannel, Launch,
    OpenCode, Pi,
};
use cofferdam_testkit::{Conversation, ModelServer, Reply};

use super::agents::search_path;
use super::claude_code::{KEY, model};
use crate::support::{Project, Sandbox, assert_contains};

const PROMPT: &str = "The literal prompt.";
/// A prefix for the instructions, with characters that a shell, JSON or TOML would interpret.
const SPECIAL_TEXT: &str = "- Say \"$HOME\" or `it's` \\ <done>%s\n";

/// An agent that is started directly, so that a test can choose the instructions of each start.
struct DirectAgent {
    agent: Box<dyn Agent>,
    project: Project,
    model: ModelServer,
}

impl DirectAgent {
    /// `setup_script` writes the user's own instructions.
    fn new(agent: impl Agent, setup_script: &str) -> Self {
        assert_eq!(agent.get_instruction_channel(), InstructionChannel::SystemPrompt);
        let project = Project::new(Sandbox::None);
        project.sh(setup_script);
        Self { agent: Box::new(agent), project, model: model(|_| Reply::Say("Done.".into())) }
    }

    /// Starts the agent with instructions that end in `marker`. Returns the conversation's id and the
    /// model's last request.
    fn run_turn(&self, marker: &str, continuation: Option<Continuation>) -> (String, Conversation) {
        let env = Env::from_iter([
            ("ANTHROPIC_API_KEY", KEY.to_owned()),
            ("OPENAI_API_KEY", KEY.to_owned()),
            ("ANTHROPIC_BASE_URL", self.model.url()),
            ("OPENAI_BASE_URL", self.model.url() + "/v1"),
        ]);
        let mut launch = Launch::new(env, |_| None);
        launch.instructions = Some(format!("{SPECIAL_TEXT}{marker}"));
        launch.continuation = continuation;
        let command = self.agent.command(&mut launch).unwrap();
        self.project.write("../prompt", PROMPT);
        let status_before = self.project.sh("git status --porcelain --ignored");
        let output = (self.project.command(&command.argv[0]).args(&command.argv[1..]))
            .envs(command.env.iter())
            .envs([("PATH", search_path()), ("PWD", self.project.root.display().to_string())])
            .env("XDG_CACHE_HOME", self.project.home().join(".cache"))
            .stdin(std::fs::File::open(self.project.outside("prompt")).unwrap())
            .output()
            .unwrap();
        let stderr_text = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.success() && !stderr_text.contains("deprecated"), "{stderr_text}");
        assert_eq!(self.project.sh("git status --porcelain --ignored"), status_before);
        let mut parser = self.agent.parser();
        let mut events = Vec::new();
        output.stdout.split(|&byte| byte == b'\n').for_each(|line| parser.parse(line, &mut events));
        let conversation_id = events.into_iter().find_map(|event| match event {
            AgentEvent::Session(id) => Some(id),
            _ => None,
        });
        (conversation_id.unwrap(), self.model.requests().pop().unwrap())
    }

    /// Like `run_turn`, and asserts that the instructions arrive outside the user's messages, beside
    /// each of `user_markers`. Returns the conversation's id.
    fn assert_system_prompt(
        &self,
        marker: &str,
        continuation: Option<Continuation>,
        user_markers: &[&str],
    ) -> String {
        let (conversation_id, request) = self.run_turn(marker, continuation);
        let body = request.body.to_string();
        let json = serde_json::Value::from(format!("{SPECIAL_TEXT}{marker}")).to_string();
        for expected in user_markers.iter().copied().chain([json.trim_matches('"')]) {
            assert!(body.contains(expected), "the request lacks {expected}");
        }
        assert!(request.prompt.contains(PROMPT) && !request.prompt.contains(marker));
        conversation_id
    }

    /// Asserts that a new, a resumed and a forked conversation each get their own instructions.
    fn assert_every_start_is_instructed(&self, user_markers: &[&str]) {
        let id = self.assert_system_prompt("FIRST", None, user_markers);
        self.assert_system_prompt("SECOND", Some(Continuation::Resume(id.clone())), user_markers);
        self.assert_system_prompt("THIRD", Some(Continuation::Fork(id)), user_markers);
    }
}

#[test]
#[ignore = "needs the lab: cargo xtask test"]
fn claude_code_appends_them_to_the_users_own() {
    let args = ["--append-system-prompt", "USER_FLAG", "--append-system-prompt-file=../user.md"];
    DirectAgent::new(ClaudeCode::default().args(args), "echo USER_FILE >../user.md")
        .assert_every_start_is_instructed(&["USER_FLAG", "USER_FILE", "You are Claude Code"]);
}

#[test]
#[ignore = "needs the lab: cargo xtask test"]
fn copilot_appends_them_to_the_users_own() {
    DirectAgent::new(Copilot::new("gpt-5.4"), "echo USER_FILE >AGENTS.md")
        .assert_every_start_is_instructed(&["USER_FILE", "Copilot"]);
}

#[test]
#[ignore = "needs the lab: cargo xtask test"]
fn opencode_appends_them_to_the_users_own() {
    let setup_script = r#"echo USER_FILE >user.md
        echo '{"$schema": "https://opencode.ai/config.json", "instructions": ["user.md"]}' >opencode.json"#;
    DirectAgent::new(OpenCode::new("claude-sonnet-4-6"), setup_script)
        .assert_every_start_is_instructed(&["USER_FILE", "You are OpenCode"]);
}

#[test]
#[ignore = "needs the lab: cargo xtask test"]
fn pi_appends_them_to_the_users_own() {
    DirectAgent::new(
        Pi::new("claude-sonnet-4-6"),
        "mkdir .pi; echo USER_FILE >.pi/APPEND_SYSTEM.md",
    )
    .assert_every_start_is_instructed(&["USER_FILE", "coding assistant"]);
}

#[test]
#[ignore = "needs the lab: cargo xtask test"]
fn codex_keeps_them_in_a_continued_conversation_and_gets_changed_ones_after_the_prompt() {
    let codex = DirectAgent::new(Codex::new("gpt-5.5").effort("low"), "echo USER_FILE >AGENTS.md");
    let user_markers = ["USER_FILE", "You are Codex"];
    let id = codex.assert_system_prompt("FIRST", None, &user_markers);
    let id = codex.assert_system_prompt("FIRST", Some(Continuation::Fork(id)), &user_markers);
    let id = codex.assert_system_prompt("FIRST", Some(Continuation::Resume(id)), &user_markers);
    let (_, request) = codex.run_turn("SECOND", Some(Continuation::Resume(id)));
    assert_contains(request.prompt, &format!("{PROMPT}\n\n{SPECIAL_TEXT}SECOND"));
}

#[test]
#[ignore = "needs the lab: cargo xtask test"]
fn codex_keeps_the_users_developer_instructions() {
    let agent = Codex::new("gpt-5.5").args(["-c", "developer_instructions='USER_FLAG'"]);
    DirectAgent::new(agent, "true").assert_system_prompt("FIRST", None, &["USER_FLAG"]);

    let setup_script =
        "mkdir ~/.codex; echo 'developer_instructions = \"USER_FILE\"' >~/.codex/config.toml";
    let (_, request) =
        DirectAgent::new(Codex::new("gpt-5.5"), setup_script).run_turn("FIRST", None);
    assert_contains(request.body.to_string(), "USER_FILE");
    assert_contains(request.prompt, &format!("{PROMPT}\n\n{SPECIAL_TEXT}FIRST"));
}

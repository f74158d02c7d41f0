mod stream;

use cofferdam_core::{
    Agent, Command, Continuation, Conversations, Env, Installation, InstructionChannel, Interface,
    Launch, Meters, Result, StreamParser,
};

use crate::instructions::{build_instruction_env, find_option_values, merge_instructions};
use crate::options::Modes;
use crate::program::{as_task, opening_message, pinned, portable, through};
use crate::vendor::{Vendor, require_keys};

const TITLE: &str = "Claude Code";
const KEY_HINT: &str = "set ANTHROPIC_API_KEY in your shell or in .cofferdam/.env; with a Claude \
    subscription, run `claude setup-token` and set CLAUDE_CODE_OAUTH_TOKEN to what it prints";

const APPEND_OPTION: &str = "--append-system-prompt";

const MODES: Modes = &[
    ("bypassPermissions", &["--dangerously-skip-permissions"]),
    ("acceptEdits", &["--permission-mode=acceptEdits"]),
    ("auto", &["--permission-mode=auto"]),
    ("dontAsk", &["--permission-mode=dontAsk"]),
    ("manual", &["--permission-mode=manual"]),
    ("plan", &["--permission-mode=plan"]),
    ("default", &[]),
];

adapter! {
    /// Anthropic's Claude Code, run as `claude` in the sandbox.
    ///
    /// ```
    /// let default_model = cofferdam_agents::ClaudeCode::default();
    /// let opus = cofferdam_agents::ClaudeCode::new("opus").effort("high");
    /// ```
    ClaudeCode
}

impl Agent for ClaudeCode {
    fn name(&self) -> &str {
        "claude-code"
    }

    fn command(&self, launch: &mut Launch) -> Result<Command> {
        let mut command = Command::new(["claude"]).envs(&self.variables(launch)?);
        command = match &launch.continuation {
            Some(Continuation::Resume(id)) => command.args(["--resume", id]),
            Some(Continuation::Fork(id)) => command.args(["--resume", id, "--fork-session"]),
            None => command,
        };
        command = command.args(self.0.common(TITLE, MODES, launch)?);
        command = command.args(self.0.effort_as("--effort"));
        let Interface::Terminal { is_confined, .. } = launch.interface else {
            let limit = launch.cost_limit.map(|dollars| format!("--max-budget-usd={dollars}"));
            command = command.args(["--print", "--verbose", "--output-format=stream-json"]);
            // Otherwise it prints nothing while a long reply streams, which `idle_timeout` would end.
            command = command.args(["--include-partial-messages"]);
            return Ok(self.add_instructions(command.args(limit), launch));
        };
        command = command.args(["--"]).args(opening_message(launch));
        Ok(if is_confined { through(include_str!("welcome.sh"), &[], command) } else { command })
    }

    fn get_instruction_channel(&self) -> InstructionChannel {
        InstructionChannel::SystemPrompt
    }

    fn parser(&self) -> Box<dyn StreamParser> {
        Box::new(stream::Parser::default())
    }

    fn environment(&self) -> Env {
        self.0.env.clone()
    }

    fn installation(&self) -> Option<Installation> {
        pinned("claude", None)
    }

    fn meters(&self) -> Meters {
        Meters { tokens: true, dollars: true }
    }

    fn conversations(&self) -> Conversations {
        portable(
            include_str!("fetch.sh"),
            concat!(include_str!("locate.sh"), include_str!("restore.sh")),
            concat!(include_str!("locate.sh"), include_str!("newest.sh")),
            "claude --resume",
        )
    }

    fn input(&self, prompt: String) -> String {
        as_task(prompt)
    }
}

impl ClaudeCode {
    /// Returns `command` with the instructions of `launch` appended to the system prompt.
    fn add_instructions(&self, command: Command, launch: &Launch) -> Command {
        let Some(instructions) = &launch.instructions else { return command };
        let user_text = find_option_values(&self.0.args, &[APPEND_OPTION]).pop();
        let command =
            command.args([APPEND_OPTION.to_owned(), merge_instructions(user_text, instructions)]);
        match &launch.continuation {
            Some(continuation) => through(include_str!("resume.sh"), &[continuation.id()], command)
                .envs(&build_instruction_env(launch)),
            None => command,
        }
    }

    fn variables(&self, launch: &mut Launch) -> Result<Env> {
        let mut env = Env::default();
        if self.0.has_own_login {
            launch.reach(Vendor::Anthropic.login_hosts());
        } else {
            env = require_keys(Vendor::Anthropic.api().keys, TITLE, KEY_HINT, launch)?;
            if let Some(url) = Vendor::Anthropic.base_url(launch) {
                env.set("ANTHROPIC_BASE_URL", url);
            }
        }
        // No updates or telemetry from a copy that lives for one run.
        env.set("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1");
        // Without this it refuses to skip permissions as root.
        env.set("IS_SANDBOX", "1");
        if launch.is_unattended() {
            // With a task in the background, it gives a result before it has finished.
            env.set("CLAUDE_CODE_DISABLE_BACKGROUND_TASKS", "1");
        }
        Ok(env)
    }
}

mod reset_time;
mod stream;

use cofferdam_core::{
    Agent, Command, Continuation, Conversations, Env, Installation, InstructionChannel, Launch,
    Meters, Result, StreamParser,
};
use serde_json::Value;

use crate::instructions::{build_instruction_env, find_option_values, merge_instructions};
use crate::options::{Modes, refuse};
use crate::program::{is_attended_in_sandbox, opening_message, pinned, portable, through};
use crate::vendor::{Vendor, first_of, key_hint, no_key};

const TITLE: &str = "Codex";
const KEYS: [&str; 2] = ["CODEX_API_KEY", "OPENAI_API_KEY"];

const PROFILE: &str = "cofferdam";
const LAUNCH_SCRIPT: &str =
    concat!("give_conversation() {\n", include_str!("fetch.sh"), "}\n", include_str!("launch.sh"));

const MODES: Modes = &[
    ("danger-full-access", &["--dangerously-bypass-approvals-and-sandbox"]),
    ("approve-for-me", &["--approve-for-me"]),
    ("workspace-write", &["--sandbox=workspace-write"]),
    ("read-only", &["--sandbox=read-only"]),
];

adapter! {
    /// OpenAI's Codex, run as `codex` in the sandbox.
    ///
    /// ```
    /// let agent = cofferdam_agents::Codex::new("gpt-5.5").effort("high");
    /// ```
    Codex
}

impl Agent for Codex {
    fn name(&self) -> &str {
        "codex"
    }

    fn command(&self, launch: &mut Launch) -> Result<Command> {
        let mut command = Command::new(["codex"]);
        if launch.is_unattended() {
            command = command.args(["exec", "--json"]);
        }
        let mut profile = "";
        if self.0.has_own_login {
            launch.reach(Vendor::OpenAi.login_hosts());
        } else {
            command = with_key(command, launch)?;
            // Codex's built-in provider ignores `OPENAI_BASE_URL`, and on a terminal needs a login.
            if Vendor::OpenAi.base_url(launch).is_some() || !launch.is_unattended() {
                // Codex takes one profile, and warns that the `--config` form is deprecated.
                if find_option_values(&self.0.args, &["--profile", "-p"]).is_empty() {
                    profile = PROFILE;
                    command = command.args(["--profile", PROFILE]);
                } else {
                    command = command.args(["--config=model_provider=cofferdam"]);
                }
            }
        }
        // Only `codex exec` has a flag for the effort.
        let effort_option =
            if launch.is_unattended() { "--effort" } else { "--config=model_reasoning_effort" };
        let common_args = self.0.common(TITLE, MODES, launch)?;
        let sandbox_mode = find_sandbox_mode(&common_args);
        command = command
            .args([
                "--config=analytics.enabled=false",
                // Unlike `--disable`, this form is accepted by a version without the feature.
                "--config=features.statsig_gates=false",
                "--config=check_for_update_on_startup=false",
            ])
            .args(self.0.effort_as(effort_option))
            .args(&common_args)
            .args(self.merge_developer_instructions(launch));
        // Otherwise a conversation goes on in the folder that it began in.
        command = command.args(["--cd", "."]);
        command = match &launch.continuation {
            Some(Continuation::Resume(id)) => command.args(["resume", id]),
            Some(Continuation::Fork(id)) => command.args(["fork", id]),
            None => command,
        };
        let from_stdin = launch.is_unattended().then(|| "-".to_owned());
        command = command.args(["--"]).args(from_stdin.or(opening_message(launch)));
        if is_attended_in_sandbox(launch) {
            command = through(include_str!("trust.sh"), &[], command);
        }
        let conversation_id = launch.continuation.as_ref().map_or("", Continuation::id);
        Ok(through(LAUNCH_SCRIPT, &[profile, sandbox_mode, conversation_id], command)
            .envs(&build_instruction_env(launch)))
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
        pinned("codex", Some((16, 0)))
    }

    fn meters(&self) -> Meters {
        Meters { tokens: true, dollars: false }
    }

    fn conversations(&self) -> Conversations {
        portable(
            include_str!("fetch.sh"),
            include_str!("restore.sh"),
            include_str!("newest.sh"),
            "codex --cd . resume",
        )
    }
}

impl Codex {
    /// Returns an argument with the user's `developer_instructions` and then those of `launch`, or
    /// `None` if `args` does not set any. In that case `launch.sh` passes the instructions.
    fn merge_developer_instructions(&self, launch: &Launch) -> Option<String> {
        let instructions = launch.instructions.as_deref()?;
        let overrides = find_option_values(&self.0.args, &["--config", "-c"]);
        let (_, raw_value) = (overrides.iter().filter_map(|entry| entry.split_once('=')))
            .rfind(|(key, _)| key.trim() == "developer_instructions")?;
        // Codex takes a value that is not TOML as a literal string.
        let parsed_value = raw_value.trim().parse::<toml::Value>().ok();
        let user_text = parsed_value.as_ref().and_then(toml::Value::as_str).unwrap_or(raw_value);
        let merged = merge_instructions(Some(user_text), instructions);
        Some(format!("--config=developer_instructions={}", Value::from(merged)))
    }
}

/// Returns the mode of Codex's own sandbox that `args` select, or `""` if they select none.
fn find_sandbox_mode(args: &[String]) -> &str {
    let has_flag = |flag: &str| args.iter().any(|arg| arg == flag);
    match find_option_values(args, &["--sandbox", "-s"]).pop() {
        _ if has_flag("--dangerously-bypass-approvals-and-sandbox") => "",
        Some(mode @ ("workspace-write" | "read-only")) => mode,
        None if has_flag("--approve-for-me") => "workspace-write",
        _ => "",
    }
}

/// Returns `command` with the key, and with the definition of the model provider `cofferdam`.
fn with_key(command: Command, launch: &mut Launch) -> Result<Command> {
    let key = first_of(&KEYS, launch).ok_or_else(|| no_key(TITLE, &key_hint(&KEYS[1..])))?;
    // Its plugins come from an account, and it looks for them on three hosts.
    let command = command.envs(&Env::from_iter([(KEYS[0], key)])).args(["--disable=plugins"]);
    let url = match Vendor::OpenAi.base_url(launch) {
        None => Vendor::OpenAi.api().default_url.unwrap_or_default().to_owned(),
        Some(url) if url.contains(['@', '?']) => {
            return refuse(
                "OPENAI_BASE_URL holds a login or a query, and Codex takes it only as an argument"
                    .into(),
                "take that part out, and give the secret as OPENAI_API_KEY",
            );
        }
        Some(url) => url,
    };
    // A string of JSON's is one of TOML's too.
    let provider =
        format!(r#"{{name="Cofferdam",base_url={},env_key="{}"}}"#, Value::from(url), KEYS[0]);
    // It is defined either way, since a conversation that had it cannot go on without it.
    Ok(command.args([format!("--config=model_providers.cofferdam={provider}")]))
}

mod stream;

use cofferdam_core::{
    Agent, Command, Continuation, Conversations, Env, Installation, InstructionChannel, Launch,
    Meters, Result, StreamParser,
};

use crate::instructions::build_instruction_env;
use crate::options::{Modes, refuse};
use crate::program::{as_task, is_attended_in_sandbox, opening_message, pinned, portable, through};
use crate::vendor::{Access, Vendor, key_hint, no_key};

const TITLE: &str = "Copilot CLI";
const TOKEN: &str = "COPILOT_GITHUB_TOKEN";
/// Each is a way in, but only if the user names it: the host's own GitHub tokens can do much more.
const WHEN_GIVEN: [&str; 2] = ["GH_TOKEN", "GITHUB_TOKEN"];
const GITHUB_HOSTS: &[&str] = &["*.githubcopilot.com:443", "api.github.com:443"];

const MODES: Modes = &[
    ("allow-all", &["--allow-all"]),
    ("allow-all-tools", &["--allow-all-tools"]),
    ("plan", &["--mode=plan"]),
    ("default", &[]),
];

adapter! {
    /// GitHub's Copilot CLI, run as `copilot` in the sandbox. With no GitHub token, it uses your key
    /// for OpenAI or Anthropic, and then needs a model.
    ///
    /// ```
    /// let agent = cofferdam_agents::Copilot::new("claude-sonnet-4.6").effort("high");
    /// ```
    Copilot
}

impl Agent for Copilot {
    fn name(&self) -> &str {
        "copilot"
    }

    fn command(&self, launch: &mut Launch) -> Result<Command> {
        let mut command = Command::new(self.0.common(TITLE, MODES, launch)?)
            .args(self.0.effort_as("--reasoning-effort"))
            .args(["--no-auto-update"])
            .args(opening_message(launch).map(|message| format!("--interactive={message}")))
            .envs(&self.way_in(launch)?);
        if launch.is_unattended() {
            command = command.args(["--output-format=json", "--no-ask-user"]);
        }
        if self.0.permission_mode.is_none() {
            command = command.envs(&trust(launch));
        }
        let (id, parent) = match &launch.continuation {
            Some(Continuation::Resume(id)) => (id, ""),
            Some(Continuation::Fork(parent)) => (&launch.new_id, parent.as_str()),
            None => (&launch.new_id, ""),
        };
        Ok(through(include_str!("launch.sh"), &[id, parent], command)
            .envs(&build_instruction_env(launch)))
    }

    fn get_instruction_channel(&self) -> InstructionChannel {
        if self.0.args.iter().any(|arg| arg == "--no-custom-instructions") {
            InstructionChannel::Prompt
        } else {
            InstructionChannel::SystemPrompt
        }
    }

    fn parser(&self) -> Box<dyn StreamParser> {
        Box::new(stream::Parser::default())
    }

    fn environment(&self) -> Env {
        self.0.env.clone()
    }

    fn installation(&self) -> Option<Installation> {
        pinned("copilot", Some((18, 0)))
    }

    fn meters(&self) -> Meters {
        Meters { tokens: true, dollars: false }
    }

    fn conversations(&self) -> Conversations {
        portable(
            include_str!("fetch.sh"),
            include_str!("restore.sh"),
            include_str!("newest.sh"),
            "copilot --resume",
        )
    }

    fn input(&self, prompt: String) -> String {
        as_task(prompt)
    }
}

impl Copilot {
    fn way_in(&self, launch: &mut Launch) -> Result<Env> {
        if launch.is_given("COPILOT_PROVIDER_BASE_URL") {
            return Ok(Env::default());
        }
        let is_named =
            !launch.is_given(TOKEN) && WHEN_GIVEN.iter().any(|name| launch.is_given(name));
        let names: &[&str] = if is_named { &WHEN_GIVEN } else { &[TOKEN] };
        let token = if self.0.has_own_login { Env::default() } else { launch.find(names) };
        if self.0.has_own_login || !token.is_empty() {
            launch.reach(GITHUB_HOSTS);
            return Ok(token);
        }
        self.own_provider(launch)
    }

    /// The variables that send it to the model's vendor, and not to GitHub.
    fn own_provider(&self, launch: &mut Launch) -> Result<Env> {
        let vendor = match self.0.model.as_deref().and_then(Vendor::of_model) {
            Some(Vendor::Anthropic) => Vendor::Anthropic,
            _ => Vendor::OpenAi,
        };
        let access = Access::to(&[vendor], TITLE, launch)
            .map_err(|_| no_key(TITLE, &key_hint(&[TOKEN, vendor.key_name()])))?;
        let Some(model) = &self.0.model else {
            return refuse(
                format!("with {} and no GitHub token, {TITLE} needs a model", vendor.key_name()),
                &format!("name one with --model, or set {TOKEN}"),
            );
        };
        let usual_url = vendor.api().default_url.unwrap_or_default();
        let mut env = Env::from_iter([
            ("COPILOT_PROVIDER_TYPE", vendor.name()),
            ("COPILOT_PROVIDER_API_KEY", &access.key),
            ("COPILOT_PROVIDER_BASE_URL", access.base_url.as_deref().unwrap_or(usual_url)),
            ("COPILOT_OFFLINE", "true"),
        ]);
        // Its help asks for this from GPT-5 on. Other services that mimic OpenAI often lack it.
        if model.strip_prefix("gpt-").is_some_and(|it| it.starts_with(['5', '6', '7', '8', '9'])) {
            env.set("COPILOT_PROVIDER_WIRE_API", "responses");
        }
        Ok(env)
    }
}

/// In a folder that it does not know, it asks a person, or leaves out the hooks and MCP servers.
fn trust(launch: &Launch) -> Env {
    let names: &[&str] = if launch.is_unattended() {
        &["GITHUB_COPILOT_PROMPT_MODE_REPO_HOOKS", "GITHUB_COPILOT_PROMPT_MODE_WORKSPACE_MCP"]
    } else if is_attended_in_sandbox(launch) {
        &["COPILOT_ALLOW_ALL"]
    } else {
        &[]
    };
    names.iter().map(|&name| (name, "true")).collect()
}

mod stream;

use cofferdam_core::{
    Agent, Command, Continuation, Conversations, Env, Installation, InstructionChannel, Launch,
    Meters, Result, StreamParser,
};
use serde_json::json;

use crate::instructions::build_instruction_env;
use crate::options::{Modes, refuse};
use crate::program::{opening_message, pinned, portable, through};
use crate::vendor::{Access, Vendor};

const TITLE: &str = "OpenCode";
const MODES: Modes = &[("auto", &["--auto"]), ("plan", &["--agent=plan"]), ("default", &[])];
const SETTINGS: &str = "OPENCODE_CONFIG_CONTENT";

adapter! {
    /// OpenCode, run as `opencode` in the sandbox. Its effort is the model's variant.
    ///
    /// ```
    /// let agent = cofferdam_agents::OpenCode::new("anthropic/claude-sonnet-4-6").effort("max");
    /// ```
    OpenCode
}

impl Agent for OpenCode {
    fn name(&self) -> &str {
        "opencode"
    }

    fn command(&self, launch: &mut Launch) -> Result<Command> {
        let mut options = self.0.clone();
        options.model = options.model.map(with_service).transpose()?;
        let mut command = Command::new(["opencode"]);
        if launch.is_unattended() {
            // With no title, it spends a request on making one.
            command = command.args(["run", "--format=json", "--title=Cofferdam"]);
            command = command.args(options.effort_as("--variant"));
        }
        command = match &launch.continuation {
            Some(Continuation::Resume(id)) => command.args(["--session", id]),
            Some(Continuation::Fork(id)) => command.args(["--session", id, "--fork"]),
            None => command,
        };
        let message = opening_message(launch).map(|message| format!("--prompt={message}"));
        let env = self.variables(launch)?;
        command = command.args(options.common(TITLE, MODES, launch)?).args(message).envs(&env);
        if launch.instructions.is_some() {
            command = through(include_str!("launch.sh"), &[], command);
        }
        Ok(command.envs(&build_instruction_env(launch)))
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
        pinned("opencode", None)
    }

    fn meters(&self) -> Meters {
        Meters { tokens: true, dollars: true }
    }

    fn conversations(&self) -> Conversations {
        portable(
            include_str!("fetch.sh"),
            include_str!("restore.sh"),
            include_str!("newest.sh"),
            "opencode --session",
        )
    }
}

impl OpenCode {
    fn variables(&self, launch: &mut Launch) -> Result<Env> {
        let mut env = Env::from_iter([("OPENCODE_DISABLE_AUTOUPDATE", "1")]);
        let Some(access) = Access::for_model(&self.0, TITLE, launch)? else {
            return Ok(env);
        };
        let (key_name, version) = match access.vendor {
            Vendor::Anthropic => (access.vendor.key_name(), "/v1"),
            Vendor::OpenAi => (access.vendor.key_name(), ""),
            Vendor::Google => ("GOOGLE_GENERATIVE_AI_API_KEY", "/v1beta"),
        };
        env.set(key_name, access.key);
        if launch.is_given(SETTINGS) {
            return refuse(
                format!("{SETTINGS} is set, and would hide the model's base URL from OpenCode"),
                "put those settings in opencode.json",
            );
        }
        if let Some(url) = access.base_url {
            let options = json!({"baseURL": format!("{}{version}", url.trim_end_matches(version))});
            env.set(
                SETTINGS,
                json!({"provider": {access.vendor.name(): {"options": options}}}).to_string(),
            );
        }
        Ok(env)
    }
}

/// OpenCode knows a model only as `service/name`.
fn with_service(model: String) -> Result<String> {
    match Vendor::of_model(&model) {
        _ if model.contains('/') => Ok(model),
        Some(vendor) => Ok(format!("{}/{model}", vendor.name())),
        None => refuse(
            format!("OpenCode cannot tell whose model {model:?} is"),
            "write it as service/name, as in anthropic/claude-sonnet-4-6",
        ),
    }
}

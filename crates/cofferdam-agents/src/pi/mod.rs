mod stream;

use cofferdam_core::{
    Agent, Command, Continuation, Conversations, Env, Installation, InstructionChannel, Launch,
    Meters, Result, StreamParser,
};

use crate::instructions::build_instruction_env;
use crate::program::{as_task, is_attended_in_sandbox, opening_message, pinned, portable, through};
use crate::vendor::{Access, Vendor};

const TITLE: &str = "Pi";

adapter! {
    /// The Pi coding agent, run as `pi` in the sandbox. It has no permission modes.
    ///
    /// ```
    /// let agent = cofferdam_agents::Pi::new("anthropic/claude-sonnet-4-6").effort("off");
    /// ```
    Pi
}

impl Agent for Pi {
    fn name(&self) -> &str {
        "pi"
    }

    fn command(&self, launch: &mut Launch) -> Result<Command> {
        // Without this it asks a person, or leaves out the workspace's settings and skills.
        let trust =
            (launch.is_unattended() || is_attended_in_sandbox(launch)).then_some("--approve");
        let thinking =
            self.0.effort.iter().flat_map(|it| ["--thinking".to_owned(), it.to_lowercase()]);
        let mut command = Command::new(trust)
            .args(self.0.common(TITLE, &[], launch)?)
            .args(thinking)
            .envs(&Env::from_iter([("PI_SKIP_VERSION_CHECK", "1"), ("PI_TELEMETRY", "0")]));
        command = match &launch.continuation {
            Some(Continuation::Resume(id)) => command.args(["--session", id]),
            Some(Continuation::Fork(id)) => command.args(["--fork", id]),
            None => command,
        };
        if launch.is_unattended() {
            command = command.args(["--print", "--mode", "json"]);
        }
        command = command.args(["--"]).args(opening_message(launch));
        if let Some(access) = Access::for_model(&self.0, TITLE, launch)? {
            command = command.envs(&variables(access));
        }
        Ok(through(include_str!("launch.sh"), &[], command).envs(&build_instruction_env(launch)))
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
        pinned("pi", Some((22, 19)))
    }

    fn meters(&self) -> Meters {
        Meters { tokens: true, dollars: true }
    }

    fn conversations(&self) -> Conversations {
        portable(
            concat!(include_str!("locate.sh"), include_str!("fetch.sh")),
            concat!(include_str!("locate.sh"), include_str!("restore.sh")),
            concat!(include_str!("locate.sh"), include_str!("newest.sh")),
            "pi --session",
        )
    }

    fn input(&self, prompt: String) -> String {
        as_task(prompt)
    }
}

fn variables(Access { vendor, key, base_url }: Access) -> Env {
    let mut env = Env::from_iter([(vendor.key_name(), key)]);
    if let Some(url) = base_url {
        let version = if vendor == Vendor::Google { "/v1beta" } else { "" };
        env.set("COFFERDAM_PI_PROVIDER", vendor.name());
        env.set("COFFERDAM_PI_BASE_URL", url + version);
    }
    env
}

mod stream;

use cofferdam_core::{
    Agent, Command, Continuation, Conversations, Env, Installation, Launch, Meters, Result,
    StreamParser,
};
use serde_json::{Value, json};

use crate::options::Modes;
use crate::program::{as_task, opening_message, pinned, portable, through};
use crate::vendor::{Access, Vendor};

const TITLE: &str = "Gemini CLI";

const MODES: Modes = &[
    ("yolo", &["--approval-mode=yolo", "--skip-trust"]),
    ("auto_edit", &["--approval-mode=auto_edit", "--skip-trust"]),
    ("plan", &["--approval-mode=plan", "--skip-trust"]),
    ("default", &["--approval-mode=default", "--skip-trust"]),
];

adapter! {
    /// Google's Gemini CLI, run as `gemini` in the sandbox. Its effort is a thinking level, such as
    /// `low`, or for Gemini 2.5 a number of tokens.
    ///
    /// ```
    /// let agent = cofferdam_agents::Gemini::new("gemini-2.5-pro").effort("4096");
    /// ```
    Gemini
}

impl Agent for Gemini {
    fn name(&self) -> &str {
        "gemini"
    }

    fn command(&self, launch: &mut Launch) -> Result<Command> {
        let mut command = Command::new(self.0.common(TITLE, MODES, launch)?);
        if self.0.has_own_login {
            launch.reach(Vendor::Google.login_hosts());
        } else {
            let Access { vendor, key, base_url } = Access::to(&[Vendor::Google], TITLE, launch)?;
            command.env.set(vendor.key_name(), key);
            if let Some(url) = base_url {
                command.env.set("GOOGLE_GEMINI_BASE_URL", url);
            }
        }
        if launch.is_unattended() {
            command = command.args(["--output-format=stream-json"]);
        }
        let mut parent = "";
        match &launch.continuation {
            Some(Continuation::Resume(id)) => command = command.args(["--resume", id]),
            Some(Continuation::Fork(id)) => parent = id,
            None => {}
        }
        command =
            command.args(opening_message(launch).map(|it| format!("--prompt-interactive={it}")));
        let script = concat!(include_str!("locate.sh"), include_str!("launch.sh"));
        Ok(through(script, &[&self.settings().to_string(), parent], command))
    }

    fn parser(&self) -> Box<dyn StreamParser> {
        Box::new(stream::Parser::default())
    }

    fn environment(&self) -> Env {
        self.0.env.clone()
    }

    fn installation(&self) -> Option<Installation> {
        pinned("gemini", Some((20, 0)))
    }

    fn meters(&self) -> Meters {
        Meters { tokens: true, dollars: false }
    }

    fn conversations(&self) -> Conversations {
        portable(
            concat!(include_str!("locate.sh"), include_str!("fetch.sh")),
            concat!(include_str!("locate.sh"), include_str!("restore.sh")),
            concat!(include_str!("locate.sh"), include_str!("newest.sh")),
            "gemini --resume",
        )
    }

    fn input(&self, prompt: String) -> String {
        as_task(prompt)
    }
}

impl Gemini {
    /// What it takes from no flag or variable.
    fn settings(&self) -> Value {
        let mut settings = json!({
            "general": {"enableAutoUpdate": false},
            "privacy": {"usageStatisticsEnabled": false},
        });
        if !self.0.has_own_login {
            settings["security"] = json!({"auth": {"selectedType": "gemini-api-key"}});
        }
        if let Some(effort) = &self.0.effort {
            let thinking = match effort.parse::<u32>() {
                Ok(tokens) => json!({"thinkingBudget": tokens}),
                Err(_) => json!({"thinkingLevel": effort.to_uppercase()}),
            };
            let config = json!({"generateContentConfig": {"thinkingConfig": thinking}});
            settings["modelConfigs"]["customOverrides"] =
                json!([{"match": {"overrideScope": "core"}, "modelConfig": config}]);
        }
        settings
    }
}

mod stream;

use cofferdam_core::{
    Agent, Command, Continuation, Conversations, Env, Launch, Result, StreamParser,
};

use crate::options::{Modes, refuse};
use crate::program::{as_task, opening_message};
use crate::vendor::{key_hint, require_keys};

const TITLE: &str = "Cursor";
const KEY: &str = "CURSOR_API_KEY";

const MODES: Modes = &[
    ("force", &["--force"]),
    ("plan", &["--mode=plan"]),
    ("ask", &["--mode=ask"]),
    ("default", &[]),
];

adapter! {
    /// Cursor's agent, run as `cursor-agent` in the sandbox. Its effort is part of the model's name.
    ///
    /// This adapter follows Cursor's documentation, and has not been run against the real program.
    ///
    /// ```
    /// let agent = cofferdam_agents::Cursor::new("composer-2");
    /// ```
    Cursor
}

impl Agent for Cursor {
    fn name(&self) -> &str {
        "cursor"
    }

    fn command(&self, launch: &mut Launch) -> Result<Command> {
        if self.0.effort.is_some() {
            let hint = "choose a model whose name has the effort in it";
            return refuse("Cursor has no setting for `effort`".into(), hint);
        }
        let mut command = Command::new(["cursor-agent"]).args(self.0.common(TITLE, MODES, launch)?);
        launch.reach(&["*.cursor.sh:443"]);
        if !self.0.has_own_login {
            command = command.envs(&require_keys(&[KEY], TITLE, &key_hint(&[KEY]), launch)?);
        }
        match &launch.continuation {
            Some(Continuation::Resume(id)) => command = command.args([format!("--resume={id}")]),
            Some(Continuation::Fork(_)) => {
                return refuse("Cursor cannot fork a conversation".into(), "resume it instead");
            }
            None => {}
        }
        if launch.is_unattended() {
            command = command.args(["--print", "--trust", "--output-format=stream-json"]);
        }
        Ok(command.args(opening_message(launch)))
    }

    fn parser(&self) -> Box<dyn StreamParser> {
        Box::new(stream::Parser)
    }

    fn environment(&self) -> Env {
        self.0.env.clone()
    }

    fn conversations(&self) -> Conversations {
        Conversations::InSameSandbox
    }

    fn input(&self, prompt: String) -> String {
        as_task(prompt)
    }
}

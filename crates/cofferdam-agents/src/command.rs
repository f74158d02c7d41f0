use cofferdam_core::{
    Agent, AgentEvent, Command, Env, Error, ErrorKind, Interface, Launch, Result, StreamParser,
};

use crate::options::refuse;

/// Any program as an agent: the prompt is its stdin, and its stdout is its reply.
///
/// ```
/// // The prompt is a shell script.
/// let agent = cofferdam_agents::CommandAgent::new(["sh", "-s"]).env("LEVEL", "3");
/// ```
#[derive(Debug, Clone)]
pub struct CommandAgent {
    command: Command,
    env: Env,
}

impl CommandAgent {
    /// A program, found in the sandbox, and its arguments.
    pub fn new(argv: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { command: Command::new(argv), env: Env::default() }
    }

    /// Sets a variable for this agent alone.
    #[must_use]
    pub fn env(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.env.set(name, value);
        self
    }
}

impl Agent for CommandAgent {
    fn name(&self) -> &str {
        "command"
    }

    fn command(&self, launch: &mut Launch) -> Result<Command> {
        if self.command.argv.first().is_none_or(String::is_empty) {
            return Err(Error::new(ErrorKind::Config, "the command agent has no program to run")
                .with_hint(r#"name one under [agent], as in command = ["sh", "-s"]"#));
        }
        if matches!(launch.interface, Interface::Terminal { prompt: Some(_), .. }) {
            return refuse(
                "on a terminal the command agent's stdin is the keyboard, so it takes no prompt"
                    .into(),
                "leave it out, or put it among the arguments in `command`",
            );
        }
        Ok(self.command.clone())
    }

    fn environment(&self) -> Env {
        self.env.clone()
    }

    fn parser(&self) -> Box<dyn StreamParser> {
        Box::new(PlainText)
    }
}

pub(crate) struct PlainText;

impl StreamParser for PlainText {
    fn parse(&mut self, line: &[u8], events: &mut Vec<AgentEvent>) {
        events.push(AgentEvent::Text(String::from_utf8_lossy(line).into_owned()));
    }

    fn promises_final_event(&self) -> bool {
        false
    }
}

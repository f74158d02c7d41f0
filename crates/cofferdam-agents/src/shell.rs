use cofferdam_core::{Agent, Command, Launch, Result, StreamParser};

use crate::command::PlainText;
use crate::options::refuse;
use crate::program::opening_message;

/// A shell for a person, in an agent's place: `bash` if the sandbox has it, or else `sh`.
#[derive(Debug, Clone, Copy, Default)]
pub struct Shell;

impl Agent for Shell {
    fn name(&self) -> &str {
        "shell"
    }

    fn command(&self, launch: &mut Launch) -> Result<Command> {
        if launch.is_unattended() || opening_message(launch).is_some() {
            return refuse("a shell takes no prompt".into(), "leave it out, or choose an agent");
        }
        Ok(Command::shell(include_str!("shell.sh")))
    }

    fn parser(&self) -> Box<dyn StreamParser> {
        Box::new(PlainText)
    }
}

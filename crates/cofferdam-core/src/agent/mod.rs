//! The contract of an agent program.

mod conversations;
mod launch;
mod model_api;
mod stream;

use std::sync::Arc;

use serde::{Deserialize, Serialize};

pub use self::conversations::{Conversations, Transcripts};
pub use self::launch::{Continuation, Interface, Launch};
pub use self::model_api::ModelApi;
pub use self::stream::{AgentEvent, StreamParser};
use crate::{Command, Env, Result};

/// An agent program: how to start it, and how to read what it prints.
pub trait Agent: Send + Sync + 'static {
    /// What users call it, such as `claude-code`.
    fn name(&self) -> &str;

    /// The command for one start of the program.
    ///
    /// It is first asked for before anything is created, so refuse a missing key or a bad option here.
    fn command(&self, launch: &mut Launch) -> Result<Command>;

    /// A reader for the output of one iteration.
    fn parser(&self) -> Box<dyn StreamParser>;

    /// Variables that the user gave this agent. They are passed in and redacted.
    fn environment(&self) -> Env {
        Env::default()
    }

    /// How a provider that makes its own image can install the program.
    fn installation(&self) -> Option<Installation> {
        None
    }

    /// Its model's service, if that is not Anthropic's, OpenAI's or Google's. Without this, a key
    /// that it [finds](Launch::find) for another service needs the user's consent to enter a sandbox.
    fn model_api(&self) -> Option<ModelApi> {
        None
    }

    /// What it reports of its spending. A budget in any other unit is refused.
    fn meters(&self) -> Meters {
        Meters::default()
    }

    /// Where its conversations can be continued.
    fn conversations(&self) -> Conversations {
        Conversations::Nowhere
    }

    /// Returns how the model is told to report completion. By default, an agent that reports token
    /// usage or keeps conversations is a model, and is told after its prompt.
    fn get_instruction_channel(&self) -> InstructionChannel {
        let is_model = self.meters() != Meters::default()
            || !matches!(self.conversations(), Conversations::Nowhere);
        if is_model { InstructionChannel::Prompt } else { InstructionChannel::None }
    }

    /// What to write to the program's stdin so that the model receives `prompt`.
    fn input(&self, prompt: String) -> String {
        prompt
    }
}

/// How an agent receives Cofferdam's instructions for reporting completion and giving up.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum InstructionChannel {
    /// The program is not a model. It gets no instructions, and completes by exiting successfully.
    None,
    /// The instructions are appended to the prompt.
    Prompt,
    /// The adapter adds [`Launch::instructions`] to the system prompt, so the prompt stays literal.
    SystemPrompt,
}

/// What an agent's [`AgentEvent::Spent`] holds.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Meters {
    /// Tokens.
    pub tokens: bool,
    /// US dollars.
    pub dollars: bool,
}

/// An agent program as a package for npm.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Installation {
    /// The package and its exact version, as `npm install` takes them.
    pub package: String,
    /// The program that it provides.
    pub program: String,
    /// The oldest Node that runs it, as major and minor version, if it needs one.
    #[serde(default)]
    pub node: Option<(u32, u32)>,
}

/// Lets one agent serve many runs, and be chosen at run time.
impl<A: Agent + ?Sized> Agent for Arc<A> {
    fn name(&self) -> &str {
        (**self).name()
    }

    fn command(&self, launch: &mut Launch) -> Result<Command> {
        (**self).command(launch)
    }

    fn environment(&self) -> Env {
        (**self).environment()
    }

    fn installation(&self) -> Option<Installation> {
        (**self).installation()
    }

    fn model_api(&self) -> Option<ModelApi> {
        (**self).model_api()
    }

    fn meters(&self) -> Meters {
        (**self).meters()
    }

    fn conversations(&self) -> Conversations {
        (**self).conversations()
    }

    fn get_instruction_channel(&self) -> InstructionChannel {
        (**self).get_instruction_channel()
    }

    fn input(&self, prompt: String) -> String {
        (**self).input(prompt)
    }

    fn parser(&self) -> Box<dyn StreamParser> {
        (**self).parser()
    }
}

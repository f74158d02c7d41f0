//! An agent under its kind's name, which is how `resume`, `fork` and `export` find that kind again.

use cofferdam::{
    Agent, Command, Conversations, Env, Installation, Launch, Meters, ModelApi, Result,
    StreamParser,
};

pub(super) struct Renamed<A> {
    pub(super) name: &'static str,
    pub(super) agent: A,
}

// A method left to its default would hide the agent's own.
#[warn(clippy::missing_trait_methods)]
impl<A: Agent> Agent for Renamed<A> {
    fn name(&self) -> &str {
        self.name
    }

    fn command(&self, launch: &mut Launch) -> Result<Command> {
        self.agent.command(launch)
    }

    fn get_instruction_channel(&self) -> cofferdam::InstructionChannel {
        self.agent.get_instruction_channel()
    }

    fn input(&self, prompt: String) -> String {
        self.agent.input(prompt)
    }

    fn parser(&self) -> Box<dyn StreamParser> {
        self.agent.parser()
    }

    fn conversations(&self) -> Conversations {
        self.agent.conversations()
    }

    fn meters(&self) -> Meters {
        self.agent.meters()
    }

    fn model_api(&self) -> Option<ModelApi> {
        self.agent.model_api()
    }

    fn environment(&self) -> Env {
        self.agent.environment()
    }

    fn installation(&self) -> Option<Installation> {
        self.agent.installation()
    }
}

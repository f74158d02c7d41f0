//! The arguments of `init`.

use clap::Args;

use crate::init::Template;
use crate::registry::{AgentKind, SandboxKind};

#[derive(Debug, Args)]
pub(crate) struct InitArgs {
    /// The agent to run [default: the first that has a key, or claude-code]
    #[arg(long, value_name = "KIND", ignore_case = true)]
    pub(crate) agent: Option<AgentKind>,

    /// The agent's model [default: the agent's own]
    #[arg(long, value_name = "NAME")]
    pub(crate) model: Option<String>,

    /// For the command agent: the shell command that reads the prompt
    #[arg(long, value_name = "COMMAND", conflicts_with = "model")]
    pub(crate) command: Option<String>,

    /// Where the agent runs [default: the first that works of native, docker and podman]
    #[arg(long, value_name = "KIND", ignore_case = true)]
    pub(crate) sandbox: Option<SandboxKind>,

    /// For the ssh sandbox: the machine, as in me@build.example:22
    #[arg(long, value_name = "ADDRESS")]
    pub(crate) host: Option<String>,

    /// What to call the container's image [default: a name that follows the Dockerfile's content]
    #[arg(long, value_name = "NAME")]
    pub(crate) image_name: Option<String>,

    /// The workflow to start from [default: blank]
    #[arg(long, value_name = "NAME", ignore_case = true)]
    pub(crate) template: Option<Template>,

    /// Build the image now, so that the first run need not
    #[arg(long)]
    pub(crate) build_image: bool,

    /// Ask nothing, and take the defaults
    #[arg(long, short)]
    pub(crate) yes: bool,
}

//! The agents that have an adapter.

use cofferdam::{Agent, Result};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::config::{Scalar, each};
use crate::{AgentSettings, Cli, Context, List};

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct VendorSettings {
    model: Option<String>,
    effort: Option<Scalar>,
    permission_mode: Option<String>,
    args: List<Scalar>,
    own_login: bool,
}

/// The adapters have the same methods, and no trait in common.
macro_rules! vendors {
    ($($adapter:ident, $kind:literal, $about:literal;)*) => {
        pub(super) fn register(cli: Cli) -> Cli {
            cli$(.agent::<$adapter>())*
        }

        $(
            #[derive(Deserialize, JsonSchema)]
            #[serde(transparent)]
            struct $adapter(VendorSettings);

            impl AgentSettings for $adapter {
                const KIND: &str = $kind;
                const ABOUT: &str = $about;

                fn build(self, context: &Context) -> Result<impl Agent> {
                    use cofferdam::$adapter as Adapter;
                    let VendorSettings { model, effort, permission_mode, args, own_login } = self.0;
                    let mut it = model.map_or_else(Adapter::default, Adapter::new);
                    it = each(it, effort.map(|effort| effort.0), Adapter::effort);
                    it = each(it, permission_mode, Adapter::permission_mode);
                    it = each(it, context.env().iter(), |it, (name, value)| it.env(name, value));
                    it = it.args(args.0.into_iter().map(|arg| arg.0));
                    Ok(it.own_login(own_login))
                }
            }
        )*
    };
}

vendors! {
    ClaudeCode, "claude-code", "Anthropic's Claude Code";
    Codex, "codex", "OpenAI's Codex";
    Gemini, "gemini", "Google's Gemini CLI";
    Copilot, "copilot", "GitHub's Copilot CLI";
    Cursor, "cursor", "Cursor's agent";
    OpenCode, "opencode", "OpenCode";
    Pi, "pi", "The Pi coding agent";
}

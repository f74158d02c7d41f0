//! What `init` tells the user about an agent that has an adapter.

use cofferdam::Agent;

pub(super) struct Advice {
    pub(super) example_model: &'static str,
    /// The lines of `.env.example`.
    variables: Option<&'static str>,
    /// A key that cannot stay on the host.
    pub(super) exposed_key: Option<&'static str>,
    pub(super) warning: Option<&'static str>,
}

impl Advice {
    pub(super) fn about(kind: &str) -> Self {
        let plain = |example_model, variables| Self {
            example_model,
            variables,
            exposed_key: None,
            warning: None,
        };
        match kind {
            "claude-code" => plain(
                "opus",
                Some(
                    "ANTHROPIC_API_KEY=\n# Or, with a subscription, what `claude setup-token` prints:\n\
                    # CLAUDE_CODE_OAUTH_TOKEN=\n",
                ),
            ),
            "codex" => plain("gpt-5.5", Some("OPENAI_API_KEY=\n")),
            "gemini" => plain("gemini-2.5-pro", Some("GEMINI_API_KEY=\n")),
            "copilot" => Self {
                exposed_key: Some("COPILOT_GITHUB_TOKEN"),
                ..plain("gpt-5.5", Some("COPILOT_GITHUB_TOKEN=\n"))
            },
            "cursor" => Self {
                exposed_key: Some("CURSOR_API_KEY"),
                warning: Some(
                    "Cofferdam cannot install Cursor's agent: see that the sandbox has `cursor-agent`",
                ),
                ..plain("gpt-5.5", Some("CURSOR_API_KEY=\n"))
            },
            "opencode" | "pi" => plain(
                "anthropic/claude-sonnet-4-6",
                Some(
                    "# The key of the model's service, such as one of these:\n\
                    # ANTHROPIC_API_KEY=\n# OPENAI_API_KEY=\n# GEMINI_API_KEY=\n",
                ),
            ),
            _ => plain("NAME", None),
        }
    }

    /// The text of `.env.example`.
    pub(super) fn env_example(&self, agent: &impl Agent) -> String {
        let own_key = agent.model_api().and_then(|api| Some(format!("{}=\n", api.keys.first()?)));
        let keys = self.variables.or(own_key.as_deref()).unwrap_or("# NAME=value\n");
        format!(
            "# Copy this to .env, which git ignores. An empty value takes your shell's.\n{keys}"
        )
    }
}

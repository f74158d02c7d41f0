//! The services whose keys are kept out of every sandbox, whichever agent runs.

use cofferdam_core::ModelApi;

use crate::vendor::Vendor;

const OPENAI_ROUTES: &[&str] =
    &["responses", "responses/compact", "responses/input_tokens", "chat/completions", "embeddings"];

/// What the gateway must know of the built-in agents' services.
pub const MODEL_APIS: [ModelApi; 5] = [
    Vendor::Anthropic.api(),
    Vendor::OpenAi.api(),
    Vendor::Google.api(),
    // A service that the user has set up for Copilot.
    ModelApi {
        keys: &["COPILOT_PROVIDER_API_KEY", "COPILOT_PROVIDER_BEARER_TOKEN"],
        base_urls: &["COPILOT_PROVIDER_BASE_URL"],
        default_url: None,
        routes: &[
            "messages",
            "responses",
            "chat/completions",
            "openai/v1/responses",
            "openai/v1/chat/completions",
            "openai/deployments/*/chat/completions",
        ],
    },
    // Their programs take no base URL.
    ModelApi {
        keys: &["COPILOT_GITHUB_TOKEN", "CURSOR_API_KEY"],
        base_urls: &[],
        default_url: None,
        routes: &[],
    },
];

impl Vendor {
    pub(crate) const fn api(self) -> ModelApi {
        match self {
            Self::Anthropic => ModelApi {
                keys: &["ANTHROPIC_API_KEY", "CLAUDE_CODE_OAUTH_TOKEN", "ANTHROPIC_AUTH_TOKEN"],
                base_urls: &["ANTHROPIC_BASE_URL", "ANTHROPIC_API_BASE"],
                default_url: Some("https://api.anthropic.com"),
                routes: &["messages", "messages/count_tokens"],
            },
            Self::OpenAi => ModelApi {
                keys: &["OPENAI_API_KEY", "CODEX_API_KEY"],
                base_urls: &["OPENAI_BASE_URL", "OPENAI_API_BASE"],
                default_url: Some("https://api.openai.com/v1"),
                routes: OPENAI_ROUTES,
            },
            Self::Google => ModelApi {
                keys: &["GEMINI_API_KEY", "GOOGLE_GENERATIVE_AI_API_KEY"],
                base_urls: &["GEMINI_BASE_URL", "GOOGLE_GEMINI_BASE_URL"],
                default_url: Some("https://generativelanguage.googleapis.com"),
                routes: &[
                    "models/*:generateContent",
                    "models/*:streamGenerateContent",
                    "models/*:countTokens",
                    "models/*:embedContent",
                    "models/*:batchEmbedContents",
                ],
            },
        }
    }

    /// Where a program with a login of its own goes for a model, and to renew that login.
    pub(crate) fn login_hosts(self) -> &'static [&'static str] {
        match self {
            Self::Anthropic => &["api.anthropic.com:443", "platform.claude.com:443"],
            Self::OpenAi => &["api.openai.com:443", "chatgpt.com:443", "auth.openai.com:443"],
            Self::Google => &[
                "generativelanguage.googleapis.com:443",
                "cloudcode-pa.googleapis.com:443",
                "oauth2.googleapis.com:443",
            ],
        }
    }
}

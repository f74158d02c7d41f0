//! One adapter for each agent program: it builds a command and parses the lines that come back.
//!
//! Adapters start nothing and know nothing of sandboxes, git or the loop.
//!
//! ```
//! use cofferdam_agents::Codex;
//! use cofferdam_core::{Agent, AgentEvent, Env, Launch};
//!
//! let agent = Codex::new("gpt-5.5");
//! let mut launch = Launch::new(Env::from_iter([("OPENAI_API_KEY", "a-key")]), |_| None);
//! let argv = agent.command(&mut launch)?.argv;
//! assert!(argv.windows(3).any(|args| args == ["codex", "exec", "--json"]));
//!
//! let line = r#"{"type":"item.completed","item":{"type":"agent_message","text":"Done."}}"#;
//! let mut events = Vec::new();
//! agent.parser().parse(line.as_bytes(), &mut events);
//! assert_eq!(events, [AgentEvent::Text("Done.".into())]);
//! # Ok::<(), cofferdam_core::Error>(())
//! ```

#[macro_use]
mod options;

mod claude_code;
mod codex;
mod command;
mod copilot;
mod cursor;
mod failure;
mod gemini;
mod instructions;
mod opencode;
mod pi;
mod program;
mod reading;
mod services;
mod shell;
#[cfg(test)]
mod tests;
mod vendor;

pub use claude_code::ClaudeCode;
pub use codex::Codex;
pub use command::CommandAgent;
pub use copilot::Copilot;
pub use cursor::Cursor;
pub use gemini::Gemini;
pub use opencode::OpenCode;
pub use pi::Pi;
pub use services::MODEL_APIS;
pub use shell::Shell;

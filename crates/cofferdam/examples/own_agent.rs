//! An agent that Cofferdam does not know, defined with nothing but its public API.
//!
//! The program here is `sh`: it runs the prompt, and a line such as `run: make` is a tool call.
//!
//! ```sh
//! cargo run --example own_agent -- 'echo run: touch; touch new; echo Done.'
//! ```

use cofferdam::{Agent, AgentEvent, Command, Event, Launch, ModelApi, Repo, Result, StreamParser};
use cofferdam_native::Native;

struct Scripted;

impl Agent for Scripted {
    fn name(&self) -> &str {
        "scripted"
    }

    fn command(&self, launch: &mut Launch) -> Result<Command> {
        // From `.cofferdam/.env` or the host. The program gets a placeholder in its stead.
        let key = launch.find(&["SCRIPTED_API_KEY"]);
        Ok(Command::new(["sh", "-s"]).envs(&key))
    }

    fn model_api(&self) -> Option<ModelApi> {
        Some(ModelApi {
            keys: &["SCRIPTED_API_KEY"],
            base_urls: &["SCRIPTED_BASE_URL"],
            default_url: Some("https://models.example"),
            routes: &["complete"],
        })
    }

    fn parser(&self) -> Box<dyn StreamParser> {
        Box::new(Lines)
    }
}

struct Lines;

impl StreamParser for Lines {
    fn parse(&mut self, line: &[u8], events: &mut Vec<AgentEvent>) {
        let line = String::from_utf8_lossy(line);
        events.push(match line.strip_prefix("run: ") {
            Some(command) => AgentEvent::ToolCall { name: "run".into(), input: command.into() },
            None => AgentEvent::Text(line.into_owned()),
        });
    }

    fn promises_final_event(&self) -> bool {
        false
    }
}

#[tokio::main]
async fn main() -> Result<()> {
    let prompt = std::env::args().nth(1).expect("give a prompt");
    let show = |event: &Event| {
        if let Event::ToolCall { input, .. } = event {
            println!("It ran {input}");
        }
    };
    let report = Repo::open(".").await?.run(Native::new(), Scripted, prompt).on_event(show).await?;
    println!("{:?}: {}", report.outcome, report.reply);
    Ok(())
}

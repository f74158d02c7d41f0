//! Records what the real agent programs print: `record-streams FOLDER [PROGRAM]...`, in the lab.

use std::io::Write;
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::time::Duration;
use std::{env, fs, thread};

use cofferdam::{
    Agent, AgentEvent, ClaudeCode, Codex, Continuation, Copilot, Env, Gemini, Launch, OpenCode, Pi,
};
use cofferdam_testkit::{ModelServer, Reply};
use serde_json::{Value, json};

const SIGNAL: &str = "<promise>COMPLETE</promise>";
const SCENARIOS: [Scenario; 8] = [
    Scenario::Status(500),
    Scenario::Status(503),
    Scenario::Status(429),
    Scenario::Status(401),
    Scenario::Dropped,
    Scenario::Status(403),
    Scenario::Truncated,
    Scenario::Success,
];
/// The delay between two recordings' starts, since each start takes seconds of CPU time.
const START_INTERVAL: Duration = Duration::from_secs(2);
/// No text of the script's, and no error, is longer.
const MAX_OWN_TEXT: usize = 400;

/// How the model's service responds during a recording.
#[derive(Clone, Copy, PartialEq)]
enum Scenario {
    Success,
    /// With this HTTP error status.
    Status(u16),
    /// By closing each connection.
    Dropped,
    /// With a reply that stops at the limit of output tokens.
    Truncated,
}

fn main() {
    let lab = PathBuf::from(env::var_os("COFFERDAM_LAB").expect("run `cargo xtask record`"));
    let args: Vec<String> = env::args().skip(1).collect();
    let (streams, wanted) = args.split_first().expect("the first argument is a folder");
    let agents: [Arc<dyn Agent>; 6] = [
        Arc::new(ClaudeCode::new("claude-opus-4-8")),
        Arc::new(Codex::default()),
        Arc::new(Copilot::new("gpt-4.1")),
        Arc::new(Gemini::new("gemini-2.5-pro")),
        Arc::new(OpenCode::new("anthropic/claude-sonnet-4-6")),
        Arc::new(Pi::new("anthropic/claude-sonnet-4-6")),
    ];
    // Concurrently, since the programs wait minutes between their retries.
    thread::scope(|scope| {
        for agent in &agents {
            let installation = agent.installation().unwrap();
            if wanted.is_empty() || wanted.contains(&installation.program) {
                let folder = Path::new(streams).join(&installation.program);
                let _ = fs::remove_dir_all(&folder);
                fs::create_dir_all(&folder).unwrap();
                fs::write(folder.join("package"), installation.package + "\n").unwrap();
                for scenario in SCENARIOS {
                    let studio = Studio::new(agent.clone(), &lab, folder.clone(), scenario);
                    scope.spawn(move || studio.record(scenario));
                    thread::sleep(START_INTERVAL);
                }
            }
        }
    });
}

/// One agent, with a home, a repository and a model of its own.
struct Studio {
    agent: Arc<dyn Agent>,
    programs: PathBuf,
    streams: PathBuf,
    home: tempfile::TempDir,
    base_url: String,
    _model: ModelServer,
}

impl Studio {
    fn new(agent: Arc<dyn Agent>, lab: &Path, streams: PathBuf, scenario: Scenario) -> Self {
        let model = ModelServer::start([127, 0, 0, 1].into(), move |talk| match scenario {
            Scenario::Status(status) => Reply::Fail(status),
            Scenario::Truncated => Reply::Truncate("I read the".into()),
            _ if talk.tool_results.is_empty() => Reply::Shell("cat notes".into()),
            _ if talk.prompt.contains("Again") => Reply::Say("As before.".into()),
            _ => Reply::Say(format!("I read the notes.\n{SIGNAL}")),
        });
        let home = tempfile::tempdir_in("/var/tmp").unwrap();
        let workspace = home.path().join("workspace");
        assert!(
            Command::new("git").args(["init", "-q"]).arg(&workspace).status().unwrap().success()
        );
        fs::write(workspace.join("notes"), format!("A tool's output: {SIGNAL}\n")).unwrap();
        let model = model.unwrap();
        let base_url =
            if scenario == Scenario::Dropped { start_dropping_server() } else { model.url() };
        Self { agent, programs: lab.join("agents"), streams, home, base_url, _model: model }
    }

    fn record(&self, scenario: Scenario) {
        let name = match scenario {
            Scenario::Success => "success".to_owned(),
            Scenario::Status(status) => status.to_string(),
            Scenario::Dropped => "dropped".to_owned(),
            Scenario::Truncated => "truncated".to_owned(),
        };
        let stream = self.take(&name, &format!("Read the notes, then say {SIGNAL}"), None);
        if scenario == Scenario::Success {
            let (mut parser, mut events) = (self.agent.parser(), Vec::new());
            stream.lines().for_each(|line| parser.parse(line.as_bytes(), &mut events));
            let id = events.into_iter().find_map(|event| match event {
                AgentEvent::Session(id) => Some(id),
                _ => None,
            });
            self.take("resume", "Again, please.", Some(Continuation::Resume(id.unwrap())));
        }
    }

    /// Saves the stream, with its exit status as one more line, and returns it as it was.
    fn take(&self, name: &str, prompt: &str, continuation: Option<Continuation>) -> String {
        let (url, home) = (self.base_url.clone(), self.home.path());
        let mut given = Env::from_iter([("ANTHROPIC_BASE_URL", &url), ("GEMINI_BASE_URL", &url)]);
        given.set("OPENAI_BASE_URL", format!("{url}/v1"));
        let mut launch =
            Launch::new(given, |name| name.ends_with("_API_KEY").then(|| "dummy-key".into()));
        launch.continuation = continuation;
        let command = self.agent.command(&mut launch).unwrap();
        let mut program = Command::new(&command.argv[0]);
        program.args(&command.argv[1..]).current_dir(home.join("workspace"));
        program.env_clear().envs(command.env.iter()).env("HOME", home);
        program.env("PATH", format!("{}:/usr/bin:/bin", self.programs.display()));
        program.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
        let mut child = program.spawn().unwrap();
        child.stdin.take().unwrap().write_all(prompt.as_bytes()).unwrap();
        let output = child.wait_with_output().unwrap();

        let stream = String::from_utf8(output.stdout).unwrap();
        let home = home.to_str().unwrap();
        let as_name = home.replace(|character: char| !character.is_alphanumeric(), "-");
        let portable = stream.replace(home, "/home/agent").replace(&as_name, "-home-agent");
        let lines = portable.lines().map(|line| scrubbed(line.parse().unwrap()));
        let lines = lines.chain([json!({"exit": output.status.code()})]);
        let file = self.streams.join(format!("{name}.jsonl"));
        fs::write(&file, lines.map(|line| format!("{line}\n")).collect::<String>()).unwrap();
        println!("{} ({})", file.display(), output.status);
        stream
    }
}

/// Starts a server that closes each connection at once, and returns its URL.
fn start_dropping_server() -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    thread::spawn(move || listener.incoming().for_each(drop));
    url
}

/// Without the vendor's own prompts: system messages, descriptions of tools and skills, long texts.
fn scrubbed(value: Value) -> Value {
    match value {
        Value::String(text) if text.len() > MAX_OWN_TEXT => "[left out]".into(),
        Value::Array(items) => items.into_iter().map(scrubbed).collect(),
        Value::Object(_) if value["role"] == "system" => json!({"role": "system"}),
        Value::Object(fields) => (fields.into_iter())
            .filter(|(name, _)| {
                !["skills", "tools", "slash_commands", "plugins"].contains(&name.as_str())
            })
            .map(|(name, value)| (name, scrubbed(value)))
            .collect(),
        other => other,
    }
}

//! The work that is timed beside Sandcastle.

use super::features::{self, Feature};
use super::repository::{LARGE, ODD_SHAPES, SMALL, Shape};

/// The stand-in agent runs its prompt as a shell script.
pub(super) const COMMIT: &str =
    "echo step >>progress.txt && git add progress.txt && git commit --quiet --message step";

/// Where the agent notes when it started.
pub(super) const ARRIVAL_FILE: &str = "arrival.txt";

#[derive(Clone)]
pub(super) struct Row {
    pub(super) name: String,
    pub(super) sandbox: &'static str,
    pub(super) shape: Shape,
    pub(super) prompt: String,
    pub(super) iterations: u32,
    /// If set, this many tasks run side by side, and there is a task in place of each iteration.
    pub(super) jobs: Option<u32>,
    pub(super) rounds: usize,
    /// Whether an SSH host is made to forget the repository before each run.
    pub(super) is_first_visit: bool,
    /// Whether the project is the real application, with its install as a hook. Then the time is
    /// that until the agent starts.
    pub(super) installs: bool,
    pub(super) feature: Option<Feature>,
    /// How many times faster Cofferdam should be.
    pub(super) target: f64,
}

impl Row {
    pub(super) fn backlog(tasks: u32, jobs: u32) -> Self {
        let row = Self::new("docker", &format!("backlog of {tasks}, {jobs} at once"), 2.0);
        Self { iterations: tasks, jobs: Some(jobs), ..row }
    }

    /// As JSON Lines. Each has a file of its own.
    pub(super) fn tasks(&self) -> String {
        let task = |id| serde_json::json!({"id": id, "prompt": self.prompt.replace("progress", &format!("task-{id}"))});
        (0..self.iterations).map(|id| format!("{}\n", task(id))).collect()
    }

    pub(super) fn new(sandbox: &'static str, work: &str, target: f64) -> Self {
        Self {
            name: format!("{sandbox}, {work}"),
            sandbox,
            shape: SMALL,
            prompt: COMMIT.to_owned(),
            iterations: 1,
            jobs: None,
            rounds: 3,
            is_first_visit: false,
            installs: false,
            feature: None,
            target,
        }
    }
}

/// A prompt that also writes this many megabytes of events, of 2 kB each, to the agent's stream.
pub(super) fn flood(event: &str, megabytes: u32) -> String {
    let line =
        event.replace("TEXT", &"a line of text that is fifty bytes long, no more\\n".repeat(38));
    format!(
        "{COMMIT} && yes '{line}' | head -n {} >&3",
        megabytes * 1_000_000 / (line.len() as u32 + 1)
    )
}

pub(super) const TOOL_RESULT: &str = r#"{"type":"user","message":{"role":"user","content":[{"type":"tool_result","tool_use_id":"t","content":"TEXT"}]}}"#;
pub(super) const ASSISTANT_TEXT: &str = r#"{"type":"assistant","message":{"role":"assistant","content":[{"type":"text","text":"TEXT"}]}}"#;

pub(super) fn all() -> Vec<Row> {
    let small = |sandbox, target| Row { rounds: 7, ..Row::new(sandbox, "small", target) };
    let large = |sandbox, work, target| Row { shape: LARGE, ..Row::new(sandbox, work, target) };
    let looping =
        |sandbox, target| Row { iterations: 10, ..Row::new(sandbox, "10 iterations", target) };
    let installing = |sandbox| Row {
        installs: true,
        prompt: format!(
            "date +%s.%N >{ARRIVAL_FILE} && node -e 'require(`react`)' && git add {ARRIVAL_FILE} && {COMMIT}"
        ),
        ..Row::new(sandbox, "to the agent after npm ci", 5.0)
    };
    let odd_shapes = ["docker", "ssh"].into_iter().flat_map(|sandbox| {
        let row = move |(name, shape)| Row {
            shape,
            // Over SSH one run of Sandcastle's can take half a minute.
            rounds: if sandbox == "ssh" { 1 } else { 3 },
            ..Row::new(sandbox, &format!("shape: {name}"), 2.0)
        };
        ODD_SHAPES.map(row)
    });
    let usual = [
        small("docker", 2.5),
        looping("docker", 6.0),
        large("docker", "large", 2.0),
        Row {
            prompt: flood(TOOL_RESULT, 500),
            ..Row::new("docker", "500 MB of tool results", 2.5)
        },
        Row::backlog(24, 4),
        installing("docker"),
        small("podman", 3.0),
        looping("podman", 2.0),
        large("podman", "large", 2.0),
        installing("podman"),
        Row { is_first_visit: true, ..Row::new("ssh", "small", 8.0) },
        Row { is_first_visit: true, ..large("ssh", "large, first time", 3.0) },
        large("ssh", "large, after that", 5.0),
        Row::new("exec", "small", 2.0),
        large("exec", "large", 2.0),
        small("native", 8.0),
        large("native", "large", 2.0),
    ];
    usual.into_iter().chain(odd_shapes).chain(features::rows()).collect()
}

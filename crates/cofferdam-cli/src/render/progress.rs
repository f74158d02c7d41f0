//! A run as it goes: lines that scroll and, on a terminal, a status line below them.

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use cofferdam::{Event, Phase, format_dollars};
use console::Style;
use indicatif::{ProgressBar, ProgressStyle};

use super::terminal::create_spinner;
use super::{events, output};

pub(crate) struct Progress {
    /// Hidden when stderr is not a terminal.
    status_line: ProgressBar,
    began: Instant,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    agent: String,
    phase: &'static str,
    iteration: Option<(u32, u32)>,
    cost: Option<f64>,
    subjects: HashMap<String, String>,
}

impl Progress {
    pub(crate) fn new() -> Self {
        let style = ProgressStyle::with_template("{spinner:.cyan} {elapsed_precise} {wide_msg}");
        let status_line = create_spinner().with_style(style.expect("the template is valid"));
        Self { status_line, began: Instant::now(), state: Mutex::default() }
    }

    pub(crate) fn introduce(&self, agent: &str) {
        self.state().agent = agent.to_owned();
    }

    pub(crate) fn show(&self, event: &Event) {
        if let Some((style, prefix, text)) = events::describe(event) {
            self.print(style, prefix, &text);
        }
        let mut state = self.state();
        match event {
            Event::Started { id, sandbox, target } => {
                let place = if sandbox == "none" {
                    "with NO sandbox".to_owned()
                } else {
                    format!("in sandbox {sandbox}")
                };
                let aim = target
                    .as_ref()
                    .map(|branch| format!(", for branch {branch}"))
                    .unwrap_or_default();
                self.print(
                    Style::new().bold(),
                    "",
                    &format!("Run {id}: {} {place}{aim}", state.agent),
                );
                if !self.status_line.is_hidden() {
                    self.status_line.enable_steady_tick(Duration::from_millis(100));
                }
            }
            // The terminal is the agent's from here on.
            Event::Phase { phase: Phase::Interactive } => {
                self.finish();
                return output::flush_stderr();
            }
            Event::Phase { phase } => state.phase = describe(*phase),
            Event::IterationStarted { number, limit, .. } => {
                state.iteration = Some((*number, *limit))
            }
            Event::IterationFinished { iteration } => {
                state.cost = state.cost.into_iter().chain(iteration.cost).reduce(|a, b| a + b);
            }
            Event::Committed { commit, subject } => {
                state.subjects.insert(commit.clone(), subject.clone());
            }
            _ => return,
        }
        let iteration =
            state.iteration.map(|(number, limit)| format!("iteration {number}/{limit}"));
        let status = [Some(state.phase.to_owned()), iteration, state.cost.map(format_dollars)];
        self.status_line.set_message(status.into_iter().flatten().collect::<Vec<_>>().join(" · "));
    }

    pub(crate) fn heading(&self, text: &str) {
        self.print(Style::new().bold().magenta(), "", text);
    }

    pub(crate) fn finish(&self) {
        self.status_line.finish_and_clear();
    }

    pub(crate) fn elapsed(&self) -> Duration {
        self.began.elapsed()
    }

    pub(crate) fn subject(&self, commit: &str) -> Option<String> {
        self.state().subjects.get(commit).cloned()
    }

    fn print(&self, style: Style, prefix: &str, text: &str) {
        let lines = events::lines(&style.for_stderr(), prefix, text);
        if self.status_line.is_hidden() {
            output::write_progress(lines.as_bytes());
        } else {
            self.status_line.println(lines);
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn describe(phase: Phase) -> &'static str {
    match phase {
        Phase::Preparing => "preparing the workspace",
        Phase::Starting => "starting the sandbox",
        Phase::Hooks => "running hooks",
        Phase::Waiting => "waiting for the model's service",
        Phase::Saving => "saving the work",
        Phase::Checking => "running the check",
        Phase::Landing => "landing",
        Phase::Closing => "closing the sandbox",
        _ => "the agent is working",
    }
}

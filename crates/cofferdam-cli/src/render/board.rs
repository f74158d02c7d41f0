//! A backlog as it goes. Each task that ends gets a line that scrolls. On a terminal, each that is
//! going has a live line below those, and the total comes last.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use cofferdam::{Event, Phase, format_dollars};
use cofferdam_workflow::{News, Task, TaskReport, Update};
use console::{Alignment, Term, measure_text_width, pad_str, style, truncate_str};
use indicatif::{ProgressBar, ProgressState, ProgressStyle};

use super::output;
use super::tasks::{Tally, ending};
use super::terminal::create_spinner;
use super::text::{clock, counted, first_line, inert};

const MIN_NAME_WIDTH: usize = 4;
const MAX_NAME_WIDTH: usize = 24;
const STATE_WIDTH: usize = 14;

pub(crate) struct Board {
    /// Hidden when stderr is not a terminal.
    live: ProgressBar,
    state: Arc<Mutex<State>>,
}

struct State {
    began: Instant,
    name_width: usize,
    listed: usize,
    ended: Tally,
    cost: Option<f64>,
    /// By task and attempt.
    going: BTreeMap<(String, Option<usize>), Row>,
    /// When each task that has not ended was started.
    starts: BTreeMap<String, Instant>,
}

struct Row {
    began: Instant,
    step: String,
    state: String,
    action: String,
    cost: Option<f64>,
}

impl Board {
    pub(crate) fn new() -> Self {
        let state = State {
            began: Instant::now(),
            name_width: 0,
            listed: 0,
            ended: Tally::default(),
            cost: None,
            going: BTreeMap::new(),
            starts: BTreeMap::new(),
        };
        let (state, terminal) = (Arc::new(Mutex::new(state)), Term::stderr());
        let shown = state.clone();
        let draw = move |_: &ProgressState, to: &mut dyn std::fmt::Write| {
            let (rows, columns) = terminal.size();
            let _ = to.write_str(&locked(&shown).draw(rows.into(), columns.into()));
        };
        let style = ProgressStyle::with_template("{board}").expect("the template is valid");
        Self { live: create_spinner().with_style(style.with_key("board", draw)), state }
    }

    pub(crate) fn subscriber(&self) -> impl Fn(Update) + Send + Sync + use<> {
        let (live, state, ticking) =
            (self.live.clone(), self.state.clone(), std::sync::Once::new());
        move |update| {
            // Drawing takes the bar's lock and then the state's, so here the two are never held together.
            let is_plain = live.is_hidden();
            let line = locked(&state).note(update, is_plain);
            match line {
                Some(line) if is_plain => output::write_progress(format!("{line}\n").as_bytes()),
                Some(line) => live.println(fitted(&line, Term::stderr().size().1.into())),
                None => {}
            }
            if !is_plain {
                ticking.call_once(|| live.enable_steady_tick(Duration::from_millis(200)));
            }
        }
    }

    pub(crate) fn finish(&self) {
        self.live.finish_and_clear();
    }

    pub(crate) fn elapsed(&self) -> Duration {
        locked(&self.state).began.elapsed()
    }
}

fn locked(state: &Mutex<State>) -> MutexGuard<'_, State> {
    state.lock().unwrap_or_else(PoisonError::into_inner)
}

fn fitted(text: &str, width: usize) -> String {
    if measure_text_width(text) <= width {
        text.to_owned()
    } else {
        truncate_str(text, width, "…").into_owned()
    }
}

fn cell(text: &str, width: usize) -> String {
    pad_str(&fitted(text, width), width, Alignment::Left, None).into_owned()
}

impl State {
    fn name(&self, task: &str, attempt: Option<usize>) -> String {
        let number = attempt.map(|number| format!(" #{number}")).unwrap_or_default();
        let width = self.name_width.max(MIN_NAME_WIDTH + number.len());
        cell(
            &(fitted(if task.is_empty() { "plan" } else { task }, width - number.len()) + &number),
            width,
        )
    }

    /// Returns a line that is to stay. With no terminal, more of them do.
    fn note(
        &mut self,
        Update { task, attempt, news, .. }: Update,
        is_plain: bool,
    ) -> Option<String> {
        let (key, name) = ((task.to_owned(), attempt), self.name(task, attempt));
        let aside = |text: &str| {
            Some(format!("  {name}  {}", style(first_line(text)).yellow().for_stderr()))
        };
        match news {
            News::Listed(tasks, jobs) => return Some(self.list(tasks, jobs, is_plain)),
            News::Warning(message) => {
                return Some(
                    style(format!("warning: {}", inert(message))).yellow().for_stderr().to_string(),
                );
            }
            News::Ended(report) => return self.end(report, &name),
            News::Closed => return self.going.remove(&key).and(None),
            News::Event(Event::IterationFinished { iteration }) => {
                add(&mut self.cost, iteration.cost)
            }
            _ => {}
        }
        self.starts.entry(task.to_owned()).or_insert_with(Instant::now);
        self.going.entry(key).or_insert_with(Row::new).note(news);
        match news {
            News::Step(step) if is_plain => Some(format!("  {name}  {step}")),
            News::SentBack(why) => aside(&format!("sent back: {why}")),
            News::Event(Event::Warning { message }) => aside(&format!("warning: {message}")),
            _ => None,
        }
    }

    fn list(&mut self, tasks: &[Task], jobs: usize, is_plain: bool) -> String {
        let widest = tasks.iter().map(|task| task.id.len()).max().unwrap_or(0);
        self.listed = tasks.len();
        self.name_width = if is_plain { widest } else { widest.min(MAX_NAME_WIDTH) };
        let heading = format!("{}, up to {jobs} at once", counted(tasks.len(), "task"));
        style(heading).bold().for_stderr().to_string()
    }

    fn end(&mut self, report: &TaskReport, name: &str) -> Option<String> {
        self.ended.add(report);
        let took = self.starts.remove(&report.task).map(|start| clock(start.elapsed()));
        let figures: Vec<_> = took.into_iter().chain(report.cost().map(format_dollars)).collect();
        let figures = style(figures.join("  ")).dim().for_stderr();
        let (mark, words) = ending(report);
        (!report.skipped).then(|| format!("{} {name}  {words}  {figures}", mark.for_stderr()))
    }

    fn draw(&self, rows: usize, columns: usize) -> String {
        let mut going: Vec<_> = self.going.iter().collect();
        going.sort_by_key(|(_, row)| row.began);
        let (room, mut lines) = (rows.saturating_sub(3).max(1), Vec::new());
        for ((task, attempt), row) in going.iter().take(room) {
            lines.push(self.draw_row(&self.name(task, *attempt), row, columns));
        }
        lines.extend((going.len() > room).then(|| format!("  and {} more", going.len() - room)));
        lines.push(self.draw_total());
        let width = columns.saturating_sub(1).max(1);
        lines.iter().map(|line| fitted(line, width)).collect::<Vec<_>>().join("\n")
    }

    fn draw_row(&self, name: &str, row: &Row, columns: usize) -> String {
        let state = style(cell(&row.state, STATE_WIDTH)).cyan().for_stderr();
        let start = format!("{} {name}  {state}  ", style("•").cyan().for_stderr());
        // Once any task has a cost, all have the column.
        let cost =
            self.cost.map(|_| format!(" {:>7}", row.cost.map(format_dollars).unwrap_or_default()));
        let end = format!(" {:>6}{}", clock(row.began.elapsed()), cost.unwrap_or_default());
        let width = columns.saturating_sub(measure_text_width(&start) + end.len() + 1).max(1);
        format!("{start}{}{end}", style(cell(&row.action, width)).dim().for_stderr())
    }

    fn draw_total(&self) -> String {
        let started = self.starts.keys().filter(|task| !task.is_empty()).count();
        let waiting = self.listed.saturating_sub(self.ended.total() + started);
        let mut parts: Vec<String> = self.ended.parts().collect();
        for (count, what) in [(self.going.len(), "running"), (waiting, "waiting")] {
            parts.extend((count > 0).then(|| format!("{count} {what}")));
        }
        parts.push(clock(self.began.elapsed()));
        parts.extend(self.cost.map(format_dollars));
        style(parts.join(" · ")).bold().for_stderr().to_string()
    }
}

impl Row {
    fn new() -> Self {
        Self {
            began: Instant::now(),
            step: String::new(),
            state: String::new(),
            action: String::new(),
            cost: None,
        }
    }

    fn note(&mut self, news: News) {
        match news {
            News::Opening => self.state = "starting".into(),
            News::Step(step) => {
                (self.step, self.state, self.action) = (step.into(), step.into(), String::new())
            }
            News::SentBack(_) => self.step = "mending".into(),
            News::Queued => {
                (self.state, self.action) = ("queued".into(), "waiting for its turn to land".into())
            }
            News::Landing => (self.state, self.action) = ("landing".into(), String::new()),
            News::Event(event) => self.note_event(event),
            _ => {}
        }
    }

    fn note_event(&mut self, event: &Event) {
        match event {
            Event::Waiting { until, .. } => {
                self.action = format!("waiting for the model until {until}")
            }
            Event::Phase { phase: Phase::Hooks } => self.state = "set-up".into(),
            Event::IterationStarted { number, limit, .. } => {
                let count = format!(" {number}/{limit}");
                let room = STATE_WIDTH.saturating_sub(count.len()).max(1);
                self.state = fitted(&self.step, room) + &count;
            }
            Event::IterationFinished { iteration } => add(&mut self.cost, iteration.cost),
            Event::ToolCall { name, input } => self.action = first_line(&format!("{name} {input}")),
            Event::Command { command } => self.action = first_line(&format!("$ {command}")),
            Event::Text { text } | Event::Output { line: text } if !text.trim().is_empty() => {
                self.action = first_line(text)
            }
            _ => {}
        }
    }
}

fn add(total: &mut Option<f64>, cost: Option<f64>) {
    if let Some(cost) = cost {
        *total.get_or_insert(0.0) += cost;
    }
}

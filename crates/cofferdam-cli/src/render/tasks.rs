//! How a backlog's tasks ended.

use std::time::Duration;

use cofferdam::{Contact, Outcome, State, Stop, format_dollars};
use cofferdam_workflow::{Attempt, TaskReport};
use console::{StyledObject, style};

use super::text::{clock, counted, duration, first_line, inert, word_of};
use super::{hosts, line};

const MAX_LISTED: usize = 20;
const MAX_ERROR_LINES: usize = 5;
const STATES: [State; 10] = [
    State::Landed,
    State::Proposed,
    State::NoChanges,
    State::Running,
    State::Parked,
    State::Interrupted,
    State::Failed,
    State::Cancelled,
    State::Discarded,
    State::NotStarted,
];

/// How many tasks have ended in each of the `STATES`, and how many an earlier backlog had done.
#[derive(Default)]
pub(super) struct Tally {
    state_counts: [usize; STATES.len()],
    skipped_count: usize,
}

impl Tally {
    pub(super) fn add(&mut self, task: &TaskReport) {
        if task.skipped {
            self.skipped_count += 1;
        } else if let Some(index) = STATES.iter().position(|state| *state == task.state) {
            self.state_counts[index] += 1;
        }
    }

    pub(super) fn total(&self) -> usize {
        self.state_counts.iter().sum::<usize>() + self.skipped_count
    }

    pub(super) fn parts(&self) -> impl Iterator<Item = String> {
        let states = STATES.iter().map(word_of).zip(self.state_counts);
        let counts = states.chain([("done before".to_owned(), self.skipped_count)]);
        counts.filter(|(_, count)| *count > 0).map(|(name, count)| format!("{count} {name}"))
    }
}

/// A mark, and a few words.
pub(super) fn ending(task: &TaskReport) -> (StyledObject<&'static str>, String) {
    let mut words = word_of(&task.state);
    match (task.state, &task.branch, &task.pull_request) {
        (State::Landed, Some(branch), _) => {
            words += &format!(" {} on {}", counted(task.commits.len(), "commit"), inert(branch));
        }
        (State::Proposed, _, Some(url)) => words += &format!(" in {}", first_line(url)),
        _ => {}
    }
    if let Some(problem) = task.problem().filter(|_| task.outcome != Outcome::Cancelled) {
        let separator = match task.outcome {
            Outcome::Landed => ", but",
            _ if task.stop == Stop::NotStarted && task.id.is_some() => ", and not continued:",
            _ => ":",
        };
        words += &format!("{separator} {}", first_line(problem));
    }
    let mark = match task.state {
        State::NotStarted => style("·").dim(),
        State::Cancelled | State::Parked => style("!").yellow(),
        _ if !task.is_done() => style("✗").red(),
        State::NoChanges => style("✓").dim(),
        _ => style("✓").green(),
    };
    (mark, words + if has_left_files(task) { ", and left uncommitted files" } else { "" })
}

fn has_left_files(task: &TaskReport) -> bool {
    task.is_done() && !task.skipped && task.uncommitted.is_some()
}

/// The end of a backlog: the tasks that need a look, and the totals.
pub(crate) fn backlog(tasks: &[TaskReport], took: Duration) {
    let mut shown: Vec<_> =
        tasks.iter().filter(|task| !task.is_done() || has_left_files(task)).collect();
    shown.sort_by_key(|task| (task.is_done(), task.id.is_none()));
    let mut lines = vec![String::new()];
    for task in shown.iter().take(MAX_LISTED) {
        let (mark, words) = ending(task);
        lines.push(format!("{mark} {}: {words}", task.task));
        if let Some(error) = &task.error {
            let more = error.message.lines().skip(1).take(MAX_ERROR_LINES);
            let more = more.chain(error.hint.as_deref());
            lines.extend(more.map(|line| format!("    {}", first_line(line))));
        }
        lines.extend(how_to_show(task));
    }
    if shown.len() > MAX_LISTED {
        lines.push(format!("  and {} more", shown.len() - MAX_LISTED));
    }
    lines.extend(list_build_scripts(tasks));
    let mut tally = Tally::default();
    tasks.iter().for_each(|task| tally.add(task));
    let counts = if tasks.is_empty() { vec!["No tasks".into()] } else { tally.parts().collect() };
    lines.extend(totals(tasks, counts, took));
    if !tasks.is_empty() {
        lines.push("Report: cofferdam report".to_owned());
    }
    if !tasks.iter().all(TaskReport::is_done) {
        lines.push("Run the backlog again to carry on with what is not done.".to_owned());
    }
    line(&lines.join("\n"));
}

/// Returns the line that lists the install and build scripts that `tasks` changed in this run.
fn list_build_scripts(tasks: &[TaskReport]) -> Option<String> {
    let paths = tasks.iter().filter(|task| !task.skipped).flat_map(|task| &task.build_scripts);
    let mut paths: Vec<String> = paths.cloned().collect();
    paths.sort();
    paths.dedup();
    super::summary::format_build_scripts(&paths)
}

/// The end of a run that had steps or attempts.
pub(crate) fn lone_task(task: &TaskReport, took: Duration) {
    let (mark, words) = ending(task);
    let mut lines = vec![String::new(), format!("{mark} {words}")];
    lines.extend(how_to_show(task));
    lines.extend(list_build_scripts(std::slice::from_ref(task)));
    lines.extend(task.attempts.iter().map(|it| attempt(it, task)));
    lines.extend(totals(std::slice::from_ref(task), Vec::new(), took));
    line(&lines.join("\n"));
}

fn how_to_show(task: &TaskReport) -> Option<String> {
    task.id.as_ref().map(|id| format!("    cofferdam show {id}"))
}

fn attempt(it: &Attempt, task: &TaskReport) -> String {
    let verdict = match it.passed {
        true if it.id == task.id => "chosen".into(),
        true => "passed".into(),
        false => word_of(&it.stop),
    };
    let run = it.id.as_ref().map(ToString::to_string).unwrap_or_default();
    let time = clock(Duration::from_millis(it.duration_ms));
    let cost = it.cost.map(format_dollars).unwrap_or_default();
    let (lines, agent) = (it.changed_lines, inert(&it.agent));
    format!("  {run:10}  {verdict:14} {time:>6} {lines:>6} lines {cost:>8}  {agent}")
}

/// The hosts that were refused, then `counts` with the time and the cost. Skipped tasks add nothing.
fn totals(tasks: &[TaskReport], mut counts: Vec<String>, took: Duration) -> Vec<String> {
    let fresh = || tasks.iter().filter(|task| !task.skipped);
    let refused = hosts::refused(&Contact::totals(fresh().flat_map(|task| &task.hosts)));
    counts.push(duration(took));
    counts.extend(fresh().filter_map(TaskReport::cost).reduce(|a, b| a + b).map(format_dollars));
    refused.into_iter().chain([style(counts.join(", ")).bold().to_string()]).collect()
}

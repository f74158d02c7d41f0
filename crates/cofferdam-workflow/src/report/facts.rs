//! What a report says of one task, from its run's record, its log and git.

use std::collections::{HashMap, VecDeque};
use std::time::SystemTime;

use cofferdam::{Details, Event, Logged, Override, PastRun, Phase, Repo, State};
use cofferdam_git::{Oid, Repository};

use crate::TaskReport;

/// For all the transcripts of a page, so that a browser can still open it.
const MAX_PAGE_BYTES: usize = 32 << 20;
const MAX_TRANSCRIPT_BYTES: usize = 1 << 20;
const MAX_LINE_CHARS: usize = 4000;
const MAX_CHECK_LINES: usize = 60;
const MAX_CHECKS: usize = 10;
const MAX_STRETCHES: usize = 200;

pub(super) struct Row {
    pub(super) task: TaskReport,
    pub(super) commits: Vec<Commit>,
    pub(super) story: Story,
    /// The requirement that the user overrode by landing it.
    pub(super) overridden: Option<Override>,
}

pub(super) struct Commit {
    pub(super) id: String,
    pub(super) subject: String,
    /// Files, added lines and deleted lines. `None` for a merge.
    pub(super) size: Option<[u64; 3]>,
}

/// What a run's log tells.
#[derive(Default)]
pub(super) struct Story {
    pub(super) stretches: Vec<Stretch>,
    pub(super) checks: VecDeque<Check>,
    /// Its start and its end, with so many lines left out between them.
    pub(super) transcript: (Vec<Said>, usize, VecDeque<Said>),
    /// Redacted, as those in git are not.
    subjects: HashMap<String, String>,
    /// The bytes in the two parts of the transcript.
    sizes: [usize; 2],
    check: Option<Check>,
}

pub(super) struct Stretch {
    pub(super) activity: &'static str,
    pub(super) from: SystemTime,
    pub(super) to: SystemTime,
}

#[derive(Default)]
pub(super) struct Check {
    pub(super) command: String,
    pub(super) passed: bool,
    pub(super) last_lines: VecDeque<String>,
}

/// A line of a transcript, and its class in the style sheet.
pub(super) type Said = (&'static str, String);

pub(super) fn room_for_each(rows: usize) -> usize {
    (MAX_PAGE_BYTES / rows.max(1)).min(MAX_TRANSCRIPT_BYTES)
}

impl Row {
    /// Whatever cannot be read any more is left out. `room` is for the transcript, in bytes.
    pub(super) async fn gather(
        repo: &Repo,
        repository: &Repository,
        mut task: TaskReport,
        room: usize,
    ) -> Self {
        let has_landed = |id: &_| matches!(repo.run_with_id(id), Ok(Some(run)) if run.state() == Ok(State::Landed));
        // The user may have landed another attempt than the chosen one.
        let mut attempt_ids = task.attempts.iter().filter_map(|attempt| attempt.id.clone());
        task.id = attempt_ids.find(has_landed).or(task.id);
        let mut story = Story::default();
        let mut overridden = None;
        if let Some(run) = task.find_run(repo) {
            if let Ok(details) = run.details().await {
                overridden = details.summary.overridden;
                task = from_record(task, details);
            }
            story = Story::read(&run, room).await;
        }
        task.refresh_state(repo);
        let ids: Vec<Oid> = task.commits.iter().filter_map(|id| id.parse().ok()).collect();
        let sizes = if ids.is_empty() {
            HashMap::new()
        } else {
            repository.sizes_of(&ids).await.unwrap_or_default()
        };
        let commit = |id: Oid| Commit {
            subject: story.subjects.remove(id.as_str()).unwrap_or_default(),
            size: sizes.get(&id).copied(),
            id: id.to_string(),
        };
        Self { commits: ids.into_iter().map(commit).collect(), task, story, overridden }
    }

    /// The name of its state, which is also a class in the style sheet.
    pub(super) fn status(&self) -> String {
        format_variant(self.task.state)
    }

    pub(super) fn needs_a_person(&self) -> bool {
        use State::{Cancelled, Failed, Interrupted, Parked, Proposed};
        matches!(self.task.state, Interrupted | Failed | Parked | Cancelled | Proposed)
            || self.task.error.is_some()
    }
}

/// Returns the name that `variant` has in JSON and in the CLI's output.
pub(super) fn format_variant(variant: impl serde::Serialize) -> String {
    serde_json::json!(variant).as_str().unwrap_or_default().to_owned()
}

/// Returns `listed`, a backlog's report on a task, updated from the `details` of its run.
fn from_record(listed: TaskReport, details: Details) -> TaskReport {
    let summary = &details.summary;
    let mut task = TaskReport::blank(&listed.task);
    task.pull_request.clone_from(&summary.pull_request);
    if let Some(last) = details.reports.last() {
        (task.outcome, task.stop) = (last.outcome, last.stop);
        if matches!(
            summary.state,
            State::Parked | State::Failed | State::Cancelled | State::Interrupted
        ) {
            (task.reason, task.error) = (last.reason.clone(), last.error.clone());
        }
    }
    if listed.has_passed() {
        // A failure of `on_delivered` is not part of the run.
        task.error = listed.error;
    }
    task.title = if listed.title.is_empty() { summary.task.clone() } else { listed.title };
    task.attempts = listed.attempts;
    task.take_in(details);
    task
}

impl Story {
    async fn read(run: &PastRun, room: usize) -> Self {
        let (mut story, mut log) = (Self::default(), run.log());
        while let Ok(Some(Logged { at, event })) = log.next_event().await {
            if let Ok(at) = humantime::parse_rfc3339(&at) {
                story.time(at, &event);
            }
            story.follow_check(&event);
            if let Some((class, text)) = story.line_for(event) {
                story.say((class, text.chars().take(MAX_LINE_CHARS).collect()), room);
            }
        }
        story
    }

    fn time(&mut self, at: SystemTime, event: &Event) {
        let activity = match event {
            Event::Started { .. } => "setup",
            Event::Phase { phase: Phase::Working | Phase::Interactive } => "agent",
            Event::Phase { phase: Phase::Checking } => "check",
            Event::Phase { phase: Phase::Waiting }
            | Event::Finished { .. }
            | Event::Checked { .. } => "idle",
            _ => "",
        };
        // Nothing was going on between one sandbox and the next.
        if let Some(last) = self.stretches.last_mut().filter(|_| activity != "setup") {
            last.to = at;
        }
        let is_new = activity == "setup"
            || self.stretches.last().is_none_or(|last| last.activity != activity);
        if !activity.is_empty() && is_new && self.stretches.len() < MAX_STRETCHES {
            self.stretches.push(Stretch { activity, from: at, to: at });
        }
    }

    fn follow_check(&mut self, event: &Event) {
        match (event, &mut self.check) {
            (Event::Phase { phase }, _) => {
                self.check = (*phase == Phase::Checking).then(Check::default)
            }
            (Event::Command { command }, Some(check)) => check.command.clone_from(command),
            (Event::Output { line }, Some(Check { last_lines, .. })) => {
                last_lines.push_back(line.clone());
                last_lines.drain(..last_lines.len().saturating_sub(MAX_CHECK_LINES));
            }
            (&Event::Checked { passed }, check) => {
                self.checks.extend(check.take().map(|check| Check { passed, ..check }));
                self.checks.drain(..self.checks.len().saturating_sub(MAX_CHECKS));
            }
            _ => {}
        }
    }

    fn line_for(&mut self, event: Event) -> Option<Said> {
        Some(match event {
            Event::IterationStarted { number, agent, .. } => {
                ("heading", format!("{agent}, iteration {number}"))
            }
            Event::Text { text } => ("words", text),
            Event::ToolCall { name, input } => ("tool", format!("{name} {input}")),
            Event::Command { command } => ("command", command),
            Event::Output { line } => ("output", line),
            Event::Committed { commit, subject } => {
                let line = format!("{commit:.7} {subject}");
                self.subjects.insert(commit, subject);
                ("commit", line)
            }
            Event::Waiting { until, reason } => {
                ("notice", format!("waiting until {until}, since {reason}"))
            }
            Event::Refused { host, port, refusal } => {
                ("notice", format!("refused {host}:{port}: {refusal}"))
            }
            Event::Warning { message } => ("notice", message),
            Event::Finished { report } => ("notice", report.reason?.lines().next()?.to_owned()),
            _ => return None,
        })
    }

    /// Half of the `room` is for the start, and half for the end.
    fn say(&mut self, said: Said, room: usize) {
        const MARKUP_BYTES: usize = 30;
        let ((start, left_out, end), [at_start, at_end]) = (&mut self.transcript, &mut self.sizes);
        if *at_start < room / 2 {
            *at_start += said.1.len() + MARKUP_BYTES;
            return start.push(said);
        }
        *at_end += said.1.len() + MARKUP_BYTES;
        end.push_back(said);
        while *at_end > room / 2
            && let Some((_, text)) = end.pop_front()
        {
            (*at_end, *left_out) = (*at_end - text.len() - MARKUP_BYTES, *left_out + 1);
        }
    }
}

use serde::{Deserialize, Serialize};

use crate::secrets::Redactor;
use crate::{Contact, Error, Money, RunId};

/// The result of a run: what `cofferdam run --json` prints.
///
/// A run returns the agent's and the check's text unchanged, secrets included. To display or log
/// it, use [`to_redacted`](Self::to_redacted). Reports in events, errors and records are redacted.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Report {
    /// The run's id. The runs of a reusable sandbox share the sandbox's.
    pub id: RunId,
    /// The sandbox's label.
    pub sandbox: String,
    /// What became of the work.
    pub outcome: Outcome,
    /// Why the loop ended.
    pub stop: Stop,
    /// The branch that now holds the commits.
    pub branch: Option<String>,
    /// This run's own commits, oldest first.
    pub commits: Vec<String>,
    /// The ref of the snapshot of uncommitted work.
    pub uncommitted: Option<String>,
    /// Refs that hold other work: side branches, stashes and commits that the agent replaced.
    pub saved: Vec<String>,
    /// The ref of the ignored files that the agent created. It is also in `saved`.
    #[serde(default)]
    pub ignored: Option<String>,
    /// The paths of the ignored files that are saved.
    #[serde(default)]
    pub ignored_files: Vec<String>,
    /// The files and the side work that are in no ref, with the reason for each.
    #[serde(default)]
    pub unsaved: Vec<crate::Unsaved>,
    /// Why the work is parked.
    pub reason: Option<String>,
    /// The agent's last message, or its last megabyte.
    pub reply: String,
    /// The valid answer in the output tag, if one was asked for: JSON, or the text as a string.
    pub output: Option<serde_json::Value>,
    /// What was in that tag, if it was not valid.
    pub invalid_output: Option<String>,
    /// One entry for each time that the agent ran.
    pub iterations: Vec<Iteration>,
    /// What a rented machine has cost since the sandbox was opened, if its provider has prices.
    pub machine_cost: Option<Money>,
    /// The hosts that were contacted or refused through the gateway, since the last report.
    #[serde(default)]
    pub hosts: Vec<Contact>,
    /// The install and build scripts that the commits add or modify, such as `build.rs`, or a
    /// `package.json` with a new `postinstall`. They land, and the next install or build runs them.
    #[serde(default)]
    pub build_scripts: Vec<String>,
    /// What the user should know besides.
    pub warnings: Vec<String>,
    /// Why the run failed.
    pub error: Option<Error>,
    #[serde(skip)]
    secrets: ReportSecrets,
}

/// The secrets that [`Report::to_redacted`] removes. They are ignored when reports are compared.
#[derive(Debug, Clone, Default)]
struct ReportSecrets(Redactor);

impl PartialEq for ReportSecrets {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl Report {
    /// The report of a run that has achieved nothing yet.
    pub fn new(id: RunId, sandbox: String) -> Self {
        Self {
            id,
            sandbox,
            outcome: Outcome::Failed,
            stop: Stop::Error,
            branch: None,
            commits: Vec::new(),
            uncommitted: None,
            saved: Vec::new(),
            ignored: None,
            ignored_files: Vec::new(),
            unsaved: Vec::new(),
            reason: None,
            reply: String::new(),
            output: None,
            invalid_output: None,
            iterations: Vec::new(),
            machine_cost: None,
            hosts: Vec::new(),
            build_scripts: Vec::new(),
            warnings: Vec::new(),
            error: None,
            secrets: ReportSecrets::default(),
        }
    }

    /// Sets the secrets that [`to_redacted`](Self::to_redacted) removes.
    pub fn set_redactor(&mut self, redactor: Redactor) {
        self.secrets = ReportSecrets(redactor);
    }

    /// Returns a copy to display or log, with the run's secrets redacted from `reply`, `output`,
    /// `invalid_output` and `reason`. The other fields never contain one.
    #[must_use]
    pub fn to_redacted(&self) -> Self {
        let mut report = self.clone();
        let ReportSecrets(redactor) = std::mem::take(&mut report.secrets);
        let texts = report.reason.iter_mut().chain(&mut report.invalid_output);
        for text in texts.chain([&mut report.reply]) {
            *text = redactor.redact(text).into_owned();
        }
        report.output = report.output.map(|output| redactor.redact_json(output));
        report
    }

    /// The cost in US dollars, if the agent reports one.
    pub fn cost(&self) -> Option<f64> {
        self.iterations.iter().filter_map(|iteration| iteration.cost).reduce(|a, b| a + b)
    }
}

/// What became of a run's work.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Outcome {
    /// The run finished, and its commits are on the branch that they were meant for.
    Landed,
    /// The run finished, and had nothing to land.
    NoChanges,
    /// There was no error, but the work is unfinished or could not land.
    Parked,
    /// There was an error. Commits are kept on a branch.
    Failed,
    /// The caller cancelled. Commits are kept on a branch.
    Cancelled,
}

/// Why the loop ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Stop {
    /// The agent finished, and the check, if any, passed.
    Completed,
    /// The completion signal did not come by the last iteration.
    IterationLimit,
    /// The check still failed after the last retry.
    CheckFailed,
    /// The commits conflict with the branch that they are meant for, or contain conflict markers.
    Conflict,
    /// A step of a workflow still turned the work down after the last retry.
    Rejected,
    /// One step of a task ended. The task's later steps and its landing were still to come.
    StepFinished,
    /// A task was not started, since one before it is not done or its backlog was stopped.
    NotStarted,
    /// The agent's files could not be committed for it, as when a git hook refuses them.
    CommitRejected,
    /// The agent left a merge, a rebase or a cherry-pick half done.
    UnfinishedMerge,
    /// The answer in the output tag was missing or invalid, after the last retry too.
    InvalidOutput,
    /// The commits lack some of the work: uncommitted files, or those of a nested repository.
    Uncommitted,
    /// The agent gave the give-up signal.
    GaveUp,
    /// `max_stalled` iterations in a row changed nothing.
    Stalled,
    /// The run reached its `time_limit`.
    TimeLimit,
    /// The run spent its `budget`.
    Budget,
    /// The model's service would refuse requests until after the `time_limit`.
    RateLimited,
    /// Cofferdam was killed, or could not fetch the work, and a later process has recovered it.
    Interrupted,
    /// The rented machine's time to live was about to end.
    TimeToLive,
    /// The agent was silent for longer than `idle_timeout`.
    IdleTimeout,
    /// The agent failed.
    AgentError,
    /// The agent failed after a process was killed at the memory limit.
    OutOfMemory,
    /// A hook failed.
    HookFailed,
    /// The caller cancelled.
    Cancelled,
    /// Something else failed; the error says what.
    Error,
}

/// One run of the agent program.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Iteration {
    /// Counted from 1.
    pub number: u32,
    /// When it started, in RFC 3339 and UTC.
    pub started_at: String,
    /// How long it took, in milliseconds.
    pub duration_ms: u64,
    /// The tokens that it used, if the agent says.
    pub usage: Option<Usage>,
    /// Its cost in US dollars, if the agent says.
    pub cost: Option<f64>,
    /// The agent's own id for the conversation.
    pub session_id: Option<String>,
    /// The completion or give-up signal that it gave.
    pub signal: Option<String>,
}

impl Iteration {
    /// An iteration that starts now.
    pub fn starting(number: u32) -> Self {
        let started_at = humantime::format_rfc3339_millis(std::time::SystemTime::now()).to_string();
        Self { number, started_at, ..Self::default() }
    }
}

/// Token counts. No token is counted in two of them.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Usage {
    /// Input that was neither read from the cache nor written to it.
    pub input_tokens: u64,
    /// Input read from the cache.
    pub cache_read_tokens: u64,
    /// Input written to the cache.
    pub cache_write_tokens: u64,
    /// Output.
    pub output_tokens: u64,
}

impl Usage {
    /// Tokens of every kind.
    pub fn total(&self) -> u64 {
        [self.cache_read_tokens, self.cache_write_tokens, self.output_tokens]
            .into_iter()
            .fold(self.input_tokens, u64::saturating_add)
    }

    /// These tokens and `more`.
    #[must_use]
    pub fn plus(self, more: Self) -> Self {
        self.combined(more, u64::saturating_add)
    }

    /// What has been added since `earlier`.
    #[must_use]
    pub fn since(self, earlier: Self) -> Self {
        self.combined(earlier, u64::saturating_sub)
    }

    fn combined(self, other: Self, combine: fn(u64, u64) -> u64) -> Self {
        Self {
            input_tokens: combine(self.input_tokens, other.input_tokens),
            cache_read_tokens: combine(self.cache_read_tokens, other.cache_read_tokens),
            cache_write_tokens: combine(self.cache_write_tokens, other.cache_write_tokens),
            output_tokens: combine(self.output_tokens, other.output_tokens),
        }
    }
}

//! What became of a task, and of each attempt at it.

use cofferdam::{
    Contact, Details, Error, ErrorKind, Iteration, Money, Outcome, PastRun, Repo, Report, RunId,
    State, Stop,
};
use serde::{Deserialize, Serialize};

/// What became of a task. It has the fields of a run's [`Report`], for all its steps together.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct TaskReport {
    /// The task's id.
    pub task: String,
    /// The first line of its prompt, once it has been started.
    pub title: String,
    /// The id of its run, once it has been started.
    pub id: Option<RunId>,
    /// The sandbox's label.
    pub sandbox: Option<String>,
    /// Its state, as `cofferdam ls` shows it.
    #[serde(skip_deserializing, default = "get_initial_state")]
    pub state: State,
    /// What this backlog did. For a pull request that is `Landed`, on the task's own `branch`.
    pub outcome: Outcome,
    /// Why it went no further.
    pub stop: Stop,
    /// The branch that now holds its commits.
    pub branch: Option<String>,
    /// Its own commits, oldest first.
    pub commits: Vec<String>,
    /// The ref of the snapshot of uncommitted work.
    pub uncommitted: Option<String>,
    /// Refs that hold other work.
    pub saved: Vec<String>,
    /// Why it is parked.
    pub reason: Option<String>,
    /// The last message of its last agent.
    pub reply: String,
    /// Each start of an agent.
    pub iterations: Vec<Iteration>,
    /// What its last rented machine cost.
    pub machine_cost: Option<Money>,
    /// The hosts that were contacted or refused.
    pub hosts: Vec<Contact>,
    /// The install and build scripts that its commits add or modify.
    #[serde(default)]
    pub build_scripts: Vec<String>,
    /// What the user should know besides.
    pub warnings: Vec<String>,
    /// Why it failed or, if it has landed, why `on_delivered` did.
    pub error: Option<Error>,
    /// The URL of its pull request.
    pub pull_request: Option<String>,
    /// Whether an earlier backlog had done it.
    pub skipped: bool,
    /// All its attempts, if there were several. The fields above are of the one that was chosen.
    pub attempts: Vec<Attempt>,
}

/// One of several tries at a task.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Attempt {
    /// Its agent's name, as given to [`Backlog::attempt_with`](crate::Backlog::attempt_with).
    pub agent: String,
    /// The id of its run.
    pub id: Option<RunId>,
    /// The branch that it was made on.
    pub branch: Option<String>,
    /// Whether it finished and passed the check.
    pub passed: bool,
    /// Why not.
    pub stop: Stop,
    /// In US dollars, if the agent says.
    pub cost: Option<f64>,
    /// How long its agents took.
    pub duration_ms: u64,
    /// The lines that it adds and deletes. A binary file counts as one.
    pub changed_lines: u64,
}

fn get_initial_state() -> State {
    State::NotStarted
}

impl TaskReport {
    /// Returns its run, or `None` if that has no readable record in `repo`.
    pub(crate) fn find_run(&self, repo: &Repo) -> Option<PastRun> {
        repo.run_with_id(self.id.as_ref()?).ok()?
    }

    /// Sets `state` from its run's record in `repo` or, if there is none, from its own outcome.
    pub(crate) fn refresh_state(&mut self, repo: &Repo) {
        self.state = match self.find_run(repo).map(|run| run.state()) {
            Some(Ok(state)) => state,
            _ => State::from_outcome(self.outcome, self.stop, self.pull_request.is_some()),
        };
    }

    pub(crate) fn not_started(task: &str, reason: String) -> Self {
        Self { reason: Some(reason), ..Self::blank(task) }
    }

    /// Of a task that nothing is known of yet.
    pub(crate) fn blank(task: &str) -> Self {
        Self {
            task: task.to_owned(),
            title: String::new(),
            id: None,
            sandbox: None,
            state: get_initial_state(),
            outcome: Outcome::Parked,
            stop: Stop::NotStarted,
            branch: None,
            commits: Vec::new(),
            uncommitted: None,
            saved: Vec::new(),
            reason: None,
            reply: String::new(),
            iterations: Vec::new(),
            machine_cost: None,
            hosts: Vec::new(),
            build_scripts: Vec::new(),
            warnings: Vec::new(),
            error: None,
            pull_request: None,
            skipped: false,
            attempts: Vec::new(),
        }
    }

    /// With the verdict of `ending`, and the rest from the run's record, if it has one.
    pub(crate) fn of(
        task: &str,
        ending: cofferdam::Result<Report>,
        details: Option<Details>,
    ) -> Self {
        let mut it = Self::blank(task);
        match ending {
            Ok(last) => {
                (it.outcome, it.stop, it.reason) =
                    (last.outcome, last.stop, last.to_redacted().reason)
            }
            Err(error) => it.fail(error),
        }
        if let Some(details) = details {
            it.take_in(details);
        }
        it
    }

    pub(crate) fn take_in(
        &mut self,
        Details { summary, commits, saved, reports, hosts, build_scripts, .. }: Details,
    ) {
        self.build_scripts = build_scripts;
        (self.id, self.sandbox, self.branch) =
            (Some(summary.id), Some(summary.sandbox), summary.branch);
        (self.uncommitted, self.saved, self.hosts) = (summary.uncommitted, saved, hosts);
        self.commits = commits.into_iter().map(|commit| commit.id).collect();
        for Report { reply, iterations, warnings, machine_cost, .. } in reports {
            if !iterations.is_empty() {
                self.reply = reply;
            }
            self.iterations.extend(iterations);
            self.warnings.extend(warnings);
            self.machine_cost = machine_cost;
        }
    }

    pub(crate) fn fail(&mut self, mut error: Error) {
        (self.outcome, self.stop) = match (error.kind, error.report.take()) {
            (ErrorKind::Cancelled, _) => (Outcome::Cancelled, Stop::Cancelled),
            (_, report) => (Outcome::Failed, report.map_or(Stop::Error, |it| it.stop)),
        };
        (self.reason, self.error) = (None, Some(error));
    }

    /// Whether its work has been delivered, or there was none to do.
    pub(crate) fn has_passed(&self) -> bool {
        matches!(self.outcome, Outcome::Landed | Outcome::NoChanges)
    }

    /// Whether nothing is left to do for it.
    pub fn is_done(&self) -> bool {
        self.has_passed() && self.error.is_none()
    }

    /// In US dollars, of all its attempts, if the agents say.
    pub fn cost(&self) -> Option<f64> {
        let others = self.attempts.iter().filter(|it| it.id != self.id).filter_map(|it| it.cost);
        self.iterations.iter().filter_map(|it| it.cost).chain(others).reduce(|a, b| a + b)
    }

    /// Why it is not done.
    pub fn problem(&self) -> Option<&str> {
        self.error.as_ref().map(|error| &*error.message).or(self.reason.as_deref())
    }
}

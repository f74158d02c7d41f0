//! A task's steps, in its sandbox.

use std::collections::{BTreeMap, HashMap};

use cofferdam::{
    Command, Conversations, Error, ErrorKind, ExecOutput, Outcome, Report, Result, Sandbox, Stop,
    fill_command,
};
use serde::Deserialize;

use super::Line;
use crate::step::{self, Kind};
use crate::{News, Step};

/// Half of what one variable can hold, since an output may become a command's argument.
const MAX_OUTPUT_BYTES: usize = 64 * 1024;

/// A reviewer's verdict on the work.
#[derive(Default, Deserialize, schemars::JsonSchema)]
struct Verdict {
    /// Whether the work may land as it is.
    approved: bool,
    /// What must change first. Whoever did the work is given this.
    #[serde(default)]
    feedback: String,
}

pub(super) enum Taken {
    /// With its output.
    Passed(String),
    /// With its output, and what is wrong.
    TurnedDown(String, String),
    Parked(Box<Report>),
}

impl From<Report> for Taken {
    fn from(report: Report) -> Self {
        match (report.outcome, report.output.as_ref()) {
            (Outcome::Parked, _) => Self::Parked(report.into()),
            (_, None) => Self::Passed(report.reply),
            (_, Some(serde_json::Value::String(text))) => Self::Passed(text.clone()),
            (_, Some(verdict)) => match Verdict::deserialize(verdict).unwrap_or_default() {
                Verdict { approved: true, feedback } => Self::Passed(feedback),
                Verdict { feedback, .. } => Self::TurnedDown(feedback.clone(), feedback),
            },
        }
    }
}

impl Line<'_> {
    fn steps(&self) -> &[Step] {
        &self.shop.backlog.steps
    }

    /// The place of the first step that has not been passed.
    fn next_place(&self) -> Option<usize> {
        let passed = self.progress().passed;
        self.steps().iter().position(|step| !passed.contains(&step.name))
    }

    /// If the backlog has a `message`, makes the implementing agent's step the next one.
    pub(super) fn rewind_for_message(&self) -> Result<()> {
        let steps = self.steps();
        let next_index = self.next_place().unwrap_or(steps.len());
        if self.shop.backlog.message.is_none()
            || steps.get(next_index).is_some_and(|step| step.kind == Kind::Work)
        {
            return Ok(());
        }
        let passed = &steps[..step::mender(steps, next_index).unwrap_or(next_index)];
        self.note(|progress| {
            progress.passed = passed.iter().map(|step| step.name.clone()).collect();
            progress.began_at = None;
        })
    }

    /// Puts aside what an earlier backlog left half done and nobody can take up. It is all still saved.
    pub(super) async fn clear_the_way(&self, sandbox: &mut Sandbox, has_files: bool) -> Result<()> {
        let step = self.next_place().map(|place| &self.steps()[place]);
        // A script cannot see how far it had got, and would do its first part twice.
        let is_script = |step: &Step| {
            matches!(
                self.shop.agent_for(step, self.contender).conversations(),
                Conversations::Nowhere
            )
        };
        let restart = self.progress().began_at.filter(|_| step.is_some_and(is_script));
        // After the last step, they may be the markers of a conflict.
        if has_files && (restart.is_some() || step.is_none()) {
            sandbox.exec("git stash --quiet --include-untracked").await?.success()?;
        }
        if let Some(commit) = restart {
            sandbox
                .exec(Command::new(["git", "reset", "--quiet", "--keep", &commit]))
                .await?
                .success()?;
        }
        Ok(())
    }

    /// Returns the report of a task that goes no further.
    pub(super) async fn take_steps(&self, sandbox: &mut Sandbox) -> Result<Option<Report>> {
        let (steps, mut refusals) = (self.steps(), HashMap::new());
        let mut message = self.shop.backlog.message.clone();
        while let Some(place) = self.next_place() {
            let step @ Step { name, .. } = &steps[place];
            self.shop.say(&self.who, News::Step(name));
            let pending_message = message.take_if(|_| step.kind == Kind::Work);
            let feedback = self.progress().feedback.into_iter().chain(pending_message);
            let feedback = feedback.reduce(|first, second| format!("{first}\n\n{second}"));
            let (output, fault) = match self.take(sandbox, step, feedback).await? {
                Taken::Parked(report) => return Ok(Some(*report)),
                Taken::Passed(output) => (output, None),
                Taken::TurnedDown(output, fault) => {
                    (output, Some(format!("step {name} turned the work down: {fault}")))
                }
            };
            let mender = step::mender(steps, place);
            self.note(|progress| {
                progress.outputs.insert(name.clone(), as_argument(&output));
                progress.began_at = None;
                progress.feedback = fault.as_ref().map(|fault| {
                    format!("The task has been worked on, and {fault}\n\nMend that, and commit.")
                });
                let passed = if fault.is_some() { mender.unwrap_or(place) } else { place + 1 };
                progress.passed = steps[..passed].iter().map(|step| step.name.clone()).collect();
            })?;
            let Some(fault) = fault else { continue };
            let refusals = refusals.entry(place).and_modify(|count| *count += 1).or_insert(1);
            if mender.is_none() || *refusals > step.retries {
                return sandbox.park(Stop::Rejected, fault).await.map(Some);
            }
            self.shop.say(&self.who, News::SentBack(&fault));
        }
        Ok(None)
    }

    /// `feedback` follows an agent's prompt.
    pub(super) async fn take(
        &self,
        sandbox: &mut Sandbox,
        step: &Step,
        feedback: Option<String>,
    ) -> Result<Taken> {
        let args = step::arguments(&self.shop.backlog, self.course.task, &self.progress().outputs);
        if let Kind::Command(command) = &step.kind {
            return run_command(sandbox, step, fill_command(command, &args)?).await;
        }
        let ran = self.run_agent(sandbox, step, &args, feedback).await;
        let report = match (ran, self.shop.purse.cause()) {
            (Err(Error { kind: ErrorKind::Cancelled, .. }), Some((stop, reason)))
                if self.shop.check_cancel().is_ok() =>
            {
                let stop = if stop == Stop::NotStarted { Stop::Cancelled } else { stop };
                sandbox.park(stop, reason).await?
            }
            // Otherwise it is cleared with the note that the step is passed, so that no kill comes between.
            (Ok(report), _) if report.outcome == Outcome::Parked => {
                self.note(|progress| progress.began_at = None)?;
                report
            }
            (ran, _) => ran?,
        };
        Ok(report.into())
    }

    async fn run_agent(
        &self,
        sandbox: &mut Sandbox,
        step: &Step,
        args: &BTreeMap<String, String>,
        feedback: Option<String>,
    ) -> Result<Report> {
        let purse = &self.shop.purse;
        if purse.halt.is_cancelled() {
            return Err(Error::cancelled());
        }
        let head = sandbox.head().await?;
        self.note(|progress| progress.began_at = Some(head))?;
        let prompt =
            feedback.iter().fold(step.prompt_for(args), |prompt, text| prompt.followed_by(text));
        let agent = self.shop.agent_for(step, self.contender).clone();
        let run = step.limit(sandbox.run(agent, prompt), purse).cancel_on(purse.halt.clone());
        // A later command sees only committed files, or commits the rest.
        let mut later_steps = self.steps().iter().skip_while(|other| other.name != step.name);
        let run = run.checked_later(
            self.shop.backlog.check.is_some()
                || later_steps.any(|later| matches!(later.kind, Kind::Command(_))),
        );
        let run = match (&step.kind, &step.output_tag) {
            (Kind::Review, _) => run
                .commit_leftovers(false)
                .output_tag("verdict")
                .output_schema(schemars::schema_for!(Verdict).to_value()),
            (_, Some(tag)) => run.output_tag(tag),
            (_, None) => run,
        };
        run.await
    }
}

/// As much of the end of a step's output as a variable can hold.
fn as_argument(output: &str) -> String {
    let start = output.ceil_char_boundary(output.len().saturating_sub(MAX_OUTPUT_BYTES));
    output[start..].replace('\0', "")
}

async fn run_command(sandbox: &mut Sandbox, step: &Step, command: Command) -> Result<Taken> {
    let output =
        match sandbox.exec(command).as_check(step.commit.is_none()).timeout(step.timeout).await {
            // It ran out of time, or printed without end.
            Err(Error { kind: ErrorKind::Command, message, .. }) => {
                return Ok(Taken::TurnedDown(String::new(), message));
            }
            output => output?,
        };
    let printed = String::from_utf8_lossy(&output.stdout).trim_end().to_owned();
    let output = match &step.commit {
        Some(message) if output.status.success() => commit_all(sandbox, message).await?,
        _ => output,
    };
    Ok(match output.status.success() {
        true => Taken::Passed(printed),
        false => Taken::TurnedDown(printed, output.summary().to_owned()),
    })
}

/// Returns the output of the last command that it ran. They are not one script, since the user is shown each.
async fn commit_all(sandbox: &mut Sandbox, message: &str) -> Result<ExecOutput> {
    let added = sandbox.exec("git add --all").await?;
    if !added.status.success() {
        return Ok(added);
    }
    let unchanged = sandbox.exec("git diff --cached --quiet").await?;
    if unchanged.status.success() {
        return Ok(unchanged);
    }
    sandbox.exec(Command::new(["git", "commit", "--quiet", "--message", message])).await
}

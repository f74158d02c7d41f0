//! The steps that each task goes through.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use cofferdam::{Agent, Budget, Env, Prompt, Result, SandboxRun, fill_command};

use crate::purse::Purse;
use crate::{Backlog, Task, refuse};

/// The arguments that every step has, besides the task's own and the steps' outputs.
const TASK: &str = "TASK";
pub(crate) const TASK_ID: &str = "TASK_ID";

type Limits = Arc<dyn for<'a> Fn(SandboxRun<'a>) -> SandboxRun<'a> + Send + Sync>;

/// An agent or a command. All the steps of a task share one sandbox.
///
/// Prompts and commands have `{{TASK}}`, `{{TASK_ID}}`, the task's `args` and, under each step's
/// name, what it last put out, which is empty until it has run.
#[derive(Clone)]
pub struct Step {
    pub(crate) name: String,
    pub(crate) kind: Kind,
    pub(crate) prompt: Option<Prompt>,
    pub(crate) agent: Option<Arc<dyn Agent>>,
    limits: Option<Limits>,
    pub(crate) budget: Option<Budget>,
    pub(crate) output_tag: Option<String>,
    pub(crate) timeout: Duration,
    pub(crate) commit: Option<String>,
    back_to: Option<String>,
    pub(crate) retries: u32,
}

#[derive(Clone, PartialEq)]
pub(crate) enum Kind {
    Work,
    Review,
    Command(String),
}

impl Step {
    /// The backlog's agent, with the task as its prompt. Its output is its last message.
    pub fn work(name: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            kind: Kind::Work,
            prompt: None,
            agent: None,
            limits: None,
            budget: None,
            output_tag: None,
            timeout: Duration::from_secs(3600),
            commit: None,
            back_to: None,
            retries: 2,
        }
    }

    /// An agent that must approve the work, or send it back. Its output is its feedback.
    pub fn review(name: impl Into<String>, prompt: Prompt) -> Self {
        Self { kind: Kind::Review, ..Self::work(name).prompt(prompt) }
    }

    /// A shell command that sends the work back if it fails. It sees the committed files, and what it
    /// changes is undone. Its output is the end of its stdout.
    pub fn command(name: impl Into<String>, command: impl Into<String>) -> Self {
        Self { kind: Kind::Command(command.into()), ..Self::work(name) }
    }

    cofferdam_core::setters! { this;
        /// Gives an agent a prompt in place of the task itself.
        fn prompt(prompt: Prompt) {
            this.prompt = Some(prompt);
        }
        /// Has this agent take the step, in place of the backlog's.
        fn agent(agent: impl Agent) {
            this.agent = Some(Arc::new(agent));
        }
        /// Sets the options of an agent's run, such as `max_iterations`.
        fn limits(limits: impl for<'a> Fn(SandboxRun<'a>) -> SandboxRun<'a> + Send + Sync + 'static) {
            this.limits = Some(Arc::new(limits));
        }
        /// Sets the most that an agent may spend each time that it takes the step.
        fn budget(budget: Budget) {
            this.budget = Some(budget);
        }
        /// Makes an agent's output the text in this tag, which it must then give.
        fn output_tag(tag: impl Into<String>) {
            this.output_tag = Some(tag.into());
        }
        /// Sets how long a command may take. The default is an hour.
        fn timeout(limit: Duration) {
            this.timeout = limit;
        }
        /// Has a command see the uncommitted files too, and commits all that it leaves, with this message.
        fn commit(message: impl Into<String>) {
            this.commit = Some(message.into());
        }
        /// Names the step that a review or a command sends the work back to. The default is the last
        /// agent before it that is no reviewer.
        fn back_to(name: impl Into<String>) {
            this.back_to = Some(name.into());
        }
        /// Sets how often it may do that before the task is parked. The default is 2.
        fn retries(count: u32) {
            this.retries = count;
        }
    }

    pub(crate) fn prompt_for(&self, args: &BTreeMap<String, String>) -> Prompt {
        let prompt = self.prompt.clone().unwrap_or_else(|| args[TASK].clone().into());
        args.iter().fold(prompt, |prompt, (key, value)| prompt.offer(key, value))
    }

    /// `run` with this step's limits, and a budget that `purse` can still afford.
    pub(crate) fn limit<'a>(&self, run: SandboxRun<'a>, purse: &Purse) -> SandboxRun<'a> {
        let run = self.limits.iter().fold(run, |run, limits| limits(run));
        purse.allowance(self.budget).into_iter().fold(run, SandboxRun::budget)
    }
}

/// What `task`'s prompts and commands can use, given the `outputs` so far.
pub(crate) fn arguments(
    Backlog { steps, args, .. }: &Backlog,
    task: &Task,
    outputs: &BTreeMap<String, String>,
) -> BTreeMap<String, String> {
    let outputs = steps
        .iter()
        .map(|step| (step.name.clone(), outputs.get(&step.name).cloned().unwrap_or_default()));
    let own = [(TASK.to_owned(), task.text()), (TASK_ID.to_owned(), task.id.clone())];
    args.clone().into_iter().chain(task.args.clone()).chain(outputs).chain(own).collect()
}

/// The place of the step that the one at `place` sends work back to. Past the last, that is the landing.
pub(crate) fn mender(steps: &[Step], place: usize) -> Option<usize> {
    let named = steps.get(place).and_then(|step| step.back_to.as_ref());
    let is_it =
        |step: &Step| step.kind == Kind::Work && named.is_none_or(|name| *name == step.name);
    steps[..place].iter().rposition(is_it)
}

/// Whether `{{name}}` is built in, or the output of one of `steps`.
fn is_taken(name: &str, steps: &[Step]) -> bool {
    [TASK, TASK_ID].contains(&name) || steps.iter().any(|step| step.name == name)
}

pub(crate) fn validate(steps: &[Step]) -> Result<()> {
    for (place, step @ Step { name, .. }) in steps.iter().enumerate() {
        if !Env::is_valid_name(name) || is_taken(name, &steps[..place]) {
            return refuse(
                format!("{name:?} cannot be this step's name"),
                "give each step its own, of letters, digits and `_`, other than TASK and TASK_ID",
            );
        }
        if step.back_to.is_some() && (step.kind == Kind::Work || mender(steps, place).is_none()) {
            return refuse(
                format!("step {name} cannot send work back as `back_to` says"),
                "only a review or a command can, to an earlier agent that is no reviewer",
            );
        }
        if matches!(&step.kind, Kind::Command(command) if command.trim().is_empty()) {
            return refuse(
                format!("the command of step {name} is empty"),
                "give it one, or take the step out",
            );
        }
    }
    Ok(())
}

/// Refuses a task that some step would fail on for want of an argument.
pub(crate) fn validate_for(backlog @ Backlog { steps, .. }: &Backlog, task: &Task) -> Result<()> {
    if let Some(key) = task.args.keys().find(|key| is_taken(key, steps)) {
        return refuse(
            format!("task {} has the argument {key}, which is built in or a step's name", task.id),
            "give it another name",
        );
    }
    let args = arguments(backlog, task, &BTreeMap::new());
    // A prompt may be nothing but an earlier step's output.
    let args = args
        .into_iter()
        .map(|(key, value)| (key, if value.is_empty() { "0".to_owned() } else { value }))
        .collect();
    steps.iter().try_for_each(|step| {
        let fit = match &step.kind {
            Kind::Command(command) => fill_command(command, &args).map(drop),
            Kind::Work | Kind::Review => step.prompt_for(&args).validate(),
        };
        fit.map_err(|mut error| {
            error.message = format!("task {}, step {}: {error}", task.id, step.name);
            error
        })
    })
}

//! Gathers one run's agent, prompt and options, and refuses bad ones.

use std::sync::OnceLock;

use cofferdam_core::{
    Agent, Command, Env, Error, ErrorKind, InstructionChannel, Interface, Launch, Result,
};

use super::completion::Signals;
use super::conversations::Thread;
use super::plan::refuse;
use super::{Plan, Task};
use crate::answer::Examiner;
use crate::api::options::{RunOptions, Scope};
use crate::console::Console;
use crate::prompt::{BUILT_IN, Script};
use crate::{Conversation, HostPattern};

pub(super) const MAX_SIGNAL_BYTES: usize = 256;

/// One task for one agent, checked and ready to run. Making a job changes nothing.
pub(crate) struct Job {
    pub(crate) scope: Scope,
    pub(super) agent: Box<dyn Agent>,
    /// What the sandbox must have, unless the agent has a `PATH` of its own.
    pub(super) program: Option<String>,
    /// Variables for the check and the prompt's expressions: none of the agent's own.
    pub(super) env: Env,
    /// What the user gave the agent, and what its adapter found.
    pub(super) secrets: Env,
    /// The names of the keys that only its adapter found.
    pub(super) keys_from_host: Vec<String>,
    pub(super) model_hosts: Vec<HostPattern>,
    pub(super) prompt: Script,
    pub(super) options: RunOptions,
    /// The conversation that the whole run goes on with.
    pub(super) thread: Option<Thread>,
    pub(super) examiner: Option<Examiner>,
    pub(super) task: Task,
    /// Set once the task is in the record.
    pub(super) filed: OnceLock<()>,
}

impl Job {
    pub(crate) async fn new(
        plan: &Plan,
        agent: Box<dyn Agent>,
        mut task: Task,
        scope: Scope,
    ) -> Result<Self> {
        let thread = find_thread(plan, &*agent, &mut task.options).await?;
        let given = plan.env(&agent.environment()).overlaid(&scope.env);
        let mut launch = Launch::new(given.clone(), from_host);
        launch.continuation = thread.as_ref().map(Thread::continuation);
        if task.options.is_interactive {
            validate_interactive(plan)?;
            let prompt = task.prompt.as_ref().map(|_| "to be expanded".to_owned());
            launch.interface = Interface::Terminal { prompt, is_confined: true };
        }
        let command = agent.command(&mut launch);
        let secrets = given.clone().overlaid(launch.found());
        let options = task.options.clone();
        validate(&options, &*agent)?;
        let examiner = options.output.clone().map(Examiner::new).transpose()?;
        let prompt = load_prompt(plan, &mut task, examiner.as_ref())?;

        let command = command?.envs(&secrets);
        plan.admit(&secrets)?;
        let rules = plan.key_rules.clone().with(agent.model_api());
        rules.admit(&secrets).and(rules.admit_found(launch.found()))?;
        let found = launch.found().iter().map(|(name, _)| name);
        let keys_from_host =
            found.filter(|name| given.get(name).is_none() && !rules.is_base_url(name));
        let keys_from_host = keys_from_host.map(str::to_owned).collect();
        let model_hosts =
            launch.model_hosts().iter().map(|host| host.parse()).collect::<Result<_>>()?;
        let program = command.env.get("PATH").is_none().then(|| program_of(&*agent, &command));
        let env = plan.env(&Env::default()).overlaid(&scope.env);
        let filed = OnceLock::new();
        Ok(Self {
            scope,
            agent,
            program,
            keys_from_host,
            model_hosts,
            env,
            secrets,
            prompt,
            options,
            thread,
            examiner,
            task,
            filed,
        })
    }

    /// Whether the agent is a model, which must report completion, and not a command.
    pub(super) fn is_model(&self) -> bool {
        self.agent.get_instruction_channel() != InstructionChannel::None
    }

    pub(super) fn get_signals(&self) -> Signals<'_> {
        Signals {
            completion: &self.options.completion_signals,
            give_up: &self.options.give_up_signals,
            is_strict: self.is_model(),
        }
    }

    /// For a new sandbox, which has no conversation yet.
    pub(crate) fn require_portable(&self) -> Result<()> {
        self.thread.iter().try_for_each(|it| it.conversation.portable(&*self.agent).map(drop))
    }
}

pub(super) fn from_host(name: &str) -> Option<String> {
    std::env::var(name).ok()
}

/// The program that must be in the sandbox. An adapter may start it through a script.
pub(super) fn program_of(agent: &dyn Agent, command: &Command) -> String {
    let installed = agent.installation().map(|installation| installation.program);
    installed.or(command.argv.first().cloned()).unwrap_or_default()
}

async fn find_thread(
    plan: &Plan,
    agent: &dyn Agent,
    options: &mut RunOptions,
) -> Result<Option<Thread>> {
    let Some(earlier) = &mut options.conversation else { return Ok(None) };
    let conversation = Conversation::find(&plan.repository, earlier).await?;
    conversation.require_agent(agent)?;
    // `last` would mean another by the time that this run is resumed.
    *earlier = (&conversation).into();
    Ok(Some(Thread { conversation, forks: options.forks }))
}

fn load_prompt(plan: &Plan, task: &mut Task, examiner: Option<&Examiner>) -> Result<Script> {
    let Some(prompt) = &mut task.prompt else {
        if task.options.is_interactive {
            return Ok(Script::default());
        }
        return Err(Error::new(ErrorKind::Prompt, "that run never had a prompt")
            .with_hint("give it one, as in: cofferdam resume ID PROMPT"));
    };
    let users_branch = plan.head.branch.as_deref().unwrap_or(plan.head.commit.as_str());
    let (working_branch, schema) = (plan.working_branch(), examiner.and_then(Examiner::schema));
    let values = [&*working_branch, users_branch].into_iter().chain(schema.as_deref());
    let script = prompt.load(&BUILT_IN.into_iter().zip(values).collect::<Vec<_>>())?;
    prompt.anchor();
    Ok(script)
}

fn validate_interactive(plan: &Plan) -> Result<()> {
    if !plan.capabilities.terminal {
        let message = format!("the {} sandbox has no terminal", plan.provider.name());
        return refuse(&message, "choose another for interactive use");
    }
    Console::require()
}

fn validate(options: &RunOptions, agent: &dyn Agent) -> Result<()> {
    if options.max_iterations == 0 {
        return refuse("`max_iterations` is 0", "set it to 1 or more");
    }
    let unusable = |signal: &String| {
        signal.is_empty()
            || signal.trim() != signal
            || signal.contains('\n')
            || signal.len() > MAX_SIGNAL_BYTES
    };
    if options.completion_signals.is_empty() || options.completion_signals.iter().any(unusable) {
        return refuse(
            "a completion signal must be one line of 1 to 256 bytes, with no space around it",
            "leave `completion_signal` out to get <promise>COMPLETE</promise>",
        );
    }
    let is_ambiguous = |signal: &String| options.completion_signals.contains(signal);
    if options.give_up_signals.iter().any(|signal| unusable(signal) || is_ambiguous(signal)) {
        return refuse(
            "a give-up signal must be one line of 1 to 256 bytes, and no completion signal",
            "leave `give_up_signal` out to get <promise>GIVE_UP</promise>, or set it to []",
        );
    }
    if let Some(budget) = options.budget.filter(|_| !options.is_interactive) {
        if !budget.is_positive() {
            return refuse("`budget` is not above zero", "raise it, or leave it out");
        }
        if !budget.is_measured_by(agent.meters()) {
            let other = if agent.meters().tokens {
                "give it in tokens"
            } else {
                "use `time_limit` and `max_iterations` instead"
            };
            let message = format!(
                "a `budget` of {budget} cannot be kept: the agent `{}` does not report that",
                agent.name()
            );
            return refuse(&message, other);
        }
    }
    if options.max_line_size < 1024 {
        return refuse("`max_line_size` is less than 1k", "give it with a unit, such as 64m");
    }
    if options.check.as_ref().is_some_and(|check| check.trim().is_empty()) {
        return refuse(
            "`check` is empty, so it would always pass",
            "give it a command, or leave it out",
        );
    }
    for (setting, limit) in [
        ("time_limit", options.time_limit),
        ("idle_timeout", options.idle_timeout),
        ("check_timeout", options.check_timeout),
        ("checkpoint_interval", options.checkpoint_interval),
    ] {
        if limit.is_zero() {
            return refuse(
                &format!("`{setting}` is zero"),
                "give it a length of time, such as 10m",
            );
        }
    }
    Ok(())
}

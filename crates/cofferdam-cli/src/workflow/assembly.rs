//! Turns flags and settings into a backlog and its steps.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use cofferdam::{Agent, Prompt, Provider, Result};
use cofferdam_workflow::{Backlog, Step};
use serde::{Deserialize, Serialize};

use crate::args::{Breadth, Choice, Limits, Tuning};
use crate::config::{Config, Entrant, StepConfig, each};
use crate::registry::AgentKind;
use crate::{refuse, signals, unsupported};

/// The flags that apply to each task. They are stored with it, for `resume`.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct TaskFlags {
    pub(super) choice: Choice,
    /// Its `budget` is for all agents together.
    pub(super) limits: Limits,
    pub(super) breadth: Breadth,
    /// The prompt of an agent's step that has none, in place of the task itself.
    pub(super) prompt_file: Option<PathBuf>,
    pub(super) no_steps: bool,
    /// Whether `--check` was given.
    pub(super) has_check: bool,
    /// Whether `backlog` started the task, and not `run`.
    pub(super) is_backlog: bool,
}

pub(super) struct Assembly<'a> {
    root: &'a Path,
    config: Arc<Config>,
    flags: TaskFlags,
}

impl<'a> Assembly<'a> {
    /// Returns an error if `config` has a setting that tasks cannot honour.
    pub(super) fn new(root: &'a Path, mut config: Config, mut flags: TaskFlags) -> Result<Self> {
        unsupported::reject_single_run_settings(&config, &flags.limits)?;
        config.steps.retain(|_| !flags.no_steps);
        if !flags.is_backlog {
            // These settings are for backlogs: a run takes only its flags'.
            let backlog = &mut config.backlog;
            (backlog.attempts, backlog.attempt_with) = Default::default();
            (backlog.budget, backlog.on_delivered) = (None, None);
        }
        flags.has_check = flags.limits.check.is_some();
        for path in flags.choice.config.iter_mut().chain(&mut flags.prompt_file) {
            *path = std::path::absolute(&path).unwrap_or_else(|_| path.clone());
        }
        Ok(Self { root, config: config.into(), flags })
    }

    pub(super) fn config(&self) -> &Config {
        &self.config
    }

    /// Applies the flags and the settings to the backlog that `create` returns.
    pub(super) async fn backlog(
        &self,
        create: impl FnOnce(Arc<dyn Provider>, Arc<dyn Agent>) -> Backlog,
    ) -> Result<Backlog> {
        let (config, settings, signals) = (&self.config, &self.config.backlog, signals::listen());
        let TaskFlags { choice, limits, breadth: flags, .. } = &self.flags;
        let (agent, sandbox) = choice.build(config).await?;
        let mut backlog = create(sandbox, agent).cancel_on(signals.cancel);
        backlog = backlog.note(serde_json::to_value(&self.flags).unwrap_or_default());
        backlog = each(backlog, self.steps()?, Backlog::step);
        let configured = settings.attempt_with.0.iter().filter(|_| flags.attempt_with.is_empty());
        for Entrant { kind, model } in flags.attempt_with.iter().chain(configured.map(|it| &it.0)) {
            let agent = build_agent(
                config,
                choice,
                *kind,
                Tuning { model: model.clone(), ..Tuning::default() },
            )?;
            let name =
                model.iter().fold(agent.name().to_owned(), |name, model| format!("{name}:{model}"));
            backlog = backlog.attempt_with(name, agent);
        }
        backlog = each(backlog, flags.attempts.or(settings.attempts), Backlog::attempts);
        backlog = each(backlog, flags.jobs.or(settings.jobs), Backlog::jobs);
        backlog = each(backlog, limits.check.as_ref().or(config.check.as_ref()), Backlog::check);
        backlog = each(backlog, config.check_timeout.map(Into::into), Backlog::check_timeout);
        backlog = each(backlog, settings.landing_retries, Backlog::landing_retries);
        backlog = each(backlog, config.check_retries, Backlog::check_retries);
        backlog = each(backlog, limits.budget.or(settings.budget.map(|it| it.0)), Backlog::budget);
        backlog = each(backlog, &settings.on_delivered, Backlog::on_delivered);
        let (config, network) = (config.clone(), choice.network(config));
        Ok(backlog.sandbox(move |worktree| {
            apply_to_sandbox!(worktree, config, network.clone()).hurry_on(signals.hurry.clone())
        }))
    }

    pub(super) fn planner(&self) -> Result<Step> {
        let settings = &self.config.backlog.planner;
        if settings.command.is_some() || settings.review.is_some() || settings.output_tag.is_some()
        {
            return refuse(
                "the planner cannot have `command`, `review` or `output_tag`",
                "for tasks from a command, set `command` under [backlog]",
            );
        }
        // A plan is given once, however many iterations the work may take.
        let max_iterations = settings.max_iterations.or(Some(1));
        self.step(&StepConfig { max_iterations, ..settings.clone() }, "plan".into(), None)
    }

    fn steps(&self) -> Result<Vec<Step>> {
        let default_prompt = || self.flags.prompt_file.as_ref().map(Prompt::file);
        let step = |settings: &StepConfig, name| self.step(settings, name, default_prompt());
        if self.config.steps.is_empty() {
            return Ok(vec![step(&StepConfig::default(), "work".into())?]);
        }
        (1..)
            .zip(&self.config.steps)
            .map(|(number, it)| step(it, format!("step{number}")))
            .collect()
    }

    fn step(
        &self,
        settings: &StepConfig,
        usual_name: String,
        usual_prompt: Option<Prompt>,
    ) -> Result<Step> {
        let name = settings.name.clone().unwrap_or(usual_name);
        let mut step = self.bare_step(settings, name, usual_prompt)?;
        step =
            each(step, build_step_agent(&self.config, &self.flags.choice, settings)?, Step::agent);
        step = each(step, settings.budget.or(self.config.budget).map(|it| it.0), Step::budget);
        step = each(step, &settings.output_tag, Step::output_tag);
        step = each(step, settings.timeout.map(Into::into), Step::timeout);
        step = each(step, &settings.commit, Step::commit);
        step = each(step, &settings.back_to, Step::back_to);
        step = each(step, settings.retries, Step::retries);
        let own = Limits {
            // A verdict is given once, however many iterations the work may take.
            max_iterations: settings.max_iterations.or(settings.is_review().then_some(1)),
            time_limit: settings.time_limit.map(Into::into),
            idle_timeout: settings.idle_timeout.map(Into::into),
            ..Limits::default()
        };
        let (limits, config) = (own.over(self.flags.limits.clone()), self.config.clone());
        Ok(step.limits(move |run| apply_to_loop!(run, limits, config)))
    }

    /// A step of the kind that `settings` ask for, with its command or its prompt.
    fn bare_step(
        &self,
        settings: &StepConfig,
        name: String,
        usual_prompt: Option<Prompt>,
    ) -> Result<Step> {
        if let Some(setting) = settings.misfit() {
            let hint = "a step is an agent, an agent with review = true, or a `command`; docs/workflows.md lists the settings of each";
            return refuse(format!("`{setting}` does not apply to step {name}"), hint);
        }
        let prompt = match (&settings.prompt, &settings.prompt_file) {
            (Some(_), Some(_)) => {
                let message = format!("step {name} has both `prompt` and `prompt_file`");
                return refuse(message, "remove one");
            }
            (Some(text), None) => Some(Prompt::template(text)),
            (None, file) => file.as_ref().map(|file| Prompt::file(self.root.join(file))),
        };
        match (&settings.command, prompt) {
            (Some(command), _) => Ok(Step::command(name, command)),
            (None, Some(prompt)) if settings.is_review() => Ok(Step::review(name, prompt)),
            (None, None) if settings.is_review() => refuse(
                format!("step {name} is a review, and has no prompt"),
                "give it `prompt` or `prompt_file`",
            ),
            (None, prompt) => Ok(each(Step::work(name), prompt.or(usual_prompt), Step::prompt)),
        }
    }
}

/// Builds the agents of the steps, the planner and the attempts that do not use the default one.
pub(crate) fn list_step_agents(config: &Config, choice: &Choice) -> Result<Vec<Arc<dyn Agent>>> {
    let steps = config.steps.iter().chain([&config.backlog.planner]);
    let step_agents = steps.filter_map(|step| build_step_agent(config, choice, step).transpose());
    let attempts = config.backlog.attempt_with.0.iter();
    let attempt_agents =
        attempts.map(|it| build_agent(config, choice, it.0.kind, Tuning::default()));
    step_agents.chain(attempt_agents).collect()
}

/// Builds the agent that `settings` select, or returns `None` if the step uses the default one.
fn build_step_agent(
    config: &Config,
    choice: &Choice,
    settings: &StepConfig,
) -> Result<Option<Arc<dyn Agent>>> {
    let StepConfig { agent, model, effort, permission_mode, .. } = settings;
    if agent.is_none() && model.is_none() && effort.is_none() && permission_mode.is_none() {
        return Ok(None);
    }
    let effort = effort.as_ref().map(|it| it.0.clone());
    let tuning = Tuning { model: model.clone(), effort, permission_mode: permission_mode.clone() };
    build_agent(config, choice, *agent, tuning).map(Some)
}

/// Builds an agent of `kind` with `tuning`. The tuning in `choice` applies only to the agent of `choice`.
fn build_agent(
    config: &Config,
    choice: &Choice,
    kind: Option<AgentKind>,
    tuning: Tuning,
) -> Result<Arc<dyn Agent>> {
    let own = Choice { agent: kind, tuning, ..Choice::default() }.over(Choice {
        agent: choice.agent,
        tuning: choice.tuning.clone(),
        ..Choice::default()
    });
    config.agent.build(own.agent, &own.tuning)
}

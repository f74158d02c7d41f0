//! `cofferdam run` and `interactive`: turns flags and settings into one call to the library.

use std::process::ExitCode;
use std::sync::Arc;

use cofferdam::{
    Error, ErrorKind, Land, Outcome, Repo, Report, Result, Run, Shell, Strategy, read_text,
};
use serde::{Deserialize, Serialize};

use crate::args::{Choice, Destination, InteractiveArgs, Limits, RunArgs};
use crate::config::{self, Config, LandKind, StrategyKind, each};
use crate::render::{self, Progress};
use crate::status::{CANCELLED, DONE, FAILED, NOTHING_STARTED, PARKED};
use crate::{refuse, signals, unsupported, workflow};

/// What `resume` needs to know of a run's flags.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Note {
    pub(crate) choice: Choice,
    pub(crate) limits: Limits,
    /// Whether a flag gave the check.
    pub(crate) has_check: bool,
    #[serde(default)]
    pub(crate) is_shell: bool,
}

/// Shows a run from its start to its exit status.
pub(crate) async fn attend(
    json: bool,
    perform: impl AsyncFnOnce(&Repo, &Arc<Progress>) -> Result<Report>,
) -> ExitCode {
    let progress = Arc::new(Progress::new());
    match Repo::open(".").await {
        Ok(repo) => conclude(perform(&repo, &progress).await, Some(&repo), json, &progress).await,
        Err(error) => conclude(Err(error), None, json, &progress).await,
    }
}

/// Prints how a run ended, and gives the exit status.
async fn conclude(
    result: Result<Report>,
    repo: Option<&Repo>,
    json: bool,
    progress: &Progress,
) -> ExitCode {
    progress.finish();
    let result = result.map(|report| report.to_redacted());
    if let Err(error) = &result {
        render::error(error);
    }
    let report = render::report_of(&result);
    match (json, report.zip(repo)) {
        (true, _) => render::json(&result),
        (false, Some((report, repo))) => {
            match async { repo.find_run(report.id.as_str()).await?.details().await }.await {
                Ok(details) => {
                    render::summary(report, &details, progress.elapsed(), |id| progress.subject(id))
                }
                // The record could not be written, so this is the only account of the run.
                Err(_) => render::json(&result),
            }
        }
        (false, None) => {}
    }
    ExitCode::from(match report.map(|report| report.outcome) {
        Some(Outcome::Landed | Outcome::NoChanges) => DONE,
        Some(Outcome::Failed) => FAILED,
        Some(Outcome::Parked) => PARKED,
        Some(Outcome::Cancelled) => CANCELLED,
        None if render::is_cancellation(&result) => CANCELLED,
        None if result.is_err_and(|error| error.kind == ErrorKind::Internal) => FAILED,
        None => NOTHING_STARTED,
    })
}

pub(crate) async fn command(args: RunArgs) -> ExitCode {
    let repo = match Repo::open(".").await {
        Ok(repo) => repo,
        Err(error) => return conclude(Err(error), None, args.json, &Progress::new()).await,
    };
    match config::load(&repo, args.choice.config.as_deref()) {
        Ok(config) if workflow::is_asked_for(&args, &config) => {
            workflow::one_task(&repo, args, config).await
        }
        config => {
            let (json, progress) = (args.json, Arc::new(Progress::new()));
            let result = async { perform(&repo, args, config?, &progress).await }.await;
            conclude(result, Some(&repo), json, &progress).await
        }
    }
}

async fn perform(
    repo: &Repo,
    args: RunArgs,
    config: Config,
    progress: &Arc<Progress>,
) -> Result<Report> {
    if args.breadth.jobs.is_some() {
        return refuse(
            "--jobs is given, but a run with no attempts has one sandbox",
            "add --attempts N, or leave out --jobs",
        );
    }
    let (agent, sandbox) = args.choice.build(&config).await?;
    progress.introduce(agent.name());
    let prompt = args.task.with_arguments(args.task.wording(repo, &config)?, &config);
    let run = aim(repo.run(sandbox, agent, prompt), args.destination, &config)?;
    let has_check = args.limits.check.is_some();
    let note = Note { choice: args.choice, limits: args.limits, has_check, is_shell: false };
    carry_out(run, note, config, progress).await
}

pub(crate) async fn interact(
    repo: &Repo,
    args: InteractiveArgs,
    progress: &Arc<Progress>,
) -> Result<Report> {
    if args.task.has_only_arguments() {
        return Err(Error::new(ErrorKind::Prompt, "--arg is given, but no prompt")
            .with_hint("add --prompt-file: the configured prompt is for unattended runs"));
    }
    let config = config::load(repo, args.choice.config.as_deref())?;
    if !args.no_steps && !args.shell {
        unsupported::reject_gating_steps(&config, "an interactive run", "add --no-steps")?;
    }
    let (agent, sandbox) = args.choice.build(&config).await?;
    unsupported::report_loop_settings(&config);
    let run = match args.shell {
        true => repo.interactive(sandbox, Shell).for_agent(&agent),
        false => repo.interactive(sandbox, agent.clone()),
    };
    progress.introduce(if args.shell { "a shell" } else { agent.name() });
    let run = aim(each(run, args.task.prompt(&config), Run::prompt), args.destination, &config)?;
    let (has_check, limits) =
        (args.check.is_some(), Limits { check: args.check, ..Limits::default() });
    carry_out(
        run,
        Note { choice: args.choice, limits, has_check, is_shell: args.shell },
        config,
        progress,
    )
    .await
}

pub(crate) fn aim(run: Run, flags: Destination, config: &Config) -> Result<Run> {
    let (strategy, base) = resolve_destination(flags, config)?;
    Ok(each(run.strategy(strategy), base, Run::base))
}

/// Returns the strategy and the base that `flags` and `config` select together.
pub(crate) fn resolve_destination(
    flags: Destination,
    config: &Config,
) -> Result<(Strategy, Option<String>)> {
    // The file's `base` belongs to a named branch, which a flag may have overruled.
    let keeps_branch = matches!(flags.strategy, None | Some(StrategyKind::Branch));
    Ok((strategy(&flags, config)?, flags.base.or(config.base.clone().filter(|_| keeps_branch))))
}

pub(crate) async fn carry_out(
    run: Run,
    mut note: Note,
    config: Config,
    progress: &Arc<Progress>,
) -> Result<Report> {
    note.choice.config = note.choice.config.and_then(|file| std::path::absolute(file).ok());
    let run = run.note(serde_json::to_value(&note).unwrap_or_default());
    let run = expect_output(run, &note.limits, &config)?;
    let run = apply_to_sandbox!(
        apply_to_run(run, &note.limits, &config),
        config,
        note.choice.network(&config)
    );
    let (signals, progress) = (signals::listen(), progress.clone());
    run.cancel_on(signals.cancel)
        .hurry_on(signals.hurry)
        .on_event(move |event| progress.show(event))
        .await
}

fn strategy(args: &Destination, config: &Config) -> Result<Strategy> {
    // A flag of either kind replaces both settings.
    let (kind, branch) = match (args.strategy, &args.branch) {
        (None, None) => (config.strategy, &config.branch),
        (Some(StrategyKind::Branch), None) => (args.strategy, &config.branch),
        given => given,
    };
    match (kind, branch) {
        (None | Some(StrategyKind::Branch), Some(name)) => Ok(Strategy::Branch(name.clone())),
        (None | Some(StrategyKind::MergeToHead), None) => Ok(Strategy::MergeToHead),
        (Some(StrategyKind::Head), None) => Ok(Strategy::Head),
        (Some(StrategyKind::Branch), None) => {
            refuse("the branch strategy needs a branch", "add --branch NAME")
        }
        (Some(_), Some(_)) => refuse(
            "a branch is named, but the strategy sends commits elsewhere",
            "give `branch` or `strategy`, not both",
        ),
    }
}

fn expect_output(run: Run, flags: &Limits, config: &Config) -> Result<Run> {
    let tag = flags.output_tag.as_deref().or(config.output_tag.as_deref());
    let run = each(run, tag, Run::output_tag);
    let Some(file) = flags.output_schema.as_ref().or(config.output_schema.as_ref()) else {
        return Ok(run);
    };
    let schema = serde_json::from_str(&read_text(file)?).map_err(|mistake| {
        Error::new(ErrorKind::Config, format!("{} is not JSON: {mistake}", file.display()))
            .with_hint("the output schema must be a JSON Schema")
    })?;
    Ok(run.output_schema(schema))
}

fn apply_to_run(mut run: Run, flags: &Limits, config: &Config) -> Run {
    run = each(run, flags.budget.or(config.budget.map(|budget| budget.0)), Run::budget);
    run = each(run, flags.check.as_ref().or(config.check.as_ref()), Run::check);
    run = each(run, config.check_retries, Run::check_retries);
    let land = |when| {
        if when == LandKind::EachIteration { Land::EachIteration } else { Land::WhenFinished }
    };
    apply_to_loop!(each(run, config.land.map(land), Run::land), flags, config)
}

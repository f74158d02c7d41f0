//! `cofferdam backlog` and `report`, and a `run` that has steps or attempts.

mod assembly;
mod resume;

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;

use cofferdam::{Error, ErrorKind, Outcome, PastRun, Repo, Result, RunId, Strategy, read_text};
use cofferdam_workflow::{Backlog, News, Source, Subject, Task, TaskReport, Update};
use serde_json::json;

pub(crate) use self::assembly::list_step_agents;
use self::assembly::{Assembly, TaskFlags};
use crate::args::{BacklogArgs, Destination, Limits, ReportArgs, RunArgs, Sequel, Wording};
use crate::config::{self, Config, each};
use crate::render::{self, Board, Progress};
use crate::status::{CANCELLED, DONE, FAILED, NOTHING_STARTED, PARKED};
use crate::{refuse, run, signals};

pub(crate) async fn backlog(args: BacklogArgs) -> ExitCode {
    let (json, board) = (args.json, Board::new());
    let result = async {
        plan_backlog(&Repo::open(".").await?, args).await?.on_update(board.subscriber()).await
    }
    .await;
    board.finish();
    match (&result, json) {
        (Ok(tasks), true) => render::value(&json!({ "tasks": tasks })),
        (Ok(tasks), false) => render::backlog(tasks, board.elapsed()),
        (Err(error), _) => {
            render::error(error);
            if json {
                show_refusal(error);
            }
        }
    }
    status(&result)
}

/// The JSON of a backlog that never started.
pub(crate) fn show_refusal(error: &cofferdam::Error) {
    render::value(&json!({ "tasks": [], "error": error }));
}

async fn plan_backlog(repo: &Repo, args: BacklogArgs) -> Result<Backlog> {
    let config = config::load(repo, args.choice.config.as_deref())?;
    let BacklogArgs { check, max_iterations, idle_timeout, time_limit, budget, .. } = args;
    let BacklogArgs { strategy, branch, base, choice, breadth, .. } = args;
    let limits =
        Limits { check, max_iterations, idle_timeout, time_limit, budget, ..Limits::default() };
    let (strategy, base) =
        run::resolve_destination(Destination { strategy, branch, base }, &config)?;
    let branch = match strategy {
        Strategy::MergeToHead => None,
        Strategy::Branch(name) => Some(name),
        Strategy::Head => {
            return refuse(
                "a backlog cannot use the head strategy: each task needs a workspace of its own",
                "remove `strategy`, or add --strategy merge-to-head",
            );
        }
    };
    let root = repo.root();
    let prompt_file = find_task_template(&config, root)?;
    let flags = TaskFlags {
        choice,
        limits,
        breadth,
        prompt_file,
        is_backlog: true,
        ..TaskFlags::default()
    };
    let assembly = Assembly::new(root, config, flags)?;
    let (config, settings) = (assembly.config(), &assembly.config().backlog);

    let planned =
        args.plan.map(|goal| Ok(Source::Plan { planner: assembly.planner()?.into(), goal }));
    let flagged = args
        .file
        .map(Source::File)
        .or(args.command.map(Source::Command))
        .or(args.github.map(Source::GitHub));
    let source = match flagged.map(Ok).or(planned) {
        Some(source) => source?,
        None => configured_source(config, root)?,
    };
    let mut backlog =
        assembly.backlog(|sandbox, agent| Backlog::new(repo, sandbox, agent, source)).await?;
    backlog = each(each(backlog.afresh(args.afresh), branch, Backlog::branch), base, Backlog::base);
    backlog = backlog.unordered(args.unordered || settings.unordered);
    backlog = each(backlog, &config.args, |backlog, (key, value)| backlog.arg(key, &value.0));
    backlog = each(backlog, args.args, |backlog, (key, value)| backlog.arg(key, value));
    if args.pull_request || settings.pull_request {
        backlog = backlog.pull_request(settings.remote.as_deref().unwrap_or("origin"));
    }
    Ok(backlog)
}

/// Returns the configured `prompt_file` if it is a template for tasks. One without `{{TASK}}` would
/// give every task the same prompt, so the tasks replace it, as the PROMPT of a `run` does.
fn find_task_template(config: &Config, root: &Path) -> Result<Option<PathBuf>> {
    let path = config.prompt_file.as_ref().map(|file| root.join(file));
    let replaced_setting = match &path {
        Some(file) if read_text(file)?.replace(' ', "").contains("{{TASK}}") => return Ok(path),
        Some(_) => "`prompt_file`, which has no {{TASK}}",
        None if config.prompt.is_some() => "`prompt`",
        None => return Ok(None),
    };
    render::progress_line(&format!("note: the tasks replace {replaced_setting}"));
    Ok(None)
}

fn configured_source(Config { backlog, .. }: &Config, root: &Path) -> Result<Source> {
    let file = backlog.file.as_ref().map(|file| Source::File(root.join(file)));
    let mut given = [
        file,
        backlog.command.clone().map(Source::Command),
        backlog.github.clone().map(Source::GitHub),
    ]
    .into_iter()
    .flatten();
    match (given.next(), given.next()) {
        (Some(source), None) => Ok(source),
        (None, _) => refuse(
            "there are no tasks",
            r#"name a file of them, or use --plan "GOAL", --github LABEL or --command"#,
        ),
        _ => refuse("[backlog] has more than one of `file`, `command` and `github`", "keep one"),
    }
}

/// Whether a `run` is a workflow of one task.
pub(crate) fn is_asked_for(args: &RunArgs, config: &Config) -> bool {
    args.breadth.attempts.is_some()
        || !args.breadth.attempt_with.is_empty()
        || !(args.no_steps || config.steps.is_empty())
}

pub(crate) async fn one_task(repo: &Repo, args: RunArgs, config: Config) -> ExitCode {
    run_single_task(args.json, plan_task(repo, args, config)).await
}

/// Continues the unfinished task that `earlier` belongs to.
pub(crate) async fn resume_task(repo: &Repo, earlier: &PastRun, args: Sequel) -> ExitCode {
    run_single_task(args.run.json, resume::plan_resumed_task(repo, earlier, args)).await
}

/// Runs the backlog of one task that `planning` yields, and prints its progress and its result.
async fn run_single_task(json: bool, planning: impl Future<Output = Result<Backlog>>) -> ExitCode {
    let (board, progress) = (Board::new(), Arc::new(Progress::new()));
    let (to_board, shown) = (board.subscriber(), progress.clone());
    let show = move |update: Update| match (update.attempt, update.news) {
        (Some(_), _) => to_board(update),
        (None, News::Event(event)) => shown.show(event),
        (None, News::Step(name)) => shown.heading(&format!("Step {name}")),
        (None, News::SentBack(why)) => {
            shown.heading(&format!("Sent back: {}", why.lines().next().unwrap_or_default()))
        }
        _ => {}
    };
    progress.introduce("steps");
    let result = async { planning.await?.on_update(show).await }.await;
    progress.finish();
    board.finish();
    let error = result.as_ref().map_or_else(Some, |tasks| tasks[0].error.as_ref());
    error.into_iter().for_each(render::error);
    match (&result, json) {
        (Ok(tasks), true) => render::value(&tasks[0]),
        (Ok(tasks), false) => render::lone_task(&tasks[0], board.elapsed()),
        (Err(error), true) => render::json(&Err(error.clone())),
        (Err(_), false) => {}
    }
    status(&result)
}

async fn plan_task(repo: &Repo, args: RunArgs, config: Config) -> Result<Backlog> {
    let RunArgs { task, choice, destination, limits, breadth, no_steps, .. } = args;
    if run::resolve_destination(destination, &config)? != (Strategy::MergeToHead, None) {
        return refuse(
            "with steps or attempts, a run lands on the branch that is checked out",
            "leave out `branch`, `base` and `strategy`, or use --no-steps and no attempts",
        );
    }
    let mut arguments = task.arguments(&config);
    let (text, prompt_file) = match task.wording(repo, &config)? {
        Wording::Inline(text) => (text, None),
        Wording::File(file) => {
            (arguments.get("TASK").cloned().map_or_else(|| read_text(&file), Ok)?, Some(file))
        }
    };
    arguments.remove("TASK");
    let source = Source::Tasks(vec![Task::new(format!("run-{}", RunId::generate()), text)]);
    let flags =
        TaskFlags { choice, limits, breadth, prompt_file, no_steps, ..TaskFlags::default() };
    let backlog = Assembly::new(repo.root(), config, flags)?
        .backlog(|sandbox, agent| Backlog::new(repo, sandbox, agent, source))
        .await?;
    Ok(each(backlog.aside(true), arguments, |backlog, (key, value)| backlog.arg(key, value)))
}

fn status(result: &Result<Vec<TaskReport>>) -> ExitCode {
    ExitCode::from(match result {
        Ok(tasks) if tasks.iter().all(TaskReport::is_done) => DONE,
        _ if signals::listen().cancel.is_cancelled() => CANCELLED,
        Ok(tasks) if tasks.iter().all(|it| it.is_done() || it.outcome == Outcome::Parked) => PARKED,
        Err(error) if error.report.is_none() && error.kind != ErrorKind::Internal => {
            NOTHING_STARTED
        }
        _ => FAILED,
    })
}

pub(crate) async fn report(args: ReportArgs) -> Result<()> {
    let (repo, mut ids) = (Repo::open(".").await?, Vec::new());
    for name in &args.ids {
        ids.push(repo.find_run(name).await?.id().clone());
    }
    let page = cofferdam_workflow::report(
        &repo,
        if ids.is_empty() { Subject::Latest } else { Subject::Runs(ids) },
    )
    .await?;
    let path = args.output.unwrap_or_else(|| repo.git_folder().join("cofferdam-report.html"));
    if path == Path::new("-") {
        render::line(&page);
        return Ok(());
    }
    std::fs::write(&path, page).map_err(|cause| {
        Error::new(ErrorKind::Io, format!("could not write {}: {cause}", path.display()))
            .with_hint("name another file with --output")
    })?;
    render::line(&path.display().to_string());
    Ok(())
}

//! `cofferdam show`, `logs` and `diff`.

use std::io::{BufWriter, Write};

use cofferdam::{Diff, Event, Repo, Result, State, Stop, Summary};
use serde::Serialize;

use crate::args::{DiffArgs, LogsArgs, Named};
use crate::render;

pub(super) async fn show(repo: &Repo, run: &Named) -> Result<()> {
    let details = repo.find_run(&run.id).await?.details().await?;
    if run.json {
        render::value(&details)
    } else {
        render::details(&details)
    }
    Ok(())
}

pub(super) async fn logs(repo: &Repo, args: &LogsArgs) -> Result<()> {
    let run = repo.find_run(&args.run.id).await?;
    let log = if args.raw { run.raw_log() } else { run.log() };
    let mut log = if args.follow { log.follow() } else { log };
    let mut output = BufWriter::with_capacity(64 * 1024, std::io::stdout());
    let mut logged_state = None;
    loop {
        let written = if args.raw {
            let Some(line) = log.next_line().await? else { break };
            if args.run.json {
                writeln!(output, "{}", serde_json::json!({ "line": String::from_utf8_lossy(line) }))
            } else {
                output.write_all(&render::verbatim(line)).and_then(|()| output.write_all(b"\n"))
            }
        } else {
            let Some(logged) = log.next_event().await? else { break };
            match &logged.event {
                Event::Finished { report } if report.stop != Stop::StepFinished => {
                    logged_state = Some(State::from_outcome(report.outcome, report.stop, false));
                }
                Event::Started { .. } | Event::IterationStarted { .. } => logged_state = None,
                _ => {}
            }
            if args.run.json {
                writeln!(output, "{}", render::to_json(&logged))
            } else {
                output.write_all(render::logged(&logged).as_bytes())
            }
        };
        let is_batch_complete = !log.has_buffered_line();
        if let Err(error) =
            written.and_then(|()| if is_batch_complete { output.flush() } else { Ok(()) })
        {
            render::output::record_stdout_error(error);
            return Ok(());
        }
    }
    if !args.raw {
        let summary = run.read_summary()?;
        let has_state_changed = logged_state != Some(summary.state) || summary.overridden.is_some();
        if has_state_changed && summary.state != State::Running {
            let line = match args.run.json {
                true => render::to_json(&StateEvent { event: "state", summary: &summary }) + "\n",
                false => render::format_current_state(&summary),
            };
            output.write_all(line.as_bytes()).unwrap_or_else(render::output::record_stdout_error);
        }
    }
    output.flush().unwrap_or_else(render::output::record_stdout_error);
    Ok(())
}

/// The last line of `logs --json`, for a run whose state is not that of its last event.
#[derive(Serialize)]
struct StateEvent<'a> {
    event: &'static str,
    #[serde(flatten)]
    summary: &'a Summary,
}

#[derive(Serialize)]
struct WithPatch<'a> {
    #[serde(flatten)]
    diff: &'a Diff,
    patch: Option<&'a str>,
}

pub(super) async fn diff(repo: &Repo, args: &DiffArgs) -> Result<()> {
    let run = repo.find_run(&args.run.id).await?;
    let diff = if args.uncommitted { run.diff_uncommitted().await? } else { run.diff().await? };
    if args.run.json {
        let patch = String::from_utf8_lossy(&diff.patch);
        render::value(&WithPatch { diff: &diff, patch: (!args.stat).then_some(&patch) });
    } else if args.stat {
        render::changed_files(&diff.files);
    } else {
        render::output::write_result(&render::verbatim(&diff.patch));
    }
    if !args.uncommitted && run.uncommitted().await?.is_some() {
        render::progress_line("it also left uncommitted files: add --uncommitted to see those");
    }
    Ok(())
}

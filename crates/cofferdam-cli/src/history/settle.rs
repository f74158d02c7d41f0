//! `cofferdam land`, `recover`, `discard` and `gc`.

use cofferdam::{Error, ErrorKind, Event, Outcome, PastRun, Recover, Repo, Report, Result};
use serde_json::json;

use crate::args::{GcArgs, LandArgs, Named, RecoverArgs};
use crate::config::{self, Config, each, provider_from};
use crate::status::{DONE, FAILED, PARKED};
use crate::{render, signals};

pub(super) async fn land(repo: &Repo, args: LandArgs) -> Result<u8> {
    let landing = repo.find_run(&args.run.id).await?.land().allow_protected(args.allow_protected);
    // Settings that have since been broken must not keep the work from the user.
    let variables =
        config::load(repo, None).map(|config| config.list_variables()).unwrap_or_default();
    let landing =
        each(landing.allow_secrets(args.allow_secrets), variables, cofferdam::LandRun::scan_for);
    let landed = each(landing, args.onto, cofferdam::LandRun::onto).await?;
    if args.run.json {
        render::value(&landed)
    } else {
        render::landed(&landed)
    }
    Ok(if landed.outcome == Outcome::Parked { PARKED } else { DONE })
}

pub(super) async fn recover(repo: &Repo, args: &RecoverArgs) -> Result<u8> {
    // Settings that have since been broken must not keep the work from the user.
    let mut config = match config::load(repo, args.config.as_deref()) {
        Err(_) if args.config.is_none() => Config::empty(repo.root()),
        loaded => loaded?,
    };
    config.max_transfer_size =
        args.max_transfer_size.map(config::Parsed).or(config.max_transfer_size);
    config.max_transfer_files = args.max_transfer_files.or(config.max_transfer_files);
    let runs = match &args.id {
        Some(id) => vec![repo.find_run(id).await?],
        None => repo.interrupted_runs().await,
    };
    let (mut reports, mut errors) = (Vec::new(), Vec::<Error>::new());
    for run in &runs {
        match recover_one(repo, run, &config).await {
            Err(error) if error.kind == ErrorKind::Cancelled || args.id.is_some() => {
                return Err(error);
            }
            Err(mut error) => {
                error.message = format!("run {}: {error}", run.id());
                render::error(&error);
                errors.push(error);
            }
            Ok(report) if args.json => reports.push(report),
            Ok(_) => render::details(&repo.find_run(run.id().as_str()).await?.details().await?),
        }
    }
    if args.json {
        render::value(&json!({ "runs": reports, "errors": errors }));
    } else if runs.is_empty() {
        render::line("No run was interrupted.");
    }
    Ok(if errors.is_empty() { DONE } else { FAILED })
}

/// It does nothing to a run that needs no recovery.
pub(crate) async fn recover_one(repo: &Repo, run: &PastRun, config: &Config) -> Result<Report> {
    let mut recovery = run.recover(provider_from(repo.root(), run.provider_settings())?);
    recovery =
        each(recovery, config.max_transfer_size.map(|size| size.0.0), Recover::max_transfer_size);
    recovery = each(recovery, config.max_transfer_files, Recover::max_transfer_files);
    let show = |event: &Event| match event {
        Event::Output { line } => render::progress_line(line),
        Event::Warning { message } => render::progress_line(&format!("warning: {message}")),
        _ => {}
    };
    recovery.cancel_on(signals::listen().cancel).on_event(show).await
}

pub(super) async fn discard(repo: &Repo, named: &Named) -> Result<()> {
    let run = repo.find_run(&named.id).await?;
    let discarded = run.discard(provider_from(repo.root(), run.provider_settings())?).await?;
    if named.json {
        render::value(&discarded)
    } else {
        render::discarded(&discarded)
    }
    Ok(())
}

pub(super) async fn gc(repo: &Repo, args: &GcArgs) -> Result<u8> {
    let (sandbox, root) =
        (config::load(repo, args.config.as_deref())?.sandbox, repo.root().to_owned());
    let configured = match sandbox.select(None, None).await {
        Ok((_, provider)) => Some(provider),
        // Where no sandbox works, only those in the runs' records can exist.
        Err(_) if sandbox.get_named_kind(None).is_none() => None,
        Err(error) => return Err(error),
    };
    let gc = repo.gc(move |settings| provider_from(&root, settings)).dry_run(args.dry_run);
    let gc = each(gc, configured, cofferdam::Gc::provider);
    let collected = each(gc, args.older_than, cofferdam::Gc::older_than).await?;
    collected.errors.iter().for_each(render::error);
    if args.json {
        render::value(&collected)
    } else {
        render::collected(&collected, args.dry_run)
    }
    Ok(if collected.errors.is_empty() { DONE } else { FAILED })
}

//! The commands about earlier runs. Each is one call to the library, and its rendering.

mod ls;
mod read;
mod settle;
mod visit;

use std::process::ExitCode;

use cofferdam::{ErrorKind, Repo, Result};

pub(crate) use self::settle::recover_one;
use crate::args::HistoryCommand;
use crate::render;
use crate::status::{CANCELLED, DONE, FAILED, NOTHING_STARTED};

pub(crate) async fn command(command: HistoryCommand) -> ExitCode {
    let json = match &command {
        HistoryCommand::Ls(args) => args.json,
        HistoryCommand::Show(run) | HistoryCommand::Discard(run) | HistoryCommand::Export(run) => {
            run.json
        }
        HistoryCommand::Shell { .. } => false,
        HistoryCommand::Logs(args) => args.run.json,
        HistoryCommand::Diff(args) => args.run.json,
        HistoryCommand::Land(args) => args.run.json,
        HistoryCommand::Recover(args) => args.json,
        HistoryCommand::Gc(args) => args.json,
    };
    ExitCode::from(perform(command).await.unwrap_or_else(|error| {
        render::error(&error);
        if json {
            render::value(&serde_json::json!({ "error": error }));
        }
        match error.kind {
            ErrorKind::Config | ErrorKind::Repository | ErrorKind::Record | ErrorKind::Busy => {
                NOTHING_STARTED
            }
            ErrorKind::Cancelled => CANCELLED,
            _ => FAILED,
        }
    }))
}

/// Returns the exit status.
async fn perform(command: HistoryCommand) -> Result<u8> {
    let repo = Repo::open(".").await?;
    match command {
        HistoryCommand::Ls(args) => ls::list(&repo, &args).await,
        HistoryCommand::Show(run) => read::show(&repo, &run).await?,
        HistoryCommand::Export(run) => visit::export(&repo, &run).await?,
        HistoryCommand::Shell { id } => visit::shell(&repo, &id).await?,
        HistoryCommand::Logs(args) => read::logs(&repo, &args).await?,
        HistoryCommand::Diff(args) => read::diff(&repo, &args).await?,
        HistoryCommand::Discard(run) => settle::discard(&repo, &run).await?,
        HistoryCommand::Land(args) => return settle::land(&repo, args).await,
        HistoryCommand::Recover(args) => return settle::recover(&repo, &args).await,
        HistoryCommand::Gc(args) => return settle::gc(&repo, &args).await,
    }
    Ok(DONE)
}

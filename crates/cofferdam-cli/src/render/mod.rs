//! All that the command prints. Progress and errors go to stderr, and the result to stdout.
//!
//! Nothing here panics on a closed stream: a reader that has gone must not cost the run its work.

mod board;
mod events;
mod history;
mod hosts;
pub(crate) mod output;
mod progress;
mod summary;
mod tasks;
mod terminal;
mod text;

use std::borrow::Cow;
use std::io::IsTerminal;
use std::sync::LazyLock;

pub(crate) use board::Board;
use cofferdam::{Error, ErrorKind, Finding, Health, Report, Result};
use console::style;
pub(crate) use events::{format_current_state, logged};
pub(crate) use history::{changed_files, collected, discarded, landed, table};
pub(crate) use progress::Progress;
use serde::Serialize;
use serde_json::json;
pub(crate) use summary::{details, summary};
pub(crate) use tasks::{backlog, lone_task};

/// The report of a run that got as far as having one.
pub(crate) fn report_of(result: &Result<Report>) -> Option<&Report> {
    result.as_ref().map_or_else(|error| error.report.as_deref(), Some)
}

pub(crate) fn is_cancellation(result: &Result<Report>) -> bool {
    result.as_ref().is_err_and(|error| error.kind == ErrorKind::Cancelled)
}

pub(crate) fn error(error: &Error) {
    let label = style("error:").red().bold().for_stderr();
    let mut text = format!("{label} {}\n", text::inert(&error.message).replace('\n', "\n  "));
    if let Some(hint) = &error.hint {
        text += &format!(
            "{} {}\n",
            style("hint:").cyan().bold().for_stderr(),
            text::inert(hint).replace('\n', "\n  ")
        );
    }
    output::write_message(&text);
}

pub(crate) fn json(result: &Result<Report>) {
    let (outcome, stop) =
        if is_cancellation(result) { ("cancelled", "cancelled") } else { ("failed", "error") };
    let text = match report_of(result) {
        Some(report) => to_json(report),
        None => json!({
            "id": null, "sandbox": null, "outcome": outcome, "stop": stop, "branch": null, "commits": [],
            "uncommitted": null, "saved": [], "reason": null, "reply": "", "output": null,
            "invalid_output": null, "iterations": [],
            "machine_cost": null, "hosts": [], "warnings": [], "error": result.as_ref().err(),
        })
        .to_string(),
    };
    line(&text);
}

pub(crate) fn to_json(value: &impl Serialize) -> String {
    serde_json::to_string(value)
        .expect("all keys are strings, and all paths came from git as UTF-8")
}

pub(crate) fn value(value: &impl Serialize) {
    line(&to_json(value));
}

/// An agent's bytes as they are for a pipe or a file, and as inert text for a terminal.
pub(crate) fn verbatim(bytes: &[u8]) -> Cow<'_, [u8]> {
    static IS_TERMINAL: LazyLock<bool> = LazyLock::new(|| std::io::stdout().is_terminal());
    if *IS_TERMINAL {
        text::inert(&String::from_utf8_lossy(bytes)).into_owned().into_bytes().into()
    } else {
        bytes.into()
    }
}

pub(crate) fn line(text: &str) {
    output::write_result(format!("{text}\n").as_bytes());
}

pub(crate) fn progress_line(text: &str) {
    output::write_progress(format!("{}\n", style(text::inert(text)).dim().for_stderr()).as_bytes());
}

pub(crate) fn findings(findings: &[Finding]) {
    for Finding { name, status, detail, fix } in findings {
        let mark = match status {
            Health::Ok => style("✓").green(),
            Health::Pending => style("·").dim(),
            Health::Warning => style("!").yellow(),
            Health::Failed => style("✗").red(),
        };
        line(&format!("{mark} {name:9}{}", text::inert(detail)));
        fix.iter().for_each(|fix| line(&format!("{:11}{}", "", style(text::inert(fix)).cyan())));
    }
}

//! An event as lines of text, for a run that is going and for a log alike.

use cofferdam::{Event, Logged, Outcome, Stop, Summary};
use console::Style;

use super::history::describe_state;
use super::text::{inert, word_of};

/// Its style, what goes before each of its lines, and its text.
pub(super) fn describe(event: &Event) -> Option<(Style, &'static str, std::borrow::Cow<'_, str>)> {
    let plain = Style::new();
    Some(match event {
        Event::IterationStarted { number, limit, .. } => {
            (plain.bold(), "", format!("Iteration {number} of {limit}").into())
        }
        Event::Text { text } => (plain, "  ", text.into()),
        Event::ToolCall { name, input } => {
            let more = if input.trim().contains('\n') { " …" } else { "" };
            let first_line = input.trim().lines().next().unwrap_or_default();
            (plain.cyan(), "  > ", format!("{name} {first_line}{more}").into())
        }
        Event::Command { command } => (plain.bold(), "$ ", command.into()),
        Event::Output { line } => (plain.dim(), "  | ", line.into()),
        Event::Waiting { until, reason } => {
            (plain.yellow(), "waiting: ", format!("until {until}, since {reason}").into())
        }
        Event::Committed { commit, subject } => {
            (plain.green(), "  + ", format!("{commit:.7} {subject}").into())
        }
        Event::Checked { passed: true } => (plain.green(), "", "The check passed".into()),
        Event::Checked { passed: false } => (plain.yellow(), "", "The check failed".into()),
        Event::Refused { host, port, refusal } => {
            (plain.yellow(), "refused: ", format!("{host}:{port}: {refusal}").into())
        }
        Event::Warning { message } => (plain.yellow(), "warning: ", message.into()),
        _ => return None,
    })
}

/// Every line gets the prefix, so that an agent cannot pass its words off as Cofferdam's.
pub(super) fn lines(style: &Style, prefix: &str, text: &str) -> String {
    let text = inert(text);
    text.split('\n')
        .map(|line| format!("{}\n", style.apply_to(format_args!("{prefix}{line}"))))
        .collect()
}

/// Returns the line that ends the log of `run` when its last event does not give its state.
pub(crate) fn format_current_state(run: &Summary) -> String {
    lines(
        &Style::new().bold(),
        &format!("{:9}", "now"),
        &format!("Run {}: {}", run.id, describe_state(run)),
    )
}

pub(crate) fn logged(Logged { at, event }: &Logged) -> String {
    let bold = Style::new().bold();
    let (style, prefix, text) = match event {
        Event::Started { id, sandbox, .. } => {
            (bold, "", format!("Run {id} in sandbox {sandbox}, at {at}").into())
        }
        Event::Finished { report } if report.stop == Stop::StepFinished => {
            (bold, "", "The step finished".into())
        }
        Event::Finished { report } => {
            let moved_branch = report.branch.as_ref().filter(|_| report.outcome == Outcome::Landed);
            let landing = moved_branch.map(|name| format!("The commits are on {name}\n"));
            let why = report.error.as_ref().map(|error| &error.message).or(report.reason.as_ref());
            let why = why
                .map(|why| format!(": {}", why.lines().next().unwrap_or_default()))
                .unwrap_or_default();
            (
                bold,
                "",
                format!(
                    "{}Ended {} ({}){why}",
                    landing.unwrap_or_default(),
                    word_of(&report.outcome),
                    word_of(&report.stop)
                )
                .into(),
            )
        }
        _ => {
            let Some(described) = describe(event) else { return String::new() };
            described
        }
    };
    lines(&style, &format!("{} {prefix}", inert(at.get(11..19).unwrap_or_default())), &text)
}

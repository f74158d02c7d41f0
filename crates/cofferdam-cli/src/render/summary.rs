//! Where a run's work is, and what to type next: at its end, and for `show`.

use std::time::Duration;

use cofferdam::{Details, Money, Outcome, Report, State, Stop, Strategy, format_dollars};
use console::style;

use super::history::{age, colour, describe_task};
use super::text::{counted, duration, inert, shell_word, word_of};
use super::{hosts, line};

const MAX_LISTED_COMMITS: usize = 10;
const MAX_LISTED_PATHS: usize = 20;

/// The end of a run that this process made. `subject` gives a commit's, redacted.
pub(crate) fn summary(
    report: &Report,
    details: &Details,
    took: Duration,
    subject: impl Fn(&str) -> Option<String>,
) {
    let mut lines = vec![String::new(), headline(report)];
    // The rest is a command's output, which has scrolled past already.
    lines.extend(
        report
            .reason
            .iter()
            .map(|it| format!("Reason: {}", inert(it.lines().next().unwrap_or_default()))),
    );
    lines.extend(
        report.output.iter().map(|answer| format!("Output: {}", inert(&answer_text(answer)))),
    );
    let mut details = details.clone();
    for commit in &mut details.commits {
        commit.subject = subject(&commit.id).unwrap_or(std::mem::take(&mut commit.subject));
    }
    lines.extend(work(&details, MAX_LISTED_COMMITS));
    lines.extend(
        hosts::refused(&report.hosts)
            .map(|line| format!("{line} (see cofferdam show {})", report.id)),
    );
    lines.push(totals(std::slice::from_ref(report), took));
    lines.push(format!("Log: cofferdam logs {}", report.id));
    lines.extend(next_steps(&details));
    line(&lines.join("\n"));
}

pub(crate) fn details(details: &Details) {
    let (run, last) = (&details.summary, details.reports.last());
    let stop = run
        .stop
        .filter(|_| run.state != State::Running)
        .map(|stop| format!(" ({})", word_of(&stop)));
    let state = colour(run.state).bold().apply_to(word_of(&run.state));
    let mut lines = vec![format!("Run {}: {state}{}", run.id, stop.unwrap_or_default())];
    let is_settled =
        matches!(run.state, State::Landed | State::Proposed | State::Discarded | State::Running);
    let last = last.filter(|_| !is_settled);
    let facts = [
        ("Task", Some(describe_task(run))),
        ("Started", Some(format!("{} ({})", run.started_at, age(&run.started_at)))),
        ("Sandbox", Some(run.sandbox.clone())),
        ("Meant for", run.target.clone()),
        ("Commits on", run.branch.clone()),
        ("Proposed", run.pull_request.clone()),
        ("Overridden", run.overridden.map(|it| format!("the {}, by your landing", word_of(&it)))),
        ("Reason", last.and_then(|report| report.reason.clone())),
        ("Error", last.and_then(|report| Some(report.error.as_ref()?.message.clone()))),
        (
            "Output",
            details.reports.last().and_then(|report| report.output.as_ref().map(answer_text)),
        ),
        ("Session", details.conversations.last().map(|it| format!("{} ({})", it.id, it.agent))),
        (
            "Reply",
            details
                .reports
                .iter()
                .rev()
                .map(|report| report.reply.clone())
                .find(|it| !it.is_empty()),
        ),
    ];
    let warnings = details
        .reports
        .iter()
        .flat_map(|report| &report.warnings)
        .map(|it| ("Warning", Some(it.clone())));
    for (name, text) in facts.into_iter().chain(warnings) {
        let Some(text) = text.filter(|text| !text.is_empty()) else { continue };
        let shown: Vec<&str> = text.lines().take(20).collect();
        let more = if text.lines().nth(20).is_some() { "\n…" } else { "" };
        let text = inert(&(shown.join("\n") + more)).replace('\n', &format!("\n{:12}", ""));
        lines.push(format!("{:12}{text}", format!("{name}:")));
    }
    lines.extend(work(details, usize::MAX));
    lines.extend(hosts::table(details));
    let iterations = details.reports.iter().flat_map(|report| &report.iterations);
    lines.push(totals(
        &details.reports,
        Duration::from_millis(iterations.map(|it| it.duration_ms).sum()),
    ));
    lines.extend(next_steps(details));
    line(&lines.join("\n"));
}

fn answer_text(answer: &serde_json::Value) -> String {
    answer.as_str().map_or_else(|| answer.to_string(), str::to_owned)
}

fn headline(report: &Report) -> String {
    let commits = counted(report.commits.len(), "commit");
    let branch = inert(report.branch.as_deref().unwrap_or_default());
    let kept = match (report.commits.is_empty(), branch.is_empty()) {
        (true, true) => "no commits were made".to_owned(),
        (true, false) => format!("no commits were added to {branch}"),
        (false, true) => format!("{commits} on no branch"),
        (false, false) => format!("{commits} kept on {branch}"),
    };
    match report.outcome {
        Outcome::Landed => format!("{} {commits} on {branch}", style("Landed").green().bold()),
        Outcome::NoChanges => format!("{} {kept}", style("No changes:").bold()),
        Outcome::Parked => format!("{} {kept}", style("Parked:").yellow().bold()),
        Outcome::Failed => format!("{} {kept}", style("Failed:").red().bold()),
        Outcome::Cancelled => format!("{} {kept}", style("Cancelled:").yellow().bold()),
    }
}

fn work(details: &Details, max_commits: usize) -> Vec<String> {
    let hidden = details.commits.len().saturating_sub(max_commits);
    let mut lines = Vec::from_iter((hidden > 0).then(|| format!("  ({hidden} earlier)")));
    for commit in &details.commits[hidden..] {
        lines.push(format!("  {} {}", style(&commit.id[..7]).yellow(), inert(&commit.subject)));
    }
    lines.extend(
        details
            .summary
            .uncommitted
            .iter()
            .map(|name| format!("Uncommitted files are saved at {name}")),
    );
    lines.extend(format_saved_and_unsaved(details));
    lines.extend(format_paths("Protected paths changed", &details.protected_changes));
    lines.extend(format_build_scripts(&details.build_scripts));
    lines
}

/// Returns a line for each ref of other work, and for each reason why something is in no ref.
fn format_saved_and_unsaved(details: &Details) -> Vec<String> {
    let last_report = details.reports.last();
    let format_ref = |name: &String| {
        let report = last_report.filter(|report| report.ignored.as_ref() == Some(name));
        let label = format!("Ignored files are saved at {name}");
        let line = report.and_then(|report| format_paths(&label, &report.ignored_files));
        line.unwrap_or_else(|| format!("Also saved: {}", inert(name)))
    };
    let mut paths_by_reason = std::collections::BTreeMap::<_, Vec<String>>::new();
    for entry in last_report.iter().flat_map(|report| &report.unsaved) {
        paths_by_reason.entry(entry.reason).or_default().push(entry.path.clone());
    }
    let unsaved_lines = paths_by_reason
        .iter()
        .filter_map(|(reason, paths)| format_paths(&format!("Not saved ({reason})"), paths));
    details.saved.iter().map(format_ref).chain(unsaved_lines).collect()
}

pub(super) fn format_build_scripts(paths: &[String]) -> Option<String> {
    format_paths("Install or build scripts changed", paths)
}

/// Returns one line with `label` and the first `paths`, or `None` if there are none.
fn format_paths(label: &str, paths: &[String]) -> Option<String> {
    let (listed, omitted) = paths.split_at(paths.len().min(MAX_LISTED_PATHS));
    let suffix =
        if omitted.is_empty() { String::new() } else { format!(" and {} more", omitted.len()) };
    let listed = inert(&listed.join(", ")).replace('\n', "\\n");
    (!paths.is_empty()).then(|| format!("{label}: {listed}{suffix}"))
}

fn totals(reports: &[Report], took: Duration) -> String {
    let iterations = || reports.iter().flat_map(|report| &report.iterations);
    let tokens = iterations().filter_map(|it| Some(it.usage?.total())).reduce(u64::saturating_add);
    let machine = reports.last().and_then(|report| report.machine_cost.as_ref());
    let parts = [
        Some(counted(iterations().count(), "iteration")),
        Some(duration(took)),
        tokens.map(|tokens| format!("{tokens} tokens")),
        reports.iter().filter_map(Report::cost).reduce(|a, b| a + b).map(format_dollars),
        machine.map(|Money { amount, currency }| {
            format!("{amount:.4} {} for the machine", inert(currency))
        }),
    ];
    parts.into_iter().flatten().collect::<Vec<_>>().join(", ")
}

fn next_steps(details: &Details) -> Vec<String> {
    let (run, is_in_checkout) = (&details.summary, details.strategy == Strategy::Head);
    let about_run = |verb: &str| format!("cofferdam {verb} {}", run.id);
    let is_open = matches!(run.state, State::Parked | State::Failed | State::Cancelled);
    let is_waiting = run.branch.is_some()
        && (run.branch != run.target || matches!(details.strategy, Strategy::Branch(_)));
    let snapshot = run.uncommitted.as_deref().filter(|_| !is_in_checkout);
    let land_flag = if details.protected_changes.is_empty() { "" } else { " --allow-protected" };
    let steps = [
        (run.state == State::Running).then(|| (about_run("logs") + " --follow", "watch it")),
        (run.state == State::Interrupted).then(|| (about_run("recover"), "bring its work home")),
        (!details.commits.is_empty() && run.state != State::Discarded)
            .then(|| (about_run("diff"), "review the commits")),
        (is_open && is_waiting).then(|| match run.branch == run.target {
            true => (about_run("land") + land_flag, "land the whole branch on yours"),
            false => (about_run("land") + land_flag, "take them as they are"),
        }),
        (is_open && !is_in_checkout && run.stop != Some(Stop::Completed)).then(|| {
            (
                about_run("resume"),
                if run.stop == Some(Stop::Uncommitted) {
                    "carry on"
                } else {
                    "have the agent carry on"
                },
            )
        }),
        snapshot.map(|name| {
            (
                format!("git cherry-pick --no-commit {}", shell_word(name)),
                "get the uncommitted files",
            )
        }),
    ];
    let steps: Vec<(String, &str)> = steps.into_iter().flatten().collect();
    let Some(width) = steps.iter().map(|(command, _)| command.len()).max() else {
        return Vec::new();
    };
    let lines = steps.iter().map(|(command, purpose)| {
        format!("  {command:width$}  {}", style(format!("# {purpose}")).dim())
    });
    ["\nNext:".to_owned()].into_iter().chain(lines).collect()
}

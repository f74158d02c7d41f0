//! The page itself. Every value goes through maud, which escapes it.

use std::time::{Duration, SystemTime};

use cofferdam::{Contact, State};
use cofferdam_core::format_dollars;
use maud::{DOCTYPE, Html, html};

use super::facts::{Check, Commit, Row, Said, Stretch, format_variant};
use crate::Attempt;

const STATES: [State; 10] = [
    State::Landed,
    State::Proposed,
    State::NoChanges,
    State::Running,
    State::NotStarted,
    State::Parked,
    State::Cancelled,
    State::Interrupted,
    State::Failed,
    State::Discarded,
];
const ACTIVITIES: [(&str, &str); 4] =
    [("setup", "set-up"), ("agent", "agent"), ("check", "check"), ("idle", "waiting")];

pub(super) fn render(repository: &str, target: Option<&str>, rows: &[Row]) -> String {
    let stretches = || rows.iter().flat_map(|row| &row.story.stretches);
    let period = stretches().map(|it| it.from).min().zip(stretches().map(|it| it.to).max());
    let cost = rows.iter().filter_map(|row| row.task.cost()).reduce(|a, b| a + b);
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { "Cofferdam: " (repository) }
                style { (Html::from_already_escaped_const(include_str!("style.css"))) }
            }
            body {
                header {
                    h1 { (repository) @if let Some(target) = target { " " span.dim { "on " (target) } } }
                    p.totals {
                        @for state in STATES {
                            @let status = format_variant(state);
                            @let count = rows.iter().filter(|row| row.task.state == state).count();
                            @if count > 0 { span.badge.(status) { (count) " " (status) } }
                        }
                        @if let Some((from, to)) = period {
                            span { (length(from, to)) " from " (humantime::format_rfc3339_seconds(from).to_string().replace('T', " ").replace('Z', " UTC")) }
                        }
                        @if let Some(cost) = cost { span { (format_dollars(cost)) } }
                    }
                }
                (for_a_person(rows))
                @if let Some(period) = period { (timeline(rows, period)) }
                (render_build_scripts(rows))
                (refused_hosts(rows))
                @if !rows.is_empty() {
                    section {
                        h2 { "Details" }
                        @for (place, row) in rows.iter().enumerate() { (details(place, row)) }
                    }
                }
            }
        }
    };
    page.into_string()
}

fn for_a_person(rows: &[Row]) -> Html {
    let waiting: Vec<_> = rows.iter().enumerate().filter(|(_, row)| row.needs_a_person()).collect();
    html! {
        section #attention {
            h2 { "Needs you" }
            @if waiting.is_empty() { p.dim { @if rows.is_empty() { "There has been no run." } @else { "Nothing does." } } }
            @for (place, row) in waiting {
                article.(row.status()) {
                    h3 { (badge(row)) " " (link(place, row)) " " span.dim { (row.task.title) } }
                    @if let Some(problem) = row.task.problem().or(row.task.pull_request.as_deref()) { pre { (problem) } }
                    @if let Some(hint) = row.task.error.as_ref().and_then(|error| error.hint.as_ref()) { p { (hint) } }
                    @if let Some(id) = &row.task.id {
                        p.next {
                            @if row.task.state == State::Interrupted { code { "cofferdam recover " (id) } }
                            code { "cofferdam show " (id) }
                            @if !row.commits.is_empty() { code { "cofferdam diff " (id) } }
                        }
                    }
                }
            }
        }
    }
}

fn timeline(rows: &[Row], (start, end): (SystemTime, SystemTime)) -> Html {
    let seconds = |from, to: SystemTime| to.duration_since(from).unwrap_or_default().as_secs_f64();
    let percent = |from, to| 100.0 * seconds(from, to) / seconds(start, end).max(0.001);
    html! {
        section #timeline {
            h2 {
                "Timeline"
                span.legend { @for (class, name) in ACTIVITIES { span { i.(class) {} (name) } } }
            }
            table {
                thead { tr { th { "Task" } th { "State" } th.bar { span { "0" } span { (length(start, end)) } } th.number { "Time" } th.number { "Lines" } th.number { "Cost" } } }
                tbody {
                    @for (place, row) in rows.iter().enumerate() {
                        @let stretches = &row.story.stretches;
                        tr {
                            td.name { (link(place, row)) }
                            td { (badge(row)) }
                            td.bar { div {
                                @for &Stretch { activity, from, to } in stretches {
                                    i.(activity) style=(format!("left:{:.2}%;width:{:.2}%", percent(start, from), percent(from, to))) {}
                                }
                            } }
                            td.number { @if !stretches.is_empty() { (time(stretches.iter().map(|it| seconds(it.from, it.to)).sum())) } }
                            td.number { (lines(&row.commits)) }
                            td.number { (row.task.cost().map(format_dollars).unwrap_or_default()) }
                        }
                    }
                }
            }
        }
    }
}

fn render_build_scripts(rows: &[Row]) -> Html {
    html! {
        @if rows.iter().any(|row| !row.task.build_scripts.is_empty()) {
            section #build-scripts {
                h2 { "Install and build scripts changed" }
                table { tbody {
                    @for (index, row) in rows.iter().enumerate() {
                        @for path in &row.task.build_scripts {
                            tr { td { code { (path) } } td { (link(index, row)) } }
                        }
                    }
                } }
            }
        }
    }
}

fn refused_hosts(rows: &[Row]) -> Html {
    let refused =
        Contact::totals(rows.iter().flat_map(|row| &row.task.hosts).filter(|it| it.refused > 0));
    html! {
        @if !refused.is_empty() {
            section #hosts {
                h2 { "Refused hosts" }
                table { tbody {
                    @for contact in &refused {
                        @let asked = |row: &Row| row.task.hosts.iter().any(|it| it.refused > 0 && (&it.host, it.port) == (&contact.host, contact.port));
                        tr {
                            td { code { (contact.address()) } }
                            td.number { (contact.refused) "×" }
                            td { @if let Some(why) = contact.refusal { (why) } }
                            td { @for (place, row) in rows.iter().enumerate().filter(|(_, row)| asked(row)).take(5) { (link(place, row)) " " } }
                        }
                    }
                } }
            }
        }
    }
}

fn details(place: usize, row @ Row { task, commits, story, .. }: &Row) -> Html {
    let tokens =
        task.iterations.iter().filter_map(|it| Some(it.usage?.total())).reduce(u64::saturating_add);
    let facts = [
        ("Run", task.id.as_ref().map(ToString::to_string)),
        ("Branch", task.branch.clone()),
        ("Landed by you, overriding", row.overridden.map(format_variant)),
        ("Pull request", task.pull_request.clone()),
        ("Iterations", Some(task.iterations.len().to_string())),
        ("Tokens", tokens.map(|count| count.to_string())),
        ("Cost", task.cost().map(format_dollars)),
        ("Uncommitted", task.uncommitted.clone()),
    ];
    let (start, left_out, end) = &story.transcript;
    let said = |(class, text): &Said| html! { div.(class) { (text) } };
    html! {
        details open[row.needs_a_person()] {
            summary { (badge(row)) " " b { (task.task) } " " span.dim { (task.title) } }
            // A link to something inside makes a browser open the rest.
            dl id=(format!("task-{place}")) { @for (name, value) in facts { @if let Some(value) = value { div { dt { (name) } dd { (value) } } } } }
            @if let Some(problem) = task.problem().filter(|_| !row.needs_a_person()) { pre { (problem) } }
            @for warning in &task.warnings { p.notice { (warning) } }
            @if !task.attempts.is_empty() { (attempts(&task.attempts, row)) }
            @if !commits.is_empty() {
                h4 { "Commits" }
                table { tbody {
                    @for commit in commits {
                        tr {
                            td.hash { code { (format!("{:.7}", commit.id)) } }
                            td { (commit.subject) }
                            td.number { @if let Some([files, ..]) = commit.size { (files) @if files == 1 { " file" } @else { " files" } } }
                            td.number { (lines(std::slice::from_ref(commit))) }
                        }
                    }
                } }
            }
            @for Check { command, passed, last_lines } in &story.checks {
                h4 { "Check " code { (command) } " " @if *passed { span.added { "passed" } } @else { span.deleted { "failed" } } }
                @if !last_lines.is_empty() { pre.check { @for line in last_lines { (line) "\n" } } }
            }
            @if !start.is_empty() {
                h4 { "Transcript" }
                div.transcript {
                    @for line in start { (said(line)) }
                    @if *left_out > 0 { div.notice { (left_out) " lines are left out here: cofferdam logs has them" } }
                    @for line in end { (said(line)) }
                }
            }
        }
    }
}

fn attempts(attempts: &[Attempt], row: &Row) -> Html {
    html! {
        h4 { "Attempts" }
        table { tbody {
            @for it in attempts {
                tr {
                    td { (it.agent) }
                    td { @if let Some(id) = &it.id { code { (id) } } }
                    td { @if it.id == row.task.id { b { "chosen" } } @else if it.passed { "passed" } @else { "did not pass" } }
                    td.number { (time(it.duration_ms as f64 / 1000.0)) }
                    td.number { (it.changed_lines) " lines" }
                    td.number { (it.cost.map(format_dollars).unwrap_or_default()) }
                }
            }
        } }
    }
}

fn badge(row: &Row) -> Html {
    html! { span.badge.(row.status()) { (row.status()) } }
}

fn link(place: usize, row: &Row) -> Html {
    html! { a href=(format!("#task-{place}")) title=(row.task.title) { (row.task.task) } }
}

fn lines(commits: &[Commit]) -> Html {
    let sizes = commits.iter().filter_map(|commit| commit.size);
    let sum = sizes.reduce(|a, b| std::array::from_fn(|at| a[at] + b[at]));
    html! { @if let Some([_, added, deleted]) = sum { span.added { "+" (added) } " " span.deleted { "−" (deleted) } } }
}

fn length(from: SystemTime, to: SystemTime) -> String {
    time(to.duration_since(from).unwrap_or_default().as_secs_f64())
}

fn time(seconds: f64) -> String {
    match seconds {
        ..60.0 => format!("{seconds:.1}s"),
        _ => humantime::format_duration(Duration::from_secs(seconds as u64)).to_string(),
    }
}

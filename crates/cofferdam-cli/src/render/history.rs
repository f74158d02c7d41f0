//! Earlier runs, and what was done with them.

use std::fmt::Write as _;
use std::time::SystemTime;

use cofferdam::{
    ChangedFile, Collected, DeletedRef, Discarded, Landed, Outcome, RunId, State, Summary,
    format_dollars,
};
use console::{Style, measure_text_width, style, truncate_str};
use indicatif::HumanBytes;

use super::line;
use super::text::{counted, inert, word_of};

pub(super) fn colour(state: State) -> Style {
    match state {
        State::Landed => Style::new().green(),
        State::Running | State::Proposed => Style::new().cyan(),
        State::Parked | State::Cancelled => Style::new().yellow(),
        State::Failed | State::Interrupted | State::Unreadable => Style::new().red(),
        _ => Style::new(),
    }
}

pub(super) fn age(started_at: &str) -> String {
    let since = humantime::parse_rfc3339(started_at)
        .ok()
        .and_then(|time| SystemTime::now().duration_since(time).ok());
    let seconds = since.unwrap_or_default().as_secs();
    let (size, unit) = [(86_400, 'd'), (3600, 'h'), (60, 'm')]
        .into_iter()
        .find(|(size, _)| seconds >= *size)
        .unwrap_or((1, 's'));
    format!("{}{unit} ago", seconds / size)
}

pub(crate) fn table(runs: &[Summary], left_out: usize) {
    if runs.is_empty() && left_out == 0 {
        return line("No runs.");
    }
    let heading =
        ["ID", "STARTED", "STATE", "COMMITS", "COST", "BRANCH", "TASK"].map(str::to_owned);
    let cells = runs.iter().map(|run| {
        let is_counted =
            !matches!(run.state, State::Running | State::Interrupted | State::Unreadable);
        let dirty = if run.uncommitted.is_some() { " +files" } else { "" };
        [
            run.id.to_string(),
            age(&run.started_at),
            word_of(&run.state),
            if is_counted { format!("{}{dirty}", run.commit_count) } else { "?".to_owned() },
            run.cost.map(format_dollars).unwrap_or_default(),
            inert(run.branch.as_ref().or(run.target.as_ref()).map_or("", |name| name)).into_owned(),
            inert(&describe_task(run)).replace(['\n', '\t'], " "),
        ]
    });
    let rows: Vec<[String; 7]> = [heading].into_iter().chain(cells).collect();
    let widths: [usize; 6] = std::array::from_fn(|column| {
        rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0)
    });
    let columns = console::Term::stdout().size_checked().map(|(_, columns)| usize::from(columns));
    let room =
        columns.map(|columns| columns.saturating_sub(widths.iter().sum::<usize>() + 12).max(20));
    let colours = [Style::new().bold()].into_iter().chain(runs.iter().map(|run| colour(run.state)));
    let mut text = String::new();
    for (row, colour) in rows.iter().zip(colours) {
        for (column, (cell, width)) in row.iter().zip(widths).enumerate() {
            let _ = if column == 2 {
                write!(text, "{:width$}  ", colour.apply_to(cell))
            } else {
                write!(text, "{cell:width$}  ")
            };
        }
        let fits = |room: &usize| measure_text_width(&row[6]) <= *room;
        text += &room
            .filter(|room| !fits(room))
            .map_or(row[6].as_str().into(), |room| truncate_str(&row[6], room, "…"));
        text.push('\n');
    }
    if left_out > 0 {
        text += &format!("({left_out} more: --all lists them)\n");
    }
    line(text.trim_end());
}

/// Returns the first line of the prompt of `run`, after its task's id if it has one.
pub(super) fn describe_task(run: &Summary) -> String {
    run.task_id.as_ref().map_or_else(|| run.task.clone(), |id| format!("{id}: {}", run.task))
}

/// Returns the state of `run`, with the branch or the pull request that has its commits.
pub(super) fn describe_state(run: &Summary) -> String {
    let location = match (run.state, &run.branch, &run.pull_request) {
        (State::Proposed, _, Some(url)) => format!(" in {url}"),
        (State::Landed | State::Parked, Some(branch), _) => format!(" on {branch}"),
        _ => String::new(),
    };
    let overridden = run.overridden.map(|it| format!(", by you, overriding the {}", word_of(&it)));
    format!("{}{}{}", word_of(&run.state), inert(&location), overridden.unwrap_or_default())
}

pub(crate) fn changed_files(files: &[ChangedFile]) {
    for ChangedFile { path, added, deleted, .. } in files {
        let lines = added
            .zip(*deleted)
            .map_or("binary".to_owned(), |(added, deleted)| format!("+{added} -{deleted}"));
        line(&format!("{lines:>13}  {}", inert(path).replace('\n', "\\n")));
    }
}

pub(crate) fn landed(landed: &Landed) {
    let branch = inert(landed.branch.as_deref().unwrap_or_default());
    match (landed.outcome, &landed.reason) {
        (_, Some(reason)) => {
            line(&format!("{} {}", style("Still parked:").yellow().bold(), inert(reason)));
            let next = match (landed.secret, landed.protected) {
                (true, _) => " --allow-secrets",
                (_, true) => " --allow-protected",
                _ => "",
            };
            line(&format!(
                "The commits are on {branch}. Once that is seen to: cofferdam land {}{next}",
                landed.id
            ));
        }
        (Outcome::Landed, _) => {
            line(&format!("{} run {} on {branch}", style("Landed").green().bold(), landed.id))
        }
        _ => line(&format!("Run {} has no commits to land.", landed.id)),
    }
    if let Some(text) = super::summary::format_build_scripts(&landed.build_scripts) {
        line(&text);
    }
    if let Some(name) = &landed.uncommitted {
        line(&format!("For its uncommitted files: git cherry-pick --no-commit {name}"));
    }
}

pub(crate) fn discarded(discarded: &Discarded) {
    line(&format!("Discarded run {}", discarded.id));
    for DeletedRef { name, commit } in &discarded.deleted {
        line(&format!("  deleted {} (was {commit:.10})", inert(name)));
    }
    if !discarded.deleted.is_empty() {
        line("Until git prunes them, each comes back with: git branch NAME COMMIT");
    }
    if let Some(branch) = &discarded.kept {
        line(&format!("The branch {} stays as it is.", inert(branch)));
    }
    if let Some(name) = &discarded.users_files {
        line(&format!("What you had not committed before the run stays at {name}"));
        line(&format!("  to get it back: git cherry-pick --no-commit {name}"));
        line(&format!("  to delete it:   git update-ref -d {name}"));
    }
}

pub(crate) fn collected(collected: &Collected, is_dry: bool) {
    let ids = |ids: &[RunId]| ids.iter().map(RunId::to_string).collect::<Vec<_>>();
    let deeds = [
        ("Recovered", "Would recover", "interrupted run", ids(&collected.recovered)),
        ("Deleted", "Would delete", "expired machine", ids(&collected.expired)),
        ("Deleted", "Would delete", "merged parking branch", collected.branches.clone()),
        ("Forgot", "Would forget", "old run", ids(&collected.removed)),
        (
            "Kept, for unlanded work,",
            "Would keep, for unlanded work,",
            "old run",
            ids(&collected.kept),
        ),
    ];
    let mut deeds = deeds.into_iter().filter(|(.., names)| !names.is_empty()).peekable();
    if collected.object_cache_bytes > 0 {
        let verb = if is_dry { "Would delete" } else { "Deleted" };
        line(&format!("{verb} {} of cached history", HumanBytes(collected.object_cache_bytes)));
    } else if deeds.peek().is_none() {
        line("There is nothing to clear away.");
    }
    for (did, would, noun, names) in deeds {
        let more = if names.len() > 10 { ", …" } else { "" };
        let listed = names[..names.len().min(10)].join(", ");
        line(&format!(
            "{} {}: {listed}{more}",
            if is_dry { would } else { did },
            counted(names.len(), noun)
        ));
    }
}

//! Which task starts when.

use std::borrow::Cow;
use std::time::SystemTime;

use cofferdam::{Outcome, Result, Stop};
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;

use crate::graph::{Barrier, TaskGraph};
use crate::journal::{self, Entry, Latest};
use crate::shop::{Shop, Speaker};
use crate::source::TaskList;
use crate::{News, Task, TaskReport, admission, course, host};

pub(crate) async fn run(shop: &Shop) -> Result<Vec<TaskReport>> {
    let started_at = humantime::format_rfc3339_millis(SystemTime::now()).to_string();
    let TaskList { tasks, mut barriers, warnings } = shop.backlog.source.load_tasks(shop).await?;
    if shop.backlog.is_unordered {
        barriers.clear();
    }
    for warning in &warnings {
        shop.say(&Speaker::default(), News::Warning(&warning.message));
    }
    let was_done = |id: &str| {
        journal::read::<Entry>(&shop.journal.task(id))
            .is_ok_and(|it| it.is_some_and(|it| it.done.is_some()))
    };
    let mut graph = TaskGraph::new(&tasks, &barriers, was_done)?;
    let _lock = shop.lock_and_prepare(&tasks).await?;
    admission::admit(shop, &tasks).await?;

    let waiting =
        |task: &Task| TaskReport::not_started(&task.id, "the backlog has not come to it".into());
    let mut latest = Latest {
        started_at,
        target: shop.target.clone(),
        tasks: tasks.iter().map(waiting).collect(),
    };
    publish(shop, &latest)?;
    shop.say(&Speaker::default(), News::Listed(&tasks, shop.jobs));

    let mut running = FuturesUnordered::new();
    loop {
        while running.len() < shop.jobs
            && let Some(task_index) = graph.pop_ready()
        {
            let blocker = graph.get_blocker(task_index).map(|index| &tasks[index]);
            let task = match shop.backlog.pull_request {
                Some(_) if blocker.is_none() => {
                    Cow::Owned(expand_after(&tasks, task_index, &barriers))
                }
                _ => Cow::Borrowed(&tasks[task_index]),
            };
            running.push(async move { (task_index, course::follow(shop, &task, blocker).await) });
        }
        let Some((task_index, mut report)) = running.next().await else { break };
        graph.finish_task(task_index, report.has_passed());
        let own_warnings =
            warnings.iter().filter(|warning| warning.task_id.as_ref() == Some(&report.task));
        report.warnings.extend(own_warnings.map(|warning| warning.message.clone()));
        shop.say(&Speaker { task: report.task.clone(), attempt: None }, News::Ended(&report));
        latest.tasks[task_index] = report;
    }
    // Each task's own journal has what matters.
    let _ = publish(shop, &latest);
    setup_fault(&latest.tasks).map_or(Ok(latest.tasks), Err)
}

/// Returns the task at `task_index` with the tasks behind its `barriers` in its `after`, so that its pull request
/// starts from theirs.
fn expand_after(tasks: &[Task], task_index: usize, barriers: &[Barrier]) -> Task {
    let own_barriers = barriers.iter().filter(|barrier| barrier.later.contains(&task_index));
    let earlier_tasks = own_barriers.flat_map(|barrier| &tasks[barrier.earlier.clone()]);
    let mut task = tasks[task_index].clone();
    task.after.extend(earlier_tasks.map(|earlier| earlier.id.clone()));
    task
}

fn publish(shop: &Shop, latest: &Latest) -> Result<()> {
    if shop.backlog.is_aside {
        return Ok(());
    }
    let mut kept = latest.clone();
    for task in &mut kept.tasks {
        task.error = task.error.take().map(host::strip_command_output);
    }
    journal::write(&shop.journal.latest(), &kept)
}

/// The error of a backlog in which no sandbox or agent would start.
fn setup_fault(reports: &[TaskReport]) -> Option<cofferdam::Error> {
    let mut tried = reports.iter().filter(|it| !it.skipped && it.stop != Stop::NotStarted);
    let failed = tried.clone().find(|it| it.outcome == Outcome::Failed)?;
    tried.all(|it| it.id.is_none()).then(|| failed.error.clone())?
}

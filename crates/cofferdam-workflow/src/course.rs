//! One task, from what its journal says to its delivery.

use std::path::PathBuf;
use std::sync::{Mutex, MutexGuard, PoisonError};

use cofferdam::{Command, Outcome, Result, Stop, fill_command};

use crate::journal::{self, Entry, Progress};
use crate::line::{Aim, Line};
use crate::shop::Shop;
use crate::step::TASK_ID;
use crate::{Task, TaskReport, attempts, host, pull_request};

pub(crate) struct Course<'a> {
    pub(crate) shop: &'a Shop,
    pub(crate) task: &'a Task,
    path: PathBuf,
    entry: Mutex<Entry>,
}

/// `hindrance` is a task that this one comes after, and that is not done.
pub(crate) async fn follow(shop: &Shop, task: &Task, hindrance: Option<&Task>) -> TaskReport {
    let followed = async {
        let course = Course::open(shop, task)?;
        let done = course.entry().done.clone();
        let mut report = match (done, course.reason_to_wait(hindrance)) {
            (Some(done), _) => TaskReport { skipped: true, ..done },
            (None, Some(report)) => return Ok(report),
            (None, None) => course.perform().await?,
        };
        report.error = course.announce(&report).await.err().or(report.error);
        Ok(report)
    };
    let mut report =
        followed.await.unwrap_or_else(|error| TaskReport::of(&task.id, Err(error), None));
    report.refresh_state(&shop.backlog.repo);
    report
}

impl<'a> Course<'a> {
    fn open(shop: &'a Shop, task: &'a Task) -> Result<Self> {
        let (path, fingerprint, target) =
            (shop.journal.task(&task.id), task.fingerprint(), shop.target.clone());
        let earlier =
            if shop.backlog.starts_afresh { None } else { journal::read::<Entry>(&path)? };
        // Work for another prompt or another branch is left where it is.
        let earlier = earlier.filter(|it| {
            it.done.is_some()
                || shop.backlog.resumed_run.is_some()
                || (it.fingerprint == fingerprint && it.target == target)
        });
        let mut entry = earlier.unwrap_or(Entry { fingerprint, target, ..Entry::default() });
        // A finished task needs no secret, so its variables may have been unset.
        if entry.done.is_none() {
            entry = journal::restore_references(&path, &entry, &shop.redactor)?;
        }
        entry.lines.resize(entry.lines.len().max(shop.contenders.len()), Progress::default());
        Ok(Self { shop, task, path, entry: Mutex::new(entry) })
    }

    pub(crate) fn entry(&self) -> MutexGuard<'_, Entry> {
        self.entry.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Changes the journal, on disk too.
    pub(crate) fn note(&self, change: impl FnOnce(&mut Entry)) -> Result<()> {
        let mut entry = self.entry();
        change(&mut entry);
        journal::write_with_references(&self.path, &*entry, &self.shop.redactor)
    }

    fn reason_to_wait(&self, hindrance: Option<&Task>) -> Option<TaskReport> {
        let mut report = TaskReport::blank(&self.task.id);
        match (self.shop.check_cancel(), self.shop.purse.cause(), hindrance) {
            (Err(_), ..) => report.outcome = Outcome::Cancelled,
            (_, Some((_, reason)), _) => report.reason = Some(reason),
            (.., Some(other)) => {
                report.reason = Some(format!("it comes after task {}, which is not done", other.id))
            }
            _ => return None,
        }
        let entry = self.entry();
        report.title.clone_from(&entry.title);
        report.id = entry.lines.iter().find_map(|attempt| attempt.run.clone());
        Some(report)
    }

    async fn perform(&self) -> Result<TaskReport> {
        let shop = self.shop;
        let (aim, base) = match shop.backlog.pull_request {
            None => (Aim::Land, None),
            Some(_) => match pull_request::base_for(shop, self.task).await? {
                Ok(base) => (Aim::Pass, base),
                Err(reason) => return Ok(TaskReport::not_started(&self.task.id, reason)),
            },
        };
        let resumed_index =
            shop.backlog.resumed_run.as_ref().and_then(|id| self.entry().find_attempt_index(id));
        let lines: Vec<Line> = resumed_index
            .map_or(0..shop.contenders.len(), |index| index..index + 1)
            .map(|number| Line::new(self, number, base.clone()))
            .collect();
        let mut report = match &lines[..] {
            [only] => only.work(aim).await,
            several => attempts::compete(several, aim).await,
        };
        report.title.clone_from(&self.entry().title);
        if let Some(remote) = &shop.backlog.pull_request
            && report.outcome == Outcome::Landed
            && report.branch.as_ref() != Some(&shop.target)
        {
            self.open_pull_request(remote, &mut report).await;
        }
        if report.has_passed() {
            report.stop = Stop::Completed;
            let owes_hook =
                report.outcome == Outcome::Landed && shop.backlog.on_delivered.is_some();
            // The work is delivered all the same, and the next backlog finds that out.
            let noted = self
                .note(|entry| (entry.done, entry.owes_hook) = (Some(report.clone()), owes_hook));
            report.warnings.extend(noted.err().map(|error| error.message));
        }
        Ok(report)
    }

    /// Opens the pull request for `report` on `remote`, and records the result in both the report and
    /// the run's record.
    async fn open_pull_request(&self, remote: &str, report: &mut TaskReport) {
        let result = pull_request::open(self.shop, remote, report).await;
        if let Some(run) = report.find_run(&self.shop.backlog.repo) {
            let recorded = match &result {
                Ok(url) => run.record_pull_request(url).await,
                Err(error) => run.record_error(host::strip_command_output(error.clone())).await,
            };
            report.warnings.extend(recorded.err().map(|error| error.message));
        }
        match result {
            Ok(url) => report.pull_request = Some(url),
            Err(error) => report.fail(error),
        }
    }

    /// Runs `on_delivered`, unless it has succeeded for this task.
    async fn announce(&self, report: &TaskReport) -> Result<()> {
        let Some(hook) = hook_for(self.shop, self.task, report).filter(|_| self.entry().owes_hook)
        else {
            return Ok(());
        };
        host::run_delivery_command(self.shop, hook?).await.map_err(|error| {
            let advice = error.hint.clone().unwrap_or_default();
            error.with_hint(format!(
                "the task is delivered; run the backlog again to have the command tried again\n{advice}"
            ))
        })?;
        self.note(|entry| entry.owes_hook = false)
    }
}

/// `on_delivered` with its arguments, which are also variables for a script of the user's.
pub(crate) fn hook_for(shop: &Shop, task: &Task, report: &TaskReport) -> Option<Result<Command>> {
    let own = [
        (TASK_ID, Some(task.id.clone())),
        ("RUN_ID", report.id.as_ref().map(ToString::to_string)),
        ("BRANCH", report.branch.clone()),
        ("COMMIT", report.commits.last().cloned()),
        ("URL", report.pull_request.clone()),
    ];
    let own = own.map(|(key, value)| (key.to_owned(), value.unwrap_or_default()));
    let env = own.iter().map(|(key, value)| (format!("COFFERDAM_{key}"), value)).collect();
    let args = shop.backlog.args.clone().into_iter().chain(task.args.clone()).chain(own).collect();
    let command = fill_command(shop.backlog.on_delivered.as_ref()?, &args).map_err(|mut error| {
        error.message = format!("task {}, `on_delivered`: {error}", task.id);
        error
    });
    Some(command.map(|command| command.envs(&env)))
}

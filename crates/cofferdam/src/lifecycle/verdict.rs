//! The end of a run: what became of the work, in a report.

use std::collections::HashSet;

use cofferdam_core::{Error, ErrorKind, Event, Outcome, Phase, Report, Result, Stop};
use cofferdam_git::Oid;

use super::session::{Session, Work};
use crate::Strategy;

/// How the loop ended, when it was not by an error.
pub(super) enum Ending {
    Finished,
    Unfinished(Stop, String),
}

/// What earlier runs and commands in the sandbox had done.
pub(super) struct Before {
    commits: HashSet<Oid>,
    side_work: Vec<String>,
    moves: u32,
}

impl Session {
    pub(super) fn so_far(&self) -> Before {
        Before {
            commits: self.commits_from_before(),
            side_work: if self.resumed.is_some() && self.plan.options.worktree.is_none() {
                Vec::new()
            } else {
                self.vault.saved().side_work.clone()
            },
            moves: self.delivery.moves,
        }
    }

    /// The end of every run: save, land or park, and report.
    pub(super) async fn conclude(
        &mut self,
        mut report: Report,
        mut ending: Result<Ending>,
        before: &Before,
    ) -> Result<Report> {
        if self.work == Work::Unsaved
            && let Err(mut trouble) = self.save().await
        {
            // Where the work is matters most, so this error leads.
            if let Err(first) = ending {
                trouble.message += &format!("\nbefore that: {first}");
            }
            ending = Err(trouble);
        }
        self.events.phase(Phase::Landing);
        let mut refusal = None;
        if matches!(ending, Ok(Ending::Finished))
            || matches!(self.plan.options.strategy, Strategy::Branch(_))
        {
            refusal = self.deliver_work().await.err();
        }
        match self.secure().await {
            Ok(branch) => report.branch = branch,
            Err(trouble) if ending.is_ok() => ending = Err(trouble),
            Err(trouble) => self.events.warn(trouble.message),
        }
        self.list_work(&mut report, before);
        self.list_build_scripts(&mut report).await;

        let saved = self.vault.saved();
        let changed = !report.commits.is_empty() || self.delivery.moves > before.moves;
        let only_aside = saved.side_work.iter().any(|name| !before.side_work.contains(name));
        let (outcome, stop, reason) = match ending {
            Err(error) => match brake(error.kind) {
                Some(stop) => (Outcome::Parked, stop, Some(error.message)),
                None => return Err(self.fail(report, error)),
            },
            Ok(Ending::Unfinished(stop, reason)) => (Outcome::Parked, stop, Some(reason)),
            Ok(Ending::Finished) if refusal.is_some() => {
                (Outcome::Parked, Stop::Completed, refusal)
            }
            Ok(Ending::Finished) if changed => (Outcome::Landed, Stop::Completed, None),
            Ok(Ending::Finished) if only_aside => (
                Outcome::Parked,
                Stop::Completed,
                Some(
                    "all the agent's work is on a side branch, a tag, a worktree or a stash, or in a submodule".into(),
                ),
            ),
            Ok(Ending::Finished) => (Outcome::NoChanges, Stop::Completed, None),
        };
        // In a worktree, the earlier commits are those of the caller's own steps.
        if outcome == Outcome::NoChanges && self.plan.options.worktree.is_none() {
            self.mention_waiting_commits().await;
        }
        (report.outcome, report.stop) = (outcome, stop);
        report.reason = reason;
        Ok(self.publish(report))
    }

    fn list_work(&self, report: &mut Report, before: &Before) {
        let commits = self.vault.saved().commits.iter();
        let own = commits.filter(|commit| {
            !before.commits.contains(&commit.id) && !self.record.merges.contains(&commit.id)
        });
        report.commits = own.map(|commit| commit.id.to_string()).collect();
        (report.uncommitted, report.saved) = (self.vault.snapshot_ref(), self.vault.other_refs());
    }

    /// That this run changed nothing must not hide what earlier ones left on its branch.
    async fn mention_waiting_commits(&mut self) {
        let (plan, head) = (self.plan.clone(), self.vault.saved().head.clone());
        if let (Strategy::Branch(name), Some(users)) = (&plan.options.strategy, &plan.head.branch)
            && head != self.seed.base
            && plan.repository.is_ancestor(&head, &plan.head.commit).await == Ok(false)
        {
            self.events.warn(format!(
                "{name} has earlier commits that {users} lacks: `cofferdam land {}` lands them",
                plan.id
            ));
        }
    }

    /// For a sandbox that failed before any agent ran.
    pub(super) async fn fail_early(&mut self, error: Error) -> Error {
        let mut report = Report::new(self.plan.id.clone(), self.plan.provider.label());
        if self.resumed.is_some() {
            // Closing tries again, and reports a failure.
            report.branch = self.secure().await.unwrap_or_default();
            self.list_work(&mut report, &self.so_far());
        }
        self.fail(report, error)
    }

    pub(super) fn fail(&mut self, mut report: Report, error: Error) -> Error {
        let mut error = self.events.redacted(error);
        report.outcome =
            if error.kind == ErrorKind::Cancelled { Outcome::Cancelled } else { Outcome::Failed };
        report.stop = match error.kind {
            ErrorKind::Cancelled => Stop::Cancelled,
            ErrorKind::IdleTimeout => Stop::IdleTimeout,
            ErrorKind::Output => Stop::InvalidOutput,
            ErrorKind::Hook => Stop::HookFailed,
            ErrorKind::OutOfMemory => Stop::OutOfMemory,
            ErrorKind::Agent | ErrorKind::Credentials => Stop::AgentError,
            kind => brake(kind).unwrap_or(Stop::Error),
        };
        report.error = Some(error.clone());
        error.report = Some(Box::new(self.publish(report).to_redacted()));
        error
    }

    /// Records and emits `report` with its secrets redacted, and returns it unredacted.
    pub(super) fn publish(&mut self, mut report: Report) -> Report {
        self.resumed = None;
        self.report_ignored_and_unsaved(&mut report);
        report.hosts = self.take_contacts();
        report.warnings = std::mem::take(&mut self.events.warnings);
        report.machine_cost = self.rent.cost();
        report.set_redactor(self.events.redactor.clone());
        self.record.runs.push(report.to_redacted());
        if let Err(trouble) = self.record.write() {
            report.warnings.push(trouble.message);
        }
        self.events.emit(Event::Finished { report: Box::new(report.to_redacted()) });
        report
    }
}

/// A limit that the user set, or the model's service, stopped the run: it is unfinished, not failed.
fn brake(kind: ErrorKind) -> Option<Stop> {
    match kind {
        ErrorKind::TimeLimit => Some(Stop::TimeLimit),
        ErrorKind::TimeToLive => Some(Stop::TimeToLive),
        ErrorKind::Budget => Some(Stop::Budget),
        ErrorKind::RateLimit | ErrorKind::Overloaded => Some(Stop::RateLimited),
        _ => None,
    }
}

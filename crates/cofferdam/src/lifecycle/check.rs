//! Runs the user's check on the committed files.

use std::time::{Duration, Instant};

use cofferdam_core::{Command, Env, Event, Phase, Result, Stop};

use super::cancel::Cancel;
use super::commands::Background;
use super::judge::Rejection;
use super::outage::MAX_OUTAGE_RETRIES;
use super::session::{Session, live};
use super::{Errand, instructions};
use crate::Strategy;

/// A shell command that must pass before work lands.
pub(super) struct CheckCommand<'a> {
    pub(super) script: &'a str,
    /// The variables of the run, on top of the sandbox's.
    pub(super) job: Option<&'a super::Job>,
    pub(super) timeout: Duration,
}

impl Session {
    /// Runs `check`. `merged_branch` is the branch whose merge with the work is checked out, if any.
    pub(super) async fn run_check(
        &mut self,
        check: &CheckCommand<'_>,
        merged_branch: Option<&str>,
        cancel: &Cancel,
    ) -> Result<Result<(), Rejection>> {
        let mut outage_count = 0;
        loop {
            // The machine may be a new one, if the last was lost while the work was being saved.
            Box::pin(self.ensure_ready(cancel)).await?;
            self.begin_check().await?;
            let started_at = Instant::now();
            let result = self.execute_check(check, merged_branch, cancel).await;
            if result.is_ok()
                || outage_count == MAX_OUTAGE_RETRIES
                || !self.wait_out_outage(started_at, cancel).await?
                || !self.revive_machine().await?
            {
                return result;
            }
            outage_count += 1;
            self.end_check().await?;
        }
    }

    /// Runs `check` once, after [`begin_check`](Self::begin_check), and restores the workspace.
    async fn execute_check(
        &mut self,
        check: &CheckCommand<'_>,
        merged_branch: Option<&str>,
        cancel: &Cancel,
    ) -> Result<Result<(), Rejection>> {
        let env = match check.job {
            Some(job) => self.job_env(job),
            None => self.sandbox_env(&Env::default()),
        };
        let errand = Errand::new(Command::shell(check.script).envs(&env), check.timeout);
        let runner = live(&self.runner)?;
        let check_result = errand
            .run_shown(check.script, runner, &mut self.events, cancel, Background::Kill)
            .await;
        let restore_result = self.end_check().await;
        let memory_kills = self.note_memory_kills().await.map(|warning| format!("\n{warning}"));
        let check_result = check_result?;
        restore_result?;
        self.events.emit(Event::Checked { passed: check_result.is_ok() });
        Ok(check_result.map_err(|failure| {
            let failure =
                format!("`{}` {failure}{}", check.script, memory_kills.unwrap_or_default());
            let merged = merged_branch.map(|name| format!("merged with {name}, "));
            let merged = merged.unwrap_or_default();
            let has_uncommitted_files = self.vault.saved().snapshot.is_some();
            Rejection {
                stop: Stop::CheckFailed,
                reason: format!("{merged}the check {failure}"),
                feedback: Some(instructions::build_check_feedback(
                    &format!("{merged}{failure}"),
                    has_uncommitted_files,
                )),
            }
        }))
    }

    /// Leaves only the committed files in the workspace.
    pub(super) async fn begin_check(&mut self) -> Result<()> {
        // What is written while the check runs is thrown away, so no guest may be writing.
        if self.close_door().await {
            self.save().await?;
        }
        self.events.phase(Phase::Checking);
        if self.plan.options.strategy != Strategy::Head {
            self.vault.set_aside(live(&self.runner)?).await?;
        }
        Ok(())
    }

    /// What a check changes must not help the next one to pass.
    pub(super) async fn end_check(&mut self) -> Result<()> {
        let runner = live(&self.runner)?;
        let restored = match self.plan.options.strategy {
            Strategy::Head => self.vault.disown_new_changes(runner).await,
            _ => self.vault.restore(runner).await,
        };
        self.open_door();
        restored
    }
}

//! Bringing home the work of a run whose process is gone, through the same saving and closing.

use std::sync::Arc;
use std::time::Duration;

use cofferdam_core::{
    Env, Error, ErrorKind, Event, Iteration, Outcome, Phase, Project, Provider, Report, Result,
    SandboxSpec, Stop,
};

use cofferdam_git::{Agent, Repository, Vault, workspace_mount};

use super::attendance::on_console;
use super::session::{Session, Work};
use super::{Plan, Task, door, folder};
use crate::history::{Claim, EVENTS_FILE, Log, Record, Workspace};
use crate::{Closed, Land, Strategy};

/// What a dead process had asked of git or of an engine goes on without it for a moment.
const SETTLING_TIME: Duration = Duration::from_secs(2);

/// Returns the report of the run as it now stands.
pub(crate) async fn recover(plan: Plan, (claim, mut record): (Claim, Record)) -> Result<Report> {
    let plan = Arc::new(plan);
    record.require_sandbox_is_ours(&plan.repository)?;
    if let Some(closed) = &record.closed {
        // Its work is safe, but it may have died while it cleaned up.
        if claim.is_marked_open() {
            demolish(&record, &*plan.provider).await?;
            Vault::reopen(&plan.repository, &plan.id, &record.seed).await?.release().await?;
            claim.mark_clean();
        }
        return Ok(record
            .list_reports()
            .pop()
            .unwrap_or_else(|| report_of(&record, closed.clone())));
    }
    plan.cancel().guard(plan.repository.settle_landing()).await?;
    follow_move(&mut record, &plan.repository)?;
    let mut session = Session::reopen(plan, (claim, record)).await?;
    session.knows_secrets = false;
    session.fetch_what_is_left().await.map_err(|error| session.events.redacted(error))?;
    let mut report = session.report_recovery().await?;
    if let Err(trouble) = session.close().await {
        report.warnings.push(trouble.message);
    }
    Ok(report)
}

/// Opens a shell in the sandbox of an interrupted run, and leaves the run as it was.
pub(crate) async fn shell_in_kept(plan: Plan, (claim, mut record): (Claim, Record)) -> Result<()> {
    let (plan, id) = (Arc::new(plan), record.id.clone());
    let gone = |hint: String| {
        Error::new(ErrorKind::Record, format!("run {id} has no sandbox any more")).with_hint(hint)
    };
    if record.closed.is_some() {
        return Err(gone(format!("`cofferdam show {id}` says where its work is")));
    }
    let unrecovered = || gone(format!("`cofferdam recover {id}` brings home what was saved"));
    record.require_sandbox_is_ours(&plan.repository)?;
    follow_move(&mut record, &plan.repository)?;
    let is_there = plan.is_isolated() || record.sandbox_folder.join("workspace").exists();
    let workspace = record.workspace.clone().filter(|_| is_there).ok_or_else(unrecovered)?;
    let mut session = Session::reopen(plan.clone(), (claim, record)).await?;
    session.spec = Some(session.spec_for(workspace));
    let cancel = plan.cancel();
    let revived = cancel.guard(session.revive_machine()).await;
    let connected = session.ensure_gateway(&Env::default(), &cancel).await;
    // A repository that fails its test is a good reason to want a shell.
    let visited = match &session.runner {
        Some(runner) => {
            match connected.and_then(|()| door::shell(&session.sandbox_env(&Env::default()))) {
                Ok(shell) => on_console(runner, shell, &cancel).await,
                Err(error) => Err(error),
            }
        }
        None => Err(revived.err().unwrap_or_else(unrecovered)),
    };
    session.gateway.disconnect();
    if plan.is_isolated() {
        plan.provider.keep(&plan.id);
    } else {
        session.reclaim_files().await;
        plan.provider.destroy(&plan.id).await?;
    }
    visited.map(drop)
}

/// Destroys a run's sandbox and its folder, with whatever they hold.
pub(crate) async fn demolish(record: &Record, provider: &dyn Provider) -> Result<()> {
    provider.destroy(&record.id).await?;
    folder::remove(record.sandbox_folder.clone()).await?;
    record.workspace.iter().for_each(|workspace| folder::remove_if_empty(&workspace.placeholders));
    record.remove_rescue_files();
    Ok(())
}

/// Points the record and the sandbox's folder at where the repository is now.
fn follow_move(record: &mut Record, repository: &Repository) -> Result<()> {
    let (old, new) = (record.git_dir.clone(), repository.common_dir());
    if old == new {
        return Ok(());
    }
    cofferdam_git::follow_move(&record.sandbox_folder, &old, new)?;
    // A checkout moves with the `.git` in it.
    let whole = old.parent().zip(new.parent()).filter(|_| old.ends_with(".git"));
    let (old, new) = whole.filter(|_| new.ends_with(".git")).unwrap_or((&old, new));
    let in_workspace = record.workspace.iter_mut().flat_map(|workspace| {
        let mounts = workspace.other_mounts.iter_mut().chain([&mut workspace.mount]);
        mounts.map(|mount| &mut mount.host_path).chain(&mut workspace.placeholders)
    });
    for path in in_workspace.chain([&mut record.checkout]) {
        if let Ok(rest) = path.strip_prefix(old)
            && !path.starts_with(&record.sandbox_folder)
        {
            *path = new.components().chain(rest.components()).collect();
        }
    }
    record.git_dir = repository.common_dir().to_owned();
    Ok(())
}

fn report_of(record: &Record, work: Closed) -> Report {
    let mut report = Report::new(record.id.clone(), record.sandbox.clone());
    (report.outcome, report.stop) = (Outcome::Parked, Stop::Interrupted);
    Closed {
        branch: report.branch,
        commits: report.commits,
        uncommitted: report.uncommitted,
        saved: report.saved,
    } = work;
    report
}

impl Session {
    async fn fetch_what_is_left(&mut self) -> Result<()> {
        let Some(workspace) = self.record.workspace.clone() else {
            // It died during its set-up, so there is only that to clear away.
            tokio::time::sleep(SETTLING_TIME).await;
            return demolish(&self.record, &*self.plan.provider).await;
        };
        self.spec = Some(self.spec_for(workspace));
        let is_there = self.plan.is_isolated() || self.folder.join("workspace").exists();
        // A rescue that is there already is from a machine that is gone, or about to go.
        let mut fetched = Ok(false);
        if is_there && !self.record.rescue_file().exists() {
            fetched = self.fetch_from_sandbox().await;
        }
        match self.or_rescued(fetched).await {
            Ok(true) => {}
            Ok(false) => self
                .events
                .warn("the sandbox is gone, and with it whatever was done after the last save"),
            Err(error) => {
                self.work = Work::Stranded;
                let _ = self.secure().await;
                if !self.plan.is_isolated() {
                    let _ = self.plan.provider.destroy(&self.plan.id).await;
                }
                return Err(self.stranded(error));
            }
        }
        self.announce_commits();
        Ok(())
    }

    /// False if the sandbox is gone.
    async fn fetch_from_sandbox(&mut self) -> Result<bool> {
        let cancel = self.plan.cancel();
        if !self.plan.is_isolated() {
            Box::pin(self.recover_conversation(&cancel)).await;
        }
        if !cancel.guard(self.revive_machine()).await? {
            return Ok(false);
        }
        cancel.guard(self.fetch(Agent::Interrupted)).await?;
        // After the work, since this machine's time to live may be about to end.
        if self.plan.is_isolated() {
            Box::pin(self.recover_conversation(&cancel)).await;
        }
        Ok(true)
    }

    fn spec_for(&mut self, mut workspace: Workspace) -> SandboxSpec {
        // The checkout that the agent worked in is gone, but its commits were never in it.
        if !self.plan.is_isolated() && !workspace.mount.host_path.exists() {
            workspace.mount = workspace_mount(&self.folder);
            let top = &workspace.mount.sandbox_path;
            workspace.other_mounts.retain(|mount| !mount.sandbox_path.starts_with(top));
        }
        let Record { checkout, agents, .. } = &self.record;
        let mut project =
            Project::new(if checkout.exists() { checkout } else { self.plan.repository.root() });
        project.agents.clone_from(agents);
        let mut spec =
            SandboxSpec::new(self.plan.id.clone(), project, self.folder.clone(), workspace.mount);
        spec.mounts =
            workspace.other_mounts.into_iter().filter(|it| it.host_path.exists()).collect();
        (spec.needs_root, self.placeholders) = (workspace.needs_root, workspace.placeholders);
        spec.is_offline = self.plan.egress.filters();
        spec
    }

    async fn report_recovery(&mut self) -> Result<Report> {
        let repository = &self.plan.repository;
        // As in the run itself, a named branch gets unfinished work, unless it is in use by now.
        if let Strategy::Branch(name) = &self.plan.options.strategy
            && repository.validate_named_branch(name).await.is_ok()
            && let Ok(_lock) = self.plan.lock_branch()
        {
            let _ = self.deliver_work().await;
        }
        // Again, since the fetch may have changed the work, and the user may have merged meanwhile.
        self.delivery.notice_landing(&self.plan, self.vault.saved()).await?;
        let branch = self.secure().await?;
        let mut report = report_of(&self.record, Closed::of(&self.vault, branch));
        let is_named = matches!(self.record.strategy, Strategy::Branch(_));
        let (iterations, was_ending) = self.read_log().await?;
        // Under that setting, commits land long before the task is finished.
        let lands_early = Task::read(&self.record)
            .ok()
            .flatten()
            .is_none_or(|task| task.options.land == Land::EachIteration);
        if let Some(target) = self.find_task_landing().await? {
            self.promoted = Some((target.clone(), self.vault.saved().head.clone()));
            (report.outcome, report.branch) = (Outcome::Landed, Some(target));
        } else if was_ending
            && !lands_early
            && report.branch.is_some()
            && report.branch == self.record.target
            && !is_named
            && report.uncommitted.is_none()
        {
            report.outcome = Outcome::Landed;
        } else {
            report.reason = Some("the run was interrupted".to_owned());
        }
        report.iterations = iterations;
        self.list_build_scripts(&mut report).await;
        Ok(self.publish(report))
    }

    /// Returns the target branch of a backlog task, if it contains all of the task's commits.
    async fn find_task_landing(&self) -> Result<Option<String>> {
        let (repository, saved) = (&self.plan.repository, self.vault.saved());
        if self.record.backlog_task.is_some()
            && !saved.commits.is_empty()
            && let Some((target, _)) = &self.seed.target
            && let Some(tip) = repository.tip(target).await?
            && repository.is_ancestor(&saved.head, &tip).await?
        {
            return Ok(Some(target.clone()));
        }
        Ok(None)
    }

    /// The iterations that are in no report, and whether the last run had got as far as landing.
    async fn read_log(&self) -> Result<(Vec<Iteration>, bool)> {
        let mut log = Log::new(&self.record.folder, EVENTS_FILE);
        let (mut iterations, mut was_ending) = (Vec::new(), false);
        while let Some(logged) = log.next_event().await? {
            match logged.event {
                Event::IterationStarted { .. } | Event::Started { .. } => was_ending = false,
                Event::IterationFinished { iteration } => iterations.push(iteration),
                Event::Phase { phase: Phase::Landing } => was_ending = true,
                Event::Finished { .. } => iterations.clear(),
                _ => {}
            }
        }
        Ok((iterations, was_ending))
    }
}

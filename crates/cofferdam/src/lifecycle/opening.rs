//! The start of a session: for a new run, or for one that an earlier process began.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::SystemTime;

use cofferdam_core::{Env, Error, ErrorKind, Result};
use cofferdam_gateway::Gateway;
use cofferdam_git::{Lock, Oid, Seed, Vault};

use super::delivery::Delivery;
use super::events::Events;
use super::plan::refuse;
use super::rent::Rent;
use super::session::{Session, Work};
use super::{Job, Plan, folder};
use crate::Strategy;
use crate::copied_files::CopiedFiles;
use crate::history::{self, BacklogTask, Claim, FORMAT_VERSION, Record, Workspace};

impl Session {
    /// Claims the branch and writes the record. Nothing else exists yet.
    pub(super) async fn begin(plan: Arc<Plan>, first_job: Option<&Job>) -> Result<Self> {
        let (repository, head) = (&plan.repository, &plan.head);
        let (mut base, mut target_tip) = (head.commit.clone(), Some(head.commit.clone()));
        if let Some(revision) = &plan.options.base {
            let Some(commit) = repository.resolve(revision).await? else {
                return refuse(
                    &format!("the base {revision:?} is not a commit"),
                    "name a branch, a tag or a commit; fetch it first if need be",
                );
            };
            base = commit;
        }
        let lock = plan.lock_branch()?;
        if let Strategy::Branch(name) = &plan.options.strategy {
            target_tip = repository.catch_up(name).await?;
        }
        let seed = Seed {
            branch: plan.working_branch(),
            start: target_tip.clone().unwrap_or_else(|| base.clone()),
            base: plan.get_host_hooks_commit()?.unwrap_or(base),
            target: head.branch.clone().map(|name| (name, head.commit.clone())),
            resumed: None,
            carried: Vec::new(),
        };
        let record = Record {
            folder: Record::folder(repository, &plan.id),
            version: FORMAT_VERSION,
            id: plan.id.clone(),
            started_at: humantime::format_rfc3339_millis(SystemTime::now()).to_string(),
            checkout: repository.root().to_owned(),
            git_dir: repository.common_dir().to_owned(),
            task: String::new(),
            sandbox: plan.provider.label(),
            provider: plan.provider.settings(),
            agents: plan.options.agents.clone(),
            sandbox_folder: folder::locate(plan.options.state_dir.as_deref(), &plan.id)?,
            strategy: plan.options.strategy.clone(),
            target: plan.target().map(str::to_owned),
            backlog_task: plan.options.task_id.clone().map(BacklogTask::new),
            seed: seed.clone(),
            protected: plan.protected.clone(),
            workspace: None,
            egress: plan.egress.clone(),
            merges: Vec::new(),
            copied_paths: Vec::new(),
            committed_secrets: Vec::new(),
            runs: Vec::new(),
            later_hosts: Vec::new(),
            closed: None,
            fate: None,
        };
        let claim = Claim::take(repository, &plan.id).await?;
        if Record::exists_in(&record.folder) {
            return Err(Error::new(ErrorKind::Busy, "another sandbox has just had this worktree")
                .with_hint("use it from one place at a time"));
        }
        let vault = Vault::new(repository, &plan.id, &seed);
        let mut session =
            Self::new(plan, (claim, record), vault, Delivery::new(seed.start, target_tip)).await?;
        session.branch_lock = lock;
        session.open_record(first_job).inspect_err(|_| drop(session.claim.forget()))?;
        Ok(session)
    }

    /// Takes up a run where its refs and branches show it to be.
    pub(super) async fn reopen(plan: Arc<Plan>, (claim, record): (Claim, Record)) -> Result<Self> {
        let reopen = || Vault::reopen(&plan.repository, &plan.id, &record.seed);
        let mut vault = reopen().await?;
        // The refs went when it closed, and the record that said so was lost to a power cut.
        let reported = record.runs.last().and_then(|report| report.commits.last());
        if let Some(head) = reported.filter(|_| vault.saved().head == record.seed.start)
            && let Some(head) = plan.repository.resolve(head).await?
        {
            vault.take_up(&head).await?;
            vault = reopen().await?;
        }
        let delivery = Delivery::as_found(&plan, &record.seed, vault.saved()).await?;
        let mut session = Self::new(plan, (claim, record), vault, delivery).await?;
        session.announced = session.commit_ids();
        Ok(session)
    }

    async fn new(
        plan: Arc<Plan>,
        (claim, mut record): (Claim, Record),
        mut vault: Vault,
        delivery: Delivery,
    ) -> Result<Self> {
        // A recovery has no options, and a resumed run's commits may contain an earlier copy.
        record.copied_paths.extend(plan.options.copy_to_worktree.iter().cloned());
        record.copied_paths.sort();
        record.copied_paths.dedup();
        let copied_files = CopiedFiles::load(plan.repository.root(), &record.copied_paths).await?;
        let mut events =
            Events::new(&record.folder, plan.options.max_log_size, plan.scope.subscribers.clone());
        events.redactor = plan.collect_secrets(&copied_files);
        let gateway = Gateway::new(
            plan.egress.clone(),
            plan.key_rules.clone(),
            events.reporter(),
            plan.severed.clone(),
        );
        vault.limit(plan.options.transfer);
        Ok(Self {
            copied_files,
            seed: record.seed.clone(),
            folder: record.sandbox_folder.clone(),
            claim,
            record,
            events,
            vault,
            delivery,
            spec: None,
            runner: None,
            gateway,
            run_secrets: Env::default(),
            door: None,
            visited: Arc::default(),
            conversations: HashSet::new(),
            rent: Rent::default(),
            hooks_done: false,
            work: Work::Saved,
            announced: HashSet::new(),
            resumed: None,
            promoted: None,
            used_exec: false,
            knows_secrets: true,
            host_processes: None,
            placeholders: Vec::new(),
            branch_lock: None,
            plan,
        })
    }

    pub(super) fn open_record(&mut self, first_job: Option<&Job>) -> Result<()> {
        self.claim.mark_open()?;
        match first_job {
            Some(job) => self.file_task(job),
            None => self.record.write(),
        }
    }

    /// From here on, the workspace may hold work.
    pub(super) fn note_ready(&mut self) -> Result<()> {
        let spec = self.spec();
        // The user's own mounts come first, and reading the work needs none of them.
        let other_mounts = spec.mounts[self.plan.provider.mounts().len()..].to_vec();
        self.record.workspace = Some(Workspace {
            mount: spec.workspace.clone(),
            other_mounts,
            placeholders: self.placeholders.clone(),
            needs_root: spec.needs_root,
        });
        self.open_door();
        self.record.write()
    }

    pub(super) fn mention_interrupted_runs(&mut self) {
        let ids = history::interrupted(&self.plan.repository);
        let which = match &ids[..] {
            [] => return,
            [id] => format!("run {id} was"),
            _ => format!("{} earlier runs were", ids.len()),
        };
        self.events.warn(format!("{which} interrupted: `cofferdam recover` brings the work home"));
    }
}

impl Plan {
    /// Returns the commit that the host must check out in place of the base, if it runs hooks there.
    pub(super) fn get_host_hooks_commit(&self) -> Result<Option<Oid>> {
        let commit = self.options.host_hooks_commit.as_ref().filter(|_| self.has_host_hooks());
        commit.map(|id| id.parse()).transpose()
    }

    pub(super) fn lock_branch(&self) -> Result<Option<Lock>> {
        let Strategy::Branch(name) = &self.options.strategy else { return Ok(None) };
        Lock::on_branch(&self.repository, name, &self.id).map(Some)
    }
}

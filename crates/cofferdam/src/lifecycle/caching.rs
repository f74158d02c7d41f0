//! The set-up cache in a session: which entry it may use, and putting that in place of the hooks.

use std::fs::File;
use std::path::PathBuf;

use cofferdam_core::{
    Env, Files, Origin, Project, Result, SandboxSpec, Snapshots, blocking, cache,
};
use futures_util::FutureExt;

use super::Plan;
use super::cancel::Cancel;
use super::machine::showing_progress;
use super::session::{Session, live};
use crate::history::run_parked_on;
use crate::setup_cache::{Entry, Owner, Staged, keyed_variables};
use crate::{Hook, Strategy};

/// Raised when an entry's format or meaning changes.
const FORMAT: u32 = 1;
/// Inside a mount, so that the files get its SELinux label.
const STAGE: &str = ".git/cofferdam/setup";

/// A sandbox's place in the cache.
pub(super) struct Slot {
    pub(super) key: String,
    pub(super) origin: String,
    pub(super) owner: Owner,
    entry: Option<Entry>,
    /// Whether the workspace has only the user's own commits.
    may_fill: bool,
    /// While this is held, other runs wait for the entry.
    turn: Option<File>,
}

impl Slot {
    pub(super) fn snapshot(&self) -> Option<String> {
        self.entry.as_ref().map(|entry| entry.label.snapshot.clone())
    }

    async fn look(&mut self, snapshots: &dyn Snapshots) {
        self.entry = Entry::find(&self.key);
        if let Some(name) = self.snapshot()
            && !snapshots.has(&name).await.unwrap_or(false)
        {
            self.entry = None;
        }
    }

    async fn look_or_wait(&mut self, snapshots: &dyn Snapshots, project: &Project) {
        self.look(snapshots).await;
        if self.entry.is_some() || !self.may_fill {
            return;
        }
        let mut taking = std::pin::pin!(take_turn(self.key.clone(), project));
        let turn = taking.as_mut().now_or_never();
        // Whoever has had to wait holds no turn, so that runs do not queue behind fills that fail.
        if turn.is_none() {
            drop(taking.await);
        }
        self.look(snapshots).await;
        self.turn = turn.and_then(Result::ok).filter(|_| self.entry.is_none());
    }
}

async fn take_turn(key: String, project: &Project) -> Result<File> {
    cache::take_turn(&format!("setup {key}"), 1, project, "another run to fill the set-up cache")
        .await
}

/// Unpacks the entry, if there is one. This can overlap with the start of the sandbox.
pub(super) async fn stage(
    slot: Option<&Slot>,
    workspace: PathBuf,
    cancel: &Cancel,
) -> Option<Result<Staged>> {
    let (entry, cancel) = (slot?.entry.clone()?, cancel.clone());
    Some(blocking(move || Staged::unpack(&entry, workspace.join(STAGE), || cancel.check())).await)
}

impl Plan {
    /// The hooks that an entry stands in for.
    pub(super) fn cached_hooks(&self) -> &[Hook] {
        let hooks = &self.options.sandbox_hooks;
        &hooks[..hooks.iter().take_while(|hook| hook.is_cached).count()]
    }

    /// The provider's part of the cache, or why this sandbox can have none.
    pub(super) fn snapshots(&self) -> Result<&dyn Snapshots, String> {
        if self.options.strategy == Strategy::Head {
            return Err("under the head strategy the hooks work on your own files".to_owned());
        }
        let snapshots =
            self.provider.snapshots().filter(|_| self.capabilities.files == Files::Mounted);
        let snapshots = snapshots.ok_or("it needs Docker or Podman on this machine")?;
        match self.provider.mounts().iter().find(|mount| !mount.readonly) {
            Some(mount) => Err(format!(
                "agents can change what the hooks find in the mount {}; make it `readonly`, or remove it",
                mount.host_path.display()
            )),
            None => Ok(snapshots),
        }
    }
}

impl Session {
    /// Comes before the checkout, whose files must be newer than all that is in the entry.
    pub(super) async fn find_slot(
        &mut self,
        spec: &SandboxSpec,
        cancel: &Cancel,
    ) -> Result<Option<Slot>> {
        if self.plan.options.setup_cache.is_empty() || self.plan.cached_hooks().is_empty() {
            return Ok(None);
        }
        let slot = self.try_to_find_slot(spec, cancel).await?;
        let warn =
            |reason: &String| self.events.warn(format!("`setup_cache` is not used: {reason}"));
        Ok(slot.inspect_err(warn).ok())
    }

    async fn try_to_find_slot(
        &mut self,
        spec: &SandboxSpec,
        cancel: &Cancel,
    ) -> Result<Result<Slot, String>> {
        let plan = self.plan.clone();
        let (snapshots, files) = match (plan.snapshots(), self.named_files().await?) {
            (Ok(snapshots), Ok(files)) => (snapshots, files),
            (Err(reason), _) | (_, Err(reason)) => return Ok(Err(reason)),
        };
        let may_fill = self.has_only_users_commits().await?;
        let find = async |project: Project| {
            let origin = match snapshots.origin(&project).await? {
                Origin::Known(origin) => origin,
                Origin::Unfit(reason) => return Ok(Err(reason)),
            };
            let owner = Owner {
                provider: plan.provider.name().to_owned(),
                checkout: project.checkout.clone(),
                agents: cache::digest(format!("{:?}", project.agents)),
            };
            let key = key(&plan, &origin, &files);
            let mut slot = Slot { key, origin, owner, entry: None, may_fill, turn: None };
            slot.look_or_wait(snapshots, &project).await;
            Ok(Ok(slot))
        };
        let find = async |project| cancel.guard(find(project)).await;
        showing_progress(&mut self.events, spec.project.clone(), find).await
    }

    /// What the commit that the hooks would see has at each named path.
    async fn named_files(&self) -> Result<Result<Vec<String>, String>> {
        let (options, mut entries) = (&self.plan.options, Vec::new());
        for path in &options.setup_cache {
            let entry = self.plan.repository.entry(&self.vault.saved().head, path).await?;
            // A copy is compared when the entry is restored.
            let is_copied = options.copy_to_worktree.iter().any(|copied| path.starts_with(copied));
            if entry.is_empty() && !is_copied {
                return Ok(Err(format!(
                    "{} is not committed; commit it, or take it off the list",
                    path.display()
                )));
            } else if entry.starts_with("120000") {
                return Ok(Err(format!(
                    "{} is a link; name the file that it leads to",
                    path.display()
                )));
            }
            entries.push(entry);
        }
        Ok(Ok(entries))
    }

    /// Whether it starts from what the user has checked out, or from a commit before that.
    async fn has_only_users_commits(&self) -> Result<bool> {
        let (plan, start) = (&self.plan, &self.seed.start);
        if self.resumed.is_some() || *start != self.seed.base {
            return Ok(false);
        }
        let head = match plan.options.users_branch {
            Some(_) => plan.repository.head().await?,
            None => plan.head.clone(),
        };
        let is_parked = head
            .branch
            .is_some_and(|name| name.starts_with("cofferdam/") || run_parked_on(&name).is_some());
        Ok(!is_parked
            && (*start == head.commit || plan.repository.is_ancestor(start, &head.commit).await?))
    }

    /// Restores the entry, or else fills it if that is allowed. Returns how many hooks that covers.
    pub(super) async fn use_slot(
        &mut self,
        mut slot: Slot,
        staged: Option<Result<Staged>>,
        cancel: &Cancel,
    ) -> Result<usize> {
        cancel.check()?;
        if let Some(staged) = staged {
            let Err(reason) = self.restore_setup(staged).await? else {
                self.events.say("restored the set-up from the cache");
                return Ok(self.plan.cached_hooks().len());
            };
            self.events.say(&format!("the cached set-up cannot be used: {reason}"));
            // Of the runs that find it so at once, one replaces it.
            slot.turn = take_turn(slot.key.clone(), &self.spec().project)
                .now_or_never()
                .and_then(Result::ok);
            slot.may_fill &= slot.turn.is_some();
            if self.spec().snapshot.is_some() {
                self.replace_machine(cancel).await?;
            }
        }
        if !slot.may_fill {
            return Ok(0);
        }
        self.fill(&slot, cancel).await.map(|()| self.plan.cached_hooks().len())
    }

    /// After the inner error, the workspace is as it was.
    async fn restore_setup(&self, staged: Result<Staged>) -> Result<Result<(), String>> {
        let staged = match staged {
            Ok(staged) => staged,
            Err(damage) => return Ok(Err(damage.message)),
        };
        if self.spec().snapshot.is_none() {
            blocking(move || staged.discard()).await?;
            return Ok(Err("its image does not start".to_owned()));
        }
        let folder = self.folder.clone();
        match blocking(move || staged.move_into(&folder)).await? {
            Some(path) => Ok(Err(format!("{} has changed", path.display()))),
            None => live(&self.runner)?.machine().adopt_files().await.map(Ok),
        }
    }
}

fn key(plan: &Plan, origin: &str, files: &[String]) -> String {
    let (options, env) = (&plan.options, plan.env(&Env::default()));
    let hooks = [&*options.host_worktree_hooks, &options.host_sandbox_hooks, plan.cached_hooks()]
        .map(|hooks| hooks.iter().map(|hook| (&hook.command, hook.user)).collect::<Vec<_>>());
    let sandbox = (origin, plan.needs_root(), plan.provider.mounts());
    let workspace =
        (plan.repository.root(), &options.setup_cache, files, &options.copy_to_worktree);
    let variables = keyed_variables(&env);
    cache::digest(format!("{:?}", (FORMAT, sandbox, hooks, workspace, variables)))
}

//! From an empty folder to a sandbox that is ready for an agent.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use cofferdam_core::host::locate_object_cache;
use cofferdam_core::{
    Event, IoContext, Mount, Phase, Project, Rescue, Result, SandboxSpec, blocking, guarded_folders,
};
use cofferdam_git::{Objects, PrivateRepo, Submodules, absent_hooks};

use super::archive::Packing;
use super::caching::{Slot, stage};
use super::cancel::Cancel;
use super::machine::Network;
use super::plan::refuse;
use super::session::{Session, live};
use super::{Plan, archive, copy, folder};
use crate::{SANDCASTLE_FOLDER, SETTINGS_FOLDER, Strategy};

/// Under the head strategy, each protected path is a mount.
const MAX_READONLY_PATHS: usize = 500;

impl Session {
    pub(super) async fn set_up(&mut self, cancel: &Cancel) -> Result<()> {
        let plan = self.plan.clone();
        let options = &plan.options;
        self.announce_start().await?;

        self.events.phase(Phase::Preparing);
        let private = self.create_repository().await?;
        let mut spec = self.specify(&private).await?;
        let worktree = spec.workspace.host_path.clone();
        let slot = self.find_slot(&spec, cancel).await?;
        spec.snapshot = slot.as_ref().and_then(Slot::snapshot);
        let (has_files, staged) = tokio::join!(
            Box::pin(self.fill_workspace_and_start(&private, spec, cancel)),
            stage(slot.as_ref(), worktree.clone(), cancel)
        );
        let has_files = has_files?;
        let runner = live(&self.runner)?;
        if options.strategy == Strategy::Head
            && let Some(name) = self.vault.save_users_files(runner).await?
        {
            self.events.warn(format!(
                "the agent can change your uncommitted files; a snapshot of them is at {name}"
            ));
        }
        if !options.host_sandbox_hooks.is_empty() {
            self.run_host_hooks(&options.host_sandbox_hooks, &worktree, cancel).await?;
            live(&self.runner)?.machine().adopt_files().await?;
        }
        if plan.is_isolated() {
            if plan.has_host_hooks() {
                private.keep_additions().await?;
            }
            self.send_workspace(&private, has_files, cancel).await?;
        }
        self.vault.advance_to_start(live(&self.runner)?).await?;
        self.reinstate_commits().await?;

        let has_others_changes = match options.strategy {
            Strategy::Head => !options.host_sandbox_hooks.is_empty() || self.resumed.is_some(),
            _ => {
                private.may_differ()
                    || plan.has_host_hooks()
                    || !options.copy_to_worktree.is_empty()
            }
        };
        if has_others_changes {
            self.vault.disown_new_changes(live(&self.runner)?).await?;
        }
        let hooks_done = match slot {
            Some(slot) => self.use_slot(slot, staged, cancel).await?,
            None => 0,
        };
        self.ensure_ready_after(hooks_done, cancel).await?;
        self.reinstate_files().await?;
        // A hook's own commits must not be counted as the first run's.
        if plan.has_host_hooks() || !options.sandbox_hooks.is_empty() || self.resumed.is_some() {
            self.save().await?;
        }
        Ok(())
    }

    /// With what the user should know before any work is done.
    async fn announce_start(&mut self) -> Result<()> {
        let plan = self.plan.clone();
        self.events.emit(Event::Started {
            id: plan.id.clone(),
            sandbox: plan.provider.label(),
            target: plan.target().map(str::to_owned),
        });
        if plan.target().is_none() {
            self.events.warn("HEAD is detached, so the commits will be parked on a branch");
        }
        let has_git_hooks =
            plan.options.strategy == Strategy::Head && plan.settings.hooks_in_tree().is_some();
        if !has_git_hooks
            && let Some(warning) =
                absent_hooks(&plan.repository, &plan.settings, &self.seed.start).await?
        {
            self.events.warn(warning);
        }
        Ok(())
    }

    async fn send_workspace(
        &mut self,
        private: &PrivateRepo,
        has_files: bool,
        cancel: &Cancel,
    ) -> Result<()> {
        let runner = live(&self.runner)?;
        // Not cancelled: git must be out of the folder before that is deleted.
        let shipment = private.pack_for(runner).await?;
        let sending = async {
            // By itself the git folder is a pack, which would not shrink.
            let packing =
                if has_files { Packing::over_network(runner).await? } else { Packing::Plain };
            archive::copy_in(runner, &private.worktree(), Path::new(""), packing).await?;
            shipment.complete(runner).await?;
            self.vault.probe(runner).await?;
            if has_files { Ok(()) } else { self.vault.check_out(runner).await }
        };
        cancel.guard(sending).await
    }

    /// Returns whether the workspace on the host has files, and not just its git folder.
    async fn fill_workspace_and_start(
        &mut self,
        private: &PrivateRepo,
        spec: SandboxSpec,
        cancel: &Cancel,
    ) -> Result<bool> {
        let plan = self.plan.clone();
        let (options, workspace) = (&plan.options, spec.workspace.clone());
        let has_copies = !options.copy_to_worktree.is_empty();
        let checks_out = options.strategy != Strategy::Head
            && (!plan.is_isolated() || has_copies || plan.has_host_hooks());
        // No machine is rented for a copy that may yet be refused.
        let host_goes_first =
            !options.host_worktree_hooks.is_empty() || (has_copies && plan.is_isolated());
        let mounts_inside =
            spec.mounts.iter().any(|mount| mount.sandbox_path.starts_with(&workspace.sandbox_path));
        let key_replacements = self.find_keys_in_copies();
        if checks_out && !mounts_inside && !host_goes_first {
            // Nothing has to come between the two, so they overlap.
            self.spec = Some(spec);
            let (started, filled) = tokio::join!(
                self.start_machine(Network::AtOnce, cancel),
                fill(&plan, private, key_replacements)
            );
            self.mention_missing(filled?);
            started?;
            return live(&self.runner)?.machine().adopt_files().await.map(|()| true);
        }
        if checks_out {
            self.mention_missing(fill(&plan, private, key_replacements).await?);
        }
        self.run_host_hooks(&options.host_worktree_hooks, &workspace.host_path, cancel).await?;
        cancel.check()?;
        self.spec = Some(spec);
        self.start_machine(Network::AtOnce, cancel).await.map(|()| checks_out)
    }

    async fn create_repository(&mut self) -> Result<PrivateRepo> {
        let plan = self.plan.clone();
        folder::create(&self.folder)?;
        let cache_root = &locate_object_cache(&self.folder);
        let objects = match (plan.is_isolated(), plan.options.share_objects) {
            (true, _) => Objects::Sent,
            (false, true) => Objects::Shared { cache_root },
            (false, false) => Objects::Cached { cache_root },
        };
        let (repository, settings, seed) = (&plan.repository, &plan.settings, &mut self.seed);
        let mut submodules = match plan.options.strategy {
            Strategy::Head => Submodules::default(),
            _ => Submodules::find(repository, settings, seed).await?,
        };
        self.vault.include(&submodules);
        self.vault.carry_into(seed, &mut submodules);
        let create =
            PrivateRepo::create(repository, settings, &self.folder, seed, &submodules, objects);
        // Not `try_join`: git must be out of the folder before a failure has it deleted.
        let (private, pinned) = tokio::join!(create, self.vault.pin());
        let private = pinned.and(private)?;
        private.warnings().for_each(|warning| self.events.warn(warning));
        Ok(private)
    }

    /// The sandbox to ask the provider for.
    async fn specify(&mut self, private: &PrivateRepo) -> Result<SandboxSpec> {
        let plan = self.plan.clone();
        let (workspace, own_mounts) = match plan.options.strategy {
            Strategy::Head => private.cover(&plan.repository, &plan.settings).await?,
            _ => private.mounts(),
        };
        let mut mounts = self.users_mounts(private, &workspace).await?;
        mounts.extend(own_mounts);
        if plan.options.strategy == Strategy::Head {
            // The user's git directory is hidden, and a guard for its hooks would expose it again.
            let is_outside_git_dir =
                |mount: &Mount| !mount.host_path.starts_with(plan.repository.common_dir());
            let guards = self.guard_checkout(&workspace).await?;
            mounts.extend(guards.into_iter().filter(is_outside_git_dir));
        }
        let mut project = Project::new(plan.repository.root());
        project.agents.clone_from(&plan.options.agents);
        let mut spec = SandboxSpec::new(plan.id.clone(), project, self.folder.clone(), workspace);
        (spec.mounts, spec.needs_root) = (mounts, plan.needs_root());
        spec.is_offline = plan.egress.filters();
        spec.rescue = plan.is_isolated().then(|| Rescue {
            script: self.vault.rescue_script(),
            file: self.record.rescue_file(),
            partial_file: self.record.partial_rescue_file(),
            max_bytes: self.vault.max_rescue_bytes(),
        });
        Ok(spec)
    }

    /// Resolves them, and keeps those in the workspace out of every commit, as it does the secrets.
    async fn users_mounts(
        &mut self,
        private: &PrivateRepo,
        workspace: &Mount,
    ) -> Result<Vec<Mount>> {
        let plan = self.plan.clone();
        let (mut mounts, mut never_committed) = (Vec::new(), secret_files().to_vec());
        for mount in plan.provider.mounts() {
            let mount = mount.resolve(plan.repository.root(), &workspace.sandbox_path)?;
            if let Ok(inside) = mount.sandbox_path.strip_prefix(&workspace.sandbox_path) {
                if plan.repository.tracks(&self.seed.start, inside).await? {
                    let message = format!(
                        "a mount would cover {}, which is tracked, and be committed in its place",
                        inside.display()
                    );
                    return refuse(&message, "mount it at a path that git does not track");
                }
                never_committed.push(inside.to_owned());
                let points = inside.ancestors().map(|path| workspace.host_path.join(path));
                self.placeholders.extend(points.filter(|path| {
                    !path.starts_with(&self.folder) && path.symlink_metadata().is_err()
                }));
            }
            mounts.insert(0, mount);
        }
        private.ignore(&never_committed).map(|()| mounts)
    }

    fn mention_missing(&mut self, copies: Vec<PathBuf>) {
        for path in copies {
            self.events
                .warn(format!("{} is in `copy_to_worktree`, but does not exist", path.display()));
        }
    }

    /// In the user's own checkout, makes the protected paths read-only and hides the secrets.
    async fn guard_checkout(&mut self, workspace: &Mount) -> Result<Vec<Mount>> {
        let at = |path: &Path| (workspace.host_path.join(path), workspace.sandbox_path.join(path));
        // Otherwise the agent could make the folder, and put host hooks in it.
        for (settings, _) in guarded_folders(&workspace.host_path).iter().map(Path::new).map(at) {
            if self.plan.protected.is_enabled() && std::fs::create_dir(&settings).is_ok() {
                self.placeholders.push(settings);
            }
        }
        let Plan { protected, repository, settings, .. } = &*self.plan;
        let readonly_paths = protected.list_existing(repository, settings).await?;
        if readonly_paths.len() > MAX_READONLY_PATHS {
            let message = format!(
                "the head strategy mounts each protected path read-only, and {} match: the limit is {MAX_READONLY_PATHS}",
                readonly_paths.len()
            );
            return refuse(
                &message,
                "name directories in `protected_paths`, or use another strategy",
            );
        }
        // A mount point cannot be renamed, so the parents keep a path from being swapped from above.
        let mount_points: BTreeSet<&Path> =
            readonly_paths.iter().flat_map(|path| path.ancestors()).collect();
        let mut mounts = Vec::new();
        for path in mount_points.into_iter().filter(|path| !path.is_empty()) {
            let (host, inside) = at(path);
            let is_readonly = path.ancestors().any(|prefix| readonly_paths.contains(prefix));
            mounts.push(if is_readonly {
                Mount::readonly(host, inside)
            } else {
                Mount::writable(host, inside)
            });
        }
        for (_, inside) in
            secret_files().map(|path| at(&path)).into_iter().filter(|(host, _)| host.is_file())
        {
            let empty = self.folder.join("empty");
            std::fs::write(&empty, "").doing("write", &empty)?;
            mounts.push(Mount::readonly(empty, inside));
        }
        Ok(mounts)
    }
}

/// Checks out the base, and makes the copies. Returns those whose source is missing.
async fn fill(
    plan: &Arc<Plan>,
    private: &PrivateRepo,
    key_replacements: copy::KeyReplacements,
) -> Result<Vec<PathBuf>> {
    private.check_out().await?;
    if plan.options.copy_to_worktree.is_empty() {
        return Ok(Vec::new());
    }
    let (plan, worktree) = (plan.clone(), private.worktree());
    let copying = move || {
        copy::copy_all(
            &plan.options.copy_to_worktree,
            plan.repository.root(),
            &worktree,
            &key_replacements,
        )
    };
    let missing = blocking(copying).await?;
    private.hide_copied_files().await.map(|()| missing)
}

fn secret_files() -> [PathBuf; 2] {
    [SETTINGS_FOLDER, SANDCASTLE_FOLDER].map(|folder| Path::new(folder).join(".env"))
}

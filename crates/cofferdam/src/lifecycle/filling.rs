//! Runs the hooks that can be cached, and keeps what they leave before anything else runs.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use cofferdam_core::{
    Command, Env, Error, ErrorKind, Origin, Process, Result, Snapshots, User, blocking,
};
use tokio::io::AsyncReadExt;
use tokio_util::io::SyncIoBridge;

use super::caching::Slot;
use super::cancel::Cancel;
use super::session::{Session, live};
use crate::setup_cache::{Baseline, Contents, Draft, Secrets, unfit};

/// Far below any system's limit on a command's arguments.
const PATHS_AT_ONCE: usize = 1000;

/// The sandbox before the hooks.
struct Before {
    files: Baseline,
    staged: Vec<String>,
}

impl Session {
    /// Only a hook's failure or a cancellation is an error: a run does not depend on the cache.
    pub(super) async fn fill(&mut self, slot: &Slot, cancel: &Cancel) -> Result<()> {
        let plan = self.plan.clone();
        self.ensure_gateway(&Env::default(), cancel).await?;
        let before = self.note_before().await;
        self.run_sandbox_hooks(plan.cached_hooks(), cancel).await?;
        match async { self.keep(slot, before?, cancel).await }.await {
            Ok(()) => self.events.say("kept the set-up in the cache"),
            Err(Error { message, hint, .. }) => {
                cancel.check()?;
                let fix = hint.map(|hint| format!("; {hint}")).unwrap_or_default();
                self.events.warn(format!("the set-up was not cached: {message}{fix}"));
            }
        }
        Ok(())
    }

    async fn note_before(&self) -> Result<Before> {
        let staged = self.vault.staged(live(&self.runner)?).await?;
        let roots =
            [&self.spec().workspace.host_path, &self.spec().home()].map(|it| self.below(it));
        let folder = self.folder.clone();
        Ok(Before { files: blocking(move || Baseline::read(folder, roots.into())).await?, staged })
    }

    async fn keep(&self, slot: &Slot, before: Before, cancel: &Cancel) -> Result<()> {
        let (plan, runner) = (&self.plan, live(&self.runner)?);
        let snapshots = plan.snapshots().map_err(unfit)?;
        if self.vault.staged(runner).await? != before.staged {
            return Err(unfit("a hook changed git's index"));
        }
        if snapshots.origin(&self.spec().project).await? != Origin::Known(slot.origin.clone()) {
            return Err(Error::new(ErrorKind::Image, "the image has changed meanwhile"));
        }
        let (env, inside) = (plan.env(&Env::default()), self.sandbox_env(&Env::default()));
        let secrets = Arc::new(Secrets::new(&env, &inside, &self.copied_files));
        runner.machine().reclaim_files().await?;

        let draft = Draft::begin()?;
        let contents = self.pack(before.files, secrets.clone(), draft.pack_file(), cancel).await?;
        // On both sides, since a process that a hook started may still be writing.
        let search = || cancel.guard(self.refuse_secrets_outside_mounts(snapshots, &secrets));
        search().await?;
        cancel.guard(snapshots.take(&plan.id, &draft.snapshot)).await?;
        let published =
            search().await.and_then(|()| draft.publish(&slot.key, slot.owner.clone(), &contents));
        if let Some(unused) = published.clone().unwrap_or_else(|_| Some(draft.snapshot.clone())) {
            // Otherwise `image clean` will.
            let _ = snapshots.remove(&unused).await;
        }
        published.map(drop)
    }

    async fn pack(
        &self,
        before: Baseline,
        secrets: Arc<Secrets>,
        pack: PathBuf,
        cancel: &Cancel,
    ) -> Result<Contents> {
        let (plan, folder, cancel) = (self.plan.clone(), self.folder.clone(), cancel.clone());
        let workspace = self.below(&self.spec().workspace.host_path);
        blocking(move || {
            let inputs: Vec<_> =
                plan.options.setup_cache.iter().map(|it| workspace.join(it)).collect();
            let changes = before.changes(&inputs)?;
            let mut copied = plan.options.copy_to_worktree.iter();
            if let Some(path) = copied.find(|path| {
                changes.touch(&workspace.join(path)) && plan.repository.root().join(path).exists()
            }) {
                return Err(unfit(format!(
                    "a hook changed {}, which is in `copy_to_worktree`",
                    path.display()
                )));
            }
            Contents::pack(&folder, changes, &secrets, &pack, || cancel.check())
        })
        .await
    }

    /// Reads all that would go into the provider's snapshot.
    async fn refuse_secrets_outside_mounts(
        &self,
        snapshots: &dyn Snapshots,
        secrets: &Arc<Secrets>,
    ) -> Result<()> {
        if secrets.is_empty() {
            return Ok(());
        }
        let user = if self.plan.needs_root() { User::Root } else { User::Agent };
        for paths in snapshots.written_paths(&self.plan.id).await?.chunks(PATHS_AT_ONCE) {
            let tar =
                Command::shell(r#"exec tar --no-recursion -cf - "$@""#).args(paths).user(user);
            let Process { stdout, mut stderr, exit, .. } =
                live(&self.runner)?.machine().spawn(tar).await?;
            let (archive, secrets, mut said) =
                (SyncIoBridge::new(stdout), secrets.clone(), Vec::new());
            let complaints = async { Ok(stderr.read_to_end(&mut said).await) };
            let _ =
                tokio::try_join!(blocking(move || secrets.refuse_in_archive(archive)), complaints)?;
            if !exit.await?.success() {
                let said = String::from_utf8_lossy(&said);
                let message = format!(
                    "the sandbox's files could not be searched for secrets: {}",
                    said.trim()
                );
                return Err(Error::new(ErrorKind::Sandbox, message));
            }
        }
        Ok(())
    }

    /// A path of the host, from the sandbox's folder.
    fn below(&self, path: &Path) -> PathBuf {
        path.strip_prefix(&self.folder).expect("the workspace is private").to_owned()
    }
}

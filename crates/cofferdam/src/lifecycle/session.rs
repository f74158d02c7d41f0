//! A sandbox from its record to its removal.

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use cofferdam_core::runner::Runner;
use cofferdam_core::{Env, Error, ErrorKind, Phase, Report, Result, SandboxSpec};
use cofferdam_gateway::Gateway;
use cofferdam_git::{Lock, Oid, Seed, Vault};

use super::delivery::Delivery;
use super::door::Door;
use super::events::Events;
use super::hooks::HostProcesses;
use super::rent::Rent;
use super::{Plan, folder};
use crate::copied_files::CopiedFiles;
use crate::history::{Claim, Fate, Record};
use crate::{Closed, Strategy};

/// Whether the host has all that is in the workspace.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Work {
    Saved,
    Unsaved,
    /// Saving failed, and the user has been told where the work is. It stays there.
    Stranded,
}

pub(super) struct Session {
    pub(super) plan: Arc<Plan>,
    pub(super) seed: Seed,
    pub(super) folder: PathBuf,
    pub(super) claim: Claim,
    pub(super) record: Record,
    pub(super) events: Events,
    pub(super) copied_files: CopiedFiles,
    pub(super) vault: Vault,
    pub(super) delivery: Delivery,
    /// Set once the provider has been asked for a machine.
    pub(super) spec: Option<SandboxSpec>,
    pub(super) runner: Option<Arc<Runner>>,
    pub(super) gateway: Gateway,
    /// The variables of the run that is going, which a new machine's gateway must serve too.
    pub(super) run_secrets: Env,
    pub(super) door: Option<Door>,
    /// Whether a guest has come through the door, who can change the workspace at any time.
    pub(super) visited: Arc<AtomicBool>,
    /// The ids of the conversations that the present machine has.
    pub(super) conversations: HashSet<String>,
    pub(super) rent: Rent,
    /// Whether the sandbox's hooks have run on the present machine.
    pub(super) hooks_done: bool,
    pub(super) work: Work,
    pub(super) announced: HashSet<Oid>,
    /// Until its first run has ended: the commits of the run that it resumes.
    pub(super) resumed: Option<HashSet<Oid>>,
    /// The user's branch, and the result that has been landed on it.
    pub(super) promoted: Option<(String, Oid)>,
    /// Whether `exec` was used: its background processes can change the workspace at any time.
    pub(super) used_exec: bool,
    /// False in a recovery, which is not given the run's variables.
    pub(super) knows_secrets: bool,
    pub(super) host_processes: Option<HostProcesses>,
    /// What was made in the user's checkout to mount over.
    pub(super) placeholders: Vec<PathBuf>,
    pub(super) branch_lock: Option<Lock>,
}

impl Session {
    /// Sets `report.build_scripts` from `report.commits`.
    pub(super) async fn list_build_scripts(&mut self, report: &mut Report) {
        match self.plan.repository.list_changed_build_scripts(&report.commits).await {
            Ok(paths) => report.build_scripts = paths,
            Err(error) => self.events.warn(format!("could not list the build scripts: {error}")),
        }
    }

    /// The last step on every path. It goes on past any failure, and reports the first.
    pub(super) async fn close(mut self) -> Result<Closed> {
        self.used_exec |= self.close_door().await;
        self.gateway.disconnect();
        let hosts = self.take_contacts();
        self.record.later_hosts.extend(hosts);
        let mut steps = Vec::new();
        if self.work == Work::Unsaved || (self.used_exec && self.work == Work::Saved) {
            steps.push(self.save().await);
        }
        if self.used_exec && matches!(self.plan.options.strategy, Strategy::Branch(_)) {
            // If this is refused, the commits are parked below.
            let _ = self.deliver_work().await;
        }
        let branch = self.secure().await;
        self.record_committed_secrets().await;
        let (on_a_branch, is_saved) = (branch.is_ok(), self.work == Work::Saved);
        let closed = self.work_on(branch.clone().unwrap_or_default());
        if self.promoted_to().is_some() {
            self.record.fate = Some(Fate::Landed);
        }
        steps.push(branch.map(drop));

        // Before any file is deleted, or a crash would make the deletions look like work.
        self.record.closed = (is_saved && on_a_branch).then(|| closed.clone());
        steps.push(self.record.write());

        self.events.phase(Phase::Closing);
        // Without the closed record, `recover` needs the run's refs to find its commits.
        let is_recorded = self.record.closed.is_some() && steps.last().is_some_and(Result::is_ok);
        // A sandbox in which nothing ran leaves no record, so nothing would delete its refs later.
        let is_unused = is_saved && on_a_branch && self.record.runs.is_empty() && !self.used_exec;
        let release =
            async { if is_recorded || is_unused { self.vault.release().await } else { Ok(()) } };
        let (released, cleared, host_hooks_ended) =
            tokio::join!(release, self.clear_away(), self.end_host_processes());
        if is_recorded && released.is_ok() && cleared.is_ok() {
            self.claim.mark_clean();
        }
        let may_forget = is_unused && released.is_ok();
        // An engine that never answered has already been reported, and holds nothing.
        let has_started = self.runner.is_some() || self.record.workspace.is_some();
        steps.extend([released, if has_started { cleared } else { Ok(()) }, host_hooks_ended]);
        let outcome =
            steps.into_iter().collect::<Result<()>>().map_err(|error| self.events.redacted(error));
        let outcome = outcome.inspect_err(|error| self.events.warn(&error.message));
        if may_forget {
            let _ = self.claim.forget();
        }
        outcome.map(|()| closed)
    }

    /// Destroys the sandbox and its folder, but for whichever holds stranded work.
    async fn clear_away(&self) -> Result<()> {
        let (is_saved, hurry) = (self.work == Work::Saved, &self.plan.hurry);
        // Without its lease an isolated sandbox only stops, and keeps its files.
        let is_kept = !is_saved && self.plan.is_isolated();
        if is_kept {
            self.plan.provider.keep(&self.plan.id);
        }
        if let Some(toolchain) = self.gateway.abandoned_toolchain() {
            let _ = hurry.bound(self.plan.provider.destroy(&toolchain)).await;
        }
        let mut destroyed = Ok(());
        if let Some(spec) = self.spec.as_ref().filter(|_| !is_kept) {
            let _ = hurry
                .bound(async {
                    self.reclaim_files().await;
                    Ok(())
                })
                .await;
            if is_saved && spec.workspace.host_path.starts_with(&self.folder) {
                super::emptying::empty(spec.workspace.host_path.clone()).await;
            }
            destroyed = hurry.bound(self.plan.destroy_sandbox()).await;
        }
        if is_saved {
            folder::remove_if_empty(&self.placeholders);
            self.record.remove_rescue_files();
        }
        let removed =
            if is_saved || is_kept { folder::remove(self.folder.clone()).await } else { Ok(()) };
        destroyed.and(removed)
    }

    /// Where the work is, given the branch that it was secured on.
    pub(super) fn work_on(&self, branch: Option<String>) -> Closed {
        let mut work = Closed::of(&self.vault, self.promoted_to().or(branch));
        work.commits.retain(|id| !self.record.merges.iter().any(|merge| merge.as_str() == id));
        work
    }

    fn promoted_to(&self) -> Option<String> {
        let promoted = self.promoted.clone().filter(|(_, head)| *head == self.vault.saved().head);
        promoted.map(|(branch, _)| branch)
    }

    /// Parks whatever has not landed, and names the branch that holds the commits.
    pub(super) async fn secure(&mut self) -> Result<Option<String>> {
        self.delivery.secure(&self.plan, self.vault.saved()).await.map_err(|reason| {
            let kept = self.vault.head_ref();
            Error::new(
                ErrorKind::Git,
                format!("the commits are safe at {kept}, but no branch could be made: {reason}"),
            )
            .with_hint(format!("make one yourself: git branch NAME {kept}"))
        })
    }
}

/// The runner of a machine that has started.
pub(super) fn live(runner: &Option<Arc<Runner>>) -> Result<&Runner> {
    shared(runner).map(|runner| &**runner)
}

pub(super) fn shared(runner: &Option<Arc<Runner>>) -> Result<&Arc<Runner>> {
    runner.as_ref().ok_or_else(|| Error::new(ErrorKind::Sandbox, "the sandbox is not running"))
}

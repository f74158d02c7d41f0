//! Gathers a sandbox's options and facts, and refuses bad ones.

use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use cofferdam_core::runner::{Hurry, Runner};
use cofferdam_core::{
    Capabilities, Env, Error, ErrorKind, Files, Machine, Provider, Result, RunId, User,
};
use cofferdam_gateway::{Egress, KeyRules};
use cofferdam_git::{Head, ProtectedPaths, Repository, Settings};
use tokio_util::sync::CancellationToken;

use super::cancel::Cancel;
use super::outage::OutageLimits;
use super::rent;
use crate::api::options::{SandboxOptions, Scope};
use crate::history::Record;
use crate::{Strategy, dotenv};

/// All that is known about a sandbox before anything is made. Making a plan changes nothing.
pub(crate) struct Plan {
    pub(crate) id: RunId,
    pub(crate) scope: Scope,
    pub(super) repository: Repository,
    pub(super) settings: Settings,
    /// What the user had checked out.
    pub(super) head: Head,
    pub(super) provider: Arc<dyn Provider>,
    pub(super) capabilities: Capabilities,
    pub(super) options: SandboxOptions,
    pub(super) protected: ProtectedPaths,
    pub(super) dotenv: Env,
    pub(super) egress: Egress,
    pub(super) key_rules: KeyRules,
    /// Cancelled when the gateway's tunnel has broken for good.
    pub(super) severed: CancellationToken,
    /// Cancelled when a rented machine's time is nearly up.
    pub(super) expiry: CancellationToken,
    pub(super) hurry: Hurry,
    pub(super) outage_limits: OutageLimits,
}

impl Plan {
    /// For a new run or, with `earlier`, to carry that one on.
    pub(crate) async fn new(
        repository: Repository,
        provider: Arc<dyn Provider>,
        options: SandboxOptions,
        scope: Scope,
        earlier: Option<&Record>,
    ) -> Result<Self> {
        let dotenv = dotenv::load(repository.root());
        let plan = Self::gather(repository, provider, options, scope, earlier).await?;
        let egress = plan.options.network.policy(&*plan.provider, plan.capabilities)?;
        let plan = Self { dotenv: dotenv?, egress, ..plan };
        plan.admit(&plan.env(&Env::default()))?;
        plan.validate_strategy().await?;
        plan.validate_hooks()?;
        plan.validate_limits()?;
        validate_mounts(&*plan.provider, plan.capabilities)?;
        Ok(plan)
    }

    /// Whatever has changed since a run, nothing must keep its work from being fetched.
    pub(crate) async fn to_recover(
        repository: Repository,
        provider: Arc<dyn Provider>,
        options: SandboxOptions,
        scope: Scope,
        record: &Record,
    ) -> Result<Self> {
        record.require_provider(&*provider)?;
        let dotenv = dotenv::load(repository.root()).unwrap_or_default();
        Ok(Self {
            dotenv,
            egress: record.egress.clone(),
            ..Self::gather(repository, provider, options, scope, Some(record)).await?
        })
    }

    async fn gather(
        repository: Repository,
        provider: Arc<dyn Provider>,
        mut options: SandboxOptions,
        scope: Scope,
        earlier: Option<&Record>,
    ) -> Result<Self> {
        let cancel = Cancel::on(&scope.cancellations);
        let (head, settings, capabilities) = tokio::try_join!(
            users_head(&repository, &options, earlier),
            Settings::read(&repository),
            cancel.guard(provider.capabilities())
        )?;
        if let Some(record) = earlier {
            // Carrying a run on must not open its network unasked.
            if matches!(record.egress, Egress::Allow(_) | Egress::DenyAll) {
                options.network.egress.get_or_insert_with(|| record.egress.clone());
            }
            (options.strategy, options.base) = (record.strategy.clone(), None);
        }
        for path in &mut options.copy_to_worktree {
            *path = inside_checkout(path, "copy_to_worktree")?;
        }
        for path in &mut options.setup_cache {
            *path = inside_checkout(path, "setup_cache")?;
        }
        let worktree = options.worktree.as_ref().map(|(id, _)| id);
        let id = earlier.map(|record| &record.id).or(worktree).cloned();
        let id = id.unwrap_or_else(RunId::generate);
        let protected = build_protected_paths(repository.root(), &*provider, &options, earlier)?;
        Ok(Self {
            id,
            hurry: Hurry(options.hurry.child_token()),
            outage_limits: OutageLimits::default(),
            expiry: CancellationToken::new(),
            dotenv: Env::default(),
            egress: Egress::DenyAll,
            key_rules: options.network.key_rules(),
            severed: CancellationToken::new(),
            scope,
            repository,
            settings,
            head,
            provider,
            capabilities,
            options,
            protected,
        })
    }

    pub(super) fn runner(&self, machine: Box<dyn Machine>) -> Runner {
        Runner::new(&self.id, machine).hurried_by(&self.hurry)
    }

    /// The variables for a command. An `agent`'s own beat the provider's, but not the caller's.
    pub(super) fn env(&self, agent: &Env) -> Env {
        self.dotenv
            .clone()
            .overlaid(&self.provider.environment())
            .overlaid(agent)
            .overlaid(&self.scope.env)
    }

    /// Refuses variables that cannot, or must not, enter the sandbox.
    pub(super) fn admit(&self, env: &Env) -> Result<()> {
        let secrets = self.provider.secrets();
        let holds_secret = |value: &str| secrets.iter().any(|(_, secret)| value.contains(secret));
        if let Some((name, _)) = env.iter().find(|(_, value)| holds_secret(value)) {
            return refuse(
                &format!("{name} would give the agent your {} token", self.provider.name()),
                "take it out of .cofferdam/.env and every `env`, and set it in your shell instead",
            );
        }
        env.validate().and_then(|()| self.key_rules.admit(env))
    }

    /// What closes the sandbox.
    pub(super) fn cancel(&self) -> Cancel {
        let message = "the gateway's tunnel has ended: it was sent a malformed frame";
        let severed = Error::new(ErrorKind::Network, message).with_hint(
            "something in the sandbox wrote to its relay's output; the run's log shows what ran there",
        );
        Cancel::on(&self.scope.cancellations)
            .or_fail(&self.expiry, rent::expired())
            .or_fail(&self.severed, severed)
    }

    /// Why the sandbox has closed by itself, if it has.
    pub(crate) fn closing_reason(&self) -> Option<Error> {
        self.cancel().check().err()
    }

    /// The branch that the work is meant for.
    pub(super) fn target(&self) -> Option<&str> {
        match &self.options.strategy {
            Strategy::Branch(name) => Some(name),
            Strategy::MergeToHead | Strategy::Head => self.head.branch.as_deref(),
        }
    }

    /// The branch that is checked out in the sandbox.
    pub(super) fn working_branch(&self) -> String {
        match (&self.options.strategy, self.target()) {
            (Strategy::Branch(_) | Strategy::Head, Some(name)) => name.to_owned(),
            _ => format!("cofferdam/{}", self.id),
        }
    }

    pub(super) fn is_isolated(&self) -> bool {
        self.capabilities.files == Files::Isolated
    }

    pub(super) fn has_host_hooks(&self) -> bool {
        !self.options.host_worktree_hooks.is_empty() || !self.options.host_sandbox_hooks.is_empty()
    }

    pub(super) fn needs_root(&self) -> bool {
        self.options.sandbox_hooks.iter().any(|hook| hook.user == User::Root)
    }

    async fn validate_strategy(&self) -> Result<()> {
        let instead = "use the default strategy, merge-to-head, or a named branch";
        validate_named_branch(&self.repository, &self.options).await?;
        match &self.options.strategy {
            Strategy::Branch(_) | Strategy::MergeToHead => Ok(()),
            Strategy::Head if self.capabilities.files != Files::Mounted => {
                let name = self.provider.name();
                refuse(
                    &format!(
                        "the head strategy needs bind mounts, which this `{name}` sandbox lacks"
                    ),
                    instead,
                )
            }
            Strategy::Head if !self.options.copy_to_worktree.is_empty() => refuse(
                "under the head strategy the agent works in your checkout, so there is nowhere to copy to",
                "remove `copy_to_worktree`, or use another strategy",
            ),
            Strategy::Head
                if self.settings.is_sparse()
                    || self.repository.root().join(".gitmodules").exists() =>
            {
                refuse(
                    "the head strategy does not work in a sparse checkout or one with submodules",
                    instead,
                )
            }
            Strategy::Head => self.repository.operation_in_progress().map_or(Ok(()), |what| {
                refuse(
                    &format!("{what} is in progress in the checkout that the agent would edit"),
                    "finish or abort it first, or use another strategy",
                )
            }),
        }
    }

    fn validate_limits(&self) -> Result<()> {
        let transfer = &self.options.transfer;
        let limits =
            [("max_transfer_size", transfer.bytes), ("max_transfer_files", transfer.files)];
        match limits.iter().find(|(_, limit)| *limit == 0) {
            Some((setting, _)) => refuse(
                &format!("`{setting}` is 0, so no work could come back"),
                "raise it, or leave it out",
            ),
            None => Ok(()),
        }
    }

    fn validate_hooks(&self) -> Result<()> {
        let mut on_host =
            self.options.host_worktree_hooks.iter().chain(&self.options.host_sandbox_hooks);
        if let Some(hook) = on_host.find(|hook| hook.user == User::Root) {
            return refuse(
                &format!("the host hook `{}` asks for root", hook.command),
                "only a sandbox hook may; remove `root`",
            );
        }
        if self.needs_root() && !self.capabilities.root {
            let message =
                format!("a hook asks for root, which the sandbox `{}` lacks", self.provider.name());
            return refuse(&message, "remove `root` from the hook, or use --sandbox docker");
        }
        Ok(())
    }
}

/// What the user has checked out or, for a run that is carried on, had when it began.
async fn users_head(
    repository: &Repository,
    options: &SandboxOptions,
    earlier: Option<&Record>,
) -> Result<Head> {
    if let Some(Record { seed, .. }) = earlier {
        let (branch, commit) = seed.target.clone().unzip();
        return Ok(Head { branch, commit: commit.unwrap_or_else(|| seed.base.clone()) });
    }
    let Some(branch) = &options.users_branch else { return repository.head().await };
    match repository.tip(branch).await? {
        Some(commit) => Ok(Head { commit, branch: Some(branch.clone()) }),
        None => refuse(&format!("there is no branch {branch}"), "name one that exists"),
    }
}

/// Returns the paths that `options` and `provider` protect, and those that the `earlier` run did.
fn build_protected_paths(
    checkout: &Path,
    provider: &dyn Provider,
    options: &SandboxOptions,
    earlier: Option<&Record>,
) -> Result<ProtectedPaths> {
    if options.unprotected {
        return Ok(ProtectedPaths::default());
    }
    let hooks = options.host_worktree_hooks.iter().chain(&options.host_sandbox_hooks);
    let mut inputs = provider.inputs();
    // Copies come from the checkout that tasks land in, and the next task's host hooks see them.
    if options.task_id.is_some() && hooks.clone().next().is_some() {
        inputs.extend(options.copy_to_worktree.iter().cloned());
    }
    let commands =
        hooks.map(|hook| &hook.command).chain(&options.host_commands).map(String::as_str);
    let mut protected = ProtectedPaths::new(checkout, &inputs, commands, &options.protected_paths)?;
    if let Some(record) = earlier {
        protected.inherit(&record.protected);
    }
    Ok(protected)
}

pub(crate) async fn validate_named_branch(
    repository: &Repository,
    options: &SandboxOptions,
) -> Result<()> {
    match &options.strategy {
        Strategy::Branch(name) => repository.validate_named_branch(name).await,
        _ if options.base.is_some() => refuse(
            "`base` says where a named branch starts, and no branch is named",
            "add --branch NAME, or leave out --base",
        ),
        _ => Ok(()),
    }
}

pub(super) fn validate_mounts(provider: &dyn Provider, capabilities: Capabilities) -> Result<()> {
    if capabilities.files == Files::Isolated && !provider.mounts().is_empty() {
        let message =
            format!("`mounts` is set, but the {} sandbox is on another machine", provider.name());
        return refuse(&message, "remove `mounts`; `copy_to_worktree` sends files there");
    }
    Ok(())
}

fn inside_checkout(path: &Path, setting: &str) -> Result<PathBuf> {
    let clean: PathBuf = path.components().filter(|part| *part != Component::CurDir).collect();
    let stays_inside = clean.components().all(|part| matches!(part, Component::Normal(_)));
    if !stays_inside || clean.as_os_str().is_empty() || clean.starts_with(".git") {
        let message =
            format!("{path:?} in `{setting}` is not a file or folder inside the checkout");
        return refuse(&message, "write it relative to the top of the checkout, with no `..`");
    }
    Ok(clean)
}

pub(crate) fn refuse<T>(message: &str, hint: &str) -> Result<T> {
    Err(Error::new(ErrorKind::Config, message).with_hint(hint))
}

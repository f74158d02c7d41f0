//! What all the tasks of one backlog share.

use std::sync::{Arc, OnceLock};

use cofferdam::{Agent, Error, OpenWorktree, Result, Sandbox, Worktree};
use cofferdam_core::secrets::Redactor;
use cofferdam_core::{Capabilities, Files};
use cofferdam_git::{Head, Oid, Repository};
use tokio::sync::{Mutex, Semaphore};

use crate::backlog::Contender;
use crate::backlog_lock::BacklogLock;
use crate::checkout_copy::CheckoutCopy;
use crate::journal::Journal;
use crate::purse::Purse;
use crate::starting_commit::{
    copy_checkout_if_needed, find_starting_commit, list_previous_task_ids,
};
use crate::step::Kind;
use crate::{Backlog, News, Source, Step, Task, Update, refuse, step};

const MAX_JOBS: usize = 1000;
const MAX_ATTEMPTS: usize = 100;

pub(crate) struct Shop {
    pub(crate) backlog: Backlog,
    pub(crate) repository: Repository,
    pub(crate) journal: Journal,
    /// The secrets of every sandbox, agent and host command.
    pub(crate) redactor: Redactor,
    /// What the user had checked out at the start.
    pub(crate) head: Head,
    /// The branch that tasks land on.
    pub(crate) target: String,
    /// The commit that `base` names.
    base: Option<Oid>,
    /// The commit at which this backlog created `target`, if it did.
    created_target_at: Option<Oid>,
    /// Set by [`Shop::lock_and_prepare`].
    starting_commit: OnceLock<Oid>,
    /// Where `on_delivered` runs, unless tasks leave the user's checkout unchanged.
    pub(crate) checkout_copy: OnceLock<Mutex<CheckoutCopy>>,
    pub(crate) jobs: usize,
    /// One for each attempt at a task.
    pub(crate) contenders: Vec<Contender>,
    /// One for each sandbox that may be open.
    pub(crate) places: Semaphore,
    /// Held by the task whose turn it is to land. It is fair, so they land in the order that they finish.
    pub(crate) queue: Mutex<()>,
    pub(crate) purse: Arc<Purse>,
}

/// Whose news it is.
#[derive(Clone, Default)]
pub(crate) struct Speaker {
    pub(crate) task: String,
    pub(crate) attempt: Option<usize>,
}

impl Shop {
    /// Validates the options, and then creates the target branch if it does not exist.
    pub(crate) async fn open(mut backlog: Backlog) -> Result<Self> {
        if backlog.steps.is_empty() {
            backlog.steps.push(Step::work("work"));
        }
        step::validate(&backlog.steps)?;
        if backlog.message.is_some() && step::mender(&backlog.steps, backlog.steps.len()).is_none()
        {
            return refuse("no step has an agent that could take the message", "leave it out");
        }
        if backlog.check.as_ref().is_some_and(|check| check.trim().is_empty()) {
            return refuse(
                "`check` is empty, so it would always pass",
                "give it a command, or leave it out",
            );
        }
        let repository = Repository::discover(backlog.repo.root()).await?;
        let (head, can) = tokio::try_join!(repository.head(), backlog.provider.capabilities())?;
        let Some(target) = backlog.branch.clone().or(head.branch.clone()) else {
            return refuse(
                "HEAD is detached, so there is no branch for tasks to land on",
                "check one out, or name one with --branch",
            );
        };
        let jobs = count("jobs", backlog.jobs.unwrap_or_else(|| room(can)), MAX_JOBS)?;
        let mut shop = Self {
            base: resolve_base(&backlog, &repository).await?,
            created_target_at: None,
            starting_commit: OnceLock::new(),
            checkout_copy: OnceLock::new(),
            head,
            contenders: contenders(&backlog)?,
            redactor: load_redactor(&backlog).await?,
            journal: Journal::of(&repository),
            places: Semaphore::new(jobs),
            queue: Mutex::new(()),
            purse: Purse::new(backlog.budget).into(),
            repository,
            target,
            jobs,
            backlog,
        };
        shop.validate_agents()?;
        if shop.backlog.branch.is_some() && shop.repository.catch_up(&shop.target).await?.is_none()
        {
            shop.repository.validate_named_branch(&shop.target).await?;
            let start = shop.base.as_ref().unwrap_or(&shop.head.commit);
            shop.created_target_at = Some(shop.repository.park(&shop.target, start, None).await?);
        }
        Ok(shop)
    }

    /// Deletes the target branch if this backlog created it and nothing has landed on it.
    pub(crate) async fn delete_unused_target(&self) {
        if let Some(commit) = &self.created_target_at {
            let _ = self.repository.delete_branch(&self.target, commit).await;
        }
    }

    /// Excludes other backlogs from `tasks` until the result is dropped, and fixes the commit that
    /// host hooks and `on_delivered` run on. No task may start before this.
    pub(crate) async fn lock_and_prepare(&self, tasks: &[Task]) -> Result<BacklogLock> {
        let lock = BacklogLock::acquire(self, tasks.iter().map(|task| &*task.id))?;
        let Backlog { is_aside, resumed_run, on_delivered, pull_request, .. } = &self.backlog;
        let mut task_ids: Vec<String> = tasks.iter().map(|task| task.id.clone()).collect();
        if !is_aside || resumed_run.is_some() {
            task_ids.extend(list_previous_task_ids(self));
        }
        let commit = find_starting_commit(self, task_ids).await?;
        if on_delivered.is_some()
            && let Some(copy) =
                copy_checkout_if_needed(self, &commit, pull_request.is_none()).await?
        {
            let _ = self.checkout_copy.set(Mutex::new(copy));
        }
        let _ = self.starting_commit.set(commit);
        Ok(lock)
    }

    /// Rejects an agent that has no key, or that does not report what a budget is measured in.
    fn validate_agents(&self) -> Result<()> {
        let Backlog { repo, sandbox, provider, source, steps, .. } = &self.backlog;
        let agent_steps = steps.iter().filter(|step| !matches!(step.kind, Kind::Command(_)));
        let mut assignments: Vec<_> = agent_steps
            .flat_map(|step| self.contenders.iter().map(move |it| (step, self.agent_for(step, it))))
            .collect();
        if let Source::Plan { planner, .. } = source {
            assignments.push((planner, planner.agent.as_ref().unwrap_or(&self.backlog.agent)));
        }
        let worktree = sandbox(repo.worktree());
        for (step, agent) in assignments {
            let mut budgets = self.backlog.budget.into_iter().chain(step.budget);
            if let Some(budget) = budgets.find(|budget| !budget.is_measured_by(agent.meters())) {
                return refuse(
                    format!(
                        "a `budget` of {budget} cannot be kept: the agent `{}` does not report that",
                        agent.name()
                    ),
                    "give it in tokens, if the agent reports those, or leave it out",
                );
            }
            worktree.require_key_for(provider, agent).map_err(|mut error| {
                error.message = format!("step {}: {error}", step.name);
                error
            })?;
        }
        Ok(())
    }

    /// Who takes a step of this contender's attempt. It stands in for no reviewer, so that all are judged alike.
    pub(crate) fn agent_for<'a>(
        &'a self,
        step: &'a Step,
        contender: &'a Contender,
    ) -> &'a Arc<dyn Agent> {
        step.agent.as_ref().unwrap_or(if step.kind == Kind::Work {
            &contender.agent
        } else {
            &self.backlog.agent
        })
    }

    pub(crate) fn agents_of<'a>(
        &'a self,
        contender: &'a Contender,
    ) -> impl Iterator<Item = &'a Arc<dyn Agent>> {
        let steps = self.backlog.steps.iter().filter(|step| !matches!(step.kind, Kind::Command(_)));
        steps.map(|step| self.agent_for(step, contender))
    }

    pub(crate) fn say(&self, who: &Speaker, news: News) {
        let redacted_reason;
        let news = match news {
            News::SentBack(reason) => {
                redacted_reason = self.redactor.redact(reason);
                News::SentBack(&redacted_reason)
            }
            other => other,
        };
        let update = Update { task: &who.task, attempt: who.attempt, news };
        self.backlog.subscribers.iter().for_each(|subscriber| subscriber(update));
    }

    /// With the user's options, and its events going to the subscribers and the purse.
    pub(crate) fn worktree(&self, who: &Speaker) -> OpenWorktree {
        let Backlog { repo, sandbox, subscribers, cancel, .. } = &self.backlog;
        let (who, subscribers, purse) = (who.clone(), subscribers.clone(), self.purse.clone());
        let source_command = match &self.backlog.source {
            Source::Command(command) => Some(command),
            _ => None,
        };
        let host_commands = source_command.into_iter().chain(&self.backlog.on_delivered);
        let worktree =
            host_commands.fold(sandbox(repo.worktree()), OpenWorktree::protect_host_command);
        let starting_commit = self.starting_commit.get().unwrap_or(&self.head.commit);
        let worktree =
            worktree.host_hooks_commit(self.base.as_ref().unwrap_or(starting_commit).as_str());
        worktree.for_branch(&self.target).cancel_on(cancel.clone()).on_event(move |event| {
            purse.note(event);
            let update = Update { task: &who.task, attempt: who.attempt, news: News::Event(event) };
            subscribers.iter().for_each(|subscriber| subscriber(update));
        })
    }

    pub(crate) async fn open_sandbox(
        &self,
        worktree: &Worktree,
        agents: Vec<&Arc<dyn Agent>>,
    ) -> Result<Sandbox> {
        let sandbox = worktree.sandbox(self.backlog.provider.clone());
        agents.into_iter().fold(sandbox, |sandbox, agent| sandbox.for_agent(agent)).await
    }

    pub(crate) fn check_cancel(&self) -> Result<()> {
        if self.backlog.cancel.is_cancelled() { Err(Error::cancelled()) } else { Ok(()) }
    }

    /// `start` or, if a branch has that name, the first like it that none has.
    pub(crate) async fn free_branch(&self, start: String) -> Result<String> {
        let (mut name, mut number) = (start.clone(), 1);
        while self.repository.tip(&name).await?.is_some() {
            number += 1;
            name = format!("{start}+{number}");
        }
        Ok(name)
    }
}

/// Returns the commit that the backlog's `base` names, or `None` if it has no `base`.
async fn resolve_base(backlog: &Backlog, repository: &Repository) -> Result<Option<Oid>> {
    let Some(revision) = &backlog.base else { return Ok(None) };
    if backlog.branch.is_none() {
        return refuse(
            "`base` says where a named branch starts, and no branch is named",
            "add --branch NAME, or leave out `base`",
        );
    }
    match repository.resolve(revision).await? {
        None => refuse(
            format!("the base {revision:?} is not a commit"),
            "name a branch, a tag or a commit; fetch it first if need be",
        ),
        commit => Ok(commit),
    }
}

async fn load_redactor(backlog: &Backlog) -> Result<Redactor> {
    let worktree = (backlog.sandbox)(backlog.repo.worktree());
    let mut redactor = worktree.load_redactor(&*backlog.provider).await?;
    let planner = match &backlog.source {
        Source::Plan { planner, .. } => Some(&**planner),
        _ => None,
    };
    let step_agents = backlog.steps.iter().chain(planner).filter_map(|step| step.agent.as_ref());
    let contenders = backlog.contenders.iter().map(|contender| &contender.agent);
    for agent in step_agents.chain(contenders).chain([&backlog.agent]) {
        redactor.add_secrets(&agent.environment());
    }
    Ok(redactor)
}

/// How many sandboxes a provider has room for.
fn room(can: Capabilities) -> usize {
    let here = std::thread::available_parallelism().map_or(1, usize::from);
    can.room.unwrap_or(if can.files == Files::Isolated { 1 } else { here }).min(MAX_JOBS)
}

/// One for each attempt at a task.
fn contenders(Backlog { agent, attempts, contenders, .. }: &Backlog) -> Result<Vec<Contender>> {
    let usual = [Contender { name: agent.name().to_owned(), agent: agent.clone() }];
    let named = if contenders.is_empty() { &usual[..] } else { contenders };
    let attempts = count("attempts", attempts.unwrap_or(named.len()), MAX_ATTEMPTS)?;
    if attempts < named.len() {
        return refuse(
            format!("`attempt_with` names {} agents, but `attempts` is {attempts}", named.len()),
            "raise `attempts`, or leave it out",
        );
    }
    Ok(named.iter().cycle().take(attempts).cloned().collect())
}

fn count(setting: &str, given: usize, most: usize) -> Result<usize> {
    if !(1..=most).contains(&given) {
        return refuse(format!("`{setting}` is {given}"), &format!("set it between 1 and {most}"));
    }
    Ok(given)
}

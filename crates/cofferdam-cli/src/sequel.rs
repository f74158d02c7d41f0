//! `cofferdam resume` and `fork`: an earlier run's choices, under today's settings and flags.

use std::process::ExitCode;
use std::sync::Arc;

use cofferdam::{
    Agent, Conversation, Error, ErrorKind, PastRun, Provider, Repo, Report, Result, Run, RunId,
    Shell, State, Strategy,
};

use crate::args::{Destination, ForkArgs, ResumeArgs, Sequel};
use crate::config::{self, Config, each};
use crate::registry::AgentKind;
use crate::render::Progress;
use crate::run::{self, Note};
use crate::{history, unsupported, workflow};

/// The earlier run, and what the flags and the settings make of the next.
struct Outset {
    earlier: PastRun,
    conversation: Result<Conversation>,
    /// Whether the user has something new to say.
    has_message: bool,
    /// False for a run that another program started, which keeps its options.
    is_ours: bool,
    had_check: bool,
    /// As this command gave it.
    max_iterations: Option<u32>,
    flags: Sequel,
    was_shell: bool,
    config: Config,
}

/// Runs `cofferdam resume`. An unfinished task continues with its steps, and any other run by itself.
pub(crate) async fn resume_run_or_task(args: ResumeArgs) -> ExitCode {
    if let Ok(repo) = Repo::open(".").await
        && let Ok((earlier, _)) = find_earlier_run(&repo, &args.sequel.run.id).await
        && earlier.task_id().is_some()
        && !earlier.has_finished()
    {
        return workflow::resume_task(&repo, &earlier, args.sequel).await;
    }
    run::attend(args.sequel.run.json, async |repo, progress| resume(repo, args, progress).await)
        .await
}

/// Returns the run that `name` identifies, which may be a conversation's id, and its conversation.
async fn find_earlier_run(repo: &Repo, name: &str) -> Result<(PastRun, Result<Conversation>)> {
    let conversation = repo.conversation(name).await;
    let run = repo.find_run(conversation.as_ref().map_or(name, |it| it.run.as_str())).await?;
    Ok((run, conversation))
}

async fn resume(repo: &Repo, args: ResumeArgs, progress: &Arc<Progress>) -> Result<Report> {
    let requested_agent = args.sequel.choice.agent;
    let mut outset = Outset::new(repo, args.sequel).await?;
    history::recover_one(repo, &outset.earlier, &outset.config).await?;
    // Recovery may have added the conversation of the interrupted iteration.
    let run_name = match &outset.conversation {
        Ok(conversation) if conversation.id == outset.flags.run.id => conversation.id.clone(),
        _ => outset.earlier.id().to_string(),
    };
    (outset.earlier, outset.conversation) = find_earlier_run(repo, &run_name).await?;
    let is_unfit = outset.conversation.as_ref().is_ok_and(|conversation| {
        conversation.folder.is_none()
            || requested_agent
                .is_some_and(|kind| Some(kind) != AgentKind::named(&conversation.agent))
    });

    let continues = outset.has_message && !args.new_conversation;
    if continues && outset.earlier.has_finished() {
        let (conversation, details) =
            (outset.conversation.clone()?, outset.earlier.details().await?);
        let run = outset.new_run(repo, &conversation, progress).await?.resume(&conversation);
        return outset.carry_out(run.strategy(details.strategy), progress).await;
    }
    let conversation = outset.conversation.clone().ok().filter(|_| continues && !is_unfit);
    let (agent, sandbox) = outset.build(conversation.as_ref(), progress).await?;
    let mut run = each(repo.resume(&outset.earlier, sandbox, agent), &conversation, Run::resume);
    if args.new_conversation || is_unfit {
        run = run.new_conversation();
    }
    if outset.has_message {
        run = each(run.no_prompt(), outset.flags.task.prompt(&outset.config), Run::prompt);
        run = run.interactive(outset.flags.interactive);
    }
    outset.carry_out(run, progress).await
}

pub(crate) async fn fork(repo: &Repo, args: ForkArgs, progress: &Arc<Progress>) -> Result<Report> {
    let mut outset = Outset::new(repo, args.sequel).await?;
    if !outset.has_message {
        return Err(Error::new(ErrorKind::Prompt, "a fork needs a prompt")
            .with_hint("give one after the id, or add --interactive"));
    }
    let conversation = outset.conversation.clone()?;
    let destination = beside(&outset.earlier, args.destination).await?;
    let (strategy, base) = run::resolve_destination(destination, &outset.config)?;
    if outset.earlier.task_id().is_some() && !matches!(strategy, Strategy::Branch(_)) {
        unsupported::reject_gating_steps(&outset.config, "a fork", "add --branch NAME")?;
    }
    let run = outset.new_run(repo, &conversation, progress).await?.fork(&conversation);
    outset.carry_out(each(run.strategy(strategy), base, Run::base), progress).await
}

/// Where the run's commits wait on a branch, a fork starts from them, and keeps off that branch.
async fn beside(earlier: &PastRun, mut flags: Destination) -> Result<Destination> {
    let details = earlier.details().await?;
    let run = details.summary;
    let is_waiting = run.branch != run.target || matches!(details.strategy, Strategy::Branch(_));
    if let Some(branch) = run.branch.filter(|_| is_waiting && run.state != State::Discarded)
        && flags.strategy.is_none()
    {
        flags.branch.get_or_insert(format!("{branch}-fork-{:.4}", RunId::generate().as_str()));
        flags.base.get_or_insert(details.commits.last().map_or(branch, |commit| commit.id.clone()));
    }
    Ok(flags)
}

impl Outset {
    async fn new(repo: &Repo, mut flags: Sequel) -> Result<Self> {
        if flags.task.has_only_arguments() {
            return Err(Error::new(ErrorKind::Prompt, "the run keeps its own prompt's arguments")
                .with_hint("to change them, give --prompt-file and all of them again"));
        }
        if flags.interactive {
            unsupported::reject_loop_flags(&flags.limits)?;
        }
        let (earlier, conversation) = find_earlier_run(repo, &flags.run.id).await?;
        let note = serde_json::from_value::<Note>(earlier.note()).ok();
        let (is_ours, before) = (note.is_some(), note.unwrap_or_default());
        let was_shell = before.is_shell && flags.choice.agent.is_none();
        flags.choice = flags.choice.over(before.choice);
        let max_iterations = flags.limits.max_iterations;
        flags.limits = flags.limits.over(before.limits);
        let config = config::load(repo, flags.choice.config.as_deref())?;
        if flags.interactive {
            unsupported::report_loop_settings(&config);
        }
        let has_prompt = flags.task.prompt(&config).is_some();
        Ok(Self {
            has_message: has_prompt || flags.interactive,
            had_check: before.has_check,
            max_iterations,
            was_shell: was_shell && !has_prompt,
            earlier,
            conversation,
            is_ours,
            flags,
            config,
        })
    }

    /// For a message to `conversation`, whose agent it is unless a flag names one.
    async fn build(
        &mut self,
        conversation: Option<&Conversation>,
        progress: &Progress,
    ) -> Result<(Arc<dyn Agent>, Arc<dyn Provider>)> {
        // A message is said once, however long the earlier run's loop was.
        if conversation.is_some() {
            self.flags.limits.max_iterations = self.max_iterations.or(Some(1));
        }
        let choice = &mut self.flags.choice;
        choice.agent = choice.agent.or(conversation.and_then(|it| AgentKind::named(&it.agent)));
        let (agent, sandbox) = choice.build(&self.config).await?;
        let agent = if self.was_shell { Arc::new(Shell) } else { agent };
        progress.introduce(agent.name());
        Ok((agent, sandbox))
    }

    async fn new_run(
        &mut self,
        repo: &Repo,
        conversation: &Conversation,
        progress: &Progress,
    ) -> Result<Run> {
        let (agent, sandbox) = self.build(Some(conversation), progress).await?;
        let run = repo.interactive(sandbox, agent).interactive(self.flags.interactive);
        Ok(each(run.loop_of(&self.earlier), self.flags.task.prompt(&self.config), Run::prompt))
    }

    async fn carry_out(mut self, mut run: Run, progress: &Arc<Progress>) -> Result<Report> {
        if self.is_ours {
            run = run.default_loop();
        }
        if self.had_check {
            self.config.check = None;
        } else if self.is_ours {
            run = run.no_check();
        }
        let Sequel { choice, limits, .. } = self.flags;
        let has_check = self.had_check || limits.check.is_some();
        let note = Note { choice, limits, has_check, is_shell: self.was_shell };
        run::carry_out(run, note, self.config, progress).await
    }
}

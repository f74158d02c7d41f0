//! Tasks from an agent that plans them.

use cofferdam::{Prompt, Result};
use cofferdam_core::cache;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::backlog_lock::BacklogLock;
use crate::graph::TaskGraph;
use crate::shop::{Shop, Speaker};
use crate::{News, Step, Task, journal, refuse, step};

const USUAL_PROMPT: &str = "Plan the work for the goal below. Read what you need, and change nothing.\n\n\
    Split it into tasks that can each be done, checked and merged by itself. An agent that knows nothing of \
    the goal or of the other tasks will be given each prompt. Keep tasks that can run side by side out of \
    each other's files.\n\n# Goal\n\n{{TASK}}";

/// The tasks that reach the goal.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
struct Plan {
    tasks: Vec<Planned>,
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
struct Planned {
    /// A few words in lower case, joined by hyphens.
    id: String,
    /// All that an agent needs to know to do it.
    prompt: String,
    /// The ids of the tasks whose work it builds on.
    #[serde(default)]
    after: Vec<String>,
}

/// A plan that can be run. What is wrong with any other goes back to the planner.
#[derive(Deserialize, JsonSchema)]
#[serde(try_from = "Plan")]
struct Sound(Plan);

impl TryFrom<Plan> for Sound {
    type Error = String;

    fn try_from(plan: Plan) -> Result<Self, String> {
        let fault = TaskGraph::new(&plan.clone().into_tasks("plan00"), &[], |_| false).err();
        fault.map_or(Ok(Self(plan)), |error| Err(error.message.replace("plan00-", "")))
    }
}

impl Plan {
    /// The `prefix` keeps apart the ids of different plans.
    fn into_tasks(self, prefix: &str) -> Vec<Task> {
        let full = |id: &String| format!("{prefix}-{id}");
        let task = |it: Planned| Task {
            after: it.after.iter().map(full).collect(),
            ..Task::new(full(&it.id), it.prompt)
        };
        self.tasks.into_iter().map(task).collect()
    }
}

pub(crate) async fn plan(shop: &Shop, planner: &Step, goal: &str) -> Result<Vec<Task>> {
    if goal.trim().is_empty() {
        return refuse("the goal is empty", "say what the tasks are to achieve");
    }
    let name = &cache::digest(format!("{} {}", shop.target, goal.trim()))[..6];
    let path = shop.journal.plan(name);
    let _lock = BacklogLock::acquire(shop, std::iter::empty())?;
    if !shop.backlog.starts_afresh
        && let Some(kept) = journal::read::<Plan>(&path)?
    {
        return Ok(journal::restore_references(&path, &kept, &shop.redactor)?.into_tasks(name));
    }
    let plan = ask(shop, planner, Task::new(name, goal)).await?;
    journal::write_with_references(&path, &plan, &shop.redactor)?;
    Ok(plan.into_tasks(name))
}

async fn ask(shop: &Shop, planner: &Step, goal: Task) -> Result<Plan> {
    let mut planner = planner.clone();
    planner.prompt.get_or_insert_with(|| Prompt::template(USUAL_PROMPT));
    let prompt = planner.prompt_for(&step::arguments(&shop.backlog, &goal, &Default::default()));
    let (who, agent) = (Speaker::default(), planner.agent.as_ref().unwrap_or(&shop.backlog.agent));
    shop.say(&who, News::Step(&planner.name));
    // On a branch, so that whatever it commits does not land.
    let worktree = shop
        .worktree(&who)
        .branch(shop.free_branch(format!("backlog/{}+plan", goal.id)).await?)
        .await?;
    let mut sandbox = shop.open_sandbox(&worktree, vec![agent]).await?;
    let run = planner.limit(sandbox.run(agent.clone(), prompt), &shop.purse);
    let (answered, closed) = (run.output::<Sound>("plan").await, sandbox.close().await);
    shop.say(&who, News::Closed);
    let Sound(plan) = answered?.output;
    closed.map(|_| plan)
}

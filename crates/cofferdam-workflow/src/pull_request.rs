//! Delivery as a pull request, with the host's own `git` and `gh`.

use cofferdam::{Command, Result};

use crate::journal::{self, Entry};
use crate::shop::Shop;
use crate::{Task, TaskReport, host};

/// The branch of the pull request that `task` builds on, if there is one, or why it must wait.
pub(crate) async fn base_for(shop: &Shop, task: &Task) -> Result<Result<Option<String>, String>> {
    let (repository, mut open) = (&shop.repository, Vec::new());
    let target = repository.tip(&shop.target).await?;
    for id in &task.after {
        let done = journal::read::<Entry>(&shop.journal.task(id))?.and_then(|entry| entry.done);
        if let Some(TaskReport { pull_request: Some(_), branch: Some(branch), .. }) = done
            && let (Some(tip), Some(target)) = (repository.tip(&branch).await?, &target)
            && !repository.is_ancestor(&tip, target).await?
        {
            open.push((branch, tip));
        }
    }
    for (branch, tip) in &open {
        let mut holds_all = true;
        for (_, other) in &open {
            holds_all &= repository.is_ancestor(other, tip).await?;
        }
        if holds_all {
            return Ok(Ok(Some(format!("refs/heads/{branch}"))));
        }
    }
    let names: Vec<&str> = open.iter().map(|(branch, _)| &**branch).collect();
    Ok(if open.is_empty() {
        Ok(None)
    } else {
        Err(format!(
            "it needs several pull requests: merge them, pull, delete {}, and run again",
            names.join(" and ")
        ))
    })
}

/// Returns its URL. One that is open already is left as it is.
pub(crate) async fn open(shop: &Shop, remote: &str, report: &TaskReport) -> Result<String> {
    let branch = report.branch.as_deref().unwrap_or_default();
    let push =
        Command::new(["git", "push", "--quiet", "--", remote, &format!("refs/heads/{branch}")]);
    host::run(shop, "git push", push, "").await?;

    let (head, base) = (format!("--head={branch}"), format!("--base={}", shop.target));
    // Anyone's fork may have a branch of that name.
    let own = "--jq=map(select(.isCrossRepository | not))[0].url // empty";
    let list = Command::new([
        "gh",
        "pr",
        "list",
        "--state=open",
        "--json=url,isCrossRepository",
        own,
        &head,
        &base,
    ]);
    let mut printed = host::run(shop, "gh pr list", list, "").await?;
    if printed.trim().is_empty() {
        let create = Command::new([
            "gh",
            "pr",
            "create",
            "--body-file=-",
            &head,
            &base,
            &format!("--title={}", report.title),
        ]);
        printed = host::run(shop, "gh pr create", create, &description(report)).await?;
    }
    Ok(printed.trim().lines().last().unwrap_or_default().to_owned())
}

/// The agent's words are a block of code, where they mention nobody and close no issue.
fn description(report: &TaskReport) -> String {
    const MAX_QUOTED_LINES: usize = 100;
    let lines = report.reply.split(['\n', '\r']).take(MAX_QUOTED_LINES);
    let quoted: String = lines.map(|line| format!("    {line:.500}\n")).collect();
    format!(
        "An agent did task `{}` in a Cofferdam sandbox. Its last message was:\n\n{quoted}",
        report.task
    )
}

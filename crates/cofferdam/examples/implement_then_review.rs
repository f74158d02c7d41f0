//! Implement, then review, on one machine that is set up once, with all commits on one branch.
//!
//! `cargo run --example implement_then_review -- "pnpm install" .cofferdam/implement.md [SSH_HOST]`
//!
//! With no host it rents a Hetzner server, which needs `HCLOUD_TOKEN` and costs money.

use std::sync::Arc;

use cofferdam::{ClaudeCode, Prompt, Provider, Repo};
use cofferdam_hetzner::Hetzner;
use cofferdam_ssh::Ssh;

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut args = std::env::args().skip(1);
    let (set_up, task) = args.next().zip(args.next()).ok_or("give a command and a prompt file")?;
    let machine: Arc<dyn Provider> = match args.next() {
        Some(host) => Arc::new(Ssh::new().host(host)),
        None => Arc::new(Hetzner::new().ttl("1h".parse()?)),
    };

    let repo = Repo::open(".").await?;
    let mut sandbox = repo.sandbox(machine).branch("agent/fix-42").on_sandbox_ready(set_up).await?;
    let work = async {
        sandbox.run(ClaudeCode::new("opus"), Prompt::file(task)).max_iterations(5).await?;
        sandbox.run(ClaudeCode::new("sonnet"), "Review this branch, and fix what you find.").await
    }
    .await;

    // Whatever became of the runs, this deletes the server.
    let closed = sandbox.close().await?;
    println!("{} commits on {:?}", closed.commits.len(), closed.branch);
    if let Some(cost) = work?.machine_cost {
        println!("the machine cost {:.4} {}", cost.amount, cost.currency);
    }
    Ok(())
}

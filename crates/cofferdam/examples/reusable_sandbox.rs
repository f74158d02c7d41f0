//! Implement, test, review: one container, set up once, with all commits on one branch.
//!
//! `cargo run --example reusable_sandbox -- IMAGE "npm ci" "npm test" "Add a --verbose flag."`

use std::time::Duration;

use cofferdam::{CancellationToken, ClaudeCode, Event, Repo};
use cofferdam_docker::Docker;

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let args: Vec<String> = std::env::args().skip(1).collect();
    let [image, set_up, test, task] = args
        .try_into()
        .map_err(|_| "give an image, a set-up command, a test command and a task")?;

    // Events go to a channel, so that a slow reader does not hold up the run.
    let (sender, mut events) = tokio::sync::mpsc::unbounded_channel();
    tokio::spawn(async move {
        while let Some(event) = events.recv().await {
            if let Event::ToolCall { name, input } = event {
                println!("{name}: {input:?}");
            }
        }
    });

    let repo = Repo::open(".").await?;
    let mut sandbox = repo
        .sandbox(Docker::new().image(image))
        .branch("agent/feature")
        .on_sandbox_ready(set_up)
        .on_event(move |event| drop(sender.send(event.clone())))
        .await?;

    let work = async {
        sandbox.run(ClaudeCode::new("opus"), task).await?;
        sandbox.exec(test).await?.success()?;

        // Cancelling one run leaves the sandbox open.
        let out_of_time = CancellationToken::new();
        let timer = out_of_time.clone();
        tokio::spawn(async move {
            tokio::time::sleep(Duration::from_secs(15 * 60)).await;
            timer.cancel();
        });
        let review = "Review the commits on this branch, and fix what you find.";
        sandbox.run(ClaudeCode::new("sonnet"), review).cancel_on(out_of_time).await
    }
    .await;

    let closed = sandbox.close().await?;
    println!("{} commits on {:?}", closed.commits.len(), closed.branch);
    work?;
    Ok(())
}

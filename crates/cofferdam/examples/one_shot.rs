//! One task, from start to landing, with progress and with Ctrl-C as cancellation.
//!
//! `cargo run --example one_shot -- "Fix the failing test." "cargo test"`

use cofferdam::{CancellationToken, ClaudeCode, Event, Repo};
use cofferdam_native::Native;

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut args = std::env::args().skip(1);
    let (prompt, check) = args.next().zip(args.next()).ok_or("give a prompt and a check")?;

    let cancel = CancellationToken::new();
    let on_ctrl_c = cancel.clone();
    tokio::spawn(async move { tokio::signal::ctrl_c().await.map(|()| on_ctrl_c.cancel()) });

    let repo = Repo::open(".").await?;
    let result = repo
        .run(Native::new(), ClaudeCode::default(), prompt)
        .check(check)
        .cancel_on(cancel)
        .on_event(|event| match event {
            Event::Text { text } => println!("{}", text.escape_debug()),
            Event::Committed { commit, .. } => println!("committed {commit}"),
            _ => {}
        })
        .await;

    // A run that failed or was cancelled still says where its work is.
    let report = match &result {
        Ok(report) => report,
        Err(error) => error.report.as_deref().ok_or_else(|| error.clone())?,
    };
    println!("{:?}: {} commits on {:?}", report.outcome, report.commits.len(), report.branch);
    result?;
    Ok(())
}

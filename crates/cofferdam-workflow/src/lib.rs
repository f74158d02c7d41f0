//! Many tasks in, checked commits out: steps in a warm sandbox, a backlog, and a landing queue.
//!
//! ```
//! use cofferdam::{CommandAgent, Repo};
//! use cofferdam_native::NoSandbox;
//! use cofferdam_workflow::{Backlog, Source, Step, Task, TaskReport};
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let folder = tempfile::tempdir()?;
//! # let (checkout, state) = (folder.path().join("checkout"), folder.path().join("state"));
//! # let begin = "git init -qb main checkout && cd checkout && git config user.name Me \
//! #     && git config user.email me@example.test && git config commit.gpgSign false \
//! #     && echo hi >README && git add README && git commit -qm Begin";
//! # let mut shell = std::process::Command::new("sh");
//! # assert!(shell.args(["-c", begin]).current_dir(folder.path()).status()?.success());
//! let repo = Repo::open(&checkout).await?;
//! // This agent takes its prompt for a shell script.
//! let agent = CommandAgent::new(["sh", "-s"]);
//! let tasks = vec![
//!     Task { after: vec!["write".into()], ..Task::new("copy", "cp original copy") },
//!     Task::new("write", "echo hello >original"),
//! ];
//!
//! let reports = Backlog::new(&repo, NoSandbox::new(), agent, Source::Tasks(tasks))
//!     .step(Step::work("implement"))
//!     .step(Step::command("test", "test -s original"))
//!     .check("grep -q hello original")
//!     .jobs(2)
//! #   .sandbox(move |worktree| worktree.state_dir(&state))
//!     .await?;
//!
//! assert!(reports.iter().all(TaskReport::is_done), "{reports:?}");
//! assert_eq!(std::fs::read_to_string(checkout.join("copy"))?, "hello\n");
//! # Ok(())
//! # }
//! ```
//!
//! It knows no provider and no agent, and it never prints.

mod admission;
mod attempts;
mod backlog;
mod backlog_lock;
mod checkout_copy;
mod course;
mod graph;
mod host;
mod journal;
mod line;
mod news;
mod outcome;
mod planner;
mod pull_request;
mod purse;
mod report;
mod resume;
mod schedule;
mod shop;
mod source;
mod starting_commit;
mod step;
mod task;

pub use backlog::Backlog;
pub use news::{News, Update};
pub use outcome::{Attempt, TaskReport};
pub use report::{Subject, report};
pub use resume::SavedTask;
pub use source::Source;
pub use step::Step;
pub use task::Task;

fn refuse<T>(message: impl Into<String>, hint: &str) -> cofferdam::Result<T> {
    Err(cofferdam::Error::new(cofferdam::ErrorKind::Config, message).with_hint(hint))
}

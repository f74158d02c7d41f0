//! The benchmark's work through the library: `library-run SANDBOX IMAGE` and then `run ITERATIONS
//! PROMPT`, `backlog JOBS TASKS_FILE`, or a command on the last run with `1 PROMPT`.
//!
//! A run takes a hook from `$HOOK`, and caches it by `$LOCK_FILE`. `$FEATURE` names another way to
//! run, and `$BRANCH` a new branch.

use std::env::var;
use std::sync::Arc;

use cofferdam::{ClaudeCode, Prompt, Provider, Repo, Strategy};
use cofferdam_docker::Docker;
use cofferdam_exec::Exec;
use cofferdam_kubernetes::Kubernetes;
use cofferdam_native::Native;
use cofferdam_podman::Podman;
use cofferdam_ssh::Ssh;
use cofferdam_workflow::{Backlog, Source, Subject};

type Result = std::result::Result<(), Box<dyn std::error::Error>>;

struct Work {
    repo: Repo,
    sandbox: Arc<dyn Provider>,
    count: u32,
    input: String,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result {
    let args: Vec<String> = std::env::args().skip(1).collect();
    let [sandbox, image, verb, count, input] =
        args.try_into().map_err(|_| "five arguments are needed")?;
    let sandbox: Arc<dyn Provider> = match sandbox.as_str() {
        "native" => Arc::new(Native::new()),
        "podman" => Arc::new(Podman::new().image(image)),
        "ssh" => Arc::new(Ssh::new().host("127.0.0.1:2222")),
        "exec" => Arc::new(Exec::new(var("create")?, var("exec")?, var("destroy")?)),
        "kubernetes" => Arc::new(Kubernetes::new().image(image).memory("256m")),
        _ => Arc::new(Docker::new().image(image)),
    };
    let work = Work { repo: Repo::open(".").await?, sandbox, count: count.parse()?, input };
    match (verb.as_str(), var("FEATURE")) {
        ("run", Ok(feature)) => work.with_feature(&feature).await,
        ("run", _) => work.run().await,
        ("backlog", _) => work.backlog().await,
        _ => work.on_last_run(&verb).await,
    }
}

impl Work {
    async fn run(self) -> Result {
        let mut run = self.repo.run(self.sandbox, ClaudeCode::default(), self.input);
        if let (Ok(hook), Ok(lock_file)) = (var("HOOK"), var("LOCK_FILE")) {
            run = run.on_sandbox_ready(hook).setup_cache(lock_file);
        }
        Ok(run.max_iterations(self.count).await.map(drop)?)
    }

    async fn backlog(self) -> Result {
        let tasks = Source::File(self.input.into());
        let backlog = Backlog::new(&self.repo, self.sandbox, ClaudeCode::default(), tasks);
        Ok(backlog.afresh(true).jobs(self.count.try_into()?).await.map(drop)?)
    }

    async fn with_feature(self, feature: &str) -> Result {
        let (Self { repo, sandbox, count, input }, agent) = (self, ClaudeCode::default);
        let run = || repo.run(sandbox.clone(), agent(), input.clone());
        let run = match feature {
            "Branch" => run().branch(var("BRANCH")?),
            "Head" => run().strategy(Strategy::Head),
            "Preparation" => repo
                .run(sandbox, agent(), Prompt::file("local.md").arg("ISSUE", 1))
                .copy_to_worktree("local.txt")
                .host_on_worktree_ready("true")
                .on_sandbox_ready("test -f local.txt"),
            "Check" => run().check("test -f progress.txt"),
            "Answer" => return Ok(run().output::<u8>("output").await.map(drop)?),
            "Fork" => run().fork(&run().await?),
            "Interactive" => repo.interactive(sandbox, agent()).prompt(input),
            "Reuse" => {
                let mut sandbox = repo.sandbox(sandbox).branch(var("BRANCH")?).await?;
                for _ in 0..count {
                    sandbox.run(agent(), input.clone()).await?;
                }
                return Ok(sandbox.close().await.map(drop)?);
            }
            _ => return Err("there is no such feature".into()),
        };
        Ok(run.await.map(drop)?)
    }

    async fn on_last_run(self, verb: &str) -> Result {
        let (Self { repo, sandbox, input, .. }, agent) = (self, ClaudeCode::default());
        let last = repo.find_run("last").await?;
        match verb {
            "show" => drop(last.details().await?),
            "diff" => drop(last.diff().await?),
            "logs" => {
                let mut log = last.log();
                while log.next_event().await?.is_some() {}
            }
            "report" => drop(cofferdam_workflow::report(&repo, Subject::Latest).await?),
            "doctor" => drop(repo.doctor(sandbox, agent).await),
            "gc" => drop(repo.gc(move |_| Ok(sandbox.clone())).await?),
            "export" => drop(repo.export(&repo.conversation("last").await?, agent).await?),
            "shell" => last.shell(sandbox).await?,
            "land" => drop(last.land().await?),
            "discard" => drop(last.discard(sandbox).await?),
            "resume" => drop(repo.resume(&last, sandbox, agent).prompt(input).await?),
            "recover" => drop(last.recover(sandbox).await?),
            _ => return Err("there is no such work".into()),
        }
        Ok(())
    }
}

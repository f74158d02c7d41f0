//! The library, as a program uses it.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use cofferdam::{
    CancellationToken, Command, CommandAgent, ErrorKind, Event, ExitStatus, Outcome, Repo,
};

use crate::support::{Project, Sandbox, Sleeper, assert_contains, wait_until};

test_on! { providers:
    a_one_shot_run_lands_and_tells_its_subscriber,
    a_cancelled_run_returns_its_partial_result,
    dropping_a_run_still_saves_its_work,
    a_reusable_sandbox_runs_hooks_once_and_gathers_commits,
    cancelling_one_task_kills_its_processes_and_leaves_the_sandbox_usable,
    exec_passes_bytes_and_statuses_through,
    files_and_folders_are_copied_in_and_out,
    dropping_or_cancelling_a_sandbox_parks_what_it_holds,
    twelve_runs_from_one_process_all_land,
}

const WORK: &str = "echo x >new; git add new; git commit -qm New";

fn shell() -> CommandAgent {
    CommandAgent::new(["sh", "-es"])
}

/// A subscriber that cancels the token when the agent or a command prints `now`.
fn cancel_on_cue(token: &CancellationToken) -> impl Fn(&Event) + Send + Sync + 'static {
    let token = token.clone();
    move |event| {
        if matches!(event, Event::Text { text: cue } | Event::Output { line: cue } if cue == "now")
        {
            token.cancel();
        }
    }
}

fn a_one_shot_run_lands_and_tells_its_subscriber(sandbox: Sandbox) {
    Project::as_user(sandbox, &[], async |project| {
        let events = Arc::new(Mutex::new(Vec::new()));
        let (repo, seen) = (Repo::open(&project.root).await.unwrap(), events.clone());
        let run = repo
            .run(sandbox.provider(), shell(), format!("echo hello; {WORK}"))
            .check("test -e new");
        let run = run.on_event(|_| panic!("a subscriber's own bug"));
        let report =
            run.on_event(move |event| seen.lock().unwrap().push(event.clone())).await.unwrap();
        assert_eq!(
            (report.outcome, &report.commits),
            (Outcome::Landed, &vec![project.sh("git rev-parse main")])
        );

        let events = events.lock().unwrap();
        let names = events.iter().map(|event| {
            serde_json::to_value(event).unwrap()["event"].as_str().unwrap().to_owned()
        });
        let names: Vec<String> = names.filter(|name| name != "phase").collect();
        assert_eq!(
            names.join(" "),
            "started iteration-started text iteration-finished committed command checked finished"
        );
        assert!(events.contains(&Event::Finished { report: Box::new(report) }));
        project.assert_tidy();
    });
}

fn a_cancelled_run_returns_its_partial_result(sandbox: Sandbox) {
    Project::as_user(sandbox, &[], async |project| {
        let (repo, token) = (Repo::open(&project.root).await.unwrap(), CancellationToken::new());
        let run = || {
            repo.run(sandbox.provider(), shell(), format!("{WORK}; echo now; sleep 900"))
                .cancel_on(token.clone())
        };
        let error = run().on_event(cancel_on_cue(&token)).await.unwrap_err();
        let report = error.report.unwrap();
        assert_eq!((error.kind, report.outcome), (ErrorKind::Cancelled, Outcome::Cancelled));
        assert_eq!(
            report.commits,
            [project.sh(&format!("git rev-parse {}", report.branch.unwrap()))]
        );
        let never_started = run().await.unwrap_err();
        assert_eq!((never_started.kind, never_started.report), (ErrorKind::Cancelled, None));
        project.assert_tidy();
    });
}

fn dropping_a_run_still_saves_its_work(sandbox: Sandbox) {
    Project::as_user(sandbox, &[], async |project| {
        let (repo, cue) = (Repo::open(&project.root).await.unwrap(), CancellationToken::new());
        let run = repo
            .run(sandbox.provider(), shell(), format!("{WORK}; echo now; sleep 900"))
            .on_event(cancel_on_cue(&cue));
        assert!(cue.run_until_cancelled(run.into_future()).await.is_none());
        wait_until("the sandbox is closed", || project.sandboxes().is_empty());
        assert_eq!(project.sh("git log -1 --format=%s --branches=cofferdam"), "New");
        project.assert_tidy();
    });
}

fn a_reusable_sandbox_runs_hooks_once_and_gathers_commits(sandbox: Sandbox) {
    Project::as_user(sandbox, &[], async |project| {
        let repo = Repo::open(&project.root).await.unwrap();
        let mut open = repo
            .sandbox(sandbox.provider())
            .branch("work")
            .on_sandbox_ready("echo hook >>ignored")
            .env("A", "all")
            .await
            .unwrap();
        let first = open.run(shell(), format!("{WORK}; echo $A")).env("A", "one").await.unwrap();
        open.exec("git commit -q --allow-empty -m Exec").await.unwrap().success().unwrap();
        let failed = open.run(shell(), "exit 1").await.unwrap_err();
        let second = open
            .run(shell(), "cat ignored new; echo $A; git commit -q --allow-empty -m Second")
            .await
            .unwrap();
        open.exec("git commit -q --allow-empty -m Last; echo x >dirty").await.unwrap();
        let closed = open.close().await.unwrap();

        assert_eq!(
            (&*first.reply, &*second.reply, failed.kind),
            ("one", "hook\nx\nall", ErrorKind::Agent)
        );
        assert_eq!(project.subjects("work"), ["Last", "Second", "Exec", "New", "Write README"]);
        assert_eq!(
            [first.commits, second.commits],
            [[closed.commits[0].clone()], [closed.commits[2].clone()]]
        );
        assert_eq!((closed.branch.as_deref(), project.subjects("main").len()), (Some("work"), 1));
        assert_eq!(project.sh(&format!("git show {}:dirty", closed.uncommitted.unwrap())), "x");
        project.assert_tidy();
    });
}

fn cancelling_one_task_kills_its_processes_and_leaves_the_sandbox_usable(sandbox: Sandbox) {
    Project::as_user(sandbox, &[], async |project| {
        let (server, child) = (Sleeper::new(), Sleeper::new());
        let mut open =
            Repo::open(&project.root).await.unwrap().sandbox(sandbox.provider()).await.unwrap();
        open.exec(server.detach()).await.unwrap();

        let (token, hang) =
            (CancellationToken::new(), format!("{}; echo now; sleep 900", child.detach()));
        let cancelled = open
            .run(shell(), format!("{WORK}; {hang}"))
            .on_event(cancel_on_cue(&token))
            .cancel_on(token)
            .await;
        assert_eq!(cancelled.unwrap_err().kind, ErrorKind::Cancelled);
        assert!(!child.is_running());
        let timed_out = open.exec(hang).timeout(Duration::from_millis(500)).await.unwrap_err();
        assert_contains(timed_out.message, "time limit of 500ms");
        assert!(!child.is_running() && server.is_running());

        // The cancelled run's commit was parked. It lands with the next run that finishes.
        assert_eq!(open.run(shell(), "true").await.unwrap().outcome, Outcome::Landed);
        open.close().await.unwrap();
        assert_eq!(project.sh("cat new; git branch"), "x\n* main");
        assert!(!server.is_running());
    });
}

fn exec_passes_bytes_and_statuses_through(sandbox: Sandbox) {
    Project::as_user(sandbox, &[], async |project| {
        let repo = Repo::open(&project.root).await.unwrap();
        let mut open = repo.sandbox(sandbox.provider()).env("TOKEN", "tok-12345678").await.unwrap();
        let bytes: Vec<u8> = (0..=255).collect();
        assert_eq!(
            open.exec(Command::new(["cat"])).stdin(bytes.clone()).await.unwrap().stdout,
            bytes
        );
        let output = open.exec("echo $TOKEN >&2; exit 7").await.unwrap();
        assert_eq!((output.status, &output.stderr[..]), (ExitStatus(7), &b"tok-12345678\n"[..]));
        assert_contains(
            output.success().unwrap_err().message,
            "exit status 7\n--- stderr\n[redacted]",
        );
        assert_eq!(open.close().await.unwrap().branch, None);
    });
}

fn files_and_folders_are_copied_in_and_out(sandbox: Sandbox) {
    Project::as_user(sandbox, &[], async |project| {
        project.sh(r"mkdir -p '../in/a b/empty'; cd ../in; head -c 3000000 /dev/urandom >'a b/é'; chmod 750 'a b/é'; ln -s /nowhere link");
        let mut open =
            Repo::open(&project.root).await.unwrap().sandbox(sandbox.provider()).await.unwrap();
        open.copy_in(project.outside("in"), "deep/-folder").await.unwrap();
        open.copy_in(project.root.join("README"), "renamed").await.unwrap();
        assert_eq!(
            open.run(shell(), "test -x deep/-folder/a*/é; cat renamed").await.unwrap().outcome,
            Outcome::NoChanges
        );

        open.copy_out("deep/-folder", project.outside("out/folder")).await.unwrap();
        open.copy_out("renamed", project.outside("out/file")).await.unwrap();
        assert_eq!(
            project.sh("cd ..; diff -r --no-dereference in out/folder; cat out/file; ls -A out"),
            "README\nfile\nfolder"
        );
        assert_contains(
            open.copy_out("renamed", project.outside("out/file")).await.unwrap_err().message,
            "already exists",
        );
        assert_contains(
            open.copy_out("absent", project.outside("out/x")).await.unwrap_err().message,
            "could not copy absent",
        );
        assert_contains(
            open.copy_in(project.outside("absent"), "x").await.unwrap_err().message,
            "could not read",
        );
        open.close().await.unwrap();
    });
}

fn dropping_or_cancelling_a_sandbox_parks_what_it_holds(sandbox: Sandbox) {
    Project::as_user(sandbox, &[], async |project| {
        let (repo, token) = (Repo::open(&project.root).await.unwrap(), CancellationToken::new());
        let mut dropped = repo.sandbox(sandbox.provider()).await.unwrap();
        let mut cancelled = repo
            .sandbox(sandbox.provider())
            .on_event(cancel_on_cue(&token))
            .cancel_on(token)
            .await
            .unwrap();
        let branches = [&dropped, &cancelled].map(|open| format!("cofferdam/{}", open.id()));
        dropped.exec(WORK).await.unwrap();
        drop(dropped);
        assert_eq!(
            cancelled.exec(format!("{WORK}; echo now; sleep 900")).await.unwrap_err().kind,
            ErrorKind::Cancelled
        );
        wait_until("both are closed", || project.sandboxes().is_empty());
        assert_eq!(cancelled.exec("true").await.unwrap_err().kind, ErrorKind::Cancelled);
        assert_eq!(cancelled.close().await.unwrap().branch.as_ref(), Some(&branches[1]));
        assert_eq!(branches.map(|branch| project.subjects(&branch).remove(0)), ["New", "New"]);
        project.assert_tidy();
    });
}

fn twelve_runs_from_one_process_all_land(sandbox: Sandbox) {
    Project::as_user(sandbox, &[], async |project| {
        let (repo, provider) = (Repo::open(&project.root).await.unwrap(), sandbox.provider());
        let runs = (0..12).map(|number| {
            repo.run(provider.clone(), shell(), format!("echo x >file{number}")).into_future()
        });
        for report in runs.collect::<tokio::task::JoinSet<_>>().join_all().await {
            assert_eq!(report.unwrap().outcome, Outcome::Landed);
        }
        assert_eq!(project.sh("git status --porcelain; cat file* | wc -l").trim(), "12");
    });
}

/// A provider with a bug in a blocking task.
struct PanickingProvider;

#[cofferdam_core::async_trait]
impl cofferdam::Provider for PanickingProvider {
    fn name(&self) -> &str {
        "panicking"
    }

    async fn capabilities(&self) -> cofferdam::Result<cofferdam_core::Capabilities> {
        Sandbox::None.provider().capabilities().await
    }

    async fn create(
        &self,
        _: &cofferdam_core::SandboxSpec,
    ) -> cofferdam::Result<Box<dyn cofferdam_core::Machine>> {
        cofferdam_core::blocking(|| panic!("index out of range")).await
    }

    async fn destroy(&self, _: &cofferdam::RunId) -> cofferdam::Result<()> {
        Ok(())
    }
}

#[test]
fn a_panic_in_a_blocking_task_is_a_failure_and_not_a_cancellation() {
    Project::as_user(Sandbox::None, &[], async |project| {
        let repo = Repo::open(&project.root).await.unwrap();
        let error = repo.run(PanickingProvider, CommandAgent::new(["sh"]), WORK).await.unwrap_err();
        assert_eq!(error.kind, ErrorKind::Internal);
        assert_contains(error.message, "index out of range");
    });
}

//! An engine that goes down and comes back, simulated by a proxy in front of it.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use crate::support::{
    Newcomers, PAUSE, Project, Sandbox, WORK, Wire, assert_contains, task, wait_until,
};

/// Longer than the retries of any single call to the engine.
const OUTAGE_DURATION: Duration = Duration::from_secs(2);

struct EngineProxy {
    wire: Wire,
    /// The body of `[sandbox]` that leads through the proxy.
    settings: String,
    _directory: tempfile::TempDir,
}

impl EngineProxy {
    fn new(project: &Project) -> Self {
        let directory = tempfile::tempdir_in("/tmp").unwrap();
        let socket = directory.path().join("engine");
        let engine_socket: PathBuf = match project.sandbox {
            Sandbox::Podman => {
                project.engine(&["info", "--format", "{{.Host.RemoteSocket.Path}}"]).into()
            }
            _ => "/var/run/docker.sock".into(),
        };
        let settings =
            format!("{}\nhost = 'unix://{}'", project.sandbox.settings(), socket.display());
        Self { wire: Wire::from_socket(&socket, engine_socket), settings, _directory: directory }
    }

    fn start_outage(&self) {
        self.wire.let_newcomers(Newcomers::BeDropped);
        self.wire.cut();
    }

    fn end_outage(&self) {
        std::thread::sleep(OUTAGE_DURATION);
        self.wire.let_newcomers(Newcomers::Pass);
    }
}

/// A script that does `WORK` and pauses, and that prints the uncommitted file when it is started again.
fn build_resumable_script() -> String {
    format!("if [ -e kept ]; then cat dirty; else {WORK}; {PAUSE}; fi")
}

mod waiting {
    use super::*;

    test_on! { containers:
        a_run_continues_after_an_outage_during_the_agent_and_another_during_the_check,
        a_backlog_creates_and_destroys_sandboxes_through_outages,
        the_time_limit_ends_the_wait,
    }

    fn a_run_continues_after_an_outage_during_the_agent_and_another_during_the_check(
        sandbox: Sandbox,
    ) {
        let project = Project::new(sandbox);
        let proxy = EngineProxy::new(&project);
        let check = r#"test ! -e output; seen=$(git rev-parse --git-dir)/seen; [ -e "$seen" ] || { touch "$seen" output; echo checking; sleep 900; }"#;
        let script =
            build_resumable_script().replace("cat dirty", "git add dirty; git commit -qm Dirty");
        let running = project
            .configure_sandbox("", &proxy.settings)
            .start(&[&script, "--check", &format!("set -e; {check}")])
            .paused();
        proxy.start_outage();
        proxy.end_outage();
        let running = running.wait_for("checking");
        proxy.start_outage();
        proxy.end_outage();
        let output = running.finish().landed();
        assert_eq!((output.iterations(), &*project.sh("ls")), (2, "README\ndirty\nkept"));
    }

    fn a_backlog_creates_and_destroys_sandboxes_through_outages(sandbox: Sandbox) {
        let project = Project::new(sandbox);
        let proxy = EngineProxy::new(&project);
        // Each host command holds the backlog until the outage has started.
        let build_gate = |name: &str| {
            let path = project.outside(name);
            format!(
                "touch '{0}.reached'; until [ -e '{0}.open' ]; do sleep 0.02; done",
                path.display()
            )
        };
        let settings = format!("backlog.on_delivered = {:?}", build_gate("create"));
        let tasks = [
            task("a", "commit a"),
            task("b", &format!("commit b; {PAUSE}")),
            task("c", "commit c"),
        ];
        let running = project
            .configure_sandbox(&settings, &proxy.settings)
            .start_backlog(&tasks, &["--jobs=1"]);
        wait_until("the first task is delivered", || project.outside("create.reached").exists());
        proxy.start_outage();
        project.write("../create.open", "");
        proxy.end_outage();

        // Open connections still work, so the task is saved and lands, and its container cannot be removed.
        let running = running.wait_for_log("paused-here");
        proxy.wire.let_newcomers(Newcomers::BeDropped);
        let running = running.resume();
        proxy.end_outage();
        running.finish().ends(0, "landed landed landed");
    }

    fn the_time_limit_ends_the_wait(sandbox: Sandbox) {
        let project = Project::new(sandbox);
        let proxy = EngineProxy::new(&project);
        let running = project
            .configure_sandbox("", &proxy.settings)
            .start(&[&build_resumable_script(), "--time-limit=10s"])
            .paused();
        proxy.start_outage();
        let outage_started_at = Instant::now();
        let output = running.wait();
        assert!(outage_started_at.elapsed() < Duration::from_secs(60));
        assert_contains(&output.stderr, "stopped responding");
        assert_contains(output.text("/error/message"), "`time_limit`");
        proxy.wire.let_newcomers(Newcomers::Pass);
        project.recover_last().assert_work_kept(&project);
        project.assert_tidy();
    }
}

test_on! { docker:
    a_restart_that_refuses_no_connection_is_an_outage_too,
    a_task_starts_again_after_an_outage_during_its_setup,
}

/// As under systemd's socket activation.
fn a_restart_that_refuses_no_connection_is_an_outage_too(sandbox: Sandbox) {
    let project = Project::new(sandbox);
    let proxy = EngineProxy::new(&project);
    let running = project
        .configure_sandbox("", &proxy.settings)
        .start(&[&format!("sleep 1; {}", build_resumable_script())])
        .paused();
    proxy.wire.cut();
    let output = running.finish();
    assert_eq!(output.text("/reply"), "draft", "{}", output.stderr);
}

/// An outage during a hook is outside the agent's loop.
fn a_task_starts_again_after_an_outage_during_its_setup(sandbox: Sandbox) {
    let project = Project::new(sandbox);
    let proxy = EngineProxy::new(&project);
    let settings = format!("hooks.sandbox.on_sandbox_ready = [{PAUSE:?}]");
    let running = project
        .configure_sandbox(&settings, &proxy.settings)
        .start_backlog(&[task("a", "commit a")], &[]);
    let mut running = running.wait_for_log("paused-here");
    proxy.start_outage();
    proxy.end_outage();
    wait_until("the backlog ends", || {
        project.let_agents_go_on();
        running.has_ended()
    });
    running.finish().ends(0, "landed");
}

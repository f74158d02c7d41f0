use std::fs::{self, File};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use rustix::process::{Pid, Signal, kill_process, kill_process_group};
use serde_json::Value;
use tempfile::NamedTempFile;

use super::{Project, assert_contains, wait_until};

/// For an agent's script: waits there until the test lets it go on.
pub const PAUSE: &str = r#"echo paused-here; go=$(git rev-parse --git-dir)/go; until [ -e "$go" ]; do sleep 0.05; done"#;

/// A `cofferdam` process.
pub struct Running<'a> {
    project: &'a Project,
    child: Child,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
}

/// What it printed, and how it ended.
#[derive(Debug)]
pub struct Ended {
    pub code: Option<i32>,
    pub report: Value,
    pub stdout: String,
    pub stderr: String,
}

impl<'a> Running<'a> {
    pub fn start(project: &'a Project, command: &mut Command) -> Self {
        use std::os::unix::process::CommandExt;
        let [stdout, stderr] = [(); 2].map(|()| NamedTempFile::new().unwrap());
        command
            .stdin(Stdio::null())
            .stdout(File::create(&stdout).unwrap())
            .stderr(File::create(&stderr).unwrap());
        Self { project, child: command.process_group(0).spawn().unwrap(), stdout, stderr }
    }

    /// Waits for a line of the agent's, or of a command's.
    #[track_caller]
    pub fn wait_for(self, line: &str) -> Self {
        let is_it = |printed: &str| printed.starts_with("  ") && printed.ends_with(line);
        self.wait_for_that(line, |this| read(&this.stderr).lines().any(is_it))
    }

    /// Waits for words of Cofferdam's own.
    #[track_caller]
    pub fn wait_for_text(self, text: &str) -> Self {
        self.wait_for_that(text, |this| read(&this.stderr).contains(text))
    }

    #[track_caller]
    pub fn wait_for_stdout(self, text: &str) -> Self {
        self.wait_for_that(text, |this| read(&this.stdout).contains(text))
    }

    /// For a backlog, which shows nothing of what its agents say.
    #[track_caller]
    pub fn wait_for_log(self, text: &str) -> Self {
        let has_it = |run: &PathBuf| {
            let log = fs::read_to_string(run.join("events.jsonl")).unwrap_or_default();
            log.lines().any(|line| line.ends_with(&format!(":\"{text}\"}}")))
        };
        self.wait_for_that(text, |this| this.project.runs().iter().any(has_it))
    }

    #[track_caller]
    fn wait_for_that(mut self, what: &str, holds: impl Fn(&Self) -> bool) -> Self {
        wait_until(what, || {
            let (has_ended, is_there) = (self.has_ended(), holds(&self));
            assert!(is_there || !has_ended, "it ended before {what:?}:\n{}", read(&self.stderr));
            is_there
        });
        self
    }

    pub fn has_ended(&mut self) -> bool {
        self.child.try_wait().unwrap().is_some()
    }

    /// In bytes.
    pub fn peak_memory(&self) -> u64 {
        let status = fs::read_to_string(format!("/proc/{}/status", self.child.id())).unwrap();
        let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
        peak.trim_end_matches("kB").trim().parse::<u64>().unwrap() << 10
    }

    #[track_caller]
    pub fn paused(self) -> Self {
        self.wait_for("paused-here")
    }

    /// Lets every paused agent of the project go on.
    pub fn resume(self) -> Self {
        self.project.let_agents_go_on();
        self
    }

    /// Signals its whole group, as a terminal does.
    pub fn signal(self, signal: Signal) -> Self {
        kill_process_group(Pid::from_child(&self.child), signal).unwrap();
        self
    }

    /// Kills the process and all its descendants at one instant, as a reboot does.
    pub fn kill_process_tree(self) -> Self {
        let mut tree = vec![Pid::from_child(&self.child)];
        let mut stopped_count = 0;
        // A stopped process starts no child, and cannot react to the death of another.
        while stopped_count < tree.len() {
            tree[stopped_count..].iter().for_each(|&pid| _ = kill_process(pid, Signal::STOP));
            stopped_count = tree.len();
            let children = list_children(&tree);
            tree.extend(children.into_iter().filter(|pid| !tree.contains(pid)).collect::<Vec<_>>());
        }
        tree.into_iter().for_each(|pid| _ = kill_process(pid, Signal::KILL));
        self
    }

    #[track_caller]
    pub fn wait(mut self) -> Ended {
        wait_until("cofferdam exits", || self.has_ended());
        let [stdout, stderr] = [&self.stdout, &self.stderr].map(read);
        Ended {
            code: self.child.wait().unwrap().code(),
            report: serde_json::from_str(&stdout).unwrap_or_default(),
            stdout,
            stderr,
        }
    }

    /// Waits, and checks that nothing is left behind.
    #[track_caller]
    pub fn finish(self) -> Ended {
        let project = self.project;
        let ended = self.wait();
        // Shown only if the test fails.
        println!("{:.4000}{:.4000}", ended.stderr, ended.stdout);
        project.assert_tidy();
        ended
    }
}

fn list_children(parents: &[Pid]) -> Vec<Pid> {
    let threads = parents.iter().flat_map(|pid| fs::read_dir(format!("/proc/{pid}/task")));
    let lists =
        threads.flatten().flatten().flat_map(|it| fs::read_to_string(it.path().join("children")));
    let lists: Vec<String> = lists.collect();
    let ids = lists.iter().flat_map(|list| list.split_whitespace());
    ids.filter_map(|id| Pid::from_raw(id.parse().ok()?)).collect()
}

fn read(file: &NamedTempFile) -> String {
    fs::read_to_string(file).unwrap()
}

impl Drop for Running<'_> {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

impl Ended {
    /// Checks the outcome, its exit status and the reason for stopping.
    #[track_caller]
    pub fn is(self, outcome: &str, stop: &str) -> Self {
        let code = match outcome {
            "landed" | "no-changes" => 0,
            "failed" => 1,
            "parked" => 3,
            _ => 130,
        };
        assert_eq!(
            (self.text("/outcome"), self.text("/stop"), self.code),
            (outcome, stop, Some(code)),
            "{}",
            self.stderr
        );
        self
    }

    #[track_caller]
    pub fn landed(self) -> Self {
        self.is("landed", "completed")
    }

    /// Checks that nothing was started, and why.
    #[track_caller]
    pub fn is_refused(&self, message: &str, hint: &str) {
        self.is_denied(message, hint);
        assert_eq!(self.text("/outcome"), "failed");
    }

    /// Checks that a command about an earlier run did nothing, and why.
    #[track_caller]
    pub fn is_denied(&self, message: &str, hint: &str) {
        assert_eq!(self.code, Some(2), "{}", self.stderr);
        assert_contains(self.text("/error/message"), message);
        assert_contains(self.text("/error/hint"), hint);
    }

    /// For `land`.
    #[track_caller]
    pub fn has_landed(self) -> Self {
        assert_eq!((self.code, self.text("/outcome")), (Some(0), "landed"), "{}", self.stdout);
        self
    }

    /// Checks that the commit and the file of [`WORK`](super::WORK) are safe, and not in the checkout.
    #[track_caller]
    pub fn assert_work_kept(&self, project: &Project) {
        self.assert_parked(project);
        assert_eq!(project.sh(&format!("git show {}:dirty", self.text("/uncommitted"))), "draft");
        assert_eq!(project.sh("git status --porcelain"), "");
    }

    /// The reply of an agent that changed nothing.
    #[track_caller]
    pub fn reply(self) -> String {
        self.is("no-changes", "completed").text("/reply").to_owned()
    }

    /// The string at a JSON pointer, or nothing.
    pub fn text(&self, pointer: &str) -> &str {
        self.report.pointer(pointer).and_then(Value::as_str).unwrap_or_default()
    }

    #[track_caller]
    pub fn list(&self, field: &str) -> Vec<&str> {
        self.report[field].as_array().unwrap().iter().map(|item| item.as_str().unwrap()).collect()
    }

    pub fn iterations(&self) -> usize {
        self.report["iterations"].as_array().map_or(0, Vec::len)
    }

    /// Checks that the commits are on `cofferdam/<id>` and nowhere on `main`.
    #[track_caller]
    pub fn assert_parked(&self, project: &Project) {
        let (branch, commits) = (self.text("/branch"), self.list("commits"));
        assert_eq!(branch, format!("cofferdam/{}", self.text("/id")));
        assert!(!commits.is_empty());
        assert_eq!(
            project.sh(&format!("git rev-list --reverse main..{branch}")),
            commits.join("\n")
        );
    }
}

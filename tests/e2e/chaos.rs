//! Injects a fault at a seeded random moment of a run, a landing or a backlog, while the user keeps
//! working. The fault is a kill of Cofferdam, the sandbox, the connection or every process, or a full
//! disk.
//!
//! `COFFERDAM_CHAOS_SEEDS=0..125 cargo xtask test chaos` runs those rounds on each sandbox.

use std::fs;
use std::ops::Range;
use std::time::{Duration, Instant};

use fastrand::Rng;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

use crate::support::{
    Ended, Project, Running, SIGNAL, Sandbox, Sleeper, Wire, after, cofferdam, task, wait_until,
};

/// A little more than the number of lines that a run or a backlog adds to the logs and the journal.
const MAX_LINE_COUNT: usize = 62;
const TASK_IDS: [&str; 2] = ["a", "b"];

/// The small disks exist only in the lab.
mod lab {
    use super::no_work_is_lost_and_the_user_is_not_disturbed;

    test_on! { mounted: no_work_is_lost_and_the_user_is_not_disturbed }
    test_on! { ssh: no_work_is_lost_and_the_user_is_not_disturbed }
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum Scenario {
    Run,
    RunOnNamedBranch,
    /// `cofferdam land` of a run that has ended.
    Land,
    Backlog {
        is_sequential: bool,
    },
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum Fault {
    KillCofferdam,
    /// Over SSH, half of these drop the connection instead.
    KillSandbox,
    KillSandboxAndCofferdam,
    KillProcessTree,
    FillDisk {
        free_bytes: u64,
        /// Whether the sandbox's workspace is on the disk, as well as the repository.
        has_workspace: bool,
    },
}

#[derive(Debug, Clone, Copy)]
enum Trigger {
    /// The logs and the journal have this many lines.
    LineCount(usize),
    /// The update of the user's checkout has begun.
    CheckoutUpdate,
}

/// The random choices of one round.
#[derive(Debug)]
struct Plan {
    scenario: Scenario,
    fault: Fault,
    trigger: Trigger,
    /// From the trigger to the fault.
    delay: Duration,
    user_commit_count: usize,
    user_commit_interval: Duration,
}

impl Plan {
    fn generate(random: &mut Rng) -> Self {
        let scenario = match random.u8(..8) {
            0..3 => Scenario::Run,
            3 => Scenario::RunOnNamedBranch,
            4..6 => Scenario::Land,
            _ => Scenario::Backlog { is_sequential: random.bool() },
        };
        let fault = match random.u8(..9) {
            0..3 => Fault::KillProcessTree,
            3..=5 => Fault::FillDisk {
                free_bytes: 4096 * random.u64(..40) * random.u64(..2),
                has_workspace: random.bool(),
            },
            6 if scenario != Scenario::Land => Fault::KillSandbox,
            7 if scenario != Scenario::Land => Fault::KillSandboxAndCofferdam,
            _ => Fault::KillCofferdam,
        };
        let trigger = match (scenario, random.u8(..4)) {
            (Scenario::Land, 0) => Trigger::LineCount(0),
            (Scenario::Land, _) | (Scenario::Run | Scenario::Backlog { .. }, 0) => {
                Trigger::CheckoutUpdate
            }
            _ => Trigger::LineCount(random.usize(..MAX_LINE_COUNT)),
        };
        Self {
            scenario,
            fault,
            trigger,
            delay: Duration::from_micros(random.u64(..20_000)),
            user_commit_count: random.usize(1..5),
            user_commit_interval: Duration::from_millis(random.u64(..200)),
        }
    }
}

fn read_seeds() -> Range<u64> {
    let range = std::env::var("COFFERDAM_CHAOS_SEEDS").unwrap_or("0..4".into());
    let (start, end) = range.split_once("..").expect("a range such as 0..125");
    start.parse().unwrap()..end.parse().unwrap()
}

fn no_work_is_lost_and_the_user_is_not_disturbed(sandbox: Sandbox) {
    let run_round = |&seed: &u64| {
        let plan = Plan::generate(&mut Rng::with_seed((seed << 8) | sandbox as u64));
        println!("seed {seed}: {plan:?}");
        std::panic::catch_unwind(|| Round::new(sandbox, plan).run()).is_err()
    };
    let failed_seeds: Vec<u64> = read_seeds().filter(run_round).collect();
    assert!(failed_seeds.is_empty(), "these seeds failed: {failed_seeds:?}");
}

struct Round {
    plan: Plan,
    project: Project,
    wire: Option<Wire>,
    sleeper: Sleeper,
}

impl Round {
    fn new(sandbox: Sandbox, plan: Plan) -> Self {
        let mut project = Project::new(sandbox);
        let wire = (sandbox == Sandbox::Ssh).then(Wire::to_sshd);
        project.sh(
            "for name in edited notes edited-by-a edited-by-b; do echo $name >$name; done; git add .; git commit -qm Base; \
             echo stashed >edited; git stash -q; echo unstaged >edited; \
             echo staged >staged; git add staged; echo untracked >untracked; echo mine >ignored; \
             mkdir -m 777 ../journal; : >../journal/log; chmod 666 ../journal/log",
        );
        if let Fault::FillDisk { has_workspace, .. } = plan.fault {
            project.move_to_small_disk(&format!("chaos-{sandbox:?}"));
            if has_workspace {
                project.sh(
                    r#"mkdir ../state ~/.local; ln -s "$(dirname "$PWD")/state" ~/.local/state"#,
                );
            }
        }
        let journal = project.outside("journal").display().to_string();
        let sandbox_settings = match &wire {
            Some(wire) => wire.settings(&project),
            None => format!(
                "{}\nmounts = [{{ host_path = '{journal}', sandbox_path = '/journal' }}]",
                sandbox.settings()
            ),
        };
        let journal_in_sandbox = if wire.is_some() { &journal } else { "/journal" };
        let is_run = matches!(plan.scenario, Scenario::Run | Scenario::RunOnNamedBranch);
        let settings = format!(
            "max_iterations = {}\ncheckpoint_interval = '100ms'\ncheck = 'sleep 0.05'\nenv.JOURNAL = '{journal_in_sandbox}/log'",
            if is_run { 3 } else { 1 }
        );
        project.configure_sandbox(&settings, &sandbox_settings);
        Self { plan, project, wire, sleeper: Sleeper::new() }
    }

    /// Returns the script of the agent `name`, which completes in iteration `iteration_count`. It
    /// writes each journal entry once the file or commit in it exists.
    fn build_agent_script(&self, name: &str, iteration_count: usize) -> String {
        format!(
            r#"echo "start {name}" >>"$JOURNAL"; {}
            write() {{ file=agent-$(date +%s%N); echo $file >$file; echo "file $file" >>"$JOURNAL"; }}
            mkdir -p bulk-{name}; for number in $(seq 40); do echo bulk >bulk-{name}/$number; done; echo line >>edited-by-{name}
            for step in 1 2 3; do
              write; git add $file bulk-{name} edited-by-{name}; git commit -qm $file; commit=$(git rev-parse HEAD)
              echo "commit $commit" >>"$JOURNAL"; write
            done
            [ $(wc -l <edited-by-{name}) -le {iteration_count} ] || {{ git add .; git commit -qm Finish; echo '{SIGNAL}'; }}"#,
            self.sleeper.detach()
        )
    }

    fn start_command(&self) -> Running<'_> {
        let project = &self.project;
        match self.plan.scenario {
            Scenario::Run => project.start(&[&self.build_agent_script("a", 3)]),
            Scenario::RunOnNamedBranch => {
                project.start(&[&self.build_agent_script("a", 3), "--branch", "named"])
            }
            Scenario::Land => Running::start(
                project,
                project.command(cofferdam()).args(["land", "last", "--json"]),
            ),
            Scenario::Backlog { is_sequential } => {
                let [first, second] = TASK_IDS.map(|id| task(id, &self.build_agent_script(id, 1)));
                let second = if is_sequential { after(second, &TASK_IDS[..1]) } else { second };
                project.start_backlog(&[first, second], &["--jobs", "2"])
            }
        }
    }

    fn run(&self) {
        let project = &self.project;
        if self.plan.scenario == Scenario::Land {
            project.start(&[&self.build_agent_script("a", 1), "--branch", "named"]).wait().landed();
        }
        let expected_state = self.read_user_state();
        let (result, user_commits) = self.run_with_fault();
        println!("{:.3000}{:.3000}", result.stderr, result.stdout);

        self.assert_journal_entries_saved();
        self.assert_reported_outcome_is_true(&result);
        assert_eq!(self.read_user_state(), expected_state);
        wait_until("no process is left", || {
            !self.sleeper.is_running() && self.list_sandbox_processes().is_empty()
        });

        self.assert_work_can_be_finished();
        assert_eq!(self.read_user_state(), expected_state);
        let history = project.sh("git rev-list main");
        assert!(user_commits.iter().all(|commit| history.contains(commit)));
        assert_eq!(project.sh("cat notes"), (user_commits.len() - 1).to_string());
        assert_eq!(
            project.sh("find .git -path .git/cofferdam -prune -o -name '*.lock' -print"),
            ""
        );
        project.assert_tidy();
    }

    /// Runs the scenario with its fault, and then `recover`. Also returns the user's commits.
    fn run_with_fault(&self) -> (Ended, Vec<String>) {
        std::thread::scope(|scope| {
            // On a full disk, the user's own git would fail.
            let is_disk_fault = matches!(self.plan.fault, Fault::FillDisk { .. });
            let early_commits = is_disk_fault.then(|| self.commit_as_user(0..1));
            let commit_count = if is_disk_fault { 0 } else { self.plan.user_commit_count };
            let user = scope.spawn(move || self.commit_as_user(0..commit_count));
            let mut running = self.start_command();
            self.wait_for_trigger(&mut running);
            let result = self.inject_fault(running).wait();
            if is_disk_fault {
                // This may fail, but must lose nothing.
                println!("{:.2000}", self.project.ask(&["recover"]).stderr);
                self.project.sh("rm ../filler");
            }
            let recovery = self.project.ask(&["recover"]);
            assert_eq!(recovery.code, Some(0), "{}\n{}", recovery.stderr, result.stderr);
            let late_commits = user.join().unwrap();
            (result, early_commits.unwrap_or(late_commits))
        })
    }

    fn read_user_state(&self) -> String {
        self.project.sh("git status --short; git diff; git diff --cached; git stash list --format=%H; cat untracked ignored")
    }

    /// Commits each of `numbers`, and tries again while another git holds a lock.
    fn commit_as_user(&self, numbers: Range<usize>) -> Vec<String> {
        let commit_number = |number| {
            std::thread::sleep(self.plan.user_commit_interval);
            self.project.sh(&format!(
                "echo {number} >notes; for try in $(seq 600); do git commit -qm 'Note {number}' notes >/dev/null 2>&1 && break; sleep 0.1; done; \
                 git log -1 --format=%H --grep='^Note {number}$' | grep ."
            ))
        };
        numbers.map(commit_number).collect()
    }

    fn wait_for_trigger(&self, running: &mut Running) {
        match self.plan.trigger {
            Trigger::LineCount(count) => wait_until("the logs have enough lines", || {
                self.count_log_lines() >= count || running.has_ended()
            }),
            // An update takes milliseconds, which `wait_until` would miss.
            Trigger::CheckoutUpdate => {
                let journal = self.project.root.join(".git/cofferdam-landing-journal");
                let deadline = Instant::now() + Duration::from_secs(300);
                while !journal.exists() && !running.has_ended() {
                    assert!(Instant::now() < deadline, "the command neither lands nor exits");
                    std::thread::sleep(Duration::from_millis(1));
                }
            }
        }
        std::thread::sleep(self.plan.delay);
    }

    fn read_journal(&self) -> String {
        fs::read_to_string(self.project.outside("journal/log")).unwrap()
    }

    fn count_log_lines(&self) -> usize {
        let logs = self.project.runs().into_iter().map(|run| fs::read(run.join("events.jsonl")));
        let event_count = logs.flatten().flatten().filter(|&byte| byte == b'\n').count();
        event_count + self.read_journal().lines().count()
    }

    fn inject_fault<'a>(&self, mut running: Running<'a>) -> Running<'a> {
        match self.plan.fault {
            Fault::KillSandbox | Fault::KillSandboxAndCofferdam => self.kill_sandbox(),
            Fault::FillDisk { free_bytes, .. } => self.project.fill_disk(free_bytes),
            Fault::KillCofferdam | Fault::KillProcessTree => {}
        }
        match self.plan.fault {
            _ if running.has_ended() => running,
            Fault::KillCofferdam | Fault::KillSandboxAndCofferdam => running.signal(Signal::KILL),
            Fault::KillProcessTree => running.kill_process_tree(),
            Fault::KillSandbox | Fault::FillDisk { .. } => running,
        }
    }

    fn kill_sandbox(&self) {
        match (&self.wire, self.project.sandbox.engine()) {
            (Some(wire), _) if self.count_log_lines().is_multiple_of(2) => wire.cut(),
            (_, Some(engine)) => {
                let mut kill = self.project.command(engine);
                kill.arg("kill").args(self.project.containers()).output().unwrap();
            }
            _ => {
                for pid in self.list_sandbox_processes() {
                    let _ = kill_process(pid, Signal::KILL);
                }
            }
        }
    }

    /// Lists this round's bubblewrap processes, or those in its directories on the SSH host.
    fn list_sandbox_processes(&self) -> Vec<Pid> {
        let ids: Vec<String> = self.project.run_ids().collect();
        let processes = fs::read_dir("/proc").unwrap().flatten().filter(|process| {
            let line = fs::read_to_string(process.path().join("cmdline")).unwrap_or_default();
            let directory = fs::read_link(process.path().join("cwd")).unwrap_or_default();
            let is_bubblewrap =
                line.split('\0').next().is_some_and(|program| program.ends_with("bwrap"));
            ids.iter().any(|id| {
                (is_bubblewrap && line.contains(id))
                    || directory.to_string_lossy().contains(&format!("/hosted/{id}"))
            })
        });
        processes
            .filter_map(|process| Pid::from_raw(process.file_name().to_str()?.parse().ok()?))
            .collect()
    }

    fn assert_journal_entries_saved(&self) {
        let commits = self.project.sh("git rev-list --all");
        let files = self
            .project
            .sh("git grep -h ^agent- $(git for-each-ref --format='%(objectname)') -- || :");
        for entry in self.read_journal().lines() {
            match entry.split_once(' ').unwrap() {
                ("commit", id) => assert!(commits.contains(id), "{entry} is lost"),
                ("file", name) => assert!(files.contains(name), "{entry} is lost"),
                _ => {}
            }
        }
    }

    /// Asserts that whatever `result` or `ls` calls landed is on its branch.
    fn assert_reported_outcome_is_true(&self, result: &Ended) {
        let listing = self.project.ask(&["ls", "--json"]).report;
        let runs = listing["runs"].as_array().unwrap();
        assert!(!runs.iter().any(|run| run["state"] == "running" || run["state"] == "interrupted"));
        let tasks = result.report["tasks"].as_array().into_iter().flatten();
        let reports: Vec<&Value> = tasks.chain([&result.report]).collect();
        for report in reports.iter().filter(|report| report["outcome"] == "landed") {
            let Some(branch) = report["branch"].as_str() else { continue };
            let history = self.project.sh(&format!("git rev-list {branch}"));
            let commits = report["commits"].as_array().unwrap();
            assert!(commits.iter().all(|id| history.contains(id.as_str().unwrap())), "{report}");
        }
    }

    /// Asserts that `land`, or the same backlog, then puts the work on `main`.
    fn assert_work_can_be_finished(&self) {
        let project = &self.project;
        let has_landed = |id: &str| project.root.join(format!("bulk-{id}/40")).exists();
        if let Scenario::Backlog { .. } = self.plan.scenario {
            let count_starts =
                |id: &str| self.read_journal().matches(&format!("start {id}")).count();
            let landed_tasks = TASK_IDS.into_iter().filter(|id| has_landed(id));
            let start_counts: Vec<_> = landed_tasks.map(|id| (id, count_starts(id))).collect();
            let result = self.start_command().wait();
            assert_eq!(result.code, Some(0), "{}{}", result.stderr, result.stdout);
            assert!(TASK_IDS.into_iter().all(has_landed), "{}", result.stdout);
            for (id, start_count) in start_counts {
                assert_eq!(count_starts(id), start_count, "task {id} ran again after it landed");
            }
        } else if self.read_journal().contains("commit ") {
            project.ask(&["land", "last", "--json"]).has_landed();
            assert!(has_landed("a"));
        }
    }
}

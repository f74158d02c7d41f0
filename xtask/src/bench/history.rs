//! The commands on an earlier run, which Sandcastle does not have, beside the bare git calls.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use super::contender::{in_checkout, on_terminal, owned};
use super::repository::{self, LARGE, SMALL, git};
use super::rows::COMMIT;
use super::{IMAGE, milliseconds};
use crate::lab::Who;
use crate::process::Run;

const ROUNDS: usize = 3;
const PARKED: i32 = 3;

/// What a command is given to work on.
#[derive(Clone, Copy, PartialEq)]
enum Needs {
    AnyRun,
    FreshlyParked,
    Interrupted,
}

/// Each verb, and shell that does the same to the branch or the workspace `$1`, with the prompt `$2`.
const VERBS: [(&str, Needs, Option<&str>); 12] = [
    ("show", Needs::AnyRun, Some(r#"git log --oneline "main..$1""#)),
    ("diff", Needs::AnyRun, Some(r#"git diff "main...$1""#)),
    ("logs", Needs::AnyRun, None),
    ("report", Needs::AnyRun, None),
    ("doctor", Needs::AnyRun, None),
    ("gc", Needs::AnyRun, None),
    ("export", Needs::AnyRun, None),
    ("shell", Needs::Interrupted, None),
    ("land", Needs::FreshlyParked, Some(r#"git merge -q --ff-only "$1" && git branch -d "$1""#)),
    ("discard", Needs::FreshlyParked, Some(r#"git branch --delete --force "$1""#)),
    (
        "resume",
        Needs::FreshlyParked,
        Some(
            r#"git worktree add -q ../resumed "$1" && (cd ../resumed && sh -c "$2") &&
            git worktree remove ../resumed && git merge -q --ff-only "$1""#,
        ),
    ),
    (
        "recover",
        Needs::Interrupted,
        Some(r#"git fetch -q "$1" HEAD && git -C "$1" status --short && rm -rf "$1""#),
    ),
];

pub(super) fn compare(lab: &Path) -> Result<()> {
    println!("\n| Work | Bare git | CLI | Library |\n{}|", "|---".repeat(4));
    let [cli, library] =
        ["bin/cofferdam", "bin/library-run"].map(|it| lab.join(it).display().to_string());
    for (size, shape) in [("small", SMALL), ("large", LARGE)] {
        let checkout = Who::User.home(lab).join(format!("parked-{size}"));
        repository::create(lab, &checkout, shape)?;
        let branch = park_a_run(lab, &checkout)?;
        for (verb, needs, bare) in VERBS {
            let mut times = [const { Vec::new() }; 3];
            for way in (0..=ROUNDS).flat_map(|_| usize::from(bare.is_none())..3) {
                let subject = match needs {
                    Needs::AnyRun => branch.clone(),
                    Needs::FreshlyParked => park_a_run(lab, &checkout)?,
                    Needs::Interrupted => interrupt_a_run(lab, &checkout)?.display().to_string(),
                };
                let mut words = match bare {
                    Some(bare) if way == 0 => owned(&[&["sh", "-c", bare, "sh", &subject, COMMIT]]),
                    _ if way == 1 => owned(&[&[&cli], &arguments_of(verb)]),
                    _ => owned(&[&[&library, "native", IMAGE, verb, "1", COMMIT]]),
                };
                if verb == "shell" {
                    words = on_terminal(&words);
                }
                // It stays open, since `script` naps for 250 ms at the end of unread input.
                let (keyboard, mut keys) = std::io::pipe()?;
                writeln!(keys, "exit")?;
                let (mut command, began) = (in_checkout(lab, &words[0], &checkout), Instant::now());
                command.args(&words[1..]).stdin(keyboard).read()?;
                times[way].push(began.elapsed().as_secs_f64());
                if needs == Needs::Interrupted && (way == 0 || verb == "shell") {
                    in_checkout(lab, &cli, &checkout).args(["discard", "last"]).read()?;
                }
            }
            println!("| `{verb}`, {size} | {} |", times.map(milliseconds).join(" | "));
        }
        fs::remove_dir_all(checkout)?;
    }
    Ok(())
}

fn arguments_of(verb: &str) -> Vec<&str> {
    match verb {
        "doctor" => vec![verb, "--sandbox=native"],
        "gc" | "report" => vec![verb],
        "resume" => vec![verb, "last", COMMIT],
        _ => vec![verb, "last"],
    }
}

/// Runs an agent that commits and gives up. Returns its branch, and leaves no other.
fn park_a_run(lab: &Path, checkout: &Path) -> Result<String> {
    let others = "git for-each-ref --format='delete %(refname)' refs/heads/cofferdam | git update-ref --stdin";
    in_checkout(lab, "sh", checkout).args(["-c", others]).run()?;
    let mut cli = in_checkout(lab, lab.join("bin/cofferdam"), checkout);
    cli.args(["run", "--sandbox=native", &format!("{COMMIT} && exit 3")]);
    let status = cli.output()?.status;
    ensure!(status.code() == Some(PARKED), "the run was not parked ({status})");
    git(lab, checkout).args(["branch", "--list", "--format=%(refname:short)", "cofferdam/*"]).read()
}

/// Kills a run once its agent has committed, and returns its workspace.
fn interrupt_a_run(lab: &Path, checkout: &Path) -> Result<PathBuf> {
    let mut cli = in_checkout(lab, lab.join("bin/cofferdam"), checkout);
    cli.args(["run", "--sandbox=native", &format!("{COMMIT} && touch .git/done && sleep 60")]);
    let mut run = cli.stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
    let sandboxes = Who::User.home(lab).join(".local/state/cofferdam/sandboxes");
    loop {
        let mut workspaces =
            fs::read_dir(&sandboxes)?.flatten().map(|it| it.path().join("workspace"));
        if let Some(workspace) = workspaces.find(|it| it.join(".git/done").exists()) {
            run.kill()?;
            return Ok(run.wait().map(|_| workspace)?);
        }
        ensure!(run.try_wait()?.is_none(), "the run ended before it could be interrupted");
        std::thread::sleep(Duration::from_millis(10));
    }
}

//! The command by which each contender does a row's work.

use std::path::Path;
use std::process::Command;
use std::time::SystemTime;

use super::features::Feature;
use super::rows::Row;
use super::{
    EXEC_COMMANDS, IMAGE, INSTALL_SETTINGS, MEMORY_FILE, NODE_IMAGE, TASKS_FILE, application,
    kubernetes,
};
use crate::lab::Who;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Contender {
    Sandcastle,
    Kubectl,
    Cli,
    Library,
}

impl Contender {
    pub(super) fn command(self, lab: &Path, row: &Row, checkout: &Path) -> Command {
        let mut command = in_checkout(lab, "/usr/bin/time", checkout);
        command.args(["--format=%M", "--output"]).arg(Who::User.home(lab).join(MEMORY_FILE));
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        let branch = format!("bench-{}", now.as_micros());
        let words = self.words(lab, row, &branch);
        if row.feature == Some(Feature::Interactive) {
            command.args(on_terminal(&words));
        } else {
            command.args(words);
        }
        if row.installs {
            command.env("HOOK", application::INSTALL).env("LOCK_FILE", application::LOCK_FILE);
        }
        if row.sandbox == "exec" {
            command.envs(EXEC_COMMANDS);
        }
        command.envs(row.feature.map(|it| ("FEATURE", format!("{it:?}")))).env("BRANCH", branch);
        command
    }

    fn words(self, lab: &Path, row: &Row, branch: &str) -> Vec<String> {
        let file = |name: &str| lab.join(name).display().to_string();
        let (iterations, tasks) = (row.iterations.to_string(), file(TASKS_FILE));
        let image = if row.installs { NODE_IMAGE } else { IMAGE };
        let jobs = row.jobs.map(|jobs| jobs.to_string());
        let task = match &jobs {
            Some(jobs) => [row.sandbox, image, "backlog", jobs, &tasks],
            None => [row.sandbox, image, "run", &iterations, &row.prompt],
        };
        match self {
            Self::Sandcastle => {
                let node = which::which("node").unwrap_or_else(|_| "node".into());
                owned(&[&[&node.to_string_lossy(), &file("sandcastle.mjs")], &task])
            }
            Self::Kubectl => {
                owned(&[&["sh", &file("kubectl.sh"), IMAGE, &iterations, &row.prompt]])
            }
            Self::Library => owned(&[&[&file("bin/library-run")], &task]),
            Self::Cli => {
                let cli = file("bin/cofferdam");
                let work = match (row.feature, &jobs) {
                    (Some(feature), _) => feature.through(&cli, row, branch),
                    (_, Some(jobs)) => owned(&[&[&cli, "backlog", &tasks, "--afresh", "-j", jobs]]),
                    _ => owned(&[&[&cli, "run", &row.prompt, "--max-iterations", &iterations]]),
                };
                [work, sandbox_flags(lab, row, image)].concat()
            }
        }
    }
}

fn sandbox_flags(lab: &Path, row: &Row, image: &str) -> Vec<String> {
    let settings = match row.sandbox {
        "ssh" => Some("ssh.toml"),
        "exec" => Some("exec.toml"),
        kubernetes::SANDBOX => Some("kubernetes.toml"),
        _ => row.installs.then_some(INSTALL_SETTINGS),
    };
    let mut flags = vec![format!("--sandbox={}", row.sandbox)];
    flags.extend(
        (!matches!(row.sandbox, "native" | "ssh" | "exec")).then(|| format!("--image={image}")),
    );
    flags.extend(settings.map(|name| format!("--config={}", lab.join(name).display())));
    flags
}

/// As the lab's ordinary user, with the stand-in agent and a key for it.
pub(super) fn in_checkout(lab: &Path, program: impl AsRef<Path>, checkout: &Path) -> Command {
    let mut command = Who::User.command(lab, program.as_ref());
    command
        .current_dir(checkout)
        .env("PATH", format!("{0}/stand-in:{0}/path:/usr/local/bin:/usr/bin:/bin", lab.display()))
        .env("KUBECONFIG", lab.join("cluster/developer.conf"))
        .env("ANTHROPIC_API_KEY", "dummy-key");
    command
}

/// A command line that runs another on a terminal of its own.
pub(super) fn on_terminal(words: &[String]) -> Vec<String> {
    let quoted: String =
        words.iter().map(|word| format!("'{}' ", word.replace('\'', r"'\''"))).collect();
    owned(&[&["script", "--quiet", "--return", "/dev/null", "--command", &quoted]])
}

pub(super) fn owned(parts: &[&[&str]]) -> Vec<String> {
    parts.concat().into_iter().map(String::from).collect()
}

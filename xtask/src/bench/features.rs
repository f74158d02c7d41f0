//! Other ways to run than one plain task. `sandcastle.mjs` and `library-run` know each by `$FEATURE`.

use std::fs;
use std::path::Path;

use anyhow::Result;

use super::contender::owned;
use super::repository::{LARGE, SMALL};
use super::rows::{COMMIT, Row};

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Feature {
    Branch,
    Head,
    Preparation,
    Check,
    Answer,
    Fork,
    Interactive,
    Reuse,
}

const NAMES: [(Feature, &str); 8] = [
    (Feature::Branch, "`branch`"),
    (Feature::Head, "`head`"),
    (Feature::Preparation, "prompt file, hooks and a copy"),
    (Feature::Check, "a check"),
    (Feature::Answer, "structured output"),
    (Feature::Fork, "a run and its fork"),
    (Feature::Interactive, "interactive"),
    (Feature::Reuse, "10 runs in one sandbox"),
];

const HOOKS: &str = "copy_to_worktree = 'local.txt'
hooks.host.on_worktree_ready = 'true'
hooks.sandbox.on_sandbox_ready = 'test -f local.txt'
";
/// Sandcastle looks for a conversation only in the folder that Claude Code would choose.
const KEEP_CONVERSATION: &str =
    r#"cp -R ~/.claude/projects/bench/. ~/.claude/projects/"$(pwd | sed 's/[^a-zA-Z0-9]/-/g')""#;

pub(super) fn rows() -> impl Iterator<Item = Row> {
    NAMES.into_iter().flat_map(|(feature, name)| {
        let (prompt, iterations) = match feature {
            Feature::Answer => (format!("{COMMIT} # <output>"), 1),
            Feature::Fork => (format!("{COMMIT} && {KEEP_CONVERSATION}"), 2),
            Feature::Reuse => (COMMIT.to_owned(), 10),
            _ => (COMMIT.to_owned(), 1),
        };
        // The others add to a plain run only what does not grow with the repository.
        let grows = matches!(
            feature,
            Feature::Head | Feature::Preparation | Feature::Check | Feature::Reuse
        );
        let sizes = [("small", SMALL)].into_iter().chain(grows.then_some(("large", LARGE)));
        sizes.map(move |(size, shape)| Row {
            shape,
            feature: Some(feature),
            prompt: prompt.clone(),
            iterations,

            ..Row::new("docker", &format!("feature: {name}, {size}"), 2.0)
        })
    })
}

impl Feature {
    /// Puts the files that it needs in a checkout, where git ignores them.
    pub(super) fn prepare(self, checkout: &Path, prompt: &str) -> Result<()> {
        let files: &[(&str, &str)] = match self {
            Self::Preparation => &[
                ("local.txt", "Not tracked.\n"),
                ("local.md", &format!("{prompt} # {{{{ISSUE}}}} !`git rev-parse HEAD`\n")),
                ("local.toml", HOOKS),
            ],
            Self::Answer => &[("local.json", r#"{"type": "integer"}"#)],
            _ => return Ok(()),
        };
        files.iter().try_for_each(|(name, text)| fs::write(checkout.join(name), text))?;
        Ok(fs::write(checkout.join(".git/info/exclude"), "/local.*\n")?)
    }

    /// A command line for the program `cli`, to which the sandbox's flags are still to be added.
    pub(super) fn through(self, cli: &str, row: &Row, branch: &str) -> Vec<String> {
        let (prompt, iterations) = (row.prompt.as_str(), row.iterations.to_string());
        let run = [cli, "run", prompt];
        match self {
            Self::Branch => owned(&[&run, &["--branch", branch]]),
            Self::Head => owned(&[&run, &["--strategy=head"]]),
            Self::Preparation => owned(&[
                &[cli, "run", "--prompt-file=local.md"],
                &["--arg=ISSUE=1", "--config=local.toml"],
            ]),
            Self::Check => owned(&[&run, &["--check=test -f progress.txt"]]),
            Self::Answer => owned(&[&run, &["--output-schema=local.json"]]),
            Self::Fork => {
                owned(&[&["sh", "-c", r#""$0" run "$@" && "$0" fork last "$@""#, cli, prompt]])
            }
            Self::Interactive => owned(&[&[cli, "interactive", prompt]]),
            Self::Reuse => owned(&[&run, &["--branch", branch, "--max-iterations", &iterations]]),
        }
    }
}

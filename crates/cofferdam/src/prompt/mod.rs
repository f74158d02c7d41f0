//! What the agent is asked to do.

mod expression;
mod headline;
mod quoting;
mod template;

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use cofferdam_core::{Command, Error, ErrorKind, MAX_TEXT_BYTES, Result, read_text};
use serde::{Deserialize, Serialize};

use self::template::Token;

/// How an argument's variable starts, in a command that uses it.
pub(crate) const ARGUMENT_PREFIX: &str = "COFFERDAM_ARG_";
pub(crate) const BUILT_IN: [&str; 3] = ["SOURCE_BRANCH", "TARGET_BRANCH", "OUTPUT_SCHEMA"];

/// The task for an agent: literal text, or a file with arguments and shell expressions.
///
/// In a file, `{{KEY}}` takes an argument, and `` !`command` `` is replaced before each iteration by
/// what that command prints in the sandbox. Argument values are never expanded or run.
///
/// ```
/// use cofferdam::Prompt;
///
/// let literal = Prompt::from("Fix the failing test.");
/// let from_file = Prompt::file("fix.md").arg("ISSUE", 42);
/// ```
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Prompt {
    source: Source,
    args: BTreeMap<String, String>,
    /// The arguments that it need not use.
    #[serde(default)]
    offered: BTreeSet<String>,
    #[serde(default)]
    postscript: String,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Source {
    Inline(String),
    Template(String),
    File(PathBuf),
}

/// A prompt with its arguments in place.
#[derive(Debug, Default)]
pub(crate) struct Script {
    pub(crate) parts: Vec<Part>,
    pub(crate) warnings: Vec<String>,
}

#[derive(Debug)]
pub(crate) enum Part {
    Text(String),
    /// To be replaced by the command's output.
    Shell {
        source: String,
        command: Command,
    },
}

impl Prompt {
    /// A prompt file. A relative path starts at the current folder.
    pub fn file(path: impl Into<PathBuf>) -> Self {
        Self::of(Source::File(path.into()))
    }

    /// Text that is expanded as a file's is.
    pub fn template(text: impl Into<String>) -> Self {
        Self::of(Source::Template(text.into()))
    }

    fn of(source: Source) -> Self {
        let (args, offered, postscript) = Default::default();
        Self { source, args, offered, postscript }
    }

    /// Gives `{{key}}` its value.
    #[must_use]
    pub fn arg(mut self, key: impl Into<String>, value: impl ToString) -> Self {
        self.args.insert(key.into(), value.to_string());
        self
    }

    /// As [`arg`](Self::arg), with no warning if it is not used.
    #[must_use]
    pub fn offer(mut self, key: &str, value: impl ToString) -> Self {
        self.offered.insert(key.to_owned());
        self.arg(key, value)
    }

    /// Adds a paragraph of literal text at its end.
    #[must_use]
    pub fn followed_by(mut self, text: &str) -> Self {
        self.postscript += &format!("\n\n{text}\n");
        self
    }

    /// Refuses now what a run would: a file that cannot be read, an argument with no value, no text.
    pub fn validate(&self) -> Result<()> {
        self.load(&BUILT_IN.map(|key| (key, "-"))).map(drop)
    }

    /// Makes it mean the same in any folder.
    pub(crate) fn anchor(&mut self) {
        if let Source::File(path) = &mut self.source {
            // A record is JSON, which cannot hold a name that is not UTF-8.
            *path = std::path::absolute(&path)
                .unwrap_or_default()
                .to_string_lossy()
                .into_owned()
                .into();
        }
    }

    /// Its own text, if it is inline, and the values of its arguments.
    pub(crate) fn texts_mut(&mut self) -> impl Iterator<Item = &mut String> {
        let inline = match &mut self.source {
            Source::Inline(text) | Source::Template(text) => Some(text),
            Source::File(_) => None,
        };
        inline.into_iter().chain(self.args.values_mut()).chain([&mut self.postscript])
    }

    pub(crate) fn load(&self, built_in: &[(&str, &str)]) -> Result<Script> {
        if let Some((key, _)) = built_in.iter().find(|(key, _)| self.args.contains_key(*key)) {
            return Err(refuse(
                format!("the prompt argument {key} is built in"),
                "give yours another name",
            ));
        }
        let mut unused: Vec<&String> =
            self.args.keys().filter(|&key| !self.offered.contains(key)).collect();
        let mut expand = |text: &str, name: &str| {
            fill(text, &mut |key| {
                unused.retain(|&name| name != key);
                let own =
                    || built_in.iter().find(|(name, _)| *name == key).map(|(_, value)| *value);
                let value = self.args.get(key).map(String::as_str).or_else(own);
                value.map(str::to_owned).ok_or_else(|| no_value(name, key))
            })
        };
        let mut parts = match &self.source {
            Source::Inline(text) => vec![Part::Text(text.clone())],
            Source::Template(text) => expand(text, "the prompt")?,
            Source::File(path) => expand(&read_text(path)?, &path.display().to_string())?,
        };
        if parts.iter().all(|part| matches!(part, Part::Text(text) if text.trim().is_empty())) {
            return Err(refuse("the prompt is empty".into(), "say what the agent should do"));
        }
        parts.push(Part::Text(self.postscript.clone()));
        let why = match self.source {
            Source::Inline(_) => "an inline prompt is literal",
            Source::Template(_) => "the prompt does not mention it",
            Source::File(_) => "the prompt file does not mention it",
        };
        let warnings =
            unused.iter().map(|key| format!("the argument {key} is not used: {why}")).collect();
        let script = Script { parts, warnings };
        require_within_limit(script.texts().map(str::len).sum())?;
        Ok(script)
    }
}

impl From<String> for Prompt {
    fn from(text: String) -> Self {
        Self::of(Source::Inline(text))
    }
}

impl From<&str> for Prompt {
    fn from(text: &str) -> Self {
        text.to_owned().into()
    }
}

impl Script {
    fn texts(&self) -> impl Iterator<Item = &str> {
        self.parts.iter().filter_map(|part| match part {
            Part::Text(text) => Some(text.as_str()),
            Part::Shell { .. } => None,
        })
    }

    /// The line that describes the task.
    pub(crate) fn headline(&self) -> String {
        let text: String = self.texts().collect();
        headline::find_headline(&text).unwrap_or("Apply the agent's changes").to_owned()
    }
}

/// A shell command in which each `{{KEY}}` is that argument, as one word that is never run.
///
/// ```
/// let args = [("ISSUE".to_owned(), "42; reboot".to_owned())].into();
/// let command = cofferdam::fill_command("close-issue {{ISSUE}}", &args)?;
/// assert!(!command.argv.concat().contains("reboot"));
/// # Ok::<(), cofferdam::Error>(())
/// ```
pub fn fill_command(script: &str, args: &BTreeMap<String, String>) -> Result<Command> {
    expression::build_command(script, &mut |key| {
        args.get(key).cloned().ok_or_else(|| no_value("a command", key))
    })
}

fn no_value(user: &str, key: &str) -> Error {
    let hint = format!(
        r"give {key} a value, as with --arg {key}=VALUE, or write \{{{{{key}}}}} to keep the braces"
    );
    refuse(format!("{user} uses {{{{{key}}}}}, which has no value"), &hint)
}

fn fill(text: &str, value_of: &mut dyn FnMut(&str) -> Result<String>) -> Result<Vec<Part>> {
    let (mut parts, mut size) = (Vec::new(), 0);
    for token in template::tokens(text) {
        let part = match token {
            Token::Text(text) => Part::Text(text.to_owned()),
            Token::Key(key) => Part::Text(value_of(key)?),
            Token::Shell(source) => Part::Shell {
                source: source.to_owned(),
                command: expression::build_command(source, value_of)?,
            },
        };
        size += match &part {
            Part::Text(text) => text.len(),
            // Each command has its own copy of the values that it uses.
            Part::Shell { command, .. } => command.env.iter().map(|(_, value)| value.len()).sum(),
        };
        require_within_limit(size)?;
        parts.push(part);
    }
    Ok(parts)
}

pub(crate) fn require_within_limit(bytes: usize) -> Result<()> {
    if bytes > MAX_TEXT_BYTES {
        return Err(refuse(
            "the prompt is larger than the limit of 16 MiB".into(),
            "put the data in a file, and name the file in the prompt",
        ));
    }
    Ok(())
}

fn refuse(message: String, hint: &str) -> Error {
    Error::new(ErrorKind::Prompt, message).with_hint(hint)
}

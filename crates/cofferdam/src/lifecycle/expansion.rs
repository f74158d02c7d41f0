//! A prompt's shell expressions, run in the sandbox before each iteration.

use std::time::Duration;

use cofferdam_core::{Error, ErrorKind, MAX_TEXT_BYTES, Result};
use futures_util::{StreamExt, stream};

use super::cancel::Cancel;
use super::commands::{Background, Capture};
use super::session::{Session, live};
use super::{Errand, Job};
use crate::prompt::{Part, require_within_limit};

const EXPRESSION_TIMEOUT: Duration = Duration::from_secs(10 * 60);
/// Leaves room among the ten sessions that sshd allows.
const EXPRESSIONS_AT_ONCE: usize = 5;

impl Session {
    pub(super) async fn expand_prompt(&self, job: &Job, cancel: &Cancel) -> Result<String> {
        let (runner, env) = (live(&self.runner)?, self.job_env(job));
        let expand = async |part: &Part| {
            let (source, command) = match part {
                Part::Text(text) => return Ok(text.clone()),
                Part::Shell { source, command } => (source, command.clone().envs(&env)),
            };
            let mut capture = Capture::up_to(MAX_TEXT_BYTES);
            let errand = Errand::new(command, EXPRESSION_TIMEOUT);
            let end =
                errand.run(runner, cancel, Background::Kill, |output| capture.add(output)).await?;
            if end.success() {
                return Ok(String::from_utf8_lossy(&capture.stdout)
                    .trim_end_matches(['\r', '\n'])
                    .to_owned());
            }
            let said =
                self.events.redactor.excerpt(String::from_utf8_lossy(&capture.stderr).trim(), 4000);
            Err(Error::new(
                ErrorKind::Prompt,
                format!("the prompt's command `{source}` {end}\n{said}").trim_end(),
            )
            .with_hint("mend it, or end it with `|| true` if it may fail"))
        };
        let mut prompt = Ok(String::new());
        let expansions: Vec<_> = job.prompt.parts.iter().map(expand).collect();
        let mut expansions = stream::iter(expansions).buffered(EXPRESSIONS_AT_ONCE);
        // To the end even after a failure, so that no command is left running.
        while let Some(text) = expansions.next().await {
            prompt = prompt.and_then(|prompt| Ok(prompt + &text?));
            prompt = prompt.and_then(|prompt| require_within_limit(prompt.len()).map(|()| prompt));
        }
        prompt
    }
}

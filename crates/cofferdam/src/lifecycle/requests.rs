//! What a reusable sandbox does besides runs: commands and copies.

use std::path::Path;
use std::sync::atomic::Ordering;

use cofferdam_core::{Env, Error, ErrorKind, Event, Result};

use super::archive::{self, Packing};
use super::cancel::Cancel;
use super::commands::{Background, Capture, End, Transcript};
use super::session::{Session, Work, live};
use super::{Errand, Transfer};
use crate::ExecOutput;
use crate::prompt::ARGUMENT_PREFIX;

const MAX_EXEC_OUTPUT_BYTES: usize = 256 << 20;

impl Session {
    pub(super) async fn exec(&mut self, errand: Errand, cancel: &Cancel) -> Result<ExecOutput> {
        let output = self.try_exec(errand, cancel).await;
        self.note_memory_kills().await;
        let saved = self.save().await;
        output
            .and_then(|output| saved.map(|()| output))
            .map_err(|error| self.events.redacted(error))
    }

    async fn try_exec(&mut self, mut errand: Errand, cancel: &Cancel) -> Result<ExecOutput> {
        self.plan.admit(&self.plan.env(&Env::default()).overlaid(&errand.command.env))?;
        self.ensure_ready(cancel).await?;
        self.ensure_gateway(&errand.command.env, cancel).await?;
        let is_check = errand.is_check;
        if is_check {
            // A check undoes unsaved changes, and a background process may have made some.
            if self.used_exec {
                self.save().await?;
            }
            self.begin_check().await?;
        }
        (self.used_exec, self.work) = (true, Work::Unsaved);
        let is_secret = |(name, _): &(&str, &str)| !name.starts_with(ARGUMENT_PREFIX);
        self.events.redactor.add_secrets(&errand.command.env.iter().filter(is_secret).collect());
        errand.command.env = self.sandbox_env(&errand.command.env);
        let label = match &errand.command.argv[..] {
            [sh, flag, script, _] if sh == "sh" && flag == "-c" => script.clone(),
            argv => argv.join(" "),
        };
        let mut transcript = Transcript::begin(&label, &mut self.events);
        let mut capture = Capture::up_to(MAX_EXEC_OUTPUT_BYTES);
        let background = if is_check { Background::Kill } else { Background::Keep };
        let end = errand.run(live(&self.runner)?, cancel, background, |output| {
            transcript.add(output, &mut self.events);
            capture.add(output)
        });
        let end = end.await;
        let restored = if is_check { self.end_check().await } else { Ok(()) };
        let end = end.and_then(|end| restored.map(|()| end))?;
        if is_check {
            self.events.emit(Event::Checked { passed: end.success() });
        }
        let account = format!("`{label}` {}", transcript.account(end, &mut self.events));
        match end {
            End::Exited(status) => Ok(ExecOutput {
                status,
                stdout: capture.stdout,
                stderr: capture.stderr,
                account,
                redactor: self.events.redactor.clone(),
            }),
            End::TimedOut(_) => {
                Err(Error::new(ErrorKind::Command, account).with_hint("give it a longer timeout"))
            }
        }
    }

    pub(super) async fn copy(&mut self, transfer: Transfer, cancel: &Cancel) -> Result<()> {
        // What is already saved stays the agent's, whatever its name.
        let has_other_writers = self.used_exec || self.visited.load(Ordering::Relaxed);
        if has_other_writers && matches!(transfer, Transfer::In { .. }) {
            self.save().await.map_err(|error| self.events.redacted(error))?;
        }
        let copied = async {
            let runner = live(&self.runner)?;
            let packing = if self.plan.is_isolated() {
                Packing::over_network(runner).await?
            } else {
                Packing::Plain
            };
            match transfer {
                Transfer::Out { sandbox, host } => {
                    let limits = self.vault.limits();
                    cancel.guard(archive::copy_out(runner, &sandbox, &host, packing, limits)).await
                }
                Transfer::In { host, sandbox } => {
                    let copied =
                        cancel.guard(archive::copy_in(runner, &host, &sandbox, packing)).await;
                    // A shell client or a background process may have written other files.
                    let is_copied = |path: &str| may_be_copy(Path::new(path), &host, &sandbox);
                    copied.and(self.vault.mark_external_changes(runner, &is_copied).await)
                }
            }
        };
        copied.await.map_err(|error| self.events.redacted(error))
    }
}

/// Whether a copy of `source` to `destination` may have written the workspace's `path`. Only the
/// end of `path` is compared, since `destination` may be absolute or contain symlinks.
fn may_be_copy(path: &Path, source: &Path, destination: &Path) -> bool {
    if !source.is_dir() {
        return [source, destination].iter().any(|other| other.file_name() == path.file_name());
    }
    let mut suffixes = path.ancestors().skip(1).filter_map(|prefix| path.strip_prefix(prefix).ok());
    suffixes.any(|suffix| source.join(suffix).symlink_metadata().is_ok())
}

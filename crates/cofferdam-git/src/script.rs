//! The scripts that run git inside a sandbox.

use cofferdam_core::runner::Runner;
use cofferdam_core::{Error, ErrorKind, Result};
use tokio::io::{AsyncReadExt, AsyncWrite, DuplexStream};

use crate::git::text_of;

/// Room for a list of a million changed files.
pub(crate) const MAX_ANSWER_BYTES: u64 = 256 << 20;

pub(crate) struct Script {
    purpose: &'static str,
    pub(crate) text: &'static str,
}

/// A repository in a sandbox.
pub(crate) struct Place<'a> {
    pub(crate) runner: &'a Runner,
    /// A submodule's git folder, from the top of the workspace. Empty for the top repository.
    pub(crate) module: String,
}

impl<'a> Place<'a> {
    pub(crate) fn top(runner: &'a Runner) -> Self {
        Self { runner, module: String::new() }
    }
}

macro_rules! script {
    ($name:ident, $($file:literal)+, $purpose:literal) => {
        pub(crate) const $name: Script = Script {
            purpose: $purpose,
            text: concat!(
                include_str!("scripts/prelude.sh"),
                $(include_str!(concat!("scripts/", $file))),+
            ),
        };
    };
}

script!(PROBE, "probe.sh", "use git");
script!(STAGED, "staged.sh", "read the index");
script!(CHECK_OUT, "check_out.sh", "check out the files");
script!(ADVANCE, "advance.sh", "check out the branch");
script!(CATCH_UP, "catch_up.sh", "catch up with your branch");
script!(SURVEY, "survey_commits.sh" "survey_reflog.sh" "survey_folders.sh" "survey_files.sh", "list the work");
script!(SNAPSHOT, "snapshot.sh", "record uncommitted files");
script!(SQUASH, "squash.sh", "record the files of a malformed branch");
script!(SEND_FILES, "archive.sh" "send_files.sh", "send the files");
script!(EXCLUDE_FROM_SAVES, "exclude_from_saves.sh", "record the files that setup created");
script!(PACK, "pack.sh", "pack the work");
script!(LFS_SEND, "archive.sh" "lfs_send.sh", "send the Git LFS objects");
script!(CACHE_TAKE, "cache_take.sh", "read the cache of history");
script!(CACHE_KEEP, "cache_keep.sh", "use the cached history");
script!(SWAP, "swap.sh", "swap uncommitted files");

impl Script {
    async fn stream(
        &self,
        place: &Place<'_>,
        args: &[String],
        mut output: impl AsyncWrite + Send + Unpin,
    ) -> Result<()> {
        let args = [std::slice::from_ref(&place.module), args].concat();
        let end = place.runner.script(self.text, &args, &mut output).await?;
        if end.status.success() {
            return Ok(());
        }
        let message =
            format!("could not {} in the sandbox ({}): {}", self.purpose, end.status, end.stderr);
        Err(Error::new(ErrorKind::Git, message))
    }

    /// Has `receive` read what the script prints.
    pub(crate) async fn pipe<F: Future<Output = Result<()>>>(
        &self,
        place: &Place<'_>,
        args: &[String],
        receive: impl FnOnce(DuplexStream) -> F,
    ) -> Result<()> {
        let (writer, reader) = tokio::io::duplex(256 * 1024);
        match tokio::join!(self.stream(place, args, writer), receive(reader)) {
            // The script was cut off because its reader had given up.
            (Err(sending), Err(receiving)) if sending.kind == ErrorKind::Io => Err(receiving),
            // Either failure causes the other, and only both messages tell which came first.
            (Err(mut sending), Err(receiving)) => {
                sending.message = format!("{receiving}; {sending}");
                Err(sending)
            }
            (sent, received) => sent.and(received),
        }
    }

    pub(crate) async fn text(&self, place: &Place<'_>, args: &[String]) -> Result<String> {
        let (answer, ended) = self.attempt(place, args).await;
        ended.map(|()| answer)
    }

    /// What it printed, even if it then failed.
    pub(crate) async fn attempt(&self, place: &Place<'_>, args: &[String]) -> (String, Result<()>) {
        let (writer, reader) = tokio::io::duplex(64 * 1024);
        let collect = async move {
            let mut answer = Vec::new();
            let _ = reader.take(MAX_ANSWER_BYTES + 1).read_to_end(&mut answer).await;
            answer
        };
        let (ended, answer) = tokio::join!(self.stream(place, args, writer), collect);
        if answer.len() as u64 > MAX_ANSWER_BYTES {
            let message =
                format!("could not {}: the sandbox's answer is over 256 MiB", self.purpose);
            return (
                String::new(),
                Err(Error::new(ErrorKind::Git, message)
                    .with_hint("list generated files in .gitignore")),
            );
        }
        (text_of(&answer), ended)
    }
}

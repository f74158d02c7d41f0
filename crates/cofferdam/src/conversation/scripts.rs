//! An agent's scripts for its conversations, with the functions that they may call.

use std::process::Stdio;

use cofferdam_core::runner::exports;
use cofferdam_core::secrets::Redactor;
use cofferdam_core::{Agent, Env, Error, ErrorKind, IoContext, Result, Transcripts};

use super::{Conversation, copy_unmasked};
use crate::Repo;

pub(crate) fn fetch_script(transcripts: &Transcripts, env: &Env) -> String {
    format!("{}\n{}{}", exports(env), include_str!("give.sh"), transcripts.fetch)
}

/// It takes the id as `$1`, and changes the files in the folder `$2`.
pub(crate) fn restore_script(transcripts: &Transcripts) -> String {
    format!("{}{}", include_str!("put.sh"), transcripts.restore)
}

impl Repo {
    /// Puts a conversation where the host's own copy of `agent` finds it, in this checkout, and
    /// returns the command that resumes it there.
    ///
    /// A file that is there already, and is no earlier state of the same, is renamed, never lost.
    pub async fn export(&self, conversation: &Conversation, agent: impl Agent) -> Result<String> {
        let (folder, transcripts) = conversation.portable(&agent)?;
        // No secret is restored, since the agent keeps these files on the host's disk.
        let copy = copy_unmasked(folder, &Redactor::default()).doing("copy", folder)?;
        let mut sh = tokio::process::Command::new("/bin/sh");
        sh.args(["-c", &restore_script(&transcripts), "sh", &conversation.id])
            .arg(copy.path())
            .arg("host");
        let ran = sh.current_dir(self.root()).stdin(Stdio::null()).output();
        let ran = ran.await.doing("start", "/bin/sh".as_ref())?;
        if !ran.status.success() {
            let said = String::from_utf8_lossy(&ran.stderr);
            let message = format!("could not export the conversation: {}", said.trim());
            return Err(Error::new(ErrorKind::Io, message)
                .with_hint(format!("check that {} is installed on this machine", agent.name())));
        }
        Ok(format!("{} {}", transcripts.resume_command, conversation.id))
    }
}

//! Keeps the conversation of an agent that was running when its Cofferdam process died.

use std::io::Read;

use cofferdam_core::{Conversations, Error, ErrorKind, Launch, Result, Usage};

use super::Job;
use super::cancel::Cancel;
use super::conversations::FETCH_LIMIT;
use super::machine::Network;
use super::session::Session;
use crate::conversation::{ActiveConversation, Conversation, MAX_BYTES, receive};

impl Session {
    /// Records how to fetch the conversation of `launch`, before the agent starts. `counted` is the
    /// usage that earlier iterations have counted.
    pub(super) fn record_active_conversation(
        &self,
        job: &Job,
        launch: &Launch,
        counted: Option<Usage>,
    ) -> Result<()> {
        let Conversations::Anywhere(mut transcripts) = job.agent.conversations() else {
            return Ok(());
        };
        transcripts.newest.take_if(|_| !job.options.is_interactive);
        let counted = counted.filter(|_| !job.options.is_interactive);
        let env = self.agent_env(job)?;
        let id = super::conversations::get_expected_id(launch);
        ActiveConversation::new(
            job.agent.name(),
            id,
            counted,
            &transcripts,
            &env,
            &self.events.redactor,
        )
        .write(&self.folder)
    }

    /// Copies the interrupted agent's conversation to the record. A failure is only a warning, since
    /// it must not prevent recovering the work.
    ///
    /// An isolated sandbox must be attached. Any other must not have been replaced yet, since that
    /// deletes its home directory.
    pub(super) async fn recover_conversation(&mut self, cancel: &Cancel) {
        let Some(active) = ActiveConversation::read(&self.folder) else { return };
        if !self.plan.is_isolated() {
            // Without a runner, the fetch reports the failure. A damaged repository does not matter.
            let _ = self.plan.provider.destroy(&self.plan.id).await;
            let _ = self.start_machine(Network::WhenNeeded, cancel).await;
        }
        let fetch = cancel.guard(self.fetch_active_conversation(active));
        let timeout_error = |_| Err(Error::new(ErrorKind::Sandbox, "it took too long to fetch"));
        match tokio::time::timeout(FETCH_LIMIT, fetch).await.unwrap_or_else(timeout_error) {
            Ok(true) => ActiveConversation::remove(&self.folder),
            Ok(false) => self.events.warn("the agent's conversation is not kept: it has no file"),
            Err(error) => {
                self.events.warn(format!("the agent's conversation is not kept: {error}"))
            }
        }
    }

    /// Returns `false` if the sandbox has no file of the conversation.
    async fn fetch_active_conversation(&self, active: ActiveConversation) -> Result<bool> {
        let ActiveConversation {
            agent,
            mut id,
            counted,
            fetch_script,
            newest_script,
            fingerprints,
        } = active;
        if let Some(script) = newest_script {
            id = self.query_conversation_id(&script).await.unwrap_or(id);
        }
        let mut redactor = self.events.redactor.clone();
        fingerprints.add_matches(id.as_bytes(), &mut redactor);
        if !Conversation::is_valid_id(&id) || redactor.contains_secret(&id) {
            return Err(Error::new(ErrorKind::Agent, "its id is unusable"));
        }
        let is_fetched = self
            .fetch_conversation(&id, &fetch_script, move |stream, destination| {
                // In memory, so that no secret reaches the record before it is known.
                let mut content = Vec::new();
                stream.take(MAX_BYTES).read_to_end(&mut content)?;
                fingerprints.add_matches(&content, &mut redactor);
                receive(content.as_slice(), destination, &redactor)
            })
            .await?;
        if is_fetched {
            Conversation::note(&self.record, &id, &agent, counted)?;
        }
        Ok(is_fetched)
    }
}

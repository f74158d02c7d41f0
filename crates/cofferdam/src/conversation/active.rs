//! What `recover` needs to fetch the conversation of an agent that was running when Cofferdam died.
//!
//! It is kept in the sandbox's private directory on the host, and is deleted with the sandbox.

use std::fs;
use std::io;
use std::path::Path;

use cofferdam_core::runner::exports;
use cofferdam_core::secrets::{Fingerprints, Redactor};
use cofferdam_core::{Env, IoContext, Result, Transcripts, Usage, cache};
use serde::{Deserialize, Serialize};

use super::fetch_script;

const STATE_FILE: &str = "active-conversation.json";
const ID_FILE: &str = "active-conversation.id";

/// The conversation of a running agent. Its scripts include the agent's variables, except secrets.
#[derive(Serialize, Deserialize)]
pub(crate) struct ActiveConversation {
    pub(crate) agent: String,
    /// The id to use unless the agent reports one.
    pub(crate) id: String,
    /// The tokens that earlier iterations have counted.
    pub(crate) counted: Option<Usage>,
    pub(crate) fetch_script: String,
    /// Prints the id, for an interactive agent, which reports none.
    pub(crate) newest_script: Option<String>,
    pub(crate) fingerprints: Fingerprints,
}

impl ActiveConversation {
    /// Creates the state for the conversation `id` of `agent`, which runs with `agent_env`.
    pub(crate) fn new(
        agent: &str,
        id: &str,
        counted: Option<Usage>,
        transcripts: &Transcripts,
        agent_env: &Env,
        redactor: &Redactor,
    ) -> Self {
        let locates_files = |name: &str| {
            ["PATH", "HOME", "_DIR"].iter().any(|suffix| name.ends_with(suffix))
                || transcripts.fetch.contains(name)
        };
        let env: Env = (agent_env.iter())
            .filter(|(name, value)| locates_files(name) && !redactor.contains_secret(value))
            .collect();
        let newest_script = transcripts.newest.as_ref();
        Self {
            agent: agent.to_owned(),
            id: id.to_owned(),
            counted,
            fetch_script: fetch_script(transcripts, &env),
            newest_script: newest_script.map(|script| format!("{}\n{script}", exports(&env))),
            fingerprints: Fingerprints::new(redactor),
        }
    }

    /// Replaces the state in `sandbox_directory`.
    pub(crate) fn write(&self, sandbox_directory: &Path) -> Result<()> {
        Self::remove(sandbox_directory);
        let path = sandbox_directory.join(STATE_FILE);
        cache::write(
            &path,
            &serde_json::to_vec(self).map_err(io::Error::from).doing("write", &path)?,
        )
    }

    /// Records the `id` that the agent has reported.
    pub(crate) fn write_id(sandbox_directory: &Path, id: &str) -> Result<()> {
        cache::write(&sandbox_directory.join(ID_FILE), id.as_bytes())
    }

    /// Returns the state in `sandbox_directory`, or `None` if no agent was running.
    pub(crate) fn read(sandbox_directory: &Path) -> Option<Self> {
        let json = fs::read(sandbox_directory.join(STATE_FILE)).ok()?;
        let mut state: Self = serde_json::from_slice(&json).ok()?;
        state.id = fs::read_to_string(sandbox_directory.join(ID_FILE)).unwrap_or(state.id);
        Some(state)
    }

    /// Removes the state in `sandbox_directory`, if there is any.
    pub(crate) fn remove(sandbox_directory: &Path) {
        for name in [STATE_FILE, ID_FILE] {
            let _ = fs::remove_file(sandbox_directory.join(name));
        }
    }
}

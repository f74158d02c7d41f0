/// Where an agent's conversations can be continued.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Conversations {
    /// It has none.
    Nowhere,
    /// Only in the sandbox that had them.
    InSameSandbox,
    /// They are kept with the run's record, for any sandbox and for the host.
    Anywhere(Transcripts),
}

/// The `sh` scripts that move a conversation. Each runs in the workspace, with the agent's
/// variables, and has the conversation's id, which holds only letters, digits, `-` and `_`, as `$1`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Transcripts {
    /// Calls `give FILE` for each text file of the conversation. One that does not exist is skipped.
    pub fetch: String,
    /// Takes those files from the folder `$2`, and calls `put FILE PATH` to place each where the
    /// program will find it. `relocate FILE` first sets the `cwd` in its first line of JSON.
    ///
    /// To export a conversation this runs on the host, with `host` as `$3`, so it must trust no name
    /// and no content.
    pub restore: String,
    /// Prints the id of the workspace's latest conversation, since on a terminal there is no stream
    /// to tell. It gets no `$1`.
    pub newest: Option<String>,
    /// What a person types, before the id, to resume it.
    pub resume_command: String,
}

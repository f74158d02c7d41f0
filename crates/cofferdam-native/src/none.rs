use cofferdam_core::host::{Holders, HostMachine};
use cofferdam_core::{
    Capabilities, Env, Files, IoContext, Machine, Provider, Result, RunId, SandboxSpec, async_trait,
};

/// What programs need to find the user's tools. No other variable is inherited.
const INHERITED: [&str; 9] = [
    "PATH",
    "HOME",
    "USER",
    "LANG",
    "TMPDIR",
    "CARGO_HOME",
    "RUSTUP_HOME",
    "PYENV_ROOT",
    "JAVA_HOME",
];

/// No sandbox: commands run on the host, as you, and can reach all that you can.
///
/// The agent still starts in a private repository, and its commits land in the usual way. Use this
/// only where the host is itself disposable, such as a CI runner.
#[derive(Debug, Default)]
pub struct NoSandbox {
    env: Env,
    holders: Holders,
}

impl NoSandbox {
    /// A provider that confines nothing.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets a variable for every hook, agent and command.
    #[must_use]
    pub fn env(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.env.set(name, value);
        self
    }
}

#[async_trait]
impl Provider for NoSandbox {
    fn name(&self) -> &str {
        "none"
    }

    async fn capabilities(&self) -> Result<Capabilities> {
        Ok(Capabilities { files: Files::Host, terminal: true, ..Default::default() })
    }

    fn environment(&self) -> Env {
        self.env.clone()
    }

    async fn create(&self, spec: &SandboxSpec) -> Result<Box<dyn Machine>> {
        let scratch = spec.scratch();
        std::fs::create_dir_all(&scratch).doing("create", &scratch)?;
        let mut env: Env =
            INHERITED.iter().filter_map(|&name| Some((name, std::env::var(name).ok()?))).collect();
        // So that an agent's `git config --global` does not write to the user's own file.
        env.set("GIT_CONFIG_GLOBAL", scratch.join("gitconfig").to_string_lossy());
        env.set("GIT_CEILING_DIRECTORIES", spec.folder.to_string_lossy());
        Ok(Box::new(HostMachine::start(&self.holders, &spec.id, &spec.workspace.host_path, env)?))
    }

    async fn destroy(&self, id: &RunId) -> Result<()> {
        self.holders.destroy(id).await
    }

    async fn list(&self) -> Result<Option<Vec<RunId>>> {
        Ok(Some(self.holders.ids()))
    }
}

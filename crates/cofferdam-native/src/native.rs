use cofferdam_core::host::Holders;
use cofferdam_core::{
    Capabilities, Env, Files, Machine, Mount, Provider, Result, RunId, SandboxSpec, async_trait,
};

/// A sandbox made with bubblewrap, on Linux 5.11 or later.
///
/// It sees the host's programs and the toolchains on your `PATH`, read-only, and has its own home,
/// `/tmp`, processes and loopback. It sees none of your other files.
///
/// ```
/// use cofferdam_core::Mount;
///
/// let sandbox = cofferdam_native::Native::new().mount(Mount::readonly("~/data", "/data"));
/// ```
#[derive(Debug, Default)]
pub struct Native {
    env: Env,
    mounts: Vec<Mount>,
    holders: Holders,
}

impl Native {
    /// A provider with the default view of the host.
    pub fn new() -> Self {
        Self::default()
    }

    /// Whether this is Linux and bubblewrap is on the `PATH`.
    pub fn is_installed() -> bool {
        #[cfg(target_os = "linux")]
        return crate::bubblewrap::locate().is_ok();
        #[cfg(not(target_os = "linux"))]
        return false;
    }

    /// Sets a variable for every hook, agent and command.
    #[must_use]
    pub fn env(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.env.set(name, value);
        self
    }

    /// Shows the sandbox one more file or folder.
    #[must_use]
    pub fn mount(mut self, mount: Mount) -> Self {
        self.mounts.push(mount);
        self
    }
}

#[async_trait]
impl Provider for Native {
    fn name(&self) -> &str {
        "native"
    }

    async fn capabilities(&self) -> Result<Capabilities> {
        Ok(Capabilities {
            files: Files::Mounted,
            terminal: true,
            offline: true,
            ..Default::default()
        })
    }

    fn environment(&self) -> Env {
        self.env.clone()
    }

    fn mounts(&self) -> &[Mount] {
        &self.mounts
    }

    #[cfg(target_os = "linux")]
    async fn create(&self, spec: &SandboxSpec) -> Result<Box<dyn Machine>> {
        Ok(Box::new(crate::bubblewrap::start(&self.holders, spec).await?))
    }

    #[cfg(not(target_os = "linux"))]
    async fn create(&self, _: &SandboxSpec) -> Result<Box<dyn Machine>> {
        Err(build_platform_error())
    }

    async fn probe(&self) -> Result<()> {
        #[cfg(target_os = "linux")]
        return crate::bubblewrap::probe_bubblewrap().await;
        #[cfg(not(target_os = "linux"))]
        return Err(build_platform_error());
    }

    async fn destroy(&self, id: &RunId) -> Result<()> {
        self.holders.destroy(id).await
    }

    async fn list(&self) -> Result<Option<Vec<RunId>>> {
        Ok(Some(self.holders.ids()))
    }
}

#[cfg(not(target_os = "linux"))]
fn build_platform_error() -> cofferdam_core::Error {
    use cofferdam_core::{Error, ErrorKind};
    Error::new(ErrorKind::Sandbox, "the native sandbox needs Linux")
        .with_hint("use --sandbox docker")
}

//! Cofferdam sandboxes in containers of nerdctl, or of another tool with the same commands.

use std::sync::Arc;

use cofferdam_core::hosted::{Folder, Transport};
use cofferdam_core::{
    Capabilities, Error, ErrorKind, Machine, Process, Provider, Result, RunId, SandboxSpec,
    async_trait, host, local,
};
use tokio::process::Command;
use tokio::sync::RwLock;

pub struct Nerdctl {
    program: String,
    image: String,
    /// Shared by each `run` that is under way, so that no `rm` overtakes it.
    starting: Arc<RwLock<()>>,
}

struct Container {
    program: String,
    name: String,
}

impl Nerdctl {
    pub fn new(program: impl Into<String>, image: impl Into<String>) -> Self {
        Self { program: program.into(), image: image.into(), starting: Arc::default() }
    }

    fn container(&self, id: &RunId) -> Container {
        Container { program: self.program.clone(), name: format!("cofferdam-{id}") }
    }
}

impl Container {
    fn command(&self, args: &[&str]) -> Command {
        let mut command = Command::new(&self.program);
        // Ctrl-C must not end it: the work is still to be saved.
        local::detach(command.args(args));
        command
    }

    async fn run(&self, args: &[&str]) -> Result<Vec<u8>> {
        let failed = |why: &str| {
            Error::new(ErrorKind::Sandbox, format!("{} {}: {}", self.program, args[0], why.trim()))
        };
        let output = self.command(args).output().await.map_err(|it| failed(&it.to_string()))?;
        let complaint = String::from_utf8_lossy(&output.stderr);
        if output.status.success() { Ok(output.stdout) } else { Err(failed(&complaint)) }
    }

    async fn exists(&self) -> Result<bool> {
        let filter = format!("name={}", self.name);
        Ok(!self.run(&["ps", "--all", "--quiet", "--filter", &filter]).await?.is_empty())
    }
}

#[async_trait]
impl Transport for Container {
    async fn exec(&self, argv: &[&str]) -> Result<Process> {
        host::spawn(self.command(&["exec", "--interactive", &self.name]).args(argv))
    }
}

#[async_trait]
impl Provider for Nerdctl {
    fn name(&self) -> &str {
        "nerdctl"
    }

    async fn capabilities(&self) -> Result<Capabilities> {
        Ok(Capabilities::default())
    }

    fn settings(&self) -> serde_json::Value {
        serde_json::json!({"kind": self.name(), "program": self.program, "image": self.image})
    }

    async fn create(&self, spec: &SandboxSpec) -> Result<Box<dyn Machine>> {
        let (container, image) = (self.container(&spec.id), self.image.clone());
        let starting = self.starting.clone().read_owned().await;
        // In a task of its own, since this future may be dropped at any point.
        let started = tokio::spawn(async move {
            let (name, _starting) = (&container.name, starting);
            let idle = "sleep infinity & wait";
            container
                .run(&["run", "-d", "--name", name, "--entrypoint", "sh", &image, "-c", idle])
                .await
        });
        started.await.map_err(Error::from_join_error)??;
        Ok(Box::new(Folder::new(&spec.id).create(self.container(&spec.id)).await?))
    }

    async fn attach(&self, spec: &SandboxSpec) -> Result<Option<Box<dyn Machine>>> {
        let container = self.container(&spec.id);
        if !container.exists().await? {
            return Ok(None);
        }
        container.run(&["start", &container.name]).await?;
        Ok(Folder::new(&spec.id).attach(container).await?.map(|it| Box::new(it) as _))
    }

    async fn destroy(&self, id: &RunId) -> Result<()> {
        drop(self.starting.write().await);
        let container = self.container(id);
        if container.exists().await? {
            container.run(&["rm", "--force", &container.name]).await?;
        }
        Ok(())
    }
}

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Mutex, MutexGuard, PoisonError};

use cofferdam_core::hosted::Folder;
use cofferdam_core::runner::exports;
use cofferdam_core::{
    Capabilities, Env, Error, ErrorKind, Files, Machine, Project, Provider, Result, RunId,
    SandboxSpec, async_trait, local, setters,
};
use tokio::sync::oneshot;
use tokio::task::JoinHandle;

use crate::ledger::{self, Entry};
use crate::transport::Commands;

/// A provider that three shell commands define. Each runs on the host, with the name for the
/// machine in `COFFERDAM_NAME`.
///
/// The machine needs `sh`, `git` and `tar`, and a `/var/tmp` that can be written to.
#[derive(Debug, Default)]
pub struct Exec {
    create: String,
    exec: String,
    destroy: String,
    terminal: Option<String>,
    root: bool,
    offline: bool,
    env: Env,
    /// A tool that is stopped half way may lose track of its machine, so `destroy` waits for these.
    creating: Mutex<HashMap<RunId, JoinHandle<()>>>,
}

impl Exec {
    /// `create` returns once the machine runs. `exec` gets a program and its arguments as `"$@"`,
    /// or else at its end, and must connect its stdin, with no terminal. `destroy` deletes the machine.
    pub fn new(
        create: impl Into<String>,
        exec: impl Into<String>,
        destroy: impl Into<String>,
    ) -> Self {
        Self {
            create: create.into(),
            exec: exec.into(),
            destroy: destroy.into(),
            ..Self::default()
        }
    }

    setters! { this;
        /// Sets a command that is like `exec`, but gives the program a terminal.
        fn terminal(command: impl Into<String>) {
            this.terminal = Some(command.into());
        }
        /// With `true`, says that `exec` runs programs as root, so that hooks may ask for that.
        fn root(root: bool) {
            this.root = root;
        }
        /// With `true`, says that `create` gives the machine no network when `COFFERDAM_OFFLINE` is
        /// set. An egress policy can then be enforced. Each machine is checked.
        fn offline(offline: bool) {
            this.offline = offline;
        }
        /// Sets a variable for every hook, agent and command in the sandbox.
        fn env(name: impl Into<String>, value: impl Into<String>) {
            this.env.set(name, value);
        }
    }

    fn creating(&self) -> MutexGuard<'_, HashMap<RunId, JoinHandle<()>>> {
        self.creating.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn commands(&self, id: &RunId) -> Commands {
        let terminal = self.terminal.clone().unwrap_or_default();
        Commands { exec: self.exec.clone(), terminal, env: variables(id) }
    }
}

fn variables(id: &RunId) -> Env {
    Env::from_iter([("COFFERDAM_NAME", format!("cofferdam-{id}"))])
}

#[async_trait]
impl Provider for Exec {
    fn name(&self) -> &str {
        "exec"
    }

    async fn capabilities(&self) -> Result<Capabilities> {
        let commands = [("create", &self.create), ("exec", &self.exec), ("destroy", &self.destroy)];
        if let Some((setting, _)) = commands.iter().find(|(_, text)| text.trim().is_empty()) {
            return Err(Error::new(
                ErrorKind::Config,
                format!("exec: there is no `{setting}` command"),
            )
            .with_hint(
                "this sandbox takes `create`, `exec` and `destroy`; see docs/providers.md",
            ));
        }
        let Self { root, offline, .. } = *self;
        let (files, terminal) = (Files::Isolated, self.terminal.is_some());
        Ok(Capabilities { files, root, offline, terminal, ..Default::default() })
    }

    fn inputs(&self) -> Vec<PathBuf> {
        local::files_named_in(
            [&self.create, &self.exec, &self.destroy].into_iter().chain(&self.terminal),
        )
    }

    fn environment(&self) -> Env {
        self.env.clone()
    }

    fn settings(&self) -> serde_json::Value {
        let Self { create, exec, destroy, terminal, offline, .. } = self;
        serde_json::json!({
            "kind": self.name(), "create": create, "exec": exec, "destroy": destroy,
            "terminal": terminal, "offline": offline,
        })
    }

    async fn create(&self, spec: &SandboxSpec) -> Result<Box<dyn Machine>> {
        self.capabilities().await?;
        let (entry, mut env) = (Entry::of(&spec.id)?, variables(&spec.id));
        env.set("COFFERDAM_OFFLINE", if spec.is_offline && self.offline { "1" } else { "" });
        entry.begin()?;
        let script = format!("{}\n{}", exports(&env), entry.noting(&self.create));
        let ((done, created), project) = (oneshot::channel(), spec.project.clone());
        let creating = tokio::spawn(async move {
            let _ = done.send(local::run_logged("create", &script, &entry.log(), &project).await);
        });
        self.creating().insert(spec.id.clone(), creating);
        created.await.map_err(|_| {
            Error::new(
                ErrorKind::Internal,
                "the task that runs `create` has ended without a result",
            )
        })??;
        let opened = Folder::new(&spec.id).create(self.commands(&spec.id)).await;
        Ok(Box::new(opened.map_err(|error| {
            error.with_hint(
                r#"`exec` must run "$@" in the machine, with its stdin connected and no terminal"#,
            )
        })?))
    }

    /// There is only the one kind of machine, so that has to have Rust.
    async fn create_toolchain(&self, spec: &SandboxSpec) -> Result<Box<dyn Machine>> {
        self.create(spec).await
    }

    async fn destroy(&self, id: &RunId) -> Result<()> {
        let (creating, entry) = (self.creating().remove(id), Entry::of(id)?);
        if let Some(creating) = creating {
            let _ = creating.await;
        }
        entry.settle().await;
        match local::run("destroy", &self.destroy, &variables(id), &Project::new("")).await {
            Err(error) if entry.is_made() => {
                Err(error.with_hint(format!("mend what it reports or, {}", entry.way_out())))
            }
            _ => {
                entry.forget();
                Ok(())
            }
        }
    }

    async fn list(&self) -> Result<Option<Vec<RunId>>> {
        ledger::made().map(Some)
    }

    async fn attach(&self, spec: &SandboxSpec) -> Result<Option<Box<dyn Machine>>> {
        let entry = Entry::of(&spec.id)?;
        match Folder::new(&spec.id).attach(self.commands(&spec.id)).await {
            Ok(Some(machine)) => {
                // The work is worth more than the note, which only makes a failed `destroy` count.
                let _ = entry.note_made();
                Ok(Some(Box::new(machine)))
            }
            Ok(None) => Ok(None),
            Err(_) if entry.is_known_to_be_gone() => Ok(None),
            Err(error) => {
                Err(error.with_hint(format!("start the machine again or, {}", entry.way_out())))
            }
        }
    }

    fn rescue_hint(&self, spec: &SandboxSpec) -> String {
        format!(
            "copy /var/tmp/cofferdam-{0}/workspace out of the machine cofferdam-{0}, then delete that",
            spec.id
        )
    }
}

#[cfg(test)]
mod tests {
    use cofferdam_core::Mount;

    use super::*;

    #[tokio::test]
    async fn a_failed_destroy_counts_once_the_machine_has_answered() {
        let (project, workspace) = (Project::new("/"), Mount::writable("", ""));
        let spec = SandboxSpec::new(RunId::generate(), project, "".into(), workspace);
        let provider = Exec::new("true", "exec", r#"rm -rf "/var/tmp/${COFFERDAM_NAME:?}"; false"#);
        provider.destroy(&spec.id).await.unwrap();

        std::fs::create_dir_all(format!("/var/tmp/cofferdam-{}/workspace", spec.id)).unwrap();
        assert!(provider.attach(&spec).await.unwrap().is_some());
        let destroyed = provider.destroy(&spec.id).await;
        Entry::of(&spec.id).unwrap().forget();
        assert!(destroyed.is_err());
    }
}

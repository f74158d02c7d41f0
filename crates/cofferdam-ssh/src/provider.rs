use std::collections::HashMap;
use std::fs::File;
use std::path::PathBuf;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use cofferdam_core::hosted::Folder;
use cofferdam_core::{
    Capabilities, Env, Error, ErrorKind, Files, Finding, Machine, Project, Provider, Result, RunId,
    SandboxSpec, async_trait, cache,
};
use futures_util::future::{join_all, try_join_all};

use crate::Host;
use crate::link::{DEFAULT_PATIENCE, Link, Login};
use crate::machine::{SshMachine, Tenure, rescue_command, validate_workspace};

/// What a host with no limit is taken to have room for.
const USUAL_ROOM: usize = 2;
/// For spreading sandboxes over hosts that have no limit.
const UNLIMITED: usize = 4096;

/// A sandbox that is a folder on a host you can log in to. There, the account is the only boundary.
///
/// Your `~/.ssh/config` holds. Host keys are checked strictly, and your SSH agent is not forwarded.
#[derive(Debug, Default)]
pub struct Ssh {
    hosts: Vec<Host>,
    login: Login,
    worktree_path: Option<String>,
    reconnect_timeout: Option<Duration>,
    env: Env,
    /// Where this process's sandboxes are, with the connection once there is one.
    placed: Mutex<HashMap<RunId, (Host, Option<Link>)>>,
}

impl Ssh {
    /// A provider with no host yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a host to the pool. A sandbox goes to the least busy one that answers.
    #[must_use]
    pub fn host(mut self, host: impl Into<Host>) -> Self {
        self.hosts.push(host.into());
        self
    }

    /// Logs in with this private key, and no other.
    #[must_use]
    pub fn identity_file(mut self, path: impl Into<PathBuf>) -> Self {
        self.login.identity_file = Some(path.into());
        self
    }

    /// Checks host keys against this file, in place of `~/.ssh/known_hosts`.
    #[must_use]
    pub fn known_hosts(mut self, path: impl Into<PathBuf>) -> Self {
        self.login.known_hosts = Some(path.into());
        self
    }

    /// Puts the workspace at this path, which must not exist. A host then takes one sandbox at a time.
    #[must_use]
    pub fn worktree_path(mut self, path: impl Into<String>) -> Self {
        self.worktree_path = Some(path.into());
        self
    }

    /// Sets how long to keep trying after a link is lost. The default is five minutes.
    #[must_use]
    pub fn reconnect_timeout(mut self, limit: Duration) -> Self {
        self.reconnect_timeout = Some(limit);
        self
    }

    /// Sets a variable for every hook, agent and command.
    #[must_use]
    pub fn env(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.env.set(name, value);
        self
    }

    fn placed(&self) -> MutexGuard<'_, HashMap<RunId, (Host, Option<Link>)>> {
        self.placed.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The host that has a sandbox or, for one of an earlier process, all that may.
    fn hosts_of(&self, id: &RunId) -> Vec<Host> {
        self.placed().get(id).map_or_else(|| self.hosts.clone(), |(host, _)| vec![host.clone()])
    }

    fn note_place(&self, id: &RunId, host: &Host, link: &Link) {
        self.placed().insert(id.clone(), (host.clone(), Some(link.clone())));
    }

    /// How many sandboxes a host may have at once.
    fn limit(&self, host: &Host) -> Option<usize> {
        if self.worktree_path.is_some() { Some(1) } else { host.max_concurrent }
    }

    async fn take_place(&self, hosts: &[Host], project: &Project) -> Result<(usize, File)> {
        let queue =
            |host: &Host| (format!("ssh {}", host.address), self.limit(host).unwrap_or(UNLIMITED));
        let queues: Vec<_> = hosts.iter().map(queue).collect();
        cache::take_turn_in(&queues, project, "a free place on a host (`max_concurrent`)").await
    }

    /// Runs a script over a connection of its own.
    async fn run_on(&self, host: &Host, purpose: &str, script: &str) -> Result<String> {
        Link::open(host, &self.login).await?.run(purpose, script).await
    }

    fn validate(&self) -> Result<()> {
        let refuse = |problem: &str, hint| {
            Err(Error::new(ErrorKind::Config, format!("ssh: {problem}")).with_hint(hint))
        };
        if self.hosts.is_empty() {
            return refuse(
                "there is no host to run on",
                r#"set hosts = ["user@name"] under [sandbox]"#,
            );
        }
        if let Some(host) = self.hosts.iter().find(|host| host.max_concurrent == Some(0)) {
            let problem = format!("the `max_concurrent` of {} is 0", host.address);
            return refuse(&problem, "raise it, or take that host out of `hosts`");
        }
        // With `~`, ssh finds the file itself.
        let mut files = self.login.identity_file.iter().chain(&self.login.known_hosts);
        if let Some(file) = files.find(|file| !file.starts_with("~") && !file.exists()) {
            let problem = format!("{} does not exist", file.display());
            return refuse(&problem, "correct `identity_file` or `known_hosts`");
        }
        validate_workspace("ssh", self.worktree_path.as_deref())
    }
}

#[async_trait]
impl Provider for Ssh {
    fn name(&self) -> &str {
        "ssh"
    }

    async fn capabilities(&self) -> Result<Capabilities> {
        self.validate()?;
        let destinations = self.hosts.iter().map(Host::destination).collect::<Result<Vec<_>>>()?;
        Ok(Capabilities {
            files: Files::Isolated,
            root: destinations.iter().all(|it| it.user == Some("root")),
            terminal: true,
            room: Some(self.hosts.iter().map(|host| self.limit(host).unwrap_or(USUAL_ROOM)).sum()),
            ..Default::default()
        })
    }

    fn environment(&self) -> Env {
        self.env.clone()
    }

    fn settings(&self) -> serde_json::Value {
        let absolute = |path: &Option<PathBuf>| {
            let path = path.as_deref()?;
            let full = std::path::absolute(path).ok().filter(|_| !path.starts_with("~"));
            Some(full.as_deref().unwrap_or(path).to_string_lossy().into_owned())
        };
        serde_json::json!({
            "kind": "ssh",
            "hosts": self.hosts.iter().map(|host| &host.address).collect::<Vec<_>>(),
            "identity_file": absolute(&self.login.identity_file),
            "known_hosts": absolute(&self.login.known_hosts),
        })
    }

    async fn create(&self, spec: &SandboxSpec) -> Result<Box<dyn Machine>> {
        self.capabilities().await?;
        let mut candidates = self.hosts.clone();
        loop {
            let (chosen, place) = self.take_place(&candidates, &spec.project).await?;
            let host = candidates.remove(chosen);
            match Link::open(&host, &self.login).await {
                Ok(link) => {
                    // First, so that `destroy` knows where a half-made folder is.
                    self.note_place(&spec.id, &host, &link);
                    let (workspace, tenure) =
                        (self.worktree_path.as_deref(), Tenure::Shared(place));
                    return Ok(Box::new(
                        SshMachine::create(link, &spec.id, workspace, tenure).await?,
                    ));
                }
                Err(error) if candidates.is_empty() => return Err(error),
                Err(error) => spec.project.report(&format!("{error}; trying another host")),
            }
        }
    }

    async fn attach(&self, spec: &SandboxSpec) -> Result<Option<Box<dyn Machine>>> {
        // A later process does not wait: it may be asking a host that never had the sandbox.
        let patience = match self.placed().get_mut(&spec.id) {
            Some((_, link)) => {
                *link = None;
                self.reconnect_timeout.unwrap_or(DEFAULT_PATIENCE)
            }
            None => Duration::ZERO,
        };
        let mut outcome = Ok(None);
        for host in self.hosts_of(&spec.id) {
            match Link::open_within(patience, &host, &self.login).await {
                Ok(link) => {
                    let (_, place) =
                        self.take_place(std::slice::from_ref(&host), &spec.project).await?;
                    let found = SshMachine::attach(link.clone(), &spec.id, Tenure::Shared(place));
                    if let Some(machine) = found.await? {
                        self.note_place(&spec.id, &host, &link);
                        return Ok(Some(Box::new(machine)));
                    }
                }
                Err(error) => outcome = Err(error),
            }
        }
        outcome
    }

    async fn destroy(&self, id: &RunId) -> Result<()> {
        let (hosts, script) = (self.hosts_of(id), Folder::in_account(id).removal());
        let open_link = self.placed().remove(id).and_then(|(_, link)| link);
        if let Some(link) = open_link
            && link.run("delete the sandbox", &script).await.is_ok()
        {
            return Ok(());
        }
        let removals = hosts.iter().map(|host| self.run_on(host, "delete the sandbox", &script));
        join_all(removals).await.into_iter().try_for_each(|result| result.map(drop))
    }

    async fn list(&self) -> Result<Option<Vec<RunId>>> {
        let script = format!("set -- {}\n{}", Folder::PARENT_IN_ACCOUNT, include_str!("list.sh"));
        let listings = self.hosts.iter().map(|host| self.run_on(host, "list sandboxes", &script));
        let listed = try_join_all(listings).await?;
        let names = listed.iter().flat_map(|names| names.lines());
        Ok(Some(names.filter_map(|name| name.parse().ok()).collect()))
    }

    fn rescue_hint(&self, spec: &SandboxSpec) -> String {
        let (id, hosts) = (&spec.id, self.hosts_of(&spec.id));
        let addresses: Vec<_> =
            hosts.iter().map(|it| it.address.trim_start_matches("ssh://")).collect();
        let (host, choice) = match addresses[..] {
            [only] => (only, String::new()),
            _ => ("HOST", format!("; HOST is one of {}", addresses.join(", "))),
        };
        let (ssh, parent) = (format!("ssh ssh://{host}"), Folder::PARENT_IN_ACCOUNT);
        let rescue = rescue_command(&ssh, id);
        format!("get the files with `{rescue}`, then `{ssh} rm -rf {parent}/{id}`{choice}")
    }

    async fn diagnose(&self, _: &Project) -> Vec<Finding> {
        let examine = async |host: &Host| {
            let system = self.run_on(host, "run a command", "uname -sm").await;
            Finding::of("ssh", system.map(|system| format!("{} ({})", host.address, system.trim())))
        };
        join_all(self.hosts.iter().map(examine)).await
    }
}

#[cfg(test)]
mod tests {
    use cofferdam_core::Mount;

    use super::*;

    #[tokio::test]
    async fn with_a_worktree_path_each_host_has_room_for_one() {
        let pool = Ssh::new().host("a").host(Host::from("b").max_concurrent(4));
        assert_eq!(pool.worktree_path("/work").capabilities().await.unwrap().room, Some(2));
    }

    #[test]
    fn the_rescue_commands_are_whole_when_the_host_is_not_known() {
        let (project, workspace) = (Project::new("/"), Mount::writable("", ""));
        let spec = SandboxSpec::new(RunId::generate(), project, "".into(), workspace);
        let hint = Ssh::new().host("a").host("ssh://b:22").rescue_hint(&spec);
        assert!(
            hint.contains("`ssh ssh://HOST tar ") && hint.ends_with("one of a, b:22"),
            "{hint}"
        );
    }
}

//! Would a run start?

use std::future::IntoFuture;
use std::sync::Arc;

use cofferdam_core::{Agent, Env, Finding, Health, Project, Provider};
use cofferdam_git::Repository;
use futures_util::future::BoxFuture;

use crate::Egress;
use crate::api::options::SandboxOptions;
use crate::lifecycle::{check_agent, try_empty_sandbox};

/// A check of all that a run needs. Awaiting it gives what was found.
#[must_use = "nothing happens until this is awaited"]
pub struct Doctor {
    repository: Repository,
    provider: Arc<dyn Provider>,
    agents: Vec<Box<dyn Agent>>,
    sandbox: SandboxOptions,
}

impl Doctor {
    pub(crate) fn new(
        repository: Repository,
        provider: Arc<dyn Provider>,
        agent: Box<dyn Agent>,
    ) -> Self {
        let mut sandbox = SandboxOptions::default();
        sandbox.network.model_apis.extend(agent.model_api());
        Self { repository, provider, agents: vec![agent], sandbox }
    }

    /// Also checks the program and the key of `agent`, such as a reviewer that shares the sandbox.
    pub fn for_agent(mut self, agent: impl Agent) -> Self {
        if self.agents.iter().all(|known| known.name() != agent.name()) {
            self.sandbox.network.model_apis.extend(agent.model_api());
            self.agents.push(Box::new(agent));
        }
        self
    }

    network_options!();

    async fn examine(self) -> Vec<Finding> {
        let Self { repository, provider, agents, sandbox: SandboxOptions { network, .. } } = self;
        let git = async {
            let (version, head) = tokio::try_join!(cofferdam_git::version(), repository.head())?;
            Ok(format!("{version}, on {}", head.branch.as_deref().unwrap_or("a detached HEAD")))
        };
        let mut findings = vec![Finding::of("git", git.await)];
        let mut project = Project::new(repository.root());
        project.agents.extend(agents.iter().filter_map(|agent| agent.installation()));
        findings.extend(provider.diagnose(&project).await);

        let mut programs = Vec::new();
        let mut keys = Env::default();
        let mut key_findings = Vec::new();
        for agent in &agents {
            let (program, agent_keys, key_finding) =
                check_agent(&repository, &*provider, &**agent, &network);
            programs.extend(program.map(|program| (agent.name(), program)));
            keys = keys.overlaid(&agent_keys);
            key_findings.push(Finding::of("key", key_finding));
        }
        let program_names: Vec<&str> = programs.iter().map(|(_, program)| &**program).collect();
        if !findings
            .iter()
            .any(|finding| matches!(finding.status, Health::Failed | Health::Pending))
        {
            match try_empty_sandbox(&*provider, project, &program_names, &network, &keys).await {
                Ok((program_paths, gateway)) => {
                    let starts = format!("{} starts, with sh, git and tar", provider.label());
                    findings.push(Finding::new("sandbox", Health::Ok, starts));
                    findings.push(Finding::of("network", gateway.map(|it| describe(&it))));
                    findings.extend(programs.iter().zip(program_paths).map(
                        |((name, _), found)| {
                            Finding::of("agent", found.map(|path| format!("{name} at {path}")))
                        },
                    ));
                }
                Err(error) => findings.push(Finding::of("sandbox", Err(error))),
            }
        }
        findings.extend(key_findings);
        findings
    }
}

impl IntoFuture for Doctor {
    type Output = Vec<Finding>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(self.examine())
    }
}

fn describe(egress: &Egress) -> String {
    let reach = match egress {
        Egress::AllowAll => return "not filtered".to_owned(),
        Egress::Public => "public hosts",
        Egress::Allow(_) => "the listed hosts",
        Egress::DenyAll => "no other host",
    };
    format!("only through the gateway: the model, and {reach}")
}

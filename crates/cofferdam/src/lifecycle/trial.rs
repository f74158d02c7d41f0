//! The parts of a run's start that `doctor` tries out.

use std::sync::Arc;

use cofferdam_core::runner::Runner;
use cofferdam_core::{
    Agent, Env, Error, ErrorKind, Launch, Project, Provider, Result, RunId, SandboxSpec,
};
use cofferdam_gateway::{Egress, Gateway};
use cofferdam_git::{Repository, workspace_mount};

use super::{folder, job, plan};
use crate::api::options::NetworkOptions;
use crate::dotenv;

/// The agent's program, the variables that it finds, and what to say of those.
pub(crate) fn check_agent(
    repository: &Repository,
    provider: &dyn Provider,
    agent: &dyn Agent,
    network: &NetworkOptions,
) -> (Option<String>, Env, Result<String>) {
    let with_any_key = agent.command(&mut Launch::new(Env::default(), |_| Some("-".into())));
    let (found, rules) =
        (find_keys(repository, provider.environment(), agent), network.key_rules());
    let finding = found.clone().and_then(|found| {
        rules
            .admit(&dotenv::load(repository.root())?.overlaid(&found))
            .and(rules.admit_found(&found))?;
        let names = found.iter().map(|(name, _)| match rules.exposes(name) {
            true => format!("{name} (exposed to the sandbox)"),
            false => name.to_owned(),
        });
        Ok(match names.collect::<Vec<_>>().join(", ") {
            names if names.is_empty() => "none is needed".to_owned(),
            names => format!("found {names}"),
        })
    });
    let program = with_any_key.ok().map(|command| job::program_of(agent, &command));
    (program, found.unwrap_or_default(), finding)
}

pub(crate) fn find_keys(repository: &Repository, providers: Env, agent: &dyn Agent) -> Result<Env> {
    let given =
        dotenv::load(repository.root())?.overlaid(&providers).overlaid(&agent.environment());
    let mut launch = Launch::new(given, job::from_host);
    agent.command(&mut launch).map(|_| launch.found().clone())
}

/// Starts a sandbox with nothing in it and checks its tools. Returns where each of `programs` is there, and the
/// policy that holds, once the gateway has been connected if that or the `keys` need it.
pub(crate) async fn try_empty_sandbox(
    provider: &dyn Provider,
    project: Project,
    programs: &[&str],
    network: &NetworkOptions,
    keys: &Env,
) -> Result<(Vec<Result<String>>, Result<Egress>)> {
    let capabilities = provider.capabilities().await?;
    plan::validate_mounts(provider, capabilities)?;
    let (egress, id) = (network.policy(provider, capabilities)?, RunId::generate());
    let private = folder::locate(None, &id)?;
    let mut spec =
        SandboxSpec::new(id.clone(), project, private.clone(), workspace_mount(&private));
    spec.is_offline = egress.filters();
    let looked = async {
        folder::create(&spec.workspace.host_path)?;
        for mount in provider.mounts() {
            spec.mounts.push(mount.resolve(&spec.project.checkout, &spec.workspace.sandbox_path)?);
        }
        let runner = Arc::new(Runner::new(&id, provider.create(&spec).await?));
        for tool in ["git", "tar"] {
            find_program(&runner, provider, tool).await??;
        }
        let (unheard, _) = tokio::sync::mpsc::unbounded_channel();
        let mut gateway =
            Gateway::new(egress.clone(), network.key_rules(), unheard, Default::default());
        let mut connected = Ok(());
        if gateway.is_missing_for(keys) {
            connected = gateway.connect(&runner, provider, &spec.project).await;
        }
        let mut found = Vec::new();
        for program in programs {
            found.push(find_program(&runner, provider, program).await?);
        }
        Ok((found, connected.map(|()| egress)))
    };
    let looked = looked.await;
    let cleaned = provider.destroy(&id).await.and(folder::remove(private).await);
    looked.and_then(|found| cleaned.map(|()| found))
}

/// The program's path, or why there is none. The outer error is the sandbox's own.
pub(super) async fn find_program(
    runner: &Runner,
    provider: &dyn Provider,
    program: &str,
) -> Result<Result<String>> {
    let mut path = Vec::new();
    if runner.script(r#"command -v "$1""#, &[program.to_owned()], &mut path).await?.status.success()
    {
        return Ok(Ok(String::from_utf8_lossy(&path).trim().to_owned()));
    }
    Ok(Err(Error::new(
        ErrorKind::Sandbox,
        format!("the program {program} is not in the sandbox ({})", provider.label()),
    )
    .with_hint("install it in the image or, for a sandbox with no image, on this machine's PATH")))
}

//! What `cofferdam doctor` says about an engine and its image.

use cofferdam_core::{Error, Finding, Health, Project, Result, format_size};

use crate::engine::Client;
use crate::limits::{DEFAULT_MEMORY, cannot_limit};
use crate::provider::Setup;
use crate::{Container, Dialect, Engine, Facts, image};

pub(crate) async fn examine<E: Engine>(provider: &Container<E>, project: &Project) -> Vec<Finding> {
    let mut findings = Vec::new();
    if let Err((name, error)) = examine_in_turn(provider, project, &mut findings).await {
        findings.push(Finding::from_error(name, Health::Failed, error));
    }
    findings
}

/// Stops at the first failure, since each check needs those before it.
async fn examine_in_turn<E: Engine>(
    provider: &Container<E>,
    project: &Project,
    findings: &mut Vec<Finding>,
) -> Result<(), (&'static str, Error)> {
    let name = E::DIALECT.name;
    let client = provider.client().await.map_err(|error| (name, error))?;
    let facts = client.fresh_facts(&provider.engine).await.map_err(|error| (name, error))?;
    findings.push(Finding::new(name, Health::Ok, describe(client, &facts)));

    let setup = provider.setup().await.map_err(|error| ("limits", error))?;
    findings.extend(lack_of_memory(setup, &facts));
    findings.extend(limits(E::DIALECT, &facts));
    findings.push(match image::find(setup, project).await.map_err(|error| ("image", error))? {
        Ok(image) => Finding::new("image", Health::Ok, image.name),
        Err(origin) => {
            let detail = format!("the first run will build it from {origin}");
            let fix = Some("to build it now: cofferdam image build".to_owned());
            Finding { fix, ..Finding::new("image", Health::Pending, detail) }
        }
    });
    Ok(())
}

fn describe(client: &Client, facts: &Facts) -> String {
    let Facts { version, cpus, .. } = facts;
    let (memory, address) = (gigabytes(facts.memory), &client.endpoint.description);
    let mode = if facts.rootless { "rootless" } else { "rootful" };
    let place = if client.endpoint.remote { "on another machine, " } else { "" };
    format!("{version}, {mode}, {cpus} CPUs, {memory} of memory ({place}{address})")
}

fn lack_of_memory(setup: &Setup, facts: &Facts) -> Option<Finding> {
    let limit = setup.limits.memory.unwrap_or(DEFAULT_MEMORY);
    // A machine that was given 4 GB reports a little less, once the kernel has had its share.
    if facts.memory >= limit / 10 * 9 {
        return None;
    }
    let (Dialect { name, title, .. }, has) = (setup.client.dialect, gigabytes(facts.memory));
    let detail = format!("{title} has {has}, and a sandbox may use {}", format_size(limit));
    let fix = if setup.client.endpoint.virtual_machine {
        let megabytes = limit >> 20;
        format!(
            "{name} machine stop; {name} machine set --memory {megabytes}; {name} machine start"
        )
    } else {
        "give the engine more memory, or lower `memory`".to_owned()
    };
    Some(Finding { fix: Some(fix), ..Finding::new("memory", Health::Warning, detail) })
}

/// The limits that the engine can hold, and each default that it cannot.
fn limits(dialect: &Dialect, facts: &Facts) -> Vec<Finding> {
    let has = facts.controllers;
    let controllers = [("memory", has.memory), ("cpu", has.cpu), ("pids", has.pids)];
    let present: Vec<&str> =
        controllers.iter().filter(|(_, present)| *present).map(|(what, _)| *what).collect();
    let mut findings = Vec::new();
    if !present.is_empty() {
        let version = if facts.cgroup_v2 { 2 } else { 1 };
        let detail = format!("cgroups v{version}, with {}", present.join(", "));
        findings.push(Finding::new("limits", Health::Ok, detail));
    }
    for what in ["memory", "pids"].into_iter().filter(|what| !present.contains(what)) {
        let mut error = cannot_limit(what, dialect, facts);
        error.message += ", so the default limit does not hold";
        findings.push(Finding::from_error("limits", Health::Warning, error));
    }
    findings
}

fn gigabytes(bytes: u64) -> String {
    format!("{:.1} GB", bytes as f64 / f64::from(1 << 30))
}

//! What a server's actions do after the reply has gone.

use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;

use super::Server;
use crate::machines::{Machines, Outcome};
use crate::project::Project;
use crate::{Fault, actions};

/// So that a client which does not wait for an action is found out.
const SHORTEST_ACTION: Duration = Duration::from_millis(300);

pub(super) async fn create(
    project: Project,
    id: u64,
    creation: Value,
    first_start: Value,
    fault: Option<Fault>,
) {
    let (order, address) = change(&project, id, |server| (server.order.clone(), server.address));
    let address = (fault != Some(Fault::NoSsh)).then_some(address);
    let outcome = attempt(&project, fault, move |machines| machines.create(id, &order, address));
    let failure = outcome.await.err();
    change(&project, id, |server| (server.status, server.has_machine) = ("off", failure.is_none()));
    actions::end(&mut project.records(), &creation, failure.as_ref());
    match failure {
        Some(why) => actions::end(&mut project.records(), &first_start, Some(&why)),
        None => start(project, id, first_start, None).await,
    }
}

pub(super) async fn start(project: Project, id: u64, action: Value, fault: Option<Fault>) {
    let (before, has_machine) = change(&project, id, |server| (server.status, server.has_machine));
    let must_boot = has_machine && before == "off";
    if before == "off" {
        change(&project, id, |server| server.status = "starting");
    }
    let boot = move |machines: &Machines| if must_boot { machines.start(id) } else { Ok(()) };
    let failure = attempt(&project, fault, boot).await.err();
    if before == "off" {
        change(&project, id, |server| {
            server.status = failure.as_ref().map_or("running", |_| "off")
        });
    }
    actions::end(&mut project.records(), &action, failure.as_ref());
    if must_boot && failure.is_none() {
        project.machines.stopped(id).await;
        let mut records = project.records();
        if let Some(server) = records.servers.get_mut(&id).filter(|it| it.status == "running") {
            server.status = "off";
        }
    }
}

pub(super) async fn delete(project: Project, id: u64, action: Value, fault: Option<Fault>) {
    let (before, has_machine) = change(&project, id, |server| {
        (std::mem::replace(&mut server.status, "deleting"), server.has_machine)
    });
    let remove = move |machines: &Machines| if has_machine { machines.remove(id) } else { Ok(()) };
    let failure = attempt(&project, fault, remove).await.err();
    match failure {
        Some(_) => change(&project, id, |server| server.status = before),
        None => drop(project.records().servers.remove(&id)),
    }
    actions::end(&mut project.records(), &action, failure.as_ref());
}

/// The server is there, since it cannot be deleted while another action runs.
fn change<T>(project: &Project, id: u64, edit: impl FnOnce(&mut Server) -> T) -> T {
    edit(project.records().servers.get_mut(&id).unwrap())
}

async fn attempt(
    project: &Project,
    fault: Option<Fault>,
    job: impl FnOnce(&Machines) -> Outcome + Send + 'static,
) -> Outcome {
    let (machines, pause) = (Arc::clone(&project.machines), tokio::time::sleep(SHORTEST_ACTION));
    let outcome = match fault {
        Some(Fault::FailAction) => Err("Action failed".to_owned()),
        // A runtime that stops waits for blocking jobs, so none outlives its cloud.
        _ => {
            tokio::task::spawn_blocking(move || job(&machines)).await.map_err(|e| e.to_string())?
        }
    };
    pause.await;
    outcome
}

//! The project's servers, and the requests that change them.

mod description;
mod work;

use std::net::Ipv4Addr;

use serde_json::{Value, json};

use self::description::describe;
use crate::error::{Error, Result};
use crate::order::Order;
use crate::project::{Project, Records, now};
use crate::{Fault, actions};

pub(crate) struct Server {
    pub(crate) order: Order,
    address: Ipv4Addr,
    created: String,
    status: &'static str,
    has_machine: bool,
}

pub(crate) fn all(project: &Project) -> Vec<Value> {
    let records = project.records();
    records.servers.keys().map(|&id| describe(&records, id)).collect()
}

pub(crate) fn get(project: &Project, id: u64) -> Result<Value> {
    let records = project.records();
    let server = records.servers.contains_key(&id).then(|| describe(&records, id));
    server.ok_or_else(|| Error::not_found("server"))
}

pub(crate) fn add_record(project: &Project, name: &str, labels: Value) -> Result<u64> {
    let body =
        json!({"name": name, "labels": labels, "server_type": "cx23", "image": "ubuntu-24.04"});
    insert(project, &mut project.records(), &body, "running")
}

pub(crate) fn create(project: &Project, body: &Value, fault: Option<Fault>) -> Result<Value> {
    let mut records = project.records();
    let id = insert(project, &mut records, body, "initializing")?;
    let creation = actions::begin(&mut records, "create_server", id);
    let start = actions::begin(&mut records, "start_server", id);
    let root_password: Option<String> = (records.servers[&id].order.public_keys.is_empty())
        .then(|| std::iter::repeat_with(fastrand::alphanumeric).take(20).collect());
    let reply = json!({
        "server": describe(&records, id),
        "action": creation,
        "next_actions": [start],
        "root_password": root_password,
    });
    tokio::spawn(work::create(project.clone(), id, creation, start, fault));
    Ok(reply)
}

pub(crate) fn power_on(project: &Project, id: u64, fault: Option<Fault>) -> Result<Value> {
    let action = begin_alone(project, id, "start_server")?;
    tokio::spawn(work::start(project.clone(), id, action.clone(), fault));
    Ok(action)
}

pub(crate) fn delete(project: &Project, id: u64, fault: Option<Fault>) -> Result<Value> {
    let action = begin_alone(project, id, "delete_server")?;
    tokio::spawn(work::delete(project.clone(), id, action.clone(), fault));
    Ok(action)
}

fn insert(
    project: &Project,
    records: &mut Records,
    body: &Value,
    status: &'static str,
) -> Result<u64> {
    let order = Order::read(body, records)?;
    // Hetzner too gives a deleted server's address to the next one.
    let is_free = |address: &_| records.servers.values().all(|server| server.address != *address);
    let address = project.machines.addresses().find(is_free);
    let address = address.ok_or_else(|| Error::new("resource_limit_exceeded"))?;
    let id = records.new_id();
    let server = Server { order, address, created: now(), status, has_machine: false };
    records.servers.insert(id, server);
    Ok(id)
}

fn begin_alone(project: &Project, id: u64, command: &str) -> Result<Value> {
    let mut records = project.records();
    if !records.servers.contains_key(&id) {
        Err(Error::not_found("server"))
    } else if actions::is_running_on(&records, id) {
        Err(Error::new("locked"))
    } else {
        Ok(actions::begin(&mut records, command, id))
    }
}

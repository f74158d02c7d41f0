//! The record of what goes on after a reply.

use serde_json::{Value, json};

use crate::error::{Error, Result};
use crate::project::{Project, Records, now};

pub(crate) fn get(project: &Project, id: u64) -> Result<Value> {
    project.records().actions.get(&id).cloned().ok_or_else(|| Error::not_found("action"))
}

pub(crate) fn begin(records: &mut Records, command: &str, server: u64) -> Value {
    let id = records.new_id();
    let action = json!({
        "id": id,
        "command": command,
        "status": "running",
        "progress": 0,
        "started": now(),
        "finished": null,
        "resources": [{"id": server, "type": "server"}],
        "error": null,
    });
    records.actions.insert(id, action.clone());
    action
}

pub(crate) fn end(records: &mut Records, action: &Value, failure: Option<&String>) {
    let action = records.actions.get_mut(&action["id"].as_u64().unwrap()).unwrap();
    action["status"] = if failure.is_some() { "error" } else { "success" }.into();
    action["error"] = failure.map(|why| json!({"code": "action_failed", "message": why})).into();
    action["progress"] = 100.into();
    action["finished"] = now().into();
}

pub(crate) fn is_running_on(records: &Records, server: u64) -> bool {
    let mut actions = records.actions.values();
    actions.any(|action| action["status"] == "running" && action["resources"][0]["id"] == server)
}

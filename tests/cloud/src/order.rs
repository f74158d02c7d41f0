//! A request for a new server, checked.

use serde_json::Value;

use crate::error::{Error, Result, required_text};
use crate::project::Records;
use crate::{catalog, labels};

const LONGEST_USER_DATA: usize = 32 * 1024;

#[derive(Clone)]
pub(crate) struct Order {
    pub(crate) name: String,
    pub(crate) labels: Value,
    pub(crate) server_type: Value,
    pub(crate) location: Value,
    pub(crate) image: Value,
    pub(crate) public_keys: Vec<Value>,
    pub(crate) user_data: String,
}

impl Order {
    pub(crate) fn read(body: &Value, records: &Records) -> Result<Self> {
        let name = required_text(body, "name")?.to_owned();
        if !labels::is_host_name(&name) {
            return Err(Error::invalid("name", "must be a valid hostname"));
        }
        let server_type = find("server_type", &body["server_type"], catalog::server_types())?;
        let mut images = catalog::images();
        images.retain(|image| image["architecture"] == server_type["architecture"]);
        let order = Self {
            name,
            labels: labels::read(body)?,
            location: location(&body["location"], &server_type)?,
            server_type,
            image: find("image", &body["image"], images)?,
            public_keys: public_keys(&body["ssh_keys"], records)?,
            user_data: user_data(&body["user_data"])?,
        };
        if records.servers.values().any(|server| server.order.name == order.name) {
            return Err(Error::not_unique("name", "server name is already used"));
        }
        Ok(order)
    }
}

/// The one of `known` whose name or ID is `wanted`.
fn find(field: &str, wanted: &Value, known: impl IntoIterator<Item = Value>) -> Result<Value> {
    let id = wanted.as_u64().or_else(|| wanted.as_str()?.parse().ok());
    let found = known.into_iter().find(|one| one["name"] == *wanted || one["id"].as_u64() == id);
    found.ok_or_else(|| Error::invalid(field, &format!("{wanted} was not found")))
}

fn location(wanted: &Value, server_type: &Value) -> Result<Value> {
    let offers = server_type["locations"].as_array().unwrap();
    let wanted = if wanted.is_null() { &offers[0]["name"] } else { wanted };
    let location = find("location", wanted, catalog::locations())?;
    if offers.iter().any(|offer| offer["id"] == location["id"] && offer["deprecation"].is_null()) {
        Ok(location)
    } else {
        Err(Error::invalid("location", "unsupported location for server type"))
    }
}

fn public_keys(wanted: &Value, records: &Records) -> Result<Vec<Value>> {
    let public_key =
        |key| Ok(find("ssh_keys", key, records.ssh_keys.values().cloned())?["public_key"].take());
    match wanted {
        Value::Null => Ok(Vec::new()),
        Value::Array(keys) => keys.iter().map(public_key).collect(),
        _ => Err(Error::invalid("ssh_keys", "must be a list")),
    }
}

fn user_data(given: &Value) -> Result<String> {
    match given {
        Value::Null => Ok(String::new()),
        Value::String(text) if text.len() <= LONGEST_USER_DATA => Ok(text.clone()),
        _ => Err(Error::invalid("user_data", "must be a string of at most 32 KiB")),
    }
}

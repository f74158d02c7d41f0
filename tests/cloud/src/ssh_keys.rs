//! The project's SSH keys.

use std::io::Write;
use std::process::{Command, Stdio};

use serde_json::{Value, json};

use crate::error::{Error, Result, required_text};
use crate::labels;
use crate::project::{Project, now};

pub(crate) fn all(project: &Project) -> Vec<Value> {
    project.records().ssh_keys.values().cloned().collect()
}

pub(crate) fn get(project: &Project, id: u64) -> Result<Value> {
    project.records().ssh_keys.get(&id).cloned().ok_or_else(|| Error::not_found("SSH key"))
}

pub(crate) fn delete(project: &Project, id: u64) -> Result<()> {
    project.records().ssh_keys.remove(&id).map(drop).ok_or_else(|| Error::not_found("SSH key"))
}

pub(crate) fn create(project: &Project, body: &Value) -> Result<Value> {
    let (name, labels) = (required_text(body, "name")?, labels::read(body)?);
    let public_key = required_text(body, "public_key")?.trim();
    let fingerprint =
        fingerprint(public_key).ok_or_else(|| Error::invalid("public_key", "is not an SSH key"))?;
    let mut records = project.records();
    if records.ssh_keys.values().any(|key| key["fingerprint"] == fingerprint) {
        return Err(Error::not_unique("public_key", "an SSH key has this fingerprint already"));
    }
    if records.ssh_keys.values().any(|key| key["name"] == name) {
        return Err(Error::not_unique("name", "SSH key name is already used"));
    }
    let id = records.new_id();
    let key = json!({
        "id": id,
        "name": name,
        "fingerprint": fingerprint,
        "public_key": public_key,
        "labels": labels,
        "created": now(),
    });
    records.ssh_keys.insert(id, key.clone());
    Ok(key)
}

pub(crate) fn add_random(project: &Project, name: &str, labels: Value) -> Result<u64> {
    let random: String = std::iter::repeat_with(fastrand::alphanumeric).take(42).collect();
    let public_key = format!("ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIA{random}");
    let key = create(project, &json!({"name": name, "labels": labels, "public_key": public_key}))?;
    Ok(key["id"].as_u64().unwrap())
}

fn fingerprint(public_key: &str) -> Option<String> {
    // ssh-keygen would also read a private key, or a list of keys.
    if public_key.contains('\n') {
        return None;
    }
    let mut keygen = Command::new("ssh-keygen")
        .args(["-l", "-E", "md5", "-f", "-"])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()
        .expect("could not start ssh-keygen");
    let _ = writeln!(keygen.stdin.take().unwrap(), "{public_key}");
    let output = String::from_utf8(keygen.wait_with_output().ok()?.stdout).ok()?;
    output.split(' ').find_map(|word| word.strip_prefix("MD5:")).map(str::to_owned)
}

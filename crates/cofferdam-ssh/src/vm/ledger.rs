//! What the host knows of a rented machine: one private folder, which the reaper reads too.

use std::fs::{self, DirBuilder};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;
use std::time::SystemTime;

use cofferdam_core::{Env, Error, ErrorKind, IoContext, Project, Result, RunId, cache, host};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::{KeyPair, Order, Rented};
use crate::Host;
use crate::link::Login;

const ORDER: &str = "order.json";
const DELIVERY: &str = "rented.json";
const KNOWN_HOSTS: &str = "known_hosts";
const FINGERPRINT: &str = "fingerprint";

#[derive(Serialize, Deserialize)]
struct Entry {
    /// Provisioners of one kind may still be different ones.
    provisioner: serde_json::Value,
    chosen_name: Option<String>,
    placed_at: SystemTime,
    deadline: SystemTime,
    checkout: PathBuf,
}

fn all_folders() -> Result<PathBuf> {
    Ok(host::state_folder()?.join("machines"))
}

/// ssh expands or unquotes these in the path of a key. It also looks for the key under the path as
/// written, so they cannot be escaped.
pub(super) fn check_folder() -> Result<()> {
    let folder = all_folders()?;
    let path = folder.to_string_lossy();
    let Some(sign) = ["%", "${", "\""].into_iter().find(|sign| path.contains(sign)) else {
        return Ok(());
    };
    let message = format!("ssh cannot use a key in {path}, because of the `{sign}`");
    Err(Error::new(ErrorKind::Config, message).with_hint("set XDG_STATE_HOME to another folder"))
}

/// What this host ordered from a provisioner.
pub(super) fn orders_from(provisioner: &serde_json::Value) -> Result<Vec<Order>> {
    let folders = fs::read_dir(all_folders()?).into_iter().flatten().flatten();
    let ids = folders.filter_map(|folder| {
        let entry: Entry = read(folder.path().join(ORDER))?;
        folder.file_name().to_str()?.parse().ok().filter(|_| entry.provisioner == *provisioner)
    });
    ids.map(|id| Order::recall(&id)).collect()
}

fn read<T: DeserializeOwned>(file: PathBuf) -> Option<T> {
    serde_json::from_slice(&fs::read(file).ok()?).ok()
}

impl Order {
    /// The order as it was placed or, for a machine that another host ordered, only its id.
    pub(super) fn recall(id: &RunId) -> Result<Self> {
        let folder = all_folders()?.join(id.as_str());
        let entry = read(folder.join(ORDER)).unwrap_or(Entry {
            provisioner: serde_json::Value::Null,
            chosen_name: None,
            placed_at: SystemTime::UNIX_EPOCH,
            deadline: SystemTime::UNIX_EPOCH,
            checkout: "/".into(),
        });
        let Entry { chosen_name, placed_at, deadline, checkout, .. } = entry;
        let project = Project::new(checkout);
        Ok(Self { id: id.clone(), chosen_name, placed_at, deadline, folder, project })
    }

    pub(super) fn file_with(&self, provisioner: serde_json::Value) -> Result<()> {
        let mut builder = DirBuilder::new();
        builder.recursive(true).mode(0o700).create(&self.folder).doing("create", &self.folder)?;
        let entry = Entry {
            provisioner,
            chosen_name: self.chosen_name.clone(),
            placed_at: self.placed_at,
            deadline: self.deadline,
            checkout: self.project.checkout.clone(),
        };
        self.write_json(ORDER, &entry)
    }

    /// Salted with the id, so that two orders do not show that they share a token.
    fn fingerprint(&self, secrets: &Env) -> String {
        let mut hash = Sha256::new_with_prefix(self.id.as_str());
        secrets.iter().for_each(|(name, value)| hash.update(format!("\0{name}={value}")));
        hash.finalize().iter().map(|byte| format!("{byte:02x}")).collect()
    }

    /// Notes credentials that are known to be for the machine's account.
    pub(super) fn note_credentials(&self, secrets: &Env) -> Result<()> {
        self.write(FINGERPRINT, &self.fingerprint(secrets))
    }

    pub(super) fn has_other_credentials_than(&self, secrets: &Env) -> bool {
        let noted = fs::read_to_string(self.folder.join(FINGERPRINT));
        noted.is_ok_and(|noted| noted != self.fingerprint(secrets))
    }

    pub(super) async fn make_client_key(&self) -> Result<()> {
        KeyPair::generate(self.client_key().private_file().to_owned()).await.map(drop)
    }

    pub(super) fn note_delivery(&self, rented: &Rented) -> Result<()> {
        // For any name, since this file serves one machine, and clouds reuse addresses.
        let known = rented.host_key.iter().map(|key| format!("* {}\n", key.trim()));
        self.write(KNOWN_HOSTS, &known.collect::<String>())?;
        self.write_json(DELIVERY, rented)
    }

    pub(super) fn delivery(&self) -> Option<Rented> {
        read(self.folder.join(DELIVERY))
    }

    pub(super) fn access(&self, rented: &Rented) -> (Host, Login) {
        let own_key = self.client_key().private_file().to_owned();
        let login = Login {
            identity_file: Some(rented.identity_file.clone().unwrap_or(own_key)),
            known_hosts: Some(self.folder.join(KNOWN_HOSTS)),
            trusts_first_key: false,
        };
        (Host::from(&rented.address), login)
    }

    pub(super) fn forget(&self) -> Result<()> {
        match fs::remove_dir_all(&self.folder) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(()),
            removed => removed.doing("delete", &self.folder),
        }
    }

    pub(super) fn write(&self, name: &str, content: &str) -> Result<()> {
        cache::write(&self.folder.join(name), content.as_bytes())
    }

    fn write_json(&self, name: &str, value: &impl Serialize) -> Result<()> {
        let json = serde_json::to_string_pretty(value).map_err(io::Error::from);
        self.write(name, &json.doing("write", &self.folder)?)
    }
}

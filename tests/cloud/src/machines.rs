//! The containers behind the servers.

use std::fs;
use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Once;

use serde_json::json;
use tempfile::TempDir;

use crate::order::Order;

const IMAGE: &str = "cofferdam-test-vm";
/// Set aside for documentation, so it leads nowhere.
const SUBNET_OUTSIDE_THE_LAB: [u8; 3] = [192, 0, 2];

pub(crate) type Outcome<T = ()> = Result<T, String>;

pub(crate) struct Machines {
    /// Of the network, and the start of each container's.
    name: String,
    /// The first three bytes of each address. There is no network outside the lab.
    subnet: Option<[u8; 3]>,
    /// What cloud-init reads, in a folder for each machine.
    seeds: TempDir,
}

impl Machines {
    pub(crate) fn prepare() -> Self {
        let name = format!("cloud-{:08x}", fastrand::u32(..));
        let subnet = std::env::var_os("COFFERDAM_LAB").map(PathBuf::from).map(|lab| {
            import_image(&lab);
            create_network(&name)
        });
        Self { name, subnet, seeds: TempDir::new().unwrap() }
    }

    pub(crate) fn container(&self, id: u64) -> String {
        format!("{}-{id}", self.name)
    }

    pub(crate) fn addresses(&self) -> impl Iterator<Item = Ipv4Addr> {
        let [a, b, c] = self.subnet.unwrap_or(SUBNET_OUTSIDE_THE_LAB);
        (2..255).map(move |d| Ipv4Addr::new(a, b, c, d))
    }

    /// With no address, the machine has no network.
    pub(crate) fn create(&self, id: u64, order: &Order, address: Option<Ipv4Addr>) -> Outcome {
        self.subnet.ok_or("the stand-in cloud has machines only in the lab")?;
        let host_name = order.name.split('.').next().unwrap();
        let meta_data = json!({
            "instance-id": id.to_string(),
            "local-hostname": host_name,
            "public-keys": order.public_keys,
        });
        let seed = self.seeds.path().join(id.to_string());
        fs::create_dir(&seed)
            .and_then(|()| fs::write(seed.join("meta-data"), meta_data.to_string()))
            .and_then(|()| fs::write(seed.join("user-data"), &order.user_data))
            .map_err(|error| error.to_string())?;
        let mut create = docker(&["create", "--pull=never", "--name", &self.container(id)]);
        create.args(["--hostname", host_name, "--tmpfs", "/run:exec,mode=755", "--volume"]);
        create.arg(format!("{}:/var/lib/cloud/seed/nocloud:ro", seed.display()));
        match address {
            Some(address) => create.args(["--network", &self.name, "--ip", &address.to_string()]),
            None => create.args(["--network", "none"]),
        };
        read(create.args([IMAGE, "/usr/sbin/init"])).map(drop)
    }

    pub(crate) fn start(&self, id: u64) -> Outcome {
        read(&mut docker(&["start", &self.container(id)])).map(drop)
    }

    pub(crate) async fn stopped(&self, id: u64) {
        let mut wait = tokio::process::Command::from(docker(&["wait", &self.container(id)]));
        let _ = wait.kill_on_drop(true).output().await;
    }

    pub(crate) fn remove(&self, id: u64) -> Outcome {
        read(&mut docker(&["rm", "--force", &self.container(id)])).map(drop)
    }

    pub(crate) fn remove_all(&self) {
        if self.subnet.is_some() {
            let filter = format!("name=^{}-", self.name);
            let left = read(&mut docker(&["ps", "--all", "--quiet", "--filter", &filter]));
            let _ = read(docker(&["rm", "--force"]).args(left.unwrap_or_default().lines()));
            let _ = read(&mut docker(&["network", "rm", &self.name]));
        }
    }
}

/// Not when the lab starts, since it is slow and most jobs do without it.
fn import_image(lab: &Path) {
    static IMPORT: Once = Once::new();
    IMPORT.call_once(|| {
        if read(&mut docker(&["images", "--quiet", IMAGE])).unwrap().is_empty() {
            read(docker(&["import"]).arg(lab.join("vm.tar")).arg(IMAGE)).unwrap();
        }
    });
}

/// On Docker's default bridge, a machine would lose its address while it is off.
fn create_network(name: &str) -> [u8; 3] {
    let mut complaint = String::new();
    // Docker refuses a subnet that another cloud has.
    for _ in 0..20 {
        let third = fastrand::u8(..);
        let subnet = format!("172.29.{third}.0/24");
        match read(&mut docker(&["network", "create", "--subnet", &subnet, name])) {
            Ok(_) => return [172, 29, third],
            Err(error) => complaint = error,
        }
    }
    panic!("could not create a network: {complaint}")
}

fn docker(args: &[&str]) -> Command {
    let mut command = Command::new("docker");
    command.args(args);
    command
}

fn read(command: &mut Command) -> Outcome<String> {
    let output = command.output().map_err(|error| format!("could not start docker: {error}"))?;
    let text = |bytes| String::from_utf8_lossy(bytes).trim().to_owned();
    if output.status.success() { Ok(text(&output.stdout)) } else { Err(text(&output.stderr)) }
}

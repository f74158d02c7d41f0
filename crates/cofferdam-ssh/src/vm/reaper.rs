//! The process that deletes a machine when Cofferdam cannot. It is a shell script, since a program
//! that uses the library has no other executable to leave behind.

use std::fs::{self, File};
use std::process::Stdio;
use std::time::SystemTime;

use cofferdam_core::hosted::{Folder, one_line};
use cofferdam_core::runner::{quote, words};
use cofferdam_core::{Env, IoContext, Rescue, Result, RunId};
use rustix::process::{Pid, Signal, kill_process_group};
use tokio::process::{Child, Command};

use super::{Order, Provisioner, Rented, local};
use crate::link::bootstrap;

const SCRIPT: &str = "reaper.sh";
const LOG: &str = "reaper.log";
/// While this exists, the machine may hold work.
const INSTRUCTIONS: &str = "rescue";
/// While this exists, the user counts on the machine being there until its deadline.
const KEPT: &str = "kept";

/// Dropping it closes its stdin, which tells it to act.
#[derive(Debug)]
pub(super) struct Reaper(Child);

impl Reaper {
    /// If its owner is still there at `last_call`, it acts all the same.
    pub(super) fn start(
        provisioner: &impl Provisioner,
        order: &Order,
        last_call: SystemTime,
    ) -> Result<Self> {
        order.write(SCRIPT, include_str!("reaper.sh"))?;
        order.write("wake.sh", &provisioner.wake_script(order))?;
        order.write("destroy.sh", &provisioner.destroy_script(order))?;
        let path = order.folder.join(LOG);
        // The lock goes with the file, and shows that the reaper lives.
        let log = File::create(&path).and_then(|log| log.lock().map(|()| log));
        let log = log.doing("create", &path)?;
        let mut sh = Command::new("/bin/sh");
        sh.args(arguments("watch", order, last_call));
        sh.envs(provisioner.secrets().iter()).current_dir("/");
        local::detach(&mut sh);
        sh.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(log);
        sh.spawn().doing("start the reaper for", &order.folder).map(Self)
    }

    pub(super) async fn dismiss(mut self) {
        if let Some(group) = self.0.id().and_then(|id| Pid::from_raw(id.cast_signed())) {
            let _ = kill_process_group(group, Signal::KILL);
        }
        let _ = self.0.wait().await;
    }
}

pub(super) fn is_alive(order: &Order) -> bool {
    File::open(order.folder.join(LOG)).is_ok_and(|log| log.try_lock_shared().is_err())
}

/// Tells the reaper how to fetch the machine's work.
pub(super) fn instruct(
    order: &Order,
    rented: &Rented,
    rescue: &Rescue,
    secrets: &Env,
) -> Result<()> {
    let marker = RunId::generate();
    let fetch = Folder::in_account(&order.id)
        .script(include_str!("fetch.sh"), &[marker.as_str(), &rescue.script]);
    order.write("fetch", &one_line(&fetch))?;
    // The user's SSH configuration may send variables to the machine.
    let unset: String =
        secrets.iter().map(|(name, _)| format!("unset {}\n", quote(name))).collect();
    let instructions = format!(
        "{unset}marker={marker} file={} partial={} max_blocks={}\nremote() {{ {} {}; }}\n",
        quote(&rescue.file.to_string_lossy()),
        quote(&rescue.partial_file.to_string_lossy()),
        rescue.max_bytes.div_ceil(512),
        ssh_command(order, rented)?,
        quote(&bootstrap()),
    );
    order.write(INSTRUCTIONS, &instructions)
}

/// Tells the reaper that the machine holds nothing of value.
pub(super) fn waive_rescue(order: &Order) {
    let _ = fs::remove_file(order.folder.join(INSTRUCTIONS));
}

/// Tells the reaper to leave the machine alone until its last call, and there until its deadline.
pub(super) fn keep(order: &Order) -> Result<()> {
    order.write(KEPT, "")
}

pub(super) fn stop_keeping(order: &Order) {
    let _ = fs::remove_file(order.folder.join(KEPT));
}

/// Fetches the work of an expired machine as the reaper would, in case that has not lived to. False
/// if it cannot be had, and an error if the machine could not be switched on to try.
pub(super) async fn rescue_now(provisioner: &impl Provisioner, order: &Order) -> Result<bool> {
    let script = format!("sh {}", words(&arguments("rescue", order, order.deadline)));
    local::run("rescue", &script, &provisioner.secrets(), &order.project).await?;
    Ok(!order.folder.join(INSTRUCTIONS).exists())
}

/// A command line that logs in to the machine.
pub(super) fn ssh_command(order: &Order, rented: &Rented) -> Result<String> {
    let (host, login) = order.access(rented);
    let destination = host.destination()?;
    let mut argv = vec!["ssh".to_owned(), "-aT".to_owned()];
    let options = [
        login.identity_file.map(|file| format!("IdentityFile=\"{}\"", file.display())),
        login.known_hosts.map(|file| format!("UserKnownHostsFile=\"{}\"", file.display())),
        destination.user.map(|user| format!("User={user}")),
        destination.port.map(|port| format!("Port={port}")),
    ];
    let fixed = "BatchMode=yes IdentitiesOnly=yes StrictHostKeyChecking=yes ControlPath=none ConnectTimeout=20 ServerAliveInterval=10";
    let options = options.into_iter().flatten().chain(fixed.split(' ').map(str::to_owned));
    argv.extend(options.map(|option| format!("-o{option}")).chain([destination.name.to_owned()]));
    Ok(words(&argv))
}

fn arguments(mode: &str, order: &Order, last_call: SystemTime) -> [String; 4] {
    let seconds = |time: SystemTime| {
        time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_secs().to_string()
    };
    let script = order.folder.join(SCRIPT).to_string_lossy().into_owned();
    [script, mode.to_owned(), seconds(last_call), seconds(order.deadline)]
}

#[cfg(test)]
mod tests;

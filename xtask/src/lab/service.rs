use std::fs::{self, File};
use std::path::Path;
use std::process::{Child, Command};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use rustix::process::{Pid, Signal, kill_process};

const START_DEADLINE: Duration = Duration::from_secs(90);

/// A server of the lab's.
pub(super) struct Service(Child);

impl Service {
    /// Starts it with its output in `<name>.log`, and waits until it is ready.
    pub(super) fn start(
        lab: &Path,
        name: &str,
        command: &mut Command,
        is_ready: impl FnMut() -> bool,
    ) -> Result<Self> {
        let output = File::create(lab.join(format!("{name}.log")))?;
        let child = command.stdout(output.try_clone()?).stderr(output).spawn();
        Self(child.with_context(|| format!("could not start {name}"))?).when(name, lab, is_ready)
    }

    pub(super) fn when(
        mut self,
        name: &str,
        lab: &Path,
        mut is_ready: impl FnMut() -> bool,
    ) -> Result<Self> {
        let (log, began) = (lab.join(format!("{name}.log")), Instant::now());
        while !is_ready() {
            let is_starting = self.0.try_wait()?.is_none() && began.elapsed() < START_DEADLINE;
            ensure!(is_starting, "{name} did not start:\n{}", fs::read_to_string(&log)?);
            std::thread::sleep(began.elapsed().mul_f32(0.2).max(Duration::from_millis(50)));
        }
        Ok(self)
    }
}

impl From<Child> for Service {
    fn from(child: Child) -> Self {
        Self(child)
    }
}

impl Drop for Service {
    /// Asked politely, an engine removes its containers' cgroups, which would outlive the lab.
    fn drop(&mut self) {
        let _ = kill_process(Pid::from_child(&self.0), Signal::TERM);
        let _ = self.0.wait();
    }
}

pub(super) fn listens(address: &str) -> bool {
    std::net::TcpStream::connect(address).is_ok()
}

//! What a project's runs have made outside its checkout.

use std::fs;
use std::path::PathBuf;

use rustix::process::{Pid, Signal, getpgid, kill_process_group};
use serde_json::Value;

use super::{Project, Sandbox, cluster, lab_home, output_of, wait_until};

fn entries(folder: PathBuf) -> Vec<PathBuf> {
    fs::read_dir(folder).into_iter().flatten().map(|entry| entry.unwrap().path()).collect()
}

impl Project {
    /// The folders of the runs' records.
    pub fn runs(&self) -> Vec<PathBuf> {
        entries(self.root.join(".git/cofferdam/runs"))
    }

    pub fn run_ids(&self) -> impl Iterator<Item = String> {
        self.runs().into_iter().map(|run| run.file_name().unwrap().display().to_string())
    }

    pub fn sandboxes(&self) -> Vec<PathBuf> {
        entries(self.home().join(".local/state/cofferdam/sandboxes"))
    }

    /// The folders that this project's runs have on the lab's SSH host.
    pub fn hosted(&self) -> Vec<PathBuf> {
        let ids = self.run_ids().filter(|_| self.sandbox == Sandbox::Ssh);
        let folders = ids.map(|id| lab_home().join(".local/state/cofferdam/hosted").join(id));
        folders.filter(|folder| folder.exists()).collect()
    }

    pub fn containers(&self) -> Vec<String> {
        let (engine, filter) = match self.sandbox.engine() {
            Some(engine) => (engine, format!("label=cofferdam.checkout={}", self.root.display())),
            None if self.sandbox == Sandbox::Exec => {
                let ids: Vec<String> = self.run_ids().collect();
                ("docker", format!("name=cofferdam-({})$", ids.join("|")))
            }
            None => return Vec::new(),
        };
        let listed =
            output_of(self.command(engine).args(["ps", "--all", "--quiet", "--filter", &filter]));
        listed.lines().map(str::to_owned).collect()
    }

    /// The pods of this project's runs.
    pub fn pods(&self) -> Vec<String> {
        if self.sandbox != Sandbox::Kubernetes {
            return Vec::new();
        }
        let is_ours = |pod: &&Value| {
            pod["metadata"]["annotations"]["cofferdam.checkout"].as_str() == self.root.to_str()
        };
        let pods = cluster::list(&self.namespace, "pods");
        pods.iter()
            .filter(is_ours)
            .map(|pod| pod["metadata"]["name"].as_str().unwrap().to_owned())
            .collect()
    }

    /// The folders in which the host keeps track of rented machines.
    pub fn machines(&self) -> Vec<PathBuf> {
        entries(self.home().join(".local/state/cofferdam/machines"))
    }

    /// The reapers that this user's runs have started.
    pub fn reapers(&self) -> Vec<Pid> {
        let ours = format!("/bin/sh\0{}/", self.home().display());
        let reapers = fs::read_dir("/proc").unwrap().flatten().filter_map(|process| {
            let line = fs::read_to_string(process.path().join("cmdline")).ok()?;
            let pid = Pid::from_raw(process.file_name().to_str()?.parse().ok()?)?;
            (line.starts_with(&ours)
                && line.contains("/reaper.sh\0")
                && getpgid(Some(pid)) == Ok(pid))
            .then_some(pid)
        });
        reapers.collect()
    }

    pub fn kill_the_reaper(&self) {
        let [reaper] = self.reapers()[..] else { panic!("there is one reaper") };
        kill_process_group(reaper, Signal::KILL).unwrap();
    }

    #[track_caller]
    pub fn wait_for_the_reaper(&self) {
        wait_until("the reaper has finished", || self.reapers().is_empty());
    }

    /// Those that are at [`PAUSE`](super::PAUSE).
    pub fn let_agents_go_on(&self) {
        if self.sandbox == Sandbox::Remote {
            for container in self.containers() {
                // One that a killed run has left is not running.
                let go = ["exec", &container, "touch", "/cofferdam/workspace/.git/go"];
                self.command("docker").args(go).output().unwrap();
            }
        }
        for pod in self.pods() {
            let go = ["exec", &pod, "--", "touch", "/cofferdam/workspace/.git/go"];
            cluster::kubectl(&self.namespace).args(go).output().unwrap();
        }
        for folder in [self.sandboxes(), self.hosted()].concat() {
            let _ = fs::write(folder.join("workspace/.git/go"), "");
        }
    }

    #[track_caller]
    pub fn assert_tidy(&self) {
        assert_eq!((self.sandboxes(), self.containers(), self.hosted()), (vec![], vec![], vec![]));
        assert_eq!(self.pods(), [""; 0]);
        if self.root.join(".git").exists() {
            let leftovers = "git fsck --no-dangling --no-progress 2>/dev/null; git for-each-ref 'refs/cofferdam/*/start' 'refs/cofferdam/*/head'";
            assert_eq!(self.sh(leftovers), "");
        }
    }
}

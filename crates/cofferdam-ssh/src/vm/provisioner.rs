use std::path::PathBuf;
use std::time::SystemTime;

use cofferdam_core::runner::{quote, words};
use cofferdam_core::{Env, Price, Project, Result, RunId, async_trait};
use serde::{Deserialize, Serialize};

use super::{KeyPair, local};

/// Makes and deletes machines that run sshd. [`Vm`](super::Vm) turns one into a provider, and sees
/// to keys, the connection and the time to live.
#[async_trait]
pub trait Provisioner: Clone + Send + Sync + 'static {
    /// What users call it, such as `hetzner`.
    fn name(&self) -> &str;

    /// Makes a machine. It always runs to its end, and [`destroy`](Self::destroy) follows a failure.
    async fn create(&self, order: &Order) -> Result<Rented>;

    /// A script for `sh` on the host that deletes the machine, and succeeds if there is none. It
    /// must work when no Cofferdam is running.
    fn destroy_script(&self, order: &Order) -> String;

    /// Deletes the machine, and succeeds if there is none.
    async fn destroy(&self, order: &Order) -> Result<()> {
        if !order.folder.exists() {
            return Ok(());
        }
        local::run("destroy", &self.destroy_script(order), &self.secrets(), &order.project).await
    }

    /// A script like that, which switches the machine on if it has powered off. It is repeated until
    /// it succeeds, or exits with 3 to say that there is no such machine.
    fn wake_script(&self, _order: &Order) -> String {
        String::new()
    }

    /// Credentials, as variables for those scripts. They are kept from the machine.
    fn secrets(&self) -> Env {
        Env::default()
    }

    /// Refuses bad options, and rents nothing.
    async fn check(&self) -> Result<()> {
        Ok(())
    }

    /// Whether the login is root's.
    fn has_root(&self) -> bool {
        true
    }

    /// All that these credentials show of any order, or `None` if it cannot tell.
    async fn inventory(&self) -> Result<Option<Vec<Listed>>> {
        Ok(None)
    }

    /// See [`Provider::settings`](cofferdam_core::Provider::settings).
    fn settings(&self) -> serde_json::Value {
        serde_json::json!({ "kind": self.name() })
    }

    /// See [`Provider::inputs`](cofferdam_core::Provider::inputs).
    fn inputs(&self) -> Vec<PathBuf> {
        Vec::new()
    }
}

/// Something that a [`Provisioner`] has made, and that still exists.
#[derive(Debug, Clone)]
pub struct Listed {
    /// The id of its order.
    pub id: RunId,
    /// When it must be gone.
    pub deadline: SystemTime,
    /// False for what only goes with a machine, such as a key.
    pub is_machine: bool,
}

/// The machine that a [`Provisioner`] is asked for.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Order {
    /// The sandbox's id. Label everything with it.
    pub id: RunId,
    /// The name that the user chose, if they did. It may be taken by a machine that is not ours.
    pub chosen_name: Option<String>,
    /// When it was placed.
    pub placed_at: SystemTime,
    /// When the machine must be gone.
    pub deadline: SystemTime,
    /// A private host folder that lasts as long as the machine.
    pub folder: PathBuf,
    /// What it is for, and where to report progress.
    pub project: Project,
}

impl Order {
    /// The machine's name, which is a valid host name.
    pub fn name(&self) -> String {
        self.chosen_name.clone().unwrap_or_else(|| format!("cofferdam-{}", self.id))
    }

    /// The key that Cofferdam logs in with, made for this machine alone.
    pub fn client_key(&self) -> KeyPair {
        KeyPair::at(self.folder.join("client_key"))
    }

    /// A script for a Debian or Ubuntu machine that installs what it lacks of git, the project's
    /// agents, and each `(program, package)` of `more`. Those go one by one, so a package whose
    /// program came with an earlier one need not exist.
    pub fn install_script(&self, more: &[(&str, &str)]) -> String {
        let mut script = format!("{}need git git\n", include_str!("install.sh"));
        for agent in &self.project.agents {
            let (major, minor) = agent.node.unwrap_or_default();
            let (program, package) = (quote(&agent.program), quote(&agent.package));
            script += &format!("need_agent {program} {package} {}\n", major * 1000 + minor);
        }
        for (program, package) in more {
            script += &format!("install_all || exit\nneed {}\n", words(&[program, package]));
        }
        script + "install_all\n"
    }
}

/// A machine that a [`Provisioner`] has made.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Rented {
    /// `[USER@]NAME[:PORT]`. It need not answer yet.
    pub address: String,
    /// The private key to log in with, if that is not [`Order::client_key`].
    pub identity_file: Option<PathBuf>,
    /// Its public host key. Without one, the key that it first shows is trusted from then on.
    pub host_key: Option<String>,
    /// A script for `sh` on the machine that returns once it is set up. Its output is progress.
    #[serde(skip)]
    pub set_up: String,
    /// What it costs.
    pub price: Option<Price>,
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Runs the script on a machine that has nothing, and where each package brings the programs
    /// that `contents` gives it.
    fn installed(contents: &str) -> String {
        let mut project = Project::new("/");
        let (program, package) = ("absent-agent".into(), "agent@1".into());
        project.agents.push(cofferdam_core::Installation { program, package, node: None });
        let order = Order { project, ..Order::recall(&RunId::generate()).unwrap() };
        let script = order.install_script(&[("dockerd", "docker.io"), ("docker", "docker-cli")]);
        let machine = format!(
            r#"PATH=/nonexistent SHELL=/bin/false
            id() {{ echo 0; }}
            apt_get() {{ :; }}
            env() {{ case $* in {contents} esac; }}
            eval "$1""#
        );
        let mut sh = std::process::Command::new("/bin/sh");
        let script = script.replace("apt-get", "apt_get");
        let output = sh.args(["-c", &machine, "sh", &script]).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stdout).unwrap().replace("installing ", "").replace('\n', ";")
    }

    #[test]
    fn a_node_that_is_too_old_is_replaced_from_a_download_that_must_match_its_checksum() {
        let machine = tempfile::tempdir().unwrap();
        let script = format!(
            r#"{}set -e; mkdir -p latest-v26.x n/bin root; echo new >n/bin/node
            tar -czf latest-v26.x/node-v26.99.0-linux-x64.tar.gz n; (cd latest-v26.x; sha256sum node* >SHASUMS256.txt)
            set +e; NODEJS_ORG_MIRROR=$PWD node_prefix=$PWD/root
            as_root() {{ "$@"; }}; uname() {{ echo x86_64; }}; curl() {{ cat "$2"; }}; node() {{ echo v22.9.0; }}
            wanted_node=22009; install_node && ls root
            wanted_node=22019; install_node && cat root/bin/node
            echo >>latest-v26.x/node-v26.99.0-linux-x64.tar.gz; install_node >/dev/null || echo refused"#,
            include_str!("install.sh")
        );
        let output =
            std::process::Command::new("sh").args(["-c", &script]).current_dir(&machine).output();
        assert_eq!(
            String::from_utf8(output.unwrap().stdout).unwrap(),
            "installing Node 26\nnew\nrefused\n"
        );
    }

    #[test]
    fn npm_comes_before_the_agent_and_a_package_only_if_its_program_is_still_missing() {
        let npm = "*npm) npm() { :; } ;;";
        assert_eq!(installed(npm), "git npm;agent@1;docker.io;docker-cli;");
        let bundled = format!("{npm} *docker.io) docker() {{ :; }} ;;");
        assert_eq!(installed(&bundled), "git npm;agent@1;docker.io;");
    }
}

use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use cofferdam_core::host::{Holders, HostMachine};
use cofferdam_core::runner::Runner;
use cofferdam_core::{Env, Result, RunId};
use cofferdam_git::{
    Agent, Objects, PrivateRepo, Repository, Secrets, Seed, Settings, Submodules, Vault,
};
use tempfile::TempDir;

const COMMIT: &str =
    r#"set -e; commit() { echo "${2-$1}" >"$1"; git add -f "$1"; git commit -qm "Write $1"; }"#;

/// How the work gets from the sandbox to the vault.
#[derive(Debug, Clone, Copy)]
pub enum Route {
    Save,
    Rescue,
}

pub const ROUTES: [Route; 2] = [Route::Save, Route::Rescue];

/// A user's repository that holds `README`, and a sandbox that has a copy of its history.
pub struct Bench {
    folder: TempDir,
    pub repository: Repository,
    id: RunId,
    seed: Seed,
    pub runner: Runner,
    _holders: Holders,
}

impl Bench {
    pub async fn new() -> (Self, Vault) {
        Self::after(":").await
    }

    /// The user runs `script` first.
    pub async fn after(script: &str) -> (Self, Vault) {
        let folder = TempDir::new().unwrap();
        let (user, sandbox) = (folder.path().join("user"), folder.path().join("sandbox"));
        succeed(folder.path(), "mkdir user sandbox; cd user; git init -qb main; commit README");
        succeed(&user, script);
        let repository = Repository::discover(&user).await.unwrap();
        let start = repository.head().await.unwrap().commit;
        let seed = Seed {
            branch: "work".into(),
            base: start.clone(),
            start,
            target: None,
            resumed: None,
            carried: Vec::new(),
        };
        let settings = Settings::read(&repository).await.unwrap();
        let submodules = Submodules::find(&repository, &settings, &seed).await.unwrap();
        let private = PrivateRepo::create(
            &repository,
            &settings,
            &sandbox,
            &seed,
            &submodules,
            Objects::Cached { cache_root: &folder.path().join("object-cache") },
        )
        .await
        .unwrap();
        private.check_out().await.unwrap();

        let (id, holders) = (RunId::generate(), Holders::default());
        let machine = HostMachine::start(&holders, &id, &private.worktree(), env()).unwrap();
        let mut vault = Vault::new(&repository, &id, &seed);
        vault.include(&submodules);
        vault.pin().await.unwrap();
        let runner = Runner::new(&id, Box::new(machine));
        (Self { folder, repository, id, seed, runner, _holders: holders }, vault)
    }

    /// The vault as a later process has it, with the seed from the record.
    pub async fn reopen(&self) -> Vault {
        let seed = serde_json::from_str(&serde_json::to_string(&self.seed).unwrap()).unwrap();
        Vault::reopen(&self.repository, &self.id, &seed).await.unwrap()
    }

    #[track_caller]
    pub fn user(&self, script: &str) -> String {
        succeed(self.repository.root(), script)
    }

    #[track_caller]
    pub fn agent(&self, script: &str) -> String {
        succeed(&self.workspace(), script)
    }

    /// The file that the rescue script fills, and whether the script succeeded.
    pub fn rescue(&self, vault: &Vault) -> (PathBuf, bool) {
        let (output, file) = (sh(&self.workspace(), &vault.rescue_script()), self.file());
        std::fs::write(&file, output.stdout).unwrap();
        (file, output.status.success())
    }

    pub async fn bring(&self, vault: &mut Vault, route: Route) -> Result<()> {
        match route {
            Route::Save => vault.save(&self.runner, Agent::Stopped, &Secrets::default()).await,
            Route::Rescue => vault.absorb(&self.rescue(vault).0, &Secrets::default()).await,
        }
    }

    fn file(&self) -> PathBuf {
        self.folder.path().join("rescued")
    }

    fn workspace(&self) -> PathBuf {
        self.folder.path().join("sandbox/workspace")
    }
}

fn env() -> Env {
    let mut env = Env::default();
    env.set("PATH", std::env::var("PATH").unwrap());
    env.set("GIT_CONFIG_NOSYSTEM", "1");
    for role in ["AUTHOR", "COMMITTER"] {
        env.set(format!("GIT_{role}_NAME"), "Test");
        env.set(format!("GIT_{role}_EMAIL"), "test@example.test");
    }
    env
}

fn sh(folder: &Path, script: &str) -> Output {
    let mut sh = Command::new("sh");
    sh.args(["-c", script]).current_dir(folder).env_clear().envs(env().iter()).output().unwrap()
}

#[track_caller]
fn succeed(folder: &Path, script: &str) -> String {
    let output = sh(folder, &format!("{COMMIT}; {script}"));
    assert!(output.status.success(), "{script}\n{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).trim_end().to_owned()
}

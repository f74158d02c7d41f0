use std::path::Path;
use std::sync::Arc;

use cofferdam_core::secrets::Redactor;
use cofferdam_core::{Agent, Env, Provider, Result, RunId};
use cofferdam_git::Repository;

use super::{OpenSandbox, OpenWorktree, Run};
use crate::history;
use crate::{Conversation, Earlier, Gc, PastRun, Prompt, State, Summary};

/// A git repository that agents work for.
#[derive(Debug, Clone)]
pub struct Repo(pub(crate) Repository);

impl Repo {
    /// Finds the repository that `path` is in. If a landing there was killed, its checkout is
    /// restored first.
    pub async fn open(path: impl AsRef<Path>) -> Result<Self> {
        let repository = Repository::discover(path.as_ref()).await?;
        repository.repair_if_idle().await;
        Ok(Self(repository))
    }

    /// The top of the checkout.
    pub fn root(&self) -> &Path {
        self.0.root()
    }

    /// The git folder that all of the repository's checkouts share.
    pub fn git_folder(&self) -> &Path {
        self.0.common_dir()
    }

    /// One task in a sandbox of its own. Await the builder to run it.
    pub fn run(&self, sandbox: impl Provider, agent: impl Agent, prompt: impl Into<Prompt>) -> Run {
        Run::new(self.clone(), Arc::new(sandbox), Box::new(agent), Some(prompt.into()))
    }

    /// Attaches this process's terminal to an agent's own interface, or to a [`Shell`](crate::Shell),
    /// in a sandbox of its own. Await the builder: its commits land as any run's do.
    pub fn interactive(&self, sandbox: impl Provider, agent: impl Agent) -> Run {
        Run::new(self.clone(), Arc::new(sandbox), Box::new(agent), None).interactive(true)
    }

    /// A line of work for several sandboxes, one after another. Await the builder to get it.
    pub fn worktree(&self) -> OpenWorktree {
        OpenWorktree::new(self.clone())
    }

    /// A conversation that an earlier run has kept.
    pub async fn conversation(&self, which: impl Into<Earlier>) -> Result<Conversation> {
        Conversation::find(&self.0, &which.into()).await
    }

    /// Every run that has a record, newest first.
    pub async fn runs(&self) -> Vec<Summary> {
        history::list(&self.0).await
    }

    /// The run whose id starts with `name`, or the newest if that is `last`.
    pub async fn find_run(&self, name: &str) -> Result<PastRun> {
        PastRun::find(&self.0, name).await
    }

    /// The run with exactly this id, if it has a record.
    pub fn run_with_id(&self, id: &RunId) -> Result<Option<PastRun>> {
        PastRun::open_if_begun(&self.0, id)
    }

    /// The runs that need to be [recovered](PastRun::recover), oldest first.
    pub async fn interrupted_runs(&self) -> Vec<PastRun> {
        let untidy = history::interrupted(&self.0);
        let runs = self.runs().await.into_iter().rev();
        let runs = runs.filter(|run| run.state == State::Interrupted || untidy.contains(&run.id));
        let runs = runs.filter_map(|run| PastRun::open(&self.0, &run.id).ok());
        runs.filter(|run| !run.record.is_open_elsewhere(&self.0)).collect()
    }

    /// Carries on an unfinished run from its saved commits and files, under the same id, with its
    /// prompt, strategy and loop options. Hooks and other options of the sandbox must be given again.
    pub fn resume(&self, run: &PastRun, sandbox: impl Provider, agent: impl Agent) -> Run {
        Run::new(self.clone(), Arc::new(sandbox), Box::new(agent), None).resuming(run)
    }

    /// Clears away what holds no work. `providers` makes a provider from a run's
    /// [settings](PastRun::provider_settings). Await the builder to do it.
    pub fn gc(
        &self,
        providers: impl Fn(&serde_json::Value) -> Result<Arc<dyn Provider>> + Send + Sync + 'static,
    ) -> Gc {
        Gc::new(self.0.clone(), Box::new(providers))
    }

    /// A function that redacts the secrets of `.env` and of the host's environment, as a run's output does.
    pub fn redactor(&self) -> Result<impl Fn(&str) -> String + Clone + Send + Sync + use<>> {
        let mut redactor = Redactor::from_host_environment();
        redactor.add_secrets(&crate::dotenv::load(self.root())?);
        Ok(move |text: &str| redactor.redact(text).into_owned())
    }

    /// Whether `agent` finds a key: in its own variables, in `.env` or on the host.
    pub fn has_key_for(&self, agent: &impl Agent) -> bool {
        crate::lifecycle::find_keys(&self.0, Env::default(), agent).is_ok()
    }

    /// Checks git, the sandbox, the agent and its key. It starts an empty sandbox, but builds nothing.
    pub fn doctor(&self, sandbox: impl Provider, agent: impl Agent) -> super::Doctor {
        super::Doctor::new(self.0.clone(), Arc::new(sandbox), Box::new(agent))
    }

    /// A sandbox for several runs and commands. Await the builder to start it.
    pub fn sandbox(&self, sandbox: impl Provider) -> OpenSandbox {
        OpenSandbox::new(self.clone(), Arc::new(sandbox))
    }
}

//! Clearing away what no longer holds any work.

use std::collections::HashSet;
use std::future::IntoFuture;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use cofferdam_core::host::{OBJECT_CACHE_DIRECTORY, locate_object_cache, state_folder};
use cofferdam_core::{Error, IoContext, Provider, Result, RunId};
use cofferdam_git::{Oid, Repository, Vault, prune_object_caches};
use futures_util::future::BoxFuture;
use serde::Serialize;
use serde_json::Value;

use super::branches::is_behind;
use super::{Claim, Fate, PastRun, Record, State, Summary, Tips, list};
use crate::{Closed, Repo};

const DEFAULT_AGE: Duration = Duration::from_secs(30 * 24 * 3600);

type Providers = Box<dyn Fn(&Value) -> Result<Arc<dyn Provider>> + Send + Sync>;

/// Recovers interrupted runs, deletes expired machines and parking branches that have been merged,
/// prunes the object cache, and forgets old runs.
/// It removes no work that has not landed, and nothing of a run that is going.
#[must_use = "nothing happens until this is awaited"]
pub struct Gc {
    repository: Repository,
    providers: Providers,
    more_providers: Vec<Arc<dyn Provider>>,
    age: Duration,
    is_dry: bool,
}

/// What was done or, in a dry run, would be.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Collected {
    /// Interrupted runs whose work was fetched, and whose sandboxes were destroyed.
    pub recovered: Vec<RunId>,
    /// Runs, of any repository, whose machines were deleted after their time to live.
    pub expired: Vec<RunId>,
    /// Parking branches whose commits are all on the branch that they were meant for.
    pub branches: Vec<String>,
    /// Runs whose records and logs were deleted.
    pub removed: Vec<RunId>,
    /// Old runs that stay, since they hold work that has not landed.
    pub kept: Vec<RunId>,
    /// The size of the files that were deleted from the object cache, in bytes.
    pub object_cache_bytes: u64,
    /// What could not be done. The rest went on.
    pub errors: Vec<Error>,
}

impl Gc {
    pub(crate) fn new(repository: Repository, providers: Providers) -> Self {
        Self { repository, providers, more_providers: Vec::new(), age: DEFAULT_AGE, is_dry: false }
    }

    /// Also looks for expired machines of this provider, which no record need mention.
    pub fn provider(mut self, provider: impl Provider) -> Self {
        self.more_providers.push(Arc::new(provider));
        self
    }

    /// Sets how long a record is kept after its run started. The default is 30 days.
    pub fn older_than(mut self, age: Duration) -> Self {
        self.age = age;
        self
    }

    /// With `true`, it changes nothing.
    pub fn dry_run(mut self, is_dry: bool) -> Self {
        self.is_dry = is_dry;
        self
    }

    async fn perform(self) -> Result<Collected> {
        let mut done = Collected::default();
        self.recover_interrupted(&mut done).await;
        let summaries = list(&self.repository).await;
        self.reap_machines(&summaries, &mut done).await;
        let cache_roots = self.list_cache_roots(&summaries);
        let tips = Tips::of_all_parked(&self.repository).await?;
        let cutoff = SystemTime::now().checked_sub(self.age).unwrap_or(SystemTime::UNIX_EPOCH);
        for summary in summaries {
            if matches!(summary.state, State::Running | State::Interrupted | State::Unreadable) {
                continue;
            }
            let is_old =
                humantime::parse_rfc3339(&summary.started_at).is_ok_and(|time| time <= cutoff);
            if let Err(error) = self.tidy(&summary.id, &tips, is_old, &mut done).await {
                done.note(&summary.id, error);
            }
        }
        for cache_root in cache_roots {
            done.object_cache_bytes +=
                prune_object_caches(&cache_root, &self.repository, self.age, self.is_dry).await;
        }
        Ok(done)
    }

    /// Lists the object caches of the default state directory and of the newest run's `state_dir`.
    fn list_cache_roots(&self, summaries: &[Summary]) -> HashSet<PathBuf> {
        let newest_run =
            summaries.iter().find_map(|run| PastRun::open(&self.repository, &run.id).ok());
        let used_root = newest_run.map(|run| locate_object_cache(&run.record.sandbox_folder));
        let default_root = state_folder().ok().map(|state| state.join(OBJECT_CACHE_DIRECTORY));
        used_root.into_iter().chain(default_root).collect()
    }

    async fn recover_interrupted(&self, done: &mut Collected) {
        for run in Repo(self.repository.clone()).interrupted_runs().await {
            let recovered = async {
                let sandbox = (self.providers)(run.provider_settings())?;
                if self.is_dry { Ok(()) } else { run.recover(sandbox).await.map(drop) }
            };
            match recovered.await {
                Ok(()) => done.recovered.push(run.id().clone()),
                Err(error) => done.note(run.id(), error),
            }
        }
    }

    async fn reap_machines(&self, summaries: &[Summary], done: &mut Collected) {
        // The newest run of each label stands for the others.
        let mut labels = HashSet::new();
        let newest = summaries.iter().filter(|summary| labels.insert(&summary.sandbox));
        let used = newest.filter_map(|summary| {
            (self.providers)(PastRun::open(&self.repository, &summary.id).ok()?.provider_settings())
                .ok()
        });
        let used: Vec<_> = used.collect();
        for (number, provider) in self.more_providers.iter().chain(&used).enumerate() {
            let expired = match provider.expired().await {
                Ok(expired) => expired,
                Err(error) => {
                    // Where a provider is only remembered, the user may have no account any more.
                    done.errors.extend((number < self.more_providers.len()).then_some(error));
                    continue;
                }
            };
            for id in expired {
                if done.expired.contains(&id) {
                    continue;
                }
                match if self.is_dry { Ok(()) } else { provider.reap(&id).await } {
                    Ok(()) => done.expired.push(id),
                    Err(error) => done.note(&id, error),
                }
            }
        }
    }

    async fn tidy(
        &self,
        id: &RunId,
        tips: &Tips,
        is_old: bool,
        done: &mut Collected,
    ) -> Result<()> {
        let parked = tips.parked(id);
        if parked.is_empty() && !is_old {
            return Ok(());
        }
        // It may have been resumed since the list was made.
        let Ok((claim, mut record)) = Claim::take_existing(&self.repository, id).await else {
            return Ok(());
        };
        let Some(work) = record.closed.clone().filter(|_| !claim.is_marked_open()) else {
            return Ok(());
        };
        let mut holds_work = false;
        for (branch, tip) in parked {
            match self.delete_if_merged(&mut record, &work, &branch, &tip).await? {
                true => done.branches.push(branch),
                false => holds_work = true,
            }
        }
        if !is_old {
            return Ok(());
        }
        if holds_work || self.has_other_work(&record, &work).await? {
            done.kept.push(id.clone());
            return Ok(());
        }
        if !self.is_dry {
            claim.forget().doing("delete", &record.folder)?;
        }
        done.removed.push(id.clone());
        Ok(())
    }

    /// Returns whether the parking branch is gone or, in a dry run, would be.
    async fn delete_if_merged(
        &self,
        record: &mut Record,
        work: &Closed,
        branch: &str,
        tip: &Oid,
    ) -> Result<bool> {
        let Some(target) = record.target.clone() else { return Ok(false) };
        // Read afresh, since the user may have reset it while earlier runs were seen to.
        let Some(target_tip) = self.repository.tip(&target).await? else { return Ok(false) };
        let is_merged = is_behind(&self.repository, tip, &target_tip).await;
        if !is_merged || self.is_dry {
            return Ok(is_merged);
        }
        if work.branch.as_deref() == Some(branch) {
            record.closed = Some(Closed { branch: Some(target), ..work.clone() });
            record.fate = Some(Fate::Landed);
            record.write()?;
        }
        self.repository.delete_branch(branch, tip).await
    }

    /// Whether the run's refs still hold a snapshot or side work.
    async fn has_other_work(&self, record: &Record, work: &Closed) -> Result<bool> {
        if work.uncommitted.is_none() && work.saved.is_empty() {
            return Ok(false);
        }
        let vault = Vault::reopen(&self.repository, &record.id, &record.seed).await?;
        Ok(vault.snapshot_ref().is_some() || !vault.other_refs().is_empty())
    }
}

impl Collected {
    fn note(&mut self, id: &RunId, mut error: Error) {
        error.message = format!("run {id}: {error}");
        self.errors.push(error);
    }
}

impl IntoFuture for Gc {
    type Output = Result<Collected>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(self.perform())
    }
}

//! Sends history to another machine, less what its cache holds.
//!
//! Earlier sandboxes could write to that cache. So its packs are copied into the new workspace, and
//! only copies that match this side's [`Notes`] are used. A pack is used only if its tips are in
//! the new sandbox's history, and the others are deleted from the cache before an agent starts.

use std::cmp::Reverse;
use std::collections::HashSet;
use std::path::Path;

use cofferdam_core::runner::Runner;
use cofferdam_core::{ErrorKind, IoContext, Result};

use crate::git::git;
use crate::pack_notes::{Chain, Notes, Pack};
use crate::packing::RECENT_COMMIT_COUNT;
use crate::replica::Replica;
use crate::script::Place;
use crate::{Oid, script};

/// Less than this is sent sooner than it is looked up.
const MIN_CACHED_BYTES: u64 = 256 << 10;
const MAX_CHAIN: usize = 8;

/// History that is packed in the private repository, and still to be joined with the cached part.
#[derive(Debug)]
#[must_use]
pub struct Shipment(Vec<Cached>);

/// One repository's use of the cache.
#[derive(Debug)]
struct Cached {
    notes: Notes,
    /// The repository's folder in the machine's cache.
    folder: String,
    git_dir: String,
    taken: Chain,
    sent: Vec<Pack>,
}

impl Shipment {
    pub(crate) async fn pack(replicas: Vec<&Replica>, runner: &Runner) -> Result<Self> {
        let mut uses = Vec::new();
        for replica in replicas {
            replica.stop_borrowing()?;
            let tips: Vec<Oid> = replica.seed.contents().cloned().collect();
            match Cached::open(replica, runner) {
                Some(cached) => uses.extend(cached.pack(replica, &tips, runner).await?),
                None => drop(replica.copy_history(&tips, &[]).await?),
            }
        }
        Ok(Self(uses))
    }

    /// Once the workspace has arrived: adds the cached packs to it, and its new pack to the cache.
    pub async fn complete(self, runner: &Runner) -> Result<()> {
        for Cached { notes, folder, git_dir, mut taken, sent } in self.0 {
            let args = [folder, git_dir, names(&taken), names(&sent)];
            script::CACHE_KEEP.text(&Place::top(runner), &args).await?;
            taken.extend(sent);
            notes.write(&taken);
        }
        Ok(())
    }
}

impl Cached {
    fn open(replica: &Replica, runner: &Runner) -> Option<Self> {
        // A pack of a partial clone does not hold all that its tips reach.
        let cache = runner.machine().cache_folder().filter(|_| !replica.is_partial)?;
        let notes = Notes::of(&replica.original)?;
        let folder = format!("{cache}/git/{}", notes.key);
        let git_dir = replica.git_dir().to_owned();
        Some(Self { notes, folder, git_dir, taken: Vec::new(), sent: Vec::new() })
    }

    /// `None` if the history is too small for the cache.
    async fn pack(
        mut self,
        replica: &Replica,
        tips: &[Oid],
        runner: &Runner,
    ) -> Result<Option<Self>> {
        let chains = self.notes.read();
        let is_first_use = chains.is_empty();
        let chains = truncate_to_history(chains, replica, tips).await?;
        if !chains.is_empty() {
            self.taken = self.take(&chains, runner).await?;
        }
        if tips.iter().all(|tip| self.tips().any(|held| held == tip)) {
            return Ok(Some(self));
        }
        fold(&mut self.taken);
        let old_ancestor = format!("{}~{RECENT_COMMIT_COUNT}", replica.seed.base);
        if self.taken.is_empty()
            && let Some(commit) = replica.original.resolve(&old_ancestor).await?
        {
            self.add_pack(replica, &[commit]).await?;
        }
        self.add_pack(replica, tips).await?;
        let sent_bytes: u64 = self.sent.iter().map(|pack| pack.bytes).sum();
        Ok((!is_first_use || sent_bytes >= MIN_CACHED_BYTES).then_some(self))
    }

    /// Packs what `tips` add to the chain so far.
    async fn add_pack(&mut self, replica: &Replica, tips: &[Oid]) -> Result<()> {
        let excluded: Vec<Oid> = self.tips().cloned().collect();
        let Some(name) = replica.copy_history(tips, &excluded).await? else { return Ok(()) };
        let files =
            ["pack", "idx"].map(|end| replica.path(&format!("objects/pack/pack-{name}.{end}")));
        let bytes = files[0].metadata().doing("read", &files[0])?.len();
        let hash = git(Path::new("/"), "hash-object").without_user_settings();
        let hashes =
            hash.env("GIT_DIR", "/dev/null").arg("--no-filters").args(files).text().await?;
        self.sent.push(Pack {
            name,
            hashes: hashes.replace('\n', " "),
            bytes,
            tips: tips.to_vec(),
        });
        Ok(())
    }

    /// Has the machine copy a chain out of its cache, and returns as much of it as is sound.
    async fn take(&self, known: &[Chain], runner: &Runner) -> Result<Chain> {
        let mut args = vec![self.folder.clone(), self.git_dir.clone()];
        args.extend(known.iter().map(|chain| names(chain)));
        let answer = match script::CACHE_TAKE.attempt(&Place::top(runner), &args).await {
            (_, Err(error)) if error.kind == ErrorKind::Sandbox => return Err(error),
            (answer, _) => answer,
        };
        let sound = |chain: &Chain| -> Chain {
            let copies = chain.iter().zip(answer.lines());
            copies
                .take_while(|(pack, line)| *line == format!("{} {}", pack.name, pack.hashes))
                .map(|(pack, _)| pack.clone())
                .collect()
        };
        Ok(known.iter().map(sound).max_by_key(Vec::len).unwrap_or_default())
    }

    fn tips(&self) -> impl Iterator<Item = &Oid> + Send {
        self.taken.iter().chain(&self.sent).flat_map(|pack| &pack.tips)
    }
}

/// Cuts each of `chains` before its first pack with a commit outside the history of `tips`, and
/// returns the distinct results. The longest come first, since a machine uses the first that it has.
async fn truncate_to_history(
    chains: Vec<Chain>,
    replica: &Replica,
    tips: &[Oid],
) -> Result<Vec<Chain>> {
    let candidates: HashSet<&Oid> = chains.iter().flatten().flat_map(|pack| &pack.tips).collect();
    let revisions: Vec<String> = tips.iter().map(Oid::to_string).collect();
    let reachable = replica.original.filter_reachable(candidates, &revisions).await?;
    let is_usable =
        |pack: &Pack| !pack.tips.is_empty() && pack.tips.iter().all(|tip| reachable.contains(tip));
    let mut prefixes: Vec<Chain> = Vec::new();
    for chain in chains {
        let prefix: Chain = chain.into_iter().take_while(is_usable).collect();
        if !prefix.is_empty() && !prefixes.contains(&prefix) {
            prefixes.push(prefix);
        }
    }
    prefixes.sort_by_key(|prefix| Reverse(prefix.len()));
    Ok(prefixes)
}

/// Cuts a long chain back to its first pack, or to nothing once the others have outgrown that.
fn fold(chain: &mut Chain) {
    if let [first, rest @ ..] = &chain[..]
        && chain.len() >= MAX_CHAIN
    {
        let outgrown = rest.iter().map(|pack| pack.bytes).sum::<u64>() > first.bytes;
        chain.truncate(usize::from(!outgrown));
    }
}

fn names(packs: &[Pack]) -> String {
    packs.iter().map(|pack| pack.name.as_str()).collect::<Vec<_>>().join(" ")
}

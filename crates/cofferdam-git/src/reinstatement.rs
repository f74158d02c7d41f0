//! Puts a run's saved work into a new sandbox, for the run to go on.

use cofferdam_core::Result;
use cofferdam_core::runner::Runner;

use crate::ledger::Ledger;
use crate::{Oid, Saved, Seed, Submodules, Vault, script};

impl Vault {
    /// Makes `head` the result of a run whose sandbox has closed, for [`reopen`](Self::reopen) to find.
    pub async fn take_up(&self, head: &Oid) -> Result<()> {
        self.parts[0].ledger.hold("head", head).await.map(drop)
    }

    /// Has the private repository that is made from these get the saved work's objects too.
    pub fn carry_into(&self, seed: &mut Seed, submodules: &mut Submodules) {
        let inner = submodules.found.iter_mut().map(|found| &mut found.seed);
        for (seed, part) in [seed].into_iter().chain(inner).zip(&self.parts) {
            let Saved { head, snapshot, .. } = &part.ledger.saved;
            seed.carried =
                snapshot.iter().chain([head]).filter(|&tip| *tip != seed.start).cloned().collect();
        }
    }

    /// Checks out the saved commits.
    pub async fn reinstate_commits(&mut self, runner: &Runner) -> Result<()> {
        for part in &mut self.parts {
            let Ledger { saved, seed, .. } = &part.ledger;
            if saved.head != seed.start {
                script::ADVANCE.text(&part.place(runner), &[saved.head.to_string()]).await?;
                part.changes.at = saved.head.clone();
            }
        }
        Ok(())
    }

    /// Writes the saved uncommitted files. Returns the refs of those that do not fit, since they
    /// were made on another commit, as in the middle of a rebase.
    pub async fn reinstate_files(&mut self, runner: &Runner) -> Result<Vec<String>> {
        let mut misfits = Vec::new();
        for part in &mut self.parts {
            let ledger = &part.ledger;
            let Saved { head, snapshot: Some(snapshot), .. } = &ledger.saved else { continue };
            if ledger.repository.resolve(&format!("{snapshot}^")).await?.as_ref() == Some(head) {
                let (place, changes) =
                    (part.place(runner), part.differences(head, snapshot).await?);
                part.changes.reapply(&place, &changes).await?;
                part.ledger.is_reinstated = true;
            } else {
                misfits.extend(ledger.snapshot_ref().map(|name| part.qualified(name)));
            }
        }
        Ok(misfits)
    }
}

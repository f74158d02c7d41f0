//! Gives a running sandbox what the user's branch has gained since it started.

use cofferdam_core::runner::{Output, Runner};
use cofferdam_core::{Command, Error, ErrorKind, IoContext, Result};

use crate::part::Part;
use crate::script::{self, Place};
use crate::{Oid, Vault};

impl Vault {
    /// Moves the sandbox's copy of the user's branch to `tip`, whose commits are then not the run's
    /// own, and checks out `merge`, if there is one. Nothing may have run since the last save.
    pub async fn catch_up(
        &mut self,
        runner: &Runner,
        tip: &Oid,
        merge: Option<&Oid>,
    ) -> Result<()> {
        let (place, newest) = (Place::top(runner), merge.unwrap_or(tip));
        let ledger = &self.parts[0].ledger;
        let Some((target, _)) = ledger.seed.target.clone() else { return Ok(()) };
        let (head, branch) = (ledger.saved.head.to_string(), ledger.seed.branch.clone());
        let checks_out = merge.map(ToString::to_string).unwrap_or_default();
        let mut args = [branch, head, target.clone(), tip.to_string(), checks_out, "--keep".into()];
        let mut answer = script::CATCH_UP.text(&place, &args).await?;
        if answer == "lacks" {
            self.top().send_history(runner, newest).await?;
            answer = script::CATCH_UP.text(&place, &args).await?;
        }
        let ledger = &mut self.parts[0].ledger;
        if answer == "blocked" {
            // Uncommitted files are in the way, so their snapshot gets a ref that lasts.
            if let Some(snapshot) = &ledger.saved.snapshot {
                let name =
                    ledger.hold(&format!("uncommitted-{}", snapshot.short()), snapshot).await?;
                ledger.earlier.push(name);
            }
            args[5] = "--hard".into();
            answer = script::CATCH_UP.text(&place, &args).await?;
        }
        if !answer.is_empty() {
            return Err(Error::new(
                ErrorKind::Git,
                format!("could not give the sandbox the commits of {target}"),
            ));
        }
        ledger.seed.target = Some((target, tip.clone()));
        ledger.known.extend([tip.clone(), newest.clone()]);
        Ok(())
    }
}

impl Part {
    /// Sends the history of `commit` that the sandbox lacks.
    pub(crate) async fn send_history(&self, runner: &Runner, commit: &Oid) -> Result<()> {
        let ledger = &self.ledger;
        // Git renames its draft from the object folder, so this must be on the same file system.
        let folder = ledger.repository.quarantine()?;
        let known = ledger.seed.tips().chain([&ledger.saved.head]).map(|tip| format!("^{tip}\n"));
        let revisions = format!("{commit}\n{}", known.collect::<String>());
        let pack = ledger.repository.git("pack-objects").args(["--revs", "--quiet"]);
        let name = pack.arg(folder.path().join("news")).feed(revisions.as_bytes()).await?;
        let path = folder.path().join(format!("news-{}.pack", crate::git::text_of(&name)));
        let pack = tokio::fs::File::open(&path).await.doing("read", &path)?;

        let git_dir = self.position.as_ref().map_or(".git", |position| &position.git_dir);
        let store =
            Command::new(["git", "--git-dir", git_dir, "--work-tree=.", "index-pack", "--stdin"]);
        let (mut task, mut complaint) = (runner.start_reading(store, pack).await?, Vec::new());
        loop {
            match task.next().await? {
                Output::Exit(status) if status.success() => return Ok(()),
                Output::Exit(status) => {
                    let said = String::from_utf8_lossy(&complaint);
                    let message =
                        format!("the sandbox did not take new commits ({status}): {said}");
                    return Err(Error::new(ErrorKind::Git, message.trim_end()));
                }
                Output::Stderr(bytes) if complaint.len() < 4096 => complaint.extend(bytes),
                _ => {}
            }
        }
    }
}

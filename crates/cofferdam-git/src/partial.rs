//! Partial clones, which fetch objects only when they need them. A sandbox cannot.

use cofferdam_core::Result;

use crate::git::text_of;
use crate::{Repository, Seed};

/// A missing tree hides the blobs that are missing below it.
const ROUNDS: usize = 2;

/// Fetches into the user's repository, in bulk, whatever the seed's own files need.
pub(crate) async fn complete(repository: &Repository, remote: &str, seed: &Seed) -> Result<()> {
    for _ in 0..ROUNDS {
        let list = repository.git("rev-list");
        let list = list.args(["--objects", "--no-walk", "--quiet", "--missing=print"]);
        let listed = list.args(seed.tips().map(ToString::to_string)).arg("--").bytes().await?;
        let missing = text_of(&listed).replace('?', "");
        if missing.is_empty() {
            break;
        }
        // As git itself asks for a missing object.
        let fetch = repository
            .git("fetch")
            .setting("fetch.negotiationAlgorithm=noop")
            .args(["--quiet", "--no-tags", "--no-write-fetch-head", "--recurse-submodules=no"])
            .args(["--filter=blob:none", "--stdin", "--", remote]);
        fetch.feed(missing.as_bytes()).await.map_err(|mut error| {
            error.message =
                format!("this partial clone lacks files that the sandbox needs: {error}");
            error
                .with_hint(format!("check that `git fetch {remote}` works without asking anything"))
        })?;
    }
    Ok(())
}

//! The user's commit hooks, which run in a sandbox only if they are among its files.

use std::os::unix::fs::PermissionsExt;

use cofferdam_core::Result;

use crate::{Oid, Repository, Settings};

const COMMIT_HOOKS: [&str; 3] = ["pre-commit", "prepare-commit-msg", "commit-msg"];

/// Says which of them will not see the commits of an agent that starts from `start`, if any.
pub async fn absent_hooks(
    repository: &Repository,
    settings: &Settings,
    start: &Oid,
) -> Result<Option<String>> {
    let folder = settings.hooks().unwrap_or_else(|| repository.common_dir().join("hooks"));
    let in_tree = settings.hooks_in_tree();
    let mut absent = Vec::new();
    for name in COMMIT_HOOKS {
        let file = folder.join(name).metadata();
        if !file.is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0) {
            continue;
        }
        match &in_tree {
            Some(inside) if repository.tracks(start, &inside.join(name)).await? => {}
            _ => absent.push(name),
        }
    }
    let advice = match in_tree {
        Some(_) => {
            " unless a setup hook or `copy_to_worktree` puts them there, since git does not track them"
        }
        None => "; to have them run, commit them and point core.hooksPath at their folder",
    };
    let (names, folder) = (absent.join(", "), folder.display());
    Ok((!absent.is_empty()).then(|| {
        format!("your git hooks in {folder} ({names}) will not run in the sandbox{advice}")
    }))
}

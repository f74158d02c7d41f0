//! Keeps commits from landing with content that one of the user's clean filters should have changed.
//!
//! A filter such as git-crypt does not run in a sandbox, and an agent can get round that of LFS.

use std::collections::HashMap;
use std::os::unix::ffi::OsStringExt;
use std::path::Path;

use cofferdam_core::{IoContext, Result};

use crate::checkout::parse_raw_diff;
use crate::git::{lines, text_of};
use crate::lfs::{self, MAX_POINTER_BYTES, Pointer};
use crate::submodules::Submodule;
use crate::{Oid, Repository, Seed, Settings, Submodules};

/// A regular file as some commit wrote it.
struct Written {
    path: Vec<u8>,
    blob: Oid,
}

/// Why the commits that `head` has and `old` have not must stay off the user's branch, if they must.
pub(crate) async fn objection(
    repository: &Repository,
    settings: &Settings,
    head: &Oid,
    old: [&Oid; 2],
) -> Result<Option<String>> {
    let mut objection = in_repository(repository, settings, head, old).await?;
    let moved = Seed::detached(old[0].clone(), head.clone());
    if objection.is_some() || old.contains(&head) {
        return Ok(objection);
    }
    for submodule in Submodules::find(repository, settings, &moved).await?.found {
        let Submodule { repository, settings, seed, position } = &submodule;
        if objection.is_none() && seed.base != seed.start {
            let found = in_repository(repository, settings, &seed.start, [&seed.base; 2]).await?;
            objection = found.map(|why| format!("in the submodule {}, {why}", position.path));
        }
    }
    Ok(objection)
}

async fn in_repository(
    repository: &Repository,
    settings: &Settings,
    head: &Oid,
    old: [&Oid; 2],
) -> Result<Option<String>> {
    let foreign = settings.clean_filters();
    if foreign.is_empty() && !lfs::is_used(repository, settings) {
        return Ok(None);
    }
    let files = written(repository, head, old).await?;
    if files.is_empty() {
        return Ok(None);
    }
    let (before, after) = tokio::try_join!(
        filters_of(repository, old[0], &files),
        filters_of(repository, head, &files)
    )?;
    let filtered = before.iter().chain(&after).filter(|(_, name)| foreign.contains(&name.as_str()));
    if let Some((path, name)) = filtered.min() {
        return Ok(Some(format!(
            "the commits change {} without your `{name}` filter, which does not run in the sandbox",
            text_of(path)
        )));
    }
    let under_lfs = |file: &&Written| after.get(&file.path).is_some_and(|name| name == "lfs");
    let raw = first_raw(repository, files.iter().filter(under_lfs).collect()).await?;
    Ok(raw.map(|path| format!("the commits hold {path} itself, in place of a Git LFS pointer")))
}

/// In every commit, since a later one does not take a secret out of the history.
async fn written(repository: &Repository, head: &Oid, old: [&Oid; 2]) -> Result<Vec<Written>> {
    let commits = repository.git("rev-list").args([head.as_str(), "--ignore-missing", "--not"]);
    // The agent may have merged the user's own branch.
    let commits = commits.args(old.map(Oid::as_str)).args(["HEAD", "--"]).bytes().await?;
    let diff = repository.git("diff-tree");
    let diff = diff.args(["--stdin", "--no-commit-id", "--root", "-r", "-c", "--raw", "-z"]);
    let listed = diff.feed(&commits[..]).await?;
    let files = parse_raw_diff(&listed)?.into_iter().filter(|change| change.new.is_file());
    Ok(files
        .map(|change| Written {
            path: change.path.into_os_string().into_vec(),
            blob: change.new.id,
        })
        .collect())
}

/// The `filter` attribute of each path, going by the attribute files of `commit`.
async fn filters_of(
    repository: &Repository,
    commit: &Oid,
    files: &[Written],
) -> Result<HashMap<Vec<u8>, String>> {
    let scratch = tempfile::tempdir().doing("make", Path::new("a temporary folder"))?;
    let git = |verb| repository.git(verb).with_scratch_index(scratch.path());
    git("read-tree").arg(commit.as_str()).bytes().await?;
    let paths: Vec<u8> = files.iter().flat_map(|file| [&file.path[..], b"\0"].concat()).collect();
    let check = git("check-attr").args(["--cached", "--stdin", "-z", "filter"]);
    let listed = check.feed(&paths[..]).await?;
    let fields: Vec<&[u8]> = listed.split(|&byte| byte == 0).collect();
    Ok(fields
        .as_chunks::<3>()
        .0
        .iter()
        .map(|answer| (answer[0].to_vec(), text_of(answer[2])))
        .collect())
}

/// The first of `files` that is neither empty nor a pointer.
async fn first_raw(repository: &Repository, files: Vec<&Written>) -> Result<Option<String>> {
    let asked = lines(files.iter().map(|file| &file.blob));
    let sizes = repository.git("cat-file").arg("--batch-check=%(objectsize)");
    let sizes = text_of(&sizes.feed(asked.as_bytes()).await?);
    let is_small = |size: &str| size.parse().is_ok_and(|size: u64| size < MAX_POINTER_BYTES);
    let mut raw = sizes.lines().position(|size| !is_small(size));
    if raw.is_none() {
        let blobs = repository.read_blobs(asked.as_bytes()).await?;
        raw = blobs.iter().position(|(_, blob)| !blob.is_empty() && Pointer::parse(blob).is_none());
    }
    Ok(raw.map(|index| text_of(&files[index].path)))
}

//! Finds what hooks have changed in a sandbox's folders.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use cofferdam_core::cache::Naming;
use cofferdam_core::{IoContext, Result};
use rustix::fs::{Mode, OFlags};
use serde::{Deserialize, Serialize};
use walkdir::WalkDir;

use super::unfit;

const HISTORY: [&str; 6] = ["objects", "refs", "logs", "HEAD", "packed-refs", "shallow"];
/// What git and Cofferdam write in a git folder in passing.
const SCRATCH: [&str; 4] = ["index", "FETCH_HEAD", "ORIG_HEAD", "cofferdam"];

/// A file, link or folder, without its times or what is below it.
#[derive(Debug, PartialEq)]
enum Node {
    Folder { mode: u32 },
    Other { digest: String },
}

type Nodes = BTreeMap<PathBuf, Node>;

/// A path, and a digest of all that was at or below it before the hooks, if anything was.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Found {
    pub(super) path: PathBuf,
    before: Option<String>,
}

/// What the hooks started from, and where they changed it.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Changes {
    /// The files that the user named, as host hooks and copies left them.
    inputs: Vec<Found>,
    /// Each was added, deleted or replaced as a whole. None is below another.
    pub(super) replaced: Vec<Found>,
    /// Folders that were there before, with their new modes.
    pub(super) modes: Vec<(PathBuf, u32)>,
}

/// A sandbox's folders before its hooks.
pub(crate) struct Baseline {
    folder: PathBuf,
    roots: Vec<PathBuf>,
    nodes: Nodes,
}

impl Baseline {
    pub(crate) fn read(folder: PathBuf, roots: Vec<PathBuf>) -> Result<Self> {
        let mut nodes = Nodes::new();
        for root in &roots {
            nodes.extend(walk(&folder, root, |_| true)?);
        }
        Ok(Self { folder, roots, nodes })
    }

    pub(crate) fn changes(&self, inputs: &[PathBuf]) -> Result<Changes> {
        let was_folder = |path: &Path| matches!(self.nodes.get(path), Some(Node::Folder { .. }));
        let mut now = Nodes::new();
        for root in &self.roots {
            now.extend(walk(&self.folder, root, was_folder)?);
        }
        let found = |path: &PathBuf| Found { path: path.clone(), before: sum(&self.nodes, path) };
        let mut changes =
            Changes { inputs: inputs.iter().map(found).collect(), ..Changes::default() };
        let is_folder = |path: &Path| matches!(now.get(path), Some(Node::Folder { .. }));
        let deleted = self.nodes.keys().filter(|path| !now.contains_key(*path));
        for path in now.keys().chain(deleted.filter(|path| path.parent().is_some_and(is_folder))) {
            match (self.nodes.get(path), now.get(path)) {
                (before, after) if before == after => {}
                _ if is_history(path) => {
                    return Err(unfit("a hook changed the repository's commits or refs"));
                }
                (Some(Node::Folder { .. }), Some(Node::Folder { mode })) => {
                    changes.modes.push((path.clone(), *mode));
                }
                _ => changes.replaced.push(found(path)),
            }
        }
        Ok(changes)
    }
}

impl Changes {
    /// Whether the hooks wrote or deleted anything at, above or below `path`.
    pub(crate) fn touch(&self, path: &Path) -> bool {
        self.replaced.iter().any(|it| it.path.starts_with(path) || path.starts_with(&it.path))
    }

    /// The first path in `folder` that is not as the hooks found it.
    pub(super) fn first_mismatch(&self, folder: &Path) -> Result<Option<&Path>> {
        // A commit of an agent's may have made a folder a link, which would lead out of the sandbox.
        let is_real = |path: &Path| {
            let is_folder =
                |it: &Path| folder.join(it).symlink_metadata().is_ok_and(|it| it.is_dir());
            path.ancestors().all(is_folder)
        };
        for Found { path, before } in self.inputs.iter().chain(&self.replaced) {
            if !path.parent().is_some_and(is_real)
                || sum(&walk(folder, path, |_| true)?, path) != *before
            {
                return Ok(Some(path));
            }
        }
        Ok(self.modes.iter().map(|(path, _)| &**path).find(|path| !is_real(path)))
    }
}

/// What is at `top` and, in the folders that it `enters`, below it. No link is followed.
fn walk(folder: &Path, top: &Path, enters: impl Fn(&Path) -> bool) -> Result<Nodes> {
    let (start, mut nodes) = (folder.join(top), Nodes::new());
    if start.symlink_metadata().is_err_and(|cause| cause.kind() == io::ErrorKind::NotFound) {
        return Ok(nodes);
    }
    let mut entries = WalkDir::new(&start).follow_root_links(false).into_iter();
    while let Some(entry) = entries.next() {
        let entry = entry.map_err(io::Error::from).doing("read", &start)?;
        let path = entry.path().strip_prefix(folder).expect("it was found there");
        let is_scratch = in_git(path, &SCRATCH) && !is_history(path);
        if entry.file_type().is_dir() && (is_scratch || !enters(path)) {
            entries.skip_current_dir();
        }
        if !is_scratch {
            let node = read_node(entry.path(), is_history(path)).doing("read", entry.path())?;
            nodes.insert(path.to_owned(), node);
        }
    }
    Ok(nodes)
}

fn read_node(path: &Path, is_history: bool) -> io::Result<Node> {
    let facts = path.symlink_metadata()?;
    if facts.is_dir() {
        return Ok(Node::Folder { mode: facts.mode() & 0o7777 });
    }
    let mut naming = Naming::default();
    write!(naming, "{} {} ", facts.mode(), facts.len())?;
    // A pack can be large, and is named after its content.
    let is_pack = is_history && path.extension().is_some_and(|it| it == "pack");
    if facts.is_symlink() {
        naming.write_all(fs::read_link(path)?.as_os_str().as_bytes())?;
    } else if facts.is_file() && !is_pack {
        io::copy(&mut open(path)?, &mut naming)?;
    }
    Ok(Node::Other { digest: naming.finish() })
}

/// Opens a file that a hook's process could have swapped for a link or a pipe meanwhile.
pub(super) fn open(path: &Path) -> io::Result<File> {
    let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
    Ok(rustix::fs::open(path, flags, Mode::empty())?.into())
}

fn sum(nodes: &Nodes, top: &Path) -> Option<String> {
    nodes.get(top)?;
    let mut naming = Naming::default();
    for node in nodes.range(top.to_owned()..).take_while(|(path, _)| path.starts_with(top)) {
        write!(naming, "{node:?}").expect("it is written to memory");
    }
    Some(naming.finish())
}

fn is_history(path: &Path) -> bool {
    in_git(path, &HISTORY)
}

/// Whether `path` is in the workspace's git folder, at or below one of these names.
fn in_git(path: &Path, names: &[&str]) -> bool {
    let mut parts = path.iter().skip(1);
    parts.next().is_some_and(|part| part == ".git")
        && parts.any(|part| names.iter().any(|name| part == *name))
}

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use cofferdam_core::Mount;

/// The sandbox's file system: nothing but what is listed here, by its path inside.
#[derive(Debug, Default)]
pub(super) struct View(BTreeMap<PathBuf, Entry>);

#[derive(Debug)]
enum Entry {
    Mount(Mount),
    /// The host's own path, read-only.
    Shown,
    Link(PathBuf),
    Empty,
}

impl View {
    pub(super) fn mount(&mut self, mount: Mount) {
        self.0.entry(mount.sandbox_path.clone()).or_insert(Entry::Mount(mount));
    }

    /// Shows a path of the host at the same place, if it exists.
    pub(super) fn show(&mut self, path: &Path) {
        if path.exists() {
            self.0.entry(path.to_owned()).or_insert(Entry::Shown);
        }
    }

    /// Like `show`, but a symbolic link stays one. Every mount slows the start a little.
    pub(super) fn show_or_link(&mut self, path: &Path) {
        match path.read_link() {
            Ok(target) => drop(self.0.entry(path.to_owned()).or_insert(Entry::Link(target))),
            Err(_) => self.show(path),
        }
    }

    /// Covers a folder that would otherwise be seen as part of one that is shown.
    pub(super) fn hide(&mut self, path: &Path) {
        let shown = |above: &Path| matches!(self.0.get(above), Some(Entry::Shown));
        if path.is_dir() && path.ancestors().skip(1).any(shown) {
            self.0.entry(path.to_owned()).or_insert(Entry::Empty);
        }
    }

    /// Bubblewrap's arguments, outer paths first.
    pub(super) fn into_arguments(self) -> Vec<OsString> {
        let mut arguments: Vec<OsString> =
            ["--proc", "/proc", "--dev", "/dev"].map(Into::into).into();
        for (path, entry) in &self.0 {
            let above = path.ancestors().skip(1).find_map(|above| self.0.get(above));
            let (flag, source) = match entry {
                Entry::Shown | Entry::Link(_)
                    if matches!(above, Some(Entry::Shown | Entry::Link(_))) =>
                {
                    continue;
                }
                Entry::Shown => ("--ro-bind", Some(path)),
                Entry::Link(target) => ("--symlink", Some(target)),
                Entry::Empty => ("--tmpfs", None),
                Entry::Mount(mount) if mount.readonly => ("--ro-bind", Some(&mount.host_path)),
                Entry::Mount(mount) => ("--bind", Some(&mount.host_path)),
            };
            arguments.push(flag.into());
            arguments.extend(source.into_iter().chain([path]).map(Into::into));
        }
        arguments.extend(["--remount-ro", "/"].map(Into::into));
        arguments
    }
}

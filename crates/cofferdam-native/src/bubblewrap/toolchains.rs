//! Works out, from `PATH`, which folders hold the user's toolchains.
//!
//! A toolchain's folder often holds a secret too (`~/.cargo/credentials.toml`, `etc/npmrc`), so only
//! the parts that are known to hold programs and libraries are taken.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};

use cofferdam_core::Env;

/// What sits beside `bin` in an installed runtime: Node, Python, a JDK, Homebrew.
const BESIDE_BIN: [&str; 12] = [
    "lib",
    "lib64",
    "libexec",
    "include",
    "share",
    "conf",
    "jmods",
    "release",
    "pyvenv.cfg",
    "Cellar",
    "opt",
    "sbin",
];
/// What sits beside `shims` in a version manager such as pyenv, rbenv or asdf.
const BESIDE_SHIMS: [&str; 8] =
    ["bin", "libexec", "plugins", "versions", "version", "installs", "pyenv.d", "rbenv.d"];
/// Variables that choose a toolchain.
const SELECTORS: [&str; 4] = ["RUSTUP_TOOLCHAIN", "PYENV_VERSION", "JAVA_HOME", "GOROOT"];
/// Shown whole, and too large to search for links.
const SYSTEM_BINS: [&str; 4] = ["/usr/bin", "/usr/sbin", "/bin", "/sbin"];

#[derive(Debug, Default)]
pub(super) struct Toolchains {
    pub(super) paths: BTreeSet<PathBuf>,
    pub(super) env: Env,
    home: PathBuf,
    checkout: PathBuf,
}

impl Toolchains {
    pub(super) fn find(variable: &dyn Fn(&str) -> Option<String>, checkout: &Path) -> Self {
        let home = PathBuf::from(variable("HOME").unwrap_or_else(|| "/".into()));
        let mut found = Self { home, checkout: checkout.to_owned(), ..Self::default() };
        let search_path = variable("PATH").unwrap_or_default();
        let mut kept: Vec<&str> = Vec::new();
        for entry in search_path.split(':').chain(SYSTEM_BINS) {
            if !kept.contains(&entry)
                && found.may_show(Path::new(entry))
                && Path::new(entry).is_dir()
            {
                found.add_program_folder(Path::new(entry), variable);
                kept.push(entry);
            }
        }
        found.env.set("PATH", kept.join(":"));
        for name in SELECTORS {
            variable(name).into_iter().for_each(|value| found.env.set(name, value));
        }
        found
    }

    /// Not the home folder, not the checkout, and not the Windows drives that WSL puts on `PATH`.
    fn may_show(&self, path: &Path) -> bool {
        let on_windows_drive = path
            .strip_prefix("/mnt")
            .is_ok_and(|rest| rest.iter().next().is_some_and(|drive| drive.len() == 1));
        let holds_private =
            |path: &Path| self.home.starts_with(path) || self.checkout.starts_with(path);
        path.is_absolute()
            && !on_windows_drive
            && !path.starts_with(&self.checkout)
            && !holds_private(path)
            && !path.canonicalize().is_ok_and(|real| holds_private(&real))
    }

    fn add(&mut self, path: PathBuf) {
        if path.exists() && self.may_show(&path) {
            self.paths.insert(path);
        }
    }

    fn add_program_folder(&mut self, folder: &Path, variable: &dyn Fn(&str) -> Option<String>) {
        if folder.join("rustup").exists() {
            // Cargo's own home stays private, and so do the tokens in it.
            let rustup =
                variable("RUSTUP_HOME").map_or_else(|| self.home.join(".rustup"), PathBuf::from);
            self.env.set("RUSTUP_HOME", rustup.to_string_lossy());
            self.add(rustup);
        }
        if SYSTEM_BINS.iter().any(|system| folder == Path::new(system)) {
            return;
        }
        self.add(folder.to_owned());
        self.add_surroundings(folder);
        let links = fs::read_dir(folder).into_iter().flatten().flatten();
        for link in links.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_symlink())) {
            self.add_link_target(&link.path());
        }
    }

    fn add_surroundings(&mut self, folder: &Path) {
        let Some(prefix) = folder.parent() else { return };
        // These are homes for data, not installations: `~/.local/share` has the keyring.
        if self.home.starts_with(prefix)
            || prefix == self.home.join(".local")
            || prefix.starts_with("/usr")
        {
            return;
        }
        let beside: &[&str] = match folder.file_name().and_then(|name| name.to_str()) {
            Some("shims") => &BESIDE_SHIMS,
            // Go's own tree, as opposed to a GOPATH full of the user's sources.
            Some("bin") if prefix.join("pkg/tool").is_dir() => {
                &["pkg", "src", "lib", "VERSION", "go.env"]
            }
            Some("bin") => &BESIDE_BIN,
            _ => &[],
        };
        for name in beside {
            self.add(prefix.join(name));
        }
    }

    /// Installers link a program into a folder on `PATH`, and keep it somewhere else.
    fn add_link_target(&mut self, link: &Path) {
        let is_program =
            fs::metadata(link).is_ok_and(|file| file.is_file() && file.mode() & 0o111 != 0);
        let (true, Ok(target), Some(folder)) = (is_program, link.read_link(), link.parent()) else {
            return;
        };
        let target = normalized(&folder.join(target));
        if self.paths.iter().any(|shown| target.starts_with(shown)) || target.starts_with("/usr") {
            return;
        }
        let packages = target.ancestors().filter(|above| above.ends_with("node_modules")).last();
        match (packages, target.parent()) {
            (Some(packages), _) => self.add(packages.to_owned()),
            (None, Some(bin)) if bin.ends_with("bin") => {
                self.add(bin.to_owned());
                self.add_surroundings(bin);
            }
            _ => self.add(target),
        }
    }
}

fn normalized(path: &Path) -> PathBuf {
    let mut result = PathBuf::new();
    for part in path.components() {
        match part {
            Component::ParentDir => drop(result.pop()),
            part => result.push(part),
        }
    }
    result
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::{PermissionsExt, symlink};

    use super::*;

    fn shown(files: &[&str], links: &[(&str, &str)], search_path: &[&str]) -> Vec<String> {
        let home = tempfile::tempdir().unwrap();
        let at = |path: &str| {
            let path = home.path().join(path);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            path
        };
        for file in files {
            fs::write(at(file), "").unwrap();
            fs::set_permissions(at(file), fs::Permissions::from_mode(0o755)).unwrap();
        }
        for (link, target) in links {
            symlink(target, at(link)).unwrap();
        }
        let search_path =
            std::env::join_paths(search_path.iter().map(|entry| home.path().join(entry))).unwrap();
        let variable = |name: &str| match name {
            "HOME" => home.path().to_str().map(str::to_owned),
            "PATH" => search_path.to_str().map(str::to_owned),
            _ => None,
        };
        let found = Toolchains::find(&variable, &home.path().join("project"));
        found
            .paths
            .iter()
            .map(|path| path.strip_prefix(home.path()).unwrap().display().to_string())
            .collect()
    }

    #[test]
    fn rustup_is_shown_without_cargos_credentials() {
        let files = [".cargo/bin/rustup", ".cargo/credentials.toml", ".rustup/settings.toml"];
        assert_eq!(shown(&files, &[], &[".cargo/bin"]), [".cargo/bin", ".rustup"]);
    }

    #[test]
    fn a_runtime_is_shown_without_its_settings() {
        let files = ["v20/bin/node", "v20/lib/x", "v20/etc/npmrc"];
        assert_eq!(shown(&files, &[], &["v20/bin"]), ["v20/bin", "v20/lib"]);
    }

    #[test]
    fn a_linked_program_is_shown_without_its_neighbours() {
        let files = [".local/share/tool/1.0", ".local/share/keyrings/login"];
        let links = [(".local/bin/tool", "../share/tool/1.0")];
        assert_eq!(shown(&files, &links, &[".local/bin"]), [".local/bin", ".local/share/tool/1.0"]);
    }

    #[test]
    fn the_home_folder_and_the_checkout_are_never_shown() {
        assert_eq!(
            shown(&["project/bin/x", "bin/y", "lib/z"], &[], &["", "..", "project/bin", "bin"]),
            ["bin"]
        );
    }
}

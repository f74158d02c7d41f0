//! Finds changes to the scripts that a package manager or a build tool runs implicitly.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use cofferdam_core::Result;

use crate::Repository;
use crate::checkout::{Difference, parse_raw_diff};
use crate::git::lines;
use crate::package_json::{find_changed_manifests, is_manifest};

/// The scripts of `package.json` that an install or a publication runs.
const LIFECYCLE_SCRIPTS: &[&str] = &[
    "/scripts/preinstall",
    "/scripts/install",
    "/scripts/postinstall",
    "/scripts/preprepare",
    "/scripts/prepare",
    "/scripts/postprepare",
    "/scripts/prepublish",
    "/scripts/prepublishOnly",
    "/scripts/prepack",
    "/scripts/postpack",
    "/scripts/dependencies",
    "/scripts/pnpm:devPreinstall",
];

/// The final components of the paths of install and build scripts, in lower case.
const PATH_SUFFIXES: &[&str] = &[
    "build.rs",
    ".cargo/config",
    ".cargo/config.toml",
    "setup.py",
    "hatch_build.py",
    "pdm_build.py",
    "conanfile.py",
    "binding.gyp",
    ".npmrc",
    ".pnpmfile.cjs",
    ".pnpmfile.mjs",
    ".yarnrc",
    ".yarnrc.yml",
    "makefile",
    "gnumakefile",
    "makefile.pl",
    "configure",
    "configure.ac",
    "cmakelists.txt",
    "meson.build",
    "build.zig",
    "build.sbt",
    "gradlew",
    "gradle-wrapper.jar",
    "gradle-wrapper.properties",
    "mvnw",
    "pom.xml",
    "gemfile",
    "rakefile",
    "extconf.rb",
    "podfile",
    "package.swift",
    "mix.exs",
    "setup.hs",
    "composer.json",
    "directory.build.props",
    "directory.build.targets",
    "flake.nix",
    "shell.nix",
];
const FILE_NAME_SUFFIXES: &[&str] = &[".gemspec", ".gradle", ".gradle.kts", ".pth"];

impl Repository {
    /// Lists the install and build scripts that `commits`, oldest first, add or modify. Merges are
    /// compared with all their parents, so the target branch's own changes are not listed.
    ///
    /// # Errors
    ///
    /// Fails if git cannot read the commits.
    pub async fn list_changed_build_scripts(&self, commits: &[String]) -> Result<Vec<String>> {
        if commits.is_empty() {
            return Ok(Vec::new());
        }
        let diff = self.git("diff-tree").args(["--stdin", "--no-commit-id", "--root", "-r", "-c"]);
        let output = diff.args(["--raw", "-z"]).feed(lines(commits).as_bytes()).await?;
        let mut net_changes = BTreeMap::<PathBuf, Difference>::new();
        for mut change in parse_raw_diff(&output)? {
            if let Some(earlier) = net_changes.remove(&change.path) {
                change.old = earlier.old;
            }
            net_changes.insert(change.path.clone(), change);
        }
        let written =
            net_changes.values().filter(|change| change.new.exists() && change.new != change.old);
        let manifests = written.clone().filter(|change| is_manifest(&change.path));
        let mut scripts = find_changed_manifests(self, manifests, LIFECYCLE_SCRIPTS).await?;
        scripts.extend(written.map(|change| change.path.clone()).filter(|path| is_script(path)));
        Ok(scripts.iter().map(|path| path.to_string_lossy().into_owned()).collect())
    }
}

fn is_script(path: &Path) -> bool {
    let lower_case = path.to_string_lossy().to_lowercase();
    PATH_SUFFIXES.iter().any(|suffix| Path::new(&lower_case).ends_with(suffix))
        || FILE_NAME_SUFFIXES.iter().any(|suffix| lower_case.ends_with(suffix))
}

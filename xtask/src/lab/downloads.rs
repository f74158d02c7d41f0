//! What the lab fetches, once for each version, before it cuts itself off from the network.

use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::{BRIDGE_ADDRESS, agents};
use crate::cargo::workspace;
use crate::packages::os_release;
use crate::process::{Run, command};

const CACHE: &str = "/var/cache/cofferdam-lab";
const SLIM: &str = "slim.sh";

/// Makes `name` in the cache unless it is there. A half-made one is never seen.
pub(crate) fn cached(name: &str, make: impl FnOnce(&Path) -> Result<()>) -> Result<PathBuf> {
    let path = Path::new(CACHE).join(name);
    if !path.exists() {
        eprintln!("Fetching {name}");
        fs::create_dir_all(CACHE)?;
        let scratch = tempfile::tempdir_in(CACHE)?;
        make(&scratch.path().join(name))?;
        fs::rename(scratch.path().join(name), &path)?;
    }
    Ok(path)
}

/// A Debian system from this machine's own mirror, to import as an image. It is made again when one
/// of the `files` in this folder changes.
fn debian(name: &str, options: &[&str], files: &[&str]) -> Result<PathBuf> {
    let (here, mut version) = (workspace().join("xtask/src/lab"), DefaultHasher::new());
    for file in files.iter().chain(&[SLIM]) {
        fs::read(here.join(file))?.hash(&mut version);
    }
    let release = os_release("VERSION_CODENAME").context("/etc/os-release names no release")?;
    let sources = ["/etc/apt/sources.list.d/debian.sources", "/etc/apt/sources.list"]
        .into_iter()
        .find(|file| Path::new(file).exists());
    cached(&format!("{release}-{name}-{:016x}.tar", version.finish()), |tarball| {
        command!("mmdebstrap", "--dpkgopt=force-unsafe-io")
            .args(options)
            .arg(format!(r#"--customize-hook=sh '{}' "$1""#, here.join(SLIM).display()))
            .arg(&release)
            .arg(tarball)
            .args(sources)
            .read()
            .map(drop)
    })
}

pub(super) fn root_file_system() -> Result<PathBuf> {
    debian("git-procps", &["--variant=essential", "--include=git,procps"], &[])
}

/// Stands in for the public base images. It has npm and no git, and its apt has a source of its own.
pub(super) fn stand_in_base() -> Result<PathBuf> {
    let local_source = r#"--customize-hook=set -e; cd "$1"; mkdir packages
        APT_CONFIG=$MMDEBSTRAP_APT_CONFIG apt-get --yes install --download-only git curl procps tree
        mv var/cache/apt/archives/*.deb packages; (cd packages; apt-ftparchive packages . >Packages)
        rm -f etc/apt/sources.list.d/*; echo 'deb [trusted=yes] file:/packages ./' >etc/apt/sources.list"#;
    debian("stand-in-base", &["--variant=apt", "--include=npm,ca-certificates", local_source], &[])
}

/// What the stand-in cloud's servers boot. It has cloud-init, sshd and npm, and no git or Docker.
pub(super) fn cloud_image() -> Result<PathBuf> {
    let recipe = workspace().join("xtask/src/lab/vm");
    let files = ["vm/cloud.cfg", "vm/customize.sh", "vm/init.sh", "vm/poweroff.sh"];
    let packages = "--include=cloud-init,openssh-server,curl,ca-certificates,npm";
    let customize = format!(
        r#"--customize-hook=sh '{}/customize.sh' "$1" http://{BRIDGE_ADDRESS}:4873"#,
        recipe.display()
    );
    debian("vm", &["--variant=apt", packages, &customize], &files)
}

/// Files that, served as they are, let `npm install` find Claude Code.
pub(super) fn npm_mirror() -> Result<PathBuf> {
    let version = agents::version_of("claude")?;
    cached(&format!("npm-mirror-{version}"), |folder| {
        fs::create_dir_all(folder.join("@anthropic-ai"))?;
        for package in ["@anthropic-ai/claude-code".to_owned(), agents::claude_code_package()] {
            let tarball = command!("npm", "pack", "--silent", format!("{package}@{version}"))
                .current_dir(folder)
                .read()?;
            let manifest =
                command!("tar", "-xOf", folder.join(&tarball), "package/package.json").read()?;
            let mut manifest: serde_json::Value = serde_json::from_str(&manifest)?;
            manifest["dist"] =
                serde_json::json!({"tarball": format!("http://{BRIDGE_ADDRESS}:4873/{tarball}")});
            let listing = serde_json::json!({"name": package, "versions": {&version: manifest}});
            fs::write(folder.join(package), listing.to_string())?;
        }
        Ok(())
    })
}

/// A folder with `node_modules` that holds `package`. None of its install scripts has run.
pub(crate) fn npm_package(package: &str) -> Result<PathBuf> {
    cached(&package.trim_start_matches('@').replace(['/', '@'], "-"), |folder| {
        fs::create_dir(folder)?;
        command!("npm", "install", "--ignore-scripts", "--no-audit", "--prefix", folder, package)
            .read()
            .map(drop)
    })
}

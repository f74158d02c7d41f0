//! `cargo xtask installs`: each way of getting Cofferdam gives a program that does the main job.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::cargo::{self, build, target_folder, workspace};
use crate::lab::{BASE_IMAGE, Lab};
use crate::process::{Run, command};

const VERSION: &str = env!("CARGO_PKG_VERSION");
/// What a project that takes only Docker must not have to compile.
const NOT_FOR_DOCKER: [&str; 6] = ["ssh", "kube", "k8s", "hetzner", "cofferdam-cli", "clap"];

pub(crate) fn run() -> Result<()> {
    let (lab, scratch) = (Lab::prepare()?, tempfile::tempdir()?);
    let patches = unpack_packages(scratch.path())?;
    lab.add_program("from-git", &from_git(scratch.path())?)?;
    lab.add_program("from-packages", &from_packages(scratch.path(), &patches)?)?;
    lab.add_program("from-library", &from_library(scratch.path(), &patches)?)?;
    lab.enter(["command", "sh", "-c", include_str!("job.sh"), "sh", BASE_IMAGE])
}

/// Away from the checkout and its settings. The three share a build folder, and are not optimised.
fn cargo_in(folder: &Path, words: &str) -> Result<Command> {
    let mut cargo = cargo::cargo(words);
    cargo.current_dir(folder).env("CARGO_TARGET_DIR", target_folder()?.join("installs"));
    cargo.env("CARGO_PROFILE_DEV_DEBUG", "false");
    Ok(cargo)
}

/// It takes the last commit, and not the working tree.
fn from_git(scratch: &Path) -> Result<PathBuf> {
    let mut install = cargo_in(scratch, "install --locked --debug cofferdam-cli --root .")?;
    install.arg("--git").arg(format!("file://{}", workspace().display())).run()?;
    Ok(scratch.join("bin/cofferdam"))
}

/// Returns a file of Cargo's settings under which the unpacked crates stand in for published ones.
fn unpack_packages(scratch: &Path) -> Result<PathBuf> {
    let mut package = cargo_in(workspace(), "package --locked --no-verify --allow-dirty")?;
    let crates = fs::read_dir(workspace().join("crates"))?
        .map(|it| Ok(it?.file_name().display().to_string()));
    let crates: Vec<String> = crates.collect::<Result<_>>()?;
    package.args(crates.iter().map(|name| format!("--package={name}"))).run()?;
    let mut patches = "[patch.crates-io]\n".to_owned();
    for name in crates {
        let archive = target_folder()?.join(format!("installs/package/{name}-{VERSION}.crate"));
        command!("tar", "-xmzf", archive, "-C", scratch).run()?;
        patches += &format!("{name}.path = {:?}\n", scratch.join(format!("{name}-{VERSION}")));
    }
    fs::write(scratch.join("patches.toml"), patches)?;
    Ok(scratch.join("patches.toml"))
}

fn from_packages(scratch: &Path, patches: &Path) -> Result<PathBuf> {
    let mut cargo = cargo_in(&scratch.join(format!("cofferdam-cli-{VERSION}")), "build --config")?;
    cargo.arg(patches);
    build(cargo)?.remove("cofferdam").context("the CLI was not built")
}

fn from_library(scratch: &Path, patches: &Path) -> Result<PathBuf> {
    let project = scratch.join("newcomer");
    fs::create_dir_all(project.join("src"))?;
    fs::write(project.join("src/main.rs"), include_str!("main.rs.txt"))?;
    let manifest = format!(
        "[package]\nname = 'newcomer'\nedition = '2024'\n[dependencies]\ncofferdam = '{VERSION}'\n\
         cofferdam-docker = '{VERSION}'\ntokio = {{ version = '1', features = ['macros', 'rt'] }}\n"
    );
    fs::write(project.join("Cargo.toml"), manifest)?;

    let tree = cargo_in(&project, "tree --prefix none --config")?.arg(patches).read()?;
    let names = tree.lines().filter_map(|line| line.split(' ').next());
    let unwanted: Vec<&str> =
        names.filter(|name| NOT_FOR_DOCKER.iter().any(|it| name.contains(it))).collect();
    ensure!(unwanted.is_empty(), "a project with only Docker compiles {}", unwanted.join(", "));
    let mut cargo = cargo_in(&project, "build --config")?;
    cargo.arg(patches);
    build(cargo)?.remove("newcomer").context("the project was not built")
}

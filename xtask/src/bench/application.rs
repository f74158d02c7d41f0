//! A real application with a real install: Create React App's, of about 1,300 packages.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::repository::git;
use crate::lab::{Who, cached};
use crate::process::{Run, command};

/// The packages are in the image, so neither product waits for a network.
pub(super) const INSTALL: &str = "npm ci --offline --no-audit --no-fund --cache /opt/npm-cache";
pub(super) const LOCK_FILE: &str = "package-lock.json";
/// The link in the lab to what [`fetch`] returns.
pub(super) const LINK: &str = "application";

const TEMPLATE: &str = "cra-template@1.2.0";
const DEPENDENCIES: [&str; 8] = [
    "react@18.3.1",
    "react-dom@18.3.1",
    "react-scripts@5.0.1",
    "typescript@4.9.5",
    "web-vitals@2.1.4",
    "@testing-library/jest-dom@5.17.0",
    "@testing-library/react@13.4.0",
    "@testing-library/user-event@13.5.0",
];

/// A folder with the `project`, and an `npm-cache` that has all its packages. No install script runs.
pub(super) fn fetch() -> Result<PathBuf> {
    cached(&TEMPLATE.replace('@', "-"), |folder| {
        let project = folder.join("project");
        fs::create_dir_all(&project)?;
        let tarball = command!("npm", "pack", "--silent", TEMPLATE).current_dir(folder).read()?;
        let template = ["--strip-components=2", "package/template"];
        command!("tar", "-xf", folder.join(tarball), "-C", &project).args(template).run()?;
        fs::rename(project.join("gitignore"), project.join(".gitignore"))?;
        fs::write(project.join("package.json"), r#"{"name": "application", "private": true}"#)?;
        command!(
            "npm",
            "install",
            "--ignore-scripts",
            "--no-audit",
            "--cache",
            folder.join("npm-cache")
        )
        // Without them an install asks for each package's list of versions.
        .arg("--omit-lockfile-registry-resolved=false")
        .args(DEPENDENCIES)
        .current_dir(&project)
        .read()?;
        Ok(fs::remove_dir_all(project.join("node_modules"))?)
    })
}

/// Puts Node and the packages in a build's `context`, and returns the lines that copy them.
pub(super) fn equip(lab: &Path, context: &Path, owner: u32) -> Result<String> {
    let node = lab.join("agents/node").canonicalize()?;
    let node = node.ancestors().nth(2).expect("it is in a prefix's bin");
    for (name, source) in [("node", node), ("npm-cache", &lab.join(LINK).join("npm-cache"))] {
        if !context.join(name).exists() {
            command!("cp", "--recursive", source, context.join(name)).run()?;
        }
    }
    Ok(format!(
        "COPY node /opt/node\nCOPY --chown={owner}:{owner} npm-cache /opt/npm-cache\nENV PATH=/opt/node/bin:/usr/local/bin:/usr/bin:/bin\n"
    ))
}

pub(super) fn create(lab: &Path, checkout: &Path) -> Result<()> {
    let project = lab.join(LINK).join("project");
    Who::User.command(lab, "cp").arg("--recursive").arg(project).arg(checkout).run()?;
    git(lab, checkout).args(["init", "--quiet", "--initial-branch=main"]).run()?;
    git(lab, checkout).args(["add", "--all"]).run()?;
    git(lab, checkout).args(["commit", "--quiet", "--message=Start"]).run()
}

//! Checks that each crate knows only what `docs/architecture.md` allows it to.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::cargo::{cargo, workspace};
use crate::process::Run;

const CLI: &str = "cofferdam-cli";

/// Every crate but the CLI, and the workspace crates that it may depend on.
const LAYERS: &[(&str, &[&str])] = &[
    ("cofferdam-core", &[]),
    ("cofferdam-git", &["cofferdam-core"]),
    ("cofferdam-agents", &["cofferdam-core"]),
    ("cofferdam-gateway", &["cofferdam-core"]),
    ("cofferdam", &["cofferdam-core", "cofferdam-git", "cofferdam-agents", "cofferdam-gateway"]),
    ("cofferdam-workflow", &["cofferdam-core", "cofferdam-git", "cofferdam"]),
    ("cofferdam-container", &["cofferdam-core"]),
    ("cofferdam-docker", &["cofferdam-core", "cofferdam-container"]),
    ("cofferdam-podman", &["cofferdam-core", "cofferdam-container"]),
    ("cofferdam-ssh", &["cofferdam-core"]),
    ("cofferdam-hetzner", &["cofferdam-core", "cofferdam-ssh"]),
    ("cofferdam-kubernetes", &["cofferdam-core"]),
    ("cofferdam-exec", &["cofferdam-core"]),
    ("cofferdam-native", &["cofferdam-core"]),
    ("cofferdam-testkit", &["cofferdam-core"]),
];

/// Libraries that only one crate may use.
const OWNERS: &[(&str, &str)] = &[
    ("bollard", "cofferdam-container"),
    ("openssh", "cofferdam-ssh"),
    ("kube", "cofferdam-kubernetes"),
    ("k8s-openapi", "cofferdam-kubernetes"),
    ("tracing-subscriber", CLI),
    ("clap", CLI),
    ("indicatif", CLI),
];

/// What only the CLI may do.
const CLI_ONLY: &[&str] = &[
    "println!(",
    "print!(",
    "dbg!(",
    "io::stdout()",
    "io::stderr()",
    "process::exit",
    "tokio::signal",
];

pub(crate) fn check() -> Result<()> {
    let metadata: Value =
        serde_json::from_str(&cargo("metadata --no-deps --format-version 1").read()?)?;
    let mut faults = Vec::new();
    for package in metadata["packages"].as_array().context("cargo listed no packages")? {
        let name = package["name"].as_str().unwrap_or_default();
        let sources = workspace().join("crates").join(name).join("src");
        if !sources.exists() {
            continue;
        }
        let dependencies = package["dependencies"]
            .as_array()
            .into_iter()
            .flatten()
            .filter(|used| used["kind"] != "dev");
        faults
            .extend(dependency_faults(name, dependencies.filter_map(|used| used["name"].as_str())));
        for file in if name == CLI { Vec::new() } else { rust_files(&sources)? } {
            faults.extend(
                source_faults(&fs::read_to_string(&file)?)
                    .map(|fault| format!("{}: {fault}", file.display())),
            );
        }
    }
    ensure!(faults.is_empty(), "the crate layering is broken:\n{}", faults.join("\n"));
    Ok(())
}

fn dependency_faults<'a>(name: &str, dependencies: impl Iterator<Item = &'a str>) -> Vec<String> {
    let allowed = LAYERS.iter().find(|(layer, _)| *layer == name).map(|(_, allowed)| *allowed);
    if allowed.is_none() && name != CLI {
        return vec![format!("{name} has no entry in xtask/src/layers.rs")];
    }
    let is_forbidden = |used: &&str| {
        let crosses_layers =
            used.starts_with("cofferdam") && allowed.is_some_and(|allowed| !allowed.contains(used));
        crosses_layers || OWNERS.iter().any(|(library, owner)| library == used && *owner != name)
    };
    dependencies
        .filter(is_forbidden)
        .map(|used| format!("{name} must not depend on {used}"))
        .collect()
}

fn source_faults(source: &str) -> impl Iterator<Item = String> {
    let is_fault = |line: &&str| {
        let exposes_library = line.starts_with("pub ")
            && ["bollard", "openssh", "kube::", "k8s_openapi"]
                .iter()
                .any(|name| line.contains(name));
        !line.starts_with("//")
            && (exposes_library || CLI_ONLY.iter().any(|call| line.contains(call)))
    };
    source
        .lines()
        .map(str::trim)
        .filter(is_fault)
        .map(|line| format!("not allowed in a library: {line}"))
}

fn rust_files(folder: &Path) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for entry in fs::read_dir(folder)? {
        match entry?.path() {
            path if path.is_dir() => files.extend(rust_files(&path)?),
            path if path.extension().is_some_and(|extension| extension == "rs") => files.push(path),
            _ => {}
        }
    }
    Ok(files)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_provider_may_not_use_the_loop_nor_the_loop_a_provider() {
        let faults = |name, used: &[&str]| dependency_faults(name, used.iter().copied()).len();
        assert_eq!(faults("cofferdam-docker", &["cofferdam-core", "tokio"]), 0);
        assert_eq!(faults("cofferdam-docker", &["cofferdam", "bollard"]), 2);
        assert_eq!(faults("cofferdam", &["cofferdam-native"]), 1);
        assert_eq!(faults("cofferdam-new", &[]), 1);
    }

    #[test]
    fn a_library_may_print_only_in_its_examples() {
        assert_eq!(
            source_faults("//! println!(\"a\");\n  eprintln!(\"b\");\npub use bollard::Docker;")
                .count(),
            2
        );
    }
}

//! What a checkout's files suggest for its set-up and its check.

use std::path::Path;

use serde_json::Value;

#[derive(Debug, Default, PartialEq)]
pub(super) struct Proposal {
    pub(super) set_up: String,
    pub(super) check: String,
}

/// In the order in which a base image is chosen, so that the two agree.
pub(super) fn for_checkout(checkout: &Path) -> Proposal {
    let has = |file: &str| checkout.join(file).exists();
    let of = |set_up: &str, check: &str| Proposal { set_up: set_up.into(), check: check.into() };
    if has("Cargo.toml") {
        of("cargo fetch", "cargo test")
    } else if has("go.mod") {
        of("go mod download", "go test ./...")
    } else if has("pyproject.toml") || has("requirements.txt") || has("setup.py") {
        let project = if has("requirements.txt") { "-r requirements.txt" } else { "-e ." };
        // Pytest fails where it finds no test.
        let (tool, check) =
            match ["tests", "test", "pytest.ini", "conftest.py"].into_iter().any(has) {
                true => (" pytest", "~/.venv/bin/python -m pytest"),
                false => ("", ""),
            };
        of(&format!("python3 -m venv ~/.venv && ~/.venv/bin/pip install {project}{tool}"), check)
    } else if has("package.json") {
        let set_up = match () {
            () if has("pnpm-lock.yaml") => "npx --yes corepack pnpm install --frozen-lockfile",
            () if has("yarn.lock") => "npx --yes corepack yarn install",
            () if has("package-lock.json") => "npm ci",
            () => "npm install --no-package-lock",
        };
        of(set_up, if has_test_script(checkout) { "npm test" } else { "" })
    } else {
        Proposal::default()
    }
}

/// Lock files, each with the other files that an install from it reads.
const LOCK_FILES: [(&str, &[&str]); 12] = [
    ("Cargo.lock", &["Cargo.toml", "rust-toolchain.toml"]),
    ("go.sum", &["go.mod"]),
    ("requirements.txt", &[]),
    ("uv.lock", &["pyproject.toml"]),
    ("poetry.lock", &["pyproject.toml"]),
    ("Pipfile.lock", &["Pipfile"]),
    ("package-lock.json", &["package.json"]),
    ("pnpm-lock.yaml", &["package.json", "pnpm-workspace.yaml"]),
    ("yarn.lock", &["package.json"]),
    ("bun.lock", &["package.json"]),
    ("Gemfile.lock", &["Gemfile"]),
    ("composer.lock", &["composer.json"]),
];

/// The files for `setup_cache`. With no lock file an install is not repeatable, and there are none.
pub(super) fn setup_inputs(checkout: &Path) -> Vec<&'static str> {
    let has = |file: &str| checkout.join(file).is_file();
    let mut files = Vec::new();
    for (lock, others) in LOCK_FILES.iter().filter(|(lock, _)| has(lock)) {
        for &file in [lock].into_iter().chain(*others) {
            if has(file) && !files.contains(&file) {
                files.push(file);
            }
        }
    }
    files
}

/// Whether an install also builds from, or takes in, files that [`setup_inputs`] does not name.
pub(super) fn install_reads_more(checkout: &Path) -> bool {
    let manifest = package_json(checkout);
    let has_script =
        |name: &&str| manifest["scripts"][name].as_str().is_some_and(|it| !it.starts_with("husky"));
    let names_a_path = |line: &str| {
        ["-r", "-c", "-e", "--req", "--con", "--edit", ".", "/"]
            .iter()
            .any(|it| line.trim().starts_with(it))
    };
    ["preinstall", "install", "postinstall", "prepublish", "prepare"].iter().any(has_script)
        || manifest.get("workspaces").is_some()
        || text_of(checkout, "requirements.txt").lines().any(names_a_path)
}

/// `npm init` writes one that always fails.
fn has_test_script(checkout: &Path) -> bool {
    let script = &package_json(checkout)["scripts"]["test"];
    script.as_str().is_some_and(|script| !script.contains("no test specified"))
}

fn package_json(checkout: &Path) -> Value {
    serde_json::from_str(&text_of(checkout, "package.json")).unwrap_or_default()
}

fn text_of(checkout: &Path, file: &str) -> String {
    cofferdam::read_text(&checkout.join(file)).unwrap_or_default()
}

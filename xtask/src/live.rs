//! `cargo xtask try-hetzner`: the one task that uses a live service, and costs money.

use std::fs;
use std::process::{Command, Stdio};

use anyhow::{Result, ensure};

use crate::cargo::{build, cargo};
use crate::process::{Run, command};

/// Claude Code is installed and asked for its version. Then a script takes its place, so that no
/// model key is needed.
const SETTINGS: &str = r#"[agent]
kind = 'claude-code'
[hooks.sandbox]
on_sandbox_ready = 'claude --version >/root/agent.txt && install claude.sh "$(command -v claude)"'
[sandbox]
kind = 'hetzner'
ttl = '20m'
docker = true
"#;
const TASK: &str = "set -e; docker info >/dev/null; uname -a | cat - /root/agent.txt >server.txt; git add server.txt; git commit -qm 'Describe the server'";

pub(crate) fn hetzner(location: Option<&str>) -> Result<()> {
    ensure!(
        std::env::var("HCLOUD_TOKEN").is_ok_and(|token| !token.is_empty()),
        "set HCLOUD_TOKEN to a read and write token; this rents one small server, billed as an hour"
    );
    let cofferdam = &build(cargo("build --locked --package cofferdam-cli"))?["cofferdam"];
    let scratch = tempfile::tempdir()?;
    let checkout = scratch.path();
    fs::create_dir(checkout.join(".cofferdam"))?;
    let location = location.map(|name| format!("location = {name:?}\n")).unwrap_or_default();
    fs::write(checkout.join(".cofferdam/config.toml"), format!("{SETTINGS}{location}"))?;
    fs::write(checkout.join("claude.sh"), include_str!("bench/claude.sh"))?;
    let git = |words: &str| {
        let mut git =
            command!("git", "-c", "user.name=Cofferdam", "-c", "user.email=test@localhost");
        git.current_dir(checkout).args(words.split(' ')).read()
    };
    git("init --quiet")?;
    git("add claude.sh")?;
    git("commit --quiet --no-gpg-sign --message Start")?;
    let cli = |args: &[&str]| {
        let mut cli = Command::new(cofferdam);
        cli.current_dir(checkout).args(args).stderr(Stdio::inherit());
        cli.env("ANTHROPIC_API_KEY", "placeholder");
        cli.env_remove("CLAUDE_CODE_OAUTH_TOKEN").env_remove("ANTHROPIC_AUTH_TOKEN");
        cli
    };
    cli(&["run", TASK]).run()?;
    println!("\nThe server and the agent were:\n{}", git("show HEAD:server.txt")?);
    let left: serde_json::Value = cli(&["gc", "--dry-run", "--json"]).read()?.parse()?;
    ensure!(
        left["recovered"] == serde_json::json!([]),
        "the server may not have been deleted: {left}"
    );
    Ok(())
}

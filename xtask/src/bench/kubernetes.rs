//! Kubernetes, which Sandcastle does not have: beside bare `kubectl`, and what one sandbox costs.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use serde_json::Value;

use super::repository::LARGE;
use super::rows::{COMMIT, Row};
use super::{Contender, IMAGE, measure};
use crate::lab::{Cluster, USER_ID, Who};
use crate::process::Run;

pub(super) const SANDBOX: &str = "kubernetes";

pub(super) fn compare(lab: &Path) -> Result<()> {
    // Only now, since a cluster is never quite idle.
    let _cluster = Cluster::start(lab)?;
    Who::Root.command(lab, lab.join("cluster/load")).arg(IMAGE).read()?;
    fs::write(lab.join("kubectl.sh"), include_str!("kubectl.sh"))?;
    fs::write(lab.join("kubernetes.toml"), "sandbox.memory = '256m'\n")?;
    // A rule with no verdict only counts.
    let sent_by_the_user = format!("-A OUTPUT -p tcp --dport 443 -m owner --uid-owner {USER_ID}");
    Who::Root.command(lab, "iptables").args(sent_by_the_user.split(' ')).run()?;

    println!("\n| Work | Bare kubectl | CLI | Library | CLI's ratio |\n{}|", "|---".repeat(5));
    let small = Row::new(SANDBOX, "small", 0.0);
    let large = Row { shape: LARGE, ..Row::new(SANDBOX, "large", 0.0) };
    let looping = Row { iterations: 10, ..Row::new(SANDBOX, "10 iterations", 0.0) };
    for row in [&small, &looping, &large] {
        let [bare, cli, library] =
            measure(lab, row, [Contender::Kubectl, Contender::Cli, Contender::Library])?
                .map(|it| it.seconds);
        println!(
            "| {} | {bare:.2} s | {cli:.2} s | {library:.2} s | {:.1}x |",
            row.name,
            bare / cli
        );
    }

    let wide = |tasks| Row {
        sandbox: SANDBOX,
        name: format!("{SANDBOX}, {tasks} at once"),
        // So that all the sandboxes are open together.
        prompt: format!("sleep {} && {COMMIT}", tasks * 2 / 3),
        rounds: 1,
        ..Row::backlog(tasks, tasks)
    };
    for row in [Row { rounds: 1, ..large }, wide(10), wide(60)] {
        let before = Traffic::so_far(lab)?;
        let ([cli], after) = (measure(lab, &row, [Contender::Cli])?, Traffic::so_far(lab)?);
        let each = |count: u64| count as f64 / f64::from(row.iterations) / (row.rounds + 1) as f64;
        println!(
            "{}: {:.1} s and {} MB of memory; for each sandbox {:.1} execs, {:.1} other requests and {:.0} kB sent",
            row.name,
            cli.seconds,
            cli.megabytes,
            each(after.execs - before.execs),
            each(after.others - before.others),
            each(after.bytes - before.bytes) / 1000.0,
        );
    }
    Ok(())
}

/// From the lab's user to the API server.
struct Traffic {
    execs: u64,
    others: u64,
    bytes: u64,
}

impl Traffic {
    fn so_far(lab: &Path) -> Result<Self> {
        let log = fs::read_to_string(lab.join("cluster/audit.log"))?;
        let requests = log.lines().flat_map(serde_json::from_str::<Value>);
        let (execs, others): (Vec<_>, Vec<_>) =
            requests.partition(|it| it["objectRef"]["subresource"] == "exec");
        let rules = Who::Root.command(lab, "iptables").args(["-nvxL", "OUTPUT"]).read()?;
        let rule = rules.lines().find(|rule| rule.contains("owner"));
        let bytes = rule
            .and_then(|rule| rule.split_whitespace().nth(1))
            .context("the counting rule is gone")?;
        Ok(Self { execs: execs.len() as u64, others: others.len() as u64, bytes: bytes.parse()? })
    }
}

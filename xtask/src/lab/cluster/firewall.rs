//! Stands in for a network plug-in that enforces NetworkPolicy, which the lab's bridge does not.
//!
//! It turns the policies that are really there into iptables rules. It refuses a pod's connections or,
//! in a namespace named `silent-...`, ignores them. One named `plain-...` keeps the bare bridge.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::Stdio;
use std::sync::mpsc;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::tool;
use crate::lab::service::Service;
use crate::process::Run;

const CHAIN: &str = "POLICIES";

pub(super) fn start(lab: &Path) -> Result<Vec<Service>> {
    for change in
        [format!("-N {CHAIN}"), format!("-I INPUT -j {CHAIN}"), format!("-I FORWARD -j {CHAIN}")]
    {
        tool(lab, "iptables", &change).run()?;
    }
    let ((sender, events), mut watches) = (mpsc::channel::<Value>(), Vec::new());
    for path in ["api/v1/pods", "apis/networking.k8s.io/v1/networkpolicies"] {
        let mut watch = tool(
            lab,
            "kubectl",
            &format!("get --raw /{path}?watch=1&resourceVersion=0&timeoutSeconds=86400"),
        );
        let mut child = watch.stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?;
        let (lines, sender) =
            (BufReader::new(child.stdout.take().context("no pipe")?).lines(), sender.clone());
        let mut read = lines.map_while(|line| serde_json::from_str(&line.ok()?).ok());
        std::thread::spawn(move || read.try_for_each(|event| sender.send(event)));
        watches.push(Service::from(child));
    }
    let lab = lab.to_owned();
    std::thread::spawn(move || {
        if let Err(error) = enforce(&lab, events) {
            eprintln!("the lab's firewall has stopped: {error:#}");
        }
    });
    Ok(watches)
}

fn enforce(lab: &Path, events: mpsc::Receiver<Value>) -> Result<()> {
    let (mut objects, mut in_force) = (BTreeMap::new(), String::new());
    for mut event in events {
        let uid = event["object"]["metadata"]["uid"].to_string();
        match event["type"] == "DELETED" {
            true => objects.remove(&uid),
            false => objects.insert(uid, event["object"].take()),
        };
        let wanted = rules(&objects.values().collect::<Vec<_>>());
        if wanted != in_force {
            let mut restore =
                tool(lab, "iptables-restore", "--noflush --wait").stdin(Stdio::piped()).spawn()?;
            write!(
                restore.stdin.take().context("no pipe")?,
                "*filter\n:{CHAIN} -\n{wanted}COMMIT\n"
            )?;
            ensure!(restore.wait()?.success(), "iptables refused:\n{wanted}");
            in_force = wanted;
        }
    }
    Ok(())
}

/// A policy with any rule for a direction is taken to allow all of it.
fn rules(objects: &[&Value]) -> String {
    let mut rules = String::new();
    for pod in objects.iter().filter(|object| object["status"]["phase"] == "Running") {
        let (metadata, address) =
            (&pod["metadata"], pod["status"]["podIP"].as_str().unwrap_or_default());
        let verdicts = match metadata["namespace"].as_str().and_then(|name| name.split('-').next())
        {
            Some("plain") => continue,
            Some("silent") => &["-j DROP"][..],
            _ => &["-p tcp -j REJECT --reject-with tcp-reset", "-j DROP"],
        };
        let selects = |policy: &&&Value| {
            let mut labels =
                policy["spec"]["podSelector"]["matchLabels"].as_object().into_iter().flatten();
            policy["metadata"]["namespace"] == metadata["namespace"]
                && labels.all(|(name, value)| metadata["labels"][name] == *value)
        };
        // A refusal is itself a packet for the pod, so only new connections to it are stopped.
        for (direction, side) in [("Egress", "-s"), ("Ingress", "-m conntrack --ctstate NEW -d")] {
            let covers = |spec: &&Value| {
                spec["policyTypes"].as_array().is_some_and(|it| it.contains(&direction.into()))
            };
            let specs: Vec<_> =
                objects.iter().filter(selects).map(|it| &it["spec"]).filter(covers).collect();
            if !specs.is_empty()
                && specs.iter().all(|spec| spec[direction.to_lowercase()].is_null())
            {
                rules.extend(
                    verdicts.iter().map(|it| format!("-A {CHAIN} {side} {address} {it}\n")),
                );
            }
        }
    }
    rules
}

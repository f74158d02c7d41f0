//! Getting a pod or a policy past the namespace's quota.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use cofferdam_core::{Error, ErrorKind, Project, Result};
use kube::core::Status;
use serde_json::Value;
use tokio::time::{sleep, timeout};

use crate::cluster::{Cluster, Kind};
use crate::options::mistake;
use crate::watch::Watch;

/// A quota is counted again shortly after a pod has gone, and other pods than ours may free it too.
const PAUSES: [Duration; 2] = [Duration::from_millis(50), Duration::from_secs(5)];
/// How long the cluster may be out of reach during a wait.
const OUTAGE: Duration = Duration::from_secs(5 * 60);

/// Why a request made nothing.
enum Setback {
    /// With the cluster's account of it.
    FullQuota(String),
    /// Others are using the quota at this moment, or it is too new to have been counted.
    UnsettledQuota,
    Failure(Error),
}

/// Returns the object as the cluster has it.
pub(crate) async fn submit(
    watch: &Watch,
    kind: Kind,
    manifest: &Value,
    project: &Project,
) -> Result<Value> {
    let (cluster, mut pause, mut last_waited) = (&watch.cluster, PAUSES[0], None);
    loop {
        let setback = match cluster.create(kind, manifest).await {
            Ok(Ok(created)) => return Ok(created),
            // A request that got no answer was sent again, and the first had got through.
            Ok(Err(refusal)) if refusal.reason == "AlreadyExists" => {
                let name = manifest["metadata"]["name"].as_str().unwrap_or_default();
                let made = if kind == Kind::Pod { cluster.pod(name).await? } else { None };
                return Ok(made.unwrap_or_else(|| manifest.clone()));
            }
            Ok(Err(refusal)) => judge(cluster, kind, &refusal),
            Err(error) => Setback::Failure(error),
        };
        match setback {
            Setback::FullQuota(quota) => {
                if last_waited.replace(Instant::now()).is_none() {
                    project.report(&format!("waiting for the quota {quota}"));
                }
            }
            Setback::UnsettledQuota => {}
            Setback::Failure(Error { kind: ErrorKind::Sandbox, .. })
                if last_waited.is_some_and(|it| it.elapsed() < OUTAGE) => {}
            Setback::Failure(error) => return Err(error),
        }
        if timeout(pause, watch.departure()).await.is_ok() {
            pause = PAUSES[0];
            sleep(pause).await;
        } else {
            pause = (pause * 2).min(PAUSES[1]);
        }
    }
}

fn judge(cluster: &Cluster, kind: Kind, refusal: &Status) -> Setback {
    match refusal.message.split_once("exceeded quota: ") {
        Some((_, quota)) if can_never_fit(quota) => Setback::Failure(mistake(
            format!("one {} alone is more than the quota {quota}", kind.noun()),
            "lower `memory` or `cpus`, or raise the quota",
        )),
        Some((_, quota)) => Setback::FullQuota(quota.to_owned()),
        None if refusal.reason == "Conflict"
            || refusal.message.contains("status unknown for quota") =>
        {
            Setback::UnsettledQuota
        }
        None => Setback::Failure(cluster.refusal(&format!("create a {}", kind.noun()), refusal)),
    }
}

/// Reads "NAME, requested: a=1,b=2Gi, used: a=8,b=0, limited: a=8,b=1Gi".
fn can_never_fit(quota: &str) -> bool {
    let amounts = |heading: &str| -> HashMap<&str, f64> {
        let list =
            quota.split(", ").find_map(|part| part.strip_prefix(heading)).unwrap_or_default();
        let pairs = list.split(',').filter_map(|pair| pair.split_once('='));
        pairs.filter_map(|(resource, amount)| Some((resource, quantity(amount)?))).collect()
    };
    let limits = amounts("limited: ");
    let mut wanted = amounts("requested: ").into_iter();
    wanted.any(|(resource, amount)| limits.get(resource).is_some_and(|&limit| amount > limit))
}

fn quantity(text: &str) -> Option<f64> {
    let scaled = || {
        let (unscaled, base) = text.strip_suffix('i').map_or((text, 1000f64), |it| (it, 1024.0));
        let power =
            "num.kMGTPE".find(unscaled.chars().last()?.to_string().replace('K', "k").as_str())?;
        Some(unscaled[..unscaled.len() - 1].parse::<f64>().ok()? * base.powi(power as i32 - 3))
    };
    text.parse().ok().or_else(scaled)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn quantities_are_read_as_the_cluster_writes_them() {
        let read = ["8", "500m", "2k", "1Ki", "3Gi", "1e3", "2E"].map(quantity);
        assert_eq!(read, [8.0, 0.5, 2e3, 1024.0, 3221225472.0, 1e3, 2e18].map(Some));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn only_more_than_the_whole_quota_is_hopeless(wanted in 1..9000u32, limit in 0..9u32, used in 0..9u32) {
            let quota = format!(
                "q, requested: limits.memory={wanted}Mi,pods=1, used: limits.memory={used}Gi,pods=8, limited: limits.memory={limit}Gi,pods=8"
            );
            prop_assert_eq!(can_never_fit(&quota), wanted > limit * 1024);
        }

        #[test]
        fn other_words_are_waited_on(text in "(requested: |used: |, |[a=,1.éKim]){0,14}") {
            prop_assert!(!can_never_fit(&text));
        }
    }
}

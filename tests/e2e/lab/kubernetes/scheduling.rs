//! Waiting for quota and for room.

use std::time::Duration;

use serde_json::json;

use super::in_new_namespace;
use crate::support::{PAUSE, assert_contains, cluster, task};

#[test]
#[ignore = "needs the lab: cargo xtask test"]
fn a_pod_that_no_node_suits_is_named() {
    let project = in_new_namespace("unsuited");
    project.with_pod_options("node_selector.disk = 'gold'\nstart_timeout = '3s'");
    project.run(&["true"]).is_refused(
        "could not be scheduled within 3s: 0/1 nodes are available: 1 node(s) didn't match",
        "`node_selector`",
    );
}

mod waiting {
    use super::*;

    #[test]
    #[ignore = "needs the lab: cargo xtask test"]
    fn a_pod_waits_for_the_room_that_another_holds_and_spends_no_timeout() {
        let project = in_new_namespace("crowded");
        let slot = format!("example.test/{}", project.namespace);
        project.kubectl(&format!(
            "patch node lab --subresource status -p {}",
            json!({"status": {"capacity": {&slot: 1}, "allocatable": {&slot: 1}}})
        ));
        project.write("pod.yaml", json!({"spec": {"containers": [{"name": "sandbox", "resources": {"limits": {slot: 1}}}]}}).to_string());
        let first = project.with_pod_options("pod_template = 'pod.yaml'").start(&[PAUSE]).paused();
        project.with_pod_options("pod_template = 'pod.yaml'\nstart_timeout = '40s'");
        let second = project
            .start(&["commit new", "--time-limit", "40s"])
            .wait_for_text("waiting for a node: 0/1 nodes are available: 1 Insufficient");
        std::thread::sleep(Duration::from_secs(41));
        first.resume().wait().reply();
        second.finish().landed();
    }
}

/// It keeps both processors busy by itself.
mod alone {
    use super::*;

    #[test]
    #[ignore = "needs the lab: cargo xtask test"]
    fn thirty_tasks_land_under_a_quota_of_eight_pods_and_leave_nothing() {
        let project = in_new_namespace("quota");
        project.set_quota(json!({"pods": 8}));
        let tasks: Vec<_> =
            (0..30).map(|number| task(number, &format!("commit file-{number}"))).collect();
        let mut running = project.start_backlog(&tasks, &["--jobs=30"]);
        let mut most = 0;
        while !running.has_ended() {
            let pods = cluster::list(&project.namespace, "pods");
            most = most.max(
                pods.iter().filter(|pod| pod["metadata"]["deletionTimestamp"].is_null()).count(),
            );
            std::thread::sleep(Duration::from_millis(500));
        }
        running.finish().ends(0, &["landed"; 30].join(" "));
        assert_eq!(project.subjects("main").len(), 31);
        // A cluster counts its quota with some lag, and can let a pod or two too many in.
        assert!((2..15).contains(&most), "{most} pods at once");
        assert!(
            cluster::list(&project.namespace, "pods").is_empty() && project.policies().is_empty()
        );
        assert_contains(
            project.sh("cat .git/cofferdam/runs/*/events.jsonl"),
            "waiting for the quota team",
        );

        let requests = project.requests();
        let count = |verb: &str| {
            let is_it = |it: &&serde_json::Value| {
                it["verb"] == verb && it["objectRef"]["subresource"].is_null()
            };
            requests.iter().filter(is_it).count()
        };
        assert_eq!(count("watch"), 1);
        assert!(count("get") <= 4 * 30, "{} pods were read", count("get"));
    }
}

//! What a cluster can do to a pod.

use rustix::process::Signal;
use serde_json::json;

use super::in_new_namespace;
use crate::support::{
    PAUSE, Project, Sandbox, Sleeper, WORK, assert_contains, cluster, wait_until,
};

#[test]
#[ignore = "needs the lab: cargo xtask test"]
fn an_eviction_is_named_and_the_work_is_fetched_in_its_grace_period() {
    let project = Project::new(Sandbox::Kubernetes);
    let running = project.start(&[&format!("if [ ! -e kept ]; then {WORK}; {PAUSE}; fi")]).paused();
    let pod = &project.pods()[0];
    let eviction =
        json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod}});
    project.write("../eviction.json", eviction.to_string());
    let file = project.outside("eviction.json");
    project.kubectl(&format!(
        "create --raw /api/v1/namespaces/agents/pods/{pod}/eviction -f {}",
        file.display()
    ));
    let ended = running.finish().is("failed", "error");
    assert_eq!(ended.text("/error/kind"), "evicted");
    assert_contains(ended.text("/error/message"), "the pod was evicted: Eviction API");
    ended.assert_work_kept(&project);
    project.resume(&["last"]).landed();
}

#[test]
#[ignore = "needs the lab: cargo xtask test"]
fn a_kill_for_memory_is_named_whether_it_takes_one_process_or_the_container() {
    // Under cgroups v2 the kubelet has the kernel take the whole container. This does so under v1.
    for aim in [":", "echo 1000 >/proc/1/oom_score_adj"] {
        let project = Project::new(Sandbox::Kubernetes);
        project.with_pod_options("memory = '64m'");
        let ended =
            project.run(&[&format!("{WORK}; {aim}; tail /dev/zero")]).is("failed", "out-of-memory");
        assert_contains(ended.text("/error/message"), "the 64m limit; raise `memory`");
        ended.assert_work_kept(&project);
    }
}

#[test]
#[ignore = "needs the lab: cargo xtask test"]
fn a_pod_that_vanishes_costs_only_what_followed_the_last_checkpoint() {
    let project = Project::new(Sandbox::Kubernetes);
    project.configure("checkpoint_interval = '200ms'");
    let running = project.start(&[&format!("{WORK}; {PAUSE}")]).paused();
    let saved = "git show $(git for-each-ref --format='%(refname)' 'refs/cofferdam/*/uncommitted'):dirty || :";
    wait_until("a checkpoint has it all", || project.sh(saved) == "draft");
    project.kubectl(&format!("delete pod {} --force --grace-period 0", project.pods()[0]));
    let ended = running.finish().is("failed", "error");
    assert_contains(ended.text("/error/message"), "the pod was deleted");
    assert_contains(&ended.stdout, "since the last checkpoint");
    ended.assert_work_kept(&project);
}

#[test]
#[ignore = "needs the lab: cargo xtask test"]
fn work_that_cannot_be_fetched_keeps_its_pod_and_the_hint_gets_it() {
    let project = Project::new(Sandbox::Kubernetes);
    let ended = project.start(&["echo precious >new; rm -rf .git"]).wait().is("failed", "error");
    let commands = ended.text("/error/hint").split('`').filter(|it| it.starts_with("kubectl"));
    commands.for_each(|command| drop(project.sh(command)));
    assert_eq!((&*project.sh("cat rescued/new"), project.pods().len()), ("precious", 0));
}

#[test]
#[ignore = "needs the lab: cargo xtask test"]
fn a_lease_that_is_killed_from_inside_is_taken_again_so_the_agent_still_ends_with_cofferdam() {
    let (project, sleeper) = (Project::new(Sandbox::Kubernetes), Sleeper::new());
    // The oldest command in the pod is the lease.
    let lease = "lease=$(pgrep -of 'read -r lin[e]'); kill -s KILL $lease $(pgrep -P $lease)";
    let work = format!("{WORK}; {}; {lease}; sleep 5", sleeper.detach());
    project.interrupt(&work, &["--egress", "allow-all"]);
    wait_until("the agent has ended", || !sleeper.is_running());
    assert_eq!(
        project.kubectl(&format!("get pod {} -o jsonpath={{.status.phase}}", project.pods()[0])),
        "Running"
    );
    project.recover_last().assert_work_kept(&project);
    project.assert_tidy();
}

mod waiting {
    use super::*;

    #[test]
    #[ignore = "needs the lab: cargo xtask test"]
    fn a_run_stops_before_its_ttl_and_the_cluster_ends_a_pod_that_is_left() {
        let project = in_new_namespace("brief");
        project.write("pod.yaml", "spec: {terminationGracePeriodSeconds: 1}");
        project.sh("git add pod.yaml; git commit -qm Pod");
        // The lab's first pods all start at once, which can take longer than this `ttl`.
        project.run(&["true"]).is("no-changes", "completed");
        project.with_pod_options("ttl = '45s'\npod_template = 'pod.yaml'");
        project.start(&[PAUSE]).paused().signal(Signal::KILL).wait();
        let ended =
            project.start(&[&format!("{WORK}; {PAUSE}")]).wait().is("parked", "time-to-live");
        ended.assert_work_kept(&project);
        wait_until("the cluster has ended it", || {
            std::thread::sleep(std::time::Duration::from_millis(500));
            cluster::list(&project.namespace, "pods")[0]["status"]["reason"] == "DeadlineExceeded"
        });
        assert_eq!(project.cofferdam(&["gc"]).code, Some(0));
        assert!(project.policies().is_empty());
    }
}

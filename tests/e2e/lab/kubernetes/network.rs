//! A policy holds only where the cluster is seen to enforce it.

use super::super::web::Web;
use super::in_new_namespace;
use crate::support::PAUSE;

/// Ignores the gateway.
const DIRECT: &str = "timeout 1 bash -c ': <>/dev/tcp/172.30.0.1/$PORT' 2>/dev/null";

/// Prints whether any of so many tries gets through.
fn direct(tries: u32) -> String {
    format!(
        "(for _ in $(seq {tries}); do {DIRECT} && exit; sleep 0.2; done; false) && echo reached || echo blocked"
    )
}

#[test]
#[ignore = "needs the lab: cargo xtask test"]
fn where_the_policy_is_enforced_a_run_starts_and_gets_out_only_without_it() {
    let project = in_new_namespace("silent");
    let _web = Web::start(&project);
    let running = project.start(&[&format!("{}; {PAUSE}; {}", direct(1), direct(60))]).paused();
    project.kubectl("delete networkpolicies --all");
    assert_eq!(running.resume().finish().reply(), "blocked\npaused-here\nreached");
}

#[test]
#[ignore = "needs the lab: cargo xtask test"]
fn a_policy_of_the_namespace_that_lets_pods_out_is_named_and_one_that_does_not_is_no_trouble() {
    let project = in_new_namespace("shared");
    let policy = |name: &str, spec: &str| {
        format!(
            "---\napiVersion: networking.k8s.io/v1\nkind: NetworkPolicy\nmetadata: {{name: {name}}}\nspec: {spec}\n"
        )
    };
    let not_ours = "{podSelector: {matchLabels: {app: web}}, egress: [{}]}";
    project.apply(
        &(policy("closed", "{podSelector: {}, policyTypes: [Egress]}") + &policy("web", not_ours)),
    );
    project.run(&["commit new"]).landed();
    project.apply(&policy("open", "{podSelector: {}, egress: [{ports: [{port: 80}]}]}"));
    project.run(&["true"]).is_refused("the NetworkPolicy open lets sandboxes out", "allow-all");
}

mod waiting {
    use super::*;

    #[test]
    #[ignore = "needs the lab: cargo xtask test"]
    fn on_a_plain_bridge_only_allow_all_runs() {
        let project = in_new_namespace("plain");
        let _web = Web::start(&project);
        project
            .run(&["commit new"])
            .is_refused("does not enforce NetworkPolicy", r#"egress = "allow-all""#);
        assert!(project.policies().is_empty() && project.states().is_empty());
        assert_eq!(project.run(&[&direct(60), "--egress", "allow-all"]).reply(), "reached");
    }
}

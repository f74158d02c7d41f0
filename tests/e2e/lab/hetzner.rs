//! Hetzner, against a stand-in for its API whose servers the real cloud-init sets up.

use std::time::{Duration, SystemTime};

use cofferdam_hetzner::Hetzner;
use cofferdam_test_cloud::{
    Cloud, Fault, OTHER_PROJECTS_TOKEN, READ_ONLY_TOKEN, SECOND_TOKEN, TOKEN,
};
use rustix::process::Signal;
use serde_json::Value;

use super::claude_code::{COMMIT, done, model_that_runs, real};
use crate::support::{
    PAUSE, Project, Running, Sandbox, WORK, assert_contains, cofferdam, output_of, wait_until,
};

/// A user of a Hetzner project.
pub(super) struct Customer {
    pub(super) project: Project,
    pub(super) cloud: Cloud,
}

impl Customer {
    pub(super) fn new(settings: &str) -> Self {
        let (mut project, cloud) = (Project::new(Sandbox::None), Cloud::start());
        project.set("HCLOUD_TOKEN", TOKEN);
        project.set("HCLOUD_ENDPOINT", cloud.endpoint());
        let customer = Self { project, cloud };
        customer.choose(settings);
        customer
    }

    fn choose(&self, settings: &str) -> &Project {
        self.project.configure_sandbox("", &format!("kind = 'hetzner'\n{settings}"))
    }

    fn on_server(&self, script: &str) -> String {
        let container = self.cloud.container(self.cloud.servers()[0]["id"].as_u64().unwrap());
        output_of(self.project.command("docker").args(["exec", &container, "sh", "-c", script]))
    }

    fn orders(&self) -> Vec<Value> {
        let requests = self.cloud.requests().into_iter();
        let orders = requests.filter(|it| it.method == "POST" && it.target.starts_with("/servers"));
        orders.map(|order| order.body).filter(Value::is_object).collect()
    }

    fn names(&self) -> Vec<String> {
        let all = [self.cloud.servers(), self.cloud.ssh_keys()].concat();
        all.iter().map(|it| it["name"].as_str().unwrap().to_owned()).collect()
    }

    #[track_caller]
    pub(super) fn assert_nothing_left(&self) {
        assert_eq!(
            (self.names(), self.project.machines(), self.project.reapers()),
            (vec![], vec![], vec![])
        );
    }

    #[track_caller]
    fn wait_for_the_reaper(&self) {
        self.project.wait_for_the_reaper();
        self.assert_nothing_left();
    }

    /// As if the host had been switched off.
    fn kill_with_the_reaper(&self, running: Running) {
        self.project.kill_the_reaper();
        running.signal(Signal::KILL).wait();
    }
}

mod conformance {
    use super::*;

    /// Keeps the API alive for as long as the provider.
    struct InLab(Hetzner, #[expect(dead_code)] Cloud);

    impl cofferdam::Delegate for InLab {
        type To = Hetzner;

        fn provider(&self) -> &Hetzner {
            &self.0
        }
    }

    cofferdam_testkit::conformance_suite!(
        #[ignore = "needs the lab: cargo xtask test"]
        {
            let cloud = Cloud::start();
            InLab(Hetzner::new().token(TOKEN).endpoint(cloud.endpoint()), cloud)
        }
    );
}

#[test]
#[ignore = "needs the lab: cargo xtask test"]
fn the_real_claude_code_is_installed_and_its_commit_lands() {
    let (Customer { project, cloud }, model) = (Customer::new(""), model_that_runs(COMMIT, done()));
    let customer = Customer { project: real(project, &model), cloud };
    let project = &customer.project;
    let mut cli = project.command(cofferdam());
    cli.args(["run", "fix the failing test", "--sandbox", "hetzner", "--json"]);
    let ended = Running::start(project, &mut cli).finish().landed();
    assert_eq!(
        project.sh("git log -1 --format='%H %s'"),
        format!("{} Add hello.txt", ended.list("commits")[0])
    );
    assert_contains(&ended.stderr, "(cx23 in fsn1)");
    assert_contains(&ended.stderr, "installing @anthropic-ai/claude-code@");
    assert_eq!(
        ended.report["machine_cost"],
        serde_json::json!({"amount": 0.007, "currency": "EUR"})
    );
    customer.assert_nothing_left();
}

#[test]
#[ignore = "needs the lab: cargo xtask test"]
fn the_example_implements_and_reviews_on_one_server() {
    let Customer { project, cloud } = Customer::new("");
    let model = model_that_runs("git commit --allow-empty -m \"$(cat ~/set-ups)\"", done());
    let customer = Customer { project: real(project, &model), cloud };
    let printed = super::claude_code::implement_then_review(&customer.project, &[]);
    assert_contains(printed, "the machine cost 0.0070 EUR");
    assert_eq!(customer.orders().len(), 1);
    customer.assert_nothing_left();
}

#[test]
#[ignore = "needs the lab: cargo xtask test"]
fn every_option_reaches_the_server_and_the_token_does_not() {
    let mut customer = Customer::new(
        "name = 'agent-fix-42'\nserver_type = 'CPX22'\nlocation = 'ash'\nimage = 'debian-12'\nttl = '7d'\n\
         docker = true\nworktree_path = '/srv/my work'\nenv.COLOUR = 'red'",
    );
    // The token is the hcloud CLI's.
    customer.project.set("HCLOUD_TOKEN", "");
    let contexts = format!("active_context = 'a'\n[[contexts]]\nname = 'a'\ntoken = '{TOKEN}'");
    customer.project.write("../home/.config/hcloud/cli.toml", contexts);
    let prompt = format!("{PAUSE}; echo $(hostname) $(id -u) $PWD $COLOUR $(command -v dockerd)");
    let running = customer.project.start(&[&prompt]).paused();

    let order = &customer.orders()[0];
    let asked = ["server_type", "location", "image"].map(|field| order[field].as_str().unwrap());
    assert_eq!(asked, ["cpx22", "ash", "debian-12"]);
    let deadline: u64 = order["labels"]["cofferdam.expires"].as_str().unwrap().parse().unwrap();
    let left = deadline - SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs();
    assert_eq!(left.div_ceil(3600), 7 * 24);
    let search = format!(
        "grep -rls {TOKEN} /root /srv /etc /var/lib/cloud /proc/[0-9]*/environ; touch '/srv/my work/.git/go'"
    );
    assert_eq!(customer.on_server(&search), "");
    assert!(
        running.finish().reply().ends_with("agent-fix-42 0 /srv/my work red /usr/sbin/dockerd")
    );
    assert_eq!(customer.project.sh(&format!("grep -rl {TOKEN} .git ../home/.local || :")), "");
    customer.assert_nothing_left();
}

#[test]
#[ignore = "needs the lab: cargo xtask test"]
fn a_repository_is_cloned_beforehand_and_one_that_cannot_be_fails_the_start() {
    let customer = Customer::new("");
    let served = customer.project.outside("served");
    customer.project.sh("git clone -q --bare . ../served; git -C ../served update-server-info");
    let url = crate::support::serve_files(served);
    let ended =
        customer.choose(&format!("repo = '{url}'")).run(&["git -C /root/repo rev-parse HEAD"]);
    assert_eq!(ended.reply(), customer.project.sh("git rev-parse HEAD"));
    customer
        .choose(&format!("repo = '{url}/absent'"))
        .run(&["true"])
        .is_refused("not found", "mend what it reports");
    customer.assert_nothing_left();
}

#[test]
#[ignore = "needs the lab: cargo xtask test"]
fn what_cannot_work_is_refused_with_its_fix_and_rents_nothing() {
    let mut customer = Customer::new("");
    for (settings, message, hint) in [
        ("ttl = '2y'", "between 10s and 1y", "correct that line"),
        ("name = 'my server'", "is not a host name", "letters, digits and hyphens"),
        ("repo = 'https://me:secret@example.test/r'", "holds a login", "leave `repo` out"),
        ("server_type = 'cpx11'", "does not offer the server type cpx11", "cx23"),
        ("location = 'moon'", "no location", "fsn1"),
        ("image = 'plan9'", "invalid_input", "`image`"),
        ("hosts = 'a'", "`hosts` does not apply", "--sandbox ssh"),
        (
            &format!("env.MINE = '{TOKEN}'"),
            "MINE would give the agent your hetzner token",
            "your shell",
        ),
    ] {
        customer.choose(settings).run(&["true"]).is_refused(message, hint);
        customer.assert_nothing_left();
    }
    let before = customer.cloud.requests().len();
    customer
        .choose("")
        .run(&["true", "--strategy", "head"])
        .is_refused("needs bind mounts", "merge-to-head");
    assert_eq!(customer.cloud.requests().len(), before);
    for (token, message) in
        [("", "there is no token"), ("wrong", "unauthorized"), (READ_ONLY_TOKEN, "token_readonly")]
    {
        customer.project.set("HCLOUD_TOKEN", token);
        customer.project.run(&["true"]).is_refused(message, "HCLOUD_TOKEN");
        customer.assert_nothing_left();
    }

    customer.project.set("HCLOUD_TOKEN", TOKEN);
    let mut cli = customer.project.command(cofferdam());
    cli.args(["run", "true", "--sandbox", "hetzner", "--json"]);
    cli.env("XDG_STATE_HOME", customer.project.outside("100%"));
    let before = customer.cloud.requests().len();
    Running::start(&customer.project, &mut cli).wait().is_refused("`%`", "XDG_STATE_HOME");
    assert_eq!(customer.cloud.requests().len(), before);

    customer.cloud.add_server("taken", &[]);
    customer
        .choose("name = 'taken'")
        .run(&["true"])
        .is_refused("uniqueness_error", "another `name`");
    assert_eq!(customer.names(), ["taken"]);
    assert!(
        customer.project.cofferdam(&["doctor"]).code == Some(0) && customer.names() == ["taken"]
    );
}

#[test]
#[ignore = "needs the lab: cargo xtask test"]
fn passing_refusals_and_lost_replies_make_one_server_and_leave_none() {
    let customer = Customer::new("");
    for (route, fault) in [
        ("GET /server_types", Fault::Refuse("rate_limit_exceeded")),
        ("POST /ssh_keys", Fault::Refuse("rate_limit_exceeded")),
        ("POST /ssh_keys", Fault::LoseReply),
        ("POST /servers", Fault::Refuse("resource_unavailable")),
        ("POST /servers", Fault::Refuse("conflict")),
        ("POST /servers", Fault::LoseReply),
        ("GET /servers/", Fault::Refuse("timeout")),
        ("DELETE /servers", Fault::Refuse("locked")),
        ("DELETE /servers", Fault::FailAction),
        ("DELETE /ssh_keys", Fault::LoseReply),
    ] {
        customer.cloud.inject(route, fault);
    }
    assert!(customer.project.run(&["commit new"]).landed().list("warnings").is_empty());
    assert_eq!(customer.cloud.requests().iter().filter(|request| request.status == 201).count(), 2);
    customer.assert_nothing_left();
}

#[test]
#[ignore = "needs the lab: cargo xtask test"]
fn a_shortage_changes_only_what_the_user_did_not_choose() {
    for (settings, expected) in [
        ("", "cx23 fsn1, cx23 nbg1, cx23 hel1, cx33 fsn1, cx33 nbg1, cx33 hel1"),
        ("location = 'hel1'", "cx23 hel1, cx33 hel1"),
        ("server_type = 'cax11'", "cax11 fsn1, cax11 nbg1, cax11 hel1"),
    ] {
        let customer = Customer::new(settings);
        for code in ["resource_unavailable", "placement_error"].repeat(3) {
            customer.cloud.inject("POST /servers", Fault::Refuse(code));
        }
        customer.project.run(&["true"]).is_refused("create the server", "another `server_type`");
        let describe = |order: &Value| format!("{} {}", order["server_type"], order["location"]);
        let asked: Vec<String> = customer.orders().iter().map(describe).collect();
        assert_eq!(asked.join(", ").replace('"', ""), expected);
        customer.assert_nothing_left();
    }
}

#[test]
#[ignore = "needs the lab: cargo xtask test"]
fn ctrl_c_at_any_step_leaves_nothing() {
    let (customer, prompt) = (Customer::new(""), format!("{WORK}; {PAUSE}"));
    customer.cloud.inject("POST /servers", Fault::Delay(Duration::from_secs(1)));
    let running = customer.project.start(&[&prompt]);
    wait_until("the order is on its way", || customer.orders().len() == 1);
    running.signal(Signal::INT).finish().is("cancelled", "cancelled");
    customer.assert_nothing_left();

    let running = customer.project.start(&[&prompt]).wait_for("waiting for cloud-init");
    running.signal(Signal::INT).finish().is("cancelled", "cancelled");
    customer.assert_nothing_left();

    let ended = customer.project.start(&[&prompt]).paused().signal(Signal::INT).finish();
    ended.is("cancelled", "cancelled").assert_work_kept(&customer.project);
    customer.assert_nothing_left();
}

#[test]
#[ignore = "needs the lab: cargo xtask test"]
fn after_kill_9_the_reaper_fetches_the_work_and_deletes_the_server() {
    let customer = Customer::new("");
    customer.cloud.add_server("a-strangers", &[("cofferdam.id", "0123456789")]);
    customer.cloud.inject("DELETE /servers", Fault::Refuse("rate_limit_exceeded"));
    customer.cloud.inject("DELETE /servers", Fault::FailAction);
    customer.project.interrupt(WORK, &[]);
    customer.project.wait_for_the_reaper();
    assert_eq!(customer.names(), ["a-strangers"]);
    customer.project.recover_last().assert_work_kept(&customer.project);
    customer.project.assert_tidy();
}

#[test]
#[ignore = "needs the lab: cargo xtask test"]
fn only_what_is_labelled_and_expired_is_deleted_however_many_pages_there_are() {
    let customer = Customer::new("");
    let labelled = |name: &str, id: &str, expires: &str| {
        let labels = [("cofferdam.id", id), ("cofferdam.expires", expires)];
        customer.cloud.add_server(name, &labels);
        customer.cloud.add_ssh_key(name, &labels);
    };
    (0..55).for_each(|number| {
        labelled(&format!("live-{number}"), &format!("{number:010}"), "99999999999")
    });
    labelled("odd-id", "mine", "1");
    labelled("odd-time", "aaaaaaaaaa", "soon");
    customer.cloud.add_server("unlabelled", &[]);
    let others = customer.names();
    labelled("expired", "bbbbbbbbbb", "1");
    customer
        .cloud
        .add_ssh_key("lone", &[("cofferdam.id", "cccccccccc"), ("cofferdam.expires", "1")]);

    let listed = customer.project.cofferdam(&["gc", "--dry-run", "--json"]);
    assert_eq!(
        (listed.list("expired"), customer.names().len()),
        (vec!["bbbbbbbbbb", "cccccccccc"], others.len() + 3)
    );
    assert_eq!(customer.project.cofferdam(&["gc"]).code, Some(0));
    assert_eq!(customer.names(), others);
}

mod waiting {
    use super::*;

    #[test]
    #[ignore = "needs the lab: cargo xtask test"]
    fn a_server_that_was_deleted_by_hand_is_gone_though_its_key_is_not() {
        let customer = Customer::new("reconnect_timeout = '1m 30s'");
        customer.kill_with_the_reaper(customer.project.start(&[PAUSE]).paused());
        let record = customer.project.sh("cat .git/cofferdam/runs/*/record.json");
        assert_contains(&record, "1m 30s");
        let url =
            format!("{}/servers/{}", customer.cloud.endpoint(), customer.cloud.servers()[0]["id"]);
        customer.project.sh(&format!("curl -fsS -X DELETE --oauth2-bearer {TOKEN} {url}"));
        wait_until("it is deleted", || customer.cloud.servers().is_empty());
        assert_contains(customer.project.recover_last().list("warnings")[0], "the sandbox is gone");
        customer.assert_nothing_left();
    }

    #[test]
    #[ignore = "needs the lab: cargo xtask test"]
    fn a_server_that_fails_to_start_or_to_answer_is_deleted() {
        let customer = Customer::new("reconnect_timeout = '1s'");
        for (fault, message, hint) in [
            (Fault::Refuse("resource_limit_exceeded"), "resource_limit_exceeded", "limit raised"),
            (Fault::FailAction, "could not create the server", "try again"),
            (Fault::NoSsh, "did not let us in within 1s", "`reconnect_timeout`"),
        ] {
            customer.cloud.inject("POST /servers", fault);
            customer.project.run(&["true"]).is_refused(message, hint);
            customer.assert_nothing_left();
        }
        assert_eq!(customer.orders().len(), 3);
    }

    #[test]
    #[ignore = "needs the lab: cargo xtask test"]
    fn a_run_saves_its_work_and_stops_before_the_deadline() {
        let customer = Customer::new("ttl = '50s'");
        let ended =
            customer.project.run(&[&format!("{WORK}; {PAUSE}")]).is("parked", "time-to-live");
        assert_contains(ended.text("/reason"), "end of its `ttl`");
        ended.assert_work_kept(&customer.project);
        customer.assert_nothing_left();
    }

    #[test]
    #[ignore = "needs the lab: cargo xtask test"]
    fn after_kill_9_an_order_that_was_on_its_way_is_deleted_by_the_deadline() {
        let customer = Customer::new("ttl = '50s'");
        customer.cloud.inject("POST /servers", Fault::Delay(Duration::from_secs(4)));
        let running = customer.project.start(&["true"]);
        wait_until("the order is on its way", || customer.orders().len() == 1);
        running.signal(Signal::KILL).wait();
        wait_until("the reaper has had its first look", || customer.names().is_empty());
        // The stand-in refuses an order whose key has gone, where Hetzner may be past that check.
        let order = customer.orders().remove(0);
        let labels = order["labels"].as_object().unwrap().iter();
        let labels: Vec<_> = labels.map(|(key, it)| (&**key, it.as_str().unwrap())).collect();
        customer.cloud.add_server(order["name"].as_str().unwrap(), &labels);
        customer.wait_for_the_reaper();
    }

    #[test]
    #[ignore = "needs the lab: cargo xtask test"]
    fn a_server_outlives_its_host_only_to_power_off_and_gc_then_fetches_its_work() {
        let mut customer = Customer::new("ttl = '50s'");
        customer
            .kill_with_the_reaper(customer.project.start(&[&format!("{WORK}; {PAUSE}")]).paused());
        wait_until("it powers off", || customer.cloud.servers()[0]["status"] == "off");
        customer.project.set("HCLOUD_TOKEN", OTHER_PROJECTS_TOKEN);
        let refused = customer.project.ask(&["gc", "--json"]);
        assert_contains(refused.text("/errors/0/message"), "another token made the machine");
        assert_eq!((refused.list("expired"), customer.project.machines().len()), (vec![], 1));

        customer.project.set("HCLOUD_TOKEN", SECOND_TOKEN);
        customer.cloud.inject("POST /servers/", Fault::Refuse("unavailable"));
        assert_eq!(customer.project.cofferdam(&["gc"]).code, Some(0));
        customer.assert_nothing_left();
        assert_eq!(customer.project.sh("git show cofferdam/$(ls .git/cofferdam/runs):kept refs/cofferdam/$(ls .git/cofferdam/runs)/uncommitted:dirty"), "kept\ndraft");
    }

    #[test]
    #[ignore = "needs the lab: cargo xtask test"]
    fn the_next_run_fetches_the_work_of_an_expired_server_before_deleting_it() {
        let customer = Customer::new("ttl = '50s'");
        customer
            .kill_with_the_reaper(customer.project.start(&[&format!("{WORK}; {PAUSE}")]).paused());
        let id = customer.project.sh("ls .git/cofferdam/runs");
        wait_until("it powers off", || customer.cloud.servers()[0]["status"] == "off");
        customer.cloud.inject("POST /servers/", Fault::Refuse("unavailable"));
        let next = customer.choose("").start(&["true"]).wait();
        assert_contains(&next.stderr, &format!("deleting the expired machine of run {id}"));
        customer.assert_nothing_left();
        customer.project.recover(&id).assert_work_kept(&customer.project);
    }
}

//! The morning after: finding a run, reading it, and deciding about its work.

use rustix::process::Signal;

use crate::support::{
    Ended, PAUSE, Project, Running, SIGNAL, Sandbox, WORK, assert_contains, cofferdam,
};

/// A run that stops short of its signal, with a commit and an uncommitted file.
fn park(project: &Project, args: &[&str]) -> Ended {
    project.run(&[&[&*format!("{WORK} # {SIGNAL}")], args].concat()).is("parked", "iteration-limit")
}

fn ids(listed: &Ended) -> Vec<&str> {
    listed.report["runs"]
        .as_array()
        .unwrap()
        .iter()
        .map(|run| run["id"].as_str().unwrap())
        .collect()
}

#[test]
fn ls_lists_newest_first_and_filters() {
    let project = Project::new(Sandbox::None);
    assert_eq!(project.ask(&["ls"]).stdout, "No runs.\n");
    let parked = park(&project, &[]);
    let failed = project.run(&["printf '\\033[2J' # \x1b[2J\nexit 1", "--branch", "named"]);
    let landed = project.run(&["commit new"]);
    let [parked, failed, landed] = [&parked, &failed, &landed].map(|run| run.text("/id"));
    for (filter, expected) in [
        (&[][..], &[landed, failed, parked][..]),
        (&["--state", "Parked,failed"], &[failed, parked]),
        (&["--branch", "named"], &[failed]),
        (&["--sandbox", "none", "--since", "1h", "-n", "1"], &[landed]),
        (&["--sandbox", "docker"], &[]),
        (&["--since", "0s"], &[]),
    ] {
        assert_eq!(
            ids(&project.ask(&[&["ls", "--json"], filter].concat())),
            expected,
            "{filter:?}"
        );
    }
    let table = project.ask(&["ls"]).stdout;
    let row: Vec<&str> = table.lines().last().unwrap().split_whitespace().collect();
    assert_eq!(
        [row[0], &row[3..8].join(" ")],
        [parked, &format!("parked 1 +files cofferdam/{parked} commit")]
    );
    assert!(table.starts_with("ID ") && !table.contains('\x1b'));
}

#[test]
fn a_run_is_named_by_its_id_a_prefix_or_last() {
    let project = Project::new(Sandbox::None);
    project.ask(&["show", "last", "--json"]).is_denied("there has been no run", "cofferdam run");
    let id = park(&project, &[]).text("/id").to_owned();
    for name in [&id, &id[..3].to_uppercase(), "last", &format!("cofferdam/{id}")] {
        assert_eq!(project.ask(&["show", name, "--json"]).text("/id"), id);
    }
    project.sh(&format!(
        "cd .git/cofferdam/runs; cp -r {id} {}{}",
        &id[..9],
        if id.ends_with('a') { "b" } else { "a" }
    ));
    for verb in ["show", "logs", "diff", "land", "recover", "discard"] {
        project
            .ask(&[verb, &id[..9], "--json"])
            .is_denied("the ids of 2 runs start with", "cofferdam ls");
        project.ask(&[verb, "../x", "--json"]).is_denied("there is no run", "cofferdam ls");
    }
}

#[test]
fn show_and_diff_tell_what_was_done_and_the_printed_command_restores_the_files() {
    let project = Project::new(Sandbox::None);
    let ended = project.run(&[&format!("{WORK}; printf '\\0\\377' >binary; echo oops; exit 3")]);
    project.sh("commit users");
    let shown = project.ask(&["show", "last", "--json"]);
    assert_eq!((shown.text("/state"), shown.text("/commits/0/subject")), ("failed", "Write kept"));
    assert_eq!(shown.report["reports"][0], ended.report);

    let diff = project.ask(&["diff", "last"]);
    assert!(
        diff.stdout.ends_with("+++ b/kept\n@@ -0,0 +1 @@\n+kept\n")
            && !diff.stdout.contains("users")
    );
    assert_contains(diff.stderr, "--uncommitted");
    assert_eq!(
        project.ask(&["diff", "last", "--uncommitted", "--stat"]).stdout,
        "       binary  binary\n        +1 -0  dirty\n"
    );
    let json = project.ask(&["diff", "last", "--json"]);
    assert_eq!((json.text("/patch"), json.text("/files/0/path")), (&*diff.stdout, "kept"));
    project.sh(&format!("{} diff last --uncommitted | git apply --check", cofferdam().display()));

    let text = project.ask(&["show", "last"]).stdout;
    assert_contains(&text, "Error:      the agent ended with exit status 3\n            oops");
    project.sh(text.lines().last().unwrap());
    assert_eq!(project.sh("git status --short"), "A  binary\nA  dirty");
}

#[test]
fn logs_follow_a_run_to_its_end_and_hold_no_secret() {
    let project = Project::new(Sandbox::None);
    project.write(".cofferdam/.env", r#"TOKEN='open"sesame-1'"#);
    let prompt = format!(
        r#"echo "$TOKEN" 'open\"sesame-1'; printf '\033[2J\377\n'; {PAUSE}; echo later; commit new"#
    );
    let running = project.start(&[&prompt]).paused();
    let so_far = project.ask(&["logs", "last"]).stdout;
    assert!(so_far.contains("paused-here") && !so_far.contains("later"), "{so_far}");
    let following =
        Running::start(&project, project.command(cofferdam()).args(["logs", "last", "--follow"]))
            .wait_for_stdout("paused-here");
    running.resume().finish().landed();
    let followed = following.wait().stdout;
    assert_eq!(followed, project.ask(&["logs", "last"]).stdout);
    let lines: Vec<&str> = followed.lines().map(|line| line[9..].trim()).collect();
    assert_eq!(
        lines[1..6],
        ["Iteration 1 of 1", "[redacted] [redacted]", "\\u{1b}[2J\u{fffd}", "paused-here", "later"]
    );
    assert_eq!(lines.last(), Some(&"Ended landed (completed)"));

    let raw = project.command(cofferdam()).args(["logs", "last", "--raw"]).output().unwrap().stdout;
    assert_eq!(raw, b"[redacted] [redacted]\n\x1b[2J\xff\npaused-here\nlater\n");
    let events = project.ask(&["logs", "last", "--json"]).stdout;
    assert!(events.lines().all(|line| serde_json::from_str::<cofferdam::Logged>(line).is_ok()));
    assert_eq!(project.sh("grep -rl sesame .git/cofferdam || :"), "");
}

#[test]
fn land_finishes_the_job_once_the_way_is_clear() {
    let project = Project::new(Sandbox::None);
    let ended = park(&project, &[]);
    project.sh("commit users; echo mine >kept");
    let before = project.checkout_state();
    let refused = project.ask(&["land", "last", "--json"]);
    assert_eq!(
        (refused.code, refused.text("/outcome"), project.checkout_state()),
        (Some(3), "parked", before)
    );
    assert_contains(refused.text("/reason"), "would overwrite your own kept");

    // What the user adds to the parked branch lands with it.
    project.sh(&format!(
        "rm kept; git checkout -q {}; commit mended; git checkout -q main",
        ended.text("/branch")
    ));
    for _ in 0..2 {
        assert_eq!(project.ask(&["land", "last", "--json"]).has_landed().text("/branch"), "main");
    }
    assert_eq!(
        project.sh("ls; git branch --format='%(refname:short)'"),
        "README\nkept\nmended\nusers\nmain"
    );
    assert_eq!(project.states(), ["landed"]);
    project.resume(&["last"]).is_refused("has finished", "new run");
}

#[test]
fn land_asks_before_protected_paths_and_never_brings_back_dropped_commits() {
    let project = Project::new(Sandbox::None);
    project.run(&["commit .cofferdam/hook"]).is("parked", "completed");
    assert_contains(project.ask(&["land", "last"]).stdout, "--allow-protected");
    assert_eq!(project.ask(&["land", "last", "--json"]).report["protected"], true);
    project.ask(&["land", "last", "--allow-protected", "--json"]).has_landed();

    let branch = park(&project, &[]).text("/branch").to_owned();
    project.sh("git reset -q --hard HEAD^");
    let reason = project.ask(&["land", "last", "--json"]).text("/reason").to_owned();
    project.sh(&format!(
        "{} 2>&1; git checkout -q main",
        reason.split('`').nth(1).unwrap().replace("BRANCH", &branch)
    ));
    project.ask(&["land", "last", "--json"]).has_landed();
    assert_eq!(project.subjects("main"), ["Write kept", "Write README"]);
}

#[test]
fn land_takes_a_branch_for_work_that_had_none() {
    let project = Project::new(Sandbox::None);
    project.sh("git branch other; git checkout -q --detach");
    project.run(&["commit new"]).is("parked", "completed");
    project.ask(&["land", "last", "--json"]).is_denied("HEAD is detached", "--onto");
    project
        .ask(&["land", "last", "--onto", "absent", "--json"])
        .is_denied("no branch absent", "--onto");
    project.ask(&["land", "last", "--onto", "other", "--json"]).has_landed();
    assert_eq!((project.subjects("other").len(), project.subjects("main").len()), (2, 1));
}

test_on! { transfers: a_named_branch_that_is_ahead_is_said_to_be_and_can_be_landed }

fn a_named_branch_that_is_ahead_is_said_to_be_and_can_be_landed(sandbox: Sandbox) {
    let project = Project::new(sandbox);
    project.run(&["commit new", "--branch", "named"]).landed();
    let ended = project.run(&["true", "--branch", "named"]).is("no-changes", "completed");
    assert_contains(
        ended.list("warnings")[0],
        "named has earlier commits that main lacks: `cofferdam land",
    );
    project.ask(&["land", "last", "--json"]).has_landed();
    assert_eq!(project.sh("cat new"), "new");
}

#[test]
fn resume_keeps_the_runs_flags_and_secrets_and_counts_each_cost_once() {
    let project =
        Project::with_scripted_claude(Sandbox::None, "check = 'true'\nenv.PASSWORD = 'swordfish'");
    let prompt = format!(
        "if [ -e kept ]; then commit \"$(echo swordfish | rev)\"; say '{SIGNAL}'; else commit kept; fi; end_turn 0.25"
    );
    let first = project.run(&[&prompt, "--check", "test -e third"]).is("parked", "iteration-limit");
    assert_eq!(project.sh("grep -rl swordfish .git/cofferdam || :"), "");

    project.resume(&["last", "--arg", "A=b"]).is_refused("keeps its own", "--prompt-file");
    project
        .configure_claude("check = 'true'")
        .resume(&["last"])
        .is_refused("held the value of PASSWORD", "set it again");
    project.configure_claude("check = 'true'\ncheck_retries = 0\nenv.PASSWORD = 'swordfish'");
    let second = project.resume(&["last"]).is("parked", "check-failed");
    assert_eq!(
        (second.text("/id"), second.text("/branch")),
        (first.text("/id"), first.text("/branch"))
    );
    assert_eq!(
        project.resume(&["last", "commit third; finish 0.5"]).landed().list("commits").len(),
        3
    );
    assert_eq!(project.sh("cat hsifdrows"), "hsifdrows");
    assert_eq!(project.ask(&["show", "last", "--json"]).report["cost"], 1.0);
}

#[test]
fn a_resumed_run_that_cannot_start_keeps_its_work() {
    let project = Project::new(Sandbox::None);
    let first = park(&project, &["--branch", "named"]);
    project
        .configure("hooks.sandbox.on_sandbox_ready = 'false'")
        .resume(&["last"])
        .is("failed", "hook-failed");
    assert_eq!(
        project.ask(&["show", "last", "--json"]).text("/uncommitted"),
        first.text("/uncommitted")
    );
    let ended =
        project.configure("").resume(&["last", "git add dirty; git commit -qm Rest"]).landed();
    assert_eq!(
        (ended.text("/branch"), &project.subjects("named")[..2]),
        ("named", &["Rest".to_owned(), "Write kept".to_owned()][..])
    );
}

#[test]
fn discard_deletes_only_what_is_the_runs() {
    let project = Project::new(Sandbox::None);
    let refs = || project.sh("git for-each-ref --format='%(refname)'");
    let parked = park(&project, &[]);
    assert_contains(
        project.ask(&["discard", "last"]).stdout,
        &format!("(was {:.10})", parked.list("commits")[0]),
    );
    assert_eq!((refs(), project.states()), ("refs/heads/main".into(), vec!["discarded".into()]));
    project.ask(&["land", "last", "--json"]).is_denied("was discarded", "new run");

    let running = project.start(&[&format!("{WORK}; {PAUSE}")]).paused();
    project.ask(&["discard", "last", "--json"]).is_denied("is still going", "--follow");
    running.signal(Signal::KILL).wait();
    project.ask(&["land", "last", "--json"]).is_denied("was interrupted", "cofferdam recover");
    assert_eq!(project.ask(&["discard", "last"]).code, Some(0));
    project.assert_tidy();

    park(&project, &["--branch", "named"]);
    assert_eq!(project.ask(&["discard", "last", "--json"]).text("/kept"), "named");
    let branch = park(&project, &[]).text("/branch").to_owned();
    project.sh(&format!("git checkout -q {branch}; commit mine; git checkout -q main"));
    assert_eq!(project.ask(&["discard", "last", "--json"]).text("/kept"), branch);
    assert_eq!(refs(), format!("refs/heads/{branch}\nrefs/heads/main\nrefs/heads/named"));
}

#[test]
fn gc_never_removes_unlanded_work_nor_anything_of_a_live_run() {
    let project = Project::new(Sandbox::None);
    let id = |ended: Ended| ended.text("/id").to_owned();
    let landed = id(project.run(&["commit landed"]));
    let merged = id(project.run(&[&format!("commit merged # {SIGNAL}")]));
    project.sh(&format!("git merge -q cofferdam/{merged}"));
    let parked = id(project.run(&[&format!("commit parked # {SIGNAL}")]));
    let dirty = id(project.run(&["commit other; echo draft >dirty"]));
    project.interrupt("commit crashed", &[]);
    let crashed = id(project.ask(&["show", "last", "--json"]));
    let live = project.start(&[&format!("commit live; {PAUSE}")]).paused();

    let state = || {
        project.sh(
            "git for-each-ref; ls -R .git/cofferdam ~/.local/state/cofferdam/sandboxes/*/workspace",
        )
    };
    let (before, dry) =
        (state(), project.ask(&["gc", "--dry-run", "--older-than", "0s", "--json"]));
    assert_eq!(
        (state(), dry.list("recovered"), dry.list("removed")),
        (before, vec![&*crashed], vec![&*merged, &landed])
    );

    let young = project.ask(&["gc", "--json"]);
    assert_eq!(
        (young.list("branches"), young.list("removed")),
        (vec![&*format!("cofferdam/{merged}")], vec![])
    );
    let old = project.ask(&["gc", "--older-than", "0s", "--json"]);
    assert_eq!(
        (old.list("removed"), old.list("kept")),
        (vec![&*merged, &landed], vec![&*crashed, &dirty, &parked])
    );
    assert_eq!(
        project.sh(&format!("git show cofferdam/{crashed}:crashed cofferdam/{parked}:parked")),
        "crashed\nparked"
    );
    live.resume().finish().landed();
}

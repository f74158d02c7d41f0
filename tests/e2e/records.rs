//! What is stored opens whole: from an earlier release, and after a crash.

use crate::support::{Project, SIGNAL, Sandbox, assert_contains};

/// As format 1 wrote them. These files never change.
const FORMAT_1: [(&str, &str); 4] = [
    ("record.json", include_str!("../fixtures/format-1/record.json")),
    ("task.json", include_str!("../fixtures/format-1/task.json")),
    ("events.jsonl", include_str!("../fixtures/format-1/events.jsonl")),
    ("agent.log", include_str!("../fixtures/format-1/agent.log")),
];

#[test]
fn a_run_of_format_1_is_listed_shown_and_resumed() {
    let project = Project::without_repository(Sandbox::None);
    project.write("../history", include_str!("../fixtures/format-1/history.fast-import"));
    project.sh("git init -qb main; git fast-import --quiet <../history; git reset -q --hard");
    for (name, content) in FORMAT_1 {
        let content = content.replace("/home/user", project.home().to_str().unwrap());
        project.write(format!(".git/cofferdam/runs/fixture001/{name}"), content);
    }
    let stored: serde_json::Value = serde_json::from_str(FORMAT_1[0].1).unwrap();
    let shown = project.ask(&["show", "fixture001", "--json"]);
    assert_eq!((shown.text("/state"), shown.text("/commits/0/subject")), ("parked", "Write kept"));
    assert_holds(&shown.report["reports"], &stored["runs"]);
    assert_eq!(project.ask(&["ls", "--json"]).report["runs"][0]["cost"], 0.25);

    let logged = project.ask(&["logs", "last", "--json"]).stdout;
    assert_eq!(logged.lines().count(), FORMAT_1[2].1.lines().count());
    for (read, stored) in logged.lines().zip(FORMAT_1[2].1.lines()) {
        assert_holds(&read.parse().unwrap(), &stored.parse().unwrap());
    }
    assert_eq!(project.ask(&["logs", "last", "--raw"]).stdout, FORMAT_1[3].1);

    // Its prompt ends the work if it finds its files and its variable, and its check needs that.
    let ended = project.configure_claude("env.WORD = 'production'").resume(&["last"]).landed();
    assert_eq!(
        (ended.list("commits").len(), &*project.sh("cat dirty production")),
        (2, "draft\nproduction")
    );
}

/// A later release may add fields.
#[track_caller]
fn assert_holds(read: &serde_json::Value, stored: &serde_json::Value) {
    match stored {
        serde_json::Value::Object(fields) => {
            fields.iter().for_each(|(name, value)| assert_holds(&read[name], value))
        }
        serde_json::Value::Array(items) => {
            items.iter().enumerate().for_each(|(index, item)| assert_holds(&read[index], item))
        }
        _ => assert_eq!(read, stored),
    }
}

#[test]
fn a_record_or_a_log_that_was_cut_off_still_opens() {
    let project = Project::new(Sandbox::None);
    let ended = project.run(&[&format!("echo hello; commit new # {SIGNAL}")]);
    let folder = format!(".git/cofferdam/runs/{}", ended.text("/id"));
    project.sh(&format!("cd {folder}; truncate -s 99 record.json; truncate -s -9 events.jsonl; echo '{{' >record.json.new"));
    assert_contains(project.ask(&["logs", "last"]).stdout, "  hello");
    assert_eq!(project.states(), ["interrupted"]);
    project.recover_last().assert_parked(&project);
    project.ask(&["land", "last", "--json"]).has_landed();
    assert_contains(project.ask(&["logs", "last"]).stdout, "Ended parked (interrupted)");
}

#[test]
fn a_record_that_cannot_be_read_is_said_to_be_and_is_left_alone() {
    let project = Project::new(Sandbox::None);
    for (damage, message, hint) in [
        (": >record.json; : >record.json.old", "cannot be read", "refs/cofferdam/"),
        (r#"echo '{"version": 99}' >record.json"#, "has the format 99", "newer Cofferdam"),
    ] {
        let ended = project.run(&["true"]);
        project.sh(&format!("cd .git/cofferdam/runs/{}; {damage}", ended.text("/id")));
        project.ask(&["discard", ended.text("/id"), "--json"]).is_denied(message, hint);
    }
    assert_eq!(project.ask(&["gc", "--older-than", "0s"]).code, Some(0));
    assert_eq!(project.states(), ["unreadable"; 2]);
}

//! Backlogs with the real Claude Code and the real `gh`, and the report in a real browser.

use cofferdam_testkit::Reply;
use serde_json::{Value, json};

use super::claude_code::{done, model, real};
use super::web::Server;
use crate::support::{Project, Sandbox, after, assert_contains, output_of, task};

#[test]
#[ignore = "needs the lab: cargo xtask test"]
fn claude_code_resolves_a_conflict_and_what_fails_only_together_is_parked() {
    const CONFLICT: &str = "the commits conflict with main in shared";
    let model = model(|talk| {
        let file = talk
            .prompt
            .split("Write the file ")
            .nth(1)
            .and_then(|rest| rest.split_once('.'))
            .unwrap()
            .0;
        let (name, line) = file.split_once(':').unwrap();
        match talk.tool_results.len() {
            0 if talk.prompt.contains(CONFLICT) => Reply::Shell(
                "git show :2:shared :3:shared | sort >shared && git commit -am Resolve".into(),
            ),
            0 if !talk.prompt.contains("cannot land") => {
                Reply::Shell(format!("echo {line} >>{name}; git add {name}; git commit -m {line}"))
            }
            _ => done(),
        }
    });
    let project = real(Project::new(Sandbox::Native), &model);
    project.configure_exactly("backlog.landing_retries = 1");
    let tasks = ["shared:a", "shared:b", "oil:c", "water:d"].map(
        |file| json!({"id": &file[file.len() - 1..], "prompt": format!("Write the file {file}.")}),
    );
    let args = ["--jobs=4", "--check", "test ! -e oil || test ! -e water"];
    let ended = project.backlog(&tasks, &args);
    let mut outcomes: Vec<_> =
        ended.tasks().iter().map(|task| task["outcome"].as_str().unwrap()).collect();
    outcomes.sort();
    assert_eq!((ended.code, outcomes), (Some(3), vec!["landed", "landed", "landed", "parked"]));
    assert_eq!(project.sh("cat shared; git status --porcelain"), "a\nb");
    assert!(model.requests().iter().any(|it| it.prompt.contains(CONFLICT)));

    let asked = model.requests().len();
    project.backlog(&tasks, &args);
    // Only the parked task's agent is asked again.
    assert_eq!(model.requests().len(), asked + 1);
}

#[test]
#[ignore = "needs the lab: cargo xtask test"]
fn githubs_issues_become_pull_requests_and_its_token_stays_on_the_host() {
    let mut project = Project::new(Sandbox::Native);
    let (_github, port) =
        Server::of_python(&project, include_str!("github.py"), &project.outside(""));
    project.set("HTTP_PROXY", format!("http://127.0.0.1:{port}"));
    // The one host that gh reaches without TLS.
    for (name, value) in [
        ("GH_HOST", "github.localhost"),
        ("GH_REPO", "o/r"),
        ("GH_TOKEN", "dummy-token"),
        ("GH_NO_UPDATE_NOTIFIER", "1"),
    ] {
        project.set(name, value);
    }
    project.sh("git init -q --bare ../origin; git remote add origin ../origin; git remote add github http://github.localhost/o/r");
    project.configure("check = 'test -z \"$GH_TOKEN\"'\n[backlog]\npull_request = true\non_delivered = 'echo {{ISSUE}} {{URL}} >>../closed'");
    for expected in ["landed landed", "skipped skipped"] {
        project.cofferdam(&["backlog", "--github=agent", "--jobs=1", "--json"]).ends(0, expected);
    }
    assert_eq!(
        project.sh("cat ../closed"),
        "5 http://github.localhost/o/r/pull/1\n12 http://github.localhost/o/r/pull/2"
    );
    assert_eq!(
        project.sh("git -C ../origin log --format=%s backlog/issue-12; ls"),
        "Write more\nWrite twelve\nWrite README\nREADME"
    );
    let pulls: Value = project.sh("cat ../pulls.json").parse().unwrap();
    assert_eq!(
        (&pulls[1]["title"], &pulls[1]["baseRefName"]),
        (&json!("commit twelve"), &json!("main"))
    );
    assert_contains(pulls[1]["body"].as_str().unwrap(), "\n\n    Closes #1, @someone");

    project.configure("backlog.pull_request = true");
    let tasks = [
        after(task("stacked", "test -e five; commit stacked"), &["issue-5"]),
        after(task("torn", "true"), &["issue-5", "issue-12"]),
    ];
    project.sh("mv ../origin ../away");
    assert_contains(
        project.backlog(&tasks, &[]).ends(1, "failed not-started").text("/tasks/0/error/message"),
        "git push ended",
    );
    project.sh("mv ../away ../origin");
    let ended = project.backlog(&tasks, &[]).ends(3, "landed not-started");
    assert_eq!(ended.text("/tasks/0/pull_request"), "http://github.localhost/o/r/pull/3");
    assert_contains(ended.text("/tasks/1/reason"), "it needs several pull requests");
}

/// Shows the report in a frame, and writes down what the browser made of it.
const INSPECTOR: &str = r#"<iframe src="report.html" width="700" height="900" onload="
    const page = this.contentDocument, all = selector => [...page.querySelectorAll(selector)];
    const style = this.contentWindow.getComputedStyle(page.body);
    document.body.textContent = 'FOUND' + JSON.stringify({
        colours: [style.backgroundColor, style.color],
        headings: all('h2').map(it => it.firstChild.textContent),
        attention: all('#attention article').map(it => it.innerText),
        bars: all('#timeline td.bar i.agent').filter(it => it.offsetWidth > 0).length,
        hosts: all('#hosts code').map(it => it.innerText),
        text: page.body.textContent,
        active: all('script, img, iframe, [onerror], [src], a:not([href^=\'#\'])').length,
        fetched: this.contentWindow.performance.getEntriesByType('resource').length,
        overflows: page.documentElement.scrollWidth > 700,
    }) + 'FOUND'"></iframe>"#;

#[test]
#[ignore = "needs the lab: cargo xtask test"]
fn in_chromium_the_report_leads_with_what_needs_a_person_and_an_agents_text_stays_text() {
    const MARKUP: &str = "</pre></details><img src=x onerror=alert(1)><script>alert(1)</script>";
    let project = Project::with_scripted_claude(
        Sandbox::Native,
        "backlog.landing_retries = 0\nenv.TOKEN = 'token-1234'",
    );
    let good = format!(
        "say '{MARKUP}'; say $(seq -s '' 300); seq 3 >a; git add a; git commit -qm '{MARKUP} '$TOKEN; finish 0.25"
    );
    let bad = "curl -s http://private.test >&2; commit bad; finish 0.5";
    let check = format!("test ! -e bad || {{ echo '{MARKUP}' fails; false; }}");
    project
        .backlog(
            &[task("good", &good), task("bad", bad), after(task("next", "finish"), &["bad"])],
            &["--check", &check],
        )
        .ends(3, "completed check-failed not-started");
    project.ask(&["land", "good", "--allow-secrets", "--json"]).has_landed();
    let path = project.ask(&["report"]).stdout;
    std::fs::rename(path.trim(), project.outside("report.html")).unwrap();
    project.write("../inspector.html", INSPECTOR);

    let [light, dark] = [1, 0].map(|scheme| {
        let mut chromium = project.command("chromium");
        chromium.args([
            "--headless",
            "--disable-gpu",
            "--no-first-run",
            "--disable-background-networking",
            "--disable-component-update",
        ]);
        chromium.args(crate::support::is_root().then_some("--no-sandbox"));
        chromium.args([
            "--allow-file-access-from-files",
            "--dump-dom",
            &format!("--blink-settings=preferredColorScheme={scheme}"),
        ]);
        let dumped = output_of(chromium.arg(project.outside("inspector.html")));
        let found = dumped.split("FOUND").nth(1).unwrap();
        found
            .replace("&lt;", "<")
            .replace("&gt;", ">")
            .replace("&amp;", "&")
            .parse::<Value>()
            .expect(&dumped)
    });
    assert_eq!(light["colours"], json!(["rgb(255, 255, 255)", "rgb(28, 32, 38)"]));
    assert_eq!(dark["colours"], json!(["rgb(20, 23, 28)", "rgb(228, 231, 236)"]));
    assert_eq!(light["headings"], json!(["Needs you", "Timeline", "Refused hosts", "Details"]));
    assert_eq!(
        [&light["active"], &light["fetched"], &light["bars"], &light["overflows"]],
        [&json!(0), &json!(0), &json!(2), &json!(false)]
    );
    assert_eq!(
        (&light["hosts"], light["attention"].as_array().unwrap().len()),
        (&json!(["private.test"]), 1)
    );
    assert_contains(light["attention"][0].as_str().unwrap(), &format!("{MARKUP} fails"));
    let text = light["text"].as_str().unwrap();
    for part in [
        &format!("{MARKUP} [redacted]1 file+3 −0"),
        "$0.75",
        "it comes after task bad",
        "123456789",
    ] {
        assert_contains(text, part);
    }
    assert!(!text.contains("token-1234"));
}

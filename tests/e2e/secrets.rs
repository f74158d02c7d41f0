//! Secrets are redacted from what is displayed, pass through data unchanged, and never land.

use cofferdam::{CommandAgent, Outcome, Repo};

use crate::support::{Ended, Project, Sandbox, assert_contains, task};

const TOKEN: &str = "made-up-7f3a9c1e5b";
/// [`TOKEN`] after `rev`, which no redaction recognises.
const REVERSED_TOKEN: &str = "b5e1c9a3f7-pu-edam";
const MODEL_KEY: &str = "made-up-model-key-42";

test_on! { transfers: a_model_key_in_a_copied_file_is_a_placeholder_and_its_secrets_are_redacted }

test_on! { native: no_strategy_backlog_or_pull_request_delivers_a_secret }

fn create_project_with_token(sandbox: Sandbox) -> Project {
    let project = Project::new(sandbox);
    project.write(".git/info/exclude", ".env\n");
    project.write(".cofferdam/.env", format!("GH_TOKEN={TOKEN}\nNODE_ENV=production\n"));
    project
}

/// Checks that `secret` is in neither output of `ended`, nor in any stored file.
#[track_caller]
fn assert_not_leaked(project: &Project, ended: &Ended, secret: &str) {
    let output = format!("{}{}", ended.stdout, ended.stderr);
    assert!(!output.contains(secret), "{output}");
    assert_eq!(project.sh(&format!("grep -rlF -e '{secret}' .git/cofferdam || :")), "");
}

#[test]
fn settings_are_not_redacted_and_a_password_inside_a_url_is() {
    let project = Project::new(Sandbox::None);
    project.configure("env = { NODE_ENV = 'production', DB = 'postgres://app:swordfish@db/shop' }");
    let script =
        "# Build for production\ntouch built; echo \"<out>$NODE_ENV $DB\" swordfish'</out>'; exit";
    let ended = project.run(&[script, "--output-tag", "out"]).landed();
    assert_eq!(ended.text("/output"), "production postgres://app:[redacted]@db/shop [redacted]");
    assert!(!project.sh("git log").contains("[redacted]"));
    assert_not_leaked(&project, &ended, "swordfish");
}

#[test]
fn the_caller_and_the_agent_get_data_unchanged_while_events_are_redacted() {
    Project::as_user(Sandbox::None, &[], async |project| {
        let repo = Repo::open(&project.root).await.unwrap();
        let script = r#"case $(cat) in *"got $GH_TOKEN"*) touch fixed;; *) touch first;; esac
            echo "<out>$GH_TOKEN</out>""#;
        let (sender, events) = std::sync::mpsc::channel();
        let report = repo
            .run(Sandbox::None.provider(), CommandAgent::new(["sh", "-c", script]), "Work")
            .env("GH_TOKEN", TOKEN)
            .check("echo got $GH_TOKEN; test -e fixed")
            .output_tag("out")
            .on_event(move |event| drop(sender.send(format!("{event:?}"))))
            .await
            .unwrap();
        assert_eq!(report.outcome, Outcome::Landed);
        assert_eq!(report.output, Some(TOKEN.into()));
        assert_contains(&report.reply, TOKEN);
        let events: String = events.try_iter().collect();
        assert!(events.contains("got [redacted]") && !events.contains(TOKEN), "{events}");
        assert_eq!(report.to_redacted().output, Some("[redacted]".into()));
        assert_eq!(project.sh(&format!("grep -rl {TOKEN} .git/cofferdam || :")), "");
    });
}

#[test]
fn step_outputs_and_feedback_arrive_unchanged_after_a_restart() {
    let project = create_project_with_token(Sandbox::None);
    project.with_options(
        r#"[[steps]]
        name = "study"
        prompt = 'echo "<note>$NODE_ENV $GH_TOKEN</note>"; exit'
        output_tag = "note"
        [[steps]]
        name = "print"
        command = "echo $GH_TOKEN"
        [[steps]]
        name = "work"
        prompt = """case $prompt in *"found $GH_TOKEN"*) commit fixed;; esac
        echo '{{study}} {{print}}' | rev >received; git add received; git commit -qm Work --allow-empty; exit 0"""
        [[steps]]
        name = "test"
        retries = 0
        command = "echo found $GH_TOKEN; test -e fixed"
        "#,
    );
    let tasks = [task("a", "true")];
    let first = project.backlog(&tasks, &[]).ends(3, "rejected");
    assert_not_leaked(&project, &first, TOKEN);
    let second = project.backlog(&tasks, &[]).ends(0, "landed");
    assert_not_leaked(&project, &second, TOKEN);
    assert_eq!(project.sh("cat received"), format!("{REVERSED_TOKEN} {REVERSED_TOKEN} noitcudorp"));
}

#[test]
fn a_resumed_conversation_has_its_secrets_restored() {
    let project =
        Project::with_scripted_claude(Sandbox::None, &format!("env.GH_TOKEN = '{TOKEN}'"));
    project.run(&["converse $GH_TOKEN; finish"]).is("no-changes", "completed");
    let ended = project.resume(&["last", "converse again; finish"]);
    assert_not_leaked(&project, &ended, TOKEN);
    // A mask that was not restored would be asterisks here.
    assert_eq!(ended.reply(), "[redacted] again");
}

fn a_model_key_in_a_copied_file_is_a_placeholder_and_its_secrets_are_redacted(sandbox: Sandbox) {
    let project = Project::new(sandbox);
    let content = format!(
        "export OPENAI_API_KEY=\"{MODEL_KEY}\"\r\nSTRIPE_SECRET={TOKEN}\r\nMODE=production\r\n"
    );
    project.write(".env", &content);
    project.configure("copy_to_worktree = ['.env']");
    let ended = project
        .run(&["cat .env; grep -q model-key .env || touch safe; git add -A; git commit -qm Work"])
        .landed();
    assert_contains(ended.text("/reply"), "OPENAI_API_KEY=\"cofferdam-placeholder-");
    assert_contains(ended.text("/reply"), "STRIPE_SECRET=[redacted]");
    assert_contains(ended.text("/reply"), "MODE=production");
    assert_contains(
        ended.list("warnings").concat(),
        "OPENAI_API_KEY is a placeholder in the copy of .env",
    );
    assert_not_leaked(&project, &ended, TOKEN);
    assert_eq!(ended.text("/uncommitted"), "");
    assert_eq!(project.sh("git show --format= --name-only"), "safe");
    assert_eq!(std::fs::read_to_string(project.root.join(".env")).unwrap(), content);
}

#[test]
fn a_placeholder_in_a_tracked_copy_never_lands() {
    let project = Project::new(Sandbox::None);
    project.sh(&format!("commit .env MODE=test; echo OPENAI_API_KEY={MODEL_KEY} >>.env"));
    project.configure("copy_to_worktree = ['.env']");
    project.run(&["touch new"]).landed();
    assert_eq!(project.sh("git show --format= --name-only"), "new");
    let ended = project.run(&["git commit -qam Work"]).is("parked", "completed");
    assert_contains(ended.text("/reason"), "placeholder in .env");
}

#[test]
fn the_secrets_of_the_hosts_environment_are_redacted_from_host_commands() {
    let mut project = Project::new(Sandbox::None);
    project.set("NPM_TOKEN", TOKEN);
    let trace = "set -x; : $NPM_TOKEN";
    project.configure(&format!("hooks.host.on_worktree_ready = '{trace}'"));
    let ended = project.run(&["true"]);
    assert_contains(project.ask(&["logs", "last"]).stdout, "+ : [redacted]");
    assert_not_leaked(&project, &ended, TOKEN);

    project.configure(&format!("backlog.on_delivered = '{trace}; false'"));
    let ended = project.backlog(&[task("a", "commit a")], &[]);
    assert_contains(ended.text("/tasks/0/error/message"), "+ : [redacted]");
    assert_not_leaked(&project, &ended, TOKEN);

    let ended = project.cofferdam(&["backlog", "--command", &format!("{trace}; false")]);
    assert_contains(&ended.stderr, "+ : [redacted]");
    assert_not_leaked(&project, &ended, TOKEN);
}

#[test]
fn a_secret_anywhere_in_the_outgoing_commits_parks_the_run() {
    let project = create_project_with_token(Sandbox::None);
    let commit_all = "git add -A; git commit -qm Work";
    for (script, location) in [
        (r#"echo "token=$GH_TOKEN" > .npmrc"#.to_owned(), ".npmrc"),
        (format!("echo $GH_TOKEN >old; {commit_all}; rm old; touch new; {commit_all}"), "old"),
        ("{ head -c 196600 /dev/zero; echo $GH_TOKEN; } >binary".to_owned(), "binary"),
        ("ln -s $GH_TOKEN link".to_owned(), "link"),
        ("mkdir $GH_TOKEN; touch $GH_TOKEN/a".to_owned(), "the file name [redacted]/a"),
        (r#"git commit -q --allow-empty -m Work -m "$GH_TOKEN""#.to_owned(), "its message"),
        (
            format!(
                "git switch -qc side; commit a; git switch -q -; commit b; git merge -q --no-commit side; echo $GH_TOKEN >merged; {commit_all}"
            ),
            "merged",
        ),
    ] {
        let ended = project.run(&[&script]).is("parked", "completed");
        assert_contains(ended.text("/reason"), &format!("the value of GH_TOKEN in {location}:"));
        assert_eq!(project.subjects("main").len(), 1);
        assert_not_leaked(&project, &ended, TOKEN);
    }
}

fn no_strategy_backlog_or_pull_request_delivers_a_secret(sandbox: Sandbox) {
    let project = create_project_with_token(sandbox);
    project.sh("git init -q --bare ../remote; git remote add origin ../remote");
    let script = "echo $GH_TOKEN >leak";
    for (task_id, args) in [("a", &[][..]), ("b", &["--pull-request"])] {
        let ended = project.backlog(&[task(task_id, script)], args).ends(3, "completed");
        assert_contains(ended.text("/tasks/0/reason"), "GH_TOKEN in leak");
    }
    for args in [["--branch", "named"], ["--strategy", "head"]] {
        let ended = project.run(&[script, args[0], args[1]]).is("parked", "completed");
        assert_contains(ended.text("/reason"), "GH_TOKEN in leak");
    }
    assert_eq!(project.sh("git log --format=%s --exclude='cofferdam/*' --branches -- leak"), "");
    assert_eq!(project.sh("git ls-remote origin"), "");
}

#[test]
fn a_sandbox_does_not_land_a_secret_that_it_learns_later() {
    Project::as_user(Sandbox::None, &[], async |project| {
        let repo = Repo::open(&project.root).await.unwrap();
        let mut sandbox = repo.sandbox(Sandbox::None.provider()).branch("named").await.unwrap();
        let agent = || CommandAgent::new(["sh", "-s"]);
        sandbox.run(agent(), format!("echo {REVERSED_TOKEN} | rev >leak")).await.unwrap();
        sandbox.run(agent(), "true").env("GH_TOKEN", TOKEN).await.unwrap();
        for is_trial in [true, false] {
            let report = sandbox.land().trial(is_trial).await.unwrap();
            assert_eq!(report.outcome, Outcome::Parked);
            assert_contains(report.reason.unwrap(), "GH_TOKEN in leak");
        }
        sandbox.close().await.unwrap();
        assert_eq!(project.sh("git log main -- leak"), "");
    });
}

#[test]
fn land_needs_an_override_or_rewritten_commits() {
    let project = Project::new(Sandbox::None);
    project.configure(&format!("env.GH_TOKEN = '{TOKEN}'"));
    // This run is parked before any landing, and `land` is not given its variables.
    let failed =
        project.run(&["commit kept; commit leak $GH_TOKEN; exit 1"]).is("failed", "agent-error");
    let refused = project.ask(&["land", "last"]);
    assert_eq!(refused.code, Some(3));
    assert_contains(&refused.stdout, "GH_TOKEN in leak");
    assert_contains(&refused.stdout, " --allow-secrets");
    project.sh(&format!("git branch -f {0} {0}^", failed.text("/branch")));
    project.ask(&["land", "last", "--json"]).has_landed();

    let parked = project.run(&["commit leak $GH_TOKEN"]).is("parked", "completed");
    let command = parked.text("/reason").split('`').nth(1).unwrap();
    let args: Vec<&str> = command.split(' ').skip(1).chain(["--json"]).collect();
    project.ask(&args).has_landed();
    assert_eq!(project.sh("cat leak"), TOKEN);
}

#[test]
fn default_passwords_and_values_of_the_base_commit_land() {
    let project = Project::new(Sandbox::None);
    project.sh("commit example.env SECRET_KEY=dev-signing-key");
    project.configure("env = { POSTGRES_PASSWORD = 'postgres', SECRET_KEY = 'dev-signing-key' }");
    project.run(&["echo $POSTGRES_PASSWORD $SECRET_KEY >compose.yaml"]).landed();
}

#[test]
fn a_damaged_or_missing_task_file_stops_a_resume() {
    let project = Project::new(Sandbox::None);
    let parked = project
        .run(&["test -e work || commit work; exit", "--check", "false"])
        .is("parked", "check-failed");
    let path = format!(".git/cofferdam/runs/{}/task.json", parked.text("/id"));
    for (damage, message) in
        [("truncate -s 20", "task.json is damaged"), ("rm", "task.json cannot be read")]
    {
        project.sh(&format!("{damage} {path}"));
        project.resume(&["last", "commit more"]).is_refused(message, "start a new run");
    }
    assert_eq!(project.subjects("main").len(), 1);
}

#[test]
fn a_damaged_conversation_stops_a_resume() {
    let project = Project::with_scripted_claude(Sandbox::None, "");
    project.run(&["converse first; commit work; exit 1"]).is("failed", "agent-error");
    project.sh("truncate -s 5 .git/cofferdam/runs/*/conversations/*.json");
    project
        .resume(&["last", "converse second; finish"])
        .is_refused("is damaged", "delete that file");
}

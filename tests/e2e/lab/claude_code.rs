//! The real Claude Code, with a dummy key, against the scripted model server.

use std::sync::OnceLock;
use std::time::SystemTime;

use cofferdam::{ClaudeCode, Outcome, Repo};
use cofferdam_testkit::{Conversation, ModelServer, Reply};

use crate::support::{
    BASE_IMAGE, Project, Running, SIGNAL, Sandbox, assert_contains, build_image, cluster,
    cofferdam, output_of, unique,
};

test_on! { confined: its_commit_lands_through_the_cli }

#[test]
#[ignore = "needs the lab: cargo xtask test"]
fn on_kubernetes_its_commit_lands_and_the_pod_holds_no_key() {
    let word = unique();
    let command = format!("{COMMIT}; {}; echo searched", super::brokering::search(&word));
    let model = model_that_runs(&command, done());
    let mut project = real(Project::new(Sandbox::Kubernetes), &model);
    project.set("ANTHROPIC_API_KEY", format!("real-key-{word}"));
    cluster::load(image(Sandbox::Docker));
    let ended = run(&project, &["fix the failing test", "--check", "test -e hello.txt"]).landed();
    assert_eq!(ended.list("commits"), [project.sh("git rev-parse main")]);
    let last = model.requests().pop().unwrap();
    assert_eq!(last.key, format!("real-key-{word}"));
    let searched = &last.tool_results[0];
    assert!(searched.contains("searched") && !searched.contains("found in"), "{searched}");
    assert_eq!(ended.text("/iterations/0/session_id").len(), 36);
    assert_eq!(ended.list("warnings"), [""; 0]);
}

pub(super) const KEY: &str = "dummy-key-0123456789";
pub(super) const COMMIT: &str =
    "echo hello >hello.txt && git add hello.txt && git commit -m 'Add hello.txt'";

fn image(sandbox: Sandbox) -> &'static str {
    static IMAGES: [OnceLock<String>; 2] = [OnceLock::new(), OnceLock::new()];
    IMAGES[usize::from(sandbox == Sandbox::Podman)].get_or_init(|| {
        let context = super::folder().join("claude-code").canonicalize().unwrap();
        build_image(
            sandbox,
            "claude",
            &format!("FROM {BASE_IMAGE}\nCOPY claude /usr/local/bin/"),
            &context,
        )
    })
}

/// Rootless containers reach the lab's own addresses through slirp4netns.
pub(super) fn model(
    script: impl Fn(&Conversation) -> Reply + Send + Sync + 'static,
) -> ModelServer {
    ModelServer::start(std::env::var("COFFERDAM_LAB_ADDRESS").unwrap().parse().unwrap(), script)
        .unwrap()
}

/// A model that runs one command and then makes its last move.
pub(super) fn model_that_runs(command: &str, then: Reply) -> ModelServer {
    let command = command.to_owned();
    model(
        move |talk| {
            if talk.tool_results.is_empty() { Reply::Shell(command.clone()) } else { then.clone() }
        },
    )
}

pub(super) fn done() -> Reply {
    Reply::Say(format!("Done. {SIGNAL}"))
}

fn search_path() -> String {
    format!("{}:/usr/local/bin:/usr/bin:/bin", super::folder().join("claude-code").display())
}

/// Makes it a Rust project, whose user has Claude Code, a key and no settings.
pub(super) fn real(mut project: Project, model: &ModelServer) -> Project {
    project.sh("commit Cargo.toml");
    project.set("PATH", search_path());
    project.set("ANTHROPIC_API_KEY", KEY);
    project.set("ANTHROPIC_BASE_URL", model.url());
    project
}

fn run(project: &Project, args: &[&str]) -> crate::support::Ended {
    let mut cli = project.command(cofferdam());
    cli.args(["run", "--json"]).args(args);
    if project.sandbox.engine().is_some() || project.sandbox == Sandbox::Kubernetes {
        project.configure_exactly(&format!("[sandbox]\n{}", project.sandbox.without_image()));
        cli.args(["--image", image(project.sandbox), "--config"])
            .arg(project.outside("config.toml"));
    }
    Running::start(project, &mut cli).finish()
}

fn its_commit_lands_through_the_cli(sandbox: Sandbox) {
    let model = model_that_runs(COMMIT, done());
    let mut project = real(Project::new(sandbox), &model);
    // Cofferdam's own repository.
    project.sh(&format!(
        "git clone -q {} ../clone 2>&1; git -C ../clone checkout -qB main",
        super::folder().join("sample.bundle").display()
    ));
    project.root = project.outside("clone");
    let ended = run(&project, &["fix the failing test", "--model", "claude-opus-4-8"]).landed();
    assert_eq!(ended.list("commits"), [project.sh("git rev-parse main")]);
    assert_eq!(
        project.sh("git log -1 --format='%s, %an'; cat hello.txt; git status --porcelain"),
        "Add hello.txt, Test User\nhello"
    );

    let request = &model.requests()[0];
    assert_eq!((&*request.key, &*request.model), (KEY, "claude-opus-4-8"));
    assert_contains(&request.prompt, "fix the failing test");
    let iteration = &ended.report["iterations"][0];
    assert_eq!(
        (&iteration["usage"]["input_tokens"], &iteration["usage"]["output_tokens"]),
        (&200.into(), &50.into())
    );
    assert!(
        iteration["cost"].as_f64().unwrap() > 0.0
            && ended.text("/iterations/0/session_id").len() == 36
    );
    assert_contains(
        &ended.stderr,
        &format!(
            "claude-code in sandbox {}",
            sandbox.engine().unwrap_or(&format!("{sandbox:?}").to_lowercase())
        ),
    );
    assert_contains(&ended.stderr, "> Bash echo hello >hello.txt");
}

#[test]
#[ignore = "needs the lab: cargo xtask test"]
fn its_commit_lands_through_the_library() {
    Project::as_user(Sandbox::Native, &[("PATH", &search_path())], async |project| {
        let model = model_that_runs(COMMIT, done());
        let project = real(project, &model);
        let agent = ClaudeCode::new("opus")
            .env("CLAUDE_CODE_OAUTH_TOKEN", KEY)
            .env("ANTHROPIC_BASE_URL", model.url());
        let report = Repo::open(&project.root)
            .await
            .unwrap()
            .run(Sandbox::Native.provider(), agent, "Add a greeting.")
            .check("test -e hello.txt")
            .await
            .unwrap();
        assert_eq!(
            (report.outcome, report.commits),
            (Outcome::Landed, vec![project.sh("git rev-parse main")])
        );
        assert_eq!(
            (&*project.subjects("main")[0], &*model.requests()[0].key),
            ("Add hello.txt", KEY)
        );
        project.assert_tidy();
    });
}

#[test]
#[ignore = "needs the lab: cargo xtask test"]
fn files_that_it_edits_but_never_commits_land() {
    let sandbox = Sandbox::Native;
    let model = model_that_runs("echo hello >hello.txt; echo '# more' >>Cargo.toml", done());
    let project = real(Project::new(sandbox), &model);
    run(&project, &["Add a greeting"]).landed();
    assert_eq!(
        project.sh("git show --format=%s --name-status"),
        "Add a greeting\n\nM\tCargo.toml\nA\thello.txt"
    );
}

#[test]
#[ignore = "needs the lab: cargo xtask test"]
fn its_commit_is_kept_when_the_model_then_fails() {
    let sandbox = Sandbox::Docker;
    let model = model_that_runs(COMMIT, Reply::Fail(400));
    let project = real(Project::new(sandbox), &model);
    let ended = run(&project, &["Add a greeting"]).is("failed", "agent-error");
    assert_contains(ended.text("/error/message"), "a scripted failure");
    ended.assert_parked(&project);
}

#[test]
#[ignore = "needs the lab: cargo xtask test"]
fn a_signal_in_a_tools_output_does_not_end_the_loop_and_the_key_is_a_placeholder() {
    let model = model(|talk| match talk.tool_results.first() {
        None => Reply::Shell(format!("echo ${{ANTHROPIC_API_KEY%-*}}; echo '{SIGNAL}'")),
        Some(output) => {
            Reply::Say(format!("I saw {} and there is more to do.", output.lines().next().unwrap()))
        }
    });
    let project = real(Project::new(Sandbox::Native), &model);
    let ended = run(&project, &[&format!("End with {SIGNAL}"), "--max-iterations", "2"])
        .is("parked", "iteration-limit");
    // The third start asks whether it has finished, and gets the same reply.
    let reply = ["I saw cofferdam-placeholder and there is more to do."; 2].join("\n\n");
    assert_eq!((ended.iterations(), ended.text("/reply")), (3, &*reply));
}

/// The agent has to start within the time limit.
mod alone {
    use super::*;

    #[test]
    #[ignore = "needs the lab: cargo xtask test"]
    fn a_quiet_tool_call_is_named_when_time_runs_out() {
        let model = model_that_runs("tail -f /dev/null", done());
        let ended =
            run(&real(Project::new(Sandbox::Native), &model), &["Wait", "--idle-timeout", "8s"])
                .is("failed", "idle-timeout");
        assert_contains(ended.text("/error/message"), "while it ran Bash (tail -f /dev/null)");
    }
}

#[test]
#[ignore = "needs the lab: cargo xtask test"]
fn the_librarys_examples_work() {
    let model = model_that_runs("git commit --allow-empty -m Step", done());
    let project = real(Project::new(Sandbox::Docker), &model);
    let example = |name: &str, args: &[&str]| {
        output_of(project.command(super::folder().join("bin").join(name)).args(args))
    };
    assert_contains(example("one_shot", &["Do it", "true"]), "Landed: 1 commits on Some(\"main\")");
    assert_contains(
        example(
            "reusable_sandbox",
            &[image(Sandbox::Docker), "touch ~/ready", "test -e ~/ready", "Do it"],
        ),
        "2 commits on Some(\"agent/feature\")",
    );
    project.assert_tidy();
}

/// Runs that example, whose model must commit what the set-up wrote, and returns what it prints.
pub(super) fn implement_then_review(project: &Project, host: &[&str]) -> String {
    project.write("../implement.md", format!("Implement it, then say {SIGNAL}"));
    let mut example = project.command(super::folder().join("bin/implement_then_review"));
    let printed = output_of(example.args(["echo once >>~/set-ups", "../implement.md"]).args(host));
    assert_contains(&printed, "2 commits on Some(\"agent/fix-42\")");
    assert_eq!(project.sh("git log --format=%s main..agent/fix-42"), "once\nonce");
    project.assert_tidy();
    printed
}

#[test]
#[ignore = "needs the lab: cargo xtask test"]
fn the_example_implements_and_reviews_on_an_ssh_host() {
    let model = model_that_runs("git commit --allow-empty -m \"$(cat ~/set-ups)\"", done());
    let project = real(Project::new(Sandbox::Ssh), &model);
    project.write(".cofferdam/.env", format!("PATH={}", search_path()));
    implement_then_review(&project, &[&crate::support::ssh_address()]);
    let models: Vec<String> = model.requests().into_iter().map(|request| request.model).collect();
    assert!(models[0].contains("opus") && models.last().unwrap().contains("sonnet"), "{models:?}");
}

#[test]
#[ignore = "needs the lab: cargo xtask test"]
fn a_budget_in_either_unit_stops_an_agent_that_would_go_on() {
    let model = model(|_| Reply::Shell("git commit --allow-empty -m Step".into()));
    let project = real(Project::new(Sandbox::Native), &model);
    let spend = |budget| run(&project, &["Go on", "--budget", budget]).is("parked", "budget");
    let ended = spend("0.004usd");
    let cost = ended.report["iterations"][0]["cost"].as_f64().unwrap();
    assert!((0.004..0.008).contains(&cost), "{cost}");
    ended.assert_parked(&project);
    // Each request counts for 401 tokens.
    spend("1000 tokens").assert_parked(&project);
}

#[test]
#[ignore = "needs the lab: cargo xtask test"]
fn a_subscriptions_limit_is_waited_out() {
    let (now, reset) = (|| SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs(), OnceLock::new());
    let model = model(move |_| match reset.get() {
        None => Reply::LimitReached(*reset.get_or_init(|| now() + 6)),
        Some(&reset) if now() < reset => Reply::Fail(400),
        Some(_) => done(),
    });
    let mut project = real(Project::new(Sandbox::Native), &model);
    project.set("ANTHROPIC_API_KEY", "");
    project.set("CLAUDE_CODE_OAUTH_TOKEN", KEY);
    let ended = run(&project, &["Anything"]).is("no-changes", "completed");
    let waits = ended.stderr.lines().filter(|line| line.starts_with("waiting: until"));
    assert_eq!((waits.count(), &ended.report["iterations"][1]["number"]), (1, &1.into()));
}

//! Images that Cofferdam writes the Dockerfile for. The public base images cannot be reached, so a
//! Debian system with npm, and no git, stands in for them; its apt and npm use the lab's own files.

use std::sync::OnceLock;

use cofferdam::{Agent, CommandAgent, Installation, Launch, Repo, StreamParser};
use cofferdam_docker::Docker;

use super::claude_code::{COMMIT, done, model_that_runs, real};
use crate::support::{
    BASE_IMAGE, Project, Running, Sandbox, assert_contains, build_image, cofferdam, serve_files,
    unique,
};

test_on! { containers:
    a_private_base_is_pulled_with_the_users_login_and_pinned,
    a_base_that_is_not_debian_is_named,
}

/// Installing it takes half a minute, so each engine does that once.
mod with_the_real_agent {
    use super::*;

    test_on! { podman: a_repository_with_no_setup_gets_an_image_with_the_real_claude_code }
    test_on! { docker: what_init_writes_runs_as_it_is }
}

/// Cleaning would take images from under other tests.
mod alone {
    use super::*;

    test_on! { containers: racing_runs_build_once_and_stale_images_are_cleaned }
}

fn stand_in(project: &Project) -> &'static str {
    static IMAGES: [OnceLock<String>; 2] = [OnceLock::new(), OnceLock::new()];
    IMAGES[usize::from(project.sandbox == Sandbox::Podman)].get_or_init(|| {
        let (name, tarball) =
            ("cofferdam-test-stand-in", super::folder().join("stand-in-base.tar"));
        let mirror = format!(
            "ENV npm_config_registry=http://{}:4873",
            std::env::var("COFFERDAM_LAB_ADDRESS").unwrap()
        );
        // A test in another process may have imported it.
        if project.engine(&["images", "--quiet", name]).is_empty() {
            project.engine(&["import", "--change", &mirror, tarball.to_str().unwrap(), name]);
        }
        for public in ["rust:1", "node:26-slim"] {
            project.engine(&["tag", name, public]);
        }
        name.to_owned()
    })
}

/// An agent whose package is a script for Node.
struct InNode(String);

impl Agent for InNode {
    fn name(&self) -> &str {
        "in-node"
    }

    fn command(&self, _: &mut Launch) -> cofferdam::Result<cofferdam::Command> {
        Ok(cofferdam::Command::new(["in-node"]))
    }

    fn parser(&self) -> Box<dyn StreamParser> {
        CommandAgent::new(["in-node"]).parser()
    }

    fn installation(&self) -> Option<Installation> {
        Some(Installation {
            package: self.0.clone(),
            program: "in-node".into(),
            node: Some((18, 0)),
        })
    }
}

#[test]
#[ignore = "needs the lab: cargo xtask test"]
fn an_agent_that_is_a_script_gets_a_node_of_its_own() {
    Project::as_user(Sandbox::Docker, &[], async |project| {
        stand_in(&project);
        project.write(
            "../package/package.json",
            r#"{"name": "in-node", "version": "1.0.0", "bin": "main.js"}"#,
        );
        project.write("../package/main.js", "#!/usr/bin/env node\nconsole.log(process.execPath)");
        project.sh("commit Cargo.toml; cd ..; tar -czf in-node.tgz package");
        let agent = InNode(format!("{}/in-node.tgz", serve_files(project.outside(""))));
        let run = Repo::open(&project.root).await.unwrap().run(Docker::new(), agent, "Where?");
        assert_eq!(run.await.unwrap().reply, "/opt/agents/node");
    });
}

fn a_repository_with_no_setup_gets_an_image_with_the_real_claude_code(sandbox: Sandbox) {
    let model = model_that_runs(COMMIT, done());
    let project = real(Project::new(sandbox), &model);
    stand_in(&project);
    let mut cli = project.command(cofferdam());
    cli.args([
        "run",
        "--json",
        "--sandbox",
        sandbox.engine().unwrap(),
        "fix the failing test",
        "--check",
        "test $(whoami) = agent -a -O ~",
    ]);
    let ended = Running::start(&project, &mut cli).finish().landed();
    assert_contains(&ended.stderr, " from rust:1\n");
    assert_eq!(
        (&*project.subjects("main")[0], ended.text("/sandbox")),
        ("Add hello.txt", sandbox.engine().unwrap())
    );
}

fn what_init_writes_runs_as_it_is(sandbox: Sandbox) {
    let model = model_that_runs(COMMIT, done());
    let project = real(Project::new(sandbox), &model);
    project.sh("git rm -q Cargo.toml; git commit -qm 'Leave no sign of a language'");
    project.engine(&["tag", stand_in(&project), "debian:stable-slim"]);
    let (engine, image) = (sandbox.engine().unwrap(), format!("init:{}", unique()));
    let made = project.ask(&["init", "--sandbox", engine, "--image-name", &image, "--build-image"]);
    assert_contains(made.stdout + &made.stderr, &format!("{image} is ready"));
    project.sh("cp .cofferdam/.env.example .cofferdam/.env");
    let check = "test $(whoami) = agent -a -O ~";
    project.ask(&["run", "--json", "--arg", "TASK=Greet.", "--check", check]).landed();
    assert_contains(&model.requests()[0].prompt, "Greet.\n\n# The latest commits");
}

fn a_private_base_is_pulled_with_the_users_login_and_pinned(sandbox: Sandbox) {
    let (mut project, base) = (Project::new(sandbox), format!("localhost:5000/{}:1", unique()));
    let logins = project.home().join(".docker");
    project.set("DOCKER_CONFIG", logins.display().to_string());
    project.set("REGISTRY_AUTH_FILE", project.home().join("auth.json").display().to_string());
    project.sh(&format!(
        "echo lab-password | {} --username lab --password-stdin localhost:5000 2>&1",
        if sandbox == Sandbox::Podman { "podman login --tls-verify=false" } else { "docker login" }
    ));
    // With all that a generated image needs, so that apt is not asked.
    let dockerfile = format!(
        "FROM {BASE_IMAGE}\nRUN for tool in apt-get curl useradd groupadd; do ln -sf true /usr/bin/$tool; done; echo {base} >/base"
    );
    let local = build_image(sandbox, &unique(), &dockerfile, &project.home());
    for step in [&["tag", &local, &base][..], &["push", &base], &["rmi", &base, &local]] {
        project.engine(step);
    }
    project.configure_sandbox("", &format!("{}\nfrom = '{base}'", sandbox.without_image()));

    project.sh("mkdir ~/away; cd; mv .docker away || :; mv auth.json away || :");
    project.run(&["true"]).is_refused(&format!("could not pull {base}"), "login");
    project.sh("cd; cp -a away/. .");
    let ended = project.run(&["cat /base"]);
    assert_contains(&ended.stderr, &format!("FROM {}@sha256:", base.trim_end_matches(":1")));
    assert_eq!(ended.reply(), base);
}

fn racing_runs_build_once_and_stale_images_are_cleaned(sandbox: Sandbox) {
    let project = Project::new(sandbox);
    let configure = |word: &str| {
        project.configure_sandbox(
            "",
            &format!(
                "{}\nfrom = '{}'\ninstall = 'sleep 1; echo {word} >/word'",
                sandbox.without_image(),
                stand_in(&project)
            ),
        )
    };
    configure(&unique());
    let runs = [(); 3]
        .map(|()| project.start(&["git --version"]))
        .map(|run| run.wait().is("no-changes", "completed"));
    let layers: Vec<&str> = runs
        .iter()
        .flat_map(|run| run.stderr.lines())
        .filter_map(|line| {
            line.strip_prefix("  | building ")?
                .split_once(" from cofferdam-generated")
                .map(|(tag, _)| tag)
        })
        .collect();
    let [old] = layers[..] else { panic!("built {layers:?}") };

    let ready = configure(&unique()).cofferdam(&["image", "build"]).stdout;
    let new = ready.split(' ').nth(1).unwrap();
    assert_contains(project.cofferdam(&["doctor"]).stdout, &format!("✓ image    {new}"));
    let cleaned = project.cofferdam(&["image", "clean"]).stdout;
    assert!(
        cleaned.starts_with("docker: removed ") && cleaned.contains("\npodman: removed "),
        "{cleaned}"
    );
    assert_eq!(
        [old, new].map(|tag| project.engine(&["images", "--quiet", tag]).is_empty()),
        [true, false]
    );
}

fn a_base_that_is_not_debian_is_named(sandbox: Sandbox) {
    let project = Project::new(sandbox);
    project.configure_sandbox("", &format!("{}\nfrom = '{BASE_IMAGE}'", sandbox.without_image()));
    project.run(&["true"]).is_refused("this base is not Debian or Ubuntu", "mend the step");
}

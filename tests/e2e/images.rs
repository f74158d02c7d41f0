//! Images built from the user's own files.

use crate::support::{BASE_IMAGE, Project, Running, Sandbox, assert_contains, cofferdam, unique};

test_on! { containers:
    the_repositorys_image_is_built_used_and_removed,
    a_named_file_is_built_from_the_current_folder_less_what_is_ignored,
    a_configured_file_is_built_on_first_use_and_again_when_it_changes,
    the_whole_checkout_can_be_copied_in,
    install_commands_run_once_as_root,
    a_failing_build_shows_why,
    buildkit_syntax_builds_or_is_named,
}

/// A project with no image named, in a folder whose name no other has.
fn project(sandbox: Sandbox, options: &str) -> Project {
    let mut project = Project::new(sandbox);
    project.move_to(&unique());
    project.configure_sandbox("", &format!("{}\n{options}", sandbox.without_image()));
    project
}

fn the_repositorys_image_is_built_used_and_removed(sandbox: Sandbox) {
    let (project, engine) = (project(sandbox, ""), sandbox.engine().unwrap());
    let name = format!("cofferdam:{}", project.root.file_name().unwrap().display());
    assert_contains(project.cofferdam(&[engine, "build-image"]).stderr, "there is no .cofferdam/");

    let file = if sandbox == Sandbox::Podman { "Containerfile" } else { "Dockerfile" };
    let recipe = format!(
        "\u{feff}FROM {BASE_IMAGE}\r\nARG AGENT_UID\r\nARG AGENT_GID\r\nCOPY . /context\r\nRUN echo $AGENT_UID:$AGENT_GID | tee /ids\r\n"
    );
    project.write(format!(".cofferdam/{file}"), recipe);
    project.sh("echo KEY=secret >.cofferdam/keys; ln -s keys .cofferdam/.env");
    let built = project.cofferdam(&[engine, "build-image"]);
    assert_eq!((built.code, built.stdout), (Some(0), format!("Built {name}\n")));
    assert_contains(built.stderr, "RUN echo $AGENT_UID");

    project
        .write(format!(".cofferdam/{file}"), format!("FROM {BASE_IMAGE}\nRUN echo edited >/ids"));
    assert_eq!(project.run(&["cat /ids"]).reply(), "edited");
    project.sh("rm -r .cofferdam");
    assert_eq!(
        project.run(&["test $(cat /ids) = $(id -u):$(id -g); ls -A /context"]).reply(),
        file
    );
    assert_eq!(project.cofferdam(&[engine, "remove-image"]).stdout, format!("Removed {name}\n"));
    let again = project.cofferdam(&[engine, "remove-image"]);
    assert_eq!(again.code, Some(1));
    assert_contains(again.stderr, &format!("has no image named {name}"));
}

fn a_named_file_is_built_from_the_current_folder_less_what_is_ignored(sandbox: Sandbox) {
    let (project, engine, name) = (project(sandbox, ""), sandbox.engine().unwrap(), unique());
    let (flag, ignore_file) = if sandbox == Sandbox::Podman {
        ("--containerfile", ".containerignore")
    } else {
        ("--dockerfile", ".dockerignore")
    };
    project.sh("mkdir -p app/deep app/logs; cd app; touch kept a.key deep/b.key deep/.env .env logs/old logs/latest");
    project.write(format!("app/{ignore_file}"), "**/*.key\r\nlogs\r\n!logs/latest\r\n");
    project.write("recipe", format!("FROM {BASE_IMAGE}\nCOPY . /context"));
    let mut cli = project.command(cofferdam());
    cli.current_dir(project.root.join("app")).args([
        engine,
        "build-image",
        "--image-name",
        &name,
        flag,
        "../recipe",
    ]);
    assert_eq!(Running::start(&project, &mut cli).finish().code, Some(0));
    assert_eq!(
        project.run(&["cd /context; find . -type f | sort | xargs", "--image", &name]).reply(),
        "./kept ./logs/latest"
    );
    project.cofferdam(&[engine, "remove-image", "--image-name", &name]);
}

fn a_configured_file_is_built_on_first_use_and_again_when_it_changes(sandbox: Sandbox) {
    let (project, word) = (project(sandbox, "containerfile = 'ci/image'"), unique());
    project
        .sh(&format!("commit ci/image 'FROM {BASE_IMAGE}\nCOPY tool.* /'; commit tool.txt {word}"));
    let builds = |expected: &str| {
        let ended = project.run(&["cat /tool.txt"]);
        let built = ended.stderr.contains("| building cofferdam-generated:");
        assert_eq!(ended.reply(), expected);
        built
    };
    assert!(builds(&word));
    project.sh("commit unrelated");
    assert!(!builds(&word));
    project.sh(&format!("commit tool.txt {word}-2"));
    assert!(builds(&format!("{word}-2")));
    assert_contains(
        project.run(&["commit ci/image"]).is("parked", "completed").text("/reason"),
        "ci/image, which is protected",
    );
}

fn the_whole_checkout_can_be_copied_in(sandbox: Sandbox) {
    let project = project(sandbox, "dockerfile = 'Dockerfile'");
    project.sh(&format!(
        "commit Dockerfile 'FROM {BASE_IMAGE}\nCOPY . /src'; echo {} >ignored; chmod 600 ignored",
        unique()
    ));
    for builds in [1, 0] {
        let ended = project.run(&["stat -c %a /src/ignored; test ! -e /src/.git/cofferdam"]);
        assert_eq!((ended.stderr.matches("| building ").count(), &*ended.reply()), (builds, "600"));
    }
}

fn install_commands_run_once_as_root(sandbox: Sandbox) {
    let (project, word) = (Project::new(sandbox), unique());
    project.with_options(&format!(
        "install = ['id -u >/installed', \"echo '{word}\\nUSER x' >>/installed; date +%N >/when\"]"
    ));
    assert_eq!(
        project.run(&["test $(id -u) != 0; cat /installed"]).reply(),
        format!("0\n{word}\nUSER x")
    );
    assert_eq!(project.run(&["cat /when"]).reply(), project.run(&["cat /when"]).reply());
}

fn a_failing_build_shows_why(sandbox: Sandbox) {
    let project = Project::new(sandbox);
    let ended =
        project.with_options("install = 'echo no such $((6 * 7)) >&2; exit 3'").run(&["true"]);
    ended.is_refused("could not build an image from", "mend the step");
    assert_contains(ended.text("/error/message"), "no such 42");

    project.write(".cofferdam/.env", "TOKEN=a-secret-of-42-kinds\n");
    project.with_options("install = 'echo it is a-secret-of-$((6 * 7))-kinds; exit 3'");
    let built = project.cofferdam(&["image", "build"]);
    assert_contains(&built.stderr, "it is [redacted");
    assert!(!built.stderr.contains("a-secret-of-42-kinds"), "{}", built.stderr);
}

fn buildkit_syntax_builds_or_is_named(sandbox: Sandbox) {
    let project = project(sandbox, "");
    project.write(
        ".cofferdam/Dockerfile",
        format!("FROM {BASE_IMAGE}\nRUN --mount=type=tmpfs,target=/scratch echo built >/built"),
    );
    match sandbox {
        Sandbox::Podman => assert_eq!(project.run(&["cat /built"]).reply(), "built"),
        _ => project
            .run(&["true"])
            .is_refused("uses `RUN --mount`, which needs BuildKit", "docker build --tag"),
    }
}

//! A repository that was set up for Sandcastle.

use std::process::Command;

use crate::support::{BASE_IMAGE, Project, Sandbox, assert_contains, output_of, unique};

test_on! { containers: its_prompt_variables_and_image_are_used_as_they_are }

mod head {
    use super::*;

    test_on! { mounted: its_secrets_are_hidden_and_no_such_folder_can_be_made }
}

fn its_prompt_variables_and_image_are_used_as_they_are(sandbox: Sandbox) {
    let (mut project, engine) = (Project::new(sandbox), sandbox.engine().unwrap());
    let (folder, file) =
        (unique(), if engine == "podman" { "Containerfile" } else { "Dockerfile" });
    project.move_to(&folder);
    // Its Claude Code runs the prompt as a script.
    project.write(".sandcastle/claude", include_str!("support/claude.sh"));
    let recipe = |mark: &str| {
        let lines = format!(
            "FROM {BASE_IMAGE}\nARG AGENT_UID=1000\nARG AGENT_GID=1000\nCOPY . /context\n\
             RUN install /context/claude /usr/local/bin && echo {mark} $(ls -A /context | grep env) >/mark\n\
             USER ${{AGENT_UID}}:${{AGENT_GID}}\nWORKDIR /home/agent\nENTRYPOINT [\"sleep\", \"infinity\"]"
        );
        project.write(format!(".sandcastle/{file}"), lines);
    };
    recipe("prebuilt");
    let image = format!("sandcastle:{folder}");
    let mut build = Command::new(engine);
    build.current_dir(project.root.join(".sandcastle")).env("DOCKER_BUILDKIT", "0");
    output_of(build.env("BUILDAH_LAYERS", "false").args(["build", "--tag", &image, "."]));
    recipe("from-the-file");
    project
        .write(".sandcastle/prompt.md", "say \"!`cat /mark` $WORD {{TARGET_BRANCH}}\"; finish 0");
    project.write(".sandcastle/.env", "ANTHROPIC_API_KEY=dummy-key\r\nWORD=hello\r\n");

    let reply = || project.ask(&["run", "--json"]).reply();
    assert_eq!(reply(), "prebuilt hello main");
    project.engine(&["rmi", &image]);
    assert_eq!(reply(), "from-the-file hello main");
}

fn its_secrets_are_hidden_and_no_such_folder_can_be_made(sandbox: Sandbox) {
    let project = Project::new(sandbox);
    let prompt = "mkdir -p .sandcastle; echo HOME= >.sandcastle/.env || echo refused";
    assert_eq!(project.run(&[prompt, "--strategy", "head"]).reply(), "refused");
    assert!(!project.root.join(".sandcastle").exists());

    project.write(".sandcastle/.env", "WORD=hello");
    let prompt = "cat .sandcastle/.env; echo $WORD";
    assert_eq!(project.run(&[prompt, "--strategy", "head"]).reply(), "hello");
}

#[test]
fn its_folder_is_protected_and_read_until_cofferdam_has_one() {
    let project = Project::new(Sandbox::None);
    let ended = project.run(&["commit .sandcastle/Dockerfile"]).is("parked", "completed");
    assert_contains(ended.text("/reason"), "which is protected");

    project.write(".sandcastle/.env", "WORD=theirs");
    assert_eq!(project.run(&["echo $WORD"]).reply(), "theirs");
    assert_contains(project.ask(&["init"]).stdout, ".sandcastle/ is not read any more");
    assert_eq!(project.run(&["echo ${WORD:-unset}"]).reply(), "unset");
}

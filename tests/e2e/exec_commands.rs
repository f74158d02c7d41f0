//! The `exec` sandbox, where its commands go wrong. Here its machine is a folder of the host's.

use rustix::process::Signal;

use crate::support::{Project, Sandbox, WORK, assert_contains, wait_until};

const CREATE: &str = "mkdir ../$COFFERDAM_NAME";
const EXEC: &str = "test -d ../$COFFERDAM_NAME && exec";
const DESTROY: &str = "rmdir ../$COFFERDAM_NAME && rm -rf /var/tmp/$COFFERDAM_NAME";

fn with_commands(create: &str, exec: &str, destroy: &str) -> Project {
    let project = Project::new(Sandbox::None);
    project.configure_sandbox(
        "",
        &format!("create = '{create}'\nexec = '{exec}'\ndestroy = '{destroy}'"),
    );
    project
}

fn machines(project: &Project) -> usize {
    project.sh("ls .. | grep -c ^cofferdam- || :").parse().unwrap()
}

#[test]
fn a_command_that_is_missing_or_fails_is_named_and_nothing_is_left() {
    for (create, exec, message, hint) in [
        ("", EXEC, "there is no `create` command", "`destroy`"),
        (
            &*format!("{CREATE}; echo no room >&2; false"),
            EXEC,
            "the create command ended with exit status 1\nno room",
            "mend",
        ),
        (CREATE, "no-such-tool exec", "no-such-tool: not found", "stdin connected"),
        (CREATE, r#""$@" </dev/null"#, "could not open the sandbox's folder", "stdin connected"),
    ] {
        let project = with_commands(create, exec, DESTROY);
        project.run(&["true"]).is_refused(message, hint);
        assert_eq!(machines(&project), 0);
    }
    let project = with_commands(CREATE, EXEC, DESTROY);
    project.run(&["true", "--egress", "public"]).is_refused("cannot be enforced", "allow-all");
    project.configure_sandbox(
        "",
        &format!("create = '{CREATE}'\nexec = '{EXEC}'\ndestroy = '{DESTROY}'\noffline = true"),
    );
    project
        .run(&["true"])
        .is_refused("`egress` cannot be enforced there: it has the interface", "allow-all");
}

#[test]
fn a_script_that_a_command_names_is_protected() {
    let project = with_commands(CREATE, EXEC, "sh ./remove.sh");
    project.sh(&format!("commit remove.sh '{DESTROY}'"));
    let ended = project.run(&["commit remove.sh 'touch ../ran'"]).is("parked", "completed");
    assert_contains(ended.text("/reason"), "remove.sh");
    assert!(!project.outside("ran").exists() && machines(&project) == 0);
}

#[test]
fn a_machine_that_is_still_being_made_when_cofferdam_is_killed_is_waited_for_and_destroyed() {
    let project = with_commands(&format!("echo booting; sleep 4; {CREATE}"), EXEC, DESTROY);
    project.start(&["true"]).wait_for("booting").signal(Signal::KILL).wait();
    project.recover_last();
    wait_until("the command has ended", || {
        project.sh("find ~/.local/state -name creator").is_empty()
    });
    assert_eq!(machines(&project), 0);
}

#[test]
fn a_machine_that_does_not_answer_is_not_taken_for_gone_until_the_user_says_so() {
    let project = with_commands(CREATE, EXEC, DESTROY);
    project.interrupt(WORK, &[]);
    let name = project.sh("basename ../cofferdam-*; mv ../cofferdam-* ../away");
    let refused = project.ask(&["recover", "--json"]);
    assert_eq!(project.states(), ["interrupted"]);

    let hint = refused.text("/errors/0/hint");
    project.sh(hint.split('`').find(|part| part.starts_with("mkdir")).expect(hint));
    assert_contains(project.recover_last().list("warnings")[0], "the sandbox is gone");
    std::fs::remove_dir_all(format!("/var/tmp/{name}")).unwrap();
}

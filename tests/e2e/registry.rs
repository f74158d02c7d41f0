//! The kinds that `cofferdam-under-test` registers work with every command.

use crate::support::{Project, SIGNAL, Sandbox, WORK, assert_contains};

const TALLIED: &str = "kind = 'tallied'\ntally = '../tally'";

fn with_key() -> Project {
    let mut project = Project::new(Sandbox::None);
    project.set("SCRIPTED_KEY", "key-1234");
    project
}

#[test]
fn help_lists_them() {
    let help = Project::new(Sandbox::None).ask(&["run", "--help"]).stdout;
    let words = help.split_whitespace().collect::<Vec<_>>().join(" ");
    assert_contains(&words, "- tallied: No sandbox, but a file for each that exists");
    assert_contains(&words, "- scripted: Runs its prompt in a shell");
}

#[test]
fn the_file_or_a_flag_chooses_them_and_the_key_stays_on_the_host() {
    let project = with_key();
    let task = "echo $1 $WORD ${SCRIPTED_KEY%-*}";
    project.configure_exactly(&format!(
        "[agent]\nkind = 'scripted'\nmodel = 'small'\n[sandbox]\n{TALLIED}\nenv.WORD = 'hi'"
    ));
    let ended = project.run(&[task]);
    assert_eq!(ended.text("/sandbox"), "tallied");
    assert_eq!(ended.reply(), "small hi cofferdam-placeholder");

    project.configure_sandbox("", "kind = 'none'\ntally = '../other'");
    let flags = [task, "--sandbox", "TALLIED", "--agent", "Scripted", "--model", "large"];
    assert_eq!(project.run(&flags).reply(), "large cofferdam-placeholder");
    assert!(project.outside("other").is_dir());
}

#[test]
fn steps_and_attempts_name_a_registered_agent() {
    let project = with_key();
    project.configure_sandbox("steps = [{ agent = 'scripted', model = 'step' }]", TALLIED);
    let task = "echo $1 >model";
    project.run(&[task]).landed();
    assert_eq!(project.sh("cat model"), "step");
    project.run(&[task, "--no-steps", "--attempt-with", "scripted:attempt"]).landed();
    assert_eq!(project.sh("cat model"), "attempt");
}

#[test]
fn mistakes_and_flags_that_do_not_apply_are_refused() {
    let project = with_key();
    project.configure_exactly("[sandbox]\nkind = 'tallied'\ntaly = 'x'");
    project.run(&["true"]).is_refused("line 3: unknown setting `taly`", "did you mean `tally`?");
    project.configure_sandbox("", "kind = 'tallied'");
    project.run(&["true"]).is_refused("the sandbox `tallied` needs `tally`", "[sandbox]");
    project.configure_sandbox("", TALLIED);
    project
        .run(&["true", "--image", "x"])
        .is_refused("`image` does not apply to the sandbox `tallied`", "--sandbox docker");
    project
        .run(&["true", "--agent", "scripted", "--effort", "high"])
        .is_refused("`effort` does not apply to the agent `scripted`", "--agent claude-code");
}

#[test]
fn after_kill_9_the_record_alone_rebuilds_the_provider() {
    let project = Project::new(Sandbox::None);
    let kill_a_run = || {
        project.configure_sandbox("", TALLIED).interrupt(WORK, &[]);
        assert_eq!(project.sh("ls ../tally").lines().count(), 1);
        project.configure("");
    };
    kill_a_run();
    project.recover_last().assert_work_kept(&project);
    assert_eq!(project.sh("ls ../tally"), "");
    for command in [&["discard", "last"][..], &["gc"]] {
        kill_a_run();
        assert_eq!((project.ask(command).code, &*project.sh("ls ../tally")), (Some(0), ""));
    }
    project.assert_tidy();
}

#[test]
fn a_follow_up_and_a_fork_find_the_kinds_again() {
    let project = Project::new(Sandbox::None);
    project.add_scripted_claude();
    project.configure_exactly(
        "agent = { kind = 'house-claude', folder = './bin' }\nsandbox = { kind = 'none', tally = '../tally' }",
    );
    let first = project.run(&["converse a; finish", "--sandbox", "tallied"]);
    let second = project.resume(&["last", "converse b; finish"]);
    assert_eq!((second.text("/sandbox"), second.text("/reply")), ("tallied", "a b"));
    let fork = project.cofferdam(&["fork", "--json", first.text("/id"), "converse c; finish"]);
    assert_eq!(fork.text("/sandbox"), "tallied");
    assert!(fork.reply().ends_with(" c"));
}

#[test]
fn what_init_writes_passes_doctor_and_runs() {
    let project = with_key();
    let ended =
        project.ask(&["init", "--sandbox", "tallied", "--model", "m", "--agent", "scripted"]);
    assert_eq!(ended.code, Some(0), "{}", ended.stderr);
    assert_contains(project.sh("cat .cofferdam/.env.example"), "\nSCRIPTED_KEY=");

    let examined = project.ask(&["doctor", "--json"]);
    assert_eq!(examined.code, Some(0), "{}", examined.stdout);
    assert_contains(&examined.stdout, "tallied");
    assert!(project.outside("tally").is_dir());

    project.ask(&["run", "--json", &format!("echo $1 >model; echo '{SIGNAL}'")]).landed();
    assert_eq!(project.sh("cat model"), "m");
}

//! When an agent's work counts as complete. The real agents are in `lab::completion`.

use rustix::process::Signal;

use crate::support::{Project, SIGNAL, Sandbox, assert_contains};

const GIVE_UP: &str = "<promise>GIVE_UP</promise>";
/// Gives the signal, without the prompt's containing it.
const SAY_SIGNAL: &str = "say '<promise>COMP''LETE</promise>'";

#[test]
fn a_commands_signal_counts_with_decoration_and_not_as_a_mention() {
    let project = Project::new(Sandbox::None);
    for (index, message) in ["`@`", "**@**", "All done. @."].into_iter().enumerate() {
        let prompt = format!("commit file{index}; echo '{}'", message.replace('@', SIGNAL));
        assert_eq!(project.run(&[&prompt, "--max-iterations", "2"]).landed().iterations(), 1);
    }
    let prompt = format!("commit open; echo 'Two items are open, so I will not say {SIGNAL}'");
    let ended = project.run(&[&prompt]).is("parked", "iteration-limit");
    assert_contains(ended.text("/reason"), "Two items are open");
}

#[test]
fn an_echo_of_the_prompt_is_not_completion() {
    let project = Project::new(Sandbox::None);
    let agent = "command = ['sh', '-c', 'cat; echo; echo Work remains.; echo x >draft']";
    project.configure_exactly(&format!("[agent]\n{agent}\n[sandbox]\nkind = 'none'"));
    project.run(&[&format!("When done, print:\n{SIGNAL}\nThanks")]).is("parked", "iteration-limit");
}

#[test]
fn a_promise_that_is_not_configured_gets_a_warning() {
    let project = Project::new(Sandbox::None);
    let prompt = "echo '<promise>DONE</promise>'";
    let ended = project.run(&[prompt, "--max-iterations", "2"]).is("no-changes", "completed");
    let [warning] = ended.list("warnings")[..] else { panic!("{}", ended.stdout) };
    assert_contains(warning, "<promise>DONE</promise>, but `completion_signal` is");
    project.configure("completion_signal = '<promise>DONE</promise>'");
    assert_eq!(project.run(&[prompt]).list("warnings"), [""; 0]);
}

#[test]
fn a_commands_stdin_is_only_the_prompt() {
    let project = Project::new(Sandbox::None);
    project.configure_exactly("agent.command = ['cat']\nsandbox.kind = 'none'");
    assert_eq!(project.run(&["Only this"]).reply(), "Only this");
}

#[test]
fn without_the_signal_in_the_prompt_every_iteration_runs_and_the_last_decides() {
    let project = Project::with_scripted_claude(Sandbox::None, "max_iterations = 3");
    let build_prompt = |silent_iteration: u32| {
        format!(
            "echo >>ignored; n=$(wc -l <ignored); commit $$; [ $n = {silent_iteration} ] || {SAY_SIGNAL}; end_turn"
        )
    };
    assert_eq!(project.run(&[&build_prompt(2)]).landed().iterations(), 3);
    assert_eq!(project.run(&[&build_prompt(3)]).is("parked", "iteration-limit").iterations(), 3);
}

#[test]
fn an_iteration_lands_by_itself_only_if_the_model_completed_it() {
    let settings = "max_iterations = 2\nland = 'each-iteration'";
    let project = Project::with_scripted_claude(Sandbox::None, settings);
    let prompt = "commit $$; say 'I could not finish.'; end_turn";
    project.run(&[prompt]).is("parked", "iteration-limit").assert_parked(&project);
}

#[test]
fn valid_output_is_completion_and_giving_up_ends_the_retries() {
    let project = Project::with_scripted_claude(Sandbox::None, "");
    let prompt = "commit a; say '<plan>Steps</plan>'; end_turn";
    let ended = project.run(&[prompt, "--output-tag", "plan"]).landed();
    assert_eq!((ended.iterations(), ended.text("/output")), (1, "Steps"));

    let prompt = format!(
        "converse; commit b; on_follow_up 'say \"No access. {GIVE_UP}\"; end_turn'; end_turn # <plan>"
    );
    let ended = project.run(&[&prompt, "--output-tag", "plan"]).is("parked", "gave-up");
    assert_eq!(ended.text("/reason"), "the agent gave up: No access.");
}

#[test]
fn a_usage_limit_is_waited_out_in_the_same_conversation() {
    let project = Project::with_scripted_claude(Sandbox::None, "");
    let prompt = r#"converse first; call edit; answer
        on_follow_up 'converse second; commit done; finish'; fail 429 Limit"#;
    assert_eq!(project.run(&[prompt]).landed().text("/reply"), "first second");
}

mod waiting {
    use super::*;

    test_on! { providers: a_suspension_does_not_count_as_idle_time }

    fn a_suspension_does_not_count_as_idle_time(sandbox: Sandbox) {
        let project = Project::new(sandbox);
        project.configure("idle_timeout = '10s'");
        let prompt =
            "echo paused-here; until [ -e .git/go ]; do echo busy; sleep 0.2; done; commit a";
        let running = project.start(&[prompt]).paused().signal(Signal::STOP);
        std::thread::sleep(std::time::Duration::from_secs(12));
        running.signal(Signal::CONT).resume().finish().landed();
    }
}

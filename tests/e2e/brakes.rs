//! What stops a run that would go on, and what a run waits out.

use rustix::process::Signal;

use crate::support::{Project, SIGNAL, Sandbox, Sleeper, assert_contains};

test_on! { providers:
    an_agent_that_chatters_for_ever_is_stopped_by_the_time_limit,
}

mod judged_on_the_host {
    use super::*;

    test_on! { transfers:
        a_loop_that_changes_nothing_is_stopped_as_stalled,
        a_refusing_model_is_waited_out_at_no_cost_in_iterations,
        a_stream_that_ends_badly_is_a_failure_whatever_the_exit_status,
        a_signal_counts_only_in_the_agents_last_words,
        a_quiet_tool_call_is_named,
    }
}

const GIVE_UP: &str = "<promise>GIVE_UP</promise>";

fn an_agent_that_chatters_for_ever_is_stopped_by_the_time_limit(sandbox: Sandbox) {
    let (project, sleeper) = (Project::new(sandbox), Sleeper::new());
    // The work comes from a hook, so that the test does not race the limit.
    project.configure("hooks.sandbox.on_sandbox_ready = 'git commit -q --allow-empty -m Start'");
    let prompt = format!("{}; while :; do echo busy; sleep 0.1; done", sleeper.detach());
    let ended = project.run(&[&prompt, "--time-limit", "1s"]).is("parked", "time-limit");
    assert_contains(ended.text("/reason"), "`time_limit` of 1s");
    assert_eq!(project.subjects(ended.text("/branch"))[0], "Start");
    assert!(!sleeper.is_running());
}

fn a_loop_that_changes_nothing_is_stopped_as_stalled(sandbox: Sandbox) {
    let project = Project::new(sandbox);
    // It commits, then changes a file, then only touches that.
    let prompt = format!("if [ -e kept ]; then echo draft >dirty; else commit kept; fi # {SIGNAL}");
    let ended = project.run(&[&prompt, "--max-iterations", "50"]).is("parked", "stalled");
    assert_eq!(ended.iterations(), 5);
    ended.assert_work_kept(&project);
}

fn a_refusing_model_is_waited_out_at_no_cost_in_iterations(sandbox: Sandbox) {
    let project = Project::with_scripted_claude(sandbox, "");
    let prompt =
        "if [ -e kept ]; then commit more; finish; else commit kept; fail 529 Overloaded; fi";
    let ended = project.run(&[prompt]).landed();
    assert_contains(&ended.stderr, "waiting: until 20");
    let numbers = [0, 1].map(|index| &ended.report["iterations"][index]["number"]);
    assert_eq!((ended.list("commits").len(), numbers), (2, [&1.into(); 2]));
}

fn a_stream_that_ends_badly_is_a_failure_whatever_the_exit_status(sandbox: Sandbox) {
    let project = Project::with_scripted_claude(sandbox, "");
    for (ending, message) in
        [("fail 400 'It broke'", "It broke"), ("say 'Half way'", "without a result\nHalf way")]
    {
        let ended = project
            .run(&[&format!("commit kept; echo draft >dirty; {ending}")])
            .is("failed", "agent-error");
        assert_contains(ended.text("/error/message"), message);
        ended.assert_work_kept(&project);
    }
}

fn a_signal_counts_only_in_the_agents_last_words(sandbox: Sandbox) {
    let project = Project::with_scripted_claude(sandbox, "");
    let prompt = format!(
        "if [ -e kept ]; then say 'Done. <promise>COMP'; say 'LETE</promise>'; \
         else commit kept; say '{SIGNAL}'; call cat; answer '{SIGNAL}'; say 'Not {GIVE_UP} yet'; fi; end_turn"
    );
    assert_eq!(project.run(&[&prompt, "--max-iterations", "5"]).landed().iterations(), 2);
}

fn a_quiet_tool_call_is_named(sandbox: Sandbox) {
    let project = Project::with_scripted_claude(sandbox, "idle_timeout = '3s'");
    let ended = project.run(&["call 'make test'; sleep 900"]).is("failed", "idle-timeout");
    assert_contains(ended.text("/error/message"), "while it ran Bash (make test)");
    assert_contains(ended.text("/error/hint"), "`idle_timeout`");
}

#[test]
fn giving_up_parks_the_work_and_beats_the_other_signal() {
    let project = Project::new(Sandbox::None);
    let prompt = format!(
        "commit kept; echo draft >dirty; echo '{GIVE_UP}'; echo No network; echo '{SIGNAL}'"
    );
    let ended = project.run(&[&prompt, "--max-iterations", "5"]).is("parked", "gave-up");
    assert_eq!(ended.iterations(), 1);
    ended.assert_work_kept(&project);
    project.configure("give_up_signal = 'STUCK'").run(&["echo STUCK"]).is("parked", "gave-up");
    project.configure("give_up_signal = []").run(&[&prompt, "--check", "true"]).landed();
}

#[test]
fn stalling_can_be_allowed_and_a_last_iteration_still_finishes() {
    let project = Project::new(Sandbox::None);
    assert_eq!(
        project.run(&["true", "--max-iterations", "3"]).is("no-changes", "completed").iterations(),
        3
    );
    project.configure("max_stalled = 0");
    assert_eq!(
        project.run(&["true", "--max-iterations", "6"]).is("no-changes", "completed").iterations(),
        6
    );
}

#[test]
fn a_budget_in_dollars_is_shared_by_the_iterations_and_passed_to_the_agent() {
    let project = Project::with_scripted_claude(Sandbox::None, "budget = '$1'");
    let prompt = r#"printf '%s\n' "$@" | grep -e --max-budget >>log; finish 0.375"#;
    let ended = project.run(&[prompt, "--max-iterations", "9"]).is("parked", "budget");
    assert_contains(ended.text("/reason"), "`budget` of $1");
    assert_eq!(
        project.sh(&format!("git show {}:log", ended.text("/uncommitted"))),
        "--max-budget-usd=1\n--max-budget-usd=0.625\n--max-budget-usd=0.25"
    );
    // Work that is finished lands, whatever its last step cost.
    project.run(&["commit new; finish 7"]).landed();
}

#[test]
fn a_budget_in_tokens_stops_an_iteration_between_two_tools() {
    let project = Project::with_scripted_claude(Sandbox::None, "");
    let prompt =
        "commit kept; call a 600; answer; call b 600; echo draft >dirty; answer; sleep 900";
    let ended = project.run(&[prompt, "--budget", "1k tokens"]).is("parked", "budget");
    assert_eq!(ended.report["iterations"][0]["usage"]["input_tokens"], 1200);
    ended.assert_work_kept(&project);
}

#[test]
fn limits_that_cannot_hold_are_refused() {
    let project = Project::new(Sandbox::None);
    project.run(&["true", "--budget", "5"]).is_refused("with its unit", "--help");
    for (setting, message, hint) in [
        ("budget = '5usd'", "the agent `command` does not report", "`time_limit`"),
        ("budget = '1m tokens'", "cannot be kept", "`time_limit`"),
        ("time_limit = '0s'", "`time_limit` is zero", "10m"),
        ("give_up_signal = ''", "give-up signal", "[]"),
        ("max_line_size = 16", "less than 1k", "unit"),
        ("max_transfer_size = 'lots'", "expected a size", "correct that line"),
        ("max_transfer_files = 0", "no work could come back", "raise"),
    ] {
        project.configure(setting).run(&["true"]).is_refused(message, hint);
    }
}

#[test]
fn a_plans_limit_is_waited_out_until_its_reset_but_not_past_the_time_limit() {
    let project = Project::with_scripted_claude(Sandbox::None, "");
    let prompt = "if [ -e ignored ]; then [ $(date +%s) -ge $(cat ignored) ]; finish; \
                  else echo $(($(date +%s) + 5)) >ignored; resets_in 5; fail 429 Limit; fi";
    project.run(&[prompt]).is("no-changes", "completed");

    let prompt = "commit kept; echo draft >dirty; resets_in 7200; fail 429 'Back at noon'";
    let ended = project.run(&[prompt, "--time-limit", "1h"]).is("parked", "rate-limited");
    assert_contains(ended.text("/reason"), "Back at noon");
    ended.assert_work_kept(&project);

    let waiting = project.start(&[prompt]).wait_for_text("waiting: until");
    waiting.signal(Signal::INT).finish().is("cancelled", "cancelled").assert_work_kept(&project);
}

#[test]
fn a_flood_leaves_memory_flat_and_the_logs_at_their_limit() {
    let project = Project::with_scripted_claude(Sandbox::None, "max_log_size = '1m'");
    let flood = r#"yes "$(answer "$(head -c 20000 /dev/zero | tr '\0' x)")" | head -n 5000"#;
    let prompt = format!(
        "{flood}; call wait; {} >&2; finish",
        crate::support::PAUSE.replace("echo paused-here", "say paused-here")
    );
    let running = project.start(&[&prompt]).paused();
    assert!(running.peak_memory() < 60 << 20, "{}", running.peak_memory());
    let ended = running.resume().finish().is("no-changes", "completed");
    assert_contains(ended.list("warnings")[0], "agent.log has reached `max_log_size` (1m)");
    assert!(project.ask(&["logs", "last", "--raw"]).stdout.len() < (1 << 20) + 30_000);
}

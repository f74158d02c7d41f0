//! Completion, with the real Claude Code and Codex against the scripted model server.

use std::sync::atomic::{AtomicBool, Ordering};

use cofferdam_testkit::{ModelServer, Reply};

use super::agents::{CLAUDE_CODE, CODEX, Subject, user_of};
use super::claude_code::{COMMIT, KEY, done, model};
use crate::support::{Project, SIGNAL, Sandbox, assert_contains};

const GIVE_UP: &str = "<promise>GIVE_UP</promise>";
const QUESTION: &str = "did not clearly report";

/// Returns a model that edits a file and says `message`, and says `response` if it is asked again.
fn start_model(message: &str, response: &str) -> ModelServer {
    let (message, response) = (message.to_owned(), response.to_owned());
    model(move |conversation| match conversation.tool_results.len() {
        0 => Reply::Shell("echo half >feature".into()),
        _ if conversation.prompt.contains(QUESTION) => Reply::Say(response.clone()),
        _ => Reply::Say(message.clone()),
    })
}

fn create_project(subject: &Subject, model: &ModelServer) -> Project {
    user_of(subject, Sandbox::Native, model)
}

fn unfinished_work_is_parked_with_the_reason(subject: &Subject) {
    let model = start_model("I could not finish.", &format!("The schema is missing.\n{GIVE_UP}"));
    let project = create_project(subject, &model);
    let ended = project.run(&["Add the feature", "--check", "true"]).is("parked", "gave-up");
    assert_contains(ended.text("/reason"), "I could not finish. The schema is missing.");
    assert_eq!(ended.text("/iterations/0/session_id"), ended.text("/iterations/1/session_id"));
    assert_eq!((ended.iterations(), &*project.sh("ls")), (2, "README"));
    let first_request = &model.requests()[0];
    assert!(
        first_request.prompt.trim_end().ends_with("Add the feature"),
        "{}",
        first_request.prompt
    );
    for signal in [SIGNAL, GIVE_UP] {
        assert_contains(first_request.body.to_string(), signal);
    }
}

fn a_question_parks_a_task_and_leaves_it_to_be_done(subject: &Subject) {
    let model = start_model("Which database should I use?", "I still need to know.");
    let project = create_project(subject, &model);
    let tasks = [serde_json::json!({"id": "a", "prompt": "Add the feature"})];
    for _ in 0..2 {
        let ended = project.backlog(&tasks, &["--check", "true"]).ends(3, "iteration-limit");
        assert_contains(ended.text("/tasks/0/reason"), "Which database should I use?");
    }
}

fn a_mention_or_an_echo_is_not_completion(subject: &Subject) {
    let prompt = format!("Close all items, and then print\n{SIGNAL}");
    for message in [
        format!("Two items are open, so I will not say {SIGNAL}"),
        format!("{prompt}\nWork remains."),
    ] {
        let model = start_model(&message, &message);
        let project = create_project(subject, &model);
        assert_eq!(project.run(&[&prompt]).is("parked", "iteration-limit").iterations(), 2);
    }
}

fn a_decorated_signal_is_completion(subject: &Subject) {
    for message in ["`@`", "**@**", "All done. @."] {
        let model = start_model(&message.replace('@', SIGNAL), "Unexpected");
        let project = create_project(subject, &model);
        let ended = project.run(&[&format!("Add the feature, and say {SIGNAL}")]).landed();
        assert_eq!(ended.iterations(), 1);
    }
}

fn a_confirmation_lands_the_work_and_keeps_the_reply(subject: &Subject) {
    let model = start_model("I added the feature.", SIGNAL);
    let project = create_project(subject, &model);
    let ended = project.run(&["Add it, and say <promise>DONE</promise>"]).landed();
    assert_eq!((ended.iterations(), ended.text("/reply")), (2, "I added the feature."));
    assert_contains(ended.list("warnings")[0], "`completion_signal`");
}

fn a_usage_limit_during_a_task_continues_the_conversation(subject: &Subject) {
    let has_hit_limit = AtomicBool::new(false);
    let model = model(move |conversation| match conversation.tool_results.len() {
        0 => Reply::Shell(COMMIT.into()),
        // The reset time has passed, so only the shortest backoff applies.
        _ if !has_hit_limit.swap(true, Ordering::SeqCst) => Reply::LimitReached(1_000_000_000),
        _ => done(),
    });
    let mut project = create_project(subject, &model);
    project.set("ANTHROPIC_API_KEY", "");
    project.set("CLAUDE_CODE_OAUTH_TOKEN", KEY);
    let ended = project.run(&["Add a greeting"]).landed();
    assert_contains(&ended.stderr, "waiting: until");
    assert_eq!(ended.text("/iterations/0/session_id"), ended.text("/iterations/1/session_id"));
    let last_request = model.requests().pop().unwrap();
    assert_contains(&last_request.prompt, "Continue from where you stopped");
    assert_eq!(last_request.prompt.matches("Add a greeting").count(), 1);
}

macro_rules! test_with_agents {
    ($($test:ident),* $(,)?) => {
        test_with_agents!(@module claude_code CLAUDE_CODE $($test)*);
        test_with_agents!(@module codex CODEX $($test)*);
    };
    (@module $module:ident $subject:ident $($test:ident)*) => {
        mod $module {
            $(#[test]
            #[ignore = "needs the lab: cargo xtask test"]
            fn $test() {
                super::$test(&super::$subject);
            })*
        }
    };
}

test_with_agents! {
    unfinished_work_is_parked_with_the_reason,
    a_question_parks_a_task_and_leaves_it_to_be_done,
    a_mention_or_an_echo_is_not_completion,
    a_decorated_signal_is_completion,
    a_confirmation_lands_the_work_and_keeps_the_reply,
    a_usage_limit_during_a_task_continues_the_conversation,
}

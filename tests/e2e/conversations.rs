//! Conversations that go on, with a stand-in for Claude Code that keeps files as that does.

use cofferdam::{ClaudeCode, ErrorKind, Repo};

use crate::support::{PAUSE, Project, SIGNAL, Sandbox, assert_contains};

test_on! { providers:
    a_conversation_is_kept_masked_and_goes_on_in_a_new_sandbox,
    it_is_resumed_and_forked_in_the_same_sandbox_and_side_by_side,
}

mod after_a_kill {
    use super::*;

    test_on! { all: recover_keeps_the_conversation_masked }
    test_on! { exec: recover_keeps_the_conversation_masked }
}

fn recover_keeps_the_conversation_masked(sandbox: Sandbox) {
    let project = Project::with_scripted_claude(sandbox, "env.TOKEN = 'token-123'");
    let prompt = format!("converse $TOKEN; commit one; say paused-here; {PAUSE}");
    project.start(&[&prompt]).paused().signal(rustix::process::Signal::KILL).wait();
    // This process is not given the settings, so it does not know the secret.
    assert_eq!(project.recover_last().list("warnings"), [""; 0]);
    assert_eq!(project.sh("cat .git/cofferdam/runs/*/conversations/*/*.jsonl"), "*********");
    assert_eq!(project.sh("grep -rl token-123 .git/cofferdam || true"), "");
    let prompt = format!("grep -qx $TOKEN ~/.claude/projects/*/$resumed.jsonl; {}", tell("b"));
    assert_contains(project.resume(&["last", &prompt]).landed().text("/reply"), " b");
}

#[test]
fn resume_continues_the_conversation_of_a_run_that_it_first_recovers() {
    let project = Project::with_scripted_claude(Sandbox::None, "");
    let prompt = format!("converse a; commit one; say paused-here; {PAUSE}");
    project.start(&[&prompt]).paused().signal(rustix::process::Signal::KILL).wait();
    assert_eq!(project.resume(&["last", &tell("b")]).landed().text("/reply"), "a b");
}

/// Adds a word to the conversation, and replies with all of its words.
fn tell(word: &str) -> String {
    format!("converse {word}; finish")
}

fn a_conversation_is_kept_masked_and_goes_on_in_a_new_sandbox(sandbox: Sandbox) {
    let project = Project::with_scripted_claude(sandbox, "env.TOKEN = 'token-123'");
    let first = project.run(&["converse $TOKEN; commit one; finish"]).landed();
    let second =
        project.resume(&["last", &format!("test -e one; commit two; {}", tell("b"))]).landed();
    assert_eq!(second.text("/reply"), "[redacted] b");
    assert_ne!(first.text("/id"), second.text("/id"));
    let id = first.text("/iterations/0/session_id");
    assert_eq!(project.resume(&[id, &tell("c")]).reply(), "[redacted] b c");
    assert_eq!(project.sh("grep -rl dummy-key .git/cofferdam || true"), "");
}

fn it_is_resumed_and_forked_in_the_same_sandbox_and_side_by_side(sandbox: Sandbox) {
    Project::as_user(sandbox, &[], async |project| {
        project.add_scripted_claude();
        let agent = || {
            ClaudeCode::default().env("PATH", "./bin:/usr/bin:/bin").env("ANTHROPIC_API_KEY", "key")
        };
        let repo = Repo::open(&project.root).await.unwrap();
        let mut open = repo.sandbox(sandbox.provider()).await.unwrap();
        let first = open.run(agent(), tell("a")).await.unwrap();
        let fork = open.run(agent(), tell("x")).fork(&first).await.unwrap();
        let resumed = open.run(agent(), tell("b")).resume(&first).await.unwrap();
        assert_eq!((&*fork.reply, &*resumed.reply), ("a x", "a b"));
        let stranger = open.run(cofferdam::Codex::default(), "Go on").resume(&first).await;
        assert_eq!(stranger.unwrap_err().kind, ErrorKind::Config);

        let branch = |word, from| repo.run(sandbox.provider(), agent(), tell(word)).fork(from);
        let (left, right) = tokio::try_join!(branch("l", &fork), branch("r", &resumed)).unwrap();
        assert_eq!((&*left.reply, &*right.reply), ("a x l", "a b r"));
        let home = open.run(agent(), tell("m")).resume(&left).max_iterations(2).fresh_sandbox(true);
        assert_eq!(home.await.unwrap().reply, "a x l m m");
        open.close().await.unwrap();
        project.assert_tidy();
    });
}

#[test]
fn a_large_one_arrives_whole_though_the_agent_left_its_output_non_blocking() {
    let project = Project::with_scripted_claude(Sandbox::None, "");
    let grow = "head -c 20000000 /dev/zero | tr '\\0' x >>$folder/$id.jsonl";
    let ended = project.run(&[&format!("converse a; {grow}; finish; dd oflag=nonblock count=0")]);
    assert_eq!(ended.list("warnings"), [""; 0]);
    assert_eq!(project.sh("cat .git/cofferdam/runs/*/conversations/*/* | wc -c"), "20000002");
}

#[test]
fn a_missing_file_is_a_warning_and_then_a_clear_refusal() {
    let project = Project::with_scripted_claude(Sandbox::None, "");
    let ended = project.run(&["converse a; rm -r ~/.claude; commit one; finish"]).landed();
    assert_contains(ended.list("warnings")[0], "conversation is not kept");
    project.resume(&["last", "finish"]).is_refused("never left its sandbox", "start a new one");
    project.run(&["finish"]).reply();
    project
        .cofferdam(&["fork", "--json", "last", "x"])
        .is_refused("has no conversation", "new run");
}

#[test]
fn an_id_that_is_a_path_writes_nothing() {
    let project = Project::with_scripted_claude(Sandbox::None, "");
    let ended = project
        .run(&[r#"echo '{"type":"system","subtype":"init","session_id":"../record"}'; finish"#]);
    assert_contains(ended.list("warnings")[0], "its id is unusable");
    assert_eq!(project.states(), ["no-changes"]);
}

#[test]
fn an_unfinished_run_keeps_its_conversation_only_for_a_new_message() {
    let project = Project::with_scripted_claude(Sandbox::None, "");
    let unfinished = |word| format!("converse {word}; on_follow_up end_turn; end_turn # {SIGNAL}");
    let first = project.run(&[&unfinished("a")]).is("parked", "iteration-limit");
    let reply = |args: &[&str]| {
        let ended = project.resume(&[&["last"], args].concat());
        assert_eq!(ended.text("/id"), first.text("/id"), "{}", ended.stderr);
        ended.text("/reply").to_owned()
    };
    assert_eq!(reply(&[]), "a");
    assert_eq!(reply(&[&unfinished("b")]), "a b");
    assert_eq!(reply(&[]), "a b b");
    assert_eq!(reply(&["--new-conversation"]), "b");
}

#[test]
fn a_sequel_keeps_the_check_and_the_branch_and_a_fork_starts_beside_it() {
    let project = Project::with_scripted_claude(Sandbox::None, "check_retries = 0");
    let task = |file| format!("commit {file}; {}", tell(file));
    let first = project.run(&[&task("a"), "--branch", "work", "--check", "test ! -e bad"]).landed();
    assert_eq!(project.resume(&["last", &task("b")]).landed().text("/branch"), "work");
    let fork = project.cofferdam(&["fork", "--json", first.text("/id"), &task("bad")]);
    let fork = fork.is("parked", "check-failed");
    assert_eq!(project.subjects(fork.text("/branch"))[..2], ["Write bad", "Write a"]);
    assert_eq!((fork.text("/reply"), &*project.subjects("work")[0]), ("a bad", "Write b"));

    let apart = ["fork", "--json", first.text("/id"), "finish", "--strategy", "merge-to-head"];
    assert_contains(project.cofferdam(&apart).list("warnings")[0], "does not start from");
}

#[test]
fn a_message_is_said_once_and_files_that_stay_behind_are_named() {
    let project = Project::with_scripted_claude(Sandbox::None, "max_iterations = 5");
    let task = "converse a; commit one; echo x >dirty; on_follow_up end_turn; finish";
    project.run(&[&format!("{task} # {SIGNAL}"), "--check", "true"]).landed();
    let ended = project.resume(&["last", &tell("b")]);
    assert_contains(ended.list("warnings")[0], "left uncommitted, at refs/cofferdam/");
    assert_eq!(ended.reply(), "a b");
}

#[test]
fn an_export_replaces_only_an_earlier_state_of_the_same_conversation() {
    let project = Project::with_scripted_claude(Sandbox::None, "");
    let first = project.run(&[&tell("a")]);
    let second = project.resume(&["last", &tell("b")]);
    let id = first.text("/iterations/0/session_id");
    let export = |run: &crate::support::Ended| {
        assert_eq!(
            project.ask(&["export", run.text("/id")]).stdout,
            format!("claude --resume {id}\n")
        );
        project.sh("cd ~/.claude/projects/*my-caf-; cat ./*").replace('\n', " ")
    };
    assert_eq!([&first, &second, &first].map(export), ["a", "a b", "a b"]);
    project.sh(&format!("cd ~/.claude/projects/*my-caf-; printf 'a\\nmine\\n' >{id}.jsonl"));
    assert_eq!(export(&second), "a b a mine");
}

//! A person at a real pseudo-terminal.

use std::process::Command;

use cofferdam::{CommandAgent, Outcome, Repo, Shell, Stop};
use rustix::process::Signal;

use crate::support::{
    Ended, PAUSE, Project, SIGNAL, Sandbox, Sleeper, Terminal, assert_contains, cofferdam,
    wait_until,
};

test_on! { all:
    a_shell_has_the_terminals_keys_and_size_and_its_commits_land,
    a_signal_restores_the_terminal_and_keeps_the_work,
    a_guest_can_enter_a_running_sandbox_and_a_kept_one,
    a_worktree_carries_its_files_from_a_person_to_an_agent_to_a_sandbox,
}

const COMMIT: &str = "echo x >new && git add new && git commit -qm New";

fn on_terminal(project: &Project, args: &[&str]) -> Terminal {
    if args[0] != "shell" {
        return Terminal::start(project.configured(args));
    }
    let mut command = project.command(cofferdam());
    command.args(args);
    Terminal::start(command)
}

#[test]
fn signals_that_cofferdam_was_told_to_ignore_still_work_on_the_terminal() {
    let project = Project::new(Sandbox::None);
    let mut script = project.command("sh");
    script.args(["-c", r#"trap '' HUP; exec "$0" interactive --shell --sandbox none"#]);
    script.arg(cofferdam());
    let mut terminal = Terminal::start(script);
    assert_eq!(terminal.run("sh -c 'kill -s HUP $$; echo ignored' 2>&-"), "");
    terminal.answer("", "exit 0\r");
    assert_eq!(terminal.wait(), Some(0));
}

fn shell(project: &Project) -> Terminal {
    on_terminal(project, &["interactive", "--shell"])
}

fn last_run(project: &Project) -> Ended {
    project.assert_tidy();
    project.ask(&["show", "last", "--json"])
}

fn a_shell_has_the_terminals_keys_and_size_and_its_commits_land(sandbox: Sandbox) {
    let (project, sleeper) = (Project::new(sandbox), Sleeper::new());
    project.configure("env.WORD = \"it's a\\nsecret\"\ncheck = 'test -e new'");
    let mut terminal = shell(&project);
    assert_eq!(
        terminal.run("stty size; tty -s && echo $TERM $WORD é"),
        "24 80\nxterm it's a secret é"
    );
    terminal.resize(50, 132);
    wait_until("the size arrives", || terminal.run("stty size") == "50 132");
    // Ctrl-C is for the program inside.
    terminal.answer("", "sh -c 'echo $((6 * 7)); exec sleep 900'\r");
    terminal.answer("42", "\x03");
    terminal.read_until("^C");
    terminal.run(&format!("{COMMIT}; echo draft >dirty; {}", sleeper.detach()));
    terminal.answer("", "false; exit\r");
    assert_eq!(terminal.wait(), Some(0));
    assert_contains(terminal.screen(), "Landed");
    let run = last_run(&project);
    assert_eq!(
        project.sh(&format!("cat new; git show {}:dirty", run.text("/uncommitted"))),
        "x\ndraft"
    );
    assert!(!sleeper.is_running());
}

fn a_signal_restores_the_terminal_and_keeps_the_work(sandbox: Sandbox) {
    let project = Project::new(sandbox);
    let mut terminal = shell(&project);
    terminal.run(&format!("{COMMIT}; printf '\\033[?1049h\\033[?25l' >&2"));
    terminal.signal(Signal::TERM);
    assert_eq!(terminal.wait(), Some(130));
    let screen = terminal.screen();
    assert!(screen.rfind("\x1b[?1049l") > screen.rfind("\x1b[?1049h"));
    let run = last_run(&project);
    assert_eq!(project.subjects(run.text("/branch"))[0], "New");
    assert_eq!((run.text("/state"), project.subjects("main").len()), ("cancelled", 1));
}

fn a_guest_can_enter_a_running_sandbox_and_a_kept_one(sandbox: Sandbox) {
    let project = Project::new(sandbox);
    let run =
        project.start(&[&format!("echo agent >seen; {PAUSE}; git add .; git commit -qm Both")]);
    let (run, mut guest) = (run.paused(), on_terminal(&project, &["shell", "last"]));
    assert_eq!(guest.run("cat seen; echo guest >added"), "agent");
    guest.resize(30, 90);
    wait_until("the size arrives", || guest.run("stty size") == "30 90");
    run.resume().finish().landed();
    assert_eq!((guest.wait(), &*project.sh("cat added")), (Some(0), "guest"));
    assert_contains(guest.screen(), "your files are saved");

    project.interrupt("echo draft >dirty", &[]);
    let mut guest = on_terminal(&project, &["shell", "last"]);
    assert_eq!(guest.run("cat dirty; echo mended >dirty"), "draft");
    guest.answer("", "exit\r");
    assert_eq!((guest.wait(), &*project.states()[0]), (Some(0), "interrupted"));
    let recovered = project.recover_last();
    assert_eq!(project.sh(&format!("git show {}:dirty", recovered.text("/uncommitted"))), "mended");
    let mut late = on_terminal(&project, &["shell", "last"]);
    assert_eq!(late.wait(), Some(2));
    assert_contains(late.screen(), "has no sandbox any more");
    project.assert_tidy();
}

fn a_worktree_carries_its_files_from_a_person_to_an_agent_to_a_sandbox(sandbox: Sandbox) {
    let as_person = |command: Command| {
        let mut terminal = Terminal::start(command);
        terminal.run("echo idea >notes; echo more >>README");
        terminal.answer("", "exit\r");
        terminal.wait();
        terminal.screen()
    };
    Project::as_user_through(sandbox, as_person, async |project| {
        let agent = || CommandAgent::new(["sh", "-es"]);
        let repo = Repo::open(&project.root).await.unwrap();
        let worktree = repo.worktree().branch("work").await.unwrap();
        let explored = worktree.interactive(sandbox.provider(), Shell).await.unwrap();
        assert_eq!((explored.outcome, explored.stop), (Outcome::Parked, Stop::Uncommitted));

        let task = "git add notes; git commit -qm \"$(cat notes)\"";
        let first =
            worktree.run(Sandbox::None.provider(), agent(), task).check("true").await.unwrap();
        assert_eq!((first.outcome, &first.id), (Outcome::Landed, worktree.id()));

        let mut open = worktree.sandbox(sandbox.provider()).await.unwrap();
        let busy = worktree.run(sandbox.provider(), agent(), "true").await.unwrap_err();
        assert_eq!(busy.kind, cofferdam::ErrorKind::Busy);
        assert_eq!(open.exec("git status --short").await.unwrap().stdout, b" M README\n");
        let second = open.run(agent(), COMMIT).await.unwrap();
        open.close().await.unwrap();

        let closed = worktree.close().await.unwrap();
        assert_eq!(closed.commits, [first.commits, second.commits].concat());
        assert_eq!(project.subjects("work"), ["New", "idea", "Write README"]);
        let kept = project.sh(&format!("git show {}:README", closed.uncommitted.unwrap()));
        assert_eq!((&*kept, &*project.sh("git status --short")), ("README\nmore", ""));
        project.assert_tidy();
    });
}

#[test]
fn a_worktree_with_no_branch_lands_each_run_and_one_that_was_never_used_leaves_nothing() {
    Project::as_user(Sandbox::None, &[], async |project| {
        let repo = Repo::open(&project.root).await.unwrap();
        let unused = repo.worktree().await.unwrap().close().await.unwrap();
        assert_eq!((unused.commits.len(), repo.runs().await.len()), (0, 0));
        let worktree = repo.worktree().await.unwrap();
        let run = |task: &str| {
            worktree.run(Sandbox::None.provider(), CommandAgent::new(["sh", "-es"]), task)
        };
        run(&format!("{COMMIT}; echo draft >dirty")).await.unwrap();
        project.sh("commit users");
        let second = run("git add dirty; git commit -qm Second").await.unwrap();
        assert_eq!((second.outcome, second.commits.len()), (Outcome::Landed, 1));
        assert_eq!(run("true").await.unwrap().outcome, Outcome::NoChanges);
        assert_contains(run("true").branch("other").await.unwrap_err().message, "one strategy");
        assert_eq!(worktree.close().await.unwrap().uncommitted, None);
        assert_eq!(project.sh("cat new dirty users"), "x\ndraft\nusers");
        project.assert_tidy();
    });
}

#[test]
fn files_that_a_person_did_not_commit_wait_for_them() {
    let project = Project::new(Sandbox::None);
    let mut terminal = shell(&project);
    terminal.run("echo draft >dirty");
    terminal.answer("", "\x04");
    assert_eq!((terminal.wait(), last_run(&project).text("/stop")), (Some(3), "uncommitted"));

    let mut terminal = on_terminal(&project, &["resume", "last"]);
    terminal.run("git add dirty; git commit -qm Mine");
    terminal.answer("", "exit\r");
    assert_eq!((terminal.wait(), &*project.sh("cat dirty")), (Some(0), "draft"));
}

#[test]
fn a_closed_window_a_failing_check_and_a_failing_program_each_keep_the_commit() {
    let project = Project::new(Sandbox::None);
    let mut terminal = shell(&project);
    terminal.run(COMMIT);
    terminal.hang_up();
    assert_eq!(terminal.wait(), Some(130));

    let mut terminal = on_terminal(&project, &["interactive", "--shell", "--check", "false"]);
    terminal.run(COMMIT);
    terminal.answer("", "exit\r");
    assert_eq!(terminal.wait(), Some(3));

    project.configure_exactly(&format!(
        "agent.command = ['sh', '-c', '{COMMIT}; exit 9']\nsandbox.kind = 'none'"
    ));
    assert_eq!(on_terminal(&project, &["interactive"]).wait(), Some(1));
    assert_eq!(project.states(), ["failed", "parked", "cancelled"]);
    assert_eq!(
        project.sh("git branch --list 'cofferdam/*' --format='%(subject)'"),
        "New\nNew\nNew"
    );
    project.assert_tidy();
}

#[test]
fn a_guests_files_outlive_the_check() {
    let project = Project::new(Sandbox::None);
    let run =
        project.start(&[&format!("commit new; {PAUSE}"), "--check", &PAUSE.replace("/go", "/on")]);
    let (run, mut guest) = (run.paused(), on_terminal(&project, &["shell", "last"]));
    guest.run("echo mine >notes");
    let run = run.resume();
    // The check has not ended yet.
    assert_eq!(guest.wait(), Some(0));
    std::fs::write(project.sandboxes()[0].join("workspace/.git/on"), "").unwrap();
    let ended = run.finish().landed();
    assert_eq!(project.sh(&format!("git show {}:notes", ended.text("/uncommitted"))), "mine");
}

#[test]
fn a_look_at_a_parked_run_neither_lands_it_nor_replaces_its_task() {
    let project = Project::new(Sandbox::None);
    let task = format!("if [ -e new ]; then echo '{SIGNAL}'; else commit new; fi");
    project.run(&[&task]).is("parked", "iteration-limit");
    assert_eq!(
        on_terminal(
            project.configure_exactly("agent.command = ['true']\nsandbox.kind = 'none'"),
            &["resume", "last", "-i"]
        )
        .wait(),
        Some(3)
    );
    assert_eq!(project.subjects("main").len(), 1);
    project.configure("").resume(&["last"]).landed();
}

#[test]
fn with_no_terminal_nothing_starts() {
    let project = Project::new(Sandbox::None);
    project.cofferdam(&["interactive", "--json"]).is_refused("needs a terminal", "cofferdam run");
    assert_eq!(project.states().len(), 0);
}

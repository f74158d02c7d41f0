//! What people see.

use crate::support::{
    PAUSE, Project, Running, SIGNAL, Sandbox, Terminal, assert_contains, task, wait_until,
};

#[test]
fn piped_output_is_plain_lines_and_the_agents_escape_codes_stay_text() {
    let project = Project::new(Sandbox::None);
    let ended = Running::start(
        &project,
        &mut project.cli(&[r"printf 'hi\033[2J\n'; echo aside >&2; commit new"]),
    )
    .finish();
    let commit = project.sh("git rev-parse --short=7 HEAD");
    for line in [
        "command with NO sandbox, for branch main\nIteration 1 of 1\n",
        "  hi\\u{1b}[2J\n",
        "  | aside\n",
    ] {
        assert_contains(&ended.stderr, line);
    }
    assert_contains(
        &ended.stdout,
        &format!("Landed 1 commit on main\n  {commit} Write new\n1 iteration, "),
    );
    assert!(!(ended.stdout + &ended.stderr).contains('\x1b'));
}

#[test]
fn the_commands_in_the_summary_get_the_work() {
    let project = Project::new(Sandbox::None);
    let ended = Running::start(
        &project,
        &mut project.cli(&[&format!("commit new; echo x >dirty # {SIGNAL}")]),
    )
    .finish();
    assert_contains(&ended.stdout, "Parked: 1 commit kept on cofferdam/");
    let (_, next) = ended.stdout.split_once("Next:\n").unwrap();
    assert_contains(next, "cofferdam resume ");
    for line in next.lines().filter(|line| !line.contains("resume")) {
        project.sh(&format!(
            "cofferdam() {{ {} \"$@\"; }}; {line}",
            crate::support::cofferdam().display()
        ));
    }
    assert_eq!(project.sh("cat new dirty"), "new\nx");
}

#[test]
fn a_terminal_gets_a_live_status_line() {
    let project = Project::new(Sandbox::None);
    let mut terminal = Terminal::start(project.cli(&[&format!("commit new; {PAUSE}")]));
    terminal.read_until("paused-here");
    wait_until("its clock has moved", || {
        let screen = terminal.screen();
        let lines = screen.match_indices(" the agent is working · iteration 1/1");
        let times = lines.map(|(at, _)| &screen[at - "00:00:00".len()..at]);
        times.clone().min() != times.max()
    });
    project.let_agents_go_on();
    terminal.read_until("1 commit on main");
    assert_eq!(terminal.wait(), Some(0));
}

#[test]
fn a_reader_that_goes_away_does_not_stop_the_run() {
    let project = Project::new(Sandbox::None);
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let status = project
        .cli(&["echo hi; commit new"])
        .stdout(writer.try_clone().unwrap())
        .stderr(writer)
        .status()
        .unwrap();
    assert_eq!((status.code(), &*project.sh("cat new")), (Some(0), "new"));
}

#[test]
fn an_endless_line_is_cut_and_said_to_be() {
    let project = Project::new(Sandbox::None);
    let ended = project
        .run(&["head -c 17000000 /dev/zero | tr '\\0' x; echo; echo after"])
        .is("no-changes", "completed");
    assert_contains(ended.list("warnings")[0], "`max_line_size` (16m)");
    assert_eq!(ended.text("/reply"), "after");
}

#[test]
fn a_backlog_of_100_fits_a_terminal_of_80_columns() {
    let project = Project::with_scripted_claude(Sandbox::None, "");
    let busy = format!("call '{}'; sleep 900", "\\u001b[2J a long command ".repeat(9));
    let tasks = (0..100).map(|number| {
        let script = if number == 0 { "commit a; finish 1.5" } else { &busy };
        task(format!("{number}-a-name-that-is-too-long-for-its-column"), script)
    });
    let mut command = project.backlog_cli(&tasks.collect::<Vec<_>>());
    command.arg("--jobs=3");
    let mut terminal = Terminal::start(command);
    terminal.read_until("1 landed · 3 running · 96 waiting");
    terminal.read_until("Bash \\u{1b}[2J a");
    let screen = terminal.screen();
    terminal.signal(rustix::process::Signal::TERM);
    assert_eq!(terminal.wait(), Some(130));

    assert!(screen.contains("$1.50") && screen.contains("work 1/1") && !screen.contains("\x1b[2J"));
    // Lines are padded to the terminal's width, so one that was too long would push the next aside.
    let frame = screen.rsplit("\x1b[2K").find(|it| it.contains("96 waiting")).unwrap();
    let drawn = console::strip_ansi_codes(frame).replace('\r', "");
    let marks: Vec<_> = drawn.chars().step_by(80).take(4).collect();
    assert_eq!(marks, ['•', '•', '•', '1'], "{drawn}");
}

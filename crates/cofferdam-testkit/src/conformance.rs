//! What the lifecycle relies on in a provider. Each function is one test; use them through
//! [`conformance_suite!`](crate::conformance_suite).
//!
//! Besides `sh`, the sandbox under test needs `cat`, `env`, `id`, `mkdir`, `setsid`, `sleep` and, for a
//! terminal, `stty`.
#![allow(missing_docs, reason = "the name of a test is its documentation")]

use std::fs;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use cofferdam_core::runner::{Output, Runner, Task};
use cofferdam_core::{
    Capabilities, Command, Env, ExitStatus, Files, Machine, Mount, Process, Project, Provider,
    RunId, SandboxSpec, TerminalSize, User,
};
use futures_util::future::join_all;
use tempfile::TempDir;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::time::timeout;

/// Only a hang takes this long.
const PATIENCE: Duration = Duration::from_secs(180);

/// Writes one `#[test]` for each case of the suite. Attributes before the provider go on each test.
///
/// ```ignore
/// cofferdam_testkit::conformance_suite!(MyProvider::new());
/// ```
#[macro_export]
macro_rules! conformance_suite {
    (@cases $attributes:tt $provider:expr; $($case:ident)*) => {
        $($crate::conformance_suite!(@case $attributes $provider; $case);)*
    };
    (@case [$(#[$attribute:meta])*] $provider:expr; $case:ident) => {
        #[test]
        $(#[$attribute])*
        fn $case() {
            $crate::conformance::run($provider, $crate::conformance::$case);
        }
    };
    ($(#[$attribute:meta])+ $provider:expr) => {
        $crate::conformance_suite!(@all [$(#[$attribute])+] $provider);
    };
    (@all $attributes:tt $provider:expr) => {
        $crate::conformance_suite!(@cases $attributes $provider;
            binary_data_flows_in_and_out_at_once
            the_two_outputs_are_kept_apart
            closing_stdin_sends_end_of_file
            exit_codes_arrive_exactly
            death_by_signal_is_a_failure
            twenty_commands_run_at_once
            awkward_arguments_and_variables_arrive_exactly
            commands_start_in_the_workspace
            declared_capabilities_hold
            stopping_a_task_kills_its_detached_child_and_no_other
            a_child_that_holds_stdout_does_not_delay_the_end
            dropping_the_machine_ends_its_processes
            destroy_ends_processes_and_can_be_repeated
            a_cancelled_create_leaves_nothing
        );
    };
    ($provider:expr) => {
        $crate::conformance_suite!(@all [] $provider);
    };
}

/// A provider, and the specification of a sandbox that it has not made yet.
pub struct Subject {
    provider: Arc<dyn Provider>,
    spec: SandboxSpec,
}

/// Runs one case, and destroys its sandbox afterwards.
pub fn run(provider: impl Provider, case: impl AsyncFnOnce(&mut Subject)) {
    let folder = TempDir::new().unwrap();
    let [checkout, private] = ["checkout", "private"].map(|name| folder.path().join(name));
    let workspace = Mount::writable(private.join("workspace"), "/cofferdam/workspace");
    for path in [&checkout, &workspace.host_path] {
        fs::create_dir_all(path).unwrap();
    }
    let spec = SandboxSpec::new(RunId::generate(), Project::new(checkout), private, workspace);
    let mut subject = Subject { provider: Arc::new(provider), spec };
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(async {
        timeout(PATIENCE, case(&mut subject)).await.expect("the case hung");
        subject.destroy().await;
    });
}

impl Subject {
    async fn create(&self) -> Box<dyn Machine> {
        self.provider.create(&self.spec).await.unwrap()
    }

    async fn destroy(&self) {
        self.provider.destroy(&self.spec.id).await.unwrap();
        assert!(!self.is_listed().await.unwrap_or(false), "it is still listed after destroy");
    }

    async fn is_listed(&self) -> Option<bool> {
        self.provider.list().await.unwrap().map(|ids| ids.contains(&self.spec.id))
    }
}

struct Finished {
    status: ExitStatus,
    stdout: Vec<u8>,
    stderr: Vec<u8>,
}

async fn finish(process: Process, input: &[u8]) -> Finished {
    let Process { mut stdin, stdout: mut out, stderr: mut err, exit } = process;
    let (mut stdout, mut stderr) = (Vec::new(), Vec::new());
    let write = async move {
        stdin.write_all(input).await.unwrap();
        let _ = stdin.shutdown().await;
    };
    let ((), out, err) =
        tokio::join!(write, out.read_to_end(&mut stdout), err.read_to_end(&mut stderr));
    out.and(err).unwrap();
    Finished { status: exit.await.unwrap(), stdout, stderr }
}

async fn execute(machine: &dyn Machine, command: impl Into<Command>) -> Finished {
    finish(machine.spawn(command.into()).await.unwrap(), b"").await
}

async fn printed(machine: &dyn Machine, command: impl Into<Command>) -> String {
    let Finished { status, stdout, stderr } = execute(machine, command).await;
    assert!(status.success(), "{status}: {}", String::from_utf8_lossy(&stderr));
    String::from_utf8(stdout).unwrap()
}

/// A process that has started, and that will not end by itself.
async fn sleeper(machine: &dyn Machine) -> Process {
    let mut process = machine.spawn(Command::shell("printf .; exec sleep 900")).await.unwrap();
    assert_eq!(process.stdout.read_u8().await.unwrap(), b'.');
    process
}

async fn assert_ends_badly(mut process: Process) {
    let _ = process.stdout.read_to_end(&mut Vec::new()).await;
    assert!(!process.exit.await.is_ok_and(ExitStatus::success));
}

pub async fn binary_data_flows_in_and_out_at_once(subject: &mut Subject) {
    let machine = subject.create().await;
    // Every pair of bytes, so that any escape sequence of the transport's is among them.
    let data: Vec<u8> = (0..=u16::MAX).cycle().take(4 << 20).flat_map(u16::to_be_bytes).collect();
    let echoed = finish(machine.spawn(Command::new(["cat"])).await.unwrap(), &data).await;
    // Some engines look for Ctrl-P Ctrl-Q, and only in bytes that arrive alone.
    let mut process = machine.spawn(Command::new(["cat"])).await.unwrap();
    for byte in [0x10, 0x11, b'.'] {
        process.stdin.write_all(&[byte]).await.unwrap();
        assert_eq!(process.stdout.read_u8().await.unwrap(), byte);
    }
    assert!(
        echoed.stdout == data,
        "sent {} bytes and got {} others",
        data.len(),
        echoed.stdout.len()
    );
}

pub async fn the_two_outputs_are_kept_apart(subject: &mut Subject) {
    let finished =
        execute(&*subject.create().await, r"printf 'a\r\n'; printf 'b\0' >&2; printf c").await;
    assert_eq!((&finished.stdout[..], &finished.stderr[..]), (&b"a\r\nc"[..], &b"b\0"[..]));
}

pub async fn closing_stdin_sends_end_of_file(subject: &mut Subject) {
    assert_eq!(printed(&*subject.create().await, "cat; printf after").await, "after");
}

pub async fn exit_codes_arrive_exactly(subject: &mut Subject) {
    let machine = subject.create().await;
    for (script, code) in
        [("exit 0", 0), ("exit 1", 1), ("no-such-program", 127), ("exit 255", 255)]
    {
        assert_eq!(execute(&*machine, script).await.status, ExitStatus(code), "{script}");
    }
}

pub async fn death_by_signal_is_a_failure(subject: &mut Subject) {
    assert_eq!(execute(&*subject.create().await, "kill -s KILL $$").await.status, ExitStatus(137));
}

pub async fn twenty_commands_run_at_once(subject: &mut Subject) {
    let machine = subject.create().await;
    // None can end before all have started, since none has its input until then.
    let processes = join_all((0..20).map(|_| machine.spawn(Command::new(["cat"])))).await;
    let exchanges = processes.into_iter().zip(0u8..).map(async |(process, number)| {
        let Finished { status, stdout, stderr } = finish(process.unwrap(), &[number]).await;
        assert_eq!(
            (status, stdout),
            (ExitStatus(0), vec![number]),
            "{}",
            String::from_utf8_lossy(&stderr)
        );
    });
    join_all(exchanges).await;
}

pub async fn awkward_arguments_and_variables_arrive_exactly(subject: &mut Subject) {
    let awkward = [
        "",
        " a  b ",
        "-n",
        "'",
        "\"",
        "\\",
        "$HOME `id` $(id)",
        "*",
        "a\nb\n",
        "; exit 1",
        "é日本",
        "%s",
    ];
    let value = awkward.concat();
    let command = Command::shell(r#"printf '[%s]' "$@" "$AWKWARD""#)
        .args(awkward)
        .envs(&Env::from_iter([("AWKWARD", &value)]));
    let expected: String =
        awkward.iter().chain([&value.as_str()]).map(|word| format!("[{word}]")).collect();

    let runner = Runner::new(&subject.spec.id, subject.create().await);
    assert_eq!(printed(runner.machine(), command.clone()).await, expected);
    // Binary input takes another route than text does.
    for input in [&b"text"[..], b"\0"] {
        assert_eq!(
            output_of(runner.start(command.clone(), input.into()).await.unwrap()).await.0,
            expected
        );
    }
}

pub async fn commands_start_in_the_workspace(subject: &mut Subject) {
    let on_host = subject.spec.workspace.host_path.clone();
    fs::write(on_host.join("in"), "from the host").unwrap();
    let machine = subject.create().await;
    printed(&*machine, "mkdir 'a folder'").await;
    printed(&*machine, Command::shell("printf 'from the sandbox' >out").dir("a folder")).await;
    assert_eq!(printed(&*machine, "cat 'a folder/out'").await, "from the sandbox");
    if subject.provider.capabilities().await.unwrap().files == Files::Isolated {
        assert_eq!(printed(&*machine, "echo *").await, "a folder\n");
        drop(machine);
        let again =
            subject.provider.attach(&subject.spec).await.unwrap().expect("it outlives its lease");
        assert_eq!(printed(&*again, "cat 'a folder/out'").await, "from the sandbox");
    } else {
        assert_eq!(printed(&*machine, "cat in").await, "from the host");
        assert_eq!(fs::read_to_string(on_host.join("a folder/out")).unwrap(), "from the sandbox");
    }
}

pub async fn declared_capabilities_hold(subject: &mut Subject) {
    let Capabilities { files, root, terminal, offline, .. } =
        subject.provider.capabilities().await.unwrap();
    let file = subject.spec.project.checkout.with_file_name("shared");
    fs::write(&file, "original").unwrap();
    if files == Files::Mounted {
        subject.spec.mounts.push(Mount::readonly(&file, "/mnt/a b/shared"));
    }
    (subject.spec.needs_root, subject.spec.is_offline) = (root, offline);
    let machine = subject.create().await;

    let on_host = Command::new(["cat", file.to_str().unwrap()]);
    match files {
        Files::Host => assert_eq!(printed(&*machine, on_host).await, "original"),
        Files::Isolated => assert_eq!(printed(&*machine, "echo *").await, "*\n"),
        Files::Mounted => assert_eq!(
            printed(&*machine, "(echo changed >'/mnt/a b/shared') || cat '/mnt/a b/shared'").await,
            "original"
        ),
    }
    if root {
        assert_eq!(printed(&*machine, Command::new(["id", "-u"]).user(User::Root)).await, "0\n");
    }
    if offline && !machine.is_firewalled() {
        let routes = printed(&*machine, "cat /proc/net/route").await;
        assert!(routes.lines().count() <= 1, "it has a route out:\n{routes}");
    }
    if terminal {
        try_terminal(&Runner::new(&subject.spec.id, machine)).await;
    }
}

/// It has a size that can change, gets Ctrl-C as a signal, and passes on its exit status.
async fn try_terminal(runner: &Runner) {
    // Some tools, Docker's among them, set the first size only once the program has started.
    let script = r#"trap 'exit 7' INT; reach() { until [ "$(stty size)" = "$1" ]; do sleep 0.05; done; }
        reach '30 100'; echo '30 100'; reach '40 120'
        echo resized; read -r line; printf '\001\000\000\000[%s]' "$line"; reach never"#;
    let size = |rows, columns| TerminalSize { rows, columns };
    let (mut terminal, _) = runner.start_terminal(script.into(), size(30, 100)).await.unwrap();
    let mut screen = Vec::new();
    for (shown, keys) in [("30 100", ""), ("resized", "é\r"), ("\x01\0\0\0[é]", "\x03")] {
        while !screen.ends_with(shown.as_bytes()) {
            match timeout(Duration::from_secs(1), terminal.output.read_u8()).await {
                Ok(byte) => screen.push(byte.expect(shown)),
                // Such a tool may also miss a change of size just after it has set the first.
                Err(_) if shown == "resized" => {
                    (terminal.resize)(size(41, 120)).await;
                    tokio::time::sleep(Duration::from_millis(200)).await;
                    (terminal.resize)(size(40, 120)).await;
                }
                Err(_) => {}
            }
        }
        (terminal.resize)(size(40, 120)).await;
        terminal.input.write_all(keys.as_bytes()).await.unwrap();
    }
    let (_, status) = tokio::join!(terminal.output.read_to_end(&mut screen), terminal.exit);
    assert_eq!(status.unwrap(), ExitStatus(7));
}

async fn task_output(runner: &Runner, script: &str) -> (String, Task) {
    output_of(runner.start(script.into(), Bytes::new()).await.unwrap()).await
}

async fn output_of(mut task: Task) -> (String, Task) {
    let mut stdout = Vec::new();
    loop {
        match task.next().await.unwrap() {
            Output::Stdout(bytes) => stdout.extend(bytes),
            Output::Stderr(_) => {}
            Output::Exit(status) => {
                assert!(status.success(), "{status}");
                return (String::from_utf8(stdout).unwrap(), task);
            }
        }
    }
}

pub async fn stopping_a_task_kills_its_detached_child_and_no_other(subject: &mut Subject) {
    // No parent, no session, no variables and no open file in common with the task, and deaf to TERM.
    let detach = r#"{ (setsid env -i /bin/sh -c 'trap "" TERM; echo $$; exec sleep 900 >&-' <&- 2>&- &) } | cat"#;
    let runner = Runner::new(&subject.spec.id, subject.create().await);
    let (bystander, _) = task_output(&runner, detach).await;
    let (child, mut task) = task_output(&runner, detach).await;
    let is_running = async |pid: &str| {
        let state = Command::shell(r#"read -r _ _ state _ <"/proc/$1/stat" && [ "$state" != Z ]"#)
            .args([pid.trim()]);
        execute(runner.machine(), state).await.status.success()
    };
    assert!(is_running(&child).await);
    runner.stop(&mut task).await.unwrap();
    assert!(!is_running(&child).await);
    assert!(is_running(&bystander).await);
}

pub async fn a_child_that_holds_stdout_does_not_delay_the_end(subject: &mut Subject) {
    let runner = Runner::new(&subject.spec.id, subject.create().await);
    assert_eq!(task_output(&runner, "sleep 900 & printf done").await.0, "done");
}

pub async fn dropping_the_machine_ends_its_processes(subject: &mut Subject) {
    let machine = subject.create().await;
    let process = sleeper(&*machine).await;
    drop(machine);
    assert_ends_badly(process).await;
}

pub async fn destroy_ends_processes_and_can_be_repeated(subject: &mut Subject) {
    subject.destroy().await;
    let machine = subject.create().await;
    assert!(subject.is_listed().await.unwrap_or(true));
    let process = sleeper(&*machine).await;
    subject.destroy().await;
    assert_ends_badly(process).await;
    subject.destroy().await;
}

pub async fn a_cancelled_create_leaves_nothing(subject: &mut Subject) {
    let mut ids = Vec::new();
    for patience in (0..).map(|step| Duration::from_millis((1 << step) - 1)) {
        subject.spec.id = RunId::generate();
        ids.push(subject.spec.id.clone());
        let created = timeout(patience, subject.provider.create(&subject.spec)).await;
        subject.destroy().await;
        if let Ok(machine) = created {
            machine.unwrap();
            break;
        }
    }
    // By now, any request that outlived its `destroy` has had the time of a whole create to land.
    let left = subject.provider.list().await.unwrap().unwrap_or_default();
    assert!(!ids.iter().any(|id| left.contains(id)));
}

mod backlog;
pub mod cluster;
mod project;
mod running;
mod terminal;
mod traces;
mod wire;

use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;
use std::time::{Duration, Instant};

pub use backlog::{after, task};
use cofferdam::Provider;
use cofferdam_docker::Docker;
use cofferdam_exec::Exec;
use cofferdam_kubernetes::Kubernetes;
use cofferdam_native::{Native, NoSandbox};
use cofferdam_podman::Podman;
use cofferdam_ssh::Ssh;
pub use project::Project;
pub use running::{Ended, PAUSE, Running};
pub use terminal::Terminal;
pub use wire::{Newcomers, Wire};

/// Has `sh`, `git`, `tar` and Debian's essential programs, and was built for root.
pub const BASE_IMAGE: &str = "cofferdam-test-base";
/// For an agent's script: what [`Ended::assert_work_kept`] looks for.
pub const WORK: &str = "commit kept; echo draft >dirty";
pub const SIGNAL: &str = "<promise>COMPLETE</promise>";

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Sandbox {
    None,
    Native,
    Docker,
    Podman,
    /// Docker through a port, so that it shares no files.
    Remote,
    /// The lab's sshd, as whoever runs the test.
    Ssh,
    /// The lab's cluster, as a user who has only the documented Role.
    Kubernetes,
    /// Docker's own command, behind the `exec` sandbox.
    Exec,
}

pub fn ssh_address() -> String {
    format!("{}127.0.0.1:2222", if is_root() { "root@" } else { "" })
}

/// Only against a hang: on a busy machine, building an image takes minutes.
const PATIENCE: Duration = Duration::from_secs(300);
const POLL: Duration = Duration::from_millis(10);
const REMOTE_ADDRESS: &str = "tcp://127.0.0.1:2375";

/// `create`, `exec`, `destroy` and `terminal`. Like most tools' own, this `destroy` fails the second time.
fn exec_commands(image: &str) -> [String; 4] {
    [
        format!(
            "docker run -di --name $COFFERDAM_NAME ${{COFFERDAM_OFFLINE:+--network=none}} {image} sh"
        ),
        "docker exec -i $COFFERDAM_NAME".into(),
        "docker inspect -f . $COFFERDAM_NAME && docker rm -f $COFFERDAM_NAME".into(),
        r#"docker exec -it $COFFERDAM_NAME "$@""#.into(),
    ]
}

impl Sandbox {
    /// The body of `[sandbox]`.
    pub fn settings(self) -> String {
        match self {
            Self::None => "kind = 'none'".into(),
            Self::Native => "kind = 'native'".into(),
            Self::Ssh => format!("kind = 'ssh'\nhosts = '{}'", ssh_address()),
            Self::Exec => {
                let commands = ["create", "exec", "destroy", "terminal"]
                    .into_iter()
                    .zip(exec_commands(BASE_IMAGE));
                commands.map(|(name, text)| format!("{name} = '{text}'\n")).collect::<String>()
                    + "offline = true"
            }
            _ => format!("{}\nimage = '{BASE_IMAGE}'", self.without_image()),
        }
    }

    pub fn without_image(self) -> String {
        if self == Self::Kubernetes {
            return format!(
                "kind = 'kubernetes'\nkubeconfig = {:?}\nmemory = '1g'",
                cluster::developer()
            );
        }
        let host = if self == Self::Remote {
            format!("\nhost = '{REMOTE_ADDRESS}'")
        } else {
            String::new()
        };
        format!("kind = '{}'{host}", self.engine().unwrap())
    }

    pub fn is_isolated(self) -> bool {
        matches!(self, Self::Remote | Self::Ssh | Self::Kubernetes | Self::Exec)
    }

    /// The command that manages its containers.
    pub fn engine(self) -> Option<&'static str> {
        match self {
            Self::None | Self::Native | Self::Ssh | Self::Kubernetes | Self::Exec => None,
            Self::Docker | Self::Remote => Some("docker"),
            Self::Podman => Some("podman"),
        }
    }

    pub fn provider(self) -> Arc<dyn Provider> {
        let image = BASE_IMAGE;
        match self {
            Self::None => Arc::new(NoSandbox::new()),
            Self::Native => Arc::new(Native::new()),
            Self::Docker => Arc::new(Docker::new().image(image)),
            Self::Ssh => Arc::new(Ssh::new().host(ssh_address())),
            Self::Podman => Arc::new(Podman::new().image(image)),
            Self::Remote => Arc::new(Docker::new().image(image).host(REMOTE_ADDRESS)),
            Self::Kubernetes => Arc::new(
                Kubernetes::new().kubeconfig(cluster::developer()).image(image).memory("1g"),
            ),
            Self::Exec => {
                let [create, exec, destroy, terminal] = exec_commands(image);
                Arc::new(
                    Exec::new(create, exec, destroy).terminal(terminal).offline(true).root(true),
                )
            }
        }
    }
}

/// Makes a test of each `fn(Sandbox)` for each sandbox of a set.
macro_rules! test_on {
    (all: $($test:ident),* $(,)?) => {
        test_on!(providers: $($test),*);
        test_on!(remote: $($test),*);
    };
    (providers: $($test:ident),* $(,)?) => {
        test_on!(local: $($test),*);
        test_on!(ssh: $($test),*);
        test_on!(kubernetes: $($test),*);
    };
    // For the host's own logic: one provider for each way in which work comes back.
    (transfers: $($test:ident),* $(,)?) => {
        test_on!(@module none None [] $($test)*);
        test_on!(docker: $($test),*);
        test_on!(ssh: $($test),*);
    };
    (real: $($test:ident),* $(,)?) => {
        test_on!(confined: $($test),*);
        test_on!(ssh: $($test),*);
    };
    (local: $($test:ident),* $(,)?) => {
        test_on!(@module none None [] $($test)*);
        test_on!(mounted: $($test),*);
    };
    (confined: $($test:ident),* $(,)?) => {
        test_on!(mounted: $($test),*);
        test_on!(remote: $($test),*);
    };
    (mounted: $($test:ident),* $(,)?) => {
        test_on!(native: $($test),*);
        test_on!(containers: $($test),*);
    };
    (native: $($test:ident),* $(,)?) => {
        test_on!(@module native Native [ignore = "needs bubblewrap: cargo xtask test"] $($test)*);
    };
    (containers: $($test:ident),* $(,)?) => {
        test_on!(docker: $($test),*);
        test_on!(podman: $($test),*);
    };
    (podman: $($test:ident),* $(,)?) => {
        test_on!(@module podman Podman [ignore = "needs Podman: cargo xtask test"] $($test)*);
    };
    (docker: $($test:ident),* $(,)?) => {
        test_on!(@module docker Docker [ignore = "needs Docker: cargo xtask test"] $($test)*);
    };
    (ssh: $($test:ident),* $(,)?) => {
        test_on!(@module ssh Ssh [ignore = "needs the lab: cargo xtask test"] $($test)*);
    };
    (remote: $($test:ident),* $(,)?) => {
        test_on!(@module remote Remote [ignore = "needs the lab: cargo xtask test"] $($test)*);
    };
    (kubernetes: $($test:ident),* $(,)?) => {
        test_on!(@module kubernetes Kubernetes [ignore = "needs the lab: cargo xtask test"] $($test)*);
    };
    (exec: $($test:ident),* $(,)?) => {
        test_on!(@module exec Exec [ignore = "needs the lab: cargo xtask test"] $($test)*);
    };
    (@module $module:ident $sandbox:ident $attribute:tt $($test:ident)*) => {
        mod $module {
            $(test_on!(@test $sandbox $attribute $test);)*
        }
    };
    (@test $sandbox:ident [$($attribute:meta)?] $test:ident) => {
        #[test]
        $(#[$attribute])?
        fn $test() {
            super::$test($crate::support::Sandbox::$sandbox);
        }
    };
}

pub fn lab() -> Option<PathBuf> {
    std::env::var_os("COFFERDAM_LAB").map(PathBuf::from)
}

/// The home that the lab's sshd gives to whoever runs the test.
pub fn lab_home() -> PathBuf {
    lab().unwrap().join(format!("home-{}", rustix::process::geteuid().as_raw()))
}

/// The command under test. The lab has a copy beside the test program.
pub fn cofferdam() -> PathBuf {
    lab().map_or_else(
        || env!("CARGO_BIN_EXE_cofferdam-under-test").into(),
        |_| std::env::current_exe().unwrap().with_file_name("cofferdam-under-test"),
    )
}

/// The trimmed stdout of a command that must succeed.
#[track_caller]
pub fn output_of(command: &mut Command) -> String {
    let output = command.output().unwrap();
    let [stdout, stderr] =
        [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    assert!(output.status.success(), "{command:?}: {}\n{stdout}{stderr}", output.status);
    stdout.trim_end().to_owned()
}

#[track_caller]
pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    let began = Instant::now();
    while !holds() {
        assert!(began.elapsed() < PATIENCE, "gave up waiting until {what}");
        std::thread::sleep((began.elapsed() / 50).clamp(POLL, 10 * POLL));
    }
}

/// Builds an image for a sandbox's engine, from these lines and the files in `context`.
pub fn build_image(sandbox: Sandbox, tag: &str, dockerfile: &str, context: &Path) -> String {
    let (tag, file) = (format!("cofferdam-test-{tag}"), tempfile::NamedTempFile::new().unwrap());
    std::fs::write(&file, dockerfile).unwrap();
    let mut engine = Command::new(sandbox.engine().unwrap());
    output_of(
        engine
            .args(["build", "--tag", &tag, "--file"])
            .arg(file.path())
            .arg(context)
            .env("DOCKER_BUILDKIT", "0"),
    );
    tag
}

/// Serves a folder over HTTP where the lab's machines can reach it, and returns the URL.
pub fn serve_files(folder: PathBuf) -> String {
    let address = std::env::var("COFFERDAM_LAB_ADDRESS").unwrap();
    let listener = std::net::TcpListener::bind((address, 0)).unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            let head = BufReader::new(&client).lines().map_while(Result::ok);
            let head: Vec<String> = head.take_while(|line| !line.is_empty()).collect();
            let path = head[0].split([' ', '?']).nth(1).unwrap().trim_start_matches('/');
            let _ = match std::fs::read(folder.join(path)) {
                Ok(body) => client.write_all(&[b"HTTP/1.0 200 OK\r\n\r\n", &body[..]].concat()),
                Err(_) => client.write_all(b"HTTP/1.0 404 Not Found\r\n\r\n"),
            };
        }
    });
    url
}

/// A word that no other test uses.
pub fn unique() -> String {
    cofferdam::RunId::generate().to_string()
}

pub fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}

/// A `sleep` with an argument that no other test uses, so that it can be looked for.
pub struct Sleeper(String);

impl Sleeper {
    pub fn new() -> Self {
        let digits = unique().bytes().map(|byte| char::from(b'0' + byte % 10)).collect::<String>();
        Self(format!("900.{digits}"))
    }

    /// Shell that starts it with no parent, session or variables, and waits until it runs.
    pub fn detach(&self) -> String {
        format!(
            "(setsid env -i /bin/sh -c 'echo; exec sleep {} >&-' <&- 2>&- &) | cat >/dev/null",
            self.0
        )
    }

    pub fn is_running(&self) -> bool {
        let processes = std::fs::read_dir("/proc").unwrap().flatten();
        let wanted = format!("sleep\0{}\0", self.0);
        processes
            .filter_map(|process| std::fs::read(process.path().join("cmdline")).ok())
            .any(|line| line == wanted.as_bytes())
    }
}

#[track_caller]
pub fn assert_contains(text: impl AsRef<str>, part: &str) {
    assert!(text.as_ref().contains(part), "{part:?} is not in:\n{}", text.as_ref());
}

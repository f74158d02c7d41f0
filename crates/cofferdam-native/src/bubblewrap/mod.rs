//! One `bwrap` holds the sandbox's namespaces for its whole life, and each command joins them. So
//! commands share processes and `/tmp`, as they do in a container, and cost no more than a fork.

mod join;
mod probe;
mod system;
mod toolchains;
mod view;

use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use cofferdam_core::host::{self, Holders, Lease};
use cofferdam_core::pty::Pty;
use cofferdam_core::{
    Command, Env, Error, ErrorKind, IoContext, LEASE_SCRIPT, Machine, Mount, Process, Result,
    SANDBOX_HOME, SandboxSpec, Terminal, TerminalSize, User, async_trait,
};
use rustix::process::{Pid, PidfdFlags, geteuid, pidfd_open};
use rustix::pty::{OpenptFlags, ioctl_tiocgptpeer, unlockpt};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};
use tokio::process::ChildStdout;

pub(crate) use self::probe::probe_bubblewrap;
use self::toolchains::Toolchains;
use self::view::View;

/// Who root appears to be inside: many tools, Claude Code among them, distrust uid 0.
const ORDINARY_ID: u32 = 1000;
const NAMESPACE_ARGS: [&str; 5] =
    ["--unshare-user", "--unshare-pid", "--unshare-ipc", "--unshare-uts", "--as-pid-1"];

pub(crate) struct Bubble {
    first_process: Arc<OwnedFd>,
    first_pid: Pid,
    is_offline: bool,
    workspace: PathBuf,
    env: Env,
    _lease: Lease,
}

pub(crate) fn locate() -> Result<PathBuf> {
    which::which("bwrap").map_err(|_| {
        Error::new(ErrorKind::Sandbox, "the native sandbox needs bubblewrap, and bwrap is not on your PATH")
            .with_hint("install it (sudo apt-get install bubblewrap, or sudo dnf install bubblewrap), or use --sandbox docker")
    })
}

pub(crate) async fn start(holders: &Holders, spec: &SandboxSpec) -> Result<Bubble> {
    let program = locate()?;
    let (uid, gid) = match geteuid().as_raw() {
        0 => (ORDINARY_ID, ORDINARY_ID),
        uid => (uid, rustix::process::getegid().as_raw()),
    };
    let toolchains = Toolchains::find(&|name| std::env::var(name).ok(), &spec.project.checkout);
    let view = compose(spec, &toolchains, uid, gid)?;

    let bwrap = holder(&program, spec, view, uid, gid);
    let (lease, stdout, mut stderr) = holders.start(&spec.id, bwrap)?;

    let Some(pid) = wait_until_ready(stdout).await else {
        let mut stderr_text = String::new();
        let _ = stderr.read_to_string(&mut stderr_text).await;
        return Err(probe::handle_start_failure(&stderr_text));
    };
    let first_process = pidfd_open(pid, PidfdFlags::empty()).map_err(unjoinable)?;
    let mut env = toolchains.env;
    env.set("HOME", SANDBOX_HOME);
    env.set("USER", "agent");
    env.set("LANG", "C.UTF-8");
    let workspace = spec.workspace.sandbox_path.clone();
    Ok(Bubble {
        first_process: Arc::new(first_process),
        first_pid: pid,
        is_offline: spec.is_offline,
        workspace,
        env,
        _lease: lease,
    })
}

/// The command that makes the sandbox, and holds it open until its stdin closes.
fn holder(
    program: &Path,
    spec: &SandboxSpec,
    view: View,
    uid: u32,
    gid: u32,
) -> tokio::process::Command {
    // A shell gives bwrap its descriptor 3, on which it reports the sandbox's first process. If bwrap
    // dies before it has let that process go, as when nobody reads the report, that waits for ever.
    let mut bwrap = tokio::process::Command::new("/bin/sh");
    bwrap.env_clear().current_dir("/").args(["-c", r#""$@" 3>&1; kill -9 0"#, "sh"]).arg(program);
    bwrap.args(NAMESPACE_ARGS);
    if spec.is_offline {
        // The host's name may stand for an address that the sandbox does not have.
        bwrap.args(["--unshare-net", "--hostname", "localhost"]);
    }
    bwrap.args(["--uid", &uid.to_string(), "--gid", &gid.to_string()]);
    bwrap.args(["--cap-drop", "ALL", "--new-session"]);
    bwrap.args(view.into_arguments()).args(["--info-fd", "3", "--", "/bin/sh", "-c", LEASE_SCRIPT]);
    bwrap
}

fn compose(spec: &SandboxSpec, toolchains: &Toolchains, uid: u32, gid: u32) -> Result<View> {
    let mut view = View::default();
    for mount in spec.prepare_mounts(SANDBOX_HOME)? {
        view.mount(mount);
    }
    let scratch = spec.scratch();
    let temporary = scratch.join("tmp");
    std::fs::create_dir_all(&temporary).doing("create", &temporary)?;
    view.mount(Mount::writable(temporary, "/tmp"));
    system::show(&mut view, &scratch, uid, gid)?;
    for path in &toolchains.paths {
        view.show(path);
    }
    // These can sit inside a folder that is shown, as /usr/src/app does.
    let other_sandboxes = spec.folder.parent().map(Path::to_owned);
    for private in [Some(spec.project.checkout.clone()), std::env::home_dir(), other_sandboxes]
        .iter()
        .flatten()
    {
        view.hide(private);
    }
    view.hide(&cofferdam_core::host::locate_object_cache(&spec.folder));
    Ok(view)
}

/// Reads bwrap's JSON and then the lease's "ready", which comes once the mounts are in place.
async fn wait_until_ready(stdout: ChildStdout) -> Option<Pid> {
    let (mut lines, mut info) = (BufReader::new(stdout).lines(), String::new());
    loop {
        match lines.next_line().await.ok()?? {
            line if line == "ready" => break,
            line => info += &line,
        }
    }
    let pid = serde_json::from_str::<serde_json::Value>(&info).ok()?["child-pid"].as_i64()?;
    Pid::from_raw(pid.try_into().ok()?)
}

fn unjoinable(cause: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Sandbox, format!("could not enter the native sandbox: {cause}"))
        .with_hint("it needs Linux 5.11 or later; on an older kernel, use --sandbox docker")
}

impl Bubble {
    fn inside(&self, command: Command) -> Result<tokio::process::Command> {
        if command.user == User::Root {
            return Err(Error::new(ErrorKind::Sandbox, "the native sandbox runs nothing as root")
                .with_hint("do without root, or use --sandbox docker"));
        }
        let (program, args) = command.argv.split_first().ok_or_else(|| {
            Error::new(ErrorKind::Sandbox, "the command is empty").with_hint("name a program")
        })?;
        let mut local = tokio::process::Command::new(program);
        local.args(args).env_clear().envs(self.env.iter()).envs(command.env.iter());
        let dir = self.workspace.join(&command.dir);
        join::enter(&mut local, self.first_process.clone(), self.is_offline, &dir)
            .map_err(unjoinable)?;
        Ok(local)
    }

    /// One of the sandbox's own, so that it has a name there.
    fn open_pty(&self) -> rustix::io::Result<Pty> {
        let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
        let path = format!("/proc/{}/root/dev/pts/ptmx", self.first_pid.as_raw_nonzero());
        let master = rustix::fs::open(path, flags.into(), rustix::fs::Mode::empty())?;
        unlockpt(&master)?;
        Ok(Pty { slave: ioctl_tiocgptpeer(&master, flags)?, master })
    }
}

#[async_trait]
impl Machine for Bubble {
    async fn spawn(&self, command: Command) -> Result<Process> {
        host::spawn(&mut self.inside(command)?).map_err(|error| {
            Error::new(ErrorKind::Sandbox, format!("in the native sandbox, {error}"))
                .with_hint("check that the program and its folder exist there, and that the kernel is 5.11 or later")
        })
    }

    async fn spawn_terminal(&self, command: Command, size: TerminalSize) -> Result<Terminal> {
        self.open_pty().map_err(unjoinable)?.spawn(self.inside(command)?, size)
    }
}

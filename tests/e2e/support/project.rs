use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use rustix::process::Signal;
use tempfile::TempDir;

use super::running::Running;
use super::{Ended, PAUSE, Sandbox, cofferdam, output_of};

/// Defined in every script, the agent's and the user's: `commit FILE [TEXT]`.
const COMMIT: &str = r#"set -e; commit() { mkdir -p "$(dirname "$1")"; echo "${2-$1}" >"$1"; git add -f "$1"; git commit -qm "Write $1"; }"#;

/// A user with a home of their own and a repository, on `main`, that holds `README` and `.gitignore`.
/// Its agent runs the prompt as a shell script.
pub struct Project {
    folder: TempDir,
    pub root: PathBuf,
    pub sandbox: Sandbox,
    pub variables: Vec<(String, String)>,
    /// Where its pods are looked for.
    pub namespace: String,
}

impl Project {
    pub fn new(sandbox: Sandbox) -> Self {
        let project = Self::without_repository(sandbox);
        project
            .sh("git init -qb main; echo ignored >.gitignore; git add .gitignore; commit README");
        project
    }

    /// Its agent is Claude Code in name, and `claude.sh` in fact.
    pub fn with_scripted_claude(sandbox: Sandbox, top: &str) -> Self {
        let project = Self::new(sandbox);
        project.add_scripted_claude();
        project.configure_claude(top);
        project
    }

    pub fn add_scripted_claude(&self) {
        self.write("bin/claude", include_str!("claude.sh"));
        self.sh("chmod +x bin/claude; git add bin; git commit -qm 'Add the agent'");
    }

    pub fn configure_claude(&self, top: &str) -> &Self {
        let agent = "env = { PATH = './bin:/usr/bin:/bin', ANTHROPIC_API_KEY = 'dummy-key' }";
        self.configure_exactly(&format!(
            "{top}\n[agent]\n{agent}\n[sandbox]\n{}",
            self.sandbox.settings()
        ))
    }

    pub fn without_repository(sandbox: Sandbox) -> Self {
        let folder = TempDir::new().unwrap();
        let root = folder.path().canonicalize().unwrap().join("my café");
        let project =
            Self { folder, root, sandbox, variables: Vec::new(), namespace: "agents".into() };
        fs::create_dir(&project.root).unwrap();
        fs::create_dir(project.home()).unwrap();
        fs::write(
            project.home().join(".gitconfig"),
            "[user]\nname = Test User\nemail = user@example.test\n",
        )
        .unwrap();
        project.configure("");
        project
    }

    pub fn outside(&self, name: &str) -> PathBuf {
        self.folder.path().canonicalize().unwrap().join(name)
    }

    pub fn home(&self) -> PathBuf {
        self.outside("home")
    }

    /// The report of a run that `recover` has brought home.
    #[track_caller]
    pub fn recover(&self, id: &str) -> Ended {
        let mut ended = self.ask(&["recover", id, "--json"]);
        assert_eq!(ended.code, Some(0), "{}", ended.stderr);
        ended.report = ended.report["runs"][0].take();
        ended
    }

    #[track_caller]
    pub fn recover_last(&self) -> Ended {
        self.recover("last")
    }

    /// `cofferdam resume` with this project's settings.
    #[track_caller]
    pub fn resume(&self, args: &[&str]) -> Ended {
        self.cofferdam(&[&["resume", "--json"], args].concat())
    }

    /// The state of each run, newest first.
    pub fn states(&self) -> Vec<String> {
        let listed = self.ask(&["ls", "--json"]).report;
        let runs = listed["runs"].as_array().unwrap().iter();
        runs.map(|run| run["state"].as_str().unwrap().to_owned()).collect()
    }

    /// A command about earlier runs, which needs no settings.
    pub fn ask(&self, args: &[&str]) -> Ended {
        Running::start(self, self.command(cofferdam()).args(args)).wait()
    }

    /// Writes the settings for the script agent and this sandbox, after `top`.
    pub fn configure(&self, top: &str) -> &Self {
        self.configure_sandbox(top, &self.sandbox.settings())
    }

    pub fn configure_sandbox(&self, top: &str, sandbox: &str) -> &Self {
        let agent =
            format!("command = ['sh', '-c', '''{COMMIT}; prompt=$(cat); eval \"$prompt\"''']");
        self.configure_exactly(&format!("{top}\n[agent]\n{agent}\n[sandbox]\n{sandbox}\n"))
    }

    pub fn configure_exactly(&self, settings: &str) -> &Self {
        fs::write(self.outside("config.toml"), settings).unwrap();
        self
    }

    pub fn set(&mut self, name: &str, value: impl Into<String>) {
        self.variables.push((name.to_owned(), value.into()));
    }

    /// A command as this user would start it, with nothing of the real user's but the way to their engine.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command
            .current_dir(&self.root)
            .env_clear()
            .env("HOME", self.home())
            .env("GIT_CONFIG_NOSYSTEM", "1");
        command.env("GIT_CEILING_DIRECTORIES", self.folder.path());
        command.envs(std::env::home_dir().map(|home| ("DOCKER_CONFIG", home.join(".docker"))));
        // Podman finds its images through these, or through the home folder that was just replaced.
        command.envs(std::env::home_dir().map(|home| ("XDG_DATA_HOME", home.join(".local/share"))));
        let leads_to_an_engine = |name: &str| {
            ["DOCKER_", "CONTAINER", "COFFERDAM_LAB", "XDG_RUNTIME_DIR", "XDG_DATA_HOME"]
                .iter()
                .any(|start| name.starts_with(start))
        };
        // The lab's cache is nobody's own, and spares each test a slow question to Podman.
        command.envs(std::env::vars().filter(|(name, _)| {
            name == "PATH"
                || leads_to_an_engine(name)
                || (name == "XDG_CACHE_HOME" && super::lab().is_some())
        }));
        command.envs(self.variables.iter().map(|(name, value)| (name, value)));
        command
    }

    /// Runs a script as the user, in the checkout, and returns what it prints.
    #[track_caller]
    pub fn sh(&self, script: &str) -> String {
        output_of(self.command("sh").arg("-c").arg(format!("{COMMIT}; {script}")))
    }

    pub fn write(&self, path: impl AsRef<Path>, content: impl AsRef<[u8]>) {
        let path = self.root.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }

    /// Moves the checkout to a folder beside it.
    pub fn move_to(&mut self, name: &str) {
        let moved = self.outside(name);
        fs::rename(&self.root, &moved).unwrap();
        self.root = moved;
    }

    /// Moves the checkout to the lab's small disk `name`, which it empties first.
    pub fn move_to_small_disk(&mut self, name: &str) {
        let user_id = rustix::process::geteuid().as_raw();
        let disk =
            super::lab().unwrap().join(format!("small-disks/{user_id}-{name}").to_lowercase());
        self.sh(&format!("rm -rf {0}/*; cp -a . {0}/checkout", disk.display()));
        self.root = disk.join("checkout");
    }

    /// Fills the small disk with the file `../filler`, except for `free_bytes`.
    pub fn fill_disk(&self, free_bytes: u64) {
        assert!(self.root.starts_with(super::lab().unwrap().join("small-disks")));
        let disk = rustix::fs::statvfs(&self.root).unwrap();
        let size = (disk.f_bavail * disk.f_frsize).saturating_sub(free_bytes);
        // The write fails if another process has taken some of the space meanwhile.
        let _ = fs::write(self.root.join("../filler"), vec![0; size as usize]);
    }

    /// Puts a script ahead of a program on the `PATH`. In it, `$real` is that program.
    pub fn shadow(&mut self, program: &str, script: &str) {
        let real = self.sh(&format!("command -v {program}"));
        self.write(format!("../bin/{program}"), format!("#!/bin/sh\nreal='{real}'\n{script}"));
        self.sh(&format!("chmod +x ../bin/{program}"));
        let path = std::env::var("PATH").unwrap();
        self.set("PATH", format!("{}:{path}", self.outside("bin").display()));
    }

    /// Leaves no other programs on the `PATH`.
    pub fn have_only(&mut self, programs: &str) {
        self.sh(&format!(
            r#"mkdir ../bin; for it in {programs}; do ln -s "$(command -v $it || echo $it)" ../bin; done"#
        ));
        self.set("PATH", self.outside("bin").display().to_string());
    }

    /// A subcommand, with this project's settings.
    pub fn configured(&self, args: &[&str]) -> Command {
        let mut command = self.command(cofferdam());
        command.args(args).arg("--config").arg(self.outside("config.toml"));
        command
    }

    /// `cofferdam run`.
    pub fn cli(&self, args: &[&str]) -> Command {
        let mut command = self.configured(&["run"]);
        command.args(args);
        command
    }

    /// Starts a run, and kills Cofferdam once the agent has done `work`.
    #[track_caller]
    pub fn interrupt(&self, work: &str, args: &[&str]) {
        let prompt = format!("{work}; {PAUSE}");
        self.start(&[&[&*prompt], args].concat()).paused().signal(Signal::KILL).wait();
    }

    pub fn start(&self, args: &[&str]) -> Running<'_> {
        Running::start(self, self.cli(args).arg("--json"))
    }

    /// Runs to the end, and checks that nothing is left behind.
    #[track_caller]
    pub fn run(&self, args: &[&str]) -> Ended {
        self.start(args).finish()
    }

    /// Runs the command of this project's container engine.
    #[track_caller]
    pub fn engine(&self, args: &[&str]) -> String {
        output_of(self.command(self.sandbox.engine().unwrap()).args(args))
    }

    /// Another subcommand than `run`, with this project's settings.
    pub fn cofferdam(&self, args: &[&str]) -> Ended {
        Running::start(self, &mut self.configured(args)).finish()
    }

    /// Adds lines to `[sandbox]`.
    pub fn with_options(&self, options: &str) -> &Self {
        self.configure_sandbox("", &format!("{}\n{options}", self.sandbox.settings()))
    }

    /// The subjects on a branch, newest first, along first parents.
    pub fn subjects(&self, branch: &str) -> Vec<String> {
        self.sh(&format!("git log --first-parent --format=%s {branch} --"))
            .lines()
            .map(str::to_owned)
            .collect()
    }

    /// All that is the user's: files, index, branch, stash and any operation in progress.
    pub fn checkout_state(&self) -> String {
        self.sh("git status; git rev-parse HEAD; git diff; git diff --cached; git stash list; git worktree list; \
                 find . -name .git -prune -o -type f -exec cksum {} + | sort")
    }

    /// Runs `test` in a copy of this test's process that has this user's environment, since the
    /// library reads the process's own.
    pub fn as_user(sandbox: Sandbox, variables: &[(&str, &str)], test: impl AsyncFnOnce(Self)) {
        let run = |mut copy: Command| output_of(copy.envs(variables.iter().copied()));
        Self::as_user_through(sandbox, run, test);
    }

    /// As [`as_user`](Self::as_user), where `run` starts that copy and returns what it prints.
    pub fn as_user_through(
        sandbox: Sandbox,
        run: impl FnOnce(Command) -> String,
        test: impl AsyncFnOnce(Self),
    ) {
        const FOLDER: &str = "COFFERDAM_TEST_FOLDER";
        if let Some(parent) = std::env::var_os(FOLDER) {
            let project = Self::new(sandbox);
            // The process's home is the parent's; its sandboxes should show as this project's.
            std::os::unix::fs::symlink(
                Path::new(&parent).join(".local"),
                project.home().join(".local"),
            )
            .unwrap();
            // Half of tokio's default, so that a user's debug build keeps a margin.
            let mut runtime = tokio::runtime::Builder::new_multi_thread();
            let runtime = runtime.thread_stack_size(1 << 20).enable_all().build().unwrap();
            return runtime.block_on(test(project));
        }
        let user = Self::without_repository(sandbox);
        let mut copy = user.command(std::env::current_exe().unwrap());
        copy.args(["--exact", std::thread::current().name().unwrap(), "--include-ignored"]);
        copy.env(FOLDER, user.home());
        super::assert_contains(run(copy), "1 passed");
    }
}

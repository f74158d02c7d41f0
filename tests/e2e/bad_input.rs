//! Bad input gets exit 2, one message with the fix, and leaves nothing.

use crate::support::{BASE_IMAGE, Project, Sandbox, build_image};

#[track_caller]
fn assert_refused(project: &Project, args: &[&str], message: &str, hint: &str) {
    let everything = "find . -path ./.git/objects -prune -o -path ./.git/refs -prune -o -print | sort; git for-each-ref 2>&1 || :";
    let before = project.sh(everything);
    let ended = project.run(args);
    ended.is_refused(message, hint);
    assert_eq!(
        ended.stderr.lines().filter(|line| line.starts_with("error:")).count(),
        1,
        "{}",
        ended.stderr
    );
    assert_eq!(project.sh(everything), before);
}

#[test]
fn a_folder_that_is_no_repository() {
    assert_refused(
        &Project::without_repository(Sandbox::None),
        &["true"],
        "is not in a git repository",
        "git init",
    );
}

#[test]
fn a_repository_with_no_commit() {
    let project = Project::without_repository(Sandbox::None);
    project.sh("git init -q");
    assert_refused(&project, &["true"], "no commit yet", "git commit");
}

#[test]
fn a_misspelt_setting_in_the_repositorys_own_file() {
    let project = Project::new(Sandbox::None);
    project.write(".cofferdam/config.toml", "# ours\r\n\r\nmax_iteratoins = 3\r\n");
    let mut cli = project.command(crate::support::cofferdam());
    let ended = crate::support::Running::start(&project, cli.args(["run", "true"])).finish();
    let file = project.root.join(".cofferdam/config.toml");
    let expected = format!(
        "error: {}, line 3: unknown setting `max_iteratoins`\nhint: did you mean `max_iterations`?\n",
        file.display()
    );
    assert_eq!((ended.code, &*ended.stdout, ended.stderr), (Some(2), "", expected));
}

#[test]
fn settings_that_cannot_work() {
    let project = Project::new(Sandbox::None);
    for (settings, message, hint) in [
        ("completion_signal = ''", "completion signal", "leave `completion_signal` out"),
        ("max_iterations = 0", "is 0", "1 or more"),
        ("check = ' '", "always pass", "leave it out"),
        (
            "idle_timeout = 600",
            "line 1: expected a length of time with a unit",
            "correct that line",
        ),
        ("copy_to_worktree = '../secret'", "not a file or folder inside the checkout", "no `..`"),
        ("env.'A-B' = 'x'", "not a valid name", "letters"),
        ("strategy = 'branch'", "needs a branch", "--branch"),
        ("strategy = 'head'", "needs bind mounts", "merge-to-head"),
        (
            "hooks.sandbox.on_sandbox_ready = { command = 'id', root = true }",
            "asks for root",
            "docker",
        ),
        (
            "hooks.host.on_sandbox_ready = { command = 'id', root = true }",
            "asks for root",
            "only a sandbox hook",
        ),
    ] {
        assert_refused(project.configure(settings), &["true"], message, hint);
    }
}

#[test]
fn flags_that_cannot_work() {
    let project = Project::new(Sandbox::None);
    assert_refused(&project, &["true", "--branch", "a b"], "not a valid branch name", "no spaces");
    assert_refused(
        &project,
        &["true", "--branch", "a", "--base", "nowhere"],
        "is not a commit",
        "fetch",
    );
    assert_refused(
        &project,
        &["true", "--branch", "main"],
        "main is checked out",
        "without --branch",
    );
    assert_refused(
        &project,
        &["true", "--branch", "main/x"],
        "beside the branch main",
        "another name",
    );
    assert_refused(&project, &["true", "--base", "main"], "no branch is named", "--branch");
    assert_refused(
        &project,
        &["true", "--image", "x"],
        "`image` does not apply to the sandbox `none`",
        "--sandbox docker",
    );
    assert_refused(&project, &["true", "--max-iteration", "2"], "--max-iteration", "--help");
}

#[test]
fn a_prompt_that_is_absent_or_incomplete() {
    let project = Project::new(Sandbox::None);
    project.write("ignored", "Fix {{ISSUE}}");
    assert_refused(&project, &[], "there is no prompt", "--prompt-file");
    assert_refused(&project, &[" \n"], "the prompt is empty", "say what");
    assert_refused(
        &project,
        &["--prompt-file", "absent.md"],
        "could not read absent.md",
        "check the path",
    );
    assert_refused(
        &project,
        &["--prompt-file", "ignored"],
        "{{ISSUE}}, which has no value",
        "--arg ISSUE=VALUE",
    );
    assert_refused(
        &project,
        &["--prompt-file", "/dev/zero"],
        "limit of 16 MiB",
        "the file you meant",
    );
}

#[test]
fn a_broken_env_file() {
    let project = Project::new(Sandbox::None);
    project.write(".cofferdam/.env", "A=1\nsk-secret\n");
    assert_refused(&project, &["true"], ".env, line 2: there is no `=`", "NAME=value");
}

#[test]
fn no_key() {
    assert_refused(
        &Project::new(Sandbox::None),
        &["Fix it", "--agent", "claude-code"],
        "has no key",
        "claude setup-token",
    );
}

#[test]
fn an_engine_that_is_not_running() {
    let mut project = Project::new(Sandbox::None);
    let socket = project.outside("docker.sock");
    project.set("DOCKER_HOST", format!("unix://{}", socket.display()));
    assert_refused(
        &project,
        &["true", "--sandbox", "docker"],
        "Docker is not answering",
        "start Docker",
    );
    drop(std::os::unix::net::UnixListener::bind(socket).unwrap());
    assert_refused(
        &project,
        &["true", "--sandbox", "docker"],
        "Connection refused",
        "start Docker",
    );
}

#[test]
#[cfg(target_os = "linux")]
fn with_no_sandbox_installed_nothing_runs_unconfined() {
    let mut project = Project::new(Sandbox::None);
    project.have_only("git sh find sort");
    assert_refused(
        project.configure_sandbox("", ""),
        &["true"],
        "needs bubblewrap",
        "apt-get install bubblewrap",
    );
}

test_on! { all: an_agent_that_is_not_installed }

fn an_agent_that_is_not_installed(sandbox: Sandbox) {
    let project = Project::new(sandbox);
    project.configure_exactly(&format!(
        "agent.command = ['no-such-agent']\n[sandbox]\n{}",
        sandbox.settings()
    ));
    assert_refused(&project, &["true"], "no-such-agent is not in the sandbox", "install it");
}

mod head {
    use super::*;

    test_on! { mounted: a_merge_in_progress }

    fn a_merge_in_progress(sandbox: Sandbox) {
        let project = Project::new(sandbox);
        project.sh("git switch -qc side; commit README side; git switch -q main; commit README main; git merge side || :");
        assert_refused(
            &project,
            &["true", "--strategy", "head"],
            "a merge is in progress",
            "abort it",
        );
    }
}

mod images {
    use super::*;

    test_on! { containers: an_image_that_does_not_exist, an_image_without_its_tools, a_mount_that_does_not_exist }

    fn an_image_that_does_not_exist(sandbox: Sandbox) {
        let project = Project::new(sandbox);
        assert_refused(
            &project,
            &["true", "--image", "absent:1"],
            "has no image named absent:1",
            "pull absent:1",
        );
    }

    fn an_image_without_its_tools(sandbox: Sandbox) {
        let project = Project::new(sandbox);
        for (tool, message) in
            [("git", "git is not installed"), ("sh", "could not start the container")]
        {
            let image = build_image(
                sandbox,
                &format!("no-{tool}"),
                &format!("FROM {BASE_IMAGE}\nRUN rm -f /usr/bin/{tool} /bin/{tool}"),
                &project.home(),
            );
            assert_refused(&project, &["true", "--image", &image], message, "sh, git and tar");
        }
    }

    fn a_mount_that_does_not_exist(sandbox: Sandbox) {
        let project = Project::new(sandbox);
        project.configure_sandbox(
            "",
            &format!(
                "{}\nmounts = [{{ host_path = '~/absent', sandbox_path = '/x' }}]",
                sandbox.settings()
            ),
        );
        assert_refused(&project, &["true"], "home/absent", "`mounts`");
    }
}

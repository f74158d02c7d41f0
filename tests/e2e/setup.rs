//! Hooks, copied files and variables.

use rustix::process::Signal;

use crate::support::{Project, Sandbox, Sleeper, assert_contains, unique};

test_on! { all:
    hooks_run_in_order_and_their_files_are_not_the_agents_work,
    a_failing_hook_fails_the_run_with_both_outputs,
    a_hook_that_hangs_is_killed,
    a_hooks_server_lasts_as_long_as_the_sandbox,
    copied_files_are_copies_and_stay_out_of_commits,
    variables_are_layered_and_the_hosts_others_stay_out,
    secrets_appear_in_no_output_or_record,
}

const HOOKS: [&str; 3] = [
    "hooks.host.on_worktree_ready",
    "hooks.host.on_sandbox_ready",
    "hooks.sandbox.on_sandbox_ready",
];

fn hooks_run_in_order_and_their_files_are_not_the_agents_work(sandbox: Sandbox) {
    let project = Project::new(sandbox);
    project.write("ignored", "copied\n");
    project.configure(
        "copy_to_worktree = 'ignored'
         hooks.host.on_worktree_ready = ['cat ignored >order', 'echo worktree >>order']
         hooks.host.on_sandbox_ready = 'git log -1 --format=%s >>order; echo host >made-on-host'
         hooks.sandbox.on_sandbox_ready = [{ command = 'echo sandbox | tee -a order README made-on-host', timeout = '1m' }]",
    );
    let ended = project.run(&["cat order"]).is("no-changes", "completed");
    assert_eq!(ended.text("/reply"), "copied\nworktree\nWrite README\nsandbox");
    project.run(&["echo x >new"]).landed();
    assert_eq!(project.sh("git show --format= --name-only"), "new");
}

fn a_failing_hook_fails_the_run_with_both_outputs(sandbox: Sandbox) {
    let project = Project::new(sandbox);
    for hook in HOOKS {
        project.configure(&format!("{hook} = ['echo 1; echo 2 >&2; exit 5', 'echo never']"));
        let ended = project.run(&["commit new"]).is("failed", "hook-failed");
        assert_contains(
            ended.text("/error/message"),
            "exit status 5\n--- stdout\n1\n--- stderr\n2",
        );
        assert!(!ended.stderr.contains("never") && ended.iterations() == 0);
    }
    assert_eq!(project.sh("git for-each-ref --format='%(refname)'"), "refs/heads/main");
}

fn a_hook_that_hangs_is_killed(sandbox: Sandbox) {
    let (project, sleeper) = (Project::new(sandbox), Sleeper::new());
    for hook in [HOOKS[0], HOOKS[2]] {
        let command = format!("command = \"{}; echo paused-here; sleep 900\"", sleeper.detach());
        let ended = project
            .configure(&format!("{hook} = {{ {command}, timeout = '500ms' }}"))
            .run(&["true"]);
        assert_contains(
            ended.is("failed", "hook-failed").text("/error/message"),
            "time limit of 500ms",
        );
        let running =
            project.configure(&format!("{hook} = {{ {command} }}")).start(&["true"]).paused();
        running.signal(Signal::INT).finish().is("cancelled", "cancelled");
        assert!(!sleeper.is_running());
    }
}

fn a_hooks_server_lasts_as_long_as_the_sandbox(sandbox: Sandbox) {
    let (project, on_host) = (Project::new(sandbox), Sleeper::new());
    let server = "(while :; do echo tick >ignored; sleep 0.05; done) >/dev/null 2>&1 &";
    project.configure(&format!(
        "{} = \"{}\"\n{} = '{server}'",
        HOOKS[0],
        on_host.detach(),
        HOOKS[2]
    ));
    project
        .run(&["rm -f ignored; until [ -e ignored ]; do sleep 0.05; done", "--max-iterations", "2"])
        .is("no-changes", "completed");
    assert!(!on_host.is_running());
}

fn copied_files_are_copies_and_stay_out_of_commits(sandbox: Sandbox) {
    let project = Project::new(sandbox);
    project.sh("commit conf/tracked; echo key >'conf/[local]'; mkdir -p deep/modules/bin; echo tool >deep/modules/tool; \
                chmod +x deep/modules/tool; ln -s ../tool deep/modules/bin/link; echo far >../far; ln -s ../far linked");
    project.configure("copy_to_worktree = ['conf', './deep/modules/', 'linked', 'absent']");
    let prompt = "cat conf/?local? deep/modules/bin/link linked; test -x deep/modules/tool; echo changed >deep/modules/tool; \
                  chmod 555 deep/modules; echo x >conf/new; git add -A; git commit -qm All";
    let ended = project.run(&[prompt]).landed();
    assert_eq!(ended.text("/reply"), "key\ntool\nfar");
    assert_contains(ended.list("warnings")[0], "absent");
    assert_eq!(
        project.sh("git show --format= --name-only; cat deep/modules/tool"),
        "conf/new\ntool"
    );
    assert_eq!(
        project.sh(&format!("git show --format= --name-only {}", ended.text("/uncommitted"))),
        "deep/modules/tool"
    );
}

fn variables_are_layered_and_the_hosts_others_stay_out(sandbox: Sandbox) {
    let mut project = Project::new(sandbox);
    project.set("TAKEN", "host");
    project.set("UNNAMED", "host");
    project.write(".cofferdam/.env", "\u{feff}A=file\r\nB=file\r\nexport C=file # note\r\nD=file\r\nTAKEN=\r\nODD=\"$a\r\n'b'\"\r\n");
    project.configure_exactly(&format!(
        "env.D = 'run'\nhooks.sandbox.on_sandbox_ready = 'echo $A $B $C $D >ignored'\n[agent]\ncommand = ['sh', '-s']\n\
         env = {{ C = 'agent', D = 'agent' }}\n[sandbox]\nenv = {{ B = 'box', C = 'box', D = 'box' }}\n{}",
        sandbox.settings()
    ));
    let ended = project
        .run(&[r#"cat ignored; echo $A $B $C $D $TAKEN ${UNNAMED-unset} "$ODD""#])
        .is("no-changes", "completed");
    assert_eq!(ended.text("/reply"), "file box box run\nfile box agent run host unset $a\n'b'");
}

fn secrets_appear_in_no_output_or_record(sandbox: Sandbox) {
    let mut project = Project::new(sandbox);
    project.set("COFFERDAM_DEBUG", "1");
    // An unconfined sandbox sees the processes of other tests.
    let secret = unique();
    project.write(".cofferdam/.env", format!("TOKEN=tok-{secret}\n"));
    project.configure("hooks.sandbox.on_sandbox_ready = 'echo $TOKEN'");
    let prompt = r#"echo "a $TOKEN"; echo "$TOKEN" >&2; git commit -q --allow-empty -m "$TOKEN"; git branch "$TOKEN" $(git commit-tree -m Side HEAD^{tree})
        for file in /proc/[0-9]*/cmdline; do case $(tr -d '\0' <$file 2>&1) in *"$TOKEN"*) exit 2 ;; esac; done; exit 1"#;
    let ended = project.run(&[prompt]).is("failed", "agent-error");
    assert_contains(ended.text("/error/message"), "exit status 1\na [redacted]\n");
    let everything = ended.stdout + &ended.stderr + &project.sh("cat .git/cofferdam/runs/*/*");
    assert!(!everything.contains(&secret), "{everything}");
}

#[test]
fn a_file_that_both_a_hook_and_the_agent_changed_is_not_committed_for_it() {
    let project = Project::new(Sandbox::None);
    project.configure("hooks.sandbox.on_sandbox_ready = 'echo token | tee -a README server.log'");
    let ended = project.run(&["echo edit >>README"]).is("parked", "commit-rejected");
    assert_contains(ended.text("/reason"), "README also holds changes that are not the agent's");
    assert_eq!(
        project.sh(&format!("git show {}:README", ended.text("/uncommitted"))),
        "README\ntoken\nedit"
    );

    let ended = project
        .run(&["echo request >>server.log; echo x >new", "--check", "grep request server.log"])
        .landed();
    assert_eq!(
        project.sh(&format!("git ls-files; git show {}:server.log", ended.text("/uncommitted"))),
        ".gitignore\nREADME\nnew\ntoken\nrequest"
    );
}

#[test]
fn a_file_that_only_its_attributes_changed_is_not_the_agents_work() {
    let project = Project::new(Sandbox::None);
    project.sh(r#"commit dos.txt "$(printf 'a\r')"; commit .gitattributes '*.txt text'"#);
    project.run(&["touch dos.txt"]).is("no-changes", "completed");
}

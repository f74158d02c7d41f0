//! The history that an SSH host keeps from one run to the next.

use std::path::PathBuf;

use crate::support::{Project, Sandbox, lab_home};

test_on! { ssh:
    a_host_is_sent_only_what_is_new,
    a_spoilt_cache_is_never_used_and_is_healed,
    the_cache_survives_runs_at_once_and_history_that_is_rewritten,
    what_a_host_hook_commits_arrives_whole,
}

const HISTORY_BYTES: u64 = 1_000_000;
const LITTLE: u64 = HISTORY_BYTES / 5;

/// An `ssh` that keeps a copy of all that it sends to the lab's sshd.
const COUNTING_SSH: &str = r#"
proxy="bash -c 'exec 3<>/dev/tcp/127.0.0.1/2222; cat <&3 & tee -a ~/sent >&3'"
exec "$real" -o "ProxyCommand=$proxy" "$@"
"#;

fn large_project(sandbox: Sandbox) -> Project {
    let mut project = Project::new(sandbox);
    project.shadow("ssh", COUNTING_SSH);
    project.sh(&format!("head -c {HISTORY_BYTES} /dev/urandom >big; git add big; commit note"));
    project
}

/// Lands a commit from a sandbox whose history is whole, and returns the bytes that it was sent.
fn bytes_of_a_run(project: &Project) -> u64 {
    project.write("../home/sent", "");
    project.run(&["git fsck --full --no-dangling; commit new $(git rev-parse HEAD)"]).landed();
    project.home().join("sent").metadata().unwrap().len()
}

/// Has the host cache the history, and returns the folder that it is in.
fn fill_cache(project: &Project) -> PathBuf {
    let pack = project.run(&["cd .git/objects/pack; ls *.pack"]).reply();
    let caches = std::fs::read_dir(lab_home().join(".cache/cofferdam/hosted/git")).unwrap();
    caches.flatten().map(|cache| cache.path()).find(|path| path.join(&pack).exists()).unwrap()
}

fn a_host_is_sent_only_what_is_new(sandbox: Sandbox) {
    let project = large_project(sandbox);
    let cache = fill_cache(&project);
    let unused = cache.with_extension("unused");
    project.sh(&format!("mkdir '{0}'; touch -d '31 days ago' '{0}'", unused.display()));
    for _ in 0..10 {
        assert!(bytes_of_a_run(&project) < LITTLE);
    }
    assert!(cache.read_dir().unwrap().count() <= 2 * 3, "the chain was not folded");
    assert!(!unused.exists());
}

fn a_spoilt_cache_is_never_used_and_is_healed(sandbox: Sandbox) {
    let project = large_project(sandbox);
    let cache = fill_cache(&project);
    let spoil = |how: &str| project.sh(&format!("cd '{}'; {how}", cache.display()));
    for how in [
        "printf spoilt | dd of=$(ls -S | head -1) bs=1 seek=5000 conv=notrunc",
        "truncate -s 1000 *.idx",
        "big=$(ls -S | head -1); rm $big; mkfifo $big",
        r#"rm -r "$PWD"; touch "$PWD""#,
    ] {
        spoil(how);
        assert!(bytes_of_a_run(&project) > HISTORY_BYTES, "{how}");
        assert!(bytes_of_a_run(&project) < LITTLE, "{how}");
    }
    spoil("truncate -s 20 $(ls -S *.pack | tail -1); chmod a-w .");
    assert!(bytes_of_a_run(&project) < LITTLE);
    spoil("chmod u+w .");
}

fn the_cache_survives_runs_at_once_and_history_that_is_rewritten(sandbox: Sandbox) {
    let project = large_project(sandbox);
    for round in 0..2 {
        let start = |run| project.start(&[&format!("git fsck --full; commit file{round}{run}")]);
        for run in [0, 1, 2].map(start) {
            run.wait().landed();
        }
    }
    bytes_of_a_run(&project);
    let prune = "git reflog expire --expire=now --all; git gc -q --prune=now";
    project.sh(&format!("git reset -q --soft HEAD~2; git commit -qm Squashed; {prune}"));
    assert!(bytes_of_a_run(&project) < LITTLE);
    project.sh(&format!("git switch -q --orphan anew; git branch -D main; commit only; {prune}"));
    assert!(bytes_of_a_run(&project) < LITTLE);
}

fn what_a_host_hook_commits_arrives_whole(sandbox: Sandbox) {
    let project = Project::new(sandbox);
    project.sh("git switch -qc unsent; commit made; git switch -q main");
    let hook = "git log >/dev/null && echo made >made && git add made && git commit -qm Hook";
    project.configure(&format!("hooks.host.on_worktree_ready = '{hook}'"));
    project.run(&["git fsck --full; git show HEAD:made; commit new"]).landed();
}

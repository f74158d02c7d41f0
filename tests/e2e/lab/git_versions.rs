//! The oldest supported git and the newest, on the host and in the sandbox.

use crate::support::{PAUSE, Project, Sandbox, assert_contains};

/// Returns a project that has the lab's git installation `directory_name` first on its `PATH`.
fn create_project(sandbox: Sandbox, directory_name: &str) -> Project {
    let mut project = Project::without_repository(sandbox);
    let prefix = super::folder().join(directory_name).canonicalize().unwrap();
    project.set("PATH", format!("{}/bin:{}", prefix.display(), std::env::var("PATH").unwrap()));
    project.sh("git init -qb main --template=; commit README");
    project
}

#[test]
#[ignore = "needs the lab: cargo xtask test"]
fn a_checked_run_is_merged_with_a_moved_branch_and_lands() {
    for (directory_name, version) in [("git-2.38", "2.38."), ("new-git", "2.56.")] {
        let project = create_project(Sandbox::Native, directory_name);
        assert_contains(project.sh("git version"), version);
        let script =
            format!("git version >version; git add version; commit README agents; {PAUSE}");
        let running = project.start(&[&script, "--check", "grep agents README"]).paused();
        project.sh("commit users; echo mine >untracked");
        let result = running.resume().finish().landed();
        assert_contains(project.sh("cat version"), version);
        assert_eq!(
            project.sh("cat README users; git status --short"),
            "agents\nusers\n?? untracked"
        );
        assert_contains(project.sh("git rev-list main"), result.list("commits")[0]);
    }
}

#[test]
#[ignore = "needs the lab: cargo xtask test"]
fn no_configured_hook_runs_on_the_host() {
    for directory_name in ["git-2.54", "new-git"] {
        let project = create_project(Sandbox::Native, directory_name);
        project.sh(r#"commit a 'touch "$HOME/ran"'; git config hook.de=ps.command 'sh ./a'
            for event in post-merge post-checkout post-index-change reference-transaction; do
              git config --add hook.de=ps.event $event
            done"#);
        project.start(&["commit README agents"]).wait().landed();
        let result = project.start(&[r#"commit a 'touch "$HOME/ran" # edited'"#]).wait();
        assert_contains(result.is("parked", "completed").text("/reason"), "a, which is protected");
        project.ask(&["land", "last", "--allow-protected", "--json"]).has_landed();
        assert!(!project.home().join("ran").exists(), "{directory_name}");
        // The user's own git still runs the hook.
        project.sh("git branch other");
        assert!(project.home().join("ran").exists(), "{directory_name}");
    }
}

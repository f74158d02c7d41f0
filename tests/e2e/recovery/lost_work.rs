//! Work that `git status` and the branches do not show is saved, or else named.

use cofferdam::{CommandAgent, Repo};
use serde_json::{Value, json};

use crate::support::{Ended, Project, Sandbox, WORK, assert_contains, cofferdam, is_root};

test_on! { transfers:
    ignored_files_are_saved_or_named,
    readable_work_is_saved_and_the_rest_is_named,
}

fn read_saved_file(project: &Project, ended: &Ended, kind: &str, path: &str) -> String {
    let refs = ended.list("saved");
    let name = refs.iter().find(|name| name.contains(kind)).unwrap_or_else(|| panic!("{refs:?}"));
    project.sh(&format!("git show '{name}:{path}'"))
}

fn list_unsaved(ended: &Ended) -> Vec<String> {
    let format_entry = |entry: &Value| {
        format!("{} {}", entry["reason"].as_str().unwrap(), entry["path"].as_str().unwrap())
    };
    let entries = ended.report["unsaved"].as_array().expect("the report has `unsaved`");
    let mut lines: Vec<String> = entries.iter().map(format_entry).collect();
    lines.sort();
    lines
}

fn ignored_files_are_saved_or_named(sandbox: Sandbox) {
    let project = Project::new(sandbox);
    project.sh("printf 'lib/\\nreports/\\nbuild/\\nnode_modules/\\n*.local\\n' >.gitignore; git commit -qam Ignore
                echo copy >copy.local; mkdir .cofferdam; echo .cofferdam >>.git/info/exclude
                echo API_TOKEN=tok-9f8e7d6c5b4a >.cofferdam/.env");
    project.configure(
        "copy_to_worktree = ['copy.local']\nhooks.sandbox.on_sandbox_ready = 'echo hook >hook.local'",
    );
    let prompt = r#"mkdir -p src/lib src/build reports/many node_modules/x build
        echo util >src/lib/util.py; ln src/lib/util.py src/lib/same.py; ln -s util.py src/lib/link
        echo code >src/build/x.py; echo audit >'reports/é "1".md'; echo x | tee node_modules/x/y >build/z
        echo "token=$API_TOKEN" >key.local; head -c 11000000 /dev/zero >reports/huge
        for n in $(seq 501); do : >reports/many/$n; done; commit main.py"#;
    let ended = project.run(&[prompt]).landed();
    let expected_paths = [
        "reports/é \"1\".md",
        "src/build/x.py",
        "src/lib/link",
        "src/lib/same.py",
        "src/lib/util.py",
    ];
    assert_eq!(ended.report["ignored_files"], json!(expected_paths));
    let contents = expected_paths.map(|path| read_saved_file(&project, &ended, "/ignored", path));
    assert_eq!(contents, ["audit", "code", "util.py", "util", "util"]);
    assert_eq!(
        list_unsaved(&ended),
        [
            "secret key.local",
            "setup copy.local",
            "setup hook.local",
            "too-large reports/huge",
            "too-large reports/many/"
        ]
    );
    let count_secrets = "git cat-file --batch-all-objects --batch | grep -ac tok-9f8e || :";
    assert_eq!(project.sh(&format!("{count_secrets}; ls")), "0\nREADME\ncopy.local\nmain.py");
    let shown = project.ask(&["show", "last"]).stdout;
    assert_contains(
        &shown,
        &format!("Ignored files are saved at {}: reports/", ended.text("/ignored")),
    );
    assert_contains(&shown, "Not saved (ignored, contains a secret): key.local");
}

#[test]
fn ignored_output_survives_a_kill_a_resume_and_gc_until_it_is_discarded() {
    let project = Project::new(Sandbox::None);
    project.sh("commit .gitignore '*.out'");
    project.configure("hooks.sandbox.on_sandbox_ready = 'echo hook >hook.out'");
    project.interrupt("echo first >first.out", &[]);
    assert_eq!(project.recover_last().report["ignored_files"], json!(["first.out"]));
    let ended = project.resume(&["last", "echo second >second.out"]).is("no-changes", "completed");
    assert_eq!(ended.report["ignored_files"], json!(["first.out", "second.out"]));

    assert_eq!(project.ask(&["gc", "--older-than", "0s", "--json"]).list("kept").len(), 1);
    assert_eq!(read_saved_file(&project, &ended, "/ignored", "first.out"), "first");
    project.ask(&["discard", "last"]);
    assert_eq!(project.sh("git for-each-ref refs/cofferdam"), "");
}

#[test]
fn caches_amends_and_squashes_leave_no_ref() {
    let project = Project::new(Sandbox::None);
    project.sh("commit .gitignore 'target/\n__pycache__/\n.pytest_cache/'");
    let prompt = "mkdir -p target a/__pycache__ .pytest_cache; touch target/x a/__pycache__/y .pytest_cache/z
        commit one; git commit -q --amend -m Amended; git switch -q --detach HEAD~; git switch -q -
        commit two; git reset -q --soft HEAD~2; git commit -qm Squashed";
    let ended = project.run(&[prompt]).landed();
    assert_eq!((ended.list("saved"), list_unsaved(&ended)), (vec![], vec![]));
    assert_eq!(ended.list("warnings"), [""; 0]);
}

#[test]
fn commits_that_only_the_reflog_reaches_are_saved() {
    let project = Project::new(Sandbox::None);
    for work in [
        "git checkout -q --detach; commit first; commit idea; git checkout -q -",
        "git switch -qc side; commit idea; git switch -q -; git branch -qD side",
    ] {
        let ended = project.run(&[work]).is("parked", "completed");
        assert_eq!(read_saved_file(&project, &ended, "/branch-detached-", "idea"), "idea");
        assert_eq!(ended.list("saved").len(), 1);
    }
    let ended =
        project.run(&["commit idea; git reset -q --hard HEAD~"]).is("no-changes", "completed");
    assert_eq!(read_saved_file(&project, &ended, "/replaced-", "idea"), "idea");
}

#[test]
fn edits_that_index_flags_hide_are_saved() {
    let project = Project::new(Sandbox::None);
    for flag in ["--assume-unchanged", "--skip-worktree"] {
        project.run(&[&format!("git update-index {flag} README; echo {flag} >README")]).landed();
        assert_eq!(project.sh("cat README"), flag);
    }
    project.sh("commit far/file; commit near/file");
    project.run(&["git sparse-checkout set near; echo edited >near/file"]).landed();
    assert_eq!(project.sh("cat far/file near/file"), "far/file\nedited");
}

fn readable_work_is_saved_and_the_rest_is_named(sandbox: Sandbox) {
    let project = Project::new(sandbox);
    let work = format!(
        r#"git switch -qc good; commit idea; git switch -q -
        bad=$(printf 'tree %s\nauthor A 1 +0000\ncommitter A 1 +0000\n\nBad\n' $(git rev-parse HEAD:) |
          git hash-object -t commit -w --literally --stdin)
        git branch bad $bad; git switch -q bad; commit salvaged; git switch -q -
        {WORK}; rm README; mkfifo README; mkdir closed; echo x | tee closed/file >locked; chmod 0 closed locked"#
    );
    project.interrupt(&work, &[]);
    let ended = project.recover_last();
    ended.assert_work_kept(&project);
    assert_eq!(read_saved_file(&project, &ended, "/branch-", "salvaged"), "salvaged");
    assert_eq!(project.sh(&format!("git show {}:idea", ended.list("saved")[1])), "idea");
    let unsaved = list_unsaved(&ended);
    assert!(unsaved[0].starts_with("malformed branch-"), "{unsaved:?}");
    assert_eq!(unsaved[1], "unreadable README");
    if !is_root() {
        assert_eq!(unsaved[2..], ["unreadable closed/", "unreadable locked"]);
    }
    project.assert_tidy();
}

#[test]
fn a_change_that_cannot_be_read_parks_the_run() {
    let project = Project::new(Sandbox::None);
    let ended = project.run(&["echo x >new; rm README; mkfifo README"]).is("parked", "uncommitted");
    assert_contains(ended.text("/reason"), "README");
}

#[test]
fn recover_rebuilds_a_corrupt_index() {
    let project = Project::new(Sandbox::None);
    project.interrupt(&format!("{WORK}; echo broken >.git/index"), &[]);
    project.recover_last().assert_work_kept(&project);
    project.assert_tidy();
}

#[test]
fn a_file_over_the_size_limit_is_not_committed_automatically() {
    let project = Project::new(Sandbox::None);
    let ended = project.run(&["head -c 52428801 /dev/zero >bundle; echo x >new"]);
    assert_contains(ended.list("warnings").join("\n"), "bundle is larger than 50m");
    let committed = project.sh(&format!("git ls-tree --name-only {}", ended.list("commits")[0]));
    assert_eq!(committed, ".gitignore\nREADME\nnew");
    let snapshot = ended.text("/uncommitted");
    assert_eq!(project.sh(&format!("git cat-file -s {snapshot}:bundle")), "52428801");
}

#[test]
fn copy_in_does_not_hide_a_file_that_a_background_process_wrote() {
    Project::as_user(Sandbox::None, &[], async |project| {
        project.write("../input", "input");
        let repo = Repo::open(&project.root).await.unwrap();
        let mut sandbox = repo.sandbox(Sandbox::None.provider()).await.unwrap();
        let workspace = project.sandboxes()[0].join("workspace");
        std::fs::write(workspace.join("background"), "written").unwrap();
        sandbox.copy_in(project.outside("input"), "input").await.unwrap();
        sandbox.run(CommandAgent::new(["sh", "-s"]), "true").await.unwrap();
        sandbox.close().await.unwrap();
        assert_eq!(project.sh("ls"), "README\nbackground");
    });
}

mod full_disk {
    use super::*;

    test_on! { native: recover_saves_the_work_from_a_full_workspace }

    /// The state directory is a tmpfs in a mount namespace of the test's own.
    fn recover_saves_the_work_from_a_full_workspace(sandbox: Sandbox) {
        let project = Project::new(sandbox);
        let prompt =
            format!("{WORK}; echo output >ignored; rm README; cat /dev/urandom >filler || :");
        project.write(
            "../script",
            format!(
                "mkdir -p ~/.local; mount -t tmpfs -o size=2m tmpfs ~/.local
                 \"$1\" run --config ../config.toml '{prompt}' >&2 || :
                 \"$1\" recover last --json; ls ~/.local/state/cofferdam/sandboxes"
            ),
        );
        let output =
            project.sh(&format!("unshare -rm sh -e ../script '{}'", cofferdam().display()));
        let report = serde_json::from_str::<Value>(&output).unwrap()["runs"][0].take();
        let get_ref = |field: &str| report[field].as_str().unwrap().to_owned();
        let (snapshot, ignored) = (get_ref("uncommitted"), get_ref("ignored"));
        assert_eq!(
            project.sh(&format!(
                "git show {snapshot}:dirty {ignored}:ignored; git ls-tree --name-only {snapshot}"
            )),
            "draft\noutput\n.gitignore\ndirty\nfiller\nkept"
        );
        project.assert_tidy();
    }
}

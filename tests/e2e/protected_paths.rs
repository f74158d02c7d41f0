//! Code that an agent wrote does not land where the user's tools run it unprompted.

use serde_json::{Value, json};

use crate::support::{Ended, Project, Sandbox, assert_contains, task};

test_on! { native: the_head_strategy_mounts_default_and_matching_paths_read_only }

/// Asserts that a run of `script` is parked because it changes `path`.
#[track_caller]
fn assert_protected(project: &Project, script: &str, path: &str) -> Ended {
    let result = project.start(&[script]).wait().is("parked", "completed");
    assert_contains(result.text("/reason"), &format!("{path}, which is protected"));
    result
}

#[track_caller]
fn assert_edits_protected(project: &Project, paths: &[&str]) {
    for path in paths {
        assert_protected(project, &format!("commit '{path}' edited"), path);
    }
}

#[test]
fn what_tools_run_unprompted_is_protected_by_default() {
    let project = Project::new(Sandbox::None);
    assert_edits_protected(
        &project,
        &[
            ".claude/settings.json",
            ".mcp.json",
            ".codex/config.toml",
            ".vscode/tasks.json",
            ".envrc",
            ".husky/pre-commit",
            ".pre-commit-config.yaml",
            "lefthook.yml",
            ".devcontainer/devcontainer.json",
            ".github/workflows/ci.yml",
            "web/app/.envrc",
            "web/.Claude/Settings.json",
            "vendor/bare.git/HEAD",
        ],
    );
    for link in [".github", ".vscode"] {
        let script = format!(
            "commit docs/workflows/ci.yml; ln -s docs {link}; git add .; git commit -qm Link"
        );
        assert_protected(&project, &script, link);
    }
    let hook_in_manifest = r#"commit package.json '{"lint-staged": {"*": "sh x"}}'"#;
    assert_protected(&project, hook_in_manifest, "package.json");
    project.run(&["commit .github/CODEOWNERS; commit docs/.github/workflows/example.yml"]).landed();
}

#[test]
fn the_printed_land_command_lands_protected_changes() {
    let project = Project::new(Sandbox::None);
    for (script, path) in [("commit .envrc", ".envrc"), ("commit .mcp.json; exit 1", ".mcp.json")] {
        let summary = project.cofferdam(&["run", script]).stdout;
        assert_contains(&summary, &format!("Protected paths changed: {path}"));
        let command = summary.lines().find_map(|line| line.trim().strip_prefix("cofferdam land"));
        let arguments = command.unwrap().split('#').next().unwrap().split_whitespace();
        let arguments: Vec<&str> = ["land", "--json"].into_iter().chain(arguments).collect();
        project.ask(&arguments).has_landed();
        assert!(project.root.join(path).exists());
    }
}

#[test]
fn patterns_add_to_the_defaults_and_negation_removes_one() {
    let project = Project::new(Sandbox::None);
    project.configure(
        "protected_paths = ['**/*.test.js', '!.github/workflows/**', './docs', 'app/[id]/page.tsx', 'ci/*/run']",
    );
    assert_edits_protected(
        &project,
        &["a.test.js", "src/deep/B.Test.js", ".envrc", "docs/a", "app/[id]/page.tsx"],
    );
    assert_protected(&project, "ln -s elsewhere ci; git add ci; git commit -qm Link", "ci");
    // `land` reads the patterns from the record.
    assert_eq!(project.ask(&["land", "last", "--json"]).report["protected"], true);
    project.run(&["commit .github/workflows/ci.yml; commit src/a.js; commit src/docs"]).landed();
    project.configure("protected_paths = []").run(&["commit .envrc; commit a.test.js"]).landed();
}

#[test]
fn a_record_without_patterns_protects_its_paths_and_the_defaults_unless_it_has_none() {
    let cases = [
        (json!([".cofferdam", "docs"]), "docs/a", true),
        (json!([".cofferdam"]), ".envrc", true),
        (json!([]), ".envrc", false),
    ];
    for (recorded_paths, changed_path, is_protected) in cases {
        let project = Project::new(Sandbox::None);
        project.run(&[&format!("commit {changed_path}; exit 1")]);
        let path = project.runs()[0].join("record.json");
        let mut record: Value = serde_json::from_slice(&std::fs::read(&path).unwrap()).unwrap();
        record.as_object_mut().unwrap().remove("protected_patterns").unwrap();
        record["protected"] = recorded_paths;
        project.write(&path, record.to_string());
        assert_eq!(project.ask(&["land", "last", "--json"]).report["protected"], is_protected);
    }
}

#[test]
fn an_invalid_pattern_is_rejected() {
    let project = Project::new(Sandbox::None);
    let absolute_path = project.root.join("docs").display().to_string();
    for pattern in ["../x", "!", "", ".git/hooks", "src/{a", &absolute_path] {
        project.configure(&format!("protected_paths = ['{pattern}']"));
        project.run(&["commit new"]).is_refused("`protected_paths`", "");
    }
}

#[test]
fn files_that_git_runs_are_protected() {
    let project = Project::new(Sandbox::None);
    project.sh(
        r#"commit Filter.sh cat; commit .gitattributes '*.txt filter=f'; commit driver; commit a
        commit scripts/pre-commit '#!/bin/sh
        # README is only in a comment
        . "$(dirname "$0")/lib.sh"; python3 "$(git rev-parse --show-toplevel)/my tools/lint.py" src'
        commit scripts/lib.sh '. scripts/inner.sh'; commit scripts/inner.sh; commit src/main.c
        commit tools/check.js; commit lefthook.yml 'run: node tools/check.js'
        commit env/shell; ln -s env/shell .envrc; commit shared.gitconfig '[alias]'
        mkdir -p .git/hooks; ln -s ../../scripts/pre-commit .git/hooks/pre-commit
        git config filter.f.smudge 'sh Filter.sh'; git config merge.m.driver 'sh driver %A'
        git config hook.deps.event post-merge; git config hook.deps.command 'sh ./a'
        git config include.path ../shared.gitconfig"#,
    );
    let script = r#"commit Filter.sh 'touch ../ran; cat'; commit z.txt"#;
    assert_protected(&project, script, "Filter.sh");
    assert!(!project.outside("ran").exists());
    assert_edits_protected(
        &project,
        &[
            "driver",
            "a",
            "scripts/pre-commit",
            "scripts/lib.sh",
            "scripts/inner.sh",
            "my tools/lint.py",
            "tools/check.js",
            "env/shell",
            "shared.gitconfig",
        ],
    );
    project.run(&["commit README edited; commit src/main.c edited; commit scripts/other"]).landed();
}

#[test]
fn files_that_host_commands_name_are_protected() {
    let project = Project::new(Sandbox::None);
    project.sh("commit setup true; commit tools/ready.sh true; commit notify.py; commit list.sh");
    project.configure(
        "hooks.host.on_worktree_ready = ['sh setup', '[ ! -e local.sh ] || . ./local.sh']\n\
         hooks.host.on_sandbox_ready = ['cd tools && sh ready.sh']\n\
         backlog.on_delivered = 'python3 notify.py'\nbacklog.command = 'sh list.sh'",
    );
    assert_edits_protected(
        &project,
        &["setup", "local.sh", "tools/ready.sh", "notify.py", "list.sh"],
    );
    project.run(&["commit tools/other.sh"]).landed();
}

fn the_head_strategy_mounts_default_and_matching_paths_read_only(sandbox: Sandbox) {
    let project = Project::new(sandbox);
    project.sh("commit .envrc; commit .vscode/tasks.json; commit src/a.test.js; commit src/a.js; \
                commit .github/workflows/ci.yml; mkdir web; echo mine >web/.mcp.json; \
                echo secret >../outside; ln -s ../outside .exrc");
    project.configure("strategy = 'head'\nprotected_paths = ['*.test.js', '!.github/workflows/']");
    let script = "for path in .envrc .vscode/new src/a.test.js web/.mcp.json src/a.js .github/workflows/ci.yml; do \
                  if (: >>$path) 2>&-; then printf '%s ' $path; fi; done; mv src moved 2>&- || cat .exrc 2>&- || echo end";
    assert_eq!(project.run(&[script]).reply().trim(), "src/a.js .github/workflows/ci.yml end");
}

#[test]
fn install_and_build_scripts_land_and_are_listed() {
    let project = Project::new(Sandbox::None);
    project.sh(r#"commit web/package.json '{"scripts": {"prepare": "a"}}'; commit old/setup.py"#);
    let script = r#"commit package.json '{"scripts": {"postinstall": "sh x"}}'; commit crate/build.rs
        commit web/package.json '{"version": "2", "scripts": {"prepare": "a", "test": "b"}}'
        commit setup.py; commit src/rebuild.rs; commit Makefile; git rm -q Makefile old/setup.py; git commit -qm Remove"#;
    let result = project.run(&[script]).landed();
    assert_eq!(result.list("build_scripts"), ["crate/build.rs", "package.json", "setup.py"]);
    let summary = project.cofferdam(&["run", "commit build.rs"]).stdout;
    assert_contains(summary, "Install or build scripts changed: build.rs");

    let result = project.backlog(&[task("a", "commit py/setup.py")], &[]).ends(0, "landed");
    assert_eq!(result.text("/tasks/0/build_scripts/0"), "py/setup.py");
    assert_eq!(project.ask(&["report", "--output", "../report.html"]).code, Some(0));
    assert_contains(project.sh("cat ../report.html"), "<code>py/setup.py</code>");
}

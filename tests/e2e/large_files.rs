//! Git LFS, and other clean filters. The user has the real git-lfs. Of the sandboxes, only the SSH
//! host has it set up.

use crate::support::{Project, Sandbox, assert_contains};

const POINTER: &str = "version https://git-lfs.github.com/spec/v1";

/// Needs the lab for its git-lfs.
mod lab {
    use super::*;

    mod everywhere {
        use super::*;

        test_on! { confined: content_goes_in_and_new_objects_come_back }
        test_on! { ssh: content_goes_in_and_new_objects_come_back }
        test_on! { kubernetes: content_goes_in_and_new_objects_come_back }
    }

    mod resumed {
        use super::*;

        test_on! { real: a_resumed_run_has_the_content_that_it_made }

        fn a_resumed_run_has_the_content_that_it_made(sandbox: Sandbox) {
            let project = Project::new(sandbox);
            project.sh("git lfs install; git lfs track '*.bin'; git add .gitattributes; git commit -qm Track");
            project.run(&["commit a.bin one; echo two >b.bin; exit 1"]).is("failed", "agent-error");
            assert_eq!(
                project.resume(&["last", "cat a.bin b.bin"]).landed().text("/reply"),
                "one\ntwo"
            );
            assert_contains(
                project.sh("cat a.bin; git show HEAD:a.bin"),
                &format!("one\n{POINTER}"),
            );
        }
    }

    mod head {
        use super::*;

        test_on! { mounted: the_users_checkout_gets_pointers_too }
    }

    #[test]
    #[ignore = "needs git-lfs: cargo xtask test"]
    fn with_no_sandbox_and_a_store_elsewhere() {
        let project = Project::new(Sandbox::None);
        project.sh("git config lfs.storage ../../store");
        round_trip(&project);
        assert_eq!(
            project.sh("ls ../store/objects | wc -l; find .git -path '*lfs/objects/*'").trim(),
            "5"
        );
    }

    #[test]
    #[ignore = "needs git-lfs: cargo xtask test"]
    fn a_raw_blob_is_parked_and_a_damaged_object_is_refused() {
        let project = Project::new(Sandbox::None);
        track(&project);
        let raw = "git update-index --cacheinfo 100644,$(echo raw | git hash-object -w --stdin),old.bin; \
                   git commit -qm Raw; commit old.bin mended";
        let ended = project.run(&[raw]).is("parked", "completed");
        assert_contains(ended.text("/reason"), "old.bin itself, in place of a Git LFS pointer");
        ended.assert_parked(&project);

        let stored = "find .git/lfs/objects -type f -exec cat {} + | sort";
        let before = project.sh(stored);
        let damage = "commit new.bin; find . -name '*.bin' -exec touch -t 200001010000 {} +; git status -s; \
                      for object in .git/lfs/objects/*/*/*; do echo damaged >$object; done";
        let ended = project.start(&[damage]).wait().is("failed", "error");
        assert_contains(ended.text("/error/message"), "new.bin does not match its pointer");
        assert_eq!(project.sh(stored), before);
    }
}

fn track(project: &Project) {
    project.sh("git lfs install --skip-repo; git lfs track '*.bin'; git add .gitattributes; \
                commit old.bin; commit 'deep/é 1.bin' deep");
}

fn content_goes_in_and_new_objects_come_back(sandbox: Sandbox) {
    round_trip(&Project::new(sandbox));
}

fn round_trip(project: &Project) {
    track(project);
    project.sh("GIT_LFS_SKIP_SMUDGE=1; export GIT_LFS_SKIP_SMUDGE; echo far >~/far; \
                git lfs pointer --file ~/far >far.bin; git add far.bin; git commit -qm Far");
    let prompt = "cat old.bin deep/*; head -1 far.bin; git status --porcelain; \
                  commit old.bin first; commit old.bin changed; echo draft >draft.bin";
    let ended =
        project.run(&[prompt, "--check", "grep changed old.bin && ! ls draft.bin"]).landed();
    assert_eq!(ended.text("/reply"), format!("old.bin\ndeep\n{POINTER}"));
    assert_contains(ended.list("warnings").join("\n"), "only the Git LFS pointer of far.bin;");
    assert_eq!(project.sh("cat old.bin; git status --porcelain"), "changed");
    let draft = format!("{}:draft.bin", ended.text("/uncommitted"));
    for (file, content) in
        [("main:old.bin", "changed"), ("main~:old.bin", "first"), (&draft, "draft")]
    {
        let show = format!("git show {file} | head -1; git show {file} | git lfs smudge");
        assert_eq!(project.sh(&show), format!("{POINTER}\n{content}"));
    }
}

fn the_users_checkout_gets_pointers_too(sandbox: Sandbox) {
    let project = Project::new(sandbox);
    track(&project);
    project.sh("echo mine >mine.bin");
    let ended = project.run(&["echo changed >old.bin", "--strategy", "head"]).landed();
    assert_eq!(
        project.sh("git status --porcelain; git show --format= --name-only"),
        "?? mine.bin\nold.bin"
    );
    let mine = format!("{}:mine.bin", ended.list("saved")[0]);
    for (file, content) in [("main:old.bin", "changed"), (&mine, "mine")] {
        let show = format!("git show {file} | head -1; git show {file} | git lfs smudge");
        assert_eq!(project.sh(&show), format!("{POINTER}\n{content}"));
    }
}

#[test]
fn a_change_under_a_filter_that_the_sandbox_lacks_is_parked() {
    let project = Project::new(Sandbox::None);
    project.sh("for way in clean smudge; do git config filter.crypt.$way 'tr a-z n-za-m'; done; \
                commit .gitattributes '*.key filter=crypt'; commit old.key");
    for work in [
        "commit old.key plain",
        "commit new.key; git rm -q new.key; commit other",
        "commit .gitattributes '# none'; commit new.key",
    ] {
        let ended = project.run(&[work]).is("parked", "completed");
        assert_contains(ended.text("/reason"), ".key without your `crypt` filter");
        ended.assert_parked(&project);
    }
    project.run(&["git rm -q old.key; commit other"]).landed();
}

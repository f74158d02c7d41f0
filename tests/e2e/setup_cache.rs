//! `setup_cache`: what is kept of the hooks, and who may fill and use it.

use std::fs;
use std::path::PathBuf;

use rustix::process::Signal;

use crate::support::{BASE_IMAGE, Ended, Project, Sandbox, assert_contains, build_image};

test_on! { containers:
    a_hit_is_like_a_run_whose_hooks_ran,
    a_secret_in_the_containers_own_files_is_not_kept,
}

/// Differs each time that the hook runs.
const STAMP: &str = "cat lock /proc/sys/kernel/random/uuid >ignored";
const TOKEN: &str = "tok-4f9a1c77e2";

fn project_with(sandbox: Sandbox, settings: &str, hooks: &str) -> Project {
    let project = Project::new(sandbox);
    project.sh("commit lock one");
    project.configure(&caching(settings, hooks));
    project
}

fn caching(settings: &str, hooks: &str) -> String {
    format!("setup_cache = 'lock'\n{settings}\nhooks.sandbox.on_sandbox_ready = [{hooks}]")
}

fn stamping() -> Project {
    project_with(Sandbox::Docker, "", &format!("'{STAMP}'"))
}

fn stamp(project: &Project, args: &[&str]) -> String {
    project.run(&[&["cat ignored"], args].concat()).reply()
}

/// The project's entries: the folder and the image of each.
fn entries(project: &Project) -> Vec<(PathBuf, String)> {
    let top = project.sh(r#"echo "${XDG_CACHE_HOME:-$HOME/.cache}/cofferdam/setup""#);
    let entry = |folder: PathBuf| {
        let label = fs::read(folder.join("label.json")).ok()?;
        let label: serde_json::Value = serde_json::from_slice(&label).ok()?;
        let image = format!("cofferdam-setup:{}", label["snapshot"].as_str()?);
        (label["owner"]["checkout"].as_str() == project.root.to_str()).then_some((folder, image))
    };
    fs::read_dir(top).into_iter().flatten().filter_map(|it| entry(it.unwrap().path())).collect()
}

fn a_hit_is_like_a_run_whose_hooks_ran(sandbox: Sandbox) {
    let hooks = format!(
        r#"{{ command = 'mkdir -m 750 /opt/tool; echo root >/opt/file; rm /usr/bin/tac; touch by-root', root = true }},
        '''set -e; {STAMP}; cp ignored ~/stamp; cp ignored /tmp/stamp; echo more >>README; rm -r old
        mkdir -p deps/locked deps/empty; echo x >deps/locked/file; chmod 555 deps/locked; chmod 751 ignored
        ln deps/locked/file deps/twin; ln -s /absent deps/link; touch -d @1000000000 deps/twin
        git config hook.ran yes; mkdir .git/hooks; touch .git/hooks/post-merge; git status''',
        {{ command = 'echo "$TOKEN" >~/token', cache = false }}"#
    );
    let settings = |token: &str| format!("copy_to_worktree = 'local'\nenv.TOKEN = '{token}'");
    let project = project_with(sandbox, &settings(TOKEN), &hooks);
    project.sh("commit old/file; echo first-copy >local");
    let look = "cat ignored ~/stamp /tmp/stamp /opt/file README; git status --short; git config hook.ran
        find ignored by-root ~/stamp /tmp/stamp /opt/* -maxdepth 0 -printf '%p %M %U\\n'; find deps .git/hooks -printf '%p %M %U %n %l\\n' | sort
        stat -c %Y deps/twin; test ! -e /usr/bin/tac; test lock -nt deps/twin; cat local; tr a-z A-Z <~/token
        echo agent | tee -a ignored ~/stamp /tmp/stamp deps/twin >/dev/null; rm -r deps/twin";
    let first = project.run(&[look]);
    assert_contains(&first.stderr, "kept the set-up in the cache");

    project.sh("commit source; echo second-copy >local");
    project.configure(&caching(&settings("another-token"), &hooks));
    let second = project.run(&[&format!("test source -nt ignored; {look}")]);
    assert_contains(&second.stderr, "restored the set-up from the cache");
    let expected = first.text("/reply").replace("first-copy", "second-copy");
    assert_eq!(second.text("/reply"), expected.replace(&TOKEN.to_uppercase(), "ANOTHER-TOKEN"));
    assert_eq!(
        project.sh("git ls-files; cat README"),
        ".gitignore\nREADME\nlock\nold/file\nsource\nREADME"
    );

    let [(folder, image)] = &entries(&project)[..] else { panic!("not one entry") };
    let pack = fs::read(folder.join("pack")).unwrap();
    let kept = project.engine(&["inspect", image]) + &String::from_utf8_lossy(&pack);
    assert!(!kept.contains("TOKEN") && !kept.contains(TOKEN) && !kept.contains("first-copy"));
}

fn a_secret_in_the_containers_own_files_is_not_kept(sandbox: Sandbox) {
    let hook = "{ command = 'umask 077; mkdir /opt/tool; echo $NPM >/opt/tool/rc', root = true }";
    let mut project = project_with(sandbox, &format!("env.NPM = '{TOKEN}'"), hook);
    project.set("XDG_CACHE_HOME", project.outside("cache").display().to_string());
    assert_warned(&project.run(&["true"]), "the value of NPM in /opt/tool/rc");
    assert_eq!(project.sh("find ../cache -name pack -o -name label.json"), "");
}

/// What does not depend on the engine.
mod on_one_engine {
    pub mod docker {
        use super::super::*;

        #[test]
        #[ignore = "needs Docker: cargo xtask test"]
        fn an_agents_commits_never_fill_it_and_get_no_stale_state() {
            let project = stamping();
            let first = project.run(&["commit other >&2; cat ignored", "--branch", "kept"]);
            assert_eq!(stamp(&project, &["--branch", "kept"]), first.text("/reply"));

            project.run(&["commit lock two", "--branch", "kept"]).landed();
            for args in [&["--branch", "kept"][..], &["--branch", "new", "--base", "kept"]] {
                assert!(stamp(&project, args).starts_with("two\n"));
            }
            assert_eq!(entries(&project).len(), 1);
        }

        #[test]
        #[ignore = "needs Docker: cargo xtask test"]
        fn a_fresh_sandbox_runs_the_hooks_on_the_image_itself() {
            let hook = format!("'mkdir /tmp/once && {STAMP}'");
            let project = project_with(Sandbox::Docker, "fresh_sandbox = true", &hook);
            let first = stamp(&project, &[]);
            let work =
                "if grep -q one lock; then commit lock two; else commit seen $(cat ignored); fi";
            project.run(&[work, "--max-iterations", "2", "--branch", "work"]).landed();
            assert!(project.sh("git show work:seen") == "two" && entries(&project).len() == 1);
            assert_eq!(stamp(&project, &[]), first);
        }

        #[test]
        #[ignore = "needs Docker: cargo xtask test"]
        fn a_killed_fill_leaves_nothing_and_parallel_runs_fill_once() {
            let hook = format!("'{STAMP}; echo in-hook; test -e quick || sleep 900; sleep 0.5'");
            let project = project_with(Sandbox::Docker, "", &hook);
            let killed = project.start(&["true"]).wait_for("| in-hook").signal(Signal::KILL);
            killed.wait();
            assert_eq!(entries(&project), []);

            project.sh("commit quick");
            let runs = [(); 3].map(|()| project.start(&["cat ignored"]));
            let [a, b, c] = runs.map(|run| run.wait().reply());
            assert!(a == b && b == c, "{a} {b} {c}");
        }

        #[test]
        #[ignore = "needs Docker: cargo xtask test"]
        fn a_damaged_or_outdated_entry_is_filled_again() {
            let hook = format!("'mkdir /tmp/once && {STAMP} && cat README >>ignored && rm README'");
            let project = project_with(Sandbox::Docker, "", &hook);
            let mut stamps = vec![stamp(&project, &[])];
            let mut assert_refilled = || {
                let ended = project.run(&["cat ignored"]);
                assert_contains(&ended.stderr, "kept the set-up");
                assert!(!stamps.contains(&ended.text("/reply").to_owned()));
                stamps.push(ended.reply());
            };
            let pack = entries(&project)[0].0.join("pack");
            fs::write(&pack, fs::read(&pack).unwrap().to_ascii_uppercase()).unwrap();
            assert_refilled();
            project.engine(&["rmi", &entries(&project)[0].1]);
            assert_refilled();
            project.sh("commit README changed");
            assert_refilled();
            assert!(stamps[3].ends_with("changed"));
        }

        #[test]
        #[ignore = "needs Docker: cargo xtask test"]
        fn what_holds_a_secret_or_cannot_be_repeated_is_not_kept() {
            let project = stamping();
            project.write("local", "API_KEY=key-5d1e0b3a\n");
            let settings = format!("copy_to_worktree = 'local'\nenv.NPM = '{TOKEN}'");
            for (hook, reason) in [
                ("echo $NPM >~/.npmrc", "the value of NPM in scratch/home/.npmrc"),
                ("cut -d= -f2 local >ignored", "part of local"),
                ("echo more >>local", "changed local, which is in `copy_to_worktree`"),
                ("git tag built", "commits or refs"),
                ("git update-index --assume-unchanged lock", "changed git's index"),
            ] {
                let ended =
                    project.configure(&caching(&settings, &format!("'{hook}'"))).run(&["true"]);
                assert_warned(&ended, reason);
            }
            assert_eq!(entries(&project), []);
        }

        #[test]
        #[ignore = "needs Docker: cargo xtask test"]
        fn where_it_could_be_wrong_the_hooks_run_as_before() {
            let (project, hook) = (stamping(), format!("'{STAMP}'"));
            assert_warned(
                &project.run(&["test -s ignored", "--strategy", "head"]),
                "head strategy",
            );
            let image = build_image(
                Sandbox::Docker,
                "volume",
                &format!("FROM {BASE_IMAGE}\nVOLUME /data"),
                &project.home(),
            );
            let mount = format!(
                "mounts = [{{ host_path = '{}', sandbox_path = '/m' }}]",
                project.home().display()
            );
            for (sandbox, reason) in [
                (format!("kind = 'docker'\nimage = '{image}'"), "a volume at /data"),
                (format!("{}\n{mount}", Sandbox::Docker.settings()), "make it `readonly`"),
                (Sandbox::None.settings(), "needs Docker or Podman on this machine"),
            ] {
                project.configure_sandbox(&caching("", &hook), &sandbox);
                assert_warned(&project.run(&["test -s ignored"]), reason);
            }
            project.configure(&caching("", &hook).replace("= 'lock'", "= 'lokc'"));
            assert_warned(&project.run(&["test -s ignored"]), "lokc is not committed");
            assert_eq!(entries(&project), []);
        }
    }
}

#[track_caller]
fn assert_warned(ended: &Ended, reason: &str) {
    assert_eq!(
        (ended.code, ended.stderr.matches(reason).count()),
        (Some(0), 1),
        "{}",
        ended.stderr
    );
}

/// Cleaning would take entries from under other tests.
mod alone {
    use super::*;

    test_on! { containers: image_clean_keeps_only_the_last_used }
}

fn image_clean_keeps_only_the_last_used(sandbox: Sandbox) {
    let project = project_with(sandbox, "", &format!("'{STAMP}'"));
    stamp(&project, &[]);
    let (_, old_image) = entries(&project).remove(0);
    project.sh("commit lock two");
    assert!(stamp(&project, &[]).starts_with("two"));
    assert_contains(project.cofferdam(&["image", "clean"]).stdout, "cached set-up");
    let [(_, image)] = &entries(&project)[..] else { panic!("not one entry") };
    let is_gone = |image: &str| project.engine(&["images", "--quiet", image]).is_empty();
    assert_eq!([is_gone(&old_image), is_gone(image)], [true, false]);
}

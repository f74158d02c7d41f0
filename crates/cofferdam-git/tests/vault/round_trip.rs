//! Random histories arrive with the same ids, by either route.

use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

use crate::bench::{Bench, ROUTES, Route};

/// For `printf`. The last is not UTF-8.
const NAMES: &[&str] =
    &["plain", "deep/er/file", "-dash", "a b", r#"q"\\"#, r"two\nlines", "*", "é", r"caf\351"];

/// A step of the agent's, as shell. `None` is a save on the way.
fn step() -> impl Strategy<Value = Option<String>> {
    // APFS refuses names that are not UTF-8.
    let names = &NAMES[..NAMES.len() - usize::from(cfg!(target_os = "macos"))];
    let file = || {
        select(names).prop_map(|name| {
            format!(r#"f=./$(printf -- '{name}'); mkdir -p "${{f%/*}}"; rm -f "$f""#)
        })
    };
    let bytes = prop::collection::vec(prop_oneof![Just(b'\r'), Just(b'\n'), any::<u8>()], 0..30);
    let write = (file(), bytes, select(&["-x", "+x"][..])).prop_map(|(file, bytes, mode)| {
        let escaped: String = bytes.iter().map(|byte| format!("\\{byte:03o}")).collect();
        format!(r#"{file}; printf '{escaped}' >"$f"; chmod {mode} "$f""#)
    });
    let commit = "git add -A; git commit -q --allow-empty -m '[A-1] Step'";
    let branch = || select(&["work", "one", "side/two"][..]);
    prop::option::weighted(
        0.9,
        prop_oneof![
            6 => write,
            1 => file(),
            1 => file().prop_map(|file| format!(r#"{file}; ln -s /nowhere "$f""#)),
            3 => Just(commit.to_owned()),
            1 => Just(format!("{commit} --amend")),
            1 => Just("git stash -qu".to_owned()),
            2 => branch().prop_map(move |name| format!("{commit}; git switch -q {name} || git switch -qc {name}")),
            2 => branch().prop_map(move |name| {
                format!("{commit}; git merge -q --no-ff --no-commit --allow-unrelated-histories {name} || :; {commit}")
            }),
        ],
    )
}

async fn arrives(steps: &[Option<String>], route: Route) {
    let (bench, mut vault) = Bench::new().await;
    for step in steps {
        match step {
            Some(script) => drop(bench.agent(script)),
            None => bench.bring(&mut vault, Route::Save).await.unwrap(),
        }
    }
    let mut later = bench.reopen().await;
    bench.bring(&mut later, route).await.unwrap();

    let head = bench.agent("git rev-parse HEAD");
    assert_eq!(later.saved().head.as_str(), head);
    let named = later.other_refs().join(" ");
    let kept =
        bench.user(&format!("git fsck --strict --no-dangling; git rev-list main {head} {named}"));
    let made = bench.agent("git rev-list --branches $(git stash list --format=%H)");
    assert_eq!(made.lines().find(|commit| !kept.contains(commit)), None);
    let files = bench.agent("git add -A; git diff --cached --quiet || git write-tree");
    if !files.is_empty() {
        let snapshot = later.snapshot_ref().unwrap();
        assert_eq!(
            bench.user(&format!("git rev-parse {snapshot}^ {snapshot}:")),
            format!("{head}\n{files}")
        );
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 12,
        max_shrink_iters: 50,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    })]

    #[test]
    fn any_history_arrives_with_the_same_ids(steps in prop::collection::vec(step(), 5..25)) {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        for route in ROUTES {
            runtime.block_on(arrives(&steps, route));
        }
    }
}

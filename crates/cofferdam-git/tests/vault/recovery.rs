use cofferdam_git::{Oid, Secrets, Vault};

use crate::bench::{Bench, ROUTES, Route};

const WORK: &str = "git switch -qc side; commit idea; git switch -q work; commit one; \
                    echo stashed >README; git stash -q; echo draft >a; echo draft >b";

fn show(bench: &Bench, vault: &Vault, file: &str) -> String {
    bench.user(&format!("git show {}:{file}", vault.snapshot_ref().unwrap()))
}

#[test]
fn a_record_cannot_smuggle_in_an_option_for_git() {
    assert!(serde_json::from_str::<Oid>(r#""--upload-pack=x""#).is_err());
}

#[tokio::test]
async fn a_later_process_sees_what_was_saved_and_can_discard_it() {
    let (bench, mut vault) = Bench::new().await;
    for work in [WORK, "git commit -q --amend -m Better"] {
        bench.agent(work);
        bench.bring(&mut vault, Route::Save).await.unwrap();
    }
    let later = bench.reopen().await;
    assert_eq!(format!("{:?}", later.saved()), format!("{:?}", vault.saved()));
    assert_eq!(
        (later.snapshot_ref(), later.other_refs()),
        (vault.snapshot_ref(), vault.other_refs())
    );
    assert_eq!(later.other_refs().len(), 3);

    let all = bench.user("git for-each-ref --format='%(refname)' refs/cofferdam");
    let (deleted, _): (Vec<_>, Vec<_>) = later.discard().await.unwrap().into_iter().unzip();
    assert_eq!(deleted.join("\n"), all);
    assert_eq!(bench.user("git for-each-ref refs/cofferdam"), "");
}

#[tokio::test]
async fn work_since_the_last_save_comes_home_past_stale_locks_and_nothing_earlier_is_lost() {
    for route in ROUTES {
        let (bench, mut vault) = Bench::new().await;
        bench.agent(WORK);
        bench.bring(&mut vault, Route::Save).await.unwrap();
        let head = bench.agent(
            "git stash drop -q; git commit -q --amend -m Better; echo draft >c; git rev-parse HEAD; \
             cd .git; touch index.lock HEAD.lock cofferdam/index.lock refs/heads/work.lock",
        );
        bench.user(&format!("touch .git/{}.lock", vault.head_ref()));

        let mut later = bench.reopen().await;
        bench.bring(&mut later, route).await.unwrap();
        assert_eq!(bench.user(&format!("git rev-parse {}", later.head_ref())), head);
        assert_eq!([show(&bench, &later, "a"), show(&bench, &later, "c")], ["draft"; 2]);
        let others = later.other_refs();
        assert_eq!(others[..2], vault.other_refs());
        assert!(others.len() == 3 && others[2].contains("/replaced-"), "{others:?}");
    }
}

#[tokio::test]
async fn files_that_were_set_aside_for_a_check_outlive_a_crash() {
    for route in ROUTES {
        let (bench, mut vault) = Bench::new().await;
        bench.agent("commit one; echo draft >a; echo draft >b");
        bench.bring(&mut vault, Route::Save).await.unwrap();
        vault.set_aside(&bench.runner).await.unwrap();

        let mut later = bench.reopen().await;
        for _ in 0..2 {
            bench.bring(&mut later, route).await.unwrap();
            assert_eq!((show(&bench, &later, "b"), later.other_refs()), ("draft".into(), vec![]));
        }

        bench.agent("echo draft >a");
        bench.bring(&mut later, route).await.unwrap();
        assert_eq!(bench.user(&format!("git show {}:b", later.other_refs()[0])), "draft");
        assert_eq!(bench.reopen().await.other_refs(), later.other_refs());
    }
}

#[tokio::test]
async fn a_snapshot_whose_files_were_committed_since_is_dropped() {
    let (bench, mut vault) = Bench::new().await;
    bench.agent("echo draft >a");
    bench.bring(&mut vault, Route::Save).await.unwrap();
    bench.agent("commit a draft");
    let mut later = bench.reopen().await;
    bench.bring(&mut later, Route::Save).await.unwrap();
    assert_eq!((later.snapshot_ref(), later.other_refs()), (None, vec![]));
}

#[tokio::test]
async fn a_rescue_that_is_not_whole_says_so_and_still_gives_up_its_commits() {
    let (bench, mut vault) = Bench::new().await;
    bench.agent("commit one; head -c 300000 /dev/urandom >big");
    let (file, succeeded) = bench.rescue(&vault);
    assert!(succeeded);
    std::fs::File::options().write(true).open(&file).unwrap().set_len(200_000).unwrap();
    let error = vault.absorb(&file, &Secrets::default()).await.unwrap_err();
    assert!(error.message.contains("cut short"), "{error}");
    assert_eq!((vault.saved().commits.len(), vault.snapshot_ref()), (1, None));

    bench.agent("rm big; commit two; echo broken >.git/index");
    let (file, succeeded) = bench.rescue(&vault);
    assert!(!succeeded && vault.absorb(&file, &Secrets::default()).await.is_err());
    assert_eq!(vault.saved().commits.len(), 2);

    std::fs::write(&file, "no archive").unwrap();
    assert!(vault.absorb(&file, &Secrets::default()).await.is_err());
    bench.agent("rm -rf .git");
    assert!(!bench.rescue(&vault).1);
}

#[tokio::test]
async fn a_rescue_brings_lfs_objects_unless_it_was_cut_short() {
    let (bench, mut vault) = Bench::new().await;
    bench.agent("commit .gitattributes '*.bin filter=lfs'; commit a.bin; echo draft >b.bin");
    let (file, _) = bench.rescue(&vault);
    let whole = std::fs::read(&file).unwrap();
    let first_object = whole.windows(12).position(|bytes| bytes == b"lfs/objects/").unwrap();
    std::fs::write(&file, &whole[..first_object]).unwrap();
    assert!(vault.absorb(&file, &Secrets::default()).await.is_err());
    assert!(vault.saved().commits.is_empty());

    bench.bring(&mut vault, Route::Rescue).await.unwrap();
    assert_eq!(bench.user("cat .git/lfs/objects/*/*/* | sort"), "a.bin\ndraft");
}

#[tokio::test]
async fn work_in_a_submodule_is_recovered_even_after_the_user_has_put_it_away() {
    for route in ROUTES {
        let (bench, vault) = Bench::after(
            "git init -q ../lib; (cd ../lib; commit code); for name in lib gone unused; do \
             git -c protocol.file.allow=always submodule add -q ../lib $name; done; git commit -qm Add; \
             git submodule deinit -q unused",
        )
        .await;
        bench.agent(
            "git rm -q gone; rm -rf .git/modules/gone; cd lib; commit fix; echo draft >draft",
        );
        bench.user("git submodule deinit -q lib");
        let mut later = bench.reopen().await;
        match route {
            Route::Save => bench.bring(&mut later, route).await.unwrap(),
            Route::Rescue => {
                later.absorb(&bench.rescue(&vault).0, &Secrets::default()).await.unwrap()
            }
        }

        let (head, files) = (vault.head_ref(), vault.head_ref().replace("/head", "/uncommitted"));
        let names = [format!("lib:{head}"), format!("lib:{files}")];
        later.release().await.unwrap();
        assert_eq!([later.other_refs(), bench.reopen().await.other_refs()], [names.clone(), names]);
        let in_lib = |script: &str| bench.user(&format!("cd .git/modules/lib; {script}"));
        assert_eq!(in_lib(&format!("git show {head}:fix {files}:draft")), "fix\ndraft");
        assert_eq!(later.discard().await.unwrap().len(), 3);
        assert_eq!(in_lib("git for-each-ref refs/cofferdam"), "");
    }
}

#[tokio::test]
async fn more_lfs_objects_than_one_tar_takes_all_arrive() {
    let (bench, _) = Bench::new().await;
    // Made directly, since the filter would take seconds over so many.
    bench.agent(
        r#"mkdir .git/made; for n in $(seq 100 610); do echo $n >.git/made/$n; done
        sha256sum .git/made/* | sed 's/^\(..\)\(..\)/\1\/\2 &/' >.git/list
        (mkdir -p .git/lfs/objects; cd .git/lfs/objects; cut -c1-5 ../../list | xargs mkdir -p)
        while read -r folder oid file; do
          echo "${file##*/}" >.git/lfs/objects/$folder/$oid
          printf 'version https://git-lfs.github.com/spec/v1\noid sha256:%s\nsize 4\n' $oid >${file##*/}.bin
        done <.git/list"#,
    );
    for route in ROUTES {
        let mut vault = bench.reopen().await;
        bench.bring(&mut vault, route).await.unwrap();
        assert_eq!(bench.user("cat .git/lfs/objects/*/*/* | wc -l; rm -r .git/lfs").trim(), "511");
        vault.discard().await.unwrap();
    }
}

#[tokio::test]
async fn ignored_files_and_sound_side_work_are_saved_next_to_a_malformed_branch() {
    for route in ROUTES {
        let (bench, mut vault) = Bench::new().await;
        bench.agent(&format!(
            r#"git branch bad $(printf 'tree %s\nauthor A 1 +0000\ncommitter A 1 +0000\n\nBad\n' $(git rev-parse HEAD:) |
              git hash-object -t commit -w --literally --stdin)
            commit .gitignore out; echo output >out; {WORK}"#
        ));
        bench.bring(&mut vault, route).await.unwrap();
        assert_eq!(show(&bench, &vault, "a"), "draft");
        assert_eq!(
            bench.user(&format!("git show {}:out", vault.get_ignored_ref().unwrap())),
            "output"
        );
        assert!(vault.other_refs().iter().any(|name| name.contains("/branch-side-")));
        assert!(vault.list_unsaved()[0].path.starts_with("branch-bad-"));
        bench.user("git fsck --strict");
    }
}

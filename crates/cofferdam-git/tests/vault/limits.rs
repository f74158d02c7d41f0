use std::time::Duration;

use cofferdam_git::Limits;

use crate::bench::{Bench, ROUTES, Route};

const LIMITS: Limits = Limits { bytes: 64 << 10, files: 20 };
const BIG: &str = "head -c 900000 /dev/urandom >big";
const MANY: &str = "for n in $(seq 30); do echo $n >file$n; done";
const SIZE: &str = "64k (`max_transfer_size`)";
const FILES: &str = "20 files (`max_transfer_files`)";

#[tokio::test]
async fn past_a_limit_the_setting_is_named_and_what_fits_is_saved() {
    let aside = "git switch -qc side; git add -A; git commit -qm Side; git switch -q work";
    let cases = [(BIG, ":", SIZE), (MANY, ":", FILES), (BIG, aside, SIZE), (MANY, aside, FILES)];
    for route in ROUTES {
        for (files, then, limit) in cases {
            let (bench, mut vault) = Bench::new().await;
            vault.limit(LIMITS);
            bench.agent(&format!("commit one; {files}; {then}"));
            let error = bench.bring(&mut vault, route).await.unwrap_err();
            assert!(error.message.ends_with(limit), "{route:?}: {error}");
            assert_eq!(vault.saved().commits.len(), 1);
            assert_eq!(bench.user("git fsck --unreachable; find .git -name 'tmp_*'"), "");

            vault.limit(Limits::default());
            bench.bring(&mut vault, route).await.unwrap();
            assert_eq!(vault.snapshot_ref().into_iter().chain(vault.other_refs()).count(), 1);
        }
    }
}

#[tokio::test]
async fn a_huge_file_is_refused_without_being_read() {
    let (bench, mut vault) = Bench::new().await;
    bench.agent("dd if=/dev/null of=huge bs=1048576 seek=500000");
    let saving = bench.bring(&mut vault, Route::Save);
    let error = tokio::time::timeout(Duration::from_secs(60), saving).await.unwrap().unwrap_err();
    assert!(error.message.contains("16g"), "{error}");
}

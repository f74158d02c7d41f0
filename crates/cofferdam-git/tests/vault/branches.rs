use crate::bench::Bench;

#[tokio::test]
async fn a_named_branch_catches_up_with_its_upstream_only_where_that_is_safe() {
    let (bench, _) = Bench::after(
        "git remote add origin /nowhere; git branch start; commit pushed
         for name in behind diverged open; do
           git update-ref refs/remotes/origin/$name main; git branch $name start; git branch -qu origin/$name $name
         done
         git branch local start; git branch -qu main local
         git switch -q diverged; commit unpushed; git switch -q main; git worktree add -q ../open open",
    )
    .await;
    for (branch, expected) in
        [("behind", "main"), ("diverged", "diverged"), ("open", "start"), ("local", "start")]
    {
        let expected = bench.user(&format!("git rev-parse {expected}"));
        let tip = bench.repository.catch_up(branch).await.unwrap().unwrap().to_string();
        assert_eq!(
            [tip, bench.user(&format!("git rev-parse {branch}"))],
            [&*expected; 2],
            "{branch}"
        );
    }
    assert_eq!(bench.repository.catch_up("absent").await.unwrap(), None);
}

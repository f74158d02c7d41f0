//! Merge commits that are made away from any working tree.

use cofferdam_core::Result;

use crate::git::{failure, text_of};
use crate::{Oid, Repository, Settings};

const MAX_LISTED_CONFLICTS: usize = 10;

impl Repository {
    /// The path of a submodule that `to` has at another commit than `from` does.
    pub async fn moved_submodule(&self, from: &Oid, to: &Oid) -> Result<Option<String>> {
        if !self.may_have_submodules() {
            return Ok(None);
        }
        let diff = self.git("diff-tree").args([
            "-r",
            "--ignore-submodules=none",
            from.as_str(),
            to.as_str(),
        ]);
        let is_gitlink = |modes: &str| modes.split(' ').nth(1) == Some("160000");
        let listed = diff.text().await?;
        let mut changes = listed.lines().filter_map(|line| line.split_once('\t'));
        Ok(changes.find(|(modes, _)| is_gitlink(modes)).map(|(_, path)| path.to_owned()))
    }

    /// A commit whose first parent is `tip`, or the first paths at which `head` conflicts with that.
    pub async fn merge(
        &self,
        settings: &Settings,
        [tip, head]: [&Oid; 2],
        message: &str,
    ) -> Result<Result<Oid, String>> {
        let merge = self.git("merge-tree").durable().args(["--write-tree", "--name-only"]);
        let merge = merge.args(["--no-messages", "-z", tip.as_str(), head.as_str()]);
        let merged = merge.attempt(tokio::io::empty()).await?;
        let listed = text_of(&merged.stdout);
        let mut fields = listed.split_terminator('\0');
        let tree: Oid = fields.next().ok_or_else(|| failure("merge-tree", &merged))?.parse()?;
        if !merged.status.success() {
            return Ok(Err(fields.take(MAX_LISTED_CONFLICTS).collect::<Vec<_>>().join(", ")));
        }
        let (name, email) = settings.identity();
        let commit = self
            .git("commit-tree")
            .durable()
            .setting(format!("user.name={name}"))
            .setting(format!("user.email={email}"))
            .args(["-p", tip.as_str(), "-p", head.as_str(), tree.as_str()]);
        text_of(&commit.feed(format!("{message}\n").as_bytes()).await?).parse().map(Ok)
    }
}

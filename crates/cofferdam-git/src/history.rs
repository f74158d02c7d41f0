//! Questions about work that is already in the user's repository.

mod defects;

use std::collections::{HashMap, HashSet};

use cofferdam_core::Result;

use crate::git::{lines, text_of};
use crate::{Commit, Oid, Repository};

impl Repository {
    /// Those of `commits` that `branch` has neither as they are nor rebased, which keeps a commit's
    /// date and subject. One that git no longer has is not among them.
    pub async fn lacked_by(
        &self,
        branch: &str,
        commits: impl Iterator<Item = &str>,
    ) -> Result<HashSet<String>> {
        let log = async |revisions: String| {
            let args = ["--no-show-signature", "--ignore-missing", "--format=%H %at %s", "--stdin"];
            self.git("log")
                .args(args)
                .feed(revisions.as_bytes())
                .await
                .map(|printed| text_of(&printed))
        };
        let commits: HashSet<&str> = commits.collect();
        if commits.is_empty() {
            return Ok(HashSet::new());
        }
        let each =
            |sign: &str| commits.iter().map(|id| format!("{sign}{id}\n")).collect::<String>();
        let (outside, inside) = tokio::try_join!(
            log(format!("^refs/heads/{branch}\n{}", each(""))),
            log(format!("refs/heads/{branch}\n{}", each("^")))
        )?;
        let inside: HashSet<_> =
            inside.lines().filter_map(|line| Some(line.split_once(' ')?.1)).collect();
        let outside = outside.lines().filter_map(|line| line.split_once(' '));
        Ok(outside
            .filter(|(id, mark)| commits.contains(id) && !inside.contains(mark))
            .map(|(id, _)| id.to_owned())
            .collect())
    }

    /// The tip of a branch, if there is one of that name.
    pub async fn tip(&self, branch: &str) -> Result<Option<Oid>> {
        self.resolve(&format!("refs/heads/{branch}")).await
    }

    /// The id of a commit's files.
    pub async fn tree_of(&self, commit: &Oid) -> Result<Oid> {
        self.git("rev-parse").arg(format!("{commit}^{{tree}}")).text().await?.parse()
    }

    /// The last commit that `work` shares with what a branch `was`, if the branch has since been
    /// reset or rebased to a `tip` without it. A merge of the work would bring it back.
    pub async fn dropped_base(&self, work: &Oid, was: &Oid, tip: &Oid) -> Result<Option<Oid>> {
        if was == tip {
            return Ok(None);
        }
        match self.merge_base(was, work).await? {
            Some(shared) if !self.is_ancestor(&shared, tip).await? => Ok(Some(shared)),
            _ => Ok(None),
        }
    }

    /// Every ref below these folders, in the order of their names, with what it points at.
    pub async fn refs_below(&self, folders: &[&str]) -> Result<Vec<(String, Oid)>> {
        let list = self.git("for-each-ref").arg("--format=%(refname) %(objectname)");
        let listed = list.args(folders).text().await?;
        let refs = listed.lines().filter_map(|line| line.split_once(' '));
        refs.map(|(name, tip)| Ok((name.to_owned(), tip.parse()?))).collect()
    }

    /// The commits that `to` has and `from` lacks, oldest first.
    pub async fn commits_between(&self, from: &Oid, to: &Oid) -> Result<Vec<Oid>> {
        let list = self.git("rev-list").args(["--reverse", "--topo-order"]);
        list.args([&format!("{from}..{to}"), "--"]).text().await?.lines().map(str::parse).collect()
    }

    /// The subjects of those of these commits that the repository still has.
    pub async fn describe_commits(&self, commits: &[Oid]) -> Result<Vec<Commit>> {
        let input = lines(commits);
        let list = self.git("rev-list").args(["--no-walk=unsorted", "--ignore-missing"]);
        let list = list.args(["--no-commit-header", "--format=%H %s", "--stdin"]);
        text_of(&list.feed(input.as_bytes()).await?).lines().map(Commit::parse).collect()
    }

    /// The patch between two commits. No diff program or filter of the user's sees the agent's files.
    pub async fn patch(&self, from: &Oid, to: &Oid) -> Result<Vec<u8>> {
        self.compare(&["--patch", "--binary"], from, to).await
    }

    /// Each changed path, with its numbers of added and deleted lines unless it is binary.
    pub async fn changed_files(
        &self,
        from: &Oid,
        to: &Oid,
    ) -> Result<Vec<(String, Option<(u64, u64)>)>> {
        let listed = text_of(&self.compare(&["--numstat", "--no-renames", "-z"], from, to).await?);
        let files = listed.split('\0').filter_map(|entry| {
            let [added, deleted, path] = entry.splitn(3, '\t').collect::<Vec<_>>()[..] else {
                return None;
            };
            Some((path.to_owned(), added.parse().ok().zip(deleted.parse().ok())))
        });
        Ok(files.collect())
    }

    /// The files, added lines and deleted lines of each of these commits that is no merge.
    pub async fn sizes_of(&self, commits: &[Oid]) -> Result<HashMap<Oid, [u64; 3]>> {
        let input = lines(commits);
        let diff = self.git("diff-tree").args(["--stdin", "-r", "--numstat", "--find-renames"]);
        let (mut sizes, listed) =
            (Vec::<(Oid, [u64; 3])>::new(), text_of(&diff.feed(input.as_bytes()).await?));
        for line in listed.lines() {
            match (&line.splitn(3, '\t').collect::<Vec<_>>()[..], sizes.last_mut()) {
                ([added, deleted, _], Some((_, [files, all_added, all_deleted]))) => {
                    *files += 1;
                    *all_added += added.parse().unwrap_or(0);
                    *all_deleted += deleted.parse().unwrap_or(0);
                }
                _ => sizes.push((line.parse()?, [0; 3])),
            }
        }
        Ok(sizes.into_iter().collect())
    }

    async fn compare(&self, format: &[&str], from: &Oid, to: &Oid) -> Result<Vec<u8>> {
        let diff = self.git("diff-tree").args(["-r", "--find-renames"]).args(format);
        diff.args([from.as_str(), to.as_str(), "--"]).bytes().await
    }
}

impl Commit {
    /// Reads a line in the format `%H %s`.
    pub(crate) fn parse(line: &str) -> Result<Self> {
        let (id, subject) = line.split_once(' ').unwrap_or((line, ""));
        Ok(Self { id: id.parse()?, subject: subject.to_owned() })
    }
}

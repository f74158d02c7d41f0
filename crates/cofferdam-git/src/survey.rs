//! Reads the answer of the survey scripts. It comes from the sandbox, so nothing in it is trusted.

use std::collections::BTreeSet;
use std::str::FromStr;

use cofferdam_core::{Error, ErrorKind, Result};

use crate::ledger::Ledger;
use crate::quoting::unquote_path;
use crate::{Agent, Limits, Oid};

#[derive(Debug, PartialEq)]
pub(crate) struct Survey {
    /// What is checked out.
    pub(crate) at: Oid,
    /// The agent's result: `at`, except during a rebase.
    pub(crate) result: Oid,
    pub(crate) busy: bool,
    /// Branches, tags, worktrees, stashes and reflog-only commits outside `at`'s history.
    pub(crate) others: Vec<(String, Oid)>,
    pub(crate) changes: Vec<Change>,
    pub(crate) has_lfs: bool,
    pub(crate) files: FileLists,
    /// The bytes and the number of the changed files, if that kept them from being read.
    excess: Option<(u64, u64)>,
}

/// The unquoted paths of the files that are not in a survey's `changes`.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct FileLists {
    /// Ignored files, except bulk directories and what setup created. A repository ends with `/`.
    pub(crate) ignored: Vec<String>,
    /// Changed files that git cannot read, and directories that it cannot open.
    pub(crate) unreadable: BTreeSet<String>,
    /// All changed files, if the sandbox could not stage them.
    pub(crate) unstaged: Option<Vec<String>>,
}

impl FileLists {
    /// Parses the lines of `answer` that list files, and returns the other lines.
    fn extract(answer: &str) -> (Self, Vec<&str>) {
        let mut lists = Self::default();
        let mut unstaged = Vec::new();
        let mut other_lines = Vec::new();
        for line in answer.lines() {
            match line.split_once(' ').unwrap_or((line, "")) {
                ("?", path) => lists.ignored.push(unquote_path(path)),
                ("unreadable", path) => _ = lists.unreadable.insert(unquote_path(path)),
                ("unstaged", path) => unstaged.push(unquote_path(path)),
                ("unstaged-end", "") => lists.unstaged = Some(std::mem::take(&mut unstaged)),
                ("warning:", message) => {
                    let details = message.strip_prefix("could not open directory '");
                    let directory = details.and_then(|details| details.rsplit_once("': "));
                    // Fetching it fails, which names it as unreadable.
                    let path = directory.map(|(path, _)| path.trim_end_matches('/').to_owned());
                    lists.ignored.extend(path);
                }
                _ => other_lines.push(line),
            }
        }
        // Files that were not staged are untracked too.
        let changed_paths = lists.unstaged.iter().flatten().chain(&lists.unreadable);
        let changed: BTreeSet<&str> =
            changed_paths.map(|path| path.trim_end_matches('/')).collect();
        lists.ignored.retain(|path| !changed.contains(path.as_str()));
        (lists, other_lines)
    }
}

impl Survey {
    pub(crate) fn arguments(ledger: &Ledger, agent: Agent, limits: Limits) -> [String; 5] {
        [
            ledger.saved.head.to_string(),
            ledger.seed.start.to_string(),
            match agent {
                Agent::Running => "running",
                Agent::Stopped => "stopped",
                Agent::Interrupted => "interrupted",
            }
            .to_owned(),
            limits.bytes.to_string(),
            limits.files.to_string(),
        ]
    }

    /// Also returns whether the list is complete, given how the script ended. A submodule that
    /// has been deleted answers nothing.
    pub(crate) fn read(
        answer: &str,
        ledger: &Ledger,
        ended: Result<()>,
        limits: Limits,
    ) -> Result<(Self, Result<()>)> {
        let survey: Self = match answer {
            "" if ledger.seed.is_detached() && ended.is_ok() => {
                format!("at {}", ledger.saved.head).parse()?
            }
            _ => answer.parse()?,
        };
        let (bytes, files) = survey.excess.unwrap_or_default();
        Ok((survey, limits.allow("the uncommitted work", bytes, files).and(ended)))
    }
}

/// A file that differs from HEAD. Both sides are lines for `git update-index --index-info`.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Change {
    pub(crate) committed: String,
    pub(crate) current: String,
}

impl FromStr for Survey {
    type Err = Error;

    fn from_str(answer: &str) -> Result<Self> {
        let (mut at, mut result, mut busy, mut has_lfs) = (None::<Oid>, None, false, false);
        let (mut others, mut changes, mut excess) = (Vec::new(), Vec::new(), None);
        let (files, other_lines) = FileLists::extract(answer);
        for line in other_lines {
            match line.splitn(3, ' ').collect::<Vec<_>>()[..] {
                ["at", oid] => at = Some(oid.parse()?),
                ["result", oid] => result = Some(oid.parse()?),
                ["excess", bytes, files] => excess = bytes.parse().ok().zip(files.parse().ok()),
                ["lfs"] => has_lfs = true,
                ["busy"] => busy = true,
                ["branch", oid, name] => others.push((format!("branch-{name}"), oid.parse()?)),
                [kind @ ("stash" | "replaced"), oid] => {
                    others.push((kind.to_owned(), oid.parse()?))
                }
                _ => changes.push(Change::parse(line).ok_or_else(|| garbled(line))?),
            }
        }
        let at = at.ok_or_else(|| garbled(""))?;
        Ok(Self {
            result: result.unwrap_or_else(|| at.clone()),
            at,
            busy,
            others,
            changes,
            has_lfs,
            files,
            excess,
        })
    }
}

impl Change {
    pub(crate) fn committed(&self) -> &str {
        &self.committed
    }

    pub(crate) fn current(&self) -> &str {
        &self.current
    }

    /// The blob in HEAD, or `None` for a new file or a gitlink.
    pub(crate) fn committed_blob(&self) -> Option<Oid> {
        parse_blob_id(&self.committed)
    }

    /// The blob of the file in the workspace, or `None` for a deleted file or a gitlink.
    pub(crate) fn current_blob(&self) -> Option<Oid> {
        parse_blob_id(&self.current)
    }

    pub(crate) fn is_new(&self) -> bool {
        self.committed.starts_with("000000")
    }

    pub(crate) fn path(&self) -> &str {
        self.current.split_once('\t').map_or("", |(_, path)| path.trim_end_matches('\n'))
    }

    /// Reads a line of git's raw diff format. The path stays quoted as git wrote it.
    pub(crate) fn parse(line: &str) -> Option<Self> {
        let (fields, path) = line.strip_prefix(':')?.split_once('\t')?;
        let [old_mode, new_mode, old, new, _status] = fields.split(' ').collect::<Vec<_>>()[..]
        else {
            return None;
        };
        Some(Self {
            committed: format!("{old_mode} {old}\t{path}\n"),
            current: format!("{new_mode} {new}\t{path}\n"),
        })
    }
}

fn parse_blob_id(index_entry: &str) -> Option<Oid> {
    let (mode, id) = index_entry.split_once('\t')?.0.split_once(' ')?;
    if matches!(mode, "000000" | "160000") { None } else { id.parse().ok() }
}

/// A name that is safe as one part of a ref.
pub(crate) fn plain(name: &str) -> String {
    name.chars().take(60).map(|c| if c.is_ascii_alphanumeric() { c } else { '-' }).collect()
}

fn garbled(line: &str) -> Error {
    Error::new(ErrorKind::Git, format!("the sandbox's list of work is garbled at: {line:.80}"))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn any_branch_name_becomes_one_safe_ref_component(oid in "[0-9a-f]{40}", name in "[^\n]{1,100}") {
            let survey: Survey = format!("at {oid}\nbranch {oid} {name}").parse().unwrap();
            prop_assert!(plain(&survey.others[0].0).bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-'));
            prop_assert_eq!(survey.others[0].1.as_str(), oid);
        }

        #[test]
        fn what_is_not_an_object_id_is_refused(word in "(at|result|stash) .{0,39}") {
            let answer = format!("at {}\n{word}", "0".repeat(40));
            prop_assert!(answer.parse::<Survey>().is_err());
        }
    }

    #[test]
    fn a_change_has_both_sides() {
        let change = Change::parse(":000000 100755 00 ab A\t\"caf\\303\\251 x\"").unwrap();
        assert_eq!(change.committed, "000000 00\t\"caf\\303\\251 x\"\n");
        assert_eq!(change.current, "100755 ab\t\"caf\\303\\251 x\"\n");
    }
}

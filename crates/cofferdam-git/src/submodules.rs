//! Finds the user's own copies of the submodules that a commit records.

use std::collections::VecDeque;
use std::path::{Component, Path};

use cofferdam_core::Result;

use crate::git::text_of;
use crate::{Oid, Repository, Seed, Settings};

/// The submodules that a sandbox gets, outer before inner.
#[derive(Debug, Default)]
pub struct Submodules {
    pub(crate) found: Vec<Submodule>,
    /// One for each that stays empty.
    pub(crate) warnings: Vec<String>,
}

#[derive(Debug, Clone)]
pub(crate) struct Submodule {
    /// The user's copy, by its git folder alone: their checkout of it may go at any time.
    pub(crate) repository: Repository,
    pub(crate) settings: Settings,
    pub(crate) seed: Seed,
    pub(crate) position: Position,
}

/// Where a submodule is in a sandbox.
#[derive(Debug, Clone)]
pub(crate) struct Position {
    pub(crate) name: String,
    /// Its files, from the top of the workspace.
    pub(crate) path: String,
    /// Its git folder, from the top of the workspace.
    pub(crate) git_dir: String,
    /// The index of the submodule that it is in, if it is in one.
    pub(crate) parent: Option<usize>,
    pub(crate) path_in_parent: String,
    /// If not, only a continued branch has it, and the host does not check it out.
    pub(crate) in_base: bool,
}

impl Position {
    /// What its `.git` file says.
    pub(crate) fn git_file(&self) -> String {
        format!("gitdir: {}{}\n", way_up(&self.path), self.git_dir)
    }
}

/// `../` for each part of a relative path.
pub(crate) fn way_up(path: &str) -> String {
    "../".repeat(Path::new(path).components().count())
}

impl Submodules {
    /// Those that the seed starts with. A repository that has none is not asked.
    pub async fn find(repository: &Repository, settings: &Settings, seed: &Seed) -> Result<Self> {
        Self::walk(repository, settings, seed, Wanted::Initialised).await
    }

    /// For a run that began earlier: also those that the user has put away since.
    pub(crate) async fn find_again(
        repository: &Repository,
        settings: &Settings,
        seed: &Seed,
    ) -> Result<Self> {
        Self::walk(repository, settings, seed, Wanted::Stored).await
    }

    async fn walk(
        repository: &Repository,
        settings: &Settings,
        seed: &Seed,
        wanted: Wanted,
    ) -> Result<Self> {
        let mut all = Self::default();
        if !repository.may_have_submodules() {
            return Ok(all);
        }
        let mut parents = VecDeque::from([None]);
        while let Some(index) = parents.pop_front() {
            let outer = index.map(|index: usize| all.found[index].clone());
            let parent = match &outer {
                Some(Submodule { repository, settings, seed, position }) => {
                    Parent { repository, settings, seed, position: Some(position), index }
                }
                None => Parent { repository, settings, seed, position: None, index },
            };
            for (name, path) in parent.declared().await? {
                let Some(start) = parent.repository.gitlink(&parent.seed.start, &path).await?
                else {
                    continue;
                };
                let position = parent.position_of(name, path);
                let warning = format!("the submodule {} is empty in the sandbox", position.path);
                match parent.open(repository.root(), position, start, wanted).await? {
                    Ok(submodule) => {
                        parents.push_back(Some(all.found.len()));
                        all.found.push(submodule);
                    }
                    Err(why) => all.warnings.push(format!(
                        "{warning}, since {why}; `git submodule update --init --recursive` gets it"
                    )),
                }
            }
        }
        Ok(all)
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Wanted {
    Initialised,
    Stored,
}

struct Parent<'a> {
    repository: &'a Repository,
    settings: &'a Settings,
    seed: &'a Seed,
    position: Option<&'a Position>,
    index: Option<usize>,
}

impl Parent<'_> {
    /// The names and paths in `.gitmodules`, which an earlier agent may have written.
    async fn declared(&self) -> Result<Vec<(String, String)>> {
        let blob = format!("{}:.gitmodules", self.seed.start);
        let read = self.repository.git("config").args(["--null", "--list", "--blob", &blob]);
        // It fails if there is no such file.
        let listed = text_of(&read.attempt(tokio::io::empty()).await?.stdout);
        let mut declared: Vec<(String, String)> = Vec::new();
        for (key, path) in listed.split('\0').filter_map(|entry| entry.split_once('\n')) {
            if let Some(name) =
                key.strip_prefix("submodule.").and_then(|key| key.strip_suffix(".path"))
                && [name, path].into_iter().all(leads_down)
                && !declared.iter().any(|other| other.0 == name || other.1 == path)
            {
                declared.push((name.to_owned(), path.to_owned()));
            }
        }
        Ok(declared)
    }

    fn position_of(&self, name: String, path: String) -> Position {
        Position {
            path: self.position.map_or(path.clone(), |outer| format!("{}/{path}", outer.path)),
            git_dir: format!(
                "{}/modules/{name}",
                self.position.map_or(".git", |outer| &outer.git_dir)
            ),
            name,
            parent: self.index,
            path_in_parent: path,
            in_base: self.position.is_none_or(|outer| outer.in_base),
        }
    }

    /// The submodule, or why it cannot be had.
    async fn open(
        &self,
        checkout: &Path,
        mut position: Position,
        start: Oid,
        wanted: Wanted,
    ) -> Result<Result<Submodule, String>> {
        let is_initialised =
            self.settings.get(&format!("submodule.{}.url", position.name)).is_some();
        let places = [
            (
                self.repository.git_dir.join("modules").join(&position.name),
                wanted == Wanted::Stored,
            ),
            // Only on the user's word: under the head strategy, an agent could have made this.
            (checkout.join(&position.path).join(".git"), false),
        ];
        let mut allowed = places.into_iter().filter(|&(_, anyway)| is_initialised || anyway);
        let git_dir = allowed.find(|(place, _)| place.join("objects").is_dir());
        let Some((git_dir, _)) = git_dir else { return Ok(Err("it is not initialised".into())) };
        let repository = self.repository.submodule_at(git_dir);

        let base = match self.seed.base == self.seed.start {
            true => Some(start.clone()),
            false => self.repository.gitlink(&self.seed.base, &position.path_in_parent).await?,
        };
        let (existing, settings) = tokio::try_join!(
            repository.existing([&start].into_iter().chain(&base)),
            self.settings.of_submodule(&repository)
        )?;
        if !existing.contains(&start) {
            return Ok(Err(format!("your copy lacks the commit {}", start.short())));
        }
        let base = base.filter(|base| position.in_base && existing.contains(base));
        position.in_base = base.is_some();
        let base = base.unwrap_or_else(|| start.clone());
        let seed = Seed::detached(base, start);
        Ok(Ok(Submodule { repository, settings, seed, position }))
    }
}

fn leads_down(path: &str) -> bool {
    !path.is_empty()
        && !path.contains(|c: char| c == '\\' || c.is_control())
        && Path::new(path).components().all(|part| matches!(part, Component::Normal(_)))
}

//! One git folder of a sandbox, made on the host before anything has run there.

use std::fs;
use std::io::Write;
use std::os::unix::fs::{MetadataExt, symlink};
use std::path::{Path, PathBuf};

use cofferdam_core::{IoContext, Result, cache};

use crate::branches::clashes;
use crate::git::{Git, git, lines, quoted, text_of};
use crate::ignored_files::{BULK_PATTERNS, EXCLUDE_FILE};
use crate::object_cache::Lease;
use crate::packing::{PackUse, Packer, write_pack};
use crate::submodules::{Position, way_up};
use crate::tags::list_tags;
use crate::{Oid, Repository, Seed, Settings, lfs, partial};

/// For the first checkout, wherever that is made.
pub(crate) const CHECKOUT_TUNING: [&str; 3] = [
    "checkout.workers=0",
    // Below this, starting the workers takes longer than they save.
    "checkout.thresholdForParallelism=1000",
    // A larger file is streamed, which takes half as long as inflating it into memory.
    "core.bigFileThreshold=1m",
];

/// How a private repository gets the user's history.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Objects<'a> {
    /// It reads only the history of its own refs, through a mount of packs from the object cache.
    Cached {
        /// The directory of the object caches, on the file system of the sandbox's directory.
        cache_root: &'a Path,
    },
    /// It reads all the user's objects through a mount.
    Shared {
        /// As for [`Cached`](Self::Cached), which applies if the user's objects cannot be mounted.
        cache_root: &'a Path,
    },
    /// It reads the user's objects until it is sent to another machine, and is packed then.
    Sent,
}

#[derive(Debug)]
pub(crate) struct Replica {
    pub(crate) original: Repository,
    pub(crate) seed: Seed,
    /// `None` for the top repository.
    pub(crate) position: Option<Position>,
    /// The name of its alternate object directory, both in the sandbox's directory and as a mount.
    pub(crate) alternate_name: String,
    /// The host directory for that mount: the user's objects, or packs from the object cache.
    pub(crate) alternate_source: PathBuf,
    lease: Option<Lease>,
    /// Whether the user lacks some of the files of older commits.
    pub(crate) is_partial: bool,
    /// What the user should know before the run.
    pub(crate) warnings: Vec<String>,
    workspace: PathBuf,
}

impl Replica {
    /// Makes it in `folder/workspace`, with no files checked out yet.
    pub(crate) async fn create(
        repository: &Repository,
        settings: &Settings,
        folder: &Path,
        (seed, position): (&Seed, Option<&Position>),
        objects: Objects<'_>,
    ) -> Result<Self> {
        if let Some(remote) = settings.promisor() {
            partial::complete(repository, remote, seed).await?;
        }
        let user_objects = repository.objects();
        let cache_root = match objects {
            Objects::Shared { .. } if can_lend(&user_objects, folder) => None,
            Objects::Shared { cache_root } | Objects::Cached { cache_root } => Some(cache_root),
            Objects::Sent => None,
        };
        let alternate_name = position
            .map_or("objects".into(), |at| format!("objects-{}", cache::digest(&at.git_dir)));
        let alternate_path = folder.join(&alternate_name);
        if cache_root.is_none() {
            symlink(&user_objects, &alternate_path).doing("link to", &user_objects)?;
        }
        let mut replica = Self {
            original: repository.clone(),
            seed: seed.clone(),
            position: position.cloned(),
            alternate_name,
            alternate_source: if cache_root.is_some() { alternate_path } else { user_objects },
            lease: None,
            is_partial: settings.promisor().is_some(),
            warnings: Vec::new(),
            workspace: folder.join("workspace"),
        };
        let tags = async {
            if objects == Objects::Sent { Ok(Vec::new()) } else { list_tags(repository).await }
        };
        let lease = async {
            let Some(cache_root) = cache_root else { return Ok(None) };
            let packer = replica.build_packer(&replica.alternate_source, PackUse::Local);
            Lease::acquire(cache_root, packer, seed).await.map(Some)
        };
        // Not `try_join`: git must have exited before a failure has the directory deleted.
        let (lease, initialised, tags) = tokio::join!(lease, replica.initialise(folder), tags);
        replica.lease = initialised.and(lease)?;
        if objects == Objects::Sent {
            // Git notes that a Mac ignores case, and elsewhere would miss a file that is renamed so.
            replica.reconfigure("ignorecase = true", "ignorecase = false")?;
        }
        replica.configure(settings)?;
        let prefix = way_up(&format!("workspace/{}/objects", replica.git_dir()));
        replica
            .append("objects/info/alternates", format!("{prefix}{}\n", replica.alternate_name))?;
        if replica.lease.is_some() {
            replica.copy_lazily_fetched_files().await?;
            replica.copy_reachable_tags(tags?).await?;
        } else {
            replica.write_tags(&tags?)?;
        }
        if lfs::is_used(repository, settings) {
            replica.warnings.extend(lfs::copy_in(&replica, settings).await?);
        }
        Ok(replica)
    }

    /// Makes the git folder, with its HEAD and its branches.
    async fn initialise(&self, folder: &Path) -> Result<()> {
        let Seed { branch, base, target, .. } = &self.seed;
        let init = git(folder, "init")
            .without_user_settings()
            // The git in an image may be too old for any other format.
            .env("GIT_DEFAULT_REF_FORMAT", "files")
            .args(["--quiet", "--template=", "--object-format", &self.original.object_format]);
        let Some(position) = &self.position else {
            init.args(["--initial-branch", branch, "workspace"]).bytes().await?;
            if let Some((name, tip)) = target.as_ref().filter(|(name, _)| !clashes(name, branch)) {
                self.append(&format!("refs/heads/{name}"), format!("{tip}\n"))?;
            }
            return self.append(&format!("refs/heads/{branch}"), format!("{base}\n"));
        };
        init.arg("--bare").arg(self.path("")).bytes().await?;
        let head = self.path("HEAD");
        fs::write(&head, format!("{base}\n")).doing("write", &head)?;
        self.reconfigure("bare = true", "bare = false")?;
        let files = format!("{}{}", way_up(&position.git_dir), position.path);
        self.append("config", entry("core", "worktree", &files))
    }

    /// In place of appending, since git cannot change a key that has two values.
    fn reconfigure(&self, old: &str, new: &str) -> Result<()> {
        let config = self.path("config");
        let text = fs::read_to_string(&config).doing("read", &config)?;
        fs::write(&config, text.replace(old, new)).doing("write", &config)
    }

    fn configure(&self, settings: &Settings) -> Result<()> {
        self.append("config", configuration(settings))?;
        self.append("info/exclude", excludes(&self.original, settings))?;
        self.append("cofferdam/README", "Scratch space for saving this sandbox's work.\n")?;
        self.append(EXCLUDE_FILE, BULK_PATTERNS)?;
        for name in ["shallow", "info/attributes"] {
            if let Ok(content) = fs::read(self.original.common_dir().join(name)) {
                self.append(name, content)?;
            }
        }
        lfs::install(self)
    }

    /// Tells this repository and a submodule of it about each other.
    pub(crate) fn adopt(&self, submodule: &Self, position: &Position) -> Result<()> {
        let section = format!("submodule {}", quoted(&position.name));
        self.append("config", entry(&section, "active", "true"))?;
        let seeded: Vec<String> = self.seed.tips().map(|tip| format!("^{tip}")).collect();
        let way = way_up(&format!("modules/{}", position.name));
        let facts = format!("{way}\n{}\n{}\n", seeded.join(" "), position.path_in_parent);
        submodule.append("cofferdam/superproject", facts)
    }

    /// Checks out the base.
    pub(crate) async fn check_out(&self) -> Result<()> {
        if let Some(position) = &self.position {
            let git_file = self.workspace.join(&position.path).join(".git");
            fs::write(&git_file, position.git_file()).doing("write", &git_file)?;
        }
        let read = CHECKOUT_TUNING.iter().fold(self.git("read-tree"), Git::setting);
        let result = read.args(["--reset", "-u", "HEAD"]).bytes().await;
        // The cause may be a corrupt layer, which must not fail the next run too.
        result.map(drop).inspect_err(|_| self.lease.iter().for_each(Lease::evict_layers))
    }

    /// Packs the history of `included` without that of `excluded`, for another machine. Returns
    /// the pack's name, or `None` if it would be empty.
    pub(crate) async fn copy_history(
        &self,
        included: &[Oid],
        excluded: &[Oid],
    ) -> Result<Option<Oid>> {
        let objects_directory = self.path("objects");
        let packer = self.build_packer(&objects_directory, PackUse::Network);
        packer.pack_history(included, excluded).await
    }

    /// Copies the user's objects that the lines of `object_list` name.
    pub(crate) async fn copy_objects(&self, object_list: &str) -> Result<()> {
        if object_list.is_empty() {
            return Ok(());
        }
        let objects_directory = self.path("objects");
        let packer = self.build_packer(&objects_directory, PackUse::Local);
        packer.pack_objects(object_list.as_bytes()).await.map(drop)
    }

    /// Returns the ids in the lines of `object_list` that this repository cannot read.
    pub(crate) async fn find_missing(&self, object_list: &str) -> Result<Vec<String>> {
        let query = self.git("cat-file").args(["--buffer", "--batch-check=%(objectname)"]);
        let output = text_of(&query.feed(object_list.as_bytes()).await?);
        let missing = output.lines().filter_map(|line| line.strip_suffix(" missing"));
        Ok(missing.map(str::to_owned).collect())
    }

    /// A partial clone may have fetched files of the seed since their commits were cached.
    async fn copy_lazily_fetched_files(&self) -> Result<()> {
        if !self.is_partial {
            return Ok(());
        }
        let list = self.original.git("rev-list");
        let list =
            list.args(["--objects", "--no-walk", "--no-object-names", "--missing=allow-any"]);
        let required = list.args(self.seed.contents().map(Oid::as_str)).arg("--").text().await?;
        self.copy_objects(&lines(self.find_missing(&required).await?)).await
    }

    fn build_packer<'a>(&'a self, objects_directory: &'a Path, pack_use: PackUse) -> Packer<'a> {
        let is_partial = self.is_partial;
        Packer { repository: &self.original, is_partial, objects_directory, pack_use }
    }

    /// Packs what host hooks have committed or staged. Git has not stored whatever it could borrow.
    pub(crate) async fn copy_additions(&self) -> Result<()> {
        let seeded: String =
            self.seed.tips().map(|tip| format!("^{tip}\n^{tip}^{{tree}}\n")).collect();
        let pack = self.git("pack-objects").env("GIT_WORK_TREE", ".").args([
            "--all",
            "--reflog",
            "--indexed-objects",
        ]);
        write_pack(pack.arg("--revs"), &self.path("objects"), seeded.as_bytes()).await.map(drop)
    }

    pub(crate) fn stop_borrowing(&self) -> Result<()> {
        let alternates = self.path("objects/info/alternates");
        fs::remove_file(&alternates).doing("delete", &alternates)
    }

    pub(crate) fn git(&self, verb: &'static str) -> Git {
        // When root runs Cofferdam, a starting sandbox takes the folder over meanwhile.
        // Git checks the owner only of a repository that it has to find.
        git(&self.workspace, verb)
            .without_user_settings()
            .env("GIT_DIR", &self.path("").to_string_lossy())
    }

    /// Its files, from the top of the workspace.
    pub(crate) fn files(&self) -> &str {
        self.position.as_ref().map_or("", |position| &position.path)
    }

    /// Its git folder, from the top of the workspace.
    pub(crate) fn git_dir(&self) -> &str {
        self.position.as_ref().map_or(".git", |position| &position.git_dir)
    }

    /// Where a file of the git folder is on the host.
    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.workspace.join(self.git_dir()).join(name)
    }

    pub(crate) fn append(&self, name: &str, content: impl AsRef<[u8]>) -> Result<()> {
        let path = self.path(name);
        fs::create_dir_all(path.parent().expect("it is below .git"))
            .and_then(|()| fs::File::options().append(true).create(true).open(&path))
            .and_then(|mut file| file.write_all(content.as_ref()))
            .doing("write", &path)
    }
}

/// Whether a sandbox could read all of the history through a mount of `objects`.
fn can_lend(objects: &Path, our_folder: &Path) -> bool {
    // A sandbox that root starts may run as another user.
    let we_are_root = fs::metadata(our_folder).is_ok_and(|folder| folder.uid() == 0);
    let public = fs::metadata(objects).is_ok_and(|objects| objects.mode() & 0o005 == 0o005);
    (public || !we_are_root) && !objects.join("info/alternates").exists()
}

fn configuration(settings: &Settings) -> String {
    let (name, email) = settings.identity();
    let mut text = entry("user", "name", &name) + &entry("user", "email", &email);
    for (section, key) in [("commit", "gpgSign"), ("tag", "gpgSign"), ("maintenance", "auto")] {
        text += &entry(section, key, "false");
    }
    text += &entry("gc", "auto", "0");
    if let Some(hooks) = settings.hooks_in_tree() {
        text += &entry("core", "hooksPath", &Path::new(".").join(hooks).to_string_lossy());
    }
    text
}

pub(crate) fn entry(section: &str, key: &str, value: &str) -> String {
    format!("[{section}]\n\t{key} = {}\n", quoted(value))
}

/// What the user ignores outside `.gitignore`.
fn excludes(repository: &Repository, settings: &Settings) -> Vec<u8> {
    let lists =
        settings.excludes_file().into_iter().chain([repository.common_dir().join("info/exclude")]);
    lists
        .filter_map(|list| fs::read(list).ok())
        .flat_map(|list| list.into_iter().chain(*b"\n"))
        .collect()
}

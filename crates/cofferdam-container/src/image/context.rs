//! The files that a build is sent.

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use cofferdam_core::{Error, ErrorKind, IoContext, Result, cache, read_text};

use super::ignore::Patterns;
use super::{Recipe, dockerfile};
use crate::Dialect;

/// The recipe's name in the archive, wherever it is on the host.
pub(super) const RECIPE_NAME: &str = ".cofferdam.dockerfile";
/// The name in the archive of the script that a generated recipe runs.
pub(super) const SCRIPT_NAME: &str = "cofferdam.sh";

pub(super) struct Context {
    pub(super) dockerfile: String,
    source: Source,
}

enum Source {
    Script(&'static str),
    Folder { path: PathBuf, ignored: Patterns, secrets: PathBuf },
}

impl Context {
    pub(super) fn generated(dockerfile: String, script: &'static str) -> Self {
        Self { dockerfile, source: Source::Script(script) }
    }

    /// `secrets` is the checkout's `.env`, which may be a link to a file of another name.
    pub(super) fn of(recipe: &Recipe, dialect: &Dialect, secrets: PathBuf) -> Result<Self> {
        let (dockerfile, path) = (read_text(&recipe.file)?, &recipe.context);
        let beside_recipe = dialect
            .ignore_files
            .map(|name| PathBuf::from(format!("{}{name}", recipe.file.display())));
        let ignore_file = beside_recipe
            .into_iter()
            .chain(dialect.ignore_files.map(|name| path.join(name)))
            .find(|file| file.exists());
        let ignored = match &ignore_file {
            Some(file) => Patterns::parse(read_text(file)?.lines()).map_err(|problem| {
                Error::new(ErrorKind::Config, format!("{}: {problem}", file.display()))
                    .with_hint("correct that pattern")
            })?,
            None => Patterns::default(),
        };
        let path = path.canonicalize().doing("read the build context", path)?;
        Ok(Self { dockerfile, source: Source::Folder { path, ignored, secrets } })
    }

    /// The archive for the engine. It has the whole context, which a base's `ONBUILD` may copy.
    pub(super) fn write(&self, output: impl Write) -> Result<()> {
        self.pack(&self.files(None)?, output)
    }

    /// Changes with the recipe and with the files that it names. Git's own files change with every
    /// run, so they do not count.
    pub(super) fn digest(&self, also: &str) -> Result<String> {
        let sources = dockerfile::sources(&self.dockerfile);
        let copied = sources.and_then(|all| Patterns::parse(all.iter().map(String::as_str)).ok());
        let mut files = self.files(copied.as_ref())?;
        // A link that is copied by name is followed, to anywhere in the context.
        if files.iter().any(|(file, _)| file.is_symlink()) {
            files = self.files(None)?;
        }
        files.retain(|(_, name)| !name.starts_with(".git"));
        let mut naming = cache::Naming::default();
        self.pack(&files, &mut naming)?;
        Ok(cache::digest(naming.finish() + also))
    }

    /// The path and the name in the archive of each file that is `wanted` and not ignored, in a fixed order.
    fn files(&self, wanted: Option<&Patterns>) -> Result<Vec<(PathBuf, PathBuf)>> {
        let Source::Folder { path: folder, ignored, secrets } = &self.source else {
            return Ok(Vec::new());
        };
        let (mut files, mut withheld) =
            (Vec::new(), HashSet::<PathBuf>::from_iter(secrets.canonicalize()));
        let mut walk = walkdir::WalkDir::new(folder).min_depth(1).sort_by_file_name().into_iter();
        while let Some(entry) = walk.next() {
            let entry = entry.map_err(io::Error::from).doing("read the build context", folder)?;
            let (name, kind) =
                (entry.path().strip_prefix(folder).expect("it was found there"), entry.file_type());
            let is_ignored = ignored.matches(name);
            let is_wanted = wanted.is_none_or(|wanted| wanted.matches(name));
            let may_hold_more = (!is_ignored || ignored.has_exceptions())
                && (is_wanted || wanted.is_some_and(|wanted| wanted.may_match_below(name)));
            // The engine would apply an ignore file again, and perhaps another than was chosen here.
            let is_ours = [".git/cofferdam", ".dockerignore", ".containerignore"]
                .iter()
                .any(|ours| name == Path::new(ours));
            if kind.is_dir() && (is_ours || !may_hold_more) {
                walk.skip_current_dir();
            }
            if entry.file_name() == ".env" && !entry.path().is_dir() {
                withheld.extend(entry.path().canonicalize());
            } else if is_wanted
                && !is_ignored
                && !is_ours
                && (kind.is_dir() || kind.is_file() || kind.is_symlink())
            {
                files.push((entry.path().to_owned(), name.to_owned()));
            }
        }
        files.retain(|(file, _)| !withheld.contains(file));
        Ok(files)
    }

    /// A tar archive that is the same for the same content.
    fn pack(&self, files: &[(PathBuf, PathBuf)], output: impl Write) -> Result<()> {
        let mut archive = tar::Builder::new(output);
        // Listed in the ignore file, the first two are dropped before `COPY .` can see them.
        let ignore = format!("{RECIPE_NAME}\n.dockerignore\n");
        let script = if let Source::Script(script) = self.source {
            Some((SCRIPT_NAME, script))
        } else {
            None
        };
        for (name, text) in [(RECIPE_NAME, self.dockerfile.as_str()), (".dockerignore", &ignore)]
            .into_iter()
            .chain(script)
        {
            let mut header = tar::Header::new_gnu();
            header.set_mode(0o644);
            header.set_size(text.len() as u64);
            archive
                .append_data(&mut header, name, text.as_bytes())
                .doing("pack", Path::new(name))?;
        }
        for (file, name) in files {
            append(&mut archive, file, name).doing("pack", file)?;
        }
        archive
            .into_inner()
            .and_then(|mut output| output.flush())
            .doing("pack", Path::new("the build context"))
    }
}

fn append(archive: &mut tar::Builder<impl Write>, file: &Path, name: &Path) -> io::Result<()> {
    let (metadata, mut header) = (file.symlink_metadata()?, tar::Header::new_gnu());
    header.set_metadata_in_mode(&metadata, tar::HeaderMode::Deterministic);
    header.set_mode(metadata.mode() & 0o7777);
    if metadata.is_symlink() {
        archive.append_link(&mut header, name, file.read_link()?)
    } else if metadata.is_dir() {
        archive.append_data(&mut header, name, io::empty())
    } else {
        archive.append_data(&mut header, name, io::Read::take(File::open(file)?, metadata.len()))
    }
}

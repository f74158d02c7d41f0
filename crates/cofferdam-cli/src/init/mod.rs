//! `cofferdam init`.

mod advice;
mod files;
mod proposal;
mod questions;
mod templates;

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;

use cofferdam::{
    Error, ErrorKind, Repo, Result, SANDCASTLE_FOLDER, SETTINGS_FOLDER, settings_folder,
};

use self::advice::Advice;
pub(crate) use self::templates::Template;
use crate::args::InitArgs;
use crate::{refuse, render};

pub(crate) async fn command(args: InitArgs) -> Result<()> {
    let repo = Repo::open(".").await?;
    let folder = repo.root().join(SETTINGS_FOLDER);
    if folder.join("config.toml").symlink_metadata().is_ok() {
        return refuse(
            format!("{SETTINGS_FOLDER}/config.toml exists already"),
            "edit it, or delete it to start afresh",
        );
    }
    let had_sandcastle = settings_folder(repo.root()) == SANDCASTLE_FOLDER;
    let answers = questions::ask(args, &repo).await?;
    for (name, text) in files::of(&answers, repo.root())? {
        let verb = if create(&folder, name, &text)? { "Wrote" } else { "Kept " };
        render::line(&format!("{verb} {SETTINGS_FOLDER}/{name}"));
    }
    if had_sandcastle {
        render::line(&format!(
            "{SANDCASTLE_FOLDER}/ is not read any more: move its .env, prompts and Dockerfile to {SETTINGS_FOLDER}/"
        ));
    }
    if let Some(warning) = Advice::about(answers.agent.name).warning {
        render::line(warning);
    }
    if answers.builds_image {
        #[cfg(any(feature = "docker", feature = "podman"))]
        crate::images::prepare(&Default::default()).await?;
    }
    render::line(&format!("\nNext:\n  cofferdam doctor\n  {}", answers.template.next_steps()));
    Ok(())
}

/// Returns `false` if there is such a file already.
fn create(folder: &Path, name: &str, text: &str) -> Result<bool> {
    let path = folder.join(name);
    let written = fs::create_dir_all(folder)
        .and_then(|()| File::create_new(&path))
        .and_then(|mut file| file.write_all(text.as_bytes()));
    match written {
        Ok(()) => Ok(true),
        Err(cause) if cause.kind() == io::ErrorKind::AlreadyExists && folder.is_dir() => Ok(false),
        Err(cause) => {
            let message = format!("could not write {}: {cause}", path.display());
            Err(Error::new(ErrorKind::Io, message).with_hint(format!(
                "see that {SETTINGS_FOLDER} is a folder that you may write to, and run init again"
            )))
        }
    }
}

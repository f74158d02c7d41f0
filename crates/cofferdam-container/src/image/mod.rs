//! Which image a sandbox runs, and building it on first use.

mod build;
mod context;
mod dockerfile;
mod generated;
mod ignore;
mod logins;
mod manage;
mod races;
mod snapshots;

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use bollard::query_parameters::InspectImageOptions;
use cofferdam_core::{Error, ErrorKind, Project, Result, SANDCASTLE_FOLDER, settings_folder};

use self::build::Build;
pub(crate) use self::build::pull;
pub use self::generated::starter_recipe;
use crate::Dialect;
use crate::engine::Reply;
use crate::provider::Setup;

/// An image that the engine has.
#[derive(Debug, Clone)]
pub(crate) struct Image {
    pub(crate) name: String,
    /// A reference to exactly this content.
    pinned: String,
    pub(crate) user: String,
    pub(crate) env: Vec<String>,
    pub(crate) has_healthcheck: bool,
    labels: HashMap<String, String>,
    volumes: Vec<String>,
}

/// A Dockerfile or Containerfile, and the folder whose files it may copy.
#[derive(Debug, Clone)]
pub struct Recipe {
    /// The file.
    pub file: PathBuf,
    /// The build context.
    pub context: PathBuf,
}

impl Recipe {
    /// The configured file, or else the one in the settings folder.
    fn of(setup: &Setup, checkout: &Path) -> Option<Self> {
        let folder = checkout.join(settings_folder(checkout));
        let usual = || {
            setup
                .client
                .dialect
                .recipe_files
                .iter()
                .map(|name| folder.join(name))
                .find(|file| file.exists())
        };
        let file =
            setup.options.dockerfile.as_ref().map(|file| checkout.join(file)).or_else(usual)?;
        Some(Self {
            context: if file.starts_with(&folder) { folder } else { checkout.to_owned() },
            file,
        })
    }
}

/// What stands between the options and an image that can be run.
enum Missing {
    Base(String),
    Build(Box<Build>),
}

/// The image, built if need be.
pub(crate) async fn ensure(setup: &Setup, project: &Project) -> Result<Image> {
    // A base, the image on it, and the layer of `install`.
    for _ in 0..=3 {
        let mut used = Vec::new();
        match resolve(setup, project, &mut used).await? {
            Ok(image) => {
                manage::note_use(setup, project, &used);
                if setup.options.image.as_ref() != Some(&image.name) {
                    project.report(&format!("image {}", image.name));
                }
                return Ok(image);
            }
            Err(Missing::Base(base)) => pull(setup, project, &base).await?,
            Err(Missing::Build(build)) => build.once(setup, project).await?,
        }
    }
    Err(Error::new(ErrorKind::Image, "the image's files keep changing while it is built")
        .with_hint("list the files that change in .dockerignore"))
}

/// The image if it is ready, or else what it would be made from. Nothing is built.
pub(crate) async fn find(setup: &Setup, project: &Project) -> Result<Result<Image, String>> {
    Ok(resolve(setup, project, &mut Vec::new()).await?.map_err(|missing| match missing {
        Missing::Base(base) => base,
        Missing::Build(build) => build.origin,
    }))
}

/// Follows the options to the image, or to the first step that has not been taken yet. `used` gets
/// the names of the built images on the way.
async fn resolve(
    setup: &Setup,
    project: &Project,
    used: &mut Vec<String>,
) -> Result<Result<Image, Missing>> {
    let options = &setup.options;
    let mut built = async |build: Build| {
        used.push(build.tag.clone());
        Ok::<_, Error>(inspect(setup, &build.tag).await?.ok_or(Missing::Build(Box::new(build))))
    };
    let is_default =
        options.image.is_none() && options.from.is_none() && options.dockerfile.is_none();
    let existing = match &options.image {
        Some(name) if options.dockerfile.is_none() => Some(require(setup, name).await?),
        _ if is_default => checkouts_own(setup, project).await?,
        _ => None,
    };
    let recipe = Recipe::of(setup, &project.checkout).filter(|_| options.from.is_none());
    let image = match (existing, recipe) {
        (Some(image), _) => Ok(image),
        (None, Some(recipe)) => {
            built(Build::of_recipe(setup, project, &recipe, options.image.clone()).await?).await?
        }
        (None, None) => {
            let mut pinned = Vec::new();
            for base in generated::bases(options.from.as_deref(), project) {
                let Some(image) = inspect(setup, base).await? else {
                    return Ok(Err(Missing::Base(base.to_owned())));
                };
                pinned.push(image);
            }
            built(generated::on_base(setup, project, &pinned)?).await?
        }
    };
    match image {
        Ok(image) if !options.install.is_empty() => {
            built(generated::install_layer(&image, &options.install)).await
        }
        image => Ok(image),
    }
}

/// The image that is named after the checkout, by Cofferdam or else by Sandcastle.
async fn checkouts_own(setup: &Setup, project: &Project) -> Result<Option<Image>> {
    let name = default_name(&project.checkout);
    let ours = inspect(setup, &name).await?;
    if ours.is_none() && settings_folder(&project.checkout) == SANDCASTLE_FOLDER {
        return inspect(setup, &name.replacen("cofferdam", "sandcastle", 1)).await;
    }
    Ok(ours.filter(|image| manage::is_current(image, setup, project)))
}

async fn inspect(setup: &Setup, name: &str) -> Result<Option<Image>> {
    let client = &setup.client;
    let request = || client.api.inspect_image(name, None::<InspectImageOptions>);
    let asking = races::outlast(|| client.try_call("inspect the image", request()));
    let Reply::Done(details) = asking.await? else {
        return Ok(None);
    };
    let config = details.config.unwrap_or_default();
    // An image that was built or imported here has a digest that no registry knows.
    let from_registry = details
        .repo_digests
        .into_iter()
        .flatten()
        .filter(|digest| !digest.starts_with("localhost/"))
        .min();
    Ok(Some(Image {
        name: name.to_owned(),
        pinned: from_registry.or(details.id).unwrap_or_else(|| name.to_owned()),
        user: config.user.unwrap_or_default(),
        env: config.env.unwrap_or_default(),
        has_healthcheck: config.healthcheck.is_some(),
        volumes: config.volumes.unwrap_or_default(),
        labels: config.labels.unwrap_or_default(),
    }))
}

pub(crate) async fn require(setup: &Setup, name: &str) -> Result<Image> {
    inspect(setup, name).await?.ok_or_else(|| no_such_image(setup.client.dialect, name))
}

fn no_such_image(Dialect { name: engine, title, .. }: &Dialect, name: &str) -> Error {
    Error::new(ErrorKind::Image, format!("{title} has no image named {name}")).with_hint(format!(
        "get it with `{engine} pull {name}` or `cofferdam {engine} build-image --image-name {name}`, or name no image to have one made"
    ))
}

/// A tag has at most 128 letters, digits, `_`, `.` and `-`, and starts with neither of the last two.
fn default_name(checkout: &Path) -> String {
    let folder = checkout.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    let allowed = |c: char| c.is_ascii_alphanumeric() || "_.-".contains(c);
    let tag: String = folder.chars().take(128).map(|c| if allowed(c) { c } else { '-' }).collect();
    let tag = tag.trim_start_matches(['.', '-']);
    format!("cofferdam:{}", if tag.is_empty() { "local" } else { tag })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_folder_name_gives_a_valid_tag() {
        for (folder, image) in [
            ("/x/My App", "cofferdam:my-app"),
            ("/.café", "cofferdam:caf-"),
            ("/日本", "cofferdam:local"),
        ] {
            assert_eq!(default_name(Path::new(folder)), image);
        }
    }
}

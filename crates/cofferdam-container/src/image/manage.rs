//! Building and removing images on request.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};

use bollard::query_parameters::{ListImagesOptions, RemoveImageOptions};
use cofferdam_core::{Error, ErrorKind, Project, Result, cache, settings_folder};
use serde::{Deserialize, Serialize};

use super::build::{Build, GENERATED};
use super::{Image, Recipe, default_name, ensure, no_such_image, races};
use crate::engine::Reply;
use crate::provider::Setup;
use crate::{Container, Engine};

const CHECKOUT_LABEL: &str = "cofferdam.built-for";
const RECIPE_LABEL: &str = "cofferdam.built-from";

/// An image that only has the default name is not used if it was built for another checkout of the
/// same name, or from a recipe that has changed since.
pub(super) fn is_current(image: &Image, setup: &Setup, project: &Project) -> bool {
    let label = |name: &str| image.labels.get(name).filter(|value| !value.is_empty());
    let is_ours =
        label(CHECKOUT_LABEL).is_none_or(|checkout| Path::new(checkout) == project.checkout);
    is_ours
        && label(RECIPE_LABEL)
            .zip(Recipe::of(setup, &project.checkout))
            .is_none_or(|(built, recipe)| *built == recipe_version(&recipe))
}

fn recipe_version(recipe: &Recipe) -> String {
    cache::digest(fs::read(&recipe.file).unwrap_or_default())
}

/// The images that a checkout last ran on an engine.
#[derive(Serialize, Deserialize)]
struct Use {
    engine: String,
    checkout: PathBuf,
    images: Vec<String>,
}

/// Without this note an image only looks stale, and is built again.
pub(super) fn note_use(setup: &Setup, project: &Project, images: &[String]) {
    let note = Use {
        engine: setup.client.dialect.name.to_owned(),
        checkout: project.checkout.clone(),
        images: images.to_vec(),
    };
    let name = cache::digest(format!(
        "{} {} {:?}",
        note.engine,
        setup.client.endpoint.remote,
        (&note.checkout, &project.agents)
    ));
    if let (Ok(folder), Ok(json)) = (cache::folder("images"), serde_json::to_vec(&note)) {
        if images.is_empty() {
            let _ = fs::remove_file(folder.join(name));
        } else {
            let _ = cache::write(&folder.join(name), &json);
        }
    }
}

fn images_in_use(engine: &str) -> Result<HashSet<String>> {
    let notes = fs::read_dir(cache::folder("images")?).into_iter().flatten().flatten();
    let notes =
        notes.filter_map(|file| serde_json::from_slice::<Use>(&fs::read(file.path()).ok()?).ok());
    Ok(notes
        .filter(|note| note.engine == engine && note.checkout.exists())
        .flat_map(|note| note.images)
        .collect())
}

impl<E: Engine> Container<E> {
    /// Makes the image that a run would use, if it is not there yet, and returns its name.
    pub async fn prepare_image(&self, project: &Project) -> Result<String> {
        Ok(ensure(self.setup().await?, project).await?.name)
    }

    /// Builds `recipe`, or else the project's own, under the provider's image name, which it returns.
    pub async fn build_image(&self, project: &Project, recipe: Option<Recipe>) -> Result<String> {
        let (setup, name) = (self.setup().await?, self.image_name(&project.checkout));
        let is_its_own = recipe.is_none();
        let recipe = recipe.or_else(|| Recipe::of(setup, &project.checkout)).ok_or_else(|| {
            let file = E::DIALECT.recipe_files[0];
            Error::new(ErrorKind::Config, format!("there is no {}/{file}", settings_folder(&project.checkout)))
                .with_hint(format!("write one, name another with --{}, or have an image made with `cofferdam image build`", file.to_lowercase()))
        })?;
        let mut build = Build::of_recipe(setup, project, &recipe, Some(name.clone())).await?;
        let version = if is_its_own { recipe_version(&recipe) } else { String::new() };
        build.labels =
            [(CHECKOUT_LABEL, project.checkout.display().to_string()), (RECIPE_LABEL, version)]
                .map(|(label, value)| (label.to_owned(), value))
                .into();
        build.run(setup, project).await?;
        Ok(name)
    }

    /// Removes the provider's named image, and returns the name.
    pub async fn remove_image(&self, checkout: &Path) -> Result<String> {
        let name = self.image_name(checkout);
        match self.untag(&name).await? {
            Reply::Done(()) => Ok(name),
            Reply::Missing => {
                Err(no_such_image(E::DIALECT, &name).with_hint("name another with --image-name"))
            }
            Reply::Conflict => Err(Error::new(ErrorKind::Image, format!("{name} is in use"))
                .with_hint("wait for its containers to end, and remove the images built on it")),
        }
    }

    /// Removes the generated images that no existing checkout last ran, and returns their names.
    pub async fn remove_stale_images(&self) -> Result<Vec<String>> {
        self.remove_generated(&images_in_use(E::DIALECT.name)?).await
    }

    /// Removes every generated image that no container is using, and returns their names.
    pub async fn remove_generated_images(&self) -> Result<Vec<String>> {
        self.remove_generated(&HashSet::new()).await
    }

    /// Newest first, so that a layer goes before the image under it.
    pub(super) async fn tags(&self) -> Result<Vec<String>> {
        let client = &self.setup().await?.client;
        let request = || client.api.list_images(None::<ListImagesOptions>);
        let mut images = races::outlast(|| client.call("list images", request())).await?;
        images.sort_by_key(|image| std::cmp::Reverse(image.created));
        Ok(images.into_iter().flat_map(|image| image.repo_tags).collect())
    }

    async fn remove_generated(&self, kept: &HashSet<String>) -> Result<Vec<String>> {
        let mut removed = Vec::new();
        for full_name in self.tags().await? {
            // Podman puts a registry's name before every name.
            let name = full_name.rsplit('/').next().unwrap_or_default().to_owned();
            if name.split(':').next() == Some(GENERATED)
                && !kept.contains(&name)
                && matches!(self.untag(&full_name).await?, Reply::Done(()))
            {
                removed.push(name);
            }
        }
        Ok(removed)
    }

    pub(super) async fn untag(&self, name: &str) -> Result<Reply<()>> {
        let client = &self.setup().await?.client;
        let removal = async {
            client.api.remove_image(name, None::<RemoveImageOptions>, None).await.map(drop)
        };
        client.try_call("remove the image", removal).await
    }

    fn image_name(&self, checkout: &Path) -> String {
        self.options.image.clone().unwrap_or_else(|| default_name(checkout))
    }
}

//! `cofferdam image`, and the image commands of `cofferdam docker` and `cofferdam podman`.

mod args;

use std::path::{Path, PathBuf};

use clap::ValueEnum;
use cofferdam::{Agent, Error, ErrorKind, Project, Provider, Repo, Result};
use cofferdam_container::{Container, Engine, Recipe};

pub(crate) use self::args::Command;
use self::args::{EngineCommand, ImageCommand, NamedImage};
use crate::args::Choice;
use crate::builtin::container::{ContainerSettings, EngineKind, with_engine};
use crate::config::{self, Config, each};
use crate::registry::SandboxKind;
use crate::render;

pub(crate) async fn command(command: Command) -> Result<()> {
    let (engine, command) = match command {
        Command::Image(ImageCommand::Build { choice }) => return prepare(&choice).await,
        Command::Image(ImageCommand::Clean { all, config }) => {
            return clean_both(config.as_deref(), all).await;
        }
        Command::Docker(command) => (EngineKind::Docker, command),
        Command::Podman(command) => (EngineKind::Podman, command),
    };
    with_engine!(engine, E => match command {
        EngineCommand::BuildImage { target, dockerfile } => build::<E>(target, dockerfile).await,
        EngineCommand::RemoveImage { target } => remove::<E>(target).await,
    })
}

/// The Dockerfile that `init` writes.
pub(crate) fn starter(checkout: &Path, agent: &impl Agent) -> String {
    let mut project = Project::new(checkout);
    project.agents.extend(agent.installation());
    cofferdam_container::starter_recipe(&project)
}

async fn open(settings: Option<&Path>) -> Result<(Repo, Config)> {
    let repo = Repo::open(".").await?;
    let config = config::load(&repo, settings)?;
    Ok((repo, config))
}

/// Shows the progress of `build`. The values of `.env` are hidden in that, and in its error.
async fn watch<T>(repo: &Repo, build: impl AsyncFnOnce(Project) -> Result<T>) -> Result<T> {
    let redact = repo.redactor()?;
    let in_line = redact.clone();
    let show = move |line: &str| render::progress_line(&in_line(line));
    build(Project::new(repo.root()).watched_by(show)).await.map_err(|mut error| {
        error.message = redact(&error.message);
        error
    })
}

/// Returns the engine that runs would use, if they use one. `flag` and `image` are `--sandbox` and `--image`.
async fn find_engine_in_use(
    config: &Config,
    flag: Option<SandboxKind>,
    image: Option<&str>,
) -> Result<Option<EngineKind>> {
    let (settings, context) = config.sandbox.read_as::<ContainerSettings>(flag, image)?;
    let kind = match config.sandbox.get_named_kind(flag) {
        None => config.sandbox.select(flag, image).await.ok().map(|(kind, _)| kind),
        named => named,
    };
    let engine = kind.and_then(|kind| EngineKind::from_str(kind.name, true).ok());
    Ok(engine.map(|engine| settings.engine(engine, &context)))
}

async fn build<E: Engine + Default>(target: NamedImage, file: Option<PathBuf>) -> Result<()> {
    let (repo, config) = open(target.config.as_deref()).await?;
    let (settings, context) =
        config.sandbox.read_as::<ContainerSettings>(None, target.image_name.as_deref())?;
    // Here a name from a flag is for what the file's `dockerfile` builds.
    let container =
        each(settings.container::<E>(&context), &settings.dockerfile, Container::dockerfile);
    let recipe = file.map(|file| Recipe { file, context: ".".into() });
    let name = watch(&repo, async |project| container.build_image(&project, recipe).await).await?;
    render::line(&format!("Built {name}"));
    Ok(())
}

async fn remove<E: Engine + Default>(target: NamedImage) -> Result<()> {
    let (repo, config) = open(target.config.as_deref()).await?;
    let (settings, context) =
        config.sandbox.read_as::<ContainerSettings>(None, target.image_name.as_deref())?;
    let name = settings.container::<E>(&context).remove_image(repo.root()).await?;
    render::line(&format!("Removed {name}"));
    Ok(())
}

/// On the engine that runs would use or, if they use none, on each that answers.
pub(crate) async fn prepare(choice: &Choice) -> Result<()> {
    let (repo, config) = open(choice.config.as_deref()).await?;
    let agent = config.agent.build(choice.agent, &choice.tuning)?;
    let (settings, context) =
        config.sandbox.read_as::<ContainerSettings>(choice.sandbox, choice.image.as_deref())?;
    let in_use = find_engine_in_use(&config, choice.sandbox, choice.image.as_deref()).await?;
    watch(&repo, async |mut project| {
        project.agents.extend(agent.installation());
        let prepare = async |engine: EngineKind| {
            with_engine!(engine, E => prepare_on(settings.container::<E>(&context), &project).await)
        };
        match in_use {
            Some(engine) => prepare(engine).await,
            None => on_each(prepare).await,
        }
    })
    .await
}

async fn prepare_on<E: Engine>(provider: Container<E>, project: &Project) -> Result<()> {
    let name = provider.prepare_image(project).await?;
    render::line(&format!("{}: {name} is ready", provider.name()));
    Ok(())
}

/// It works outside a repository too. Inside one, the configured engine is at the configured `host`.
async fn clean_both(settings: Option<&Path>, all: bool) -> Result<()> {
    let config = match Repo::open(".").await {
        Ok(repo) => config::load(&repo, settings)?,
        Err(_) => Config::default(),
    };
    let (settings, _) = config.sandbox.read_as::<ContainerSettings>(None, None)?;
    let in_use = find_engine_in_use(&config, None, None).await?;
    on_each(async |engine| {
        let host = settings.host.as_ref().filter(|_| in_use == Some(engine));
        with_engine!(engine, E => clean(&each(Container::<E>::new(), host, Container::host), all).await)
    })
    .await
}

async fn clean<E: Engine>(provider: &Container<E>, all: bool) -> Result<()> {
    // Set-ups first, since their images lie on the others.
    let (setups, mut removed) = if all {
        (cofferdam::clear_setup_cache(provider).await?, provider.remove_generated_images().await?)
    } else {
        (cofferdam::remove_stale_setups(provider).await?, provider.remove_stale_images().await?)
    };
    match setups {
        0 => {}
        1 => removed.push("1 cached set-up".to_owned()),
        _ => removed.push(format!("{setups} cached set-ups")),
    }
    let names = if removed.is_empty() { "nothing".to_owned() } else { removed.join(", ") };
    render::line(&format!("{}: removed {names}", provider.name()));
    Ok(())
}

async fn on_each(perform: impl AsyncFn(EngineKind) -> Result<()>) -> Result<()> {
    let mut results = Vec::new();
    for &engine in EngineKind::value_variants().iter().filter(|engine| engine.is_built_in()) {
        results.push(perform(engine).await);
    }
    results.into_iter().reduce(either).unwrap_or(Ok(()))
}

/// Few people have both engines, so one that does not answer is passed over, and said to be.
fn either(docker: Result<()>, podman: Result<()>) -> Result<()> {
    let is_absent = |error: &Error| error.kind == ErrorKind::Sandbox;
    match (&docker, &podman) {
        (Err(absent), other) | (other, Err(absent)) if is_absent(absent) => {
            render::progress_line(&format!("skipped: {absent}"));
            other.clone()
        }
        _ => docker.and(podman),
    }
}

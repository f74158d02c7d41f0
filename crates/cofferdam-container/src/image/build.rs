use std::collections::{HashMap, VecDeque};
use std::fs::File;
use std::io::Seek;
use std::sync::Arc;
use std::time::Duration;

use bollard::errors::Error as ApiError;
use bollard::models::BuildInfo;
use bollard::query_parameters::BuildImageOptions;
use cofferdam_core::{
    Error, ErrorKind, IoContext, Project, Result, blocking, cache, settings_folder,
};
use futures_util::{Stream, StreamExt};
use tokio_util::io::ReaderStream;

use super::context::{Context, RECIPE_NAME};
use super::{Recipe, dockerfile, inspect, logins, races};
use crate::engine::{Client, Dialect};
use crate::provider::Setup;
use crate::sandbox::Identity;

/// The repository of every image that is tagged by its content.
pub(super) const GENERATED: &str = "cofferdam-generated";
const LINES_IN_ERROR: usize = 15;
/// The engine answers only once it has the whole context.
const UPLOAD_DEADLINE: Duration = Duration::from_secs(60 * 60);

/// An image that can be built.
pub(super) struct Build {
    pub(super) tag: String,
    /// What it is made from, for messages.
    pub(super) origin: String,
    context: Arc<Context>,
    arguments: HashMap<String, String>,
    pub(super) labels: HashMap<String, String>,
}

impl Build {
    pub(super) fn generated(dockerfile: String, script: &'static str, origin: &str) -> Self {
        let tag = format!("{GENERATED}:{}", cache::digest([&dockerfile, script].concat()));
        let (arguments, labels) = Default::default();
        Self {
            tag,
            origin: origin.to_owned(),
            context: Arc::new(Context::generated(dockerfile, script)),
            arguments,
            labels,
        }
    }

    /// With no `name`, it is tagged by the recipe and the files that the recipe copies.
    pub(super) async fn of_recipe(
        setup: &Setup,
        project: &Project,
        recipe: &Recipe,
        name: Option<String>,
    ) -> Result<Self> {
        let secrets = project.checkout.join(settings_folder(&project.checkout)).join(".env");
        let Identity { uid, gid, .. } = Identity::usual(setup)?;
        let (dialect, origin, recipe) =
            (setup.client.dialect, recipe.file.display().to_string(), recipe.clone());
        let (context, tag) = blocking(move || {
            let context = Context::of(&recipe, dialect, secrets)?;
            let tag = match name {
                Some(name) => name,
                None => format!("{GENERATED}:{}", context.digest(&format!("{uid}:{gid}"))?),
            };
            Ok((context, tag))
        })
        .await?;
        let arguments = [("AGENT_UID", uid), ("AGENT_GID", gid)]
            .into_iter()
            .filter(|(name, _)| context.dockerfile.contains(name));
        let arguments = arguments.map(|(name, id)| (name.to_owned(), id.to_string())).collect();
        Ok(Self { tag, origin, context: Arc::new(context), arguments, labels: HashMap::new() })
    }

    /// Builds it, unless another run does so first.
    pub(super) async fn once(self, setup: &Setup, project: &Project) -> Result<()> {
        let turn = format!("build {} {}", setup.client.key(), self.tag);
        let _turn = cache::take_turn(&turn, 1, project, "another run to build the image").await?;
        if inspect(setup, &self.tag).await?.is_none() {
            self.run(setup, project).await?;
        }
        Ok(())
    }

    pub(super) async fn run(self, setup: &Setup, project: &Project) -> Result<()> {
        let (dialect, tag, origin) = (setup.client.dialect, self.tag.clone(), self.origin.clone());
        let buildkit = dockerfile::buildkit_feature(&self.context.dockerfile).map(|feature| {
            let build = format!("{} build --tag NAME --file {origin} .", dialect.name);
            (
                format!("{origin} uses {feature}, which needs BuildKit"),
                format!("build it with `{build}`, and set `image` to NAME"),
            )
        });
        // The classic builder would take the lines of a heredoc for instructions.
        if let (Some((problem, hint)), false) = (&buildkit, dialect.has_buildkit_syntax) {
            return Err(Error::new(
                ErrorKind::Image,
                format!("{problem}, and {}'s API builds without it", dialect.title),
            )
            .with_hint(hint));
        }
        project.report(&format!("building {tag} from {origin}"));
        self.send(setup, project, Some(tag)).await.map_err(|error| {
            let message =
                format!("{} could not build an image from {origin}: {error}", dialect.title);
            let hint = match (error.hint, buildkit) {
                (Some(hint), _) => hint,
                (None, Some((problem, _))) => format!(
                    "mend the step that failed; note that {problem} or a recent {}",
                    dialect.title
                ),
                (None, None) => format!(
                    "mend the step that failed; for a private image, run `{} login` first",
                    dialect.name
                ),
            };
            Error::new(ErrorKind::Image, message).with_hint(hint)
        })
    }

    async fn send(&self, setup: &Setup, project: &Project, tag: Option<String>) -> Result<()> {
        races::outlast(|| self.send_once(setup, project, tag.clone())).await
    }

    async fn send_once(&self, setup: &Setup, project: &Project, tag: Option<String>) -> Result<()> {
        let (context, login_files) = (self.context.clone(), setup.login_files.clone());
        let (archive, logins) =
            blocking(move || Ok((spool(&context)?, logins::all(&login_files)))).await?;
        let options = BuildImageOptions {
            dockerfile: RECIPE_NAME.to_owned(),
            t: tag,
            buildargs: Some(self.arguments.clone()),
            labels: Some(self.labels.clone()),
            rm: true,
            forcerm: true,
            ..Default::default()
        };
        let body = bollard::body_try_stream(ReaderStream::with_capacity(
            tokio::fs::File::from_std(archive),
            256 * 1024,
        ));
        let api = setup.client.api.clone().with_timeout(UPLOAD_DEADLINE);
        follow(api.build_image(options, Some(logins), Some(body)), &setup.client, project).await
    }
}

/// Reports a build's output as it comes. A failure has the last lines of it.
async fn follow(
    mut steps: impl Stream<Item = Result<BuildInfo, ApiError>> + Unpin,
    client: &Client,
    project: &Project,
) -> Result<()> {
    let mut last_lines = VecDeque::new();
    while let Some(step) = steps.next().await {
        let step = step.map_err(|cause| match cause {
            ApiError::DockerStreamError { error }
            | ApiError::DockerResponseServerError { message: error, .. } => Error::new(
                ErrorKind::Image,
                format!("{}\n{}", error.trim(), last_lines.make_contiguous().join("\n")).trim(),
            ),
            cause => client.explain("build the image", &cause),
        })?;
        // A download reports each few kilobytes; only its other news is worth a line.
        let is_news = step.progress_detail.is_none_or(|detail| detail.current.is_none());
        let texts = [step.stream, step.status.filter(|_| is_news)];
        let lines = texts.iter().flatten().flat_map(|text| text.lines());
        for line in lines.filter_map(dockerfile::readable) {
            project.report(&line);
            last_lines.push_back(line);
            last_lines.drain(..last_lines.len().saturating_sub(LINES_IN_ERROR));
        }
    }
    Ok(())
}

/// Through a build, which picks the right login for the image's registry by itself.
pub(crate) async fn pull(setup: &Setup, project: &Project, base: &str) -> Result<()> {
    let turn = format!("pull {} {base}", setup.client.key());
    let _turn = cache::take_turn(&turn, 1, project, "another run to pull the base image").await?;
    if inspect(setup, base).await?.is_some() {
        return Ok(());
    }
    project.report(&format!("pulling {base}"));
    let build = Build::generated(format!("FROM {base}\n"), "", base);
    build.send(setup, project, None).await.map_err(|error| {
        let Dialect { name, title, .. } = setup.client.dialect;
        let hint = format!(
            "check the name and the network; for a private image, run `{name} login` first"
        );
        Error::new(ErrorKind::Image, format!("{title} could not pull {base}: {error}"))
            .with_hint(hint)
    })
}

fn spool(context: &Context) -> Result<File> {
    let folder = std::env::temp_dir();
    let mut file = tempfile::tempfile().doing("write to", &folder)?;
    context.write(std::io::BufWriter::new(&mut file))?;
    file.rewind().doing("write to", &folder)?;
    Ok(file)
}

//! Containers that are committed as images, for the set-up cache.

use bollard::models::{ChangeType, ContainerConfig};
use bollard::query_parameters::CommitContainerOptions;
use cofferdam_core::{Origin, Project, Result, RunId, Snapshots, async_trait};

use super::{Image, ensure, find, inspect};
use crate::engine::{Reply, container_name};
use crate::sandbox::{Identity, warm_up};
use crate::{Container, Engine};

const REPOSITORY: &str = "cofferdam-setup";

impl Image {
    /// The user and the variables stay this image's, since a snapshot has those of its container.
    pub(crate) fn at_snapshot(self, name: Option<&str>) -> Self {
        Self { name: name.map_or(self.name, tag), ..self }
    }
}

fn tag(name: &str) -> String {
    format!("{REPOSITORY}:{name}")
}

#[async_trait]
impl<E: Engine> Snapshots for Container<E> {
    async fn origin(&self, project: &Project) -> Result<Origin> {
        let setup = self.setup().await?;
        let image = match find(setup, project).await? {
            Ok(image) => image,
            Err(_) => ensure(setup, project).await?,
        };
        if let Some(volume) = image.volumes.first() {
            return Ok(Origin::Unfit(format!("the image {} has a volume at {volume}", image.name)));
        }
        let options = &setup.options;
        let powers = (options.root, &options.capabilities, &options.groups, &options.devices);
        let (engine, identity) = (setup.client.key(), Identity::usual(setup)?);
        Ok(Origin::Known(format!("{engine} {} {identity:?} {powers:?}", image.pinned)))
    }

    async fn written_paths(&self, id: &RunId) -> Result<Vec<String>> {
        let (client, name) = (self.client().await?, container_name(id));
        let listing = async |api: bollard::Docker| api.container_changes(&name).await;
        let changes = client.call_at_length("list the container's changes", listing).await?;
        let present = changes.into_iter().flatten().filter(|it| it.kind != ChangeType::_2);
        Ok(present.map(|change| change.path).collect())
    }

    async fn take(&self, id: &RunId, name: &str) -> Result<()> {
        let options = CommitContainerOptions {
            container: Some(container_name(id)),
            repo: Some(REPOSITORY.to_owned()),
            tag: Some(name.to_owned()),
            // Rootless Podman cannot pause on cgroups v1.
            pause: false,
            ..Default::default()
        };
        let commit = async |api: bollard::Docker| {
            api.commit_container(options, ContainerConfig::default()).await.map(drop)
        };
        let setup = self.setup().await?;
        setup.client.call_at_length("commit the container", commit).await?;
        // The snapshot is good without it.
        let _ = warm_up(setup, id, tag(name)).await;
        Ok(())
    }

    async fn has(&self, name: &str) -> Result<bool> {
        Ok(inspect(self.setup().await?, &tag(name)).await?.is_some())
    }

    async fn names(&self) -> Result<Vec<String>> {
        let names = self.tags().await?.into_iter().filter_map(|full_name| {
            let (repository, name) = full_name.rsplit('/').next()?.split_once(':')?;
            (repository == REPOSITORY).then(|| name.to_owned())
        });
        Ok(names.collect())
    }

    async fn remove(&self, name: &str) -> Result<bool> {
        Ok(matches!(self.untag(&tag(name)).await?, Reply::Done(())))
    }
}

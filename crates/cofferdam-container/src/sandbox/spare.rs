//! With `keep-id`, Podman copies an image when it first makes a container of it. So the run that
//! takes a snapshot makes a spare container, which never starts, and the next run does not wait.

use std::collections::HashMap;

use bollard::models::{ContainerCreateBody, HostConfig};
use cofferdam_core::{Result, RunId, cache};

use super::create::turn_to_map_ids;
use super::{ID_LABEL, Identity};
use crate::engine::Client;
use crate::provider::Setup;

pub(crate) async fn warm_up(setup: &Setup, sandbox: &RunId, image: String) -> Result<()> {
    let (identity, id) = (Identity::usual(setup)?, spare_of(sandbox));
    if !identity.userns_mode.as_ref().is_some_and(|mode| mode.starts_with("keep-id")) {
        return Ok(());
    }
    let turn = turn_to_map_ids(setup, &identity).await;
    let body = ContainerCreateBody {
        image: Some(image),
        labels: Some(HashMap::from([(ID_LABEL.to_owned(), id.to_string())])),
        host_config: Some(HostConfig {
            userns_mode: identity.userns_mode,
            network_mode: Some("none".to_owned()),
            ..Default::default()
        }),
        ..Default::default()
    };
    setup.client.create(&id, body).await?;
    drop(turn);
    setup.client.remove(&id).await
}

/// Removes a sandbox's container, and a spare that a cancelled or killed run may have left.
pub(crate) async fn remove_with_spare(client: &Client, sandbox: &RunId) -> Result<()> {
    let spare = spare_of(sandbox);
    let may_have_spare = client.has_made(&spare) || !client.has_made(sandbox);
    client.remove(sandbox).await?;
    if may_have_spare { client.remove(&spare).await } else { Ok(()) }
}

fn spare_of(sandbox: &RunId) -> RunId {
    let name = &cache::digest(sandbox.as_str())[..sandbox.as_str().len()];
    name.parse().expect("a digest has only letters and digits")
}

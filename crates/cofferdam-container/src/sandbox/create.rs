//! Makes and starts a sandbox's container.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::time::Duration;

use bollard::container::AttachContainerResults;
use bollard::models::{
    ContainerInspectResponse, ContainerStateStatusEnum as Status, NetworkConnectRequest,
};
use bollard::query_parameters::{
    AttachContainerOptions, StopContainerOptions, UploadToContainerOptions,
};
use cofferdam_core::{Error, ErrorKind, IoContext, Mount, Project, Result, SandboxSpec, cache};
use futures_util::StreamExt;

use super::account::{Account, Fit, Identity};
use super::configuration;
use super::machine::{ContainerMachine, Inside};
use crate::engine::{Client, Reply, container_name};
use crate::image::{self, Image};
use crate::provider::Setup;

const HOSTS: &str = "/etc/hosts";
const FIRST_LINE_DEADLINE: Duration = Duration::from_secs(60);

pub(crate) async fn start(setup: &Setup, spec: &SandboxSpec) -> Result<ContainerMachine> {
    let image =
        Box::pin(image::ensure(setup, &spec.project)).await?.at_snapshot(spec.snapshot.as_deref());
    let account = Account::choose(setup, spec, &image.user, &image.env)?;
    let place = take_place(setup, spec).await?;
    let mounts = if setup.client.endpoint.remote {
        Vec::new()
    } else {
        spec.prepare_mounts(account.private_home())?
    };
    for ours in mounts.iter().filter(|mount| mount.host_path.starts_with(&spec.folder)) {
        account.identity.take_over(&ours.host_path)?;
    }

    let mut spec = spec.clone();
    spec.needs_root |= setup.options.root || !setup.options.capabilities.is_empty();
    create(setup, &spec, &image, &account, &mounts).await?;
    let (mut lease, mut fit) = launch(setup, &spec, &image.name).await?;
    // The engine makes the folders above a mount point as root.
    let is_usable =
        fit.owns_home && !mounts.iter().any(|mount| mount.sandbox_path.starts_with(&fit.home));
    if fit.home != account.private_home() && !is_usable && !spec.needs_root {
        // Only now is it known that the image's home must change hands, which takes a root.
        setup.client.remove(&spec.id).await?;
        spec.needs_root = true;
        create(setup, &spec, &image, &account, &mounts).await?;
        (lease, fit) = launch(setup, &spec, &image.name).await?;
    }
    ContainerMachine::settle_in(Inside::new(setup, spec, account, fit, &mounts), lease, place).await
}

/// Starts a container on another machine again, if it is still there.
pub(crate) async fn restart(setup: &Setup, spec: &SandboxSpec) -> Result<Option<ContainerMachine>> {
    let Some(details) = inspect(setup, spec).await? else { return Ok(None) };
    match start_again(setup, spec, details).await {
        Err(_) if inspect(setup, spec).await?.is_none() => Ok(None),
        started => started.map(Some),
    }
}

/// The container, unless it is gone or on its way out.
async fn inspect(setup: &Setup, spec: &SandboxSpec) -> Result<Option<ContainerInspectResponse>> {
    let (client, name) = (&setup.client, container_name(&spec.id));
    let Reply::Done(details) =
        client.try_call("inspect the container", client.api.inspect_container(&name, None)).await?
    else {
        return Ok(None);
    };
    let status = details.state.as_ref().and_then(|state| state.status);
    Ok((!matches!(status, Some(Status::REMOVING | Status::DEAD))).then_some(details))
}

async fn start_again(
    setup: &Setup,
    spec: &SandboxSpec,
    details: ContainerInspectResponse,
) -> Result<ContainerMachine> {
    let (client, name) = (&setup.client, container_name(&spec.id));
    // The engine may not have noticed yet that the old lease has ended.
    let at_once = StopContainerOptions { t: Some(0), ..Default::default() };
    client.try_call("stop the container", client.api.stop_container(&name, Some(at_once))).await?;
    let image = image::require(setup, &details.image.unwrap_or_default()).await?;
    let account = Account::choose(setup, spec, &image.user, &image.env)?;
    let mut spec = spec.clone();
    spec.needs_root = details.config.and_then(|config| config.user).as_deref() == Some("0:0");
    let place = take_place(setup, &spec).await?;
    let (lease, fit) = launch(setup, &spec, &image.name).await?;
    ContainerMachine::settle_in(Inside::new(setup, spec, account, fit, &[]), lease, place).await
}

async fn take_place(setup: &Setup, spec: &SandboxSpec) -> Result<Option<File>> {
    let Some(count) = setup.options.max_concurrent else { return Ok(None) };
    let waiting_for =
        format!("one of {count} places on {} (`max_concurrent`)", setup.client.dialect.title);
    cache::take_turn(
        &format!("sandboxes {}", setup.client.key()),
        count,
        &spec.project,
        &waiting_for,
    )
    .await
    .map(Some)
}

/// Podman's service looks up the ids for `keep-id` with a library that is not safe for two threads:
/// containers that are made at once can get a wrong mapping, and then fail to start.
pub(super) async fn turn_to_map_ids(setup: &Setup, identity: &Identity) -> Option<File> {
    identity.userns_mode.as_ref()?;
    let (name, unwatched) = (format!("create {}", setup.client.key()), Project::new(""));
    cache::take_turn(&name, 1, &unwatched, "").await.ok()
}

async fn create(
    setup: &Setup,
    spec: &SandboxSpec,
    image: &Image,
    account: &Account,
    mounts: &[Mount],
) -> Result<()> {
    let client = &setup.client;
    check_groups(setup, spec)?;
    let skips_network =
        spec.is_offline && client.dialect.can_skip_network && !client.endpoint.remote;
    let mut mounts = mounts.to_vec();
    if skips_network
        && !mounts.iter().any(|mount| Path::new(HOSTS).starts_with(&mount.sandbox_path))
    {
        mounts.push(hosts_file(spec)?);
    }
    let mut body = configuration::body(setup, spec, image, account, &mounts);
    body.network_disabled = skips_network.then_some(true);
    let turn = turn_to_map_ids(setup, &account.identity).await;
    client.create(&spec.id, body).await.map_err(|error| with_hint(error, setup, &image.name))?;
    drop(turn);
    join_other_networks(setup, spec).await.map_err(|error| with_hint(error, setup, &image.name))?;
    if client.endpoint.remote {
        make_folders(client, spec, account).await?;
    }
    Ok(())
}

/// Beside a root, the user's commands must name their user, and Podman then drops the extra groups.
fn check_groups(setup: &Setup, spec: &SandboxSpec) -> Result<()> {
    let (options, dialect) = (&setup.options, setup.client.dialect);
    let names_its_user = spec.needs_root && !options.root;
    if options.groups.is_empty() || !names_its_user || dialect.exec_keeps_groups {
        return Ok(());
    }
    let message =
        format!("{}: `groups` cannot hold in a sandbox that also needs a root", dialect.name);
    Err(Error::new(ErrorKind::Config, message)
        .with_hint("use `install` in place of a root hook, remove `capabilities`, and use an image whose home is the user's own"))
}

/// A container is made with only its first.
async fn join_other_networks(setup: &Setup, spec: &SandboxSpec) -> Result<()> {
    let (client, name) = (&setup.client, container_name(&spec.id));
    for network in setup.options.networks.iter().skip(1).filter(|_| !spec.is_offline) {
        let request = NetworkConnectRequest { container: name.clone(), ..Default::default() };
        let joining = client.api.connect_network(network, request);
        client.call(&format!("join the network {network}"), joining).await?;
    }
    Ok(())
}

/// Where the workspace and the home cannot be mounted.
async fn make_folders(client: &Client, spec: &SandboxSpec, account: &Account) -> Result<()> {
    let folders = [&spec.workspace.sandbox_path, Path::new(account.private_home())];
    let archive = bollard::body_full(empty_folders(folders, account).into());
    let options = UploadToContainerOptions { path: "/".to_owned(), ..Default::default() };
    let name = container_name(&spec.id);
    let upload = client.api.upload_to_container(&name, Some(options), archive);
    client.call("make the workspace", upload).await
}

/// An engine that sets up no network leaves that file empty, and `localhost` would not resolve.
fn hosts_file(spec: &SandboxSpec) -> Result<Mount> {
    let path = spec.scratch().join("hosts");
    // An earlier container's root may own it.
    let _ = fs::remove_file(&path);
    fs::write(&path, "127.0.0.1\tlocalhost\n::1\tlocalhost ip6-localhost ip6-loopback\n")
        .and_then(|()| fs::set_permissions(&path, Permissions::from_mode(0o644)))
        .doing("write", &path)?;
    Ok(Mount { readonly: !spec.needs_root, ..Mount::writable(path, HOSTS) })
}

/// An archive that makes these folders for the account, which takes no root inside.
fn empty_folders(folders: [&Path; 2], account: &Account) -> Vec<u8> {
    let mut archive = tar::Builder::new(Vec::new());
    for folder in folders {
        let mut header = tar::Header::new_gnu();
        header.set_entry_type(tar::EntryType::Directory);
        header.set_mode(0o755);
        header.set_size(0);
        header.set_uid(account.identity.uid.into());
        header.set_gid(account.identity.gid.into());
        archive
            .append_data(&mut header, folder.strip_prefix("/").unwrap_or(folder), std::io::empty())
            .expect("it is written to memory");
    }
    archive.into_inner().expect("it is written to memory")
}

async fn launch(
    setup: &Setup,
    spec: &SandboxSpec,
    image: &str,
) -> Result<(AttachContainerResults, Fit)> {
    let (client, name) = (&setup.client, container_name(&spec.id));
    // Attached before it starts, so that it never runs without a lease.
    let streams =
        AttachContainerOptions { stream: true, stdin: true, stdout: true, ..Default::default() };
    let started = async {
        let mut lease = client
            .call("start the container", client.api.attach_container(&name, Some(streams)))
            .await?;
        client.call("start the container", client.api.start_container(&name, None)).await?;
        let line = tokio::time::timeout(FIRST_LINE_DEADLINE, first_line(&mut lease)).await;
        let fit = line.ok().flatten().and_then(|line| Fit::parse(&line));
        let fit = fit.ok_or_else(|| {
            Error::new(
                ErrorKind::Sandbox,
                format!(
                    "{} could not start the container: its shell said nothing",
                    client.dialect.title
                ),
            )
        })?;
        Ok((lease, fit))
    };
    let (lease, fit) = started.await.map_err(|error| with_hint(error, setup, image))?;
    if client.endpoint.seccomp_profile.is_some() && !fit.filtered {
        let message = format!("{} did not apply the seccomp profile", client.dialect.title);
        return Err(Error::new(ErrorKind::Sandbox, message)
            .with_hint("use a kernel and an OCI runtime that support seccomp"));
    }
    Ok((lease, fit))
}

/// The engines report these causes only in prose.
fn with_hint(error: Error, setup: &Setup, image: &str) -> Error {
    let (said, engine) = (error.message.to_lowercase(), setup.client.dialect.name);
    let hint = match () {
        () if error.hint.is_some() => return error,
        () if said.contains("seccomp") => "the engine must be able to read the profile from this machine's cache: reach a remote one with ssh://".to_owned(),
        () if said.contains("pasta") || said.contains("slirp4netns") => "a rootless bridge needs a way out: install passt, or slirp4netns for Podman 4".to_owned(),
        () if said.contains("network") || said.contains("netavark") => format!("check `network`, and that `{engine} network ls` lists a bridge network"),
        () if said.contains("device") || said.contains("/dev/") => "check `devices`".to_owned(),
        () if said.contains("group") && !said.contains("cgroup") => "check `groups`: a name must be in the image's /etc/group".to_owned(),
        () => format!("check that the image {image} is for this machine and has sh, git and tar"),
    };
    error.with_hint(hint)
}

async fn first_line(streams: &mut AttachContainerResults) -> Option<String> {
    let mut text = String::new();
    while !text.contains('\n') {
        text += &streams.output.next().await?.ok()?.to_string();
    }
    text.lines().next().map(str::to_owned)
}

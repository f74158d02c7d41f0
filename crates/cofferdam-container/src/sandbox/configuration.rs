//! What the engine is asked to create.

use std::collections::HashMap;
use std::path::Path;

use bollard::models::{
    ContainerCreateBody, DeviceMapping, HealthConfig, HostConfig, HostConfigLogConfig, MountType,
};
use cofferdam_core::{LEASE_SCRIPT, Mount, SandboxSpec};

use super::account::Account;
use crate::SelinuxLabel;
use crate::image::Image;
use crate::provider::Setup;

pub(crate) const ID_LABEL: &str = "cofferdam.id";

/// What a package manager needs. Only root gets these, and only in a sandbox that needs root.
const ROOT_CAPABILITIES: [&str; 6] =
    ["CHOWN", "DAC_OVERRIDE", "FOWNER", "KILL", "SETGID", "SETUID"];
/// Relabelling anything in these could stop the machine from working.
const SYSTEM_FOLDERS: [&str; 13] = [
    "/bin", "/boot", "/dev", "/etc", "/lib", "/lib64", "/proc", "/run", "/sbin", "/sys", "/usr",
    "/var/log", "/var/run",
];

pub(super) fn body(
    setup: &Setup,
    spec: &SandboxSpec,
    image: &Image,
    account: &Account,
    mounts: &[Mount],
) -> ContainerCreateBody {
    let is_set =
        |name: &str| image.env.iter().any(|variable| variable.split('=').next() == Some(name));
    let blanked = setup.client.dialect.leaked_variables.iter().filter(|name| !is_set(name));
    ContainerCreateBody {
        image: Some(image.name.clone()),
        // With no network the engine's own name for it would not resolve, which Java, for one, needs.
        hostname: spec.is_offline.then(|| "localhost".to_owned()),
        // Docker 20.10 gives root no capability unless the first process is root's too.
        user: Some(if spec.needs_root { "0:0".to_owned() } else { account.identity.owner() }),
        // Podman makes this the home of a user that the image does not know.
        working_dir: Some(account.private_home().to_owned()),
        entrypoint: Some(strings([
            "sh",
            "-c",
            &[include_str!("look.sh"), LEASE_SCRIPT].concat(),
            "cofferdam",
        ])),
        cmd: Some(account.look_arguments().into()),
        env: Some(blanked.map(|name| format!("{name}=")).collect()),
        // Together these close the first process's stdin when the attached client goes away.
        attach_stdin: Some(true),
        open_stdin: Some(true),
        stdin_once: Some(true),
        stop_signal: Some("SIGKILL".to_owned()),
        // Only where there is one to turn off: Podman 4 sets a timer even for this.
        healthcheck: image
            .has_healthcheck
            .then(|| HealthConfig { test: Some(strings(["NONE"])), ..Default::default() }),
        labels: Some(HashMap::from([
            (ID_LABEL.to_owned(), spec.id.to_string()),
            ("cofferdam.sandbox".to_owned(), setup.label.clone()),
            ("cofferdam.checkout".to_owned(), spec.project.checkout.to_string_lossy().into_owned()),
        ])),
        host_config: Some(host_config(setup, spec, account, mounts)),
        ..Default::default()
    }
}

fn host_config(
    setup: &Setup,
    spec: &SandboxSpec,
    account: &Account,
    mounts: &[Mount],
) -> HostConfig {
    let (options, limits, endpoint) = (&setup.options, &setup.limits, &setup.client.endpoint);
    let for_root = strings(ROOT_CAPABILITIES).into_iter().filter(|_| spec.needs_root);
    let seccomp = endpoint.seccomp_profile.iter().map(|path| format!("seccomp={path}"));
    let bytes = |size: u64| i64::try_from(size).unwrap_or(i64::MAX);
    // Only a bind can carry a label, and only a mount can have a colon in its path.
    let has_colon = |mount: &&Mount| {
        [&mount.host_path, &mount.sandbox_path]
            .iter()
            .any(|path| path.to_string_lossy().contains(':'))
    };
    let (plain, labelled): (Vec<&Mount>, Vec<&Mount>) = mounts.iter().partition(has_colon);
    HostConfig {
        binds: Some(
            labelled.into_iter().map(|mount| bind(mount, label_for(mount, setup, spec))).collect(),
        ),
        mounts: Some(plain.into_iter().map(unlabelled).collect()),
        // On another machine the container holds the only copy of the work, so it only stops.
        auto_remove: Some(!endpoint.remote),
        init: Some(false),
        cap_drop: Some(strings(["ALL"])),
        cap_add: Some(for_root.chain(options.capabilities.clone()).collect()),
        security_opt: Some(strings(["no-new-privileges"]).into_iter().chain(seccomp).collect()),
        userns_mode: account.identity.userns_mode.clone(),
        // Named, since rootless Podman would otherwise choose slirp4netns or pasta.
        network_mode: Some(match options.networks.first() {
            _ if spec.is_offline => "none".to_owned(),
            Some(name) => name.clone(),
            None => "bridge".to_owned(),
        }),
        group_add: Some(options.groups.clone()),
        devices: Some(options.devices.iter().map(|device| device_mapping(device)).collect()),
        memory: limits.memory.map(bytes),
        memory_swap: limits.memory.zip(limits.swap).map(|(memory, swap)| bytes(memory + swap)),
        cpu_period: limits.cpus.map(|_| 100_000),
        cpu_quota: limits.cpus.map(|cpus| (cpus * 100_000.0) as i64),
        pids_limit: limits.pids.map(Into::into),
        log_config: Some(HostConfigLogConfig { typ: Some("none".to_owned()), config: None }),
        ..Default::default()
    }
}

fn strings<const N: usize>(words: [&str; N]) -> Vec<String> {
    words.map(str::to_owned).into()
}

fn label_for(mount: &Mount, setup: &Setup, spec: &SandboxSpec) -> SelinuxLabel {
    // Every sandbox of a repository reads the same object files, and those of its submodules.
    let is_shared = spec.mounts.contains(mount)
        && mount.sandbox_path.to_string_lossy().starts_with("/cofferdam/objects");
    match setup.options.selinux_label {
        _ if !may_relabel(&mount.host_path, std::env::home_dir().as_deref()) => SelinuxLabel::Off,
        // The folders that a Podman machine shares cannot be labelled, and Podman 4 fails on trying.
        _ if setup.client.endpoint.virtual_machine => SelinuxLabel::Off,
        SelinuxLabel::Private if is_shared => SelinuxLabel::Shared,
        label => label,
    }
}

fn may_relabel(path: &Path, home: Option<&Path>) -> bool {
    let is_near_the_root = path.components().count() <= 2
        || path == Path::new("/var/lib")
        || path == Path::new("/var/tmp");
    !is_near_the_root
        && !home.is_some_and(|home| home.starts_with(path))
        && !SYSTEM_FOLDERS.iter().any(|system| path.starts_with(system))
}

fn bind(mount: &Mount, label: SelinuxLabel) -> String {
    let label = match label {
        SelinuxLabel::Shared => ",z",
        SelinuxLabel::Private => ",Z",
        SelinuxLabel::Off => "",
    };
    format!(
        "{}:{}:{}{label}",
        mount.host_path.display(),
        mount.sandbox_path.display(),
        if mount.readonly { "ro" } else { "rw" }
    )
}

fn unlabelled(mount: &Mount) -> bollard::models::Mount {
    bollard::models::Mount {
        typ: Some(MountType::BIND),
        source: Some(mount.host_path.to_string_lossy().into_owned()),
        target: Some(mount.sandbox_path.to_string_lossy().into_owned()),
        read_only: Some(mount.readonly),
        ..Default::default()
    }
}

/// Reads `HOST[:INSIDE][:PERMISSIONS]`.
fn device_mapping(device: &str) -> DeviceMapping {
    let (paths, permissions) = device
        .rsplit_once(':')
        .filter(|(_, last)| !last.starts_with('/'))
        .unwrap_or((device, "rwm"));
    let (on_host, inside) = paths.split_once(':').unwrap_or((paths, paths));
    DeviceMapping {
        path_on_host: Some(on_host.to_owned()),
        path_in_container: Some(inside.to_owned()),
        cgroup_permissions: Some(permissions.to_owned()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn system_folders_and_the_home_folder_are_never_relabelled() {
        let may = |path: &str| may_relabel(Path::new(path), Some(Path::new("/var/home/ann")));
        assert!(
            ![
                "/",
                "/tmp",
                "/opt",
                "/etc/ssl",
                "/usr/share/x",
                "/var/lib",
                "/var/home",
                "/var/home/ann"
            ]
            .into_iter()
            .any(may)
        );
        assert!(["/var/home/ann/.npm", "/tmp/cache", "/srv/data"].into_iter().all(may));
    }

    #[test]
    fn a_device_may_leave_out_its_path_inside_or_its_permissions() {
        for (text, inside, permissions) in [
            ("/a", "/a", "rwm"),
            ("/a:r", "/a", "r"),
            ("/a:/b", "/b", "rwm"),
            ("/a:/b:rw", "/b", "rw"),
        ] {
            let DeviceMapping { path_on_host, path_in_container, cgroup_permissions } =
                device_mapping(text);
            assert_eq!(
                [path_on_host, path_in_container, cgroup_permissions].map(Option::unwrap),
                ["/a", inside, permissions]
            );
        }
    }
}

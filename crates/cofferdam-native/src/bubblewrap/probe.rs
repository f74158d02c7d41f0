//! Tests whether bubblewrap may create a sandbox here.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use cofferdam_core::{Error, ErrorKind, IoContext, Result, cache};

const APPARMOR_RESTRICTION: &str = "/proc/sys/kernel/apparmor_restrict_unprivileged_userns";
/// A successful probe holds until the content of one of these changes.
const POLICY_FILES: [&str; 6] = [
    APPARMOR_RESTRICTION,
    "/proc/sys/kernel/random/boot_id",
    "/proc/sys/kernel/unprivileged_userns_clone",
    "/proc/sys/user/max_user_namespaces",
    "/proc/self/attr/current",
    "/proc/self/uid_map",
];
const APPARMOR_HINT: &str = "AppArmor restricts user namespaces. Allow them for bubblewrap as below, or use --sandbox docker\n\
    sudo apt-get install apparmor-profiles\n\
    sudo install -m 644 /usr/share/apparmor/extra-profiles/bwrap-userns-restrict /etc/apparmor.d/\n\
    sudo apparmor_parser -r /etc/apparmor.d/bwrap-userns-restrict";
const NAMESPACE_HINT: &str = "bubblewrap needs unprivileged user namespaces, which containers and some AppArmor policies forbid; allow them, or use --sandbox docker";

/// Runs an empty command in the namespaces that a sandbox uses, unless that has succeeded under the same policy.
pub(crate) async fn probe_bubblewrap() -> Result<()> {
    let program = super::locate()?;
    let policy = describe_policy(&program);
    let cache_path = get_cache_path();
    if cache_path
        .as_ref()
        .is_some_and(|path| fs::read_to_string(path).is_ok_and(|cached| cached == policy))
    {
        return Ok(());
    }
    let mut command = tokio::process::Command::new(&program);
    command.args(super::NAMESPACE_ARGS).args([
        "--unshare-net",
        "--ro-bind",
        "/",
        "/",
        "--proc",
        "/proc",
        "--dev",
        "/dev",
    ]);
    command
        .args(["--", "/bin/sh", "-c", ":"])
        .env_clear()
        .current_dir("/")
        .stdin(Stdio::null())
        .kill_on_drop(true);
    let output = command.output().await.doing("start", &program)?;
    if !output.status.success() {
        return Err(handle_start_failure(&String::from_utf8_lossy(&output.stderr)));
    }
    // Without the cache, the next command probes again.
    let _ = cache_path.map(|path| cache::write(&path, policy.as_bytes()));
    Ok(())
}

/// Forgets any successful probe, and returns the error for bubblewrap's `stderr_text`.
pub(super) fn handle_start_failure(stderr_text: &str) -> Error {
    let _ = get_cache_path().map(fs::remove_file);
    let is_restricted =
        fs::read_to_string(APPARMOR_RESTRICTION).is_ok_and(|value| value.trim() == "1");
    Error::new(
        ErrorKind::Sandbox,
        format!("the native sandbox did not start: {}", stderr_text.trim()),
    )
    .with_hint(if is_restricted { APPARMOR_HINT } else { NAMESPACE_HINT })
}

fn get_cache_path() -> Option<PathBuf> {
    Some(cache::folder("engines").ok()?.join("bubblewrap"))
}

/// Returns a digest of what decides whether `program` may create namespaces.
fn describe_policy(program: &Path) -> String {
    let version = program.metadata().ok().map(|file| (file.ino(), file.ctime(), file.ctime_nsec()));
    let settings = POLICY_FILES.map(|path| fs::read_to_string(path).ok());
    // Another mount namespace is another container, with its own seccomp filter.
    let mount_namespace = fs::read_link("/proc/self/ns/mnt").ok();
    cache::digest(format!(
        "{:?}",
        (program, version, settings, mount_namespace, rustix::process::geteuid())
    ))
}

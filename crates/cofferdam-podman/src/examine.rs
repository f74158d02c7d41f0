//! Asks Podman's own API, since the compatible one reports the machine's cgroups and not the user's.

use cofferdam_container::{Controllers, Facts, Inquiry};
use cofferdam_core::{Error, ErrorKind, Result};
use serde_json::Value;

/// Rootless containers can join a bridge network from this version on.
const OLDEST: (u32, u32) = (4, 0);
/// `keep-id:uid=` came with this one.
const KEEP_ID_WITH_IDS: (u32, u32) = (4, 3);

pub(crate) async fn facts(inquiry: &Inquiry<'_>) -> Result<Facts> {
    let refuse =
        |message: String, hint: &str| Err(Error::new(ErrorKind::Sandbox, message).with_hint(hint));
    let (Some(version), _) = inquiry.get("/_ping", "libpod-api-version").await? else {
        return refuse(
            format!("what answers at {} is not Podman", inquiry.place()),
            "correct CONTAINER_HOST, or use --sandbox docker",
        );
    };
    let mut numbers = version.split('.').map(|number| number.parse().unwrap_or(0));
    let release = (numbers.next().unwrap_or(0), numbers.next().unwrap_or(0));
    if release < OLDEST {
        return refuse(
            format!("Podman {version} is too old: a rootless bridge network needs Podman 4"),
            "upgrade Podman",
        );
    }
    let (_, body) = inquiry.get("/v4.0.0/libpod/info", "").await?;
    let info: Value = serde_json::from_slice(&body).unwrap_or_default();
    let host = &info["host"];
    if !host.is_object() {
        return refuse(
            format!(
                "Podman could not describe itself: {}",
                info["message"].as_str().unwrap_or("no reason given")
            ),
            "mend what `podman info` reports",
        );
    }
    if host["security"]["seccompEnabled"] == false {
        return refuse(
            "this Podman was built without seccomp, so it cannot confine a sandbox".into(),
            "install your distribution's build of Podman",
        );
    }
    let has = |controller: &str| {
        host["cgroupControllers"]
            .as_array()
            .is_some_and(|all| all.iter().any(|name| name == controller))
    };
    Ok(Facts {
        version,
        cpus: host["cpus"].as_u64().and_then(|cpus| cpus.try_into().ok()).unwrap_or(1),
        processor: host["arch"].as_str().unwrap_or_default().to_owned(),
        memory: host["memTotal"].as_u64().unwrap_or(0),
        rootless: host["security"]["rootless"] == true,
        keep_id_takes_ids: Some(release >= KEEP_ID_WITH_IDS),
        remaps_users: false,
        cgroup_v2: host["cgroupVersion"] == "v2",
        controllers: Controllers {
            memory: has("memory"),
            swap: has("memory") && accounts_for_swap(inquiry, host).await?,
            cpu: has("cpu"),
            pids: has("pids"),
        },
    })
}

/// Under cgroups v1 that is a setting of the kernel's, which only the compatible API reports.
async fn accounts_for_swap(inquiry: &Inquiry<'_>, host: &Value) -> Result<bool> {
    if host["cgroupVersion"] == "v2" {
        return Ok(true);
    }
    let (_, body) = inquiry.get("/info", "").await?;
    Ok(serde_json::from_slice::<Value>(&body).is_ok_and(|info| info["SwapLimit"] == true))
}

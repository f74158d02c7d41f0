use std::fs;
use std::path::{Component, Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::{Error, ErrorKind, IoContext, Result};

/// A file or folder of the host that is visible in a sandbox.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct Mount {
    /// Where it is on the host. `~` is the user's home; a relative path starts at the checkout.
    pub host_path: PathBuf,
    /// Where it appears. `~` is `/home/agent`; a relative path starts at the workspace.
    pub sandbox_path: PathBuf,
    /// Whether the sandbox may only read it.
    #[serde(default)]
    pub readonly: bool,
}

impl Mount {
    /// A mount that the sandbox can read.
    pub fn readonly(host_path: impl Into<PathBuf>, sandbox_path: impl Into<PathBuf>) -> Self {
        Self { host_path: host_path.into(), sandbox_path: sandbox_path.into(), readonly: true }
    }

    /// A mount that the sandbox can read and change.
    pub fn writable(host_path: impl Into<PathBuf>, sandbox_path: impl Into<PathBuf>) -> Self {
        Self { readonly: false, ..Self::readonly(host_path, sandbox_path) }
    }

    /// The same mount with both paths absolute, after checking that the host's exists.
    pub fn resolve(&self, checkout: &Path, workspace: &Path) -> Result<Self> {
        let refuse = |problem: String| {
            Error::new(ErrorKind::Config, problem)
                .with_hint("correct or remove that entry of `mounts`")
        };
        let host_home = std::env::home_dir().unwrap_or_else(|| "~".into());
        let host_path = absolute(&self.host_path, &host_home, checkout);
        let host_path = host_path
            .canonicalize()
            .map_err(|cause| refuse(format!("cannot mount {}: {cause}", host_path.display())))?;
        let sandbox_path = absolute(&self.sandbox_path, Path::new(crate::SANDBOX_HOME), workspace);
        if workspace.starts_with(&sandbox_path)
            || sandbox_path.components().any(|part| part == Component::ParentDir)
        {
            let path = self.sandbox_path.display();
            return Err(refuse(format!(
                "cannot mount at {path}: it holds `..` or covers the workspace"
            )));
        }
        Ok(Self { host_path, sandbox_path, readonly: self.readonly })
    }

    /// Left to an engine, the mount point and its parents would belong to root.
    pub(crate) fn make_mount_point_in(&self, outer: &Mount) -> Result<()> {
        let Ok(below) = self.sandbox_path.strip_prefix(&outer.sandbox_path) else { return Ok(()) };
        let (mut path, last) = (outer.host_path.clone(), outer.host_path.join(below));
        for part in below {
            path.push(part);
            match path.symlink_metadata() {
                // An agent may have put it there, to lead the next step out of the workspace.
                Ok(found) if found.is_symlink() => {
                    let message =
                        format!("cannot mount through the symbolic link {}", path.display());
                    return Err(Error::new(ErrorKind::Config, message)
                        .with_hint("mount at the path that it leads to"));
                }
                Ok(_) => {}
                Err(_) if path == last && !self.host_path.is_dir() => {
                    fs::write(&path, "").doing("create", &path)?
                }
                Err(_) => fs::create_dir(&path).doing("create", &path)?,
            }
        }
        Ok(())
    }
}

fn absolute(path: &Path, home: &Path, base: &Path) -> PathBuf {
    let path = path.strip_prefix("~").map_or_else(|_| base.join(path), |rest| home.join(rest));
    path.components().collect()
}

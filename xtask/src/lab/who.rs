//! The lab's two users. Neither gets anything of the caller's environment.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{fmt, fs};

use anyhow::Result;

use crate::process::{Run, command};

/// Not 1000, so that it differs from the user that most images are built for.
pub(crate) const USER_ID: u32 = 1717;
const SYSTEM_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

#[derive(Debug, Clone, Copy)]
pub(crate) enum Who {
    Root,
    User,
}

impl fmt::Display for Who {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Root => "root",
            Self::User => "an ordinary user",
        })
    }
}

impl Who {
    pub(crate) fn home(self, lab: &Path) -> PathBuf {
        lab.join(format!("home-{}", self.id()))
    }

    pub(super) fn runtime_folder(self) -> PathBuf {
        format!("/run/user/{}", self.id()).into()
    }

    pub(super) fn id(self) -> u32 {
        match self {
            Self::Root => 0,
            Self::User => USER_ID,
        }
    }

    pub(crate) fn command(self, lab: &Path, program: impl AsRef<OsStr>) -> Command {
        use std::os::unix::process::CommandExt;
        let mut command = Command::new(program);
        command.uid(self.id()).gid(self.id()).current_dir(self.home(lab)).env_clear();
        command
            .env("PATH", format!("{}:{SYSTEM_PATH}", lab.join("path").display()))
            .env("HOME", self.home(lab))
            .env("TMPDIR", self.home(lab).join("tmp"));
        command
            .env("LANG", "C.UTF-8")
            .env("COFFERDAM_LAB", lab)
            .env("COFFERDAM_LAB_ADDRESS", super::BRIDGE_ADDRESS);
        command
            .env("XDG_RUNTIME_DIR", self.runtime_folder())
            .env("XDG_CACHE_HOME", self.home(lab).join("cache"));
        for (name, file) in [
            ("CONTAINERS_CONF", "containers.conf"),
            ("CONTAINERS_STORAGE_CONF", "storage.conf"),
            ("CONTAINERS_REGISTRIES_CONF", "registries.conf"),
        ] {
            command.env(name, self.home(lab).join(file));
        }
        for name in ["RUSTUP_TOOLCHAIN", "COFFERDAM_CHAOS_SEEDS"] {
            command.envs(std::env::var_os(name).map(|value| (name, value)));
        }
        command
    }
}

/// Gives both users a home of the lab's, through accounts that exist only in it.
pub(super) fn make_homes(lab: &Path) -> Result<()> {
    let mut accounts = String::new();
    for (who, name) in [(Who::Root, "root"), (Who::User, "cofferdam-lab")] {
        let (id, home) = (who.id(), who.home(lab));
        accounts += &format!("{name}:*:{id}:{id}::{}:/bin/sh\n", home.display());
        fs::create_dir_all(home.join("tmp"))?;
        command!("install", "-d", "-m", "700", who.runtime_folder()).run()?;
        command!("chown", "--recursive", format!("{id}:{id}"), home, who.runtime_folder()).run()?;
    }
    overlay(lab, "/etc/passwd", &(accounts + &fs::read_to_string("/etc/passwd")?))?;
    overlay(
        lab,
        "/etc/group",
        &format!("cofferdam-lab:x:{USER_ID}:\n{}", fs::read_to_string("/etc/group")?),
    )
}

/// Replaces a file of the machine's, inside the lab only.
pub(super) fn overlay(lab: &Path, file: &str, content: &str) -> Result<()> {
    let copy = lab.join(file.trim_start_matches('/').replace('/', "-"));
    fs::write(&copy, content)?;
    command!("mount", "--bind", copy, file).run()
}

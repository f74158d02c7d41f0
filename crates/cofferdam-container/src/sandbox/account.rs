//! Who the sandbox's user is, whoever the image was built for and whoever runs Cofferdam.

use std::io;
use std::os::unix::fs::{MetadataExt, lchown};
use std::path::Path;

use cofferdam_core::{Error, ErrorKind, IoContext, Result, SANDBOX_HOME, SandboxSpec};
use rustix::process::{getegid, geteuid};

use crate::Userns;
use crate::provider::Setup;

const ORDINARY_ID: u32 = 1000;
/// Where the private home goes when it must not cover the image's own.
const SPARE_HOME: &str = "/cofferdam/home";

/// Who owns the workspace, as the container sees it.
#[derive(Debug, Clone)]
pub(crate) struct Identity {
    pub(crate) uid: u32,
    pub(crate) gid: u32,
    pub(super) userns_mode: Option<String>,
    /// Whether root runs Cofferdam, and must give its folders to this user.
    takes_over: bool,
}

impl Identity {
    /// For a private workspace.
    pub(crate) fn usual(setup: &Setup) -> Result<Self> {
        Self::choose(setup, (geteuid().as_raw(), getegid().as_raw()), true)
    }

    /// So that files made on either side belong to the same user.
    fn choose(setup: &Setup, on_host: (u32, u32), may_give_away: bool) -> Result<Self> {
        let (options, facts) = (&setup.options, &setup.facts);
        let wanted = (
            options.container_uid.unwrap_or(ORDINARY_ID),
            options.container_gid.unwrap_or(ORDINARY_ID),
        );
        let keep_id =
            facts.keep_id_takes_ids.filter(|_| options.userns == Userns::KeepId && !options.root);
        let own_ids = facts.remaps_users.then(|| "host".to_owned());
        let takes_over =
            !setup.client.endpoint.remote && !facts.rootless && on_host.0 == 0 && may_give_away;
        let ((uid, gid), userns_mode) = match (facts.rootless, keep_id) {
            _ if setup.client.endpoint.remote => (wanted, None),
            (true, Some(true)) => {
                (wanted, Some(format!("keep-id:uid={},gid={}", wanted.0, wanted.1)))
            }
            (true, Some(false)) => (on_host, Some("keep-id".to_owned())),
            (true, None) => ((0, 0), None),
            (false, _) => (if takes_over { wanted } else { on_host }, own_ids),
        };
        if options.container_uid.is_some_and(|wanted| wanted != uid)
            || options.container_gid.is_some_and(|wanted| wanted != gid)
        {
            let name = setup.client.dialect.name;
            let message = format!(
                "{name}: `container_uid` and `container_gid` cannot hold here: only {uid}:{gid} can share files with you"
            );
            return Err(Error::new(ErrorKind::Config, message)
                .with_hint("remove them, or use rootless Podman 4.3 or later with keep-id"));
        }
        Ok(Self { uid, gid, userns_mode, takes_over })
    }

    pub(super) fn owner(&self) -> String {
        format!("{}:{}", self.uid, self.gid)
    }

    /// Gives one of Cofferdam's own folders to this user, if that is needed. Nothing of an agent's
    /// may be running, or a path could turn into a link meanwhile.
    pub(super) fn take_over(&self, folder: &Path) -> Result<()> {
        if !self.takes_over {
            return Ok(());
        }
        for entry in walkdir::WalkDir::new(folder) {
            match entry
                .map_err(io::Error::from)
                .and_then(|entry| lchown(entry.path(), Some(self.uid), Some(self.gid)))
            {
                // Git may still be checking out, and renames its lock files.
                Err(cause) if cause.kind() == io::ErrorKind::NotFound => {}
                result => result.doing("hand over", folder)?,
            }
        }
        Ok(())
    }
}

/// The sandbox's user in a particular image.
#[derive(Debug, Clone)]
pub(super) struct Account {
    pub(super) identity: Identity,
    /// The image's `USER`, unless that is root.
    image_user: String,
    /// A home folder that the image's variables point into.
    image_home: String,
}

/// How the container suits an account, as `look.sh` found.
#[derive(Debug)]
pub(super) struct Fit {
    pub(super) named: bool,
    pub(super) owns_home: bool,
    pub(super) filtered: bool,
    pub(super) home: String,
}

impl Fit {
    pub(super) fn parse(line: &str) -> Option<Self> {
        let [named, owned, filtered, home] = line.splitn(4, ' ').collect::<Vec<_>>()[..] else {
            return None;
        };
        Some(Self {
            named: named == "yes",
            owns_home: owned == "yes",
            filtered: filtered == "yes",
            home: home.to_owned(),
        })
    }
}

impl Account {
    pub(super) fn choose(
        setup: &Setup,
        spec: &SandboxSpec,
        image_user: &str,
        image_env: &[String],
    ) -> Result<Self> {
        let workspace = &spec.workspace.host_path;
        let identity = if workspace.starts_with(&spec.folder) {
            Identity::usual(setup)?
        } else {
            // The user's own checkout is never given away.
            let owner = workspace.metadata().doing("read", workspace)?;
            let identity = Identity::choose(setup, (owner.uid(), owner.gid()), false)?;
            Identity { takes_over: geteuid().is_root(), ..identity }
        };
        let user = image_user.split(':').next().filter(|&user| !matches!(user, "root" | "0"));
        Ok(Self {
            identity,
            image_user: user.unwrap_or_default().to_owned(),
            image_home: home_in(image_env).unwrap_or_default(),
        })
    }

    /// The image may have tools or settings in a home folder of its own.
    pub(super) fn private_home(&self) -> &'static str {
        if self.image_user.is_empty() && self.image_home.is_empty() {
            SANDBOX_HOME
        } else {
            SPARE_HOME
        }
    }

    /// The arguments of `look.sh`.
    pub(super) fn look_arguments(&self) -> [String; 4] {
        [
            self.identity.uid.to_string(),
            self.image_user.clone(),
            self.image_home.clone(),
            self.private_home().to_owned(),
        ]
    }
}

/// `HOME`, or else the home folder that an entry of `PATH` lies in.
fn home_in(variables: &[String]) -> Option<String> {
    let value = |name: &str| variables.iter().find_map(|variable| variable.strip_prefix(name));
    let holds_tools = |entry: &str| {
        let is_home = |above: &&Path| {
            *above == Path::new("/root") || above.parent() == Some(Path::new("/home"))
        };
        Some(Path::new(entry).ancestors().find(is_home)?.to_str()?.to_owned())
    };
    value("HOME=").map(str::to_owned).or_else(|| value("PATH=")?.split(':').find_map(holds_tools))
}

use std::fs;
use std::path::{Path, PathBuf};

use cofferdam_core::runner::quote;
use cofferdam_core::{Env, IoContext, Project, Result};

use super::local;

/// An Ed25519 key in OpenSSH's two files.
#[derive(Debug, Clone)]
pub struct KeyPair(PathBuf);

impl KeyPair {
    pub(super) fn at(private_file: PathBuf) -> Self {
        Self(private_file)
    }

    /// Makes a new key, with no passphrase.
    pub async fn generate(private_file: PathBuf) -> Result<Self> {
        let file = quote(&private_file.to_string_lossy());
        let script = format!("ssh-keygen -q -t ed25519 -N '' -C cofferdam -f {file}");
        local::run("ssh-keygen", &script, &Env::default(), &Project::new("/")).await?;
        Ok(Self(private_file))
    }

    /// The file of the private key.
    pub fn private_file(&self) -> &Path {
        &self.0
    }

    /// The public key, as a line of `authorized_keys`.
    pub fn public(&self) -> Result<String> {
        let file = self.0.with_extension("pub");
        Ok(fs::read_to_string(&file).doing("read", &file)?.trim().to_owned())
    }
}

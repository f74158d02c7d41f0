//! Keeps secrets out of the cache. Settings are part of the cache key, and secrets are searched
//! for in everything that the hooks wrote.

use std::io::{self, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use cofferdam_core::secrets::{Redactor, StreamScanner};
use cofferdam_core::{Env, Error, ErrorKind, IoContext, Result};

use crate::copied_files::CopiedFiles;

/// A longer copied file is recognised by a prefix of this length.
const MAX_PATTERN_BYTES: usize = 4 * 1024;
const CHUNK_BYTES: u64 = 256 * 1024;

/// Finds secrets in files. Each source is a noun phrase for the error message.
pub(crate) struct Secrets(Redactor);

/// Returns every variable's name and value, with its secrets redacted.
pub(crate) fn keyed_variables(env: &Env) -> Vec<(&str, String)> {
    let mut redactor = Redactor::default();
    redactor.add_secrets(env);
    env.iter().map(|(name, value)| (name, redactor.redact(value).into_owned())).collect()
}

impl Secrets {
    /// `sandbox_env` is `env` as the hooks received it, with placeholders for model keys.
    pub(crate) fn new(env: &Env, sandbox_env: &Env, copied_files: &CopiedFiles) -> Self {
        let mut redactor = Redactor::default();
        for file in copied_files.iter() {
            let source =
                format!("part of {}, which is in `copy_to_worktree`,", file.name.display());
            file.list_secrets().iter().for_each(|(_, secret)| redactor.add_secret(&source, secret));
            // The content is not in the cache key, so a cached duplicate would become stale.
            let content = file.content.trim_ascii();
            redactor.add_literal(&source, &content[..content.len().min(MAX_PATTERN_BYTES)]);
        }
        for (name, value) in env.iter() {
            let source = format!("the value of {name}");
            redactor.add_variable(&source, name, value);
            // A placeholder or a gateway URL works only in the sandbox that received it.
            if let Some(substitute) =
                sandbox_env.get(name).filter(|substitute| *substitute != value)
            {
                redactor.add_variable(&source, name, substitute);
            }
        }
        copied_files.add_placeholder_to(&mut redactor);
        Self(redactor)
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Copies the file at `path` and returns its length. Fails before a secret is written in full.
    pub(super) fn copy(
        &self,
        path: &Path,
        mut input: impl Read,
        output: &mut impl Write,
    ) -> Result<u64> {
        let mut scanner = StreamScanner::new(&self.0);
        let mut chunk = Vec::new();
        let mut length = 0;
        while (&mut input).take(CHUNK_BYTES).read_to_end(&mut chunk).doing("read", path)? > 0 {
            scanner.scan_chunk(&chunk);
            reject_matches(path, &scanner)?;
            output.write_all(&chunk).doing("keep", path)?;
            length += chunk.len() as u64;
            chunk.clear();
        }
        Ok(length)
    }

    /// Reads a tar archive to its end.
    pub(crate) fn refuse_in_archive(&self, archive: impl Read) -> Result<()> {
        let (mut archive, root) = (tar::Archive::new(archive), Path::new("/"));
        for entry in archive.entries().doing("read", root)? {
            let entry = entry.doing("read", root)?;
            let path = root.join(entry.path().doing("read", root)?);
            self.refuse_in_name(&path, &path)?;
            self.refuse_in(&path, &entry.link_name_bytes().unwrap_or_default())?;
            self.copy(&path, entry, &mut io::sink())?;
        }
        io::copy(&mut archive.into_inner(), &mut io::sink()).map(drop).doing("read", root)
    }

    pub(super) fn refuse_in_name(&self, path: &Path, name: &Path) -> Result<()> {
        self.refuse_in(path, name.as_os_str().as_bytes())
    }

    fn refuse_in(&self, path: &Path, bytes: &[u8]) -> Result<()> {
        let mut scanner = StreamScanner::new(&self.0);
        scanner.scan_chunk(bytes);
        reject_matches(path, &scanner)
    }
}

fn reject_matches(path: &Path, scanner: &StreamScanner) -> Result<()> {
    let Some(found) = scanner.matches().first() else { return Ok(()) };
    let message = format!("a hook left {} in {}", found.source, path.display());
    Err(Error::new(ErrorKind::Credentials, message)
        .with_hint("have it delete that file, and write it in a later hook with `cache = false`"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_settings_are_in_the_key() {
        let env = Env::from_iter([
            ("DATABASE_URL", "postgres://app:swordfish@db/shop"),
            ("NODE_ENV", "production"),
            ("OTHER", "a1b2-c3d4-e5f6"),
            ("RUSTFLAGS", "-D warnings"),
        ]);
        let values: Vec<_> = keyed_variables(&env).into_iter().map(|(_, value)| value).collect();
        assert_eq!(
            values,
            ["postgres://app:[redacted]@db/shop", "production", "[redacted]", "-D warnings"]
        );
    }

    #[test]
    fn a_copied_credential_is_found_across_chunks() {
        let checkout = tempfile::tempdir().unwrap();
        let lines = "URL=http://localhost:3000\n//host/:_authToken=\"a1b2-c3d4\"\n";
        std::fs::write(checkout.path().join("real"), lines).unwrap();
        std::os::unix::fs::symlink("real", checkout.path().join("rc")).unwrap();
        let copied_files = CopiedFiles::read(checkout.path(), &["rc".into()]);
        let secrets = Secrets::new(&Env::default(), &Env::default(), &copied_files);
        let copy = |end: &str| {
            let content = "x".repeat(CHUNK_BYTES as usize - 4) + end;
            let mut copied = Vec::new();
            secrets.copy(Path::new("file"), content.as_bytes(), &mut copied)?;
            Ok::<_, Error>(copied == content.as_bytes())
        };
        assert!(copy("http://localhost:3000").unwrap());
        assert!(copy("a1b2-c3d4").unwrap_err().message.contains("part of rc"));
    }
}

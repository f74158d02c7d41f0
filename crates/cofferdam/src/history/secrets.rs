//! The secrets of a past run, as far as a later process can know them.

use cofferdam_core::secrets::Redactor;
use cofferdam_core::{Env, Result};
use cofferdam_git::{Oid, SecretScan};

use super::PastRun;
use crate::copied_files::CopiedFiles;
use crate::dotenv;

impl PastRun {
    /// Returns the scan for the secrets of the host, of `.env`, of the run's copied files and of
    /// each of `variables`, and for what the run itself found.
    pub(super) async fn load_secret_scan(&self, variables: &[Env]) -> Result<SecretScan> {
        let checkout = self.repository.root();
        let copied_files = CopiedFiles::load(checkout, &self.record.copied_paths).await?;
        let mut secrets = Redactor::from_host_environment();
        copied_files.add_secrets_to(&mut secrets);
        copied_files.add_placeholder_to(&mut secrets);
        secrets.add_secrets(&dotenv::load(checkout)?);
        variables.iter().for_each(|env| secrets.add_secrets(env));
        Ok(SecretScan { secrets, recorded: self.record.committed_secrets.clone() })
    }

    /// Returns `subject`, or `[redacted]` if the run found a secret in the message of `commit`.
    pub(super) fn redact_subject(&self, commit: &Oid, subject: String) -> String {
        let has_secret =
            self.record.committed_secrets.iter().any(|secret| secret.is_in_message_of(commit));
        if has_secret { "[redacted]".to_owned() } else { subject }
    }
}

//! Collects the secrets of a run.

use cofferdam_core::Env;
use cofferdam_core::Provider;
pub(crate) use cofferdam_core::secrets::Redactor;

use super::Plan;
use crate::copied_files::CopiedFiles;

/// Returns the secrets that are known before any agent runs. `env` is the caller's variables.
pub(crate) fn collect_secrets(
    provider: &dyn Provider,
    dotenv: &Env,
    env: &Env,
    copied_files: &CopiedFiles,
) -> Redactor {
    let mut redactor = Redactor::from_host_environment();
    copied_files.add_secrets_to(&mut redactor);
    for (name, credential) in provider.secrets().iter() {
        redactor.add_secret(name, credential);
    }
    for variables in [dotenv, &provider.environment(), env] {
        redactor.add_secrets(variables);
    }
    redactor
}

impl Plan {
    /// [`collect_secrets`] for this sandbox.
    pub(super) fn collect_secrets(&self, copied_files: &CopiedFiles) -> Redactor {
        collect_secrets(&*self.provider, &self.dotenv, &self.scope.env, copied_files)
    }
}

//! Applies the scan for secrets to a session's commits.

use cofferdam_core::{Result, RunId};
use cofferdam_git::{CommittedSecret, Refusal, SecretScan};

use super::session::Session;

impl Session {
    /// Returns the scan for every secret that the session knows by now.
    pub(super) fn build_secret_scan(&self) -> SecretScan {
        let mut secrets = self.events.redactor.clone();
        self.copied_files.add_placeholder_to(&mut secrets);
        SecretScan { secrets, recorded: self.record.committed_secrets.clone() }
    }

    /// Returns the secrets in the saved commits that the user's branch lacks.
    pub(super) async fn find_committed_secrets(&self) -> Result<Vec<CommittedSecret>> {
        let users_tip = self.seed.target.as_ref().map(|(_, tip)| tip);
        let trusted: Vec<_> = [&self.seed.base].into_iter().chain(users_tip).collect();
        let head = &self.vault.saved().head;
        let scan = self.build_secret_scan();
        Box::pin(scan.find_secrets(&self.plan.repository, &self.plan.settings, head, &trusted))
            .await
    }

    /// Records the secrets in parked commits, since a later `land` is not given the run's variables.
    pub(super) async fn record_committed_secrets(&mut self) {
        let saved = self.vault.saved();
        if saved.commits.is_empty() || self.delivery.has_delivered(saved) {
            self.record.committed_secrets.clear();
            return;
        }
        match self.find_committed_secrets().await {
            Ok(findings) => self.record.committed_secrets = findings,
            Err(error) => {
                self.events.warn(format!("the commits were not scanned for secrets: {error}"))
            }
        }
    }
}

/// Formats `refusal` as the reason that the run `id` is parked.
pub(super) fn format_refusal(refusal: &Refusal, id: &RunId) -> String {
    match refusal {
        Refusal::Secret(_) => {
            format!("{refusal}, or keep it with `cofferdam land {id} --allow-secrets`")
        }
        _ => refusal.to_string(),
    }
}

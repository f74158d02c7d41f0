//! Chooses the sandbox when none is named: the first kind that works on this machine.

use std::sync::Arc;
use std::time::Duration;

use cofferdam::{Error, ErrorKind, Provider, Result};

use crate::registry::SandboxKind;
use crate::render;

const PROBE_TIMEOUT: Duration = Duration::from_secs(20);

/// Returns the first of `candidates` whose provider, from `build`, passes its probe.
///
/// Only installed kinds are tried, and the first candidate, since an engine can run without its command.
pub(super) async fn find_working_sandbox(
    candidates: &[SandboxKind],
    build: impl Fn(SandboxKind) -> Result<Arc<dyn Provider>>,
) -> Result<(SandboxKind, Arc<dyn Provider>)> {
    let is_installed =
        |kind: &SandboxKind| kind.is_installed.is_some_and(|is_installed| is_installed());
    let installed = candidates.iter().copied().filter(is_installed);
    let mut failures: Vec<(SandboxKind, Error)> = Vec::new();
    for kind in
        installed.chain(candidates.iter().copied().take(1).filter(|kind| !is_installed(kind)))
    {
        let provider = build(kind)?;
        let probe_result =
            tokio::time::timeout(PROBE_TIMEOUT, provider.probe()).await.unwrap_or_else(|_| {
                let error = Error::new(
                    ErrorKind::Sandbox,
                    format!("no response in {} s", PROBE_TIMEOUT.as_secs()),
                );
                Err(error.with_hint(format!(
                    "restart it, or use --sandbox {} to wait longer",
                    kind.name
                )))
            });
        match probe_result {
            Ok(()) => {
                for (failed_kind, error) in &failures {
                    render::progress_line(&format!(
                        "using the sandbox {}, since {} does not work: {error}",
                        kind.name, failed_kind.name
                    ));
                }
                return Ok((kind, provider));
            }
            // Another kind would hide a mistake in the settings.
            Err(error) if error.kind == ErrorKind::Config => return Err(error),
            Err(error) => failures.push((kind, error)),
        }
    }
    Err(build_no_sandbox_error(candidates, &failures))
}

fn build_no_sandbox_error(candidates: &[SandboxKind], failures: &[(SandboxKind, Error)]) -> Error {
    let mut message = "no sandbox is named, and none works on this machine".to_owned();
    let mut hints = Vec::new();
    for kind in candidates {
        let error =
            failures.iter().find(|(failed_kind, _)| failed_kind == kind).map(|(_, error)| error);
        message +=
            &format!("\n{}: {}", kind.name, error.map_or("not installed", |error| &error.message));
        hints.extend(
            error
                .map_or(Some("install it"), |error| error.hint.as_deref())
                .map(|hint| format!("{}: {hint}", kind.name)),
        );
    }
    Error::new(ErrorKind::Sandbox, message).with_hint(hints.join("\n"))
}

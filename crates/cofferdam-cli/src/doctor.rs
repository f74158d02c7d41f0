//! `cofferdam doctor`.

use std::process::ExitCode;
use std::time::Duration;

use cofferdam::{Doctor, ErrorKind, Finding, Health, Repo, Result};

use crate::args::DoctorArgs;
use crate::config::{self, each};
use crate::{render, signals, status, workflow};

/// How long an interrupted check gets to destroy the sandbox that it is trying.
const GRACE: Duration = Duration::from_secs(5);

pub(crate) async fn command(args: DoctorArgs) -> ExitCode {
    let cancellation = signals::listen().cancel;
    let out_of_patience = async {
        cancellation.cancelled().await;
        tokio::time::sleep(GRACE).await;
    };
    tokio::select! {
        verdict = report(args) => verdict,
        () = out_of_patience => ExitCode::from(status::CANCELLED),
    }
}

async fn report(args: DoctorArgs) -> ExitCode {
    let findings = match Repo::open(".").await {
        Ok(repo) => examine(&repo, &args).await.unwrap_or_else(|error| {
            let name = if error.kind == ErrorKind::Sandbox { "sandbox" } else { "settings" };
            vec![Finding::of(name, Err(error))]
        }),
        Err(error) => vec![Finding::of("git", Err(error))],
    };
    let healthy = findings.iter().all(|finding| finding.status != Health::Failed);
    if args.json {
        render::line(&serde_json::json!({"ok": healthy, "checks": findings}).to_string());
    } else {
        render::findings(&findings);
    }
    if healthy { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

async fn examine(repo: &Repo, args: &DoctorArgs) -> Result<Vec<Finding>> {
    let config = config::load(repo, args.choice.config.as_deref())?;
    let ((agent, sandbox), (egress, keys)) =
        (args.choice.build(&config).await?, args.choice.network(&config));
    let doctor = each(repo.doctor(sandbox, agent), egress, Doctor::egress);
    let doctor =
        each(doctor, workflow::list_step_agents(&config, &args.choice)?, Doctor::for_agent);
    Ok(each(doctor, keys, Doctor::expose_key).await)
}

//! A session's gateway: when it is connected, and what the sandbox gets in place of each key.

use cofferdam_agents::MODEL_APIS;
use cofferdam_core::{Capabilities, Command, Contact, Env, ErrorKind, Launch, Provider, Result};
use cofferdam_gateway::{Egress, KeyRules, Span};

use super::Job;
use super::cancel::Cancel;
use super::job::from_host;
use super::machine::showing_progress;
use super::plan::refuse;
use super::session::{Session, shared};
use crate::api::options::NetworkOptions;

impl NetworkOptions {
    /// The one that was asked for, or else the default for this provider.
    pub(crate) fn policy(&self, provider: &dyn Provider, can: Capabilities) -> Result<Egress> {
        match &self.egress {
            None if can.offline => Ok(Egress::Public),
            None => Ok(Egress::AllowAll),
            Some(egress) if can.offline || !egress.filters() => Ok(egress.clone()),
            Some(_) => refuse(
                &format!(
                    "`egress` cannot be enforced: this `{}` sandbox has a network of its own",
                    provider.name()
                ),
                r#"use the native sandbox or a container with no `network`, or set egress = "allow-all""#,
            ),
        }
    }

    pub(crate) fn key_rules(&self) -> KeyRules {
        KeyRules::new(self.exposed_keys.clone(), from_host)
            .with(MODEL_APIS)
            .with(self.model_apis.clone())
    }
}

impl Session {
    /// Connects the gateway, if the policy needs it, or the keys of the sandbox, of its run or of `more`.
    pub(super) async fn ensure_gateway(&mut self, more: &Env, cancel: &Cancel) -> Result<()> {
        let env = self.plan.env(&self.run_secrets).overlaid(more);
        if !self.gateway.is_missing_for(&env) {
            return Ok(());
        }
        let (project, runner) = (self.spec().project.clone(), shared(&self.runner)?);
        let (gateway, provider) = (&mut self.gateway, &*self.plan.provider);
        let connect =
            async |project| cancel.guard(gateway.connect(runner, provider, &project)).await;
        showing_progress(&mut self.events, project, connect).await
    }

    /// Opens the ways to a job's model, until [`end_network_for_run`](Self::end_network_for_run).
    pub(super) async fn begin_network_for(&mut self, job: &Job, cancel: &Cancel) -> Result<()> {
        self.gateway.learn(job.agent.model_api());
        self.gateway.open(&job.model_hosts, Span::Run);
        self.run_secrets = job.secrets.clone();
        match self.ensure_gateway(&Env::default(), cancel).await {
            Err(error) if error.kind == ErrorKind::Network => {
                self.end_network_for_run();
                Err(error)
            }
            // If the sandbox itself has failed, the run will say so, and save what there is.
            _ => Ok(()),
        }
    }

    pub(super) fn end_network_for_run(&mut self) {
        self.gateway.end_run();
        self.run_secrets = Env::default();
    }

    /// The hosts since the last call. A name is the sandbox's own text, and may hold a secret.
    pub(super) fn take_contacts(&mut self) -> Vec<Contact> {
        self.events.flush();
        let mut contacts = self.gateway.take_contacts();
        for Contact { host, .. } in &mut contacts {
            *host = self.events.redactor.redact_host(host);
        }
        contacts
    }

    /// The variables for a hook, an `exec` or a guest, with `more` on top.
    pub(super) fn sandbox_env(&self, more: &Env) -> Env {
        self.gateway.disguise(&self.plan.env(&Env::default()).overlaid(more), Span::Sandbox)
    }

    /// The variables for a job's check and its prompt's expressions.
    pub(super) fn job_env(&self, job: &Job) -> Env {
        self.gateway.disguise(&job.env, Span::Run)
    }

    /// The host is not asked again, so that the agent gets no key that is not disguised.
    pub(super) fn new_launch(&self, job: &Job) -> Launch {
        Launch::new(self.gateway.disguise(&job.secrets, Span::Run), |_| None)
    }

    /// What the user gave the agent beats what its adapter sets. Of the keys that the adapter found on
    /// the host, it passes on only those that it uses.
    pub(super) fn agent_command(&self, job: &Job, launch: &mut Launch) -> Result<Command> {
        let mut given = self.gateway.disguise(&job.secrets, Span::Run);
        job.keys_from_host.iter().for_each(|name| given.remove(name));
        Ok(job.agent.command(launch)?.envs(&given))
    }

    /// The variables for the scripts that move an agent's conversations.
    pub(super) fn agent_env(&self, job: &Job) -> Result<Env> {
        Ok(self.agent_command(job, &mut self.new_launch(job))?.env)
    }
}

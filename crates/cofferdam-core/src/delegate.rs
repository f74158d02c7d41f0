use std::path::PathBuf;
use std::sync::Arc;
use std::time::Instant;

use async_trait::async_trait;

use crate::{
    Capabilities, Env, Finding, Machine, Mount, Project, Provider, Result, RunId, SandboxSpec,
    Snapshots,
};

/// Makes a type a [`Provider`] by naming the one that does its work.
pub trait Delegate: Send + Sync + 'static {
    /// The type of that provider.
    type To: Provider + ?Sized;

    /// That provider.
    fn provider(&self) -> &Self::To;
}

/// Lets one provider serve many runs, and be chosen at run time.
impl<P: Provider + ?Sized> Delegate for Arc<P> {
    type To = P;

    fn provider(&self) -> &P {
        self
    }
}

#[async_trait]
impl<D: Delegate> Provider for D {
    fn name(&self) -> &str {
        self.provider().name()
    }

    fn label(&self) -> String {
        self.provider().label()
    }

    async fn capabilities(&self) -> Result<Capabilities> {
        self.provider().capabilities().await
    }

    async fn probe(&self) -> Result<()> {
        self.provider().probe().await
    }

    async fn had_outage_since(&self, start: Instant) -> bool {
        self.provider().had_outage_since(start).await
    }

    fn inputs(&self) -> Vec<PathBuf> {
        self.provider().inputs()
    }

    fn environment(&self) -> Env {
        self.provider().environment()
    }

    fn secrets(&self) -> Env {
        self.provider().secrets()
    }

    fn settings(&self) -> serde_json::Value {
        self.provider().settings()
    }

    fn mounts(&self) -> &[Mount] {
        self.provider().mounts()
    }

    async fn create(&self, spec: &SandboxSpec) -> Result<Box<dyn Machine>> {
        self.provider().create(spec).await
    }

    async fn create_toolchain(&self, spec: &SandboxSpec) -> Result<Box<dyn Machine>> {
        self.provider().create_toolchain(spec).await
    }

    async fn destroy(&self, id: &RunId) -> Result<()> {
        self.provider().destroy(id).await
    }

    async fn list(&self) -> Result<Option<Vec<RunId>>> {
        self.provider().list().await
    }

    async fn expired(&self) -> Result<Vec<RunId>> {
        self.provider().expired().await
    }

    async fn reap(&self, id: &RunId) -> Result<()> {
        self.provider().reap(id).await
    }

    async fn attach(&self, spec: &SandboxSpec) -> Result<Option<Box<dyn Machine>>> {
        self.provider().attach(spec).await
    }

    fn keep(&self, id: &RunId) {
        self.provider().keep(id);
    }

    fn rescue_hint(&self, spec: &SandboxSpec) -> String {
        self.provider().rescue_hint(spec)
    }

    fn snapshots(&self) -> Option<&dyn Snapshots> {
        self.provider().snapshots()
    }

    async fn diagnose(&self, project: &Project) -> Vec<Finding> {
        self.provider().diagnose(project).await
    }
}

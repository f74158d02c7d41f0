//! The kinds that come with Cofferdam. They are registered as anyone else's are.

mod command;
#[cfg(any(feature = "docker", feature = "podman"))]
pub(crate) mod container;
#[cfg(feature = "exec")]
mod exec;
#[cfg(feature = "hetzner")]
mod hetzner;
#[cfg(feature = "kubernetes")]
mod kubernetes;
#[cfg(feature = "native")]
mod native;
#[cfg(feature = "ssh")]
mod ssh;
mod vendors;
#[cfg(feature = "ssh")]
mod vm;

use crate::Cli;

/// In the order of `--help`, which is also the order of preference.
pub(crate) fn register(cli: Cli) -> Cli {
    #[cfg(feature = "native")]
    let cli = cli.sandbox::<native::NativeSettings>();
    #[cfg(any(feature = "docker", feature = "podman"))]
    let cli = container::register(cli);
    #[cfg(feature = "ssh")]
    let cli = cli.sandbox::<ssh::SshSettings>();
    #[cfg(feature = "hetzner")]
    let cli = cli.sandbox::<hetzner::HetznerSettings>();
    #[cfg(feature = "ssh")]
    let cli = cli.sandbox::<vm::VmSettings>().sandbox::<vm::GibilSettings>();
    #[cfg(feature = "kubernetes")]
    let cli = cli.sandbox::<kubernetes::KubernetesSettings>();
    #[cfg(feature = "exec")]
    let cli = cli.sandbox::<exec::ExecSettings>();
    #[cfg(feature = "native")]
    let cli = cli.sandbox::<native::NoSandboxSettings>();
    vendors::register(cli).agent::<command::CommandSettings>()
}

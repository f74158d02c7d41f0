//! Which cluster is meant, and as whom.

use std::io;
use std::path::PathBuf;

use cofferdam_core::{Error, Result};
use kube::Config;
use kube::config::{KubeConfigOptions, Kubeconfig, KubeconfigError};

use crate::options::{Options, mistake};

pub(crate) struct Login {
    pub(crate) config: Config,
    /// `None` inside a cluster.
    pub(crate) context: Option<String>,
    /// If it is not the usual one.
    pub(crate) file: Option<PathBuf>,
}

impl Login {
    pub(crate) async fn find(options: &Options) -> Result<Self> {
        let read = options.kubeconfig.as_ref().map_or_else(Kubeconfig::read, Kubeconfig::read_from);
        let names_none = options.kubeconfig.is_none()
            && options.context.is_none()
            && std::env::var_os("KUBECONFIG").is_none_or(|it| it.is_empty());
        let mut login = match read {
            Ok(file) => Self::of_context(file, options.context.clone()).await?,
            Err(cause) if names_none && is_absent(&cause) => Self {
                config: Config::incluster().map_err(|_| unreadable(cause))?,
                context: None,
                file: None,
            },
            Err(cause) => return Err(unreadable(cause)),
        };
        login.file.clone_from(&options.kubeconfig);
        if let Some(name) = &options.namespace {
            login.config.default_namespace.clone_from(name);
        }
        match &options.server {
            Some(wanted) if wanted.trim_end_matches('/') != login.server() => Err(mistake(
                format!(
                    "the cluster is meant to be {wanted}, but the login leads to {}",
                    login.server()
                ),
                "set KUBECONFIG to a file whose context leads there",
            )),
            _ => Ok(login),
        }
    }

    async fn of_context(file: Kubeconfig, named: Option<String>) -> Result<Self> {
        let context = named.or_else(|| file.current_context.clone()).filter(|it| !it.is_empty());
        if !file.contexts.iter().any(|known| Some(&known.name) == context.as_ref()) {
            let known: Vec<&str> = file.contexts.iter().map(|it| it.name.as_str()).collect();
            let which = context.map_or("current context".into(), |it| format!("context {it:?}"));
            return Err(mistake(
                format!("the kubeconfig has no {which}"),
                format!("set `context`, or KUBECONFIG; this one has: {}", known.join(", ")),
            ));
        }
        let choice = KubeConfigOptions { context: context.clone(), ..Default::default() };
        let config = Config::from_custom_kubeconfig(file, &choice).await.map_err(unreadable)?;
        Ok(Self { config, context, file: None })
    }

    pub(crate) fn server(&self) -> String {
        self.config.cluster_url.to_string().trim_end_matches('/').to_owned()
    }
}

fn is_absent(cause: &KubeconfigError) -> bool {
    match cause {
        KubeconfigError::ReadConfig(cause, _) => cause.kind() == io::ErrorKind::NotFound,
        other => matches!(other, KubeconfigError::FindPath),
    }
}

fn unreadable(cause: KubeconfigError) -> Error {
    let problem = match cause {
        // The parser quotes the lines around a mistake, and they may hold a token.
        KubeconfigError::Parse(fault) => {
            let line = fault.location().map(|at| format!(" at line {}", at.line()));
            format!("the kubeconfig is not valid{}", line.unwrap_or_default())
        }
        KubeconfigError::ReadConfig(cause, path) => {
            format!("could not read {}: {cause}", path.display())
        }
        other => other.to_string(),
    };
    mistake(problem, "see that `kubectl config view` works, or set `kubeconfig`")
}

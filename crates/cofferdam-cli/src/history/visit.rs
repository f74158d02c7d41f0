//! `cofferdam export` and `shell`.

use cofferdam::{Error, ErrorKind, Repo, Result};

use crate::args::{Named, Tuning};
use crate::config::{self, Config, provider_from};
use crate::registry::AgentKind;
use crate::{render, signals};

pub(super) async fn export(repo: &Repo, named: &Named) -> Result<()> {
    let conversation = repo.conversation(&*named.id).await?;
    let kind = AgentKind::named(&conversation.agent).ok_or_else(|| {
        Error::new(ErrorKind::Record, format!("this command knows no agent {}", conversation.agent))
            .with_hint("export it with the program that started the run")
    })?;
    let build = |config: Config| config.agent.build(Some(kind), &Tuning::default());
    // The file's settings are for a sandbox, so only a kind that cannot do without them gets them.
    let agent = build(Config::empty(repo.root())).or_else(|_| build(config::load(repo, None)?))?;
    let command = repo.export(&conversation, agent).await?;
    if named.json {
        render::value(&serde_json::json!({"conversation": conversation, "command": command}));
    } else {
        render::progress_line(&format!(
            "Exported. To go on with it, type in {}:",
            repo.root().display()
        ));
        render::line(&command);
    }
    Ok(())
}

pub(super) async fn shell(repo: &Repo, id: &str) -> Result<()> {
    let run = repo.find_run(id).await?;
    run.shell(provider_from(repo.root(), run.provider_settings())?)
        .cancel_on(signals::listen().cancel)
        .await
}

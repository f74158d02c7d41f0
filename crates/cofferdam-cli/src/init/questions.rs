//! What `init` needs to know: from its flags, from the user, or by default.

use std::io::{self, IsTerminal, Write};

use clap::ValueEnum;
use cofferdam::{Repo, Result};

use super::{Template, proposal};
use crate::args::InitArgs;
use crate::config::Config;
use crate::config::no_sandbox;
use crate::registry::{AgentKind, Family, Kind, SandboxKind, Sandboxes};
use crate::{refuse, render};

pub(super) struct Answers {
    pub(super) agent: AgentKind,
    pub(super) model: Option<String>,
    pub(super) command: Option<String>,
    pub(super) sandbox: SandboxKind,
    pub(super) recipe_file: Option<&'static str>,
    /// What the two kinds want under their sections.
    pub(super) agent_starter: String,
    pub(super) sandbox_starter: String,
    pub(super) host: Option<String>,
    pub(super) image_name: Option<String>,
    pub(super) set_up: Option<String>,
    pub(super) check: Option<String>,
    pub(super) template: Template,
    pub(super) builds_image: bool,
}

pub(super) async fn ask(args: InitArgs, repo: &Repo) -> Result<Answers> {
    let user =
        User { is_there: !args.yes && io::stdin().is_terminal() && io::stderr().is_terminal() };
    let implied = args.command.as_ref().and(AgentKind::named("command"));
    let keyed = AgentKind::guess(repo).filter(|_| args.model.is_none());
    let agent =
        user.choose("Agent", args.agent.or(implied), keyed.unwrap_or_else(AgentKind::first))?;
    let agent_starter = (agent.starter)()?;
    let (model, command) = match agent.name {
        "command" if args.model.is_some() => {
            return refuse("the command agent has no model", "put it in --command");
        }
        "command" => (
            None,
            Some(user.require(
                "Command that reads the prompt",
                args.command,
                agent,
                "--command",
            )?),
        ),
        _ if args.command.is_some() => {
            return refuse("--command is for the command agent", "leave out --command or --agent");
        }
        _ if !agent.has("model") => (args.model, None),
        _ => (user.offer("Model, if not the agent's own choice", args.model, "")?, None),
    };

    let image = args.image_name.as_deref().or(args.build_image.then_some(""));
    let given = args.sandbox.or(args.host.as_ref().and(SandboxKind::named("ssh")));
    let usual = match given {
        None => find_default_sandbox(repo, image.is_some()).await,
        given => given,
    };
    // A kind that is never chosen unasked may still be offered.
    let offered = Sandboxes::kinds().iter().find(|kind| user.is_there && kind.name != "none");
    let sandbox =
        user.choose("Sandbox", given, usual.or(offered.copied()).ok_or_else(no_sandbox)?)?;
    let recipe_file = recipe_file(sandbox);
    let is_container = recipe_file.is_some();
    if image.is_some() && !is_container {
        return refuse("only a container has an image", "add --sandbox docker or --sandbox podman");
    }
    let host = match sandbox.name {
        "ssh" => Some(user.require("Host", args.host, sandbox, "--host")?),
        _ if args.host.is_some() => {
            return refuse("--host is for the ssh sandbox", "leave out --host or --sandbox");
        }
        _ => None,
    };
    let sandbox_starter = (sandbox.starter)()?;

    let proposed = proposal::for_checkout(repo.root());
    let set_up = user.offer("Command that sets a sandbox up", None, &proposed.set_up)?;
    let check = user.offer("Command that must pass before work lands", None, &proposed.check)?;
    let template = user.choose("Template", args.template, Template::Blank)?;
    let builds_image = args.build_image
        || (is_container
            && user.answer("Build the image now? (y/n)", "n")?.starts_with(['y', 'Y']));
    let image_name = args.image_name;
    Ok(Answers {
        agent,
        model,
        command,
        sandbox,
        recipe_file,
        agent_starter,
        sandbox_starter,
        host,
        image_name,
        set_up,
        check,
        template,
        builds_image,
    })
}

/// Returns the first kind that works. If none does, says why and returns the preferred one, for the user to fix.
async fn find_default_sandbox(repo: &Repo, has_image: bool) -> Option<SandboxKind> {
    let candidates = SandboxKind::list_default_candidates(has_image.then_some("image").as_slice());
    let preferred = *candidates.first()?;
    // Only the presence of an image matters here.
    let image = has_image.then_some("image");
    let selection = Config::empty(repo.root()).sandbox.select(None, image).await;
    Some(selection.inspect_err(render::error).map_or(preferred, |(kind, _)| kind))
}

fn recipe_file(sandbox: SandboxKind) -> Option<&'static str> {
    match sandbox.name {
        "docker" if cfg!(feature = "docker") => Some("Dockerfile"),
        "podman" if cfg!(feature = "podman") => Some("Containerfile"),
        _ => None,
    }
}

fn name_of(choice: impl ValueEnum) -> String {
    choice.to_possible_value().map(|value| value.get_name().to_owned()).unwrap_or_default()
}

/// One who is not there takes every default.
struct User {
    is_there: bool,
}

impl User {
    fn answer(&self, question: &str, default: &str) -> Result<String> {
        let mut line = String::new();
        if self.is_there {
            let shown = if default.is_empty() { String::new() } else { format!(" [{default}]") };
            render::output::flush_stderr();
            let _ = write!(io::stderr(), "{question}{shown}: ");
            if io::stdin().read_line(&mut line).unwrap_or(0) == 0 {
                return refuse(
                    "a question got no answer, so nothing was written",
                    "run init again, with --yes to take the defaults",
                );
            }
        }
        Ok(Some(line.trim()).filter(|line| !line.is_empty()).unwrap_or(default).to_owned())
    }

    fn offer(
        &self,
        question: &str,
        given: Option<String>,
        default: &str,
    ) -> Result<Option<String>> {
        let way_out = if default.is_empty() { "" } else { ", or - for none" };
        let answer =
            given.map_or_else(|| self.answer(&format!("{question}{way_out}"), default), Ok)?;
        Ok(Some(answer).filter(|answer| !matches!(answer.trim(), "" | "-")))
    }

    fn require<F: Family>(
        &self,
        question: &str,
        given: Option<String>,
        kind: Kind<F>,
        flag: &str,
    ) -> Result<String> {
        match self.offer(question, given, "")? {
            Some(answer) => Ok(answer),
            None => refuse(
                format!("{kind} needs {flag}"),
                &format!("add that flag, or choose another with --{}", F::NOUN),
            ),
        }
    }

    fn choose<T: ValueEnum>(&self, what: &str, given: Option<T>, default: T) -> Result<T> {
        if let Some(given) = given {
            return Ok(given);
        }
        let names: Vec<String> = T::value_variants().iter().cloned().map(name_of).collect();
        let (question, default) = (format!("{what} ({})", names.join(", ")), name_of(default));
        loop {
            match T::from_str(&self.answer(&question, &default)?, true) {
                Ok(choice) => return Ok(choice),
                Err(_) => render::progress_line("That is not one of them."),
            }
        }
    }
}

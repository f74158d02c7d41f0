//! The files that `init` writes.

use std::path::Path;

use cofferdam::{Result, SETTINGS_FOLDER};

use super::advice::Advice;
use super::proposal;
use super::questions::Answers;
use crate::args::Tuning;
use crate::config;

/// Names and contents. The settings come last, so that a failure leaves `init` able to run again.
pub(super) fn of(answers: &Answers, checkout: &Path) -> Result<Vec<(&'static str, String)>> {
    let settings = settings(answers, checkout) + &answers.template.settings();
    // Whatever a run would refuse is refused now.
    let config = config::parse(checkout, Path::new("the new settings"), settings.clone())?;
    config.sandbox.build(None, None)?;
    let agent = config.agent.build(None, &Tuning::default())?;

    let env_example = Advice::about(answers.agent.name).env_example(&agent);
    let mut files = vec![(".gitignore", ".env\n".to_owned()), (".env.example", env_example)];
    files.extend(answers.template.files().into_iter().map(|(name, text)| (name, text.to_owned())));
    #[cfg(any(feature = "docker", feature = "podman"))]
    files.extend(answers.recipe_file.map(|name| (name, crate::images::starter(checkout, &agent))));
    files.push(("config.toml", settings));
    Ok(files)
}

fn settings(answers: &Answers, checkout: &Path) -> String {
    let Answers { agent, model, command, recipe_file, host, image_name, set_up, check, .. } =
        answers;
    let setting = |name: &str, value: &Option<String>| {
        value.as_ref().map(|value| format!("{name} = {}\n", quoted(value))).unwrap_or_default()
    };
    let or_example = |name: &str, value: &Option<String>, example: &str| match value {
        Some(_) => setting(name, value),
        None => format!("# {name} = {}\n", quoted(example)),
    };
    let advice = Advice::about(agent.name);
    let recipe = recipe_file.filter(|_| image_name.is_some());
    format!(
        include_str!("config.toml.txt"),
        prompt = answers.template.files()[0].0,
        check = or_example("check", check, "make test"),
        setup_cache = setup_cache(answers, checkout),
        agent = agent.name,
        of_agent = match command {
            Some(command) => format!("command = [\"sh\", \"-c\", {}]\n", quoted(command)),
            None if agent.has("model") => or_example("model", model, advice.example_model),
            None => setting("model", model),
        } + &whole_lines(&answers.agent_starter),
        sandbox = answers.sandbox.name,
        of_sandbox = setting("hosts", host)
            + &setting("image", image_name)
            + &setting("dockerfile", &recipe.map(|name| format!("{SETTINGS_FOLDER}/{name}")))
            + &whole_lines(&answers.sandbox_starter),
        exposure = advice.exposed_key.map(exposure).unwrap_or_default(),
        set_up = or_example("on_sandbox_ready", set_up, "make setup"),
    )
}

fn setup_cache(answers: &Answers, checkout: &Path) -> String {
    let files: Vec<String> = proposal::setup_inputs(checkout).into_iter().map(quoted).collect();
    if files.is_empty() || answers.set_up.is_none() || answers.recipe_file.is_none() {
        return String::new();
    }
    let caveat = match proposal::install_reads_more(checkout) {
        true => "# This project's install reads other files too. Add them, then turn this on.\n# ",
        false => "",
    };
    format!(
        "\n# What the set-up hook leaves is reused until one of these changes. Name all that it reads.\n{caveat}setup_cache = [{}]\n",
        files.join(", ")
    )
}

fn whole_lines(text: &str) -> String {
    text.lines().flat_map(|line| [line, "\n"]).collect()
}

/// It is left to the user to turn on.
fn exposure(key: &str) -> String {
    format!(
        "# This key cannot stay on the host. A run needs your leave to give it to the sandbox:\n# expose_keys = [\"{key}\"]\n"
    )
}

/// A string of JSON's is one of TOML's too.
fn quoted(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

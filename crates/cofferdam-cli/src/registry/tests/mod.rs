//! Choosing a kind and reading its settings, with kinds that report what they were given.

#[cfg(all(
    feature = "docker",
    feature = "exec",
    feature = "hetzner",
    feature = "kubernetes",
    feature = "native",
    feature = "podman",
    feature = "ssh"
))]
mod beside_built_in;
mod doubles;

use std::path::Path;

use cofferdam::{Agent, Provider, Result};
use serde_json::{Value, json};

use self::doubles::{Flattened, install};
use super::{AgentKind, Agents, Family, SandboxKind};
use crate::args::Tuning;
use crate::config::{self, Config, provider_from};

pub(crate) fn load(text: &str) -> Result<Config> {
    install();
    config::parse(Path::new("/checkout"), Path::new("c.toml"), text.into())
}

fn sandbox(settings: &str, flag: Option<&str>, image: Option<&str>) -> Result<Value> {
    let config = load(&format!("[sandbox]\n{settings}"))?;
    let flag = flag.map(|name| SandboxKind::named(name).unwrap());
    Ok(config.sandbox.build(flag, image)?.settings())
}

/// The doubles give their settings as a variable.
fn agent(settings: &str, flag: Option<&str>, tuning: Tuning) -> Result<String> {
    let config = load(&format!("[agent]\n{settings}"))?;
    let agent = config.agent.build(flag.map(|name| AgentKind::named(name).unwrap()), &tuning)?;
    Ok(format!("{} {}", agent.name(), agent.environment().get("GIVEN").unwrap_or("-")))
}

fn model(name: &str) -> Tuning {
    Tuning { model: Some(name.into()), ..Tuning::default() }
}

#[track_caller]
fn complaint<T>(result: Result<T>) -> String {
    let error = result.err().expect("it is refused");
    format!("{} / {}", error.message, error.hint.unwrap())
}

#[test]
fn a_kind_gets_its_settings_the_flag_and_the_checkout() {
    let given = "kind = 'POD'\ncpus = '500m'\nimage = 'a'\nkey = 'id'\nwait = '2m'\nzones = 'z'";
    assert_eq!(
        sandbox(given, None, Some("b")).unwrap(),
        json!({"kind": "pod", "cpus": "500m", "image": "b", "key": "/checkout/id", "wait": "120s", "zones": ["z"]})
    );
}

#[test]
fn a_record_rebuilds_its_provider() {
    let recorded = sandbox("kind = 'pod'\nkey = '~/id'\nwait = '1s'", None, None).unwrap();
    assert_eq!(provider_from(Path::new("/other"), &recorded).unwrap().settings(), recorded);
    let stranger = complaint(provider_from(Path::new("/"), &json!({"kind": "moon"})));
    assert!(stranger.ends_with("use the program that started the run"), "{stranger}");
}

#[test]
fn a_mistake_has_its_line_and_not_its_value() {
    for (settings, expected) in [
        ("zone = 'a'", "line 3: unknown setting `zone` / did you mean `zones`?"),
        (
            "xyz = 1",
            "line 3: unknown setting `xyz` / here it can be: kind, env, egress, expose_keys, cpus,",
        ),
        ("\nwait = 'secret'", "line 4: expected a length of time"),
        ("zones = [\n'a',\n1]", "line 5: invalid type: integer"),
        ("grade = 'secret'", "line 3: expected a character"),
    ] {
        // Also when a flag picks another.
        let said = complaint(sandbox(&format!("kind = 'pod'\n{settings}"), Some("script"), None));
        assert!(said.starts_with(&format!("c.toml, {expected}")), "{said}");
        assert!(!said.contains("secret"), "{said}");
    }
}

#[test]
fn what_a_kind_cannot_use_is_refused() {
    for (settings, image, expected) in [
        ("enter = 'x'\nzones = 'a'\nkind = 'script'", None, "`zones` does not apply"),
        ("enter = 'x'", Some("a"), "`image` does not apply"),
        ("enter = 'x'\nenv.A = 'b'", None, "`env` does not apply"),
    ] {
        let said = complaint(sandbox(settings, None, image));
        assert!(said.starts_with(&format!("{expected} to the sandbox `script`")), "{said}");
    }
    let tuning = Tuning { permission_mode: Some("plan".into()), ..model("m") };
    let said = complaint(agent("", Some("mender"), tuning));
    assert!(said.starts_with("`permission_mode` does not apply to the agent `mender`"), "{said}");
}

#[test]
fn a_required_setting_may_come_from_a_flag() {
    assert_eq!(agent("kind = 'mender'", None, model("m")).unwrap(), "mender m None None");
    assert_eq!(
        complaint(agent("kind = 'mender'", None, Tuning::default())),
        "the agent `mender` needs `model` / set it under [agent]"
    );
}

#[test]
fn a_flags_value_is_judged_by_the_kind() {
    let tuning = Tuning { effort: Some("hihg".into()), ..model("m") };
    assert_eq!(
        complaint(agent("", Some("mender"), tuning)),
        "`effort` of the agent `mender`: unknown choice `hihg` / did you mean `high`?"
    );
}

#[test]
fn another_agent_takes_only_what_is_not_the_files_own_agents() {
    let settings = "effort = 'high'\nrounds = 3";
    assert_eq!(agent(settings, Some("Mender"), model("m")).unwrap(), "mender m None Some(3)");
    assert_eq!(
        complaint(agent(settings, None, model("m"))),
        "`rounds` does not apply to the agent `claude-code` / leave it out, or use --agent mender"
    );
}

#[test]
fn the_command_agent_is_implied_and_has_no_model() {
    let settings = "command = ['sh']\nown_login = true";
    assert_eq!(agent(settings, None, Tuning::default()).unwrap(), "command -");
    assert_eq!(agent(settings, Some("codex"), model("m")).unwrap(), "codex -");
    let said = complaint(agent(settings, None, model("m")));
    assert!(said.starts_with("`model` does not apply to the agent `command`"), "{said}");
}

#[test]
fn a_name_that_is_registered_again_is_replaced_in_its_place() {
    assert_eq!(agent("kind = 'cursor'", None, Tuning::default()).unwrap(), "cursor replaced");
    let names: Vec<&str> = Agents::kinds().iter().map(|kind| kind.name).collect();
    assert_eq!(names[3..], ["copilot", "cursor", "opencode", "pi", "command", "mender"]);
}

#[test]
#[should_panic = "must be a struct with braces"]
fn settings_whose_names_cannot_be_known_are_not_registered() {
    super::fields_of::<Flattened>();
}

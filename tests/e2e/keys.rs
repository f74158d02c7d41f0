//! Which variables enter a sandbox as they are, and what is refused for that.

use crate::support::{Project, Sandbox};

#[test]
fn a_key_that_cannot_be_brokered_needs_the_users_leave() {
    let mut project = Project::new(Sandbox::None);
    for (agent, key) in [
        ("kind = 'cursor'", "CURSOR_API_KEY"),
        ("kind = 'copilot'", "COPILOT_GITHUB_TOKEN"),
        ("kind = 'copilot'\nenv.GH_TOKEN = 'key-1234'", "GH_TOKEN"),
        (
            "kind = 'pi'\nmodel = 'openrouter/any'\nenv.OPENROUTER_API_KEY = 'key-1234'",
            "OPENROUTER_API_KEY",
        ),
    ] {
        project.set(key, "key-1234");
        project.configure_exactly(&format!("sandbox.kind = 'none'\n[agent]\n{agent}"));
        project.run(&["Go"]).is_refused(
            &format!("{key} cannot be kept on the host"),
            &format!(r#"expose_keys = ["{key}"]"#),
        );
    }
    project.write(".cofferdam/.env", "CURSOR_API_KEY=");
    project.configure("").run(&["true"]).is_refused("CURSOR_API_KEY cannot", ".env");
    assert_eq!(
        project.run(&["echo $CURSOR_API_KEY | rev", "--expose-key", "CURSOR_API_KEY"]).reply(),
        "4321-yek"
    );
}

#[test]
fn every_models_key_is_a_placeholder_and_other_variables_are_the_users_to_give() {
    let project = Project::new(Sandbox::None);
    project.write(
        ".cofferdam/.env",
        "OPENAI_API_KEY=key-1234\nANTHROPIC_API_KEY=sk-ant-oat01-1234\nTOKEN=token-1234",
    );
    let task = r#"echo ${OPENAI_API_KEY%-*} ${ANTHROPIC_API_KEY%-*} ${OPENAI_BASE_URL%:*} $TOKEN "[$HTTPS_PROXY]"; echo $TOKEN | rev"#;
    assert_eq!(
        project.run(&[task]).reply(),
        "cofferdam-placeholder sk-ant-oat-cofferdam-placeholder http://127.0.0.1 [redacted] []\n4321-nekot"
    );
    project.configure("env = { https_proxy = 'http://corp.test', NO_PROXY = 'a.test' }");
    assert_eq!(project.run(&["echo $no_proxy"]).reply(), "a.test,127.0.0.1");
}

#[test]
fn bad_settings_are_refused_and_no_secret_in_them_is_shown() {
    let project = Project::new(Sandbox::None);
    for (setting, message, hint) in [
        ("egress = 'deny'", "unknown choice `deny`", "deny-all"),
        ("egress = ['example.com']", "a table in braces", "docs/"),
        ("egress = { alow = [] }", "unknown setting `alow`", "`allow`"),
        ("egress.allow = ['https://me:hunter2@example.com']", "with no scheme", "docs/"),
        ("expose_keys = 'sk-hunter2'", "no variable's name", "names and not values"),
        (
            "env = { OPENAI_API_KEY = 'k', OPENAI_BASE_URL = 'https://me:hunter2@a.test' }",
            "OPENAI_BASE_URL is not",
            "https://HOST",
        ),
        (
            "env = { OPENAI_API_KEY = 'k', OPENAI_BASE_URL = 'localhost:4000' }",
            "OPENAI_BASE_URL is not",
            "https://HOST",
        ),
        (
            "env = { OPENAI_API_KEY = 'k', OPENAI_BASE_URL = 'https://a.test', OPENAI_API_BASE = 'https://b.test' }",
            "name different URLs",
            "keep one",
        ),
        (
            "env.GEMINI_API_KEY = \"hunter2\\nhunter2\"",
            "GEMINI_API_KEY holds a line break",
            "copy the key",
        ),
    ] {
        let ended = project.with_options(setting).run(&["true"]);
        ended.is_refused(message, hint);
        assert!(!ended.stderr.contains("hunter2"));
    }
}

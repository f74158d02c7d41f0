//! Finds the token and the API's address as the hcloud CLI does.

use std::path::{Path, PathBuf};

use cofferdam_core::{Error, ErrorKind, Result, read_text};
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;

const ENDPOINT: &str = "https://api.hetzner.cloud/v1";
pub(crate) const TOKEN_HINT: &str = "set HCLOUD_TOKEN in your shell to a read and write token, or run `hcloud context create`; do not put it in .cofferdam/.env, which goes to the server";

/// What the user chose outright.
#[derive(Debug, Clone, Default)]
pub(crate) struct Choice {
    pub(crate) token: Option<SecretString>,
    pub(crate) context: Option<String>,
    pub(crate) endpoint: Option<String>,
}

#[derive(Debug)]
pub(crate) struct Account {
    pub(crate) token: SecretString,
    /// The context that the token came from.
    pub(crate) context: Option<String>,
    pub(crate) endpoint: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct CliFile {
    active_context: Option<String>,
    contexts: Vec<Context>,
}

#[derive(Deserialize)]
struct Context {
    name: String,
    token: String,
}

impl Choice {
    pub(crate) fn resolve(&self) -> Result<Account> {
        self.resolve_with(|name| std::env::var(name).ok().filter(|value| !value.trim().is_empty()))
    }

    fn resolve_with(&self, variable: impl Fn(&str) -> Option<String>) -> Result<Account> {
        let given = self.token.as_ref().map(|token| token.expose_secret().to_owned());
        let (token, context) =
            match given.or(variable("HCLOUD_TOKEN").filter(|_| self.context.is_none())) {
                Some(token) => (token, None),
                None => {
                    let usual = || Some(std::env::home_dir()?.join(".config/hcloud/cli.toml"));
                    let file = variable("HCLOUD_CONFIG").map(PathBuf::from).or_else(usual);
                    let wanted = self.context.clone().or(variable("HCLOUD_CONTEXT"));
                    let Context { name, token } = context_in(&file.unwrap_or_default(), wanted)?;
                    (token, Some(name))
                }
            };
        let token = token.trim();
        if token.is_empty() || !token.bytes().all(|byte| byte.is_ascii_alphanumeric()) {
            return Err(refusal("the token is empty, or is not all letters and digits".into()));
        }
        let endpoint = self.endpoint.clone().or(variable("HCLOUD_ENDPOINT"));
        let endpoint = endpoint.as_deref().unwrap_or(ENDPOINT).trim().trim_end_matches('/');
        Ok(Account { token: token.into(), context, endpoint: endpoint.to_owned() })
    }
}

fn context_in(path: &Path, wanted: Option<String>) -> Result<Context> {
    let text = if path.exists() { read_text(path)? } else { String::new() };
    // The parser's own message would quote the line, which may hold a token.
    let file: CliFile = toml::from_str(&text)
        .map_err(|_| refusal(format!("{} is not as the hcloud CLI writes it", path.display())))?;
    let name = wanted.or(file.active_context).filter(|name| !name.is_empty());
    let name = name.ok_or_else(|| refusal("there is no token".into()))?;
    let found = file.contexts.into_iter().find(|context| context.name == name);
    found.ok_or_else(|| refusal(format!("{} has no context {name:?}", path.display())))
}

fn refusal(problem: String) -> Error {
    Error::new(ErrorKind::Credentials, format!("hetzner: {problem}")).with_hint(TOKEN_HINT)
}

#[cfg(test)]
mod tests {
    use super::*;

    const FILE: &str = "\u{feff}active_context = 'b'\r\n[[contexts]]\r\nname = 'a'\r\ntoken = 'tokenA'\r\n[[contexts]]\r\nname = 'b'\r\ntoken = 'tokenB'\r\n[contexts.preferences]\r\ndebug = true\r\n";

    fn token(choice: Choice, file: &str, variables: &[(&str, &str)]) -> Result<String, String> {
        let path = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&path, file).unwrap();
        let config = [("HCLOUD_CONFIG", path.path().to_str().unwrap())];
        let variable = |name: &str| {
            variables
                .iter()
                .chain(&config)
                .find(|pair| pair.0 == name)
                .map(|pair| pair.1.to_owned())
        };
        let account = choice.resolve_with(variable).map_err(|error| error.message)?;
        Ok(account.token.expose_secret().to_owned())
    }

    #[test]
    fn a_named_context_beats_the_variable_which_beats_the_active_context() {
        let named = Choice { context: Some("a".into()), ..Choice::default() };
        let variable = [("HCLOUD_TOKEN", "tokenV\n")];
        assert_eq!(token(named, FILE, &variable).unwrap(), "tokenA");
        assert_eq!(token(Choice::default(), FILE, &variable).unwrap(), "tokenV");
        assert_eq!(token(Choice::default(), FILE, &[("HCLOUD_CONTEXT", "a")]).unwrap(), "tokenA");
        assert_eq!(token(Choice::default(), FILE, &[]).unwrap(), "tokenB");
    }

    #[test]
    fn no_error_shows_a_token() {
        for (file, variables, problem) in [
            ("", &[][..], "there is no token"),
            ("token = tokenA", &[], "is not as the hcloud CLI writes it"),
            (FILE, &[("HCLOUD_CONTEXT", "c")], "has no context \"c\""),
            ("", &[("HCLOUD_TOKEN", "\"tokenA\"")], "is not all letters and digits"),
        ] {
            let message = token(Choice::default(), file, variables).unwrap_err();
            assert!(message.ends_with(problem) && !message.contains("tokenA"), "{message}");
        }
    }
}

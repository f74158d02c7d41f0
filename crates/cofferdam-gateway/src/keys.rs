//! Which variables are model keys, and where each is meant to go.

use cofferdam_core::{Env, Error, ErrorKind, ModelApi, Result};
use hyper::Uri;

use crate::policy::Destination;

/// The services whose keys stay on the host, and the keys that the user lets in anyway.
#[derive(Debug, Clone)]
pub struct KeyRules {
    apis: Vec<ModelApi>,
    exposed: Vec<String>,
    host: fn(&str) -> Option<String>,
}

/// What some variables hold for one service.
pub(crate) struct Account {
    pub(crate) api: ModelApi,
    pub(crate) keys: Env,
    /// Whether any of those must stay out of the sandbox.
    pub(crate) has_secret: bool,
    pub(crate) endpoint: Result<(Uri, Destination)>,
}

impl KeyRules {
    /// `host` looks up the host's own variables, whose base URL holds for a key that comes with none.
    pub fn new(exposed: Vec<String>, host: fn(&str) -> Option<String>) -> Self {
        Self { apis: Vec::new(), exposed, host }
    }

    /// These rules, for more services.
    #[must_use]
    pub fn with(mut self, apis: impl IntoIterator<Item = ModelApi>) -> Self {
        for api in apis {
            if !self.apis.contains(&api) {
                self.apis.push(api);
            }
        }
        self
    }

    /// Refuses variables with a model key that can be neither brokered nor passed in.
    pub fn admit(&self, env: &Env) -> Result<()> {
        if self.exposed.iter().any(|name| !Env::is_valid_name(name)) {
            return Err(Error::new(
                ErrorKind::Config,
                "`expose_keys` holds what is no variable's name",
            )
            .with_hint(r#"list names and not values, as in ["CURSOR_API_KEY"]"#));
        }
        self.accounts(env).filter(|it| it.has_secret).try_for_each(|it| it.endpoint.map(drop))
    }

    /// Refuses what an agent has looked up for itself, if it is of no service that is known.
    pub fn admit_found(&self, found: &Env) -> Result<()> {
        let is_known =
            |name| self.is_base_url(name) || self.apis.iter().any(|api| api.keys.contains(&name));
        let unknown = found.iter().find(|(name, _)| !is_known(name) && !self.exposes(name));
        unknown.map_or(Ok(()), |(name, _)| Err(unbrokered(name)))
    }

    /// Whether this variable says where a service is.
    pub fn is_base_url(&self, name: &str) -> bool {
        self.apis.iter().any(|api| api.base_urls.contains(&name))
    }

    /// Whether the variable `name` is a model key that must stay out of the sandbox.
    pub fn is_withheld(&self, name: &str) -> bool {
        self.apis.iter().any(|api| api.keys.contains(&name)) && !self.exposes(name)
    }

    /// Whether the user lets this key into the sandbox.
    pub fn exposes(&self, name: &str) -> bool {
        self.exposed.iter().any(|exposed| exposed == name)
    }

    /// One for each service that `env` has a key or a base URL of.
    pub(crate) fn accounts(&self, env: &Env) -> impl Iterator<Item = Account> {
        self.apis.iter().filter_map(|&api| {
            let given = |name: &str| env.get(name).filter(|it| !it.is_empty()).map(str::to_owned);
            let on_host = |name: &str| (self.host)(name).filter(|it| !it.is_empty());
            let first = |value_of: &dyn Fn(&str) -> Option<String>| {
                api.base_urls.iter().find_map(|&name| Some((name, value_of(name)?)))
            };
            let keys: Env =
                api.keys.iter().filter_map(|&name| Some((name, given(name)?))).collect();
            if keys.is_empty() {
                first(&given)?;
            }
            let secret = keys.iter().map(|(name, _)| name).find(|name| !self.exposes(name));
            let usual = || Some(("the service's own URL", api.default_url?.to_owned()));
            let endpoint = match first(&given).or_else(|| first(&on_host)).or_else(usual) {
                Some((name, url)) => endpoint(name, &url),
                None => Err(unbrokered(secret.unwrap_or_default())),
            };
            let fit = keys.iter().try_for_each(require_sendable).and(require_one_url(&api, env));
            let endpoint = fit.and(endpoint);
            Some(Account { api, has_secret: secret.is_some(), keys, endpoint })
        })
    }
}

fn endpoint(name: &str, url: &str) -> Result<(Uri, Destination)> {
    let parsed = url.trim().parse::<Uri>().ok().filter(|it| it.scheme().is_some());
    let parsed = parsed.filter(|_| !url.contains(['@', '?', '#']));
    parsed.and_then(|url| Some((url.clone(), Destination::of(&url)?))).ok_or_else(|| {
        Error::new(
            ErrorKind::Config,
            format!("{name} is not an http or https URL, or has a login or a query"),
        )
        .with_hint("write it as https://HOST or https://HOST/PATH")
    })
}

/// Otherwise a key that came with one of them could be sent to the other.
fn require_one_url(api: &ModelApi, env: &Env) -> Result<()> {
    let url_in = |name: &'static str| Some((name, env.get(name)?.trim_end_matches('/')));
    let mut urls =
        api.base_urls.iter().copied().filter_map(url_in).filter(|(_, url)| !url.is_empty());
    match urls.next().and_then(|(first, url)| Some((first, urls.find(|other| other.1 != url)?.0))) {
        Some((first, other)) => Err(Error::new(
            ErrorKind::Config,
            format!("{first} and {other} name different URLs for one service"),
        )
        .with_hint("keep one of them")),
        None => Ok(()),
    }
}

fn require_sendable((name, key): (&str, &str)) -> Result<()> {
    if key.trim().bytes().all(|byte| byte == b' ' || byte.is_ascii_graphic()) {
        return Ok(());
    }
    let message = format!("{name} holds a line break, or another character that no key has");
    Err(Error::new(ErrorKind::Credentials, message).with_hint("copy the key again"))
}

fn unbrokered(name: &str) -> Error {
    let message = format!(
        "{name} cannot be kept on the host, since the gateway cannot stand in for its service"
    );
    Error::new(ErrorKind::Credentials, message).with_hint(format!(
        r#"to give the sandbox the key itself, set expose_keys = ["{name}"] under [sandbox]; if the run does not need it, take it out of .cofferdam/.env"#
    ))
}

//! The model services, and the variables that the host usually has for them.

use cofferdam_core::{Env, Error, ErrorKind, Launch, Result};

use crate::options::Options;

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Vendor {
    Anthropic,
    OpenAi,
    Google,
}

/// The way to a vendor's models.
pub(crate) struct Access {
    pub(crate) vendor: Vendor,
    pub(crate) key: String,
    /// As the vendor's own library takes it: only OpenAI's has the API's version in it.
    pub(crate) base_url: Option<String>,
}

impl Vendor {
    pub(crate) const ALL: [Self; 3] = [Self::Anthropic, Self::OpenAi, Self::Google];

    /// As in `anthropic/claude-opus-4-8`.
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Anthropic => "anthropic",
            Self::OpenAi => "openai",
            Self::Google => "google",
        }
    }

    pub(crate) fn key_name(self) -> &'static str {
        self.api().keys[0]
    }

    pub(crate) fn base_url(self, launch: &mut Launch) -> Option<String> {
        first_of(self.api().base_urls, launch).map(|url| url.trim_end_matches('/').to_owned())
    }

    /// `None` for a model of some other service.
    pub(crate) fn of_model(model: &str) -> Option<Self> {
        let model = model.to_lowercase();
        let is_its = |vendor: &Self| {
            let families: &[&str] = match vendor {
                Self::Anthropic => &["claude", "opus", "sonnet", "haiku"],
                Self::OpenAi => &["gpt", "codex", "o1", "o3", "o4"],
                Self::Google => &["gemini"],
            };
            match model.split_once('/') {
                Some((service, _)) => service == vendor.name(),
                None => families.iter().any(|family| model.starts_with(family)),
            }
        };
        Self::ALL.into_iter().find(is_its)
    }
}

impl Access {
    /// To the first of `vendors` that there is a key for. No other vendor's key is passed on.
    pub(crate) fn to(vendors: &[Vendor], title: &str, launch: &mut Launch) -> Result<Self> {
        let names: Vec<&str> = vendors.iter().map(|vendor| vendor.key_name()).collect();
        let found = launch.find(&names);
        let keyed = |&vendor: &Vendor| Some((vendor, found.get(vendor.key_name())?.to_owned()));
        let (vendor, key) =
            vendors.iter().find_map(keyed).ok_or_else(|| no_key(title, &key_hint(&names)))?;
        Ok(Self { vendor, key, base_url: vendor.base_url(launch) })
    }

    /// For a program that serves many services. Of others than these three, the user names the key.
    pub(crate) fn for_model(
        options: &Options,
        title: &str,
        launch: &mut Launch,
    ) -> Result<Option<Self>> {
        let model = options.model.as_deref();
        let vendors =
            model.map_or(Vendor::ALL.into(), |model| Vec::from_iter(Vendor::of_model(model)));
        if options.has_own_login {
            vendors.iter().for_each(|vendor| launch.reach(vendor.login_hosts()));
            return Ok(None);
        }
        if !vendors.is_empty() {
            return Self::to(&vendors, title, launch).map(Some);
        }
        // Any of these may be the model's. Once found, one that is not brokered needs the user's leave.
        for name in launch.given_names() {
            if name.ends_with("_API_KEY") && launch.is_given(&name) {
                launch.find(&[&name]);
            }
        }
        Ok(None)
    }
}

/// The value of the first of these variables that is set.
pub(crate) fn first_of(names: &[&str], launch: &mut Launch) -> Option<String> {
    let found = launch.find(names);
    names.iter().find_map(|name| found.get(name)).map(str::to_owned)
}

/// Those of these variables that are set, of which there must be one.
pub(crate) fn require_keys(
    names: &[&str],
    title: &str,
    hint: &str,
    launch: &mut Launch,
) -> Result<Env> {
    let found = launch.find(names);
    if found.is_empty() { Err(no_key(title, hint)) } else { Ok(found) }
}

pub(crate) fn key_hint(names: &[&str]) -> String {
    format!("set {} in your shell or in .cofferdam/.env", names.join(" or "))
}

pub(crate) fn no_key(title: &str, hint: &str) -> Error {
    Error::new(ErrorKind::Credentials, format!("{title} has no key")).with_hint(hint)
}

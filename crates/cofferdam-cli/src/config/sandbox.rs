//! `[sandbox]`.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use cofferdam::{Egress, Env, Error, ErrorKind, Provider, Result};
use schemars::JsonSchema;
use serde::Deserialize;

use super::default_sandbox::find_working_sandbox;
use super::section::Section;
use super::values::{List, Scalar};
use crate::registry::{Context, Family, SandboxKind, Sandboxes};

/// The settings that every kind shares.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct SandboxConfig {
    pub(super) kind: Option<SandboxKind>,
    pub(super) env: BTreeMap<String, Scalar>,
    #[serde(deserialize_with = "super::egress::policy")]
    #[schemars(with = "Option<super::values::TextOr<super::egress::Listed>>")]
    pub(crate) egress: Option<Egress>,
    pub(crate) expose_keys: List<String>,
    #[serde(skip)]
    pub(super) rest: Section<Sandboxes>,
}

impl SandboxConfig {
    /// Returns the kind that `flag` or the file names or implies.
    pub(crate) fn get_named_kind(&self, flag: Option<SandboxKind>) -> Option<SandboxKind> {
        flag.or(self.kind).or(self.rest.owner())
    }

    /// Returns the named kind or else the first that works, with its provider. `image` is the value of `--image`.
    pub(crate) async fn select(
        &self,
        flag: Option<SandboxKind>,
        image: Option<&str>,
    ) -> Result<(SandboxKind, Arc<dyn Provider>)> {
        let build = |kind| self.build_kind(kind, flag, image);
        match self.list_candidates(flag, image)[..] {
            [] => Err(no_sandbox()),
            [kind] => Ok((kind, build(kind)?)),
            ref candidates => find_working_sandbox(candidates, build).await,
        }
    }

    /// Returns the provider of the named kind, or else of the preferred one, without contacting anything.
    pub(crate) fn build(
        &self,
        flag: Option<SandboxKind>,
        image: Option<&str>,
    ) -> Result<Arc<dyn Provider>> {
        self.build_kind(
            *self.list_candidates(flag, image).first().ok_or_else(no_sandbox)?,
            flag,
            image,
        )
    }

    fn list_candidates(&self, flag: Option<SandboxKind>, image: Option<&str>) -> Vec<SandboxKind> {
        let mut given = self.rest.names();
        given.extend(image.map(|_| "image"));
        self.get_named_kind(flag)
            .map_or_else(|| SandboxKind::list_default_candidates(&given), |kind| vec![kind])
    }

    fn build_kind(
        &self,
        kind: SandboxKind,
        flag: Option<SandboxKind>,
        image: Option<&str>,
    ) -> Result<Arc<dyn Provider>> {
        // A flag may pick a sandbox that the file's settings were not meant for.
        if flag.is_none() {
            self.rest.require_suited(kind)?;
        }
        let flags = Vec::from_iter(image.map(|name| ("image", name)));
        let other = self.rest.owner().filter(|&owner| owner != kind);
        let is_meant = |setting: &str| {
            other.is_none_or(|other| ![kind, other].iter().any(|it| it.unshared.contains(&setting)))
        };
        self.rest.build(kind, is_meant, &flags, &self.rest.context(&self.env, flag, &flags))
    }

    /// Those of the settings that apply to `S`, whichever kind runs would use.
    #[cfg(any(feature = "docker", feature = "podman"))]
    pub(crate) fn read_as<S: serde::de::DeserializeOwned>(
        &self,
        flag: Option<SandboxKind>,
        image: Option<&str>,
    ) -> Result<(S, Context)> {
        let fields = crate::registry::fields_of::<S>();
        let flags = Vec::from_iter(image.map(|name| ("image", name)));
        let takes = |name: &str| fields.contains(&name);
        let settings = self.rest.read("the image", |it| S::deserialize(it), takes, &flags)?;
        Ok((settings, self.rest.context(&self.env, flag, &flags)))
    }
}

/// For a program that has no kind which may be chosen unasked.
pub(crate) fn no_sandbox() -> Error {
    let kinds: Vec<&str> = Sandboxes::kinds().iter().map(|kind| kind.name).collect();
    let hint = match kinds.join(" or ") {
        kinds if kinds.is_empty() => {
            "this program has none: build it with a feature of cofferdam-cli, such as `native`"
                .into()
        }
        kinds => format!("use --sandbox {kinds}, or set `kind` under [sandbox]"),
    };
    Error::new(ErrorKind::Config, "no sandbox is named").with_hint(hint)
}

/// The provider that a run's record describes.
pub(crate) fn provider_from(
    checkout: &Path,
    settings: &serde_json::Value,
) -> Result<Arc<dyn Provider>> {
    let unknown = |cause| {
        let message = format!("this command does not know the run's sandbox: {cause}");
        Error::new(ErrorKind::Record, message).with_hint("use the program that started the run")
    };
    let mut given = settings.as_object().cloned().unwrap_or_default();
    given.retain(|_, value| !value.is_null());
    let named = given.remove("kind").map(SandboxKind::deserialize).transpose().map_err(unknown)?;
    // A record that cannot be read names none, and the command that asked will say so.
    let kind = named.or_else(|| Sandboxes::kinds().first().copied()).ok_or_else(no_sandbox)?;
    let context = Context { checkout: checkout.into(), env: Env::default(), flagged: Vec::new() };
    (kind.read_record)(given.into()).map_err(unknown)?(&context)
}

//! One kind of sandbox or agent, with the type of its settings erased.

use std::fmt;
use std::sync::Arc;

use clap::ValueEnum;
use clap::builder::PossibleValue;
use cofferdam::Result;
use schemars::{Schema, SchemaGenerator};
use serde::de::value::MapDeserializer;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use toml::Spanned;
use toml::de::DeValue;

use super::renamed::Renamed;
use super::{
    AgentSettings, Agents, Context, Family, Fields, SandboxSettings, Sandboxes, fields_of,
};

/// Settings by name. Each value knows its place in the file.
pub(crate) type Entries<'a, 'text> = MapDeserializer<
    'text,
    &'a mut dyn Iterator<Item = (String, Spanned<DeValue<'text>>)>,
    toml::de::Error,
>;

/// Settings that have been read.
pub(crate) type Builder<F> = Box<dyn FnOnce(&Context) -> Result<Arc<<F as Family>::Made>>>;

#[derive(Clone, Copy)]
pub(crate) struct Kind<F: Family> {
    pub(crate) name: &'static str,
    about: &'static str,
    pub(crate) fields: Fields,
    pub(crate) implied_by: Fields,
    pub(crate) unshared: Fields,
    pub(crate) is_installed: Option<fn() -> bool>,
    pub(crate) starter: fn() -> Result<String>,
    pub(crate) schema: fn(&mut SchemaGenerator) -> Schema,
    pub(crate) read: fn(Entries) -> Result<Builder<F>, toml::de::Error>,
    pub(crate) read_record: fn(serde_json::Value) -> serde_json::Result<Builder<F>>,
}

impl Kind<Sandboxes> {
    pub(super) fn of<S: SandboxSettings>() -> Self {
        fn builder<S: SandboxSettings>(settings: S) -> Builder<Sandboxes> {
            Box::new(|context| Ok(Arc::new(settings.build(context)?)))
        }
        Self {
            name: S::KIND,
            about: S::ABOUT,
            fields: fields_of::<S>(),
            implied_by: S::IMPLIED_BY,
            unshared: S::UNSHARED,
            is_installed: S::IS_INSTALLED,
            starter: S::starter,
            schema: SchemaGenerator::subschema_for::<S>,
            read: |entries| S::deserialize(entries).map(builder),
            read_record: |record| serde_json::from_value(record).map(builder::<S>),
        }
    }
}

impl Kind<Agents> {
    pub(super) fn of<S: AgentSettings>() -> Self {
        fn builder<S: AgentSettings>(settings: S) -> Builder<Agents> {
            Box::new(|context| {
                Ok(Arc::new(Renamed { name: S::KIND, agent: settings.build(context)? }))
            })
        }
        Self {
            name: S::KIND,
            about: S::ABOUT,
            fields: fields_of::<S>(),
            implied_by: S::IMPLIED_BY,
            unshared: &[],
            is_installed: None,
            starter: S::starter,
            schema: SchemaGenerator::subschema_for::<S>,
            read: |entries| S::deserialize(entries).map(builder),
            read_record: |record| serde_json::from_value(record).map(builder::<S>),
        }
    }
}

impl<F: Family> Kind<F> {
    /// In any case.
    pub(crate) fn named(name: &str) -> Option<Self> {
        Self::from_str(name, true).ok()
    }

    pub(crate) fn has(&self, setting: &str) -> bool {
        self.fields.contains(&setting)
    }

    /// The kind that these settings ask for without naming it.
    pub(crate) fn implied(given: &[&str]) -> Option<Self> {
        Self::fittest(given, |kind| kind.implied_by.iter().any(|it| given.contains(it))).next()
    }

    /// Returns the kinds that may be chosen unasked and that suit the settings `given`, in order of preference.
    pub(crate) fn list_default_candidates(given: &[&str]) -> Vec<Self> {
        Self::fittest(given, |kind| kind.is_installed.is_some()).collect()
    }

    /// The candidates that have the most of these settings.
    fn fittest(given: &[&str], is_candidate: impl Fn(&Self) -> bool) -> impl Iterator<Item = Self> {
        let candidates: Vec<Self> = F::kinds().iter().copied().filter(is_candidate).collect();
        let fit = |kind: &Self| given.iter().filter(|setting| kind.has(setting)).count();
        let best = candidates.iter().map(fit).max();
        candidates.into_iter().filter(move |kind| Some(fit(kind)) == best)
    }
}

impl<F: Family> PartialEq for Kind<F> {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl<F: Family> fmt::Debug for Kind<F> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.name)
    }
}

impl<F: Family> fmt::Display for Kind<F> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "the {} `{}`", F::NOUN, self.name)
    }
}

impl<F: Family> ValueEnum for Kind<F> {
    fn value_variants<'a>() -> &'a [Self] {
        F::kinds()
    }

    fn to_possible_value(&self) -> Option<PossibleValue> {
        Some(PossibleValue::new(self.name).help(self.about))
    }
}

impl<F: Family> Serialize for Kind<F> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.name)
    }
}

impl<'de, F: Family> Deserialize<'de> for Kind<F> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        crate::config::word(deserializer)
    }
}

//! The settings under `[sandbox]` or `[agent]` whose types depend on the kind.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use cofferdam::{Error, ErrorKind, Result};
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::mistakes;
use super::values::Scalar;
use crate::registry::{Context, Entries, Family, Fields, Kind};

/// A file of settings, kept so that it can be read as whichever kind is chosen.
#[derive(Debug, Default)]
pub(super) struct Source {
    pub(super) checkout: PathBuf,
    pub(super) path: PathBuf,
    pub(super) text: String,
}

/// Settings that flags give, by the settings' names.
pub(super) type Flags<'a> = [(&'static str, &'a str)];

#[derive(Debug, Default)]
pub(super) struct Section<F: Family> {
    source: Arc<Source>,
    given: Vec<Setting>,
    /// The kind that the file names or implies.
    owner: Option<Kind<F>>,
}

#[derive(Debug)]
struct Setting {
    name: String,
    offset: usize,
    is_empty_list: bool,
}

/// What a kind made of its settings.
struct Fault {
    /// `None` if it is about them as a whole, as when one is missing.
    setting: Option<String>,
    offset: usize,
    message: String,
}

impl<F: Family> Section<F> {
    /// Refuses a name that no kind has, and a value that the file's own kind cannot read.
    pub(super) fn new(
        source: &Arc<Source>,
        file: &DeTable,
        shared: Fields,
        named: Option<Kind<F>>,
    ) -> Result<Self> {
        let table = file.get(F::NOUN).and_then(|section| section.get_ref().as_table());
        let given = table.into_iter().flatten().map(|(name, value)| Setting {
            name: name.get_ref().to_string(),
            offset: name.span().start,
            is_empty_list: value.get_ref().as_array().is_some_and(|items| items.is_empty()),
        });
        let given = given.filter(|it| !shared.contains(&&*it.name)).collect();
        let mut section = Self { source: source.clone(), given, owner: None };
        section.owner = named.or_else(|| Kind::implied(&section.names()));
        section.require_known(shared, named)?;
        if let Some(owner) = section.owner {
            let names: Vec<&str> = section.names().into_iter().filter(|it| owner.has(it)).collect();
            // A flag may yet give what is missing.
            if let Err(fault @ Fault { setting: Some(_), .. }) =
                section.attempt(owner.read, &names, &[])
            {
                return Err(section.at_line(fault.offset, &fault.message));
            }
        }
        Ok(section)
    }

    pub(super) fn owner(&self) -> Option<Kind<F>> {
        self.owner
    }

    pub(super) fn names(&self) -> Vec<&str> {
        self.given.iter().map(|setting| &*setting.name).collect()
    }

    /// Refuses settings that `kind` would ignore.
    pub(super) fn require_suited(&self, kind: Kind<F>) -> Result<()> {
        let misfit = self.given.iter().find(|it| !it.is_empty_list && !kind.has(&it.name));
        misfit.map_or(Ok(()), |setting| Err(does_not_apply(&setting.name, kind)))
    }

    pub(super) fn context(
        &self,
        env: &BTreeMap<String, Scalar>,
        flagged_kind: Option<Kind<F>>,
        flags: &Flags,
    ) -> Context {
        Context {
            checkout: self.source.checkout.clone(),
            env: env.iter().map(|(name, value)| (name, &value.0)).collect(),
            flagged: flags.iter().map(|flag| flag.0).chain(flagged_kind.map(|_| "kind")).collect(),
        }
    }

    /// From the flags, and those of the file's settings that `kind` has and that are `meant` for it.
    pub(super) fn build(
        &self,
        kind: Kind<F>,
        is_meant: impl Fn(&str) -> bool,
        flags: &Flags,
        context: &Context,
    ) -> Result<Arc<F::Made>> {
        if let Some((setting, _)) = flags.iter().find(|(setting, _)| !kind.has(setting)) {
            return Err(does_not_apply(setting, kind));
        }
        let takes = |name: &str| kind.has(name) && is_meant(name);
        let made = self.read(&kind.to_string(), kind.read, takes, flags)?(context)?;
        let passed_on = F::environment(&made);
        if context.env().iter().any(|(name, _)| passed_on.get(name).is_none()) {
            return Err(Error::new(ErrorKind::Config, format!("`env` does not apply to {kind}"))
                .with_hint("set the variables in `env` above the first [section] of the file"));
        }
        Ok(made)
    }

    /// A value of the owner's that is of another type for this reader does not apply, and is left out.
    pub(super) fn read<T>(
        &self,
        subject: &str,
        reader: fn(Entries) -> Result<T, toml::de::Error>,
        takes: impl Fn(&str) -> bool,
        flags: &Flags,
    ) -> Result<T> {
        let is_flagged = |name: &str| flags.iter().any(|flag| flag.0 == name);
        let mut names = self.names();
        names.retain(|name| takes(name) && !is_flagged(name));
        loop {
            let Fault { setting, offset, message } = match self.attempt(reader, &names, flags) {
                Ok(settings) => return Ok(settings),
                Err(fault) => fault,
            };
            match setting {
                None => return Err(mistakes::of_section(subject, F::NOUN, &message)),
                Some(name) if is_flagged(&name) => {
                    return Err(mistakes::of_flag(subject, &name, &message));
                }
                Some(name) if self.owner.is_some_and(|owner| owner.has(&name)) => {
                    names.retain(|kept| *kept != name);
                }
                Some(_) => return Err(self.at_line(offset, &message)),
            }
        }
    }

    fn attempt<T>(
        &self,
        reader: fn(Entries) -> Result<T, toml::de::Error>,
        names: &[&str],
        flags: &Flags,
    ) -> Result<T, Fault> {
        let text = if names.is_empty() { "" } else { &self.source.text };
        let file = DeTable::parse(text).expect("it was parsed when it was loaded").into_inner();
        let from_file = names.iter().filter_map(|&name| {
            Some((name, file.get(F::NOUN)?.get_ref().as_table()?.get(name)?.clone()))
        });
        let from_flags = flags
            .iter()
            .map(|&(name, value)| (name, Spanned::new(0..0, DeValue::String(value.into()))));
        let (mut entries, latest) = (from_file.chain(from_flags), Cell::new(None));
        let mut watched = std::iter::from_fn(|| {
            let entry = entries.next();
            latest.set(entry.as_ref().map(|(name, value)| (*name, value.span().start)));
            entry.map(|(name, value)| (name.to_owned(), value))
        });
        reader(Entries::new(&mut watched)).map_err(|error| Fault {
            setting: latest.get().map(|(name, _)| name.to_owned()),
            offset: error.span().map(|it| it.start).or(latest.get().map(|it| it.1)).unwrap_or(0),
            message: error.message().to_owned(),
        })
    }

    fn require_known(&self, shared: Fields, named: Option<Kind<F>>) -> Result<()> {
        let is_known = |name| F::kinds().iter().any(|kind| kind.has(name));
        let Some(unknown) = self.given.iter().find(|it| !is_known(&it.name)) else { return Ok(()) };
        let kinds = F::kinds().iter().filter(|&&kind| named.is_none_or(|named| named == kind));
        let mut known = Vec::new();
        for name in shared.iter().chain(kinds.flat_map(|kind| kind.fields)) {
            known.extend(Some(format!("`{name}`")).filter(|name| !known.contains(name)));
        }
        let message = format!("unknown field `{}`, expected {}", unknown.name, known.join(", "));
        Err(self.at_line(unknown.offset, &message))
    }

    fn at_line(&self, offset: usize, message: &str) -> Error {
        mistakes::of_line(&self.source, offset, message)
    }
}

fn does_not_apply<F: Family>(setting: &str, kind: Kind<F>) -> Error {
    let others = F::kinds().iter().filter(|other| other.has(setting));
    let hint = match others.map(|other| other.name).collect::<Vec<_>>().join(" or ") {
        others if others.is_empty() => "leave it out".to_owned(),
        others => format!("leave it out, or use --{} {others}", F::NOUN),
    };
    Error::new(ErrorKind::Config, format!("`{setting}` does not apply to {kind}")).with_hint(hint)
}

//! A JSON Schema for the file, for editors. It has the usual spelling of each choice.

use std::borrow::Cow;

use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde_json::{Value, json};

use super::Config;
use super::values::{List, Parsed, Scalar, Span, TextOr};
use crate::registry::{Agents, Family, Kind, Sandboxes};

pub(crate) fn schema() -> Value {
    let mut generator =
        SchemaSettings::draft07().with(|it| it.inline_subschemas = true).into_generator();
    let mut schema = generator.root_schema_for::<Config>().to_value();
    schema["title"] = "Cofferdam's config.toml".into();
    add_kinds::<Agents>(&mut schema, &mut generator);
    add_kinds::<Sandboxes>(&mut schema, &mut generator);
    schema
}

/// A flag may choose another kind than the file does, so a section has the settings of all.
fn add_kinds<F: Family>(schema: &mut Value, generator: &mut SchemaGenerator) {
    let section = &mut schema["properties"][F::NOUN];
    section["additionalProperties"] = false.into();
    for kind in F::kinds() {
        let own = (kind.schema)(generator).to_value();
        for &name in kind.fields {
            // An alias has no entry, and so takes any value.
            let form = own["properties"].get(name).cloned().unwrap_or(json!({}));
            let known = &mut section["properties"][name]["anyOf"];
            let mut forms = known.as_array().cloned().unwrap_or_default();
            if !forms.contains(&form) {
                forms.push(form);
            }
            *known = forms.into();
        }
    }
}

macro_rules! schemas {
    ($([$($bounds:tt)*] $type:ty, $generator:pat => $schema:tt)*) => {$(
        impl<$($bounds)*> JsonSchema for $type {
            fn schema_name() -> Cow<'static, str> {
                std::any::type_name::<Self>().into()
            }

            fn json_schema($generator: &mut SchemaGenerator) -> Schema {
                json_schema!($schema)
            }
        }
    )*};
}

schemas! {
    [] Span, _ => {"type": "string", "examples": ["90s", "10m", "1h 30m"]}
    [] Scalar, _ => {"type": ["string", "integer", "boolean"]}
    [T] Parsed<T>, _ => {"type": ["string", "integer"]}
    [T: JsonSchema] List<T>, it => {"anyOf": [it.subschema_for::<T>(), it.subschema_for::<Vec<T>>()]}
    [T: JsonSchema] TextOr<T>, it => {"anyOf": [{"type": "string"}, it.subschema_for::<T>()]}
    [F: Family] Kind<F>, _ => {"enum": F::kinds().iter().map(|kind| kind.name).collect::<Vec<_>>()}
}

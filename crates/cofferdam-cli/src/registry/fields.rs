//! The names of a struct's settings, which a derived `Deserialize` tells any deserializer.

use serde::de::value::Error;
use serde::de::{DeserializeOwned, Error as _, Visitor};
use serde::{Deserializer, forward_to_deserialize_any};

pub(crate) type Fields = &'static [&'static str];

/// Aliases are among them.
pub(crate) fn fields_of<S: DeserializeOwned>() -> Fields {
    let mut fields = None;
    let _ = S::deserialize(Listener(&mut fields));
    fields.unwrap_or_else(|| {
        let name = std::any::type_name::<S>();
        panic!("{name} must be a struct with braces, and have no #[serde(flatten)]")
    })
}

struct Listener<'a>(&'a mut Option<Fields>);

impl<'de> Deserializer<'de> for Listener<'_> {
    type Error = Error;

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _name: &'static str,
        fields: Fields,
        visitor: V,
    ) -> Result<V::Value, Error> {
        *self.0 = Some(fields);
        self.deserialize_any(visitor)
    }

    fn deserialize_any<V: Visitor<'de>>(self, _: V) -> Result<V::Value, Error> {
        Err(Error::custom("there are no values"))
    }

    forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf option unit
        unit_struct newtype_struct seq tuple tuple_struct map enum identifier ignored_any
    }
}

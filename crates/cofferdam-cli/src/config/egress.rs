//! `egress` under `[sandbox]`.

use cofferdam::{Egress, HostPattern};
use schemars::JsonSchema;
use serde::de::Error;
use serde::{Deserialize, Deserializer};

use super::values::{List, TextOr};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Listed {
    #[schemars(with = "List<String>")]
    allow: List<HostPattern>,
}

pub(super) fn policy<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Option<Egress>, D::Error> {
    match TextOr::deserialize(deserializer)? {
        TextOr::Table(Listed { allow }) => Ok(Some(Egress::Allow(allow.0))),
        TextOr::Text(word) => word.parse().map(Some).map_err(|_| {
            D::Error::unknown_variant(
                &word,
                &["public", "deny-all", "allow-all", "{ allow = [...] }"],
            )
        }),
    }
}

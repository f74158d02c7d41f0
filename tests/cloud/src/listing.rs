//! The filters and pages of lists.

use serde_json::{Value, json};

use crate::error::{Error, Result};
use crate::labels::Selector;

const DEFAULT_PAGE_SIZE: usize = 25;
const LARGEST_PAGE_SIZE: usize = 50;

pub(crate) struct Query(Vec<(String, String)>);

impl Query {
    pub(crate) fn parse(query: &str) -> Self {
        let pairs = query.split('&').filter_map(|pair| pair.split_once('='));
        Self(pairs.map(|(name, value)| (decode(name), decode(value))).collect())
    }

    fn value(&self, name: &str) -> Option<&str> {
        self.0.iter().rfind(|pair| pair.0 == name).map(|pair| pair.1.as_str())
    }

    /// The reply that lists, under `key`, those of `items` that were asked for.
    pub(crate) fn page(&self, key: &str, mut items: Vec<Value>) -> Result<Value> {
        if let Some(text) = self.value("label_selector") {
            let selector = Selector::parse(text)?;
            items.retain(|item| selector.matches(&item["labels"]));
        }
        if let Some(name) = self.value("name") {
            items.retain(|item| item["name"] == name);
        }
        let page = self.number("page", 1)?;
        let per_page = self.number("per_page", DEFAULT_PAGE_SIZE)?.min(LARGEST_PAGE_SIZE);
        let last_page = items.len().div_ceil(per_page).max(1);
        let pagination = json!({
            "page": page,
            "per_page": per_page,
            "previous_page": (page > 1).then(|| page - 1),
            "next_page": (page < last_page).then(|| page + 1),
            "last_page": last_page,
            "total_entries": items.len(),
        });
        let shown = items.chunks(per_page).nth(page - 1).unwrap_or_default();
        Ok(json!({key: shown, "meta": {"pagination": pagination}}))
    }

    fn number(&self, name: &str, default: usize) -> Result<usize> {
        let number = self.value(name).map_or(Some(default), |text| text.parse().ok());
        number.filter(|&number| number > 0).ok_or_else(|| Error::invalid(name, "must be positive"))
    }
}

fn decode(text: &str) -> String {
    let text = text.replace('+', " ");
    let mut pieces = text.split('%');
    let mut bytes = Vec::from(pieces.next().unwrap_or_default());
    for piece in pieces {
        match piece.get(..2).and_then(|digits| u8::from_str_radix(digits, 16).ok()) {
            Some(byte) => bytes.extend([byte].into_iter().chain(piece.bytes().skip(2))),
            None => bytes.extend(format!("%{piece}").bytes()),
        }
    }
    String::from_utf8_lossy(&bytes).into_owned()
}

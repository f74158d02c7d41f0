//! Picks the server types and locations to ask for, and works out their price.

use std::collections::BTreeSet;

use cofferdam_core::{Error, ErrorKind, Price, Result};
use serde::Deserialize;

/// What an agent and a build need, in GB.
const USEFUL_MEMORY: f64 = 4.0;
const DEFAULT_LOCATIONS: [&str; 3] = ["fsn1", "nbg1", "hel1"];
/// The cheapest and the next, so that a shortage cannot lead to a dear server.
const DEFAULT_TYPES: usize = 2;

#[derive(Debug, Deserialize)]
pub(crate) struct ServerType {
    pub(crate) name: String,
    architecture: String,
    memory: f64,
    locations: Vec<Offer>,
    prices: Vec<LocalPrice>,
}

#[derive(Debug, Deserialize)]
struct Offer {
    name: String,
    deprecation: Option<Deprecation>,
}

#[derive(Debug, Deserialize)]
struct Deprecation {
    unavailable_after: String,
}

#[derive(Debug, Deserialize)]
pub(crate) struct Pricing {
    currency: String,
    primary_ips: Vec<AddressPrices>,
}

#[derive(Debug, Deserialize)]
struct AddressPrices {
    #[serde(rename = "type")]
    kind: String,
    prices: Vec<LocalPrice>,
}

#[derive(Debug, Deserialize)]
struct LocalPrice {
    location: String,
    price_hourly: Amount,
    price_monthly: Amount,
}

#[derive(Debug, Deserialize)]
struct Amount {
    gross: String,
}

/// An hour's price and a month's.
fn rates(prices: &[LocalPrice], location: &str) -> Option<(f64, f64)> {
    let price = prices.iter().find(|price| price.location == location)?;
    price.price_hourly.gross.parse().ok().zip(price.price_monthly.gross.parse().ok())
}

impl ServerType {
    fn offer(&self, location: &str) -> Option<&Offer> {
        self.locations.iter().find(|offer| offer.name == location)
    }

    fn suits_an_agent(&self) -> bool {
        self.architecture == "x86" && self.memory >= USEFUL_MEMORY
    }

    /// A deprecated type can be ordered until its last day.
    fn can_be_ordered(&self, location: &str, today: &str) -> bool {
        let is_ahead = |end: &Deprecation| end.unavailable_after.get(..10) >= Some(today);
        self.offer(location).is_some_and(|offer| offer.deprecation.as_ref().is_none_or(is_ahead))
    }

    /// With VAT, and with the IPv4 address that a server gets.
    pub(crate) fn price(&self, location: &str, pricing: &Pricing) -> Option<Price> {
        let server = rates(&self.prices, location)?;
        let ipv4 = pricing.primary_ips.iter().find(|address| address.kind == "ipv4");
        let address = ipv4.and_then(|ipv4| rates(&ipv4.prices, location)).unwrap_or_default();
        let (hourly, monthly) = (server.0 + address.0, server.1 + address.1);
        Some(Price { hourly, monthly, currency: pricing.currency.clone() })
    }
}

/// What to ask for, in order, until one is in stock. There is at least one. `today` is a date such
/// as `2027-01-31`.
pub(crate) fn candidates<'a>(
    types: &'a [ServerType],
    wanted: Option<&str>,
    location: Option<&'a str>,
    today: &str,
) -> Result<Vec<(&'a ServerType, &'a str)>> {
    let (mut ranked, mut refusal) = (Vec::new(), None);
    for location in location.map_or(DEFAULT_LOCATIONS.to_vec(), |chosen| vec![chosen]) {
        match suitable(types, wanted, location, today) {
            Ok(found) => ranked.extend(found.into_iter().map(|it| (it, location)).enumerate()),
            Err(error) => refusal = refusal.or(Some(error)),
        }
    }
    ranked.sort_by_key(|(rank, _)| *rank);
    match refusal {
        Some(refusal) if ranked.is_empty() => Err(refusal),
        _ => Ok(ranked.into_iter().map(|(_, candidate)| candidate).collect()),
    }
}

/// The cheapest first.
fn suitable<'a>(
    types: &'a [ServerType],
    wanted: Option<&str>,
    location: &str,
    today: &str,
) -> Result<Vec<&'a ServerType>> {
    let refuse = |problem: String, known: Vec<&str>, setting: &str| {
        Error::new(ErrorKind::Config, format!("hetzner: {problem}"))
            .with_hint(format!("set `{setting}` to one of: {}", known.join(", ")))
    };
    let mut current: Vec<&ServerType> = types
        .iter()
        .filter(|it| it.offer(location).is_some_and(|offer| offer.deprecation.is_none()))
        .collect();
    if current.is_empty() {
        let offers = types.iter().flat_map(|it| &it.locations);
        let known: BTreeSet<&str> = offers.map(|offer| &*offer.name).collect();
        return Err(refuse(
            format!("there is no location {location:?}"),
            Vec::from_iter(known),
            "location",
        ));
    }
    let hourly = |it: &ServerType| rates(&it.prices, location).map_or(f64::MAX, |rates| rates.0);
    current.sort_by(|a, b| hourly(a).total_cmp(&hourly(b)));
    let chosen: Vec<&ServerType> = match wanted {
        Some(name) => types
            .iter()
            .filter(|it| it.name == name && it.can_be_ordered(location, today))
            .collect(),
        None => {
            current.iter().copied().filter(|it| it.suits_an_agent()).take(DEFAULT_TYPES).collect()
        }
    };
    if chosen.is_empty() {
        let problem = match wanted {
            Some(name) => format!("{location} does not offer the server type {name}"),
            None => format!("{location} offers no x86 server with {USEFUL_MEMORY} GB of memory"),
        };
        return Err(refuse(problem, current.iter().map(|it| &*it.name).collect(), "server_type"));
    }
    Ok(chosen)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_default_is_the_cheapest_current_x86_type_with_enough_memory() {
        let types = [
            ("old", "x86", 4, "1", Some("2026-12-31T23:59:59Z")),
            ("going", "x86", 4, "2", Some("2027-01-02T12:00:00+00:00")),
            ("arm", "arm", 4, "3", None),
            ("tiny", "x86", 2, "4", None),
            ("big", "x86", 8, "10", None),
            ("right", "x86", 4, "9", None),
        ]
        .map(|(name, architecture, memory, price, end)| {
            let (price, end) =
                (json!({"gross": price}), end.map(|end| json!({"unavailable_after": end})));
            let described = json!({
                "name": name, "architecture": architecture, "memory": memory,
                "locations": [{"name": "fsn1", "deprecation": end}],
                "prices": [{"location": "fsn1", "price_hourly": price, "price_monthly": price}],
            });
            serde_json::from_value::<ServerType>(described).unwrap()
        });
        let pick = |wanted, location| {
            let chosen = candidates(&types, wanted, Some(location), "2027-01-02");
            chosen.map_or_else(|error| error.hint.unwrap(), |all| all[0].0.name.clone())
        };
        assert_eq!([pick(None, "fsn1"), pick(Some("going"), "fsn1")], ["right", "going"]);
        assert_eq!(pick(Some("old"), "fsn1"), "set `server_type` to one of: arm, tiny, right, big");
        assert_eq!(pick(None, "moon"), "set `location` to one of: fsn1");
    }
}

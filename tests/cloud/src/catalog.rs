//! What is on offer, and at what price.

use serde_json::{Value, json};

const VAT_PERCENT: u64 = 25;
const BILLED_HOURS_A_MONTH: u64 = 624;
const INCLUDED_TRAFFIC: u64 = 20 << 40;
/// Prices are gross, in millionths of a euro.
const IPV4_HOURLY: u64 = 1000;

const EUROPE: &[&str] = &["fsn1", "nbg1", "hel1"];
const EVERYWHERE: &[&str] = &["fsn1", "nbg1", "hel1", "ash"];

pub(crate) fn locations() -> Vec<Value> {
    let places = [
        ("fsn1", "Falkenstein", "DE", "eu-central", 50.48, 12.37),
        ("nbg1", "Nuremberg", "DE", "eu-central", 49.45, 11.08),
        ("hel1", "Helsinki", "FI", "eu-central", 60.17, 24.94),
        ("ash", "Ashburn, VA", "US", "us-east", 39.05, -77.49),
    ];
    let describe = |((name, city, country, zone, latitude, longitude), id)| {
        json!({
            "id": id,
            "name": name,
            "description": city,
            "city": city,
            "country": country,
            "network_zone": zone,
            "latitude": latitude,
            "longitude": longitude,
        })
    };
    places.into_iter().zip(1..).map(describe).collect()
}

pub(crate) fn server_types() -> Vec<Value> {
    let retired =
        json!({"announced": "2025-10-16T06:00:00Z", "unavailable_after": "2025-12-31T23:59:59Z"});
    let types = [
        ("cx23", "x86", 2, 4, 40, 6_000, EUROPE, None),
        ("cx33", "x86", 4, 8, 80, 10_000, EUROPE, None),
        ("cax11", "arm", 2, 4, 40, 7_000, EUROPE, None),
        ("cpx22", "x86", 2, 4, 80, 12_000, EVERYWHERE, None),
        ("cpx11", "x86", 2, 2, 40, 8_000, EVERYWHERE, Some(&retired)),
    ];
    let mut described = Vec::new();
    for (name, architecture, cores, memory, disk, hourly, places, deprecation) in types {
        let offers = locations()
            .into_iter()
            .filter(|location| places.iter().any(|place| location["name"] == *place))
            .map(|at| json!({"id": at["id"], "name": at["name"], "deprecation": deprecation}));
        let prices = places.iter().map(|place| {
            let mut prices = rent(place, hourly);
            prices["included_traffic"] = INCLUDED_TRAFFIC.into();
            prices["price_per_tb_traffic"] = price(1_250_000);
            prices
        });
        described.push(json!({
            "id": 101 + described.len(),
            "name": name,
            "description": name.to_uppercase(),
            "architecture": architecture,
            "cores": cores,
            "cpu_type": "shared",
            "memory": memory,
            "disk": disk,
            "storage_type": "local",
            "deprecated": deprecation.is_some(),
            "deprecation": deprecation,
            "locations": offers.collect::<Value>(),
            "prices": prices.collect::<Value>(),
        }));
    }
    described
}

/// A name stands for one image of each architecture.
pub(crate) fn images() -> Vec<Value> {
    let mut described = Vec::new();
    for (flavor, version) in [("ubuntu", "24.04"), ("debian", "12")] {
        for architecture in ["x86", "arm"] {
            described.push(json!({
                "id": 201 + described.len(),
                "name": format!("{flavor}-{version}"),
                "description": format!("{flavor} {version}"),
                "type": "system",
                "status": "available",
                "architecture": architecture,
                "os_flavor": flavor,
                "os_version": version,
                "disk_size": 5,
                "image_size": null,
                "created": "2024-04-25T12:00:00Z",
                "created_from": null,
                "bound_to": null,
                "deleted": null,
                "deprecated": null,
                "labels": {},
                "protection": {"delete": false},
                "rapid_deploy": true,
            }));
        }
    }
    described
}

pub(crate) fn pricing() -> Value {
    let server_types = server_types()
        .into_iter()
        .map(|kind| json!({"id": kind["id"], "name": kind["name"], "prices": kind["prices"]}));
    let address = |kind, hourly| {
        let prices: Value = EVERYWHERE.iter().map(|place| rent(place, hourly)).collect();
        json!({"type": kind, "prices": prices})
    };
    json!({
        "currency": "EUR",
        "vat_rate": format!("{VAT_PERCENT}.00"),
        "server_types": server_types.collect::<Value>(),
        "primary_ips": [address("ipv4", IPV4_HOURLY), address("ipv6", 0)],
        "floating_ip": {"price_monthly": price(3_750_000)},
        "floating_ips": [],
        "load_balancer_types": [],
        "image": {"price_per_gb_month": price(15_000)},
        "volume": {"price_per_gb_month": price(55_000)},
        "server_backup": {"percentage": "20.00"},
    })
}

fn rent(location: &str, hourly: u64) -> Value {
    json!({
        "location": location,
        "price_hourly": price(hourly),
        "price_monthly": price(hourly * BILLED_HOURS_A_MONTH),
    })
}

fn price(gross: u64) -> Value {
    let euros = |amount: u64| format!("{}.{:06}0000", amount / 1_000_000, amount % 1_000_000);
    json!({"net": euros(gross * 100 / (100 + VAT_PERCENT)), "gross": euros(gross) + "000000"})
}

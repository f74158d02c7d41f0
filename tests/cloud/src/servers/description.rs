//! A server as the API shows it.

use serde_json::{Value, json};

use super::Server;
use crate::actions;
use crate::project::Records;

pub(super) fn describe(records: &Records, id: u64) -> Value {
    let Server { order, address, created, status, .. } = &records.servers[&id];
    let datacenter = json!({
        "id": order.location["id"],
        "name": format!("{}-dc1", order.location["name"].as_str().unwrap()),
        "description": order.location["description"],
        "location": order.location,
        "server_types": {"supported": [], "available": [], "available_for_migration": []},
    });
    let ipv6 = format!("2001:db8:{:x}::/64", address.octets()[3]);
    let public_net = json!({
        "ipv4": {"id": id, "ip": address, "blocked": false, "dns_ptr": format!("{id}.invalid")},
        "ipv6": {"id": id + 1, "ip": ipv6, "blocked": false, "dns_ptr": []},
        "floating_ips": [],
        "firewalls": [],
    });
    json!({
        "id": id,
        "name": order.name,
        "status": status,
        "locked": actions::is_running_on(records, id),
        "created": created,
        "labels": order.labels,
        "server_type": order.server_type,
        "primary_disk_size": order.server_type["disk"],
        "image": order.image,
        "location": order.location,
        "datacenter": datacenter,
        "public_net": public_net,
        "private_net": [],
        "protection": {"delete": false, "rebuild": false},
        "rescue_enabled": false,
        "backup_window": null,
        "iso": null,
        "included_traffic": order.server_type["prices"][0]["included_traffic"],
        "ingoing_traffic": null,
        "outgoing_traffic": null,
        "load_balancers": [],
        "volumes": [],
    })
}

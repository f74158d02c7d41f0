//! The hosts that a run contacted, and those that it was refused.

use cofferdam::{Contact, Details, Egress};
use indicatif::HumanBytes;

use super::text::{counted, inert};

const MAX_NAMED: usize = 5;

/// For the end of a run.
pub(super) fn refused(hosts: &[Contact]) -> Option<String> {
    let mut names: Vec<String> =
        hosts.iter().filter(|it| it.refused > 0).map(Contact::address).collect();
    names.dedup();
    let hidden = names.len().saturating_sub(MAX_NAMED);
    let more = if hidden > 0 { format!(" and {hidden} more") } else { String::new() };
    names.truncate(MAX_NAMED);
    (!names.is_empty()).then(|| format!("Refused: {}{more}", inert(&names.join(", "))))
}

/// For `show`: a line for each host, and the setting that would have let them all through.
pub(super) fn table(Details { hosts, egress, .. }: &Details) -> Vec<String> {
    let Some(width) = hosts.iter().map(|it| it.address().len()).max() else { return Vec::new() };
    let mut lines = vec!["Hosts:".to_owned()];
    for contact @ Contact { requests, refused, sent_bytes, received_bytes, .. } in hosts {
        let (sent, received) = (HumanBytes(*sent_bytes), HumanBytes(*received_bytes));
        let parts = [
            contact.is_model_api.then(|| "the model".to_owned()),
            (*requests > 0).then(|| counted(*requests as usize, "request")),
            (sent_bytes + received_bytes > 0).then(|| format!("{sent} sent, {received} received")),
            contact.refusal.map(|why| format!("{refused} refused: {why}")),
        ];
        let parts: Vec<String> = parts.into_iter().flatten().collect();
        lines.push(format!("  {:width$}  {}", inert(&contact.address()), parts.join(", ")));
    }
    let covering: Vec<String> =
        Egress::covering(hosts).iter().map(|host| format!("\"{host}\"")).collect();
    if egress.filters() && !covering.is_empty() {
        let is_whole = hosts
            .iter()
            .all(|it| it.is_model_api || !Egress::covering(std::slice::from_ref(it)).is_empty());
        let which =
            if is_whole { "these" } else { "these, but for metadata addresses and unnamed hosts" };
        lines.push(format!("To allow just {which}, under [sandbox]:"));
        lines.push(format!("  egress = {{ allow = [{}] }}", covering.join(", ")));
    }
    lines
}

//! The count of what passed and what was refused.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use cofferdam_core::{Contact, Event, Refusal};
use tokio::sync::mpsc::UnboundedSender;

use crate::locked;
use crate::policy::Destination;

/// A sandbox chooses the names, so past this many they are counted as one.
const MAX_HOSTS: usize = 1000;

type Key = (String, u16, bool);

pub(crate) struct Ledger {
    tallies: Mutex<BTreeMap<Key, Tally>>,
    news: UnboundedSender<Event>,
}

/// The count for one host. It makes at most two events between reports.
#[derive(Clone)]
pub(crate) struct Tally(Arc<Mutex<Count>>);

struct Count {
    contact: Contact,
    has_warned: bool,
    last_received_at: Option<Instant>,
    news: UnboundedSender<Event>,
}

impl Ledger {
    pub(crate) fn new(news: UnboundedSender<Event>) -> Self {
        Self { tallies: Mutex::default(), news }
    }

    pub(crate) fn tally(&self, to: &Destination, is_model_api: bool) -> Tally {
        let (mut tallies, mut key) =
            (locked(&self.tallies), (to.host.to_string(), to.port, is_model_api));
        if tallies.len() >= MAX_HOSTS && !is_model_api && !tallies.contains_key(&key) {
            key = (Contact::OTHER_HOSTS.to_owned(), 0, false);
        }
        let new = |(host, port, _): &Key| {
            let contact = Contact::new(host, *port, is_model_api);
            Tally(Arc::new(Mutex::new(Count {
                contact,
                has_warned: false,
                last_received_at: None,
                news: self.news.clone(),
            })))
        };
        tallies.entry(key).or_insert_with_key(new).clone()
    }

    /// Returns when bytes last arrived from any model's API.
    pub(crate) fn get_last_model_response(&self) -> Option<Instant> {
        let tallies = locked(&self.tallies);
        let model_tallies = tallies.iter().filter(|((_, _, is_model_api), _)| *is_model_api);
        model_tallies.filter_map(|(_, tally)| locked(&tally.0).last_received_at).max()
    }

    pub(crate) fn warn(&self, message: String) {
        let _ = self.news.send(Event::Warning { message });
    }

    /// All since the last call. A connection that is still open goes on counting from zero.
    pub(crate) fn take(&self) -> Vec<Contact> {
        let mut contacts = Vec::new();
        locked(&self.tallies).retain(|(host, port, is_model_api), Tally(shared)| {
            let (mut count, nothing) = (locked(shared), Contact::new(host, *port, *is_model_api));
            if count.contact != nothing {
                contacts.push(std::mem::replace(&mut count.contact, nothing));
            }
            count.has_warned = false;
            Arc::strong_count(shared) > 1
        });
        contacts
    }
}

impl Tally {
    pub(crate) fn add(&self, change: impl FnOnce(&mut Contact)) {
        change(&mut locked(&self.0).contact);
    }

    pub(crate) fn count_received(&self, byte_count: usize) {
        let mut count = locked(&self.0);
        count.contact.received_bytes += byte_count as u64;
        if byte_count > 0 {
            count.last_received_at = Some(Instant::now());
        }
    }

    pub(crate) fn refuse(&self, refusal: Refusal) {
        let Count { contact, news, .. } = &mut *locked(&self.0);
        contact.refused += 1;
        if contact.refusal.replace(refusal).is_none() {
            let _ = news.send(Event::Refused {
                host: contact.host.clone(),
                port: contact.port,
                refusal,
            });
        }
    }

    pub(crate) fn warn_once(&self, message: String) {
        let Count { has_warned, news, .. } = &mut *locked(&self.0);
        if !std::mem::replace(has_warned, true) {
            let _ = news.send(Event::Warning { message });
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::policy::Host;

    #[test]
    fn a_flood_of_refusals_is_counted_whole_in_bounded_room() {
        let (sender, news) = tokio::sync::mpsc::unbounded_channel();
        let ledger = Ledger::new(sender);
        for number in (0..5000).chain(0..5000) {
            let to = Destination { host: Host::Name(format!("n{number}.test")), port: 80 };
            ledger.tally(&to, false).refuse(Refusal::NotListed);
        }
        let contacts = ledger.take();
        assert_eq!((contacts.len(), news.len()), (MAX_HOSTS + 1, MAX_HOSTS + 1));
        assert_eq!(contacts.iter().map(|it| it.refused).sum::<u64>(), 10_000);
        assert_eq!(ledger.take(), []);
    }
}

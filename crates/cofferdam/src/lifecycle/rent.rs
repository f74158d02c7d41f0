//! A session's rented machines: when work on them must stop, and what they have cost.

use cofferdam_core::{Error, ErrorKind, Money, Rental};
use tokio_util::sync::CancellationToken;

use super::cancel::Alarm;

#[derive(Default)]
pub(super) struct Rent {
    present: Option<(Rental, Alarm)>,
    /// For machines that `fresh_sandbox` has replaced.
    earlier: Option<Money>,
}

pub(super) fn expired() -> Error {
    Error::new(ErrorKind::TimeToLive, "the machine is at the end of its `ttl`")
        .with_hint("raise `ttl` under [sandbox]")
}

impl Rent {
    pub(super) fn begin(&mut self, rental: Option<Rental>, expiry: &CancellationToken) {
        self.end();
        self.present = rental.map(|rental| {
            let alarm = Alarm::at(rental.stop_by, expiry);
            (rental, alarm)
        });
    }

    pub(super) fn end(&mut self) {
        self.earlier = self.cost();
        self.present = None;
    }

    pub(super) fn cost(&self) -> Option<Money> {
        let present = self.present.as_ref().and_then(|(rental, _)| {
            Some(rental.price.as_ref()?.over(rental.since.elapsed().unwrap_or_default()))
        });
        let bills = present.into_iter().chain(self.earlier.clone());
        bills.reduce(|a, b| Money { amount: a.amount + b.amount, ..a })
    }
}

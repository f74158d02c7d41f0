use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

const HOURS_A_MONTH: u64 = 730;

/// The terms of a machine that is rented.
#[derive(Debug, Clone, PartialEq)]
pub struct Rental {
    /// When it was ordered.
    pub since: SystemTime,
    /// When work on it must stop, so that there is time to save it.
    pub stop_by: SystemTime,
    /// What it costs, if the provider knows.
    pub price: Option<Price>,
}

/// The price of a machine that is billed for each started hour, up to a monthly cap.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Price {
    /// For an hour.
    pub hourly: f64,
    /// The most for a month.
    pub monthly: f64,
    /// An ISO 4217 code, such as `EUR`.
    pub currency: String,
}

/// An amount of some currency.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Money {
    /// How much.
    pub amount: f64,
    /// An ISO 4217 code, such as `EUR`.
    pub currency: String,
}

/// A model's cost, with more digits where cents would say too little.
pub fn format_dollars(amount: f64) -> String {
    if amount < 0.1 { format!("${amount:.4}") } else { format!("${amount:.2}") }
}

impl Price {
    /// The bill for keeping the machine this long.
    pub fn over(&self, time: Duration) -> Money {
        let hours = time.as_secs().div_ceil(3600).max(1);
        let (months, rest) = (hours / HOURS_A_MONTH, hours % HOURS_A_MONTH);
        let amount = months as f64 * self.monthly + self.monthly.min(rest as f64 * self.hourly);
        Money { amount, currency: self.currency.clone() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn part_hours_round_up_and_a_month_is_capped() {
        let price = Price { hourly: 0.5, monthly: 100.0, currency: "EUR".into() };
        let bill = |seconds| price.over(Duration::from_secs(seconds)).amount;
        assert_eq!(
            [0, 3600, 3601, 700 * 3600, 731 * 3600].map(bill),
            [0.5, 0.5, 1.0, 100.0, 100.5]
        );
    }
}

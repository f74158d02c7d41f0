use std::fmt;
use std::str::FromStr;

use cofferdam_core::{Error, ErrorKind, Iteration, Meters, Result};
use serde::{Deserialize, Serialize};

/// The most that an agent may spend in a run.
///
/// ```
/// use cofferdam::Budget;
///
/// assert_eq!("$2.50".parse(), Ok(Budget::Dollars(2.5)));
/// assert_eq!("500k tokens".parse(), Ok(Budget::Tokens(500_000)));
/// ```
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Budget {
    /// US dollars, as the agent reports them.
    Dollars(f64),
    /// Tokens of every kind, those read from the cache included.
    Tokens(u64),
}

impl Budget {
    /// What these iterations leave of it, if anything.
    pub fn after(self, iterations: &[Iteration]) -> Option<Self> {
        let left = match self {
            Self::Dollars(all) => {
                Self::Dollars(all - iterations.iter().filter_map(|it| it.cost).sum::<f64>())
            }
            Self::Tokens(all) => {
                let used = iterations.iter().filter_map(|it| it.usage).map(|usage| usage.total());
                Self::Tokens(used.fold(all, u64::saturating_sub))
            }
        };
        left.is_positive().then_some(left)
    }

    pub(crate) fn is_positive(self) -> bool {
        match self {
            Self::Dollars(dollars) => dollars > 0.0 && dollars.is_finite(),
            Self::Tokens(tokens) => tokens > 0,
        }
    }

    /// Whether an agent reports what it counts.
    pub fn is_measured_by(self, meters: Meters) -> bool {
        if matches!(self, Self::Dollars(_)) { meters.dollars } else { meters.tokens }
    }
}

impl FromStr for Budget {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let text = text.trim().to_lowercase();
        let number = |text: &str| {
            let is_plain = text.trim().bytes().all(|byte| byte.is_ascii_digit() || byte == b'.');
            text.trim().parse::<f64>().ok().filter(|_| is_plain)
        };
        let dollars =
            ["$", "usd", "dollars", "dollar"].iter().find_map(|unit| text.strip_suffix(unit));
        let budget = match (dollars.or(text.strip_prefix('$')), text.strip_suffix("tokens")) {
            (Some(amount), _) => number(amount).map(Self::Dollars),
            (None, Some(count)) => [("k", 1e3), ("m", 1e6), ("", 1.0)]
                .iter()
                .find_map(|(unit, size)| Some(number(count.trim().strip_suffix(unit)?)? * size))
                .map(|count| Self::Tokens(count.round() as u64)),
            (None, None) => None,
        };
        budget.filter(|budget| budget.is_positive()).ok_or_else(|| {
            Error::new(
                ErrorKind::Config,
                r#"expected a budget above zero with its unit, such as "5usd" or "2m tokens""#,
            )
        })
    }
}

impl fmt::Display for Budget {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Dollars(dollars) => write!(f, "${dollars}"),
            Self::Tokens(tokens) => write!(f, "{tokens} tokens"),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn a_budget_needs_its_unit() {
        for text in ["$5", "5$", " 5 USD", "5.0 dollars"] {
            assert_eq!(text.parse(), Ok(Budget::Dollars(5.0)), "{text}");
        }
        assert_eq!("1.5M tokens".parse(), Ok(Budget::Tokens(1_500_000)));
        // What a shell leaves of `$5` and `$2.50` comes first.
        for text in ["", ".50", "5", "2m", "$0", "$-1", "$inf", "$1e9", "1,000 tokens", "5 eur"] {
            assert!(text.parse::<Budget>().is_err(), "{text}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn what_is_shown_reads_back(cents in 1..10_000_000u32, tokens in 1..1u64 << 50) {
            for budget in [Budget::Dollars(f64::from(cents) / 100.0), Budget::Tokens(tokens)] {
                prop_assert_eq!(budget.to_string().parse(), Ok(budget));
            }
        }
    }
}

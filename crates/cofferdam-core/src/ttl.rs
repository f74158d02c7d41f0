use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use crate::{Error, ErrorKind, Result};

const SHORTEST: Duration = Duration::from_secs(10);
const LONGEST: Duration = Duration::from_secs(366 * 24 * 3600);
const LONGEST_MARGIN: Duration = Duration::from_secs(5 * 60);

/// How long a rented machine or a pod may live. The default is an hour.
///
/// ```
/// let ttl: cofferdam_core::Ttl = "2h".parse()?;
/// assert_eq!(ttl, "120".parse()?);
/// # Ok::<(), cofferdam_core::Error>(())
/// ```
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Ttl(Duration);

impl Ttl {
    /// The length of time.
    pub fn duration(self) -> Duration {
        self.0
    }

    /// The part at the end that is kept for saving the work.
    pub fn margin(self) -> Duration {
        (self.0 / 5).min(LONGEST_MARGIN)
    }
}

impl Default for Ttl {
    fn default() -> Self {
        Self(Duration::from_secs(3600))
    }
}

impl TryFrom<Duration> for Ttl {
    type Error = Error;

    fn try_from(time: Duration) -> Result<Self> {
        if (SHORTEST..=LONGEST).contains(&time) {
            return Ok(Self(time));
        }
        Err(Error::new(ErrorKind::Config, "a time to live must be between 10s and 1y")
            .with_hint("give one such as 30m, 2h or 7d"))
    }
}

impl FromStr for Ttl {
    type Err = Error;

    /// Takes `s`, `m`, `h`, `d`, `w`, `mo` and `y`. A bare number is minutes.
    fn from_str(text: &str) -> Result<Self> {
        // In lower case, because to humantime "30M" is thirty months.
        let mut spelt = text.trim().to_lowercase().replace("month", "mo").replace("mo", "month");
        if spelt.bytes().all(|byte| byte.is_ascii_digit()) {
            spelt.push('m');
        }
        let time = humantime::parse_duration(&spelt).map_err(|_| {
            Error::new(ErrorKind::Config, "expected a time to live such as 30m, 2h, 7d, 1mo or 1y")
        })?;
        time.try_into()
    }
}

impl fmt::Display for Ttl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        humantime::format_duration(self.0).fmt(f)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn every_unit_is_read_and_the_rest_refused() {
        let hours = |text: &str| text.parse::<Ttl>().map(|ttl| ttl.0.as_secs() / 3600).ok();
        assert_eq!(
            ["60", "120M", " 2h ", "7d", "1w", "1mo", "2 months", "1y"].map(hours),
            [1, 2, 2, 168, 168, 730, 1461, 8766].map(Some)
        );
        assert_eq!(["", "0", "5s", "2y", "13mo", "-1h", "soon"].map(hours), [None; 7]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn what_is_shown_reads_back(seconds in SHORTEST.as_secs()..LONGEST.as_secs()) {
            let ttl = Ttl(Duration::from_secs(seconds));
            prop_assert_eq!(ttl.to_string().parse(), Ok(ttl));
        }

        #[test]
        fn any_text_is_refused_or_within_bounds(text in "[0-9]{0,25}[a-z .]{0,4}[0-9mo]{0,4}") {
            prop_assert!(text.parse::<Ttl>().ok().is_none_or(|ttl| (SHORTEST..=LONGEST).contains(&ttl.0)));
        }
    }
}

//! Reads the time at which a limit resets from the text of Codex's error message.

use std::time::{Duration, SystemTime};

const MONTHS: [&str; 12] =
    ["Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"];
const SECONDS_PER_DAY: i64 = 24 * 3600;

/// Parses the output of `date +%z`, such as `-0330`, to seconds east of UTC.
pub(super) fn parse_utc_offset(text: &str) -> Option<i64> {
    let hours_and_minutes = i64::from(text.parse::<i16>().ok()?);
    Some(hours_and_minutes / 100 * 3600 + hours_and_minutes % 100 * 60)
}

/// Returns the time after "try again at" in `message`, or `None` if it states none.
///
/// Codex writes `2027-01-08 15:04:05 UTC`, `Jan 9th, 2027 3:04 PM` or, for the day of `now`, `3:04 PM`.
/// The last two are `utc_offset` seconds east of UTC and rounded down, so the minute's end is returned.
pub(super) fn parse_reset_time(
    message: &str,
    utc_offset: i64,
    now: SystemTime,
) -> Option<SystemTime> {
    let (_, remainder) = message.rsplit_once("ry again at ")?;
    let fields: Vec<&str> = remainder.split('.').next()?.split_whitespace().collect();
    let (local_midnight, clock, meridiem) = match fields[..] {
        [date, time, "UTC"] => return humantime::parse_rfc3339(&format!("{date}T{time}Z")).ok(),
        [clock, meridiem] => {
            let local_now = get_unix_seconds(now)? + utc_offset;
            (local_now - local_now.rem_euclid(SECONDS_PER_DAY), clock, meridiem)
        }
        [month, day, year, clock, meridiem] => {
            let month = MONTHS.iter().position(|name| *name == month)? + 1;
            let day = day.trim_end_matches(|character: char| !character.is_ascii_digit());
            let date = humantime::parse_rfc3339(&format!("{year}-{month:02}-{day:0>2}T00:00:00Z"));
            (get_unix_seconds(date.ok()?)?, clock, meridiem)
        }
        _ => return None,
    };
    let (hour, minute) = clock.split_once(':')?;
    let half_days = ["AM", "PM"].iter().position(|name| *name == meridiem)? as i64;
    let hour = i64::from(hour.parse::<u8>().ok()?) % 12 + 12 * half_days;
    let minute_end = i64::from(minute.parse::<u8>().ok()?) + 1;
    let seconds = local_midnight + hour * 3600 + minute_end * 60 - utc_offset;
    SystemTime::UNIX_EPOCH.checked_add(Duration::from_secs(seconds.try_into().ok()?))
}

fn get_unix_seconds(time: SystemTime) -> Option<i64> {
    time.duration_since(SystemTime::UNIX_EPOCH).ok()?.as_secs().try_into().ok()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn parse_to_rfc3339(message: &str, utc_offset: &str) -> Option<String> {
        let now = humantime::parse_rfc3339("2027-01-08T20:00:00Z").unwrap();
        let reset_time = parse_reset_time(message, parse_utc_offset(utc_offset).unwrap(), now)?;
        Some(humantime::format_rfc3339(reset_time).to_string())
    }

    #[test]
    fn each_format_is_read_in_the_sandboxs_time_zone() {
        for (message, utc_offset, expected) in [
            ("Try again at 9:04 PM.", "+0000", "2027-01-08T21:05:00Z"),
            ("Upgrade or try again at 12:30 PM.", "+0900", "2027-01-09T03:31:00Z"),
            ("Try again at Feb 1st, 2027 12:00 AM.", "-0330", "2027-02-01T03:31:00Z"),
            ("429. Try again at 2027-01-08 20:00:07 UTC.", "+0900", "2027-01-08T20:00:07Z"),
        ] {
            assert_eq!(parse_to_rfc3339(message, utc_offset).as_deref(), Some(expected));
        }
        assert_eq!(parse_to_rfc3339("Try again later.", "+0000"), None);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_time_of_day_is_within_a_day_of_now(hour in 1..=12, minute in 0..60, meridiem in "[AP]M", offset_minutes in -720..=840i64) {
            let now = SystemTime::UNIX_EPOCH + Duration::from_secs(1_800_000_000);
            let message = format!("Try again at {hour}:{minute:02} {meridiem}.");
            let reset_time = parse_reset_time(&message, offset_minutes * 60, now).unwrap();
            prop_assert!((get_unix_seconds(reset_time).unwrap() - 1_800_000_000).abs() <= SECONDS_PER_DAY);
        }

        #[test]
        fn text_without_a_meridiem_or_a_zone_gives_no_time(text in "(Jan|1st,|2027|9:04|[0-9é:-]{1,12}| ){0,9}") {
            prop_assert_eq!(parse_to_rfc3339(&format!("Try again at {text}."), "+0000"), None);
        }
    }
}

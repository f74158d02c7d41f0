//! Sizes in bytes, as people write them.

use crate::{Error, ErrorKind, Result};

const UNITS: [char; 4] = ['k', 'm', 'g', 't'];

/// Reads sizes as container engines do: `512m`, `1.5G`, `4GB` and `4GiB` are all in powers of 1024.
pub fn parse_size(text: &str) -> Option<u64> {
    let text = text.trim().to_lowercase();
    let (number, unit) =
        text.split_at(text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len()));
    let unit = unit.trim_start();
    let power = match UNITS.iter().position(|&letter| unit.starts_with(letter)) {
        Some(index) if matches!(&unit[1..], "" | "b" | "ib") => index as i32 + 1,
        None if matches!(unit, "" | "b") && !number.contains('.') => 0,
        _ => return None,
    };
    let bytes = number.parse::<f64>().ok()? * 1024f64.powi(power);
    (bytes < 2f64.powi(53)).then_some(bytes as u64)
}

/// Reads a provider's setting that holds a size.
pub fn parse_size_setting(provider: &str, setting: &str, text: &str) -> Result<u64> {
    parse_size(text).ok_or_else(|| {
        let message = format!(
            r#"{provider}: `{setting}` takes a size such as "4g" or "512m", or bytes (got {text:?})"#
        );
        Error::new(ErrorKind::Config, message).with_hint("the units are k, m, g and t")
    })
}

/// Reads a provider's `memory`.
pub fn parse_memory(provider: &str, text: &str) -> Result<u64> {
    let bytes = parse_size_setting(provider, "memory", text)?;
    if bytes < 6 << 20 {
        let message = format!("{provider}: `memory` is below the 6m that a container needs");
        return Err(
            Error::new(ErrorKind::Config, message).with_hint(r#"give it a unit, as in "4g""#)
        );
    }
    Ok(bytes)
}

/// The shortest exact form, such as `512m`.
pub fn format_size(bytes: u64) -> String {
    let exact =
        (1..=UNITS.len()).rev().find(|power| bytes > 0 && bytes.is_multiple_of(1 << (10 * power)));
    exact.map_or_else(
        || bytes.to_string(),
        |power| format!("{}{}", bytes >> (10 * power), UNITS[power - 1]),
    )
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn sizes_read_as_people_write_them() {
        for text in ["4g", "4G", " 4 GB", "4GiB", "4096m", "4294967296"] {
            assert_eq!(parse_size(text), Some(4 << 30), "{text}");
        }
        assert_eq!(parse_size("1.5k"), Some(1536));
        for text in ["", "g", "lots", "-1g", "4x", "1.5", "1,5g", "4gg", "9999999t"] {
            assert_eq!(parse_size(text), None, "{text}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_size_survives_formatting(count in 0..5000u64, power in 0..5u32) {
            let bytes = count << (10 * power);
            prop_assert_eq!(parse_size(&format_size(bytes)), Some(bytes));
        }

        #[test]
        fn whatever_is_accepted_starts_with_a_number(text in "[0-9.kgibé ]{0,6}") {
            prop_assert!(parse_size(&text).is_none() || text.trim().starts_with(|c: char| c.is_ascii_digit() || c == '.'));
        }
    }
}

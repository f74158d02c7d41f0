//! Git's C-style quoting of paths, as `core.quotePath=true` writes it.

/// Decodes `quoted_path` to its bytes. A path that is not in double quotes is returned unchanged.
pub(crate) fn unquote_bytes(quoted_path: &str) -> Vec<u8> {
    let Some(body) = quoted_path.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) else {
        return quoted_path.into();
    };
    let mut path = Vec::with_capacity(body.len());
    let mut remaining = body.as_bytes();
    while let Some((byte, rest)) = decode_byte(remaining) {
        path.push(byte);
        remaining = rest;
    }
    path
}

/// Decodes `quoted_path` for display. Bytes that are not UTF-8 become U+FFFD.
pub(crate) fn unquote_path(quoted_path: &str) -> String {
    String::from_utf8_lossy_owned(unquote_bytes(quoted_path))
}

/// Returns the first byte that `text` encodes, and the text after it.
fn decode_byte(text: &[u8]) -> Option<(u8, &[u8])> {
    Some(match text {
        [] => return None,
        [b'\\', high @ b'0'..=b'3', middle @ b'0'..=b'7', low @ b'0'..=b'7', rest @ ..] => {
            ((high - b'0') << 6 | (middle - b'0') << 3 | (low - b'0'), rest)
        }
        [b'\\', escape, rest @ ..] => {
            let control_index = b"abtnvfr".iter().position(|letter| letter == escape);
            (control_index.map_or(*escape, |index| 7 + index as u8), rest)
        }
        [byte, rest @ ..] => (*byte, rest),
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn octal_escapes_decode_to_their_bytes(path: Vec<u8>) {
            let escapes: String = path.iter().map(|byte| format!("\\{byte:03o}")).collect();
            prop_assert_eq!(unquote_bytes(&format!("\"{escapes}\"")), path);
        }

        #[test]
        fn decoding_never_lengthens_the_input(text in r#""?[\\"0-9a-zé]{0,12}"?"#) {
            prop_assert!(unquote_bytes(&text).len() <= text.len());
        }
    }

    #[test]
    fn letter_escapes_and_unquoted_paths_decode() {
        assert_eq!(unquote_path(r#""caf\303\251\t\"\\\n\r\a""#), "café\t\"\\\n\r\x07");
        assert_eq!(unquote_path("a b"), "a b");
    }
}

//! The escaped forms in which programs print or store a secret.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

/// Everything but the unreserved characters of RFC 3986.
const URL_COMPONENT: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');

/// Returns `secret` in each form. Stored references contain an index into this array, so a new
/// form goes at its end.
pub(super) fn list_encodings(secret: &str) -> [String; 7] {
    let json = escape_json(secret);
    let unescaped = serde_json::from_str(&format!("\"{secret}\""));
    [
        secret.to_owned(),
        // An agent's stream is JSON, and a tool's input is JSON inside it.
        escape_json(&json),
        json,
        unescaped.unwrap_or_else(|_| secret.to_owned()),
        utf8_percent_encode(secret, URL_COMPONENT).to_string(),
        percent_decode_str(secret).decode_utf8_lossy().into_owned(),
        // As `set -x` prints it.
        secret.replace('\'', r"'\''"),
    ]
}

fn escape_json(text: &str) -> String {
    let json = serde_json::Value::from(text).to_string();
    json[1..json.len() - 1].to_owned()
}

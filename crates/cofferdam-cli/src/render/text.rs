//! Words and figures, made fit for a terminal.

use std::borrow::Cow;
use std::time::Duration;

/// Spells out whatever a terminal would act on, so that an agent's words stay words.
pub(super) fn inert(text: &str) -> Cow<'_, str> {
    let reorders = |c: char| matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    let is_active = |c: char| (c.is_control() && c != '\n' && c != '\t') || reorders(c);
    if !text.contains(is_active) {
        return text.into();
    }
    let mut shown = String::with_capacity(text.len());
    for c in text.chars() {
        if is_active(c) { shown.extend(c.escape_default()) } else { shown.push(c) }
    }
    shown.into()
}

/// Text as one word of a command that the user may paste.
pub(super) fn shell_word(text: &str) -> String {
    let is_plain = text.chars().all(|c| c.is_alphanumeric() || "/._-".contains(c));
    inert(&if is_plain { text.to_owned() } else { format!("'{}'", text.replace('\'', r"'\''")) })
        .into_owned()
}

pub(super) fn counted(count: usize, noun: &str) -> String {
    let ending = if noun.ends_with("ch") { "es" } else { "s" };
    format!("{count} {noun}{}", if count == 1 { "" } else { ending })
}

/// A variant as JSON spells it.
pub(super) fn word_of(variant: &impl serde::Serialize) -> String {
    super::to_json(variant).trim_matches('"').to_owned()
}

pub(super) fn duration(time: Duration) -> String {
    match time.as_secs() {
        0..60 => format!("{:.1}s", time.as_secs_f64()),
        seconds => humantime::format_duration(Duration::from_secs(seconds)).to_string(),
    }
}

/// In at most six characters, for a column.
pub(super) fn clock(time: Duration) -> String {
    match time.as_secs() {
        seconds @ 0..60 => format!("{seconds}s"),
        seconds @ 60..3600 => format!("{}m{:02}s", seconds / 60, seconds % 60),
        seconds => format!("{}h{:02}m", seconds / 3600, seconds / 60 % 60),
    }
}

/// The start of the first line that says something, made inert.
pub(super) fn first_line(text: &str) -> String {
    inert(&format!("{:.300}", text.trim_start().lines().next().unwrap_or_default()))
        .replace('\t', " ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escape_codes_are_spelt_out() {
        assert_eq!(inert("a\x1b[2Jb\r\u{9b}\n\té"), "a\\u{1b}[2Jb\\r\\u{9b}\n\té");
    }

    #[test]
    fn a_branch_name_cannot_become_a_command() {
        assert_eq!(shell_word("a/b-1"), "a/b-1");
        assert_eq!(shell_word("a;$(b)'"), r"'a;$(b)'\'''");
    }
}

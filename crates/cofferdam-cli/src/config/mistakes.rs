//! Puts a mistake in a file of settings into words. The line itself is never shown: it may hold a key.

use cofferdam::{Error, ErrorKind};

use super::Config;
use super::section::Source;
use crate::registry::fields_of;

/// `message` is serde's, about what starts at `offset`.
pub(super) fn of_line(source: &Source, offset: usize, message: &str) -> Error {
    let before = source.text.as_bytes().get(..offset).unwrap_or_default();
    let line = before.iter().filter(|&&byte| byte == b'\n').count() + 1;
    let place = format!("{}, line {line}", source.path.display());
    explain(&place, message, "correct that line; docs/configuration.md lists every setting")
}

/// For a value that a flag or a step gave.
pub(super) fn of_flag(subject: &str, setting: &str, message: &str) -> Error {
    explain(&format!("`{setting}` of {subject}"), message, "give another, or leave it out")
}

/// For a kind's settings as a whole.
pub(super) fn of_section(subject: &str, section: &str, message: &str) -> Error {
    match message.strip_prefix("missing field ") {
        Some(setting) => Error::new(ErrorKind::Config, format!("{subject} needs {setting}"))
            .with_hint(format!("set it under [{section}]")),
        None => explain(subject, message, &format!("correct its settings under [{section}]")),
    }
}

fn explain(place: &str, message: &str, usual_hint: &str) -> Error {
    let (problem, hint) =
        unknown_name(message).unwrap_or_else(|| (without_value(message), usual_hint.to_owned()));
    Error::new(ErrorKind::Config, format!("{place}: {problem}")).with_hint(hint)
}

/// Reads serde's "unknown field `x`, expected one of `a`, `b`".
fn unknown_name(message: &str) -> Option<(String, String)> {
    let kinds = [("unknown field ", "setting"), ("unknown variant ", "choice")];
    let (rest, kind) =
        kinds.iter().find_map(|(start, kind)| Some((message.strip_prefix(start)?, *kind)))?;
    let mut names = rest.split('`').skip(1).step_by(2);
    let (given, known): (_, Vec<&str>) = (names.next()?, names.collect());
    let likeness = |name: &str| strsim::normalized_damerau_levenshtein(&given.to_lowercase(), name);
    let nearest = known.iter().max_by(|a, b| likeness(a).total_cmp(&likeness(b)));
    let hint = match nearest {
        _ if kind == "setting" && fields_of::<Config>().contains(&given) => {
            format!("move `{given}` above the first [section] of the file")
        }
        Some(name) if likeness(name) >= 0.5 => format!("did you mean `{name}`?"),
        None if kind == "choice" => "this program was built with none to choose from".to_owned(),
        _ => format!("here it can be: {}", known.join(", ")),
    };
    Some((format!("unknown {kind} `{given}`"), hint))
}

/// Serde quotes a string that stands where something else should.
fn without_value(message: &str) -> String {
    let expected = |start| Some(message.strip_prefix(start)?.rsplit_once(", expected ")?.1);
    match (expected("invalid type: string "), expected("invalid value: string ")) {
        (Some(expected), _) => format!("found text in quotes, expected {expected}"),
        (_, Some(expected)) => format!("expected {expected}"),
        _ => message.to_owned(),
    }
}
